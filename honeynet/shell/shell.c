// SPDX-License-Identifier: BSD-3-Clause
// Starts a sandbox's shell, and gives its tasks their time.
#include "honeynet/shell/shell.h"

#include <stdlib.h>

#include "base/clock.h"
#include "honeynet/files/contents.h"
#include "honeynet/shell/commands/table.h"
#include "honeynet/shell/language/io.h"
#include "honeynet/shell/language/reader.h"
#include "honeynet/shell/language/run.h"
#include "honeynet/shell/language/terminal.h"

enum {
    STATUS_KILLED = 137,
    USUAL_WIDTH = 80,
};

struct login {
    struct shell shell;
    struct scope scope;
    char *command; // or NULL
    struct open_file *input;
};

static void set_connection(struct process *p)
{
    struct decoy_flow *flow = p->shell->flow;
    const char *client = decoy_flow_fact(flow, "address");
    unsigned port = flow->ticket.tuple.src_port;

    if (text_is(flow->service, "ssh")) {
        variable_export(p, "SSH_CLIENT", format_text(p, "%s %u 22", client, port));
        variable_export(
            p, "SSH_CONNECTION",
            format_text(p, "%s %u %s 22", client, port, decoy_flow_host(flow)->address));
    }
    if (p->shell->terminal)
        variable_export(p, "TERM", "xterm-256color");
}

static void run_login(void *argument)
{
    struct login *login = argument;
    struct shell *shell = &login->shell;
    struct process process = {.shell = shell, .scope = &login->scope}, *p = &process;
    const struct host_system *system = decoy_flow_host(shell->flow)->system;

    p->fd[0] = login->input = open_client(p, NULL);
    p->fd[1] = open_client(p, shell->out);
    p->fd[2] = open_client(p, shell->err);
    login->scope.pool = pool_new(shell);
    login->scope.is_login = !login->command;
    scope_log_in(p);
    set_connection(p);
    reader_begin(p, login->command ? "bash" : "-bash", shell->terminal && !login->command);
    if (login->scope.is_interactive)
        print(p, "Welcome to %s (GNU/Linux %s x86_64)\n\n", system->name, system->kernel);
    shell->status = login->command ? reader_run_one(p, login->command) : reader_run_input(p);
}

struct shell *shell_new(const struct shell_setup *setup)
{
    struct login *login = must_alloc(sizeof(*login));
    struct shell *shell = &login->shell;
    time_t now = time(NULL);

    *shell = (struct shell){.flow = setup->flow,
                            .in = setup->in,
                            .out = setup->out,
                            .err = setup->err,
                            .terminal = setup->terminal,
                            .width = setup->width ? setup->width : USUAL_WIDTH,
                            .find_command = command_find,
                            .run_subshell = run_subshell,
                            .ask = setup->ask,
                            .context = setup->context,
                            .pool = {.shell = shell},
                            .started = now,
                            .pid = 20000 + (unsigned)(now / 2 % 900000),
                            .status = STATUS_KILLED};
    files_login(&login->scope.files, setup->flow, setup->user);
    login->command = setup->command ? must_strdup(setup->command) : NULL;
    shell->root = task_new(shell, run_login, login);
    return shell;
}

// A command that has come but will not be run is still an attempt.
static void end_shell(struct login *login, const char *why)
{
    struct shell *shell = &login->shell;
    struct evbuffer *unread = buffer_create();
    const char *command = shell->has_begun_line ? NULL : login->command;

    if (why && login->input)
        evbuffer_add(unread, login->input->bytes + login->input->at,
                     login->input->size - login->input->at);
    if (why)
        evbuffer_add(unread, buffer_bytes(shell->in), evbuffer_get_length(shell->in));
    pool_clear(&shell->pool);
    if (command || evbuffer_get_length(unread) > 0)
        decoy_flow_log(shell->flow, &(struct decoy_event){.action = "error",
                                                          .request = command,
                                                          .user = login->scope.files.user.name,
                                                          .input = buffer_bytes(unread),
                                                          .input_size = evbuffer_get_length(unread),
                                                          .bytes = evbuffer_get_length(unread),
                                                          .detail = why});
    buffer_destroy(unread);
    shell->has_exited = true;
}

bool shell_step(struct shell *shell)
{
    static const char message[] = "bash: fork: Cannot allocate memory\n";
    uint64_t before = shell->progress;
    bool has_failed;

    if (shell->has_exited)
        return false;
    shell->pause_at = clock_steady() + MILLISECOND;
    if (shell->root && task_resume(shell->root) && !shell->fault)
        return shell->progress != before;
    // The first task has no parent to deal with its faults.
    if ((has_failed = !shell->root || shell->fault))
        terminal_add(shell, shell->err, message, strlen(message));
    end_shell(CONTAINER_OF(shell, struct login, shell),
              has_failed ? "the shell had no memory left" : NULL);
    return false;
}

void shell_free(struct shell *shell)
{
    struct login *login;

    if (!shell)
        return;
    login = CONTAINER_OF(shell, struct login, shell);
    if (!shell->has_exited)
        end_shell(login, "the client left before this was run");
    free(login->command);
    free(login);
}

void shell_end_input(struct shell *shell)
{
    shell->input_ended = true;
}

bool shell_exited(const struct shell *shell, int *status)
{
    *status = shell->status;
    return shell->has_exited;
}

void shell_answer(struct shell *shell, const void *out, size_t out_size, const void *err,
                  size_t err_size, int status)
{
    if (!shell->asked)
        return;
    terminal_add(shell, shell->out, out, out_size);
    terminal_add(shell, shell->err, err, err_size);
    shell->asked->is_answered = true;
    shell->asked->status = status;
    shell_resume(shell);
}

void shell_resume(struct shell *shell)
{
    shell->asked = NULL;
}

char *shell_quote(const char *const *words)
{
    struct evbuffer *text = buffer_create();
    char *command;

    for (; *words; words++) {
        const char *quote = text_plain(*words, "_-+./:,@%") ? "" : "'";

        buffer_text(text, quote);
        for (const char *at = *words; *at; at++)
            buffer_text(text, *at == '\'' ? "'\\''" : (char[]){*at, '\0'});
        evbuffer_add_printf(text, "%s%s", quote, words[1] ? " " : "");
    }
    evbuffer_add(text, "", 1);
    command = must_strdup((const char *)buffer_bytes(text));
    buffer_destroy(text);
    return command;
}
