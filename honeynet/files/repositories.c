// SPDX-License-Identifier: BSD-3-Clause
// Writes git repositories into a host's tree, as git would leave them after packing. A sandbox
// chooses their names and objects. What does not fit is left out.
#include "honeynet/files/repositories.h"

#include <stdlib.h>

#include "honeynet/files/account.h"
#include "honeynet/git/history.h"
#include "honeynet/git/pack.h"
#include "honeynet/git/repository.h"

enum {
    // A login stops writing repositories after this many bytes, of which each counts for a least.
    LOGIN_BYTES = LIMIT_GIT_PUSH_BYTES,
    REPOSITORY_BYTES = LOGIN_BYTES / 64,
};

// Its folder, and the user who owns all that is written there.
struct place {
    const struct files *root;
    const char *folder;
    struct account owner;
    time_t time;
};

static void set_owner(const struct place *place, const char *path)
{
    files_set_owner(place->root, path, place->owner.uid, place->owner.gid);
    files_set_time(place->root, path, place->time);
}

// Empties `content`.
static void put(const struct place *place, const char *name, mode_t mode, struct evbuffer *content)
{
    char *path = must_format("%s/%s", place->folder, name);

    *strrchr(path, '/') = '\0';
    files_make_folders(place->root, path);
    path[strlen(path)] = '/';
    if (!text_ends(name, "/"))
        files_put(place->root, path, mode, buffer_bytes(content), evbuffer_get_length(content));
    for (; strlen(path) >= strlen(place->folder); *strrchr(path, '/') = '\0')
        set_owner(place, path);
    evbuffer_drain(content, SIZE_MAX);
    free(path);
}

// Returns their size, even if that is too much to write.
static size_t put_objects(const struct place *place, const struct repository *repository)
{
    struct decoy_sandbox *sandbox = place->root->flow->sandbox;
    struct objects tips = {0}, all;
    char digits[ID_DIGITS + 1];

    for (size_t i = 0; i < repository->ref_count; i++)
        objects_add(&tips, repository->refs[i].object);
    objects_walk(sandbox, &tips, (struct history_end){0}, &all);
    size_t size = pack_size(&all);

    if (size <= LIMIT_GIT_PUSH_BYTES) {
        struct evbuffer *files[] = {buffer_create(), buffer_create()};

        // The name stays the same, so that a later pack replaces this one.
        seed_text(&sandbox->seed, repository->path, ALPHABET_HEX, digits, ID_DIGITS);
        pack_write(&all, files[0], files[1]);
        for (size_t i = 0; i < COUNT_OF(files); i++) {
            char *name = must_format("objects/pack/pack-%s.%s", digits, i ? "idx" : "pack");

            put(place, name, 0444, files[i]);
            buffer_destroy(files[i]);
            free(name);
        }
    }
    free(tips.items);
    free(all.items);
    return size;
}

static size_t put_repository(const struct place *place, const struct repository *repository,
                             bool is_bare)
{
    const struct ref *head = repository_head(repository);
    struct evbuffer *text = buffer_create();

    put(place, "refs/heads/", 0, text);
    put(place, "refs/tags/", 0, text);
    evbuffer_add_printf(text, "ref: %s\n", head ? head->name : "refs/heads/main");
    put(place, "HEAD", 0644, text);
    evbuffer_add_printf(text, "[core]\n\trepositoryformatversion = 0\n\tbare = %s\n",
                        is_bare ? "true" : "false");
    if (!is_bare)
        decoy_flow_print(place->root->flow, text,
                         "[remote \"origin\"]\n\turl = https://git.${domain}/platform/${app}.git\n"
                         "\tfetch = +refs/heads/*:refs/remotes/origin/*\n");
    put(place, "config", 0644, text);
    for (size_t i = 0; i < repository->ref_count; i++)
        evbuffer_add_printf(text, "%s %s\n", OBJECT_NAME(repository->refs[i].object),
                            repository->refs[i].name);
    put(place, "packed-refs", 0644, text);
    buffer_destroy(text);
    return put_objects(place, repository);
}

// Only for a made-up history, whose trees are sound. Files that the host has already stay.
// NOLINTNEXTLINE(misc-no-recursion): it goes as deep as the paths in history.txt
static void check_out(const struct place *place, const char *prefix, const struct object *tree)
{
    struct evbuffer *content = buffer_create();

    for (struct cursor entries = cursor_of(tree->bytes, tree->size); entries.left > 0;) {
        const char *entry = cursor_string(&entries);
        const struct object *object =
            object_find(place->root->flow->sandbox, cursor_take(&entries, ID_BYTES));
        char *name = must_format("%s%s%s", prefix, strchr(entry, ' ') + 1,
                                 object->type == OBJECT_TREE ? "/" : "");
        char *path = must_format("%s/%s", place->folder, name);

        if (object->type == OBJECT_TREE) {
            check_out(place, name, object);
        } else if (files_access(place->root, path, F_OK) == ENOENT) {
            evbuffer_add(content, object->bytes, object->size);
            put(place, name, (mode_t)strtol(entry, NULL, 8) & 0777, content);
        }
        free(name);
        free(path);
    }
    buffer_destroy(content);
}

static struct place place_of(const struct files *root, const char *folder, const char *user)
{
    struct place place = {.root = root, .folder = folder};

    account_named(root, user, &place.owner);
    place.time = strtol(decoy_flow_fact(root->flow, "created_unix"), NULL, 10);
    return place;
}

void repositories_plant(const struct files *root)
{
    struct decoy_flow *flow = root->flow;
    char *checkout = decoy_flow_expand(flow, "/opt/${app}");
    struct place place = place_of(root, checkout, "deploy");
    struct history history;

    if (repository_to_read(flow, checkout + 1) && history_make(flow, checkout, &history))
        check_out(&place, "", object_target(flow->sandbox, history.head));
    for (size_t i = 0; decoy_flow_host(flow)->role == HOST_GIT && company_repositories[i]; i++) {
        char *path = decoy_flow_expand(flow, company_repositories[i]);

        repository_to_read(flow, path);
        free(path);
    }
    free(checkout);
}

void repositories_show(const struct files *root)
{
    struct decoy_flow *flow = root->flow;
    char *checkout = decoy_flow_expand(flow, "opt/${app}");
    size_t written = 0;

    // Any number of repositories can share one large history, and other sandboxes wait meanwhile.
    for (struct repository *repository = NULL;
         written < LOGIN_BYTES && (repository = repository_next(flow, repository));) {
        if (repository->is_in_files)
            continue;
        bool is_bare = !text_is(repository->path, checkout);
        char *folder = is_bare ? must_format(REPOSITORY_ROOT "/%s.git", repository->path)
                               : must_format("/%s/.git", checkout);
        struct place place = place_of(root, folder, is_bare ? "git" : "deploy");

        place.time = repository->pushed ? repository->pushed : place.time;
        written += REPOSITORY_BYTES + put_repository(&place, repository, is_bare);
        repository->is_in_files = true;
        free(folder);
    }
    free(checkout);
}
