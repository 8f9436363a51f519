// SPDX-License-Identifier: BSD-3-Clause
// The resolver's role: control's requests, and the sandboxes that they describe. The process can
// open no socket, so it could not forward a query if it tried.
#include <stdlib.h>

#include "base/ipc/worker.h"
#include "resolver/transport.h"

static bool set_policy(void *context, struct message *request, struct error *error)
{
    struct resolver_sandbox *sandbox = context;
    int fd = message_take_fd(request, "policy");
    struct policy *policy = policy_from_fd(fd, error);
    struct seed seed;

    fd_close(&fd);
    if (!policy)
        return false;
    if (!seed_parse(message_text(request, "seed"), &seed)) {
        policy_release(policy);
        return fail(error, "the seed must be 32 bytes in hexadecimal");
    }
    honeytokens_free(sandbox->honeytokens);
    sandbox->honeytokens = honeytokens_new(&seed);
    honeytokens_add_listed(sandbox->honeytokens, json_object_get(request->body, "honeytokens"));
    policy_release(sandbox->policy);
    sandbox->policy = policy;
    policy_release(sandbox->server_policy);
    fd = message_take_fd(request, "server_policy");
    sandbox->server_policy = fd < 0 ? NULL : policy_from_fd(fd, error);
    fd_close(&fd);
    return true;
}

static bool attach(void *context, void *state, struct message *request, struct error *error)
{
    struct resolver_sandbox *sandbox = context;
    uint32_t names = sandbox_limit(request, "names");

    (void)state;
    TAILQ_INIT(&sandbox->connections);
    sandbox->containers = json_incref(json_object_get(request->body, "containers"));
    sandbox->pins = pins_open(message_take_fd(request, "pins"), names ? names : LIMIT_NAMES, error);
    return sandbox->pins && set_policy(sandbox, request, error);
}

static void end_flows(void *sandbox, enum reason reason)
{
    (void)reason;
    resolver_close_connections(sandbox);
}

static void detach(void *context)
{
    struct resolver_sandbox *sandbox = context;

    json_decref(sandbox->containers);
    tunnel_watch_free(sandbox->tunnels);
    honeytokens_free(sandbox->honeytokens);
    pins_free(sandbox->pins);
    policy_release(sandbox->server_policy);
    policy_release(sandbox->policy);
}

static bool op_site(struct worker *worker, struct message *request, json_t *reply,
                    struct error *error)
{
    struct resolver *resolver = worker->state;
    struct site *site = site_from_json(json_object_get(request->body, "site"), error);

    (void)reply;
    if (!site)
        return false;
    site_free(resolver->site);
    resolver->site = site;
    return true;
}

static bool resolver_start(struct worker *worker, struct message *start, struct error *error)
{
    struct resolver *resolver = must_alloc(sizeof(*resolver));
    int tickets = message_take_fd(start, "tickets");

    worker->state = resolver;
    resolver->base = worker->base;
    resolver->sandboxes = &worker->sandboxes;
    TAILQ_INIT(&resolver->connections);
    resolver->tickets = tickets_map(tickets, false, error);
    fd_close(&tickets);
    return resolver->tickets && op_site(worker, start, NULL, error) &&
           resolver_listen(resolver, start, error);
}

static void resolver_stop(struct worker *worker)
{
    struct resolver *resolver = worker->state;

    resolver_stop_listening(resolver);
    tickets_free(resolver->tickets);
    site_free(resolver->site);
    free(resolver);
}

static const char *const resolver_syscalls[] = {"accept4", "recvfrom", "sendto", "pwrite64", NULL};

static const struct sandbox_hooks hooks = {
    .size = sizeof(struct resolver_sandbox),
    .attach = attach,
    .set_policy = set_policy,
    .end_flows = end_flows,
    .detach = detach,
};

static const struct worker_role resolver_role = {
    .name = "resolver",
    .confinement.syscalls = resolver_syscalls,
    .start = resolver_start,
    .stop = resolver_stop,
    .sandboxes = &hooks,
    .ops = (const struct worker_op[]){{"site", op_site}, {NULL, NULL}},
};
WORKER_ROLE(resolver_role);
