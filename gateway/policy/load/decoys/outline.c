// SPDX-License-Identifier: BSD-3-Clause
// Lists the entries under `decoys` of an operator's policy. It opens no file.
#include "policy/load/decoys/outline.h"

#include "policy/load/decoys/decoys.h"
#include "proto/route.h"

static bool covers(const struct policy *policy, const struct decoy_entry *decoy,
                   struct destination to)
{
    const struct service *service = &decoy->entry.by_name.service;

    // An entry that lists no port answers on any that is open, though it is filed under the web's.
    if (!decoy->lists_ports && service->range_count > 0)
        to.port = REL(service->ranges)->first;

    struct matches matches = matches_begin(&policy->decoys.index, &to);

    for (const struct acl_entry *entry; (entry = matches_next(&matches));)
        if (entry == &decoy->entry)
            return true;
    return decoy->entry.target_count == 0 && to.proto == IPPROTO_TCP;
}

json_t *decoys_outline_at(const struct policy *policy, const struct destination *to,
                          const char *method, const char *target)
{
    json_t *rows = json_array();

    for (const struct decoy_entry *decoy = REL_OR_NULL(policy->decoys.entries); decoy;
         decoy = REL_OR_NULL(decoy->next)) {
        json_t *settings = !to || covers(policy, decoy, *to) ? decoy_entry_json(decoy) : NULL;

        if (settings && (!target || route_takes(settings, method, target)))
            json_array_append_new(rows, json_pack("{ss si sO sb}", "list", REL(decoy->key), "line",
                                                  (int)decoy->entry.rule.line, "hosts",
                                                  json_object_get(settings, "hosts"), "expected",
                                                  decoy->entry.expected));
        json_decref(settings);
    }
    return rows;
}

json_t *decoys_outline(const struct policy *policy)
{
    return decoys_outline_at(policy, NULL, NULL, NULL);
}
