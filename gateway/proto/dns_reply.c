// SPDX-License-Identifier: BSD-3-Clause
// Writes the reply to a query, which repeats a sandbox's question.
#include "proto/dns_wire.h"

enum {
    EDNS_PAYLOAD = 1232,
    OPT_SIZE = 11,
};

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
