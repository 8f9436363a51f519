// SPDX-License-Identifier: BSD-3-Clause
// The made-up site that any host has: a few dozen pages, and all that they link to.
#pragma once

#include "honeynet/core/call.h"

// Answers a GET. False if the site has nothing at that path.
bool pages_serve(struct call *call);

// The site's own 404. Returns true.
bool pages_not_found(struct call *call);
