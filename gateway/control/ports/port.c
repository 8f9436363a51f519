// SPDX-License-Identifier: BSD-3-Clause
// Chooses a port's kind, and opens the namespaces that two of the kinds use.
#include "control/ports/port.h"

#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/netns.h"

struct opening {
    const char *path;
    int fd;
};

const struct port_kind *port_kind_of(const struct spec *spec)
{
    // An interface may come with a namespace, so it is looked for first.
    return spec->interface        ? &interface_port
           : spec->netns          ? &netns_port
           : spec->vhost_user     ? &vhost_port
           : spec->docker_network ? &docker_port
           : spec->containers     ? &containers_port
           : spec->vlan           ? &vlan_port
           : spec->prefix_count   ? &prefixes_port
           : spec->strangers      ? &strangers_port
                                  : NULL;
}

// Inode numbers of namespaces are reused, and cookies (Linux 5.14) are not.
static bool read_cookie(void *cookie, struct error *error)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    socklen_t size = sizeof(uint64_t);

    if (fd < 0)
        return fail_errno(error, "cannot open a socket");
    getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, cookie, &size);
    close(fd);
    return true;
}

static bool open_path(void *context, struct error *error)
{
    struct opening *opening = context;

    opening->fd = netns_open(opening->path, error);
    return opening->fd >= 0;
}

static bool belongs_to(int netns, uid_t user)
{
    int users = ioctl(netns, NS_GET_USERNS);
    uid_t owner = 0;
    bool own = users >= 0 && ioctl(users, NS_GET_OWNER_UID, &owner) == 0 && owner == user;

    fd_close(&users);
    return own;
}

static bool check_netns(int netns, const struct credentials *owner, struct identity *identity,
                        struct fault *fault)
{
    struct stat status;
    uint64_t cookie = 0;

    if (!credentials_is_root(owner) && !belongs_to(netns, owner->uid))
        return fail_status(fault, 403, "only root may attach a namespace that another user made");
    if (!netns_run(netns, read_cookie, &cookie, &fault->error))
        return false;
    if (cookie == 0 && fstat(netns, &status) == 0)
        cookie = status.st_ino;
    return identity_check(identity, IDENTITY_NAMESPACE, cookie, fault);
}

int port_open_netns(const char *path, const struct credentials *owner, struct identity *identity,
                    struct fault *fault)
{
    struct opening opening = {path, -1};

    if (credentials_run(owner, open_path, &opening, &fault->error) &&
        !check_netns(opening.fd, owner, identity, fault))
        fd_close(&opening.fd);
    return opening.fd;
}
