// SPDX-License-Identifier: BSD-3-Clause
// Follows a sandbox's paths through a host's tree, and checks its user's rights.
#include "honeynet/files/files.h"

#include <stdio.h>

enum {
    LINKS_MOST = 8,
};

enum how {
    FOLLOW = 1,     // a link that is the last part
    MAY_BE_NEW = 2, // the last part need not exist
    ANY_RIGHTS = 4,
};

struct place {
    struct node *folder, *node; // the last is NULL for a new name
    char name[FILE_NAME_SIZE];
};

static bool in_group(const struct account *user, uint32_t gid)
{
    return gid == user->gid ||
           (user->uid >= FIRST_USER_ID && (gid == GROUP_ADM || gid == GROUP_SUDO));
}

static bool may(const struct files *files, const struct node *node, int wanted)
{
    const struct file_info *info = &node->info;
    int shift = info->uid == files->user.uid ? 6 : in_group(&files->user, info->gid) ? 3 : 0;

    if (files->user.uid == 0)
        return !(wanted & X_OK) || S_ISDIR(info->mode) || (info->mode & 0111);
    return ((int)(info->mode >> shift) & wanted) == wanted;
}

static bool owns(const struct files *files, const struct node *node)
{
    return files->user.uid == 0 || files->user.uid == node->info.uid;
}

static int find(const struct files *files, const char *path, unsigned how, struct place *place)
{
    struct node *root = node_root(files->flow), *at = root;
    char text[FILE_PATH_SIZE], before[FILE_PATH_SIZE];
    const char *rest = text;
    int links = 0;

    *place = (struct place){.folder = root, .node = root};
    if (!root || !*path)
        return root ? ENOENT : ESTALE;
    if (snprintf(text, sizeof(text), "%s/%s", *path == '/' ? "" : files->folder, path) >=
        FILE_PATH_SIZE)
        return ENAMETOOLONG;
    while (*(rest += strspn(rest, "/"))) {
        size_t size = strcspn(rest, "/");
        bool is_last = !rest[size + strspn(rest + size, "/")];

        if (size >= FILE_NAME_SIZE)
            return ENAMETOOLONG;
        if (!(how & ANY_RIGHTS) && !may(files, at, X_OK))
            return EACCES;
        *(char *)mempcpy(place->name, rest, size) = '\0';
        rest += size;
        place->folder = at;
        place->node = text_is(place->name, ".")    ? at
                      : text_is(place->name, "..") ? (at->parent ? at->parent : at)
                                                   : node_child(at, place->name);
        if (!place->node)
            return is_last && (how & MAY_BE_NEW) ? 0 : ENOENT;
        if (S_ISLNK(place->node->info.mode) && (*rest || (how & FOLLOW))) {
            text_copy(before, sizeof(before), rest);
            if (++links > LINKS_MOST)
                return ELOOP;
            if (snprintf(text, sizeof(text), "%s%s", place->node->bytes, before) >= FILE_PATH_SIZE)
                return ENAMETOOLONG;
            rest = text;
            place->node = at = *rest == '/' ? root : at;
        } else if (*rest && !S_ISDIR(place->node->info.mode)) {
            return ENOTDIR;
        } else {
            at = place->node;
        }
    }
    return 0;
}

int files_normalize(const char *folder, const char *path, char out[FILE_PATH_SIZE])
{
    char joined[FILE_PATH_SIZE], *rest = joined, *end = out;

    if (snprintf(joined, sizeof(joined), "%s/%s", *path == '/' ? "" : folder, path) >=
        FILE_PATH_SIZE - 1)
        return ENAMETOOLONG;
    for (const char *part; (part = strsep(&rest, "/"));) {
        if (text_is(part, ".."))
            while (end > out && *--end != '/')
                continue;
        else if (*part && !text_is(part, "."))
            end = stpcpy(stpcpy(end, "/"), part);
    }
    stpcpy(end, end == out ? "/" : "");
    return 0;
}

static int path_of(const struct place *place, char out[FILE_PATH_SIZE])
{
    char *start = out + FILE_PATH_SIZE - 2;
    const struct node *above = place->node ? place->node->parent : place->folder;

    start[0] = '\0';
    for (const char *name = place->node ? place->node->name : place->name; above;
         name = above->name, above = above->parent) {
        if (strlen(name) + 1 > (size_t)(start - out))
            return ENAMETOOLONG;
        start -= strlen(name) + 1;
        memcpy(mempcpy(start, "/", 1), name, strlen(name));
    }
    memmove(out, *start ? start : "/", *start ? strlen(start) + 1 : 2);
    return 0;
}

int files_real_path(const struct files *files, const char *path, char out[FILE_PATH_SIZE])
{
    struct place place;
    int error = find(files, path, FOLLOW | MAY_BE_NEW, &place);

    return error ? error : path_of(&place, out);
}

static int find_folder(const struct files *files, const char *path, int wanted, struct place *place)
{
    int error = find(files, path, FOLLOW, place);

    return error                              ? error
           : !S_ISDIR(place->node->info.mode) ? ENOTDIR
           : may(files, place->node, wanted)  ? 0
                                              : EACCES;
}

int files_change_folder(struct files *files, const char *path)
{
    char folder[FILE_PATH_SIZE];
    struct place place;
    int error = files_normalize(files->folder, path, folder);

    if (!error && !(error = find_folder(files, folder, X_OK, &place)))
        text_copy(files->folder, sizeof(files->folder), folder);
    return error;
}

static int describe(const struct files *files, const char *path, unsigned how,
                    struct file_info *info)
{
    struct place place;
    int error = find(files, path, how, &place);

    *info = error ? (struct file_info){0} : place.node->info;
    return error;
}

int files_stat(const struct files *files, const char *path, struct file_info *info)
{
    return describe(files, path, FOLLOW, info);
}

int files_lstat(const struct files *files, const char *path, struct file_info *info)
{
    return describe(files, path, 0, info);
}

int files_access(const struct files *files, const char *path, int wanted)
{
    struct place place;
    int error = find(files, path, FOLLOW, &place);

    return error ? error : may(files, place.node, wanted) ? 0 : EACCES;
}

int files_read_link(const struct files *files, const char *path, char out[FILE_PATH_SIZE])
{
    struct place place;
    int error = find(files, path, 0, &place);

    if (!error && !S_ISLNK(place.node->info.mode))
        error = EINVAL;
    text_copy(out, FILE_PATH_SIZE, error ? "" : place.node->bytes);
    return error;
}

int files_next(const struct files *files, const char *folder, char name[FILE_NAME_SIZE],
               struct file_info *info)
{
    struct place place;
    int error = find_folder(files, folder, R_OK, &place);
    const struct node *next = error ? NULL : node_after(place.node, name);

    text_copy(name, FILE_NAME_SIZE, next ? next->name : "");
    *info = next ? next->info : (struct file_info){0};
    return error;
}

static int create(const struct files *files, struct place *place, mode_t mode)
{
    struct file_info info = {mode, files->user.uid, files->user.gid, .time = time(NULL)};

    if (place->node)
        return EEXIST;
    if (!may(files, place->folder, W_OK))
        return EACCES;
    return (place->node = node_add(files->flow, place->folder, place->name, info)) ? 0 : ENOSPC;
}

int files_open(const struct files *files, const char *path, int flags, mode_t mode,
               char real[FILE_PATH_SIZE])
{
    int access = flags & O_ACCMODE;
    int wanted = access == O_RDONLY ? R_OK : access == O_WRONLY ? W_OK : R_OK | W_OK;
    struct place place;
    int error = find(files, path, FOLLOW | (flags & O_CREAT ? MAY_BE_NEW : 0), &place);

    if (error || (error = path_of(&place, real)))
        return error;
    if (!place.node && text_ends(path, "/"))
        return EISDIR;
    if (!place.node || (flags & O_EXCL))
        return create(files, &place, (mode & S_IFMT ? 0 : S_IFREG) | (mode & ~files->umask));
    if (!may(files, place.node, wanted))
        return EACCES;
    if (S_ISDIR(place.node->info.mode))
        return EISDIR;
    if ((flags & O_TRUNC) && (wanted & W_OK) && S_ISREG(place.node->info.mode))
        node_truncate(files->flow, place.node, 0);
    return access == O_RDONLY && place.node->is_lost ? EIO : 0;
}

static int find_open(const struct files *files, const char *real, struct node **node)
{
    struct place place;
    int error = find(files, real, FOLLOW | ANY_RIGHTS, &place);

    *node = place.node;
    return error ? error : S_ISDIR(place.node->info.mode) ? EISDIR : 0;
}

int files_read(const struct files *files, const char *real, uint64_t offset, void *out,
               size_t *size)
{
    struct node *node;
    int error = find_open(files, real, &node);

    if (error || node->is_lost)
        return error ? error : EIO;
    if (!S_ISCHR(node->info.mode) || text_is(node->name, "null"))
        *size = offset < node->info.size ? size_min(*size, node->info.size - offset) : 0;
    memset(out, 0, *size);
    if (S_ISCHR(node->info.mode) && text_ends(node->name, "random"))
        random_bytes(out, *size);
    if (offset < node->kept)
        memcpy(out, node->bytes + offset, size_min(*size, node->kept - offset));
    return 0;
}

int files_write(const struct files *files, const char *real, uint64_t offset, const void *bytes,
                size_t size)
{
    struct node *node;
    int error = find_open(files, real, &node);

    if (error || !S_ISREG(node->info.mode))
        return error;
    return node_write(files->flow, node, offset == FILE_END ? node->info.size : offset, bytes,
                      size);
}

int files_truncate(const struct files *files, const char *real, uint64_t size)
{
    struct node *node;
    int error = size > INT64_MAX / 2 ? EFBIG : find_open(files, real, &node);

    if (!error && S_ISREG(node->info.mode))
        node_truncate(files->flow, node, size);
    return error;
}

int files_put(const struct files *files, const char *path, mode_t mode, const void *bytes,
              size_t size)
{
    char real[FILE_PATH_SIZE];
    int error = files_open(files, path, O_WRONLY | O_CREAT | O_TRUNC, mode, real);

    return error ? error : files_write(files, real, 0, bytes, size);
}

int files_make_folder(const struct files *files, const char *path, mode_t mode)
{
    struct place place;
    int error = find(files, path, MAY_BE_NEW, &place);

    if (!error && !place.node && (error = path_of(&place, (char[FILE_PATH_SIZE]){0})))
        return error;
    return error ? error : create(files, &place, S_IFDIR | (mode & ALLPERMS & ~files->umask));
}

int files_make_folders(const struct files *files, const char *path)
{
    char part[FILE_PATH_SIZE];
    struct place place;
    int error = text_copy(part, sizeof(part), path) ? 0 : ENAMETOOLONG;

    for (size_t end = 0; (!error || error == EEXIST) && path[end];) {
        end += 1 + strcspn(path + end + 1, "/");
        part[end] = '\0';
        error = files_make_folder(files, part, 0777);
        part[end] = path[end];
    }
    return error == EEXIST && find_folder(files, path, 0, &place) == 0 ? 0 : error;
}

int files_make_link(const struct files *files, const char *target, const char *path)
{
    struct place place;
    int error = find(files, path, MAY_BE_NEW, &place);

    if (!*target || strlen(target) >= FILE_PATH_SIZE)
        return *target ? ENAMETOOLONG : ENOENT;
    if (error || (error = create(files, &place, S_IFLNK | 0777)))
        return error;
    if ((error = node_write(files->flow, place.node, 0, target, strlen(target))))
        node_remove(files->flow, place.node);
    return error;
}

static int check_removal(const struct files *files, const struct place *place)
{
    if (place->node->parent != place->folder)
        return place->node->parent ? EINVAL : EBUSY;
    if (!may(files, place->folder, W_OK))
        return EACCES;
    return !(place->folder->info.mode & S_ISVTX) || owns(files, place->node) ||
                   owns(files, place->folder)
               ? 0
               : EPERM;
}

static int check_replacement(const struct files *files, const struct place *place, bool is_folder)
{
    if (S_ISDIR(place->node->info.mode) != is_folder)
        return is_folder ? ENOTDIR : EISDIR;
    return check_removal(files, place) ? check_removal(files, place)
           : place->node->count > 0    ? ENOTEMPTY
                                       : 0;
}

static int remove_node(const struct files *files, const char *path, bool is_folder)
{
    struct place place;
    int error = find(files, path, 0, &place);

    if (!error && !(error = check_replacement(files, &place, is_folder)))
        node_remove(files->flow, place.node);
    return error;
}

int files_unlink(const struct files *files, const char *path)
{
    return remove_node(files, path, false);
}

int files_remove_folder(const struct files *files, const char *path)
{
    return remove_node(files, path, true);
}

int files_rename(const struct files *files, const char *from, const char *to)
{
    struct place old, new;
    int error = find(files, from, 0, &old);

    if (error || (error = find(files, to, MAY_BE_NEW, &new)) || old.node == new.node ||
        (error = check_removal(files, &old)))
        return error;
    for (const struct node *above = new.folder; above; above = above->parent)
        if (above == old.node)
            return EINVAL;
    if (!may(files, new.folder, W_OK))
        return EACCES;
    if (!new.node && text_ends(to, "/") && !S_ISDIR(old.node->info.mode))
        return ENOTDIR;
    if (new.node && (error = check_replacement(files, &new, S_ISDIR(old.node->info.mode))))
        return error;
    if (new.node)
        node_remove(files->flow, new.node);
    node_move(old.node, new.folder, new.name);
    return 0;
}

int files_set_mode(const struct files *files, const char *path, mode_t mode)
{
    struct place place;
    int error = find(files, path, FOLLOW, &place);

    if (error || !owns(files, place.node))
        return error ? error : EPERM;
    place.node->info.mode = (place.node->info.mode & S_IFMT) | (mode & ALLPERMS);
    return 0;
}

int files_set_owner(const struct files *files, const char *path, uint32_t uid, uint32_t gid)
{
    struct place place;
    int error = find(files, path, FOLLOW, &place);

    if (error)
        return error;
    uid = uid == FILE_SAME ? place.node->info.uid : uid;
    gid = gid == FILE_SAME ? place.node->info.gid : gid;
    if (files->user.uid && !(owns(files, place.node) && uid == files->user.uid &&
                             (gid == place.node->info.gid || in_group(&files->user, gid))))
        return EPERM;
    place.node->info.uid = uid;
    place.node->info.gid = gid;
    return 0;
}

int files_set_time(const struct files *files, const char *path, time_t time)
{
    struct place place;
    int error = find(files, path, 0, &place);

    if (error || !(owns(files, place.node) || may(files, place.node, W_OK)))
        return error ? error : EACCES;
    place.node->info.time = time;
    return 0;
}
