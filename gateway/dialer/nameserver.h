// SPDX-License-Identifier: BSD-3-Clause
// One upstream DNS server, through c-ares. A question is sent once, exactly as given: no search
// list and no retry, so that nothing more is sent for a sandbox that has been revoked.
#pragma once

#include <event2/event.h>

#include "base/error.h"
#include "dialer/hosts.h"

struct nameserver;

enum address_outcome {
    ADDRESS_ANSWERED, // perhaps with no address
    ADDRESS_NO_SUCH_NAME,
    ADDRESS_FAILED
};

struct address_result {
    enum address_outcome outcome;
    struct addr_list found;
    uint32_t ttl; // seconds
};

// Lives in its owner until `done` has run, which happens exactly once, from the event loop.
struct address_question {
    bool v6;
    void (*done)(struct address_question *question, const struct address_result *result);
};

// Before confinement: c-ares reads its random seed from a file. endpoint is ADDRESS:PORT.
struct nameserver *nameserver_new(struct event_base *base, const char *endpoint,
                                  struct error *error);
// Fails the open questions.
void nameserver_free(struct nameserver *server);

void nameserver_ask(struct nameserver *server, const char *name, struct address_question *question);
