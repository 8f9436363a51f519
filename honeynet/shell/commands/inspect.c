// SPDX-License-Identifier: BSD-3-Clause
// The commands that describe a sandbox's files and paths: stat, du, file, readlink and the like.
#include "honeynet/shell/commands/inspect.h"

#include "honeynet/files/transfer.h"
#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/printf.h"
#include "honeynet/shell/commands/table.h"

static const char *link_target(struct process *p, const char *path)
{
    char *target = scratch(p->shell, FILE_PATH_SIZE);

    return files_read_link(FILES(p), path, target) == 0 ? target : NULL;
}

static const char *file_fact(struct process *p, char letter, const char *path,
                             const struct file_info *info)
{
    static const char numbers[] = "bghisuXYZ";
    const uint64_t values[] = {2 * disk_kilobytes(info),
                               info->gid,
                               info->links,
                               info->inode,
                               info->size,
                               info->uid,
                               (uint64_t)info->time,
                               (uint64_t)info->time,
                               (uint64_t)info->time};

    switch (letter) {
    case 'a':
        return format_text(p, "%o", info->mode & ALLPERMS);
    case 'A':
        return mode_text(info->mode, scratch(p->shell, MODE_TEXT_SIZE));
    case 'F':
        return S_ISDIR(info->mode)   ? "directory"
               : S_ISLNK(info->mode) ? "symbolic link"
               : S_ISCHR(info->mode) ? "character special file"
               : info->size          ? "regular file"
                                     : "regular empty file";
    case 'U':
        return user_name(p, info->uid);
    case 'G':
        return group_name(p, info->gid);
    case 'n':
        return path;
    case 'N':
        return S_ISLNK(info->mode) && link_target(p, path)
                   ? format_text(p, "%s -> %s", path, link_target(p, path))
                   : path;
    case 'x':
    case 'y':
    case 'z':
        return time_format(p, info->time, "%F %T.000000000 +0000");
    case '/':
        return base_name(p, path);
    case '<':
        return folder_name(p, path);
    default:
        return letter && strchr(numbers, letter)
                   ? format_text(p, "%llu",
                                 (unsigned long long)values[strchr(numbers, letter) - numbers])
                   : NULL;
    }
}

void print_file_format(struct process *p, const char *format, const char *path,
                       const struct file_info *info, const char *letters)
{
    struct string *plain = string_new(p), *out = string_new(p);
    struct words *values = words_new(p);

    for (; *format; format++) {
        size_t width = strspn(format + 1, "-0123456789");
        const char *pair = letters, *value;

        if (*format != '%' || format[1] == '%') {
            string_add(plain, format, 1 + (*format == '%'));
            format += *format == '%';
            continue;
        }
        string_print(plain, "%.*ss", (int)width + 1, format);
        format += width + 1;
        while (pair && *pair && *pair != *format)
            pair += 2;
        if (!(value = file_fact(p, !pair ? *format : *pair ? pair[1] : '\0', path, info))) {
            complain(p, "'%%%.1s': invalid directive", format);
            return;
        }
        words_add(values, value);
    }
    printf_format(p, out, plain->bytes, values->at, false);
    put(p, out->bytes, out->size);
}

static int run_stat(struct process *p)
{
    struct file_info info;

    for (char **path = p->args; *path; path++) {
        if (failed(p, (option(p, 'L') ? files_stat : files_lstat)(FILES(p), *path, &info),
                   "cannot statx '%s'", *path))
            continue;
        print_file_format(
            p,
            option(p, 'P') ? option(p, 'P')
            : option(p, 'c')
                ? format_text(p, "%s\n", text_replace(p, option(p, 'c'), "\\", "\\\\"))
                : format_text(p,
                              "  File: %%N\n  Size: %%-10s\tBlocks: %%-10b IO Block: 4096   %%F\n"
                              "Device: 259,1\tInode: %%-11i Links: %%h\n"
                              "Access: (%04o/%%A)  Uid: (%%5u/%%8U)   Gid: (%%5g/%%8G)\n"
                              "Access: %%x\nModify: %%y\nChange: %%z\n Birth: -\n",
                              info.mode & ALLPERMS),
            *path, &info, NULL);
    }
    return p->status;
}

static void print_usage(struct process *p, uint64_t bytes, const char *path)
{
    print(p, "%s\t%s\n",
          option(p, 'h')
              ? size_text(p, bytes)
              : format_text(p, "%llu",
                            (unsigned long long)(option(p, 'b')   ? bytes
                                                 : option(p, 'm') ? (bytes + 1048575) >> 20
                                                                  : bytes >> 10)),
          path);
}

struct usage {
    uint64_t depth_shown;
    uint64_t bytes[LIMIT_SHELL_DEPTH + 2]; // the total, and then by depth
};

static bool begin_usage(struct walk *walk, const char *path, const struct file_info *info)
{
    struct usage *usage = walk->context;

    (void)path;
    usage->bytes[walk->depth + 1] = option(walk->p, 'b') ? info->size : 1024 * disk_kilobytes(info);
    return true;
}

static void end_usage(struct walk *walk, const char *path, const struct file_info *info)
{
    struct usage *usage = walk->context;

    usage->bytes[walk->depth] += usage->bytes[walk->depth + 1];
    if (walk->depth <= usage->depth_shown &&
        (walk->depth == 0 || S_ISDIR(info->mode) || option(walk->p, 'a')))
        print_usage(walk->p, usage->bytes[walk->depth + 1], path);
}

static int run_du(struct process *p)
{
    struct usage *usage = scratch(p->shell, sizeof(*usage));

    usage->depth_shown = option(p, 's') ? 0 : UINT32_MAX;
    if (option(p, 'd') && !count_parse(p, option(p, 'd'), "maximum depth", &usage->depth_shown))
        return 1;
    for (char **path = operands_or(p, "."); *path; path++)
        walk_from(&(struct walk){p, begin_usage, end_usage, usage, .complaint = "cannot access "},
                  *path);
    if (option(p, 'c'))
        print_usage(p, usage->bytes[0], "total");
    return p->status;
}

static const char *file_kind(struct process *p, const char *path)
{
    struct string *head = string_new(p);
    struct file_info info;
    int error = files_lstat(FILES(p), path, &info);

    if (error)
        return format_text(p, "cannot open `%s' (%s)", path, strerror(error));
    if (S_ISLNK(info.mode) && link_target(p, path))
        return format_text(p, "symbolic link to %s", link_target(p, path));
    if (!S_ISREG(info.mode) || info.size == 0)
        return S_ISDIR(info.mode)   ? "directory"
               : S_ISREG(info.mode) ? "empty"
                                    : "character special";
    if (!read_some(p, open_path(p, path, O_RDONLY), head, CHUNK, NO_DELIMITER))
        return "regular file, no read permission";
    return text_after(head->bytes, "\177ELF") ? "ELF 64-bit LSB pie executable, x86-64, version 1 "
                                                "(SYSV), dynamically linked, stripped"
           : text_after(head->bytes, "\x1f\x8b") ? "gzip compressed data, from Unix"
           : strlen(head->bytes) < head->size    ? "data"
           : text_after(head->bytes, "#!")       ? "POSIX shell script, ASCII text executable"
                                                 : "ASCII text";
}

static int run_file(struct process *p)
{
    for (char **path = p->args; *path; path++)
        print(p, "%s%s%s\n", option(p, 'b') ? "" : *path, option(p, 'b') ? "" : ": ",
              file_kind(p, *path));
    return 0;
}

static int run_readlink(struct process *p)
{
    bool is_realpath = text_is(p->name, "realpath");
    char real[FILE_PATH_SIZE];

    for (char **path = p->args; *path; path++) {
        int error = option(p, 'e') ? files_access(FILES(p), *path, F_OK) : 0;

        if (!error)
            error = (is_realpath || *p->options->order ? files_real_path
                                                       : files_read_link)(FILES(p), *path, real);
        if (!error)
            put_line(p, real);
        else
            p->status = !is_realpath || failed(p, error, "%s", *path);
    }
    return p->status;
}

static int run_basename(struct process *p)
{
    bool takes_many = *p->options->order;
    const char *suffix = takes_many ? option(p, 's') : p->args[1];

    for (size_t i = 0; i < (takes_many ? p->count : 1); i++) {
        char *name = base_name(p, p->args[i]);

        if (suffix && text_ends(name, suffix) && !text_is(name, suffix))
            name[strlen(name) - strlen(suffix)] = '\0';
        put_line(p, name);
    }
    return 0;
}

static int run_dirname(struct process *p)
{
    for (char **path = p->args; *path; path++)
        put_line(p, folder_name(p, *path));
    return 0;
}

const struct command inspect_commands[] = {
    PROGRAM("stat", run_stat, "Lc:", "dereference=L format=c: printf=P:", 1),
    PROGRAM("du", run_du, "abcd:hkmsx", "max-depth=d: summarize=s human-readable=h"),
    PROGRAM("file", run_file, "b", NULL, 1),
    PROGRAM("readlink", run_readlink, "ef", NULL, 1),
    PROGRAM("realpath", run_readlink, "e", NULL, 1),
    PROGRAM("basename", run_basename, "+as:", NULL, 1),
    PROGRAM("dirname", run_dirname, "", NULL, 1),
    {0},
};
