// SPDX-License-Identifier: BSD-3-Clause
// The made-up JSON API that any host has: collections of records, which a sandbox can change.
#pragma once

#include "honeynet/core/call.h"

// By its host or its path, such as /api/ or /v1/.
bool api_is_meant(struct call *call);

// False if the request is none that it knows.
bool api_serve(struct call *call);
