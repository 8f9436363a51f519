// SPDX-License-Identifier: BSD-3-Clause
// The commands that start other commands of a sandbox's.
#include "honeynet/files/account.h"
#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/table.h"
#include "honeynet/shell/commands/variables.h"
#include "honeynet/shell/language/reader.h"
#include "honeynet/shell/language/run.h"

enum {
    XARGS_WORDS = 5000,
};

static int run_bash(struct process *p)
{
    char **rest = p->args;
    const char *text = NULL, *name = p->name;
    bool takes_input = !option(p, 'c') && (!*rest || option(p, 's') || text_is(*rest, "-"));
    bool is_client = p->fd[0] && p->fd[0]->kind == OPEN_CLIENT;
    struct open_file *file;

    if (option(p, 'V')) {
        print(p, "GNU bash, version %s (x86_64-pc-linux-gnu)\n", bash_version(p));
        return 0;
    }
    if (option(p, 'c') && !(text = *rest++))
        return 1 + complain(p, "-c: option requires an argument");
    if (!takes_input && *rest)
        name = *rest++;
    if (!text && !(takes_input && is_client)) {
        if (!(file = open_input(p, takes_input ? "-" : name)))
            return 127;
        text = read_all(p, file)->bytes;
    }
    scope_fork(p, true);
    p->is_tested = false;
    reader_begin(p, name, !text && (is_terminal(p, 0) || option(p, 'i')));
    variable_set_all(p, "@", rest, false);
    for (size_t i = 0; p->options->order[i]; i++) {
        char letter = p->options->order[i];

        if (strchr("euxo", letter) &&
            !setting_change(p, letter, letter == 'o' ? p->options->values[i] : NULL, true))
            return 2;
    }
    return text ? run_exit_trap(p, run_text(p, text)) : reader_run_input(p);
}

// Sets the NAME=value words at the start, and returns what follows them.
static char **take_settings(struct process *p, char **words)
{
    for (; *words && name_length(*words) && (*words)[name_length(*words)] == '='; words++)
        variable_export(p, copy_bytes(p, *words, name_length(*words)), strchr(*words, '=') + 1);
    return words;
}

static void clear_environment(struct process *p)
{
    for (char **name = variable_names(p, "")->at; *name; name++)
        variable_unset(p, *name);
}

static int run_env(struct process *p)
{
    char **words = p->args;

    scope_fork(p, true);
    if (text_is(p->name, "printenv") && *words) {
        for (; *words; words++)
            if (variable_get(p, *words))
                put_line(p, variable_get(p, *words));
            else
                p->status = 1;
        return p->status;
    }
    if (option(p, 'i'))
        clear_environment(p);
    for (size_t i = 0; p->options->order[i]; i++)
        variable_unset(p, p->options->values[i]);
    if (*(words = take_settings(p, words)))
        return program_run(p, words);
    for (const struct variable *at = p->scope->variables; at; at = at->next)
        if (at->count > 0)
            print(p, "%s=%s\n", at->text, at->text + strlen(at->text) + 1);
    return 0;
}

static bool become(struct process *p, const char *name, bool goes_home, bool keeps_environment)
{
    struct account user;

    if (!account_named(FILES(p), name, &user))
        return false;
    scope_fork(p, true);
    FILES(p)->user = user;
    if (goes_home)
        files_change_folder(FILES(p), user.home);
    if (!keeps_environment)
        clear_environment(p);
    scope_log_in(p);
    return true;
}

static int start_shell(struct process *p, const char *command)
{
    return program_run(
        p, (char *[]){(char *)"/bin/bash", command ? (char *)"-c" : NULL, (char *)command, NULL});
}

static int run_sudo(struct process *p)
{
    const char *caller = copy_text(p, FILES(p)->user.name),
               *user = option(p, 'u') ? option(p, 'u') : "root";
    const char *host = decoy_flow_host(p->shell->flow)->hostname;
    char **words;

    if (FILES(p)->user.uid != 0 && FILES(p)->user.uid < FIRST_USER_ID)
        return complain(p, "a password is required");
    if (option(p, 'l'))
        print(p,
              "Matching Defaults entries for %s on %s:\n    env_reset\n\n"
              "User %s may run the following commands on %s:\n    (ALL : ALL) NOPASSWD: ALL\n",
              caller, host, caller, host);
    if (option(p, 'l') || (p->count == 0 && (option(p, 'v') || option(p, 'k'))))
        return 0;
    if (!become(p, user, option(p, 'i'), option(p, 'E')))
        return complain(p, "unknown user %s", user);
    variable_export(p, "SUDO_USER", caller);
    words = take_settings(p, p->args);
    if (*words)
        return program_run(p, words);
    if (option(p, 'i') || option(p, 's'))
        return start_shell(p, NULL);
    print_stderr(p, "usage: sudo [-u user] [-i|-s] [<command>]\n");
    return 1;
}

static int run_su(struct process *p)
{
    bool has_dash = p->count > 0 && text_is(p->args[0], "-");
    const char *user = p->args[has_dash] ? p->args[has_dash] : "root";

    if (FILES(p)->user.uid != 0) {
        print_stderr(p, "Password: ");
        if (is_terminal(p, 0)) {
            p->shell->hides_input = true;
            read_line(p, p->fd[0], string_new(p), '\n');
        }
        return complain(p, "Authentication failure");
    }
    if (!become(p, user, has_dash || option(p, 'l'), !has_dash && !option(p, 'l')))
        return complain(p, "user %s does not exist", user);
    return start_shell(p, option(p, 'c'));
}

// No command takes any time, so none needs a limit or a priority.
static int run_wrapper(struct process *p)
{
    return program_run(p, p->args + text_is(p->name, "timeout"));
}

static int run_which(struct process *p)
{
    for (char **name = p->args; *name; name++)
        if (program_find(p, *name))
            put_line(p, program_find(p, *name));
        else
            p->status = 1;
    return p->status;
}

// Cuts at blanks, or with -I only at lines, and removes quotes.
static struct words *blank_separated(struct process *p, const char *at)
{
    const char *separators = option(p, 'I') ? "\n" : " \t\n";
    struct words *items = words_new(p);
    struct string *item = string_new(p);

    while (*(at += strspn(at, " \t\n"))) {
        for (char quote = 0; *at && (quote || !strchr(separators, *at)); at++) {
            if (quote ? *at == quote : *at == '"' || *at == '\'')
                quote = quote ? 0 : *at;
            else
                string_char(item, *(at += !quote && *at == '\\' && at[1]));
        }
        words_add(items, copy_text(p, item->bytes));
        string_cut(item, 0);
    }
    return items;
}

static struct words *xargs_items(struct process *p)
{
    const char *given = option(p, 'd');
    int delimiter = !given ? '\0' : text_is(given, "\\n") ? '\n' : (uint8_t)*given;
    struct words *items = words_new(p);
    struct string *item = string_new(p);

    if (!given && !option(p, '0'))
        return blank_separated(p, read_all(p, p->fd[0])->bytes);
    while (read_line(p, p->fd[0], item, delimiter))
        words_add(items,
                  copy_bytes(p, item->bytes,
                             item->size - ((uint8_t)item->bytes[item->size - 1] == delimiter)));
    return items;
}

static int run_xargs(struct process *p)
{
    const char *mark = option(p, 'I');
    char **command = operands_or(p, "echo"), **item = xargs_items(p)->at;
    uint64_t most = XARGS_WORDS;
    int status = 0;

    if (option(p, 'n') && !count_parse(p, option(p, 'n'), "number", &most))
        return 1;
    p->fd[0] = open_text(p, NULL, 0);
    for (bool is_due = !mark && !option(p, 'r'); (*item || is_due) && status < 126;
         is_due = false) {
        uint64_t before = scratch_mark(p->shell);
        struct words *words = words_new(p);
        int last;

        for (char **word = command; *word; word++)
            words_add(words, mark ? text_replace(p, *word, mark, *item) : *word);
        item += mark != NULL;
        for (uint64_t i = 0; !mark && *item && i < most; i++)
            words_add(words, *item++);
        if (option(p, 't'))
            print_stderr(p, "%s\n", words_join(p, words->at, " "));
        last = program_run(p, words->at);
        status = last == 126 || last == 127 ? last : last ? 123 : status;
        scratch_release(p->shell, before);
    }
    return status;
}

#define BASH_OPTIONS "+ceuxo:lis", "login=l norc=N noprofile=N version=V", .usage_status = 2

const struct command launch_commands[] = {
    PROGRAM("bash", run_bash, BASH_OPTIONS),
    PROGRAM("sh", run_bash, BASH_OPTIONS),
    PROGRAM("env", run_env, "+iu:", "ignore-environment=i unset=u:", .usage_status = 125),
    PROGRAM("printenv", run_env, "", .usage_status = 2),
    PROGRAM("sudo", run_sudo, "+u:p:islnvkEHS",
            "user=u: login=i list=l non-interactive=n preserve-env=E"),
    PROGRAM("su", run_su, "c:s:l", "command=c: shell=s: login=l"),
    PROGRAM("timeout", run_wrapper, "+s:k:", "signal=s: kill-after=k: foreground=f", 2, 125),
    PROGRAM("nice", run_wrapper, "+n:", NULL, 1, 125),
    PROGRAM("nohup", run_wrapper, "+", NULL, 1, 125),
    PROGRAM("which", run_which, "", .usage_status = 2),
    PROGRAM("xargs", run_xargs, "+0d:n:I:P:rt",
            "null=0 delimiter=d: max-args=n: no-run-if-empty=r"),
    {0},
};
