// SPDX-License-Identifier: BSD-3-Clause
// Lists the members that yajl finds in a line, which anyone may have written.
//
// yajl is laxer than jansson about UTF-8, NUL, surrogates, white space, large numbers and depth. A
// line with any of those must pass jansson too, so that `verify` and a report agree on what is
// damaged.
#include "report/parsed.h"

#include <jansson.h>
#include <stdlib.h>
#include <yajl/yajl_parse.h>

#include "base/events/line_text.h"
#include "base/util.h"

enum {
    USUAL_MEMBERS = 48,
    USUAL_DEPTH = 16,
    SAFE_DIGITS = 18, // so many always fit an int64_t
};

static uint32_t offset_of(const struct parsed *parsed)
{
    return (uint32_t)yajl_get_bytes_consumed(parsed->parser);
}

// `texts` is a copy of the line. A string is terminated there, in the place of its closing quote.
static const char *keep_text(struct parsed *parsed, const unsigned char *bytes, size_t size)
{
    size_t start = offset_of(parsed) - 1 - size;

    if ((const char *)bytes != parsed->line + start)
        memcpy(parsed->texts + start, bytes, size);
    parsed->texts[start + size] = '\0';
    return parsed->texts + start;
}

// NULL for a value outside the line's one object.
static inline struct member *add_member(struct parsed *parsed, enum member_type type)
{
    if (parsed->depth == 0 && (parsed->count > 0 || type != MEMBER_OBJECT))
        return NULL;
    if (parsed->count == parsed->room) {
        parsed->room = parsed->room ? 2 * parsed->room : USUAL_MEMBERS;
        parsed->members = must_resize(parsed->members, parsed->room, sizeof(struct member));
    }
    struct member *member = &parsed->members[parsed->count];

    *member = (struct member){
        .key = "", .parent = parsed->open, .span = 1, .end = offset_of(parsed), .type = type};
    if (parsed->key) {
        uint32_t *bucket =
            &parsed->buckets[member_bucket(parsed->open, parsed->key, parsed->key_size)];

        member->key = parsed->key;
        member->key_size = parsed->key_size;
        member->earlier = *bucket;
        *bucket = parsed->count;
        parsed->key = NULL;
    }
    parsed->count++;
    return member;
}

static int on_null(void *parsed)
{
    return add_member(parsed, MEMBER_OTHER) != NULL;
}

static int on_boolean(void *parsed, int is_true)
{
    return add_member(parsed, is_true ? MEMBER_TRUE : MEMBER_FALSE) != NULL;
}

static int on_number(void *context, const char *digits, size_t size)
{
    struct parsed *parsed = context;
    struct member *member = add_member(parsed, MEMBER_INTEGER);
    size_t at = 0;

    if (!member)
        return false;
    for (; at < size && at < SAFE_DIGITS && digits[at] >= '0' && digits[at] <= '9'; at++)
        member->integer = member->integer * 10 + (digits[at] - '0');
    if (at == size)
        return true;

    const char *start = parsed->texts + member->end - size;
    char *end;

    parsed->is_unusual = true;
    member->integer = strtoll(start, &end, 10);
    if (end != start + size)
        member->type = MEMBER_OTHER;
    return true;
}

static int on_string(void *parsed, const unsigned char *bytes, size_t size)
{
    struct member *member = add_member(parsed, MEMBER_TEXT);

    if (member)
        member->text = keep_text(parsed, bytes, size);
    return member != NULL;
}

static int on_key(void *context, const unsigned char *bytes, size_t size)
{
    struct parsed *parsed = context;

    parsed->key = keep_text(parsed, bytes, size);
    parsed->key_size = (uint32_t)size;
    return true;
}

static int begin_holder(struct parsed *parsed, enum member_type type)
{
    if (!add_member(parsed, type))
        return false;
    parsed->open = parsed->count - 1;
    parsed->is_unusual |= ++parsed->depth > USUAL_DEPTH;
    return true;
}

static int on_object(void *parsed)
{
    return begin_holder(parsed, MEMBER_OBJECT);
}

static int on_array(void *parsed)
{
    return begin_holder(parsed, MEMBER_ARRAY);
}

static int on_end(void *context)
{
    struct parsed *parsed = context;
    struct member *holder = &parsed->members[parsed->open];

    holder->span = parsed->count - parsed->open;
    holder->end = offset_of(parsed);
    parsed->open = holder->parent;
    parsed->depth--;
    return true;
}

// Whether it is printable ASCII that escapes neither NUL nor a surrogate.
static bool has_usual_bytes(const char *line, size_t size)
{
    for (size_t at = 0; at < size && (at += text_plain_span(line + at, size - at, '\\')) < size;
         at += 2) {
        if (line[at] != '\\' || size - at < strlen("\\u0000") ||
            memcmp(line + at, "\\u0000", strlen("\\u0000")) == 0 ||
            (line[at + 1] == 'u' && (line[at + 2] | 0x20) == 'd'))
            return false;
    }
    return true;
}

static bool passes_jansson(const char *line, size_t size)
{
    json_t *tree = json_loadb(line, size, 0, NULL);
    bool passes = tree != NULL;

    json_decref(tree);
    return passes;
}

static void begin_line(struct parsed *parsed, const char *line, size_t size)
{
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_map_key = on_key,
        .yajl_start_map = on_object,
        .yajl_end_map = on_end,
        .yajl_start_array = on_array,
        .yajl_end_array = on_end,
    };

    // One parser takes line after line, since making one costs a quarter as much as a line.
    if (!parsed->parser) {
        parsed->parser = yajl_alloc(&callbacks, NULL, parsed);
        INVARIANT(parsed->parser && yajl_config(parsed->parser, yajl_allow_multiple_values, 1) &&
                  yajl_config(parsed->parser, yajl_dont_validate_strings, 1));
    }
    if (size >= parsed->text_room) {
        parsed->text_room = size + size / 2 + 1;
        parsed->texts = must_resize(parsed->texts, parsed->text_room, 1);
    }
    *(char *)mempcpy(parsed->texts, line, size) = '\0';
    memset(parsed->buckets, 0, sizeof(parsed->buckets));
    parsed->line = line;
    parsed->size = size;
    parsed->count = parsed->open = 0;
    parsed->is_unusual = false;
}

bool parsed_read(struct parsed *parsed, const char *line, size_t size)
{
    while (size > 0 && line[size - 1] && strchr(" \t\r\n", line[size - 1]))
        size--;
    if (!has_usual_bytes(line, size) && !passes_jansson(line, size))
        return false;
    begin_line(parsed, line, size);
    if (yajl_parse(parsed->parser, (const uint8_t *)line, size) == yajl_status_ok &&
        parsed->count > 0 && parsed->depth == 0 && parsed->members->end == size)
        return !parsed->is_unusual || passes_jansson(line, size);
    // The parser may be in the middle of a value.
    parsed_clear(parsed);
    return false;
}

void parsed_clear(struct parsed *parsed)
{
    if (parsed->parser)
        yajl_free(parsed->parser);
    free(parsed->members);
    free(parsed->texts);
    *parsed = (struct parsed){0};
}
