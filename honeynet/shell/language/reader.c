// SPDX-License-Identifier: BSD-3-Clause
// Reads a sandbox's command lines, watches over each as it runs, and records it however it ends.
#include "honeynet/shell/language/reader.h"

#include <stdlib.h>

#include "honeynet/files/transfer.h"
#include "honeynet/shell/language/io.h"
#include "honeynet/shell/language/run.h"
#include "honeynet/shell/language/terminal.h"

enum {
    STATUS_HUNG_UP = 129,
    STATUS_INTERRUPTED = 130,
    STATUS_KILLED = 137,
    RECORDED_BYTES = 4096, // more than an event keeps
};

struct job {
    struct process process;
    const char *command; // or NULL to read one
    struct parser parser;
    struct open_file *input;
    struct line_record *record;
    unsigned lines;
    bool has_read, is_at_end, is_wrong;
};

static const char *const fault_details[] = {
    [FAULT_STEPS] = "the command took too many steps",
    [FAULT_DEPTH] = "the command was nested too deeply",
    [FAULT_MEMORY] = "the command needed too much memory",
    [FAULT_OUTPUT] = "the command printed too much",
};

static void log_line(struct line_record *line, struct decoy_flow *flow)
{
    char *shown = must_format("a shell command that showed %s", line->shown);
    char *response = line->response + strspn(line->response, "\n");
    char *text = line->text->bytes;

    chomp(line->text);
    response[strcspn(response, "\n")] = '\0';
    decoy_flow_log(flow, &(struct decoy_event){.action = "command",
                                               .request = text,
                                               .response = response,
                                               .user = line->user,
                                               .exit_status = &line->status,
                                               .failed = line->status != 0,
                                               .detail = fault_details[line->fault],
                                               .input = line->input ? line->input->bytes : NULL,
                                               .input_size = line->input ? line->input->kept : 0,
                                               .bytes = line->input ? line->input->size : 0,
                                               .faked = line->shown[0] ? shown
                                                        : line->status ? NULL
                                                                       : "a shell command"});
    if (line->wrote_file && line->input && line->input->size > 0)
        transfer_log_upload(flow, line->user, line->input, text);
    free(shown);
}

// The pool calls this, so a line is recorded even if its client leaves while it runs.
static void end_record(void *memory)
{
    struct line_record *line = memory, **link = &line->shell->line;
    const char *text = line->text->bytes;

    while (*link != line)
        link = &(*link)->outer;
    *link = line->outer;
    if (line->shell->asked == line)
        line->shell->asked = NULL;
    if (text[strspn(text, " \t\n")] && !line->is_answered)
        log_line(line, line->shell->flow);
    upload_free(line->input);
}

static struct line_record *begin_record(struct process *p)
{
    struct string *text = string_new(p);
    const char *user = copy_text(p, p->scope->files.user.name);
    struct line_record *line = defer(p->shell, sizeof(*line), end_record);

    *line = (struct line_record){p->shell, p->shell->line, user, text, .status = STATUS_HUNG_UP};
    return p->shell->line = line;
}

static void prompt(struct process *p, bool is_first)
{
    const struct files *files = &p->scope->files;
    const char *below = text_after(files->folder, files->user.home);
    const char *own = variable_get(p, is_first ? "PS1" : "PS2");
    struct string *text = string_new(p);

    below = below && (!*below || *below == '/') ? below : NULL;
    for (const char *at = own ? own : ""; *at; at++) {
        if (*at != '\\' || !at[1])
            string_char(text, *at);
        else if (*++at == 'w')
            string_print(text, "%s%s", below ? "~" : "", below ? below : files->folder);
        else
            string_text(text, *at == 'u'   ? files->user.name
                              : *at == 'h' ? decoy_flow_host(p->shell->flow)->hostname
                              : *at == '$' ? (files->user.uid ? "$" : "#")
                                           : "");
    }
    write_to(p, p->fd[2], text->bytes, text->size);
}

static bool read_more(struct parser *parser)
{
    struct job *job = CONTAINER_OF(parser, struct job, parser);
    struct process *p = parser->p;
    struct string *text = job->record->text;
    size_t before = text->size;

    if (p->scope->is_interactive)
        prompt(p, before == 0);
    while (read_some(p, job->input, text, CHUNK, '\n') && text->bytes[text->size - 1] != '\n')
        job->has_read = true;
    // A NUL would hide the rest of the line from the record.
    for (size_t i = before; i < text->size; i++)
        text->bytes[i] = text->bytes[i] ? text->bytes[i] : '?';
    parser->text = text->bytes;
    job->is_at_end = text->size == 0;
    job->has_read |= text->size > 0;
    job->lines += text->size > before;
    job->record->response_size = 0;
    memset(job->record->response, 0, sizeof(job->record->response));
    return text->size > before;
}

// Whether the caller of the shell has answered the line in its place.
static bool is_answered(struct shell *shell, struct line_record *line, const char *text)
{
    if (!shell->ask || !text[strspn(text, " \t\n")] || shell->asked)
        return false;
    INVARIANT((shell->asked = line));
    if (!shell->ask(shell->context, text))
        shell->asked = NULL;
    while (shell->asked)
        task_pause(shell);
    return line->is_answered;
}

static void run_job(void *argument)
{
    struct job *job = argument;
    struct process *p = &job->process;
    struct line_record *line = job->record;
    const struct syntax *list = NULL;

    if (!job->command) {
        job->parser = (struct parser){p, "", .read_more = read_more, .lines = job->lines};
        list = parse_line(&job->parser);
        chomp(line->text);
        if (p->scope->is_interactive && line->text->size > 0)
            terminal_remember(p->shell, line->text->bytes);
    }
    if (is_answered(p->shell, line, job->command ? job->command : line->text->bytes))
        return;
    line->input = upload_new(p->shell->flow->sandbox);
    if ((job->is_wrong = job->parser.error != NULL))
        shell_complain(p, "%s", job->parser.error);
    line->status = job->command    ? run_exit_trap(p, run_text(p, job->command))
                   : job->is_wrong ? 2
                   : list          ? run_list(p, list)
                                   : p->scope->status;
    // The script that a missing `python3 -` was given still says what was meant.
    if (job->command && line->input && line->input->size == 0 && !line->wrote_file)
        upload_add(line->input, buffer_bytes(p->shell->in), evbuffer_get_length(p->shell->in));
}

// Puts the scope back as it is between lines, since a task may have ended anywhere.
static void recover(struct process *p, struct job *job, const struct scope *before)
{
    struct shell *shell = p->shell;

    job->record->fault = shell->fault;
    job->record->status = shell->fault == FAULT_INTERRUPT ? STATUS_INTERRUPTED : STATUS_KILLED;
    // A line that the client has not paid for with input passes its fault on.
    if (!job->command && !job->has_read && shell->fault != FAULT_INTERRUPT)
        fault(shell, shell->fault);
    if (shell->fault != FAULT_INTERRUPT)
        terminal_add(shell, shell->err, "Killed\n", strlen("Killed\n"));
    shell->fault = FAULT_NONE;
    shell->steps = 0;
    job->input->is_filling = false;
    p->scope->loops = p->scope->calls = 0;
    p->scope->leaving = LEAVING_NOT;
    scope_return_to(p, before->level);
}

static void supervise(struct process *p, struct job *job)
{
    struct shell *shell = p->shell;
    struct scope before = *p->scope;
    uint64_t mark = scratch_mark(shell);
    struct task *task;

    job->process = *p;
    job->record = begin_record(p);
    job->has_read = job->is_wrong = false;
    shell->has_begun_line = true;
    if (job->command)
        string_add(job->record->text, job->command, strnlen(job->command, RECORDED_BYTES));
    task = task_new(shell, run_job, job);
    while (task_resume(task) && !shell->fault)
        task_pause(shell);
    if (shell->fault)
        recover(p, job, &before);
    else
        memcpy(p->fd, job->process.fd, sizeof(p->fd));
    if (job->has_read)
        shell->steps = shell->output = 0;
    p->scope->status = job->record->status;
    scratch_release(shell, mark);
}

const char *bash_version(struct process *p)
{
    const char *codename = decoy_flow_host(p->shell->flow)->system->codename;

    return text_is(codename, "jammy") ? "5.1.16(1)-release" : "5.2.15(1)-release";
}

void reader_begin(struct process *p, const char *name, bool is_interactive)
{
    const char *const settings[][2] = {
        {"0", name},
        {"BASH", "/bin/bash"},
        {"BASH_VERSION", bash_version(p)},
        {"IFS", " \t\n"},
        {"OSTYPE", "linux-gnu"},
        {"OPTIND", "1"},
        {"PS1", "\\u@\\h:\\w\\$ "},
        {"PS2", "> "},
        {"alias ll", "ls -alF"},
        {"alias la", "ls -A"},
        {"alias l", "ls -CF"},
    };

    p->scope->is_interactive = is_interactive;
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (!is_interactive && text_is(settings[i][0], "PS1"))
            break;
        variable_set(p, settings[i][0], settings[i][1]);
    }
}

int reader_run_one(struct process *p, const char *command)
{
    supervise(p, &(struct job){.command = command, .input = p->fd[0]});
    return p->scope->status;
}

int reader_run_input(struct process *p)
{
    struct scope *scope = p->scope;
    struct job job = {.input = p->fd[0]};

    while (!job.is_at_end && scope->leaving != LEAVING_SHELL &&
           (!job.is_wrong || scope->is_interactive)) {
        scope->leaving = LEAVING_NOT;
        supervise(p, &job);
    }
    if (scope->is_interactive)
        print_stderr(p, "%s\n", scope->is_login ? "logout" : "exit");
    return run_exit_trap(p, scope->status);
}
