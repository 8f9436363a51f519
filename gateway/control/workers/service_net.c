// SPDX-License-Identifier: BSD-3-Clause
// Builds a service's namespace: loopback, a TUN device to the fast path, and the bound sockets.
#include "control/workers/service_net.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/json.h"
#include "base/os/file.h"
#include "base/os/netlink.h"
#include "base/os/netns.h"
#include "base/os/tun.h"
#include "control/background.h"

#define DEVICE "fastpath"

enum {
    QUEUE_PACKETS = 4096,
    BACKLOG = 65535,
    DATAGRAM_BYTES = 4 << 20,
};

static struct service_net nets[SERVICE_GATES];

// None of these is needed for safety, so a read-only /proc/sys is no error.
static void tune(void)
{
    static const char *const settings[][2] = {
        {"core/somaxconn", "65535"},
        {"ipv4/tcp_max_syn_backlog", "65535"},
        // Ticket addresses pass from one sandbox to another, and must carry no history.
        {"ipv4/tcp_no_metrics_save", "1"},
        {"ipv6/conf/default/disable_ipv6", "0"},
        {"ipv6/conf/default/accept_ra", "0"},
        {"ipv6/conf/default/addr_gen_mode", "1"},
    };
    struct error ignored;

    for (size_t i = 0; i < COUNT_OF(settings); i++)
        netns_sysctl(settings[i][0], settings[i][1], &ignored);
}

static bool add_routes(struct netlink *netlink, struct error *error)
{
    struct prefix own4 = {service_address(true), 128};
    struct prefix own6 = {service_address(false), 64};
    struct addr via6 = addr_plus(own6.addr, 1);
    struct prefix tickets4;
    struct prefix tickets6;
    struct link_info link;

    INVARIANT(prefix_parse(TICKET_PREFIX_V4, &tickets4) &&
              prefix_parse(TICKET_PREFIX_V6, &tickets6));
    return netlink_link_up(netlink, 1, 0, NULL, error) &&
           netlink_link(netlink, DEVICE, &link, error) &&
           netlink_link_up(netlink, link.index, 65535, NULL, error) &&
           netlink_add_address(netlink, link.index, &own4, error) &&
           netlink_add_route(netlink, link.index, &tickets4, NULL, error) &&
           (!kernel_has_ipv6() ||
            (netlink_add_address(netlink, link.index, &own6, error) &&
             netlink_add_route(netlink, link.index, &tickets6, &via6, error)));
}

static bool open_socket(int *fd, bool v4, int type, struct error *error)
{
    struct addr own = service_address(v4);
    struct sockaddr_storage address;
    socklen_t size = addr_to_socket(&own, SERVICE_PORT, &address);
    int room = DATAGRAM_BYTES;

    *fd = socket(address.ss_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*fd < 0 || bind(*fd, (struct sockaddr *)&address, size) != 0 ||
        (type == SOCK_STREAM && listen(*fd, BACKLOG) != 0))
        return fail_errno(error, "cannot open a service's IPv%d socket", v4 ? 4 : 6);
    // The host's default may pace, as BBR does, which on so short a hop only costs timers.
    if (type == SOCK_STREAM)
        setsockopt(*fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    if (type == SOCK_DGRAM && setsockopt(*fd, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room)) != 0)
        setsockopt(*fd, SOL_SOCKET, SO_RCVBUF, &room, sizeof(room));
    return true;
}

static bool open_sockets(struct service_net *net, struct error *error)
{
    if (!open_socket(&net->tcp4, true, SOCK_STREAM, error) ||
        !open_socket(&net->udp4, true, SOCK_DGRAM, error))
        return false;
    if (kernel_has_ipv6())
        return open_socket(&net->tcp6, false, SOCK_STREAM, error) &&
               open_socket(&net->udp6, false, SOCK_DGRAM, error);
    // The sockets never block, so a worker may watch each twice and need not know.
    net->tcp6 = net->tcp4;
    net->udp6 = net->udp4;
    return true;
}

static bool set_up(void *context, struct error *error)
{
    struct service_net *net = context;
    struct ifreq queue = {.ifr_name = DEVICE, .ifr_qlen = QUEUE_PACKETS};

    tune();
    net->tun = tun_new(DEVICE, false, error);
    struct netlink *netlink = net->tun < 0 ? NULL : netlink_open(NETLINK_ROUTE, 0, error);
    bool made = netlink && add_routes(netlink, error) && open_sockets(net, error);

    if (made)
        ioctl(net->udp4, SIOCSIFTXQLEN, &queue);
    netlink_close(netlink);
    return made;
}

bool service_net_make(enum service service, unsigned instance, struct error *error)
{
    struct service_net *net = &nets[service_gate(service, instance)];

    net->tickets = memfd_sized(tickets_file_size(), error);
    net->tickets_read_only = net->tickets < 0 ? -1 : fd_reopen_read_only(net->tickets, error);
    net->netns = net->tickets_read_only < 0 ? -1 : netns_new(set_up, net, error);
    return net->netns >= 0;
}

const struct service_net *service_net(enum service service, unsigned instance)
{
    return &nets[service_gate(service, instance)];
}

struct dialling {
    struct addr address;
    uint16_t port;
    int socket;
};

static bool dial(void *context, struct error *error)
{
    struct dialling *dialling = context;
    struct addr own = service_address(addr_is_v4(&dialling->address));
    struct sockaddr_storage from;
    struct sockaddr_storage to;
    socklen_t size = addr_to_socket(&own, SERVICE_FORWARD_PORT, &from);

    addr_to_socket(&dialling->address, dialling->port, &to);
    int fd = dialling->socket = socket(to.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    return (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
            setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
            bind(fd, (struct sockaddr *)&from, size) == 0 &&
            (connect(fd, (struct sockaddr *)&to, size) == 0 || errno == EINPROGRESS)) ||
           fail(error, "%s", strerror(errno));
}

int service_net_dial(uint64_t sandbox, const struct answer *answer, struct error *error)
{
    struct dialling dialling = {.port = (uint16_t)number_of(answer->reply, "port"), .socket = -1};
    const char *address = text_of(answer->reply, "address");
    unsigned inspector = worker_for(ROLE_INSPECTOR, sandbox).instance;

    *error = answer->error;
    if (!address || !addr_parse(address, &dialling.address) ||
        !netns_run(service_net(SERVICE_INSPECTOR, inspector)->netns, dial, &dialling, error))
        fd_close(&dialling.socket);
    return dialling.socket;
}

void service_nets_close(void)
{
    for (size_t i = 0; i < COUNT_OF(nets); i++) {
        if (nets[i].tun > 0)
            background_close(&nets[i].tun);
    }
}
