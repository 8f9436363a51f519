// SPDX-License-Identifier: BSD-3-Clause
// Runs an SSH channel's command in the sandbox's server (base/ipc/server_wire.h). The sandbox may
// be root there, so the frames that come back are its bytes too.
#include "base/ipc/server_wire.h"
#include "honeynet/io/backend.h"
#include "honeynet/servers/server.h"
#include "honeynet/servers/tap.h"

enum {
    SSH_FAILURE = 255
};

struct state {
    struct backend_wait *wait;
    struct stream *server;
    struct tap *tap;
    size_t tapped; // of the bytes that wait in the channel's input
    bool lost;     // the connection to the server has failed
};

static void give_up(struct channel *channel, const char *cause)
{
    decoy_flow_log(channel->flow, &(struct decoy_event){.action = "error",
                                                        .request = channel->command,
                                                        .user = channel->user,
                                                        .detail = cause});
    buffer_text(channel->err, "Connection closed by remote host.\r\n");
    channel->exited = true;
    channel->status = SSH_FAILURE;
}

static void add_word(struct evbuffer *out, const char *word)
{
    evbuffer_add(out, word, strlen(word) + 1);
}

static void send_request(const struct channel *channel, struct evbuffer *out)
{
    static const char *const kinds[] = {
        [CHANNEL_SHELL] = "shell", [CHANNEL_EXEC] = "exec", [CHANNEL_SUBSYSTEM] = "subsystem"};
    struct evbuffer *words = buffer_create();

    add_word(words, channel->user);
    add_word(words, !channel->terminal ? "" : *channel->term ? channel->term : "dumb");
    evbuffer_add_printf(words, "%u%c%u%c", channel->width, 0, channel->height, 0);
    add_word(words, kinds[channel->kind]);
    add_word(words, channel->command);
    buffer_be(out, evbuffer_get_length(words), 4);
    evbuffer_add_buffer(out, words);
    buffer_destroy(words);
}

static void on_moved(void *channel)
{
    channel_wake(channel);
}

static void on_failed(void *context, enum stream_fault fault, const char *detail)
{
    struct channel *channel = context;

    (void)fault, (void)detail;
    ((struct state *)channel->state)->lost = true;
    channel_wake(channel);
}

static void on_connected(void *context, int fd, const char *failure)
{
    static const struct stream_handler handler = {
        .readable = on_moved, .drained = on_moved, .failed = on_failed};
    struct channel *channel = context;
    struct state *state = channel->state;

    state->wait = NULL;
    if (fd < 0) {
        give_up(channel, failure);
    } else {
        state->server =
            stream_new(channel_connection(channel)->honeynet->base, fd, &handler, channel);
        stream_set_tag(state->server, channel->flow->sandbox->entry.id);
        send_request(channel, stream_output(state->server));
    }
    channel_wake(channel);
}

static bool begin(struct channel *channel)
{
    struct state *state = channel->state;
    json_t *ask = server_for_channel(channel->flow);

    if (!ask)
        return false;
    channel->flow->service = "server";
    state->tap = tap_for_channel(channel);
    state->wait = backend_connect(channel_connection(channel)->honeynet, channel->flow, ask,
                                  on_connected, channel);
    json_decref(ask);
    return true;
}

// False if no whole frame waits.
static bool take_frame(struct channel *channel, struct evbuffer *frames)
{
    uint8_t head[SERVER_FRAME_HEAD + 1] = {0};

    evbuffer_copyout(frames, head, sizeof(head));
    size_t size = size_min(load_be16(head + 1), SERVER_FRAME_BYTES);

    if (evbuffer_get_length(frames) < SERVER_FRAME_HEAD + size)
        return false;
    evbuffer_drain(frames, SERVER_FRAME_HEAD);
    if (head[0] == SERVER_OUTPUT || head[0] == SERVER_ERRORS) {
        evbuffer_remove_buffer(frames, head[0] == SERVER_OUTPUT ? channel->out : channel->err,
                               size);
    } else {
        channel->exited = true;
        channel->status = head[SERVER_FRAME_HEAD];
    }
    return true;
}

static void run(struct channel *channel)
{
    struct state *state = channel->state;
    struct stream *server = state->server;
    size_t size = evbuffer_get_length(channel->in);

    // Input is recorded before it is passed on, and even if it never is.
    if (size > state->tapped)
        tap_feed(state->tap, buffer_bytes(channel->in) + state->tapped, size - state->tapped);
    if (server && !state->lost) {
        evbuffer_remove_buffer(channel->in, stream_output(server), stream_room(server));
        if (channel->input_ended && evbuffer_get_length(channel->in) == 0)
            stream_shutdown(server);
    }
    if (stream_peer_is_gone(channel_connection(channel)->stream))
        evbuffer_drain(channel->in, SIZE_MAX);
    state->tapped = evbuffer_get_length(channel->in);
    while (server && !channel->exited && !channel_is_full(channel)) {
        if (take_frame(channel, stream_input(server)))
            continue;
        if (state->lost || stream_ended(server) != STREAM_OPEN)
            give_up(channel, "the server ended the command's connection");
        break;
    }
}

static void finish(struct channel *channel)
{
    struct state *state = channel->state;

    backend_cancel(state->wait);
    (channel->exited && !state->lost ? stream_close : stream_abort)(state->server);
    if (channel->exited)
        tap_exit(state->tap, channel->status);
    tap_free(state->tap);
}

const struct channel_decoy server_channel_decoy = {sizeof(struct state), begin, run, finish};
