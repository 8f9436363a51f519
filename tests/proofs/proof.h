// SPDX-License-Identifier: BSD-3-Clause
// The words in which a harness speaks to CBMC. Each harness includes this once, before all else.
#pragma once

#include <stdlib.h>

#include "base/util.h"

// CBMC has these built in. Other compilers only lint a harness.
#ifndef __CPROVER__
void __CPROVER_assert(bool condition, const char *text);
void __CPROVER_assume(bool condition);
void __CPROVER_havoc_object(void *object);
#endif

// Only the cases in which the condition holds are looked at from here on.
#define ASSUME(condition) __CPROVER_assume(condition)

// The condition holds in every case.
#define CLAIM(condition, text) __CPROVER_assert(condition, text)

// The condition holds in some case, which shows that the assumptions have not ruled it out.
#ifdef COVERING
#define COVER(condition) __CPROVER_cover(condition)
#else
#define COVER(condition) ((void)sizeof(!(condition)))
#endif

// To CBMC, each call of a function that is named so and has no body gives any value of its type.
bool nondet_bool(void);
uint8_t nondet_u8(void);
uint16_t nondet_u16(void);
uint32_t nondet_u32(void);
uint64_t nondet_u64(void);

static inline size_t any_up_to(size_t most)
{
    size_t value = most <= UINT8_MAX ? nondet_u8() : nondet_u64();

    ASSUME(value <= most);
    return value;
}

static inline bool implies(bool condition, bool consequence)
{
    return !condition || consequence;
}

_Noreturn void broken(const char *file, int line, const char *condition)
{
    CLAIM(false, "no invariant is broken");
    abort();
}
