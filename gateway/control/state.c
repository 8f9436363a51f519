// SPDX-License-Identifier: BSD-3-Clause
// Saves and loads the state folder's JSON files. It reads only what control wrote.
#include "control/state.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "control/control.h"

enum {
    STATE_VERSION = 1
};

bool state_save(const char *path, json_t *object, struct error *error)
{
    json_object_set_new(object, "v", json_integer(STATE_VERSION));
    char *text = json_dumps(object, JSON_COMPACT);

    INVARIANT(text);
    bool saved = file_replace(path, text, strlen(text), 0600, error);

    free(text);
    json_decref(object);
    return saved;
}

json_t *state_load(const char *path, struct error *error)
{
    json_error_t problem;

    if (access(path, F_OK) != 0) {
        int cause = errno;

        fail_errno(error, "cannot read %s/%s", control.state, path);
        errno = cause;
        return NULL;
    }
    json_t *object = json_load_file(path, JSON_ALLOW_NUL, &problem);

    if (number_of(object, "v") == STATE_VERSION)
        return object;
    fail(error, "%s/%s: %s", control.state, path,
         object ? "its format is not this release's" : problem.text);
    errno = object ? EPROTO : EINVAL;
    json_decref(object);
    return NULL;
}

void state_each(const char *folder, void (*visit)(const char *name))
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);

    for (int i = 0; i < count; i++) {
        char *ending = strrchr(entries[i]->d_name, '.');

        if (ending && strcmp(ending, ".json") == 0) {
            *ending = '\0';
            visit(entries[i]->d_name);
        }
        free(entries[i]);
    }
    free(entries);
}
