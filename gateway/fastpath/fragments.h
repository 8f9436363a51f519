// SPDX-License-Identifier: BSD-3-Clause
// Puts IPv4 and IPv6 fragments together, within fixed bounds. Nothing is judged or passed on until
// its datagram is whole, so no fragment can say one thing to the judge and another to a host.
#pragma once

#include "proto/packet.h"

enum {
    FRAGMENTS_HEADROOM = 32 // free bytes before a whole datagram, for a link header
};

struct fragments;

// Told of each datagram that is given up: its owner, its addresses and protocol, and why.
typedef void fragments_lost(void *context, uint32_t owner, const struct tuple *tuple,
                            enum reason reason);

struct fragments *fragments_new(fragments_lost *lost, void *context);
void fragments_free(struct fragments *fragments);

// Takes a packet with is_fragment set. When it completes a datagram, returns that as one IP packet
// without options, which lasts until the next call. Owners never share a datagram or a limit.
uint8_t *fragments_add(struct fragments *fragments, uint32_t owner, const struct packet *packet,
                       uint64_t now, size_t *size);

// Gives up datagrams that are overdue. Returns whether any still wait.
bool fragments_expire(struct fragments *fragments, uint64_t now);

// Forgets an owner's datagrams, silently.
void fragments_forget(struct fragments *fragments, uint32_t owner);
