// SPDX-License-Identifier: BSD-3-Clause
// Sets options of TCP sockets. It reads no traffic.
#include "base/os/tcp.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

void socket_tune(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){60}, sizeof(int));
}

void socket_close_resets(int fd, bool resets)
{
    struct linger linger = {.l_onoff = resets};

    if (fd >= 0)
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger));
}

void socket_reset(int fd)
{
    if (fd < 0)
        return;
    socket_close_resets(fd, true);
    close(fd);
}
