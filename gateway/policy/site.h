// SPDX-License-Identifier: BSD-3-Clause
// What the judge knows about the place where the gateway runs, from its configuration and the host:
// the pools, the additions to the floor, and the search domains.
#pragma once

#include <jansson.h>

#include "base/error.h"

struct site;

// Every key is optional, and NULL gives the defaults:
//   "pool_ipv4", "pool_ipv6": prefixes        "ipv6": false turns AAAA answers off
//   "metadata_addresses", "corporate_subnets", "host_addresses", "sandbox_subnets": prefix arrays
//   "search_domains": an array of names
struct site *site_from_json(const json_t *json, struct error *error);
void site_free(struct site *site);
