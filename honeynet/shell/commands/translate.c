// SPDX-License-Identifier: BSD-3-Clause
// The commands that change the characters and fields of a sandbox's lines: tr, cut and paste.
#include <ctype.h>
#include <stdlib.h>
#include <wctype.h>

#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/table.h"

static int next_char(const char **at, struct string *spare)
{
    if (**at != '\\' || !(*at)[1])
        return (uint8_t) * (*at)++;
    string_cut(spare, 0);
    *at = strchr("abfnrtv\\01234567", (*at)[1]) ? add_escape(spare, *at + 1, false) : *at + 2;
    return (uint8_t)(spare->size ? *spare->bytes : (*at)[-1]);
}

static struct string *character_set(struct process *p, const char *at)
{
    struct string *set = string_new(p), *spare = string_new(p);

    while (*at) {
        const char *end = text_after(at, "[:") ? memchr(at + 2, ':', strnlen(at + 2, 8)) : NULL;
        wctype_t class =
            end && end[1] == ']' ? wctype(copy_bytes(p, at + 2, (size_t)(end - at - 2))) : 0;
        int first = class ? 0 : next_char(&at, spare), last = class ? 127 : first;

        if (class) {
            at = end + 2;
        } else if (*at == '-' && at[1]) {
            at++;
            last = next_char(&at, spare);
        }
        for (int c = first; c <= last; c++)
            if (!class || iswctype((wint_t)c, class))
                string_char(set, c);
    }
    return set;
}

static int run_tr(struct process *p)
{
    struct string *from = character_set(p, p->args[0]),
                  *to = character_set(p, p->count > 1 ? p->args[1] : "");
    struct string *chunk = string_new(p), *squeezed;
    bool deletes = option(p, 'd'), squeezes[256] = {0};
    int map[256], last = -1;

    if (!deletes && to->size == 0 && !option(p, 's'))
        return bad_usage(p, "missing operand after '%s'", p->args[0]);
    if (option(p, 'c')) {
        const struct string *given = from;

        from = string_new(p);
        for (int c = 0; c < 256; c++)
            if (!memchr(given->bytes, c, given->size))
                string_char(from, c);
    }
    for (int c = 0; c < 256; c++)
        map[c] = c;
    for (size_t i = 0; i < from->size && (deletes || to->size); i++)
        map[(uint8_t)from->bytes[i]] = deletes ? -1 : (uint8_t)to->bytes[size_min(i, to->size - 1)];
    squeezed = to->size ? to : from;
    for (size_t i = 0; option(p, 's') && i < squeezed->size; i++)
        squeezes[(uint8_t)squeezed->bytes[i]] = true;
    for (; read_some(p, p->fd[0], chunk, CHUNK, NO_DELIMITER); string_cut(chunk, 0)) {
        size_t size = 0;

        for (size_t i = 0; i < chunk->size; i++) {
            int c = map[(uint8_t)chunk->bytes[i]];

            if (c >= 0 && (c != last || !squeezes[c]))
                chunk->bytes[size++] = (char)(last = c);
        }
        spend(p->shell, chunk->size / 32);
        put(p, chunk->bytes, size);
    }
    return 0;
}

struct range {
    unsigned long first, last;
};

// The list ends with a range of zeroes. NULL if it is malformed.
static struct range *ranges_parse(struct process *p, const char *text)
{
    struct words *parts = words_split(p, text, ",");
    struct range *ranges = scratch(p->shell, (parts->count + 1) * sizeof(*ranges));

    for (size_t i = 0; i < parts->count; i++) {
        char *end = parts->at[i];

        ranges[i].first = ranges[i].last = *end == '-' ? 1 : strtoul(end, &end, 10);
        if (*end == '-')
            ranges[i].last = *++end ? strtoul(end, &end, 10) : SIZE_MAX;
        if (*end || ranges[i].first == 0 || ranges[i].first > ranges[i].last)
            return NULL;
    }
    return ranges;
}

static bool is_chosen(struct process *p, const struct range *range, size_t number)
{
    for (; range->first && (number < range->first || number > range->last); range++)
        spend(p->shell, 1);
    return !range->first == !!option(p, 'C');
}

static void cut_line(struct process *p, const struct range *ranges, const struct string *line,
                     struct string *out)
{
    const char *delimiter = option(p, 'd') ? option(p, 'd') : "\t", *gap = "";
    const char *end = line->bytes + line->size;
    size_t number = 1;

    if (!option(p, 'f')) {
        for (; number <= line->size; number++)
            if (is_chosen(p, ranges, number))
                string_char(out, line->bytes[number - 1]);
    } else if (!memchr(line->bytes, *delimiter, line->size)) {
        if (option(p, 's'))
            return;
        string_add(out, line->bytes, line->size);
    } else {
        for (const char *at = line->bytes, *stop; at <= end; at = stop + 1, number++) {
            stop = memchr(at, *delimiter, (size_t)(end - at));
            stop = stop ? stop : end;
            if (is_chosen(p, ranges, number)) {
                string_text(out, gap);
                string_add(out, at, (size_t)(stop - at));
                gap = option(p, 'O') ? option(p, 'O') : delimiter;
            }
        }
    }
    string_char(out, '\n');
}

static int run_cut(struct process *p)
{
    const char *list = option(p, 'f')   ? option(p, 'f')
                       : option(p, 'c') ? option(p, 'c')
                                        : option(p, 'b');
    const struct range *ranges = list ? ranges_parse(p, list) : NULL;
    struct string *line = string_new(p), *out = string_new(p);

    if (!ranges)
        return list ? bad_usage(p, "invalid field value '%s'", list)
                    : bad_usage(p, "you must specify a list of bytes, characters, or fields");
    if (option(p, 'd') && strlen(option(p, 'd')) > 1)
        return bad_usage(p, "the delimiter must be a single character");
    for (char **path = operands_or(p, "-"); *path; path++) {
        for (struct open_file *file = open_input(p, *path); read_line(p, file, line, '\n');
             string_cut(out, 0)) {
            chomp(line);
            cut_line(p, ranges, line, out);
            put(p, out->bytes, out->size);
        }
    }
    return p->status;
}

static int run_paste(struct process *p)
{
    const struct string *gaps = character_set(p, option(p, 'd') ? option(p, 'd') : "\t");
    char **paths = operands_or(p, "-");
    size_t count = p->count ? p->count : 1;
    struct open_file **files = scratch(p->shell, count * sizeof(*files));
    struct string *line = string_new(p), *out = string_new(p);

    for (size_t i = 0; i < count; i++)
        files[i] = open_input(p, paths[i]);
    for (size_t row = 0; !p->status && (!option(p, 's') || row < count); row++) {
        bool has_any = option(p, 's');

        for (size_t i = 0; option(p, 's') || i < count; i++) {
            bool has_line = read_line(p, files[option(p, 's') ? row : i], line, '\n');

            if (!has_line && option(p, 's'))
                break;
            has_any |= has_line;
            chomp(line);
            if (i > 0 && gaps->size > 0)
                string_char(out, gaps->bytes[(i - 1) % gaps->size]);
            string_add(out, line->bytes, line->size);
        }
        if (!has_any)
            break;
        put_line(p, out->bytes);
        string_cut(out, 0);
    }
    return p->status;
}

const struct command translate_commands[] = {
    PROGRAM("tr", run_tr, "+cds", "delete=d squeeze-repeats=s complement=c", 1),
    PROGRAM("cut", run_cut, "b:c:d:f:s", "delimiter=d: fields=f: complement=C output-delimiter=O:"),
    PROGRAM("paste", run_paste, "d:s"),
    {0},
};
