// SPDX-License-Identifier: BSD-3-Clause
// The name that tells this gateway's events and receipts from another's, once they are gathered.
#pragma once

#include "base/error.h"

// Reads it from the state folder, or makes it on first use. It lasts as long as that folder.
bool gateway_name_load(struct error *error);

const char *gateway_name(void);
