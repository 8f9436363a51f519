// SPDX-License-Identifier: BSD-3-Clause
// Memory that a lab test shares with one process of the rigged program (rigged.py).
#pragma once

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"

// For a constructor, which runs before confinement. NULL unless /run/dials/ROLE.KIND exists.
static inline void *dial_map(int count, char **arguments, const char *kind, size_t size)
{
    char path[64];

    if (count < 3)
        return NULL;
    snprintf(path, sizeof(path), "/run/dials/%s.%s",
             arguments[strcmp(arguments[1], "worker") == 0 ? 2 : 1], kind);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return NULL;

    void *dial = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    INVARIANT(dial != MAP_FAILED);
    close(fd);
    return dial;
}
