// SPDX-License-Identifier: BSD-3-Clause
// Joins the replies of several operations into one: {"sandboxes": [...]}, or the first failure.
#pragma once

#include "control/control.h"

struct gather *gather_new(struct reply reply);

// The reply for one more operation.
struct reply gather_add(struct gather *gather);

// No more will be added. The joined reply may be sent from inside this call.
void gather_close(struct gather *gather);
