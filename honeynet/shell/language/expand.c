// SPDX-License-Identifier: BSD-3-Clause
// Expands a sandbox's words. A field is built as a pattern, in which whatever was quoted has a
// backslash before it, and is matched against the files when it is complete.
#include "honeynet/shell/language/expand.h"

#include <ctype.h>

#include "honeynet/files/account.h"
#include "honeynet/shell/language/arithmetic.h"
#include "honeynet/shell/language/glob.h"
#include "honeynet/shell/language/io.h"
#include "honeynet/shell/language/parameter.h"
#include "honeynet/shell/language/parse.h"

enum quoting {
    UNQUOTED,
    IN_BRACES, // the word of an unquoted ${name:-word}, which is split
    IN_QUOTES,
    IN_DOCUMENT,
};

struct expansion {
    struct process *p;
    struct words *fields; // NULL if there is only one
    struct string *field;
    bool has_begun; // even an empty field counts
};

static void add_word(struct expansion *e, const char *word, enum quoting quoting);

static void end_field(struct expansion *e)
{
    if (e->has_begun)
        pattern_expand(e->p, e->field->bytes, e->fields);
    string_cut(e->field, 0);
    e->has_begun = false;
}

static void add_char(struct expansion *e, char c, bool is_quoted)
{
    if (!c)
        return;
    if (c == '\\' || (is_quoted && strchr("*?[]().^$+{}|", c)))
        string_char(e->field, '\\');
    string_char(e->field, c);
    e->has_begun = true;
}

static void add_value(struct expansion *e, const char *value, bool is_quoted)
{
    const char *separators = is_quoted || !e->fields ? "" : variable_or(e->p, "IFS", " \t\n");
    bool after_blank = false;

    spend(e->p->shell, strlen(value) * (strlen(separators) + 8) / BYTES_A_STEP);
    e->has_begun |= is_quoted;
    for (; *value; value++) {
        bool is_blank = isspace((uint8_t)*value);

        if (!strchr(separators, *value)) {
            add_char(e, *value, is_quoted);
            after_blank = false;
        } else if (e->has_begun || !is_blank) {
            // A separator other than a blank ends even an empty field.
            e->has_begun |= !after_blank;
            after_blank = is_blank;
            end_field(e);
        }
    }
}

static void add_values(struct expansion *e, const struct words *values, bool joins, bool is_quoted)
{
    if (!e->fields || (joins && is_quoted)) {
        char separator[] = {*(joins ? variable_or(e->p, "IFS", " ") : " "), '\0'};

        add_value(e, words_join(e->p, values->at, separator), is_quoted);
        return;
    }
    for (size_t i = 0; i < values->count; i++) {
        if (i > 0)
            end_field(e);
        add_value(e, values->at[i], is_quoted);
    }
}

static struct string *output_of(struct process *p, const char *command)
{
    struct process child = *p;

    child.fd[1] = open_capture(p);
    p->status = p->scope->status = p->shell->run_subshell(&child, command);
    return child.fd[1]->captured;
}

static void add_output(struct expansion *e, const char *command, bool is_quoted)
{
    const char *first = command + strspn(command, " ");
    struct string *output =
        output_of(e->p, *first == '<' ? format_text(e->p, "cat %s", command) : command);
    size_t size = 0;

    for (size_t i = 0; i < output->size; i++)
        if (output->bytes[i])
            output->bytes[size++] = output->bytes[i];
    string_cut(output, size);
    while (chomp(output))
        continue;
    add_value(e, output->bytes, is_quoted);
}

static void add_output_as_file(struct expansion *e, const char *command)
{
    struct string *output = output_of(e->p, command);
    int slot = e->p->fd[USER_FDS] != NULL;

    if (e->p->fd[USER_FDS + slot])
        shell_abort(e->p, "cannot make pipe for process substitution: Too many open files");
    e->p->fd[USER_FDS + slot] = open_text(e->p, output->bytes, output->size);
    add_value(e, format_text(e->p, "/dev/fd/%d", 63 - slot), true);
}

// Cuts the text at the first such character outside quotes, and returns what follows, or NULL.
static char *cut_at(struct process *p, char *text, char c)
{
    for (size_t size = 1; *text && *text != c && size > 0; text += size)
        size = parse_length(p, text);
    if (*text != c)
        return NULL;
    *text = '\0';
    return text + 1;
}

static size_t parameter_length(const char *text, bool in_braces)
{
    if (isdigit((uint8_t)*text))
        return in_braces ? strspn(text, "0123456789") : 1;
    return *text && strchr("@*#?$!-", *text) ? 1 : name_length(text);
}

// Makes a place that may count from the end lie from 0 to `size`.
static size_t place(long long offset, size_t size)
{
    return offset >= 0 ? size_min((size_t)offset, size) : size - size_min(-(size_t)offset, size);
}

static void slice(struct process *p, struct words *values, const char *name, bool is_list,
                  char *text)
{
    char *length_text = cut_at(p, text, ':');
    long long offset = expand_arithmetic(p, text);
    long long length = length_text ? expand_arithmetic(p, length_text) : INT32_MAX;
    size_t size = is_list ? values->count : values->count ? strlen(values->at[0]) : 0;
    size_t start = place(offset - (offset > 0 && strchr("@*", *name)), size);

    size = place(length, size - start);
    if (is_list) {
        memmove(values->at, values->at + start, size * sizeof(char *));
        values->at[values->count = size] = NULL;
    } else if (values->count) {
        values->at[0] = copy_bytes(p, values->at[0] + start, size);
    }
}

// For the operators that edit each value. False if it is none of them.
static bool edit_values(struct process *p, struct words *values, char *suffix)
{
    char sign[] = {*suffix, suffix[1] == *suffix ? *suffix : '\0', '\0'};
    char *word = suffix + strlen(sign), *replacement = NULL, how = sign[1];

    if (!strchr("#%/^,", *sign) || (strchr("^,", *sign) && *word))
        return false;
    if (*sign == '/') {
        if (!how && (*word == '#' || *word == '%'))
            how = *word++;
        replacement = cut_at(p, word, '/');
        replacement = expand_text(p, replacement ? replacement : "");
    }
    word = expand_pattern(p, word);
    for (char **value = values->at; *value; value++)
        *value = replacement           ? parameter_replace(p, *value, how, word, replacement)
                 : strchr("#%", *sign) ? parameter_trim(p, *value, sign, word)
                                       : parameter_recase(p, *value, sign);
    return true;
}

// For the operators - = ? and +. False if the values stand.
static bool add_alternative(struct expansion *e, const char *name, const struct words *values,
                            const char *suffix, bool is_quoted)
{
    bool is_set = values->count > 1 || (values->count && (*suffix != ':' || *values->at[0]));
    char sign = suffix[*suffix == ':'], *text;
    const char *word = strchr(suffix, sign) + 1;

    if (is_set && sign != '+')
        return false;
    e->has_begun |= is_quoted;
    if (sign == '-' || (sign == '+' && is_set)) {
        add_word(e, word, is_quoted ? IN_QUOTES : IN_BRACES);
    } else if (sign == '=') {
        text = expand_text(e->p, word);
        if (name_length(name))
            variable_set(e->p, name, text);
        add_value(e, text, is_quoted);
    } else if (sign == '?') {
        shell_abort(e->p, "%s: %s", name,
                    *word ? expand_text(e->p, word) : "parameter null or not set");
    }
    return true;
}

// The text is what stands between the braces of ${...}.
static void add_parameter(struct expansion *e, const char *text, bool is_quoted)
{
    struct process *p = e->p;
    char prefix = strchr("#!", *text) && *text && text[1] ? *text : '\0';
    size_t size = parameter_length(text + !!prefix, true);
    char *name = copy_bytes(p, text + !!prefix, size),
         *suffix = copy_text(p, text + !!prefix + size);
    char *index = *suffix == '[' ? suffix + 1 : NULL, list = *name;
    struct words *values;
    bool is_list;

    if (size == 0 || (index && !(suffix = cut_at(p, index, ']')))) {
        shell_abort(p, "${%s}: bad substitution", text);
        return;
    }
    values = parameter_values(p, prefix == '!' && !index ? variable_or(p, name, "") : name);
    list = index ? *index : list;
    if (!(is_list = list == '@' || list == '*')) {
        size_t at = index ? place(expand_arithmetic(p, index), values->count) : 0;

        values->at[0] = values->at[at];
        values->at[values->count = values->at[0] != NULL] = NULL;
    }
    for (size_t i = 0; prefix == '!' && index && i < values->count; i++)
        values->at[i] = format_text(p, "%zu", i);
    if (strspn(suffix + (*suffix == ':'), "-=?+") > 0) {
        if (add_alternative(e, name, values, suffix, is_quoted))
            return;
    } else if (values->count == 0 && !is_list && p->scope->refuses_unset) {
        shell_abort(p, "%s%s: unbound variable", name_length(name) ? "" : "$", name);
    } else if (*suffix == ':') {
        slice(p, values, name, is_list, suffix + 1);
    } else if (*suffix && !edit_values(p, values, suffix)) {
        shell_abort(p, "${%s}: bad substitution", text);
    }
    if (prefix == '#')
        add_value(e,
                  format_text(p, "%zu",
                              is_list || !values->count ? values->count : strlen(values->at[0])),
                  is_quoted);
    else if (is_list)
        add_values(e, values, list == '*', is_quoted);
    else
        add_value(e, values->count ? values->at[0] : "", is_quoted);
}

// The text with its escapes decoded: those of $'...', or else the few of `...`.
static char *unescaped(struct process *p, const char *text, bool is_c)
{
    struct string *out = string_new(p);

    while (*text) {
        bool is_escape = *text == '\\' && text[1];
        bool is_plain = is_escape && strchr(is_c ? "'\"" : "$`\\", text[1]);

        if (is_c && is_escape && !is_plain) {
            text = add_escape(out, text + 1, false);
        } else {
            string_char(out, text[is_plain]);
            text += 1 + is_plain;
        }
    }
    return out->bytes;
}

// Adds a whole quotation or substitution, and returns what follows it.
static const char *add_enclosed(struct expansion *e, const char *at, bool is_quoted)
{
    size_t size = parse_length(e->p, at), opening = *at == '$' || *at == '<' ? 2 : 1;
    char *inside;

    if (size <= opening) {
        shell_abort(e->p, "%s: bad substitution", at);
        return "";
    }
    inside = copy_bytes(e->p, at + opening, size - opening - 1);
    if (*at == '"') {
        e->has_begun |= !*inside;
        add_word(e, inside, IN_QUOTES);
    } else if (at[opening - 1] == '\'') {
        add_value(e, *at == '$' ? unescaped(e->p, inside, true) : inside, true);
    } else if (*at == '`') {
        add_output(e, unescaped(e->p, inside, false), is_quoted);
    } else if (*at == '<') {
        add_output_as_file(e, inside);
    } else if (at[1] == '{') {
        add_parameter(e, inside, is_quoted);
    } else if (at[2] == '(' && text_ends(inside, ")")) {
        inside[strlen(inside) - 1] = '\0';
        add_value(e, format_text(e->p, "%lld", expand_arithmetic(e->p, inside + 1)), is_quoted);
    } else {
        add_output(e, inside, is_quoted);
    }
    return at + size;
}

static const char *add_tilde(struct expansion *e, const char *at)
{
    size_t size = strcspn(at + 1, "/:");
    struct account account = e->p->scope->files.user;

    if (size > 0 && !account_named(&e->p->scope->files, copy_bytes(e->p, at + 1, size), &account)) {
        add_char(e, '~', false);
        return at + 1;
    }
    add_value(e, size ? account.home : variable_or(e->p, "HOME", account.home), true);
    return at + 1 + size;
}

static void add_word(struct expansion *e, const char *word, enum quoting quoting)
{
    bool is_quoted = quoting >= IN_QUOTES;
    const char *escapable = quoting == IN_QUOTES ? "$`\\\n\"" : "$`\\\n";
    size_t size;

    descend(e->p);
    for (const char *at = word; *at && e->p->scope->leaving < LEAVING_LINE;) {
        if (*at == '\\' && at[1] && (!is_quoted || strchr(escapable, at[1]))) {
            add_char(e, at[1] == '\n' ? '\0' : at[1], true);
            at += 2;
        } else if (*at == '`' || text_after(at, "$(") || text_after(at, "${") ||
                   (*at == '"' && quoting != IN_DOCUMENT) ||
                   (!is_quoted && (*at == '\'' || text_after(at, "$'") || text_after(at, "<(")))) {
            at = add_enclosed(e, at, is_quoted);
        } else if (*at == '$' && (size = parameter_length(at + 1, false)) > 0) {
            add_parameter(e, copy_bytes(e->p, at + 1, size), is_quoted);
            at += 1 + size;
        } else if (*at == '~' && !is_quoted && (at == word || (!e->fields && at[-1] == ':'))) {
            at = add_tilde(e, at);
        } else if (quoting == IN_BRACES) {
            add_value(e, (char[]){*at++, '\0'}, false);
        } else {
            add_char(e, *at++, is_quoted);
        }
    }
    ascend(e->p);
}

void expand_fields(struct process *p, const char *word, struct words *fields)
{
    struct expansion e = {.p = p, .fields = fields, .field = string_new(p)};
    struct words *words = words_new(p);

    braces_expand(p, word, words);
    for (char **each = words->at; *each; each++) {
        add_word(&e, *each, UNQUOTED);
        end_field(&e);
    }
}

static char *expand_one(struct process *p, const char *word, enum quoting quoting)
{
    struct expansion e = {.p = p, .field = string_new(p)};

    add_word(&e, word, quoting);
    return e.field->bytes;
}

char *expand_pattern(struct process *p, const char *word)
{
    return expand_one(p, word, UNQUOTED);
}

char *expand_text(struct process *p, const char *word)
{
    return pattern_plain(p, expand_pattern(p, word));
}

char *expand_document(struct process *p, const char *text)
{
    return pattern_plain(p, expand_one(p, text, IN_DOCUMENT));
}

long long expand_arithmetic(struct process *p, const char *text)
{
    return arithmetic(p, pattern_plain(p, expand_one(p, text, IN_QUOTES)));
}
