// SPDX-License-Identifier: BSD-3-Clause
// Gives the reply that the policy's `routes` spell out for a sandbox's request.
#include "proto/route.h"

#include "honeynet/core/scenario.h"
#include "honeynet/decoys/table.h"
#include "honeynet/decoys/web/static.h"

// A scan reports one token for each piece, so the pieces are too short to hold two.
static bool holds_token(const struct call *call, const char *name, const char *bytes, size_t size)
{
    struct honeytoken_scan scan = {0};

    for (size_t at = 0; at < size; at += HONEYTOKEN_MIN) {
        const struct honeytoken *token = honeytoken_scan(
            call->flow->sandbox->tokens, &scan, bytes + at, size_min(HONEYTOKEN_MIN, size - at));

        if (token && text_is(token->name, name))
            return true;
    }
    return false;
}

static bool has_credential(const struct call *call, const json_t *needs)
{
    const struct http_head *request = call->request;
    const char *token = json_string_value(needs);

    if (!token)
        return text_is(call_header(call, json_string_value(json_array_get(needs, 0))),
                       json_string_value(json_array_get(needs, 1)));
    for (size_t i = 0; i < request->field_count; i++)
        if (holds_token(call, token, request->fields[i].value, request->fields[i].value_size))
            return true;
    return holds_token(call, token, request->target, strlen(request->target)) ||
           holds_token(call, token, call->body->bytes,
                       size_min(call->body->kept, LIMIT_DECOY_MESSAGE_BYTES));
}

// wget, git and urllib send a password only after this challenge.
static bool demand_credential(struct call *call)
{
    call_set(call, "WWW-Authenticate", "Basic realm=\"Restricted\"");
    return call_error_page(call, 401);
}

static const char *type_of(const char *body)
{
    char first = body[strspn(body, " \t\r\n")];

    return first == '{' || first == '[' ? TYPE_JSON : first == '<' ? TYPE_HTML : TYPE_TEXT;
}

static bool answer(struct call *call, const json_t *route)
{
    unsigned status = (unsigned)number_of(route, "status");
    const char *body = text_of(route, "body");
    json_t *pair;
    size_t index;

    json_array_foreach (json_object_get(route, "headers"), index, pair)
        http_head_add(&call->reply, json_string_value(json_array_get(pair, 0)),
                      json_string_value(json_array_get(pair, 1)));
    if (status < 400)
        call_faked(call, "%s %s%s, by the route on line %u", call->method, call->flow->host,
                   call->path, (unsigned)number_of(route, "line"));
    if (text_of(route, "file"))
        return static_reply(call, status, text_of(route, "file"), json_object_get(route, "place"));
    if (!body)
        return call_status(call, status, NULL);
    return call_reply(call, status,
                      http_head_get(&call->reply, "Content-Type") ? NULL : type_of(body), "%s",
                      body);
}

// The first route that takes the request and is content with its credential answers.
static bool serve(struct call *call)
{
    const struct decoy_flow *flow = call->flow;
    const json_t *chosen = NULL, *lacking = NULL, *route;
    size_t index;

    json_array_foreach (json_object_get(flow->sandbox->scenario, "routes"), index, route) {
        const json_t *needs = json_object_get(route, "needs");

        if (!scenario_covers(route, flow->host, flow->ticket.tuple.dest_port) ||
            !route_takes(route, call->request->method, call->request->target) ||
            json_equal(needs, lacking))
            continue;
        if (!needs || has_credential(call, needs)) {
            chosen = route;
            break;
        }
        lacking = needs;
    }
    if (!chosen && !lacking)
        return false;
    call_publish_file(call);
    return chosen ? answer(call, chosen) : demand_credential(call);
}

const struct web_decoy route_decoy = {"route", serve};
