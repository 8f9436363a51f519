# SPDX-License-Identifier: BSD-3-Clause
# The tests that run real container engines and harnesses. What they download stays in build/.

.PHONY: test-integrations

test-integrations:
	@scripts/install-packages packages/build.txt packages/test.txt packages/integrations.txt \
		packages/test-honeynet.txt packages/jobs.txt
	@scripts/fetch-docker
	@scripts/fetch-kubernetes
	@scripts/build-venv
	@$(FRESH_MAKE) kubernetes-image
	@scripts/run-tests --integrations
