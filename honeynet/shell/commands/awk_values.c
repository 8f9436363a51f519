// SPDX-License-Identifier: BSD-3-Clause
// Stores what a sandbox's awk program sets.
#include "honeynet/shell/commands/awk_values.h"

#include <math.h>
#include <stdlib.h>

#include "honeynet/shell/language/regex.h"

// Its id is a name, or for an element a name, a space and a key.
struct awk_cell {
    struct awk_cell *next;
    TAILQ_ENTRY(awk_cell) link;
    struct awk_value value;
    char id[];
};

static char *keep(struct pool *pool, const char *text)
{
    return memcpy(pool_alloc(pool, strlen(text) + 1), text, strlen(text));
}

struct awk_memory *awk_memory_new(struct process *p)
{
    struct awk_memory *memory = scratch(p->shell, sizeof(*memory));

    memory->p = p;
    memory->pool = pool_new(p->shell);
    memory->record_pool = pool_new(p->shell);
    TAILQ_INIT(&memory->cells);
    awk_set(memory, "FS", NULL, (struct awk_value){.text = " "});
    awk_set(memory, "OFS", NULL, (struct awk_value){.text = " "});
    awk_set(memory, "RS", NULL, (struct awk_value){.text = "\n"});
    awk_set(memory, "ORS", NULL, (struct awk_value){.text = "\n"});
    awk_set(memory, "NR", NULL, (struct awk_value){0});
    awk_set_field(memory, 0, "");
    return memory;
}

const char *awk_text(struct process *p, struct awk_value value)
{
    bool is_whole = value.number == floor(value.number) && fabs(value.number) < 1e16;

    return value.text ? value.text : format_text(p, is_whole ? "%.0f" : "%.6g", value.number + 0.0);
}

// Unlike strtod(), it takes no word such as "nan" or "0x1" for a number.
static double leading_number(const char *text, const char **end)
{
    char digits[64];

    text += strspn(text, " \t");
    text_copy(digits, size_min(strspn(text, "-+.0123456789eE") + 1, sizeof(digits)), text);
    double number = strtod(digits, (char **)end);

    *end = *end == digits ? NULL : text + (*end - digits);
    return number;
}

double awk_number(struct awk_value value)
{
    return value.text ? leading_number(value.text, &(const char *){NULL}) : value.number;
}

bool awk_is_number(struct awk_value value)
{
    const char *end = NULL;

    if (value.text && value.is_input)
        leading_number(value.text, &end);
    return !value.text || value.is_unset || (end && !end[strspn(end, " \t")]);
}

static struct awk_cell **link_to(struct awk_memory *memory, const char *id)
{
    struct awk_cell **link;
    uint32_t hash = 0;

    for (const char *at = id; *at; at++)
        hash = hash * 31 + (uint8_t)*at;
    for (link = &memory->buckets[hash % AWK_BUCKETS]; *link && !text_is((*link)->id, id);
         link = &(*link)->next)
        spend(memory->p->shell, 1 + strlen(id) / BYTES_A_STEP);
    return link;
}

static const char *id_of(struct awk_memory *memory, const char *name, const char *key)
{
    return key ? format_text(memory->p, "%s %s", name, key) : name;
}

bool awk_has(struct awk_memory *memory, const char *name, const char *key)
{
    return *link_to(memory, id_of(memory, name, key)) != NULL;
}

struct awk_value awk_get(struct awk_memory *memory, const char *name, const char *key)
{
    const struct awk_cell *cell = *link_to(memory, id_of(memory, name, key));
    struct awk_value value = cell ? cell->value : (struct awk_value){.text = "", .is_unset = true};

    if (!key && text_is(name, "NF"))
        return (struct awk_value){.number = (double)memory->field_count};
    if (!cell && key)
        awk_set(memory, name, key, value);
    value.text = value.text ? copy_text(memory->p, value.text) : NULL;
    return value;
}

// Makes the record of these fields.
static void set_fields(struct awk_memory *memory, const char *whole, const struct words *fields)
{
    struct process *p = memory->p;

    whole = whole ? whole : words_join(p, fields->at, awk_text(p, awk_get(memory, "OFS", NULL)));
    pool_clear(memory->record_pool);
    memory->fields = pool_alloc(memory->record_pool, (fields->count + 1) * sizeof(char *));
    for (size_t i = 0; i <= fields->count; i++)
        memory->fields[i] = keep(memory->record_pool, i ? fields->at[i - 1] : whole);
    memory->field_count = fields->count;
}

static struct words *first_fields(struct awk_memory *memory, size_t count)
{
    struct words *fields = words_new(memory->p);

    for (size_t i = 1; i <= count; i++)
        words_add(fields, awk_field(memory, i).text);
    return fields;
}

void awk_set(struct awk_memory *memory, const char *name, const char *key, struct awk_value value)
{
    const char *id = id_of(memory, name, key);
    struct awk_cell **link = link_to(memory, id);

    if (text_is(id, "NF"))
        set_fields(memory, NULL,
                   first_fields(memory, (size_t)fmin(fmax(awk_number(value), 0), INT32_MAX)));
    if (!*link) {
        *link = pool_alloc(memory->pool, sizeof(**link) + strlen(id) + 1);
        memcpy((*link)->id, id, strlen(id));
        TAILQ_INSERT_TAIL(&memory->cells, *link, link);
    }
    value.text = value.text ? keep(memory->pool, value.text) : NULL;
    pool_free(memory->p->shell, (char *)(*link)->value.text);
    (*link)->value = value;
}

struct words *awk_keys(struct awk_memory *memory, const char *name)
{
    const char *prefix = id_of(memory, name, "");
    struct words *keys = words_new(memory->p);
    const struct awk_cell *cell;

    TAILQ_FOREACH (cell, &memory->cells, link) {
        spend(memory->p->shell, 1);
        if (text_after(cell->id, prefix))
            words_add(keys, copy_text(memory->p, text_after(cell->id, prefix)));
    }
    return keys;
}

void awk_delete(struct awk_memory *memory, const char *name, const char *key)
{
    for (char **each = key ? words_split(memory->p, key, "")->at : awk_keys(memory, name)->at;
         *each; each++) {
        struct awk_cell **link = link_to(memory, id_of(memory, name, *each)), *cell = *link;

        if (cell) {
            *link = cell->next;
            TAILQ_REMOVE(&memory->cells, cell, link);
            pool_free(memory->p->shell, (char *)cell->value.text);
            pool_free(memory->p->shell, cell);
        }
    }
}

struct awk_value awk_field(struct awk_memory *memory, size_t number)
{
    return (struct awk_value){
        .text = number <= memory->field_count ? copy_text(memory->p, memory->fields[number]) : "",
        .is_input = true};
}

void awk_set_field(struct awk_memory *memory, size_t number, const char *text)
{
    struct process *p = memory->p;
    struct words *fields;

    if (number == 0) {
        set_fields(memory, text, awk_split(p, text, awk_text(p, awk_get(memory, "FS", NULL))));
        return;
    }
    fields = first_fields(memory, number > memory->field_count ? number : memory->field_count);
    fields->at[number - 1] = (char *)text;
    set_fields(memory, NULL, fields);
}

struct words *awk_split(struct process *p, const char *text, const char *separator)
{
    struct words *fields = words_new(p);
    size_t size = strlen(text), start = 0;
    struct regex *regex;

    if (size == 0)
        return fields;
    if (text_is(separator, " ")) {
        for (char **field = words_split(p, text, " \t\n")->at; *field; field++)
            if (**field)
                words_add(fields, *field);
        return fields;
    }
    if (strlen(separator) == 1)
        return words_split(p, text, separator);
    regex = regex_new(p, separator, REGEX_EXTENDED);
    for (size_t from = 0;
         regex && regex_find(regex, text, size - !*separator, from + !*separator);) {
        if (regex_end(regex, 0) == regex_start(regex, 0) && *separator) {
            from = regex_end(regex, 0) + 1;
            continue;
        }
        words_add(fields, copy_bytes(p, text + start, regex_start(regex, 0) - start));
        from = start = regex_end(regex, 0);
    }
    words_add(fields, copy_text(p, text + start));
    return fields;
}
