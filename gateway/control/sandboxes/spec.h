// SPDX-License-Identifier: BSD-3-Clause
// What a sandbox was attached with: a checked attach request, less its policy and with defaults.
#pragma once

#include "base/addr.h"
#include "control/control.h"
#include "control/credentials.h"
#include "control/schema.h"

// It never changes. What the request leaves out is NULL, 0 or false.
struct spec {
    json_t *json; // the form that is stored, served and sent to workers; it owns the strings
    const char *name, *pins_from;
    bool transient;
    bool configured; // it comes from the configuration file
    pid_t pid;
    const char *vmm;
    struct prefix gateway4, gateway6; // with the link's prefix length
    unsigned mtu;

    const char *netns, *ifname, *vhost_user, *interface;
    const char *docker_network; // its id; only the driver sets it
    bool docker_ipv6;           // that network has an IPv6 subnet
    const json_t *containers;   // the names of those that may join, in the order of their addresses
    const char *bridge_id;      // what its bridge is mounted as, with either of those
    bool vhost_client, create_tap, strangers;
    json_int_t tap_owner; // -1 for the sandbox's owner
    unsigned vlan;
    size_t prefix_count;
    struct prefix prefixes[];
};

extern const struct schema attach_schema[];

// The request has passed attach_schema. Checks how its keys go together and what the caller may ask
// for, and fills in the defaults of `config`.
struct spec *spec_from_request(const json_t *request, const struct credentials *credentials,
                               const struct config *config, struct fault *fault);
// Takes the stored form.
struct spec *spec_from_json(json_t *json);
void spec_free(struct spec *spec);

// The address of a namespace, or of the container with this index, on the link of `gateway`.
struct prefix spec_guest_address(struct prefix gateway, size_t index);
// {NAME: [IPV4, IPV6]} for its containers, or NULL if it names none.
json_t *spec_container_addresses(const struct spec *spec);

bool spec_equal(const struct spec *a, const struct spec *b);
// Whether both claim a VLAN or an address of the inside link.
bool spec_overlaps(const struct spec *a, const struct spec *b);
