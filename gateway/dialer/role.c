// SPDX-License-Identifier: BSD-3-Clause
// The dialer as a worker: its start, its system calls, and control's requests, which are all that
// this file reads.
#include <stdlib.h>

#include "base/ipc/worker.h"
#include "dialer/link.h"
#include "dialer/parent.h"

// With 0 it reviews every sandbox.
static void review(const struct dialer *dialer, uint64_t sandbox)
{
    for (size_t i = 0; i < dialer->link_count; i++) {
        if (sandbox == 0 || sandbox_instance(sandbox, dialer->link_count) == i)
            inspector_link_review(dialer->links[i], sandbox);
    }
}

static bool set_policy(void *context, struct message *request, struct error *error)
{
    struct dialer_sandbox *sandbox = context;
    struct policy *old = sandbox->policy, *policy = NULL;
    int fd;

    if (message_need_fd(request, "policy", &fd, error))
        policy = policy_from_fd(fd, error);
    fd_close(&fd);
    if (!policy)
        return false;
    // A review stops only the attempts of another policy, and the rest point into the old copy.
    if (old && memcmp(policy_digest(old), policy_digest(policy), DIGEST_SIZE) == 0) {
        policy_release(policy);
        return true;
    }
    sandbox->policy = policy;
    review(sandbox->dialer, sandbox->entry.id);
    policy_release(old);
    return true;
}

static bool attach(void *context, void *state, struct message *request, struct error *error)
{
    struct dialer_sandbox *sandbox = context;
    struct dialer *dialer = state;

    sandbox->dialer = dialer;
    share_join(&sandbox->dials, &dialer->dials);
    return set_policy(sandbox, request, error);
}

static void detach(void *context)
{
    struct dialer_sandbox *sandbox = context;

    sandbox->entry.cut = true;
    review(sandbox->dialer, sandbox->entry.id);
    INVARIANT(sandbox->dials.held == 0);
    share_leave(&sandbox->dials);
    lookup_cache_clear(&sandbox->lookups);
    policy_release(sandbox->policy);
}

// The table has already begun or ended the quarantine.
static bool apply_cut(struct worker *worker, struct message *request, json_t *reply,
                      struct error *error)
{
    (void)reply, (void)error;
    review(worker->state, message_number(request, "id"));
    return true;
}

static bool apply_site(struct worker *worker, struct message *request, json_t *reply,
                       struct error *error)
{
    struct dialer *dialer = worker->state;
    struct site *site = site_from_json(json_object_get(request->body, "site"), error);

    (void)reply;
    if (!site)
        return false;
    site_free(dialer->site);
    dialer->site = site;
    review(dialer, 0);
    return true;
}

static bool start(struct worker *worker, struct message *message, struct error *error)
{
    struct dialer *dialer = worker->state = must_alloc(sizeof(*dialer));
    const char *parent = message_text(message, "upstream_proxy");
    const json_t *shares = json_object_get(message->body, "shares");
    int hosts = message_take_fd(message, "hosts");
    int links[LIMIT_INSTANCES];

    dialer->base = worker->base;
    dialer->sandboxes = &worker->sandboxes;
    dialer->dials = share_pool_from_json(json_object_get(shares, "dials"));
    dialer->jobs_per_link = size_max(LIMIT_INSPECTOR_DIALS, number_of(shares, "inspector_streams"));
    dialer->directory =
        directory_new(worker->base, json_object_get(message->body, "nameservers"), hosts, error);
    fd_close(&hosts);
    if (!dialer->directory || !apply_site(worker, message, NULL, error) ||
        (parent && !parent_parse(parent, &dialer->parent, error)))
        return false;
    dialer->link_count = message_take_fds(message, "dialer", links, COUNT_OF(links));
    for (size_t i = 0; i < dialer->link_count; i++)
        dialer->links[i] = inspector_link_new(dialer, i, links[i]);
    return dialer->link_count > 0 || fail(error, "the links to the inspectors are missing");
}

static void stop(struct worker *worker)
{
    struct dialer *dialer = worker->state;

    for (size_t i = 0; i < dialer->link_count; i++)
        inspector_link_free(dialer->links[i]);
    directory_free(dialer->directory);
    site_free(dialer->site);
    free(dialer);
    worker->state = NULL;
}

static const struct sandbox_hooks hooks = {
    .size = sizeof(struct dialer_sandbox),
    .attach = attach,
    .set_policy = set_policy,
    .detach = detach,
};

static const struct worker_op ops[] = {{"cut", apply_cut}, {"site", apply_site}, {NULL, NULL}};

static const char *const syscalls[] = {
    "socket",
    "connect",
    "setsockopt",
    "recvfrom",
    "sendto",
    "socketpair:packets", // to relay UDP
    "fcntl",              // c-ares makes its sockets non-blocking
    "writev",             // and sends over TCP
    "getsockname",        // and from 1.33 makes its cookies from its own address
    NULL,
};

static const struct worker_role dialer_role = {
    .name = "dialer",
    .confinement = {.syscalls = syscalls},
    .start = start,
    .stop = stop,
    .sandboxes = &hooks,
    .ops = ops,
};
WORKER_ROLE(dialer_role);
