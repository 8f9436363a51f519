// SPDX-License-Identifier: BSD-3-Clause
// Asks the dialer for sockets (base/ipc/dial_wire.h). It reads the dialer's replies and no traffic.
//
// A dial is in `unsent` until the link takes its request, and then in `sent` until the reply comes.
// One that is cancelled while in `sent` goes back to `unsent`, with no owner, to carry the
// cancellation.
#include "inspector/dial.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/ipc/channel.h"
#include "base/ipc/dial_wire.h"
#include "base/os/tcp.h"
#include "base/text.h"

enum {
    BURST = 32 // then open connections have their turn
};

TAILQ_HEAD(dial_list, dial);

struct dialer_link {
    int fd;
    struct event *readable;
    struct event *writable;
    uint64_t serial;
    struct dial_list unsent;
    struct dial_list sent;
};

struct dial {
    TAILQ_ENTRY(dial) entry;
    struct dialer_link *link;
    bool is_sent;
    bool is_repeated;
    struct dial_request request;

    const struct inspector_flow *flow;
    struct ruling allowed;
    struct trust_id trust;
    struct event *deadline; // NULL if it has no owner
    dial_done *done;
    void *context;
};

static void unlist(struct dial *dial)
{
    TAILQ_REMOVE(dial->is_sent ? &dial->link->sent : &dial->link->unsent, dial, entry);
    if (dial->deadline)
        event_free(dial->deadline);
    dial->deadline = NULL;
}

static void dial_free(struct dial *dial)
{
    unlist(dial);
    free(dial);
}

// Sending waits for the end of this turn of the loop, which may yet cancel the dial.
static void enqueue(struct dial *dial, enum dial_op op)
{
    dial->request.op = (uint8_t)op;
    dial->is_sent = false;
    TAILQ_INSERT_TAIL(&dial->link->unsent, dial, entry);
    event_active(dial->link->writable, EV_WRITE, 0);
}

static struct dial *dial_new(struct dialer_link *link, enum dial_op op)
{
    struct dial *dial = must_alloc(sizeof(*dial));

    dial->link = link;
    dial->request.serial = ++link->serial;
    enqueue(dial, op);
    return dial;
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    struct dialer_link *link = context;

    (void)what;
    for (struct dial *dial = TAILQ_FIRST(&link->unsent), *next; dial; dial = next) {
        next = TAILQ_NEXT(dial, entry);
        // After any other error the request is lost, and its deadline ends it.
        if (send(fd, &dial->request, sizeof(dial->request), MSG_NOSIGNAL) < 0 && errno == EAGAIN) {
            event_add(link->writable, NULL);
            return;
        }
        TAILQ_REMOVE(&link->unsent, dial, entry);
        TAILQ_INSERT_TAIL(&link->sent, dial, entry);
        dial->is_sent = true;
        if (dial->request.op != DIAL_CONNECT)
            dial_free(dial);
    }
}

void dial_cancel(struct dial *dial)
{
    if (!dial)
        return;
    unlist(dial);
    if (dial->is_sent)
        enqueue(dial, DIAL_CANCEL);
    else
        free(dial);
}

static void give_up(struct dial *dial, const char *detail)
{
    dial_done *done = dial->done;
    void *context = dial->context;

    dial_cancel(dial);
    done(context,
         &(struct dial_result){.ruling = ruling_of_fault(REASON_NO_DIALER), .detail = detail});
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    give_up(context, "the dialer did not answer in time");
}

// For a dialer that has just started. The request may be what killed the last one, so it is
// repeated only once. The first request may have reached the new dialer too, so that is cancelled.
static void ask_again(struct dial *dial)
{
    if (dial->is_repeated) {
        give_up(dial, "the dialer was restarted twice");
        return;
    }
    dial->is_repeated = true;
    dial_new(dial->link, DIAL_CANCEL)->request.serial = dial->request.serial;
    dial->request.serial = ++dial->link->serial;
    TAILQ_REMOVE(&dial->link->sent, dial, entry);
    enqueue(dial, DIAL_CONNECT);
}

// Takes fd.
static void finish(struct dial *dial, struct dial_reply *reply, int fd)
{
    static const struct stream_handler no_handler;
    const struct inspector_flow *flow = dial->flow;
    const struct inspector_sandbox *sandbox = flow->sandbox;
    dial_done *done = dial->done;
    void *context = dial->context;
    char text[ADDR_TEXT_SIZE];
    struct dial_result result = {
        .ruling = dial->allowed,
        .detail = reply->detail,
        .reached = {.has_addr = reply->has_addr,
                    .addr = reply->addr,
                    .port = reply->port,
                    .trust = dial->trust},
    };

    if (reply->outcome == DIAL_CONNECTED && flow->to.proto == IPPROTO_UDP) {
        result.udp_socket = fd;
    } else if (reply->outcome == DIAL_CONNECTED) {
        result.stream = stream_new(sandbox->inspector->base, fd, &no_handler, NULL);
        stream_set_tag(result.stream, inspector_sandbox_outer_tag(sandbox));
        // Control takes a worker's death for the acknowledgement of a cut.
        stream_abort_at_death(result.stream);
    } else if (reply->outcome == DIAL_DENIED) {
        // The dialer has the same policy and site, so this gives its ruling, with our own rule.
        result.ruling = judge_resolved(sandbox->policy, sandbox->inspector->site, &flow->to,
                                       &dial->allowed, &reply->addr);
        snprintf(reply->detail, sizeof(reply->detail), "resolves to %s",
                 addr_format(&reply->addr, text));
    } else {
        result.ruling = ruling_of_fault(reply->reason);
    }
    if (fd < 0 && result.ruling.verdict == VERDICT_ALLOW) {
        give_up(dial, "the inspector has no descriptor left for the socket");
        return;
    }
    if (!reply->detail[0])
        result.detail = NULL;
    dial_free(dial);
    done(context, &result);
}

// The analyser does not follow TAILQ_REMOVE's write to the head of the list.
// NOLINTBEGIN(clang-analyzer-unix.Malloc)
static void on_readable(evutil_socket_t socket, short what, void *context)
{
    struct dialer_link *link = context;

    (void)what;
    for (size_t i = 0; i < BURST; i++) {
        struct dial_reply reply = {0};
        struct dial *dial;
        size_t count = 1;
        int fd = -1;

        // A reply whose descriptor found no room is still whole.
        if (receive_with_fds(socket, &reply, sizeof(reply), &fd, &count) <= 0 && !reply.outcome)
            return;
        reply.detail[sizeof(reply.detail) - 1] = '\0';
        while (reply.outcome == DIAL_DIALER_STARTED && (dial = TAILQ_FIRST(&link->sent)))
            ask_again(dial);
        for (dial = TAILQ_FIRST(&link->sent); dial && dial->request.serial != reply.serial;)
            dial = TAILQ_NEXT(dial, entry);
        if (dial)
            finish(dial, &reply, fd);
        else
            socket_reset(fd);
    }
}
// NOLINTEND(clang-analyzer-unix.Malloc)

struct dial *dial_start(const struct permit *permit, dial_done *done, void *context)
{
    const struct inspector_flow *flow = permit->flow;
    const struct inspector *inspector = flow->sandbox->inspector;
    struct dial *dial = dial_new(inspector->dialer, DIAL_CONNECT);
    struct dial_request *request = &dial->request;

    request->sandbox = flow->sandbox->entry.id;
    memcpy(request->policy_digest, policy_digest(flow->sandbox->policy), DIGEST_SIZE);
    memcpy(request->site_digest, site_digest(inspector->site), DIGEST_SIZE);
    request->addr = flow->to.addr;
    request->port = flow->to.port;
    request->proto = flow->to.proto;
    text_copy(request->rule, sizeof(request->rule), rule_name(permit->ruling.rule));
    text_copy(request->name, sizeof(request->name), flow->to.name ? flow->to.name : "");

    dial->flow = flow;
    dial->allowed = permit->ruling;
    dial->trust = permit->rule_state->trust;
    dial->done = done;
    dial->context = context;
    dial->deadline = evtimer_new(inspector->base, on_deadline, dial);
    INVARIANT(permit->is_open && dial->deadline);
    evtimer_add(dial->deadline, &(struct timeval){.tv_sec = LIMIT_DIALER_SECONDS});
    return dial;
}

struct dialer_link *dialer_link_new(struct event_base *base, int fd)
{
    struct dialer_link *link = must_alloc(sizeof(*link));

    link->fd = fd;
    TAILQ_INIT(&link->unsent);
    TAILQ_INIT(&link->sent);
    // A reply that was meant for this process's predecessor must match no request.
    random_bytes(&link->serial, sizeof(link->serial));
    link->readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, link);
    link->writable = event_new(base, fd, EV_WRITE, on_writable, link);
    INVARIANT(link->readable && link->writable);
    event_add(link->readable, NULL);
    dial_new(link, DIAL_INSPECTOR_STARTED);
    return link;
}

void dialer_link_free(struct dialer_link *link)
{
    if (!link)
        return;
    INVARIANT(TAILQ_EMPTY(&link->sent));
    for (struct dial *dial = TAILQ_FIRST(&link->unsent), *next; dial; dial = next) {
        next = TAILQ_NEXT(dial, entry);
        free(dial);
    }
    event_free(link->readable);
    event_free(link->writable);
    fd_close(&link->fd);
    free(link);
}
