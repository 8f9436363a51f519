// SPDX-License-Identifier: BSD-3-Clause
// One sandbox inside the inspector. All that is kept about it hangs from here, and none is shared.
#pragma once

#include "base/ipc/screener_wire.h"
#include "inspector/inspector.h"
#include "policy/budget.h"
#include "proto/honeytoken.h"
#include "proto/warc/recording.h"

TAILQ_HEAD(pool, pool_entry);
TAILQ_HEAD(screener_queue, screener_wait);

struct inspector_sandbox {
    struct sandbox_entry entry;
    struct inspector *inspector;
    struct policy *policy;
    uint64_t policy_count;     // how many it has had
    int policy_fd;             // goes with each of the screener's jobs
    struct rule_asset *assets; // mapped, read-only
    size_t assets_size;
    struct seed seed;
    struct honeytokens *honeytokens;
    struct budgets *budgets;
    struct share connections; // its flows, and connections to servers that are private to one
    struct share streams;     // its open permits, and its connections to decoys
    struct share idle_upstreams;
    size_t holds;
    size_t filtered_bytes; // that the filters of its replies hold
    struct warc_file warc;
    struct mask *mask; // of all the policy's secrets; made when first needed

    LIST_HEAD(, inspector_flow) flows;
    size_t flow_count;
    struct pool idle;   // the most recently used first
    size_t decoy_count; // connections to decoys for single requests
    LIST_HEAD(, rule_state) rule_state;
    LIST_HEAD(, kept_session) sessions;
    struct screener_queue screener_queues[LANE_COUNT];
    struct leaf_cache *leaves;
    struct mirror_memory *mirrors;

    // It serves every timeout, and runs only while anything is open. One clock for all sandboxes
    // would hold every stream up while it visited them all.
    struct event *clock;
};

// Call it when the sandbox opens something that can time out.
static inline void inspector_sandbox_wake(struct inspector_sandbox *sandbox)
{
    if (!evtimer_pending(sandbox->clock, NULL))
        evtimer_add(sandbox->clock, &(struct timeval){.tv_sec = 1});
}

// The tags (base/stream.h) of the streams towards the world, and towards the sandbox. The second
// is above every id. Both have the sandbox's slot, so that they share its turns.
static inline uint64_t inspector_sandbox_outer_tag(const struct inspector_sandbox *sandbox)
{
    return sandbox->entry.id;
}

static inline uint64_t inspector_sandbox_inner_tag(const struct inspector_sandbox *sandbox)
{
    return sandbox->entry.id + sandbox_id_make(UINT64_C(1) << 45, 0);
}
