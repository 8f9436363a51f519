// SPDX-License-Identifier: BSD-3-Clause
// What the control process needs before anything else: privilege, descriptors and a state folder.
#pragma once

#include "base/error.h"

// Without root, enters a user namespace. Then makes, checks, locks and enters the state folder, and
// sets those members of `control`. Call it with one thread.
bool premises_enter(const char *state, const char *ca_folder, struct error *error);

// Erases a temporary state folder.
void premises_leave(void);
