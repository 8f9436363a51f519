// SPDX-License-Identifier: BSD-3-Clause
// Keeps a sandbox's Kubernetes objects in its store. Whatever it creates is running at once.
#include "honeynet/decoys/kubernetes/cluster.h"

#include <stdlib.h>

#include "base/base64.h"
#include "base/json.h"

EMBED(first_objects, "honeynet/decoys/kubernetes/cluster.json");

#define RBAC "rbac.authorization.k8s.io/v1"
#define READY "Ready={status.readyReplicas}/{spec.replicas}"
#define POD_LETTERS "bcdfghjklmnpqrstvwxz2456789"

enum {
    PODS_MAX = 20 // of one workload, however many it asks for
};

// clang-format off
const struct cluster_resource cluster_resources[] = {
    {"v1", "namespaces", "Namespace", "ns", false, false, "Status={status.phase}"},
    {"v1", "nodes", "Node", "no", false, false, "Status=Ready|Roles=<none>|Version={status.nodeInfo.kubeletVersion}"},
    {"v1", "pods", "Pod", "po", true, true, "Ready=1/1|Status={status.phase}|Restarts=0"},
    {"v1", "secrets", "Secret", NULL, true, false, "Type={type}|Data={data}"},
    {"v1", "services", "Service", "svc", true, true, "Type={spec.type}|Cluster-IP={spec.clusterIP}|External-IP=<none>|Port(s)={spec.ports.0.port}/TCP"},
    {"v1", "configmaps", "ConfigMap", "cm", true, false, "Data={data}"},
    {"v1", "serviceaccounts", "ServiceAccount", "sa", true, false, "Secrets=0"},
    {"v1", "endpoints", "Endpoints", "ep", true, false, ""},
    {"v1", "events", "Event", "ev", true, false, ""},
    {"v1", "limitranges", "LimitRange", "limits", true, false, ""},
    {"v1", "resourcequotas", "ResourceQuota", "quota", true, false, ""},
    {"v1", "persistentvolumes", "PersistentVolume", "pv", false, false, ""},
    {"v1", "persistentvolumeclaims", "PersistentVolumeClaim", "pvc", true, false, "Status=Bound"},
    {"apps/v1", "deployments", "Deployment", "deploy", true, true, READY "|Up-to-date={status.updatedReplicas}|Available={status.availableReplicas}"},
    {"apps/v1", "replicasets", "ReplicaSet", "rs", true, true, READY},
    {"apps/v1", "statefulsets", "StatefulSet", "sts", true, true, READY},
    {"apps/v1", "daemonsets", "DaemonSet", "ds", true, true, "Desired=1|Current=1|Ready=1"},
    {"batch/v1", "jobs", "Job", NULL, true, true, "Status=Complete|Completions=1/1"},
    {"batch/v1", "cronjobs", "CronJob", "cj", true, true, "Schedule={spec.schedule}"},
    {"networking.k8s.io/v1", "ingresses", "Ingress", "ing", true, false, "Hosts={spec.rules.0.host}"},
    {"networking.k8s.io/v1", "networkpolicies", "NetworkPolicy", "netpol", true, false, ""},
    {RBAC, "roles", "Role", NULL, true, false, ""},
    {RBAC, "rolebindings", "RoleBinding", NULL, true, false, "Role={roleRef.kind}/{roleRef.name}"},
    {RBAC, "clusterroles", "ClusterRole", NULL, false, false, ""},
    {RBAC, "clusterrolebindings", "ClusterRoleBinding", NULL, false, false, "Role={roleRef.kind}/{roleRef.name}"},
    {NULL, NULL, NULL, NULL, false, false, NULL},
};
// clang-format on

const struct cluster_resource *cluster_resource(const char *name_or_kind)
{
    for (const struct cluster_resource *row = cluster_resources; row->name; row++)
        if (text_is(name_or_kind, row->name) || text_is(name_or_kind, row->kind))
            return row;
    return NULL;
}

json_t *cluster_field(const json_t *object, const char *path)
{
    for (size_t size; object && *path; path += size + (path[size] == '.')) {
        size = strcspn(path, ".");
        object = json_is_array(object) ? json_array_get(object, strtoul(path, NULL, 10))
                                       : json_object_getn(object, path, size);
    }
    return (json_t *)object;
}

const char *cluster_text(struct call *call, const json_t *object, const char *path)
{
    const json_t *field = cluster_field(object, path);

    return json_is_string(field)    ? json_string_value(field)
           : json_is_integer(field) ? call_format(call, "%lld", json_integer_value(field))
           : json_is_object(field)  ? call_format(call, "%zu", json_object_size(field))
                                    : "";
}

// The store, with the cluster's first objects in it.
// NOLINTNEXTLINE(misc-no-recursion): the mark ends it.
static struct store *store_of(struct call *call)
{
    struct store *store = &call->flow->sandbox->store;
    json_t *objects, *object;
    size_t index;

    if (store_get(store, "kubernetes", "filled"))
        return store;
    store_put(store, "kubernetes", "filled", NULL, 0, 0);
    objects = json_loads(call_own(call, decoy_flow_expand(call->flow, first_objects)), 0, NULL);
    INVARIANT(objects);
    json_array_foreach (objects, index, object) {
        json_object_set_new(json_object_get(object, "metadata"), "creationTimestamp",
                            json_string(decoy_flow_fact(call->flow, "created")));
        cluster_put(call, cluster_resource(text_of(object, "kind")), object);
    }
    json_decref(objects);
    return store;
}

static const char *space_of(struct call *call, const struct cluster_resource *resource)
{
    return call_format(call, "kubernetes %s", resource->name);
}

static const char *key_of(struct call *call, const json_t *object)
{
    return call_format(call, "%s/%s", cluster_text(call, object, "metadata.namespace"),
                       cluster_text(call, object, "metadata.name"));
}

static json_t *parse(const struct store_item *item)
{
    return item && item->bytes ? json_loads(item->bytes, 0, NULL) : NULL;
}

// NOLINTBEGIN(misc-no-recursion): a workload makes pods, and a pod makes nothing.
json_t *cluster_get(struct call *call, const struct cluster_resource *resource, const char *space,
                    const char *name)
{
    return parse(store_get(store_of(call), space_of(call, resource),
                           call_format(call, "%s/%s", space ? space : "", name)));
}

static json_t *list_prefixed(struct call *call, const struct cluster_resource *resource,
                             const char *prefix)
{
    const struct store *store = store_of(call);
    const char *space = space_of(call, resource);
    json_t *objects = json_array();

    for (const struct store_item *item = NULL; (item = store_next(store, space, item));)
        if (text_after(item->key, prefix))
            json_array_append_new(objects, parse(item));
    return objects;
}

json_t *cluster_list(struct call *call, const struct cluster_resource *resource, const char *space)
{
    return list_prefixed(call, resource, space ? call_format(call, "%s/", space) : "");
}

// Sets what the object lacks of these fields, which it takes.
static void add_missing(json_t *object, json_t *fields)
{
    json_object_update_missing(object, fields);
    json_decref(fields);
}

static bool is_workload(const struct cluster_resource *resource)
{
    return text_among(resource->kind, "Deployment ReplicaSet StatefulSet DaemonSet Job");
}

static void scale_pods(struct call *call, const json_t *owner, json_int_t wanted)
{
    const struct cluster_resource *pods = cluster_resource("pods");
    const char *prefix = call_format(call, "%s-${replica_set}-", key_of(call, owner));
    json_t *existing = list_prefixed(call, pods, prefix);
    size_t count = size_min((size_t)wanted, PODS_MAX);
    char suffix[6];

    for (size_t i = json_array_size(existing); i-- > 0;) {
        const json_t *pod = json_array_get(existing, i);

        if (i < count && json_equal(cluster_field(pod, "spec.containers"),
                                    cluster_field(owner, "spec.template.spec.containers")))
            continue;
        store_remove(store_of(call), space_of(call, pods), key_of(call, pod));
        json_array_remove(existing, i);
    }
    for (size_t i = json_array_size(existing); i < count; i++) {
        // The workload's version makes a pod that replaces another differ from it.
        const char *label = call_format(call, "%s %zu %s", prefix, i,
                                        cluster_text(call, owner, "metadata.generation"));
        json_t *pod =
            json_pack("{s{ss+ sO sO* so* s[{sO sO sO sO sb}]} so*}", "metadata", "name",
                      strchr(prefix, '/') + 1,
                      seed_text(&call->flow->sandbox->seed, label, POD_LETTERS, suffix, 5),
                      "namespace", cluster_field(owner, "metadata.namespace"), "labels",
                      cluster_field(owner, "spec.template.metadata.labels"), "creationTimestamp",
                      number_of(cluster_field(owner, "metadata"), "generation") == 1
                          ? json_copy(cluster_field(owner, "metadata.creationTimestamp"))
                          : NULL,
                      "ownerReferences", "apiVersion", cluster_field(owner, "apiVersion"), "kind",
                      cluster_field(owner, "kind"), "name", cluster_field(owner, "metadata.name"),
                      "uid", cluster_field(owner, "metadata.uid"), "controller", true, "spec",
                      json_deep_copy(cluster_field(owner, "spec.template.spec")));

        if (pod)
            cluster_put(call, pods, pod);
        json_decref(pod);
    }
    json_decref(existing);
}

static json_t *pod_status(struct call *call, json_t *pod, const char *since)
{
    json_t *containers = cluster_field(pod, "spec.containers"), *container,
           *statuses = json_array();
    uint32_t host = seed_number(&call->flow->sandbox->seed, key_of(call, pod), 20, 250);
    size_t index;

    add_missing(json_object_get(pod, "spec"),
                json_pack("{ss}", "nodeName", decoy_flow_fact(call->flow, "node")));
    json_array_foreach (containers, index, container)
        json_array_append_new(statuses,
                              json_pack("{sO sO* sb si s{s{ss}}}", "name",
                                        json_object_get(container, "name"), "image",
                                        json_object_get(container, "image"), "ready", true,
                                        "restartCount", 0, "state", "running", "startedAt", since));
    return json_pack("{ss ss ss ss s[{ss ss}] so}", "phase", "Running", "startTime", since,
                     "hostIP", decoy_flow_fact(call->flow, "address"), "podIP",
                     call_format(call, "${subnet}.%u", host), "conditions", "type", "Ready",
                     "status", "True", "containerStatuses", statuses);
}

static json_t *workload_status(const struct cluster_resource *resource, json_t *object)
{
    json_t *spec = json_object_get(object, "spec");
    bool is_job = text_is(resource->kind, "Job");
    json_int_t count;

    if (!is_job && !text_is(resource->kind, "DaemonSet"))
        add_missing(spec, json_pack("{si}", "replicas", 1));
    count = (json_int_t)number_of(spec, "replicas");
    return json_pack("{sO sI sI sI sI s[{ss ss}]}", "observedGeneration",
                     cluster_field(object, "metadata.generation"), "replicas", count,
                     "readyReplicas", count, "updatedReplicas", count, "availableReplicas", count,
                     "conditions", "type", is_job ? "Complete" : "Available", "status", "True");
}

static void encode_secret(struct call *call, json_t *secret)
{
    json_t *plain = json_object_get(secret, "stringData"), *value;
    const char *key;

    add_missing(secret, json_pack("{ss s{}}", "type", "Opaque", "data"));
    json_object_foreach (plain, key, value)
        if (json_is_string(value))
            json_object_set_new(
                json_object_get(secret, "data"), key,
                json_string(call_own(
                    call, base64_encode(json_string_value(value), json_string_length(value)))));
    json_object_del(secret, "stringData");
}

static void complete(struct call *call, const struct cluster_resource *resource, json_t *object)
{
    json_t *metadata = json_object_get(object, "metadata"), *status = NULL;
    json_int_t generation = (json_int_t)(number_of(metadata, "generation") % INT32_MAX) + 1;
    char uid[UUID_SIZE];

    if (!text_of(metadata, "creationTimestamp"))
        json_object_set_new(metadata, "creationTimestamp",
                            json_string(call_date(call, time(NULL), DATE_ISO)));
    add_missing(metadata, json_pack("{ss}", "uid", random_uuid(uid)));
    json_object_update_new(metadata,
                           json_pack("{sI ss}", "generation", generation, "resourceVersion",
                                     call_format(call, "%lld", 48200 + generation)));
    json_object_update_new(
        object, json_pack("{ss ss}", "kind", resource->kind, "apiVersion", resource->version));
    if (text_is(resource->kind, "Secret"))
        encode_secret(call, object);
    else if (text_is(resource->kind, "Service"))
        add_missing(json_object_get(object, "spec"),
                    json_pack("{ss ss}", "type", "ClusterIP", "clusterIP",
                              call_format(call, "172.20.0.%u",
                                          seed_number(&call->flow->sandbox->seed,
                                                      key_of(call, object), 11, 250))));
    else if (text_is(resource->kind, "Namespace"))
        status = json_pack("{ss}", "phase", "Active");
    else if (text_is(resource->kind, "Pod"))
        status = pod_status(call, object, text_of(metadata, "creationTimestamp"));
    else if (is_workload(resource))
        status = workload_status(resource, object);
    if (status)
        json_object_set_new(object, "status", status);
}

bool cluster_put(struct call *call, const struct cluster_resource *resource, json_t *object)
{
    struct store *store = store_of(call);
    const char *space = space_of(call, resource), *key = key_of(call, object), *text;
    const json_t *replicas;
    size_t others = 0;

    complete(call, resource, object);
    text = call_own(call, json_dumps(object, JSON_COMPACT));
    for (const struct store_item *item = NULL; (item = store_next(store, space, item));)
        others += !text_is(item->key, key);
    if (!text || strlen(text) > LIMIT_KUBERNETES_OBJECT_BYTES || others >= LIMIT_KUBERNETES_OBJECTS)
        return false;
    store_put(store, space, key, text, strlen(text), time(NULL));
    replicas = cluster_field(object, "spec.replicas");
    if (is_workload(resource))
        scale_pods(call, object, replicas ? json_integer_value(replicas) : 1);
    return true;
}
// NOLINTEND(misc-no-recursion)

void cluster_delete(struct call *call, const struct cluster_resource *resource,
                    const json_t *object)
{
    const struct cluster_resource *owner_resource =
        cluster_resource(cluster_text(call, object, "metadata.ownerReferences.0.kind"));
    const char *space = cluster_text(call, object, "metadata.namespace");
    json_t *owner = owner_resource
                        ? cluster_get(call, owner_resource, space,
                                      cluster_text(call, object, "metadata.ownerReferences.0.name"))
                        : NULL;

    store_remove(store_of(call), space_of(call, resource), key_of(call, object));
    if (is_workload(resource))
        scale_pods(call, object, 0);
    else if (owner)
        cluster_put(call, owner_resource, owner);
    json_decref(owner);
    if (!text_is(resource->kind, "Namespace"))
        return;
    for (const struct cluster_resource *row = cluster_resources; row->name; row++) {
        json_t *inside = cluster_list(call, row, cluster_text(call, object, "metadata.name"));

        for (size_t i = 0; i < json_array_size(inside); i++)
            store_remove(store_of(call), space_of(call, row),
                         key_of(call, json_array_get(inside, i)));
        json_decref(inside);
    }
}
