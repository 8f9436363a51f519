// SPDX-License-Identifier: BSD-3-Clause
// The builtins that set and show a sandbox's variables and the shell's settings.
#include "honeynet/shell/commands/variables.h"

#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/table.h"
#include "honeynet/shell/language/arithmetic.h"

enum {
    STATUS_TIMED_OUT = 142,
};

static bool is_name(struct process *p, const char *name)
{
    return (*name && !name[name_length(name)]) ||
           !complain(p, "`%s': not a valid identifier", name);
}

static void show_variables(struct process *p, char **names, bool only_exported)
{
    for (; *names; names++) {
        const struct variable *variable = variable_find(p, *names);

        if (!variable)
            complain(p, "%s: not found", *names);
        else if (variable->is_exported || !only_exported)
            print(p, "declare -%c %s=\"%s\"\n", variable->is_exported ? 'x' : '-', *names,
                  variable_or(p, *names, ""));
    }
}

static int run_declare(struct process *p)
{
    bool exports = text_is(p->name, "export") || option(p, 'x');
    bool seals = text_is(p->name, "readonly") || option(p, 'r');
    bool is_local = text_among(p->name, "local declare typeset") && !option(p, 'g');

    if (text_is(p->name, "local") && p->scope->calls == 0)
        return complain(p, "can only be used in a function");
    if (p->count == 0 || option(p, 'p'))
        show_variables(p, p->count ? p->args : variable_names(p, "")->at, exports);
    for (char **word = p->args; *word && !option(p, 'p'); word++) {
        char *value = copy_text(p, *word), *name = strsep(&value, "=");
        struct variable *variable = variable_find(p, name);

        if (!is_name(p, name))
            continue;
        if (value || !variable || (is_local && variable->level != p->scope->level))
            variable = variable_set_all(p, name, (char *[]){value, NULL}, is_local);
        if (!variable) {
            complain(p, "%s: readonly variable", name);
            continue;
        }
        variable->is_exported = (variable->is_exported || exports) && !option(p, 'n');
        variable->is_readonly |= seals;
    }
    return p->status;
}

static int run_unset(struct process *p)
{
    for (char **name = p->args; *name; name++) {
        const struct variable *variable = variable_find(p, *name);

        if (!is_name(p, *name))
            continue;
        if (variable && variable->is_readonly)
            complain(p, "%s: cannot unset: readonly variable", *name);
        else
            variable_unset(p, option(p, 'f') || !variable ? format_text(p, "function %s", *name)
                                                          : *name);
    }
    return p->status;
}

bool setting_change(struct process *p, char letter, const char *name, bool is_on)
{
    struct scope *scope = p->scope;
    const struct {
        char letter;
        const char *name;
        bool *value;
    } settings[] = {
        {'e', "errexit", &scope->exits_on_error},
        {'u', "nounset", &scope->refuses_unset},
        {'x', "xtrace", &scope->traces},
        {'f', "noglob", &scope->never_globs},
        {'a', "allexport", &scope->exports_all},
        {0, "pipefail", &scope->fails_pipes},
        {0, "nullglob", &scope->drops_globs},
        {0, "dotglob", &scope->globs_dots},
        {'E', "errtrace", NULL},
        {0, "history", NULL},
        {'H', "histexpand", NULL},
        {0, "histappend", NULL},
    };

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (name ? !text_is(name, settings[i].name) : letter != settings[i].letter)
            continue;
        if (settings[i].value)
            *settings[i].value = is_on;
        return true;
    }
    return !(name ? complain(p, "%s: invalid option name", name)
                  : complain(p, "-%c: invalid option", letter));
}

static int run_set(struct process *p)
{
    char **word = p->args;

    if (!*word)
        for (char **name = variable_names(p, "")->at; *name; name++)
            print(p, "%s=%s\n", *name, quote_text(p, variable_or(p, *name, "")));
    for (; *word && (**word == '-' || **word == '+') && !text_is(*word, "--"); word++)
        for (const char *first = *word, *letter = first + 1; *letter; letter++)
            if (!setting_change(p, *letter, *letter == 'o' && word[1] ? *++word : NULL,
                                *first == '-'))
                return 2;
    if (*word)
        variable_set_all(p, "@", word + text_is(*word, "--"), false);
    return 0;
}

static int run_shopt(struct process *p)
{
    for (char **name = p->args; *name && *p->options->order; name++)
        setting_change(p, 0, *name, option(p, 's'));
    return p->status;
}

static int run_shift(struct process *p)
{
    struct words *arguments = variable_values(p, "@");
    uint64_t count = 1;

    if ((p->count > 0 && !count_parse(p, p->args[0], "number", &count)) || count > arguments->count)
        return 1;
    variable_set_all(p, "@", arguments->at + count, false);
    return 0;
}

static int run_let(struct process *p)
{
    long long value = 0;

    for (char **word = p->args; *word; word++)
        value = arithmetic(p, *word);
    return value == 0;
}

// Cuts the next field from a line. The last takes all that is left.
static char *next_field(struct process *p, const char **at, const char *separators, bool is_last)
{
    struct string *field = string_new(p), *blanks = string_new(p);
    size_t size = 0;

    for (const char *blank = " \t\n"; *blank; blank++)
        string_add(blanks, blank, strchr(separators, *blank) != NULL);
    spend(p->shell, strlen(*at) * (1 + strlen(separators) / 16) / BYTES_A_STEP);
    for (*at += strspn(*at, blanks->bytes); **at && (is_last || !strchr(separators, **at)); ++*at) {
        bool is_escaped = **at == '\\' && !option(p, 'r') && (*at)[1];

        string_char(field, *(*at += is_escaped));
        size = is_escaped || !strchr(blanks->bytes, **at) ? field->size : size;
    }
    *at += strspn(*at, blanks->bytes);
    *at += **at && strchr(separators, **at);
    string_cut(field, size);
    return field->bytes;
}

static int run_read(struct process *p)
{
    struct open_file *file =
        option(p, 'u') ? open_path(p, format_text(p, "/dev/fd/%s", option(p, 'u')), O_RDONLY)
                       : p->fd[0];
    int delimiter = option(p, 'd') ? (uint8_t)*option(p, 'd') : '\n';
    const char *separators = p->count || option(p, 'a') ? variable_or(p, "IFS", " \t\n") : "", *at;
    struct string *line = string_new(p);
    struct words *fields = words_new(p);
    uint64_t most = UINT32_MAX;
    bool is_whole = false;

    if (option(p, 'n') && !count_parse(p, option(p, 'n'), "number", &most))
        return 1;
    if (option(p, 'p') && is_terminal(p, 0))
        print_stderr(p, "%s", option(p, 'p'));
    // As with `sleep`, the time is up at once.
    if (option(p, 't') && file && file->kind == OPEN_CLIENT && file->at == file->size &&
        evbuffer_get_length(p->shell->in) == 0 && !p->shell->input_ended)
        return STATUS_TIMED_OUT;
    while (!is_whole && read_some(p, file, line, most - line->size, delimiter)) {
        is_whole = (uint8_t)line->bytes[line->size - 1] == delimiter;
        string_cut(line, line->size - is_whole);
        if (is_whole && !option(p, 'r') && text_ends(line->bytes, "\\")) {
            string_cut(line, strlen(line->bytes) - 1);
            is_whole = false;
        }
    }
    for (at = line->bytes; option(p, 'a') && *at;)
        words_add(fields, next_field(p, &at, separators, false));
    if (option(p, 'a') && is_name(p, option(p, 'a')))
        variable_set_all(p, option(p, 'a'), fields->at, false);
    for (char **name = operands_or(p, "REPLY"); *name && is_name(p, *name); name++)
        variable_set(p, *name, next_field(p, &at, separators, !name[1]));
    return p->status || !(is_whole || line->size == most);
}

static int run_mapfile(struct process *p)
{
    const char *name = *operands_or(p, "MAPFILE");
    struct string *line = string_new(p);
    struct words *lines = words_new(p);

    while (read_line(p, p->fd[0], line, '\n')) {
        if (option(p, 't'))
            chomp(line);
        words_add(lines, copy_text(p, line->bytes));
    }
    return !is_name(p, name) || !variable_set_all(p, name, lines->at, false);
}

static int run_getopts(struct process *p)
{
    struct words *arguments = variable_values(p, "@");
    const char *letters = p->args[0], *word = "", *known;
    size_t *at = &p->scope->option_at;
    char letter[2] = "?";
    uint64_t index = 1;

    number_parse(variable_get(p, "OPTIND"), INT32_MAX, &index);
    if (!is_name(p, p->args[1]))
        return 1;
    if (index >= 1 && index <= arguments->count)
        word = arguments->at[index - 1];
    *at = *at + 1 < strlen(word) ? *at + 1 : 1;
    if (*word != '-' || !word[1] || text_is(word, "--")) {
        index += text_is(word, "--");
        *at = 0;
        p->status = 1;
    } else {
        known = word[*at] != ':' ? strchr(letters, word[*at]) : NULL;
        if (known && known[1] == ':' && (word[*at + 1] || index < arguments->count))
            variable_set(p, "OPTARG", word[*at + 1] ? word + *at + 1 : arguments->at[index++]);
        else if (known && known[1] == ':')
            known = NULL;
        if (known)
            *letter = *known;
        else if (*letters != ':')
            print_stderr(p, "%s: illegal option -- %c\n", variable_or(p, "0", "bash"), word[*at]);
        if (!word[*at + 1] || (known && known[1] == ':')) {
            index++;
            *at = 0;
        }
    }
    variable_set(p, "OPTIND", format_text(p, "%u", (unsigned)index));
    variable_set(p, p->args[1], letter);
    return p->status;
}

const struct command variable_commands[] = {
    BUILTIN("export", run_declare, "+np"),
    BUILTIN("local", run_declare, "+arx"),
    BUILTIN("declare", run_declare, "+agprx"),
    BUILTIN("typeset", run_declare, "+agprx"),
    BUILTIN("readonly", run_declare, "+a"),
    BUILTIN("unset", run_unset, "+fv"),
    BUILTIN("set", run_set),
    BUILTIN("shopt", run_shopt, "+su"),
    BUILTIN("shift", run_shift),
    BUILTIN("let", run_let),
    BUILTIN("read", run_read, "+rsa:d:n:p:t:u:"),
    BUILTIN("mapfile", run_mapfile, "+t"),
    BUILTIN("readarray", run_mapfile, "+t"),
    BUILTIN("getopts", run_getopts, .least = 2),
    {0},
};
