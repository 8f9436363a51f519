// SPDX-License-Identifier: BSD-3-Clause
// Masks a rule's secret in all that a server sends, and keeps the sandbox from asking for it in a
// form that could not be searched.
#include "inspector/reply/secret.h"

#include <stdlib.h>

#include "inspector/reply/grpc.h"
#include "inspector/reply/range.h"
#include "inspector/reply/websocket.h"

struct secret_filter {
    struct reply_filter filter;
    struct mask *mask;
    struct websocket *websocket; // NULL unless it is a WebSocket
    bool is_grpc;
    struct grpc_reader grpc;
    struct range range;
    struct evbuffer *masked;
};

static struct secret_filter *secret_of(const struct reply_filter *filter)
{
    return CONTAINER_OF(filter, struct secret_filter, filter);
}

static void refuse(struct reply_filter *filter, const char *detail)
{
    reply_filter_refuse(filter, ruling_of_fault(REASON_UPSTREAM_UNREADABLE), detail);
}

static void on_request(struct reply_filter *filter, struct http_head *head)
{
    struct secret_filter *secret = secret_of(filter);

    range_widen(&secret->range, head, mask_longest(secret->mask) - 1);
    http_head_remove(head, "sec-websocket-extensions");
    grpc_offer_no_compression(head);
}

// A head's strings need not be its own, so a copy is masked.
static const char *masked(struct mask *mask, struct http_head *head, const char *text)
{
    char *copy = must_strdup(text);
    size_t size = strlen(text);

    if (mask_text(mask, copy, size))
        text = http_head_keep(head, copy, size);
    free(copy);
    return text;
}

static void on_fields(struct reply_filter *filter, struct http_head *head)
{
    struct mask *mask = secret_of(filter)->mask;

    if (head->phrase)
        head->phrase = masked(mask, head, head->phrase);
    for (size_t i = 0; i < head->field_count; i++) {
        head->fields[i].name = masked(mask, head, head->fields[i].name);
        head->fields[i].value = masked(mask, head, head->fields[i].value);
    }
}

static bool on_begin(struct reply_filter *filter, struct http_head *head)
{
    struct secret_filter *secret = secret_of(filter);

    secret->is_grpc = grpc_has_messages(head);
    if (!range_narrow(&secret->range, head))
        refuse(filter, "a range other than the one that was asked for");
    else if (head->status == 101)
        secret->websocket = websocket_new(secret->mask);
    else if (grpc_is_compressed(head))
        refuse(filter, "compressed gRPC messages");
    return true;
}

static void on_body(struct reply_filter *filter, struct evbuffer *in, struct evbuffer *out,
                    bool is_last)
{
    struct secret_filter *secret = secret_of(filter);
    uint64_t before = mask_count(secret->mask);

    if (secret->websocket) {
        const char *fault = websocket_mask(secret->websocket, in, out);

        if (!fault && is_last && evbuffer_get_length(in) > 0)
            fault = "a frame that ends early";
        if (fault)
            refuse(filter, fault);
        else if (is_last)
            websocket_end(secret->websocket, out);
        return;
    }
    size_t size = evbuffer_get_length(in);
    // The server may say no more until the client has answered this message.
    bool ends_message =
        secret->is_grpc && grpc_read(&secret->grpc, cursor_of(evbuffer_pullup(in, -1), size));

    mask_stream(secret->mask, in, size, secret->masked);
    filter->chain->is_changed |= mask_count(secret->mask) > before;
    if (is_last || ends_message)
        mask_flush(secret->mask, secret->masked);
    range_cut(&secret->range, secret->masked, out);
    if (is_last && secret->range.to_pass > 0 && filter->chain->head->has_body)
        refuse(filter, "a range that ends early");
}

static void describe(const struct reply_filter *filter, struct record *record)
{
    uint64_t count = mask_count(secret_of(filter)->mask);

    if (count > 0)
        record_number(record, "sallyport.secret_masked", count);
}

static size_t buffered(const struct reply_filter *filter)
{
    const struct secret_filter *secret = secret_of(filter);

    return secret->websocket ? websocket_buffered(secret->websocket) : 0;
}

static void secret_free(struct reply_filter *filter)
{
    struct secret_filter *secret = secret_of(filter);

    websocket_free(secret->websocket);
    mask_free(secret->mask);
    evbuffer_free(secret->masked);
    free(secret);
}

// `header` is the header's whole value.
static const char *without_prefix(const struct rule *rule, const char *header)
{
    const char *prefix = REL_OR_NULL(rule->secret_prefix);

    return header + (prefix ? strlen(prefix) : 0);
}

void secret_filter_add(struct reply_chain *chain, const struct rule_state *rule_state)
{
    static const struct reply_filter_type type = {.request = on_request,
                                                  .fields = on_fields,
                                                  .begin = on_begin,
                                                  .body = on_body,
                                                  .describe = describe,
                                                  .buffered = buffered,
                                                  .free = secret_free};

    if (!rule_state->secret)
        return;
    struct mask *mask = mask_new();

    mask_add(mask, without_prefix(rule_state->rule, rule_state->secret));
    if (mask_longest(mask) == 0) {
        mask_free(mask);
        return;
    }
    struct secret_filter *secret = must_alloc(sizeof(*secret));

    secret->filter.type = &type;
    secret->mask = mask;
    secret->masked = evbuffer_new();
    INVARIANT(secret->masked);
    reply_chain_add(chain, &secret->filter);
}

static struct mask *mask_of_policy(const struct inspector_sandbox *sandbox)
{
    struct mask *mask = mask_new();

    for (size_t i = 0, count = policy_outline(sandbox->policy).allow_count; i < count; i++) {
        const struct rule *rule = policy_allow_rule(sandbox->policy, i);
        const char *header = REL_OR_NULL(sandbox->assets[rule->asset_index].secret);

        if (header)
            mask_add(mask, without_prefix(rule, header));
    }
    return mask;
}

void secrets_mask(struct warc_file *file, char *bytes, size_t size, size_t fresh)
{
    struct inspector_sandbox *sandbox = CONTAINER_OF(file, struct inspector_sandbox, warc);

    if (!sandbox->mask)
        sandbox->mask = mask_of_policy(sandbox);
    size_t searched = size_min(size, fresh + mask_longest(sandbox->mask));

    mask_text(sandbox->mask, bytes + size - searched, searched);
}

void secrets_forget(struct inspector_sandbox *sandbox)
{
    mask_free(sandbox->mask);
    sandbox->mask = NULL;
}
