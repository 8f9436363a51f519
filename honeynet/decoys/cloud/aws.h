// SPDX-License-Identifier: BSD-3-Clause
// What the AWS decoys share: who signed a request, and for which service. Signatures are not
// checked.
#pragma once

#include "honeynet/core/call.h"

#define AWS_REQUEST_ID "x-amzn-RequestId"

struct aws_signer {
    const char *key_id;  // "" if the request is not signed
    const char *service; // likewise
};

// Also makes the key's id the call's user.
struct aws_signer aws_signer(struct call *call);

// Whether the host is this service's, at amazonaws.com.
bool aws_host_is(struct call *call, const char *service);

// Sets it as the header too.
const char *aws_request_id(struct call *call, const char *header);

// Adds the action to the request's record, since every action has the same method and path.
void aws_note_action(struct call *call, const char *service, const char *action);
// The XML reply of STS, IAM or EC2 around a result.
bool aws_answer(struct call *call, const char *service, const char *action, const char *result);

// These derive from the seed, so one key always has one user, and one name one id.
const char *aws_user_name(struct call *call, const char *key_id);
const char *aws_unique_id(struct call *call, const char *prefix, const char *name);
time_t aws_first_day(struct call *call); // when the company's own things were made
