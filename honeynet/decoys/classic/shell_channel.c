// SPDX-License-Identifier: BSD-3-Clause
// Feeds what a sandbox sends on an SSH channel to the decoy shell, or to SFTP.
#include "honeynet/decoys/table.h"
#include "honeynet/files/sftp.h"
#include "honeynet/shell/shell.h"

static bool begin_shell(struct channel *channel)
{
    *(struct shell **)channel->state = shell_new(
        &(struct shell_setup){.flow = channel->flow,
                              .user = channel->user,
                              .command = channel->kind == CHANNEL_EXEC ? channel->command : NULL,
                              .in = channel->in,
                              .out = channel->out,
                              .err = channel->err,
                              .terminal = channel->terminal,
                              .width = channel->width,
                              .ask = channel->ask,
                              .context = channel});
    return true;
}

static void run_shell(struct channel *channel)
{
    struct shell *shell = *(struct shell **)channel->state;

    if (channel->input_ended)
        shell_end_input(shell);
    channel->busy = !channel_is_full(channel) && shell_step(shell);
    channel->exited = shell_exited(shell, &channel->status);
}

static void finish_shell(struct channel *channel)
{
    shell_free(*(struct shell **)channel->state);
}

const struct channel_decoy shell_channel_decoy = {sizeof(struct shell *), begin_shell, run_shell,
                                                  finish_shell};

static bool begin_sftp(struct channel *channel)
{
    struct decoy_session **session = channel->state;

    if (channel->kind != CHANNEL_SUBSYSTEM)
        return false;
    *session = decoy_session_new(&sftp_decoy, channel->flow, channel->in, channel->out);
    (*session)->takes_turns = true;
    sftp_set_user(*session, channel->user);
    return true;
}

static void run_sftp(struct channel *channel)
{
    struct decoy_session *session = *(struct decoy_session **)channel->state;

    session->scanned = evbuffer_get_length(channel->in);
    channel->exited = !decoy_session_run(session) && !session->cut_short &&
                      (channel->input_ended || session->done);
    channel->busy = session->cut_short;
}

static void finish_sftp(struct channel *channel)
{
    decoy_session_free(*(struct decoy_session **)channel->state);
}

const struct channel_decoy sftp_channel_decoy = {sizeof(struct decoy_session *), begin_sftp,
                                                 run_sftp, finish_sftp};
