// SPDX-License-Identifier: BSD-3-Clause
// What control does to a sandbox: attach, change, cut, probe, forward into, detach.
#include <stdlib.h>

#include "fastpath/admit.h"
#include "fastpath/delay.h"
#include "fastpath/engine.h"
#include "fastpath/link.h"
#include "fastpath/shortcut.h"
#include "fastpath/triage.h"
#include "fastpath/uplink.h"

enum {
    BURST_SECONDS = 5,
    FORWARD_FIRST_PORT = 32768,
};

static struct rate rate_of(uint64_t per_second, uint64_t burst)
{
    return (struct rate){.per_second = per_second, .burst = burst};
}

static void adopt_policy(struct engine *engine, struct engine_sandbox *sandbox,
                         const struct policy *policy)
{
    shortcut_forget_denials(engine, sandbox);
    sandbox->config.policy = policy;
    sandbox->cutting_alarms = policy_cutting_alarms(policy, NULL);
    recorder_set_policy(sandbox->config.recorder, policy_digest(policy));
}

struct engine_sandbox *engine_attach(struct engine *engine, const struct sandbox_config *config)
{
    struct engine_sandbox *sandbox = must_alloc(sizeof(*sandbox));

    sandbox->config = *config;
    sandbox->packets = rate_of(config->packets_per_second, config->packets_per_second);
    sandbox->refusals = rate_of(LIMIT_DECOY_FLOWS_PER_SECOND,
                                (uint64_t)BURST_SECONDS * LIMIT_DECOY_FLOWS_PER_SECOND);
    sandbox->replies = rate_of(LIMIT_LINK_REPLIES_PER_SECOND,
                               (uint64_t)BURST_SECONDS * LIMIT_LINK_REPLIES_PER_SECOND);
    sandbox->samples = rate_of(LIMIT_SAMPLED_FLOWS_PER_SECOND,
                               (uint64_t)BURST_SECONDS * LIMIT_SAMPLED_FLOWS_PER_SECOND);
    sandbox->queries = rate_of(LIMIT_DNS_PER_SECOND, LIMIT_DNS_PER_SECOND / 10);
    sandbox->datagrams =
        rate_of(LIMIT_DECOY_DATAGRAMS_PER_SECOND, LIMIT_DECOY_DATAGRAMS_PER_SECOND / 4);
    sandbox->last_address = addr_plus(config->gateway.ipv4.addr, 1);
    adopt_policy(engine, sandbox, config->policy);
    for (enum service service = 0; service < SERVICE_COUNT; service++) {
        unsigned count = 1;

        while (count < LIMIT_INSTANCES && engine->config.tickets[service_gate(service, count)])
            count++;
        sandbox->gates[service] =
            (uint8_t)service_gate(service, sandbox_instance(engine_owner(sandbox), count));
    }

    INVARIANT(!engine->sandboxes[engine_slot(sandbox)]);
    engine->sandboxes[engine_slot(sandbox)] = sandbox;
    engine->sandbox_count++;
    return sandbox;
}

const struct sandbox_config *engine_sandbox_config(const struct engine_sandbox *sandbox)
{
    return &sandbox->config;
}

// Whether the flow would start today as it did then.
static bool verdict_holds(const struct engine *engine, const struct engine_sandbox *sandbox,
                          const struct flow *flow)
{
    struct tuple tuple = flow_tuple(flow);
    char name[NAME_SIZE];
    enum path path;

    if (flow->forwarded || flow->path == (enum path)SERVICE_RESOLVER)
        return true;

    struct ruling ruling = admit_judge(engine, sandbox, &tuple, name, &path);
    // The inspector judges its own flows again, and can carry any that is allowed.
    if (ruling.verdict == VERDICT_ALLOW && flow->path == (enum path)SERVICE_INSPECTOR)
        return true;
    return ruling.verdict == flow->verdict && ruling.reason == flow->reason && path == flow->path;
}

void engine_detach(struct engine *engine, struct engine_sandbox *sandbox)
{
    flows_end(engine, sandbox, REASON_DETACHED, NULL);
    uplink_forget(engine, sandbox);
    delay_forget(sandbox);
    fragments_forget(engine->fragments, (uint32_t)engine_slot(sandbox));
    engine_count(engine, sandbox, &engine->past);
    engine->sandboxes[engine_slot(sandbox)] = NULL;
    engine->sandbox_count--;
    recorder_free(sandbox->config.recorder);
    free(sandbox->leases);
    free(sandbox);
}

void engine_set_policy(struct engine *engine, struct engine_sandbox *sandbox,
                       const struct policy *policy)
{
    adopt_policy(engine, sandbox, policy);
    flows_end(engine, sandbox, REASON_REVOKED, verdict_holds);
}

void engine_set_site(struct engine *engine, const struct site *site)
{
    engine->config.site = site;
    for (size_t slot = 0; slot < LIMIT_SANDBOXES; slot++) {
        if (!engine->sandboxes[slot])
            continue;
        shortcut_forget_denials(engine, engine->sandboxes[slot]);
        flows_end(engine, engine->sandboxes[slot], REASON_REVOKED, verdict_holds);
    }
}

void engine_set_cut(struct engine *engine, struct engine_sandbox *sandbox, bool cut)
{
    if (cut)
        flows_cut(engine, sandbox);
    else
        sandbox->config.cut = false;
}

struct ruling engine_probe(const struct engine *engine, const struct engine_sandbox *sandbox,
                           const struct tuple *tuple, char name[NAME_SIZE])
{
    enum path path;
    struct ruling ruling = admit_judge(engine, sandbox, tuple, name, &path);

    return sandbox->config.cut ? (struct ruling){.reason = REASON_QUARANTINED} : ruling;
}

// The sandbox sees a connection from the gateway's address and a port that no flow has.
static bool choose_forward_port(const struct engine *engine, const struct engine_sandbox *sandbox,
                                struct tuple *tuple)
{
    for (int tries = 0; tries < 64; tries++) {
        random_bytes(&tuple->dest_port, sizeof(tuple->dest_port));
        tuple->dest_port |= FORWARD_FIRST_PORT;

        struct flow_key key = flow_key_of(tuple, engine_slot(sandbox));
        if (!flow_find(engine->flows, &key, flow_hash(engine->flows, &key)))
            return true;
    }
    return false;
}

bool engine_forward(struct engine *engine, struct engine_sandbox *sandbox,
                    const struct addr *address, uint16_t port, struct addr *outer,
                    uint16_t *outer_port, struct error *error)
{
    static const struct ruling forwarded = {.verdict = VERDICT_ALLOW, .reason = REASON_FORWARDED};
    struct tuple tuple = {.src = address ? *address : sandbox->last_address,
                          .dest = sandbox->config.gateway.ipv4.addr,
                          .src_port = port,
                          .proto = IPPROTO_TCP};
    struct flow_start start = {&tuple, &forwarded, "", next_flow_id(engine)};
    struct link_address unknown = {.vlan = sandbox->config.vlan};
    struct flow *flow;

    if (sandbox->config.cut)
        return fail(error, "the sandbox is in quarantine");
    if (!addr_is_v4(&tuple.src) || addr_is_group(&tuple.src) || !addr_is_v4(&tuple.dest))
        return fail(error, "forwarding needs an IPv4 address in the sandbox");
    memcpy(unknown.mac, broadcast_mac, MAC_SIZE);

    enum reason fault =
        choose_forward_port(engine, sandbox, &tuple)
            ? flow_open(engine, sandbox, &start, (enum path)SERVICE_INSPECTOR, &unknown, &flow)
            : REASON_FLOW_LIMIT;
    // A way into a server is the honeynet's, which records what passes.
    if (fault == REASON_NONE && !sandbox->config.owner && !journal_allow(engine, sandbox, &start)) {
        flow_discard(engine, flow);
        fault = REASON_LOG_FULL;
    }
    if (fault != REASON_NONE)
        return fail(error, "%s: %s", reason_name(fault), reason_meaning(fault));

    flow->forwarded = true;
    sandbox->forwards++;
    link_send_arp(engine, sandbox, &tuple.src, unknown.vlan);
    *outer = ticket_address(true, flow->ticket);
    *outer_port = flow->outer_port;
    return true;
}
