// SPDX-License-Identifier: BSD-3-Clause
// judge_request() for a parsed head, so that the inspector and replay take the same facts from it.
#pragma once

#include "policy/judge.h"
#include "proto/http/head.h"

struct ruling judge_head(const struct policy *policy, const struct site *site,
                         const struct destination *to, const struct http_head *head, bool tls,
                         const struct package *redirected);

// Whether a header asks the server to take the request as one of another method.
bool overrides_method(const struct http_field *field);

// Whether some server would take the header for `usual`.
bool field_is_spelled(const struct http_field *field, const char *usual);
void remove_every_spelling(struct http_head *head, const char *usual);
