// SPDX-License-Identifier: BSD-3-Clause
// Reads a sandbox's DNS queries.
#include "proto/dns_wire.h"

enum {
    LABEL_BYTES = 63,
    POINTERS_PER_NAME = 32,
};

bool dns_read_name(struct cursor message, struct cursor *at, struct wire_name *out)
{
    struct cursor jumped;
    size_t pointers = 0;

    out->size = 0;
    for (;;) {
        uint8_t length = cursor_u8(at);

        if (length >= POINTER) {
            size_t offset = (size_t)(length - POINTER) << 8 | cursor_u8(at);

            if (at->failed || ++pointers > POINTERS_PER_NAME || offset < DNS_HEADER_SIZE)
                return false;
            jumped = message;
            cursor_skip(&jumped, offset);
            at = &jumped;
            continue;
        }
        if (at->failed || length > LABEL_BYTES || out->size + 1 + length > sizeof(out->bytes))
            return false;
        out->bytes[out->size++] = length;
        if (length == 0)
            return true;
        if (!cursor_copy(at, out->bytes + out->size, length))
            return false;
        out->size += length;
    }
}

// A dot inside a label would make one name read as another, so such a name has no canonical form.
bool dns_spell(const struct wire_name *name, uint8_t *spelling, size_t *size,
               char canonical[NAME_SIZE])
{
    bool dotted = false;

    *size = 0;
    canonical[0] = '\0';
    for (const uint8_t *label = name->bytes; *label; label += 1 + *label) {
        if (*size > 0)
            spelling[(*size)++] = '.';
        memcpy(spelling + *size, label + 1, *label);
        *size += *label;
        dotted |= memchr(label + 1, '.', *label) != NULL;
    }
    return !dotted && name_canonical(spelling, *size, canonical);
}

bool dns_read_resource(struct cursor message, struct cursor *at, struct resource *out)
{
    if (!dns_read_name(message, at, &out->owner))
        return false;
    out->type = cursor_be16(at);
    out->class = cursor_be16(at);
    out->ttl = cursor_be32(at);
    out->data = cursor_child(at, cursor_be16(at));
    return !at->failed;
}

bool dns_read_head(struct cursor *at, struct dns_question *out, struct counts *counts)
{
    struct wire_name name;

    memset(out, 0, sizeof(*out));
    out->id = cursor_be16(at);
    out->flags = cursor_be16(at);
    counts->questions = cursor_be16(at);
    counts->answers = cursor_be16(at);
    counts->authorities = cursor_be16(at);
    counts->additionals = cursor_be16(at);
    out->has_header = !at->failed;
    out->is_response = out->flags & FLAG_RESPONSE;
    if (at->failed || counts->questions != 1 || !dns_read_name(cursor_of(NULL, 0), at, &name))
        return false;
    out->type = cursor_be16(at);
    out->class = cursor_be16(at);
    if (at->failed)
        return false;
    out->has_question = true;
    memcpy(out->wire, name.bytes, name.size);
    out->wire_size = name.size;
    dns_spell(&name, out->spelling, &out->spelling_size, out->name);
    return true;
}

enum reason dns_read_query(const void *bytes, size_t size, struct dns_question *out)
{
    struct cursor message = cursor_of(bytes, size), at = message;
    struct resource resource;
    struct counts counts;
    size_t others;

    if (!dns_read_head(&at, out, &counts) || out->is_response)
        return REASON_DNS_MALFORMED;
    others = (size_t)counts.answers + counts.authorities;
    if (others + counts.additionals > RECORDS_READ)
        return REASON_DNS_MALFORMED;
    for (size_t i = 0; i < others + counts.additionals; i++) {
        if (!dns_read_resource(message, &at, &resource))
            return REASON_DNS_MALFORMED;
        if (resource.type != DNS_OPT)
            continue;
        // RFC 6891, 6.1.1: at most one, among the additional records, owned by the root.
        if (out->edns || i < others || resource.owner.size != 1)
            return REASON_DNS_MALFORMED;
        out->edns = true;
        out->edns_version = (uint8_t)(resource.ttl >> 16);
    }
    if ((out->flags & FLAG_OPCODE) || out->class != DNS_CLASS_IN || out->edns_version != 0)
        return REASON_DNS_UNSUPPORTED;
    return out->name[0] || out->spelling_size == 0 ? REASON_NONE : REASON_DNS_BAD_NAME;
}
