// SPDX-License-Identifier: BSD-3-Clause
// The files of a simulated host, as one of its users sees them. Each host of each sandbox has one
// tree in memory, which the shell, SFTP, scp and FTP share.
//
// The functions follow the system calls that they are named for, and return 0 or an errno. They
// take paths and give copies, so a caller holds nothing that another session could free.
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "honeynet/files/node.h"

#define FILE_END UINT64_MAX
#define FILE_SAME UINT32_MAX

// Whoever has an id of 1000 or more is also in these groups.
enum {
    FIRST_USER_ID = 1000,
    GROUP_ADM = 4,
    GROUP_SUDO = 27,
};

struct account {
    char name[33], home[64];
    uint32_t uid, gid;
};

// Made by files_login() (contents.h). It owns nothing, and may be copied.
struct files {
    struct decoy_flow *flow; // names the sandbox and the host
    struct account user;
    mode_t umask;
    char folder[FILE_PATH_SIZE]; // where relative paths start
};

// Makes a path absolute and removes its dots, without looking at the tree.
int files_normalize(const char *folder, const char *path, char out[FILE_PATH_SIZE]);
// The last part of the path need not exist.
int files_real_path(const struct files *files, const char *path, char out[FILE_PATH_SIZE]);
int files_change_folder(struct files *files, const char *path);

int files_stat(const struct files *files, const char *path, struct file_info *info);
int files_lstat(const struct files *files, const char *path, struct file_info *info);
int files_access(const struct files *files, const char *path, int wanted); // R_OK, W_OK, X_OK
int files_read_link(const struct files *files, const char *path, char out[FILE_PATH_SIZE]);
// Replaces `name`, which starts empty, with the folder's next one, or with "" after the last.
int files_next(const struct files *files, const char *folder, char name[FILE_NAME_SIZE],
               struct file_info *info);

// Checks the user's rights, and creates or empties the file as the O_ flags say. The three
// functions after it take the path that it gives in `real`, and check no rights.
int files_open(const struct files *files, const char *path, int flags, mode_t mode,
               char real[FILE_PATH_SIZE]);
// *size is the room at `out`, and becomes the number of bytes read.
int files_read(const struct files *files, const char *real, uint64_t offset, void *out,
               size_t *size);
// The offset may be FILE_END.
int files_write(const struct files *files, const char *real, uint64_t offset, const void *bytes,
                size_t size);
int files_truncate(const struct files *files, const char *real, uint64_t size);
// Creates or replaces a whole file.
int files_put(const struct files *files, const char *path, mode_t mode, const void *bytes,
              size_t size);

int files_make_folder(const struct files *files, const char *path, mode_t mode);
int files_make_folders(const struct files *files, const char *path); // as `mkdir -p`
int files_make_link(const struct files *files, const char *target, const char *path);
int files_unlink(const struct files *files, const char *path);
int files_remove_folder(const struct files *files, const char *path);
int files_rename(const struct files *files, const char *from, const char *to);

int files_set_mode(const struct files *files, const char *path, mode_t mode);
// Either id may be FILE_SAME.
int files_set_owner(const struct files *files, const char *path, uint32_t uid, uint32_t gid);
int files_set_time(const struct files *files, const char *path, time_t time);
