# SPDX-License-Identifier: BSD-3-Clause
# `make mutations`: each planted slip must fail its test (docs/mutations.md). MUTATIONS="a b" runs
# only those.

.PHONY: mutations

mutations:
	@scripts/install-packages $(TEST_PACKAGES)
	@/usr/bin/python3 -B -m tests.mutations.run $(MUTATIONS)
