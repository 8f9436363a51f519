// SPDX-License-Identifier: BSD-3-Clause
// A server's life. Control reads its output only until it is ready, and so before any connection
// is made to it. That output is only quoted, and searched for one word.
//
// The first contact starts a launcher, which makes a namespace or a VMM and asks for a link. Once
// the fast path has the link, the launcher starts server-init, which says when it is ready.
// Contacts wait until then. A server that fails or ends is not started again, because it would
// have forgotten what the sandbox did. It stays in the list, to tell later contacts why.
#include "control/servers/server.h"

#include <stdlib.h>

#include "base/ipc/channel.h"
#include "base/ipc/server_wire.h"
#include "control/log/event_log.h"
#include "control/servers/launch.h"
#include "control/servers/permit.h"
#include "control/servers/routine.h"

enum {
    STOP_SECONDS = 10
};

enum server_state {
    SERVER_IDLE, // it has not been started, perhaps for lack of room
    SERVER_STARTING,
    SERVER_RUNNING,
    SERVER_ENDED,
};

struct contact {
    struct contact *next;
    struct server *server;
    uint16_t port;
    server_dialled_fn *dialled;
    void *context;
};

struct server {
    struct server *next; // of its sandbox
    struct sandbox *sandbox;
    json_t *entry; // in the policy's `servers`
    const char *name;
    enum server_state state;
    size_t references; // the list's, and one for each callback that is due
    struct error failure;

    struct launcher launcher;
    struct sandbox *link;
    struct event *asked, *printed, *deadline;

    struct contact *waiting;
    size_t contact_count; // those that wait, and those being connected
};

static size_t launchers;

static void server_unref(struct server *server)
{
    if (--server->references > 0)
        return;
    json_decref(server->entry);
    free(server);
}

// With a failure, reports and summaries show it as a fault.
static void log_server(const struct server *server, const char *action, const char *cause,
                       const char *failure)
{
    const json_t *hosts = json_object_get(server->entry, "hosts");
    struct record record;

    if (failure)
        diagnose("the server %s of %s: %s", server->name, server->sandbox->name, failure);
    event_log_begin(&record, action);
    record_flag(&record, "control.ok", !failure);
    record_text(&record, "control.cause", cause);
    record_text(&record, "control.isolation", text_of(server->entry, "isolation"));
    record_text(&record, "sallyport.server", server->name);
    record_text(&record, "sallyport.name", json_string_value(json_array_get(hosts, 0)));
    record_text(&record, "sallyport.detail", failure);
    event_log_append(server->sandbox, &record);
}

static void answer_contact(void *context, int fd, const char *failure)
{
    struct contact *contact = context;

    contact->dialled(contact->context, fd, failure);
    contact->server->contact_count--;
    server_unref(contact->server);
    free(contact);
}

static void serve_waiting(struct server *server)
{
    for (struct contact *contact;
         server->state != SERVER_STARTING && (contact = server->waiting);) {
        server->waiting = contact->next;
        if (server->state == SERVER_RUNNING) {
            server_routine_end(server->sandbox, server->name);
            server_link_dial(server->link, contact->port, answer_contact, contact);
        } else {
            answer_contact(contact, -1, server->failure.text);
        }
    }
}

static void stop_reading(struct server *server)
{
    event_drop(&server->asked);
    event_drop(&server->printed);
    event_drop(&server->deadline);
    fd_close(&server->launcher.output);
}

// `failure` is NULL if the end was asked for.
static void end_server(struct server *server, const char *cause, const char *failure)
{
    bool started = server->state == SERVER_RUNNING;
    const char *said = failure && !started ? server->launcher.said : "";

    if (!started && server->state != SERVER_STARTING)
        return;
    fail(&server->failure, "%s%s%s", failure ? failure : "it was stopped", *said ? ": " : "", said);
    server->state = SERVER_ENDED;
    log_server(server, started || !failure ? "server_stop" : "server_start", cause,
               failure ? server->failure.text : NULL);
    stop_reading(server);
    fd_close(&server->launcher.channel);
    if (server->launcher.child) {
        sandbox_ref(server->sandbox);
        child_limit(server->launcher.child, STOP_SECONDS);
    }
    server_link_close(server->link);
    server->link = NULL;
    serve_waiting(server);
}

static void on_printed(evutil_socket_t fd, short what, void *context)
{
    struct server *server = context;

    (void)fd, (void)what;
    if (launcher_read(&server->launcher) == 0)
        event_del(server->printed);
    if (!server->link || !sandbox_is_live(server->link) ||
        !strstr(server->launcher.said, SERVER_READY))
        return;
    server->state = SERVER_RUNNING;
    stop_reading(server);
    log_server(server, "server_start", NULL, NULL);
    serve_waiting(server);
}

static void on_exited(void *context, int status)
{
    struct server *server = context;
    char outcome[48], failure[64];

    launchers--;
    server->launcher.child = NULL;
    snprintf(failure, sizeof(failure), "it %s", child_outcome(status, outcome));
    if (server->state == SERVER_ENDED) {
        sandbox_unref(server->sandbox);
    } else {
        while (server->state == SERVER_STARTING && launcher_read(&server->launcher) > 0)
            continue;
        end_server(server, "process_ended",
                   server->state == SERVER_STARTING && server->launcher.said[0]
                       ? "it could not start"
                       : failure);
    }
    server_unref(server);
}

static void on_deadline(evutil_socket_t fd, short what, void *server)
{
    (void)fd, (void)what;
    end_server(server, "timeout", "it was not ready within servers.start_seconds");
}

static void on_attached(void *context, const struct answer *answer)
{
    struct server *server = context;
    json_t *go = json_object();

    if (answer->refused || answer->lost) {
        end_server(server, "attach_failed", answer->error.text);
    } else if (server->state == SERVER_STARTING) {
        server_link_start(server->link);
        channel_send(server->launcher.channel, go, NULL, 0); // a launcher that has gone exits
    }
    json_decref(go);
    server_unref(server);
}

static void on_asked(evutil_socket_t channel, short what, void *context)
{
    struct server *server = context;
    struct message request;
    struct error error;

    (void)what;
    if (channel_receive(channel, &request) != CHANNEL_OK)
        return;
    if (server_link_open(&server->link, server->sandbox, server->name, request.body, on_attached,
                         server, &error))
        server->references++;
    else
        end_server(server, "attach_failed", error.text);
    message_clear(&request);
}

static void start_server(struct server *server)
{
    struct launcher *launcher = &server->launcher;
    struct error error;

    // A later contact tries again, since another sandbox may have made room by then.
    if (launchers >= number_of(servers_settings(), "total")) {
        bool is_first = !server->failure.text[0];

        fail(&server->failure, "as many servers run as servers.total allows");
        if (is_first)
            log_server(server, "server_start", "limit", server->failure.text);
        return;
    }
    server->state = SERVER_STARTING;
    server_routine_begin(server->sandbox, server->name);
    // The configuration may have changed since the policy was set.
    if (!server_permitted(server->sandbox, server->entry, &error) ||
        !launcher_start(launcher, server->sandbox, server->entry, on_exited, server, &error)) {
        end_server(server, "refused", error.text);
        return;
    }
    launchers++;
    server->references++;
    server->asked = event_new(control.base, launcher->channel, EV_READ, on_asked, server);
    server->printed =
        event_new(control.base, launcher->output, EV_READ | EV_PERSIST, on_printed, server);
    server->deadline = evtimer_new(control.base, on_deadline, server);
    event_add(server->asked, NULL);
    event_add(server->printed, NULL);
    timer_start(server->deadline, number_of(servers_settings(), "start_seconds") * SECOND);
}

static json_t *entry_named(const struct sandbox *sandbox, const char *name)
{
    json_t *entry;
    size_t index;

    json_array_foreach (sandbox->loaded->servers, index, entry)
        if (name && strcmp(text_of(entry, "name"), name) == 0)
            return entry;
    return NULL;
}

static bool has_port(const json_t *entry, uint64_t port)
{
    json_t *range;
    size_t index;

    json_array_foreach (json_object_get(entry, "ports"), index, range)
        if ((uint64_t)json_integer_value(json_array_get(range, 0)) == port)
            return true;
    return false;
}

static struct server *server_of(struct sandbox *sandbox, json_t *entry)
{
    struct server *server = sandbox->servers;

    while (server && strcmp(server->name, text_of(entry, "name")) != 0)
        server = server->next;
    if (server)
        return server;
    server = must_alloc(sizeof(*server));
    *server = (struct server){.next = sandbox->servers,
                              .sandbox = sandbox,
                              .entry = json_incref(entry),
                              .name = text_of(entry, "name"),
                              .references = 1,
                              .launcher = {.channel = -1, .output = -1}};
    return sandbox->servers = server;
}

void server_connect(struct sandbox *sandbox, const json_t *ask, server_dialled_fn *dialled,
                    void *context)
{
    json_t *entry = entry_named(sandbox, text_of(ask, "name"));
    uint64_t port = number_of(ask, "port");

    if (!has_port(entry, port) || !sandbox_is_live(sandbox) || control.stopping) {
        dialled(context, -1, "the sandbox has no such server");
        return;
    }
    struct server *server = server_of(sandbox, entry);

    if (server->contact_count >= LIMIT_SERVER_CONTACTS) {
        dialled(context, -1, "too many connections wait for the server");
        return;
    }
    struct contact *contact = must_alloc(sizeof(*contact)), **last = &server->waiting;

    *contact = (struct contact){NULL, server, (uint16_t)server_inner_port((unsigned)port), dialled,
                                context};
    while (*last)
        last = &(*last)->next;
    *last = contact;
    server->contact_count++;
    server->references++;
    if (server->state == SERVER_IDLE)
        start_server(server);
    serve_waiting(server);
}

static void remove_server(struct server **at, const char *cause)
{
    struct server *server = *at;

    *at = server->next;
    end_server(server, cause, NULL);
    server_unref(server);
}

static bool is_same_server(const json_t *a, const json_t *b)
{
    const json_t *guests[] = {json_object_get(a, "guest"), json_object_get(b, "guest")};

    return json_equal(json_object_get(a, "digest"), json_object_get(b, "digest")) &&
           json_equal(json_object_get(a, "isolation"), json_object_get(b, "isolation")) &&
           (guests[0] == guests[1] || json_equal(guests[0], guests[1]));
}

void servers_follow_policy(struct sandbox *sandbox)
{
    for (struct server **at = &sandbox->servers; *at;) {
        json_t *entry = entry_named(sandbox, (*at)->name);

        if (!is_same_server(entry, (*at)->entry)) {
            remove_server(at, "policy");
            continue;
        }
        // A server that has yet to start finds its setup in the new policy's file.
        json_decref((*at)->entry);
        (*at)->entry = json_incref(entry);
        (*at)->name = text_of(entry, "name");
        at = &(*at)->next;
    }
}

void servers_stop_starting(struct sandbox *sandbox, const char *cause)
{
    for (struct server **at = &sandbox->servers; *at;) {
        if ((*at)->state == SERVER_STARTING)
            remove_server(at, cause);
        else
            at = &(*at)->next;
    }
}

void servers_stop(struct sandbox *sandbox, const char *cause)
{
    while (sandbox->servers)
        remove_server(&sandbox->servers, cause);
}
