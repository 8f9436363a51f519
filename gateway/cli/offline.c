// SPDX-License-Identifier: BSD-3-Clause
// The site and the output of check, explain, init, replay and learn.
#include "cli/offline.h"

#include <stdio.h>

#include "cli/client.h"
#include "cli/command.h"
#include "control/config.h"

struct site *offline_site(const char *config_path, struct error *error)
{
    if (!config_path)
        return site_from_json(NULL, error);

    struct config *config = config_load(config_path, error);
    struct site *site = config ? site_from_json(config->site, error) : NULL;

    config_free(config);
    return site;
}

void offline_print(json_t *document)
{
    client_print(document);
    json_decref(document);
}

int offline_finish(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    diagnose("cannot write to standard output");
    return EXIT_USAGE;
}

bool offline_add_sandbox(struct sandbox_prefixes *prefixes, const char *text, struct error *error)
{
    if (prefixes->count == MOST_SANDBOX_PREFIXES)
        return fail(error, "--sandbox is given more than %d times", MOST_SANDBOX_PREFIXES);

    struct prefix *prefix = &prefixes->items[prefixes->count++];

    if (!prefix_parse(text, prefix))
        return fail(error, "--sandbox takes an address or a prefix, such as 192.168.127.0/24");
    prefix->addr = prefix_network(prefix);
    return true;
}
