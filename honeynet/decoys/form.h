// SPDX-License-Identifier: BSD-3-Clause
// The parts of a request's multipart/form-data body.
#pragma once

#include "honeynet/core/call.h"

struct form_part {
    const char
        *filename; // without folders; "" unless the part is a file, and NULL if there is none
    struct cursor content;
};

// The part of this name. With NULL: the first file, or else the longest part.
struct form_part form_find(struct call *call, const char *name);

// The start of a short field, or "".
const char *form_text(struct call *call, const char *name);
