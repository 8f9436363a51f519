// SPDX-License-Identifier: BSD-3-Clause
// The words in which a harness speaks to CBMC.
#pragma once

#include <stdlib.h>

#include "base/util.h"

// CBMC has these built in. Other compilers only lint a harness.
#ifndef __CPROVER__
#define __CPROVER_assert(condition, text) ((condition) ? (void)0 : abort())
#define __CPROVER_assume(condition) ((condition) ? (void)0 : abort())
void *__CPROVER_allocate(size_t size, bool zeroed);
void __CPROVER_havoc_object(void *object);
void __CPROVER_array_set(void *array, uint8_t value);
#endif

// Only the cases in which the condition holds are looked at from here on.
#define ASSUME(condition) __CPROVER_assume(condition)

// The condition holds in every case.
#define CLAIM(condition, text) __CPROVER_assert(condition, text)

// The condition holds in some case, which shows that the assumptions have not ruled it out.
// It is an assertion of the opposite, which cbmc.py requires to fail.
#ifdef COVERING
#define COVER(condition) __CPROVER_assert(!(condition), "never " #condition)
#else
#define COVER(condition) ((void)sizeof(!(condition)))
#endif

// A zeroed object of its own. CBMC follows pointers to several of these far better than pointers
// into one array.
#define NEW(type) ((type *)__CPROVER_allocate(sizeof(type), true))
#define NEW_ARRAY(type, count) ((type *)__CPROVER_allocate(sizeof(type) * (count), true))
// The same, but it may hold anything.
#define ANY(type) ((type *)__CPROVER_allocate(sizeof(type), false))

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

// Any string of up to `longest` bytes, with anything after its terminator.
static inline void any_text(char *text, size_t longest)
{
    __CPROVER_havoc_object(text);
    text[longest] = '\0';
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
