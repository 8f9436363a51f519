// SPDX-License-Identifier: BSD-3-Clause
// The ways in which a sandbox is plugged in. A kind is a line in port_kind_of() and a file.
#pragma once

#include "control/sandboxes/identity.h"
#include "control/sandboxes/spec.h"

struct containers;
struct sandbox;

struct port_kind {
    const char *name;          // its `port.kind` in the API
    const char *fastpath_name; // its `port.kind` in docs/internals.md

    // Sets sandbox->port, and port_fd if it has one. It may do so and still fail, so that close()
    // undoes what it has done.
    bool (*open)(struct sandbox *sandbox, struct fault *fault);
    // Undoes open(), and frees and clears sandbox->port, keeping a reference to the sandbox for as
    // long as that takes.
    void (*close)(struct sandbox *sandbox);

    // The rest are optional.

    // The fast path knows the sandbox now.
    void (*start)(struct sandbox *sandbox);
    // The fast path has died.
    void (*reset)(struct sandbox *sandbox);
    // Whether it is still the only way out, as far as can be seen from here. Says why, either way.
    bool (*verify)(struct sandbox *sandbox, struct error *detail);
    // Adds to the API's Sandbox object.
    void (*describe)(const struct sandbox *sandbox, json_t *json);
    // The sandbox has been halted or released, which also bears on traffic that stays inside it.
    void (*follow_quarantine)(struct sandbox *sandbox);
    // What `pause` and `kill` act on, in place of a process. NULL on failure.
    struct containers *(*open_containers)(const struct sandbox *sandbox, struct error *error);
};

extern const struct port_kind containers_port, docker_port, interface_port, netns_port, vhost_port;
extern const struct port_kind vlan_port, prefixes_port, strangers_port;

// NULL if the spec names none.
const struct port_kind *port_kind_of(const struct spec *spec);

// Opens a namespace if the owner has the right to, and it is the one that it was before any
// restart. Returns -1 otherwise.
int port_open_netns(const char *path, const struct credentials *owner, struct identity *identity,
                    struct fault *fault);
