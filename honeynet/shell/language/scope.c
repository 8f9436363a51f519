// SPDX-License-Identifier: BSD-3-Clause
// Keeps the variables that a sandbox's commands set.
#include "honeynet/shell/language/scope.h"

#include <ctype.h>

size_t name_length(const char *text)
{
    size_t length = 0;

    while (isalnum((uint8_t)text[length]) || text[length] == '_')
        length++;
    return isdigit((uint8_t)*text) ? 0 : length;
}

static struct variable **link_to(struct process *p, const char *name)
{
    struct variable **link = &p->scope->variables;
    size_t passed = 0;

    for (; *link && !text_is((*link)->text, name); link = &(*link)->next)
        passed++;
    spend(p->shell, 1 + passed * (1 + strlen(name) / 32) / 8);
    return link;
}

struct variable *variable_find(struct process *p, const char *name)
{
    return *link_to(p, name);
}

char *variable_get(struct process *p, const char *name)
{
    const struct variable *variable = variable_find(p, name);

    return variable && variable->count ? copy_text(p, variable->text + strlen(name) + 1) : NULL;
}

const char *variable_or(struct process *p, const char *name, const char *otherwise)
{
    const char *value = variable_get(p, name);

    return value ? value : otherwise;
}

struct words *variable_values(struct process *p, const char *name)
{
    const struct variable *variable = variable_find(p, name);
    struct words *values = words_new(p);
    const char *text = variable ? copy_bytes(p, variable->text, variable->size) : NULL;

    for (size_t i = 0; variable && i < variable->count; i++)
        words_add(values, text += strlen(text) + 1);
    return values;
}

struct variable *variable_set_all(struct process *p, const char *name, char *const *values,
                                  bool is_local)
{
    struct scope *scope = p->scope;
    struct variable **link = link_to(p, name), *old = *link, *new;
    size_t size = strlen(name) + 1, count = 0;
    char *end;

    if (old && old->is_readonly)
        return NULL;
    for (; values[count]; count++)
        size += strlen(values[count]) + 1;
    new = pool_alloc(scope->pool, sizeof(*new) + size);
    *new = (struct variable){.level = is_local ? scope->level
                                      : old    ? old->level
                                               : 0,
                             .is_exported = (old && old->is_exported) ||
                                            (scope->exports_all && !name[name_length(name)]),
                             .count = count,
                             .size = size};
    end = stpcpy(new->text, name);
    for (size_t i = 0; i < count; i++)
        end = stpcpy(end + 1, values[i]);
    // It takes the old one's place, or stands before it and so hides it.
    new->next = old;
    if (old && old->level == new->level) {
        new->next = old->next;
        pool_free(p->shell, old);
    }
    return *link = new;
}

struct variable *variable_set(struct process *p, const char *name, const char *value)
{
    return variable_set_all(p, name, (char *[]){(char *)value, NULL}, false);
}

void variable_export(struct process *p, const char *name, const char *value)
{
    struct variable *variable = variable_set(p, name, value);

    if (variable)
        variable->is_exported = true;
}

static void remove_variable(struct process *p, struct variable **link)
{
    struct variable *variable = *link;

    *link = variable->next;
    pool_free(p->shell, variable);
}

void variable_unset(struct process *p, const char *name)
{
    struct variable **link = link_to(p, name);

    if (*link)
        remove_variable(p, link);
}

struct words *variable_names(struct process *p, const char *prefix)
{
    struct words *names = words_new(p);

    for (struct variable *at = p->scope->variables; at; at = at->next)
        if ((*prefix ? text_after(at->text, prefix) != NULL : !at->text[name_length(at->text)]) &&
            variable_find(p, at->text) == at)
            words_add(names, copy_text(p, at->text + strlen(prefix)));
    words_sort(names, NULL, NULL);
    return names;
}

void scope_return_to(struct process *p, unsigned level)
{
    size_t passed = 0;

    for (struct variable **link = &p->scope->variables; *link; passed++) {
        if ((*link)->level > level)
            remove_variable(p, link);
        else
            link = &(*link)->next;
    }
    p->scope->level = level;
    spend(p->shell, passed / 8);
}

void scope_fork(struct process *p, bool is_new_program)
{
    const struct scope *old = p->scope;
    struct scope *new = scratch(p->shell, sizeof(*new));
    struct variable **last = &new->variables;

    *new = is_new_program ? (struct scope){.files = old->files} : *old;
    new->pool = pool_new(p->shell);
    new->variables = NULL;
    for (const struct variable *at = old->variables; at; at = at->next) {
        spend(p->shell, 1);
        if (is_new_program ? !at->is_exported : text_is(at->text, "trap EXIT"))
            continue;
        *last = memcpy(pool_alloc(new->pool, sizeof(*at) + at->size), at, sizeof(*at) + at->size);
        if (is_new_program) {
            (*last)->level = 0;
            (*last)->is_readonly = false;
        }
        last = &(*last)->next;
        *last = NULL;
    }
    p->scope = new;
}

void scope_log_in(struct process *p)
{
    const struct files *files = &p->scope->files;
    const char *const settings[][2] = {
        {"SHELL", "/bin/bash"},
        {"PWD", files->folder},
        {"LOGNAME", files->user.name},
        {"HOME", files->user.home},
        {"LANG", "C.UTF-8"},
        {"USER", files->user.name},
        {"SHLVL", "1"},
        {"PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
    };

    for (size_t i = 0; i < COUNT_OF(settings); i++)
        variable_export(p, settings[i][0], settings[i][1]);
}
