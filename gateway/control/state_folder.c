// SPDX-License-Identifier: BSD-3-Clause
// Prepares the control process and its state folder.
#include "control/state_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/pathname.h"
#include "base/os/userns.h"
#include "control/alarms/freezer.h"
#include "control/control.h"

static bool erasable;

// Returns its absolute path, or NULL.
static char *make_folder(const char *path, struct error *error)
{
    if (!folder_make(path, 0700, error))
        return NULL;

    char *absolute = realpath(path, NULL);

    if (!absolute)
        fail_errno(error, "cannot find the folder %s", path);
    return absolute;
}

static bool is_empty(void)
{
    DIR *folder = opendir(".");
    size_t count = 0;

    while (folder && readdir(folder))
        count++;
    return folder && closedir(folder) == 0 && count <= 2;
}

// Whoever can write here can have the next start run their programs as root.
static bool check_folder(struct error *error)
{
    struct stat status;

    if (chdir(control.state) != 0 || stat(".", &status) != 0)
        return fail_errno(error, "cannot use %s as the state folder", control.state);
    if (status.st_uid != geteuid() || status.st_mode & S_IWOTH ||
        (status.st_mode & S_IWGRP && status.st_gid != getegid()))
        return fail(error, "the state folder %s must be yours, and writable by no other user",
                    control.state);
    return !control.temporary || is_empty() ||
           fail(error, "%s is not empty, and --temporary would erase it", control.state);
}

bool state_folder_enter(const char *state, const char *ca, const char *evidence,
                        struct error *error)
{
    static const char *const folders[] = {"spools", "sandboxes", "holds",
                                          "alerts", "webhooks",  FREEZER_FOLDER};

    umask(0002);
    if (!userns_become_root(error) || !(control.state = make_folder(state, error)))
        return false;
    control.single_user = userns_has_one_user();
    control.ca_folder = ca ? make_folder(ca, error) : control.state;
    control.evidence_folder = evidence ? make_folder(evidence, error) : control.state;
    if (!control.ca_folder || !control.evidence_folder || !check_folder(error))
        return false;
    // Held until this process ends.
    int lock = open("lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? fail(error, "another gateway is using %s", control.state)
                                    : fail_errno(error, "cannot lock %s", control.state);
    erasable = control.temporary;
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (mkdir(folders[i], 0700) != 0 && errno != EEXIST)
            return fail_errno(error, "cannot make %s/%s", control.state, folders[i]);
    }
    return true;
}

int state_folder_lock_keys(struct error *error)
{
    char *path = path_join(control.evidence_folder, "keys.lock");
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (lock < 0 || flock(lock, LOCK_EX) != 0) {
        fail_errno(error, "cannot lock %s", path);
        fd_close(&lock);
    }
    free(path);
    return lock;
}

static int erase(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void state_folder_leave(void)
{
    if (erasable)
        nftw(control.state, erase, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
