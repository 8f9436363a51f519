// SPDX-License-Identifier: BSD-3-Clause
// cmocka, with the headers that it needs first, and without its fail(), which is our name too.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#undef fail
#undef fail_msg
#define fail_msg(format, ...) \
    (print_error("ERROR: " format "\n", __VA_ARGS__), _fail(__FILE__, __LINE__))

#define TEST(name) static void name(void **state __attribute__((unused)))

// CMOCKA_TEST_FILTER=NAME runs one test of a program. Debian's cmocka does not read it by itself.
__attribute__((constructor)) static void choose_tests(void)
{
    cmocka_set_test_filter(getenv("CMOCKA_TEST_FILTER"));
}
