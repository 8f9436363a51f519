// SPDX-License-Identifier: BSD-3-Clause
// cmp and diff, for two of a sandbox's files.
#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/table.h"

enum {
    CONTEXT = 3,
};

// A line that is in both files (' '), only the first ('-') or only the second ('+').
struct edit {
    char sign;
    size_t before[2]; // the lines of each file that come before it
};

struct comparison {
    struct process *p;
    struct words *lines[2]; // with their newlines
    struct edit *edits;     // and one more, for the end
    size_t count;
};

static bool read_both(struct process *p, struct string *texts[2])
{
    for (int i = 0; i < 2; i++)
        texts[i] = read_all(p, open_input(p, p->args[i]));
    return !p->status;
}

static bool are_equal(struct string *texts[2])
{
    return texts[0]->size == texts[1]->size &&
           memcmp(texts[0]->bytes, texts[1]->bytes, texts[0]->size) == 0;
}

static int run_cmp(struct process *p)
{
    struct string *texts[2];
    size_t at = 0, line = 1;

    if (!read_both(p, texts))
        return 2;
    if (are_equal(texts) || option(p, 's'))
        return !are_equal(texts);
    for (; at < texts[0]->size && at < texts[1]->size && texts[0]->bytes[at] == texts[1]->bytes[at];
         at++)
        line += texts[0]->bytes[at] == '\n';
    if (at == texts[0]->size || at == texts[1]->size)
        return complain(p, "EOF on %s after byte %zu, line %zu", p->args[at == texts[1]->size], at,
                        line - 1);
    print(p, "%s %s differ: byte %zu, line %zu\n", p->args[0], p->args[1], at + 1, line);
    return 1;
}

// By the table of longest common subsequences, of what lies between the files' equal ends.
static void find_edits(struct comparison *c)
{
    char **a = c->lines[0]->at, **b = c->lines[1]->at;
    size_t start = 0, rows = c->lines[0]->count, columns = c->lines[1]->count, x = 0, y = 0, width;
    uint32_t *common;

    c->edits = scratch(c->p->shell, (rows + columns + 1) * sizeof(*c->edits));
    while (start < rows && start < columns && text_is(a[start], b[start]))
        start++;
    for (; rows > start && columns > start && text_is(a[rows - 1], b[columns - 1]); columns--)
        rows--;
    width = columns - start + 1;
    common = scratch(c->p->shell, (rows - start + 1) * width * sizeof(*common));
#define COMMON(x, y) common[((x)-start) * width + (y)-start]
    for (size_t i = rows; i-- > start;) {
        spend(c->p->shell, width * (16 + strlen(a[i])) / BYTES_A_STEP);
        for (size_t j = columns; j-- > start;)
            COMMON(i, j) = text_is(a[i], b[j])                   ? COMMON(i + 1, j + 1) + 1
                           : COMMON(i + 1, j) > COMMON(i, j + 1) ? COMMON(i + 1, j)
                                                                 : COMMON(i, j + 1);
    }
    for (; a[x] || b[y]; c->count++) {
        bool is_same = x < start || (x >= rows && y >= columns) ||
                       (x < rows && y < columns && text_is(a[x], b[y]));
        char sign = is_same                                                              ? ' '
                    : y >= columns || (x < rows && COMMON(x + 1, y) >= COMMON(x, y + 1)) ? '-'
                                                                                         : '+';

        c->edits[c->count] = (struct edit){sign, {x, y}};
        x += sign != '+';
        y += sign != '-';
    }
    c->edits[c->count] = (struct edit){' ', {x, y}};
}

static const char *range_text(struct comparison *c, size_t first, size_t end, int side)
{
    size_t before = c->edits[first].before[side], count = c->edits[end].before[side] - before;

    if (count == 1 || (count == 0 && !option(c->p, 'u')))
        return format_text(c->p, "%zu", before + count);
    return format_text(c->p, "%zu,%zu", before + (count > 0),
                       option(c->p, 'u') ? count : before + count);
}

static void print_hunk(struct comparison *c, size_t first, size_t end)
{
    struct process *p = c->p;
    const char *old = range_text(c, first, end, 0), *new = range_text(c, first, end, 1);

    if (option(p, 'u'))
        print(p, "@@ -%s +%s @@\n", old, new);
    else
        print(p, "%s%c%s\n", old,
              c->edits[first].sign == '+'     ? 'a'
              : c->edits[end - 1].sign == '-' ? 'd'
                                              : 'c',
              new);
    for (const struct edit *edit = c->edits + first; edit < c->edits + end; edit++) {
        int side = edit->sign == '+';
        const char *line = c->lines[side]->at[edit->before[side]];

        if (option(p, 'u'))
            put(p, &edit->sign, 1);
        else
            put_text(p, !side                                             ? "< "
                        : edit > c->edits + first && edit[-1].sign == '-' ? "---\n> "
                                                                          : "> ");
        print(p, "%s%s", line, text_ends(line, "\n") ? "" : "\n\\ No newline at end of file\n");
    }
}

static int run_diff(struct process *p)
{
    struct comparison c = {.p = p};
    size_t context = option(p, 'u') ? CONTEXT : 0;
    struct string *texts[2], *line = string_new(p);
    struct file_info info;

    if (!read_both(p, texts) || are_equal(texts))
        return 2 * p->status;
    if (option(p, 'q') || strlen(texts[0]->bytes) < texts[0]->size ||
        strlen(texts[1]->bytes) < texts[1]->size) {
        print(p, "%s %s and %s differ\n", option(p, 'q') ? "Files" : "Binary files", p->args[0],
              p->args[1]);
        return 1;
    }
    for (int i = 0; i < 2; i++) {
        c.lines[i] = words_new(p);
        for (struct open_file *file = open_text(p, texts[i]->bytes, texts[i]->size);
             read_line(p, file, line, '\n');)
            words_add(c.lines[i], copy_text(p, line->bytes));
        if (option(p, 'u'))
            print(p, "%s %s\t%s\n", i ? "+++" : "---", p->args[i],
                  time_format(p, files_stat(FILES(p), p->args[i], &info) ? time(NULL) : info.time,
                              "%F %T.000000000 +0000"));
    }
    find_edits(&c);
    for (size_t first = 0, last; first < c.count; first = last + 1) {
        if (c.edits[last = first].sign == ' ')
            continue;
        for (size_t i = first; i < c.count && i <= last + 2 * context + 1; i++)
            last = c.edits[i].sign != ' ' ? i : last;
        print_hunk(&c, first - size_min(first, context), size_min(last + 1 + context, c.count));
    }
    return 1;
}

const struct command diff_commands[] = {
    PROGRAM("cmp", run_cmp, "s", NULL, 2, 2),
    PROGRAM("diff", run_diff, "qu", "brief=q", 2, 2),
    {0},
};
