// SPDX-License-Identifier: BSD-3-Clause
// Carries a sandbox's SSH channel to its honeynet and back, as channel_wire.h describes.
//
// One shell, exec, subsystem or forward request gives a job its `stream`. When the honeynet has
// ended that and all is sent, the job is `finished`. It is freed once the client has `closed` the
// channel. Input that the stream has no room for is `held` in libssh, which then stops widening the
// client's window.
#include "honeynet/io/ssh_channel.h"

#include <stdlib.h>

#include "base/stream.h"
#include "honeynet/io/channel_wire.h"
#include "honeynet/io/sandboxes.h"

struct ssh_job {
    ssh_channel channel;
    struct ssh_channel_callbacks_struct callbacks;
    struct ssh_login *login;
    struct channel_head head;
    struct stream *stream;
    enum frame_type frame;
    size_t frame_left;
    size_t held, reserved;
    bool reading; // what is held, so newer bytes must wait behind it
    bool input_ended, failed, finished, closed;
};

static void log_error(struct ssh_job *job, const char *request, const char *detail)
{
    decoy_flow_log(&job->login->flow, &(struct decoy_event){.action = "error",
                                                            .request = request,
                                                            .detail = detail,
                                                            .user = job->login->user});
}

static int on_data(ssh_session session, ssh_channel channel, void *bytes, uint32_t size,
                   int is_stderr, void *context)
{
    struct ssh_job *job = context;
    struct decoy_sandbox *sandbox = job->login->flow.sandbox;

    (void)session, (void)channel;
    if (is_stderr || job->failed || job->finished)
        return (int)size;
    if (size > job->reserved && decoy_sandbox_reserve(sandbox, size - job->reserved))
        job->reserved = size;
    if (size > job->reserved) {
        log_error(job, NULL, "too much input waits on SSH channels");
        job->failed = true;
        return (int)size;
    }
    job->held = size;
    if (!job->stream || job->reading || stream_room(job->stream) == 0)
        return 0;
    job->held = 0;
    evbuffer_add(stream_output(job->stream), bytes, size);
    return (int)size;
}

static void on_eof(ssh_session session, ssh_channel channel, void *context)
{
    (void)session, (void)channel;
    ((struct ssh_job *)context)->input_ended = true;
}

static void on_close(ssh_session session, ssh_channel channel, void *context)
{
    (void)session, (void)channel;
    ((struct ssh_job *)context)->closed = true;
}

static int on_terminal(ssh_session session, ssh_channel channel, const char *term, int width,
                       int height, int pixels_wide, int pixels_high, void *context)
{
    struct channel_head *head = &((struct ssh_job *)context)->head;

    (void)session, (void)channel, (void)pixels_wide, (void)pixels_high;
    head->terminal = true;
    head->width = (uint16_t)width;
    head->height = (uint16_t)height;
    text_copy(head->term, sizeof(head->term), term);
    return 0;
}

static void on_moved(void *context)
{
    event_active(((struct ssh_job *)context)->login->watch, EV_READ, 0);
}

static void on_failed(void *context, enum stream_fault fault, const char *detail)
{
    (void)fault, (void)detail;
    ((struct ssh_job *)context)->failed = true;
    on_moved(context);
}

static bool hand_over(struct ssh_job *job, enum channel_kind kind, const char *command)
{
    static const struct stream_handler handler = {
        .readable = on_moved, .drained = on_moved, .failed = on_failed};
    struct ssh_login *login = job->login;
    const struct ticket *ticket = &login->flow.ticket;
    size_t size = strlen(command);
    int pair[2] = {-1, -1};

    if (job->stream)
        return false;
    if (size > LIMIT_DECOY_MESSAGE_BYTES) {
        decoy_flow_scan(&login->flow, NULL, command, size, NULL);
        log_error(job, command, "a message is too long");
    } else if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0 ||
               !decoy_hand_over(login->flow.sandbox, login->honeynet, ticket, sizeof(*ticket),
                                pair[1])) {
        log_error(job, command, "the honeynet did not take the channel");
        fd_close(&pair[0]);
    } else {
        job->head.kind = kind;
        job->head.command_size = (uint32_t)size;
        text_copy(job->head.user, sizeof(job->head.user), login->user);
        job->stream = stream_new(event_get_base(login->watch), pair[0], &handler, job);
        stream_set_tag(job->stream, ticket->sandbox);
        evbuffer_add(stream_output(job->stream), &job->head, sizeof(job->head));
        evbuffer_add(stream_output(job->stream), command, size);
    }
    fd_close(&pair[1]);
    return job->stream != NULL;
}

static int on_shell(ssh_session session, ssh_channel channel, void *context)
{
    (void)session, (void)channel;
    return !hand_over(context, CHANNEL_SHELL, "");
}

static int on_command(ssh_session session, ssh_channel channel, const char *command, void *context)
{
    (void)session, (void)channel;
    return !hand_over(context, CHANNEL_EXEC, command);
}

static int on_subsystem(ssh_session session, ssh_channel channel, const char *name, void *context)
{
    struct ssh_job *job = context;
    char *request;

    (void)session, (void)channel;
    if (text_is(name, "sftp"))
        return !hand_over(job, CHANNEL_SUBSYSTEM, name);
    request = must_format("subsystem %s", name);
    decoy_flow_log(&job->login->flow, &(struct decoy_event){.action = "command",
                                                            .request = request,
                                                            .response = "refused",
                                                            .user = job->login->user});
    free(request);
    return 1;
}

// The variable is refused, as sshd refuses those that it has not been told to accept.
static int on_variable(ssh_session session, ssh_channel channel, const char *name,
                       const char *value, void *context)
{
    struct ssh_login *login = ((struct ssh_job *)context)->login;
    char *request = must_format("env %s=%s", name, value);

    (void)session, (void)channel;
    decoy_flow_scan(&login->flow, NULL, request, strlen(request),
                    &(struct decoy_event){.request = request, .user = login->user});
    free(request);
    return 1;
}

struct ssh_job *ssh_job_new(struct ssh_login *login)
{
    struct ssh_job *job = must_alloc(sizeof(*job));

    if (!(job->channel = ssh_channel_new(login->session))) {
        free(job);
        return NULL;
    }
    job->login = login;
    job->callbacks = (struct ssh_channel_callbacks_struct){
        .size = sizeof(job->callbacks),
        .userdata = job,
        .channel_data_function = on_data,
        .channel_eof_function = on_eof,
        .channel_close_function = on_close,
        .channel_pty_request_function = on_terminal,
        .channel_env_request_function = on_variable,
        .channel_shell_request_function = on_shell,
        .channel_exec_request_function = on_command,
        .channel_subsystem_request_function = on_subsystem,
    };
    ssh_set_channel_callbacks(job->channel, &job->callbacks);
    return job;
}

bool ssh_job_forward(struct ssh_job *job, ssh_message request, const char *host, uint16_t port,
                     enum reason floor)
{
    job->head.port = port;
    job->head.floor = floor;
    if (hand_over(job, CHANNEL_FORWARD, host) &&
        ssh_message_channel_request_open_reply_accept_channel(request, job->channel) >= 0)
        return true;
    job->closed = true;
    return false;
}

ssh_channel ssh_job_channel(const struct ssh_job *job)
{
    return job ? job->channel : NULL;
}

// What the client sent last must still be recorded, though nobody will read the answer. What libssh
// holds cannot be taken here, since reading it may run callbacks.
static void send_last_input(struct ssh_job *job)
{
    size_t unsent = socket_send_last(stream_fd(job->stream), stream_output(job->stream), false);

    if (!job->failed && stream_ended(job->stream) == STREAM_OPEN)
        decoy_flow_log_unread(&job->login->flow, unsent + job->held, UNREAD_AT_END);
}

void ssh_job_free(struct ssh_job *job)
{
    if (!job)
        return;
    if (job->stream)
        send_last_input(job);
    ssh_remove_channel_callbacks(job->channel, &job->callbacks);
    // An open channel is left to its session: freeing it writes, and libssh then runs callbacks.
    if (job->closed)
        ssh_channel_free(job->channel);
    decoy_sandbox_release(job->login->flow.sandbox, job->reserved);
    stream_free(job->stream);
    free(job);
}

static void send_input(struct ssh_job *job)
{
    // libssh widens the window after every read, so all that it holds is taken at once.
    if (job->held > 0 && stream_room(job->stream) > 0) {
        uint32_t size = (uint32_t)job->held;
        char *bytes = must_alloc(size);

        job->reading = true;
        int taken = ssh_channel_read_timeout(job->channel, bytes, size, false, 0);

        evbuffer_add(stream_output(job->stream), bytes, taken > 0 ? (size_t)taken : 0);
        taken = ssh_channel_poll(job->channel, false);
        job->held = taken > 0 ? (size_t)taken : 0;
        job->reading = false;
        free(bytes);
    }
    if (job->input_ended && job->held == 0)
        stream_shutdown(job->stream);
}

// False if the next frame has not come. A forward's bytes pass as one endless frame.
static bool begin_frame(struct ssh_job *job, struct evbuffer *input)
{
    uint8_t head[FRAME_HEAD_BYTES];

    if (job->head.kind == CHANNEL_FORWARD) {
        job->frame_left = SIZE_MAX;
    } else if (job->frame_left == 0 && evbuffer_get_length(input) >= sizeof(head)) {
        evbuffer_remove(input, head, sizeof(head));
        job->frame = head[0];
        job->frame_left = load_be16(head + 1);
    }
    return job->frame_left > 0 && evbuffer_get_length(input) > 0;
}

// True if nothing is left that could be sent.
static bool send_output(struct ssh_job *job)
{
    struct evbuffer *input = stream_input(job->stream);
    uint8_t slice[FRAME_BYTES]; // a copy, as libssh may run callbacks while it writes

    while (begin_frame(job, input)) {
        size_t size = size_min(job->frame_left, sizeof(slice));
        int sent = 1;

        if (job->frame != FRAME_STATUS)
            size = size_min(size, ssh_channel_window_size(job->channel));
        if (size == 0 || ssh_get_status(job->login->session) & SSH_WRITE_PENDING)
            return false;
        size = (size_t)evbuffer_copyout(input, slice, size);
        if (job->frame == FRAME_STATUS)
            ssh_channel_request_send_exit_status(job->channel, slice[0]);
        else if (job->frame == FRAME_ERRORS)
            sent = ssh_channel_write_stderr(job->channel, slice, (uint32_t)size);
        else
            sent = ssh_channel_write(job->channel, slice, (uint32_t)size);
        if (sent <= 0)
            return false;
        evbuffer_drain(input, (size_t)sent);
        job->frame_left -= (size_t)sent;
    }
    return true;
}

bool ssh_job_run(struct ssh_job *job)
{
    if (!job->stream || job->finished || job->closed)
        return !job->closed;
    bool sent_all = send_output(job);

    if (!job->failed)
        send_input(job);
    if (sent_all && (job->failed || stream_ended(job->stream) != STREAM_OPEN)) {
        job->finished = true;
        // ssh_channel_close() would send the EOF itself, but gives up if the socket is full.
        ssh_channel_send_eof(job->channel);
        ssh_channel_close(job->channel);
    }
    return !job->closed;
}
