// SPDX-License-Identifier: BSD-3-Clause
// A server executes what a sandbox sends, so even root's policy gets only those that the
// configuration turns on. What other senders need on top of that is in `grants`.
#include "control/servers/permit.h"

#include "base/os/file.h"
#include "control/ports/port.h"

const json_t *servers_settings(void)
{
    return json_object_get(control.config->all, "servers");
}

static bool is_listed(const char *key, const char *word)
{
    const json_t *list = json_object_get(servers_settings(), key);

    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(json_string_value(json_array_get(list, i)), word) == 0)
            return true;
    return false;
}

const json_t *server_guest(const json_t *entry)
{
    const json_t *guests = json_object_get(servers_settings(), "guests");
    const char *name = text_of(entry, "guest");

    for (size_t i = 0; i < json_array_size(guests); i++)
        if (!name || strcmp(text_of(json_array_get(guests, i), "name"), name) == 0)
            return json_array_get(guests, i);
    return NULL;
}

// Any other namespace may hold a VMM, as a Kata container's does. The first process of `sallyport
// run` is this very program, and the namespace is that process's own.
static bool is_under_run(const struct sandbox *sandbox)
{
    const struct spec *spec = sandbox->spec;
    char netns[48], program[48];
    struct stat ours, theirs;

    snprintf(netns, sizeof(netns), "/proc/%d/ns/net", spec->pid);
    snprintf(program, sizeof(program), "/proc/%d/exe", spec->pid);
    return sandbox->kind == &netns_port && !spec->vmm && strcmp(spec->netns, netns) == 0 &&
           stat("/proc/self/exe", &ours) == 0 && stat(program, &theirs) == 0 &&
           file_is_same(&ours, &theirs);
}

bool server_permitted(const struct sandbox *sandbox, const json_t *entry, struct error *error)
{
    const char *isolation = text_of(entry, "isolation");

    if (!is_listed("isolation", isolation))
        return fail(error,
                    "a server executes what a sandbox sends, so the gateway's configuration "
                    "(--config) must have servers = { isolation = [\"%s\"]; }",
                    isolation);
    if (control.single_user)
        return fail(error, "servers need a gateway that runs as root");
    if (strcmp(isolation, "vm") == 0)
        return server_guest(entry) ||
               fail(error, "servers.guests in the gateway's configuration has no guest %s",
                    text_of(entry, "guest") ? text_of(entry, "guest") : "at all");
    return is_under_run(sandbox) || is_listed("run_behind", sandbox->kind->name) ||
           fail(error,
                "this sandbox may be a virtual machine, and isolation = \"run\" would let it run "
                "code on the host's kernel. Use \"vm\", or list \"%s\" in servers.run_behind in "
                "the gateway's configuration",
                sandbox->kind->name);
}

bool servers_permitted(const struct sandbox *sandbox, const struct loaded_policy *loaded,
                       struct fault *fault)
{
    size_t count = json_array_size(loaded->servers);
    size_t most = number_of(servers_settings(), "per_sandbox");
    struct error error;

    for (size_t i = 0; i < count; i++) {
        const json_t *entry = json_array_get(loaded->servers, i);

        if (!server_permitted(sandbox, entry, &error))
            return fail_status(fault, 403, "the server %s: %s", text_of(entry, "name"), error.text);
    }
    return count <= most ||
           fail_status(fault, 403,
                       "the policy has %zu servers, and servers.per_sandbox in the gateway's "
                       "configuration allows %zu",
                       count, most);
}
