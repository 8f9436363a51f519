// SPDX-License-Identifier: BSD-3-Clause
// The table of sandboxes, and what control knows about each.
#pragma once

#include "control/alarms/quarantine_store.h"
#include "control/log/hash_chain.h"
#include "control/sandboxes/identity.h"
#include "control/sandboxes/loaded_policy.h"
#include "control/sandboxes/spec.h"
#include "control/sandboxes/state.h"
#include "proto/seed.h"
#include "proto/sweep.h"

struct policy_entry {
    uint8_t digest[DIGEST_SIZE];
    uint64_t since; // seconds since 1970
    uid_t sender;
    char sender_name[TLS_NAME_SIZE]; // empty unless the sender was remote
};

struct sandbox {
    uint64_t id;
    struct sandbox_state state;
    struct spec *spec;
    struct identity identity;
    const char *name; // in spec
    char *labels;     // as JSON text, or NULL
    struct credentials owner;
    uint64_t attached; // seconds since 1970
    struct seed seed;

    struct loaded_policy *loaded;  // NULL only if it could not be restored
    struct policy_entry *policies; // all that have been in force, for the receipt
    size_t policy_count;

    const struct port_kind *kind;
    void *port;        // the kind's own; NULL while it is not open
    int port_fd;       // the TAP or the packet socket for the fast path, or -1
    unsigned known_to; // bits, 1 << role: the workers that must know it

    int pidfd; // of the spec's pid, or -1
    struct event *pid_ended;
    struct process_job *process_jobs; // pauses and kills, in order
    struct quarantine *quarantine;    // NULL unless sandbox_is_cut()
    size_t cuts_pending;              // halts that the workers have not yet acknowledged
    size_t releases_pending;          // the same for releases
    uint64_t halts_logged;            // each voids the approvals before it
    bool resume_due;                  // it is released, and still paused

    struct server *servers;       // a list of those that it has contacted
    struct sandbox *server_links; // a list, by next_link (control/servers/link.h)
    struct sandbox *next_link;
    struct sandbox *link_of; // set only in a server's link, whose name is the server's

    struct hash_chain hash_chain;
    struct alarms *alarms; // a list, with one for each policy that may yet raise some
    struct sweep sweep;

    size_t references; // operations in progress, which a detach waits for
    void (*on_unreferenced)(struct sandbox *sandbox);
    struct reply reply;       // of the attach or the detach in progress
    const char *detach_cause; // a word for the log
    struct fault *failure;
};

static inline bool sandbox_is_live(const struct sandbox *sandbox)
{
    return sandbox->state.life == LIFE_LIVE;
}

static inline bool sandbox_is_cut(const struct sandbox *sandbox)
{
    return sandbox->state.quarantine & QUARANTINE_CUT;
}

// Takes `spec`. An id of 0 asks for a new one. The name, and a given id's slot, must be free.
struct sandbox *sandbox_new(struct spec *spec, uint64_t id, struct fault *fault);
// Takes `spec`. A server's link has an id and a slot, but cannot be found by either.
struct sandbox *sandbox_new_link(struct sandbox *owner, struct spec *spec, struct fault *fault);
void sandbox_free(struct sandbox *sandbox);

struct sandbox *sandbox_by_name(const char *name);
struct sandbox *sandbox_by_id(uint64_t id);
// In the order of their slots, from NULL to NULL.
struct sandbox *sandbox_next(const struct sandbox *after);
size_t sandbox_count(void);

// Notes why it cannot be attached or restored, unless it has a reason already.
void sandbox_fail(struct sandbox *sandbox, const struct fault *fault);

// Tells its port that it has been halted or released.
void sandbox_tell_port(struct sandbox *sandbox);

// A reference keeps it from being freed, so dropping the last may let a detach go on.
struct sandbox *sandbox_ref(struct sandbox *sandbox);
void sandbox_unref(struct sandbox *sandbox);

// Adds a zeroed entry to its history of policies.
struct policy_entry *sandbox_add_policy(struct sandbox *sandbox);
// That history, as it is stored and signed.
json_t *sandbox_policies_to_json(const struct sandbox *sandbox);

// {"id": ID}, with which every request about it begins.
json_t *sandbox_keys(const struct sandbox *sandbox);

// The API's Sandbox object, without what only the fast path knows.
json_t *sandbox_describe(const struct sandbox *sandbox);
