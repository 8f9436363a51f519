// SPDX-License-Identifier: BSD-3-Clause
// Matches a sandbox's method and target against a route, whose patterns the loader has checked.
#include "proto/route.h"

#include <string.h>

#include "proto/path.h"

static bool takes_method(const json_t *methods, const char *method)
{
    for (size_t i = 0; i < json_array_size(methods); i++) {
        const char *listed = json_string_value(json_array_get(methods, i));

        if (strcmp(listed, method) == 0 ||
            (strcmp(listed, "GET") == 0 && strcmp(method, "HEAD") == 0))
            return true;
    }
    return json_array_size(methods) == 0;
}

static bool takes_path(const json_t *patterns, const char *target)
{
    uint16_t symbols[LIMIT_RULE_PATH_BYTES];
    struct pattern pattern = {0};
    struct path path;

    path_read(target, &path);
    for (size_t i = 0; i < json_array_size(patterns); i++)
        if (!pattern_compile(json_string_value(json_array_get(patterns, i)), symbols, &pattern) &&
            path_surely_matches(&path, &pattern, 1))
            return true;
    return json_array_size(patterns) == 0;
}

bool route_takes(const json_t *route, const char *method, const char *target)
{
    return takes_method(json_object_get(route, "methods"), method) &&
           takes_path(json_object_get(route, "paths"), target);
}
