// SPDX-License-Identifier: BSD-3-Clause
// The stage's folders (stage.h), and the layer that hides the host's files and adds ours.
#include "runner/stage.h"

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/file.h"
#include "base/os/pathname.h"

struct place place_at(const char *base, const char *path)
{
    struct place place;

    snprintf(place.text, sizeof(place.text), "%s%s", base, path);
    return place;
}

bool make_node(const char *base, const char *path, mode_t mode, struct error *error)
{
    struct place place = place_at(base, path);

    for (char *slash = place.text; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        (void)mkdir(place.text, 0755); // a failure shows below
        *slash = '/';
    }
    if ((S_ISDIR(mode) ? mkdir(place.text, mode & 07777) : mknod(place.text, mode, 0)) == 0 ||
        errno == EEXIST)
        return true;
    return fail_errno(error, "cannot make the sandbox's %s", path);
}

bool stage_make(struct error *error)
{
    if (mount("tmpfs", STAGE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755") != 0)
        return fail_errno(error, "cannot mount a tmpfs for the sandbox");
    // The cover for files is a socket's node, since not even root can open one.
    return make_node(BLANK, "/f", S_IFSOCK, error) && make_node(BLANK, "/d", S_IFDIR, error) &&
           make_node(ROOT, "", S_IFDIR | 0755, error) && mount_bind(ROOT, ROOT, INERT, error);
}

static bool is_outside(const struct view *view, const char *path)
{
    return view->only.count > 0 && !path_within_any(path, &view->only);
}

bool stage_leaves_out(const struct view *view, const char *path)
{
    return is_outside(view, path) || path_within_any(path, &view->secrets) ||
           path_within_any(path, &view->omitted);
}

bool stage_make_layer(struct view *view, struct error *error)
{
    bool ok = true;

    for (size_t i = 0; i < view->secrets.count; i++)
        strings_add(&view->omitted, "%s", view->secrets.items[i]);
    for (const char *const *folder = view_private_folders; *folder; folder++)
        strings_add(&view->omitted, "%s", *folder);
    strings_add(&view->omitted, "/dev");
    strings_sort(&view->omitted);

    for (size_t i = 0; ok && i < view->file_count; i++) {
        const struct view_file *file = &view->files[i];
        mode_t mode = strncmp(file->bytes, ELFMAG, SELFMAG) == 0 ? 0755 : 0644;
        char *folder = path_folder(file->path);

        // A file of ours in a hidden folder would take the place of that folder's whiteout.
        if (!stage_leaves_out(view, folder))
            ok = make_node(LAYER, file->path, S_IFREG | 0644, error) &&
                 file_replace(place_at(LAYER, file->path).text, file->bytes, file->size, mode,
                              error);
        free(folder);
    }
    // A whiteout is the device 0:0. Below another one there is nothing left to hide.
    for (size_t i = 0; ok && i < view->omitted.count; i++)
        ok = is_outside(view, view->omitted.items[i]) ||
             make_node(LAYER, view->omitted.items[i], S_IFCHR, error) || errno == ENOTDIR;
    return ok;
}
