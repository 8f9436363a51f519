// SPDX-License-Identifier: BSD-3-Clause
// find. A sandbox's expression is parsed into a tree, which is tried on each file.
#include <fnmatch.h>
#include <stdlib.h>

#include "honeynet/files/account.h"
#include "honeynet/shell/commands/inspect.h"
#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/table.h"
#include "honeynet/shell/language/regex.h"

#define WITH_ARGUMENT                                                                          \
    "-name -iname -path -ipath -wholename -regex -type -user -group -perm -size -mtime -mmin " \
    "-newer -maxdepth -mindepth -printf"
#define WITHOUT_ARGUMENT                                                                           \
    "-print -print0 -ls -delete -prune -quit -empty -readable -writable -executable -true -false " \
    "-xdev -mount -depth"

struct test {
    const char *name, *argument; // "," for all of `first` and those after it, and "-o" for any
    struct test *first, *next;
    uint64_t number, unit;
    struct regex *regex;
    struct words *command;
    struct string *batch; // for -exec +: paths, each terminated
    struct test *next_batch;
};

struct search {
    struct process *p;
    char **at;
    struct test *root, *batches;
    uint64_t least_depth, most_depth;
    bool has_action, is_depth_first, is_pruned, has_quit;
};

static struct test *parse_any(struct search *search);

static bool take(struct search *search, const char *words)
{
    bool is_there = *search->at && text_among(*search->at, words);

    search->at += is_there;
    return is_there;
}

static struct test *new_test(struct search *search, const char *name)
{
    struct test *test = scratch(search->p->shell, sizeof(*test));

    test->name = name;
    return test;
}

static bool read_argument(struct search *search, struct test *test)
{
    static const char units[] = "cbkMG";
    static const uint64_t unit_sizes[] = {1, 512, 1 << 10, 1 << 20, 1 << 30};
    const char *name = test->name, *text = test->argument,
               *digits = text + (*text && strchr("+-/", *text));
    struct process *p = search->p;
    struct account account = {0};
    struct file_info info;
    mode_t mode = 0;
    char *end;

    test->number = strtoull(digits, &end, 10);
    if (text_is(name, "-size")) {
        test->unit = *end && strchr(units, *end) ? unit_sizes[strchr(units, *end++) - units] : 512;
    } else if (text_among(name, "-mtime -mmin")) {
        test->unit = text_is(name, "-mmin") ? 60 : 86400;
    } else if (text_among(name, "-maxdepth -mindepth")) {
        *(text_is(name, "-maxdepth") ? &search->most_depth : &search->least_depth) = test->number;
    } else if (text_among(name, "-user -group")) {
        if (account_look_up(FILES(p), name[1] == 'u' ? USERS_FILE : GROUPS_FILE, text, 0, &account))
            test->number = account.uid;
        return *account.name || !*end;
    } else if (text_is(name, "-perm")) {
        test->number = mode_apply(digits, 0, &mode) ? mode : UINT64_MAX;
        return test->number != UINT64_MAX;
    } else if (text_is(name, "-newer")) {
        test->number =
            failed(p, files_stat(FILES(p), text, &info), "'%s'", text) ? 0 : (uint64_t)info.time;
        return true;
    } else {
        test->regex = text_is(name, "-regex") ? regex_new(p, text, REGEX_LINE) : NULL;
        return !text_is(name, "-type") || (*text && !text[strspn(text, "fdlcbps,")]);
    }
    return end != digits && !*end;
}

static void read_command(struct search *search, struct test *test)
{
    test->command = words_new(search->p);
    while (*search->at && !text_is(*search->at, ";") &&
           !(text_is(*search->at, "{}") && search->at[1] && text_is(search->at[1], "+")))
        words_add(test->command, *search->at++);
    if (test->command->count == 0 || !*search->at) {
        complain(search->p, "missing argument to `-exec'");
    } else if (!take(search, ";")) {
        search->at += 2;
        test->batch = string_new(search->p);
        test->next_batch = search->batches;
        search->batches = test;
    }
}

static struct test *parse_one(struct search *search)
{
    struct process *p = search->p;
    struct test *test = new_test(search, *search->at ? *search->at++ : "");

    descend(p);
    search->has_action |= text_among(test->name, "-print -print0 -printf -ls -delete -exec");
    search->is_depth_first |= text_among(test->name, "-delete -depth");
    if (text_among(test->name, "! -not")) {
        test->first = parse_one(search);
    } else if (text_is(test->name, "(")) {
        test = parse_any(search);
        if (!take(search, ")") && !p->status)
            complain(
                p,
                "invalid expression; I was expecting to find a ')' somewhere but did not see one.");
    } else if (text_is(test->name, "-exec")) {
        read_command(search, test);
    } else if (!text_among(test->name, WITH_ARGUMENT)) {
        if (!text_among(test->name, WITHOUT_ARGUMENT))
            complain(p,
                     *test->name == '-' ? "unknown predicate `%s'"
                                        : "paths must precede expression: `%s'",
                     test->name);
    } else if (!*search->at) {
        complain(p, "missing argument to `%s'", test->name);
    } else if (test->argument = *search->at++, !read_argument(search, test)) {
        complain(p, "invalid argument `%s' to `%s'", test->argument, test->name);
    }
    ascend(p);
    return test;
}

static struct test *parse_any(struct search *search)
{
    struct test *any = new_test(search, "-o"), **choice = &any->first;

    do {
        struct test **last = &(*choice = new_test(search, ","))->first;

        for (; *search->at && !text_among(*search->at, "-o -or )") && !search->p->status;
             last = &(*last)->next) {
            take(search, "-a -and");
            *last = parse_one(search);
        }
        choice = &(*choice)->next;
    } while (take(search, "-o -or"));
    return any;
}

static bool compares(const struct test *test, uint64_t value)
{
    return *test->argument == '+'   ? value > test->number
           : *test->argument == '-' ? value < test->number
                                    : value == test->number;
}

static bool act(struct search *search, const struct test *test, const char *path,
                const struct file_info *info)
{
    struct process *p = search->p;
    const char *name = test->name;
    struct words *words = words_new(p);

    if (test->batch)
        string_add(test->batch, path, strlen(path) + 1);
    else if (test->command) {
        for (char **word = test->command->at; *word; word++)
            words_add(words, text_replace(p, *word, "{}", path));
        return program_run(p, words->at) == 0;
    } else if (text_among(name, "-print -print0"))
        put(p, format_text(p, "%s%s", path, name[6] ? "" : "\n"), strlen(path) + 1);
    else if (text_is(name, "-printf"))
        print_file_format(p, test->argument, path, info, "pnf/h<ssuUgGUuGgmaMAiinhty");
    else if (text_is(name, "-ls"))
        print_file_format(p,
                          format_text(p, "%%9i %6u %%A %%3h %%-8U %%-8G %%8s %s %%N\n",
                                      (unsigned)disk_kilobytes(info),
                                      time_format(p, info->time, "%b %e %R")),
                          path, info, NULL);
    else if (text_is(name, "-delete"))
        return text_is(path, ".") ||
               !failed(p,
                       (S_ISDIR(info->mode) ? files_remove_folder : files_unlink)(FILES(p), path),
                       "cannot delete '%s'", path);
    search->is_pruned |= text_is(name, "-prune");
    search->has_quit |= text_is(name, "-quit");
    return !text_is(name, "-false");
}

static bool passes(struct search *search, const struct test *test, const char *path,
                   const struct file_info *info)
{
    struct process *p = search->p;
    const char *name = test->name;
    char *child = NULL;

    spend(p->shell, 10);
    if (text_among(name, ", -o")) {
        for (const struct test *each = test->first; each && !search->has_quit; each = each->next)
            if (passes(search, each, path, info) == (*name == '-'))
                return *name == '-';
        return *name == ',';
    }
    if (test->first)
        return !passes(search, test->first, path, info);
    if (text_among(name, "-name -iname -path -ipath -wholename"))
        return glob_matches(p, test->argument,
                            text_among(name, "-name -iname") ? base_name(p, path) : path,
                            name[1] == 'i' ? FNM_CASEFOLD : 0);
    if (text_is(name, "-type"))
        return strchr(test->argument, S_ISDIR(info->mode)   ? 'd'
                                      : S_ISLNK(info->mode) ? 'l'
                                      : S_ISCHR(info->mode) ? 'c'
                                                            : 'f');
    if (test->regex)
        return regex_find(test->regex, path, strlen(path), 0);
    if (test->unit)
        return compares(test, text_is(name, "-size") ? (info->size + test->unit - 1) / test->unit
                              : info->time > time(NULL)
                                  ? 0
                                  : (uint64_t)(time(NULL) - info->time) / test->unit);
    if (text_among(name, "-user -group -newer"))
        return name[1] == 'n' ? info->time > (time_t)test->number
                              : (name[1] == 'u' ? info->uid : info->gid) == test->number;
    if (text_is(name, "-perm"))
        return *test->argument == '/'
                   ? info->mode & test->number
                   : (info->mode & (*test->argument == '-' ? test->number : ALLPERMS)) ==
                         test->number;
    if (text_among(name, "-readable -writable -executable"))
        return files_access(FILES(p), path,
                            name[1] == 'r'   ? R_OK
                            : name[1] == 'w' ? W_OK
                                             : X_OK) == 0;
    if (text_is(name, "-empty") && S_ISDIR(info->mode))
        return files_next(FILES(p), path, child = scratch(p->shell, FILE_NAME_SIZE),
                          &(struct file_info){0}) == 0 &&
               !*child;
    return text_is(name, "-empty") ? info->size == 0 && S_ISREG(info->mode)
                                   : act(search, test, path, info);
}

static void try_file(struct walk *walk, const char *path, const struct file_info *info)
{
    struct search *search = walk->context;

    if (!search->has_quit && walk->depth >= search->least_depth &&
        passes(search, search->root, path, info) && !search->has_action)
        put_line(walk->p, path);
}

static bool enter(struct walk *walk, const char *path, const struct file_info *info)
{
    struct search *search = walk->context;

    search->is_pruned = false;
    if (!search->is_depth_first)
        try_file(walk, path, info);
    return !search->is_pruned && !search->has_quit && walk->depth < search->most_depth;
}

static int run_find(struct process *p)
{
    struct search search = {.p = p, .at = p->args, .most_depth = UINT32_MAX};
    struct words *paths = words_new(p);
    bool follows = take(&search, "-H");

    while (*search.at && !(**search.at && strchr("-(!", **search.at)))
        words_add(paths, *search.at++);
    if (paths->count == 0)
        words_add(paths, ".");
    search.root = parse_any(&search);
    if (p->status || *search.at)
        return p->status ? 1 : complain(p, "invalid expression; you have too many ')'");
    for (char **path = paths->at; *path; path++)
        walk_from(&(struct walk){p, enter, search.is_depth_first ? try_file : NULL, &search, "",
                                 .follows = follows},
                  *path);
    for (const struct test *test = search.batches; test; test = test->next_batch) {
        for (char *at = test->batch->bytes; at < test->batch->bytes + test->batch->size;
             at += strlen(at) + 1)
            words_add(test->command, at);
        p->status |= test->batch->size > 0 && program_run(p, test->command->at) != 0;
    }
    return p->status;
}

const struct command find_commands[] = {PROGRAM("find", run_find), {0}};
