// SPDX-License-Identifier: BSD-3-Clause
// A policy's lists under `decoys`, for `check` and `explain`. Each function returns an array of
// {"list", "line", "hosts", "expected"}, in the order in which the honeynet asks them.
#pragma once

#include <jansson.h>

#include "policy/judge.h"

json_t *decoys_outline(const struct policy *policy);

// Those that may answer there. `method` and `target` are NULL unless the request is known.
json_t *decoys_outline_at(const struct policy *policy, const struct destination *to,
                          const char *method, const char *target);
