// SPDX-License-Identifier: BSD-3-Clause
// Configures and describes the link in a sandbox's namespace. Whoever is root there may have named
// its other links.
#include "control/ports/guest_link.h"

#include <stdlib.h>

#include "base/os/netns.h"
#include "control/ports/packet_socket.h"

enum {
    FIRST_MAC = 2 // the last byte; the gateway's is 1
};

bool guest_link_has_no_rival(struct netlink *netlink, struct fault *fault)
{
    size_t count = 0;
    struct link_info *links = netlink_links(netlink, &count, &fault->error);
    bool alone = links != NULL;

    while (alone && count-- > 0) {
        if (!link_is_in_every_namespace(&links[count]))
            alone = fail_status(
                fault, 409,
                "the namespace has another link, %s, which would be a way around the gateway",
                links[count].name);
    }
    free(links);
    return alone;
}

static bool add_family(struct netlink *netlink, int link, struct prefix gateway, size_t index,
                       const char *everything, struct error *error)
{
    static const uint8_t gateway_mac[6] = {0x02, 0x53, 0x50, 0, 0, 1};
    struct prefix own = spec_guest_address(gateway, index);
    struct prefix all;

    INVARIANT(prefix_parse(everything, &all));
    return netlink_add_address(netlink, link, &own, error) &&
           netlink_add_neighbour(netlink, link, &gateway.addr, gateway_mac, error) &&
           netlink_add_route(netlink, link, &all, &gateway.addr, error);
}

int guest_link_configure(struct netlink *netlink, const char *name, const struct spec *spec,
                         size_t index, struct error *error)
{
    const uint8_t mac[6] = {0x02, 0x53, 0x50, 0, 0, (uint8_t)(FIRST_MAC + index)};
    struct link_info link;

    if (!netlink_link(netlink, name, &link, error))
        return 0;
    // curl 7.88, which Debian 12's git uses, sends part of an HTTP/2 upload twice if its socket
    // ever fills. One whose buffer holds our whole window never does.
    netns_sysctl("ipv4/tcp_wmem", "4096 1048576 4194304", NULL);
    interface_sysctl(name, "ipv6", "accept_dad", "0");
    interface_sysctl(name, "ipv6", "accept_ra", "0");
    interface_sysctl(name, "ipv6", "disable_ipv6", "0");
    bool done = netlink_link_up(netlink, 1, 0, NULL, error) &&
                netlink_link_up(netlink, link.index, spec->mtu, mac, error) &&
                add_family(netlink, link.index, spec->gateway4, index, "0.0.0.0/0", error) &&
                (!kernel_has_ipv6() ||
                 add_family(netlink, link.index, spec->gateway6, index, "::/0", error));

    return done ? link.index : 0;
}

json_t *guest_link_describe(const struct spec *spec, size_t index)
{
    char text[4][ADDR_TEXT_SIZE];
    struct prefix own4 = spec_guest_address(spec->gateway4, index);
    struct prefix own6 = spec_guest_address(spec->gateway6, index);

    return json_pack("{sossssssss}", "mac", json_sprintf("02:53:50:00:00:%02zx", FIRST_MAC + index),
                     "ipv4", prefix_format(&own4, text[0]), "ipv6", prefix_format(&own6, text[1]),
                     "gateway4", addr_format(&spec->gateway4.addr, text[2]), "gateway6",
                     addr_format(&spec->gateway6.addr, text[3]));
}
