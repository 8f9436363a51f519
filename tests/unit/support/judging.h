// SPDX-License-Identifier: BSD-3-Clause
// For tests of the judge: one current policy and site, and short ways to ask them.
#pragma once

// cmocka's fail() is a macro, and base/error.h has a function of that name.
#include "policy/judge.h"
#include "tests/unit/support/unit.h"

extern struct policy *the_policy;
extern struct site *the_site;

// Replaces the policy, and fails the test if it does not load. Single quotes stand for double.
void use_policy(const char *text);
void use_site(const char *json);
int forget_policy(void **state); // a teardown

// The error with which a policy is refused, in a static buffer.
const char *refusal_of(const char *text);

struct addr address(const char *text);
// `host` is a canonical name, which is taken as pinned, or an address.
struct destination toward(uint8_t proto, const char *host, uint16_t port);
struct ruling tcp_to(const char *host, uint16_t port);
struct ruling udp_to(const char *host, uint16_t port);
// Over TLS to port 443, where Host agrees unless `facts` gives one.
struct ruling ask_with(const char *host, struct request_facts facts);
struct ruling ask(const char *method, const char *host, const char *target);

#define assert_reason(ruling, id) \
    assert_string_equal(reason_name((ruling).reason), reason_name(REASON_##id))
#define assert_rule(ruling, name) assert_string_equal(rule_name((ruling).rule), name)
