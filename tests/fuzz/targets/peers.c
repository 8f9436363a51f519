// SPDX-License-Identifier: BSD-3-Clause
// The replies of programs that the gateway dials: a parent proxy, and a VMM's API. A socket pair
// stands for each connection.
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/cursor.h"
#include "control/alarms/vmm.h"
#include "dialer/parent.h"
#include "tests/fuzz/targets/fake_host.h"

static struct {
    race_done *done;
    void *context;
} dialler;

struct race *hold_race(struct event_base *base, const struct addr_list *addrs, uint16_t port,
                       race_done *done, void *context) FUZZ_REPLACES(race_start);
struct race *hold_race(struct event_base *base, const struct addr_list *addrs, uint16_t port,
                       race_done *done, void *context)
{
    (void)base, (void)addrs, (void)port;
    dialler.done = done;
    dialler.context = context;
    return NULL;
}

struct proxy {
    const uint8_t *reply;
    size_t sent;
    bool answered;
};

// The size of a 2xx reply's head, or 0. Its lines may end in a bare LF, as any reply's may.
static size_t success_size(const struct proxy *proxy)
{
    char *text = fuzz_copy(proxy->reply, proxy->sent, 1);
    const char *end = strchr(text + strspn(text, "\r\n"), '\n');
    char first_digit = '\0';
    size_t size = 0;

    while (end && end[1] != '\n' && strncmp(end + 1, "\r\n", 2) != 0)
        end = strchr(end + 1, '\n');
    if (end && sscanf(text, " HTTP/1%*[^ ] %c", &first_digit) == 1 && first_digit == '2')
        size = (size_t)(strchr(end + 1, '\n') + 1 - text);
    free(text);
    return size;
}

// A tunnel opens only on a 2xx, and its stream begins with the byte after the head.
static void check_tunnel(void *context, const struct race_result *result, unsigned status)
{
    struct proxy *proxy = context;

    (void)status;
    INVARIANT(!proxy->answered);
    proxy->answered = true;
    if (result->fd < 0) {
        INVARIANT(result->failure != REASON_NONE && fuzz_is_plain(result->detail));
        return;
    }

    size_t head = success_size(proxy);
    int unread;

    INVARIANT(ioctl(result->fd, FIONREAD, &unread) == 0);
    INVARIANT(head > 0 && head + (size_t)unread == proxy->sent);
    close(result->fd);
}

// The first byte says how many come at a time.
static void run_parent(const void *subject, const uint8_t *bytes, size_t size)
{
    static struct event_base *base;
    struct cursor input = cursor_of(bytes, size);
    size_t step = cursor_u8(&input);
    struct proxy proxy = {.reply = input.at};
    int pair[2];

    (void)subject;
    if (!base)
        base = event_base_new();
    INVARIANT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    tunnel_open(base, NULL, 0, "a.test:443", check_tunnel, &proxy);
    dialler.done(dialler.context, &(struct race_result){.fd = pair[0]});
    while (input.left > 0 && !proxy.answered) {
        size_t piece = step ? size_min(step, input.left) : input.left;

        INVARIANT(write(pair[1], input.at, piece) == (ssize_t)piece);
        cursor_skip(&input, piece);
        proxy.sent += piece;
        event_base_loop(base, EVLOOP_NONBLOCK);
    }
    shutdown(pair[1], SHUT_WR);
    event_base_loop(base, EVLOOP_NONBLOCK);
    INVARIANT(proxy.answered);
    fd_close(&pair[1]);
}
FUZZ_TARGET(parent, .run = run_parent);

static int vmm_socket = -1;

static int connect_to_vmm(void)
{
    return dup(vmm_socket);
}

// The first byte chooses the VMM.
static void run_vmm(const void *subject, const uint8_t *bytes, size_t size)
{
    static const char *const vmms[] = {"firecracker:/", "cloud-hypervisor:/", "qemu:/"};
    static const struct fake_host host = {.connect = connect_to_vmm};
    struct cursor input = cursor_of(bytes, size);
    const char *vmm = vmms[cursor_u8(&input) % COUNT_OF(vmms)];
    struct error error = {""};
    int pair[2];

    (void)subject;
    INVARIANT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    INVARIANT(write(pair[1], input.at, input.left) == (ssize_t)input.left);
    shutdown(pair[1], SHUT_WR);
    vmm_socket = pair[0];
    fake_host_enter(&host);
    if (vmm_set_paused(vmm, size % 2, &error))
        INVARIANT(memmem(bytes, size, "HTTP/1.", 7) || memchr(bytes, '{', size));
    else
        INVARIANT(error.text[0]);
    fake_host_leave();
    fd_close(&vmm_socket);
    fd_close(&pair[1]);
}
FUZZ_TARGET(vmm, .run = run_vmm);
