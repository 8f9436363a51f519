// SPDX-License-Identifier: BSD-3-Clause
// The inspector: the only process that carries a sandbox's bytes to the world over sockets.
//
//   listener -> flow -> sniff -+-> client -> request -> upstream -+-> dial
//                 |               +-> relay -------------------------+
//                 +-> datagram --------------------------------------+
//
// Each sandbox has its flows, and a flow passes from stage to stage. Nothing
// is looked up, dialled or sent without a permit: an allow, within budget, with its record held.
// No callback runs from inside the call that set it up unless its header says so.
#pragma once

#include <sys/queue.h>

#include "base/ipc/classify.h"
#include "base/ipc/leaf.h"
#include "base/ipc/share.h"
#include "base/ipc/ticket.h"
#include "base/ipc/worker.h"
#include "policy/judge.h"
#include "proto/http/head.h"

struct inspector {
    struct event_base *base;
    struct site *site;
    struct tickets *tickets;
    struct dialer_link *dialer;
    struct leaf_link *signer;
    struct classify_link *classifier;
    int screener; // the link to it
    struct verifier *verifier;
    struct listener *listener;
    SSL_CTX *server_tls;
    int decoy_links[LIMIT_INSTANCES]; // one to each honeynet
    size_t honeynets;
    // These bound its descriptors, and `streams` also the open records (control/capacity.c).
    struct share_pool connections, streams, idle_upstreams;

    const struct sandbox_table *sandboxes;
    struct datagram_flow *datagram_flows[LIMIT_TICKETS]; // by the ticket's index
};

// The ruling for something that went wrong, as opposed to something that the policy refuses.
static inline struct ruling ruling_of_fault(enum reason reason)
{
    return (struct ruling){.verdict = VERDICT_REJECT, .reason = reason};
}
