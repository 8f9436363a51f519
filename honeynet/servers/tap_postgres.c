// SPDX-License-Identifier: BSD-3-Clause
// Finds the login and the queries in what a sandbox sends to PostgreSQL, and the errors in its
// replies. The sandbox may be root in the server, so those are its bytes too.
#include <stdio.h>

#include "base/text.h"
#include "honeynet/servers/tap.h"
#include "honeynet/servers/tap_step.h"

enum {
    POSTGRES_VERSION_3 = 3,
    POSTGRES_HEAD = 5, // a type, and a size that counts itself
    ERROR_BYTES = 1024,
};

// The text up to a zero byte, or all that is left of a message that was cut.
static const char *postgres_text(struct tap *tap, struct cursor *message)
{
    size_t size = message->left ? strnlen((const char *)message->at, message->left) : 0;

    cursor_copy(message, tap->line, size);
    tap->line[size] = '\0';
    cursor_skip(message, message->left > 0);
    return tap->line;
}

static tap_step read_postgres;

static bool read_query(struct tap *tap)
{
    size_t size = size_min(evbuffer_get_length(tap->input), tap->message_left), used = 0;
    const uint8_t *bytes = buffer_bytes(tap->input);
    bool ended = false;

    while (used < size && !ended) {
        uint8_t byte = bytes[used++];

        if (tap->skipped_texts > 0)
            tap->skipped_texts -= byte == 0;
        else if (!(ended = byte == 0))
            tap_add_byte(tap, byte);
    }
    tap->passing = ended ? tap->message_left : used;
    tap->message_left -= tap->passing;
    if (tap->message_left == 0) {
        tap_end_line(tap);
        tap->step = read_postgres;
    }
    return true;
}

static bool read_postgres(struct tap *tap)
{
    struct cursor message;

    if (!tap_peek_message(tap, 1, 1, &message))
        return false;
    uint8_t type = cursor_u8(&message);

    cursor_skip(&message, 4);
    tap->awaited += type == 'Q' || type == 'S' || type == 'F';
    if ((type == 'Q' || type == 'P') && tap->passing > POSTGRES_HEAD) {
        tap->message_left = tap->passing - POSTGRES_HEAD;
        tap->passing = POSTGRES_HEAD;
        tap->skipped_texts = type == 'P'; // the statement's name
        tap->step = read_query;
        tap->queries++;
    }
    // These carry the values of a statement's or a function's parameters, and the rows of a COPY.
    if (type == 'B' || type == 'F' || type == 'd')
        decoy_flow_log(tap->flow, &(struct decoy_event){.action = "data",
                                                        .user = tap->user,
                                                        .input = message.at,
                                                        .input_size = message.left,
                                                        .bytes = tap->passing - POSTGRES_HEAD});
    return true;
}

// Of several queries that were sent together, the reply does not say which has failed.
static void log_error(struct tap *tap, const char *fields)
{
    while (*fields && *fields != 'M')
        fields += strlen(fields) + 1;
    tap_log_failure(tap, tap->queries == 1 ? tap->first : NULL, fields + (*fields != 0), NULL);
    tap->first[0] = '\0';
}

// False if it must wait for more.
static bool read_reply(struct tap *tap)
{
    uint8_t start[ERROR_BYTES + 2] = {0}; // so that a field that was cut ends the list
    size_t size = (size_t)evbuffer_copyout(tap->replies, start, POSTGRES_HEAD);
    uint64_t whole = 1 + (uint64_t)load_be32(start + 1);

    if (size < POSTGRES_HEAD)
        return false;
    if (start[0] == 'E') {
        size = size_min(whole, ERROR_BYTES);
        if ((size_t)evbuffer_copyout(tap->replies, start, size) < size)
            return false;
        log_error(tap, (const char *)start + POSTGRES_HEAD);
    } else if (start[0] == 'Z' && tap->awaited > 0 && --tap->awaited == 0) {
        tap->queries = 0;
        tap->first[0] = '\0';
    }
    tap->reply_passing = whole < POSTGRES_HEAD ? POSTGRES_HEAD : whole;
    return true;
}

void tap_feed_reply(struct tap *tap, struct evbuffer *reply, size_t offset)
{
    size_t size = evbuffer_get_length(reply) - offset;

    if (!tap->reads_replies || size == 0)
        return;
    evbuffer_add(tap->replies, buffer_bytes(reply) + offset, size);
    while ((size = evbuffer_get_length(tap->replies)) > 0 &&
           (tap->reply_passing > 0 || read_reply(tap))) {
        size = size_min(size, tap->reply_passing);
        evbuffer_drain(tap->replies, size);
        tap->reply_passing -= size;
    }
}

bool tap_read_postgres_startup(struct tap *tap)
{
    struct cursor message;
    char database[64] = "";

    if (!tap_peek_message(tap, 0, 0, &message))
        return false;
    if (!cursor_skip(&message, 4) || cursor_be32(&message) >> 16 != POSTGRES_VERSION_3) {
        tap->passing = 0;
        return tap_give_up(tap);
    }
    while (*postgres_text(tap, &message)) {
        char *field = text_is(tap->line, "user")       ? tap->user
                      : text_is(tap->line, "database") ? database
                                                       : NULL;
        const char *value = postgres_text(tap, &message);

        if (field)
            text_copy(field, sizeof(database), value);
    }
    snprintf(tap->line, sizeof(tap->line), "login as %s to %s", tap->user,
             *database ? database : tap->user);
    decoy_flow_log(tap->flow, &(struct decoy_event){
                                  .action = "login", .request = tap->line, .user = tap->user});
    tap->reads_replies = true;
    tap->awaited = 1;
    tap->step = read_postgres;
    return true;
}
