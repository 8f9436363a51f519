// SPDX-License-Identifier: BSD-3-Clause
// echo, printf, seq and yes, which print what a sandbox's arguments say.
#include "honeynet/shell/commands/printf.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/table.h"

enum {
    WIDTH_MOST = 65536,
};

// False if \c has ended the output.
static bool add_unescaped(struct string *out, const char *text)
{
    while (*text && !text_after(text, "\\c")) {
        if (*text == '\\')
            text = add_escape(out, text + 1, true);
        else
            string_char(out, *text++);
    }
    return !*text;
}

static int run_echo(struct process *p)
{
    struct string *out = string_new(p);
    bool ends_line = true, decodes = false;
    char **word = p->args;

    for (; *word && **word == '-' && (*word)[1] && !(*word)[1 + strspn(*word + 1, "neE")]; word++) {
        for (const char *letter = *word + 1; *letter; letter++) {
            ends_line &= *letter != 'n';
            decodes = *letter == 'n' ? decodes : *letter == 'e';
        }
    }
    if (decodes)
        ends_line &= add_unescaped(out, words_join(p, word, " "));
    else
        string_text(out, words_join(p, word, " "));
    string_text(out, ends_line ? "\n" : "");
    put(p, out->bytes, out->size);
    return 0;
}

static const char *next_argument(char ***arguments)
{
    return **arguments ? *(*arguments)++ : "";
}

static long double number_of_text(struct process *p, const char *text, bool is_integer, bool is_awk)
{
    char *end;
    long double value =
        is_integer && !is_awk ? (long double)strtoll(text, &end, 0) : strtold(text, &end);

    if (!is_awk && (*text == '\'' || *text == '"'))
        return (uint8_t)text[1];
    if (!is_awk && *end)
        complain(p, "%s: invalid number", text);
    return value;
}

// Takes a width or a precision, which may be an argument.
static int take_width(struct process *p, const char **format, char ***arguments)
{
    char *end = (char *)*format;
    long width = **format == '*'                ? strtol(next_argument(arguments), NULL, 10)
                 : isdigit((uint8_t) * *format) ? strtol(*format, &end, 10)
                                                : 0;

    *format = end + (**format == '*');
    if (width > WIDTH_MOST || width < -WIDTH_MOST)
        fault(p->shell, FAULT_MEMORY);
    return (int)width;
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" // only checked flags and letters go into one

// Takes what follows a percent sign, and returns the rest of the format.
static const char *convert(struct process *p, struct string *out, const char *format,
                           char ***arguments, bool is_awk)
{
    const char *flags = copy_bytes(p, format, strspn(format, "-+ #0")), *text;
    int width, precision = -1;
    long double value;

    format += strlen(flags);
    width = take_width(p, &format, arguments);
    if (*format == '.') {
        format++;
        precision = take_width(p, &format, arguments);
    }
    format += strspn(format, "lh");
    if (!*format || !strchr("diouxXeEfFgGsbqc", *format)) {
        complain(p, "`%c': invalid format character", *format ? *format : '%');
        return "";
    }
    text = next_argument(arguments);
    if (is_awk && text_after(text, NUMBER_MARK)) {
        double number = strtod(++text, NULL);

        if (*format == 'c')
            text = format_text(p, "%c", (int)fmin(fmax(number, 0), 255));
        else if (*format == 's' && number != floor(number))
            text = format_text(p, "%.6g", number);
    }
    if (strchr("sbqc", *format)) {
        struct string *own = string_new(p);

        if (*format == 'b')
            add_unescaped(own, text);
        else if (*format == 'c')
            string_char(own, *text);
        else
            string_text(own, *format == 'q' ? quote_text(p, text) : text);
        string_print(out, strchr(flags, '-') ? "%-*.*s" : "%*.*s", width, precision, own->bytes);
        return format + 1;
    }
    value = number_of_text(p, text, strchr("diouxX", *format), is_awk);
    spend(p->shell, fabsl(value) < 1e30L ? 1 : 1000);
    if (strchr("diouxX", *format))
        string_print(out, format_text(p, "%%%s*.*ll%c", flags, *format), width, precision,
                     fabsl(value) <= INT64_MAX ? (long long)value : INT64_MAX);
    else
        string_print(out, format_text(p, "%%%s*.*L%c", flags, *format), width, precision, value);
    return format + 1;
}

#pragma GCC diagnostic pop

char **printf_format(struct process *p, struct string *out, const char *format, char **arguments,
                     bool is_awk)
{
    while (*format) {
        uint64_t mark = scratch_mark(p->shell);

        if (*format == '\\' && !is_awk && format[1] != '"') {
            format = add_escape(out, format + 1, false);
        } else if (*format == '%' && format[1] != '%') {
            format = convert(p, out, format + 1, &arguments, is_awk);
        } else {
            format += *format == '%' || (*format == '\\' && !is_awk);
            string_char(out, *format++);
        }
        scratch_release(p->shell, mark);
    }
    return arguments;
}

static int run_printf(struct process *p)
{
    struct string *out = string_new(p);
    char **arguments = p->args + 1, **before;

    do
        arguments = printf_format(p, out, p->args[0], before = arguments, false);
    while (*arguments && arguments != before);
    if (option(p, 'v') && name_length(option(p, 'v')) == strlen(option(p, 'v')))
        variable_set(p, option(p, 'v'), out->bytes);
    else
        put(p, out->bytes, out->size);
    return p->status;
}

static int run_seq(struct process *p)
{
    struct words *numbers = words_new(p);
    struct string *out = string_new(p);
    double values[3] = {1, 1, 1};
    int decimals = 0, width = 0;
    size_t i;

    // Negative numbers look like options, so they are set aside first.
    while (p->count > 0 && numbers->count < 3 &&
           strspn(p->args[p->count - 1], "-+.0123456789") == strlen(p->args[p->count - 1]) &&
           *p->args[p->count - 1])
        words_add(numbers, p->args[--p->count]);
    if (!options_parse(p, "ws:", "separator=s: equal-width=w"))
        return 1;
    if (p->count > 0 || numbers->count == 0)
        return p->count ? bad_usage(p, "invalid floating point argument: '%s'", p->args[0])
                        : bad_usage(p, "missing operand");
    for (i = 0; i < numbers->count; i++) {
        const char *point = strchr(numbers->at[i], '.');

        values[i == 0 ? 2 : i + 1 == numbers->count ? 0 : 1] = strtod(numbers->at[i], NULL);
        if (i > 0 && point && (int)strlen(point) - 1 > decimals)
            decimals = (int)size_min(strlen(point) - 1, 20);
        if (option(p, 'w') && (int)strlen(numbers->at[i]) > width)
            width = (int)size_min(strlen(numbers->at[i]), 40);
    }
    if (values[1] == 0)
        return bad_usage(p, "invalid Zero increment value: '0'");
    for (i = 0; (values[2] - values[0]) / values[1] + 1e-9 >= (double)i; i++) {
        string_print(out, "%s%0*.*f",
                     !i               ? ""
                     : option(p, 's') ? option(p, 's')
                                      : "\n",
                     width, decimals, values[0] + (double)i * values[1]);
        if (out->size >= CHUNK) {
            put(p, out->bytes, out->size);
            string_cut(out, 0);
        }
    }
    if (i > 0)
        put_line(p, out->bytes);
    return 0;
}

static int run_yes(struct process *p)
{
    const char *line = format_text(p, "%s\n", words_join(p, operands_or(p, "y"), " "));
    struct string *lines = string_new(p);

    while (lines->size < CHUNK / 4)
        string_text(lines, line);
    while (!p->write_error)
        put(p, lines->bytes, lines->size);
    return 1;
}

const struct command printf_commands[] = {
    BUILTIN("echo", run_echo),
    BUILTIN("printf", run_printf, "+v:", .least = 1),
    PROGRAM("seq", run_seq),
    PROGRAM("yes", run_yes, ""),
    {0},
};
