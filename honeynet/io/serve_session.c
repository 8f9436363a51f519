// SPDX-License-Identifier: BSD-3-Clause
// Runs a stream decoy over a sandbox's connection, and over its data connection if it has one.
#include "base/clock.h"
#include "honeynet/io/connection.h"

// A session's control connection and its data connection point at each other through `server`.

static void release_data(struct connection *data, bool abort)
{
    struct connection *control = data->server;
    struct data_connection *state = &control->session->data;

    (void)abort;
    control->server = NULL;
    *state = (struct data_connection){.port = state->port, .ended = !state->done};
}

static void release_session(struct connection *connection, bool abort)
{
    if (connection->server)
        connection_close(connection->server, abort);
    decoy_session_free(connection->session);
}

// A transfer whose data connection was reset has failed, but what had come of it counts.
static bool close_if_reset(struct connection *data)
{
    bool is_over = data && stream_peer_is_gone(data->stream) &&
                   stream_ended(data->stream) != STREAM_OPEN &&
                   evbuffer_get_length(stream_input(data->stream)) == 0;

    if (is_over)
        connection_close(data, true);
    return is_over;
}

static void take_input(struct work *work)
{
    struct connection *connection = CONTAINER_OF(work, struct connection, work);
    struct decoy_session *session = connection->session;

    close_if_reset(connection->server);
    connection->output_is_full = decoy_session_run(session);
    if (close_if_reset(connection->server))
        connection->output_is_full = decoy_session_run(session);
    while (session->data.done) {
        if (connection->server)
            connection_close(connection->server, false);
        session->data = (struct data_connection){.port = session->data.port};
        connection->output_is_full = decoy_session_run(session);
    }
}

static void act_on_outcome(struct work *work)
{
    struct connection *connection = CONTAINER_OF(work, struct connection, work);
    const struct decoy_session *session = connection->session;
    // A client may leave before the file that it has sent has been read.
    const struct connection *data = connection->server;
    bool awaits_data = data && stream_ended(data->stream) == STREAM_OPEN;

    if (session->start_tls)
        connection_expect_tls(connection);
    else if (session->cut_short && !session->done)
        stream_call_again(connection->stream);
    else if (session->done || (!connection->output_is_full && !awaits_data &&
                               stream_ended(connection->stream) != STREAM_OPEN))
        connection_close(connection, false);
}

static void run(void *context)
{
    work_start(&((struct connection *)context)->work);
}

static void on_failed(void *connection, enum stream_fault fault, const char *detail)
{
    (void)detail;
    connection_close(connection, fault != STREAM_FAULT_TIMEOUT);
}

void serve_session_resume(struct connection *connection)
{
    static const struct stream_handler handler = {
        .readable = run, .drained = run, .failed = on_failed};

    connection->session->start_tls = false;
    stream_set_handler(connection->stream, &handler, connection);
}

void serve_session(struct connection *connection, const struct stream_decoy *decoy)
{
    connection->session =
        decoy_session_new(decoy, &connection->flow, stream_input(connection->stream),
                          stream_output(connection->stream));
    connection->session->takes_turns = true;
    connection->work.run = take_input;
    connection->work.done = act_on_outcome;
    connection->release = release_session;
    if (decoy->idle_seconds)
        stream_set_timeout(connection->stream, decoy->idle_seconds * SECOND);
    if (decoy->greet && !connection->greeted)
        decoy->greet(connection->session);
    connection->session->response[0] = '\0';
    serve_session_resume(connection);
}

static void run_control(struct connection *control)
{
    if (!control->session->start_tls)
        run(control);
}

static void on_data_moved(void *context)
{
    struct connection *data = context, *control = data->server;

    control->session->data.ended = stream_ended(data->stream) == STREAM_END_CLEAN;
    run_control(control);
}

static void on_data_failed(void *context, enum stream_fault fault, const char *detail)
{
    struct connection *data = context, *control = data->server;

    (void)fault, (void)detail;
    connection_close(data, true);
    run_control(control);
}

bool serve_data_connection(struct connection *connection)
{
    static const struct stream_handler handler = {
        .readable = on_data_moved, .drained = on_data_moved, .failed = on_data_failed};
    const struct tuple *tuple = &connection->flow.ticket.tuple;
    struct open_connection *open;

    LIST_FOREACH (open, &connection->open.sandbox->connections, link) {
        struct connection *control = CONTAINER_OF(open, struct connection, open);

        if (!control->session || control->server ||
            control->session->data.port != tuple->dest_port || !tuple->dest_port ||
            !addr_equal(&control->flow.ticket.tuple.dest, &tuple->dest))
            continue;
        control->server = connection;
        control->session->data = (struct data_connection){.port = tuple->dest_port,
                                                          .in = stream_input(connection->stream),
                                                          .out = stream_output(connection->stream)};
        connection->server = control;
        connection->release = release_data;
        connection->flow.event_count++; // the session records it
        stream_set_handler(connection->stream, &handler, connection);
        run_control(control);
        return true;
    }
    return false;
}
