// SPDX-License-Identifier: BSD-3-Clause
// grep, with a sandbox's patterns.
#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/table.h"
#include "honeynet/shell/language/regex.h"

struct grep {
    struct process *p;
    struct regex **regexes;
    size_t count;
    uint64_t before, after, most;
    bool shows_names, has_matched, has_printed;
    const char *name; // of the file
};

// The expression whose match comes first, or NULL.
static struct regex *first_match(struct grep *grep, const struct string *line, size_t from)
{
    struct regex *first = NULL;

    for (size_t i = 0; i < grep->count; i++)
        if (regex_find(grep->regexes[i], line->bytes, line->size, from) &&
            (!first || regex_start(grep->regexes[i], 0) < regex_start(first, 0)))
            first = grep->regexes[i];
    return first;
}

static void print_line(struct grep *grep, uint64_t number, char sign, const char *bytes,
                       size_t size)
{
    if (grep->shows_names)
        print(grep->p, "%s%c", grep->name, sign);
    if (option(grep->p, 'n'))
        print(grep->p, "%llu%c", (unsigned long long)number, sign);
    put(grep->p, bytes, size);
    put(grep->p, "\n", 1);
    grep->has_printed = true;
}

static void print_parts(struct grep *grep, uint64_t number, const struct string *line)
{
    size_t from = 0;

    for (struct regex *regex; (regex = first_match(grep, line, from));) {
        size_t start = regex_start(regex, 0), end = regex_end(regex, 0);

        if (end > start)
            print_line(grep, number, ':', line->bytes + start, end - start);
        from = end + (end <= from || end == start);
    }
}

// `held` has the `count` lines that have not been printed since the last that was, or the start.
static void print_match(struct grep *grep, uint64_t number, const struct string *line,
                        struct string *held, uint64_t count)
{
    uint64_t shown = size_min(count, grep->before);
    char *at = held->bytes + held->size;

    if ((grep->before || grep->after) && grep->has_printed &&
        (count > shown || count + 1 == number))
        put_line(grep->p, "--");
    for (uint64_t i = 0; i < shown; i++) {
        char *newline = memrchr(held->bytes, '\n', (size_t)(at - 1 - held->bytes));

        at = newline ? newline + 1 : held->bytes;
    }
    for (; shown > 0; shown--) {
        char *end = rawmemchr(at, '\n');

        print_line(grep, number - shown, '-', at, (size_t)(end - at));
        at = end + 1;
    }
    string_cut(held, 0);
    if (option(grep->p, 'o'))
        print_parts(grep, number, line);
    else
        print_line(grep, number, ':', line->bytes, line->size);
}

static void search(struct grep *grep, struct open_file *file)
{
    struct process *p = grep->p;
    struct string *line = string_new(p), *held = string_new(p);
    bool needs_one = option(p, 'q') || option(p, 'l') || option(p, 'L'), is_binary = false;
    uint64_t matches = 0, unprinted = 0, owed = 0;

    for (uint64_t number = 1; (matches < grep->most || owed > 0) && read_line(p, file, line, '\n');
         number++) {
        chomp(line);
        if ((is_binary |= !option(p, 'a') && strlen(line->bytes) < line->size) && option(p, 'I'))
            break;
        if (matches < grep->most && !first_match(grep, line, 0) == !!option(p, 'v')) {
            matches++;
            if (needs_one || (is_binary && !option(p, 'c')))
                break;
            if (!option(p, 'c'))
                print_match(grep, number, line, held, unprinted);
            owed = option(p, 'c') ? 0 : grep->after;
            unprinted = 0;
        } else if (owed > 0) {
            print_line(grep, number, '-', line->bytes, line->size);
            owed--;
        } else if (unprinted++, grep->before) {
            string_add(held, line->bytes, line->size);
            string_char(held, '\n');
        }
    }
    grep->has_matched |= matches > 0;
    if (!option(p, 'q') && option(p, matches ? 'l' : 'L'))
        put_line(p, grep->name);
    else if (!needs_one && option(p, 'c'))
        print(p, "%s%s%llu\n", grep->shows_names ? grep->name : "", grep->shows_names ? ":" : "",
              (unsigned long long)matches);
    else if (!needs_one && is_binary && matches)
        print_stderr(p, "grep: %s: binary file matches\n", grep->name);
}

// Whether any of the patterns given to an option fits the file's name.
static bool is_named(struct process *p, char letter, const char *path)
{
    for (size_t i = 0; p->options->order[i]; i++)
        if (p->options->order[i] == letter &&
            glob_matches(p, p->options->values[i], base_name(p, path), 0))
            return true;
    return false;
}

static bool visit(struct walk *walk, const char *path, const struct file_info *info)
{
    struct grep *grep = walk->context;
    struct process *p = walk->p;
    struct open_file *file;

    if (S_ISDIR(info->mode) && (option(p, 'r') || option(p, 'R'))) {
        grep->shows_names = !option(p, 'h');
        return walk->depth == 0 || !is_named(p, '3', path);
    }
    if ((walk->depth > 0 && !S_ISREG(info->mode)) || is_named(p, '2', path) ||
        (option(p, '1') && !is_named(p, '1', path)))
        return false;
    grep->name =
        text_is(path, "-") ? "(standard input)" : path + (p->count == 0 && walk->depth > 0 ? 2 : 0);
    if ((file = open_input(p, path)))
        search(grep, file);
    return false;
}

static bool compile(struct grep *grep)
{
    struct process *p = grep->p;
    struct words *patterns = words_new(p);
    unsigned flags = (option(p, 'E') || *p->name == 'e' ? REGEX_EXTENDED : 0) |
                     (option(p, 'F') || *p->name == 'f' ? REGEX_FIXED : 0) |
                     (option(p, 'P') ? REGEX_PERL : 0) | (option(p, 'i') ? REGEX_ANY_CASE : 0) |
                     (option(p, 'w') ? REGEX_WORD : 0) | (option(p, 'x') ? REGEX_LINE : 0);

    for (size_t i = 0; p->options->order[i]; i++) {
        struct string *text =
            p->options->order[i] == 'f' ? read_all(p, open_input(p, p->options->values[i])) : NULL;

        if (text ? chomp(text) || text->size > 0 : p->options->order[i] == 'e')
            words_add_all(patterns,
                          words_split(p, text ? text->bytes : p->options->values[i], "\n")->at);
    }
    if (!option(p, 'e') && !option(p, 'f')) {
        if (p->count-- == 0) {
            print_stderr(p,
                         "Usage: grep [OPTION]... PATTERNS [FILE]...\nTry 'grep --help' for more "
                         "information.\n");
            return false;
        }
        patterns = words_split(p, *p->args++, "\n");
    }
    grep->regexes = scratch(p->shell, patterns->count * sizeof(*grep->regexes));
    for (; grep->count < patterns->count && !p->status; grep->count++)
        grep->regexes[grep->count] = regex_new(p, patterns->at[grep->count], flags);
    return !p->status;
}

static bool read_count(struct process *p, char letter, char other, uint64_t *count)
{
    const char *text = option(p, letter) ? option(p, letter) : option(p, other);

    return !text || count_parse(p, text, "context length argument", count);
}

static int run_grep(struct process *p)
{
    struct grep grep = {.p = p, .most = UINT64_MAX};
    struct walk walk = {p, visit, .context = &grep, .follows = true};
    bool recurses = option(p, 'r') || option(p, 'R');
    struct file_info info;

    if (!compile(&grep) || !read_count(p, 'A', 'C', &grep.after) ||
        !read_count(p, 'B', 'C', &grep.before) || !read_count(p, 'm', 'm', &grep.most))
        return 2;
    if (option(p, 's'))
        p->fd[2] = NULL;
    grep.shows_names = option(p, 'H') || (p->count > 1 && !option(p, 'h'));
    for (char **path = operands_or(p, recurses ? "." : "-");
         *path && !(grep.has_matched && option(p, 'q')); path++) {
        uint64_t mark = scratch_mark(p->shell);

        if (files_stat(FILES(p), *path, &info) == 0)
            walk_from(&walk, *path);
        else // it may still be such as /dev/stdin
            visit(&walk, *path, &info);
        scratch_release(p->shell, mark);
    }
    return p->status && !(grep.has_matched && option(p, 'q')) ? 2 : !grep.has_matched;
}

#define GREP_OPTIONS                                                                      \
    "A:B:C:EFHILPRace:f:hilm:noqrsvwx",                                                   \
        "include=1: exclude=2: exclude-dir=3: color=4:: line-buffered=4 ignore-case=i "   \
        "recursive=r "                                                                    \
        "invert-match=v count=c line-number=n only-matching=o quiet=q extended-regexp=E " \
        "fixed-strings=F files-with-matches=l max-count=m: regexp=e:",                    \
        .usage_status = 2

const struct command grep_commands[] = {
    PROGRAM("grep", run_grep, GREP_OPTIONS),
    PROGRAM("egrep", run_grep, GREP_OPTIONS),
    PROGRAM("fgrep", run_grep, GREP_OPTIONS),
    {0},
};
