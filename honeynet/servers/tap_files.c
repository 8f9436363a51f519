// SPDX-License-Identifier: BSD-3-Clause
// Finds the files that a sandbox sends to a server: as a command's input, by scp, or by SFTP.
#include <stdio.h>
#include <stdlib.h>

#include "honeynet/servers/tap_step.h"

#define GIT_FLUSH "0000"

enum sftp_type {
    SFTP_OPEN = 3,
    SFTP_CLOSE = 4,
    SFTP_WRITE = 6,
    SFTP_TYPES = 21,
};

enum {
    SFTP_OPEN_WRITE = 2
};

bool tap_read_file(struct tap *tap)
{
    size_t size = evbuffer_get_length(tap->input);

    // A push with nothing new sends only this.
    if (strstr(tap->name, "receive-pack") && size <= strlen(GIT_FLUSH) &&
        memcmp(buffer_bytes(tap->input), GIT_FLUSH, size) == 0)
        return false;
    tap_keep_next(tap, UINT64_MAX);
    return true;
}

// A file is announced by "CMODE SIZE NAME", and followed by a zero byte.
bool tap_read_scp(struct tap *tap)
{
    size_t size = size_min(evbuffer_get_length(tap->input), TAP_MESSAGE_BYTES);
    const char *bytes = (const char *)buffer_bytes(tap->input), *end = memchr(bytes, '\n', size);
    char *name;

    if (bytes[0] == '\0') {
        tap_end_upload(tap);
        tap->passing = 1;
        return true;
    }
    if (!strchr("CDET", bytes[0]))
        return tap_give_up(tap);
    if (!end)
        return size == TAP_MESSAGE_BYTES && tap_give_up(tap);
    size = (size_t)(end - bytes);
    evbuffer_remove(tap->input, tap->line, size + 1);
    tap->line[size] = '\0';
    if (tap->line[0] == 'C') {
        uint64_t file_size = strtoull(tap->line + strcspn(tap->line, " "), &name, 10);

        tap_end_upload(tap);
        snprintf(tap->name, sizeof(tap->name), "%.120s in %.120s", name + (*name == ' '),
                 tap->folder);
        tap_keep_next(tap, file_size);
    }
    return true;
}

static void log_sftp(struct tap *tap, const char *verb, struct cursor path)
{
    snprintf(tap->line, sizeof(tap->line), "sftp %s %.*s", verb, (int)path.left,
             path.left ? (const char *)path.at : "");
    tap_log_command(tap, tap->line);
}

// Handles are in the server's replies. A client writes one file at a time, so what is written
// belongs to the file that was last opened for it.
bool tap_read_sftp(struct tap *tap)
{
    static const char *const verbs[SFTP_TYPES] = {
        [9] = "chmod",  [11] = "ls",     [13] = "rm", [14] = "mkdir",
        [15] = "rmdir", [18] = "rename", [20] = "ln"};
    struct cursor message;

    if (!tap_peek_message(tap, 0, 4, &message))
        return false;
    const uint8_t *start = message.at;

    cursor_skip(&message, 4);
    uint8_t type = cursor_u8(&message);

    cursor_skip(&message, 4);
    struct cursor first = cursor_child(&message, cursor_be32(&message));

    if (type == SFTP_OPEN && cursor_be32(&message) & SFTP_OPEN_WRITE) {
        tap_end_upload(tap);
        snprintf(tap->name, sizeof(tap->name), "%.*s", (int)first.left,
                 first.left ? (const char *)first.at : "");
        log_sftp(tap, "put", first);
    } else if (type == SFTP_OPEN) {
        log_sftp(tap, "get", first);
    } else if (type == SFTP_WRITE && cursor_skip(&message, 8 + 4)) {
        size_t head = (size_t)(message.at - start);

        evbuffer_drain(tap->input, head);
        tap_keep_next(tap, tap->passing - head);
    } else if (type == SFTP_CLOSE) {
        tap_end_upload(tap);
    } else if (type < SFTP_TYPES && verbs[type]) {
        log_sftp(tap, verbs[type], first);
    }
    return true;
}
