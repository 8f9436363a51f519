// SPDX-License-Identifier: BSD-3-Clause
// A shell on an SSH channel whose command lines go to the operator's responder first. The built-in
// shell still does the line editing, and runs whatever the responder does not answer.
#include <stdlib.h>

#include "honeynet/core/responder.h"
#include "honeynet/decoys/table.h"
#include "honeynet/io/fetch.h"
#include "honeynet/shell/shell.h"

struct job {
    struct shell *shell; // first, since it is all the state that the shell's own row has
    struct fetch *fetch;
    char *line; // that the fetch is about
};

static void give_answer(struct channel *channel, const json_t *answer)
{
    struct job *job = channel->state;
    const json_t *out = json_object_get(answer, "stdout"), *err = json_object_get(answer, "stderr");
    const char *shown = json_string_value(json_string_length(out) > 0 ? out : err);
    char *first_line =
        must_format("%.*s", shown ? (int)strcspn(shown, "\n") : 0, shown ? shown : "");
    int status = (uint8_t)number_of(answer, "status");

    channel->flow->service = "responder";
    decoy_flow_log(channel->flow, &(struct decoy_event){.action = "command",
                                                        .request = job->line,
                                                        .response = first_line,
                                                        .user = channel->user,
                                                        .faked = status ? NULL : "a shell command",
                                                        .exit_status = &status});
    channel->flow->service = "ssh";
    free(first_line);
    shell_answer(job->shell, json_string_value(out), json_string_length(out),
                 json_string_value(err), json_string_length(err), status);
}

// A responder sees no input, so an upload that it answered would be lost and raise no alarm.
static bool may_read_input(const struct channel *channel, const char *line)
{
    return strstr(line, "cat >") || strstr(line, "cat>") || text_after(line, "scp -") ||
           (text_is(line, channel->command) && evbuffer_get_length(channel->in) > 0);
}

static void on_reply(void *context, struct http_head *reply, struct evbuffer *body,
                     const char *failure)
{
    struct channel *channel = context;
    struct job *job = channel->state;
    json_t *answer = NULL;

    job->fetch = NULL;
    if (reply)
        answer = responder_read_output(reply, body, &failure);
    if (failure)
        responder_log_failure(channel->flow, job->line, failure);
    if (answer && !may_read_input(channel, job->line))
        give_answer(channel, answer);
    else
        shell_resume(job->shell);
    json_decref(answer);
    channel_wake(channel);
}

static bool ask(void *context, const char *line)
{
    struct channel *channel = context;
    struct job *job = channel->state;
    json_t *responder = may_read_input(channel, line) ? NULL : responder_for(channel->flow);
    struct http_head head = {0};

    if (!responder)
        return false;
    fetch_cancel(job->fetch); // for a line that was interrupted
    free(job->line);
    job->line = must_strdup(line);
    responder_label(&head, channel->flow, channel->user);
    job->fetch = fetch_start(channel_connection(channel), responder, &head, job->line,
                             strlen(job->line), on_reply, channel);
    http_head_clear(&head);
    json_decref(responder);
    return true;
}

static bool begin(struct channel *channel)
{
    json_t *responder = responder_for(channel->flow);

    if (!responder)
        return false;
    json_decref(responder);
    channel->ask = ask;
    return shell_channel_decoy.begin(channel);
}

static void run(struct channel *channel)
{
    shell_channel_decoy.run(channel);
}

static void finish(struct channel *channel)
{
    struct job *job = channel->state;

    fetch_cancel(job->fetch);
    shell_channel_decoy.finish(channel);
    free(job->line);
}

const struct channel_decoy responder_channel_decoy = {sizeof(struct job), begin, run, finish};
