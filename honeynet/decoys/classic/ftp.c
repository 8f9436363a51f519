// SPDX-License-Identifier: BSD-3-Clause
// An FTP server (RFC 959, passive mode only) that lets a sandbox in and takes its files.
// PASV names a port, whose next connection becomes the session's data connection. A command such
// as RETR sets `transfer`, and step() moves its bytes before it reads another command.
#include <stdlib.h>

#include "base/text.h"
#include "honeynet/core/encoding.h"
#include "honeynet/decoys/table.h"

enum {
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

static void greet(struct decoy_session *session)
{
    decoy_session_say(session, "220 (vsFTPd 3.0.5)\r\n");
}

// There is one folder, whatever the client changes into.
static const char *file_name(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static const struct store_item *find_file(struct decoy_session *session, const char *path)
{
    struct store *store = &session->flow->sandbox->store;
    const struct store_item *item =
        store_get(store, ((struct ftp *)session->state)->space, file_name(path));

    return item && item->bytes ? item : NULL;
}

static void end_transfer(struct decoy_session *session, const char *reply, const char *faked)
{
    struct ftp *ftp = session->state;
    struct decoy_event event = {.action = "command", .request = ftp->name, .faked = faked};

    decoy_session_say(session, "%s\r\n", reply);
    if (ftp->upload)
        event = upload_event(ftp->upload, ftp->name, faked);
    decoy_session_log(session, event);
    upload_free(ftp->upload);
    ftp->upload = NULL;
    ftp->transfer = NONE;
    session->data.done = true;
}

static void complete(struct decoy_session *session, const char *what)
{
    char *faked = must_format("FTP %s %s", what, ((struct ftp *)session->state)->name);

    end_transfer(session, "226 Transfer complete.", faked);
    free(faked);
}

static bool store(struct decoy_session *session)
{
    struct ftp *ftp = session->state;
    size_t size = evbuffer_get_length(session->data.in);

    decoy_flow_scan(session->flow, &ftp->scan, buffer_bytes(session->data.in), size, NULL);
    upload_add(ftp->upload, buffer_bytes(session->data.in), size);
    evbuffer_drain(session->data.in, size);
    if (!session->data.ended)
        return false;
    store_put(&session->flow->sandbox->store, ftp->space, file_name(ftp->name),
              upload_whole(ftp->upload), ftp->upload->size, time(NULL));
    complete(session, "upload of");
    return true;
}

static void retrieve(struct decoy_session *session)
{
    struct ftp *ftp = session->state;
    const struct store_item *item = find_file(session, ftp->name);
    size_t size = item && item->size > ftp->sent ? size_min(item->size - ftp->sent, SLICE) : 0;

    if (size > 0)
        evbuffer_add(session->data.out, item->bytes + ftp->sent, size);
    else
        complete(session, "download of");
    ftp->sent += size;
}

static void list(struct decoy_session *session)
{
    struct ftp *ftp = session->state;
    char date[DATE_SIZE];

    for (const struct store_item *item = NULL;
         (item = store_next(&session->flow->sandbox->store, ftp->space, item));) {
        if (ftp->transfer == LIST)
            evbuffer_add_printf(session->data.out, "-rw-r--r--    1 1001     1001     %8llu %s ",
                                (unsigned long long)item->size,
                                date_format(item->time, "%b %d %H:%M", date));
        evbuffer_add_printf(session->data.out, "%s\r\n", item->key);
    }
    end_transfer(session, "226 Directory send OK.", "an FTP listing");
}

static bool move_data(struct decoy_session *session)
{
    struct ftp *ftp = session->state;

    if (!session->data.in && !session->data.ended)
        return false;
    if (!session->data.in)
        end_transfer(session, "426 Failure reading network stream.", NULL);
    else if (ftp->transfer == STORE)
        return store(session);
    else if (ftp->transfer == RETRIEVE)
        retrieve(session);
    else
        list(session);
    return true;
}

static void begin_transfer(struct decoy_session *session, enum transfer transfer, const char *name)
{
    struct ftp *ftp = session->state;

    if (!session->data.port) {
        decoy_session_say(session, "425 Use PORT or PASV first.\r\n");
    } else if (transfer == RETRIEVE && !find_file(session, name)) {
        decoy_session_say(session, "550 Failed to open file.\r\n");
    } else {
        ftp->transfer = transfer;
        ftp->sent = 0;
        ftp->upload = transfer == STORE ? upload_new(session->flow->sandbox) : NULL;
        text_copy(ftp->name, sizeof(ftp->name), name);
        decoy_session_say(session, "150 Opening BINARY mode data connection.\r\n");
    }
}

// One port serves the whole session, so that many transfers do not look like a scan.
static void go_passive(struct decoy_session *session, bool extended)
{
    const struct ticket *ticket = &session->flow->ticket;
    const uint8_t *v4 = ticket->tuple.dest.bytes + 12;
    unsigned port = PASSIVE_PORT_FIRST + ticket->tuple.src_port % PASSIVE_PORTS;

    session->data.port = (uint16_t)port;
    session->data.done = true; // with any connection that is left from before
    if (extended)
        decoy_session_say(session, "229 Entering Extended Passive Mode (|||%u|)\r\n", port);
    else
        decoy_session_say(session, "227 Entering Passive Mode (%u,%u,%u,%u,%u,%u).\r\n", v4[0],
                          v4[1], v4[2], v4[3], port >> 8, port & 0xff);
}

static void log_in(struct decoy_session *session, const char *password)
{
    struct ftp *ftp = session->state;
    struct store *store = &session->flow->sandbox->store;
    char *readme =
        decoy_flow_expand(session->flow, "Exports of ${app}. Ask ${admin} for access.\n");

    ftp->logged_in = true;
    text_copy(stpcpy(ftp->space, "ftp "), NAME_SIZE, session->flow->host);
    if (!store_next(store, ftp->space, NULL))
        store_put(store, ftp->space, "README.txt", readme, strlen(readme),
                  strtol(decoy_flow_fact(session->flow, "created_unix"), NULL, 10));
    free(readme);
    decoy_session_say(session, "230 Login successful.\r\n");
    decoy_session_log_login(session, ftp->user, password);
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

static void take_command(struct decoy_session *session, char *verb)
{
    struct ftp *ftp = session->state;
    const char *rest = line_split(verb);

    if (text_among(verb, "QUIT")) {
        decoy_session_say(session, "221 Goodbye.\r\n");
        session->done = true;
    } else if (text_among(verb, "USER")) {
        text_copy(ftp->user, sizeof(ftp->user), rest);
        decoy_session_say(session, "331 Please specify the password.\r\n");
    } else if (text_among(verb, "PASS") && ftp->user[0]) {
        log_in(session, rest);
    } else if (!ftp->logged_in) {
        decoy_session_say(session, "530 Please login with USER and PASS.\r\n");
    } else if (text_among(verb, "PASV EPSV")) {
        go_passive(session, text_among(verb, "EPSV"));
    } else if (text_among(verb, "LIST NLST")) {
        begin_transfer(session, text_among(verb, "LIST") ? LIST : NAMES, rest);
    } else if (text_among(verb, "RETR STOR APPE")) {
        begin_transfer(session, text_among(verb, "RETR") ? RETRIEVE : STORE, rest);
    } else if (text_among(verb, "SIZE") && find_file(session, rest)) {
        decoy_session_say(session, "213 %llu\r\n",
                          (unsigned long long)find_file(session, rest)->size);
    } else {
        decoy_session_say(session, "%s\r\n",
                          text_among(verb, "SIZE") ? "550 Could not get file size."
                                                   : fixed_reply(verb));
    }
}

static bool step(struct decoy_session *session)
{
    char *line;

    if (((struct ftp *)session->state)->transfer != NONE)
        return move_data(session);
    if (!(line = decoy_session_line(session)))
        return false;
    decoy_session_command(session, line, take_command);
    free(line);
    return true;
}

static void finish(struct decoy_session *session)
{
    if (((struct ftp *)session->state)->upload)
        end_transfer(session, "426 Failure reading network stream.", NULL);
}

const struct stream_decoy ftp_decoy = {.name = "ftp",
                                       .ports = {21, 2121},
                                       .state_size = sizeof(struct ftp),
                                       .recognise = recognise,
                                       .greet = greet,
                                       .step = step,
                                       .finish = finish};
