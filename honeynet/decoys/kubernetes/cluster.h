// SPDX-License-Identifier: BSD-3-Clause
// The objects of a sandbox's one Kubernetes cluster, and the controller that gives them pods.
#pragma once

#include "honeynet/core/call.h"

struct cluster_resource {
    const char *version; // with its group: "v1", "apps/v1"
    const char *name, *kind, *short_name;
    bool namespaced, in_all;
    const char *columns; // for `kubectl get`: Title=text|..., where {a.b.0} stands for a field
};

extern const struct cluster_resource cluster_resources[]; // ends with a zero row

const struct cluster_resource *cluster_resource(const char *name_or_kind); // or NULL

// A field by its path, such as "spec.ports.0.port"; or NULL. The second gives it as text, or "".
json_t *cluster_field(const json_t *object, const char *path);
const char *cluster_text(struct call *call, const json_t *object, const char *path);

// These return new references. `space` is NULL for all namespaces, or for a resource with none.
json_t *cluster_list(struct call *call, const struct cluster_resource *resource, const char *space);
json_t *cluster_get(struct call *call, const struct cluster_resource *resource, const char *space,
                    const char *name);

// Completes an object that has a name, and stores it. False if it is too large, or one too many.
bool cluster_put(struct call *call, const struct cluster_resource *resource, json_t *object);
void cluster_delete(struct call *call, const struct cluster_resource *resource,
                    const json_t *object);
