// SPDX-License-Identifier: BSD-3-Clause
// `exist`: the hosts and ports that meet a decoy, where no others are there.
#include "policy/load/decoys/key.h"

const struct decoy_key exist_key = {
    .name = "exist",
    .keys = (const char *const[]){"hosts", "addresses", "ports", "protocol", "expected", NULL},
    .most = LIMIT_POLICY_RULES,
    .protocols = PROTOCOL_ANY,
};
