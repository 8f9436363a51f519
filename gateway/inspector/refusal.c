// SPDX-License-Identifier: BSD-3-Clause
// Writes 4xx and 5xx replies. They hold nothing of the request or of a server's bytes.
#include "inspector/refusal.h"

#include <stdio.h>

unsigned refusal_status(enum reason reason)
{
    if (reason >= REASON_UPSTREAM_UNKNOWN && reason <= REASON_UPSTREAM_UNREADABLE)
        return 502;
    if (reason == REASON_NEEDS_PRIVATE || reason == REASON_NEEDS_CONNECT_TO ||
        reason == REASON_UPSTREAM_RESERVED)
        return 502;
    if (reason >= REASON_HTTP_MALFORMED && reason <= REASON_HTTP2_FLOOD)
        return http_refusal_status(reason);
    if (reason == REASON_LOG_FULL || reason == REASON_TOO_MANY_REQUESTS ||
        reason == REASON_TOO_MANY_LOOKUPS || reason == REASON_BUDGET_UNWRITABLE ||
        reason == REASON_NO_DIALER)
        return 503;
    if (reason == REASON_NO_SCREENER || reason == REASON_SCREENER_LIMIT ||
        reason == REASON_STREAMS_FULL || reason == REASON_DIALS_FULL)
        return 503;
    return reason == REASON_BODY_TOO_LARGE ? 413 : 403;
}

void refusal_send_body(struct http_exchange *exchange, enum reason reason, const char *type,
                       const char *body)
{
    struct http_head head = {.status = refusal_status(reason)};

    http_head_add(&head, "Content-Type", type);
    http_head_add(&head, "Cache-Control", "no-store");
    http_head_add(&head, "Sallyport-Reason", reason_name(reason));
    http_respond_whole(exchange, &head, body, strlen(body));
    http_head_clear(&head);
}

void refusal_send(struct http_exchange *exchange, enum reason reason, const char *host)
{
    unsigned status = refusal_status(reason);
    char body[1024];

    snprintf(body, sizeof(body), "%u %s: %s (%s)\n%s.\n", status, http_status_phrase(status),
             reason_name(reason), host, reason_meaning(reason));
    refusal_send_body(exchange, reason, "text/plain", body);
}

enum reason refusal_server_fault(enum reason reason)
{
    switch (reason) {
    case REASON_UPSTREAM_CLIENT_CERTIFICATE:
    case REASON_UPSTREAM_RENEGOTIATION:
        return reason;
    case REASON_HTTP_UNANSWERED:
    case REASON_HTTP_TURNED_AWAY:
    case REASON_HTTP_1_1_REQUIRED:
    case REASON_HTTP_CUT:
    case REASON_HTTP_RESET:
    case REASON_HTTP_ABANDONED:
        return REASON_UPSTREAM_RESET;
    default:
        return REASON_UPSTREAM_BAD_REPLY;
    }
}
