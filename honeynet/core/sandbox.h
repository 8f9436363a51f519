// SPDX-License-Identifier: BSD-3-Clause
// Everything that the decoys hold for one sandbox. Sandboxes share none of it.
#pragma once

#include <sys/queue.h>

#include "base/ipc/sandbox_table.h"
#include "base/name.h"
#include "base/rate.h"
#include "honeynet/core/store.h"
#include "honeynet/core/world.h"
#include "proto/honeytoken.h"

struct decoy_sandbox;

// Hands an upload over for storage; false if it could not be.
typedef bool upload_store(struct decoy_sandbox *sandbox, const void *bytes, size_t size);

// What one decoy keeps for a sandbox from one connection to the next.
struct state_kind {
    size_t size;
    // Frees what the state owns, when the sandbox goes. It need not refund anything.
    void (*clear)(void *state);
};

struct decoy_sandbox {
    struct sandbox_entry entry;
    char name[NAME_SIZE];
    char run[33]; // tells it from every other sandbox, also of the same name
    struct seed seed;
    json_t *scenario;                          // the `decoys` document
    char *site_bytes;                          // the files of its sites, mapped read-only
    struct warc_map *archives[LIMIT_ARCHIVES]; // one for each of the scenario's, and then NULL
    struct honeytokens *tokens;
    json_t *world; // made on first use
    struct store store;
    struct kept_state *states;
    size_t charged;            // bytes of state
    size_t buffered;           // bytes reserved
    size_t stored;             // bytes of the upload quota that are spent
    size_t requests;           // HTTP requests in progress
    struct warc_file *warc;    // or NULL, and then no request is recorded
    struct rate grave_records; // requests with a grave alarm that pass the limit on events
    upload_store *save_upload; // or NULL, and then no upload is stored
    bool has_unread;           // an event has said that something was not read
    struct work *paused;       // or NULL (core/work.h)
    uint64_t ending_since;     // in CPU time, while its connections are being ended; or 0

    // These belong to honeynet/io.
    struct leaf_cache *leaves; // made by the first TLS handshake
    LIST_HEAD(, open_connection) connections;
    size_t connection_count;
    bool is_being_cut;
    struct rate handovers;
    LIST_HEAD(, fetch) fetches; // from responders
    size_t mapped_size;         // at site_bytes
};

// Frees what the decoys hold. A sandbox starts zeroed, and needs a scenario before any use.
void decoy_sandbox_clear(struct decoy_sandbox *sandbox);
// Frees only what the sandbox has made them keep.
void decoy_sandbox_forget(struct decoy_sandbox *sandbox);

// Takes the `decoys` document, even when it refuses it. Another seed makes another world.
bool decoy_sandbox_set_scenario(struct decoy_sandbox *sandbox, const struct seed *seed,
                                json_t *scenario, struct error *error);

const char *decoy_sandbox_fact(struct decoy_sandbox *sandbox, const char *name);
bool decoy_sandbox_cloud_is(const struct decoy_sandbox *sandbox, const char *cloud);
bool decoy_sandbox_installs(const struct decoy_sandbox *sandbox);

// The loopback port of the operator's honeypot for a canonical name or address, or 0.
uint16_t decoy_sandbox_honeypot(const struct decoy_sandbox *sandbox, const char *host,
                                uint16_t port);

// The sandbox's state of this kind, which starts as zeroes.
void *decoy_sandbox_state(struct decoy_sandbox *sandbox, const struct state_kind *kind);

// Accounts for state that grows as a sandbox chooses: files, rows, objects. False if there is no
// room, and the decoy then says what the real service says when its disk is full.
bool decoy_sandbox_charge(struct decoy_sandbox *sandbox, size_t size);
void decoy_sandbox_refund(struct decoy_sandbox *sandbox, size_t size);

// The same for memory that one request or connection holds, all of which must be released.
bool decoy_sandbox_reserve(struct decoy_sandbox *sandbox, size_t size);
void decoy_sandbox_release(struct decoy_sandbox *sandbox, size_t size);
