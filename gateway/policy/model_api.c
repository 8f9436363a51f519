// SPDX-License-Identifier: BSD-3-Clause
// Reads the head of a sandbox's request to a model API.
#include "policy/model_api.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <strings.h>

#include "base/text.h"
#include "policy/judge_head.h"
#include "policy/model.h"

const char *const model_list_names[MODEL_LISTS + 1] = {"fields", "content", "provider_tools",
                                                       "names"};

bool model_allows(const struct model_rules *rules, enum model_list list, const char *name)
{
    for (size_t i = 0; i < rules->lists[list].count; i++)
        if (fnmatch(REL(REL(rules->lists[list].patterns)[i]), name, 0) == 0)
            return true;
    return list == MODEL_NAMES && rules->lists[list].count == 0;
}

// Whether the first `size` bytes of the text are one of the words, which spaces separate.
static bool is_among(const char *text, size_t size, const char *words)
{
    for (const char *at = words; *at; at += *at == ' ') {
        size_t length = strcspn(at, " ");

        if (length == size && memcmp(at, text, size) == 0)
            return true;
        at += length;
    }
    return false;
}

// It goes by the path alone, since a header can make a POST of a GET.
static void find_api(const struct acl_entry *entry, const struct path *path,
                     struct model_call *call)
{
    const struct profile *profile = REL(*REL(entry->profiles));

    for (size_t i = 0; i < profile->request_count && call->api == API_NONE; i++) {
        const struct request_filter *filter = &REL(profile->requests)[i];

        if (filter->api && path_may_match(path, REL(filter->paths), filter->path_count))
            *call = (struct model_call){.api = filter->api, .work = filter->work};
    }
}

static bool is_spelled_out(const struct request_filter *filter, const struct path *path)
{
    for (size_t i = 0; i < filter->path_count; i++)
        if (!pattern_crosses_segments(&REL(filter->paths)[i]) &&
            path_surely_matches(path, &REL(filter->paths)[i], 1))
            return true;
    return false;
}

// A prefix can change what an endpoint does: OpenRouter's /presets/NAME/chat/completions stores a
// preset, and Azure's /applications/NAME/.../responses runs an agent with its stored tools.
static bool has_usual_prefix(const char *target)
{
    static const char plain[] = "api openai anthropic inference messages count_tokens chat "
                                "completions responses compact input_tokens embeddings";
    static const char before_name[] = "models deployments projects locations publishers";
    static const char vertex[] = "endpoints/openapi/";

    for (const char *at = target; *at == '/'; at += strcspn(at, "/?")) {
        size_t size = strcspn(++at, "/?");
        bool is_version =
            at[0] == 'v' && isdigit((unsigned char)at[1]) && strcspn(at, "%;") >= size;

        if (is_among(at, size, before_name) || strncmp(at, vertex, strlen(vertex)) == 0)
            at += size + (at[size] == '/');
        else if (size > 0 && !is_version && !is_among(at, size, plain))
            return false;
    }
    return true;
}

// Gemini has the model in the path, and so has Azure's form of OpenAI's APIs, in any case.
static bool find_name(const char *target, struct model_call *call)
{
    static const char deployments[] = "/deployments/";
    size_t size = strcspn(target, "?");
    const char *start, *end;

    if (strcspn(target, "%;") < size)
        return false;
    if (call->api == API_GEMINI) {
        start = (const char *)memrchr(target, '/', size) + 1;
        end = memrchr(start, ':', (size_t)(target + size - start));
    } else if ((start = strcasestr(target, deployments)) && start < target + size) {
        start += strlen(deployments);
        end = strchr(start, '/');
    } else {
        return true;
    }
    if (!end || end == start ||
        snprintf(call->name, MODEL_NAME_SIZE, "%.*s", (int)(end - start), start) >= MODEL_NAME_SIZE)
        return false;
    // A denial quotes the name, and `explain` prints that.
    text_make_printable(call->name, MODEL_NAME_SIZE);
    return true;
}

// Google's servers take fields, a method, a filter for the reply and an API key from the query too.
// In a reply of another form than JSON, no usage would be found.
static bool find_unknown_parameter(const struct rule *rule, const char *target,
                                   char name[MODEL_NAME_SIZE])
{
    static const char known[] = "api-version beta client_version limit after_id before_id "
                                "lifecycle lifecycle[] lifecycle%5B%5D filter pageSize pageToken";

    for (const char *at = strchr(target, '?'); at; at = strpbrk(at, "&;")) {
        size_t size = strcspn(++at, "=&;");

        if (size == 0 || is_among(at, size, known) ||
            is_among(at, strcspn(at, "&;"), "alt=sse alt=json") ||
            (is_among(at, size, "key") && !rule_secret_header(rule)))
            continue;
        text_printable(name, MODEL_NAME_SIZE, at, size);
        if (!model_allows(rule_model(rule), MODEL_FIELDS, name))
            return true;
    }
    return false;
}

static bool is_json(const char *type)
{
    static const char json[] = "application/json";

    if (strncasecmp(type, json, strlen(json)) != 0)
        return false;
    type += strlen(json);
    return !*type || (*type == ';' && strcasecmp(type + strspn(type, "; "), "charset=utf-8") == 0);
}

static const char *find_header_fault(const struct http_head *head)
{
    const char *fault = "the request's Content-Type must be application/json";

    for (size_t i = 0; i < head->field_count; i++) {
        const struct http_field *field = &head->fields[i];

        if (field_is_spelled(field, "content-encoding") &&
            strcasecmp(field->value, "identity") != 0)
            return "the request's body must not be compressed";
        if (field_is_spelled(field, "x-goog-fieldmask"))
            return "X-Goog-FieldMask could hide the usage that the reply reports";
        if (field_is_spelled(field, "content-type") && !is_json(field->value))
            return "the request's Content-Type must be application/json, in UTF-8";
        if (strcasecmp(field->name, "content-type") == 0)
            fault = NULL;
    }
    return fault;
}

enum reason model_read_head(const struct rule *rule, const struct http_head *head,
                            struct model_call *call, char *detail, size_t detail_size)
{
    const struct acl_entry *entry = CONTAINER_OF(rule, struct acl_entry, rule);
    char name[MODEL_NAME_SIZE];
    struct path path;

    *call = (struct model_call){0};
    *detail = '\0';
    path_read(head->target, &path);
    find_api(entry, &path, call);
    if (!has_usual_prefix(head->target) && !is_spelled_out(&entry->filter, &path)) {
        text_copy(detail, detail_size,
                  "the path's prefix is not known to be harmless. To allow it, list the whole path "
                  "in the rule's paths");
        return REASON_UNKNOWN_FEATURE;
    }
    if (find_unknown_parameter(rule, head->target, name)) {
        snprintf(detail, detail_size,
                 "the query's \"%s\" is not known to be harmless. To allow it, add \"%s\" to the "
                 "rule's model.fields",
                 name, name);
        return REASON_UNKNOWN_FEATURE;
    }
    if (call->api == API_NONE)
        return path_may_hide_query(&path) ? REASON_PATH_AMBIGUOUS : REASON_ALLOWED;
    call->is_routed = strstr(head->target, "/api/") != NULL;
    if (!find_name(head->target, call))
        return REASON_PATH_AMBIGUOUS;
    if (head->has_length && head->length > LIMIT_HELD_BODY_BYTES)
        return REASON_BODY_TOO_LARGE;

    const char *fault = find_header_fault(head);

    text_copy(detail, detail_size, fault ? fault : "");
    return fault ? REASON_BODY_UNREADABLE : REASON_ALLOWED;
}

void model_remove_keys(const struct rule *rule, struct http_head *head)
{
    static const char *const names[] = {"authorization", "x-api-key", "api-key", "x-goog-api-key",
                                        "cookie"};

    if (!rule_model(rule) || !rule_secret_header(rule))
        return;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!model_allows(rule_model(rule), MODEL_FIELDS, names[i]))
            remove_every_spelling(head, names[i]);
}
