// SPDX-License-Identifier: BSD-3-Clause
// A session channel of SSH, as a decoy sees it: a shell, a command or a subsystem, with its three
// standard streams and its exit status. It does no I/O.
#pragma once

#include "honeynet/core/flow.h"

enum channel_kind {
    CHANNEL_SHELL,
    CHANNEL_EXEC,
    CHANNEL_SUBSYSTEM,
    CHANNEL_FORWARD, // no channel decoy sees one: it becomes a connection to the further host
};

struct channel {
    struct decoy_flow *flow;
    enum channel_kind kind;
    const char *user;
    const char *command; // or the subsystem's name; "" for a shell
    bool terminal;
    const char *term; // the value of TERM
    unsigned width, height;

    // The command and the input have been searched for honeytokens. The client is held back while
    // LIMIT_STREAM_BUFFER_BYTES of input are unread.
    struct evbuffer *in;
    bool input_ended;
    struct evbuffer *out, *err; // one buffer, on a terminal

    // Set by a decoy that stands before the shell, and given to it as `ask` in shell.h.
    bool (*ask)(void *channel, const char *command);

    bool busy;   // set by the decoy: it has more to do, in a later turn of the loop
    bool exited; // set by the decoy: the channel closes after the output
    int status;
    void *state;
};

struct channel_decoy {
    size_t state_size; // of channel->state, which starts as zeroes
    // Takes a channel of its own kind; false, having changed nothing, for any other.
    bool (*begin)(struct channel *channel);
    // Called after begin(), and whenever input has come or ended or the output has been sent.
    void (*run)(struct channel *channel);
    // Optional: record what is unfinished, and free what the state owns.
    void (*finish)(struct channel *channel);
};

// Whether a decoy should stop, and wait for its next run().
static inline bool channel_is_full(const struct channel *channel)
{
    return evbuffer_get_length(channel->out) + evbuffer_get_length(channel->err) > 32768;
}
