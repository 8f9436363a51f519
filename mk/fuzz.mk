# SPDX-License-Identifier: BSD-3-Clause
# `make fuzz`: each parser under libFuzzer, ASan and UBSan (docs/fuzzing.md).

FUZZ_SECONDS ?= 600
FUZZ_CC ?= clang
FUZZ_TARGETS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/fuzz/targets/*.c))
FUZZ_SUPPORT := $(addprefix $(BUILD)/obj/tests/unit/support/,rig.o frames.o decoy_bench.o http_peer.o)
FUZZ_LEFT_OUT := $(foreach part,cli control fastpath/io report sandbox, \
	$(BUILD)/obj/gateway/$(part)/%) $(BUILD)/obj/certs/%

.PHONY: fuzz fuzzer

fuzz:
	@scripts/install-packages packages/build.txt packages/fuzz.txt
	@env -u MAKEFLAGS -u MAKELEVEL make fuzzer FUZZ_CC='$(FUZZ_CC)'
	@/usr/bin/python3 -B -m tests.fuzz.run --seconds $(FUZZ_SECONDS) $(TARGETS)

fuzzer:
	@env -u MAKEFLAGS -u MAKELEVEL make BUILD=build/fuzz LTO= CC='$(FUZZ_CC)' CFLAGS='-O1 -g1' \
		INSTRUMENT='-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all' \
		WARNINGS= build/fuzz/fuzzer

$(BUILD)/parsers.a: $(filter-out $(FUZZ_LEFT_OUT),$(OBJECTS))
	@rm -f $@ && $(AR) rcsT $@ $^

build/fuzz/fuzzer: $(BUILD)/obj/tests/fuzz/fuzzer.o $(FUZZ_TARGETS) $(FUZZ_SUPPORT) $(BUILD)/parsers.a
	@echo "LD $@"
	@$(CC) $(CFLAGS) $(INSTRUMENT) -fsanitize=fuzzer $(LINK) -o $@ $^ $(LIBS) -lcmocka

# Targets register themselves, so they are linked as objects and not from an archive.
$(BUILD)/unit/test_fuzz_findings: $(BUILD)/obj/tests/unit/test_fuzz_findings.o $(FUZZ_TARGETS) \
		$(BUILD)/unit/support.a $(BUILD)/libsallyport.a
	@$(CC) $(CFLAGS) $(INSTRUMENT) $(LINK) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka
