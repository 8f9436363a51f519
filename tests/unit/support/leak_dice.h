// SPDX-License-Identifier: BSD-3-Clause
// The leak test's seeded chance: SplitMix64, whose whole state is one number.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct dice {
    uint64_t state;
};

#define PICK(dice, array) ((array)[roll(dice, sizeof(array) / sizeof((array)[0]))])

static inline uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

static inline uint64_t roll_bits(struct dice *dice)
{
    return scramble(dice->state += UINT64_C(0x9e3779b97f4a7c15));
}

// From 0 to sides - 1.
static inline uint32_t roll(struct dice *dice, uint32_t sides)
{
    return (uint32_t)((roll_bits(dice) >> 32) * sides >> 32);
}

static inline bool one_in(struct dice *dice, uint32_t sides)
{
    return roll(dice, sides) == 0;
}
