// SPDX-License-Identifier: BSD-3-Clause
// Whether a request is one that an entry of `routes` asks for. The honeynet and `explain` both ask.
#pragma once

#include <jansson.h>
#include <stdbool.h>

// By the entry's "methods" and "paths", of which an empty list takes anything. GET takes HEAD too.
bool route_takes(const json_t *route, const char *method, const char *target);
