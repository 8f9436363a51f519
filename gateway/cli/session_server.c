// SPDX-License-Identifier: BSD-3-Clause
// A session (session.h) that holds a server for control (control/servers/launch.h). It is no
// sandbox of the API's: it asks control for a link on its channel, has no events of its own, and
// ends when that channel closes.
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/ipc/channel.h"
#include "base/json.h"
#include "base/os/file.h"
#include "cli/session.h"
#include "control/child.h"

enum {
    INIT_BYTES = 16 << 20
};

static bool read_init(struct server_files *files, struct message *orders, struct error *error)
{
    int fd = message_take_fd(orders, "init");
    char *path = must_format("/proc/self/fd/%d", fd);

    files->init = file_read(path, INIT_BYTES, &files->init_size, error);
    free(path);
    fd_close(&fd);
    return files->init != NULL;
}

static bool read_setup(struct server_files *files, struct message *orders, struct error *error)
{
    const json_t *place = json_object_get(orders->body, "setup");
    size_t offset = (size_t)json_integer_value(json_array_get(place, 0)), size;
    int fd = message_take_fd(orders, "decoys");
    char *decoys = fd_map_sealed(fd, &size, error);

    fd_close(&fd);
    if (!decoys)
        return false;
    files->setup_size = (size_t)json_integer_value(json_array_get(place, 1));
    INVARIANT(offset <= size && files->setup_size <= size - offset);
    files->setup = memcpy(must_alloc(files->setup_size + 1), decoys + offset, files->setup_size);
    munmap(decoys, size);
    return true;
}

static bool hide_policy(struct session *session, struct message *orders, struct error *error)
{
    int fd = message_take_fd(orders, "policy");
    struct policy *policy = policy_from_fd(fd, error);

    fd_close(&fd);
    if (policy)
        session_hide_policy(session, policy, message_text(orders, "policy_path"));
    policy_release(policy);
    return policy != NULL;
}

bool session_take_orders(struct session *session, struct error *error)
{
    struct message orders;

    if (channel_receive(CHILD_INPUT_FD, &orders) != CHANNEL_OK)
        return fail(error, "--server is for the gateway's own use");
    int output = message_take_fd(&orders, "output");

    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    fd_close(&output);
    session->quiet = true;
    session->server = must_alloc(sizeof(*session->server));
    session->server->hostname = must_strdup(message_text(&orders, "hostname"));
    json_object_set(session->request, "name", json_object_get(orders.body, "name"));
    bool ok = read_init(session->server, &orders, error) &&
              read_setup(session->server, &orders, error) && hide_policy(session, &orders, error);

    message_clear(&orders);
    return ok;
}

bool session_link_server(struct session *session, struct error *error)
{
    struct message go;

    session->stream = CHILD_INPUT_FD;
    if (channel_send(session->stream, session->request, NULL, 0) != CHANNEL_OK ||
        channel_receive(session->stream, &go) != CHANNEL_OK)
        return fail(error, "the gateway gave the server no link");
    message_clear(&go);
    return true;
}

void session_free_server(struct session *session)
{
    if (!session->server)
        return;
    free(session->server->hostname);
    free(session->server->init);
    free(session->server->setup);
    free(session->server);
}
