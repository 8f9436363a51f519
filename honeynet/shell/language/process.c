// SPDX-License-Identifier: BSD-3-Clause
// Strings and lists of a sandbox's text, whose cost is counted.
#include "honeynet/shell/language/process.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FIRST_ROOM = 32,
    MATCH_WORK_MOST = 1 << 22, // fnmatch() cannot pause, and may compare every pair of bytes
    PATTERN_SIZE_MOST = 4096,  // it also copies the pattern to the stack
};

void descend(struct process *p)
{
    if (++p->depth > LIMIT_SHELL_DEPTH)
        fault(p->shell, FAULT_DEPTH);
    spend(p->shell, 1);
}

void ascend(struct process *p)
{
    p->depth--;
}

char *copy_bytes(struct process *p, const void *bytes, size_t size)
{
    return memcpy(scratch(p->shell, size + 1), bytes, size);
}

char *copy_text(struct process *p, const char *text)
{
    return copy_bytes(p, text, strlen(text));
}

char *format_text(struct process *p, const char *format, ...)
{
    struct string *text = string_new(p);
    va_list arguments;

    va_start(arguments, format);
    string_vprint(text, format, arguments);
    va_end(arguments);
    return text->bytes;
}

char *adopt_text(struct process *p, char *text)
{
    char *copy;

    p->shell->task->adopted = text;
    copy = copy_text(p, text);
    p->shell->task->adopted = NULL;
    free(text);
    return copy;
}

char *text_replace(struct process *p, const char *text, const char *old, const char *new)
{
    struct string *out = string_new(p);

    for (const char *at; *old && (at = strstr(text, old)); text = at + strlen(old)) {
        string_add(out, text, (size_t)(at - text));
        string_text(out, new);
    }
    string_text(out, text);
    return out->bytes;
}

char *quote_text(struct process *p, const char *text)
{
    if (text_plain(text, "_-+=./:,@%"))
        return copy_text(p, text);
    return format_text(p, "'%s'", text_replace(p, text, "'", "'\\''"));
}

struct string *string_new(struct process *p)
{
    struct string *string = scratch(p->shell, sizeof(*string));

    *string = (struct string){p->shell, scratch(p->shell, FIRST_ROOM + 1), 0, FIRST_ROOM};
    return string;
}

char *string_reserve(struct string *string, size_t size)
{
    if (size > string->room - string->size) {
        size_t room = string->size + string->size / 4 + size_min(size, SIZE_MAX / 2) + FIRST_ROOM;

        string->bytes = pool_resize(string->shell, string->bytes, room + 1);
        string->room = room;
    }
    return string->bytes + string->size;
}

void string_cut(struct string *string, size_t size)
{
    string->bytes[string->size = size] = '\0';
}

void string_add(struct string *string, const void *bytes, size_t size)
{
    memcpy(string_reserve(string, size), bytes, size);
    string_cut(string, string->size + size);
    spend(string->shell, 1 + size / BYTES_A_STEP);
}

void string_text(struct string *string, const char *text)
{
    string_add(string, text, strlen(text));
}

void string_char(struct string *string, int c)
{
    *string_reserve(string, 1) = (char)c;
    string_cut(string, string->size + 1);
    if (string->size % 8 == 1)
        spend(string->shell, 1);
}

void string_vprint(struct string *string, const char *format, va_list arguments)
{
    va_list again;
    int size;

    va_copy(again, arguments);
    size = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (size < 0)
        fault(string->shell, FAULT_MEMORY);
    vsnprintf(string_reserve(string, (size_t)size), (size_t)size + 1, format, arguments);
    string->size += (size_t)size;
    spend(string->shell, 3 + (size_t)size / 16);
}

void string_print(struct string *string, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    string_vprint(string, format, arguments);
    va_end(arguments);
}

struct words *words_new(struct process *p)
{
    struct words *words = scratch(p->shell, sizeof(*words));

    *words = (struct words){p->shell, scratch(p->shell, 5 * sizeof(char *)), 0, 4};
    return words;
}

void words_add(struct words *words, const char *word)
{
    spend(words->shell, 1);
    if (words->count == words->room) {
        words->at = pool_resize(words->shell, words->at, (2 * words->room + 1) * sizeof(char *));
        words->room *= 2;
    }
    words->at[words->count++] = (char *)word;
    words->at[words->count] = NULL;
}

void words_add_all(struct words *words, char *const *more)
{
    while (*more)
        words_add(words, *more++);
}

struct words *words_split(struct process *p, const char *text, const char *separators)
{
    struct words *words = words_new(p);

    for (char *rest = copy_text(p, text); rest;)
        words_add(words, strsep(&rest, separators));
    return words;
}

char *words_join(struct process *p, char *const *words, const char *separator)
{
    struct string *joined = string_new(p);

    for (; *words; words++) {
        string_text(joined, *words);
        string_text(joined, words[1] ? separator : "");
    }
    return joined->bytes;
}

// This is a merge sort, because a task that ended inside qsort() would leak its buffer.
void words_sort(struct words *words, int (*compare)(const char *a, const char *b, void *context),
                void *context)
{
    char **at = words->at, **merged = scratch(words->shell, words->count * sizeof(char *));

    for (size_t run = 1; run < words->count; run *= 2) {
        for (size_t start = 0; start < words->count; start += 2 * run) {
            size_t middle = size_min(start + run, words->count);
            size_t end = size_min(middle + run, words->count);

            for (size_t i = start, a = start, b = middle; i < end; i++) {
                bool takes_a = b == end;

                if (a < middle && b < end) {
                    spend(words->shell, 1 + (strlen(at[a]) + strlen(at[b])) / BYTES_A_STEP);
                    takes_a =
                        (compare ? compare(at[a], at[b], context) : strcmp(at[a], at[b])) <= 0;
                }
                merged[i] = at[takes_a ? a++ : b++];
            }
        }
        memcpy(at, merged, words->count * sizeof(char *));
    }
    pool_free(words->shell, merged);
}

bool glob_matches(struct process *p, const char *pattern, const char *text, int flags)
{
    size_t size = strlen(pattern), work = (size + 1) * (strlen(text) + 1);

    if (work > MATCH_WORK_MOST || size > PATTERN_SIZE_MOST)
        fault(p->shell, FAULT_STEPS);
    spend(p->shell, 1 + work / 32);
    return fnmatch(pattern, text, flags) == 0;
}

bool integer_parse(const char *text, long long *value)
{
    char *end;

    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && !end[strspn(end, " \t")] && errno == 0;
}

const char *add_escape(struct string *out, const char *text, bool octal_needs_zero)
{
    static const char letters[] = "abeEfnrtv\\", meanings[] = "\a\b\033\033\f\n\r\t\v\\";
    const char *letter = *text ? strchr(letters, *text) : NULL;
    bool is_hex = *text == 'x' && isxdigit((uint8_t)text[1]);
    int value = 0, base = is_hex ? 16 : 8;

    if (letter) {
        string_char(out, meanings[letter - letters]);
        return text + 1;
    }
    if (!is_hex && (*text < '0' || *text > (octal_needs_zero ? '0' : '7'))) {
        string_char(out, '\\');
        return text;
    }
    text += is_hex || octal_needs_zero;
    for (int left = is_hex ? 2 : 3; left > 0 && (unsigned)hex_digit(*text) < (unsigned)base; left--)
        value = value * base + hex_digit(*text++);
    string_char(out, value);
    return text;
}
