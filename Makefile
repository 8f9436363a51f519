# SPDX-License-Identifier: BSD-3-Clause
# Builds build/sallyport and build/libexec/. SANITIZE=1 builds in build/sanitize/, with ASan and UBSan.
# WERROR=1 makes warnings errors. CROSS_COMPILE=aarch64-linux-gnu- builds for another processor.

VERSION := 0.1.0
MAKEFLAGS += --no-print-directory -j$(shell nproc)

ifeq ($(SANITIZE),1)
BUILD := build/sanitize
CFLAGS ?= -O1 -g1
INSTRUMENT := -U_FORTIFY_SOURCE -fsanitize=address,undefined -fno-sanitize-recover=all \
	-fno-omit-frame-pointer
else
BUILD := build
CFLAGS ?= -O2 -g
# Ubuntu's compiler defines it too.
INSTRUMENT := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
LTO ?= -O3 -flto=auto -ffat-lto-objects
endif

PKG_CONFIG ?= pkg-config
ifdef CROSS_COMPILE
CC := $(CROSS_COMPILE)gcc
AR := $(CROSS_COMPILE)ar
PKG_CONFIG := $(CROSS_COMPILE)pkg-config
# The build runs two of its programs, to list nDPI's protocols and to write the manual.
export EMULATOR ?= qemu-$(firstword $(subst -, ,$(CROSS_COMPILE)))
endif

COMMON_LIBRARIES := libevent_core libevent_extra openssl jansson libconfig libcares libnghttp2 libidn2 \
	libseccomp libcap libmnl libpcap nss yajl zlib libbrotlidec libzstd
LIBRARIES := $(COMMON_LIBRARIES) libndpi libssh libarchive libpcre2-8 sqlite3
system_includes = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(1) 2>/dev/null))

# A newer compiler's new warning must not stop a user's build.
WARNINGS := -Wall -Wextra $(if $(WERROR),-Werror) -Wshadow -Wformat=2 -Wvla -Wundef -Wstrict-prototypes \
	-Wmissing-prototypes -Wpointer-arith -Wwrite-strings -Wimplicit-fallthrough
LANGUAGE := -std=c11 -D_GNU_SOURCE -DSALLYPORT_VERSION='"$(VERSION)"' -Igateway -I. \
	$(call system_includes,$(LIBRARIES))
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection -fno-strict-aliasing
DPDK_FLAGS := $(call system_includes,libdpdk) -DALLOW_EXPERIMENTAL_API
LINK_ANY := -pie -pthread -Wl,-z,relro,-z,now,--as-needed
# Linking is quick without LTO, which only two programs need. A later -flto does not undo -fno-lto.
LINK := $(LINK_ANY) -fno-lto
libs = $(shell $(PKG_CONFIG) --libs $(1) 2>/dev/null)
# Any program may use these. The others are given to single programs, in mk/programs.mk.
COMMON_LIBS := $(call libs,$(COMMON_LIBRARIES)) -lm
NDPI_LIBS := $(call libs,libndpi)
SSH_LIBS := $(call libs,libssh)
SQLITE_LIBS := $(call libs,sqlite3)
SHELL_LIBS := $(call libs,libarchive libpcre2-8)
# The ring pool registers itself with DPDK when it is loaded, so nothing refers to it.
DPDK_LIBS := $(call libs,libdpdk) -Wl,--push-state,--no-as-needed -lrte_mempool_ring -Wl,--pop-state
LIBS := $(DPDK_LIBS) $(NDPI_LIBS) $(SSH_LIBS) $(SHELL_LIBS) $(SQLITE_LIBS) $(COMMON_LIBS)

SOURCES := $(sort $(shell find gateway honeynet certs -name '*.c' 2>/dev/null))
OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out gateway/programs/%,$(SOURCES)))
UNIT_SOURCES := $(wildcard tests/unit/test_*.c)
UNIT_SUPPORT := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/unit/support/*.c))
UNIT_PROGRAMS := $(UNIT_SOURCES:tests/unit/%.c=$(BUILD)/unit/%)

.PHONY: all units lab-programs clean libraries
.SECONDARY:
.DELETE_ON_ERROR:

all:
units: $(UNIT_PROGRAMS) lab-programs

libraries:
	@$(PKG_CONFIG) --exists $(LIBRARIES) libdpdk || { \
		echo "Libraries are missing. Run 'make deps', or install packages/build.txt." >&2; exit 1; }

$(BUILD)/libsallyport.a: $(OBJECTS)
	@rm -f $@ && $(AR) rcsT $@ $^

$(BUILD)/unit/support.a: $(UNIT_SUPPORT)
	@mkdir -p $(@D) && rm -f $@ && $(AR) rcsT $@ $^

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/unit/support.a $(BUILD)/libsallyport.a
	@$(CC) $(CFLAGS) $(INSTRUMENT) $(LINK) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

$(BUILD)/obj/gateway/fastpath/io/%.o: LANGUAGE += $(DPDK_FLAGS)

# What every packet passes through is optimised across files. The whole program would link slowly.
$(filter $(addprefix $(BUILD)/obj/gateway/,fastpath/% proto/packet.o policy/judge.o policy/index.o \
	policy/judge_decoy.o policy/match.o policy/site.o base/addr.o base/ipc/pins.o base/reason.o \
	base/events/recorder.o),$(OBJECTS)): HOT := $(LTO)

# The sed line makes an object depend on the files that it takes in with EMBED.
$(BUILD)/obj/%.o: %.c | libraries
	@echo "CC $<"
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) $(INSTRUMENT) $(CPPFLAGS) $(CFLAGS) $(HOT) -MMD -MP -c -o $@ $<
	@sed -n 's|^EMBED(.*"\(.*\)");$$|$@: \1\n\1:|p' $< >> $(@:.o=.d)

clean:
	rm -rf build

include mk/programs.mk $(filter-out mk/programs.mk,$(wildcard mk/*.mk))
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
