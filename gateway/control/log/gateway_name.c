// SPDX-License-Identifier: BSD-3-Clause
// Keeps the gateway's name in the state folder.
#include "control/log/gateway_name.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/events/record_json.h"
#include "base/text.h"
#include "control/background.h"
#include "control/control.h"
#include "control/state_file.h"

#define NAME_FILE "gateway.json"
#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

static char name[EVENT_GATEWAY_SIZE];

// The host's name is for people. The random part is for hosts that share a name, and for a new
// state folder on the same host, whose sandboxes' ids begin again.
static bool make_name(struct error *error)
{
    char host[HOST_NAME_MAX + 1] = "";
    uint32_t suffix;

    gethostname(host, sizeof(host) - 1);
    random_bytes(&suffix, sizeof(suffix));
    snprintf(name, sizeof(name), "%.*s-%08x", (int)strspn(host, PLAIN), host, suffix);
    if (control.temporary)
        return true;
    if (!state_save(NAME_FILE, json_pack("{ss}", "name", name), error))
        return false;
    background_sync(NAME_FILE);
    return true;
}

bool gateway_name_load(struct error *error)
{
    json_t *saved = state_load(NAME_FILE, error);

    if (!saved)
        return errno == ENOENT && make_name(error);
    const char *text = text_of(saved, "name");
    bool valid = text && *text && !text[strspn(text, PLAIN)] && text_copy(name, sizeof(name), text);

    json_decref(saved);
    return valid || fail(error,
                         "%s/" NAME_FILE " needs a name of up to %d letters, digits, '-' and '_'; "
                         "delete it to have a new one made",
                         control.state, EVENT_GATEWAY_SIZE - 1);
}

const char *gateway_name(void)
{
    return name;
}
