# SPDX-License-Identifier: BSD-3-Clause
# `make prove`: the proofs, each with its planted bugs (docs/proofs.md). PROOFS="a b" runs fewer.

.PHONY: prove prove-quick

prove-quick: PROVE_FLAGS += --quick
prove prove-quick:
	@scripts/install-packages packages/build.txt packages/prove.txt
	@scripts/fetch-cbmc
	@/usr/bin/python3 -B -m tests.proofs.run $(PROVE_FLAGS) $(PROOFS)
