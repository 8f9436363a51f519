# SPDX-License-Identifier: BSD-3-Clause
# The programs: `sallyport`, and in libexec/ those that it starts (base/os/program.h).
#
# A row gives a program's name, the sources that nothing refers to (its main(), and those that
# register a role or a command), and its own libraries. The linker takes the rest from the archive.

# $(call program,PATH,SOURCES,LIBRARIES,LTO). Each has a twin in rig/ for the lab (rigged.mk).
define program
PROGRAMS += $(1)
$(BUILD)/$(1) $(BUILD)/rig/$(1): $(patsubst %.c,$(BUILD)/obj/%.o,$(2))
$(BUILD)/$(1) $(BUILD)/rig/$(1): private OWN_LIBS := $(3)
$(BUILD)/$(1): private LINK := $(if $(4),$(LINK_ANY) $(4),$(LINK))
endef
helper = $(eval $(call program,libexec/$(1),$(2),$(3),$(4)))
worker = $(call helper,$(1),gateway/programs/worker.c $(2),$(3),$(4))

# Most symbols that a command looks up at its start are in these two, so they are searched first.
$(eval $(call program,sallyport,gateway/programs/sallyport.c $(BUILD)/apps.c \
	$(wildcard gateway/cli/*.c gateway/cli/fleet/*.c gateway/cli/vm/*.c gateway/runner/vm/vmm_*.c),-lcrypto -lc))
$(call helper,replay,gateway/programs/replay.c $(BUILD)/apps.c \
	$(wildcard gateway/cli/replay/*.c),$(NDPI_LIBS),$(LTO))
$(call helper,indexer,gateway/programs/indexer.c)
$(call helper,webhook,gateway/programs/webhook.c)
$(call worker,fastpath,gateway/fastpath/io/role.c,$(DPDK_LIBS),$(LTO))
$(call worker,resolver,gateway/resolver/resolver.c)
$(call worker,inspector,gateway/inspector/role.c)
$(call worker,dialer,gateway/dialer/role.c)
$(call worker,classifier,gateway/classifier/classifier.c,$(NDPI_LIBS))
$(call worker,screener,gateway/screener/role.c)
$(call worker,remote,gateway/remote/role.c)
$(call worker,signer,certs/signer.c)
$(call worker,honeynet,honeynet/io/honeynet.c,$(SHELL_LIBS) $(SQLITE_LIBS))
$(call worker,sshd,honeynet/io/sshd.c,$(SSH_LIBS))
$(call helper,server-init,gateway/programs/server_init.c $(wildcard gateway/server_init/*.c))

all: $(addprefix $(BUILD)/,$(PROGRAMS))

link_program = mkdir -p $(@D) && $(CC) $(CFLAGS) $(HARDENING) $(INSTRUMENT) $(LINK) $(LDFLAGS) -o $@ \
	$(filter %.o,$^) $(BUILD)/libsallyport.a $(OWN_LIBS) $(COMMON_LIBS)

$(addprefix $(BUILD)/,$(PROGRAMS)): $(BUILD)/libsallyport.a
	@echo "LD $@"
	@$(link_program)

# server-init runs inside any image, so it is static, which rules the sanitizers out.
SERVER_INIT := $(BUILD)/obj/gateway/programs/server_init.o \
	$(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard gateway/server_init/*.c))
$(SERVER_INIT): private override INSTRUMENT := $(filter-out -fsanitize=% -fno-sanitize%,$(INSTRUMENT))
$(BUILD)/libexec/server-init $(BUILD)/rig/libexec/server-init: private link_program = \
	mkdir -p $(@D) && $(CC) $(CFLAGS) -static-pie $(LDFLAGS) -o $@ $(SERVER_INIT)

# Programs work together only if they were built from the same sources.
HEADERS := $(sort $(shell find gateway honeynet certs -name '*.h' -o -name '*.def'))
PROGRAM_FLAGS = -DSOURCE_DIGEST='"$(shell cat $(SOURCES) $(HEADERS) | sha256sum | cut -c-12)"' \
	-DPROGRAM_NAMES='$(subst " ","$(comma)",$(patsubst libexec/%,"%",$(filter libexec/%,$(PROGRAMS))))'
comma := ,

$(BUILD)/obj/gateway/base/os/program.o: $(SOURCES) $(HEADERS) mk/programs.mk
$(BUILD)/obj/gateway/base/os/program.o: private LANGUAGE += $(PROGRAM_FLAGS)

$(BUILD)/list_apps: private OWN_LIBS := $(NDPI_LIBS)
$(BUILD)/list_apps: $(BUILD)/obj/gateway/programs/list_apps.o $(BUILD)/obj/gateway/classifier/labeller.o \
		| $(BUILD)/libsallyport.a
	@$(link_program)

# The leak check needs ptrace(), which a build machine may forbid.
$(BUILD)/apps.c: $(BUILD)/list_apps
	@ASAN_OPTIONS=detect_leaks=0 $(EMULATOR) $< >$@
