// SPDX-License-Identifier: BSD-3-Clause
// Requests to rtnetlink about bridges and the ids of namespaces. It reads only the kernel.
#include "base/os/netlink_bridge.h"

#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <stdlib.h>

#include "base/os/netlink_request.h"

// Begins a link that is up, and leaves its IFLA_LINKINFO for the caller to add.
static struct nlmsghdr *begin_link(struct request *request, const char *name, int index)
{
    struct ifinfomsg header = {.ifi_index = index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    struct nlmsghdr *message =
        netlink_begin(request, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, &header, sizeof(header));

    INVARIANT(strlen(name) < IF_NAMESIZE);
    mnl_attr_put_strz(message, IFLA_IFNAME, name);
    return message;
}

bool netlink_add_bridge(struct netlink *netlink, const char *name, struct error *error)
{
    struct request request;
    struct nlmsghdr *message = begin_link(&request, name, 0);
    struct nlattr *info = mnl_attr_nest_start(message, IFLA_LINKINFO);

    mnl_attr_put_strz(message, IFLA_INFO_KIND, "bridge");
    struct nlattr *data = mnl_attr_nest_start(message, IFLA_INFO_DATA);

    // A bridge that snoops announces itself to its ports.
    mnl_attr_put_u8(message, IFLA_BR_MCAST_SNOOPING, 0);
    mnl_attr_nest_end(message, data);
    mnl_attr_nest_end(message, info);
    return netlink_change(netlink, message, "make a bridge", error);
}

// The kernel takes up to a second to notice the carrier of a veth whose ends have the same index,
// as they easily do in two namespaces. It never counts as high as these.
static int unusual_index(void)
{
    uint32_t bits;

    random_bytes(&bits, sizeof(bits));
    return (int)(1U << 30 | bits >> 3);
}

bool netlink_add_veth(struct netlink *netlink, int bridge, const char *name, const char *peer_name,
                      int peer_netns, unsigned mtu, struct error *error)
{
    struct request request;
    struct nlmsghdr *message = begin_link(&request, name, unusual_index());

    INVARIANT(strlen(peer_name) < IF_NAMESIZE);
    mnl_attr_put_u32(message, IFLA_MASTER, (uint32_t)bridge);
    mnl_attr_put_u32(message, IFLA_MTU, mtu);
    struct nlattr *info = mnl_attr_nest_start(message, IFLA_LINKINFO);

    mnl_attr_put_strz(message, IFLA_INFO_KIND, "veth");
    struct nlattr *data = mnl_attr_nest_start(message, IFLA_INFO_DATA);
    struct nlattr *peer = mnl_attr_nest_start(message, VETH_INFO_PEER);

    mnl_nlmsg_put_extra_header(message, sizeof(struct ifinfomsg));
    mnl_attr_put_strz(message, IFLA_IFNAME, peer_name);
    mnl_attr_put_u32(message, IFLA_MTU, mtu);
    if (peer_netns >= 0)
        mnl_attr_put_u32(message, IFLA_NET_NS_FD, (uint32_t)peer_netns);
    mnl_attr_nest_end(message, peer);
    mnl_attr_nest_end(message, data);
    mnl_attr_nest_end(message, info);
    return netlink_change(netlink, message, "make a veth pair", error);
}

bool netlink_isolate(struct netlink *netlink, int index, bool isolated, struct error *error)
{
    struct request request;
    struct ifinfomsg header = {.ifi_family = AF_BRIDGE, .ifi_index = index};
    struct nlmsghdr *message = netlink_begin(&request, RTM_SETLINK, 0, &header, sizeof(header));
    struct nlattr *port = mnl_attr_nest_start(message, IFLA_PROTINFO);

    mnl_attr_put_u8(message, IFLA_BRPORT_ISOLATED, isolated);
    mnl_attr_nest_end(message, port);
    return netlink_change(netlink, message, "change a bridge's port", error);
}

static int take_netns_id(const struct nlmsghdr *message, void *listing)
{
    const struct nlattr *top[64] = {0};

    mnl_attr_parse(message, sizeof(struct rtgenmsg), netlink_index_attribute, top);
    if (top[NETNSA_NSID])
        *(int *)netlink_append(listing, sizeof(int)) = (int)mnl_attr_get_u32(top[NETNSA_NSID]);
    return MNL_CB_OK;
}

// Those that `viewer` has given. `key` is NETNSA_PID or NETNSA_FD, or NETNSA_NONE for all of them.
static int *list_netns_ids(struct netlink *netlink, int viewer, uint16_t key, int value,
                           size_t *count)
{
    struct request request;
    struct rtgenmsg header = {0};
    struct listing listing = {0};
    struct nlmsghdr *message =
        netlink_begin(&request, RTM_GETNSID, key ? NLM_F_ACK : NLM_F_DUMP, &header, sizeof(header));

    if (viewer != NETNS_ID_OWN)
        mnl_attr_put_u32(message, NETNSA_TARGET_NSID, (uint32_t)viewer);
    if (key != NETNSA_NONE)
        mnl_attr_put_u32(message, key, (uint32_t)value);
    return netlink_list(netlink, message, take_netns_id, &listing, count);
}

int *netlink_netns_ids(struct netlink *netlink, size_t *count, struct error *error)
{
    int *ids = list_netns_ids(netlink, NETNS_ID_OWN, NETNSA_NONE, 0, count);

    if (!ids)
        fail_errno(error, "cannot list the namespaces");
    return ids;
}

static int find_netns_id(struct netlink *netlink, int viewer, uint16_t key, int value)
{
    size_t count = 0;
    int *ids = list_netns_ids(netlink, viewer, key, value, &count);
    int id = count == 1 ? ids[0] : NETNS_ID_OWN;

    free(ids);
    return id;
}

int netlink_netns_id_of(struct netlink *netlink, pid_t pid)
{
    return find_netns_id(netlink, NETNS_ID_OWN, NETNSA_PID, pid);
}

int netlink_netns_id_of_fd(struct netlink *netlink, int viewer, int netns)
{
    return find_netns_id(netlink, viewer, NETNSA_FD, netns);
}

bool netlink_set_netns_id(struct netlink *netlink, int netns, int id, struct error *error)
{
    struct request request;
    struct rtgenmsg header = {0};
    struct nlmsghdr *message = netlink_begin(&request, RTM_NEWNSID, 0, &header, sizeof(header));

    mnl_attr_put_u32(message, NETNSA_FD, (uint32_t)netns);
    mnl_attr_put_u32(message, NETNSA_NSID, (uint32_t)id);
    return netlink_change(netlink, message, "give a namespace an id", error);
}

bool netlink_next_notification(struct netlink *netlink, int *netns_id)
{
    alignas(struct cmsghdr) char room[CMSG_SPACE(sizeof(int))];
    struct msghdr message = {.msg_control = room, .msg_controllen = sizeof(room)};

    if (recvmsg(netlink_fd(netlink), &message, MSG_DONTWAIT) < 0)
        return false;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);

    *netns_id = NETNS_ID_OWN;
    if (header && header->cmsg_type == NETLINK_LISTEN_ALL_NSID)
        memcpy(netns_id, CMSG_DATA(header), sizeof(*netns_id));
    return true;
}

bool netlink_hear_all_netns(struct netlink *netlink, bool hear, struct error *error)
{
    return setsockopt(netlink_fd(netlink), SOL_NETLINK, NETLINK_LISTEN_ALL_NSID, &(int){hear},
                      sizeof(int)) == 0 ||
           fail_errno(error, "cannot watch other namespaces");
}
