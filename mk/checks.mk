# SPDX-License-Identifier: BSD-3-Clause
# Targets that install the Debian packages they lack, and then build, test, lint or demonstrate.
# They build in a make of their own, since this one read the libraries' flags before the install.
# TESTS="a b" runs only the test files whose names hold one of those words.

TEST_PACKAGES := packages/build.txt $(wildcard packages/test*.txt)
FRESH_MAKE := env -u MAKEFLAGS -u MAKELEVEL make

.PHONY: deps test test-full audit lint demo docs lint-flags

deps:
	@scripts/install-packages $(wildcard packages/*.txt)

test-full: export SALLYPORT_SCALE := full
test-full: PLAIN_UNITS := units
test test-full:
	@scripts/install-packages $(TEST_PACKAGES)
	@$(FRESH_MAKE) SANITIZE=0 all lab-programs $(PLAIN_UNITS)
	@$(FRESH_MAKE) SANITIZE=1 all units
	@scripts/build-guest
	@scripts/build-release
	@scripts/run-tests $(TESTS)

# The proofs and the mutations come first, since they are the quicker to fail.
audit:
	@$(FRESH_MAKE) prove
	@$(FRESH_MAKE) mutations
	@$(FRESH_MAKE) test-full

lint:
	@scripts/install-packages packages/build.txt packages/test.txt packages/lint.txt
	@scripts/lint

demo:
	@scripts/install-packages packages/build.txt packages/test.txt
	@$(FRESH_MAKE) SANITIZE=0 all
	@/usr/bin/python3 -B tests/lab/demo.py

docs:
	@scripts/write-tables

lint-flags:
	$(info $(LANGUAGE) $(DPDK_FLAGS) $(PROGRAM_FLAGS))@:
