// SPDX-License-Identifier: BSD-3-Clause
// Stores uploads. Their bytes are a sandbox's, and are only hashed and copied.
#include "control/uploads.h"

#include <dirent.h>
#include <fcntl.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/file.h"
#include "base/text.h"
#include "control/background.h"
#include "control/control.h"

#define FOLDER "uploads"

enum {
    LARGEST = 16 << 20,
    BLOCK = 4096, // so that small files count too
};

// One is stored at a time, so the thread has all of this to itself.
static struct {
    struct event *readable;
    int fd;
    uint64_t room;
    uint64_t used;
    uint64_t measured;
} store;

// The operator makes room by deleting files, so a full folder is measured again.
static void measure(void)
{
    DIR *folder = opendir(FOLDER);
    struct stat status;

    store.used = 0;
    store.measured = clock_steady();
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode))
            store.used += (uint64_t)status.st_size + BLOCK;
    }
    if (folder)
        closedir(folder);
}

static void keep(void *context)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    char path[sizeof(FOLDER) + 2 * sizeof(digest) + 1] = FOLDER "/";
    struct error error;
    size_t size;
    // Only a file in memory has seals, and reading any other kind might never end.
    char *bytes =
        fcntl(store.fd, F_GET_SEALS) >= 0 ? fd_read(store.fd, LARGEST, &size, &error) : NULL;

    (void)context;
    if (!bytes)
        return;
    hex_encode(path + sizeof(FOLDER), SHA256((uint8_t *)bytes, size, digest), sizeof(digest));
    if (store.measured == 0 ||
        (store.used + size > store.room && clock_steady() - store.measured > 10 * SECOND))
        measure();
    if (store.used + size <= store.room && access(path, F_OK) != 0 &&
        file_replace(path, bytes, size, 0600, &error))
        store.used += size + BLOCK;
    free(bytes);
}

static void await_next(void *context)
{
    (void)context;
    fd_close(&store.fd);
    event_add(store.readable, NULL);
}

static void on_upload(evutil_socket_t socket, short what, void *context)
{
    uint64_t sandbox;
    size_t count = 1;

    (void)what;
    store.room = number_of(control.config->log, "uploads_megabytes") << 20;
    if (receive_with_fds(socket, &sandbox, sizeof(sandbox), &store.fd, &count) >= 0 && count == 1) {
        background_run(keep, await_next, context);
        return;
    }
    store.fd = -1;
    await_next(context);
}

void uploads_start(int socket)
{
    store.fd = -1;
    store.readable = event_new(control.base, socket, EV_READ, on_upload, NULL);
    await_next(NULL);
}
