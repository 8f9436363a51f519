// SPDX-License-Identifier: BSD-3-Clause
// How the Kubernetes API shows what it has: discovery, and objects as lists, tables or a watch.
#pragma once

#include "honeynet/decoys/kubernetes/cluster.h"

bool kubernetes_list_groups(struct call *call);
// False, having changed nothing, if there is no such group and version.
bool kubernetes_list_resources(struct call *call, const char *version);

// Takes `objects`, and shows those that the request selects, in the form that it asks for.
bool kubernetes_show(struct call *call, const struct cluster_resource *resource, json_t *objects,
                     bool is_list);
