# SPDX-License-Identifier: BSD-3-Clause
# `make kubernetes-image`: the image that the Helm chart runs (docs/kubernetes.md).

IMAGE ?= localhost/sallyport:$(VERSION)

.PHONY: kubernetes-image

$(BUILD)/kubernetes-plugin: integrations/kubernetes/plugin.c
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) $(CFLAGS) -static-pie -o $@ $<

kubernetes-image:
	@scripts/install-packages packages/build.txt packages/kubernetes-image.txt
	@$(FRESH_MAKE) SANITIZE=0 all build/kubernetes-plugin
	@integrations/kubernetes/build-image build/sallyport build/kubernetes-plugin '$(IMAGE)' \
		build/sallyport-image.tar
