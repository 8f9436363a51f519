// SPDX-License-Identifier: BSD-3-Clause
// The files that a sandbox sees. view.c and shares.c plan it on the host; root.c builds it inside.
//
// A read-only bind mount would still let connect() reach the host's Unix sockets, and open() its
// FIFOs. So the host's files are shown through overlays, whose inodes are their own: a socket seen
// there has no listener, and a FIFO no other end. An overlay's upper layer also hides files without
// a trace, and adds ours. Shared folders must be the real thing, so they are bind mounts, in which
// secrets and FIFOs are covered one by one; filter.h deals with their sockets.
#pragma once

#include "runner/identity.h"
#include "runner/strings.h"

struct share {
    char *path;
    bool writable;
    int tree; // a detached copy of its mounts, or -1 until one is made
};

struct view_file {
    char *path;
    void *bytes;
    size_t size;
};

// The zero value is empty. All paths in it are canonical.
struct view {
    char *directory;              // where the command starts
    struct share *shares;         // outermost first, after view_finish()
    size_t share_count;           //
    struct view_file *files;      // ours, in place of the host's
    size_t file_count;            //
    struct strings secrets;       // unreadable everywhere
    struct strings state_folders; // secrets of which no part may be shared
    struct strings omitted;       // left out of the read-only part
    struct strings only;          // with `writable`: if any, the host's other paths are left out
    struct strings fixed;         // names in shared folders that cannot be renamed or removed
    struct strings mounts;        // the host's mount points
    bool proc_read_only;
    bool writable;     // the host's files can be changed, in a copy that ends with the sandbox
    int writable_root; // that copy, detached, after view_finish(); 0 until then
};

// Folders that are the sandbox's own. Ends with NULL.
extern const char *const view_private_folders[];

// Shares the current directory, unless it is "/".
bool view_share_directory(struct view *view, struct error *error);
bool view_share(struct view *view, const char *path, bool writable, struct error *error);

// Keeps the sandbox from reading a file or folder, and from changing what this path leads to.
// Both do nothing if there is no such file.
void view_hide(struct view *view, const char *path);
void view_omit(struct view *view, const char *path);

// Hides a gateway's state folder. view_finish() refuses to share any part of it, by any path.
void view_hide_state(struct view *view, const char *folder);

// Makes a folder that the sandbox could otherwise make first, so that it can be hidden.
void view_reserve(const struct view *view, const char *path);

// Copies the bytes. The file is executable if they are a program's.
void view_add_file(struct view *view, const char *path, const void *bytes, size_t size);

// Completes the plan. May change the identity, if the shared folders cannot be idmapped.
bool view_finish(struct view *view, struct identity *identity, struct error *error);

// In the sandbox's first process: builds the view and makes it the root.
bool view_enter(struct view *view, const struct identity *identity, struct error *error);

void view_clear(struct view *view);

// Between this module's files (shares.c, writable_root.c).

// Sets view->writable_root.
bool writable_root_make(struct view *view, const struct identity *identity, struct error *error);

// Adds the FIFOs in shared folders, and other links to secret files, to the secrets.
void shares_search(struct view *view);
// Gives each share its tree, if it has none. userns idmaps it, unless that is -1.
bool shares_open(struct view *view, int userns, struct error *error);
void shares_close(struct view *view);
// Mounts one below `root`. `blank` is a folder that holds the empty folder "d" and the file "f".
bool share_mount(const struct view *view, const struct share *share, const char *root,
                 const char *blank, struct error *error);

// A detached copy of a mount, or -1 with errno. `recursive` is AT_RECURSIVE or 0.
int mount_copy(const char *path, unsigned recursive, uint64_t flags, int userns);
bool mount_attach(int tree, const char *target, struct error *error);
// Binds one file or folder over another, following no last link, with these MOUNT_ATTR flags.
bool mount_bind(const char *source, const char *target, uint64_t flags, struct error *error);
// Makes a file or folder unreadable.
bool mount_cover(const char *target, const char *blank, struct error *error);
