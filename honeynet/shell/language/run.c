// SPDX-License-Identifier: BSD-3-Clause
// Walks the syntax of a sandbox's commands. Only the parts of a pipeline run side by side: a
// command in the background is over before the next one starts.
#include "honeynet/shell/language/run.h"

#include "honeynet/shell/language/command.h"
#include "honeynet/shell/language/condition.h"
#include "honeynet/shell/language/expand.h"
#include "honeynet/shell/language/redirect.h"

enum {
    STATUS_BROKEN_PIPE = 141,
};

struct stage {
    struct process process;
    const struct syntax *command;
    struct open_file *input, *output; // its pipes, or NULL
    struct task *task;
    int status;
};

static int run_command(struct process *p, const struct syntax *command);

static int call_function(struct process *p, const char *body, char **words)
{
    struct scope *scope = p->scope;
    unsigned level = scope->level++, loops = scope->loops, line = scope->line;
    struct parser parser = {.p = p, .text = body, .lines = line - 1};
    int status;

    variable_set_all(p, "@", words + 1, true);
    scope->loops = 0;
    scope->calls++;
    status = run_list(p, parse_line(&parser));
    scope->calls--;
    scope->loops = loops;
    if (scope->leaving == LEAVING_RETURN)
        scope->leaving = LEAVING_NOT;
    scope_return_to(p, level);
    return status;
}

int run_builtin_or_program(struct process *p, char **words)
{
    const struct command *command = p->shell->find_command(words[0]);

    return command && command->is_builtin ? command_call(p, command, words) : program_run(p, words);
}

static int run_words(struct process *p, char **words)
{
    char *alias = p->scope->is_interactive && !p->is_alias
                      ? variable_get(p, format_text(p, "alias %s", words[0]))
                      : NULL;
    char *body = variable_get(p, format_text(p, "function %s", words[0]));

    if (p->scope->traces || alias)
        for (size_t i = !p->scope->traces; words[i]; i++) {
            if (p->scope->traces)
                print_stderr(p, "%s %s%s", i ? "" : "+", quote_text(p, words[i]),
                             words[i + 1] ? "" : "\n");
            if (alias && i > 0)
                alias = format_text(p, "%s %s", alias, quote_text(p, words[i]));
        }
    p->is_alias = alias != NULL;
    return alias  ? run_text(p, alias)
           : body ? call_function(p, body, words)
                  : run_builtin_or_program(p, words);
}

// After `export` and its kind, an assignment is one field. An array is only named, and set later.
static struct words *expand_command(struct process *p, char **typed, struct words *arrays)
{
    bool declares = *typed && text_among(*typed, "export local declare typeset readonly");
    struct words *words = words_new(p);

    for (; *typed; typed++) {
        const char *value = declares ? assigned_value(*typed) : NULL;

        if (value && *value == '(') {
            words_add(words, copy_bytes(p, *typed, name_length(*typed)));
            words_add(arrays, *typed);
        } else if (value) {
            words_add(words, format_text(p, "%.*s%s", (int)(value - *typed), *typed,
                                         expand_text(p, value)));
        } else {
            expand_fields(p, *typed, words);
        }
    }
    return words;
}

static int run_simple(struct process *p, const struct syntax *command)
{
    char **typed = command->words->at, **first = typed;
    struct words *arrays = words_new(p), *words;
    unsigned level = p->scope->level;
    int status;

    while (*first && assigned_value(*first))
        first++;
    words = expand_command(p, first, arrays);
    if (p->scope->leaving || !redirect(p, command->redirections))
        return 1;
    p->scope->level += words->count > 0 && first > typed;
    while (typed < first && assign(p, *typed, words->count > 0))
        typed++;
    status = typed < first ? 1 : words->count > 0 ? run_words(p, words->at) : p->status;
    if (p->scope->level > level)
        scope_return_to(p, level);
    for (char **array = arrays->at; *array; array++)
        assign(p, *array, false);
    return status;
}

static int run_condition(struct process *p, const struct syntax *list)
{
    bool was_tested = p->is_tested;
    int status;

    p->is_tested = true;
    status = run_list(p, list);
    p->is_tested = was_tested;
    return status;
}

// Whether the loop has another round. Any `break` or `continue` that is meant for it ends here.
static bool loop_goes_on(struct scope *scope)
{
    enum leaving leaving = scope->leaving;

    if ((leaving == LEAVING_BREAK || leaving == LEAVING_CONTINUE) && --scope->loops_to_leave == 0)
        scope->leaving = LEAVING_NOT;
    return !scope->leaving && leaving != LEAVING_BREAK;
}

static bool begin_round(struct process *p, const struct syntax *loop, const struct words *fields,
                        size_t round)
{
    char **parts = loop->words->at;
    uint64_t mark = scratch_mark(p->shell);
    bool begins;

    if (loop->kind == SYNTAX_WHILE)
        return (run_condition(p, loop->condition) == 0) != loop->is_negated;
    if (loop->kind == SYNTAX_FOR)
        return round < fields->count && variable_set(p, loop->text, fields->at[round]);
    expand_arithmetic(p, parts[round ? 2 : 0]);
    begins = !parts[1][strspn(parts[1], " ")] || expand_arithmetic(p, parts[1]);
    scratch_release(p->shell, mark);
    return begins;
}

static int run_loop(struct process *p, const struct syntax *loop)
{
    struct words *fields = words_new(p);
    int status = 0;

    if (loop->kind == SYNTAX_FOR && loop->text[name_length(loop->text)]) {
        shell_complain(p, "`%s': not a valid identifier", loop->text);
        return 1;
    }
    for (char **word = loop->words->at; loop->kind == SYNTAX_FOR && *word; word++)
        expand_fields(p, *word, fields);
    p->scope->loops++;
    for (size_t round = 0; loop_goes_on(p->scope); round++) {
        if (begin_round(p, loop, fields, round))
            status = run_list(p, loop->body);
        else if (!p->scope->leaving)
            break;
    }
    p->scope->loops--;
    return status;
}

static int run_case(struct process *p, const struct syntax *command)
{
    const char *text = expand_text(p, command->text);

    for (const struct syntax *choice = command->body; choice; choice = choice->next)
        for (char **pattern = choice->words->at; *pattern; pattern++)
            if (glob_matches(p, expand_pattern(p, *pattern), text, 0))
                return run_list(p, choice->body);
    return 0;
}

static struct process fork_process(const struct process *p)
{
    struct process child = *p;

    scope_fork(&child, false);
    return child;
}

static int run_compound(struct process *p, const struct syntax *command)
{
    struct process child;

    switch (command->kind) {
    case SYNTAX_GROUP:
        return run_list(p, command->body);
    case SYNTAX_SUBSHELL:
        child = fork_process(p);
        return run_exit_trap(&child, run_list(&child, command->body));
    case SYNTAX_IF:
        return run_list(p, run_condition(p, command->condition) == 0 ? command->body
                                                                     : command->otherwise);
    case SYNTAX_CASE:
        return run_case(p, command);
    case SYNTAX_FUNCTION:
        return !variable_set(p, format_text(p, "function %s", command->words->at[0]),
                             command->text);
    case SYNTAX_ARITHMETIC:
        return expand_arithmetic(p, command->text) == 0;
    case SYNTAX_TEST:
        p->name = "[[";
        p->is_builtin = true;
        return condition_status(p, command->words->at, command->words->count, true);
    default:
        return run_loop(p, command);
    }
}

static int run_command(struct process *p, const struct syntax *command)
{
    struct process own = *p;
    uint64_t mark = scratch_mark(p->shell);
    bool is_simple = command->kind == SYNTAX_SIMPLE;
    bool is_exec =
        is_simple && command->words->count == 1 && text_is(command->words->at[0], "exec");
    int status;

    own.name = NULL;
    own.status = 0;
    descend(&own);
    p->scope->line = command->line;
    status = is_simple                               ? run_simple(&own, command)
             : redirect(&own, command->redirections) ? run_compound(&own, command)
                                                     : 1;
    // What `exec` has opened stays open, unless it may refer to something that is freed here.
    if (is_exec)
        scratch_keep(p->shell, mark, p->scope->pool);
    if (is_exec || (!command->redirections &&
                    memcmp(own.fd + USER_FDS, p->fd + USER_FDS, 2 * sizeof(*p->fd)) == 0))
        memcpy(p->fd, own.fd, USER_FDS * sizeof(*p->fd));
    scratch_release(p->shell, mark);
    return status;
}

static void run_stage(void *argument)
{
    struct stage *stage = argument;

    scope_fork(&stage->process, false);
    stage->status = run_exit_trap(&stage->process, run_command(&stage->process, stage->command));
}

// Gives each stage a turn. False once all have ended.
static bool resume_stages(struct shell *shell, struct stage *stages, size_t count)
{
    bool is_running = false;

    for (struct stage *stage = stages; stage < stages + count; stage++) {
        if (shell->fault || task_resume(stage->task)) {
            is_running = true;
            continue;
        }
        if (stage->input)
            stage->input->reader_is_done = true;
        if (stage->output)
            stage->output->writer_is_done = true;
    }
    return is_running;
}

static int run_stages(struct process *p, const struct syntax *command)
{
    uint64_t mark = scratch_mark(p->shell);
    struct stage *stages;
    size_t count = 0;
    int status = 0;

    for (const struct syntax *each = command; each; each = each->next)
        count++;
    stages = scratch(p->shell, count * sizeof(*stages));
    for (struct stage *stage = stages; command; command = command->next, stage++) {
        *stage = (struct stage){*p, command, .status = STATUS_BROKEN_PIPE};
        if (stage > stages)
            stage->process.fd[0] = stage->input = stage[-1].output;
        if (command->next)
            stage->process.fd[1] = stage->output = open_pipe(p);
        stage->task = task_new(p->shell, run_stage, stage);
    }
    while (resume_stages(p->shell, stages, count))
        task_pause(p->shell);
    for (size_t i = 0; i < count; i++)
        status = stages[i].status || !p->scope->fails_pipes ? stages[i].status : status;
    scratch_release(p->shell, mark);
    return status;
}

static int run_in_background(struct process *p, const struct syntax *command)
{
    uint64_t mark = scratch_mark(p->shell);
    struct process child = fork_process(p);
    time_t slept = p->shell->slept;
    char *pid = format_text(p, "%u", p->shell->pid + 9 + (unsigned)(p->shell->progress / 97 % 900));

    child.fd[0] = open_text(p, NULL, 0);
    variable_set(p, "!", pid);
    if (p->scope->is_interactive)
        print_stderr(p, "[1] %s\n", pid);
    run_stages(&child, command);
    p->shell->slept = slept;
    scratch_release(p->shell, mark);
    return 0;
}

static int run_pipeline(struct process *p, const struct syntax *pipeline)
{
    const struct syntax *command = pipeline->body;
    bool was_tested = p->is_tested;
    // A group, a loop and their kind fail only by a command inside, which has had its say.
    bool counts = command->next || command->kind == SYNTAX_SIMPLE ||
                  command->kind == SYNTAX_SUBSHELL || command->kind >= SYNTAX_ARITHMETIC;
    time_t slept = p->shell->slept;
    int status;

    p->is_tested |= pipeline->is_negated || (pipeline->next && pipeline->next->after);
    status = pipeline->is_background ? run_in_background(p, command)
             : command->next         ? run_stages(p, command)
                                     : run_command(p, command);
    if (status && counts && p->scope->exits_on_error && !p->is_tested && !p->scope->leaving)
        p->scope->leaving = LEAVING_SHELL;
    p->is_tested = was_tested;
    slept = p->shell->slept - slept;
    if (pipeline->is_timed)
        print_stderr(p, "\nreal\t%lldm%lld.00%us\nuser\t0m0.001s\nsys\t0m0.001s\n",
                     (long long)slept / 60, (long long)slept % 60,
                     2 + (unsigned)(p->shell->progress % 7));
    return pipeline->is_negated && !p->scope->leaving ? !status : status;
}

int run_list(struct process *p, const struct syntax *list)
{
    struct scope *scope = p->scope;

    if (!list && !scope->leaving)
        return 0;
    for (; list && !scope->leaving; list = list->next) {
        spend(p->shell, 1);
        if (!list->after || (list->after == '&') == (scope->status == 0))
            scope->status = run_pipeline(p, list);
    }
    return scope->status;
}

int run_text(struct process *p, const char *text)
{
    struct parser parser = {.p = p, .text = text};
    int status = 0;

    while (text[parser.at] && !parser.error && !p->scope->leaving) {
        uint64_t mark = scratch_mark(p->shell);
        const struct syntax *list = parse_line(&parser);

        if (parser.error)
            shell_complain(p, "%s", parser.error);
        status = parser.error ? 2 : list ? run_list(p, list) : status;
        scratch_release(p->shell, mark);
    }
    return status;
}

int run_exit_trap(struct process *p, int status)
{
    const char *trap = variable_get(p, "trap EXIT");

    if (!trap)
        return status;
    variable_unset(p, "trap EXIT");
    p->scope->leaving = LEAVING_NOT;
    p->scope->status = status;
    run_text(p, trap);
    return p->scope->leaving == LEAVING_SHELL ? p->scope->status : status;
}

int run_subshell(struct process *p, const char *text)
{
    uint64_t mark = scratch_mark(p->shell);
    struct process child = fork_process(p);
    int status;

    child.scope->exits_on_error = false;
    status = run_exit_trap(&child, run_text(&child, text));
    scratch_release(p->shell, mark);
    return status;
}
