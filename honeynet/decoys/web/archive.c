// SPDX-License-Identifier: BSD-3-Clause
// Answers a sandbox's request from the policy's `archives`. A host that they have is theirs alone:
// what they lack there is refused and logged, and no other decoy makes it up.
#include "honeynet/core/scenario.h"
#include "honeynet/core/warc_map.h"
#include "honeynet/decoys/table.h"
#include "honeynet/decoys/web/static.h"
#include "proto/warc/payload.h"

struct recorded {
    struct warc_map *map; // that holds the body
    struct warc_row row;
    struct http_head head;
    struct cursor body;
};

static bool read_row(struct warc_map *map, size_t number, struct recorded *out)
{
    struct cursor head;
    struct error ignored;

    *out = (struct recorded){.map = map};
    if (!warc_index_read(map->index, number, &out->row, &head, &out->body))
        return false;
    warc_read_http(&head, &out->head, &ignored);
    return !(out->row.flags & WARC_ROW_PARTIAL);
}

// A crawler that has seen a body before names it by its digest, even if that was in an earlier
// crawl.
static bool read_original(const struct decoy_sandbox *sandbox, const struct recorded *revisit,
                          struct recorded *out)
{
    for (size_t i = 0; i < LIMIT_ARCHIVES && sandbox->archives[i]; i++) {
        struct warc_match match =
            warc_index_find(sandbox->archives[i]->index, revisit->row.payload);

        if (match.count > 0)
            return read_row(sandbox->archives[i], match.first, out);
    }
    return false;
}

static bool refuse(struct call *call, unsigned status, const char *why)
{
    call->missing = why;
    return call_error_page(call, status);
}

// `content` holds the body. It is the head's own reply, unless that is a revisit.
static bool send_reply(struct call *call, const struct http_head *head,
                       const struct recorded *content)
{
    const char *coding = http_head_get(&content->head, "Content-Encoding");
    const char *length = http_head_get(head, "Content-Length");

    call->reply.status = warc_status_of(head);
    // This leaves out the fields of framing, and any that is malformed.
    for (size_t i = 0; i < size_min(head->field_count, LIMIT_HTTP_FIELDS); i++)
        if (!text_among(head->fields[i].name, "Content-Encoding Alt-Svc Trailer"))
            http_head_add(&call->reply, head->fields[i].name, head->fields[i].value);
    if (coding && !(content->row.flags & WARC_ROW_DECODED))
        call_set(call, "Content-Encoding", coding);
    if (call->reply.status < 400)
        call_faked(call, "replies from an archive of %s", call->flow->host);
    if (call->is_head && content->body.left == 0 && length)
        call->reply.has_length = number_parse(length, INT64_MAX, &call->reply.length);
    else if (http_status_has_body(call->reply.status))
        warc_map_lend(content->map, static_select(call, content->body), call->reply_body);
    call->is_lent = true;
    return true;
}

static bool answer(struct call *call, struct warc_map *map, struct warc_match match)
{
    struct recorded reply, original = {0};
    bool is_whole = read_row(map, warc_map_next(map, match), &reply);
    bool is_revisit = is_whole && (reply.row.flags & WARC_ROW_REVISIT);
    const struct http_head *head = is_revisit && !reply.head.phrase ? &original.head : &reply.head;

    if (is_revisit && !read_original(call->flow->sandbox, &reply, &original))
        refuse(call, 502, "the archive refers to an earlier copy, which no archive has");
    else if (!is_whole || warc_status_of(head) < 200)
        refuse(call, 502, "the archive has only a part of the reply");
    else
        send_reply(call, head, is_revisit ? &original : &reply);
    http_head_clear(&reply.head);
    http_head_clear(&original.head);
    return true;
}

// A recorded range or HEAD is preferred to the whole reply that it could be cut from. A recorded
// 304 comes last, since it helps only a client that has the file already.
static struct warc_match find(struct call *call, const struct warc_map *map,
                              struct warc_request request)
{
    bool is_conditional =
        *call_header(call, "If-None-Match") || *call_header(call, "If-Modified-Since");
    const char *const methods[] = {call->request->method, call->method};
    const char *const variants[] = {call_header(call, "Range"), "", WARC_CONDITIONAL};
    struct warc_match match = {0};

    for (size_t i = 0; !match.count && i < 1U + call->is_head; i++) {
        for (size_t j = 0; !match.count && j < 2U + is_conditional; j++) {
            request.method = methods[i];
            request.variant = variants[j];
            match = warc_index_find(map->index, warc_key_of_request(&request));
        }
    }
    return match;
}

static bool has_host(const struct decoy_flow *flow, const json_t *entry, const struct warc_map *map)
{
    if (json_array_size(json_object_get(entry, "hosts")) > 0)
        return scenario_covers(entry, flow->host, flow->ticket.tuple.dest_port);
    return warc_index_find(map->index, warc_key_of_host(flow->host)).count > 0;
}

static bool serve(struct call *call)
{
    const struct decoy_flow *flow = call->flow;
    const json_t *entries = json_object_get(flow->sandbox->scenario, "archives");
    struct warc_map *const *maps = flow->sandbox->archives;
    struct warc_request request = {.tls = flow->is_tls || flow->ticket.is_tls,
                                   .host = flow->host,
                                   .port = flow->ticket.tuple.dest_port,
                                   .target = call->request->target};
    bool is_ours = false, has_other_body = false, has_https = false;
    char digest[DIGEST_TEXT_SIZE];

    for (size_t i = 0; i < json_array_size(entries) && maps[i]; i++) {
        if (!has_host(flow, json_array_get(entries, i), maps[i]))
            continue;
        is_ours = true;
        request.body = WARC_ANY_BODY;

        struct warc_request secure = request;
        struct warc_match any = find(call, maps[i], request);

        request.body = upload_sha256(call->body, digest);

        struct warc_match same = find(call, maps[i], request);

        if (any.count > 0 && flag_of(json_array_get(entries, i), "ignore_bodies")) {
            if (same.count == 0)
                call_publish_file(call);
            return answer(call, maps[i], any);
        }
        if (same.count > 0)
            return answer(call, maps[i], same);
        has_other_body |= any.count > 0;
        secure.tls = true;
        secure.port = 443;
        has_https |= !request.tls && request.port == 80 && call_is(call, "GET") &&
                     find(call, maps[i], secure).count > 0;
    }
    if (!is_ours)
        return false;
    // A crawl seldom holds the redirect that nearly every such site has.
    if (has_https) {
        call_set(call, "Location",
                 call_format(call, "https://%s%s", call->request->authority, request.target));
        return call_error_page(call, 301);
    }
    call_publish_file(call);
    return refuse(call, 404,
                  has_other_body ? "the archive has this request only with another body"
                                 : "the archive lacks this request");
}

const struct web_decoy archive_decoy = {"archive", serve};
