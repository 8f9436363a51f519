// SPDX-License-Identifier: BSD-3-Clause
// The far end of scp's old protocol (`scp -O`), which reads a sandbox's lines and files.
#include <stdlib.h>

#include "honeynet/files/transfer.h"
#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/table.h"
#include "honeynet/shell/language/glob.h"

struct arrival {
    struct decoy_flow *flow;
    const char *user, *path;
    struct upload *upload;
};

static bool refused(struct process *p, int error, const char *path)
{
    if (error)
        print(p, "\1scp: %s: %s\n", path, strerror(error));
    p->status |= error != 0;
    return error != 0;
}

static bool is_acknowledged(struct process *p)
{
    struct string *reply = string_new(p);

    if (read_some(p, p->fd[0], reply, 1, NO_DELIMITER) && !*reply->bytes)
        return true;
    read_line(p, p->fd[0], reply, '\n');
    p->status = 1;
    return false;
}

// The pool calls this, so a file is recorded even if only a part of it came.
static void record_arrival(void *memory)
{
    struct arrival *arrival = memory;

    transfer_log_upload(arrival->flow, arrival->user, arrival->upload, arrival->path);
    upload_free(arrival->upload);
}

static void receive_file(struct process *p, const char *path, mode_t mode, uint64_t size)
{
    char *real = scratch(p->shell, FILE_PATH_SIZE);
    struct string *chunk = string_new(p);
    struct arrival *arrival;
    int error = 0;

    if (refused(p, files_open(FILES(p), path, O_WRONLY | O_CREAT | O_TRUNC, mode, real), path))
        return;
    path = copy_text(p, FILES(p)->user.name);
    arrival = defer(p->shell, sizeof(*arrival), record_arrival);
    *arrival = (struct arrival){p->shell->flow, path, real, upload_new(p->shell->flow->sandbox)};
    put(p, "", 1);
    for (; read_some(p, p->fd[0], chunk, size, NO_DELIMITER); string_cut(chunk, 0)) {
        upload_add(arrival->upload, chunk->bytes, chunk->size);
        error = error ? error : files_write(FILES(p), real, FILE_END, chunk->bytes, chunk->size);
        size -= chunk->size;
    }
    if (is_acknowledged(p) && !refused(p, error, real))
        put(p, "", 1);
}

// Takes what goes to one path, up to the end of its folder.
static void receive(struct process *p, const char *target)
{
    struct string *line = string_new(p);
    struct file_info info;

    descend(p);
    put(p, "", 1);
    while (read_line(p, p->fd[0], line, '\n') && *line->bytes != 'E') {
        uint64_t mark = scratch_mark(p->shell), size;
        char *name, kind = *line->bytes;
        mode_t mode = (chomp(line), strtoul(line->bytes + !!line->size, &name, 8) & 0777);
        const char *path = target;

        size = strtoull(name, &name, 10);
        if (files_stat(FILES(p), target, &info) == 0 && S_ISDIR(info.mode))
            path = path_below(p, target, name + (*name == ' '));
        if (kind == 'C')
            receive_file(p, path, mode, size);
        else if (kind == 'T')
            put(p, "", 1);
        else if (kind == 'D' && !refused(p, files_make_folders(FILES(p), path), path))
            receive(p, path);
        scratch_release(p->shell, mark);
    }
    put(p, "", *line->bytes == 'E');
    ascend(p);
}

static bool send_one(struct walk *walk, const char *path, const struct file_info *info)
{
    struct process *p = walk->p;
    struct open_file *file = S_ISREG(info->mode) ? open_path(p, path, O_RDONLY) : NULL;
    struct string *bytes;

    if (refused(p,
                file                                    ? 0
                : S_ISREG(info->mode)                   ? errno
                : S_ISDIR(info->mode) && option(p, 'r') ? 0
                                                        : EINVAL,
                path))
        return false;
    bytes = read_all(p, file);
    print(p, "%c%04o %zu %s\n", file ? 'C' : 'D', info->mode & ALLPERMS, bytes->size,
          base_name(p, path));
    if (is_acknowledged(p) && file) {
        put(p, bytes->bytes, bytes->size + 1);
        is_acknowledged(p);
    }
    return true;
}

static void end_folder(struct walk *walk, const char *path, const struct file_info *info)
{
    (void)path;
    if (S_ISDIR(info->mode) && option(walk->p, 'r')) {
        put_line(walk->p, "E");
        is_acknowledged(walk->p);
    }
}

static int run_scp(struct process *p)
{
    struct line_record *line = p->shell->line;

    if (!option(p, 't') && !option(p, 'f')) {
        char *host = p->args[strchr(p->args[0], ':') ? 0 : p->count - 1];

        program_run(p, (char *[]){(char *)"ssh", copy_bytes(p, host, strcspn(host, ":")), NULL});
        return 254 + complain(p, "Connection closed");
    }
    // Each file is recorded by itself, and the protocol around them is no upload.
    if (line) {
        upload_free(line->input);
        line->input = NULL;
    }
    if (option(p, 't'))
        receive(p, p->args[0]);
    else if (is_acknowledged(p))
        for (char **path = p->args; *path; path++)
            if (!refused(p, files_access(FILES(p), *path, F_OK), *path))
                walk_from(&(struct walk){p, send_one, end_folder, .follows = true}, *path);
    return p->status;
}

const struct command scp_commands[] = {PROGRAM("scp", run_scp, "dfpqrtvCOP:i:o:", NULL, 1), {0}};
