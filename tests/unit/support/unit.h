// SPDX-License-Identifier: BSD-3-Clause
// cmocka, with the headers that it needs first, and without its fail(), which is our name too.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#undef fail
#undef fail_msg
#define fail_msg(format, ...) \
    (print_error("ERROR: " format "\n", __VA_ARGS__), _fail(__FILE__, __LINE__))

#define TEST(name) static void name(void **state __attribute__((unused)))
