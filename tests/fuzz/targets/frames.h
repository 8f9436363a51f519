// SPDX-License-Identifier: BSD-3-Clause
// The engine that the `frames` and `ports` targets share.
#pragma once

#include "tests/unit/support/rig.h"

// With a new guest. It lasts until the next call.
struct rig *frames_fresh_rig(void);

// Judged with none of the gateway's code: what a guest sends reaches the uplink only by the rules.
void frames_check_leak(const struct sent *sent);
