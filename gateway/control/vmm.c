// SPDX-License-Identifier: BSD-3-Clause
// Clients of three VMMs' APIs. A guest that has escaped into its VMM writes the replies, so they
// are read only as far as "yes" or "no".
#include "control/vmm.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/limit.h"
#include "base/unix_socket.h"
#include "control/control.h"

enum {
    LINE_SIZE = 4096,
    QMP_LINES = 64, // events may come before the answer
};

struct vmm_kind {
    const char *prefix;
    bool (*set_paused)(FILE *peer, bool paused, struct error *error);
};

static bool exchange_http(FILE *peer, const char *request, const char *body, struct error *error)
{
    char line[LINE_SIZE];

    if (dprintf(fileno(peer), "%s HTTP/1.1\r\nHost: localhost\r\n%sContent-Length: %zu\r\n\r\n%s",
                request, *body ? "Content-Type: application/json\r\n" : "", strlen(body),
                body) < 0 ||
        !fgets(line, sizeof(line), peer))
        return fail(error, "the VMM did not answer");
    line[strcspn(line, "\r\n")] = '\0';
    return (strncmp(line, "HTTP/1.", 7) == 0 && strlen(line) >= 12 && line[9] == '2') ||
           fail(error, "the VMM answered '%.80s'", line);
}

static bool firecracker(FILE *peer, bool paused, struct error *error)
{
    return exchange_http(peer, "PATCH /vm",
                         paused ? "{\"state\":\"Paused\"}" : "{\"state\":\"Resumed\"}", error);
}

static bool cloud_hypervisor(FILE *peer, bool paused, struct error *error)
{
    return exchange_http(peer, paused ? "PUT /api/v1/vm.pause" : "PUT /api/v1/vm.resume", "",
                         error);
}

static bool await_qmp(FILE *peer, const char *key, struct error *error)
{
    char line[LINE_SIZE];

    for (int i = 0; i < QMP_LINES && fgets(line, sizeof(line), peer); i++) {
        json_t *message = json_loads(line, 0, NULL);
        bool found = json_object_get(message, key);
        bool refused = json_object_get(message, "error");

        json_decref(message);
        if (found || refused)
            return found || fail(error, "QEMU answered %.200s", line);
    }
    return fail(error, "QEMU did not answer; it serves one QMP client on a socket at a time");
}

static bool execute_qmp(FILE *peer, const char *command, struct error *error)
{
    dprintf(fileno(peer), "{\"execute\":\"%s\"}\n", command);
    return await_qmp(peer, "return", error);
}

static bool qemu(FILE *peer, bool paused, struct error *error)
{
    return await_qmp(peer, "QMP", error) && execute_qmp(peer, "qmp_capabilities", error) &&
           execute_qmp(peer, paused ? "stop" : "cont", error);
}

static const struct vmm_kind *kind_of(const char *text)
{
    static const struct vmm_kind kinds[] = {
        {"firecracker:/", firecracker},
        {"cloud-hypervisor:/", cloud_hypervisor},
        {"qemu:/", qemu},
    };

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strncmp(text, kinds[i].prefix, strlen(kinds[i].prefix)) == 0)
            return &kinds[i];
    }
    return NULL;
}

const char *vmm_check(const char *text)
{
    return kind_of(text) ? NULL
                         : "firecracker, cloud-hypervisor or qemu, then ':' and an absolute path";
}

bool vmm_set_paused(const char *vmm, bool paused, struct error *error)
{
    struct timeval patience = {.tv_sec = LIMIT_VMM_SECONDS};
    const struct vmm_kind *kind = kind_of(vmm);

    INVARIANT(kind);
    int fd = unix_connect(strchr(vmm, ':') + 1, SOCK_NONBLOCK, error);

    if (fd < 0)
        return false;
    fcntl(fd, F_SETFL, 0);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    FILE *peer = fdopen(fd, "r");

    INVARIANT(peer);
    bool done = kind->set_paused(peer, paused, error);

    fclose(peer);
    return done;
}
