// SPDX-License-Identifier: BSD-3-Clause
// How a service learns whose flow it has accepted.
//
// Each inspector, each honeynet and the resolver listens, for TCP and UDP, on SERVICE_PORT of
// SERVICE_V4 and SERVICE_V6, in a namespace whose only link is a TUN device to the fast path. The
// fast path writes a ticket into a table that the service can only read, then rewrites the flow so
// that its source address is the ticket's index and its source port the ticket's tag.
#pragma once

#include "base/addr.h"
#include "base/error.h"
#include "base/events/record.h"
#include "base/limit.h"
#include "base/name.h"
#include "base/reason.h"

#define SERVICE_V4 "192.0.2.1"
#define SERVICE_V6 "fd00:1::1"
#define TICKET_PREFIX_V4 "10.0.0.0/8"
#define TICKET_PREFIX_V6 "fd00:2::/64"

enum {
    SERVICE_PORT = 1024,
    SERVICE_FORWARD_PORT = 1025, // the local port of connections into a sandbox
};

enum service {
    SERVICE_INSPECTOR,
    SERVICE_RESOLVER,
    SERVICE_HONEYNET,
    SERVICE_COUNT
};

enum {
    SERVICE_GATES = SERVICE_COUNT * LIMIT_INSTANCES
};

// Each instance of a service has a namespace, a TUN device and a table of its own. This numbers
// them all; a first instance has its service's number.
static inline unsigned service_gate(enum service service, unsigned instance)
{
    return instance * SERVICE_COUNT + service;
}

struct ticket {
    uint64_t sandbox;
    uint64_t flow_id;
    struct tuple tuple; // before the rewrite
    uint32_t distance;  // of a decoy's host: its round trip, in microseconds
    uint8_t verdict;
    uint8_t reason;
    bool is_scanned;             // the inspector raises the honeytokens in what it hands over
    uint8_t watched;             // whether an alarm names the rule
    uint8_t is_tls;              // a request that the inspector hands over came under TLS
    uint8_t is_recorded;         // its rule, or else the policy, has `record`
    char rule[RULE_NAME_SIZE];   // or ""
    char server[RULE_NAME_SIZE]; // the sandbox's server from which the flow came, or ""
    char name[NAME_SIZE];        // pinned to tuple.dest, or ""
};

struct tickets;

const char *service_name(enum service service);

// Adds `sallyport.server`, if the flow came from one.
void ticket_record_server(const struct ticket *ticket, struct record *record);

// Control makes the table with memfd_sized(tickets_file_size()).
size_t tickets_file_size(void);
struct tickets *tickets_map(int fd, bool writable, struct error *error); // leaves fd open
void tickets_free(struct tickets *tickets);

// Service: finds the ticket of a peer, as accept() or recvfrom() gave it. False once the flow has
// ended, which is also how a service learns that a UDP flow is over.
bool tickets_find(const struct tickets *tickets, const struct sockaddr *peer, struct ticket *out);

// The same for a flow that may have ended, as long as no new flow has been given its index.
bool tickets_find_latest(const struct tickets *tickets, const struct sockaddr *peer,
                         struct ticket *out);

// Fast path. Issuing returns the tag, which is never 0 and differs from the index's last one.
uint16_t tickets_issue(struct tickets *tickets, uint32_t index, const struct ticket *ticket);
void tickets_void(struct tickets *tickets, uint32_t index);

// By words, not bytes: the compiler would otherwise copy every address near these a byte at a time.
static inline struct addr service_address(bool v4)
{
    return v4 ? (struct addr){.words = {0, 0, htonl(0xffff), htonl(0xc0000201)}}
              : (struct addr){.words = {htonl(0xfd000001), 0, 0, htonl(1)}};
}

static inline struct addr ticket_address(bool v4, uint32_t index)
{
    return v4 ? (struct addr){.words = {0, 0, htonl(0xffff), htonl(0x0a010000 + index)}}
              : (struct addr){.words = {htonl(0xfd000002), 0, 0, htonl(0x10000 + index)}};
}

// The inverse of ticket_address(); false for any other address.
bool ticket_index(const struct addr *addr, uint32_t *index);
