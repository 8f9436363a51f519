// SPDX-License-Identifier: BSD-3-Clause
// The builtins that steer a sandbox's shell.
#include <stdlib.h>

#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/table.h"
#include "honeynet/shell/language/condition.h"
#include "honeynet/shell/language/run.h"

static int run_true(struct process *p)
{
    return text_is(p->name, "false");
}

static int run_cd(struct process *p)
{
    const char *old = copy_text(p, FILES(p)->folder);
    bool goes_back = p->count > 0 && text_is(p->args[0], "-");
    const char *path = goes_back  ? variable_get(p, "OLDPWD")
                       : p->count ? p->args[0]
                                  : variable_or(p, "HOME", "/");

    if (p->count > 1 || !path)
        return complain(p, "%s", path ? "too many arguments" : "OLDPWD not set");
    if (failed(p, files_change_folder(FILES(p), path), "%s", path))
        return 1;
    variable_export(p, "OLDPWD", old);
    variable_export(p, "PWD", FILES(p)->folder);
    if (goes_back)
        put_line(p, FILES(p)->folder);
    return 0;
}

static int run_pwd(struct process *p)
{
    char real[FILE_PATH_SIZE];

    put_line(p,
             option(p, 'P') && files_real_path(FILES(p), ".", real) == 0 ? real : FILES(p)->folder);
    return 0;
}

static int run_exit(struct process *p)
{
    bool returns = text_is(p->name, "return");
    long long status = p->scope->status;

    if (returns && p->scope->calls == 0)
        return 1 + complain(p, "can only `return' from a function or sourced script");
    if (p->count > 0 && !integer_parse(p->args[0], &status))
        status = 1 + complain(p, "%s: numeric argument required", p->args[0]);
    p->scope->leaving = returns ? LEAVING_RETURN : LEAVING_SHELL;
    return (int)(status & 0xff);
}

static int run_break(struct process *p)
{
    uint64_t count = 1;

    if (p->scope->loops == 0)
        return !complain(p, "only meaningful in a `for', `while', or `until' loop");
    if (p->count > 0 && (!number_parse(p->args[0], INT32_MAX, &count) || count == 0))
        return complain(p, "%s: loop count out of range", p->args[0]);
    p->scope->loops_to_leave = (unsigned)size_min(count, p->scope->loops);
    p->scope->leaving = text_is(p->name, "break") ? LEAVING_BREAK : LEAVING_CONTINUE;
    return 0;
}

static int run_eval(struct process *p)
{
    return run_text(p, words_join(p, p->args, " "));
}

static int run_source(struct process *p)
{
    struct open_file *file = open_path(p, p->args[0], O_RDONLY);
    unsigned level = p->scope->level;
    int status;

    if (!file) {
        shell_complain(p, "%s: %s", p->args[0], strerror(errno));
        return 1;
    }
    if (p->count > 1) {
        p->scope->level++;
        variable_set_all(p, "@", p->args + 1, true);
    }
    p->scope->calls++;
    status = run_text(p, read_all(p, file)->bytes);
    p->scope->calls--;
    if (p->scope->leaving == LEAVING_RETURN)
        p->scope->leaving = LEAVING_NOT;
    scope_return_to(p, level);
    return status;
}

static int run_exec(struct process *p)
{
    int status;

    if (p->count == 0)
        return 0;
    if (!program_find(p, p->args[0]))
        status = 126 + complain(p, "%s: not found", p->args[0]);
    else
        status = program_run(p, p->args);
    p->scope->leaving = LEAVING_SHELL;
    return status;
}

// Describes a name as `type` does, or with 'v' as `command -v`, or with 't' as `type -t`.
static bool describe(struct process *p, const char *name, char style)
{
    const struct command *command = p->shell->find_command(name);
    const char *alias = variable_get(p, format_text(p, "alias %s", name));
    const char *path = program_find(p, name);
    const char *kind =
        alias ? "alias"
        : text_among(name, "if then else elif fi for while until do done case esac [[ time")
            ? "keyword"
        : variable_get(p, format_text(p, "function %s", name)) ? "function"
        : command && command->is_builtin                       ? "builtin"
                                                               : NULL;

    if (!kind && !path)
        return false;
    if (style)
        put_line(p, style == 't' ? (kind ? kind : "file") : kind ? name : path);
    else if (alias)
        print(p, "%s is aliased to `%s'\n", name, alias);
    else
        print(p, "%s is %s%s\n", name,
              !kind          ? ""
              : *kind == 'f' ? "a "
                             : "a shell ",
              kind ? kind : path);
    return true;
}

static int run_type(struct process *p)
{
    for (char **name = p->args; *name; name++) {
        if (option(p, 'P') && program_find(p, *name))
            put_line(p, program_find(p, *name));
        else if (option(p, 'P') || !describe(p, *name, option(p, 't') ? 't' : 0))
            p->status = *p->options->order ? 1 : complain(p, "%s: not found", *name);
    }
    return p->status;
}

static int run_command(struct process *p)
{
    bool found = false;

    if (!option(p, 'v') && !option(p, 'V'))
        return p->count > 0 ? run_builtin_or_program(p, p->args) : 0;
    for (char **name = p->args; *name; name++)
        found |= describe(p, *name, option(p, 'v') ? 'v' : 0);
    return !found;
}

static int run_hash(struct process *p)
{
    for (char **name = p->args; *name; name++)
        if (!program_find(p, *name))
            complain(p, "%s: not found", *name);
    return p->status;
}

static int run_test(struct process *p)
{
    bool has_bracket = *p->name == '[';

    if (has_bracket && (p->count == 0 || !text_is(p->args[p->count - 1], "]")))
        return 1 + complain(p, "missing `]'");
    return condition_status(p, p->args, p->count - has_bracket, false);
}

static int run_umask(struct process *p)
{
    if (p->count == 0)
        print(p, "%04o\n", FILES(p)->umask);
    else if (p->args[0][strspn(p->args[0], "01234567")])
        complain(p, "%s: octal number out of range", p->args[0]);
    else
        FILES(p)->umask = strtoul(p->args[0], NULL, 8) & 0777;
    return p->status;
}

// No signal ever comes, so only a trap on EXIT is kept.
static int run_trap(struct process *p)
{
    for (size_t i = 1; i < p->count; i++)
        if (text_among(p->args[i], "EXIT 0"))
            variable_set(p, "trap EXIT", text_is(p->args[0], "-") ? "" : p->args[0]);
    return 0;
}

static int run_alias(struct process *p)
{
    for (char **word = p->count ? p->args : variable_names(p, "alias ")->at; *word; word++) {
        char *value = format_text(p, "alias %s", *word), *name = strsep(&value, "=");

        if (value)
            variable_set(p, name, value);
        else if (!(value = variable_get(p, name)))
            complain(p, "%s: not found", *word);
        else if (text_is(p->name, "unalias"))
            variable_unset(p, name);
        else
            print(p, "%s='%s'\n", name, value);
    }
    return p->status;
}

static int run_history(struct process *p)
{
    const char *path = format_text(p, "%s/.bash_history", FILES(p)->user.home);
    struct shell *shell = p->shell;
    struct words *lines;
    uint64_t shown = UINT32_MAX;

    if (option(p, 'c'))
        shell->history_count = 0;
    if (!p->scope->is_interactive || *p->options->order ||
        (p->count && !count_parse(p, p->args[0], "number", &shown)))
        return p->status;
    lines = words_split(p, read_all(p, open_path(p, path, O_RDONLY))->bytes, "\n");
    lines->count--;
    for (size_t back = size_min(shell->history_count, HISTORY_LINES); back > 0; back--) {
        char *line = scratch(shell, LIMIT_SHELL_LINE_BYTES + 1);

        text_copy(line, LIMIT_SHELL_LINE_BYTES + 1,
                  back > shell->history_count
                      ? ""
                      : shell->history[(shell->history_count - back) % HISTORY_LINES]);
        words_add(lines, line);
    }
    for (size_t i = lines->count - size_min(shown, lines->count); i < lines->count; i++)
        print(p, "%5zu  %s\n", i + 1, lines->at[i]);
    return 0;
}

static int run_ulimit(struct process *p)
{
    if (p->count == 0)
        put_line(p, option(p, 'n')   ? "1024"
                    : option(p, 's') ? "8192"
                    : option(p, 'c') ? "0"
                                     : "unlimited");
    return 0;
}

const struct command builtin_commands[] = {
    BUILTIN(":", run_true),
    BUILTIN("true", run_true),
    BUILTIN("false", run_true),
    BUILTIN("wait", run_true),
    BUILTIN("jobs", run_true),
    BUILTIN("disown", run_true),
    BUILTIN("[", run_test),
    BUILTIN("test", run_test),
    BUILTIN("cd", run_cd, "+L"),
    BUILTIN("pwd", run_pwd, "+LP"),
    BUILTIN("exit", run_exit),
    BUILTIN("logout", run_exit),
    BUILTIN("return", run_exit),
    BUILTIN("break", run_break),
    BUILTIN("continue", run_break),
    BUILTIN("eval", run_eval),
    BUILTIN(".", run_source, .least = 1),
    BUILTIN("source", run_source, .least = 1),
    BUILTIN("exec", run_exec, "+"),
    BUILTIN("type", run_type, "+tP"),
    BUILTIN("command", run_command, "+vVp"),
    BUILTIN("builtin", run_command, "+"),
    BUILTIN("hash", run_hash, "+r"),
    BUILTIN("umask", run_umask, "+"),
    BUILTIN("trap", run_trap, "+"),
    BUILTIN("alias", run_alias, "+"),
    BUILTIN("unalias", run_alias, "+", .least = 1),
    BUILTIN("history", run_history, "+cw"),
    BUILTIN("ulimit", run_ulimit, "+cfnsvHS"),
    {0},
};
