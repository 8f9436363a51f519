// SPDX-License-Identifier: BSD-3-Clause
// Serves control's requests about sandboxes, for every role.
#include "base/ipc/sandbox_table.h"

#include <stdlib.h>

#include "base/json.h"
#include "base/text.h"

uint32_t sandbox_limit(const struct message *attach, const char *name)
{
    return (uint32_t)size_min(number_of(json_object_get(attach->body, "limits"), name), UINT32_MAX);
}

void *sandbox_table_need(const struct sandbox_table *table, const struct message *request,
                         struct error *error)
{
    void *sandbox = sandbox_table_find(table, message_number(request, "id"));

    if (!sandbox)
        fail(error, "no such sandbox");
    return sandbox;
}

static void take_digest(const struct sandbox_entry *entry, const struct message *request)
{
    uint8_t digest[DIGEST_SIZE];

    if (entry->recorder &&
        hex_decode(digest, sizeof(digest), message_text(request, "policy_digest")))
        recorder_set_policy(entry->recorder, digest);
}

static void end_flows(struct sandbox_table *table, struct sandbox_entry *entry, enum reason reason)
{
    if (entry && table->hooks->end_flows)
        table->hooks->end_flows(entry, reason);
}

static void remove_entry(struct sandbox_table *table, struct sandbox_entry *entry,
                         enum reason reason)
{
    if (!entry)
        return;
    end_flows(table, entry, reason);
    table->hooks->detach(entry);
    table->slots[sandbox_slot(entry->id)] = NULL;
    recorder_free(entry->recorder);
    free(entry);
}

void sandbox_table_clear(struct sandbox_table *table)
{
    for (size_t slot = 0; slot < LIMIT_SANDBOXES; slot++)
        remove_entry(table, table->slots[slot], REASON_INTERRUPTED);
}

// A taken slot is refused, because replacing its sandbox would forget a quarantine.
static bool attach(struct sandbox_table *table, struct message *request, struct error *error)
{
    uint64_t id = message_number(request, "id");
    const char *server = message_text(request, "server");
    struct sandbox_entry *entry;

    if (id == 0 || table->slots[sandbox_slot(id)])
        return fail(error, "the sandbox's id is missing, or its slot is taken");
    entry = table->slots[sandbox_slot(id)] = must_alloc(table->hooks->size);
    entry->id = id;
    entry->cut = message_flag(request, "cut");
    if (table->spool)
        entry->recorder = recorder_new(table->spool, server ? message_number(request, "owner") : id,
                                       sandbox_limit(request, "events_per_second"));
    if (table->spool && server)
        recorder_set_server(entry->recorder, server);
    if (!table->hooks->attach(entry, table->state, request, error)) {
        remove_entry(table, entry, REASON_DETACHED);
        return false;
    }
    take_digest(entry, request);
    return true;
}

static bool set_policy(struct sandbox_table *table, struct message *request, struct error *error)
{
    struct sandbox_entry *entry = sandbox_table_need(table, request, error);

    if (!entry || (table->hooks->set_policy && !table->hooks->set_policy(entry, request, error)))
        return false;
    take_digest(entry, request);
    return true;
}

static bool cut(struct sandbox_table *table, struct message *request, struct error *error)
{
    struct sandbox_entry *entry = sandbox_table_need(table, request, error);

    if (entry && (entry->cut = message_flag(request, "cut")))
        end_flows(table, entry, REASON_QUARANTINED);
    return entry != NULL;
}

// An unknown sandbox is no error, because control also detaches one whose attach failed.
static bool detach(struct sandbox_table *table, struct message *request, struct error *error)
{
    (void)error;
    remove_entry(table, sandbox_table_find(table, message_number(request, "id")), REASON_DETACHED);
    return true;
}

static bool reset(struct sandbox_table *table, struct message *request, struct error *error)
{
    (void)request, (void)error;
    for (size_t slot = 0; slot < LIMIT_SANDBOXES; slot++)
        end_flows(table, table->slots[slot], REASON_INTERRUPTED);
    return true;
}

sandbox_op *sandbox_table_op(const char *name)
{
    static const struct {
        const char *name;
        sandbox_op *apply;
    } ops[] = {{"attach", attach},
               {"policy", set_policy},
               {"cut", cut},
               {"detach", detach},
               {"reset", reset}};

    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        if (strcmp(ops[i].name, name) == 0)
            return ops[i].apply;
    }
    return NULL;
}
