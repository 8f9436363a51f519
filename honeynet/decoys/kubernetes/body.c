// SPDX-License-Identifier: BSD-3-Clause
// Reads a sandbox's Kubernetes objects. From 1.32, `kubectl create KIND` sends protocol buffers, of
// which the fields that its flags can set are known here.
#include "honeynet/decoys/kubernetes/body.h"

#include <stdlib.h>

#include "base/base64.h"
#include "base/json.h"

enum {
    WIRE_NUMBER = 0,
    WIRE_BYTES = 2,
    PATCH_DEPTH_MAX = 32,
};

// `type` is a message, or "text", "base64" or "number". A * before it makes a list, and a = a map.
static const struct known_field {
    const char *messages;
    uint64_t number;
    const char *name, *type;
} fields[] = {
    {"Meta", 1, "name", "text"},
    {"Meta", 2, "generateName", "text"},
    {"Meta", 3, "namespace", "text"},
    {"Meta", 11, "labels", "=Pair"},
    {"Meta", 12, "annotations", "=Pair"},
    {"Pair BytesPair", 1, "key", "text"},
    {"Pair", 2, "value", "text"},
    {"BytesPair", 2, "value", "base64"},
    {"ConfigMap", 2, "data", "=Pair"},
    {"Secret", 2, "data", "=BytesPair"},
    {"Secret", 3, "type", "text"},
    {"Deployment Scale", 2, "spec", "DeploymentSpec"},
    {"DeploymentSpec", 1, "replicas", "number"},
    {"DeploymentSpec", 2, "selector", "Selector"},
    {"DeploymentSpec", 3, "template", "Pod"},
    {"Selector", 1, "matchLabels", "=Pair"},
    {"Job", 2, "spec", "JobSpec"},
    {"JobSpec", 6, "template", "Pod"},
    {"CronJob", 2, "spec", "CronJobSpec"},
    {"CronJobSpec", 1, "schedule", "text"},
    {"CronJobSpec", 5, "jobTemplate", "Job"},
    {"Pod", 2, "spec", "PodSpec"},
    {"PodSpec", 2, "containers", "*Container"},
    {"Container", 1, "name", "text"},
    {"Container", 2, "image", "text"},
    {"Container", 3, "command", "*text"},
    {"Container", 4, "args", "*text"},
    {"Service", 2, "spec", "ServiceSpec"},
    {"ServiceSpec", 1, "ports", "*ServicePort"},
    {"ServiceSpec", 2, "selector", "=Pair"},
    {"ServiceSpec", 4, "type", "text"},
    {"ServicePort", 3, "port", "number"},
    {"RoleBinding ClusterRoleBinding", 2, "subjects", "*Subject"},
    {"RoleBinding ClusterRoleBinding", 3, "roleRef", "RoleRef"},
    {"Subject", 1, "kind", "text"},
    {"RoleRef", 2, "kind", "text"},
    {"Subject RoleRef", 3, "name", "text"},
    {"Subject", 4, "namespace", "text"},
    {"Role ClusterRole", 2, "rules", "*Rule"},
    {"Rule", 1, "verbs", "*text"},
    {"Rule", 3, "resources", "*text"},
    {"Envelope", 1, "type", "Type"},
    {"Envelope", 2, "raw", "base64"},
    {"Type", 2, "kind", "text"},
    {"ConfigMap Secret Deployment Scale Job CronJob Pod Service RoleBinding ClusterRoleBinding "
     "Role "
     "ClusterRole Namespace ServiceAccount",
     1, "metadata", "Meta"},
};

static uint64_t read_number(struct cursor *input)
{
    uint64_t number = 0;
    uint8_t byte = 0x80;

    for (unsigned shift = 0; byte & 0x80 && shift < 64; shift += 7)
        number |= (uint64_t)((byte = cursor_u8(input)) & 0x7f) << shift;
    return number;
}

static json_t *read_message(struct cursor input, const char *message);

// NOLINTNEXTLINE(misc-no-recursion): no message in the table holds itself.
static json_t *read_value(const char *type, uint64_t number, struct cursor bytes)
{
    char *encoded;
    json_t *value;

    if (text_is(type, "number"))
        return json_integer((int32_t)number);
    if (text_is(type, "text"))
        return bytes.left > 0 ? json_stringn((const char *)bytes.at, bytes.left) : NULL;
    if (!text_is(type, "base64"))
        return read_message(bytes, type);
    value = json_string(encoded =
                            base64_encode(bytes.left ? bytes.at : (const uint8_t *)"", bytes.left));
    free(encoded);
    return value;
}

// NOLINTNEXTLINE(misc-no-recursion)
static void add_field(json_t *object, const struct known_field *field, uint64_t number,
                      struct cursor bytes)
{
    char shape = *field->type;
    json_t *value = read_value(field->type + (shape == '*' || shape == '='), number, bytes);

    if (shape == '=' && !json_object_get(object, field->name))
        json_object_set_new(object, field->name, json_object());
    if (shape == '=')
        json_object_set_new(json_object_get(object, field->name), text_of(value, "key"),
                            json_string(text_of(value, "value") ? text_of(value, "value") : ""));
    else if (shape == '*')
        json_array_append(json_array_member(object, field->name), value);
    else
        json_object_set(object, field->name, value);
    json_decref(value);
}

// NOLINTNEXTLINE(misc-no-recursion)
static json_t *read_message(struct cursor input, const char *message)
{
    json_t *object = json_object();

    while (input.left > 0) {
        uint64_t tag = read_number(&input), number = read_number(&input);
        struct cursor bytes = cursor_child(&input, (tag & 7) == WIRE_BYTES ? number : 0);

        if ((tag & 7) != WIRE_BYTES && (tag & 7) != WIRE_NUMBER)
            break;
        for (const struct known_field *field = fields; field < fields + COUNT_OF(fields); field++)
            if (field->number == tag >> 3 && text_among(message, field->messages))
                add_field(object, field, number, bytes);
    }
    return object;
}

json_t *kubernetes_body(struct call *call)
{
    struct cursor input = cursor_of(call->body->bytes, call->body->kept);
    json_t *envelope, *object = NULL;
    const char *kind;
    char *raw;
    size_t size;

    if (!bytes_start(input.at, input.left, "k8s") ||
        input.left > 2 * (size_t)LIMIT_KUBERNETES_OBJECT_BYTES)
        return json_is_object(call_json(call)) ? json_deep_copy(call_json(call)) : NULL;
    cursor_skip(&input, 4);
    envelope = read_message(input, "Envelope");
    kind = text_of(json_object_get(envelope, "type"), "kind");
    if (kind && text_of(envelope, "raw") &&
        (raw = call_own(call, base64_decode(text_of(envelope, "raw"), &size))))
        object = read_message(cursor_of(raw, size), kind);
    json_decref(envelope);
    return object;
}

// NOLINTBEGIN(misc-no-recursion): PATCH_DEPTH_MAX bounds it.
static void merge(json_t *object, json_t *patch, bool strategic, int depth);

static void merge_by_name(json_t *list, json_t *patches, int depth)
{
    json_t *patch;
    size_t index;

    json_array_foreach (patches, index, patch) {
        size_t at = 0;

        if (index == LIMIT_KUBERNETES_OBJECTS)
            break;
        while (at < json_array_size(list) &&
               !json_equal(json_object_get(json_array_get(list, at), "name"),
                           json_object_get(patch, "name")))
            at++;
        if (text_of(patch, "$patch"))
            json_array_remove(list, at);
        else if (at < json_array_size(list))
            merge(json_array_get(list, at), patch, true, depth);
        else
            json_array_append(list, patch);
    }
}

static void merge(json_t *object, json_t *patch, bool strategic, int depth)
{
    const char *key;
    json_t *value;

    json_object_foreach (patch, key, value) {
        json_t *old = json_object_get(object, key);

        if (json_is_null(value) || *key == '$' || depth > PATCH_DEPTH_MAX)
            json_object_del(object, key);
        else if (json_is_object(value) && json_is_object(old))
            merge(old, value, strategic, depth + 1);
        else if (strategic && json_is_array(old) && text_of(json_array_get(value, 0), "name"))
            merge_by_name(old, value, depth + 1);
        else
            json_object_set(object, key, value);
    }
}
// NOLINTEND(misc-no-recursion)

void kubernetes_patch(json_t *object, json_t *patch, bool strategic)
{
    merge(object, patch, strategic, 0);
}
