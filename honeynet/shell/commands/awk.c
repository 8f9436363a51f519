// SPDX-License-Identifier: BSD-3-Clause
// Runs a sandbox's awk program by walking its terms.
#include <ctype.h>
#include <math.h>

#include "honeynet/shell/commands/awk_parse.h"
#include "honeynet/shell/commands/awk_values.h"
#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/printf.h"
#include "honeynet/shell/commands/table.h"

#define NUMBER(value) ((struct awk_value){.number = (double)(value)})
#define STRING(value) ((struct awk_value){.text = (value)})
#define INPUT(value) ((struct awk_value){.text = (value), .is_input = true})

struct awk {
    struct process *p;
    struct awk_memory *memory;
    char jump; // the first letter of "next", "exit", "break" or "continue", while one is under way
    int status;
};

struct place {
    const char *name, *key; // or else a field
    size_t field;
};

static struct awk_value evaluate(struct awk *awk, const struct awk_term *term);

static const char *text_of_term(struct awk *awk, const struct awk_term *term)
{
    return awk_text(awk->p, term ? evaluate(awk, term) : awk_field(awk->memory, 0));
}

static double number_of_term(struct awk *awk, const struct awk_term *term)
{
    return term ? awk_number(evaluate(awk, term)) : 0;
}

static size_t bounded(double number, size_t most)
{
    return (size_t)fmin(fmax(number, 0), (double)most);
}

static bool is_true(struct awk *awk, const struct awk_term *term)
{
    struct awk_value value = evaluate(awk, term);

    return awk_is_number(value) ? awk_number(value) != 0 : value.text && *value.text;
}

static struct words *texts_of(struct awk *awk, const struct awk_term *term, bool is_exact)
{
    struct words *texts = words_new(awk->p);

    for (; term; term = term->next) {
        struct awk_value value = evaluate(awk, term);

        words_add(texts, is_exact && !value.text
                             ? format_text(awk->p, NUMBER_MARK "%.17g", value.number)
                             : awk_text(awk->p, value));
    }
    return texts;
}

// A missing term stands for $0.
static struct place place_of(struct awk *awk, const struct awk_term *term)
{
    if (!term || term->kind != AWK_VARIABLE)
        return (struct place){.field =
                                  term ? bounded(number_of_term(awk, term->first), INT32_MAX) : 0};
    return (struct place){
        term->text,
        term->first ? words_join(awk->p, texts_of(awk, term->first, false)->at, "\034") : NULL, 0};
}

static struct awk_value load(struct awk *awk, struct place place)
{
    return place.name ? awk_get(awk->memory, place.name, place.key)
                      : awk_field(awk->memory, place.field);
}

static void store(struct awk *awk, struct place place, struct awk_value value)
{
    if (place.name)
        awk_set(awk->memory, place.name, place.key, value);
    else
        awk_set_field(awk->memory, place.field, awk_text(awk->p, value));
}

// An error ends the program, so then any expression will do.
static struct regex *regex_of(struct awk *awk, const struct awk_term *term)
{
    struct regex *regex = term && term->regex
                              ? term->regex
                              : regex_new(awk->p, text_of_term(awk, term), REGEX_EXTENDED);

    return regex ? regex : regex_new(awk->p, "", 0);
}

static bool is_found(struct regex *regex, const char *text)
{
    return regex_find(regex, text, strlen(text), 0);
}

static struct awk_value split(struct awk *awk, const char *text, const struct awk_term *array)
{
    const struct awk_term *given = array->next;
    struct words *parts = awk_split(awk->p, text,
                                    !given ? awk_text(awk->p, awk_get(awk->memory, "FS", NULL))
                                    : given->regex ? given->text
                                                   : text_of_term(awk, given));

    awk_delete(awk->memory, array->text, NULL);
    for (size_t i = 0; i < parts->count; i++)
        awk_set(awk->memory, array->text, format_text(awk->p, "%zu", i + 1), INPUT(parts->at[i]));
    return NUMBER(parts->count);
}

static struct awk_value substitute(struct awk *awk, const struct awk_term *call)
{
    struct regex *regex = regex_of(awk, call->first);
    const char *replacement = text_of_term(awk, call->first->next);
    struct place place = place_of(awk, call->first->next->next);
    const char *text = awk_text(awk->p, load(awk, place));
    struct string *out = string_new(awk->p);
    size_t count =
        regex_replace(regex, text, strlen(text), replacement, 1, *call->text == 'g', out);

    if (count > 0)
        store(awk, place, STRING(out->bytes));
    return NUMBER(count);
}

static const char *formatted(struct awk *awk, const struct awk_term *first)
{
    struct string *out = string_new(awk->p);
    const char *format = text_of_term(awk, first);

    printf_format(awk->p, out, format, texts_of(awk, first ? first->next : NULL, true)->at, true);
    return out->bytes;
}

static struct awk_value call_with_two(struct awk *awk, const char *name, const char *text,
                                      const struct awk_term *second)
{
    size_t size = strlen(text);
    struct regex *regex;
    double start;

    if (text_is(name, "split") && second->kind == AWK_VARIABLE)
        return split(awk, text, second);
    if (text_is(name, "index")) {
        const char *found = strstr(text, text_of_term(awk, second));

        return NUMBER(found ? found + 1 - text : 0);
    }
    if (text_is(name, "match")) {
        start =
            is_found(regex = regex_of(awk, second), text) ? (double)regex_start(regex, 0) + 1 : 0;
        awk_set(awk->memory, "RSTART", NULL, NUMBER(start));
        awk_set(awk->memory, "RLENGTH", NULL,
                NUMBER(start ? (double)regex_end(regex, 0) + 1 - start : -1));
        return NUMBER(start);
    }
    start = number_of_term(awk, second) - 1;
    size = second->next ? bounded(start + number_of_term(awk, second->next), size) : size;
    return STRING(copy_bytes(awk->p, text + bounded(start, size), size - bounded(start, size)));
}

static struct awk_value call(struct awk *awk, const struct awk_term *term)
{
    const struct awk_term *first = term->first;
    const char *name = term->text;
    char *text;

    if (text_among(name, "substr index split sub gsub match")) {
        if (!first || !first->next)
            return NUMBER(complain(awk->p, "line 1: not enough arguments in call to %s", name));
        return text_among(name, "sub gsub")
                   ? substitute(awk, term)
                   : call_with_two(awk, name, text_of_term(awk, first), first->next);
    }
    if (text_is(name, "sprintf"))
        return STRING(formatted(awk, first));
    if (text_among(name, "int sqrt"))
        return NUMBER((*name == 'i' ? trunc : sqrt)(number_of_term(awk, first)));
    if (*name == 'l' && first && first->kind == AWK_VARIABLE && !first->first &&
        !awk_has(awk->memory, first->text, NULL))
        return NUMBER(awk_keys(awk->memory, first->text)->count);
    text = copy_text(awk->p, text_of_term(awk, first));
    for (char *at = text; *at; at++)
        *at = (char)(text_is(name, "toupper") ? toupper : tolower)((uint8_t)*at);
    return *name == 'l' ? NUMBER(strlen(text)) : STRING(text);
}

static double calculate(struct awk *awk, char sign, double a, double b)
{
    if (b == 0 && (sign == '/' || sign == '%'))
        return complain(awk->p, "run time error: division by zero");
    return sign == '+'   ? a + b
           : sign == '-' ? a - b
           : sign == '*' ? a * b
           : sign == '/' ? a / b
           : sign == '%' ? fmod(a, b)
                         : pow(a, b);
}

static struct awk_value combine(struct awk *awk, const struct awk_term *term)
{
    struct awk_value a = evaluate(awk, term->first), b = evaluate(awk, term->first->next);
    double x = awk_number(a), y = awk_number(b);
    int order;

    if (term->kind == AWK_ARITHMETIC)
        return NUMBER(calculate(awk, *term->text, x, y));
    if (term->kind == AWK_JOIN)
        return STRING(format_text(awk->p, "%s%s", awk_text(awk->p, a), awk_text(awk->p, b)));
    order = awk_is_number(a) && awk_is_number(b) ? (x > y) - (x < y)
                                                 : strcmp(awk_text(awk->p, a), awk_text(awk->p, b));
    return NUMBER(text_among(term->text, order < 0   ? "< <= !="
                                         : order > 0 ? "> >= !="
                                                     : "== <= >="));
}

static struct awk_value assign_to(struct awk *awk, const struct awk_term *term)
{
    struct place place = place_of(awk, term->first);
    struct awk_value value = evaluate(awk, term->first->next);
    double old = *term->text ? awk_number(load(awk, place)) : 0;

    value = *term->text ? NUMBER(calculate(awk, *term->text, old, awk_number(value))) : value;
    store(awk, place, value);
    return term->number ? NUMBER(old) : value;
}

static void run_print(struct awk *awk, const struct awk_term *term)
{
    struct process *p = awk->p;
    const struct awk_term *first = term->first->first;
    const char *text =
        text_is(term->text, "printf")
            ? formatted(awk, first)
            : format_text(p, "%s%s",
                          first ? words_join(p, texts_of(awk, first, false)->at,
                                             awk_text(p, awk_get(awk->memory, "OFS", NULL)))
                                : text_of_term(awk, NULL),
                          awk_text(p, awk_get(awk->memory, "ORS", NULL)));
    struct open_file *file = p->fd[1];

    if (term->first->next) {
        const char *path = text_of_term(awk, term->first->next);
        // A file is emptied only the first time, which an array with no possible name remembers.
        bool empties = !term->number && !awk_has(awk->memory, ">", path);

        awk_get(awk->memory, ">", path);
        if (!(file = open_path(p, path, O_WRONLY | O_CREAT | O_APPEND | (empties ? O_TRUNC : 0))))
            failed(p, errno, "cannot open \"%s\" for output", path);
    }
    if (!p->status)
        write_to(p, file, text, strlen(text));
}

// Frees what the term needed, and says whether it was true and nothing jumps.
static bool run(struct awk *awk, const struct awk_term *term)
{
    uint64_t mark = scratch_mark(awk->p->shell);
    bool result = is_true(awk, term);

    scratch_release(awk->p->shell, mark);
    awk->jump = awk->p->status ? 'e' : awk->jump;
    return result && !awk->jump;
}

// Whether the loop goes on.
static bool run_body(struct awk *awk, const struct awk_term *body)
{
    char jump = (run(awk, body), awk->jump);

    awk->jump = jump == 'b' || jump == 'c' ? '\0' : jump;
    return !jump || jump == 'c';
}

static void execute(struct awk *awk, const struct awk_term *term)
{
    const struct awk_term *first = term->first;

    if (term->kind == AWK_BLOCK) {
        for (; first && !awk->jump; first = first->next)
            run(awk, first);
    } else if (term->kind == AWK_PRINT) {
        run_print(awk, term);
    } else if (term->kind == AWK_LOOP) {
        const struct awk_term *step = first->next->next;

        for (run(awk, first); run(awk, first->next) && run_body(awk, step->next);)
            run(awk, step);
    } else if (term->kind == AWK_EACH) {
        for (char **key = awk_keys(awk->memory, term->text)->at; *key; key++)
            if (store(awk, place_of(awk, first), INPUT(*key)), !run_body(awk, first->next))
                break;
    } else if (term->kind == AWK_DELETE && first->kind == AWK_VARIABLE) {
        awk_delete(awk->memory, first->text, place_of(awk, first).key);
    } else if (term->kind == AWK_JUMP) {
        awk->status = first ? (int)bounded(number_of_term(awk, first), 255) : awk->status;
        awk->jump = *term->text;
    }
}

static struct awk_value value_of(struct awk *awk, const struct awk_term *term)
{
    const struct awk_term *first = term->first;
    const char *text;

    switch (term->kind) {
    case AWK_NUMBER:
    case AWK_STRING:
        return (struct awk_value){.text = term->text, .number = term->number};
    case AWK_REGEX:
        return NUMBER(is_found(term->regex, text_of_term(awk, NULL)));
    case AWK_VARIABLE:
    case AWK_FIELD:
        return load(awk, place_of(awk, term));
    case AWK_CALL:
        return call(awk, term);
    case AWK_LIST:
        return first && !first->next
                   ? evaluate(awk, first)
                   : STRING(words_join(awk->p, texts_of(awk, first, false)->at, "\034"));
    case AWK_ARITHMETIC:
    case AWK_COMPARE:
    case AWK_JOIN:
        return combine(awk, term);
    case AWK_MATCH:
        text = text_of_term(awk, first);
        return NUMBER(is_found(regex_of(awk, first->next), text) == (*term->text == '~'));
    case AWK_AND:
        return NUMBER(is_true(awk, first) && is_true(awk, first->next));
    case AWK_OR:
        return NUMBER(is_true(awk, first) || is_true(awk, first->next));
    case AWK_NOT:
        return NUMBER(!is_true(awk, first));
    case AWK_IN:
        return NUMBER(awk_has(awk->memory, term->text, text_of_term(awk, first)));
    case AWK_CHOICE:
        return evaluate(awk, is_true(awk, first) ? first->next : first->next->next);
    case AWK_ASSIGN:
        return assign_to(awk, term);
    default:
        execute(awk, term);
        return NUMBER(0);
    }
}

static struct awk_value evaluate(struct awk *awk, const struct awk_term *term)
{
    struct awk_value value;

    descend(awk->p);
    value = value_of(awk, term);
    ascend(awk->p);
    return value;
}

// A rule's `number` says whether its range has begun.
static void run_rules(struct awk *awk, struct awk_term *rules, const char *when)
{
    for (struct awk_term *rule = rules->first; rule && !awk->jump; rule = rule->next) {
        const struct awk_term *pattern = rule->first->next;

        spend(awk->p->shell, 1);
        if (!text_is(rule->text, when) || (pattern && !rule->number && !run(awk, pattern)))
            continue;
        rule->number = pattern && pattern->next && !run(awk, pattern->next);
        run(awk, rule->first);
    }
    awk->jump = awk->jump == 'e' ? 'e' : '\0';
}

static bool take_setting(struct awk *awk, const char *word)
{
    size_t size = name_length(word);

    if (size > 0 && word[size] == '=')
        awk_set(awk->memory, copy_bytes(awk->p, word, size), NULL,
                INPUT(awk_unescape(awk->p, word + size + 1)));
    return size > 0 && word[size] == '=';
}

static void read_records(struct awk *awk, struct awk_term *rules, const char *path)
{
    struct process *p = awk->p;
    struct open_file *file = open_input(p, path);
    struct string *line = string_new(p);
    const char *end = awk_text(p, awk_get(awk->memory, "RS", NULL));

    if (strlen(end) != 1)
        complain(p, "run time error: RS must be one character");
    awk_set(awk->memory, "FILENAME", NULL, STRING(path));
    for (size_t count = 1; !awk->jump && !p->status && read_line(p, file, line, (uint8_t)*end);
         count++) {
        uint64_t mark = scratch_mark(p->shell);

        string_cut(line, line->size - (line->bytes[line->size - 1] == *end));
        awk_set(awk->memory, "NR", NULL, NUMBER(awk_number(awk_get(awk->memory, "NR", NULL)) + 1));
        awk_set(awk->memory, "FNR", NULL, NUMBER(count));
        awk_set_field(awk->memory, 0, line->bytes);
        scratch_release(p->shell, mark);
        run_rules(awk, rules, "");
    }
}

static int run_awk(struct process *p)
{
    struct awk awk = {.p = p, .memory = awk_memory_new(p)};
    struct awk_term *rules;
    bool reads = false, has_read = false;

    if (!option(p, 'f') && p->count == 0)
        return 1 + bad_usage(p, "no program given");
    if (!(rules = awk_parse(p, option(p, 'f') ? read_all(p, open_input(p, option(p, 'f')))->bytes
                                              : *p->args++)))
        return 2;
    if (option(p, 'F'))
        take_setting(&awk, format_text(p, "FS=%s", option(p, 'F')));
    for (size_t i = 0; p->options->order[i]; i++)
        if (p->options->order[i] == 'v')
            take_setting(&awk, p->options->values[i]);
    for (const struct awk_term *rule = rules->first; rule; rule = rule->next)
        reads |= !text_is(rule->text, "BEGIN");
    run_rules(&awk, rules, "BEGIN");
    for (char **word = p->args; reads && *word; word++) {
        if (!take_setting(&awk, *word)) {
            read_records(&awk, rules, *word);
            has_read = true;
        }
    }
    if (reads && !has_read)
        read_records(&awk, rules, "-");
    awk.jump = p->status ? 'e' : '\0';
    run_rules(&awk, rules, "END");
    return p->status ? 2 : awk.status;
}

const struct command awk_commands[] = {PROGRAM("awk", run_awk, "+F:f:v:", .usage_status = 2), {0}};
