// SPDX-License-Identifier: BSD-3-Clause
// A sandbox's life in the inspector: attach, a new policy, quarantine and detach. Each is applied
// to every socket before it returns. It reads only what control sends.
#include "inspector/lifecycle.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/os/file.h"
#include "base/stream.h"
#include "inspector/flow.h"
#include "inspector/packages/lookup.h"
#include "inspector/packages/memory.h"
#include "inspector/pool.h"
#include "inspector/reply/secret.h"
#include "inspector/rule_state.h"
#include "inspector/screener_link.h"
#include "inspector/verifier.h"

static struct rule_asset *map_assets(struct message *request, size_t *size, struct error *error)
{
    int fd = message_take_fd(request, "assets");
    struct rule_asset *assets = fd_map_sealed(fd, size, error);

    fd_close(&fd);
    return assets;
}

static void unmap_assets(struct inspector_sandbox *sandbox)
{
    if (sandbox->assets)
        munmap(sandbox->assets, sandbox->assets_size);
}

static bool set_policy(void *context, struct message *request, struct error *error)
{
    struct inspector_sandbox *sandbox = context;
    const char *seed_text = message_text(request, "seed");
    struct seed seed = sandbox->seed;

    if ((seed_text || !sandbox->policy) && !(seed_text && seed_parse(seed_text, &seed)))
        return fail(error, "the seed must be 32 bytes in hexadecimal");
    int fd;
    if (!message_need_fd(request, "policy", &fd, error))
        return false;
    struct policy *old = sandbox->policy, *policy = policy_from_fd(fd, error);
    size_t assets_size = 0;
    struct rule_asset *assets = policy ? map_assets(request, &assets_size, error) : NULL;
    if (!assets) {
        policy_release(policy);
        fd_close(&fd);
        return false;
    }
    fd_close(&sandbox->policy_fd);
    sandbox->policy_fd = fd;
    unmap_assets(sandbox);
    sandbox->assets = assets;
    sandbox->assets_size = assets_size;
    sandbox->policy = policy;
    sandbox->seed = seed;
    honeytokens_free(sandbox->honeytokens);
    sandbox->honeytokens = honeytokens_new(&seed);
    honeytokens_add_listed(sandbox->honeytokens, json_object_get(request->body, "honeytokens"));
    budgets_save(sandbox->budgets);
    rule_state_unbind(sandbox);
    sandbox->policy_count++;
    secrets_forget(sandbox);
    // The records of the flows that the review ends must already name the new policy.
    recorder_set_policy(sandbox->entry.recorder, policy_digest(policy));
    index_lookups_review(sandbox);
    inspector_sandbox_review(sandbox);
    policy_release(old); // only now does nothing point at its rules
    return true;
}

// A file that cannot be used costs the sandbox only the rules that have a budget.
static void load_budgets(struct inspector_sandbox *sandbox, struct message *request)
{
    struct error error;

    sandbox->budgets = budgets_new();
    if (!budgets_load(sandbox->budgets, message_take_fd(request, "budgets"), &error))
        diagnose("%s: %s, so what a budget limits is refused; detach it and attach it again",
                 message_text(request, "name"), error.text);
}

static void on_second(evutil_socket_t fd, short what, void *context)
{
    struct inspector_sandbox *sandbox = context;

    (void)fd, (void)what;
    flows_tick(sandbox);
    pool_tick(sandbox);
    if (sandbox->flow_count == 0 && TAILQ_EMPTY(&sandbox->idle))
        evtimer_del(sandbox->clock);
}

static bool attach(void *context, void *state, struct message *request, struct error *error)
{
    struct inspector_sandbox *sandbox = context;

    sandbox->inspector = state;
    sandbox->clock = event_new(sandbox->inspector->base, -1, EV_PERSIST, on_second, sandbox);
    INVARIANT(sandbox->clock);
    share_join(&sandbox->connections, &sandbox->inspector->connections);
    share_join(&sandbox->streams, &sandbox->inspector->streams);
    share_join(&sandbox->idle_upstreams, &sandbox->inspector->idle_upstreams);
    sandbox->leaves = leaf_cache_new(sandbox->inspector->signer);
    sandbox->policy_fd = -1;
    sandbox->mirrors = mirror_memory_new();
    TAILQ_INIT(&sandbox->idle);
    for (size_t i = 0; i < LANE_COUNT; i++)
        TAILQ_INIT(&sandbox->screener_queues[i]);
    load_budgets(sandbox, request);
    warc_file_open(&sandbox->warc, request);
    sandbox->warc.mask = secrets_mask;
    return set_policy(sandbox, request, error);
}

static void drop_unused(struct inspector_sandbox *sandbox)
{
    pool_abort(&sandbox->idle);
    streams_abort_closing(inspector_sandbox_outer_tag(sandbox));
}

void inspector_sandbox_review(struct inspector_sandbox *sandbox)
{
    drop_unused(sandbox);
    for (struct inspector_flow *flow = LIST_FIRST(&sandbox->flows), *next; flow; flow = next) {
        next = LIST_NEXT(flow, link);
        flow->stage->review(flow);
    }
}

// Resets every socket, dropping what is queued.
static void end_flows(void *context, enum reason reason)
{
    struct inspector_sandbox *sandbox = context;
    struct inspector_flow *flow;

    while ((flow = LIST_FIRST(&sandbox->flows)))
        flow->stage->abort(flow, reason);
    drop_unused(sandbox);
    streams_abort_closing(inspector_sandbox_inner_tag(sandbox));
}

static void detach(void *context)
{
    struct inspector_sandbox *sandbox = context;

    INVARIANT(sandbox->streams.held == 0 && sandbox->connections.held == 0);
    share_leave(&sandbox->connections);
    share_leave(&sandbox->streams);
    share_leave(&sandbox->idle_upstreams);
    event_free(sandbox->clock);
    screener_forget(sandbox);
    leaf_cache_free(sandbox->leaves);
    mirror_memory_free(sandbox->mirrors);
    verifier_forget_sessions(sandbox);
    rule_states_free(sandbox);
    secrets_forget(sandbox);
    warc_file_close(&sandbox->warc);
    budgets_free(sandbox->budgets);
    honeytokens_free(sandbox->honeytokens);
    unmap_assets(sandbox);
    policy_release(sandbox->policy);
    fd_close(&sandbox->policy_fd);
}

const struct sandbox_hooks inspector_sandbox_hooks = {
    .size = sizeof(struct inspector_sandbox),
    .attach = attach,
    .set_policy = set_policy,
    .end_flows = end_flows,
    .detach = detach,
};
