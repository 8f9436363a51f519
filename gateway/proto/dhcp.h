// SPDX-License-Identifier: BSD-3-Clause
// DHCP (RFC 2131) as far as a server for one link needs it.
#pragma once

#include "base/addr.h"
#include "proto/packet.h"

enum {
    DHCP_SERVER_PORT = 67,
    DHCP_CLIENT_PORT = 68,
    DHCP_REPLY_SIZE = 300,
};

enum dhcp_type {
    DHCP_DISCOVER = 1,
    DHCP_OFFER = 2,
    DHCP_REQUEST = 3,
    DHCP_ACK = 5,
    DHCP_NAK = 6,
    DHCP_INFORM = 8,
};

// Addresses are in host byte order, and 0 when absent.
struct dhcp_request {
    uint8_t type;
    bool broadcast;
    uint8_t mac[MAC_SIZE];
    uint32_t transaction;
    uint32_t current;
    uint32_t wanted;
    uint32_t server;
};

struct dhcp_reply {
    uint8_t type;
    uint32_t address; // 0 in a refusal and in the answer to DHCP_INFORM
    uint32_t server;  // also the router and the name server
    uint32_t mask;
    uint16_t mtu;
};

bool dhcp_parse(const uint8_t *bytes, size_t size, struct dhcp_request *out);
void dhcp_write(const struct dhcp_request *request, const struct dhcp_reply *reply,
                uint8_t out[DHCP_REPLY_SIZE]);
