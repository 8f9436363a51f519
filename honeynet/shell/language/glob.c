// SPDX-License-Identifier: BSD-3-Clause
// Expands the braces and patterns in a sandbox's words.
#include "honeynet/shell/language/glob.h"

#include <ctype.h>
#include <fnmatch.h>

#include "honeynet/shell/language/parse.h"
#include "honeynet/shell/language/scope.h"

// Goes past one character, or a whole quotation.
static const char *skip(struct process *p, const char *at)
{
    size_t size = strchr("\\'\"`$", *at) ? parse_length(p, at) : 1;

    spend(p->shell, 1);
    return at + (size ? size : strlen(at));
}

static bool sequence(struct process *p, const char *text, struct words *parts)
{
    struct words *ends = words_split(p, text, ".");
    long long first, last, step = 1;
    bool is_letters = strlen(text) == 4 && isalpha((uint8_t)text[0]) && isalpha((uint8_t)text[3]);
    int width = 0;

    if ((ends->count != 3 && ends->count != 5) || *ends->at[1] ||
        (ends->count == 5 && (*ends->at[3] || !integer_parse(ends->at[4], &step) || step < 1)))
        return false;
    if (is_letters) {
        first = (uint8_t)text[0];
        last = (uint8_t)text[3];
    } else if (!integer_parse(ends->at[0], &first) || !integer_parse(ends->at[2], &last)) {
        return false;
    }
    for (size_t i = 0; i < 3; i += 2)
        if (ends->at[i][0] == '0' && ends->at[i][1])
            width = (int)size_min(strlen(ends->at[i]), 20);
    step = first <= last ? step : -step;
    do
        words_add(parts, is_letters ? format_text(p, "%c", (int)first)
                                    : format_text(p, "%0*lld", width, first));
    while (!__builtin_add_overflow(first, step, &first) &&
           (step > 0 ? first <= last : first >= last));
    return true;
}

// The choices in the braces that open here, and in *end what follows them; or NULL.
static struct words *choices_at(struct process *p, const char *open, const char **end)
{
    struct words *parts = words_new(p);
    const char *start = open + 1, *at = start;

    for (size_t depth = 0; *at && (*at != '}' || depth > 0); at = skip(p, at)) {
        depth += (size_t)(*at == '{') - (*at == '}');
        if (*at == ',' && depth == 0) {
            words_add(parts, copy_bytes(p, start, (size_t)(at - start)));
            start = at + 1;
        }
    }
    if (!*at)
        return NULL;
    *end = at + 1;
    start = copy_bytes(p, start, (size_t)(at - start));
    if (parts->count == 0)
        return sequence(p, start, parts) ? parts : NULL;
    words_add(parts, start);
    return parts;
}

void braces_expand(struct process *p, const char *word, struct words *out)
{
    for (const char *at = strchr(word, '{') ? word : "", *end; *at; at = skip(p, at)) {
        struct words *parts = *at == '{' ? choices_at(p, at, &end) : NULL;

        if (!parts)
            continue;
        descend(p);
        for (char **part = parts->at; *part; part++)
            braces_expand(p, format_text(p, "%.*s%s%s", (int)(at - word), word, *part, end), out);
        ascend(p);
        return;
    }
    words_add(out, word);
}

char *pattern_plain(struct process *p, const char *pattern)
{
    char *plain = copy_text(p, pattern), *to = plain;

    for (; *pattern; pattern++)
        *to++ = *(pattern += *pattern == '\\' && pattern[1]);
    *to = '\0';
    return plain;
}

static bool has_wildcard(const char *pattern)
{
    const char *last_bracket = strrchr(pattern, ']');

    for (; *pattern; pattern += 1 + (*pattern == '\\' && pattern[1]))
        if (*pattern == '*' || *pattern == '?' ||
            (*pattern == '[' && last_bracket && last_bracket > pattern))
            return true;
    return false;
}

struct words *folder_names(struct process *p, const char *path)
{
    struct words *names = words_new(p);
    char name[FILE_NAME_SIZE] = "";
    struct file_info info;
    int error;

    while (!(error = files_next(&p->scope->files, path, name, &info)) && name[0]) {
        spend(p->shell, 3 + strlen(path) / 8);
        words_add(names, copy_text(p, name));
    }
    errno = error;
    return error ? NULL : names;
}

char *path_below(struct process *p, const char *folder, const char *name)
{
    return format_text(p, "%s%s%s", folder, !*folder || text_ends(folder, "/") ? "" : "/", name);
}

// Each path so far is empty or ends with a slash.
static struct words *match_part(struct process *p, const struct words *paths, const char *part,
                                const char *slash)
{
    struct words *longer = words_new(p);

    for (char **path = paths->at; *path; path++) {
        struct words *names;

        if (!has_wildcard(part))
            words_add(longer, format_text(p, "%s%s%s", *path, pattern_plain(p, part), slash));
        else if ((names = folder_names(p, **path ? *path : ".")))
            for (char **name = names->at; *name; name++)
                if (glob_matches(p, part, *name, p->scope->globs_dots ? 0 : FNM_PERIOD))
                    words_add(longer, format_text(p, "%s%s%s", *path, *name, slash));
    }
    return longer;
}

void pattern_expand(struct process *p, const char *pattern, struct words *out)
{
    size_t before = out->count;
    struct file_info info;

    if (has_wildcard(pattern) && !p->scope->never_globs) {
        struct words *paths = words_split(p, "", "");

        for (char **part = words_split(p, pattern, "/")->at; *part; part++)
            paths = match_part(p, paths, *part, part[1] ? "/" : "");
        for (char **path = paths->at; *path; path++)
            if (files_lstat(&p->scope->files, *path, &info) == 0)
                words_add(out, *path);
        if (out->count > before || p->scope->drops_globs)
            return;
    }
    words_add(out, pattern_plain(p, pattern));
}
