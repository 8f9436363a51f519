// SPDX-License-Identifier: BSD-3-Clause
// The inspector as a worker: its start, its system calls, and control's requests, which are all
// that this file reads.
#include <stdlib.h>

#include "base/tls.h"
#include "base/turns.h"
#include "inspector/dial.h"
#include "inspector/lifecycle.h"
#include "inspector/listener.h"
#include "inspector/verifier.h"

static void stop(struct worker *worker)
{
    struct inspector *inspector = worker->state;

    streams_abort_closing(0);
    turns_stop();
    listener_free(inspector->listener);
    dialer_link_free(inspector->dialer);
    verifier_free(inspector->verifier);
    leaf_link_free(inspector->signer);
    classify_link_free(inspector->classifier);
    fd_close(&inspector->screener);
    SSL_CTX_free(inspector->server_tls);
    tickets_free(inspector->tickets);
    site_free(inspector->site);
    while (inspector->honeynets > 0)
        fd_close(&inspector->decoy_links[--inspector->honeynets]);
    free(inspector);
    worker->state = NULL;
}

static bool take_links(struct inspector *inspector, struct message *message, struct error *error)
{
    int signer = message_take_fd(message, "signer");
    int classifier = message_take_fd(message, "classifier");
    int dialer = message_take_fd(message, "dialer");

    inspector->honeynets =
        message_take_fds(message, "decoy", inspector->decoy_links, LIMIT_INSTANCES);
    if (signer >= 0)
        inspector->signer = leaf_link_new(inspector->base, signer);
    if (classifier >= 0)
        inspector->classifier = classify_link_new(inspector->base, classifier);
    if (dialer >= 0)
        inspector->dialer = dialer_link_new(inspector->base, dialer);
    if (dialer < 0 || signer < 0 || classifier < 0 || inspector->honeynets == 0)
        return fail(error, "a link to the dialer, signer, classifier or honeynet is missing");
    return message_need_fd(message, "screener", &inspector->screener, error);
}

static bool read_files(struct inspector *inspector, struct message *message, struct error *error)
{
    int tickets = message_take_fd(message, "tickets");
    int trust = message_take_fd(message, "trust");

    inspector->tickets = tickets_map(tickets, false, error);
    if (inspector->tickets)
        inspector->verifier = verifier_new(trust, error);
    fd_close(&tickets);
    fd_close(&trust);
    return inspector->verifier;
}

static bool apply_site(struct worker *worker, struct message *request, json_t *reply,
                       struct error *error)
{
    struct inspector *inspector = worker->state;
    struct site *site = site_from_json(json_object_get(request->body, "site"), error);

    (void)reply;
    if (!site)
        return false;
    site_free(inspector->site);
    inspector->site = site;
    for (size_t slot = 0; slot < LIMIT_SANDBOXES; slot++) {
        struct inspector_sandbox *sandbox = (void *)inspector->sandboxes->slots[slot];

        if (sandbox && evtimer_pending(sandbox->clock, NULL))
            inspector_sandbox_review(sandbox);
    }
    return true;
}

static bool start(struct worker *worker, struct message *message, struct error *error)
{
    struct inspector *inspector = worker->state = must_alloc(sizeof(*inspector));
    const json_t *shares = json_object_get(message->body, "shares");

    inspector->base = worker->base;
    turns_start_without_rest(worker->base);
    inspector->sandboxes = &worker->sandboxes;
    inspector->streams = share_pool_from_json(json_object_get(shares, "streams"));
    inspector->connections = share_pool_from_json(json_object_get(shares, "connections"));
    inspector->idle_upstreams = share_pool_from_json(json_object_get(shares, "idle_upstreams"));
    if (!take_links(inspector, message, error) || !read_files(inspector, message, error) ||
        !apply_site(worker, message, NULL, error))
        return false;
    inspector->server_tls = tls_server_context(error);
    if (!inspector->server_tls)
        return false;
    // Tickets keep no state here, and sniff.c binds each to its sandbox.
    SSL_CTX_clear_options(inspector->server_tls, SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(inspector->server_tls, 1);
    inspector->listener = listener_new(inspector, message, error);
    return inspector->listener;
}

// The table has ended every sandbox's flows. This drops what belongs to no flow yet, or any more.
static bool apply_reset(struct worker *worker, struct message *request, json_t *reply,
                        struct error *error)
{
    struct inspector *inspector = worker->state;

    (void)request, (void)reply, (void)error;
    streams_abort_closing(0);
    listener_clear(inspector->listener);
    return true;
}

static const struct worker_op ops[] = {
    {"site", apply_site},
    {"reset", apply_reset},
    {NULL, NULL},
};

// The dialer's sockets belong to the host's network. Nothing here may point one elsewhere, so there
// is no connect(), bind(), listen() or ioctl(), and no option that touches routing.
static const char *const syscalls[] = {
    "accept4",    "setsockopt:tcp", "getsockopt", "recvfrom", "sendto", "shutdown",
    "socketpair", // to a decoy, or the screener
    "pwrite64",   // to store what is spent of budgets
    "writev",     // to append WARC records in one step
    "lseek",      // to learn where a WARC record went
    "fstatfs",    // so that those leave the log room on the disk
    NULL,
};

static const struct worker_role inspector_role = {
    .name = "inspector",
    .confinement = {.syscalls = syscalls},
    .start = start,
    .stop = stop,
    .sandboxes = &inspector_sandbox_hooks,
    .ops = ops,
};
WORKER_ROLE(inspector_role);
