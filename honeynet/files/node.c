// SPDX-License-Identifier: BSD-3-Clause
// Keeps the files that a sandbox makes, and charges it for them.
#include "honeynet/files/node.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    // It covers the longest name, so that renaming needs no room.
    NODE_COST = sizeof(struct node) + FILE_NAME_SIZE + 64,
    LARGE_FILE = 1 << 20,
    FIRST_INODE = 131073,
};

struct tree {
    struct tree *next; // the most recently used first
    char host[NAME_SIZE];
    struct node *root;
};

struct forest {
    struct tree *trees;
    uint64_t inodes;
    bool is_filling;
};

// Returns what was charged for it. It uses no stack, since a sandbox chooses the depth.
static size_t free_below(struct node *top)
{
    struct node *end = top->parent;
    size_t charged = 0;

    for (struct node *node = top, *parent; node != end; node = parent) {
        while (node->count > 0)
            node = node->children[--node->count];
        parent = node->parent;
        charged += node->charged;
        free(node->name);
        free(node->children);
        free(node->bytes);
        free(node);
    }
    return charged;
}

static size_t drop_trees(struct tree **link)
{
    size_t charged = 0;

    for (struct tree *tree; (tree = *link); free(tree)) {
        *link = tree->next;
        charged += free_below(tree->root);
    }
    return charged;
}

static void clear_forest(void *forest)
{
    drop_trees(&((struct forest *)forest)->trees);
}

static struct forest *forest_of(struct decoy_flow *flow)
{
    static const struct state_kind kind = {sizeof(struct forest), clear_forest};

    return decoy_sandbox_state(flow->sandbox, &kind);
}

struct node *node_root(struct decoy_flow *flow)
{
    struct forest *forest = forest_of(flow);

    for (struct tree **link = &forest->trees, *tree; (tree = *link); link = &tree->next) {
        if (text_is(tree->host, decoy_flow_host(flow)->name)) {
            *link = tree->next;
            tree->next = forest->trees;
            return (forest->trees = tree)->root;
        }
    }
    return NULL;
}

void node_plant(struct decoy_flow *flow)
{
    struct forest *forest = forest_of(flow);
    struct tree *tree = must_alloc(sizeof(*tree)), **link = &forest->trees;

    text_copy(tree->host, sizeof(tree->host), decoy_flow_host(flow)->name);
    tree->root = must_alloc(sizeof(*tree->root));
    tree->root->info =
        (struct file_info){.mode = S_IFDIR | 0755, .links = 2, .size = 4096, .inode = 2};
    tree->next = forest->trees;
    forest->trees = tree;
    for (size_t count = 0; *link && count < LIMIT_FILE_HOSTS; count++)
        link = &(*link)->next;
    decoy_sandbox_refund(flow->sandbox, drop_trees(link));
    forest->is_filling = true;
}

void node_filled(struct decoy_flow *flow)
{
    forest_of(flow)->is_filling = false;
}

static bool charge(struct decoy_flow *flow, size_t *charged, size_t size)
{
    if (!decoy_sandbox_charge(flow->sandbox, size))
        return forest_of(flow)->is_filling;
    *charged += size;
    return true;
}

// The place of the first child whose name does not come before this one.
static size_t place_of(const struct node *folder, const char *name)
{
    size_t low = 0, high = folder->count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (strcmp(folder->children[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct node *node_child(const struct node *folder, const char *name)
{
    size_t at = place_of(folder, name);

    return at < folder->count && text_is(folder->children[at]->name, name) ? folder->children[at]
                                                                           : NULL;
}

struct node *node_after(const struct node *folder, const char *name)
{
    size_t at = place_of(folder, name) + (node_child(folder, name) != NULL);

    return at < folder->count ? folder->children[at] : NULL;
}

static void attach(struct node *node, struct node *folder, const char *name)
{
    size_t at = place_of(folder, name);
    char *copy = must_strdup(name);

    free(node->name);
    node->name = copy;
    node->parent = folder;
    folder->children = must_resize(folder->children, folder->count + 1, sizeof(node));
    memmove(folder->children + at + 1, folder->children + at,
            (folder->count++ - at) * sizeof(node));
    folder->children[at] = node;
    folder->info.links += S_ISDIR(node->info.mode);
}

static void detach(struct node *node)
{
    struct node *folder = node->parent;
    size_t at = place_of(folder, node->name);

    memmove(folder->children + at, folder->children + at + 1,
            (--folder->count - at) * sizeof(node));
    folder->children = must_resize(folder->children, folder->count + 1, sizeof(node));
    folder->info.links -= S_ISDIR(node->info.mode);
    folder->info.time = time(NULL);
}

struct node *node_add(struct decoy_flow *flow, struct node *folder, const char *name,
                      struct file_info info)
{
    struct node *node;
    size_t charged = 0;

    if (!charge(flow, &charged, NODE_COST))
        return NULL;
    node = must_alloc(sizeof(*node));
    info.inode = FIRST_INODE + forest_of(flow)->inodes++;
    info.links = 1 + S_ISDIR(info.mode);
    info.size = S_ISDIR(info.mode) ? 4096 : 0;
    *node = (struct node){.info = info, .charged = charged};
    attach(node, folder, name);
    folder->info.time = info.time;
    return node;
}

void node_move(struct node *node, struct node *folder, const char *name)
{
    detach(node);
    attach(node, folder, name);
    folder->info.time = time(NULL);
}

void node_remove(struct decoy_flow *flow, struct node *node)
{
    detach(node);
    decoy_sandbox_refund(flow->sandbox, free_below(node));
}

static void drop_bytes(struct decoy_flow *flow, struct node *node)
{
    size_t refund = size_min(node->room, node->charged);

    decoy_sandbox_refund(flow->sandbox, refund);
    node->charged -= refund;
    free(node->bytes);
    node->bytes = NULL;
    node->kept = node->room = 0;
}

static bool make_room(struct decoy_flow *flow, struct node *node, uint64_t end)
{
    size_t room = size_min(end + node->kept / 4, LIMIT_FILE_BYTES);

    if (end <= node->room)
        return true;
    if (end > room || !charge(flow, &node->charged, room - node->room))
        return false;
    node->bytes = must_resize(node->bytes, room + 1, 1);
    node->room = room;
    return true;
}

int node_write(struct decoy_flow *flow, struct node *node, uint64_t offset, const void *bytes,
               size_t size)
{
    uint64_t end = offset + size;

    if (offset > INT64_MAX / 2)
        return EFBIG;
    if (size == 0)
        return 0;
    // A large upload seems to succeed, so that the log shows what its sender does next.
    if (!node->is_lost && !make_room(flow, node, end)) {
        if (end < LARGE_FILE)
            return ENOSPC;
        drop_bytes(flow, node);
        node->is_lost = true;
    }
    if (!node->is_lost) {
        if (offset > node->kept)
            memset(node->bytes + node->kept, 0, offset - node->kept);
        memcpy(node->bytes + offset, bytes, size);
        node->kept = end > node->kept ? end : node->kept;
        node->bytes[node->kept] = '\0';
    }
    node->info.size = end > node->info.size ? end : node->info.size;
    node->info.time = time(NULL);
    return 0;
}

void node_truncate(struct decoy_flow *flow, struct node *node, uint64_t size)
{
    if (size == 0) {
        drop_bytes(flow, node);
        node->is_lost = false;
    }
    node->kept = size_min(node->kept, size);
    node->info.size = size;
    node->info.time = time(NULL);
}
