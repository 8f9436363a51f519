// SPDX-License-Identifier: BSD-3-Clause
// Ends a sandbox's connections at a halt or a detach, having first read what waits in them.
#pragma once

#include "honeynet/core/flow.h"

#define UNREAD_AT_END "the connection was ended before all that had come was read"

// A connection, as part of the struct that serves it.
struct open_connection {
    LIST_ENTRY(open_connection) link;
    struct decoy_sandbox *sandbox;
    const struct connection_kind *kind;
    // It comes from the other decoy process, which closes it at a halt, after its last bytes.
    bool is_indirect;
};

struct connection_kind {
    // Does a little of the work that waits, and sends the sandbox nothing. False if there was none.
    // It may close any of the sandbox's connections.
    bool (*catch_up)(struct open_connection *open);
    // Records what is left. Unless `is_cut_short`, that is only what could not be used.
    void (*give_up)(struct open_connection *open, bool is_cut_short);
    // Ends it at once, and must call open_connection_remove().
    void (*force_close)(struct open_connection *open);
};

// Takes about LIMIT_DECOY_LAST_MILLISECONDS at most. The indirect ones are ended only if `all`.
void connections_end(struct decoy_sandbox *sandbox, bool all);

// Drops what waits in a socket, and returns its size.
size_t socket_discard(int fd);
// Sends as much of a buffer as the socket takes now, and empties it. Returns how much found no
// room, or was refused by a peer that has closed if `peer_must_read`.
size_t socket_send_last(int fd, struct evbuffer *rest, bool peer_must_read);
