// SPDX-License-Identifier: BSD-3-Clause
// Gives a sandbox's patterns to PCRE2, which allocates from a pool and reports each step it takes.
// Its own conversion from POSIX is not used, because that lacks GNU's \| \+ \? \< and \>.
#include "honeynet/shell/language/regex.h"

#include <ctype.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "honeynet/shell/language/io.h"

enum {
    PATTERN_SIZE_MOST = 8192, // compiling cannot pause
    NESTING_MOST = 32,
    COMPILE_STEPS = 100,
};

struct regex {
    struct shell *shell;
    pcre2_code *code;
    pcre2_match_context *context;
    pcre2_match_data *match;
    size_t position, calls;
};

static void *allocate(size_t size, void *pool)
{
    return pool_alloc(pool, size);
}

static void release(void *memory, void *pool)
{
    pool_free(((struct pool *)pool)->shell, memory);
}

// PCRE2's own limit starts afresh at each place in the text, and overlooks runs such as `.*`.
static int count_step(pcre2_callout_block *block, void *context)
{
    struct regex *regex = context;
    size_t from = regex->position, to = regex->position = block->current_position;

    spend(regex->shell, regex->calls++ % 2 + (to > from ? to - from : from - to) / 32);
    return 0;
}

// Copies a bracket expression, in which POSIX has no escapes but for those that sed and awk add.
static const char *add_brackets(struct string *out, const char *at)
{
    const char *first = at + 1 + (at[1] == '^');

    string_add(out, at, (size_t)(first - at));
    for (at = first; *at && (*at != ']' || at == first); at++) {
        const char *class_end = text_after(at, "[:") ? strstr(at, ":]") : NULL;

        if (class_end) {
            string_add(out, at, (size_t)(class_end + 2 - at));
            at = class_end + 1;
            continue;
        }
        if (*at == '[' || (*at == '\\' && !(at[1] && strchr("ntr", at[1]))))
            string_char(out, '\\');
        string_char(out, *at);
    }
    string_add(out, at, *at != '\0');
    return at + (*at != '\0');
}

static char *from_posix(struct process *p, const char *at, bool is_extended)
{
    struct string *out = string_new(p);

    for (bool at_start = true; *at;) {
        bool is_escaped = *at == '\\' && at[1];
        char c = at[is_escaped];
        bool is_special = !is_escaped;

        if (*at == '[') {
            at = add_brackets(out, at);
            at_start = false;
            continue;
        }
        at += 1 + is_escaped;
        if (strchr("(){}|+?", c))
            is_special = is_extended != is_escaped;
        if (strchr("*+?", c) ? at_start
                             : !is_extended && ((c == '^' && !at_start) ||
                                                (c == '$' && *at && !text_after(at, "\\)") &&
                                                 !text_after(at, "\\|"))))
            is_special = false;
        if (is_escaped && (c == '<' || c == '>'))
            string_text(out, c == '<' ? "\\b(?=\\w)" : "\\b(?<=\\w)");
        else if (is_special && c == '{' && *at == ',')
            string_text(out, "{0");
        else if (is_special || (isalnum((uint8_t)c) && !strchr("wWsSbBntrx123456789", c)))
            string_char(out, c);
        else
            string_print(out, "\\%c", c);
        at_start = is_special && strchr("(|^", c);
    }
    return out->bytes;
}

struct regex *regex_new(struct process *p, const char *pattern, unsigned flags)
{
    struct regex *regex = scratch(p->shell, sizeof(*regex));
    pcre2_general_context *memory =
        pcre2_general_context_create(allocate, release, pool_new(p->shell));
    pcre2_compile_context *settings = pcre2_compile_context_create(memory);
    uint32_t options = PCRE2_AUTO_CALLOUT | (flags & REGEX_ANY_CASE ? PCRE2_CASELESS : 0);
    char message[128];
    size_t offset;
    int error;

    if (strlen(pattern) > PATTERN_SIZE_MOST) {
        complain(p, "Regular expression too big");
        return NULL;
    }
    spend(p->shell, COMPILE_STEPS + 4 * strlen(pattern));
    if (!(flags & (REGEX_FIXED | REGEX_PERL)))
        pattern = from_posix(p, pattern, flags & REGEX_EXTENDED);
    if (flags & REGEX_FIXED)
        pattern = format_text(p, "\\Q%s\\E", text_replace(p, pattern, "\\", "\\E\\\\\\Q"));
    if (flags & (REGEX_LINE | REGEX_WORD))
        pattern =
            format_text(p, flags & REGEX_LINE ? "^(?:%s)$" : "(?<!\\w)(?:%s)(?!\\w)", pattern);
    pcre2_set_parens_nest_limit(settings, NESTING_MOST);
    regex->code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                                options | PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_UTF,
                                &error, &offset, settings);
    if (!regex->code) {
        pcre2_get_error_message(error, (PCRE2_UCHAR *)message, sizeof(message));
        complain(p, "%s",
                 flags & REGEX_PERL                                 ? message
                 : error == PCRE2_ERROR_MISSING_CLOSING_PARENTHESIS ? "Unmatched ( or \\("
                 : error == PCRE2_ERROR_MISSING_SQUARE_BRACKET ? "Unmatched [, [^, [:, [., or [="
                                                               : "Invalid regular expression");
        return NULL;
    }
    regex->shell = p->shell;
    regex->match = pcre2_match_data_create_from_pattern(regex->code, memory);
    regex->context = pcre2_match_context_create(memory);
    pcre2_set_callout(regex->context, count_step, regex);
    return regex;
}

bool regex_find(struct regex *regex, const char *text, size_t size, size_t from)
{
    int result;

    if (from > size)
        return false;
    regex->position = from;
    result =
        pcre2_match(regex->code, (PCRE2_SPTR)text, size, from, 0, regex->match, regex->context);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH)
        fault(regex->shell, FAULT_STEPS);
    spend(regex->shell, 2 + (result < 0 ? size - from : 0) / BYTES_A_STEP);
    return result >= 0;
}

unsigned regex_groups(const struct regex *regex)
{
    return pcre2_get_ovector_count(regex->match);
}

static size_t border(const struct regex *regex, unsigned group, bool is_end)
{
    const size_t *borders = pcre2_get_ovector_pointer(regex->match);

    if (group >= regex_groups(regex) || borders[2 * group] == PCRE2_UNSET)
        return 0;
    return borders[2 * group + is_end];
}

size_t regex_start(const struct regex *regex, unsigned group)
{
    return size_min(border(regex, group, false), border(regex, group, true));
}

size_t regex_end(const struct regex *regex, unsigned group)
{
    return border(regex, group, true);
}

static void add_replacement(const struct regex *regex, const char *text, const char *at,
                            struct string *out)
{
    for (char recase = 0, once = 0; *at; at++) {
        bool is_escaped = *at == '\\' && at[1];
        size_t start = out->size;

        at += is_escaped;
        if (is_escaped ? isdigit((uint8_t)*at) : *at == '&') {
            unsigned group = is_escaped ? (unsigned)(*at - '0') : 0;

            string_add(out, text + regex_start(regex, group),
                       regex_end(regex, group) - regex_start(regex, group));
        } else if (is_escaped && strchr("ULEul", *at)) {
            *(islower((uint8_t)*at) ? &once : &recase) = (char)toupper((uint8_t)*at);
            spend(regex->shell, 1);
        } else {
            string_char(out, !is_escaped  ? *at
                             : *at == 'n' ? '\n'
                             : *at == 't' ? '\t'
                             : *at == 'r' ? '\r'
                                          : *at);
        }
        for (char *c = out->bytes + start; (once || recase) && c < out->bytes + out->size;
             c++, once = 0)
            if (once || recase != 'E')
                *c = (char)((once ? once : recase) == 'U' ? toupper((uint8_t)*c)
                                                          : tolower((uint8_t)*c));
    }
}

size_t regex_replace(struct regex *regex, const char *text, size_t size, const char *replacement,
                     size_t first, bool all, struct string *out)
{
    size_t copied = 0, seen = 0, replaced = 0, last_end = SIZE_MAX;

    for (size_t from = 0; (all || !replaced) && regex_find(regex, text, size, from);) {
        size_t start = regex_start(regex, 0), end = regex_end(regex, 0);

        from = end + (start == end);
        if (end == last_end) // an empty match just after another does not count
            continue;
        last_end = end;
        if (++seen < first)
            continue;
        string_add(out, text + copied, start - copied);
        add_replacement(regex, text, replacement, out);
        copied = end;
        replaced++;
    }
    string_add(out, text + copied, size - copied);
    return replaced;
}
