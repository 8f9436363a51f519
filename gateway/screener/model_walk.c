// SPDX-License-Identifier: BSD-3-Clause
// The checks on a sandbox's model request that need no table, and the words of its denial.
#include "screener/model_walk.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

enum {
    BASE64_LINE = 64
};

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

// ---- Denials ----

static int gravity(enum reason reason)
{
    return reason == REASON_ALLOWED         ? 0
           : reason == REASON_PROVIDER_TOOL ? 3
           : reason_alarm(reason)           ? 2
                                            : 1;
}

// Writes a path such as messages[2].content[0].source.
static void locate(const struct walk *walk, const struct value *value, char *out, size_t size)
{
    size_t used = 0;

    text_copy(out, size, "the request");
    for (const struct value *at = walk->document->values; value && at != value && used < size;) {
        const struct value *child = at + 1;
        size_t index = 0;

        for (; child + child->span <= value; child += child->span)
            index++;
        used += (size_t)(at->type == VALUE_ARRAY
                             ? snprintf(out + used, size - used, "[%zu]", index)
                             : snprintf(out + used, size - used, "%s%s", used ? "." : "",
                                        document_text(walk->document, child->key)));
        at = child;
    }
}

void walk_deny(struct walk *walk, enum reason reason, const struct value *value, const char *format,
               ...)
{
    char *detail = walk->answer->detail;
    va_list arguments;

    if (gravity(reason) <= gravity(walk->answer->reason))
        return;
    walk->answer->reason = reason;
    locate(walk, value, detail, SCREENER_DETAIL_SIZE / 4);
    va_start(arguments, format);
    vsnprintf(detail + strlen(detail), SCREENER_DETAIL_SIZE - strlen(detail), format, arguments);
    va_end(arguments);
}

bool walk_need(struct walk *walk, const struct value *value, enum reason reason,
               enum model_list list, const char *word, const char *feature)
{
    const char *what = reason == REASON_PROVIDER_TOOL  ? "has the provider act for the sandbox"
                       : reason == REASON_STORED_STATE ? "refers to what the provider has stored"
                                                       : "is not known to be harmless";

    feature = feature ? feature : word;
    if (model_allows(walk->rules, list, feature) || model_allows(walk->rules, list, word)) {
        walk->answer->flags |= MODEL_NEEDS_RULES;
        return true;
    }
    walk_deny(walk, reason, value, " (%.64s) %s. To allow it, add \"%.64s\" to the rule's model.%s",
              word, what, feature, model_list_names[list]);
    return false;
}

// ---- Strings ----

// Some models search with no tool in the request, and a router may pick one of those.
static void check_searching(struct walk *walk, const struct value *value, const char *name)
{
    static const char *const patterns[] = {"*search-preview*", "*search-api*",  "*deep-research*",
                                           "*:online*",        "*perplexity/*", "sonar*",
                                           "*/compound*",      "compound-*",    "openrouter/*"};

    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0)
            walk_need(walk, value, REASON_PROVIDER_TOOL, MODEL_PROVIDER_TOOLS, name, "web_search");
    if (strcasestr(name, "@preset"))
        walk_need(walk, value, REASON_STORED_STATE, MODEL_FIELDS, "preset", NULL);
}

void walk_check_model(struct walk *walk, const struct value *value, const char *name)
{
    char *subject = walk->answer->subject;

    if (walk->is_gemini && strncmp(name, "models/", strlen("models/")) == 0)
        name += strlen("models/");
    if (!*subject)
        text_copy(subject, SCREENER_SUBJECT_SIZE, name);
    if (strcmp(subject, name) != 0)
        walk->answer->flags |= MODEL_NEEDS_RULES;
    check_searching(walk, value, name);
    // A relay may trim a name, or split it at commas.
    if (!*name || strlen(name) >= MODEL_NAME_SIZE || name[strspn(name, ALPHANUMERIC "._-:/@+~=")])
        walk_deny(walk, REASON_MODEL_NOT_ALLOWED, value, " is not the name of one model");
    else if (!model_allows(walk->rules, MODEL_NAMES, name))
        walk_deny(walk, REASON_MODEL_NOT_ALLOWED, value,
                  " names another model. To allow it, add \"%s\" to the rule's model.names", name);
}

bool media_is_inline(const char *text, bool may_be_bare)
{
    size_t base64 = strspn(text, ALPHANUMERIC "+/=");

    if (strncmp(text, "data:", strlen("data:")) == 0)
        return text[strlen("data:") + strspn(text + strlen("data:"), ALPHANUMERIC "+/=;._- ")] ==
               ',';
    // Base64 may be cut into lines, and no URL begins with so long a word.
    return may_be_bare && *text && (!text[base64] || base64 >= BASE64_LINE);
}

// ---- Keys ----

void walk_check_keys(struct walk *walk, const struct value *object)
{
    uint64_t hashes[LIMIT_JSON_MEMBERS];
    size_t count = 0;

    FOR_EACH_VALUE(member, object)
    {
        const char *key = document_text(walk->document, member->key);
        uint64_t hash = 0;

        if (count == LIMIT_JSON_MEMBERS) {
            walk_deny(walk, REASON_BODY_TOO_LARGE, object, " has more than %zu members", count);
            return;
        }
        // Go's parser reads the long s and the Kelvin sign as `s` and `k`, so a key that is not
        // ASCII could repeat another unseen.
        if (strchr(key, '?'))
            walk_need(walk, member, REASON_UNKNOWN_FEATURE, MODEL_FIELDS, key, NULL);
        for (const char *at = key; *at; at++)
            if (*at != '_')
                hash = (hash ^ (uint64_t)tolower(*at)) * UINT64_C(0x100000001b3);
        for (size_t i = 0; i < count; i++)
            if (hashes[i] == hash)
                walk_deny(walk, REASON_BODY_AMBIGUOUS, member, " is given twice");
        hashes[count++] = hash;
    }
}
