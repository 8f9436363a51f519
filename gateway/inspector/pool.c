// SPDX-License-Identifier: BSD-3-Clause
// Chooses the connection that a lease may take, and keeps or closes it afterwards. The HTTP session
// reads the server's bytes.
#include "inspector/pool.h"

#include <stdlib.h>

#include "base/tls.h"
#include "inspector/decoy_link.h"
#include "inspector/sockets.h"
#include "inspector/upstream.h"

struct pool_entry {
    TAILQ_ENTRY(pool_entry) link;
    struct pool *pool;
    struct inspector_sandbox *sandbox;
    LIST_HEAD(, lease) leases;
    enum transport transport;
    struct upstream upstream;
    struct http_link *http; // NULL while it connects; its leases then all wait, under one rule
    bool is_decoy;
    bool is_private;
    bool has_served;
    bool may_have_unsent;         // a request ended while some of its body was still queued
    uint64_t unsent_policy;       // the sandbox's policy_count at that time
    const struct pool *last_pool; // of the client that last used it, while that client lives
    unsigned idle_seconds;
};

static struct http_session *session_of(const struct pool_entry *entry)
{
    return http_link_session(entry->http);
}

static void move_to(struct pool_entry *entry, struct pool *pool)
{
    struct inspector_sandbox *sandbox = entry->sandbox;

    INVARIANT(sandbox);
    if (entry->pool)
        TAILQ_REMOVE(entry->pool, entry, link);
    if (pool)
        TAILQ_INSERT_HEAD(pool, entry, link);
    if (entry->pool == &sandbox->idle)
        share_give_back(&sandbox->idle_upstreams);
    if (pool == &sandbox->idle)
        share_take(&sandbox->idle_upstreams);
    entry->pool = pool;
    entry->idle_seconds = 0;
}

static void attach(struct lease *lease, struct pool_entry *entry)
{
    lease->entry = entry;
    LIST_INSERT_HEAD(&entry->leases, lease, link);
}

static void detach(struct lease *lease)
{
    LIST_REMOVE(lease, link);
    lease->entry = NULL;
}

static struct pool_entry *entry_new(struct lease *lease)
{
    struct pool_entry *entry = must_alloc(sizeof(*entry));

    entry->sandbox = lease->permit->flow->sandbox;
    entry->transport = lease->transport;
    move_to(entry, lease->pool);
    attach(lease, entry);
    return entry;
}

static void entry_free(struct pool_entry *entry, bool reset)
{
    while (!LIST_EMPTY(&entry->leases))
        detach(LIST_FIRST(&entry->leases));
    move_to(entry, NULL);
    entry->sandbox->decoy_count -= entry->is_decoy;
    if (entry->is_decoy)
        share_give_back(&entry->sandbox->streams);
    if (entry->is_private)
        share_give_back(&entry->sandbox->connections);
    upstream_cancel(&entry->upstream);
    if (entry->http)
        verifier_release(stream_ssl(http_link_stream(entry->http)));
    if (reset)
        http_link_abort(entry->http);
    else
        http_link_close(entry->http);
    free(entry);
}

// ---- The session's callbacks ----

static void on_head(void *context, struct http_exchange *exchange, struct http_head *head)
{
    struct lease *lease = http_context(exchange);

    (void)context;
    lease->handler->head(lease, head);
}

static void on_progress(void *context, struct http_exchange *exchange)
{
    struct lease *lease = http_context(exchange);

    (void)context;
    lease->handler->progress(lease);
}

static void on_exchange_failed(void *context, struct http_exchange *exchange, enum reason reason)
{
    const struct pool_entry *entry = context;
    struct lease *lease = http_context(exchange);
    enum stream_fault fault;
    const char *failure = http_link_failure(entry->http, &fault);
    enum reason tls_fault =
        verifier_late_fault(stream_ssl(http_link_stream(entry->http)),
                            failure && fault == STREAM_FAULT_TLS && !entry->has_served);
    char detail[VERIFIER_DETAIL_SIZE]; // a copy, since releasing the lease frees the stream's own

    verifier_explain(tls_fault, failure ? failure : reason_name(reason), detail, sizeof(detail));
    lease->handler->failed(lease, tls_fault != REASON_NONE ? tls_fault : reason, detail);
}

static void on_ended(void *context, enum reason reason)
{
    entry_free(context, reason != REASON_NONE);
}

static void begin_http(struct pool_entry *entry, struct stream *stream, bool http2)
{
    static const struct http_handler handler = {
        .head = on_head, .progress = on_progress, .failed = on_exchange_failed, .ended = on_ended};

    entry->upstream.expected.rule = NULL;
    entry->http = http_link_new(stream, HTTP_CLIENT, http2 ? HTTP_2 : HTTP_1_1, &handler, entry);
}

// ---- New connections ----

static void fail_leases(struct pool_entry *entry, struct ruling denial, const char *detail)
{
    struct lease *lease;

    move_to(entry, NULL);
    while ((lease = LIST_FIRST(&entry->leases))) {
        detach(lease);
        lease->handler->connect_failed(lease, &denial, detail);
    }
    entry_free(entry, true);
}

// Several leases wait for one dial in the hope of HTTP/2. If the server chose HTTP/1, the first
// gets the connection and the others dial their own.
static void connect_leases(struct pool_entry *entry, bool http2)
{
    LIST_HEAD(, lease) waiting = LIST_HEAD_INITIALIZER(waiting);
    struct lease *lease;

    while ((lease = LIST_FIRST(&entry->leases))) { // Reversing puts them in order of arrival.
        detach(lease);
        LIST_INSERT_HEAD(&waiting, lease, link);
    }
    lease = LIST_FIRST(&waiting);
    LIST_REMOVE(lease, link);
    attach(lease, entry);
    lease->handler->connected(lease, &entry->upstream.reached);
    while ((lease = LIST_FIRST(&waiting))) {
        LIST_REMOVE(lease, link);
        pool_acquire(lease, !http2);
    }
}

static void on_upstream_done(struct upstream *upstream, struct stream *stream,
                             const struct ruling *denial, const char *detail)
{
    struct pool_entry *entry = CONTAINER_OF(upstream, struct pool_entry, upstream);

    if (!stream) {
        fail_leases(entry, *denial, detail);
        return;
    }
    SSL *ssl = stream_ssl(stream);
    bool http2 = ssl ? tls_chose_http2(ssl) : entry->transport == TRANSPORT_PLAIN_HTTP2;

    // A server that names no version may have only HTTP/2, and this request gets just one try.
    if (entry->transport == TRANSPORT_TLS_HTTP1_FIRST && !tls_chose_protocol(ssl) &&
        !LIST_FIRST(&entry->leases)->is_harmless) {
        verifier_release(ssl);
        stream_close(stream);
        fail_leases(entry, ruling_of_fault(REASON_UPSTREAM_HANDSHAKE), NULL);
        return;
    }
    begin_http(entry, stream, http2);
    // An HTTP/1 server has spoken first, or a server has chosen a version that was not offered.
    if (!http_session_can_request(session_of(entry)) ||
        (ssl && http2 && entry->transport != TRANSPORT_TLS))
        fail_leases(entry, ruling_of_fault(REASON_UPSTREAM_BAD_REPLY),
                    reason_name(REASON_HTTP_UNASKED_REPLY));
    else
        connect_leases(entry, http2);
}

static unsigned alpn_for(enum transport transport)
{
    if (!transport_is_tls(transport))
        return 0;
    return transport == TRANSPORT_TLS ? ALPN_HTTP1 | ALPN_HTTP2 : ALPN_HTTP1;
}

// ---- Choosing a connection ----

static bool transport_suits(const struct pool_entry *entry, const struct lease *lease)
{
    // However it was dialled, one that has answered in HTTP/1 suits a lease that wants HTTP/1, and
    // one that is signed in suits every lease of its client.
    if (entry->has_served &&
        transport_is_tls(entry->transport) == transport_is_tls(lease->transport) &&
        http_session_version(session_of(entry)) != HTTP_2 &&
        (entry->is_private || lease->transport == TRANSPORT_TLS_HTTP1 ||
         lease->transport == TRANSPORT_TLS_HTTP1_FIRST))
        return true;
    if (lease->http1_will_do)
        return entry->transport == TRANSPORT_TLS || entry->transport == TRANSPORT_TLS_HTTP1_FIRST;
    return entry->transport == lease->transport;
}

static bool suits(const struct pool_entry *entry, const struct lease *lease, const char *host)
{
    const struct expectation *expected = &entry->upstream.expected;
    const struct permit *permit = lease->permit;

    if (entry->is_decoy || !transport_suits(entry, lease) ||
        expected->port != permit->flow->to.port || strcmp(expected->host, host) != 0)
        return false;
    if (entry->http)
        return http_session_can_request(session_of(entry)) &&
               permit_covers(permit, &entry->upstream.reached);
    return expected->rule == permit->ruling.rule &&
           (entry->transport == TRANSPORT_TLS || entry->transport == TRANSPORT_PLAIN_HTTP2);
}

// A server may close an idle connection at any moment, and a request that meets the close may or
// may not have been acted on. One that cannot be repeated therefore only follows closely on its own
// client's last request, as it would on a direct connection.
static struct pool_entry *find_idle(const struct lease *lease, const char *host)
{
    struct pool_entry *entry, *stale = NULL;

    TAILQ_FOREACH (entry, &lease->permit->flow->sandbox->idle, link) {
        if (!suits(entry, lease, host))
            continue;
        if (lease->is_repeatable)
            return entry;
        if (entry->last_pool && entry->last_pool != lease->pool)
            continue;
        if (entry->last_pool &&
            socket_quiet_ms(http_link_stream(entry->http)) <= LIMIT_FRESH_UPSTREAM_MS)
            return entry;
        stale = entry;
    }
    // The new connection takes its place, since a small server serves only one at a time.
    if (stale)
        entry_free(stale, false);
    return NULL;
}

// The best is an open connection of the client's, then an idle one, then one that still connects.
static struct pool_entry *find_entry(const struct lease *lease)
{
    char scratch[ADDR_TEXT_SIZE];
    const char *host = flow_host(lease->permit->flow, scratch);
    struct pool_entry *own = TAILQ_FIRST(lease->pool);

    while (own && !suits(own, lease, host))
        own = TAILQ_NEXT(own, link);
    struct pool_entry *idle = own && own->http ? NULL : find_idle(lease, host);
    if (!idle)
        return own;
    move_to(idle, lease->pool);
    return idle;
}

// ---- Leases ----

void pool_acquire(struct lease *lease, bool must_be_new)
{
    INVARIANT(lease->permit->is_open && !lease->entry && !lease->exchange);
    struct pool_entry *entry = must_be_new ? NULL : find_entry(lease);

    lease->is_reused = entry && entry->has_served;
    if (!entry) {
        upstream_connect(&entry_new(lease)->upstream, lease->permit, alpn_for(lease->transport),
                         on_upstream_done);
        return;
    }
    attach(lease, entry);
    if (entry->http)
        lease->handler->connected(lease, &entry->upstream.reached);
}

bool pool_acquire_decoy(struct lease *lease, const struct ruling *denial)
{
    // The link replaces this handler before any callback can come.
    static const struct stream_handler none;
    const struct inspector_flow *flow = lease->permit->flow;

    if (flow->sandbox->decoy_count >= LIMIT_DIVERTED_REQUESTS ||
        !share_has_room(&flow->sandbox->streams))
        return false;
    struct stream *stream = decoy_link_open(flow, denial, &none, NULL);
    if (!stream)
        return false;
    struct pool_entry *entry = entry_new(lease);
    entry->is_decoy = true;
    flow->sandbox->decoy_count++;
    share_take(&flow->sandbox->streams);
    begin_http(entry, stream, false);
    lease->handler->connected(lease, NULL);
    return true;
}

void lease_send(struct lease *lease, const struct http_head *head, bool makes_private)
{
    if (makes_private && !lease->entry->is_private)
        share_take(&lease->entry->sandbox->connections);
    lease->entry->is_private |= makes_private;
    lease->exchange = http_request(session_of(lease->entry), head, lease);
    // A lease is connected only where there is room, and in a version that can carry it.
    INVARIANT(lease->exchange);
}

bool lease_is_http2(const struct lease *lease)
{
    return http_session_version(session_of(lease->entry)) == HTTP_2;
}

bool lease_version_is_sure(const struct lease *lease)
{
    return lease->entry->has_served ||
           tls_chose_protocol(stream_ssl(http_link_stream(lease->entry->http)));
}

// Closes the private connections that have no lease. `except` may be NULL.
static void close_private(struct pool *pool, const struct pool_entry *except)
{
    for (struct pool_entry *entry = TAILQ_FIRST(pool), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (entry != except && entry->is_private && LIST_EMPTY(&entry->leases))
            entry_free(entry, false);
    }
}

void pool_release(struct lease *lease)
{
    struct pool_entry *entry = lease->entry;
    struct http_exchange *exchange = lease->exchange;
    bool completed = exchange && http_received_all(exchange) && http_sent_all(exchange);

    if (entry && exchange && http_bytes_sent(exchange) > 0 &&
        socket_has_unsent(http_link_stream(entry->http))) {
        entry->may_have_unsent = true;
        entry->unsent_policy = entry->sandbox->policy_count;
    }
    http_close(exchange);
    lease->exchange = NULL;
    if (!entry)
        return;
    detach(lease);
    entry->has_served |= completed;
    if (!LIST_EMPTY(&entry->leases))
        return;

    struct inspector_sandbox *sandbox = entry->sandbox;
    // A private connection was counted without asking, while its stream's descriptor covered it.
    bool is_excess = entry->is_private && share_is_overdrawn(&sandbox->connections);

    if (!entry->http || entry->is_decoy || is_excess ||
        !http_session_can_request(session_of(entry))) {
        entry_free(entry, !completed);
    } else if (entry->is_private) {
        close_private(lease->pool, entry);
        move_to(entry, lease->pool); // At the front, the client's next request finds it first.
    } else {
        bool has_room = sandbox->idle_upstreams.held < LIMIT_IDLE_UPSTREAMS &&
                        share_has_room(&sandbox->idle_upstreams);

        entry->last_pool = lease->pool;
        move_to(entry, &sandbox->idle);
        if (!has_room)
            entry_free(TAILQ_LAST(&sandbox->idle, pool), false);
    }
}

// ---- Whole pools ----

void pool_close(struct pool *pool, struct inspector_sandbox *sandbox)
{
    struct pool_entry *entry;

    close_private(pool, NULL);
    INVARIANT(TAILQ_EMPTY(pool));
    TAILQ_FOREACH (entry, &sandbox->idle, link)
        if (entry->last_pool == pool)
            entry->last_pool = NULL;
}

void pool_abort(struct pool *pool)
{
    for (struct pool_entry *entry = TAILQ_FIRST(pool), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        entry_free(entry, true);
    }
}

bool pool_unsent_may_be_denied(struct pool *pool, const struct destination *to,
                               const struct ruling *allowed)
{
    struct pool_entry *entry;

    TAILQ_FOREACH (entry, pool, link) {
        const struct inspector_sandbox *sandbox = entry->sandbox;
        const struct reached *reached = &entry->upstream.reached;

        if (entry->may_have_unsent)
            entry->may_have_unsent = socket_has_unsent(http_link_stream(entry->http));
        if (entry->may_have_unsent &&
            (entry->unsent_policy != sandbox->policy_count ||
             (reached->has_addr &&
              judge_resolved(sandbox->policy, sandbox->inspector->site, to, allowed, &reached->addr)
                      .verdict != VERDICT_ALLOW)))
            return true;
    }
    return false;
}

size_t pool_buffered(const struct pool *pool)
{
    const struct pool_entry *entry;
    size_t size = 0;

    TAILQ_FOREACH (entry, pool, link)
        size += socket_buffered_http(entry->http);
    return size;
}

void pool_tick(struct inspector_sandbox *sandbox)
{
    for (struct pool_entry *entry = TAILQ_FIRST(&sandbox->idle), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (++entry->idle_seconds > LIMIT_IDLE_UPSTREAM_SECONDS)
            entry_free(entry, false);
    }
}
