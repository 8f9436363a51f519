// SPDX-License-Identifier: BSD-3-Clause
// Builds a root in which a sandbox can change the host's files, in memory and for itself alone.
//
// Each of the host's mounts gets two overlays. The lower shows it idmapped, so that root's files
// belong to the sandbox's root, but reads it as a user without rights, so that what only root may
// read stays unreadable. The upper takes the changes. One overlay could not do both, since it uses
// the same rights on all its layers.
//
// With view->only the root is empty, and each of those folders counts as a mount. Whiteouts for the
// rest would miss what the host makes later.
//
// The caller's root mounts them, in a thread with a mount namespace of its own. In a user
// namespace, overlayfs could not mark folders on a tmpfs before Linux 6.6, and renaming one fails.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <pwd.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/pathname.h"
#include "runner/stage.h"

// Only root may read these, and package managers fail on that. They make them anew if missing.
static const char *const remade_files[] = {
    "/etc/.pwd.lock",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/shadow-",
    "/var/cache/apt/archives/lock",
    "/var/cache/apt/archives/partial",
    "/var/cache/debconf/passwords.dat",
    "/var/cache/ldconfig/aux-cache",
    "/var/lib/apt/lists/lock",
    "/var/lib/apt/lists/partial",
    "/var/lib/dpkg/lock",
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/triggers/Lock",
    "/var/log/apt/term.log",
};

struct builder {
    struct view *view;
    uid_t root; // the sandbox's, as the host knows it
    int userns; // for idmapping, or -1
    struct error *error;
    bool ok;
};

// These change only the calling thread.
static void act_as(uid_t user)
{
    setfsgid(user);
    setfsuid(user);
}

static bool everyone_may(const char *path, int mode)
{
    act_as(IDENTITY_READER);
    bool allowed = faccessat(AT_FDCWD, path, mode, AT_EACCESS) == 0;

    act_as(0);
    return allowed;
}

// Accounts can be used and added only with a shadow file. This one has no password.
static void add_shadow(struct view *view)
{
    FILE *accounts = fopen("/etc/passwd", "re");
    char *text = NULL;
    size_t size = 0;

    if (!accounts)
        return;
    FILE *shadow = open_memstream(&text, &size);

    INVARIANT(shadow);
    for (const struct passwd *account; (account = fgetpwent(accounts));)
        fprintf(shadow, "%s:*:::::::\n", account->pw_name);
    INVARIANT(fclose(shadow) == 0);
    view_add_file(view, "/etc/shadow", text, size);
    free(text);
    fclose(accounts);
}

// Nothing could be made in a folder that is closed, so the first such on the way is left out.
static void clear_way_to(struct view *view, const char *path)
{
    char *step = must_strdup(path);

    for (char *slash = step; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (!everyone_may(step, X_OK)) {
            view_omit(view, step);
            break;
        }
        *slash = '/';
    }
    free(step);
}

static bool add_to_empty_root(struct view *view, const char *path, struct error *error)
{
    char target[PATH_MAX] = "";

    if (stage_leaves_out(view, path))
        return true;
    if (readlink(path, target, sizeof(target) - 1) < 0) {
        if (errno == ENOENT)
            return true;
        strings_add(&view->mounts, "%s", path);
        return make_node(LAYER, path, S_IFDIR | 0755, error);
    }
    char *folder = path_folder(path);
    bool ok = make_node(LAYER, folder, S_IFDIR | 0755, error) &&
              (symlink(target, place_at(LAYER, path).text) == 0 ||
               fail_errno(error, "cannot make the sandbox's %s", path));

    free(folder);
    return ok;
}

static bool make_layer(const struct builder *builder)
{
    struct view *view = builder->view;

    for (size_t i = 0; i < COUNT_OF(remade_files); i++) {
        view_omit(view, remade_files[i]);
        clear_way_to(view, remade_files[i]);
    }
    for (size_t i = 0; i < view->share_count; i++)
        clear_way_to(view, view->shares[i].path);
    add_shadow(view);
    if (chown(STAGE, builder->root, builder->root) != 0)
        return fail_errno(builder->error, "cannot give the sandbox its layer");
    act_as(builder->root);
    bool ok = true;

    for (size_t i = 0; ok && i < view->only.count; i++)
        ok = add_to_empty_root(view, view->only.items[i], builder->error);
    ok = ok && stage_make_layer(view, builder->error);
    act_as(0);
    return ok;
}

// The layers are named by descriptor, since commas and colons in paths would need escaping.
static bool mount_lower(const struct builder *builder, const char *path, const char *host)
{
    char options[64 + sizeof(struct place)];

    act_as(builder->root);
    bool ok = make_node(LAYER, path, S_IFDIR | 0755, builder->error);
    int layer = open(place_at(LAYER, path).text, O_PATH | O_CLOEXEC);

    snprintf(options, sizeof(options), "lowerdir=/proc/self/fd/%d:%s", layer, host);
    act_as(IDENTITY_READER);
    ok = ok && mount("overlay", place_at(ROOT, path).text, "overlay",
                     MS_RDONLY | MS_NOSUID | MS_NODEV, options) == 0;
    int cause = errno;

    act_as(0);
    fd_close(&layer);
    errno = cause;
    return ok;
}

static bool mount_upper(const char *path, const char *base, const char *host)
{
    struct place upper = place_at(base, "/upper");
    struct place work = place_at(base, "/work");
    int lower = open(place_at(ROOT, path).text, O_PATH | O_CLOEXEC);
    // With xino, a socket has the device and inode by which the broker knows its listener.
    char *options = must_format("lowerdir=/proc/self/fd/%d,upperdir=%s,workdir=%s,xino=on,"
                                "redirect_dir=on,index=off,metacopy=off",
                                lower, upper.text, work.text);
    struct stat info;
    bool ok =
        stat(host, &info) == 0 && mkdir(upper.text, 0) == 0 && mkdir(work.text, 0700) == 0 &&
        chown(upper.text, info.st_uid, info.st_gid) == 0 && chmod(upper.text, info.st_mode) == 0 &&
        mount("overlay", place_at(ROOT, path).text, "overlay", MS_NOSUID | MS_NODEV, options) == 0;
    int cause = errno;

    fd_close(&lower);
    free(options);
    errno = cause;
    return ok;
}

// Only the root must be writable. Another mount is read-only if it cannot be idmapped or is an
// overlay itself, and closed if it cannot be a layer at all, as FAT cannot.
static bool show_folder(const struct builder *builder, const char *path, size_t number)
{
    bool is_root = strcmp(path, "/") == 0;
    int tree = mount_copy(path, 0, MOUNT_ATTR_RDONLY, builder->userns);
    char base[48];

    if (tree < 0 && is_root)
        return fail_errno(builder->error, "--writable-root needs Linux 5.19 and a root file system "
                                          "that can be idmapped, as a container's cannot");
    if (tree < 0)
        tree = mount_copy(path, 0, MOUNT_ATTR_RDONLY, -1);
    snprintf(base, sizeof(base), STAGE "/%zu", number);
    struct place host = place_at(base, "/host");
    bool ok = make_node(host.text, "", S_IFDIR | 0755, builder->error) &&
              (is_root && builder->view->only.count > 0
                   ? chown(host.text, builder->root, builder->root) == 0 ||
                         fail_errno(builder->error, "cannot give the sandbox its root")
                   : mount_attach(tree, host.text, builder->error));

    fd_close(&tree);
    if (!ok)
        return false;
    if (mount_lower(builder, path, host.text)) {
        if (mount_upper(path, base, host.text) || !is_root)
            return true;
    } else if (errno == EINVAL && !is_root && strcmp(path, "/usr") != 0) {
        return mount_cover(place_at(ROOT, path).text, BLANK, builder->error);
    }
    return fail_errno(builder->error, "cannot make %s writable through overlayfs", path);
}

// A copy of one mount shows what other mounts cover, so each of those must be covered again.
static bool show_mount(const struct builder *builder, const char *path, size_t number)
{
    struct place target = place_at(ROOT, path);
    struct stat ours = {0};
    struct stat host = {0};
    struct stat shown;

    (void)lstat(place_at(LAYER, path).text, &ours);
    if (stage_leaves_out(builder->view, path) || S_ISREG(ours.st_mode) ||
        lstat(target.text, &shown) != 0 || S_ISLNK(shown.st_mode))
        return true;
    (void)lstat(path, &host);
    if (S_ISDIR(host.st_mode) && everyone_may(path, X_OK))
        return show_folder(builder, path, number);
    if (S_ISREG(host.st_mode) && everyone_may(path, R_OK))
        return mount_bind(path, target.text, INERT | MOUNT_ATTR_RDONLY, builder->error);
    return mount_cover(target.text, BLANK, builder->error);
}

static bool build(const struct builder *builder)
{
    struct view *view = builder->view;

    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        syscall(SYS_setgroups, 0, NULL) != 0)
        return fail_errno(builder->error, "--writable-root needs the host's root");
    umask(0);
    if (!stage_make(builder->error) || !make_layer(builder) || !show_folder(builder, "/", 0))
        return false;
    strings_add(&view->mounts, "/"); // so that it is the first, even in a chroot
    strings_sort(&view->mounts);
    for (size_t i = 1; i < view->mounts.count; i++)
        if (!show_mount(builder, view->mounts.items[i], i))
            return false;
    view->writable_root = mount_copy(ROOT, AT_RECURSIVE, INERT, -1);
    return view->writable_root >= 0 || fail_errno(builder->error, "cannot copy the sandbox's root");
}

static void *build_thread(void *context)
{
    struct builder *builder = context;

    builder->ok = build(builder);
    return NULL;
}

bool writable_root_make(struct view *view, const struct identity *identity, struct error *error)
{
    bool shifted = identity->kind == IDENTITY_SHIFTED;
    struct builder builder = {view, shifted ? identity->first : 0, -1, error, false};
    pthread_t thread;

    if (identity->kind == IDENTITY_CALLER || identity->count == 1)
        return fail(error, "--writable-root needs the host's root: the kernel lets no other user "
                           "change root's files, even in a copy");
    if (shifted && (builder.userns = identity_namespace(identity, error)) < 0)
        return false;
    errno = pthread_create(&thread, NULL, build_thread, &builder);
    if (errno == 0)
        pthread_join(thread, NULL);
    else
        fail_errno(error, "cannot start a thread");
    fd_close(&builder.userns);
    return builder.ok;
}
