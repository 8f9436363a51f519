// SPDX-License-Identifier: BSD-3-Clause
// cmocka, with the headers that it needs first, and without its fail(), which is our name too.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#undef fail

#define TEST(name) static void name(void **state __attribute__((unused)))
