// SPDX-License-Identifier: BSD-3-Clause
// Connects honeynets to the backends that their sandboxes' policies name. It reads requests from a
// worker that may have been taken over, and nothing from a backend.
#include "control/workers/backends.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/ipc/channel.h"
#include "base/json.h"
#include "base/os/unix_socket.h"
#include "base/text.h"
#include "control/servers/server.h"
#include "control/workers/linger.h"
#include "control/workers/roles.h"

struct unsent {
    STAILQ_ENTRY(unsent) entry;
    json_t *body;
    int fd;
};

// No request is read while answers wait, so that they cannot pile up.
struct link {
    int ends[2]; // control's, and the honeynet's
    struct event *readable, *writable;
    STAILQ_HEAD(, unsent) answers;
};

static struct link links[LIMIT_INSTANCES];

static bool policy_names_responder(const struct policy *policy, const char *path)
{
    size_t count;
    const struct privilege *at = policy_privileges(policy, &count);

    for (; path && count > 0; at++, count--)
        if (at->kind == PRIVILEGE_RESPONDER && strcmp(REL(at->text), path) == 0)
            return true;
    return false;
}

// No symbolic link is followed. A responder may own its folder, and could otherwise have control
// bring a sandbox's requests, with root's rights, to any other socket of the host.
static void connect_responder(struct sandbox *sandbox, const json_t *ask,
                              struct backend_reply reply)
{
    const char *path = text_of(ask, "socket");
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    struct error error;

    if (!policy_names_responder(sandbox->loaded->policy, path)) {
        backend_reply_send(reply, -1, "the policy no longer names it");
        return;
    }
    int file = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how)), fd = -1;

    if (file >= 0) {
        char name[32];

        snprintf(name, sizeof(name), "/proc/self/fd/%d", file);
        fd = unix_connect(name, SOCK_NONBLOCK, &error);
    }
    if (fd < 0)
        fail(&error, "cannot connect to %s: %s", path,
             errno == ELOOP ? "its path has a symbolic link" : strerror(errno));
    backend_reply_send(reply, fd, error.text);
    fd_close(&fd);
    fd_close(&file);
}

static void on_server_dialled(void *reply, int fd, const char *failure)
{
    backend_reply_send(*(struct backend_reply *)reply, fd, failure);
    free(reply);
}

static void connect_server(struct sandbox *sandbox, const json_t *ask, struct backend_reply reply)
{
    server_connect(sandbox, ask, on_server_dialled,
                   memcpy(must_alloc(sizeof(reply)), &reply, sizeof(reply)));
}

static const struct {
    const char *kind;
    void (*connect)(struct sandbox *sandbox, const json_t *ask, struct backend_reply reply);
} kinds[] = {
    {"responder", connect_responder},
    {"server", connect_server},
};

static void serve(const struct link *link, const json_t *ask)
{
    struct backend_reply reply = {(unsigned)(link - links), number_of(ask, "serial")};
    struct sandbox *sandbox = sandbox_by_id(number_of(ask, "id"));
    const char *kind = text_of(ask, "kind");

    if (sandbox && sandbox_is_live(sandbox) && !sandbox_is_cut(sandbox) && sandbox->loaded &&
        worker_serves((struct worker_id){ROLE_HONEYNET, reply.instance}, sandbox->id)) {
        for (size_t i = 0; kind && i < COUNT_OF(kinds); i++) {
            if (strcmp(kind, kinds[i].kind) == 0) {
                kinds[i].connect(sandbox, ask, reply);
                return;
            }
        }
    }
    backend_reply_send(reply, -1, "the sandbox is not live");
}

static void on_readable(evutil_socket_t socket, short what, void *context)
{
    struct link *link = context;
    struct message ask;

    (void)what;
    linger_guard_begin();
    enum channel_result result = channel_receive(socket, &ask);
    json_t *body = result == CHANNEL_OK ? json_incref(ask.body) : NULL;

    if (body)
        message_clear(&ask);
    linger_guard_end();
    if (body)
        serve(link, body);
    else if (result == CHANNEL_CLOSED) // it would stay readable for ever
        event_del(link->readable);
    json_decref(body);
}

static void on_writable(evutil_socket_t socket, short what, void *context)
{
    struct link *link = context;

    (void)what;
    for (struct unsent *answer; (answer = STAILQ_FIRST(&link->answers));) {
        if (channel_send(socket, answer->body, &(struct named_fd){"socket", answer->fd},
                         answer->fd >= 0) == CHANNEL_AGAIN) {
            event_del(link->readable);
            event_add(link->writable, NULL);
            return;
        }
        STAILQ_REMOVE_HEAD(&link->answers, entry);
        json_decref(answer->body);
        fd_close(&answer->fd);
        free(answer);
    }
    event_add(link->readable, NULL);
}

void backend_reply_send(struct backend_reply reply, int fd, const char *failure)
{
    struct link *link = &links[reply.instance];
    struct unsent *answer = must_alloc(sizeof(*answer));

    answer->fd = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    answer->body = json_object();
    json_set_number(answer->body, "serial", reply.serial);
    if (answer->fd < 0)
        json_object_set_new(answer->body, "error", json_text(fd < 0 ? failure : strerror(errno)));
    STAILQ_INSERT_TAIL(&link->answers, answer, entry);
    on_writable(link->ends[0], EV_WRITE, link);
}

bool backends_start(struct error *error)
{
    for (struct link *link = links; link < links + role_instances(ROLE_HONEYNET); link++) {
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, link->ends) != 0)
            return fail_errno(error, "cannot make a socket pair");
        STAILQ_INIT(&link->answers);
        link->readable =
            event_new(control.base, link->ends[0], EV_READ | EV_PERSIST, on_readable, link);
        link->writable = event_new(control.base, link->ends[0], EV_WRITE, on_writable, link);
        INVARIANT(link->readable && link->writable && event_add(link->readable, NULL) == 0);
    }
    return true;
}

int backends_link(unsigned instance)
{
    return links[instance].ends[1];
}
