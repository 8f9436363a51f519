// SPDX-License-Identifier: BSD-3-Clause
// Shows a host's git repositories among its files: the application's checkout under /opt, and the
// rest as bare ones under /srv/git. Changing those files does not change what git serves.
#pragma once

#include "honeynet/files/files.h"

// Both need root's rights. The first makes those that a new host has, and the second writes any
// that have changed.
void repositories_plant(const struct files *root);
void repositories_show(const struct files *root);
