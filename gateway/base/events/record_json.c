// SPDX-License-Identifier: BSD-3-Clause
// Writes records as JSON. Their text is a sandbox's, so every byte of it is escaped here. It
// keeps recent results, so only one thread of a process may use it.
#include "base/events/record_json.h"

#include "base/clock.h"
#include "base/events/line_text.h"
#include "base/text.h"

// JSON readers commonly hold integers in a double or an int64_t.
#define NUMBER_MAX ((uint64_t)INT64_MAX)

#define PUT(out, literal) put(out, literal, sizeof(literal) - 1)

enum {
    RESERVED_SIZE = 16,
    RECENT_TUPLES = 509,
    TUPLE_TEXT_SIZE = 128 + COMMUNITY_ID_SIZE + 3 * ADDR_TEXT_SIZE,
};

struct pending {
    struct field field;
    size_t group_size; // 0 at the top level
    bool done;
};

// The line's size allows for the worst expansion of a record, so the writers need no checks.
static char *put(char *out, const void *bytes, size_t size)
{
    return mempcpy(out, bytes, size);
}

static char *put_number(char *out, uint64_t number)
{
    return number_put(out, size_min(number, NUMBER_MAX), 1);
}

static char *put_unit(char *out, uint32_t unit)
{
    uint8_t bytes[2];

    store_be16(bytes, (uint16_t)unit);
    out = PUT(out, "\\u");
    hex_encode(out, bytes, 2);
    return out + 4;
}

static char *put_string(char *out, const uint8_t *text, size_t size)
{
    size_t plain = text_plain_span(text, size, '"');

    *out++ = '"';
    out = put(out, text, plain);
    for (size_t i = plain; i < size; i++) {
        uint8_t c = text[i];
        uint32_t point;
        size_t length;

        if (c >= ' ' && c <= '~') {
            if (c == '"' || c == '\\')
                *out++ = '\\';
            *out++ = (char)c;
        } else if (c > 0 && c < 0x80) {
            out = put_unit(out, c);
        } else if ((length = utf8_decode(text + i, size - i, &point)) > 0) {
            if (point > 0xffff) {
                out = put_unit(out, 0xd800 + ((point - 0x10000) >> 10));
                point = 0xdc00 + (point & 0x3ff);
            }
            out = put_unit(out, point);
            i += length - 1;
        } else {
            out = PUT(out, "\\\\x");
            hex_encode(out, &c, 1);
            out += 2;
        }
    }
    *out++ = '"';
    return out;
}

static char *put_text(char *out, const char *text)
{
    return put_string(out, (const uint8_t *)text, strnlen(text, 253));
}

static char *put_time(char *out, uint64_t time)
{
    static struct {
        time_t second;
        size_t size;
        char text[40];
    } last;
    time_t second = (time_t)size_min(time / SECOND, 253402300799); // the end of the year 9999

    if (second != last.second || last.size == 0) {
        struct tm parts;

        gmtime_r(&second, &parts);
        last.size = strftime(last.text, sizeof(last.text), "\"%Y-%m-%dT%H:%M:%S.", &parts);
        last.second = second;
    }
    out = put(out, last.text, last.size);
    out = number_put(out, time % SECOND, 6);
    return PUT(out, "+0000\"");
}

static char *put_tuple(char *out, const struct tuple *tuple)
{
    char text[ADDR_TEXT_SIZE];

    out = put_text(PUT(out, ",\"community_id\":"), community_id(tuple, text));
    out = put_text(PUT(out, ",\"src_ip\":"), addr_format(&tuple->src, text));
    out = put_text(PUT(out, ",\"dest_ip\":"), addr_format(&tuple->dest, text));
    if (tuple->proto == IPPROTO_ICMP || tuple->proto == IPPROTO_ICMPV6) {
        out = put_number(PUT(out, ",\"icmp_type\":"), tuple->dest_port >> 8);
        out = put_number(PUT(out, ",\"icmp_code\":"), tuple->dest_port & 0xff);
    } else if (tuple->proto == IPPROTO_TCP || tuple->proto == IPPROTO_UDP ||
               tuple->proto == IPPROTO_SCTP) {
        out = put_number(PUT(out, ",\"src_port\":"), tuple->src_port);
        out = put_number(PUT(out, ",\"dest_port\":"), tuple->dest_port);
    }
    return put_text(PUT(out, ",\"proto\":"), proto_name(tuple->proto, text));
}

// The events of a flow come close together, so its hash and addresses are worked out once.
static char *put_recent_tuple(char *out, const struct event_head *head)
{
    static struct recent {
        struct tuple tuple;
        size_t size;
        char text[TUPLE_TEXT_SIZE];
    } recents[RECENT_TUPLES];
    struct recent *recent = &recents[head->tuple.src_port % RECENT_TUPLES];

    if (recent->size == 0 ||
        memcmp(&recent->tuple, &head->tuple, offsetof(struct tuple, proto) + 1) != 0) {
        recent->tuple = head->tuple;
        recent->size = (size_t)(put_tuple(recent->text, &head->tuple) - recent->text);
    }
    return put(out, recent->text, recent->size);
}

// Each name is padded with zeroes, so two bytes rule out nearly all that do not match.
static bool is_among(const char *key, size_t size, const char (*names)[RESERVED_SIZE], size_t count)
{
    for (size_t i = 0; size < RESERVED_SIZE && i < count; i++) {
        if (names[i][0] == key[0] && names[i][size - 1] == key[size - 1] && !names[i][size] &&
            memcmp(names[i], key, size) == 0)
            return true;
    }
    return false;
}

static bool is_own_group(const struct pending *entry)
{
    return entry->group_size == 9 && memcmp(entry->field.key, "sallyport", 9) == 0;
}

static size_t top_size(const struct pending *entry)
{
    return entry->group_size ? entry->group_size : entry->field.key_size;
}

static bool is_reserved(const struct pending *entry)
{
    static const char top[][RESERVED_SIZE] = {
        "timestamp", "event_type", "flow_id",   "community_id", "src_ip", "dest_ip",
        "src_port",  "dest_port",  "icmp_type", "icmp_code",    "proto",  "sallyport",
    };
    static const char own[][RESERVED_SIZE] = {
        "v",           "sandbox", "labels", "verdict",    "reason",
        "policy",      "count",   "folded", "follow_up",  "truncated",
        "interrupted", "seq",     "chain",  "sandbox_id", "gateway",
    };

    if (is_own_group(entry))
        return is_among(entry->field.key + 10, entry->field.key_size - 10, own, COUNT_OF(own));
    return is_among(entry->field.key, top_size(entry), top, COUNT_OF(top));
}

static bool same_top(const struct pending *a, const struct pending *b)
{
    return top_size(a) == top_size(b) && memcmp(a->field.key, b->field.key, top_size(a)) == 0;
}

static bool same_key(const struct field *a, const struct field *b)
{
    return a->key_size == b->key_size && memcmp(a->key, b->key, a->key_size) == 0;
}

// Writes `"name":value` for the first entry, and settles later ones with its key: items join its
// array, and anything else would be a duplicate.
static char *put_member(char *out, struct pending *first, const struct pending *end)
{
    const struct field *field = &first->field;
    size_t skip = first->group_size ? first->group_size + 1 : 0;

    *out++ = '"';
    out = PUT(put(out, field->key + skip, field->key_size - skip), "\":");
    if (field->kind == FIELD_ITEM)
        *out++ = '[';
    if (field->kind == FIELD_NUMBER)
        out = put_number(out, field->number);
    else if (field->kind == FIELD_FLAG)
        out = field->number ? PUT(out, "true") : PUT(out, "false");
    else
        out = put_string(out, field->text, field->text_size);

    for (struct pending *other = first + 1; other < end; other++) {
        if (other->done || !same_key(field, &other->field))
            continue;
        other->done = true;
        if (field->kind == FIELD_ITEM && other->field.kind == FIELD_ITEM)
            out = put_string(PUT(out, ","), other->field.text, other->field.text_size);
    }
    first->done = true;
    return field->kind == FIELD_ITEM ? PUT(out, "]") : out;
}

// Writes the top-level key of the first entry, with all that belongs under it.
static char *put_top(char *out, struct pending *first, const struct pending *end)
{
    *out++ = ',';
    if (first->group_size)
        out = PUT(put(PUT(out, "\""), first->field.key, first->group_size), "\":{");
    out = put_member(out, first, end);
    for (struct pending *other = first + 1; other < end; other++) {
        if (other->done || !same_top(first, other))
            continue;
        if (first->group_size && other->group_size)
            out = put_member(PUT(out, ","), other, end);
        other->done = true;
    }
    return first->group_size ? PUT(out, "}") : out;
}

static char *put_own(char *out, const struct event_head *head, const struct event_origin *origin)
{
    static const uint8_t no_digest[DIGEST_SIZE];

    out = put_number(PUT(out, ",\"sallyport\":{\"v\":"), EVENT_FORMAT_VERSION);
    if (origin && origin->sandbox)
        out = put_text(PUT(out, ",\"sandbox\":"), origin->sandbox);
    if (origin && origin->labels) {
        INVARIANT(strlen(origin->labels) < EVENT_LABELS_SIZE);
        out = stpcpy(PUT(out, ",\"labels\":"), origin->labels);
    }
    // An export finds a sandbox's lines by the bytes up to its name, so this comes after them.
    if (origin && origin->gateway)
        out = put_text(PUT(out, ",\"gateway\":"), origin->gateway);
    if (head->reason != REASON_NONE) {
        out = put_text(PUT(out, ",\"verdict\":"), verdict_name(head->verdict));
        out = put_text(PUT(out, ",\"reason\":"), reason_name(head->reason));
    }
    if (memcmp(head->policy, no_digest, DIGEST_SIZE) != 0) {
        out = PUT(out, ",\"policy\":\"");
        hex_encode(out, head->policy, DIGEST_SIZE);
        out = PUT(out + 2 * (size_t)DIGEST_SIZE, "\"");
    }
    if (head->count != 1 || head->flags & EVENT_FOLDED)
        out = put_number(PUT(out, ",\"count\":"), head->count);
    if (head->flags & EVENT_FOLDED)
        out = PUT(out, ",\"folded\":true");
    if (head->flags & EVENT_FOLLOW_UP)
        out = PUT(out, ",\"follow_up\":true");
    if (head->flags & EVENT_TRUNCATED)
        out = PUT(out, ",\"truncated\":true");
    if (head->flags & EVENT_INTERRUPTED)
        out = PUT(out, ",\"interrupted\":true");
    return out;
}

size_t event_json(const struct record *record, const struct event_origin *origin,
                  char line[EVENT_LINE_SIZE])
{
    const struct event_head *head = &record->head;
    struct pending entries[LIMIT_EVENT_FIELDS];
    struct pending *end = entries;
    struct cursor fields = record_fields(record);

    for (; end < entries + LIMIT_EVENT_FIELDS && field_next(&fields, &end->field); end++) {
        const char *dot = memchr(end->field.key, '.', end->field.key_size);

        end->group_size = dot ? (size_t)(dot - end->field.key) : 0;
        end->done = is_reserved(end);
    }

    char *out = put_time(PUT(line, "{\"timestamp\":"), head->time);
    out = put_text(PUT(out, ",\"event_type\":"), event_type_name(head->type));
    if (head->flow_id)
        out = put_number(PUT(out, ",\"flow_id\":"), head->flow_id);
    if (head->flags & EVENT_HAS_TUPLE)
        out = put_recent_tuple(out, head);
    for (struct pending *entry = entries; entry < end; entry++) {
        if (!entry->done && !is_own_group(entry))
            out = put_top(out, entry, end);
    }
    out = put_own(out, head, origin);
    for (struct pending *entry = entries; entry < end; entry++) {
        if (!entry->done)
            out = put_member(PUT(out, ","), entry, end);
    }
    out = PUT(out, "}}\n");
    *out = '\0';
    INVARIANT(out < line + EVENT_LINE_SIZE);
    return (size_t)(out - line);
}
