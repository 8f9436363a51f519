// SPDX-License-Identifier: BSD-3-Clause
// Accepts API connections and reads their requests. It reads only from callers it has admitted.
#include "control/api/server.h"

#include <event2/buffer.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/addr.h"
#include "base/os/unix_socket.h"
#include "base/text.h"
#include "control/api/refusals.h"
#include "control/api/remote_quota.h"
#include "control/capacity.h"
#include "control/log/event_log.h"
#include "proto/http/http.h"

#define SOCKET_FILE "control.sock"
#define ACCEPT_AGAIN_AFTER (100 * MILLISECOND)

struct listener {
    struct listener *next;
    const char *path;
    void (*handle)(struct api_call *call);
    void (*refuse)(struct api_call *call, enum reason reason);
    int fd;
    struct event *acceptor;
    struct event *rest;
};

struct session {
    void (*handle)(struct api_call *call);
    void (*refuse)(struct api_call *call, enum reason reason);
    struct api_call call;
    struct bufferevent *connection;
    struct http_session *http; // reads the request; the answers may be streams, so are written here
    struct http_exchange *exchange; // once the head has come
    enum reason refusal;
    char peer[ADDR_TEXT_SIZE]; // of a remote caller
};

static const struct timeval idle_timeout = {.tv_sec = LIMIT_API_IDLE_SECONDS};
static struct listener *listeners;
static size_t connections;
static size_t closing;

static void on_drained(struct bufferevent *connection, void *context)
{
    (void)context;
    closing--;
    server_hang_up(connection, false);
}

static void on_drain_failed(struct bufferevent *connection, short what, void *context)
{
    (void)what;
    on_drained(connection, context);
}

void server_hang_up(struct bufferevent *connection, bool gently)
{
    if (!gently || evbuffer_get_length(bufferevent_get_output(connection)) == 0) {
        connections--;
        remote_quota_remove(connection);
        bufferevent_free(connection);
        return;
    }
    closing++;
    bufferevent_disable(connection, EV_READ);
    bufferevent_setwatermark(connection, EV_WRITE, 0, 0);
    bufferevent_setcb(connection, NULL, on_drained, on_drain_failed, NULL);
    bufferevent_set_timeouts(connection, NULL, &idle_timeout);
    bufferevent_enable(connection, EV_WRITE);
}

static struct bufferevent *session_end(struct session *session)
{
    struct bufferevent *connection = session->connection;

    bufferevent_setcb(connection, NULL, NULL, NULL, NULL);
    bufferevent_set_timeouts(connection, NULL, NULL);
    http_session_free(session->http);
    http_close(session->exchange);
    evbuffer_free(session->call.body);
    remote_quota_hold(connection, 0);
    fd_close(&session->call.program);
    free(session);
    return connection;
}

// What an answer speaks of is in the log by the time that it arrives.
static struct bufferevent *begin_answer(struct api_call *call, int status, const char *type)
{
    struct bufferevent *connection = session_end(CONTAINER_OF(call, struct session, call));

    event_log_flush();
    evbuffer_add_printf(bufferevent_get_output(connection),
                        "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nConnection: close\r\n", status,
                        http_status_phrase((unsigned)status), type);
    return connection;
}

void api_call_send(struct api_call *call, int status, const char *type, const char *text)
{
    struct bufferevent *connection = begin_answer(call, status, type);

    evbuffer_add_printf(bufferevent_get_output(connection), "Content-Length: %zu\r\n\r\n%s",
                        strlen(text), text);
    server_hang_up(connection, true);
}

struct bufferevent *api_call_stream(struct api_call *call, const char *type)
{
    struct bufferevent *connection = begin_answer(call, 200, type);

    bufferevent_write(connection, "\r\n", 2);
    return connection;
}

static void send_json(void *context, int status, json_t *body)
{
    struct api_call *call = context;
    const struct credentials *caller = &call->credentials;
    char *text = json_dumps(body, JSON_COMPACT | JSON_ENSURE_ASCII);

    if (status == 403 && caller->is_remote)
        refusals_log(caller->name, caller->access != ACCESS_NONE,
                     CONTAINER_OF(call, struct session, call)->peer, text_of(body, "error"));
    INVARIANT(text);
    char *line = must_format("%s\n", text);

    api_call_send(call, status, "application/json", line);
    free(line);
    free(text);
    json_decref(body);
}

struct reply api_call_reply(struct api_call *call)
{
    return (struct reply){send_json, call};
}

static void on_head(void *context, struct http_exchange *exchange, struct http_head *head)
{
    struct session *session = context;

    session->exchange = exchange;
    if (head->expects_continue)
        http_respond(exchange, &(struct http_head){.status = 100});
}

static void on_refused(void *context, struct http_exchange *exchange, enum reason reason)
{
    struct session *session = context;

    session->exchange = exchange;
    session->refusal = reason;
}

// The session is never told that its input has ended, so it ends only after a refusal.
static void on_ended(void *context, enum reason reason)
{
    (void)context, (void)reason;
}

// on_input() runs the session until it is stuck, so it never needs waking.
static void on_wake(void *context)
{
    (void)context;
}

// From here on the call is its handler's, whatever becomes of the caller.
static void hand_over(struct bufferevent *connection)
{
    bufferevent_disable(connection, EV_READ);
    bufferevent_setcb(connection, NULL, NULL, NULL, NULL);
}

static void on_input(struct bufferevent *connection, void *context)
{
    struct session *session = context;
    struct api_call *call = &session->call;

    do
        http_session_run(session->http);
    while (session->exchange &&
           evbuffer_remove_buffer(http_body(session->exchange), call->body, INT_MAX) > 0);
    if (!session->exchange)
        return;
    const struct http_head *head = http_received_head(session->exchange);
    // Only a policy needs a large body.
    int most = call->credentials.is_remote && call->credentials.access != ACCESS_HARNESS
                   ? LIMIT_REMOTE_BODY_BYTES
                   : LIMIT_API_BODY_BYTES;

    if (session->refusal != REASON_NONE) {
        hand_over(connection);
        session->refuse(call, session->refusal);
    } else if (head->length > (uint64_t)most || evbuffer_get_length(call->body) > (size_t)most) {
        reply_fail(api_call_reply(call), 413, "the body is over %d bytes", most);
    } else if (!remote_quota_hold(connection, head->has_length ? head->length
                                                               : evbuffer_get_length(call->body))) {
        reply_fail(api_call_reply(call), 429, "this user's unanswered requests are over %d bytes",
                   LIMIT_REMOTE_USER_BYTES);
    } else if (http_received_all(session->exchange) || head->websocket) {
        hand_over(connection);
        call->method = head->method;
        call->target = head->target;
        session->handle(call);
    }
}

static void on_abandoned(struct bufferevent *connection, short what, void *session)
{
    (void)connection, (void)what;
    server_hang_up(session_end(session), false);
}

static struct session *session_new(int fd, void (*handle)(struct api_call *call),
                                   void (*refuse)(struct api_call *call, enum reason reason))
{
    struct session *session = must_alloc(sizeof(*session));

    connections++;
    session->call.program = -1;
    session->handle = handle;
    session->refuse = refuse;
    session->connection = bufferevent_socket_new(control.base, fd, BEV_OPT_CLOSE_ON_FREE);
    session->call.body = evbuffer_new();
    INVARIANT(session->connection && session->call.body);
    return session;
}

static void session_read(struct session *session)
{
    static const struct http_handler reader = {
        .head = on_head, .refused = on_refused, .failed = on_refused, .ended = on_ended};
    struct http_transport transport = {.input = bufferevent_get_input(session->connection),
                                       .output = bufferevent_get_output(session->connection),
                                       .wake = on_wake};

    session->http = http_session_new(HTTP_SERVER, HTTP_1_1, &transport, &reader, session);
    bufferevent_set_max_single_write(session->connection, 1 << 20);
    bufferevent_setcb(session->connection, on_input, NULL, on_abandoned, session);
    bufferevent_set_timeouts(session->connection, &idle_timeout, NULL);
    bufferevent_enable(session->connection, EV_READ);
}

static void on_rested(evutil_socket_t fd, short what, void *context)
{
    struct listener *listener = context;

    (void)fd, (void)what;
    event_add(listener->acceptor, NULL);
}

// It is held from now on, since the caller may end and its number go to another user's process.
static int open_program(pid_t pid)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/exe", pid);
    return open(path, O_PATH | O_CLOEXEC);
}

static void on_accept(evutil_socket_t socket, short what, void *context)
{
    struct listener *listener = context;
    int fd = connections < size_max(LIMIT_API_CONNECTIONS, 2 * capacity.sandboxes)
                 ? accept4(socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)
                 : -1;

    (void)what;
    if (fd < 0) {
        event_del(listener->acceptor);
        timer_start(listener->rest, ACCEPT_AGAIN_AFTER);
        return;
    }
    struct session *session = session_new(fd, listener->handle, listener->refuse);
    pid_t pid;

    if (!credentials_admit(fd, &session->call.credentials, &pid)) {
        reply_fail(api_call_reply(&session->call), 403,
                   "only root and the gateway's configured group may use it");
        return;
    }
    if (strcmp(listener->path, SOCKET_FILE) != 0)
        session->call.program = open_program(pid);
    session_read(session);
}

bool server_share(struct error *error)
{
    gid_t group = control.config->group;
    struct stat status;
    bool done;

    if (control.config->has_group)
        done = chown(".", -1, group) == 0 && chmod(".", 0750) == 0 &&
               chown(SOCKET_FILE, -1, group) == 0 && chmod(SOCKET_FILE, 0660) == 0;
    else // a group that was once configured must not go on reading the log
        done = stat(".", &status) == 0 && (status.st_gid == getegid() || chmod(".", 0700) == 0);
    return done || fail_errno(error, "cannot set who may use %s", control.state);
}

bool server_listen(const char *path, void (*handle)(struct api_call *call),
                   void (*refuse)(struct api_call *call, enum reason reason), struct error *error)
{
    int fd = unix_listen(path, 0600, error);

    if (fd < 0)
        return false;
    struct listener *listener = must_alloc(sizeof(*listener));

    *listener = (struct listener){
        .next = listeners,
        .path = path,
        .handle = handle,
        .refuse = refuse,
        .fd = fd,
        .acceptor = event_new(control.base, fd, EV_READ | EV_PERSIST, on_accept, listener),
        .rest = evtimer_new(control.base, on_rested, listener)};
    listeners = listener;
    event_add(listener->acceptor, NULL);
    return true;
}

static void refuse_call(struct api_call *call, enum reason reason)
{
    reply_fail(api_call_reply(call), (int)http_refusal_status(reason), "%s",
               reason_meaning(reason));
}

bool server_start(void (*handle)(struct api_call *call), struct error *error)
{
    return server_listen(SOCKET_FILE, handle, refuse_call, error) && server_share(error);
}

void server_adopt(int fd, const struct credentials *credentials, const char *peer,
                  void (*handle)(struct api_call *call))
{
    struct session *session = session_new(fd, handle, refuse_call);

    remote_quota_add(session->connection, credentials->name);
    session->call.credentials = *credentials;
    text_copy(session->peer, sizeof(session->peer), peer);
    if (credentials->access == ACCESS_NONE)
        reply_fail(api_call_reply(&session->call), 403,
                   "the gateway's remote.users does not list %s", CREDENTIALS_TEXT(credentials));
    else
        session_read(session);
}

void server_stop(void)
{
    for (struct listener *listener; (listener = listeners);) {
        listeners = listener->next;
        unlink(listener->path);
        event_drop(&listener->acceptor);
        event_drop(&listener->rest);
        fd_close(&listener->fd);
        free(listener);
    }
}

bool server_idle(void)
{
    return closing == 0;
}
