// SPDX-License-Identifier: BSD-3-Clause
// What kubectl sends: objects as JSON or protocol buffers, and patches.
#pragma once

#include "honeynet/core/call.h"

// The request's object, as a new reference; or NULL.
json_t *kubernetes_body(struct call *call);

// A merge patch, in which lists of named things merge by name if it is `strategic`.
void kubernetes_patch(json_t *object, json_t *patch, bool strategic);
