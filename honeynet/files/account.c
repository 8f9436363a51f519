// SPDX-License-Identifier: BSD-3-Clause
// Reads and extends a host's lists of users and groups, which a sandbox may have rewritten.
#include "honeynet/files/account.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    LIST_SIZE = 8192, // no more of a list is read
    FIELDS = 6,
};

bool account_look_up(const struct files *files, const char *file, const char *name, uint32_t id,
                     struct account *out)
{
    char list[LIST_SIZE + 1], *rest = list;
    size_t size = LIST_SIZE;

    list[files_read(files, file, 0, list, &size) ? 0 : size] = '\0';
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *fields[FIELDS];
        uint64_t uid, gid = 0;

        for (size_t i = 0; i < FIELDS; i++)
            fields[i] = line ? strsep(&line, ":") : "";
        if (!number_parse(fields[2], INT32_MAX, &uid) ||
            (name ? !text_is(fields[0], name) : uid != id))
            continue;
        number_parse(fields[3], INT32_MAX, &gid);
        *out = (struct account){.uid = (uint32_t)uid, .gid = (uint32_t)gid};
        text_copy(out->name, sizeof(out->name), fields[0]);
        text_copy(out->home, sizeof(out->home), fields[5]);
        return true;
    }
    return false;
}

bool account_named(const struct files *files, const char *name, struct account *out)
{
    return account_look_up(files, USERS_FILE, name, 0, out);
}

const char *account_name(const struct files *files, const char *file, uint32_t id,
                         struct account *room)
{
    if (!account_look_up(files, file, NULL, id, room))
        snprintf(room->name, sizeof(room->name), "%u", id);
    return room->name;
}

static void append(const struct files *files, const char *path, char *line)
{
    files_write(files, path, FILE_END, line, strlen(line));
    free(line);
}

void account_add(const struct files *files, const char *name, uint32_t least, const char *home)
{
    struct account other;
    uint32_t id = least;

    if (account_named(files, name, &other))
        return;
    while (account_look_up(files, USERS_FILE, NULL, id, &other))
        id++;
    append(files, USERS_FILE,
           must_format("%s:x:%u:%u::%s%s:%s\n", name, id, id, home ? home : "/home/",
                       home ? "" : name, home ? "/usr/sbin/nologin" : "/bin/bash"));
    append(files, GROUPS_FILE, must_format("%s:x:%u:\n", name, id));
}
