// SPDX-License-Identifier: BSD-3-Clause
// Plugs a server into the fast path, and opens connections into it. Control reads none of them.
#include "control/servers/link.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "control/ports/port.h"
#include "control/workers/requests.h"
#include "control/workers/service_net.h"

enum {
    CONNECT_SECONDS = 10
};

struct dial {
    uint64_t owner;
    server_dialled_fn *dialled;
    void *context;
};

static struct spec *spec_of(const struct sandbox *owner, const char *name, const json_t *request)
{
    json_t *json = json_pack("{ss sO sO ss}", "ifname", "eth0", "link", control.config->link,
                             "limits", json_object_get(owner->spec->json, "limits"), "name", name);

    json_object_update_missing(json, (json_t *)request);
    return spec_from_json(json);
}

bool server_link_open(struct sandbox **out, struct sandbox *owner, const char *name,
                      const json_t *request, batch_fn *attached, void *context, struct error *error)
{
    struct fault fault;
    struct sandbox *link = *out = sandbox_new_link(owner, spec_of(owner, name, request), &fault);

    if (!link || !link->kind->open(link, &fault)) {
        *error = fault.error;
        return false;
    }
    struct batch *batch = batch_new(false, attached, context);

    workers_attach(link, ROLES_FASTPATH, batch);
    batch_close(batch);
    return true;
}

void server_link_start(struct sandbox *link)
{
    state_step(&link->state, SANDBOX_ATTACH_DONE);
    // Nobody but the launcher can give a server's namespace another link, so none is watched for.
    if (link->kind == &vhost_port)
        link->kind->start(link);
}

static void on_port_closed(struct sandbox *link)
{
    struct sandbox *owner = link->link_of;

    sandbox_free(link);
    sandbox_unref(owner);
}

static void close_port(struct sandbox *link)
{
    link->on_unreferenced = on_port_closed;
    sandbox_ref(link);
    if (link->port)
        link->kind->close(link);
    sandbox_unref(link);
}

static void on_detached(void *context, const struct answer *answer)
{
    struct sandbox *link = context;

    (void)answer;
    link->on_unreferenced = close_port;
    sandbox_unref(link);
}

void server_link_close(struct sandbox *link)
{
    if (!link)
        return;
    struct batch *batch = batch_new(true, on_detached, sandbox_ref(link));

    state_step(&link->state, sandbox_is_live(link) ? SANDBOX_DETACH : SANDBOX_ATTACH_FAILED);
    sandbox_ref(link->link_of);
    workers_detach(link, ROLES_FASTPATH, batch);
    batch_close(batch);
}

static void finish_dial(struct dial *dial, int fd, const char *failure)
{
    dial->dialled(dial->context, failure ? -1 : fd, failure);
    fd_close(&fd);
    free(dial);
}

// A socket that connect() has reported as connected cannot be aimed elsewhere by the honeynet.
static void on_connected(evutil_socket_t fd, short what, void *dial)
{
    struct sockaddr_storage peer;
    socklen_t size = sizeof(peer);
    int cause = what & EV_TIMEOUT ? ETIMEDOUT : 0;

    if (cause == 0)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof(cause)});
    if (cause == 0 && (getpeername(fd, (struct sockaddr *)&peer, &size) != 0 ||
                       (connect(fd, (struct sockaddr *)&peer, size) != 0 && errno != EISCONN)))
        cause = errno;
    finish_dial(dial, fd, cause ? strerror(cause) : NULL);
}

static void on_flow(void *context, const struct answer *answer)
{
    struct dial *dial = context;
    struct error error;
    int fd = service_net_dial(dial->owner, answer, &error);

    if (fd < 0)
        finish_dial(dial, -1, error.text);
    else if (event_base_once(control.base, fd, EV_WRITE, on_connected, dial,
                             &(struct timeval){.tv_sec = CONNECT_SECONDS}) != 0)
        finish_dial(dial, fd, "cannot watch the connection");
}

void server_link_dial(const struct sandbox *link, uint16_t port, server_dialled_fn *dialled,
                      void *context)
{
    struct order order = order_new("forward", sandbox_keys(link));
    struct dial *dial = must_alloc(sizeof(*dial));

    *dial = (struct dial){link->link_of->id, dialled, context};
    json_set_number(order.body, "port", port);
    supervisor_ask(ROLE_FASTPATH, &order, on_flow, dial);
}
