// SPDX-License-Identifier: BSD-3-Clause
// A caller's bytes on the API's socket, as far as the spec of an attach request. Nothing is
// attached. The first byte says how many come at a time.
#include <errno.h>
#include <event2/buffer.h>
#include <sys/socket.h>
#include <unistd.h>

#include "control/sandboxes/spec.h"
#include "tests/fuzz/targets/control_bench.h"

// What a user who is not root may have: a name that is safe as a file's, and no higher limit.
static void check_spec(const struct spec *spec)
{
    const char *name = spec->name;
    uint64_t flows = number_of(json_object_get(spec->json, "limits"), "flows");

    INVARIANT(name && name[0] != '.' && !strchr(name, '/') && fuzz_is_plain(name));
    INVARIANT(flows > 0 && flows <= number_of(control.config->limits, "flows"));
    INVARIANT(spec_overlaps(spec, spec) ==
              (json_object_get(spec->json, "vlan") || json_object_get(spec->json, "prefixes")));
}

// Whatever it asks, a remote harness names nothing on the host and no VLAN but its own.
static void check_remote(const json_t *request)
{
    struct credentials harness = credentials_of_remote("ci");
    struct fault fault;
    struct spec *spec = spec_from_request(request, &harness, control.config, &fault);

    INVARIANT(!spec ||
              !(spec->netns || spec->interface || spec->vhost_user || spec->pid || spec->vmm ||
                spec->prefix_count > 0 || (spec->vlan && spec->vlan != BENCH_VLAN)));
    spec_free(spec);
}

static void take_attach(struct api_call *call)
{
    size_t size = evbuffer_get_length(call->body);
    json_t *request = json_loadb((char *)evbuffer_pullup(call->body, -1), size,
                                 JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);
    struct fault fault = {400, {"not an object"}};
    struct spec *spec =
        json_is_object(request) && schema_check(request, attach_schema, &fault.error)
            ? spec_from_request(request, &(struct credentials){.uid = 1000}, control.config, &fault)
            : NULL;

    if (spec) {
        check_spec(spec);
        check_remote(request);
        reply_send(api_call_reply(call), 201, json_incref(spec->json));
    } else {
        reply_fault(api_call_reply(call), &fault);
    }
    spec_free(spec);
    json_decref(request);
}

// A gateway that is stopping still looks for the route, and then calls none.
static void take_call(struct api_call *call)
{
    control.stopping = true;
    (strcmp(call->method, "POST") == 0 ? take_attach : api_route)(call);
    control.stopping = false;
}

static void run_api(const void *subject, const uint8_t *bytes, size_t size)
{
    struct cursor input = cursor_of(bytes, size);
    size_t step = cursor_u8(&input);
    char reply[4096];

    (void)subject;
    control_bench_open(take_call);

    int fd = control_bench_connect(BENCH_API_SOCKET);

    while (input.left > 0) {
        size_t piece = step ? size_min(step, input.left) : input.left;

        if (send(fd, cursor_take(&input, piece), piece, MSG_NOSIGNAL) < 0)
            break;
        control_bench_run();
    }
    shutdown(fd, SHUT_WR);
    // Whatever it was sent, the server has no cause to wait now.
    control_bench_run();
    for (ssize_t got; (got = read(fd, reply, sizeof(reply))) != 0;)
        INVARIANT(got > 0 || errno == ECONNRESET);
    fd_close(&fd);
    control_bench_close();
}
FUZZ_TARGET(api, .run = run_api);
