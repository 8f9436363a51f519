// SPDX-License-Identifier: BSD-3-Clause
// Looks up and edits the values in a sandbox's expansions.
#include "honeynet/shell/language/parameter.h"

#include <ctype.h>

#include "honeynet/shell/language/scope.h"

// The value of a parameter that is not stored, or NULL.
static const char *computed(struct process *p, const char *name)
{
    const struct scope *scope = p->scope;
    uint16_t random;
    uint64_t index;

    if (number_parse(name, UINT32_MAX, &index) && index > 0) {
        const struct words *arguments = variable_values(p, "@");

        return index <= arguments->count ? arguments->at[index - 1] : NULL;
    }
    if (text_is(name, "RANDOM")) {
        random_bytes(&random, sizeof(random));
        return format_text(p, "%u", random >> 1);
    }
    if (text_is(name, "-"))
        return format_text(p, "%sh%s%sB", scope->exits_on_error ? "e" : "",
                           scope->is_interactive ? "im" : "", scope->refuses_unset ? "u" : "");
    if (text_is(name, "SECONDS"))
        return format_text(p, "%lld", (long long)(shell_time(p->shell) - p->shell->started));
    if (text_is(name, "UID") || text_is(name, "EUID"))
        return format_text(p, "%u", scope->files.user.uid);
    return text_is(name, "?")          ? format_text(p, "%d", scope->status)
           : text_is(name, "#")        ? format_text(p, "%zu", variable_values(p, "@")->count)
           : text_is(name, "$")        ? format_text(p, "%u", p->shell->pid)
           : text_is(name, "PPID")     ? format_text(p, "%u", p->shell->pid - 1)
           : text_is(name, "LINENO")   ? format_text(p, "%u", scope->line)
           : text_is(name, "HOSTNAME") ? decoy_flow_host(p->shell->flow)->hostname
                                       : NULL;
}

struct words *parameter_values(struct process *p, const char *name)
{
    struct words *values = variable_values(p, text_is(name, "*") ? "@" : name);
    const char *value = values->count ? NULL : computed(p, name);

    if (value)
        words_add(values, value);
    return values;
}

// The bytes are the caller's own copy.
static bool part_matches(struct process *p, const char *pattern, char *start, size_t size)
{
    char saved = start[size];
    bool matches;

    start[size] = '\0';
    matches = glob_matches(p, pattern, start, 0);
    start[size] = saved;
    return matches;
}

char *parameter_trim(struct process *p, const char *value, const char *sign, const char *pattern)
{
    char *copy = copy_text(p, value);
    size_t size = strlen(copy);

    for (size_t i = 0; i <= size; i++) {
        size_t part = sign[1] ? size - i : i;

        if (part_matches(p, pattern, *sign == '#' ? copy : copy + size - part, part))
            return copy_bytes(p, *sign == '#' ? copy + part : copy, size - part);
    }
    return copy;
}

char *parameter_replace(struct process *p, const char *value, char how, const char *pattern,
                        const char *replacement)
{
    struct string *out = string_new(p);
    char *at = copy_text(p, value), *end = at + strlen(at);
    size_t longest = strchr(pattern, '*') ? SIZE_MAX : strlen(pattern);

    if (how == '#' || how == '%') {
        const char *rest = parameter_trim(p, value, how == '#' ? "##" : "%%", pattern);

        if (strlen(rest) == strlen(value) && *pattern)
            return at;
        return format_text(p, "%s%s", how == '#' ? replacement : rest,
                           how == '#' ? rest : replacement);
    }
    while (at < end) {
        size_t size = size_min((size_t)(end - at), longest);

        while (size > 0 && !part_matches(p, pattern, at, size))
            size--;
        if (size == 0) {
            string_char(out, *at++);
            continue;
        }
        string_text(out, replacement);
        at += size;
        if (how != '/')
            break;
    }
    string_text(out, at);
    return out->bytes;
}

char *parameter_recase(struct process *p, const char *value, const char *sign)
{
    char *copy = copy_text(p, value);

    for (char *at = copy; *at && (sign[1] || at == copy); at++)
        *at = (char)(*sign == '^' ? toupper((uint8_t)*at) : tolower((uint8_t)*at));
    return copy;
}
