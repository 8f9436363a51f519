// SPDX-License-Identifier: BSD-3-Clause
// sed. A sandbox's script is read into a list of steps, in which a block is a jump.
#include <ctype.h>
#include <stdlib.h>

#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/table.h"
#include "honeynet/shell/language/regex.h"

struct address {
    char kind; // 0 for none, 'n' for a line, '$', '/', '+' for a count, or '~' for every so many
    unsigned long line, every;
    struct regex *regex;
};

struct step {
    struct step *next, *target, *outer;
    struct address first, last;
    char letter;
    bool is_negated, is_global, prints, in_range;
    unsigned long number, range_start;
    struct regex *regex;
    const char *text, *other;
};

struct sed {
    struct process *p;
    const char *at;
    struct regex *last_regex;
    struct step *steps;

    char **paths; // those that are left
    struct open_file *file;
    struct string *space, *hold, *ahead, *spare, *appended;
    bool has_ahead, lacks_newline, owes_newline, has_replaced, has_quit;
    unsigned long line;
    int status;
};

static bool refuse(struct sed *sed, const char *why)
{
    if (!sed->p->status)
        complain(sed->p, "-e expression #1: %s", why);
    sed->at = "";
    return false;
}

static const char *take_until(struct sed *sed, char delimiter, bool is_regex)
{
    struct string *text = string_new(sed->p);

    for (const char *close = sed->at; *sed->at && (*sed->at != delimiter || sed->at < close);
         sed->at++) {
        if (is_regex && *sed->at == '[' && sed->at >= close && sed->at[1])
            close = strchrnul(sed->at + 2, ']');
        if (*sed->at == '\\' && sed->at[1] && sed->at >= close && *++sed->at != delimiter)
            string_char(text, '\\');
        string_char(text, *sed->at);
    }
    if (*sed->at)
        sed->at++;
    else
        refuse(sed, "unterminated command");
    return text->bytes;
}

static struct regex *compile(struct sed *sed, const char *pattern, bool any_case)
{
    bool is_extended = option(sed->p, 'E') || option(sed->p, 'r');

    if (*pattern)
        sed->last_regex = regex_new(
            sed->p, pattern, (is_extended ? REGEX_EXTENDED : 0) | (any_case ? REGEX_ANY_CASE : 0));
    if (!sed->last_regex)
        refuse(sed, "no previous regular expression");
    return sed->last_regex;
}

static bool take(struct sed *sed, char c)
{
    sed->at += strspn(sed->at, " \t");
    return *sed->at == c && sed->at++;
}

static unsigned long take_number(struct sed *sed)
{
    return isdigit((uint8_t)*sed->at) ? strtoul(sed->at, (char **)&sed->at, 10) : 0;
}

static struct address take_address(struct sed *sed)
{
    struct address address = {take(sed, '$')               ? '$'
                              : take(sed, '+')             ? '+'
                              : isdigit((uint8_t)*sed->at) ? 'n'
                                                           : 0,
                              .line = 0};

    address.line = take_number(sed);
    if (address.kind == 'n' && take(sed, '~')) {
        address.kind = '~';
        address.every = take_number(sed);
    } else if (!address.kind && (take(sed, '/') || (take(sed, '\\') && *sed->at && sed->at++))) {
        const char *pattern = take_until(sed, sed->at[-1], true);

        address = (struct address){'/', .regex = compile(sed, pattern, take(sed, 'I'))};
    }
    return address;
}

static void take_substitution(struct sed *sed, struct step *step)
{
    char delimiter = *sed->at ? *sed->at++ : '/';
    const char *pattern = take_until(sed, delimiter, step->letter == 's');
    bool any_case = false;

    step->text = take_until(sed, delimiter, false);
    if (step->letter == 'y') {
        step->other = pattern;
        if (strlen(pattern) != strlen(step->text))
            refuse(sed, "strings for `y' command are different lengths");
        return;
    }
    while (*sed->at && strchr("gpiI0123456789", *sed->at)) {
        step->is_global |= *sed->at == 'g';
        step->prints |= *sed->at == 'p';
        any_case |= tolower((uint8_t)*sed->at) == 'i';
        if (isdigit((uint8_t)*sed->at))
            step->number = take_number(sed);
        else
            sed->at++;
    }
    step->regex = compile(sed, pattern, any_case);
}

// The text of a, i or c.
static const char *take_text(struct sed *sed)
{
    struct string *text = string_new(sed->p);

    if (take(sed, '\\'))
        sed->at += *sed->at == '\n';
    for (; *sed->at && *sed->at != '\n'; sed->at++) {
        bool is_escape = *sed->at == '\\' && sed->at[1];

        sed->at += is_escape;
        string_char(text, is_escape && *sed->at == 'n'   ? '\n'
                          : is_escape && *sed->at == 't' ? '\t'
                                                         : *sed->at);
    }
    string_char(text, '\n');
    return text->bytes;
}

static void take_step(struct sed *sed, struct step *step)
{
    step->first = take_address(sed);
    if (take(sed, ','))
        step->last = take_address(sed);
    step->in_range = step->first.kind == 'n' && step->first.line == 0;
    step->is_negated = take(sed, '!');
    take(sed, ' ');
    if (!(step->letter = *sed->at) || !strchr("{}=abcdDgGhHinNpPqQstxy:#", *sed->at++)) {
        refuse(sed, step->letter ? format_text(sed->p, "unknown command: `%c'", step->letter)
                                 : "missing command");
    } else if (strchr("sy", step->letter)) {
        take_substitution(sed, step);
    } else if (strchr("aic#", step->letter)) {
        step->text = take_text(sed);
    } else if (take(sed, ' '), strchr("bt:", step->letter)) {
        step->text = copy_bytes(sed->p, sed->at, strcspn(sed->at, "; \n}"));
        sed->at += strlen(step->text);
    } else {
        step->number = take_number(sed);
    }
    if (take(sed, ' '), step->letter != '{' && !strchr(";\n}#", *sed->at))
        refuse(sed,
               step->letter == 's' ? "unknown option to `s'" : "extra characters after command");
}

static bool parse(struct sed *sed)
{
    struct step **last = &sed->steps, *open = NULL;

    for (; *(sed->at += strspn(sed->at, "; \t\n")); last = &(*last)->next) {
        take_step(sed, *last = scratch(sed->p->shell, sizeof(**last)));
        if ((*last)->letter == '{') {
            (*last)->outer = open;
            open = *last;
        } else if ((*last)->letter == '}') {
            if (!open)
                return refuse(sed, "unexpected `}'");
            open->target = *last;
            open = open->outer;
        }
    }
    for (struct step *step = sed->steps; step && !sed->p->status; step = step->next) {
        if ((step->letter != 'b' && step->letter != 't') || !*step->text)
            continue;
        for (step->target = sed->steps;
             step->target &&
             !(step->target->letter == ':' && text_is(step->target->text, step->text));) {
            spend(sed->p->shell, 1);
            step->target = step->target->next;
        }
        if (!step->target)
            refuse(sed, "can't find label for jump");
    }
    return open ? refuse(sed, "unmatched `{'") : !sed->p->status;
}

// Reads one line ahead, since $ must know the last.
static bool has_more(struct sed *sed)
{
    while (!sed->has_ahead && !(sed->has_ahead = read_line(sed->p, sed->file, sed->ahead, '\n')) &&
           *sed->paths) {
        const char *path = *sed->paths++;

        if (!(sed->file = open_path(sed->p, text_is(path, "-") ? "/dev/stdin" : path, O_RDONLY)))
            sed->status = 1 + failed(sed->p, errno, "can't read %s", path);
    }
    return sed->has_ahead;
}

static void add_next_line(struct sed *sed)
{
    sed->lacks_newline = !chomp(sed->ahead);
    string_add(sed->space, sed->ahead->bytes, sed->ahead->size);
    sed->has_ahead = false;
    sed->line++;
}

static void emit(struct sed *sed, const char *bytes, size_t size, bool is_line)
{
    put(sed->p, "\n", sed->owes_newline && (size > 0 || is_line));
    put(sed->p, bytes, size);
    put(sed->p, "\n", is_line && !sed->lacks_newline);
    sed->owes_newline = is_line ? sed->lacks_newline : sed->owes_newline && size == 0;
}

static void end_cycle(struct sed *sed, bool prints)
{
    if (prints && !option(sed->p, 'n'))
        emit(sed, sed->space->bytes, sed->space->size, true);
    emit(sed, sed->appended->bytes, sed->appended->size, false);
    string_cut(sed->appended, 0);
    string_cut(sed->space, 0);
}

static bool matches(struct sed *sed, const struct address *address)
{
    if (address->kind == '~' && address->every > 0)
        return sed->line >= address->line && (sed->line - address->line) % address->every == 0;
    if (address->kind == '/')
        return regex_find(address->regex, sed->space->bytes, sed->space->size, 0);
    return address->kind == '$' ? !has_more(sed) : !address->kind || sed->line == address->line;
}

static bool selects(struct sed *sed, struct step *step)
{
    bool begins = !step->in_range;

    if (!step->last.kind || (begins && !matches(sed, &step->first)))
        return !step->last.kind && matches(sed, &step->first);
    step->range_start = begins ? sed->line : step->range_start;
    step->in_range = step->last.kind == 'n'   ? sed->line < step->last.line
                     : step->last.kind == '+' ? sed->line - step->range_start < step->last.line
                                              : begins || !matches(sed, &step->last);
    return true;
}

static void swap(struct string **a, struct string **b)
{
    struct string *first = *a;

    *a = *b;
    *b = first;
}

static void join(struct string *to, const struct string *from, bool appends)
{
    string_cut(to, appends ? to->size : 0);
    string_add(to, "\n", appends);
    string_add(to, from->bytes, from->size);
}

// For the commands after which the cycle simply goes on.
static void edit(struct sed *sed, const struct step *step)
{
    struct string *space = sed->space;

    if (step->letter == 's') {
        string_cut(sed->spare, 0);
        if (!regex_replace(step->regex, space->bytes, space->size, step->text, step->number,
                           step->is_global, sed->spare))
            return;
        swap(&sed->space, &sed->spare);
        sed->has_replaced = true;
    }
    if (step->letter == 'p' || step->letter == 'P' || step->prints)
        emit(sed, sed->space->bytes,
             step->letter == 'P' ? strcspn(space->bytes, "\n") : sed->space->size, true);
    else if (step->letter == 'a')
        string_text(sed->appended, step->text);
    else if (step->letter == 'i' || (step->letter == 'c' && !step->in_range))
        emit(sed, step->text, strlen(step->text), false);
    else if (step->letter == '=')
        print(sed->p, "%lu\n", sed->line);
    else if (tolower(step->letter) == 'g')
        join(space, sed->hold, step->letter == 'G');
    else if (tolower(step->letter) == 'h')
        join(sed->hold, space, step->letter == 'H');
    else if (step->letter == 'x')
        swap(&sed->space, &sed->hold);
    for (char *at = space->bytes; step->letter == 'y' && *at; at++) {
        const char *found = strchr(step->other, *at);

        spend(sed->p->shell, 1 + strlen(step->other) / BYTES_A_STEP);
        *at = found ? step->text[found - step->other] : *at;
    }
}

// Returns whether the line is to be printed.
static bool run_cycle(struct sed *sed)
{
    for (struct step *step = sed->steps, *next; step; step = next) {
        char letter = selects(sed, step) != step->is_negated ? step->letter : '\0';
        char *newline = letter == 'D' ? memchr(sed->space->bytes, '\n', sed->space->size) : NULL;

        spend(sed->p->shell, 2 + (newline ? sed->space->size / BYTES_A_STEP : 0));
        next = !letter && step->letter == '{' ? step->target : step->next;
        if (!letter)
            continue;
        edit(sed, step);
        if (letter == 'b' || (letter == 't' && sed->has_replaced)) {
            sed->has_replaced &= letter == 'b';
            next = step->target;
        } else if (newline) {
            sed->space->size -= (size_t)(newline + 1 - sed->space->bytes);
            memmove(sed->space->bytes, newline + 1, sed->space->size + 1);
            next = sed->steps;
        } else if (strchr("cdDqQ", letter)) {
            sed->has_quit = tolower(letter) == 'q';
            sed->status = sed->has_quit ? (int)(step->number & 0xff) : sed->status;
            return letter == 'q';
        } else if (tolower(letter) == 'n') {
            if (!has_more(sed))
                break;
            if (letter == 'n')
                end_cycle(sed, true);
            string_add(sed->space, "\n", letter == 'N');
            add_next_line(sed);
        }
    }
    return true;
}

static void run_over(struct sed *sed, char **paths)
{
    sed->paths = paths;
    sed->line = 0;
    sed->owes_newline = false;
    while (!sed->has_quit && has_more(sed)) {
        add_next_line(sed);
        sed->has_replaced = false;
        end_cycle(sed, run_cycle(sed));
    }
}

static void run_in_place(struct sed *sed, char *path)
{
    struct process *p = sed->p;
    const char *suffix = option(p, 'i');
    const struct string *old = read_all(p, open_path(p, path, O_RDONLY));
    const struct string *new = (p->fd[1] = open_capture(p))->captured;

    run_over(sed, (char *[]){path, NULL});
    if (!sed->file)
        return;
    if (*suffix)
        files_put(FILES(p), format_text(p, "%s%s", path, suffix), 0666, old->bytes, old->size);
    if (failed(p, files_put(FILES(p), path, 0666, new->bytes, new->size), "couldn't edit %s", path))
        sed->status = 4;
}

static int run_sed(struct process *p)
{
    struct sed sed = {.p = p,
                      .space = string_new(p),
                      .hold = string_new(p),
                      .ahead = string_new(p),
                      .spare = string_new(p),
                      .appended = string_new(p)};
    struct words *script = words_new(p);

    for (size_t i = 0; p->options->order[i]; i++)
        if (strchr("ef", p->options->order[i]))
            words_add(script, p->options->order[i] == 'e'
                                  ? p->options->values[i]
                                  : read_all(p, open_input(p, p->options->values[i]))->bytes);
    if (script->count == 0 && p->count == 0)
        return bad_usage(p, "no script specified");
    if (script->count == 0) {
        words_add(script, *p->args++);
        p->count--;
    }
    sed.at = words_join(p, script->at, "\n");
    if (!parse(&sed))
        return 1;
    if (!option(p, 'i'))
        run_over(&sed, operands_or(p, "-"));
    for (char **path = p->args; option(p, 'i') && *path && !sed.has_quit; path++)
        run_in_place(&sed, *path);
    return sed.status;
}

const struct command sed_commands[] = {
    PROGRAM("sed", run_sed, "e:f:i::nrE", "expression=e: in-place=i:: quiet=n regexp-extended=E"),
    {0},
};
