// SPDX-License-Identifier: BSD-3-Clause
// The commands that make, copy, move and remove a sandbox's files, and change their modes.
#include "honeynet/files/account.h"
#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/table.h"
#include "honeynet/shell/language/glob.h"

static bool is_folder(struct process *p, const char *path)
{
    struct file_info info;

    return files_stat(FILES(p), path, &info) == 0 && S_ISDIR(info.mode);
}

static bool recurses(const struct process *p)
{
    return option(p, 'r') || option(p, 'R') || option(p, 'a');
}

// Gives each source its destination, which is in the last operand if that is a folder.
static int for_each_source(struct process *p,
                           void (*act)(struct process *p, const char *from, const char *to))
{
    const char *last = option(p, 't') ? option(p, 't') : p->args[--p->count];
    bool is_inside = !option(p, 'T') && is_folder(p, last);

    if (p->count == 0)
        return bad_usage(p, "missing destination file operand after '%s'", last);
    if (!is_inside && (p->count > 1 || option(p, 't')))
        return complain(p, "target '%s' is not a directory", last);
    for (size_t i = 0; i < p->count; i++) {
        const char *to = is_inside ? path_below(p, last, base_name(p, p->args[i])) : last;

        if (!option(p, 'n') || *p->name == 'l' || files_access(FILES(p), to, F_OK) != 0)
            act(p, p->args[i], to);
    }
    return p->status;
}

struct copying {
    const char *from, *to;
};

static const char *destination(struct walk *walk, const char *path)
{
    const struct copying *copying = walk->context;
    const char *below = path + strlen(copying->from);

    return *below ? path_below(walk->p, copying->to, below + (*below == '/')) : copying->to;
}

static bool copy_one(struct walk *walk, const char *path, const struct file_info *info)
{
    struct process *p = walk->p;
    const char *to = destination(walk, path);
    char *other = scratch(p->shell, FILE_PATH_SIZE);
    struct open_file *from;

    if (S_ISDIR(info->mode) && !recurses(p))
        return !complain(p, "-r not specified; omitting directory '%s'", path);
    if (option(p, 'v'))
        print(p, "'%s' -> '%s'\n", path, to);
    if (S_ISDIR(info->mode))
        return is_folder(p, to) || !failed(p, files_make_folder(FILES(p), to, info->mode | S_IRWXU),
                                           "cannot create directory '%s'", to);
    if (S_ISLNK(info->mode)) {
        files_read_link(FILES(p), path, other);
        failed(p, files_make_link(FILES(p), other, to), "cannot create symbolic link '%s'", to);
    } else if (!(from = open_path(p, path, O_RDONLY))) {
        failed(p, errno, "cannot open '%s' for reading", path);
    } else if (!failed(
                   p,
                   files_open(FILES(p), to, O_WRONLY | O_CREAT | O_TRUNC, info->mode & 0777, other),
                   "cannot create regular file '%s'", to)) {
        copy_stream(p, from, open_opened(p, other));
    }
    return false;
}

static void keep_attributes(struct walk *walk, const char *path, const struct file_info *info)
{
    struct process *p = walk->p;
    const char *to = destination(walk, path);

    if ((option(p, 'p') || option(p, 'a')) && !S_ISLNK(info->mode)) {
        files_set_mode(FILES(p), to, info->mode);
        files_set_time(FILES(p), to, info->time);
        files_set_owner(FILES(p), to, info->uid, info->gid);
    }
}

static void copy(struct process *p, const char *from, const char *to)
{
    char *source = scratch(p->shell, FILE_PATH_SIZE), *target = scratch(p->shell, FILE_PATH_SIZE);
    const char *below =
        files_real_path(FILES(p), from, source) || files_real_path(FILES(p), to, target)
            ? NULL
            : text_after(target, source);

    if (below && !*below)
        complain(p, "'%s' and '%s' are the same file", from, to);
    else if (below && (*below == '/' || !source[1]) && recurses(p))
        complain(p, "cannot copy a directory, '%s', into itself, '%s'", from, to);
    else
        walk_from(&(struct walk){p, copy_one, keep_attributes, &(struct copying){from, to},
                                 "cannot stat ", .follows = !recurses(p)},
                  from);
}

static void move(struct process *p, const char *from, const char *to)
{
    struct file_info info;

    if (!failed(p, files_lstat(FILES(p), from, &info), "cannot stat '%s'", from) &&
        !failed(p, files_rename(FILES(p), from, to), "cannot move '%s' to '%s'", from, to) &&
        option(p, 'v'))
        print(p, "renamed '%s' -> '%s'\n", from, to);
}

static void make_link(struct process *p, const char *from, const char *to)
{
    if (!option(p, 's')) {
        failed(p, EPERM, "failed to create hard link '%s' => '%s'", to, from);
        return;
    }
    if (option(p, 'f'))
        files_unlink(FILES(p), to);
    failed(p, files_make_link(FILES(p), from, to), "failed to create symbolic link '%s'", to);
}

static int run_cp(struct process *p)
{
    return for_each_source(p, text_is(p->name, "cp") ? copy : move);
}

static int run_ln(struct process *p)
{
    if (p->count == 1)
        make_link(p, p->args[0], base_name(p, p->args[0]));
    else if (option(p, 'n') &&
             files_read_link(FILES(p), p->args[1], scratch(p->shell, FILE_PATH_SIZE)) == 0)
        make_link(p, p->args[0], p->args[1]);
    else
        for_each_source(p, make_link);
    return p->status;
}

static bool goes_in(struct walk *walk, const char *path, const struct file_info *info)
{
    (void)path, (void)info;
    return recurses(walk->p);
}

static void remove_one(struct walk *walk, const char *path, const struct file_info *info)
{
    struct process *p = walk->p;
    bool as_folder = S_ISDIR(info->mode) && (recurses(p) || option(p, 'd'));
    int error = (as_folder ? files_remove_folder : files_unlink)(FILES(p), path);

    if ((error != ENOTEMPTY || !p->status) && !failed(p, error, "cannot remove '%s'", path) &&
        option(p, 'v'))
        print(p, "removed %s'%s'\n", as_folder ? "directory " : "", path);
}

static int run_rm(struct process *p)
{
    struct file_info info;

    if (p->count == 0 && !option(p, 'f'))
        return bad_usage(p, "missing operand");
    for (char **path = p->args; *path; path++) {
        if (files_lstat(FILES(p), *path, &info) == ENOENT && option(p, 'f'))
            continue;
        if (recurses(p) && text_among(base_name(p, *path), ". .."))
            complain(p, "refusing to remove '.' or '..' directory: skipping '%s'", *path);
        else if (recurses(p) && text_is(base_name(p, *path), "/") && !option(p, 'N'))
            complain(p, "it is dangerous to operate recursively on '/'\n"
                        "rm: use --no-preserve-root to override this failsafe");
        else
            walk_from(&(struct walk){p, goes_in, remove_one, .complaint = "cannot remove "}, *path);
    }
    return p->status;
}

static int run_mkdir(struct process *p)
{
    mode_t mode = S_IFDIR | 0777;

    if (option(p, 'm') && !mode_apply(option(p, 'm'), 0, &mode))
        return complain(p, "invalid mode '%s'", option(p, 'm'));
    for (char **path = p->args; *path; path++) {
        spend(p->shell, strlen(*path) * size_min(strlen(*path), FILE_PATH_SIZE) / 16);
        if (failed(p,
                   option(p, 'p') ? files_make_folders(FILES(p), *path)
                                  : files_make_folder(FILES(p), *path, 0777),
                   "cannot create directory '%s'", *path))
            continue;
        if (option(p, 'm'))
            files_set_mode(FILES(p), *path, mode);
        if (option(p, 'v'))
            print(p, "mkdir: created directory '%s'\n", *path);
    }
    return p->status;
}

static int run_rmdir(struct process *p)
{
    for (char **path = p->args; *path; path++)
        failed(p, files_remove_folder(FILES(p), *path), "failed to remove '%s'", *path);
    return p->status;
}

static int run_touch(struct process *p)
{
    const char *date = option(p, 'd') ? option(p, 'd') : option(p, 't');
    struct file_info info = {.time = time(NULL)};
    char real[FILE_PATH_SIZE];

    if (date && !time_parse(p, date, &info.time))
        return complain(p, "invalid date format '%s'", date);
    if (option(p, 'r') && failed(p, files_stat(FILES(p), option(p, 'r'), &info),
                                 "failed to get attributes of '%s'", option(p, 'r')))
        return 1;
    for (char **path = p->args; *path; path++) {
        int error = files_set_time(FILES(p), *path, info.time);

        if (error == ENOENT &&
            (error = option(p, 'c')
                         ? 0
                         : files_open(FILES(p), *path, O_WRONLY | O_CREAT, 0666, real)) == 0)
            files_set_time(FILES(p), *path, info.time);
        failed(p, error, "cannot touch '%s'", *path);
    }
    return p->status;
}

static int run_truncate(struct process *p)
{
    char real[FILE_PATH_SIZE];
    uint64_t size;

    if (!option(p, 's'))
        return bad_usage(p, "you must specify either '--size' or '--reference'");
    for (char **path = p->args; *path && count_parse(p, option(p, 's'), "number", &size); path++)
        if (!failed(p, files_open(FILES(p), *path, O_WRONLY | O_CREAT, 0666, real),
                    "cannot open '%s' for writing", *path))
            failed(p, files_truncate(FILES(p), real, size), "failed to truncate '%s'", *path);
    return p->status;
}

static int run_mktemp(struct process *p)
{
    const char *folder = option(p, 'p')                ? option(p, 'p')
                         : p->count && !option(p, 't') ? ""
                                                       : "/tmp";
    char *path = path_below(p, folder, *operands_or(p, "tmp.XXXXXXXXXX")),
         *run = strstr(path, "XXX");
    char real[FILE_PATH_SIZE];
    size_t size = run ? size_min(strspn(run, "X"), 32) : 0;

    if (!run)
        return complain(p, "too few X's in template '%s'", p->args[0]);
    memcpy(run, random_id(ALPHABET_MIXED, real, size), size);
    if (!failed(p,
                option(p, 'd')
                    ? files_make_folder(FILES(p), path, 0700)
                    : files_open(FILES(p), path, O_WRONLY | O_CREAT | O_EXCL, 0600, real),
                "failed to create file via template '%s'", path))
        put_line(p, path);
    return p->status;
}

static bool change_mode(struct walk *walk, const char *path, const struct file_info *info)
{
    struct process *p = walk->p;
    mode_t mode = info->mode;

    spend(p->shell, strlen(walk->context));
    if (!S_ISLNK(mode) && mode_apply(walk->context, FILES(p)->umask, &mode))
        failed(p, files_set_mode(FILES(p), path, mode), "changing permissions of '%s'", path);
    return option(p, 'R');
}

static int run_chmod(struct process *p)
{
    const char *mode = NULL;

    // A mode such as -x looks like an option.
    if (p->count > 0 && mode_apply(p->args[0], 0, &(mode_t){0})) {
        mode = *p->args++;
        p->count--;
    }
    if (!options_parse(p, "Rf", "recursive=R"))
        return 1;
    if (p->count < 2U - !!mode)
        return bad_usage(p, "missing operand");
    if (!mode && !mode_apply(mode = *p->args++, 0, &(mode_t){0}))
        return bad_usage(p, "invalid mode: '%s'", mode);
    for (char **path = p->args; *path; path++)
        walk_from(
            &(struct walk){p, change_mode, NULL, (char *)mode, "cannot access ", .follows = true},
            *path);
    return p->status;
}

static bool change_owner(struct walk *walk, const char *path, const struct file_info *info)
{
    const uint32_t *ids = walk->context;

    if (!S_ISLNK(info->mode))
        failed(walk->p, files_set_owner(FILES(walk->p), path, ids[0], ids[1]),
               "changing ownership of '%s'", path);
    return option(walk->p, 'R');
}

static int run_chown(struct process *p)
{
    char **names =
        words_split(p, format_text(p, "%s%s:", text_is(p->name, "chgrp") ? ":" : "", p->args[0]),
                    ":")
            ->at;
    uint32_t ids[] = {FILE_SAME, FILE_SAME};
    struct account account;
    uint64_t id;

    for (size_t i = 0; i < 2; i++) {
        if (number_parse(names[i], INT32_MAX, &id))
            ids[i] = (uint32_t)id;
        else if (account_look_up(FILES(p), i ? GROUPS_FILE : USERS_FILE, names[i], 0, &account))
            ids[i] = account.uid;
        else if (*names[i])
            return complain(p, "invalid %s: '%s'", i ? "group" : "user", p->args[0]);
    }
    for (char **path = p->args + 1; *path; path++)
        walk_from(&(struct walk){p, change_owner, NULL, ids, "cannot access ", .follows = true},
                  *path);
    return p->status;
}

const struct command change_commands[] = {
    PROGRAM("cp", run_cp, "afnprRt:Tv", "recursive=r archive=a force=f verbose=v", 1),
    PROGRAM("mv", run_cp, "fnt:Tv", "force=f verbose=v", 1),
    PROGRAM("ln", run_ln, "fnsT", "symbolic=s force=f", 1),
    PROGRAM("rm", run_rm, "dfrRv", "recursive=r force=f verbose=v no-preserve-root=N"),
    PROGRAM("mkdir", run_mkdir, "m:pv", "parents=p mode=m:", 1),
    PROGRAM("rmdir", run_rmdir, "", NULL, 1),
    PROGRAM("touch", run_touch, "cmd:r:t:", "date=d: reference=r:", 1),
    PROGRAM("truncate", run_truncate, "s:", "size=s:", 1),
    PROGRAM("mktemp", run_mktemp, "dp:t", "directory=d"),
    PROGRAM("chmod", run_chmod),
    PROGRAM("chown", run_chown, "R", "recursive=R", 2),
    PROGRAM("chgrp", run_chown, "R", "recursive=R", 2),
    {0},
};
