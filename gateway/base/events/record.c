// SPDX-License-Identifier: BSD-3-Clause
// Builds and reads event records. Control reads with this what a worker wrote, so it trusts
// nothing.
//
// A field is its kind (1 byte), the size of its key (1), the size of its value (2, big-endian), the
// key and the value. Numbers and flags are 8 bytes, little-endian.
#include "base/events/record.h"

#include <endian.h>

enum {
    FIELD_HEAD = 4,
    KEY_MAX = 63,
};

const char *event_type_name(enum event_type type)
{
    static const char *const names[EVENT_TYPE_COUNT] = {
        [EVENT_FLOW] = "flow",       [EVENT_DNS] = "dns",     [EVENT_TLS] = "tls",
        [EVENT_HTTP] = "http",       [EVENT_DECOY] = "decoy", [EVENT_ALERT] = "alert",
        [EVENT_CONTROL] = "control", [EVENT_STATS] = "stats",
    };

    INVARIANT((unsigned)type < EVENT_TYPE_COUNT);
    return names[type];
}

void record_begin(struct record *record, enum event_type type, uint64_t time, enum verdict verdict,
                  enum reason reason)
{
    struct event_head *head = &record->head;

    memset(head, 0, sizeof(*head));
    head->time = time;
    head->count = 1;
    head->type = (uint8_t)type;
    head->verdict = (uint8_t)verdict;
    head->reason = (uint8_t)reason;
}

void record_flow(struct record *record, uint64_t flow_id, const struct tuple *tuple)
{
    record->head.flow_id = flow_id;
    record->head.tuple = *tuple;
    record->head.flags |= EVENT_HAS_TUPLE;
}

static bool is_text(enum field_kind kind)
{
    return kind == FIELD_TEXT || kind == FIELD_ITEM;
}

static void add(struct record *record, enum field_kind kind, const char *key, size_t key_size,
                const void *value, size_t size)
{
    struct event_head *head = &record->head;
    size_t room = sizeof(record->fields) - head->fields_size;

    INVARIANT(key_size <= KEY_MAX);
    if (head->field_count == LIMIT_EVENT_FIELDS ||
        room < FIELD_HEAD + key_size + (is_text(kind) ? 1 : size)) {
        head->flags |= EVENT_TRUNCATED;
        return;
    }
    if (size > room - FIELD_HEAD - key_size) {
        size = room - FIELD_HEAD - key_size;
        head->flags |= EVENT_TRUNCATED;
    }
    uint8_t *at = record->fields + head->fields_size;
    at[0] = (uint8_t)kind;
    at[1] = (uint8_t)key_size;
    store_be16(at + 2, (uint16_t)size);
    memcpy(at + FIELD_HEAD, key, key_size);
    memcpy(at + FIELD_HEAD + key_size, value, size);
    head->fields_size += (uint16_t)(FIELD_HEAD + key_size + size);
    head->field_count++;
}

void record_bytes(struct record *record, const char *key, const void *bytes, size_t size)
{
    if (bytes && size > 0)
        add(record, FIELD_TEXT, key, strlen(key), bytes, size);
}

void record_text(struct record *record, const char *key, const char *text)
{
    record_bytes(record, key, text, text ? strlen(text) : 0);
}

void record_item(struct record *record, const char *key, const char *text)
{
    if (text && *text)
        add(record, FIELD_ITEM, key, strlen(key), text, strlen(text));
}

void record_number(struct record *record, const char *key, uint64_t number)
{
    uint64_t value = htole64(number);

    add(record, FIELD_NUMBER, key, strlen(key), &value, sizeof(value));
}

void record_flag(struct record *record, const char *key, bool flag)
{
    uint64_t value = htole64(flag);

    add(record, FIELD_FLAG, key, strlen(key), &value, sizeof(value));
}

struct cursor record_fields(const struct record *record)
{
    return cursor_of(record->fields, record->head.fields_size);
}

// It is compiled into each walk of this file, which keeps the cursor in registers.
static inline __attribute__((always_inline)) bool take_field(struct cursor *fields,
                                                             struct field *out)
{
    const uint8_t *head = fields->left > 0 ? cursor_take(fields, FIELD_HEAD) : NULL;
    uint64_t number = 0;

    if (!head)
        return false;
    out->kind = (enum field_kind)head[0];
    out->key_size = head[1];
    out->text_size = load_be16(head + 2);
    out->key = (const char *)cursor_take(fields, out->key_size);

    struct cursor value = cursor_child(fields, out->text_size);
    out->text = value.at;
    if (!is_text(out->kind))
        cursor_copy(&value, &number, sizeof(number));
    out->number = le64toh(number);
    fields->failed |= value.failed;
    return !fields->failed;
}

bool field_next(struct cursor *fields, struct field *out)
{
    return take_field(fields, out);
}

bool record_find(const struct record *record, const char *key, struct field *out)
{
    struct cursor fields = record_fields(record);
    size_t key_size = strlen(key);

    while (take_field(&fields, out)) {
        if (out->key_size == key_size && memcmp(out->key, key, key_size) == 0)
            return true;
    }
    return false;
}

// The size of the fields if no text were longer than `longest`.
static size_t size_when_cut(const struct record *record, size_t longest)
{
    struct cursor fields = record_fields(record);
    struct field field;
    size_t size = 0;

    while (field_next(&fields, &field))
        size += FIELD_HEAD + field.key_size + size_min(field.text_size, longest);
    return size;
}

void record_shrink(struct record *record, size_t size)
{
    if (record_size(record) <= size)
        return;
    INVARIANT(size >= sizeof(record->head));

    size_t room = size - sizeof(record->head);
    size_t longest = room;
    while (longest >= 64 && size_when_cut(record, longest) > room)
        longest -= 32;

    struct record whole = *record;
    struct cursor fields = record_fields(&whole);
    struct field field;

    record->head.fields_size = 0;
    record->head.field_count = 0;
    record->head.flags |= EVENT_TRUNCATED;
    while (field_next(&fields, &field)) {
        size_t kept = size_min(field.text_size, longest < 32 ? 32 : longest);

        if (record->head.fields_size + FIELD_HEAD + field.key_size + kept <= room)
            add(record, field.kind, field.key, field.key_size, field.text, kept);
    }
}

static bool key_is_valid(const char *key, size_t size)
{
    // A valid key's weights add up to its size, with at most one DOT.
    enum {
        DOT = 256
    };
    static const uint16_t weights[256] = {
        ['a' ... 'z'] = 1, ['0' ... '9'] = 1, ['_'] = 1, ['.'] = 1 + DOT};
    size_t sum = 0;

    if (size == 0 || size > KEY_MAX || key[0] == '.' || key[size - 1] == '.')
        return false;
    for (size_t i = 0; i < size; i++)
        sum += weights[(uint8_t)key[i]];
    return sum == size || sum == size + DOT;
}

bool record_load(struct record *record, const void *bytes, size_t size)
{
    const struct event_head *head = &record->head;

    if (size < sizeof(*head) || size > sizeof(*record))
        return false;
    if (bytes != record)
        memcpy(record, bytes, size);
    if (record_size(record) != size || head->type >= EVENT_TYPE_COUNT ||
        head->verdict >= VERDICT_COUNT || head->count == 0 ||
        (head->reason != REASON_NONE && !reason_name(head->reason)))
        return false;

    struct cursor fields = record_fields(record);
    struct field field;
    size_t count = 0;

    for (; take_field(&fields, &field); count++) {
        if (field.kind > FIELD_ITEM || !key_is_valid(field.key, field.key_size))
            return false;
    }
    return !fields.failed && count == head->field_count && count <= LIMIT_EVENT_FIELDS;
}
