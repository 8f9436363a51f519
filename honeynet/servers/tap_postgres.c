// SPDX-License-Identifier: BSD-3-Clause
// Finds the login and the queries in what a sandbox sends to PostgreSQL.
#include <stdio.h>

#include "base/text.h"
#include "honeynet/servers/tap_step.h"

enum {
    POSTGRES_VERSION_3 = 3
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

static bool read_postgres(struct tap *tap)
{
    struct cursor message;

    if (!tap_peek_message(tap, 1, 1, &message))
        return false;
    uint8_t type = cursor_u8(&message);

    cursor_skip(&message, 4);
    if (type == 'P')
        postgres_text(tap, &message); // the statement's name
    if (type == 'Q' || type == 'P')
        tap_log_command(tap, postgres_text(tap, &message));
    // These carry the values of a statement's parameters, and the rows of a COPY.
    if (type == 'B' || type == 'd')
        decoy_flow_log(tap->flow, &(struct decoy_event){.action = "data",
                                                        .user = tap->user,
                                                        .input = message.at,
                                                        .input_size = message.left,
                                                        .bytes = tap->passing - 5});
    return true;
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
    tap->step = read_postgres;
    return true;
}
