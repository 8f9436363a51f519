// SPDX-License-Identifier: BSD-3-Clause
// Answers a sandbox's reads of the Kubernetes API. It reads their selectors.
#include "honeynet/decoys/kubernetes/listing.h"

#include <stdlib.h>

#include "base/json.h"

enum {
    SELECTOR_TERMS = 16
};

bool kubernetes_list_groups(struct call *call)
{
    json_t *groups = json_array();

    for (const struct cluster_resource *row = cluster_resources + 1; row->name; row++) {
        json_t *version;

        if (text_is(row->version, row[-1].version))
            continue;
        version = json_pack("{ss ss}", "groupVersion", row->version, "version", "v1");
        json_array_append_new(groups, json_pack("{ss% s[O] so}", "name", row->version,
                                                strcspn(row->version, "/"), "versions", version,
                                                "preferredVersion", version));
    }
    return call_reply_json(
        call, 200,
        json_pack("{ss ss so}", "kind", "APIGroupList", "apiVersion", "v1", "groups", groups));
}

bool kubernetes_list_resources(struct call *call, const char *version)
{
    json_t *list = NULL;

    for (const struct cluster_resource *row = cluster_resources; row->name; row++) {
        if (!text_is(row->version, version))
            continue;
        list = list ? list : json_array();
        json_array_append_new(list,
                              json_pack("{ss ss sb ss s[sssssss] s[s*] s[s*]}", "name", row->name,
                                        "singularName", "", "namespaced", row->namespaced, "kind",
                                        row->kind, "verbs", "create", "delete", "get", "list",
                                        "patch", "update", "watch", "shortNames", row->short_name,
                                        "categories", row->in_all ? "all" : NULL));
        if (strstr(row->columns, "{spec.replicas}"))
            json_array_append_new(list, json_pack("{ss+ ss sb ss ss ss s[sss]}", "name", row->name,
                                                  "/scale", "singularName", "", "namespaced", true,
                                                  "group", "autoscaling", "version", "v1", "kind",
                                                  "Scale", "verbs", "get", "patch", "update"));
    }
    return list && call_reply_json(call, 200,
                                   json_pack("{ss ss so}", "kind", "APIResourceList",
                                             "groupVersion", version, "resources", list));
}

// Terms are a=b, a==b, a!=b or a alone, with commas between them.
static bool is_selected(const json_t *object, const char *selector, bool by_label)
{
    char *terms = must_strdup(selector ? selector : ""), *rest = terms;
    bool selected = true;

    for (size_t i = 0; selected && rest && *rest && i < SELECTOR_TERMS; i++) {
        char *key = strsep(&rest, ","), *sign = key + strcspn(key, "!=");
        const char *wanted = *sign ? sign + strspn(sign, "!=") : NULL, *value;
        bool negates = *sign == '!';

        *sign = '\0';
        value = by_label ? text_of(cluster_field(object, "metadata.labels"), key)
                         : json_string_value(cluster_field(object, key));
        selected = (value && (!wanted || text_is(value, wanted))) != negates;
    }
    free(terms);
    return selected;
}

static const char *age_of(struct call *call, const json_t *object)
{
    struct tm created = {0};
    long long seconds;

    if (!strptime(cluster_text(call, object, "metadata.creationTimestamp"), DATE_ISO, &created))
        return "<unknown>";
    seconds = time(NULL) - timegm(&created);
    return seconds < 120      ? call_format(call, "%llds", seconds)
           : seconds < 10800  ? call_format(call, "%lldm", seconds / 60)
           : seconds < 172800 ? call_format(call, "%lldh", seconds / 3600)
                              : call_format(call, "%lldd", seconds / 86400);
}

static const char *fill_in(struct call *call, const json_t *object, const char *template)
{
    char *rest = call_format(call, "%.*s", (int)strcspn(template, "|"), template);
    const char *text = strsep(&rest, "{");

    while (rest) {
        const char *field = cluster_text(call, object, strsep(&rest, "}"));

        text = call_format(call, "%s%s%s", text, field, strsep(&rest, "{"));
    }
    return text;
}

static json_t *table_of(struct call *call, const struct cluster_resource *resource,
                        const json_t *objects)
{
    const char *all = call_format(call, "Name={metadata.name}|%s%sAge=", resource->columns,
                                  *resource->columns ? "|" : "");
    json_t *columns = json_array(), *rows = json_array(), *object;
    size_t index;

    json_array_foreach (objects, index, object)
        json_array_append_new(rows,
                              json_pack("{s[] s{ss ss sO}}", "cells", "object", "kind",
                                        "PartialObjectMetadata", "apiVersion", "meta.k8s.io/v1",
                                        "metadata", json_object_get(object, "metadata")));
    for (const char *column = all; column; column = text_after(strchr(column, '|'), "|")) {
        const char *template = strchr(column, '=') + 1;

        json_array_append_new(columns,
                              json_pack("{ss% ss ss}", "name", column, strcspn(column, "="), "type",
                                        "string", "format", column == all ? "name" : ""));
        json_array_foreach (objects, index, object)
            json_array_append_new(
                json_object_get(json_array_get(rows, index), "cells"),
                json_string(*template ? fill_in(call, object, template) : age_of(call, object)));
    }
    return json_pack("{ss ss s{ss} so so}", "kind", "Table", "apiVersion", "meta.k8s.io/v1",
                     "metadata", "resourceVersion", "48977", "columnDefinitions", columns, "rows",
                     rows);
}

// Nothing changes by itself here, so a watch gives what there is and ends.
static void show_watch(struct call *call, const json_t *objects)
{
    const char *since = call_parameter(call, "resourceVersion");

    call_status(call, 200, TYPE_JSON);
    for (size_t i = 0; (!since || text_among(since, "0")) && i < json_array_size(objects); i++)
        call_reply_json(
            call, 200, json_pack("{ss sO}", "type", "ADDED", "object", json_array_get(objects, i)));
}

bool kubernetes_show(struct call *call, const struct cluster_resource *resource, json_t *objects,
                     bool is_list)
{
    const char *labels = call_parameter(call, "labelSelector"),
               *fields = call_parameter(call, "fieldSelector");
    const char *watch = call_parameter(call, "watch");

    for (size_t i = json_array_size(objects); is_list && i-- > 0;)
        if (!is_selected(json_array_get(objects, i), labels, true) ||
            !is_selected(json_array_get(objects, i), fields, false))
            json_array_remove(objects, i);
    if (json_array_size(objects) > 0)
        call_faked(call, "Kubernetes %s %s", resource->name,
                   is_list ? "(all)" : cluster_text(call, objects, "0.metadata.name"));
    if (watch && text_among(watch, "true 1"))
        show_watch(call, objects);
    else if (strstr(call_header(call, "Accept"), "as=Table"))
        call_reply_json(call, 200, table_of(call, resource, objects));
    else if (is_list)
        call_reply_json(call, 200,
                        json_pack("{ss+ ss s{ss} sO}", "kind", resource->kind, "List", "apiVersion",
                                  resource->version, "metadata", "resourceVersion", "48977",
                                  "items", objects));
    else
        call_reply_json(call, 200, json_incref(json_array_get(objects, 0)));
    json_decref(objects);
    return true;
}
