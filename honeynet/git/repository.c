// SPDX-License-Identifier: BSD-3-Clause
// Keeps each host's repositories and their refs, under names that a sandbox chooses.
#include "honeynet/git/repository.h"

#include <stdlib.h>

#include "honeynet/git/history.h"

#define MAIN "refs/heads/main"

const char *const company_repositories[] = {"platform/${app}", "platform/infra", "platform/tools",
                                            "marketing/website", NULL};

static void clear_list(void *list)
{
    for (struct repository *repository = *(struct repository **)list, *next; repository;
         repository = next) {
        next = repository->next;
        free(repository->refs);
        free(repository);
    }
}

static struct repository **list_of(struct decoy_sandbox *sandbox)
{
    static const struct state_kind kind = {sizeof(struct repository *), clear_list};

    return decoy_sandbox_state(sandbox, &kind);
}

void repository_path(const char *given, char out[GIT_NAME_SIZE])
{
    static const char *const endings[] = {"/", ".git", "/"};
    const char *below = text_after(given, REPOSITORY_ROOT "/");

    given = below ? below : given;
    text_copy(out, GIT_NAME_SIZE, given + strspn(given, "/~"));
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (text_ends(out, endings[i]))
            out[strlen(out) - strlen(endings[i])] = '\0';
    for (char *at = out; *at; at++)
        if (!strchr(ALPHABET_MIXED "/._-", *at) || text_after(at, ".."))
            *at = '_';
}

struct repository *repository_next(struct decoy_flow *flow, const struct repository *previous)
{
    struct repository *repository = previous ? previous->next : *list_of(flow->sandbox);

    while (repository && !text_is(repository->host, flow->host))
        repository = repository->next;
    return repository;
}

static bool is_the_companys(struct decoy_flow *flow, const char *path)
{
    bool found = false;

    for (const char *const *own = company_repositories; *own && !found; own++) {
        char *expanded = decoy_flow_expand(flow, *own);

        found = text_is(expanded, path);
        free(expanded);
    }
    return found;
}

static struct repository *find_or_add(struct decoy_flow *flow, const char *path, bool has_history)
{
    struct decoy_sandbox *sandbox = flow->sandbox;
    struct repository *repository = NULL;
    struct history history = {0};

    while ((repository = repository_next(flow, repository)))
        if (text_is(repository->path, path))
            return repository;
    if (((has_history || is_the_companys(flow, path)) && !history_make(flow, path, &history)) ||
        !decoy_sandbox_charge(sandbox, sizeof(*repository)))
        return NULL;
    repository = must_alloc(sizeof(*repository));
    repository->next = *list_of(sandbox);
    *list_of(sandbox) = repository;
    text_copy(repository->host, sizeof(repository->host), flow->host);
    text_copy(repository->path, sizeof(repository->path), path);
    repository_set_ref(sandbox, repository, MAIN, history.head);
    repository_set_ref(sandbox, repository, history.tag_name, history.tagged);
    return repository;
}

struct repository *repository_to_read(struct decoy_flow *flow, const char *path)
{
    return find_or_add(flow, path, true);
}

struct repository *repository_to_write(struct decoy_flow *flow, const char *path)
{
    return find_or_add(flow, path, false);
}

// The refs stay in order of their names, as git lists them.
bool repository_set_ref(struct decoy_sandbox *sandbox, struct repository *repository,
                        const char *name, struct object *object)
{
    size_t at = 0, count = repository->ref_count;

    while (at < count && strcmp(repository->refs[at].name, name) < 0)
        at++;
    if (at == count || !text_is(repository->refs[at].name, name)) {
        if (!object)
            return true;
        if (count == LIMIT_GIT_REFS || !decoy_sandbox_charge(sandbox, sizeof(struct ref)))
            return false;
        repository->refs = must_resize(repository->refs, count + 1, sizeof(struct ref));
        memmove(&repository->refs[at + 1], &repository->refs[at],
                (count - at) * sizeof(struct ref));
        text_copy(repository->refs[at].name, GIT_NAME_SIZE, name);
        repository->ref_count++;
    }
    repository->refs[at].object = object;
    repository->is_in_files = false;
    if (!object) {
        memmove(&repository->refs[at], &repository->refs[at + 1],
                (--repository->ref_count - at) * sizeof(struct ref));
        decoy_sandbox_refund(sandbox, sizeof(struct ref));
    }
    return true;
}

const struct ref *repository_head(const struct repository *repository)
{
    const struct ref *head = NULL;

    for (size_t i = 0; i < repository->ref_count; i++) {
        const struct ref *ref = &repository->refs[i];

        if (text_is(ref->name, MAIN))
            return ref;
        if (text_is(ref->name, "refs/heads/master") ||
            (!head && text_after(ref->name, "refs/heads/")))
            head = ref;
    }
    return head;
}
