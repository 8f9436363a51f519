// SPDX-License-Identifier: BSD-3-Clause
// sort and uniq, over a sandbox's lines. The order is that of bytes.
#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/table.h"

struct key {
    unsigned long fields[2], chars[2]; // of its start and its end, from 1; 0 is the line's end
    const char *letters;
};

struct sorting {
    struct process *p;
    struct key *keys;
    size_t count;
    struct string *texts[2];
};

static bool key_parse(struct process *p, const char *text, struct key *key)
{
    struct string *letters = string_new(p);
    char *at = (char *)text;

    for (int end = 0; end < 2 && (!end || *at == ','); end++) {
        key->fields[end] = strtoul(at + end, &at, 10);
        key->chars[end] = *at == '.' ? strtoul(at + 1, &at, 10) : 0;
        string_add(letters, at, strspn(at, "bfghnrV"));
        at += strspn(at, "bfghnrV");
    }
    key->letters = letters->size ? letters->bytes : p->options->order;
    return !*at && key->fields[0] > 0;
}

// Where a field ends.
static const char *field_end(const char *at, unsigned long field, const char *separator)
{
    for (unsigned long i = 0; i < field && *at; i++) {
        at += separator ? i > 0 : strspn(at, " \t");
        at += strcspn(at, separator ? separator : " \t");
    }
    return at;
}

static const char *field_start(const char *line, const struct key *key, int end,
                               const char *separator)
{
    const char *at = field_end(line, key->fields[end] - 1, separator);

    at += separator && *at && key->fields[end] > 1;
    at += strchr(key->letters, 'b') ? strspn(at, " \t") : 0;
    return at + strnlen(at, key->chars[end] - (!end && key->chars[end]));
}

static const char *key_text(struct string *text, const char *line, const struct key *key,
                            const char *separator)
{
    const char *start = field_start(line, key, 0, separator);
    const char *end = !key->fields[1] ? strchr(line, '\0')
                      : key->chars[1] ? field_start(line, key, 1, separator)
                                      : field_end(line, key->fields[1], separator);

    string_cut(text, 0);
    string_add(text, start, end > start ? (size_t)(end - start) : 0);
    return text->bytes;
}

static double key_number(char *text, const char *letters)
{
    static const char units[] = "KMGTP";
    char *end = text + strspn(text, " \t");
    const char *unit;

    end += strspn(end, strchr(letters, 'g') ? "-+.0123456789eE" : "-.0123456789");
    unit = *end && strchr(letters, 'h') ? strchr(units, toupper((uint8_t)*end)) : NULL;
    *end = '\0';
    return ldexp(strtod(text, NULL), unit ? 10 * (int)(unit - units + 1) : 0);
}

static int compare_keys(struct sorting *sorting, const char *a, const char *b)
{
    int order = 0;

    for (const struct key *key = sorting->keys; key < sorting->keys + sorting->count && !order;
         key++) {
        const char *x = key_text(sorting->texts[0], a, key, option(sorting->p, 't'));
        const char *y = key_text(sorting->texts[1], b, key, option(sorting->p, 't'));

        spend(sorting->p->shell, (strlen(a) + strlen(b)) / BYTES_A_STEP);
        if (strpbrk(key->letters, "ghn")) {
            double first = key_number(sorting->texts[0]->bytes, key->letters);
            double second = key_number(sorting->texts[1]->bytes, key->letters);

            order = (first > second) - (first < second);
        } else {
            order = (strchr(key->letters, 'V')   ? strverscmp
                     : strchr(key->letters, 'f') ? strcasecmp
                                                 : strcmp)(x, y);
        }
        order = strchr(key->letters, 'r') ? -order : order;
    }
    return order;
}

static int compare(const char *a, const char *b, void *context)
{
    struct sorting *sorting = context;
    int order = compare_keys(sorting, a, b);

    if (order || option(sorting->p, 'u') || option(sorting->p, 's'))
        return order;
    return option(sorting->p, 'r') ? strcmp(b, a) : strcmp(a, b);
}

static int run_sort(struct process *p)
{
    const char *order = p->options->order;
    struct sorting sorting = {p,
                              scratch(p->shell, (strlen(order) + 1) * sizeof(struct key)),
                              0,
                              {string_new(p), string_new(p)}};
    struct words *lines = words_new(p);

    for (size_t i = 0; order[i]; i++)
        if (order[i] == 'k' && !key_parse(p, p->options->values[i], &sorting.keys[sorting.count++]))
            return 1 + complain(p, "invalid field specification '%s'", p->options->values[i]);
    if (option(p, 't') && strlen(option(p, 't')) != 1)
        return 1 + complain(p, "multi-character tab '%s'", option(p, 't'));
    if (sorting.count == 0)
        key_parse(p, "1", &sorting.keys[sorting.count++]);
    for (char **path = operands_or(p, "-"); *path; path++) {
        struct open_file *file = open_path(p, text_is(*path, "-") ? "/dev/stdin" : *path, O_RDONLY);
        struct string *text;

        if (!file)
            return 1 + failed(p, errno, "cannot read: %s", *path);
        text = read_all(p, file);
        for (char *rest = chomp(text) || text->size ? text->bytes : NULL; rest;)
            words_add(lines, strsep(&rest, "\n"));
    }
    words_sort(lines, compare, &sorting);
    if (option(p, 'o') && !(p->fd[1] = open_path(p, option(p, 'o'), O_WRONLY | O_CREAT | O_TRUNC)))
        return 1 + failed(p, errno, "open failed: %s", option(p, 'o'));
    for (size_t i = 0; i < lines->count; i++)
        if (!option(p, 'u') || i == 0 ||
            compare_keys(&sorting, lines->at[i - 1], lines->at[i]) != 0)
            put_line(p, lines->at[i]);
    return 0;
}

static int run_uniq(struct process *p)
{
    struct open_file *file = open_input(p, *operands_or(p, "-"));
    struct string *line = string_new(p), *last = string_new(p);
    size_t count = 0;

    if (p->count > 1 && !(p->fd[1] = open_path(p, p->args[1], O_WRONLY | O_CREAT | O_TRUNC)))
        return failed(p, errno, "%s", p->args[1]);
    for (bool has_line = true; has_line; count++) {
        has_line = read_line(p, file, line, '\n');
        chomp(line);
        if (has_line && count > 0 &&
            (option(p, 'i') ? strcasecmp : strcmp)(line->bytes, last->bytes) == 0)
            continue;
        if (count > 0 && !option(p, count > 1 ? 'u' : 'd')) {
            if (option(p, 'c'))
                print(p, "%7zu ", count);
            put_line(p, last->bytes);
        }
        string_cut(last, 0);
        string_add(last, line->bytes, line->size);
        count = 0;
    }
    return p->status;
}

const struct command sort_commands[] = {
    PROGRAM("sort", run_sort, "bfghk:no:rst:uV",
            "reverse=r numeric-sort=n unique=u key=k:", .usage_status = 2),
    PROGRAM("uniq", run_uniq, "cdiu", "count=c"),
    {0},
};
