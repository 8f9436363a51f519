// SPDX-License-Identifier: BSD-3-Clause
// Sends a sandbox's judged request on, passes the reply back, and decides when a repeat is safe.
#include "inspector/forward.h"

#include <stdlib.h>
#include <strings.h>

#include "inspector/screen.h"
#include "policy/judge_head.h"
#include "policy/model_api.h"

// RFC 9110, 9.2.2.
static bool is_idempotent(const char *method)
{
    static const char *const methods[] = {"GET", "HEAD", "OPTIONS", "PUT", "DELETE"};

    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (strcmp(method, methods[i]) == 0)
            return true;
    return false;
}

static bool is_harmless(const struct http_head *head)
{
    return !head->has_body &&
           (strcmp(head->method, "GET") == 0 || strcmp(head->method, "HEAD") == 0);
}

static bool keeps_body(const struct http_head *head)
{
    return !head->has_body || (head->has_length && head->length <= LIMIT_RESENT_BYTES);
}

// These schemes authenticate the connection, and not the one request.
static bool signs_in(const struct http_head *head)
{
    static const char *const schemes[] = {"NTLM", "Nego", "Kerberos"}; // Negotiate, and Nego2

    for (size_t i = 0; i < head->field_count; i++) {
        if (strcasecmp(head->fields[i].name, "authorization") != 0)
            continue;
        for (size_t known = 0; known < COUNT_OF(schemes); known++)
            if (strncasecmp(head->fields[i].value, schemes[known], strlen(schemes[known])) == 0)
                return true;
    }
    return false;
}

static enum transport transport_for(const struct http_head *head, bool tls)
{
    if (head->websocket)
        return tls ? TRANSPORT_TLS_HTTP1 : TRANSPORT_PLAIN_HTTP1;
    if (head->version == HTTP_2)
        return tls ? TRANSPORT_TLS : TRANSPORT_PLAIN_HTTP2;
    if (!tls)
        return TRANSPORT_PLAIN_HTTP1;
    if (signs_in(head))
        return TRANSPORT_TLS_HTTP1;
    // A long body could not be sent again to a server that takes HTTP/2 and then asks for HTTP/1.1.
    return is_harmless(head) || !keeps_body(head) ? TRANSPORT_TLS_HTTP1_FIRST : TRANSPORT_TLS;
}

void forward_choose_transport(struct forward *forward, bool tls)
{
    const struct http_head *head = http_received_head(forward->from);
    struct lease *lease = &forward->lease;

    lease->transport = transport_for(head, tls);
    lease->is_repeatable = is_idempotent(head->method) && keeps_body(head);
    lease->is_harmless = is_harmless(head);
    lease->http1_will_do = tls && lease->transport != TRANSPORT_TLS_HTTP1 &&
                           (head->version == HTTP_2 ? lease->is_harmless : keeps_body(head));
}

void forward_release(struct forward *forward)
{
    reply_chain_clear(&forward->chain);
    pool_release(&forward->lease);
}

void forward_clear(struct forward *forward)
{
    forward_release(forward);
    free(forward->kept);
}

// How much of the body has been passed on so far.
static uint64_t bytes_taken(const struct forward *forward)
{
    uint64_t received = http_bytes_received(forward->from);

    return received ? received - evbuffer_get_length(http_body(forward->from)) : 0;
}

static void keep_body(struct forward *forward)
{
    size_t received = size_min(http_bytes_received(forward->from), LIMIT_RESENT_BYTES);
    struct evbuffer_ptr at;

    if (received == forward->kept_size)
        return;
    struct evbuffer *body = http_body(forward->from);
    forward->kept = must_resize(forward->kept, received, 1);
    evbuffer_ptr_set(body, &at, forward->kept_size - bytes_taken(forward), EVBUFFER_PTR_SET);
    evbuffer_copyout_from(body, &at, forward->kept + forward->kept_size,
                          received - forward->kept_size);
    forward->kept_size = received;
}

// Writes the head as an HTTP/1.1 client would have, since some servers take nothing else.
static void translate_to_http1(struct http_head *head, struct http_exchange *from)
{
    http_head_capitalize(head);
    if (head->has_body && !head->has_length && http_received_all(from) && !http_trailers(from)) {
        head->has_length = true;
        head->length = http_bytes_received(from);
    }
}

// Changes go into a copy, so the head that a decoy or the log may get never holds the secret.
static void send_head(struct forward *forward, const struct http_head *head)
{
    struct lease *lease = &forward->lease;
    const struct rule *rule = lease->permit->ruling.rule;
    const char *header = transport_is_tls(lease->transport) ? rule_secret_header(rule) : NULL;
    const char *secret = lease->permit->rule_state->secret;
    bool translates = head->version == HTTP_2 && !lease_is_http2(lease);
    struct http_head copy;

    if (!header && !translates && !forward->chain.filters && !rule_model(rule)) {
        lease_send(lease, head, signs_in(head));
        return;
    }
    http_head_copy(&copy, head);
    if (translates)
        translate_to_http1(&copy, forward->from);
    if (forward->chain.filters)
        reply_chain_request(&forward->chain, &copy);
    model_remove_keys(rule, &copy);
    if (header) {
        remove_every_spelling(&copy, header);
        forward->has_secret =
            secret && !screen_asks_for_echo(&copy) && http_head_add(&copy, header, secret);
    }
    lease_send(lease, &copy, signs_in(&copy));
    http_head_clear(&copy);
}

void forward_send(struct forward *forward)
{
    const struct http_head *head = http_received_head(forward->from);
    uint64_t taken = bytes_taken(forward);

    INVARIANT(taken <= forward->kept_size);
    send_head(forward, head);
    http_send_bytes(forward->lease.exchange, forward->kept, taken);
    // Most HTTP/2 servers never send 100 Continue, and an HTTP/1 client would wait for it.
    if (head->expects_continue && head->version != HTTP_2 && lease_is_http2(&forward->lease))
        http_respond(forward->from, &(struct http_head){.status = 100});
}

void forward_send_to_decoy(struct forward *forward)
{
    lease_send(&forward->lease, http_received_head(forward->from), false);
}

static void respond(struct forward *forward, struct http_head *head)
{
    if (head->version == HTTP_2 && http_received_head(forward->from)->version != HTTP_2)
        http_head_capitalize(head);
    http_respond(forward->from, head);
    if (head->status >= 200 || head->status == 101)
        forward->status = head->status;
}

void forward_reply(struct forward *forward, struct http_head *head)
{
    if (forward->chain.filters)
        reply_chain_head(&forward->chain, head);
    if (!forward->chain.head)
        respond(forward, head);
}

static bool relay_reply(struct forward *forward)
{
    struct reply_chain *chain = &forward->chain;
    struct http_exchange *server = forward->lease.exchange;

    if (!chain->filters)
        return forward->status && http_relay(server, forward->from);
    reply_chain_run(chain, server);
    if (reply_chain_is_refused(chain))
        return false;
    if (chain->head_is_due && !forward->status)
        respond(forward, chain->head);
    return forward->status && reply_chain_send(chain, server, forward->from);
}

bool forward_relay(struct forward *forward)
{
    const struct http_head *head = http_received_head(forward->from);
    const struct lease *lease = &forward->lease;

    keep_body(forward);
    bool sent = http_relay(forward->from, lease->exchange);
    if (!relay_reply(forward))
        return false;
    // An HTTP/2 client may end its stream after the last byte that it declared, and an HTTP/1
    // server may answer before that. Its connection has had the whole request, and can be reused.
    if (!sent && lease->entry && !lease_is_http2(lease) && head->has_length &&
        http_bytes_sent(lease->exchange) == head->length)
        http_send_end(lease->exchange, NULL);
    // A whole reply ends the exchange, but each half of a WebSocket ends by itself.
    return sent || forward->status != 101;
}

// A server that has only HTTP/2 fails the handshake, or ignores ALPN and then fails the request.
static enum retry offer_both_versions(struct lease *lease)
{
    if (lease->transport != TRANSPORT_TLS_HTTP1_FIRST)
        return RETRY_NONE;
    lease->transport = TRANSPORT_TLS;
    return RETRY_ON_NEW;
}

enum retry forward_retry_connect(struct forward *forward, enum reason failure)
{
    if (failure != REASON_UPSTREAM_HANDSHAKE && failure != REASON_UPSTREAM_BAD_REPLY)
        return RETRY_NONE;
    return offer_both_versions(&forward->lease);
}

enum retry forward_retry_exchange(struct forward *forward, enum reason failure)
{
    struct lease *lease = &forward->lease;
    bool is_safe = failure == REASON_HTTP_TURNED_AWAY || failure == REASON_HTTP_1_1_REQUIRED ||
                   (failure == REASON_HTTP_UNANSWERED && lease->is_reused &&
                    is_idempotent(http_received_head(forward->from)->method));

    if (!is_safe || bytes_taken(forward) > forward->kept_size || forward->resends >= LIMIT_RESENDS)
        return lease->is_harmless && !lease_version_is_sure(lease) ? offer_both_versions(lease)
                                                                   : RETRY_NONE;
    forward->resends++;
    if (failure == REASON_HTTP_1_1_REQUIRED) {
        lease->transport =
            transport_is_tls(lease->transport) ? TRANSPORT_TLS_HTTP1 : TRANSPORT_PLAIN_HTTP1;
        lease->http1_will_do = false;
    }
    return failure == REASON_HTTP_UNANSWERED ? RETRY_ON_NEW : RETRY_ON_ANY;
}
