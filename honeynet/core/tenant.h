// SPDX-License-Identifier: BSD-3-Clause
// Everything that the decoys hold for one sandbox. Tenants share nothing, and none does I/O.
#pragma once

#include <jansson.h>

#include "base/recorder.h"
#include "honeynet/core/shelf.h"
#include "honeynet/core/world.h"
#include "proto/honeytoken.h"

// Hands an upload over for storage; false if it could not be.
typedef bool upload_store(void *context, uint64_t sandbox, const void *bytes, size_t size);

struct tenant {
    uint64_t id;
    struct seed seed;
    struct recorder *recorder;
    json_t *scenario; // the `decoys` document
    struct honeytokens *tokens;
    struct world *world; // made on first use
    struct shelf shelf;
    size_t buffered; // bytes reserved
    size_t stored;   // bytes of the upload quota that are spent
    size_t requests; // HTTP requests in progress
    upload_store *store;
    void *store_context;
};

// Takes the recorder. The scenario starts empty, and nothing is stored until `store` is set.
struct tenant *tenant_new(uint64_t id, const struct seed *seed, struct recorder *recorder);
void tenant_free(struct tenant *tenant);

// Takes the `decoys` document, even when it refuses it.
bool tenant_set_scenario(struct tenant *tenant, json_t *scenario, struct error *error);

const char *tenant_fact(struct tenant *tenant, const char *name);
bool tenant_cloud_is(const struct tenant *tenant, const char *cloud);
bool tenant_installs(const struct tenant *tenant);

// For a name or an address in its canonical form. The files, from path to Base64, or NULL; they
// live until the scenario changes.
const json_t *tenant_site(const struct tenant *tenant, const char *host);
// The loopback port of the operator's honeypot, or 0.
uint16_t tenant_honeypot(const struct tenant *tenant, const char *host, uint16_t port);

// Accounts for memory whose size a sandbox chooses.
bool tenant_reserve(struct tenant *tenant, size_t size);
void tenant_release(struct tenant *tenant, size_t size);
