// SPDX-License-Identifier: BSD-3-Clause
// Every fixed limit. One is a row in a file under limits/:
// LIMIT(ID, value, "what is counted, with its unit", "what happens past it"), and is LIMIT_ID in C.
#pragma once

enum {
#define LIMIT(id, value, what, past) LIMIT_##id = (value),
#include "base/limits/all.def"
#undef LIMIT
};
