// SPDX-License-Identifier: BSD-3-Clause
// Docker's calls on the network driver. A line of the input is a letter, a space, and "METHOD
// TARGET BODY". The letter is 'u' for a user but root, 'o' for an engine that is too old, and 'a'
// for a call on the API in between, such as a halt.
#include "base/text.h"
#include "control/host.h"
#include "control/ports/bridge_port.h"
#include "tests/fuzz/targets/control_bench.h"

// The bridge is its sandbox's id. Only the driver may change it, and only for root.
__typeof__(bridge_port_bridge) fake_bridge FUZZ_REPLACES(bridge_port_bridge);
const struct bridge *fake_bridge(const struct sandbox *sandbox)
{
    INVARIANT(sandbox->spec->docker_network && credentials_is_root(&control_bench.caller));
    return (const void *)&sandbox->id;
}

__typeof__(bridge_copy) fake_bridge_copy FUZZ_REPLACES(bridge_copy);
struct bridge *fake_bridge_copy(const struct bridge *bridge, struct error *error)
{
    (void)error;
    return fuzz_copy(bridge, sizeof(uint64_t), 0);
}

__typeof__(bridge_close) fake_bridge_close FUZZ_REPLACES(bridge_close);
void fake_bridge_close(struct bridge *bridge)
{
    free(bridge);
}

// No call can name another link, such as the gateway's own leg.
__typeof__(bridge_remove_leg) check_leg FUZZ_REPLACES(bridge_remove_leg);
void check_leg(struct bridge *bridge, const char *name)
{
    const char *digits = text_after(name, LEG_PREFIX);

    (void)bridge;
    INVARIANT(digits && strlen(name) == IF_NAMESIZE - 1);
    INVARIANT(!digits[strspn(digits, "0123456789abcdefABCDEF")]);
}

__typeof__(bridge_add_leg) fake_add_leg FUZZ_REPLACES(bridge_add_leg);
bool fake_add_leg(struct bridge *bridge, const char *name, const char *peer_name, int netns,
                  struct error *error)
{
    const struct sandbox *sandbox = sandbox_by_id(*(uint64_t *)(void *)bridge);

    (void)netns, (void)error;
    check_leg(bridge, name);
    check_leg(bridge, peer_name);
    INVARIANT(sandbox && !sandbox_is_cut(sandbox) && !control_bench.has_old_engine);
    return true;
}

static bool overlaps(const struct prefix *a, const struct prefix *b)
{
    return prefix_contains(a, &b->addr) || prefix_contains(b, &a->addr);
}

// Docker's resolver stays off the host's only for an internal network, under a recent engine.
static void check_network(struct cursor request)
{
    fuzz_take_until(&request, ' ');
    fuzz_take_until(&request, ' ');

    json_t *body = json_loadb((const char *)request.at, request.left, 0, NULL);
    const struct sandbox *newest = sandbox_next(NULL);

    INVARIANT(newest);
    for (const struct sandbox *at = newest; at; at = sandbox_next(at))
        newest = at->id > newest->id ? at : newest;
    INVARIANT(flag_of(json_object_get(body, "Options"), "com.docker.network.internal"));
    INVARIANT(credentials_is_root(&control_bench.caller) && !control_bench.has_old_engine);
    INVARIANT(control_bench.files_read == 0 || credentials_is_root(&newest->owner));
    INVARIANT(!overlaps(&newest->spec->gateway4, site_pool4(host_site())));
    INVARIANT(!overlaps(&newest->spec->gateway6, site_pool6(host_site())));
    json_decref(body);
}

static void call(uint8_t letter, struct cursor request)
{
    size_t before = sandbox_count();
    json_t *answer;

    control_bench.caller.uid = letter == 'u' ? 1000 : 0;
    control_bench.has_old_engine = letter == 'o';
    control_bench.files_read = 0;

    int connection =
        control_bench_call(letter == 'a' ? BENCH_API_SOCKET : BENCH_DRIVER_SOCKET, request);

    control_bench_settle();

    unsigned status = control_bench_answer(connection, &answer);

    if (letter != 'a') {
        INVARIANT((status == 200) == !json_object_get(answer, "Err"));
        INVARIANT(status != 200 || letter != 'u');
        // Without these two, Docker would give the container a second link.
        INVARIANT(!json_object_get(answer, "InterfaceName") ||
                  (text_of(answer, "Gateway") && flag_of(answer, "DisableGatewayService")));
        if (sandbox_count() > before)
            check_network(request);
    }
    json_decref(answer);
}

static void run_docker(const void *subject, const uint8_t *bytes, size_t size)
{
    struct cursor input = cursor_of(bytes, size);

    (void)subject;
    control_bench_open(api_route);
    for (size_t count = 0; count < BENCH_CALLS && input.left > 0; count++) {
        struct cursor line = fuzz_take_until(&input, '\n');
        uint8_t letter = cursor_u8(&line);

        cursor_skip(&line, 1);
        call(letter, line);
    }
    control_bench_close();
}
FUZZ_TARGET(docker, .run = run_docker);
