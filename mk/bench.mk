# SPDX-License-Identifier: BSD-3-Clause
# `make bench`: Sallyport beside its peers (docs/performance.md). ROWS="a b" runs only those rows.
# AGAINST=release, or the path of another sallyport program, runs that in place of the peers.

.PHONY: bench bench-scale

OTHER = $(if $(filter release,$(AGAINST)),build/release-optimised/build/sallyport,$(AGAINST))

bench:
	@scripts/install-packages packages/build.txt packages/test.txt packages/bench.txt
	@env -u MAKEFLAGS -u MAKELEVEL make SANITIZE=0 all build/bench/blast build/bench/events \
		$(if $(AGAINST),,build/bench/squid)
	@$(if $(filter release,$(AGAINST)),scripts/build-release --optimised)
	@/usr/bin/python3 -B tests/bench/$(if $(AGAINST),compare.py $(OTHER),bench.py) $(ROWS)

# OPTIONS="--sandboxes 1000 --seconds 10" makes it smaller.
bench-scale:
	@scripts/install-packages packages/build.txt packages/test.txt
	@env -u MAKEFLAGS -u MAKELEVEL make SANITIZE=0 all build/bench/events
	@/usr/bin/python3 -B tests/bench/scale.py $(OPTIONS)

build/bench/events: tests/bench/events.c
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) $(WARNINGS) $(CFLAGS) $(LINK) -fPIE -o $@ $< $(COMMON_LIBS)

build/bench/blast: tests/bench/blast.c
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) $(DPDK_FLAGS) $(WARNINGS) $(CFLAGS) $(LINK) -fPIE -o $@ $< $(LIBS)

build/bench/squid:
	@mkdir -p $@.partial && cd $@.partial && apt-get -qq -o APT::Sandbox::User=root download squid-openssl && \
		dpkg -x squid-openssl_*.deb . && rm squid-openssl_*.deb
	@mv $@.partial $@
