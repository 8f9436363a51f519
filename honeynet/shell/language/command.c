// SPDX-License-Identifier: BSD-3-Clause
// Starts the commands that a sandbox names. A program's file holds only the name of a function.
#include "honeynet/shell/language/command.h"

#include <getopt.h>

#include "honeynet/files/contents.h"
#include "honeynet/shell/language/glob.h"

enum {
    LONG_NAMES_MOST = 48,
    START_STEPS = 20,
};

int bad_usage(struct process *p, const char *format, ...)
{
    struct string *text = string_new(p);
    va_list arguments;

    va_start(arguments, format);
    string_vprint(text, format, arguments);
    va_end(arguments);
    complain(p, "%s", text->bytes);
    if (!p->is_builtin)
        print_stderr(p, "Try '%s --help' for more information.\n", p->name);
    return 1;
}

static void read_long_names(char *rest, struct option *known)
{
    for (size_t i = 0; rest && *rest; i++) {
        char *letter = strsep(&rest, " "), *name = strsep(&letter, "=");

        INVARIANT(i < LONG_NAMES_MOST && letter);
        known[i] = (struct option){name, (int)strlen(letter) - 1, NULL, *letter};
    }
}

static bool refuse_option(struct process *p, bool lacks_argument, int letter, const char *word)
{
    if (p->is_builtin)
        bad_usage(p, "-%c: %s", letter ? letter : '-',
                  lacks_argument ? "option requires an argument" : "invalid option");
    else if (lacks_argument)
        bad_usage(p, "option requires an argument -- '%c'", letter);
    else if (letter)
        bad_usage(p, "invalid option -- '%c'", letter);
    else
        bad_usage(p, "unrecognized option '%s'", word);
    return false;
}

bool options_parse(struct process *p, const char *letters, const char *long_names)
{
    struct option known[LONG_NAMES_MOST + 1] = {0};
    struct options *options = scratch(p->shell, sizeof(*options));
    char **words = scratch(p->shell, (p->count + 2) * sizeof(char *));
    char **operands = scratch(p->shell, (p->count + 1) * sizeof(char *));
    // With a first -, getopt() leaves the words in their order, and so takes linear time.
    char *shorts =
        format_text(p, "%c:%s", *letters == '+' ? '+' : '-', letters + (*letters == '+'));
    size_t most = 1, given = 0, count = 0;
    int letter;

    words[0] = (char *)p->name;
    for (size_t i = 0; i < p->count; i++)
        most += *(words[i + 1] = p->args[i]) == '-' ? strlen(p->args[i]) : 0;
    spend(p->shell, most + p->count);
    options->order = scratch(p->shell, most);
    options->values = scratch(p->shell, most * sizeof(char *));
    read_long_names(long_names ? copy_text(p, long_names) : NULL, known);
    // The state of getopt() is global, so nothing in this loop may pause.
    for (optind = 0; (letter = getopt_long((int)p->count + 1, words, shorts, known, NULL)) != -1;) {
        if (letter == '?' || letter == ':')
            return refuse_option(p, letter == ':', optopt, words[optind - 1]);
        if (letter == 1) {
            operands[count++] = optarg;
        } else {
            options->order[given] = (char)letter;
            options->value[letter] = options->values[given++] = optarg ? optarg : (char *)"";
        }
    }
    while ((size_t)optind <= p->count)
        operands[count++] = words[optind++];
    p->options = options;
    p->args = operands;
    p->count = count;
    return true;
}

static bool describe(struct process *p, const struct command *command)
{
    static const char *const packages[][2] = {{"grep egrep fgrep", "GNU grep) 3.8"},
                                              {"sed", "GNU sed) 4.9"},
                                              {"tar", "GNU tar) 1.34"},
                                              {"find xargs", "GNU findutils) 4.9.0"},
                                              {"diff cmp", "GNU diffutils) 3.8"}};
    const char *word = p->count == 1 && !command->is_builtin ? p->args[0] : "";
    const char *package = "GNU coreutils) 9.1";

    if (text_is(word, "--help")) {
        print(p, "Usage: %s [OPTION]... [ARG]...\n", p->name);
        return true;
    }
    if (!text_is(word, "--version") || !*command->name ||
        text_among(p->name, "bash sh sudo su awk scp gzip file less"))
        return false;
    for (size_t i = 0; i < COUNT_OF(packages); i++)
        package = text_among(p->name, packages[i][0]) ? packages[i][1] : package;
    print(p, "%s (%s\n", p->name, package);
    return true;
}

int command_call(struct process *p, const struct command *command, char **words)
{
    static const struct options none = {.order = (char *)""};
    int usage_status = command->usage_status ? command->usage_status : 1 + command->is_builtin;
    int status;

    p->name = words[0];
    p->args = words + 1;
    for (p->count = 0; p->args[p->count];)
        p->count++;
    p->options = &none;
    p->is_builtin = command->is_builtin;
    p->status = p->write_error = 0;
    spend(p->shell, START_STEPS);
    if (describe(p, command))
        return 0;
    if (command->letters && !options_parse(p, command->letters, command->long_names))
        return usage_status;
    if (p->count < command->least) {
        bad_usage(p, "missing operand");
        return usage_status;
    }
    descend(p);
    status = command->run(p);
    ascend(p);
    return failed(p, p->write_error, "write error") ? 1 : status & 0xff;
}

char *program_find(struct process *p, const char *name)
{
    const struct files *files = &p->scope->files;
    struct words *folders =
        words_split(p, strchr(name, '/') ? "" : variable_or(p, "PATH", "/bin:/usr/bin"), ":");
    struct file_info info;

    for (char **folder = folders->at; *folder; folder++) {
        char *path = path_below(p, *folder, name);

        if (files_stat(files, path, &info) == 0 && S_ISREG(info.mode) &&
            files_access(files, path, X_OK) == 0)
            return path;
    }
    return NULL;
}

static int cannot_run(struct process *p, const char *name)
{
    struct file_info info;
    int error = strchr(name, '/') ? files_stat(&p->scope->files, name, &info) : ENOENT;

    error = error ? error : S_ISDIR(info.mode) ? EISDIR : EACCES;
    if (!p->name || p->is_builtin)
        shell_complain(p, "%s: %s", name,
                       strchr(name, '/') ? strerror(error) : "command not found");
    else if (text_is(p->name, "sudo"))
        return complain(p, "%s: command not found", name);
    else
        failed(p, error, "'%s'", name);
    return error == ENOENT ? 127 : 126;
}

static int run_script(struct process *p, const char *path, char *head, char **words)
{
    struct words *with = words_new(p);
    int status;

    head[strcspn(head, "\n")] = '\0';
    for (char **part = words_split(p, text_after(head, "#!") ? head + 2 : "/bin/bash", " ")->at;
         *part; part++)
        if (**part)
            words_add(with, *part);
    if (with->count == 0 || !program_find(p, with->at[0])) {
        shell_complain(p, "%s: %s: bad interpreter: No such file or directory", path,
                       with->count ? with->at[0] : "");
        return 126;
    }
    words_add(with, path);
    words_add_all(with, words + 1);
    descend(p);
    status = program_run(p, with->at);
    ascend(p);
    return status;
}

int program_run(struct process *p, char **words)
{
    struct process child = *p;
    char *path = program_find(p, words[0]), *head = scratch(p->shell, PROGRAM_HEAD_SIZE + 1);
    size_t size = PROGRAM_HEAD_SIZE;
    const struct command *command;
    struct command program;
    struct words *renamed = words_new(p);

    if (!path)
        return cannot_run(p, words[0]);
    if (files_read(&p->scope->files, path, 0, head, &size) != 0)
        size = 0;
    if (!memchr(head, '\0', size))
        return run_script(&child, path, head, words);
    if (!(command = p->shell->find_command(head + PROGRAM_NAME_AT))) {
        shell_complain(p, "%s: cannot execute binary file: Exec format error", words[0]);
        return 126;
    }
    // Whatever the file is called, the command knows its own name.
    program = *command;
    program.is_builtin = false;
    words_add(renamed, head + PROGRAM_NAME_AT);
    words_add_all(renamed, words + 1);
    return command_call(&child, &program, renamed->at);
}
