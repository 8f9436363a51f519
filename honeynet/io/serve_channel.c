// SPDX-License-Identifier: BSD-3-Clause
// Serves an SSH channel that sshd has handed over: reads its head, offers it to each channel decoy,
// and sends back in frames what that prints. Its bytes are a sandbox's, and sshd may have been
// taken over.
#include <stdlib.h>

#include "base/text.h"
#include "honeynet/decoys/table.h"
#include "honeynet/io/channel_wire.h"
#include "honeynet/io/connection.h"

struct server {
    struct channel channel;
    struct connection *connection;
    const struct channel_decoy *decoy;
    struct channel_head head;
    char *command;
    struct honeytoken_scan scan;
    size_t scanned; // of the bytes that wait in the input
};

struct connection *channel_connection(struct channel *channel)
{
    return CONTAINER_OF(channel, struct server, channel)->connection;
}

static void release(struct connection *connection, bool abort)
{
    struct server *server = connection->server;
    struct channel *channel = &server->channel;

    (void)abort;
    if (!server->decoy)
        decoy_flow_log(channel->flow,
                       &(struct decoy_event){.action = "error",
                                             .request = channel->command,
                                             .user = channel->user,
                                             .detail = "it was ended before it began"});
    else if (server->decoy->finish)
        server->decoy->finish(channel);
    if (channel->err != channel->out)
        buffer_destroy(channel->err);
    buffer_destroy(channel->out);
    free(channel->state);
    free(server->command);
    free(server);
}

static void add_frame_head(struct evbuffer *to, enum frame_type type, size_t size)
{
    buffer_be(to, type, 1);
    buffer_be(to, size, 2);
}

// True if nothing is left.
static bool send_frames(struct stream *stream, struct evbuffer *from, enum frame_type type)
{
    while (evbuffer_get_length(from) > 0 && stream_room(stream) > 0) {
        size_t size = size_min(evbuffer_get_length(from), FRAME_BYTES);

        add_frame_head(stream_output(stream), type, size);
        evbuffer_remove_buffer(from, stream_output(stream), size);
    }
    return evbuffer_get_length(from) == 0;
}

static void choose_decoy(struct server *server)
{
    struct channel *channel = &server->channel;

    for (const struct channel_decoy *const *decoy = channel_decoys; !server->decoy; decoy++) {
        free(channel->state);
        channel->state = must_alloc((*decoy)->state_size + 1);
        if ((*decoy)->begin(channel))
            server->decoy = *decoy;
    }
}

static void run_decoy(struct work *work)
{
    struct server *server = CONTAINER_OF(work, struct connection, work)->server;
    struct channel *channel = &server->channel;
    size_t size = evbuffer_get_length(channel->in);

    if (size > server->scanned)
        decoy_flow_scan(channel->flow, &server->scan, buffer_bytes(channel->in) + server->scanned,
                        size - server->scanned, NULL);
    channel->input_ended = stream_ended(server->connection->stream) != STREAM_OPEN;
    channel->busy = false;
    if (!server->decoy)
        choose_decoy(server);
    if (!channel->exited)
        server->decoy->run(channel);
    // When time is short, a command that only keeps running has no more to tell.
    channel->busy &= evbuffer_get_length(channel->in) > 0 || !work_is_hurried();
    if (channel->exited)
        evbuffer_drain(channel->in, size);
    server->scanned = evbuffer_get_length(channel->in);
}

static void send_output(struct work *work)
{
    struct connection *connection = CONTAINER_OF(work, struct connection, work);
    struct server *server = connection->server;
    struct channel *channel = &server->channel;

    if (send_frames(connection->stream, channel->out, FRAME_OUTPUT) &&
        send_frames(connection->stream, channel->err, FRAME_ERRORS) && channel->exited) {
        add_frame_head(stream_output(connection->stream), FRAME_STATUS, 1);
        buffer_be(stream_output(connection->stream), (uint8_t)channel->status, 1);
        connection_close(connection, false);
    } else if (stream_peer_is_gone(connection->stream) && channel->input_ended &&
               (!channel->busy || evbuffer_get_length(channel->in) == 0)) {
        connection_close(connection, true);
    } else if (channel->busy) {
        stream_call_again(connection->stream);
    }
}

static void run(void *context)
{
    work_start(&((struct connection *)context)->work);
}

void channel_wake(struct channel *channel)
{
    run(channel_connection(channel));
}

static void on_failed(void *connection, enum stream_fault fault, const char *detail)
{
    (void)fault, (void)detail;
    connection_close(connection, true);
}

// Takes the command.
static void begin(struct connection *connection, const struct channel_head *head, char *command)
{
    static const struct stream_handler handler = {
        .readable = run, .drained = run, .failed = on_failed};
    struct server *server = must_alloc(sizeof(*server));
    struct channel *channel = &server->channel;

    *server = (struct server){.connection = connection, .head = *head, .command = command};
    server->head.user[sizeof(head->user) - 1] = server->head.term[sizeof(head->term) - 1] = '\0';
    *channel = (struct channel){.flow = &connection->flow,
                                .kind = head->kind,
                                .user = server->head.user,
                                .command = command,
                                .terminal = head->terminal,
                                .term = server->head.term,
                                .width = head->width,
                                .height = head->height,
                                .in = stream_input(connection->stream),
                                .out = buffer_create()};
    channel->err = channel->terminal ? channel->out : buffer_create();
    connection->server = server;
    connection->release = release;
    connection->work.run = run_decoy;
    connection->work.done = send_output;
    // The SSH connection has a time-out of its own, and its end closes every channel.
    stream_set_timeout(connection->stream, 0);
    decoy_flow_scan(channel->flow, NULL, command, strlen(command),
                    &(struct decoy_event){.request = command, .user = channel->user});
    stream_set_handler(connection->stream, &handler, connection);
    run(connection);
}

static void read_head(void *context)
{
    struct connection *connection = context;
    struct evbuffer *input = stream_input(connection->stream);
    struct channel_head head = {0};

    evbuffer_copyout(input, &head, sizeof(head));
    if (head.kind > CHANNEL_FORWARD || (head.floor && !reason_name(head.floor)) ||
        head.command_size > LIMIT_DECOY_MESSAGE_BYTES) {
        connection_fail(connection, "an SSH channel was refused", "its head is malformed");
        return;
    }
    if (evbuffer_get_length(input) < sizeof(head) + head.command_size) {
        if (stream_ended(connection->stream) != STREAM_OPEN)
            connection_close(connection, false);
        return;
    }
    char *command = must_alloc(head.command_size + 1UL);

    evbuffer_drain(input, sizeof(head));
    evbuffer_remove(input, command, head.command_size);
    if (head.kind == CHANNEL_FORWARD) {
        connection_redirect(connection, command, head.port, head.floor);
        free(command);
    } else {
        begin(connection, &head, command);
    }
}

void serve_channel(struct connection *connection)
{
    static const struct stream_handler handler = {.readable = read_head, .failed = on_failed};

    connection->flow.service = connection->flow.app_proto = "ssh";
    connection->flow.event_count++; // `sshd` has recorded the login
    stream_set_handler(connection->stream, &handler, connection);
}
