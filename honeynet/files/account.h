// SPDX-License-Identifier: BSD-3-Clause
// The users and groups of a simulated host, which are whatever its /etc/passwd and /etc/group say.
#pragma once

#include "honeynet/files/files.h"

#define USERS_FILE "/etc/passwd"
#define GROUPS_FILE "/etc/group"

// By name, or by id if `name` is NULL. A group's id is given as `uid`. False if there is none.
bool account_look_up(const struct files *files, const char *file, const char *name, uint32_t id,
                     struct account *out);
bool account_named(const struct files *files, const char *name, struct account *out);
// The name of a user or a group, or else its number. It lives in `room`.
const char *account_name(const struct files *files, const char *file, uint32_t id,
                         struct account *room);

// Adds a user and a group of that name, with the first free id from `least`. A user with no `home`
// gets a path under /home and a shell. No folder is made.
void account_add(const struct files *files, const char *name, uint32_t least, const char *home);
