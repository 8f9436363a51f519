// SPDX-License-Identifier: BSD-3-Clause
// Time, in microseconds. Code that decides takes it as an argument and never reads it.
#pragma once

#include <stdint.h>
#include <time.h>

#define MILLISECOND UINT64_C(1000)
#define SECOND UINT64_C(1000000)

static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec / 1000;
}

// Never goes back: for timeouts and rates.
static inline uint64_t clock_steady(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

// Since 1970: for records.
static inline uint64_t clock_wall(void)
{
    return clock_read(CLOCK_REALTIME);
}
