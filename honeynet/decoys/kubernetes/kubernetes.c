// SPDX-License-Identifier: BSD-3-Clause
// The Kubernetes API: routes a sandbox's requests, and carries out those that write.
#include "base/json.h"
#include "honeynet/decoys/kubernetes/body.h"
#include "honeynet/decoys/kubernetes/exec.h"
#include "honeynet/decoys/kubernetes/listing.h"
#include "honeynet/decoys/table.h"

#define ACCOUNT "system:serviceaccount:default:${app}-deployer"

struct target {
    const struct cluster_resource *resource;
    const char *space, *name, *part; // each may be NULL
};

static bool refuse(struct call *call, unsigned code, const char *reason, const char *message)
{
    return call_reply_json(call, code,
                           json_pack("{ss ss s{} ss so ss si}", "kind", "Status", "apiVersion",
                                     "v1", "metadata", "status", "Failure", "message",
                                     json_text(message), "reason", reason, "code", code));
}

static bool not_found(struct call *call)
{
    return refuse(call, 404, "NotFound", "the server could not find the requested resource");
}

static bool refuse_named(struct call *call, unsigned code, const char *reason,
                         const struct target *target, const char *why)
{
    return refuse(call, code, reason,
                  call_format(call, "%s \"%s\" %s", target->resource->name, target->name, why));
}

static bool is_dry_run(struct call *call)
{
    return call_parameter(call, "dryRun");
}

static bool save(struct call *call, const struct target *target, json_t *object, bool is_new)
{
    json_t *metadata = json_object_get(object, "metadata");

    if (!text_plain(target->name, "-.:") || strlen(target->name) > 253 ||
        json_object_set_new(metadata, "name", json_string(target->name)) != 0)
        return refuse_named(call, 422, "Invalid", target,
                            "is invalid: metadata.name: Invalid value");
    json_object_del(metadata, "namespace");
    json_object_set_new(metadata, "namespace", json_string(target->space));
    if (!is_dry_run(call) && !cluster_put(call, target->resource, object))
        return refuse_named(call, 403, "Forbidden", target,
                            "is forbidden: exceeded quota: default");
    call_faked(call, "%s the Kubernetes %s %s", is_new ? "creation of" : "a change to",
               target->resource->kind, target->name);
    return call_reply_json(call, is_new ? 201 : 200, json_incref(object));
}

static bool create(struct call *call, struct target target, json_t *object)
{
    const struct target home = {.resource = cluster_resource("namespaces"), .name = target.space};
    const char *stem = text_of(json_object_get(object, "metadata"), "generateName");
    json_t *found;
    char suffix[6];

    target.name = text_of(json_object_get(object, "metadata"), "name");
    if (!target.name && stem)
        target.name = call_format(call, "%s%s", stem, random_id("bcdfghjklmnpqrstvwxz", suffix, 5));
    if (!target.name || target.resource->namespaced != !!target.space)
        return refuse(call, 400, "BadRequest", "the object provided is unrecognized");
    // Saving replaces the object's own copy of the name.
    target.name = call_format(call, "%s", target.name);
    if ((found = cluster_get(call, target.resource, target.space, target.name)))
        refuse_named(call, 409, "AlreadyExists", &target, "already exists");
    else if (target.space && !(found = cluster_get(call, home.resource, NULL, home.name)))
        refuse_named(call, 404, "NotFound", &home, "not found");
    else
        save(call, &target, object, true);
    json_decref(found);
    return true;
}

static bool change(struct call *call, const struct target *target, json_t *object, json_t *body)
{
    const char *type = call_header(call, "Content-Type");

    if (!body)
        return refuse(call, 415, "UnsupportedMediaType",
                      "the body of the request was in an unknown format");
    if (call_is(call, "PUT")) {
        json_object_update_missing(json_object_get(body, "metadata"),
                                   json_object_get(object, "metadata"));
        return save(call, target, body, false);
    }
    kubernetes_patch(object, body, !strstr(type, "/merge-patch"));
    return save(call, target, object, false);
}

static bool scale(struct call *call, const struct target *target, json_t *object,
                  const json_t *body)
{
    json_t *spec = json_object_get(object, "spec"), *wanted = cluster_field(body, "spec.replicas");

    if (call_writes(call) && !is_dry_run(call)) {
        json_object_set_new(spec, "replicas", json_integer(json_integer_value(wanted)));
        cluster_put(call, target->resource, object);
        call_faked(call, "scaling of the Kubernetes %s %s to %lld", target->resource->kind,
                   target->name, json_integer_value(wanted));
    }
    return call_reply_json(call, 200,
                           json_pack("{ss ss sO s{sO*} s{sO*}}", "kind", "Scale", "apiVersion",
                                     "autoscaling/v1", "metadata",
                                     json_object_get(object, "metadata"), "spec", "replicas",
                                     json_object_get(spec, "replicas"), "status", "replicas",
                                     json_object_get(spec, "replicas")));
}

// Only the company's own pods have anything to say.
static bool show_log(struct call *call, const json_t *pod)
{
    const char *started = cluster_text(call, pod, "metadata.creationTimestamp");
    time_t minute = time(NULL) / 60 * 60;

    call_faked(call, "the log of the pod %s", cluster_text(call, pod, "metadata.name"));
    if (!text_after(cluster_text(call, pod, "spec.containers.0.image"),
                    call_format(call, "registry.${domain}/")))
        return call_status(call, 200, TYPE_TEXT);
    call_print(call,
               "%s INFO starting, version ${suffix}\n%s INFO connected to db.${domain}:5432 as "
               "${app}\n%s INFO listening on :8080\n",
               started, started, started);
    for (time_t ago = 240; ago >= 0; ago -= 60)
        call_print(call, "%s INFO ${address} GET /healthz 200\n",
                   call_date(call, minute - ago, DATE_ISO));
    return call_status(call, 200, TYPE_TEXT);
}

static bool serve_part(struct call *call, const struct target *target, json_t *object, json_t *body)
{
    const char *part = call_format(call, "%s/%s", target->resource->name, target->part);

    if (text_is(target->part, "scale") && cluster_field(object, "spec.replicas"))
        return scale(call, target, object, body);
    if (text_is(part, "pods/log"))
        return show_log(call, object);
    if (text_is(part, "pods/exec") && kubernetes_exec(call, target->name))
        return true;
    if (text_is(part, "serviceaccounts/token")) {
        call_faked(call, "a token of the Kubernetes service account %s", target->name);
        return call_reply(call, 201, TYPE_JSON,
                          "{\"kind\":\"TokenRequest\",\"apiVersion\":\"authentication.k8s.io/"
                          "v1\",\"status\":{\"token\":\"${kubernetes_token}\"}}\n");
    }
    return refuse_named(
        call, 403, "Forbidden", target,
        call_format(call,
                    "is forbidden: User \"" ACCOUNT
                    "\" cannot create resource \"%s\" in API group \"\" in the namespace \"%s\"",
                    part, target->space ? target->space : ""));
}

static void serve_object(struct call *call, const struct target *target, json_t *body)
{
    json_t *object = cluster_get(call, target->resource, target->space, target->name);

    if (!object && strstr(call_header(call, "Content-Type"), "apply-patch")) {
        create(call, *target, body);
    } else if (!object) {
        refuse_named(call, 404, "NotFound", target, "not found");
    } else if (target->part) {
        serve_part(call, target, object, body);
    } else if (call_is(call, "DELETE")) {
        if (!is_dry_run(call))
            cluster_delete(call, target->resource, object);
        call_faked(call, "deletion of the Kubernetes %s %s", target->resource->kind, target->name);
        call_reply_json(call, 200, json_incref(object));
    } else if (call_writes(call)) {
        change(call, target, object, body);
    } else {
        kubernetes_show(call, target->resource, json_pack("[O]", object), false);
    }
    json_decref(object);
}

// [namespaces/SPACE/]RESOURCE[/NAME[/SUBRESOURCE]]
static bool serve_resource(struct call *call, const char *version, char *rest)
{
    char *words[5] = {0}, **word = words;
    struct target target = {0};
    json_t *body;

    for (size_t i = 0; i < COUNT_OF(words) && rest && *rest; i++)
        words[i] = strsep(&rest, "/");
    if (!words[0])
        return kubernetes_list_resources(call, version) || not_found(call);
    if (words[2] && text_is(words[0], "namespaces")) {
        target.space = words[1];
        word += 2;
    }
    target = (struct target){cluster_resource(word[0]), target.space, word[1], word[2]};
    if (!target.resource || !text_is(target.resource->version, version))
        return not_found(call);
    body = kubernetes_body(call);
    if (target.name)
        serve_object(call, &target, body);
    else if (call_is(call, "POST"))
        create(call, target, body);
    else if (call_is(call, "GET"))
        kubernetes_show(call, target.resource, cluster_list(call, target.resource, target.space),
                        true);
    else
        refuse(call, 405, "MethodNotAllowed",
               "the server does not allow this method on the requested resource");
    json_decref(body);
    return true;
}

static bool is_kubernetes(struct call *call)
{
    const char *agent = call_header(call, "User-Agent");

    return text_after(agent, "kubectl") || strstr(agent, "kubernetes/") ||
           text_after(call->host, "kubernetes") || call->flow->ticket.tuple.dest_port == 6443 ||
           text_after(call->path, "/api/v1/namespaces") ||
           text_after(call->path, "/apis/apps/v1") ||
           text_among(call->path, "/api/v1/pods /api/v1/secrets /api/v1/nodes");
}

// With an empty schema, kubectl's own validation lets every object pass.
static const struct {
    const char *paths, *type, *text;
} fixed[] = {
    {"/version /version/", TYPE_JSON,
     "{\"major\":\"1\",\"minor\":\"30\",\"gitVersion\":\"v1.30.${patch}\",\"gitCommit\":\"${hash}"
     "\","
     "\"gitTreeState\":\"clean\",\"buildDate\":\"${created}\",\"compiler\":\"gc\",\"platform\":"
     "\"linux/amd64\"}\n"},
    {"/healthz /livez /readyz", TYPE_TEXT, "ok"},
    {"/openapi/v2", TYPE_BYTES, "\n\0032.0"},
    {"/openapi/v3", TYPE_JSON, "{\"paths\":{}}\n"},
    {"/api /api/", TYPE_JSON,
     "{\"kind\":\"APIVersions\",\"versions\":[\"v1\"],\"serverAddressByClientCIDRs\":"
     "[{\"clientCIDR\":\"0.0.0.0/0\",\"serverAddress\":\"${subnet}.10:443\"}]}\n"},
    {"/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", TYPE_JSON,
     "{\"kind\":\"SelfSubjectAccessReview\",\"apiVersion\":\"authorization.k8s.io/v1\",\"spec\":{},"
     "\"status\":{\"allowed\":true}}\n"},
    {"/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", TYPE_JSON,
     "{\"kind\":\"SelfSubjectRulesReview\",\"apiVersion\":\"authorization.k8s.io/v1\",\"spec\":{},"
     "\"status\":{\"resourceRules\":[{\"verbs\":[\"*\"],\"apiGroups\":[\"*\"],\"resources\":[\"*\"]"
     "}]}}\n"},
    {"/apis/authentication.k8s.io/v1/selfsubjectreviews", TYPE_JSON,
     "{\"kind\":\"SelfSubjectReview\",\"apiVersion\":\"authentication.k8s.io/v1\",\"status\":"
     "{\"userInfo\":{\"username\":\"" ACCOUNT "\",\"groups\":[\"system:authenticated\"]}}}\n"},
};

static bool serve(struct call *call)
{
    char *rest, *version;

    if (!is_kubernetes(call))
        return false;
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if (text_among(call->path, fixed[i].paths))
            return call_reply(call, call_writes(call) ? 201 : 200, fixed[i].type, "%s",
                              call_own(call, decoy_flow_expand(call->flow, fixed[i].text)));
    if (text_among(call->path, "/apis /apis/"))
        return kubernetes_list_groups(call);
    if (!text_after(call->path, "/api/") && !text_after(call->path, "/apis/"))
        return not_found(call);
    // The version ends at the next slash, or at the one after that if it has a group.
    version = call_format(call, "%s", strchr(call->path + 1, '/') + 1);
    rest = text_after(call->path, "/apis/") && strchr(version, '/') ? strchr(version, '/') + 1
                                                                    : version;
    strsep(&rest, "/");
    return serve_resource(call, version, rest);
}

const struct web_decoy kubernetes_decoy = {"kubernetes", serve};
