// SPDX-License-Identifier: BSD-3-Clause
// An FTP server (RFC 959, passive mode only) that lets a sandbox in to a host's files.
// PASV names a port, whose next connection becomes the session's data connection. A command such
// as RETR sets `transfer`, and step() moves its bytes before it reads another command.
#include <stdlib.h>

#include "base/text.h"
#include "honeynet/core/encoding.h"
#include "honeynet/decoys/table.h"
#include "honeynet/files/contents.h"
#include "honeynet/files/transfer.h"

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
    struct files files;
    const char *root;            // what the client takes for /
    char folder[FILE_PATH_SIZE]; // below that root
    char name[FILE_PATH_SIZE];   // as the client gave it, for the transfer or for RNFR
    char path[FILE_PATH_SIZE];
    char listed[FILE_NAME_SIZE]; // the last name in a listing so far
    bool lists_all;
    uint64_t offset;
    int error;
    struct upload *upload;
    struct honeytoken_scan scan;
};

static bool recognise(const uint8_t *bytes, size_t size)
{
    return bytes_start(bytes, size, "USER ");
}

static void greet(struct decoy_session *session)
{
    decoy_session_say(session, "220 (${ftp_server})\r\n");
}

// Gives "", which names no file, for a path that is too long. Returns out.
static char *path_of(const struct ftp *ftp, const char *name, char out[FILE_PATH_SIZE])
{
    char below[FILE_PATH_SIZE];

    if (files_normalize(ftp->folder, name, below) || files_normalize(ftp->root, below + 1, out))
        *out = '\0';
    return out;
}

static void end_transfer(struct decoy_session *session, const char *reply, const char *faked)
{
    struct ftp *ftp = session->state;
    struct decoy_event event = {
        .action = "command", .request = ftp->name, .faked = faked, .failed = !faked};

    decoy_session_say(session, "%s\r\n", reply);
    if (ftp->upload)
        event = upload_event(ftp->upload, ftp->name, faked);
    decoy_session_log(session, event);
    upload_free(ftp->upload);
    ftp->upload = NULL;
    ftp->transfer = NONE;
    ftp->offset = 0;
    session->data.done = true;
}

static void complete(struct decoy_session *session, const char *what)
{
    struct ftp *ftp = session->state;
    char *faked = must_format("FTP %s %s", what, ftp->name);

    if (ftp->error)
        end_transfer(session, "451 Failure in local file.", NULL);
    else
        end_transfer(session, "226 Transfer complete.", faked);
    free(faked);
}

static bool store(struct decoy_session *session)
{
    struct ftp *ftp = session->state;
    size_t size = evbuffer_get_length(session->data.in);

    decoy_flow_scan(session->flow, &ftp->scan, buffer_bytes(session->data.in), size, NULL);
    upload_add(ftp->upload, buffer_bytes(session->data.in), size);
    if (!ftp->error)
        ftp->error =
            files_write(&ftp->files, ftp->path, FILE_END, buffer_bytes(session->data.in), size);
    evbuffer_drain(session->data.in, size);
    if (!session->data.ended)
        return false;
    complete(session, "upload of");
    return true;
}

static void retrieve(struct decoy_session *session)
{
    struct ftp *ftp = session->state;
    char bytes[SLICE];
    size_t size = sizeof(bytes);

    if ((ftp->error = files_read(&ftp->files, ftp->path, ftp->offset, bytes, &size)) || size == 0) {
        complete(session, "download of");
    } else {
        evbuffer_add(session->data.out, bytes, size);
        ftp->offset += size;
    }
}

// Sends one name of a folder, or else the file that was named.
static void list(struct decoy_session *session)
{
    struct ftp *ftp = session->state;
    struct file_info info;
    int error = files_next(&ftp->files, ftp->path, ftp->listed, &info);
    const char *name =
        error == ENOTDIR && !files_stat(&ftp->files, ftp->path, &info) ? ftp->name : ftp->listed;

    if (*name && (*name != '.' || error || ftp->lists_all)) {
        if (ftp->transfer == LIST)
            transfer_list(&ftp->files, name, &info, session->data.out);
        evbuffer_add_printf(session->data.out, "%s\r\n", ftp->transfer == LIST ? "" : name);
    }
    if (!ftp->listed[0])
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

static void begin_transfer(struct decoy_session *session, const char *verb, char *name)
{
    struct ftp *ftp = session->state;
    enum transfer transfer = text_among(verb, "LIST")   ? LIST
                             : text_among(verb, "NLST") ? NAMES
                             : text_among(verb, "RETR") ? RETRIEVE
                                                        : STORE;
    int flags = transfer == RETRIEVE
                    ? O_RDONLY
                    : O_WRONLY | O_CREAT | (text_among(verb, "APPE") || ftp->offset ? 0 : O_TRUNC);
    char path[FILE_PATH_SIZE];

    if (transfer < RETRIEVE) {
        char *rest = *name == '-' ? line_split(name) : name;

        ftp->lists_all = rest != name && strchr(name, 'a');
        ftp->listed[0] = '\0';
        path_of(ftp, name = rest, ftp->path);
    }
    if (!session->data.port) {
        decoy_session_say(session, "425 Use PORT or PASV first.\r\n");
    } else if (transfer >= RETRIEVE &&
               files_open(&ftp->files, path_of(ftp, name, path), flags, 0666, ftp->path)) {
        decoy_session_say(session, "%s\r\n",
                          transfer == STORE ? "553 Could not create file."
                                            : "550 Failed to open file.");
    } else {
        if (transfer == STORE && ftp->offset)
            files_truncate(&ftp->files, ftp->path, ftp->offset);
        ftp->transfer = transfer;
        ftp->error = 0;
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
    bool is_anonymous = text_among(ftp->user, "anonymous ftp");

    ftp->logged_in = true;
    files_login(&ftp->files, session->flow, is_anonymous ? "ftp" : ftp->user);
    ftp->root = is_anonymous ? "/srv/ftp" : "/";
    text_copy(ftp->folder, sizeof(ftp->folder), is_anonymous ? "/" : ftp->files.folder);
    decoy_session_say(session, "230 Login successful.\r\n");
    decoy_session_log_login(session, ftp->user, password);
}

// For the commands that take a path and need no data connection. False for any other.
static bool take_path_command(struct decoy_session *session, const char *verb, const char *name)
{
    struct ftp *ftp = session->state;
    struct files *files = &ftp->files;
    char path[FILE_PATH_SIZE], other[FILE_PATH_SIZE], date[DATE_SIZE];
    struct file_info info;
    int error = files_stat(files, path_of(ftp, name, path), &info);
    const char *reply = NULL;

    if (text_among(verb, "SIZE MDTM") && (error || !S_ISREG(info.mode))) {
        reply = "550 Could not get file information.";
    } else if (text_among(verb, "SIZE")) {
        decoy_session_say(session, "213 %llu\r\n", (unsigned long long)info.size);
    } else if (text_among(verb, "MDTM")) {
        decoy_session_say(session, "213 %s\r\n", date_format(info.time, "%Y%m%d%H%M%S", date));
    } else if (text_among(verb, "CWD XCWD CDUP")) {
        if (!(error = files_change_folder(files, path)) &&
            !files_normalize(ftp->folder, name, other))
            text_copy(ftp->folder, sizeof(ftp->folder), other);
        reply = error ? "550 Failed to change directory." : "250 Directory successfully changed.";
    } else if (text_among(verb, "MKD XMKD")) {
        if (files_make_folder(files, path, 0777) || files_normalize(ftp->folder, name, other))
            reply = "550 Create directory operation failed.";
        else
            decoy_session_say(session, "257 \"%s\" created\r\n", other);
    } else if (text_among(verb, "RMD XRMD")) {
        reply = files_remove_folder(files, path) ? "550 Remove directory operation failed."
                                                 : "250 Remove directory operation successful.";
    } else if (text_among(verb, "DELE")) {
        reply = files_unlink(files, path) ? "550 Delete operation failed."
                                          : "250 Delete operation successful.";
    } else if (text_among(verb, "RNFR")) {
        text_copy(ftp->name, sizeof(ftp->name), name);
        reply = error ? "550 RNFR command failed." : "350 Ready for RNTO.";
    } else if (text_among(verb, "RNTO")) {
        reply = files_rename(files, path_of(ftp, ftp->name, other), path)
                    ? "550 Rename failed."
                    : "250 Rename successful.";
    } else {
        return false;
    }
    if (reply)
        decoy_session_say(session, "%s\r\n", reply);
    return true;
}

static const char *fixed_reply(const char *verb)
{
    static const char *const replies[][2] = {
        {"SYST", "215 UNIX Type: L8"},
        {"TYPE", "200 Switching to Binary mode."},
        {"NOOP OPTS MODE STRU", "200 OK."},
        {"FEAT", "211-Features:\r\n EPSV\r\n MDTM\r\n PASV\r\n REST STREAM\r\n SIZE\r\n211 End"},
        {"PORT EPRT SITE", "550 Permission denied."},
    };

    for (size_t i = 0; i < COUNT_OF(replies); i++)
        if (text_among(verb, replies[i][0]))
            return replies[i][1];
    return "500 Unknown command.";
}

static void take_command(struct decoy_session *session, char *verb)
{
    struct ftp *ftp = session->state;
    char *rest = line_split(verb);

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
    } else if (text_among(verb, "LIST NLST RETR STOR APPE")) {
        begin_transfer(session, verb, rest);
    } else if (text_among(verb, "PWD XPWD")) {
        decoy_session_say(session, "257 \"%s\" is the current directory\r\n", ftp->folder);
    } else if (text_among(verb, "REST") && number_parse(rest, INT64_MAX / 2, &ftp->offset)) {
        decoy_session_say(session, "350 Restart position accepted (%s).\r\n", rest);
    } else if (!take_path_command(session, verb, text_among(verb, "CDUP") ? ".." : rest)) {
        decoy_session_say(session, "%s\r\n", fixed_reply(verb));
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
