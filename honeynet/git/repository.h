// SPDX-License-Identifier: BSD-3-Clause
// The git repositories of a sandbox's hosts. One comes to be when it is first asked for: with a
// made-up history if that is to read it, and empty if it is to push. So no first push is refused.
#pragma once

#include "honeynet/git/object.h"

#define REPOSITORY_ROOT "/srv/git"

enum {
    GIT_NAME_SIZE = 200, // of a ref, or of a repository's path
};

struct ref {
    char name[GIT_NAME_SIZE];
    struct object *object;
};

struct repository {
    struct repository *next;
    char host[NAME_SIZE], path[GIT_NAME_SIZE];
    struct ref *refs;
    size_t ref_count;
    time_t pushed;    // or 0
    bool is_in_files; // the host's tree of files has it as it is now
};

// Gives every spelling of a path, in a URL or over SSH, one form: "team/api". No path is refused,
// since a push that cannot begin raises no alarm. The result has only plain characters, and no
// "..".
void repository_path(const char *given, char out[GIT_NAME_SIZE]);

// Those of the flow's host: the first after NULL, and NULL after the last.
struct repository *repository_next(struct decoy_flow *flow, const struct repository *previous);
// Both return NULL if the sandbox has no room for a new one.
struct repository *repository_to_read(struct decoy_flow *flow, const char *path);
struct repository *repository_to_write(struct decoy_flow *flow, const char *path);

// NULL deletes it. False if there is no room for a new one.
bool repository_set_ref(struct decoy_sandbox *sandbox, struct repository *repository,
                        const char *name, struct object *object);
// The default branch, or NULL.
const struct ref *repository_head(const struct repository *repository);

// The paths of the company's own repositories, which always have a history. They may name facts,
// and end with NULL. The first is the application's.
extern const char *const company_repositories[];
