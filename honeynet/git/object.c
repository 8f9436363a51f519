// SPDX-License-Identifier: BSD-3-Clause
// Keeps git objects, and follows the links in them. A sandbox may have written any of them.
#include "honeynet/git/object.h"

#include <openssl/evp.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "honeynet/core/work.h"

// A balanced tree, since a sandbox could choose ids that collide in a hash table.
struct table {
    void *root;
    uint64_t walks;
};

static void clear_table(void *table)
{
    tdestroy(((struct table *)table)->root, free);
}

static struct table *table_of(struct decoy_sandbox *sandbox)
{
    static const struct state_kind kind = {sizeof(struct table), clear_table};

    return decoy_sandbox_state(sandbox, &kind);
}

// An object begins with its id.
static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, ID_BYTES);
}

void objects_add(struct objects *list, struct object *object)
{
    // The room is always the next power of two.
    if ((list->count & (list->count - 1)) == 0)
        list->items =
            must_resize(list->items, list->count ? 2 * list->count : 1, sizeof(struct object *));
    list->items[list->count++] = object;
}

bool objects_have(const struct objects *list, const struct object *object)
{
    for (size_t i = 0; list && i < list->count; i++)
        if (list->items[i] == object)
            return true;
    return false;
}

struct object *object_find(struct decoy_sandbox *sandbox, const uint8_t id[ID_BYTES])
{
    struct object **found = tfind(id, &table_of(sandbox)->root, compare_ids);

    return found ? *found : NULL;
}

struct object *object_named(struct decoy_sandbox *sandbox, const char *digits)
{
    char text[ID_DIGITS + 1] = "";
    uint8_t id[ID_BYTES];

    memcpy(text, digits, strnlen(digits, ID_DIGITS));
    return hex_decode(id, sizeof(id), text) ? object_find(sandbox, id) : NULL;
}

char *object_name(const struct object *object, char out[ID_DIGITS + 1])
{
    hex_encode(out, object->id, ID_BYTES);
    return out;
}

void digest_slice(void *hash, const void *slice, size_t size)
{
    INVARIANT(EVP_DigestUpdate(hash, slice, size));
}

static void copy_slice(void *context, const void *slice, size_t size)
{
    struct object *object = context;

    memcpy(object->bytes + object->size, slice, size);
    object->size += size;
}

struct object *object_put(struct decoy_sandbox *sandbox, enum object_type type, const void *bytes,
                          size_t size, struct objects *fresh)
{
    static const char *const names[] = {"", "commit", "tree", "blob", "tag"};
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    struct object *object;
    uint8_t id[ID_BYTES];
    char head[32];

    snprintf(head, sizeof(head), "%s %zu", names[type], size);
    INVARIANT(hash && EVP_DigestInit_ex(hash, EVP_sha1(), NULL) &&
              EVP_DigestUpdate(hash, head, strlen(head) + 1));
    work_in_slices(bytes, size, digest_slice, hash);
    INVARIANT(EVP_DigestFinal_ex(hash, id, NULL));
    EVP_MD_CTX_free(hash);
    if ((object = object_find(sandbox, id)) ||
        !decoy_sandbox_charge(sandbox, size + OBJECT_OVERHEAD))
        return object;
    object = must_alloc(sizeof(*object) + size + 1); // so that a commit can be read as a string
    object->type = type;
    memcpy(object->id, id, ID_BYTES);
    work_in_slices(bytes, size, copy_slice, object);
    INVARIANT(tsearch(object, &table_of(sandbox)->root, compare_ids));
    if (fresh)
        objects_add(fresh, object);
    return object;
}

void objects_forget(struct decoy_sandbox *sandbox, const struct objects *fresh)
{
    for (size_t i = 0; i < fresh->count; i++) {
        tdelete(fresh->items[i], &table_of(sandbox)->root, compare_ids);
        decoy_sandbox_refund(sandbox, fresh->items[i]->size + OBJECT_OVERHEAD);
        free(fresh->items[i]);
    }
}

struct object *object_target(struct decoy_sandbox *sandbox, const struct object *object)
{
    const char *digits =
        text_after((const char *)object->bytes, object->type == OBJECT_TAG ? "object " : "tree ");

    return digits && (object->type == OBJECT_TAG || object->type == OBJECT_COMMIT)
               ? object_named(sandbox, digits)
               : NULL;
}

// The id in the line after this one, if that line names a parent.
static const char *next_parent(const char *line)
{
    const char *end = strchr(line, '\n');

    return end ? text_after(end + 1, "parent ") : NULL;
}

bool object_has_parents(const struct object *object)
{
    return object->type == OBJECT_COMMIT && next_parent((const char *)object->bytes);
}

struct walk {
    struct decoy_sandbox *sandbox;
    uint64_t number;
    struct objects *reached;
    bool is_whole;
};

static void reach(struct walk *walk, struct object *object, uint32_t depth)
{
    work_yield();
    walk->is_whole &= object != NULL;
    if (!object || object->walk == walk->number)
        return;
    object->walk = walk->number;
    object->depth = depth;
    objects_add(walk->reached, object);
}

static void reach_entries(struct walk *walk, const struct object *tree)
{
    for (struct cursor entries = cursor_of(tree->bytes, tree->size); entries.left > 0;) {
        bool is_submodule = text_after(cursor_string(&entries), "160000 ");
        const uint8_t *id = cursor_take(&entries, ID_BYTES);

        if (!is_submodule)
            reach(walk, id ? object_find(walk->sandbox, id) : NULL, 0);
    }
}

bool objects_walk(struct decoy_sandbox *sandbox, const struct objects *from, struct history_end end,
                  struct objects *out)
{
    struct walk walk = {sandbox, ++table_of(sandbox)->walks, out, true};

    *out = (struct objects){0};
    for (size_t i = 0; i < from->count; i++)
        reach(&walk, from->items[i], 1);
    for (size_t i = 0; i < out->count; i++) {
        const struct object *object = out->items[i];

        if (object->type == OBJECT_TREE)
            reach_entries(&walk, object);
        else if (object->type != OBJECT_BLOB)
            reach(&walk, object_target(sandbox, object), object->depth);
        if (object->type != OBJECT_COMMIT ||
            (end.depth ? object->depth >= end.depth : objects_have(end.commits, object)))
            continue;
        for (const char *parent = (const char *)object->bytes; (parent = next_parent(parent));)
            reach(&walk, object_named(sandbox, parent), object->depth + 1);
    }
    return walk.is_whole;
}
