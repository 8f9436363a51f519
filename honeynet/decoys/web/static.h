// SPDX-License-Identifier: BSD-3-Clause
// What a web server does with a file: its type, its validators, and ranges of it.
#pragma once

#include "honeynet/core/call.h"

// By the end of a file's name.
const char *static_type(const char *name);

// For a reply whose status and headers are set. Where that is 200 to a GET, it heeds the request's
// conditions and its Range, and may change them. Returns the part of the body to send.
struct cursor static_select(struct call *call, struct cursor body);

// Answers with a file of the policy, whose place is [OFFSET, SIZE]. Headers that are set stay.
bool static_reply(struct call *call, unsigned status, const char *name, const json_t *place);
