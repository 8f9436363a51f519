// SPDX-License-Identifier: BSD-3-Clause
// Reads the DNS answers in a capture, which anyone may have sent.
#include "proto/dns_wire.h"

static bool canonical_form(const struct wire_name *name, char out[NAME_SIZE])
{
    uint8_t spelling[DNS_WIRE_NAME_SIZE];
    size_t size;

    return dns_spell(name, spelling, &size, out);
}

static bool in_chain(const struct dns_answer *answer, const char *name)
{
    for (size_t i = 0; i < answer->alias_count; i++) {
        if (strcmp(answer->aliases[i], name) == 0)
            return true;
    }
    return strcmp(answer->question.name, name) == 0;
}

static bool owned_by_chain(const struct dns_answer *answer, const struct resource *resource)
{
    char owner[NAME_SIZE];

    return resource->class == DNS_CLASS_IN && canonical_form(&resource->owner, owner) &&
           in_chain(answer, owner);
}

// Servers list a chain in order, but need not: pass over the records until nothing is added.
static bool add_aliases(struct cursor message, struct cursor at, size_t count,
                        struct dns_answer *out)
{
    size_t before = out->alias_count;
    struct resource resource;
    struct wire_name target;

    while (count-- > 0 && out->alias_count < DNS_ANSWER_NAMES &&
           dns_read_resource(message, &at, &resource)) {
        char *alias = out->aliases[out->alias_count];

        if (resource.type == DNS_CNAME && owned_by_chain(out, &resource) &&
            dns_read_name(message, &resource.data, &target) && canonical_form(&target, alias) &&
            !in_chain(out, alias))
            out->alias_count++;
    }
    return out->alias_count > before;
}

bool dns_read_answer(const void *bytes, size_t size, struct dns_answer *out)
{
    struct cursor message = cursor_of(bytes, size), at = message;
    struct resource resource;
    struct counts counts;
    size_t count;

    out->alias_count = 0;
    out->address_count = 0;
    if (!dns_read_head(&at, &out->question, &counts) || !out->question.is_response)
        return false;
    out->rcode = out->question.flags & FLAG_RCODE;
    count = size_min(counts.answers, RECORDS_READ);
    while (add_aliases(message, at, count, out))
        continue;
    while (count-- > 0 && out->address_count < DNS_ANSWER_ADDRESSES &&
           dns_read_resource(message, &at, &resource)) {
        if (resource.type == DNS_A && resource.data.left == 4 && owned_by_chain(out, &resource))
            out->addresses[out->address_count++] = addr_from_v4(resource.data.at);
        if (resource.type == DNS_AAAA && resource.data.left == 16 && owned_by_chain(out, &resource))
            out->addresses[out->address_count++] = addr_from_v6(resource.data.at);
    }
    return true;
}
