// SPDX-License-Identifier: BSD-3-Clause
// A port: bursts of frames in and out. Each kind is one file.
#pragma once

#include "base/error.h"
#include "fastpath/fit.h"

struct core;
struct port;

struct port_kind {
    // Fills up to BURST frames, which the caller then owns.
    size_t (*receive)(struct port *port, struct frame *frames);
    // Takes all the frames, and returns how many of them went out. They fit the port's offloads.
    size_t (*send)(struct port *port, struct frame *frames, size_t count);
    // Only for a kind that is polled while busy: asks to be woken, or not to be. Without it, a
    // polled port is looked at every millisecond while idle.
    void (*want_wake)(struct port *port, bool wanted);
    void (*close)(struct port *port);
    bool polled; // otherwise `fd` is readable while frames wait
};

struct port {
    const struct port_kind *kind;
    int fd;
    unsigned offloads;
    bool failed;              // it will never give a frame again
    uint64_t throttled_until; // a polled port that cost too much is not served before this

    // The members below are set by the core that serves it.
    struct core *reader;
    enum gate gate;
    uint16_t mtu;
    struct fastpath_sandbox *sandbox; // NULL on the uplink, the inside link and the services'
    struct port *next_hot;
    bool hot;
    uint64_t last_busy;
};

// Each takes the descriptor. A TAP port also serves a TUN device.
struct port *port_tap(int fd);
struct port *port_packet(int fd);

// Starts a DPDK device, and gives a port for each core. A trunk hears every VLAN.
bool port_ethdev(const char *device, uint16_t mtu, bool trunk, unsigned cores, struct port **ports,
                 uint8_t mac[MAC_SIZE], struct error *error);

bool ethdev_has_link(const char *device);

// What drivers call once their device runs.
extern const char *const ethdev_syscalls[];

static inline void port_close(struct port *port)
{
    if (port)
        port->kind->close(port);
}
