// SPDX-License-Identifier: BSD-3-Clause
// Keeps the files of names in quarantine, within a bound. It reads only what control wrote.
#include "control/holds.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "control/background.h"
#include "control/control.h"
#include "control/state.h"

enum {
    PATH_SIZE = 160
};

// Never below the number of files. They are counted again whenever it reaches the limit, so the
// operator may delete some at any time.
static size_t most_held = LIMIT_HOLDS;

static char *path_of(const char *name, char out[PATH_SIZE])
{
    snprintf(out, PATH_SIZE, "holds/%s.json", name);
    return out;
}

json_t *hold_new(const char *cause)
{
    return json_pack("{sssIs[]}", "cause", cause, "since", (json_int_t)(clock_wall() / SECOND),
                     "approvals");
}

json_t *hold_load(const char *name)
{
    char path[PATH_SIZE];
    struct error ignored;
    json_t *hold = state_load(path_of(name, path), &ignored);

    if (!hold && errno == ENOENT)
        return NULL;
    if (text_of(hold, "cause") && json_is_array(json_object_get(hold, "approvals")))
        return hold;
    json_decref(hold);
    return hold_new("unknown");
}

json_t *hold_describe(const json_t *hold)
{
    return json_pack("{sssIsO}", "cause", text_of(hold, "cause"), "since",
                     (json_int_t)number_of(hold, "since"), "approvals",
                     json_object_get(hold, "approvals"));
}

// A full disk usually still takes an empty file, which is enough to be a hold.
struct reply hold_save(const char *name, json_t *hold, struct reply reply)
{
    char path[PATH_SIZE];
    struct error error;

    most_held++;
    if (!state_save(path_of(name, path), json_incref(hold), &error)) {
        int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

        if (fd < 0)
            diagnose("the quarantine of %s will not outlast a restart: %s", name, error.text);
        fd_close(&fd);
    }
    return background_sync_before(path, reply);
}

void hold_erase(const char *name)
{
    char path[PATH_SIZE];

    unlink(path_of(name, path));
}

static void count_one(const char *name)
{
    (void)name;
    most_held++;
}

bool holds_admit(const char *name, struct fault *fault)
{
    char path[PATH_SIZE];

    if (most_held >= LIMIT_HOLDS) {
        most_held = 0;
        state_each("holds", count_one);
    }
    return most_held < LIMIT_HOLDS || access(path_of(name, path), F_OK) == 0 ||
           refuse(fault, 429,
                  "%zu names are in quarantine; release some, or delete their files in %s/holds",
                  most_held, control.state);
}
