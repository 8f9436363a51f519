// SPDX-License-Identifier: BSD-3-Clause
// Chooses how a sandbox's input to a server is read, and reads what it types or pipes to a shell.
#include "honeynet/servers/tap.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "base/text.h"
#include "honeynet/servers/tap_step.h"

static void add_to_line(struct tap *tap, uint8_t byte)
{
    if (byte == '\n')
        tap_end_line(tap);
    else if (byte != '\0')
        tap_add_byte(tap, byte);
}

static bool read_script(struct tap *tap)
{
    const uint8_t *bytes = buffer_bytes(tap->input);

    tap->passing = evbuffer_get_length(tap->input);
    for (size_t i = 0; i < tap->passing; i++)
        add_to_line(tap, bytes[i]);
    return true;
}

// Only erasing is applied. Other keys, such as Tab and the arrows, stay in the line as they came,
// since what they did is known only to the program that read them.
static bool read_typing(struct tap *tap)
{
    const uint8_t *bytes = buffer_bytes(tap->input);

    tap->passing = evbuffer_get_length(tap->input);
    for (size_t i = 0; i < tap->passing; i++) {
        uint8_t key = bytes[i];
        bool erases = (key == '\b' || key == '\177') && tap->line_size > 0 &&
                      tap->line[tap->line_size - 1] >= ' ';

        if (erases)
            tap->line_size--;
        else
            add_to_line(tap, key == '\r' ? '\n' : key);
        if (key == '\003' || key == '\004')
            tap_end_line(tap);
    }
    return true;
}

struct tap *tap_for_stream(struct decoy_flow *flow, bool is_postgres)
{
    struct tap *tap = must_alloc(sizeof(*tap));

    tap->flow = flow;
    tap->input = buffer_create();
    tap->replies = buffer_create();
    tap->step = is_postgres ? tap_read_postgres_startup : tap_read_data;
    return tap;
}

static tap_step *step_for_command(const char *command)
{
    static const struct {
        const char *pattern;
        tap_step *step;
    } commands[] = {
        {"scp *-t *", tap_read_scp},
        {"*sftp-server", tap_read_sftp},
        {"*git?receive-pack *", tap_read_file},
        {"*rsync --server --sender *", tap_read_data},
        {"*rsync --server *", tap_read_file},
        {"*cat >*", tap_read_file},
        {"*cat>*", tap_read_file},
        {"*cat - >*", tap_read_file},
        {"*tee *", tap_read_file},
        {"*dd *of=*", tap_read_file},
        {"*tar x*", tap_read_file},
        {"*tar *-x*", tap_read_file},
        {"*sh", read_script},
        {"*sh -[sl]*", read_script},
    };

    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (fnmatch(commands[i].pattern, command, 0) == 0)
            return commands[i].step;
    return tap_read_data;
}

struct tap *tap_for_channel(const struct channel *channel)
{
    struct tap *tap = tap_for_stream(channel->flow, false);
    const char *last_word = strrchr(channel->command, ' ');

    text_copy(tap->user, sizeof(tap->user), channel->user);
    text_copy(tap->name, sizeof(tap->name), channel->command);
    text_copy(tap->folder, sizeof(tap->folder), last_word ? last_word + 1 : "");
    if (channel->kind == CHANNEL_SUBSYSTEM)
        tap->step = tap_read_sftp;
    else if (channel->terminal)
        tap->step = read_typing;
    else
        tap->step = channel->kind == CHANNEL_SHELL ? read_script : step_for_command(tap->name);
    if (channel->kind == CHANNEL_EXEC) {
        tap->is_exec = true;
        for (const char *at = channel->command; *at; at++)
            tap_add_byte(tap, (uint8_t)*at);
        tap_end_line(tap);
    }
    return tap;
}

void tap_exit(struct tap *tap, int status)
{
    if (status != 0 && tap->is_exec && tap->first[0])
        tap_log_failure(tap, tap->first, NULL, &status);
}

void tap_feed(struct tap *tap, const void *bytes, size_t size)
{
    evbuffer_add(tap->input, bytes, size);
    while ((size = evbuffer_get_length(tap->input)) > 0) {
        if (tap->passing == 0) {
            tap->keeps = false;
            if (!tap->step(tap))
                return;
            continue;
        }
        size = size_min(size, tap->passing);
        if (tap->keeps)
            upload_add(tap->upload, buffer_bytes(tap->input), size);
        evbuffer_drain(tap->input, size);
        tap->passing -= size;
    }
}

void tap_free(struct tap *tap)
{
    if (!tap)
        return;
    tap_end_line(tap);
    tap_end_upload(tap);
    if (evbuffer_get_length(tap->input) > 0)
        tap_read_data(tap);
    buffer_destroy(tap->input);
    buffer_destroy(tap->replies);
    free(tap);
}
