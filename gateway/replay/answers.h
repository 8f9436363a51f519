// SPDX-License-Identifier: BSD-3-Clause
// What a capture's DNS answers said. They stand in for the gateway's pins, but unlike pins, several
// names may share an address.
#pragma once

#include <jansson.h>

#include "base/addr.h"

// Starts zeroed.
struct answers {
    json_t *recent;
    json_t *older;
};

void answers_add(struct answers *answers, const char *name, const struct addr *addr);
void answers_clear(struct answers *answers);

// The name that was last answered with this address, until the next change; or NULL.
const char *answers_latest(const struct answers *answers, const struct addr *addr);
bool answers_pair(const struct answers *answers, const char *name, const struct addr *addr);
// Whether the name was answered with any address of this one's family.
bool answers_know(const struct answers *answers, const char *name, const struct addr *like);
