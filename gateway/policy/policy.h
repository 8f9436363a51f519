// SPDX-License-Identifier: BSD-3-Clause
// A compiled policy: a read-only image, which load/compile.h makes and any process may map.
#pragma once

#include "base/error.h"
#include "base/events/record.h"
#include "base/reason.h"
#include "base/sandbox_id.h"
#include "policy/alarms.h"
#include "policy/rule.h"

// Maps the image in fd, which stays open. The cost does not depend on the policy's size.
struct policy *policy_from_fd(int fd, struct error *error);
void policy_release(struct policy *policy);

// An image to free, with the same digest, under which nothing is allowed. It judges servers.
void *policy_copy_without_allows(const struct policy *policy, size_t *size);

// DIGEST_SIZE bytes: the SHA-256 of the text.
const uint8_t *policy_digest(const struct policy *policy);

enum verdict policy_on_deny(const struct policy *policy);

// The top-level `record`. Each rule has taken it over, unless it has its own.
bool policy_records(const struct policy *policy);

// The text of `decoys.seed`, or NULL. Control derives the sandbox's 32-byte seed from it.
const char *policy_seed(const struct policy *policy);

bool policy_lists_honeytokens(const struct policy *policy);

struct policy_outline {
    size_t allow_count;
    size_t deny_count;
    size_t warning_count;
};

struct policy_outline policy_outline(const struct policy *policy);

// "ORIGIN:LINE: text", about a rule that is valid but probably a mistake. `index` is below the
// outline's warning_count.
const char *policy_warning(const struct policy *policy, size_t index);

// `index` is below the outline's allow_count.
const struct rule *policy_allow_rule(const struct policy *policy, size_t index);
size_t policy_allow_index(const struct policy *policy, const struct rule *rule);

// The rule's name, or its place such as "allow[2]". NULL for NULL.
const char *rule_name(const struct rule *rule);
// The same if an alarm names the rule, and otherwise NULL.
static inline const char *rule_name_if_watched(const struct rule *rule)
{
    return rule && rule->watched ? rule->name : NULL;
}
// Adds the rule that decided, which may be NULL, to a record.
void record_rule(struct record *record, const struct rule *rule);

// Privileges: what a policy asks for that its sender may have no right to.

enum privilege_kind {
    PRIVILEGE_FILE,       // text: a path as written, perhaps relative to the policy's folder
    PRIVILEGE_FOLDER,     // the same
    PRIVILEGE_PROGRAM,    // text: an absolute path
    PRIVILEGE_SERVER,     // text: its isolation
    PRIVILEGE_CONNECT_TO, // text: ADDRESS:PORT, as endpoint_format() writes it
    PRIVILEGE_PRIVATE,    // text: one host pattern or prefix of a rule with `private = true`
    PRIVILEGE_WEBHOOK,    // text: the URL
    PRIVILEGE_HONEYPOT,   // text: a port on the honeynet's loopback
    PRIVILEGE_RESPONDER,  // text: the absolute path of a Unix socket
};

struct privilege {
    enum privilege_kind kind;
    unsigned line;
    relative_text text;
};

const struct privilege *policy_privileges(const struct policy *policy, size_t *count);

// "file", "folder", "program", "server", "connect_to", "private", "webhook" or "honeypot".
const char *privilege_kind_name(enum privilege_kind kind);
