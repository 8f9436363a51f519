// SPDX-License-Identifier: BSD-3-Clause
// tar and gzip, for a sandbox's archives. libarchive sees only the tar format, in memory, and zlib
// works in slices, so both stay within the budget.
#include <archive.h>
#include <archive_entry.h>
#define ZLIB_CONST
#include <zlib.h>

#include "honeynet/files/transfer.h"
#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/table.h"
#include "honeynet/shell/language/glob.h"

enum {
    GZIP_WINDOW = 31,
};

struct tar {
    struct process *p;
    struct archive *archive;
    struct archive_entry *entry; // when writing
    struct evbuffer *written;
    struct string *bytes;
    struct open_file *listing; // for -v
    bool has_warned;
};

static void *allocate(void *pool, unsigned count, unsigned size)
{
    return pool_alloc(pool, (size_t)count * size);
}

static void release(void *pool, void *memory)
{
    pool_free(((struct pool *)pool)->shell, memory);
}

// NULL if what is to be unpacked is not in gzip's format.
static struct string *gzip(struct process *p, const struct string *in, bool unpacks)
{
    z_stream stream = {.next_in = (const Bytef *)in->bytes,
                       .zalloc = allocate,
                       .zfree = release,
                       .opaque = pool_new(p->shell)};
    struct string *out = string_new(p);
    int result = unpacks ? inflateInit2(&stream, GZIP_WINDOW)
                         : deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, 8,
                                        Z_DEFAULT_STRATEGY);

    while (result == Z_OK) {
        size_t left = in->size - stream.total_in;

        stream.avail_in = (uInt)size_min(left, CHUNK);
        stream.next_out = (Bytef *)string_reserve(out, stream.avail_out = CHUNK);
        result = unpacks ? inflate(&stream, Z_NO_FLUSH)
                         : deflate(&stream, left <= CHUNK ? Z_FINISH : Z_NO_FLUSH);
        string_cut(out, stream.total_out);
        spend(p->shell, CHUNK / 8);
    }
    pool_clear(stream.opaque);
    return result == Z_STREAM_END ? out : NULL;
}

static void gzip_file(struct process *p, const char *path, bool unpacks)
{
    struct open_file *file = open_input(p, path);
    bool replaces = !option(p, 'c') && *p->name != 'z' && !text_is(path, "-");
    struct string *out = file ? gzip(p, read_all(p, file), unpacks) : NULL;
    const char *new_path = !unpacks                 ? format_text(p, "%s.gz", path)
                           : text_ends(path, ".gz") ? copy_bytes(p, path, strlen(path) - 3)
                                                    : NULL;

    if (file && !out)
        complain(p, "%s: not in gzip format", text_is(path, "-") ? "stdin" : path);
    else if (out && !replaces)
        put(p, out->bytes, out->size);
    else if (out && !new_path)
        complain(p, "%s: unknown suffix -- ignored", path);
    else if (out &&
             !failed(p, files_put(FILES(p), new_path, 0666, out->bytes, out->size), "%s",
                     new_path) &&
             !option(p, 'k'))
        files_unlink(FILES(p), path);
}

static int run_gzip(struct process *p)
{
    for (char **path = operands_or(p, "-"); *path; path++) {
        uint64_t mark = scratch_mark(p->shell);

        gzip_file(p, *path, option(p, 'd') || !text_is(p->name, "gzip"));
        scratch_release(p->shell, mark);
    }
    return p->status;
}

static void free_tar(void *memory)
{
    struct tar *tar = memory;

    if (tar->entry)
        archive_write_fail(tar->archive);
    archive_free(tar->archive);
    archive_entry_free(tar->entry);
    buffer_destroy(tar->written);
}

// A task may not pause inside libarchive, so what that writes waits here for collect().
static la_ssize_t keep_written(struct archive *archive, void *buffer, const void *bytes,
                               size_t size)
{
    (void)archive;
    evbuffer_add(buffer, bytes, size);
    return (la_ssize_t)size;
}

static void collect(struct tar *tar)
{
    string_add(tar->bytes, buffer_bytes(tar->written), evbuffer_get_length(tar->written));
    evbuffer_drain(tar->written, SIZE_MAX);
}

static bool is_excluded(struct process *p, const char *path)
{
    for (size_t i = 0; p->options->order[i]; i++)
        if (p->options->order[i] == 'X' &&
            (glob_matches(p, p->options->values[i], path, 0) ||
             glob_matches(p, p->options->values[i], base_name(p, path), 0)))
            return true;
    return false;
}

static bool pack(struct walk *walk, const char *path, const struct file_info *info)
{
    struct tar *tar = walk->context;
    struct process *p = walk->p;
    const char *name = S_ISDIR(info->mode) ? path_below(p, path, "") : path;
    struct open_file *file = NULL;
    char *target = scratch(p->shell, FILE_PATH_SIZE);
    struct string *bytes;

    if (is_excluded(p, path) || S_ISCHR(info->mode))
        return false;
    if (S_ISREG(info->mode) && !(file = open_path(p, path, O_RDONLY)))
        return !failed(p, errno, "%s: Cannot open", path);
    if (*name == '/' && !tar->has_warned)
        print_stderr(p, "tar: Removing leading `/' from member names\n");
    tar->has_warned |= *name == '/';
    if (option(p, 'v'))
        write_to(p, tar->listing, format_text(p, "%s\n", name), strlen(name) + 1);
    bytes = read_all(p, file);
    name += strspn(name, "/");
    archive_entry_clear(tar->entry);
    archive_entry_set_pathname(tar->entry, *name ? name : "./");
    archive_entry_set_mode(tar->entry, info->mode);
    archive_entry_set_size(tar->entry, (la_int64_t)bytes->size);
    archive_entry_set_mtime(tar->entry, info->time, 0);
    archive_entry_set_uid(tar->entry, info->uid);
    archive_entry_set_gid(tar->entry, info->gid);
    archive_entry_set_uname(tar->entry, user_name(p, info->uid));
    archive_entry_set_gname(tar->entry, group_name(p, info->gid));
    if (files_read_link(FILES(p), path, target) == 0)
        archive_entry_set_symlink(tar->entry, target);
    if (archive_write_header(tar->archive, tar->entry) < ARCHIVE_WARN ||
        archive_write_data(tar->archive, bytes->bytes, bytes->size) < 0)
        complain(p, "%s: Cannot write", path);
    collect(tar);
    return true;
}

static void create(struct tar *tar, struct open_file *out)
{
    struct process *p = tar->p;

    tar->bytes = string_new(p);
    tar->listing = p->fd[out == p->fd[1] ? 2 : 1];
    INVARIANT((tar->archive = archive_write_new()) && (tar->entry = archive_entry_new()));
    archive_write_set_format_gnutar(tar->archive);
    archive_write_open(tar->archive, tar->written = buffer_create(), NULL, keep_written, NULL);
    for (char **path = p->args; *path; path++)
        if (!failed(p, files_lstat(FILES(p), *path, &(struct file_info){0}), "%s: Cannot stat",
                    *path))
            walk_from(&(struct walk){p, pack, .context = tar}, *path);
    archive_write_close(tar->archive);
    collect(tar);
    if (option(p, 'z'))
        tar->bytes = gzip(p, tar->bytes, false);
    write_to(p, out, tar->bytes->bytes, tar->bytes->size);
}

static void list_entry(struct process *p, struct archive_entry *entry, const char *name)
{
    const char *user = archive_entry_uname(entry), *group = archive_entry_gname(entry),
               *target = archive_entry_symlink(entry);
    const char *owner = format_text(p, "%s/%s", user ? user : "0", group ? group : "0");
    char mode[MODE_TEXT_SIZE];

    if (option(p, 't') && option(p, 'v'))
        print(p, "%s %s %*lld %s %s%s%s\n", mode_text(archive_entry_mode(entry), mode), owner,
              18 - (int)size_min(strlen(owner), 18), (long long)archive_entry_size(entry),
              time_format(p, archive_entry_mtime(entry), "%F %R"), name, target ? " -> " : "",
              target ? target : "");
    else if (option(p, 't') || option(p, 'v'))
        put_line(p, name);
}

static void unpack(struct tar *tar, struct archive_entry *entry, const char *name)
{
    struct process *p = tar->p;
    mode_t mode = archive_entry_mode(entry);
    char *bytes = scratch(p->shell, CHUNK), *real = scratch(p->shell, FILE_PATH_SIZE);
    struct open_file *out = p->fd[1];

    if (!option(p, 'O')) {
        int error = files_make_folders(FILES(p), S_ISDIR(mode) ? name : folder_name(p, name));

        spend(p->shell, strlen(name) * size_min(strlen(name), FILE_PATH_SIZE) / 16);
        if (!error && !S_ISDIR(mode)) {
            files_unlink(FILES(p), name);
            error = archive_entry_symlink(entry)
                        ? files_make_link(FILES(p), archive_entry_symlink(entry), name)
                    : S_ISREG(mode) ? files_open(FILES(p), name, O_WRONLY | O_CREAT | O_TRUNC,
                                                 mode & 0777, real)
                                    : EPERM;
        }
        if (failed(p, error, "%s: Cannot open", name))
            return;
        out = open_opened(p, real);
    }
    for (la_ssize_t size; (size = archive_read_data(tar->archive, bytes, CHUNK)) > 0;)
        write_to(p, out, bytes, (size_t)size);
    if (!option(p, 'O'))
        files_set_time(FILES(p), name, archive_entry_mtime(entry));
}

static bool is_wanted(struct process *p, const char *name)
{
    for (char **member = p->args; *member; member++)
        if (text_is(name, *member) || text_after(name, path_below(p, *member, "")))
            return true;
    return p->count == 0;
}

static void read_archive(struct tar *tar, struct open_file *in)
{
    struct process *p = tar->p;
    struct archive_entry *entry;
    bool has_found = p->count == 0;
    int result = ARCHIVE_FATAL;

    tar->bytes = read_all(p, in);
    if (option(p, 'z') || text_after(tar->bytes->bytes, "\x1f\x8b"))
        tar->bytes = gzip(p, tar->bytes, true);
    INVARIANT((tar->archive = archive_read_new()));
    archive_read_support_format_tar(tar->archive);
    if (tar->bytes &&
        archive_read_open_memory(tar->archive, tar->bytes->bytes, tar->bytes->size) == ARCHIVE_OK) {
        while ((result = archive_read_next_header(tar->archive, &entry)) == ARCHIVE_OK ||
               result == ARCHIVE_WARN) {
            uint64_t mark = scratch_mark(p->shell);
            const char *name =
                copy_text(p, archive_entry_pathname(entry) ? archive_entry_pathname(entry) : "");

            if (is_wanted(p, name) && !is_excluded(p, name)) {
                has_found = true;
                list_entry(p, entry, name);
                if (option(p, 'x'))
                    unpack(tar, entry, name + strspn(name, "/"));
            }
            scratch_release(p->shell, mark);
        }
    }
    if (result != ARCHIVE_EOF)
        complain(p, "This does not look like a tar archive");
    else if (!has_found)
        complain(p, "%s: Not found in archive", p->args[0]);
}

static int run_tar(struct process *p)
{
    struct tar *tar = defer(p->shell, sizeof(*tar), free_tar);
    struct words *words = words_new(p);
    const char *path;
    struct open_file *file;

    // In the old style, the first word has the letters and their arguments follow in order.
    if (p->count > 0 && **p->args != '-') {
        for (const char *letter = *p->args++; *letter; letter++) {
            words_add(words, format_text(p, "-%c", *letter));
            if (strchr("fC", *letter) && *p->args)
                words_add(words, *p->args++);
        }
    }
    words_add_all(words, p->args);
    p->args = words->at;
    p->count = words->count;
    if (!options_parse(p, "ctxvzpOf:C:",
                       "create=c list=t extract=x verbose=v gzip=z file=f: directory=C: exclude=X: "
                       "no-same-owner=p"))
        return 64;
    if (!!option(p, 'c') + !!option(p, 't') + !!option(p, 'x') != 1)
        return 1 +
               bad_usage(
                   p,
                   "You must specify one of the '-Acdtrux', '--delete' or '--test-label' options");
    if (option(p, 'c') && p->count == 0)
        return 1 + bad_usage(p, "Cowardly refusing to create an empty archive");
    path = option(p, 'f') && !text_is(option(p, 'f'), "-") ? option(p, 'f')
           : option(p, 'c')                                ? "/dev/stdout"
                                                           : "/dev/stdin";
    file = open_path(p, path, option(p, 'c') ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY);
    if (!failed(p, file ? 0 : errno, "%s: Cannot open", path))
        scope_fork(p, true);
    if (p->status || (option(p, 'C') && failed(p, files_change_folder(FILES(p), option(p, 'C')),
                                               "%s: Cannot open", option(p, 'C'))))
        return 1 + complain(p, "Error is not recoverable: exiting now");
    tar->p = p;
    (option(p, 'c') ? create : read_archive)(tar, file);
    return p->status ? 1 + complain(p, "Exiting with failure status due to previous errors") : 0;
}

#define GZIP_OPTIONS "cdfknq123456789", "stdout=c decompress=d keep=k"

const struct command tar_commands[] = {
    PROGRAM("tar", run_tar),
    PROGRAM("gzip", run_gzip, GZIP_OPTIONS),
    PROGRAM("gunzip", run_gzip, GZIP_OPTIONS),
    PROGRAM("zcat", run_gzip, GZIP_OPTIONS),
    {0},
};
