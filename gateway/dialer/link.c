// SPDX-License-Identifier: BSD-3-Clause
// Reads an inspector's requests, and trusts nothing in them.
//
// A request becomes a job, which is in one of three states:
//
//   waiting <-> connecting -> relaying (UDP only)
//
// Control tells the inspector and the dialer of a change at the same time, so either may hear of it
// first. A job therefore waits, and sends nothing, unless its sandbox is attached
// and not cut, and the request names the policy and the site that the dialer has. If the dialer is
// behind, control's next message starts the job. If the inspector is, it cancels the job when it
// hears. The same test puts a connecting job back to waiting, before control gets its answer.
#include "dialer/link.h"

#include <errno.h>
#include <stdlib.h>

#include "base/ipc/channel.h"
#include "base/os/tcp.h"
#include "base/text.h"
#include "dialer/attempt.h"
#include "dialer/udp_relay.h"
#include "proto/dns.h"

enum {
    BURST = 32 // then the other inspectors and control have their turn
};

struct job {
    TAILQ_ENTRY(job) entry;
    struct inspector_link *link;
    struct dial_request request;
    struct destination to;
    struct dialer_sandbox *sandbox; // NULL while it waits
    struct attempt *attempt;
    struct udp_relay *relay;
    // These let a new policy judge a relay.
    struct addr reached;
    uint16_t connect_port;
};

struct queued_reply {
    STAILQ_ENTRY(queued_reply) entry;
    struct dial_reply reply;
    int fd;
};

struct inspector_link {
    const struct dialer *dialer;
    size_t instance;
    int fd;
    struct event *readable;
    struct event *writable;
    TAILQ_HEAD(, job) jobs;
    size_t job_count;
    STAILQ_HEAD(, queued_reply) replies;
    bool has_complained;
};

static void set_failure(struct dial_reply *reply, enum reason reason, const char *detail)
{
    reply->outcome = DIAL_FAILED;
    reply->reason = (uint8_t)reason;
    text_copy(reply->detail, sizeof(reply->detail), detail);
}

// No request is read while replies are queued, so an inspector that reads none cannot add to them.
static void send_replies(evutil_socket_t fd, short what, void *context)
{
    struct inspector_link *link = context;

    (void)what;
    for (struct queued_reply *queued; (queued = STAILQ_FIRST(&link->replies));) {
        bool sent = send_with_fds(fd, &queued->reply, sizeof(queued->reply), &queued->fd,
                                  queued->fd >= 0) >= 0;

        if (!sent && errno == EAGAIN) {
            event_del(link->readable);
            event_add(link->writable, NULL);
            return;
        }
        if (!sent && queued->fd >= 0) {
            set_failure(&queued->reply, REASON_NO_DIALER, strerror(errno));
            fd_close(&queued->fd);
            continue;
        }
        STAILQ_REMOVE_HEAD(&link->replies, entry);
        fd_close(&queued->fd);
        free(queued);
    }
    event_add(link->readable, NULL);
}

// Takes fd, which may be -1.
static void send_reply(struct inspector_link *link, const struct dial_reply *reply, int fd)
{
    struct queued_reply *queued = must_alloc(sizeof(*queued));

    memcpy(&queued->reply, reply, sizeof(*reply));
    queued->fd = fd;
    STAILQ_INSERT_TAIL(&link->replies, queued, entry);
    send_replies(link->fd, 0, link);
}

static void job_stop(struct job *job)
{
    attempt_cancel(job->attempt);
    job->attempt = NULL;
    if (job->sandbox)
        share_give_back(&job->sandbox->dials);
    job->sandbox = NULL;
}

static void job_free(void *context)
{
    struct job *job = context;

    job_stop(job);
    udp_relay_free(job->relay);
    TAILQ_REMOVE(&job->link->jobs, job, entry);
    job->link->job_count--;
    free(job);
}

static void job_fail(struct job *job, enum reason reason, const char *detail)
{
    struct dial_reply reply = {.serial = job->request.serial};

    set_failure(&reply, reason, detail);
    send_reply(job->link, &reply, -1);
    job_free(job);
}

// A sound inspector never earns this. It is said once, so that a hostile one cannot fill a disk.
static void job_refuse(struct job *job, const char *why)
{
    if (!job->link->has_complained)
        diagnose("inspector %zu may have been taken over: %s", job->link->instance, why);
    job->link->has_complained = true;
    job_fail(job, REASON_NO_DIALER, why);
}

static void on_attempted(void *context, struct dial_reply *reply, int fd)
{
    struct job *job = context;
    int handed = fd;

    job->attempt = NULL;
    if (fd >= 0 && job->to.proto == IPPROTO_UDP) {
        job->reached = reply->addr;
        job->relay = udp_relay_new(job->link->dialer->base, fd, &handed, job_free, job);
        if (!job->relay) {
            job_fail(job, REASON_NO_DIALER, strerror(errno));
            return;
        }
    }
    reply->serial = job->request.serial;
    send_reply(job->link, reply, handed);
    if (!job->relay)
        job_free(job);
}

// The job's sandbox if the job may be under way, and otherwise NULL.
static struct dialer_sandbox *sandbox_in_step(const struct job *job)
{
    const struct dial_request *request = &job->request;
    const struct dialer *dialer = job->link->dialer;
    struct dialer_sandbox *sandbox = sandbox_table_find_active(dialer->sandboxes, request->sandbox);

    if (!sandbox ||
        memcmp(request->policy_digest, policy_digest(sandbox->policy), DIGEST_SIZE) != 0 ||
        memcmp(request->site_digest, site_digest(dialer->site), DIGEST_SIZE) != 0)
        return NULL;
    return sandbox;
}

static void job_start(struct job *job, struct dialer_sandbox *sandbox)
{
    const struct dialer *dialer = job->link->dialer;
    struct ruling ruling = judge_dial(sandbox->policy, dialer->site, &job->to, job->request.rule);

    if (ruling.verdict != VERDICT_ALLOW) {
        job_refuse(job, "it asked the dialer for what the policy denies");
    } else if (sandbox->dials.held >= LIMIT_DIALS) {
        job_fail(job, REASON_TOO_MANY_REQUESTS, "in the dialer, for this sandbox");
    } else if (!share_has_room(&sandbox->dials)) {
        job_fail(job, REASON_DIALS_FULL, "for all sandboxes together");
    } else {
        job->sandbox = sandbox;
        share_take(&sandbox->dials);
        job->connect_port = ruling.rule->connect_port;
        job->attempt = attempt_start(sandbox, &job->to, &ruling, on_attempted, job);
    }
}

// A relay outlasts a change that still allows it, since a new socket would have another port.
static bool may_relay(const struct job *job)
{
    const struct policy *policy = job->sandbox->policy;
    const struct site *site = job->link->dialer->site;
    struct ruling ruling = judge_flow(policy, site, &job->to);

    return !job->sandbox->entry.cut &&
           judge_resolved(policy, site, &job->to, &ruling, &job->reached).verdict ==
               VERDICT_ALLOW &&
           ruling.rule->connect_port == job->connect_port &&
           (!job->connect_port || addr_equal(&ruling.rule->connect_addr, &job->reached));
}

static void job_review(struct job *job)
{
    struct dialer_sandbox *sandbox = sandbox_in_step(job);

    if (job->relay) {
        if (!may_relay(job))
            job_free(job);
    } else if (!sandbox) {
        job_stop(job);
    } else if (!job->attempt) {
        job_start(job, sandbox);
    }
}

void inspector_link_review(struct inspector_link *link, uint64_t sandbox)
{
    for (struct job *job = TAILQ_FIRST(&link->jobs), *next; job; job = next) {
        next = TAILQ_NEXT(job, entry);
        if (sandbox == 0 || job->request.sandbox == sandbox)
            job_review(job);
    }
}

// The judge takes canonical names on trust, and leaves port 53 to the resolver.
static bool is_well_formed(const struct dial_request *request)
{
    char name[NAME_SIZE];

    return memchr(request->rule, '\0', sizeof(request->rule)) &&
           memchr(request->name, '\0', sizeof(request->name)) &&
           (request->proto == IPPROTO_TCP || request->proto == IPPROTO_UDP) &&
           request->port != DNS_PORT &&
           (!request->name[0] || (name_canonical(request->name, strlen(request->name), name) &&
                                  strcmp(name, request->name) == 0));
}

static void take_connect(struct inspector_link *link, const struct dial_request *request)
{
    struct job *job = must_alloc(sizeof(*job));

    job->link = link;
    job->request = *request;
    job->to = (struct destination){.proto = request->proto, .port = request->port};
    if (request->name[0])
        job->to.name = job->request.name;
    else
        job->to.addr = request->addr;
    TAILQ_INSERT_TAIL(&link->jobs, job, entry);
    if (++link->job_count > link->dialer->jobs_per_link)
        job_fail(job, REASON_DIALS_FULL, "in the dialer, for this inspector");
    else if (!is_well_formed(request))
        job_refuse(job, "it sent the dialer a malformed request");
    else if (sandbox_instance(request->sandbox, link->dialer->link_count) != link->instance)
        job_refuse(job, "it asked the dialer in the name of another inspector's sandbox");
    else
        job_review(job);
}

// With NULL it cancels every job.
static void cancel(struct inspector_link *link, const uint64_t *serial)
{
    for (struct job *job = TAILQ_FIRST(&link->jobs), *next; job; job = next) {
        next = TAILQ_NEXT(job, entry);
        if (serial && job->request.serial != *serial)
            continue;
        job_free(job);
        if (serial)
            return;
    }
}

// recv() discards any descriptor that comes with a request.
static void on_requests(evutil_socket_t fd, short what, void *context)
{
    struct inspector_link *link = context;

    (void)what;
    for (size_t i = 0; i < BURST && STAILQ_EMPTY(&link->replies); i++) {
        struct dial_request request;
        ssize_t size = recv(fd, &request, sizeof(request), MSG_TRUNC);

        if (size <= 0)
            return;
        if (size != sizeof(request))
            continue;
        if (request.op == DIAL_CONNECT)
            take_connect(link, &request);
        else if (request.op == DIAL_CANCEL)
            cancel(link, &request.serial);
        else if (request.op == DIAL_INSPECTOR_STARTED)
            cancel(link, NULL);
    }
}

struct inspector_link *inspector_link_new(const struct dialer *dialer, size_t instance, int fd)
{
    struct inspector_link *link = must_alloc(sizeof(*link));

    *link = (struct inspector_link){.dialer = dialer, .instance = instance, .fd = fd};
    TAILQ_INIT(&link->jobs);
    STAILQ_INIT(&link->replies);
    link->readable = event_new(dialer->base, fd, EV_READ | EV_PERSIST, on_requests, link);
    link->writable = event_new(dialer->base, fd, EV_WRITE, send_replies, link);
    INVARIANT(link->readable && link->writable);
    // The inspector is about to give up on what it asked before now, so none of that is dialled.
    for (size_t i = 0; i < LIMIT_INSPECTOR_DIALS && recv(fd, NULL, 0, MSG_TRUNC) > 0; i++)
        continue;
    send_reply(link, &(struct dial_reply){.outcome = DIAL_DIALER_STARTED}, -1);
    return link;
}

void inspector_link_free(struct inspector_link *link)
{
    if (!link)
        return;
    cancel(link, NULL);
    for (struct queued_reply *queued; (queued = STAILQ_FIRST(&link->replies));) {
        STAILQ_REMOVE_HEAD(&link->replies, entry);
        socket_reset(queued->fd);
        free(queued);
    }
    event_free(link->readable);
    event_free(link->writable);
    fd_close(&link->fd);
    free(link);
}
