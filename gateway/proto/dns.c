// SPDX-License-Identifier: BSD-3-Clause
// Reads DNS messages from sandboxes and captures, and writes replies.
#include "proto/dns.h"

#include <stdio.h>

#include "base/cursor.h"
#include "base/text.h"

enum {
    FLAG_RESPONSE = 0x8000,
    FLAG_OPCODE = 0x7800,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,
    FLAG_CHECKING_DISABLED = 0x0010,
    FLAG_RCODE = 0x000f,
    POINTER = 0xc0,
    LABEL_BYTES = 63,
    POINTERS_PER_NAME = 32,
    RECORDS_READ = 256,
    EDNS_PAYLOAD = 1232,
    OPT_SIZE = 11,
};

struct wire_name {
    uint8_t bytes[DNS_WIRE_NAME_SIZE];
    size_t size;
};

struct resource {
    struct wire_name owner;
    uint16_t type;
    uint16_t class;
    uint32_t ttl;
    struct cursor data;
};

struct counts {
    uint16_t questions, answers, authorities, additionals;
};

// Expands the name at `at`. Pointers lead into `message`; an empty one forbids them.
static bool read_name(struct cursor message, struct cursor *at, struct wire_name *out)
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
static bool spell(const struct wire_name *name, uint8_t *spelling, size_t *size,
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

static bool canonical_form(const struct wire_name *name, char out[NAME_SIZE])
{
    uint8_t spelling[DNS_WIRE_NAME_SIZE];
    size_t size;

    return spell(name, spelling, &size, out);
}

static bool read_resource(struct cursor message, struct cursor *at, struct resource *out)
{
    if (!read_name(message, at, &out->owner))
        return false;
    out->type = cursor_be16(at);
    out->class = cursor_be16(at);
    out->ttl = cursor_be32(at);
    out->data = cursor_child(at, cursor_be16(at));
    return !at->failed;
}

static bool read_head(struct cursor *at, struct dns_question *out, struct counts *counts)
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
    if (at->failed || counts->questions != 1 || !read_name(cursor_of(NULL, 0), at, &name))
        return false;
    out->type = cursor_be16(at);
    out->class = cursor_be16(at);
    if (at->failed)
        return false;
    out->has_question = true;
    memcpy(out->wire, name.bytes, name.size);
    out->wire_size = name.size;
    spell(&name, out->spelling, &out->spelling_size, out->name);
    return true;
}

enum reason dns_read_query(const void *bytes, size_t size, struct dns_question *out)
{
    struct cursor message = cursor_of(bytes, size), at = message;
    struct resource resource;
    struct counts counts;
    size_t others;

    if (!read_head(&at, out, &counts) || out->is_response)
        return REASON_DNS_MALFORMED;
    others = (size_t)counts.answers + counts.authorities;
    if (others + counts.additionals > RECORDS_READ)
        return REASON_DNS_MALFORMED;
    for (size_t i = 0; i < others + counts.additionals; i++) {
        if (!read_resource(message, &at, &resource))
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
           read_resource(message, &at, &resource)) {
        char *alias = out->aliases[out->alias_count];

        if (resource.type == DNS_CNAME && owned_by_chain(out, &resource) &&
            read_name(message, &resource.data, &target) && canonical_form(&target, alias) &&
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
    if (!read_head(&at, &out->question, &counts) || !out->question.is_response)
        return false;
    out->rcode = out->question.flags & FLAG_RCODE;
    count = size_min(counts.answers, RECORDS_READ);
    while (add_aliases(message, at, count, out))
        continue;
    while (count-- > 0 && out->address_count < DNS_ANSWER_ADDRESSES &&
           read_resource(message, &at, &resource)) {
        if (resource.type == DNS_A && resource.data.left == 4 && owned_by_chain(out, &resource))
            out->addresses[out->address_count++] = addr_from_v4(resource.data.at);
        if (resource.type == DNS_AAAA && resource.data.left == 16 && owned_by_chain(out, &resource))
            out->addresses[out->address_count++] = addr_from_v6(resource.data.at);
    }
    return true;
}

static uint8_t *put16(uint8_t *at, size_t value)
{
    store_be16(at, (uint16_t)value);
    return at + 2;
}

// What follows a record's owner, up to its data.
static uint8_t *put_fixed(uint8_t *at, uint16_t type, uint16_t class, uint32_t ttl, size_t size)
{
    at = put16(put16(at, type), class);
    store_be32(at, ttl);
    return put16(at + 4, size);
}

static uint8_t *put_name(uint8_t *at, const char *name)
{
    while (*name) {
        size_t length = strcspn(name, ".");

        *at++ = (uint8_t)length;
        at = mempcpy(at, name, length);
        name += length + (name[length] == '.');
    }
    *at++ = 0;
    return at;
}

static uint8_t *put_question_name(uint8_t *at)
{
    return put16(at, POINTER << 8 | DNS_HEADER_SIZE);
}

static uint8_t *put_word(uint8_t *at, const char *word)
{
    *at = (uint8_t)strlen(word);
    return mempcpy(at + 1, word, *at);
}

static uint8_t *put_word_record(uint8_t *at, uint16_t type, const struct dns_reply *reply)
{
    // The serial, and the times to refresh, retry, expire and remember a missing name.
    static const uint32_t zone[] = {2024061101, 7200, 900, 1209600, 300};
    uint8_t *data = put_fixed(at, type, DNS_CLASS_IN, reply->ttl, 0);

    at = put_word(type == DNS_MX ? put16(data, 10) : data, reply->word);
    if (type != DNS_TXT)
        at = put_question_name(at);
    if (type == DNS_SOA) {
        at = put_question_name(put_word(at, "hostmaster"));
        for (size_t i = 0; i < COUNT_OF(zone); i++, at += 4)
            store_be32(at, zone[i]);
    }
    put16(data - 2, (size_t)(at - data));
    return at;
}

static uint8_t *put_answer(uint8_t *at, uint16_t type, const struct dns_reply *reply)
{
    at = put_question_name(at);
    if (reply->word)
        return put_word_record(at, type, reply);
    if (!reply->address)
        return put_name(
            put_fixed(at, DNS_PTR, DNS_CLASS_IN, reply->ttl, strlen(reply->pointer) + 2),
            reply->pointer);
    if (addr_is_v4(reply->address))
        return mempcpy(put_fixed(at, DNS_A, DNS_CLASS_IN, reply->ttl, 4), &reply->address->words[3],
                       4);
    return mempcpy(put_fixed(at, DNS_AAAA, DNS_CLASS_IN, reply->ttl, 16), reply->address, 16);
}

size_t dns_write_reply(const struct dns_question *question, const struct dns_reply *reply,
                       uint8_t out[DNS_REPLY_SIZE])
{
    const uint16_t echoed = FLAG_OPCODE | FLAG_RECURSION_DESIRED | FLAG_CHECKING_DISABLED;
    bool answered = question->has_question && (reply->address || reply->pointer || reply->word);
    uint8_t *at = put16(out, question->id);

    // A reverse name has at most 74 bytes, which leaves room for the longest pointer.
    INVARIANT(!reply->pointer || DNS_HEADER_SIZE + question->wire_size + 4 + 12 +
                                         strlen(reply->pointer) + 2 + OPT_SIZE <=
                                     DNS_REPLY_SIZE);
    at = put16(at, FLAG_RESPONSE | FLAG_RECURSION_AVAILABLE | (question->flags & echoed) |
                       (reply->rcode & FLAG_RCODE));
    at = put16(put16(at, question->has_question ? 1 : 0), answered ? 1 : 0);
    at = put16(put16(at, 0), question->edns ? 1 : 0);
    if (question->has_question) {
        at = mempcpy(at, question->wire, question->wire_size);
        at = put16(put16(at, question->type), question->class);
    }
    if (answered)
        at = put_answer(at, question->type, reply);
    if (question->edns) {
        *at++ = 0;
        at = put_fixed(at, DNS_OPT, EDNS_PAYLOAD, (uint32_t)(reply->rcode >> 4) << 24, 0);
    }
    return (size_t)(at - out);
}

bool dns_is_reverse(const char *name)
{
    return name_within(name, "in-addr.arpa") || name_within(name, "ip6.arpa");
}

static bool reverse_v6(const char *name, struct addr *out)
{
    char digits[33] = "";

    if (strlen(name) != 64 + strlen("ip6.arpa"))
        return false;
    for (size_t i = 0; i < 32; i++) {
        if (name[2 * i + 1] != '.')
            return false;
        digits[31 - i] = name[2 * i];
    }
    return hex_decode(out->bytes, sizeof(out->bytes), digits);
}

bool dns_reverse_address(const char *name, struct addr *out)
{
    const size_t suffix = strlen(".in-addr.arpa"), length = strlen(name);
    char text[ADDR_TEXT_SIZE];

    if (name_within(name, "ip6.arpa"))
        return reverse_v6(name, out);
    if (!name_within(name, "in-addr.arpa") || length <= suffix || length >= sizeof(text))
        return false;
    text_copy(text, length - suffix + 1, name);
    if (!addr_parse(text, out))
        return false;
    out->words[3] = __builtin_bswap32(out->words[3]);
    return true;
}

const char *dns_type_name(uint16_t type, char scratch[DNS_TYPE_TEXT_SIZE])
{
    static const char *const names[] = {
        [1] = "A",       [2] = "NS",     [5] = "CNAME", [6] = "SOA",    [10] = "NULL",
        [12] = "PTR",    [13] = "HINFO", [15] = "MX",   [16] = "TXT",   [28] = "AAAA",
        [33] = "SRV",    [35] = "NAPTR", [43] = "DS",   [44] = "SSHFP", [46] = "RRSIG",
        [48] = "DNSKEY", [52] = "TLSA",  [64] = "SVCB", [65] = "HTTPS", [251] = "IXFR",
        [252] = "AXFR",  [255] = "ANY",  [257] = "CAA"};

    if (type < COUNT_OF(names) && names[type])
        return names[type];
    snprintf(scratch, DNS_TYPE_TEXT_SIZE, "TYPE%u", type);
    return scratch;
}

const char *dns_rcode_name(enum dns_rcode rcode)
{
    static const char *const names[] = {"NOERROR",
                                        "FORMERR",
                                        "SERVFAIL",
                                        "NXDOMAIN",
                                        "NOTIMP",
                                        "REFUSED",
                                        [DNS_BADVERS] = "BADVERS"};

    return (size_t)rcode < COUNT_OF(names) && names[rcode] ? names[rcode] : "OTHER";
}
