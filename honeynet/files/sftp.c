// SPDX-License-Identifier: BSD-3-Clause
// Reads a sandbox's SFTP packets (draft-ietf-secsh-filexfer-02). An upload is recorded as its
// writes came, whatever their offsets, so that no byte can be hidden by writing over it.
#include "honeynet/files/sftp.h"

#include <stdlib.h>

#include "honeynet/files/contents.h"
#include "honeynet/files/transfer.h"

enum packet_type {
    INIT = 1,
    VERSION,
    OPEN,
    CLOSE,
    READ,
    WRITE,
    LSTAT,
    FSTAT,
    SETSTAT,
    FSETSTAT,
    OPENDIR,
    READDIR,
    REMOVE,
    MKDIR,
    RMDIR,
    REALPATH,
    STAT,
    RENAME,
    READLINK,
    SYMLINK,
    STATUS = 101,
    HANDLE,
    DATA,
    NAME,
    ATTRS,
    EXTENDED = 200,
};

enum {
    HAS_SIZE = 1,
    HAS_OWNER = 2,
    HAS_MODE = 4,
    HAS_TIMES = 8,
    READ_MOST = 32768,
    NAMES_A_REPLY = 50,
    END = -1, // beside the values of errno
};

struct handle {
    char path[FILE_PATH_SIZE];
    char name[FILE_NAME_SIZE]; // the last that was listed
    bool is_listed;
    int flags;
    struct upload *upload;
};

struct sftp {
    struct files files;
    struct handle *handles[LIMIT_SFTP_HANDLES];
};

struct request {
    struct decoy_session *session;
    struct sftp *sftp;
    struct cursor packet;
    struct evbuffer *reply;
    enum packet_type reply_type; // STATUS, unless there is more to say
};

struct attributes {
    uint32_t has;
    struct file_info info;
};

void sftp_set_user(struct decoy_session *session, const char *user)
{
    files_login(&((struct sftp *)session->state)->files, session->flow, user);
}

static uint64_t take_be64(struct cursor *packet)
{
    uint64_t high = cursor_be32(packet);

    return high << 32 | cursor_be32(packet);
}

static void take_path(struct cursor *packet, char path[FILE_PATH_SIZE])
{
    struct cursor text = cursor_child(packet, cursor_be32(packet));
    size_t size = size_min(text.left, FILE_PATH_SIZE - 1); // which is then too long for any use

    cursor_copy(&text, path, size);
    path[size] = '\0';
}

static struct attributes take_attributes(struct cursor *packet)
{
    struct attributes given = {.has = cursor_be32(packet)};

    given.info.size = given.has & HAS_SIZE ? take_be64(packet) : 0;
    given.info.uid = given.has & HAS_OWNER ? cursor_be32(packet) : 0;
    given.info.gid = given.has & HAS_OWNER ? cursor_be32(packet) : 0;
    given.info.mode = given.has & HAS_MODE ? cursor_be32(packet) & ALLPERMS : 0;
    given.info.time = given.has & HAS_TIMES ? (uint32_t)take_be64(packet) : 0;
    return given;
}

static void add_attributes(struct evbuffer *reply, const struct file_info *info)
{
    buffer_be(reply, HAS_SIZE | HAS_OWNER | HAS_MODE | HAS_TIMES, 4);
    buffer_be(reply, info->size, 8);
    buffer_be(reply, info->uid, 4);
    buffer_be(reply, info->gid, 4);
    buffer_be(reply, info->mode, 4);
    buffer_be(reply, (uint64_t)info->time, 4);
    buffer_be(reply, (uint64_t)info->time, 4);
}

static void add_status(struct evbuffer *reply, int error)
{
    static const char *const messages[] = {"Success",
                                           "End of file",
                                           "No such file",
                                           "Permission denied",
                                           "Failure",
                                           "Bad message",
                                           [8] = "Operation unsupported"};
    unsigned status = !error                                                  ? 0
                      : error == END                                          ? 1
                      : error == ENOENT || error == ENOTDIR || error == ELOOP ? 2
                      : error == EACCES || error == EPERM                     ? 3
                      : error == EBADMSG                                      ? 5
                      : error == ENOSYS                                       ? 8
                                                                              : 4;

    buffer_be(reply, status, 4);
    buffer_string(reply, messages[status], strlen(messages[status]));
    buffer_be(reply, 0, 4);
}

static int noted(struct request *request, const char *verb, const char *path, const char *other,
                 int error)
{
    char *text = must_format("%s %s%s%s", verb, path, *other ? " " : "", other);

    decoy_session_log(request->session,
                      (struct decoy_event){.action = "command",
                                           .request = text,
                                           .response = error ? strerror(error) : NULL,
                                           .user = request->sftp->files.user.name,
                                           .failed = error != 0,
                                           .faked = error ? NULL : text});
    free(text);
    return error;
}

static void close_handle(struct sftp *sftp, struct handle **slot)
{
    struct handle *handle = *slot;

    if (!handle)
        return;
    if (handle->upload)
        transfer_log_upload(sftp->files.flow, sftp->files.user.name, handle->upload, handle->path);
    upload_free(handle->upload);
    free(handle);
    *slot = NULL;
}

static int open_handle(struct request *request, const char *path, bool is_folder)
{
    static const int meanings[] = {O_APPEND, O_CREAT, O_TRUNC, O_EXCL};
    struct sftp *sftp = request->sftp;
    uint32_t how = is_folder ? 0 : cursor_be32(&request->packet);
    struct attributes given = take_attributes(&request->packet);
    struct handle handle = {.flags = !(how & 2) ? O_RDONLY : how & 1 ? O_RDWR : O_WRONLY};
    uint8_t slot = 0;
    int error;

    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        handle.flags |= how & (4U << i) ? meanings[i] : 0;
    while (slot < LIMIT_SFTP_HANDLES && sftp->handles[slot])
        slot++;
    if (slot == LIMIT_SFTP_HANDLES)
        error = EMFILE;
    else if (!is_folder)
        error = files_open(&sftp->files, path, handle.flags,
                           given.has & HAS_MODE ? given.info.mode : 0666, handle.path);
    else if (!(error = files_next(&sftp->files, path, (char[FILE_NAME_SIZE]){0}, &given.info)))
        error = files_real_path(&sftp->files, path, handle.path);
    if (error || !(how & 2))
        noted(request,
              is_folder ? "listing of"
              : how & 2 ? "upload of"
                        : "download of",
              error ? path : handle.path, "", error);
    if (error)
        return error;
    handle.upload = how & 2 ? upload_new(sftp->files.flow->sandbox) : NULL;
    sftp->handles[slot] = memcpy(must_alloc(sizeof(handle)), &handle, sizeof(handle));
    buffer_string(request->reply, (uint8_t[]){0, 0, 0, slot}, 4);
    request->reply_type = HANDLE;
    return 0;
}

static int describe(struct request *request, const char *path, bool follows)
{
    struct file_info info;
    int error = (follows ? files_stat : files_lstat)(&request->sftp->files, path, &info);

    if (!error) {
        add_attributes(request->reply, &info);
        request->reply_type = ATTRS;
    }
    return error;
}

static int set_attributes(struct request *request, const char *path, bool is_open)
{
    const struct files *files = &request->sftp->files;
    struct attributes given = take_attributes(&request->packet);
    char real[FILE_PATH_SIZE];
    int error = 0;

    if ((given.has & HAS_SIZE) &&
        (is_open || !(error = files_open(files, path, O_WRONLY, 0, real))))
        error = files_truncate(files, is_open ? path : real, given.info.size);
    if (!error && (given.has & HAS_OWNER))
        error = files_set_owner(files, path, given.info.uid, given.info.gid);
    if (!error && (given.has & HAS_MODE))
        error = files_set_mode(files, path, given.info.mode);
    return error || !(given.has & HAS_TIMES) ? error : files_set_time(files, path, given.info.time);
}

static int give_path(struct request *request, const char *path, int error)
{
    if (!error) {
        buffer_be(request->reply, 1, 4);
        buffer_string(request->reply, path, strlen(path));
        buffer_string(request->reply, path, strlen(path));
        buffer_be(request->reply, 0, 4);
        request->reply_type = NAME;
    }
    return error;
}

static int list(struct request *request, struct handle *handle)
{
    const struct files *files = &request->sftp->files;
    struct evbuffer *names = buffer_create(), *line = buffer_create();
    struct file_info info;
    unsigned count = 0;

    for (; count < NAMES_A_REPLY && !handle->is_listed; count++) {
        if ((handle->is_listed =
                 files_next(files, handle->path, handle->name, &info) || !handle->name[0]))
            break;
        transfer_list(files, handle->name, &info, line);
        buffer_string(names, handle->name, strlen(handle->name));
        buffer_be(names, evbuffer_get_length(line), 4);
        evbuffer_add_buffer(names, line);
        add_attributes(names, &info);
    }
    if (count > 0) {
        buffer_be(request->reply, count, 4);
        evbuffer_add_buffer(request->reply, names);
        request->reply_type = NAME;
    }
    buffer_destroy(names);
    buffer_destroy(line);
    return count > 0 ? 0 : END;
}

static int transfer(struct request *request, struct handle *handle, bool writes)
{
    const struct files *files = &request->sftp->files;
    uint64_t offset = take_be64(&request->packet);
    size_t size = cursor_be32(&request->packet);
    char bytes[READ_MOST];
    int error;

    if (writes ? !handle->upload : (handle->flags & O_ACCMODE) == O_WRONLY)
        return EBADF;
    if (writes) {
        if (size != request->packet.left)
            return EBADMSG;
        upload_add(handle->upload, request->packet.at, size);
        return files_write(files, handle->path, handle->flags & O_APPEND ? FILE_END : offset,
                           request->packet.at, size);
    }
    size = size_min(size, sizeof(bytes));
    if ((error = files_read(files, handle->path, offset, bytes, &size)) || size == 0)
        return error ? error : END;
    buffer_string(request->reply, bytes, size);
    request->reply_type = DATA;
    return 0;
}

static int serve_handle(struct request *request, enum packet_type type)
{
    struct cursor name = cursor_child(&request->packet, cursor_be32(&request->packet));
    uint32_t slot = cursor_be32(&name);
    struct handle *handle =
        !name.failed && slot < LIMIT_SFTP_HANDLES ? request->sftp->handles[slot] : NULL;

    if (!handle)
        return EBADF;
    if (type == CLOSE) {
        close_handle(request->sftp, &request->sftp->handles[slot]);
        return 0;
    }
    return type == FSTAT      ? describe(request, handle->path, true)
           : type == FSETSTAT ? set_attributes(request, handle->path, handle->upload != NULL)
           : type == READDIR  ? list(request, handle)
                              : transfer(request, handle, type == WRITE);
}

static int serve_path(struct request *request, enum packet_type type)
{
    const struct files *files = &request->sftp->files;
    char path[FILE_PATH_SIZE], other[FILE_PATH_SIZE];
    struct attributes given;

    take_path(&request->packet, path);
    if (type == EXTENDED && text_is(path, "posix-rename@openssh.com")) {
        take_path(&request->packet, path);
        type = RENAME;
    }
    switch (type) {
    case OPEN:
    case OPENDIR:
        return open_handle(request, path, type == OPENDIR);
    case STAT:
    case LSTAT:
        return describe(request, path, type == STAT);
    case SETSTAT:
        return noted(request, "setstat", path, "", set_attributes(request, path, false));
    case REMOVE:
        return noted(request, "rm", path, "", files_unlink(files, path));
    case RMDIR:
        return noted(request, "rmdir", path, "", files_remove_folder(files, path));
    case MKDIR:
        given = take_attributes(&request->packet);
        return noted(request, "mkdir", path, "",
                     files_make_folder(files, path, given.has & HAS_MODE ? given.info.mode : 0777));
    case REALPATH:
        return give_path(request, other, files_real_path(files, *path ? path : ".", other));
    case READLINK:
        return give_path(request, other, files_read_link(files, path, other));
    case RENAME:
        take_path(&request->packet, other);
        return noted(request, "rename", path, other, files_rename(files, path, other));
    case SYMLINK: // in OpenSSH's order, which is the draft's reversed
        take_path(&request->packet, other);
        return noted(request, "symlink", path, other, files_make_link(files, path, other));
    default:
        return ENOSYS;
    }
}

static bool step(struct decoy_session *session)
{
    static const char extension[] = "posix-rename@openssh.com";
    size_t size = evbuffer_get_length(session->in);
    struct cursor input = cursor_of(buffer_bytes(session->in), size);
    struct request request = {session, session->state, cursor_child(&input, cursor_be32(&input)),
                              .reply_type = STATUS};
    enum packet_type type = cursor_u8(&request.packet);
    uint32_t id = cursor_be32(&request.packet);
    int error = 0;

    if (input.failed)
        return false;
    request.reply = buffer_create();
    buffer_be(request.reply, type == INIT ? 3 : id, 4);
    if (type == INIT) {
        buffer_string(request.reply, extension, strlen(extension));
        buffer_string(request.reply, "1", 1);
        request.reply_type = VERSION;
    } else if ((type >= CLOSE && type <= WRITE) || type == FSTAT || type == FSETSTAT ||
               type == READDIR) {
        error = serve_handle(&request, type);
    } else {
        error = serve_path(&request, type);
    }
    if (request.reply_type == STATUS)
        add_status(request.reply, error);
    evbuffer_prepend(request.reply, &(uint8_t){request.reply_type}, 1);
    buffer_string(session->out, buffer_bytes(request.reply), evbuffer_get_length(request.reply));
    buffer_destroy(request.reply);
    evbuffer_drain(session->in, size - input.left);
    return true;
}

static void finish(struct decoy_session *session)
{
    struct sftp *sftp = session->state;

    for (size_t i = 0; i < LIMIT_SFTP_HANDLES; i++)
        close_handle(sftp, &sftp->handles[i]);
}

const struct stream_decoy sftp_decoy = {
    .name = "ssh", .state_size = sizeof(struct sftp), .step = step, .finish = finish};
