// SPDX-License-Identifier: BSD-3-Clause
// Evaluates a sandbox's arithmetic by precedence climbing. Results wrap around, as in bash.
#include "honeynet/shell/language/arithmetic.h"

#include <ctype.h>
#include <stdlib.h>

#include "honeynet/shell/language/io.h"

struct sum {
    struct process *p;
    const char *at;
    bool skips; // this part is not chosen, so it has no effects
    const char *error;
};

// A sign stands before any shorter one that starts it.
static const struct operation {
    const char *sign;
    int precedence;
} operations[] = {
    {"**", 11}, {"<<", 8}, {">>", 8}, {"<=", 7}, {">=", 7}, {"==", 6}, {"!=", 6},
    {"&&", 2},  {"||", 1}, {"*", 10}, {"/", 10}, {"%", 10}, {"+", 9},  {"-", 9},
    {"<", 7},   {">", 7},  {"&", 5},  {"^", 4},  {"|", 3},
};

static long long assignment(struct sum *sum);

static bool take(struct sum *sum, const char *sign)
{
    const char *after = text_after(sum->at += strspn(sum->at, " \t\n"), sign);

    sum->at = after ? after : sum->at;
    return after != NULL;
}

static long long refuse(struct sum *sum, const char *error)
{
    sum->error = sum->error ? sum->error : error;
    sum->skips = true;
    sum->at = "";
    return 0;
}

static long long power(uint64_t base, uint64_t exponent)
{
    uint64_t result = 1;

    for (; exponent; exponent >>= 1, base *= base)
        result *= exponent & 1 ? base : 1;
    return (long long)result;
}

static long long apply(struct sum *sum, const char *sign, long long a, long long b)
{
    uint64_t x = (uint64_t)a, y = (uint64_t)b;

    switch (*sign) {
    case '*':
        return sign[1] ? power(x, y) : (long long)(x * y);
    case '/':
    case '%':
        if (b == 0)
            return sum->skips ? 0 : refuse(sum, "division by 0");
        return b == -1 ? (*sign == '/' ? (long long)-x : 0) : *sign == '/' ? a / b : a % b;
    case '+':
        return x + y;
    case '-':
        return x - y;
    case '<':
        x <<= y & 63;
        return sign[1] == '<' ? (long long)x : sign[1] ? a <= b : a < b;
    case '>':
        return sign[1] == '>' ? a >> (y & 63) : sign[1] ? a >= b : a > b;
    case '&':
        return sign[1] ? a && b : a & b;
    case '|':
        return sign[1] ? a || b : a | b;
    default:
        return *sign == '^' ? a ^ b : (a == b) == (*sign == '=');
    }
}

static char *take_name(struct sum *sum)
{
    size_t size = (take(sum, ""), name_length(sum->at));

    sum->at += size;
    return size ? copy_bytes(sum->p, sum->at - size, size) : NULL;
}

static long long load(struct sum *sum, const char *name, size_t index)
{
    const struct words *values = variable_values(sum->p, name);

    return sum->skips || index >= values->count ? 0 : arithmetic(sum->p, values->at[index]);
}

static long long store(struct sum *sum, const char *name, long long value)
{
    if (!sum->skips && !variable_set(sum->p, name, format_text(sum->p, "%lld", value)))
        refuse(sum, "readonly variable");
    return value;
}

static long long number(struct sum *sum)
{
    char *end;
    uint64_t value = strtoull(sum->at, &end, 0);

    if (*end == '#' && value >= 2 && value <= 36)
        value = strtoull(end + 1, &end, (int)value);
    sum->at = end;
    return isalnum((uint8_t)*end) ? refuse(sum, "value too great for base") : (long long)value;
}

static long long enclosed(struct sum *sum, const char *close)
{
    long long value;

    do
        value = assignment(sum);
    while (take(sum, ","));
    return take(sum, close) ? value : refuse(sum, "syntax error in expression");
}

static long long operand(struct sum *sum)
{
    const char *step = take(sum, "++") ? "+" : take(sum, "--") ? "-" : NULL;
    const char *name = take_name(sum);
    long long value;

    descend(sum->p);
    if (name && take(sum, "[")) {
        value = load(sum, name, (size_t)enclosed(sum, "]"));
    } else if (name) {
        value = load(sum, name, 0);
        if (step)
            value = store(sum, name, apply(sum, step, value, 1));
        else if ((step = take(sum, "++") ? "+" : take(sum, "--") ? "-" : NULL))
            store(sum, name, apply(sum, step, value, 1));
    } else {
        value = take(sum, "(")               ? enclosed(sum, ")")
                : take(sum, "-")             ? apply(sum, "-", 0, operand(sum))
                : take(sum, "+")             ? operand(sum)
                : take(sum, "!")             ? !operand(sum)
                : take(sum, "~")             ? ~operand(sum)
                : isdigit((uint8_t)*sum->at) ? number(sum)
                                             : refuse(sum, "syntax error: operand expected");
    }
    ascend(sum->p);
    return value;
}

static const struct operation *next_operation(struct sum *sum)
{
    take(sum, "");
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        if (text_after(sum->at, operations[i].sign))
            return &operations[i];
    return NULL;
}

static long long binary(struct sum *sum, int least)
{
    long long value = operand(sum), right;

    descend(sum->p);
    for (const struct operation *next; (next = next_operation(sum)) && next->precedence >= least;) {
        bool skipped = sum->skips;

        take(sum, next->sign);
        sum->skips |= text_is(next->sign, value ? "||" : "&&");
        right = binary(sum, next->precedence + !text_is(next->sign, "**"));
        sum->skips = skipped || sum->error;
        value = apply(sum, next->sign, value, right);
    }
    ascend(sum->p);
    return value;
}

static long long choice(struct sum *sum)
{
    long long condition = binary(sum, 1), first, second;
    bool skipped = sum->skips;

    if (!take(sum, "?"))
        return condition;
    sum->skips = skipped || !condition;
    first = enclosed(sum, ":");
    sum->skips = skipped || condition || sum->error;
    second = assignment(sum);
    sum->skips = skipped || sum->error;
    return condition ? first : second;
}

static long long assignment(struct sum *sum)
{
    const char *start = sum->at, *name = take_name(sum);
    const struct operation *with = next_operation(sum);
    long long value;

    descend(sum->p);
    if (name && (!with || take(sum, with->sign)) && take(sum, "=")) {
        value = assignment(sum);
        value = store(sum, name, with ? apply(sum, with->sign, load(sum, name, 0), value) : value);
    } else {
        sum->at = start;
        value = choice(sum);
    }
    ascend(sum->p);
    return value;
}

long long arithmetic(struct process *p, const char *text)
{
    struct sum sum = {.p = p, .at = text};
    uint64_t mark = scratch_mark(p->shell);
    long long value = text[strspn(text, " \t\n")] ? enclosed(&sum, "") : 0;

    spend(p->shell, 1 + strlen(text));
    if (take(&sum, "") && sum.at[0])
        refuse(&sum, "syntax error in expression");
    if (sum.error)
        shell_abort(p, "%s: %s", text, sum.error);
    scratch_release(p->shell, mark);
    return value;
}
