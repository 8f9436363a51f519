// SPDX-License-Identifier: BSD-3-Clause
// A session (session.h) from attach to detach. The events that it reads quote the sandbox.
//
// It subscribes to the sandbox's events before attaching, so that none is missed. Those events then
// drive it: `halt` ends the wait, unless the sandbox was paused and a `release` may follow, and
// `detach` is the last. A stream that ends without `detach` means that the gateway was lost.
#include "cli/session.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/limit.h"
#include "base/os/file.h"
#include "base/text.h"
#include "cli/client.h"

enum {
    LAST_EVENTS_MILLISECONDS = 30000
};

#define LOST "the gateway was lost, so the sandbox was ended; its events may be incomplete"

static const int watched_signals[] = {SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
                                      SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP, SIGCONT};

static const char *name_of(const struct session *session)
{
    return text_of(session->request, "name");
}

void session_fail(struct session *session, const struct error *error)
{
    if (!session->failed)
        session->failure = *error;
    session->failed = true;
}

static void lose_evidence(struct session *session, const char *what, const char *cause)
{
    if (!session->evidence_lost)
        fail(&session->loss, "%s: %s", what, cause);
    session->evidence_lost = true;
}

int session_watch_signals(struct error *error)
{
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(watched_signals); i++)
        sigaddset(&set, watched_signals[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    int fd = signalfd(-1, &set, SFD_CLOEXEC);

    if (fd < 0)
        fail_errno(error, "cannot watch for signals");
    return fd;
}

static bool attach_sandbox(struct session *session, struct error *error)
{
    char *path = must_format("/v1/events?sandbox=%s", name_of(session));

    session->stream = client_open(session->state, "GET", path, NULL, NULL, error);
    free(path);
    if (session->stream < 0)
        return false;
    json_t *reply = client_call(session->state, "POST", "/v1/sandboxes",
                                json_incref(session->request), NULL, error);

    if (!reply)
        return false;
    session->attached = true;
    // A quarantine outlives its sandbox, and applies to the next one of that name.
    session->halted = json_object_get(reply, "quarantine") != NULL;
    json_decref(reply);
    return true;
}

bool session_attach(struct session *session, pid_t pid, struct error *error)
{
    json_object_set_new(session->request, "pid", json_integer(pid));
    if (session->server ? !session_link_server(session, error) : !attach_sandbox(session, error))
        return false;
    session->line = must_alloc(LIMIT_RUN_EVENT_LINE);
    session->deadline = session->timeout ? clock_steady() + session->timeout * SECOND : 0;
    session->signals = session_watch_signals(error);
    if (session->halted)
        text_copy(session->cause, sizeof(session->cause), "its name is still in quarantine");
    return !session->halted && session->signals >= 0;
}

static void follow_control(struct session *session, const json_t *control)
{
    const char *action = text_of(control, "action");
    const char *cause = text_of(control, "cause");

    if (!action)
        return;
    if (strcmp(action, "halt") == 0) {
        session->halted = true;
        // Nobody can release a sandbox of a temporary gateway, so there a pause ends the run.
        session->paused = flag_of(control, "paused") && !session->gateway;
        if (cause && !session->cause[0])
            text_copy(session->cause, sizeof(session->cause), cause);
    } else if (strcmp(action, "release") == 0 && session->paused) {
        session->halted = session->paused = false;
        session->cause[0] = '\0';
    } else if (strcmp(action, "detach") == 0) {
        session->detached = true;
        session->halted |= flag_of(control, "halted");
    }
}

static void take_line(struct session *session, const char *line, size_t size)
{
    json_t *event = json_loadb(line, size, JSON_ALLOW_NUL, NULL);
    const char *type = text_of(event, "event_type");

    for (size_t i = 0; i < COUNT_OF(session->logs); i++) {
        if (session->logs[i] >= 0 && !fd_write(session->logs[i], line, size))
            lose_evidence(session, "cannot write the sandbox's events", strerror(errno));
    }
    summary_add(session->summary, line, size);
    if (type && strcmp(type, "control") == 0)
        follow_control(session, json_object_get(event, "control"));
    json_decref(event);
}

static void read_events(struct session *session)
{
    char *line = session->line;
    ssize_t got =
        read(session->stream, line + session->line_size, LIMIT_RUN_EVENT_LINE - session->line_size);

    if (got <= 0) {
        fd_close(&session->stream);
        return;
    }
    char *end = line + session->line_size + got;

    for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line))); line = newline + 1)
        take_line(session, line, (size_t)(newline + 1 - line));
    session->line_size = (size_t)(end - line);
    memmove(session->line, line, session->line_size);
}

// Milliseconds for poll().
static int time_left(const struct session *session)
{
    uint64_t now = clock_steady();

    if (session->deadline == 0)
        return -1;
    if (now >= session->deadline)
        return 0;
    return (int)size_min((session->deadline - now) / MILLISECOND + 1, INT_MAX);
}

enum session_wake session_wait(struct session *session, int fd, struct signalfd_siginfo *signal)
{
    struct error error;

    while (!session->failed && !session->evidence_lost && session->stream >= 0 &&
           (!session->halted || session->paused)) {
        struct pollfd sources[] = {
            {session->stream, POLLIN, 0}, {fd, POLLIN, 0}, {session->signals, POLLIN, 0}};
        int left = time_left(session);

        if (left == 0) {
            session->timed_out = true;
            break;
        }
        if (poll(sources, COUNT_OF(sources), left) < 0 && errno != EINTR) {
            fail_errno(&error, "cannot wait for the sandbox");
            session_fail(session, &error);
        }
        if (sources[0].revents)
            read_events(session);
        if (sources[1].revents)
            return SESSION_READABLE;
        if (sources[2].revents && read(session->signals, signal, sizeof(*signal)) > 0) {
            uint32_t number = signal->ssi_signo;

            // A paused sandbox could not answer a request to end.
            if (session->paused && (number == SIGINT || number == SIGTERM || number == SIGHUP))
                return SESSION_OVER;
            return SESSION_SIGNAL;
        }
    }
    if (session->stream < 0) {
        struct pollfd ended = {fd, POLLIN, 0};

        // The gateway detaches a sandbox whose process has ended, and that news may come first.
        if (poll(&ended, 1, 0) > 0)
            return SESSION_READABLE;
        fail(&error, "%s", session->detached ? "the sandbox was detached, so it was ended" : LOST);
        session_fail(session, &error);
    }
    return SESSION_OVER;
}

void session_forbidden_call(struct session *session, const char *name)
{
    char *path = client_sandbox_path(name_of(session), "/alarms");
    struct error error;
    json_t *reply =
        client_call(session->state, "POST", path,
                    json_pack("{s:s, s:s}", "kind", "syscall", "message", name), NULL, &error);

    if (!reply)
        diagnose("cannot record the alarm: %s", error.text);
    session->halted = true;
    snprintf(session->cause, sizeof(session->cause), "syscall %.48s", name);
    json_decref(reply);
    free(path);
}

static void detach(struct session *session)
{
    struct pollfd events = {session->stream, POLLIN, 0};
    struct error error;

    // The gateway detaches a sandbox whose process has ended, so this may find nothing. If it has
    // done so already, the name may be another's by now.
    while (session->stream >= 0 && poll(&events, 1, 0) > 0)
        read_events(session);
    if (!session->detached) {
        char *path = client_sandbox_path(name_of(session), "");

        json_decref(client_call(session->state, "DELETE", path, NULL, NULL, &error));
        free(path);
    }
    while (session->stream >= 0 && poll(&events, 1, LAST_EVENTS_MILLISECONDS) > 0)
        read_events(session);
    if (!session->detached) {
        fail(&error, LOST);
        session_fail(session, &error);
    }
}

static void keep_receipt(struct session *session)
{
    char *path = client_sandbox_path(name_of(session), "/receipt");
    struct error cause;
    json_t *receipt = client_call(session->state, "GET", path, NULL, NULL, &cause);
    char *text = json_dumps(receipt, JSON_COMPACT);
    // One write, since other runs append to the same file.
    char *line = text ? must_format("%s\n", text) : NULL;

    if (!line || !fd_write(session->receipts, line, strlen(line)))
        lose_evidence(session, "cannot keep the receipt", line ? strerror(errno) : cause.text);
    free(line);
    free(text);
    json_decref(receipt);
    free(path);
}

// Events give offsets in the file, so it is replaced and not appended to.
static void keep_warc(struct session *session)
{
    char *path = client_sandbox_path(name_of(session), "/warc");
    struct error cause;
    int from = client_open(session->state, "GET", path, NULL, NULL, &cause);

    if (from < 0)
        lose_evidence(session, "cannot keep the WARC file", cause.text);
    else if ((ftruncate(session->warc, 0) != 0 && errno != EINVAL) ||
             !client_copy(from, session->warc, NULL))
        lose_evidence(session, "cannot keep the WARC file", strerror(errno));
    fd_close(&from);
    free(path);
}

static int explain_end(const struct session *session, int status)
{
    // Lost evidence is reported even where a halt or the time limit decides the status.
    if (session->evidence_lost)
        diagnose("%s", session->loss.text);
    if (session->halted) {
        diagnose("halted%s%s", session->cause[0] ? ": " : "", session->cause);
        return EXIT_HALTED;
    }
    if (session->timed_out) {
        diagnose("killed after %lu seconds", (unsigned long)session->timeout);
        return EXIT_TIMED_OUT;
    }
    if (session->failed) {
        diagnose("%s", session->failure.text);
        return EXIT_OWN_FAILURE;
    }
    return session->evidence_lost ? EXIT_OWN_FAILURE : status;
}

int session_close(struct session *session, int status)
{
    if (session->attached)
        detach(session);
    if (session->detached && session->receipts >= 0)
        keep_receipt(session);
    if (session->detached && session->warc >= 0)
        keep_warc(session);
    fd_close(&session->stream);
    session_stop_gateway(session);
    if (!session->quiet)
        summary_print(session->summary, stderr);
    status = explain_end(session, status);

    fd_close(&session->signals);
    fd_close(&session->receipts);
    fd_close(&session->warc);
    for (size_t i = 0; i < COUNT_OF(session->logs); i++)
        fd_close(&session->logs[i]);
    session_free_server(session);
    summary_free(session->summary);
    strings_clear(&session->secrets);
    strings_clear(&session->state_folders);
    json_decref(session->request);
    free(session->persistent_state);
    free(session->state);
    free(session->line);
    return status;
}
