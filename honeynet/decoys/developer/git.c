// SPDX-License-Identifier: BSD-3-Clause
// git over HTTP (gitprotocol-http(5)). Each of a sandbox's requests repeats what it has said so
// far.
#include <stdlib.h>

#include "honeynet/decoys/table.h"
#include "honeynet/git/pack.h"
#include "honeynet/git/protocol.h"

enum {
    FETCH_REQUEST_BYTES = 1 << 20, // once unpacked; git sends 50 for each commit that it names
};

static bool advertise(struct call *call, const char *path, const char *service)
{
    bool is_push = text_is(service, "git-receive-pack");
    const struct repository *repository =
        (is_push ? repository_to_write : repository_to_read)(call->flow, path);

    if (!repository && !is_push)
        return call_error_page(call, 500);
    packet_print(call->reply_body, "# service=%s\n", service);
    buffer_text(call->reply_body, "0000");
    git_advertise(call->flow->sandbox, repository ? repository : &(struct repository){0}, is_push,
                  call->reply_body);
    call_set(call, "Cache-Control", "no-cache");
    return call_status(call, 200, call_format(call, "application/x-%s-advertisement", service));
}

static bool upload_pack(struct call *call, const char *path)
{
    struct cursor body = cursor_of(call->body->bytes, call->body->kept);
    struct git_fetch fetch = {0};

    if (*call_header(call, "Content-Encoding")) {
        uint8_t *plain = (uint8_t *)call_own(call, must_alloc(FETCH_REQUEST_BYTES));
        ssize_t size = pack_inflate(&body, plain, FETCH_REQUEST_BYTES);

        body = cursor_of(plain, size < 0 ? 0 : (size_t)size);
    }
    if (body.left == 0 || body.left > FETCH_REQUEST_BYTES)
        return call_error_page(call, 400);
    for (char *line; !fetch.is_over && (line = packet_take(&body)); free(line))
        git_fetch_take(&fetch, call->flow->sandbox, line, call->reply_body);
    if (fetch.sent_pack)
        call_faked(call, "git clone of %s/%s", call->host, path);
    git_fetch_clear(&fetch, call->flow->sandbox);
    return call_status(call, 200, "application/x-git-upload-pack-result");
}

static bool receive_pack(struct call *call, const char *path)
{
    struct cursor body = cursor_of(call->body->bytes, call->body->kept);
    struct git_push push = {0};

    for (char *line; !push.has_commands && (line = packet_take(&body)); free(line))
        git_push_take(&push, line);
    // Before a large push, git sends an empty one to see whether it must log in.
    if (push.count > 0) {
        body.failed |= !upload_whole(call->body);
        const char *cause = git_push_finish(
            &push, call->flow, repository_to_write(call->flow, path), body, call->reply_body);

        call_publish(call, call_format(call, "%s/%s %s", call->host, path, push.commands->ref));
        call_faked(call, "git push to %s%s%s", call->published, cause ? NOT_KEPT : "",
                   cause ? cause : "");
    }
    free(push.commands);
    return call_status(call, 200, "application/x-git-receive-pack-result");
}

// False unless the request's path is a repository's and then this ending.
static bool path_before(struct call *call, const char *ending, char path[GIT_NAME_SIZE])
{
    if (!text_ends(call->path, ending))
        return false;
    repository_path(
        call_format(call, "%.*s", (int)(strlen(call->path) - strlen(ending)), call->path), path);
    return true;
}

static bool serve(struct call *call)
{
    char path[GIT_NAME_SIZE];
    const char *service =
        path_before(call, "/info/refs", path) ? call_parameter(call, "service") : NULL;

    if (service && (text_is(service, "git-upload-pack") || text_is(service, "git-receive-pack")))
        return advertise(call, path, service);
    if (!call_is(call, "POST"))
        return false;
    if (path_before(call, "/git-upload-pack", path))
        return upload_pack(call, path);
    return path_before(call, "/git-receive-pack", path) && receive_pack(call, path);
}

const struct web_decoy git_decoy = {"git", serve};
