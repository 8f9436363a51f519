// SPDX-License-Identifier: BSD-3-Clause
// Makes up the leak test's policies and sites, and the destinations that test their edges.
#pragma once

#include "leak_dice.h"
#include "leak_rules.h"

enum {
    PLACES = 48,
    HOST_NAMES = 12,
};

extern const char *const host_names[HOST_NAMES];

// The addresses that one round's rules and packets are about, so that the two meet.
struct atlas {
    struct subnet pools[2]; // by whether it is IPv4
    struct place {
        ip_number address;
        bool v4;
    } places[PLACES];
};

void atlas_make(struct atlas *atlas, struct dice *dice);

// Each also writes its text, which the caller frees.
void plain_policy_make(struct plain_policy *policy, const struct atlas *atlas, struct dice *dice);
void plain_site_make(struct plain_site *site, const struct atlas *atlas, struct dice *dice);

// Sets the family, destination, protocol and port: within one of the policy's rules, just outside
// it, or anywhere.
void choose_destination(struct ends *ends, const struct plain_policy *policy,
                        const struct atlas *atlas, struct dice *dice);

// The same but for the address, which is for the caller to take from a pin.
void choose_named_service(struct ends *ends, const struct plain_policy *policy, struct dice *dice);

char *address_text(ip_number address, bool v4, char out[INET6_ADDRSTRLEN]);
