// SPDX-License-Identifier: BSD-3-Clause
// Whoever sent a policy chose the files that it names, so each is opened through the caller, must
// be a regular file, and is never quoted in a message.
#include "policy/load/asset_reader.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/pathname.h"
#include "base/text.h"
#include "policy/model.h"

enum {
    OPEN_FLAGS = O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, // a FIFO must not hang control
};

bool asset_refuse(struct asset_reader *reader, const char *name, const char *cause)
{
    return fail(reader->error, "%s:%u: %s: %s", REL(reader->policy->origin), reader->line, name,
                cause);
}

void asset_refuse_as(struct asset_reader *reader, const struct error *cause)
{
    fail(reader->error, "%s:%u: %s", REL(reader->policy->origin), reader->line, cause->text);
}

int asset_open(struct asset_reader *reader, const char *name, int flags)
{
    struct error cause;
    int fd = -1;

    if (++reader->files > LIMIT_ASSET_FILES) {
        fail(&cause, "the policy names more than %d files", LIMIT_ASSET_FILES);
    } else if (name[0] != '/' && !reader->folder) {
        fail(&cause, "%s must be an absolute path, since the policy came from no file", name);
    } else {
        char *path = name[0] == '/' ? must_strdup(name) : path_join(reader->folder, name);

        fd = reader->open_file(reader->context, path, OPEN_FLAGS | flags, &cause);
        free(path);
    }
    if (fd < 0)
        asset_refuse_as(reader, &cause);
    return fd;
}

char *asset_read(struct asset_reader *reader, const char *name, int flags, size_t most,
                 size_t *size)
{
    int fd = asset_open(reader, name, flags);
    struct error cause = {"not a regular file"};
    struct stat status;
    char *bytes = NULL;

    if (fd < 0)
        return NULL;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) {
        if ((uint64_t)status.st_size > LIMIT_ASSET_BYTES - reader->bytes)
            fail(&cause, "the policy's files hold more than %d bytes in all", LIMIT_ASSET_BYTES);
        else
            bytes = fd_read(fd, size_min(most, LIMIT_ASSET_BYTES - reader->bytes), size, &cause);
    }
    close(fd);
    if (bytes)
        reader->bytes += *size;
    else
        asset_refuse(reader, name, cause.text);
    return bytes;
}

json_t *asset_copy(struct asset_reader *reader, const char *name, int flags)
{
    size_t size;
    char *bytes = asset_read(reader, name, flags, LIMIT_ASSET_BYTES, &size);

    if (!bytes)
        return NULL;

    json_t *place = json_pack("[II]", (json_int_t)ftell(reader->decoys_file), (json_int_t)size);

    INVARIANT(fwrite(bytes, 1, size, reader->decoys_file) == size);
    free(bytes);
    return place;
}

// A link could lead out of the folder, and hand the sandbox a file that nobody meant it to see.
// NOLINTNEXTLINE(misc-no-recursion): LIMIT_POLICY_DEPTH bounds it
static bool walk(struct asset_reader *reader, const char *name, size_t root_size, unsigned depth,
                 asset_visit_fn *visit, void *context)
{
    if (depth > LIMIT_POLICY_DEPTH)
        return asset_refuse(reader, name, "folders nest too deeply");

    int fd = asset_open(reader, name, O_DIRECTORY | (depth > 0 ? O_NOFOLLOW : 0));

    if (fd < 0)
        return false;

    DIR *folder = fdopendir(fd);
    bool ok = true;

    if (!folder) {
        close(fd);
        return asset_refuse(reader, name, "not a folder");
    }
    for (const struct dirent *item; ok && (item = readdir(folder));) {
        struct stat status;

        if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0)
            continue;

        char *child = must_format("%s/%s", name, item->d_name);

        if (fstatat(fd, item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 || S_ISLNK(status.st_mode))
            ok = asset_refuse(reader, child,
                              "the folder may hold plain files and folders, and no links");
        else if (S_ISDIR(status.st_mode))
            ok = walk(reader, child, root_size, depth + 1, visit, context);
        else
            ok = visit(reader, child, child + root_size, context);
        free(child);
    }
    closedir(folder);
    return ok;
}

bool asset_walk(struct asset_reader *reader, const char *folder, asset_visit_fn *visit,
                void *context)
{
    return walk(reader, folder, strlen(folder), 0, visit, context);
}
