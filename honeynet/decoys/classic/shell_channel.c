// SPDX-License-Identifier: BSD-3-Clause
// Feeds what a sandbox sends on an SSH channel to the decoy shell, or to SFTP.
#include <stdlib.h>

#include "honeynet/core/sftp.h"
#include "honeynet/core/shell.h"
#include "honeynet/decoys/table.h"

struct job {
    struct shell shell;
    struct upload *upload; // the input of a command that writes a file
};

static bool begin_shell(struct channel *channel)
{
    struct job *job = channel->state;
    const char *command = channel->command;

    shell_begin(&job->shell, channel->flow, channel->user, channel->out, channel->err,
                channel->terminal);
    if (channel->kind != CHANNEL_EXEC) {
        shell_welcome(&job->shell);
    } else if (!text_among(command, "sh bash /bin/sh /bin/bash") && !text_is(command, "bash -s")) {
        shell_run(&job->shell, command);
        if (strstr(command, "cat >") || strstr(command, "cat>"))
            job->upload = upload_new(channel->flow->sandbox);
        else
            job->shell.exited = true;
    }
    return true;
}

static void run_shell(struct channel *channel)
{
    struct job *job = channel->state;
    size_t size = evbuffer_get_length(channel->in);

    if (job->upload) {
        upload_add(job->upload, buffer_bytes(channel->in), size);
        evbuffer_drain(channel->in, size);
    }
    while (!job->shell.exited && !channel_is_full(channel) &&
           (evbuffer_get_length(channel->in) > 0 || channel->input_ended)) {
        uint8_t byte = '\n'; // for a last line that has no end
        bool is_last = evbuffer_remove(channel->in, &byte, 1) != 1;

        if (!is_last || job->shell.line_size > 0)
            shell_type(&job->shell, byte);
        job->shell.exited |= is_last;
    }
    channel->exited = job->shell.exited;
    channel->status = job->shell.status;
}

static void finish_shell(struct channel *channel)
{
    struct job *job = channel->state;

    if (job->upload && job->upload->size > 0)
        shell_log_upload(&job->shell, job->upload, channel->command);
    upload_free(job->upload);
}

const struct channel_decoy shell_channel_decoy = {sizeof(struct job), begin_shell, run_shell,
                                                  finish_shell};

static bool begin_sftp(struct channel *channel)
{
    struct decoy_session **session = channel->state;

    if (channel->kind != CHANNEL_SUBSYSTEM)
        return false;
    *session = decoy_session_new(&sftp_decoy, channel->flow, channel->in, channel->out);
    sftp_set_user(*session, channel->user);
    return true;
}

static void run_sftp(struct channel *channel)
{
    struct decoy_session *session = *(struct decoy_session **)channel->state;

    session->scanned = evbuffer_get_length(channel->in);
    channel->exited = !decoy_session_run(session) && (channel->input_ended || session->done);
}

static void finish_sftp(struct channel *channel)
{
    decoy_session_free(*(struct decoy_session **)channel->state);
}

const struct channel_decoy sftp_channel_decoy = {sizeof(struct decoy_session *), begin_sftp,
                                                 run_sftp, finish_sftp};
