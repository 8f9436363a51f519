// SPDX-License-Identifier: BSD-3-Clause
// Small helpers of the control process: replies, timers, JSON and the state folder's files.
#include "control/control.h"

#include <dirent.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

enum {
    STATE_VERSION = 1
};

struct control control;

bool refuse(struct fault *fault, int status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(fault->error.text, sizeof(fault->error.text), format, arguments);
    va_end(arguments);
    fault->status = status;
    return false;
}

void reply_send(struct reply reply, int status, json_t *body)
{
    if (reply.send)
        reply.send(reply.context, status, body);
    else
        json_decref(body);
}

void reply_fault(struct reply reply, const struct fault *fault)
{
    reply_send(reply, fault->status, json_pack("{so}", "error", json_text(fault->error.text)));
}

void reply_fail(struct reply reply, int status, const char *format, ...)
{
    struct fault fault = {.status = status};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(fault.error.text, sizeof(fault.error.text), format, arguments);
    va_end(arguments);
    reply_fault(reply, &fault);
}

void timer_start(struct event *timer, uint64_t delay)
{
    event_add(timer, &(struct timeval){(time_t)(delay / SECOND), (suseconds_t)(delay % SECOND)});
}

void event_drop(struct event **event)
{
    if (*event)
        event_free(*event);
    *event = NULL;
}

const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

uint64_t number_of(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

bool flag_of(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

json_t *json_text(const char *text)
{
    json_t *string = json_string(text);
    char escaped[4096];

    return string ? string
                  : json_string(text_printable(escaped, sizeof(escaped), text, strlen(text)));
}

json_t *json_hex(const void *bytes, size_t size)
{
    char *text = must_alloc(2 * size + 1);

    hex_encode(text, bytes, size);
    json_t *string = json_string(text);

    free(text);
    return string;
}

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

uid_t control_spare_user(unsigned n)
{
    return control.single_user ? 0 : (uid_t)number_of(control.config->all, "worker_uid_base") + n;
}
