// SPDX-License-Identifier: BSD-3-Clause
// The launcher runs as root, so its options come from the configuration alone. What the policy
// says is only in the setup, which is read inside the server.
#include "control/servers/launch.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/ipc/channel.h"
#include "base/ipc/server_wire.h"
#include "base/os/program.h"
#include "control/servers/permit.h"

enum {
    MOST_ARGUMENTS = 16
};

struct arguments {
    char *words[MOST_ARGUMENTS + 1];
    size_t count;
};

static void add_option(struct arguments *arguments, const char *option, const json_t *value)
{
    INVARIANT(arguments->count < MOST_ARGUMENTS);
    if (json_is_string(value))
        arguments->words[arguments->count++] =
            must_format("--%s=%s", option, json_string_value(value));
    else if (value)
        arguments->words[arguments->count++] =
            must_format("--%s=%lld", option, json_integer_value(value));
}

static void choose_arguments(struct arguments *arguments, const json_t *entry)
{
    const json_t *settings = servers_settings(), *guest = server_guest(entry);
    const char *isolation = text_of(entry, "isolation");

    *arguments =
        (struct arguments){{must_strdup("sallyport"), must_strdup(isolation),
                            must_strdup("--server"), must_format("--state=%s", control.state)},
                           4};
    add_option(arguments, "memory", json_object_get(settings, "memory_megabytes"));
    add_option(arguments, "cpus", json_object_get(settings, "cpus"));
    if (strcmp(isolation, "run") == 0) {
        add_option(arguments, "processes", json_object_get(settings, "processes"));
        add_option(arguments, "cgroup", json_object_get(settings, "cgroup"));
        return;
    }
    add_option(arguments, "guest", json_object_get(guest, "folder"));
    add_option(arguments, "vmm", json_object_get(guest, "vmm"));
    add_option(arguments, "vmm-program", json_object_get(guest, "vmm_program"));
    add_option(arguments, "accel", json_object_get(guest, "accel"));
    add_option(arguments, "append", json_object_get(guest, "append"));
}

static bool send_orders(int channel, int output, const struct sandbox *sandbox, const json_t *entry,
                        struct error *error)
{
    const struct loaded_policy *loaded = sandbox->loaded;
    struct named_fd fds[] = {{"init", program_open("server-init", error)},
                             {"output", output},
                             {"policy", loaded->image->fd},
                             {"decoys", loaded->decoys->fd}};
    json_t *orders = json_pack("{so ss sO ss*}", "name",
                               json_sprintf("%s/%s", sandbox->name, text_of(entry, "name")),
                               "hostname", text_of(entry, "hostname"), "setup",
                               json_object_get(entry, "setup"), "policy_path", loaded->path);
    bool sent =
        fds[0].fd >= 0 && (channel_send(channel, orders, fds, COUNT_OF(fds)) == CHANNEL_OK ||
                           fail_errno(error, "cannot instruct its launcher"));

    json_decref(orders);
    return sent;
}

bool launcher_start(struct launcher *launcher, const struct sandbox *sandbox, const json_t *entry,
                    child_exit_fn *exited, void *context, struct error *error)
{
    int channel[2] = {-1, -1}, output[2] = {-1, -1};
    struct arguments arguments;

    choose_arguments(&arguments, entry);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) != 0 ||
        pipe2(output, O_CLOEXEC) != 0 || fcntl(channel[0], F_SETFL, O_NONBLOCK) != 0 ||
        fcntl(output[0], F_SETFL, O_NONBLOCK) != 0)
        fail_errno(error, "cannot make its launcher's descriptors");
    else if (send_orders(channel[0], output[1], sandbox, entry, error))
        launcher->child = child_of_program("sallyport", (const char *const *)arguments.words,
                                           channel[1], exited, context, error);
    launcher->channel = channel[0];
    launcher->output = output[0];
    fd_close(&channel[1]);
    fd_close(&output[1]);
    while (arguments.count > 0)
        free(arguments.words[--arguments.count]);
    return launcher->child != NULL;
}

static bool is_blank(char byte)
{
    return (uint8_t)byte <= ' ' && byte != SERVER_READY[0];
}

static void add_said(struct launcher *launcher, char byte)
{
    size_t size = strlen(launcher->said);

    if (size == LAUNCHER_SAID_BYTES)
        memmove(launcher->said, launcher->said + 1, --size);
    launcher->said[size] = byte;
    launcher->said[size + 1] = '\0';
}

ssize_t launcher_read(struct launcher *launcher)
{
    char fresh[LAUNCHER_SAID_BYTES / 2];
    ssize_t size = read(launcher->output, fresh, sizeof(fresh));

    for (ssize_t i = 0; i < size; launcher->last = fresh[i++]) {
        if (launcher->last == SERVER_PROGRESS)
            launcher->said[0] = '\0';
        if (is_blank(fresh[i]))
            continue;
        if (is_blank(launcher->last) && launcher->said[0])
            add_said(launcher, ' ');
        add_said(launcher, fresh[i]);
    }
    return size;
}
