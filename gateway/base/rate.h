// SPDX-License-Identifier: BSD-3-Clause
// A token bucket on an injected clock.
#pragma once

#include "base/clock.h"
#include "base/util.h"

struct rate {
    uint64_t per_second; // 0: no limit
    uint64_t burst;
    uint64_t spent; // in millionths of a token
    uint64_t updated;
};

// Takes `count` tokens if there is at least one; the rest is a debt.
static inline bool rate_take_many(struct rate *rate, uint64_t now, uint64_t count)
{
    if (rate->per_second == 0)
        return true;
    if (now != rate->updated) {
        uint64_t elapsed = now > rate->updated ? now - rate->updated : 0;
        uint64_t earned = size_min(elapsed, 3600 * SECOND) * rate->per_second;

        rate->spent -= size_min(earned, rate->spent);
        rate->updated = now;
    }
    if (rate->spent + SECOND > rate->burst * SECOND)
        return false;
    rate->spent += count * SECOND;
    return true;
}

static inline bool rate_take(struct rate *rate, uint64_t now)
{
    return rate_take_many(rate, now, 1);
}
