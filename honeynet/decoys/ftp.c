// SPDX-License-Identifier: BSD-3-Clause
// An FTP server (RFC 959, passive mode only) that lets a sandbox in and takes its files.
#include <stdlib.h>

#include "base/text.h"
#include "honeynet/core/encoding.h"
#include "honeynet/core/tree.h"
#include "honeynet/decoys/table.h"

enum {
    PASSIVE_PORT_FIRST = 40000,
    PASSIVE_PORTS = 10000,
    SLICE = 32768,
};

enum transfer {
    NONE,
    LIST,
    NAMES,
    RETRIEVE,
    STORE,
};

struct ftp {
    char user[128];
    bool logged_in;
    enum transfer transfer;
    char name[256], space[NAME_SIZE + 4];
    size_t sent;
    struct upload *upload;
    struct honeytoken_scan scan;
};

static bool recognise(const uint8_t *bytes, size_t size)
{
    return bytes_start(bytes, size, "USER ");
}

static void greet(struct talk *talk)
{
    talk_say(talk, "220 (vsFTPd 3.0.5)\r\n");
}

// There is one folder, whatever the client changes into.
static const char *file_name(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static const struct item *find_file(struct talk *talk, const char *path)
{
    struct shelf *shelf = &talk->visit->realm->shelf;
    const struct item *item = shelf_get(shelf, ((struct ftp *)talk->state)->space, file_name(path));

    return item && item->bytes ? item : NULL;
}

static void end_transfer(struct talk *talk, const char *reply, const char *faked)
{
    struct ftp *ftp = talk->state;
    struct note note = {.action = "command", .request = ftp->name, .faked = faked};

    talk_say(talk, "%s\r\n", reply);
    if (ftp->upload)
        note = note_of_upload(ftp->upload, ftp->name, faked);
    talk_note(talk, note);
    upload_free(ftp->upload);
    ftp->upload = NULL;
    ftp->transfer = NONE;
    talk->side.done = true;
}

static void complete(struct talk *talk, const char *what)
{
    char *faked = must_format("FTP %s %s", what, ((struct ftp *)talk->state)->name);

    end_transfer(talk, "226 Transfer complete.", faked);
    free(faked);
}

static bool store(struct talk *talk)
{
    struct ftp *ftp = talk->state;
    size_t size = evbuffer_get_length(talk->side.in);

    visit_scan(talk->visit, &ftp->scan, buffer_bytes(talk->side.in), size, NULL);
    upload_add(ftp->upload, buffer_bytes(talk->side.in), size);
    evbuffer_drain(talk->side.in, size);
    if (!talk->side.ended)
        return false;
    shelf_put(&talk->visit->realm->shelf, ftp->space, file_name(ftp->name),
              upload_whole(ftp->upload), ftp->upload->size, time(NULL));
    complete(talk, "upload of");
    return true;
}

static void retrieve(struct talk *talk)
{
    struct ftp *ftp = talk->state;
    const struct item *item = find_file(talk, ftp->name);
    size_t size = item && item->size > ftp->sent ? size_min(item->size - ftp->sent, SLICE) : 0;

    if (size > 0)
        evbuffer_add(talk->side.out, item->bytes + ftp->sent, size);
    else
        complete(talk, "download of");
    ftp->sent += size;
}

static void list(struct talk *talk)
{
    struct ftp *ftp = talk->state;
    char date[DATE_SIZE];

    for (const struct item *item = NULL;
         (item = shelf_next(&talk->visit->realm->shelf, ftp->space, item));) {
        if (ftp->transfer == LIST)
            evbuffer_add_printf(talk->side.out, "-rw-r--r--    1 1001     1001     %8llu %s ",
                                (unsigned long long)item->size,
                                date_format(item->time, "%b %d %H:%M", date));
        evbuffer_add_printf(talk->side.out, "%s\r\n", item->key);
    }
    end_transfer(talk, "226 Directory send OK.", "an FTP listing");
}

static bool move_data(struct talk *talk)
{
    struct ftp *ftp = talk->state;

    if (!talk->side.in && !talk->side.ended)
        return false;
    if (!talk->side.in)
        end_transfer(talk, "426 Failure reading network stream.", NULL);
    else if (ftp->transfer == STORE)
        return store(talk);
    else if (ftp->transfer == RETRIEVE)
        retrieve(talk);
    else
        list(talk);
    return true;
}

static void begin_transfer(struct talk *talk, enum transfer transfer, const char *name)
{
    struct ftp *ftp = talk->state;

    if (!talk->side.port) {
        talk_say(talk, "425 Use PORT or PASV first.\r\n");
    } else if (transfer == RETRIEVE && !find_file(talk, name)) {
        talk_say(talk, "550 Failed to open file.\r\n");
    } else {
        ftp->transfer = transfer;
        ftp->sent = 0;
        ftp->upload = transfer == STORE ? upload_new(talk->visit->realm) : NULL;
        text_copy(ftp->name, sizeof(ftp->name), name);
        talk_say(talk, "150 Opening BINARY mode data connection.\r\n");
    }
}

// One port serves the whole session, so that many transfers do not look like a scan.
static void go_passive(struct talk *talk, bool extended)
{
    const struct ticket *ticket = &talk->visit->ticket;
    const uint8_t *v4 = ticket->tuple.dest.bytes + 12;
    unsigned port = PASSIVE_PORT_FIRST + ticket->tuple.src_port % PASSIVE_PORTS;

    talk->side.port = (uint16_t)port;
    talk->side.done = true; // with any connection that is left from before
    if (extended)
        talk_say(talk, "229 Entering Extended Passive Mode (|||%u|)\r\n", port);
    else
        talk_say(talk, "227 Entering Passive Mode (%u,%u,%u,%u,%u,%u).\r\n", v4[0], v4[1], v4[2],
                 v4[3], port >> 8, port & 0xff);
}

static void log_in(struct talk *talk, const char *password)
{
    struct ftp *ftp = talk->state;
    struct shelf *shelf = &talk->visit->realm->shelf;
    char *readme = visit_expand(talk->visit, "Exports of ${app}. Ask ${admin} for access.\n");

    ftp->logged_in = true;
    text_copy(stpcpy(ftp->space, "ftp "), NAME_SIZE, talk->visit->host);
    if (!shelf_next(shelf, ftp->space, NULL))
        shelf_put(shelf, ftp->space, "README.txt", readme, strlen(readme),
                  strtol(visit_fact(talk->visit, "created_unix"), NULL, 10));
    free(readme);
    talk_say(talk, "230 Login successful.\r\n");
    talk_note_login(talk, ftp->user, password);
}

static const char *fixed_reply(const char *verb)
{
    static const char *const replies[][2] = {
        {"SYST", "215 UNIX Type: L8"},
        {"PWD XPWD", "257 \"/\" is the current directory"},
        {"CWD CDUP", "250 Directory successfully changed."},
        {"TYPE", "200 Switching to Binary mode."},
        {"NOOP OPTS MODE STRU", "200 OK."},
        {"FEAT", "211-Features:\r\n EPSV\r\n PASV\r\n SIZE\r\n211 End"},
        {"PORT EPRT DELE MKD RMD RNFR MDTM SITE", "550 Permission denied."},
    };

    for (size_t i = 0; i < COUNT_OF(replies); i++)
        if (text_among(verb, replies[i][0]))
            return replies[i][1];
    return "500 Unknown command.";
}

static void take_command(struct talk *talk, char *verb)
{
    struct ftp *ftp = talk->state;
    const char *rest = line_split(verb);

    if (text_among(verb, "QUIT")) {
        talk_say(talk, "221 Goodbye.\r\n");
        talk->done = true;
    } else if (text_among(verb, "USER")) {
        text_copy(ftp->user, sizeof(ftp->user), rest);
        talk_say(talk, "331 Please specify the password.\r\n");
    } else if (text_among(verb, "PASS") && ftp->user[0]) {
        log_in(talk, rest);
    } else if (!ftp->logged_in) {
        talk_say(talk, "530 Please login with USER and PASS.\r\n");
    } else if (text_among(verb, "PASV EPSV")) {
        go_passive(talk, text_among(verb, "EPSV"));
    } else if (text_among(verb, "LIST NLST")) {
        begin_transfer(talk, text_among(verb, "LIST") ? LIST : NAMES, rest);
    } else if (text_among(verb, "RETR STOR APPE")) {
        begin_transfer(talk, text_among(verb, "RETR") ? RETRIEVE : STORE, rest);
    } else if (text_among(verb, "SIZE") && find_file(talk, rest)) {
        talk_say(talk, "213 %llu\r\n", (unsigned long long)find_file(talk, rest)->size);
    } else {
        talk_say(talk, "%s\r\n",
                 text_among(verb, "SIZE") ? "550 Could not get file size." : fixed_reply(verb));
    }
}

static bool step(struct talk *talk)
{
    char *line;

    if (((struct ftp *)talk->state)->transfer != NONE)
        return move_data(talk);
    if (!(line = talk_line(talk)))
        return false;
    talk_command(talk, line, take_command);
    free(line);
    return true;
}

static void finish(struct talk *talk)
{
    if (((struct ftp *)talk->state)->upload)
        end_transfer(talk, "426 Failure reading network stream.", NULL);
}

const struct stream_decoy ftp_decoy = {.name = "ftp",
                                       .ports = {21, 2121},
                                       .state_size = sizeof(struct ftp),
                                       .recognise = recognise,
                                       .greet = greet,
                                       .step = step,
                                       .finish = finish};
