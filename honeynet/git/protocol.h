// SPDX-License-Identifier: BSD-3-Clause
// The server's side of fetching and pushing (gitprotocol-pack(5), version 0), for HTTP and SSH
// alike. A client that asks for version 2 goes on with this one. It does no I/O.
#pragma once

#include "honeynet/git/repository.h"

// Goes between what was faked and a cause from git_push_finish().
#define NOT_KEPT ", which cannot be fetched back: "

void packet_print(struct evbuffer *out, const char *format, ...) PRINTF_LIKE(2, 3);

// Takes a packet. Its line is "" for a flush, and has a space for each NUL. It is the caller's to
// free, and NULL if the packet is malformed or not whole; `input` has failed in the second case.
char *packet_take(struct cursor *input);

// Lists the refs and abilities, with which both services begin.
void git_advertise(struct decoy_sandbox *sandbox, const struct repository *repository, bool is_push,
                   struct evbuffer *out);

// Zero it to begin.
struct git_fetch {
    struct objects wanted, shallow, common;
    uint32_t depth;
    bool has_wants; // all of them
    bool is_over, sent_pack;
    size_t reserved; // for the pack
};

void git_fetch_take(struct git_fetch *fetch, struct decoy_sandbox *sandbox, const char *line,
                    struct evbuffer *out);
void git_fetch_clear(struct git_fetch *fetch, struct decoy_sandbox *sandbox);

// Zero it to begin.
struct git_push {
    struct git_command {
        char ref[GIT_NAME_SIZE], id[ID_DIGITS + 1];
    } * commands; // the caller frees them
    size_t count;
    bool has_commands; // all of them
    bool has_pack, uses_side_band;
};

void git_push_take(struct git_push *push, const char *line);

// Tells the client that the push has succeeded, whatever became of it. `pack` has failed if it
// could not all be kept. Returns NULL, or why some of it cannot be fetched again.
const char *git_push_finish(const struct git_push *push, struct decoy_flow *flow,
                            struct repository *repository, struct cursor pack,
                            struct evbuffer *out);
