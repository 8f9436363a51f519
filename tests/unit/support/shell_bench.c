// SPDX-License-Identifier: BSD-3-Clause
// Runs the decoy shell on bytes in memory.
#include "tests/unit/support/shell_bench.h"

#include "honeynet/shell/shell.h"

EMBED(cases_text, "tests/unit/support/shell_cases.txt");

const char *const shell_cases = cases_text;

int shell_bench_run(struct decoy_bench *bench, struct shell_run run, struct evbuffer *errors)
{
    struct evbuffer *in = buffer_create(), *out = buffer_create();
    struct evbuffer *err = errors ? buffer_create() : NULL;
    struct ticket ticket = {
        .sandbox = 1, .reason = REASON_NO_RULE, .tuple = {.dest_port = 22, .proto = IPPROTO_TCP}};
    struct decoy_flow flow;
    struct shell *shell;
    int status;

    text_copy(ticket.name, sizeof(ticket.name), run.host ? run.host : "app.test");
    decoy_flow_begin(&flow, bench->sandbox, &ticket);
    evbuffer_drain(bench->said, SIZE_MAX);
    if (run.input)
        evbuffer_add(in, run.input, run.input_size ? run.input_size : strlen(run.input));
    shell = shell_new(&(struct shell_setup){.flow = &flow,
                                            .user = run.user ? run.user : "deploy",
                                            .command = run.command,
                                            .in = in,
                                            .out = out,
                                            .err = err ? err : out,
                                            .terminal = run.terminal});
    if (!run.stays_open)
        shell_end_input(shell);
    for (bool goes_on = true; goes_on;) {
        goes_on = shell_step(shell) && --run.steps != 0;
        evbuffer_add_buffer(bench->said, out);
        if (err)
            evbuffer_add_buffer(errors, err);
    }
    if (!shell_exited(shell, &status))
        status = -1;
    shell_free(shell);
    buffer_destroy(in);
    buffer_destroy(out);
    buffer_destroy(err);
    return status;
}

char *shell_case_next(const char **at)
{
    char *command, *end;

    if (!**at)
        return NULL;
    end = command = must_alloc(strlen(*at) + 1);
    for (; **at != '\n' || (*at)[1] == '|'; *at += 1 + (**at == '\n'))
        *end++ = **at;
    ++*at;
    return command;
}
