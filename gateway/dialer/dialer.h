// SPDX-License-Identifier: BSD-3-Clause
// The dialer: the only worker with the host's network, and a second wall behind the inspectors.
//
//   link -+-> attempt -> lookup, race, parent
//         +-> udp_relay
//
// It assumes that an inspector has been taken over. So it takes policies, the site and quarantine
// from control alone, and judges each request again before it sends anything.
#pragma once

#include "base/ipc/sandbox_table.h"
#include "base/ipc/share.h"
#include "dialer/lookup.h"
#include "policy/judge.h"
#include "proto/http/head.h"

struct dialer {
    struct event_base *base;
    struct site *site;
    struct directory *directory;
    struct http_host parent; // the parent proxy, if its port is not 0
    const struct sandbox_table *sandboxes;
    struct inspector_link *links[LIMIT_INSTANCES]; // by the inspector's instance
    size_t link_count;
    size_t jobs_per_link;
    struct share_pool dials;
};

struct dialer_sandbox {
    struct sandbox_entry entry;
    const struct dialer *dialer;
    struct policy *policy;
    struct lookup_cache lookups;
    struct share dials; // attempts and UDP relays
};
