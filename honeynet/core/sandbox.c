// SPDX-License-Identifier: BSD-3-Clause
// One sandbox's decoy state, and its scenario. It reads the `decoys` document from control.
#include "honeynet/core/sandbox.h"

#include <stdlib.h>

#include "base/json.h"
#include "honeynet/core/scenario.h"
#include "honeynet/core/text.h"

enum {
    SCENARIO_VERSION = 1,
    ASSURED_BUFFER_BYTES = 1 << 20, // what a sandbox may hold however much the others do
    ASSURED_STATE_BYTES = 8 << 20,
};

struct kept_state {
    struct kept_state *next;
    const struct state_kind *kind;
    void *state;
};

static size_t buffered_by_all, charged_by_all;

void decoy_sandbox_forget(struct decoy_sandbox *sandbox)
{
    for (struct kept_state *kept; (kept = sandbox->states);) {
        kept->kind->clear(kept->state);
        sandbox->states = kept->next;
        free(kept->state);
        free(kept);
    }
    store_clear(&sandbox->store);
    decoy_sandbox_refund(sandbox, sandbox->charged);
}

void decoy_sandbox_clear(struct decoy_sandbox *sandbox)
{
    decoy_sandbox_forget(sandbox);
    INVARIANT(sandbox->buffered == 0);
    json_decref(sandbox->scenario);
    honeytokens_free(sandbox->tokens);
    json_decref(sandbox->world);
}

bool decoy_sandbox_set_scenario(struct decoy_sandbox *sandbox, const struct seed *seed,
                                json_t *scenario, struct error *error)
{
    struct honeytokens *tokens = honeytokens_new(seed);
    bool usable = json_integer_value(json_object_get(scenario, "version")) == SCENARIO_VERSION &&
                  honeytokens_add_listed(tokens, json_object_get(scenario, "honeytokens"));

    if (!usable) {
        honeytokens_free(tokens);
        json_decref(scenario);
        return fail(error, "the decoys document is malformed, or of another version");
    }
    honeytokens_free(sandbox->tokens);
    json_decref(sandbox->scenario);
    json_decref(sandbox->world);
    sandbox->world = NULL;
    sandbox->seed = *seed;
    sandbox->tokens = tokens;
    sandbox->scenario = scenario;
    return true;
}

const char *decoy_sandbox_fact(struct decoy_sandbox *sandbox, const char *name)
{
    if (!sandbox->world)
        sandbox->world = world_new(&sandbox->seed);
    return world_fact(sandbox->world, name);
}

bool decoy_sandbox_cloud_is(const struct decoy_sandbox *sandbox, const char *cloud)
{
    const char *chosen = text_of(sandbox->scenario, "cloud");

    return text_is(chosen ? chosen : "aws", cloud);
}

bool decoy_sandbox_installs(const struct decoy_sandbox *sandbox)
{
    return flag_of(sandbox->scenario, "installs");
}

uint16_t decoy_sandbox_honeypot(const struct decoy_sandbox *sandbox, const char *host,
                                uint16_t port)
{
    return (uint16_t)number_of(scenario_find(sandbox->scenario, "honeypots", host, port),
                               "to_port");
}

void *decoy_sandbox_state(struct decoy_sandbox *sandbox, const struct state_kind *kind)
{
    struct kept_state *kept = sandbox->states;

    while (kept && kept->kind != kind)
        kept = kept->next;
    if (!kept) {
        kept = must_alloc(sizeof(*kept));
        *kept = (struct kept_state){sandbox->states, kind, must_alloc(kind->size)};
        sandbox->states = kept;
    }
    return kept->state;
}

bool decoy_sandbox_charge(struct decoy_sandbox *sandbox, size_t size)
{
    size_t most = charged_by_all + size > LIMIT_DECOY_STATE_BYTES_TOTAL ? ASSURED_STATE_BYTES
                                                                        : LIMIT_DECOY_STATE_BYTES;

    if (size > most || sandbox->charged + size > most)
        return false;
    sandbox->charged += size;
    charged_by_all += size;
    return true;
}

void decoy_sandbox_refund(struct decoy_sandbox *sandbox, size_t size)
{
    INVARIANT(size <= sandbox->charged);
    sandbox->charged -= size;
    charged_by_all -= size;
}

bool decoy_sandbox_reserve(struct decoy_sandbox *sandbox, size_t size)
{
    size_t most = buffered_by_all + size > LIMIT_DECOY_BUFFER_BYTES_TOTAL
                      ? ASSURED_BUFFER_BYTES
                      : LIMIT_DECOY_BUFFER_BYTES;

    if (sandbox->buffered + size > most)
        return false;
    sandbox->buffered += size;
    buffered_by_all += size;
    return true;
}

void decoy_sandbox_release(struct decoy_sandbox *sandbox, size_t size)
{
    INVARIANT(size <= sandbox->buffered);
    sandbox->buffered -= size;
    buffered_by_all -= size;
}
