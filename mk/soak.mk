# SPDX-License-Identifier: BSD-3-Clause
# `make soak`: sandboxes come and go, and no process may grow. MINUTES sets the length.

MINUTES ?= 20

.PHONY: soak

soak:
	@scripts/install-packages $(TEST_PACKAGES)
	@$(FRESH_MAKE) SANITIZE=0 all
	@/usr/bin/python3 -B tests/lab/soak.py $(MINUTES)
