// SPDX-License-Identifier: BSD-3-Clause
// The trees of files that a sandbox's hosts have, and their memory. Users go through files.h.
#pragma once

#include <sys/types.h>

#include "honeynet/core/flow.h"

enum {
    FILE_PATH_SIZE = 1024,
    FILE_NAME_SIZE = 256,
};

struct file_info {
    mode_t mode;
    uint32_t uid, gid, links;
    uint64_t size, inode;
    time_t time;
};

struct node {
    struct file_info info;
    char *name;
    struct node *parent;
    struct node **children; // in order of their names
    size_t count;
    char *bytes; // the first `kept`, after which a file holds zeroes; or a link's target
    size_t kept, room;
    size_t charged;
    bool is_lost; // there was no room for its bytes, so only its size is known
};

// The root of the flow's host, or NULL if it has no tree.
struct node *node_root(struct decoy_flow *flow);
// Gives the host an empty tree. Until node_filled(), what is added is never refused.
void node_plant(struct decoy_flow *flow);
void node_filled(struct decoy_flow *flow);

// NULL if there is none. `after` gives the first child whose name comes later.
struct node *node_child(const struct node *folder, const char *name);
struct node *node_after(const struct node *folder, const char *name);

// NULL if the sandbox has no room. The folder has no child of that name.
struct node *node_add(struct decoy_flow *flow, struct node *folder, const char *name,
                      struct file_info info);
void node_move(struct node *node, struct node *folder, const char *name);
// With everything below it.
void node_remove(struct decoy_flow *flow, struct node *node);

// Returns 0 or an errno.
int node_write(struct decoy_flow *flow, struct node *node, uint64_t offset, const void *bytes,
               size_t size);
void node_truncate(struct decoy_flow *flow, struct node *node, uint64_t size);
