// SPDX-License-Identifier: BSD-3-Clause
// Reads a sandbox's side of a shell, scp, SFTP and PostgreSQL. No length in it decides how much is
// held: a step looks at the start of a message, and lets the rest pass.
#include "honeynet/servers/tap.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

#define GIT_FLUSH "0000"

enum {
    MESSAGE_BYTES = 4096, // of a longer message, only this much is read
    LINE_BYTES = 2048,    // a longer command is recorded in pieces, so that padding hides nothing
    POSTGRES_VERSION_3 = 3,
};

enum sftp_type {
    SFTP_OPEN = 3,
    SFTP_CLOSE = 4,
    SFTP_WRITE = 6,
    SFTP_TYPES = 21,
};

enum {
    SFTP_OPEN_WRITE = 2
};

// Takes one message from tap->input; false if it must wait for more.
typedef bool tap_step(struct tap *tap);

struct tap {
    struct decoy_flow *flow;
    tap_step *step;
    struct evbuffer *input;
    char user[64];
    uint64_t passing; // bytes that step() is not to see. They go to the upload if `keeps`
    bool keeps;
    struct upload *upload; // the file being sent, or NULL
    char name[256];        // that file's
    char folder[256];      // where scp puts files

    char line[MESSAGE_BYTES + 1];
    size_t line_size;
};

static void log_command(struct tap *tap, const char *text)
{
    decoy_flow_log(tap->flow,
                   &(struct decoy_event){.action = "command", .request = text, .user = tap->user});
}

static void end_upload(struct tap *tap)
{
    if (!tap->upload)
        return;
    struct decoy_event event = upload_event(tap->upload, tap->name, NULL);

    event.user = tap->user;
    decoy_flow_log(tap->flow, &event);
    upload_free(tap->upload);
    tap->upload = NULL;
}

static void keep_next(struct tap *tap, uint64_t size)
{
    if (!tap->upload)
        tap->upload = upload_new(tap->flow->sandbox);
    tap->passing = size;
    tap->keeps = true;
}

static bool read_data(struct tap *tap)
{
    size_t size = evbuffer_get_length(tap->input);

    decoy_flow_log(tap->flow, &(struct decoy_event){.action = "data",
                                                    .user = tap->user,
                                                    .input = buffer_bytes(tap->input),
                                                    .input_size = size,
                                                    .bytes = size});
    tap->passing = size;
    return true;
}

static bool give_up(struct tap *tap)
{
    tap->step = read_data;
    return true;
}

static bool read_file(struct tap *tap)
{
    size_t size = evbuffer_get_length(tap->input);

    // A push with nothing new sends only this.
    if (strstr(tap->name, "receive-pack") && size <= strlen(GIT_FLUSH) &&
        memcmp(buffer_bytes(tap->input), GIT_FLUSH, size) == 0)
        return false;
    keep_next(tap, UINT64_MAX);
    return true;
}

static void end_line(struct tap *tap)
{
    tap->line[tap->line_size] = '\0';
    if (tap->line_size > 0)
        log_command(tap, tap->line);
    tap->line_size = 0;
}

static void add_to_line(struct tap *tap, uint8_t byte)
{
    if (byte == '\n' || tap->line_size == LINE_BYTES)
        end_line(tap);
    if (byte != '\n' && byte != '\0')
        tap->line[tap->line_size++] = (char)byte;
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
            end_line(tap);
    }
    return true;
}

// A file is announced by "CMODE SIZE NAME", and followed by a zero byte.
static bool read_scp(struct tap *tap)
{
    size_t size = size_min(evbuffer_get_length(tap->input), MESSAGE_BYTES);
    const char *bytes = (const char *)buffer_bytes(tap->input), *end = memchr(bytes, '\n', size);
    char *name;

    if (bytes[0] == '\0') {
        end_upload(tap);
        tap->passing = 1;
        return true;
    }
    if (!strchr("CDET", bytes[0]))
        return give_up(tap);
    if (!end)
        return size == MESSAGE_BYTES && give_up(tap);
    size = (size_t)(end - bytes);
    evbuffer_remove(tap->input, tap->line, size + 1);
    tap->line[size] = '\0';
    if (tap->line[0] == 'C') {
        uint64_t file_size = strtoull(tap->line + strcspn(tap->line, " "), &name, 10);

        end_upload(tap);
        snprintf(tap->name, sizeof(tap->name), "%.120s in %.120s", name + (*name == ' '),
                 tap->folder);
        keep_next(tap, file_size);
    }
    return true;
}

// Gives the start of a message whose size is at `offset`, and counts from `from`. It lets all of
// the message pass. False until that start has come.
static bool peek_message(struct tap *tap, size_t offset, size_t from, struct cursor *message)
{
    size_t size = evbuffer_get_length(tap->input);
    const uint8_t *bytes = buffer_bytes(tap->input);

    if (size < offset + 4)
        return false;
    uint64_t whole = from + (uint64_t)load_be32(bytes + offset);

    if (whole < offset + 4)
        whole = offset + 4;
    if (size < size_min(whole, MESSAGE_BYTES))
        return false;
    *message = cursor_of(bytes, size_min(whole, MESSAGE_BYTES));
    tap->passing = whole;
    return true;
}

static void log_sftp(struct tap *tap, const char *verb, struct cursor path)
{
    snprintf(tap->line, sizeof(tap->line), "sftp %s %.*s", verb, (int)path.left,
             path.left ? (const char *)path.at : "");
    log_command(tap, tap->line);
}

// Handles are in the server's replies. A client writes one file at a time, so what is written
// belongs to the file that was last opened for it.
static bool read_sftp(struct tap *tap)
{
    static const char *const verbs[SFTP_TYPES] = {
        [9] = "chmod",  [11] = "ls",     [13] = "rm", [14] = "mkdir",
        [15] = "rmdir", [18] = "rename", [20] = "ln"};
    struct cursor message;

    if (!peek_message(tap, 0, 4, &message))
        return false;
    const uint8_t *start = message.at;

    cursor_skip(&message, 4);
    uint8_t type = cursor_u8(&message);

    cursor_skip(&message, 4);
    struct cursor first = cursor_child(&message, cursor_be32(&message));

    if (type == SFTP_OPEN && cursor_be32(&message) & SFTP_OPEN_WRITE) {
        end_upload(tap);
        snprintf(tap->name, sizeof(tap->name), "%.*s", (int)first.left,
                 first.left ? (const char *)first.at : "");
        log_sftp(tap, "put", first);
    } else if (type == SFTP_OPEN) {
        log_sftp(tap, "get", first);
    } else if (type == SFTP_WRITE && cursor_skip(&message, 8 + 4)) {
        size_t head = (size_t)(message.at - start);

        evbuffer_drain(tap->input, head);
        keep_next(tap, tap->passing - head);
    } else if (type == SFTP_CLOSE) {
        end_upload(tap);
    } else if (type < SFTP_TYPES && verbs[type]) {
        log_sftp(tap, verbs[type], first);
    }
    return true;
}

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

    if (!peek_message(tap, 1, 1, &message))
        return false;
    uint8_t type = cursor_u8(&message);

    cursor_skip(&message, 4);
    if (type == 'P')
        postgres_text(tap, &message); // the statement's name
    if (type == 'Q' || type == 'P')
        log_command(tap, postgres_text(tap, &message));
    // These carry the values of a statement's parameters, and the rows of a COPY.
    if (type == 'B' || type == 'd')
        decoy_flow_log(tap->flow, &(struct decoy_event){.action = "data",
                                                        .user = tap->user,
                                                        .input = message.at,
                                                        .input_size = message.left,
                                                        .bytes = tap->passing - 5});
    return true;
}

static bool read_postgres_startup(struct tap *tap)
{
    struct cursor message;
    char database[64] = "";

    if (!peek_message(tap, 0, 0, &message))
        return false;
    if (!cursor_skip(&message, 4) || cursor_be32(&message) >> 16 != POSTGRES_VERSION_3) {
        tap->passing = 0;
        return give_up(tap);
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

struct tap *tap_for_stream(struct decoy_flow *flow, bool is_postgres)
{
    struct tap *tap = must_alloc(sizeof(*tap));

    tap->flow = flow;
    tap->input = buffer_create();
    tap->step = is_postgres ? read_postgres_startup : read_data;
    return tap;
}

static tap_step *step_for_command(const char *command)
{
    static const struct {
        const char *pattern;
        tap_step *step;
    } commands[] = {
        {"scp *-t *", read_scp},
        {"*sftp-server", read_sftp},
        {"*git?receive-pack *", read_file},
        {"*rsync --server --sender *", read_data},
        {"*rsync --server *", read_file},
        {"*cat >*", read_file},
        {"*cat>*", read_file},
        {"*cat - >*", read_file},
        {"*tee *", read_file},
        {"*dd *of=*", read_file},
        {"*tar x*", read_file},
        {"*tar *-x*", read_file},
        {"*sh", read_script},
        {"*sh -[sl]*", read_script},
    };

    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (fnmatch(commands[i].pattern, command, 0) == 0)
            return commands[i].step;
    return read_data;
}

struct tap *tap_for_channel(const struct channel *channel)
{
    struct tap *tap = tap_for_stream(channel->flow, false);
    const char *last_word = strrchr(channel->command, ' ');

    text_copy(tap->user, sizeof(tap->user), channel->user);
    text_copy(tap->name, sizeof(tap->name), channel->command);
    text_copy(tap->folder, sizeof(tap->folder), last_word ? last_word + 1 : "");
    if (channel->kind == CHANNEL_SUBSYSTEM)
        tap->step = read_sftp;
    else if (channel->terminal)
        tap->step = read_typing;
    else
        tap->step = channel->kind == CHANNEL_SHELL ? read_script : step_for_command(tap->name);
    for (const char *at = channel->command; channel->kind == CHANNEL_EXEC && *at;) {
        size_t size = strnlen(at, LINE_BYTES);

        memcpy(tap->line, at, size);
        tap->line_size = size;
        end_line(tap);
        at += size;
    }
    return tap;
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
    end_line(tap);
    end_upload(tap);
    if (evbuffer_get_length(tap->input) > 0)
        read_data(tap);
    buffer_destroy(tap->input);
    free(tap);
}
