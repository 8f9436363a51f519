# SPDX-License-Identifier: BSD-3-Clause
# `make fuzz`: each parser under libFuzzer, ASan and UBSan (docs/fuzzing.md).

FUZZ_SECONDS ?= 600
FUZZ_CC ?= clang
FUZZ_TARGETS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/fuzz/targets/*.c))
# Commands and VMMs register themselves. replay.c only starts the program that has its commands.
FUZZ_COMMANDS := $(filter-out $(BUILD)/obj/gateway/cli/replay.o,$(filter $(BUILD)/obj/gateway/cli/% \
	$(BUILD)/obj/gateway/runner/vm/vmm_%,$(OBJECTS)))
FUZZ_SUPPORT := $(patsubst %,$(BUILD)/obj/tests/unit/support/%.o,rig frames decoy_bench shell_bench http_peer \
	witness)
FUZZ_DRIVER := $(addprefix $(BUILD)/obj/tests/fuzz/,fuzzer.o mutator.o)
FUZZ_REPLACED = $(shell sed -n 's/.*FUZZ_REPLACES(\(.*\));$$/-Wl,--wrap=\1/p' tests/fuzz/targets/*.c)

.PHONY: fuzz fuzzer

fuzz:
	@scripts/install-packages packages/build.txt packages/fuzz.txt
	@env -u MAKEFLAGS -u MAKELEVEL make fuzzer FUZZ_CC='$(FUZZ_CC)'
	@/usr/bin/python3 -B -m tests.fuzz.run --seconds $(FUZZ_SECONDS) \
		$(if $(filter 1,$(RESUME)),--resume) $(TARGETS)

fuzzer:
	@env -u MAKEFLAGS -u MAKELEVEL make BUILD=build/fuzz LTO= CC='$(FUZZ_CC)' CFLAGS='-O1 -g1' \
		INSTRUMENT='-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all' \
		WARNINGS= build/fuzz/fuzzer

$(FUZZ_DRIVER): override INSTRUMENT += -fno-sanitize=fuzzer-no-link
$(BUILD)/obj/tests/fuzz/targets/ports.o: LANGUAGE += $(DPDK_FLAGS)

$(BUILD)/parsers.a: $(filter-out $(BUILD)/obj/gateway/cli/%,$(OBJECTS))
	@rm -f $@ && $(AR) rcsT $@ $^

build/fuzz/fuzzer: $(FUZZ_DRIVER) $(FUZZ_TARGETS) $(FUZZ_COMMANDS) $(FUZZ_SUPPORT) $(BUILD)/parsers.a
	@echo "LD $@"
	@$(CC) $(CFLAGS) $(INSTRUMENT) -fsanitize=fuzzer $(LINK) $(FUZZ_REPLACED) -o $@ $^ \
		$(LIBS) -lcmocka

# Targets register themselves, so they are linked as objects and not from an archive.
$(BUILD)/unit/test_fuzz_findings: $(BUILD)/obj/tests/unit/test_fuzz_findings.o $(FUZZ_TARGETS) \
		$(FUZZ_COMMANDS) $(BUILD)/unit/support.a $(BUILD)/libsallyport.a
	@$(CC) $(CFLAGS) $(INSTRUMENT) $(LINK) $(LDFLAGS) $(FUZZ_REPLACED) -o $@ $^ $(LIBS) -lcmocka
