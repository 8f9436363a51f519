// SPDX-License-Identifier: BSD-3-Clause
// The commands that pass on or count the lines of a sandbox's files: cat, head, tail, wc and more.
#include <ctype.h>

#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/table.h"

// What a filter allocates is freed after each file.
static int for_each_input(struct process *p,
                          void (*filter)(struct process *p, struct open_file *file, void *context),
                          void *context)
{
    for (char **path = operands_or(p, "-"); *path; path++) {
        uint64_t mark = scratch_mark(p->shell);
        struct open_file *file = open_input(p, *path);

        if (file)
            filter(p, file, context);
        scratch_release(p->shell, mark);
    }
    return p->status;
}

static void put_visibly(struct process *p, const struct string *line)
{
    struct string *out = string_new(p);

    for (size_t i = 0; i < line->size; i++) {
        uint8_t c = (uint8_t)line->bytes[i];
        bool is_plain = c == '\n' || (c == '\t' && !option(p, 'A'));

        string_text(out, c == '\n' && option(p, 'A') ? "$" : c >= 128 ? "M-" : "");
        string_text(out, !is_plain && iscntrl(c & 127) ? "^" : "");
        string_char(out, is_plain ? c : iscntrl(c & 127) ? (c & 127) ^ 64 : c & 127);
    }
    put(p, out->bytes, out->size);
}

static void cat(struct process *p, struct open_file *file, void *context)
{
    struct string *line = string_new(p);
    bool is_nl = text_is(p->name, "nl");

    if (!is_nl && !option(p, 'n') && !option(p, 'A') && !option(p, 'v'))
        copy_stream(p, file, p->fd[1]);
    else
        while (read_line(p, file, line, '\n')) {
            if (is_nl && *line->bytes == '\n' && !(option(p, 'b') && *option(p, 'b') == 'a'))
                put_text(p, "       ");
            else if (is_nl || option(p, 'n'))
                print(p, "%6zu\t", ++*(size_t *)context);
            if (option(p, 'A') || option(p, 'v'))
                put_visibly(p, line);
            else
                put(p, line->bytes, line->size);
        }
}

static int run_cat(struct process *p)
{
    return for_each_input(p, cat, &(size_t){0});
}

static void reverse(struct process *p, struct open_file *file, void *context)
{
    struct string *text = string_new(p);

    (void)context;
    if (text_is(p->name, "tac")) {
        text = read_all(p, file);
        for (char *end = text->bytes + text->size, *start; end > text->bytes; end = start) {
            start = memrchr(text->bytes, '\n', (size_t)(end - 1 - text->bytes));
            start = start ? start + 1 : text->bytes;
            put(p, start, (size_t)(end - start));
        }
        return;
    }
    while (read_line(p, file, text, '\n')) {
        size_t size = text->size - (text->bytes[text->size - 1] == '\n');

        for (size_t i = 0; i < size / 2; i++) {
            char first = text->bytes[i];

            text->bytes[i] = text->bytes[size - 1 - i];
            text->bytes[size - 1 - i] = first;
        }
        put(p, text->bytes, text->size);
    }
}

static int run_reverse(struct process *p)
{
    return for_each_input(p, reverse, NULL);
}

// Passes on, or else drops, the first lines or bytes.
static void take_first(struct process *p, struct open_file *file, uint64_t count, bool keeps)
{
    struct string *part = string_new(p);
    bool in_bytes = option(p, 'c');

    for (; count > 0 &&
           read_some(p, file, part, in_bytes ? count : CHUNK, in_bytes ? NO_DELIMITER : '\n');
         string_cut(part, 0)) {
        count -= in_bytes ? part->size : part->bytes[part->size - 1] == '\n';
        put(p, part->bytes, keeps ? part->size : 0);
    }
}

// Where the last lines or bytes begin.
static size_t start_of_last(const struct string *text, uint64_t count, bool in_bytes)
{
    size_t start = text->size;

    if (in_bytes)
        return start - size_min(start, count);
    for (; count > 0 && start > 0; count--) {
        const char *newline = memrchr(text->bytes, '\n', start - 1);

        start = newline ? (size_t)(newline + 1 - text->bytes) : 0;
    }
    return start;
}

static void take_end(struct process *p, struct open_file *file, char sign, uint64_t count)
{
    bool is_head = text_is(p->name, "head");

    if (is_head && sign != '-') {
        take_first(p, file, count, true);
    } else if (!is_head && sign == '+') {
        take_first(p, file, count - (count > 0), false);
        copy_stream(p, file, p->fd[1]);
    } else {
        struct string *text = read_all(p, file);
        size_t start = start_of_last(text, count, option(p, 'c'));

        put(p, text->bytes + (is_head ? 0 : start), is_head ? start : text->size - start);
    }
}

static int run_head(struct process *p)
{
    const char *given, *gap = "";
    uint64_t count;

    if (p->count > 0 && p->args[0][0] == '-' && isdigit((uint8_t)p->args[0][1]))
        p->args[0] = format_text(p, "-n%s", p->args[0] + 1);
    if (!options_parse(p, text_is(p->name, "head") ? "c:n:qv" : "c:n:qvfF",
                       "bytes=c: lines=n: quiet=q"))
        return 1;
    given = option(p, 'c') ? option(p, 'c') : option(p, 'n') ? option(p, 'n') : "10";
    if (!count_parse(p, given + (*given == '-' || *given == '+'),
                     option(p, 'c') ? "number of bytes" : "number of lines", &count))
        return 1;
    for (char **path = operands_or(p, "-"); *path; path++) {
        uint64_t mark = scratch_mark(p->shell);
        struct open_file *file = open_path(p, text_is(*path, "-") ? "/dev/stdin" : *path, O_RDONLY);

        if (!file) {
            failed(p, errno,
                   errno == EISDIR ? "error reading '%s'" : "cannot open '%s' for reading", *path);
            continue;
        }
        if (option(p, 'v') || (p->count > 1 && !option(p, 'q')))
            print(p, "%s==> %s <==\n", gap, *path);
        gap = "\n";
        take_end(p, file, *given, count);
        scratch_release(p->shell, mark);
    }
    return p->status;
}

static void print_counts(struct process *p, const char *letters, int width, const uint64_t *counts,
                         const char *name)
{
    const char *gap = "";

    for (int i = 0; i < 4; i++) {
        if (strchr(letters, "lwmc"[i])) {
            print(p, "%s%*llu", gap, width, (unsigned long long)counts[i == 3 ? 2 : i]);
            gap = " ";
        }
    }
    print(p, "%s%s\n", p->count ? " " : "", p->count ? name : "");
}

static int count_width(struct process *p, const char *letters)
{
    struct file_info info;
    uint64_t total = 0;
    int least = 1, digits;

    if (!letters[1] && p->count <= 1)
        return 1;
    for (char **path = operands_or(p, "-"); *path; path++) {
        const char *real = !text_is(*path, "-") ? *path : p->fd[0] ? p->fd[0]->path : NULL;

        if (!real)
            least = 7;
        else if (files_stat(FILES(p), real, &info) == 0)
            total += info.size;
    }
    digits = (int)strlen(format_text(p, "%llu", (unsigned long long)total));
    return digits > least ? digits : least;
}

static int run_wc(struct process *p)
{
    const char *letters = *p->options->order ? p->options->order : "lwc";
    int width = count_width(p, letters);
    struct string *chunk = string_new(p);
    uint64_t totals[3] = {0};

    for (char **path = operands_or(p, "-"); *path; path++) {
        uint64_t counts[3] = {0}, mark = scratch_mark(p->shell);
        struct open_file *file = open_input(p, *path);
        bool in_word = false;

        for (; read_some(p, file, chunk, CHUNK, NO_DELIMITER); string_cut(chunk, 0)) {
            for (size_t i = 0; i < chunk->size; i++) {
                counts[0] += chunk->bytes[i] == '\n';
                counts[1] += !in_word && !isspace((uint8_t)chunk->bytes[i]);
                in_word = !isspace((uint8_t)chunk->bytes[i]);
            }
            counts[2] += chunk->size;
            spend(p->shell, chunk->size / 32);
        }
        if (file)
            print_counts(p, letters, width, counts, *path);
        for (int i = 0; i < 3; i++)
            totals[i] += counts[i];
        scratch_release(p->shell, mark);
    }
    if (p->count > 1)
        print_counts(p, letters, width, totals, "total");
    return p->status;
}

static int run_tee(struct process *p)
{
    struct open_file **files = scratch(p->shell, (p->count + 1) * sizeof(*files));
    struct string *chunk = string_new(p);
    size_t count = 0;

    files[count++] = p->fd[1];
    for (char **path = p->args; *path; path++)
        if ((files[count] =
                 open_path(p, *path, O_WRONLY | O_CREAT | (option(p, 'a') ? O_APPEND : O_TRUNC))))
            count++;
        else
            failed(p, errno, "%s", *path);
    for (; read_some(p, p->fd[0], chunk, CHUNK, NO_DELIMITER); string_cut(chunk, 0))
        for (size_t i = 0; i < count; i++)
            write_to(p, files[i], chunk->bytes, chunk->size);
    return p->status;
}

static void strings(struct process *p, struct open_file *file, void *least)
{
    const struct string *text = read_all(p, file);

    for (size_t i = 0, start = 0; i <= text->size; i++) {
        if (isprint((uint8_t)text->bytes[i]) || text->bytes[i] == '\t')
            continue;
        if (i - start >= *(uint64_t *)least)
            print(p, "%.*s\n", (int)(i - start), text->bytes + start);
        spend(p->shell, i % 16 == 0);
        start = i + 1;
    }
}

static int run_strings(struct process *p)
{
    uint64_t least = 4;

    return option(p, 'n') && !count_parse(p, option(p, 'n'), "integer argument", &least)
               ? 1
               : for_each_input(p, strings, &least);
}

const struct command lines_commands[] = {
    PROGRAM("cat", run_cat, "Anuv", "number=n show-all=A"),
    PROGRAM("less", run_cat, "FRSX"),
    PROGRAM("more", run_cat, ""),
    PROGRAM("nl", run_cat, "b:"),
    PROGRAM("tac", run_reverse, ""),
    PROGRAM("rev", run_reverse, ""),
    PROGRAM("head", run_head),
    PROGRAM("tail", run_head),
    PROGRAM("wc", run_wc, "clmw", "lines=l words=w bytes=c"),
    PROGRAM("tee", run_tee, "a", "append=a"),
    PROGRAM("strings", run_strings, "an:"),
    {0},
};
