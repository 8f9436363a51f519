// SPDX-License-Identifier: BSD-3-Clause
// Maps a compiled policy, and reads its settings. It trusts the image, which only control makes.
#include "policy/policy.h"

#include <string.h>
#include <sys/mman.h>

#include "base/os/file.h"
#include "policy/model.h"

struct policy *policy_from_fd(int fd, struct error *error)
{
    size_t size;
    struct policy *policy = fd_map_sealed(fd, &size, error);

    if (!policy ||
        (size >= sizeof(*policy) && policy->layout == POLICY_LAYOUT && policy->size == size))
        return policy;
    munmap(policy, size);
    fail(error, "the policy was not compiled by this version of sallyport; restart the gateway");
    return NULL;
}

void policy_release(struct policy *policy)
{
    if (policy)
        munmap(policy, policy->size);
}

void *policy_copy_without_allows(const struct policy *policy, size_t *size)
{
    struct policy *copy = memcpy(must_alloc(policy->size), policy, policy->size);

    // The judge finds an allow only through this index.
    memset(&copy->allow_index, 0, sizeof(copy->allow_index));
    // The fast path must not cut a server off by itself, since only control knows whose doing it
    // is.
    copy->alarm_count = 0;
    *size = policy->size;
    return copy;
}

const uint8_t *policy_digest(const struct policy *policy)
{
    return policy->digest;
}

enum verdict policy_on_deny(const struct policy *policy)
{
    return policy->on_deny;
}

bool policy_records(const struct policy *policy)
{
    return policy->records;
}

const char *policy_seed(const struct policy *policy)
{
    return REL_OR_NULL(policy->decoys.seed);
}

bool policy_lists_honeytokens(const struct policy *policy)
{
    return policy->decoys.honeytoken_count > 0;
}

struct policy_outline policy_outline(const struct policy *policy)
{
    return (struct policy_outline){policy->allow_count, policy->deny_count, policy->warning_count};
}

const char *policy_warning(const struct policy *policy, size_t index)
{
    return REL(REL(policy->warnings)[index]);
}

const struct rule *policy_allow_rule(const struct policy *policy, size_t index)
{
    return &REL(policy->allows)[index].rule;
}

size_t policy_allow_index(const struct policy *policy, const struct rule *rule)
{
    size_t index = (size_t)(CONTAINER_OF(rule, struct acl_entry, rule) - REL(policy->allows));

    INVARIANT(index < policy->allow_count);
    return index;
}

const char *rule_name(const struct rule *rule)
{
    return rule ? rule->name : NULL;
}

void record_rule(struct record *record, const struct rule *rule)
{
    record_text(record, "sallyport.rule", rule_name(rule));
    if (rule && rule->watched)
        record->head.flags |= EVENT_WATCHED;
}

const struct privilege *policy_privileges(const struct policy *policy, size_t *count)
{
    *count = policy->privilege_count;
    return REL(policy->privileges);
}

const char *privilege_kind_name(enum privilege_kind kind)
{
    static const char *const names[] = {"file",    "folder",  "program",  "server",   "connect_to",
                                        "private", "webhook", "honeypot", "responder"};

    return names[kind];
}
