// SPDX-License-Identifier: BSD-3-Clause
// A rule with `packages`, for a mirror with its index on m.test and its files on f.test.
#pragma once

#include "judging.h"
#include "policy/judge_package.h"
#include "repeated.h"

#define RULE(profile, keys) \
    "allow = ({ hosts = ['m.test', 'f.test']; profile = " profile "; packages = { " keys " }; });"

static inline struct package package_at(const char *target)
{
    struct destination to = toward(IPPROTO_TCP, "m.test", 443);
    struct package package;

    package_check(rule_packages(policy_allow_rule(the_policy, 0)), &to, target, NULL, &package);
    return package;
}
