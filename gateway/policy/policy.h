// SPDX-License-Identifier: BSD-3-Clause
// A compiled policy. It never changes, and is shared by counting references.
#pragma once

#include "base/error.h"
#include "base/sandbox_id.h"

struct policy;
struct rule;

// Compiles text without reading any file. `origin` names it in messages.
struct policy *policy_compile(const char *text, size_t size, const char *origin,
                              struct error *error);

// For workers: the policy whose text is in fd, which stays open. Sandboxes with the same text share
// one copy. Call this and policy_release() from one thread.
struct policy *policy_from_fd(int fd, struct error *error);

void policy_release(struct policy *policy);

// DIGEST_SIZE bytes: the SHA-256 of the text.
const uint8_t *policy_digest(const struct policy *policy);

// The alarms, as bits (1 << alarm), whose first occurrence quarantines the sandbox.
uint32_t policy_cutting_alarms(const struct policy *policy);

// The rule's name, or its place such as "allow[2]". NULL for NULL.
const char *rule_name(const struct rule *rule);
