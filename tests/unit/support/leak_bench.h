// SPDX-License-Identifier: BSD-3-Clause
// Runs engines as gateway/fastpath/io/ does, with the oracle in place of every port and of the log.
#pragma once

#include "fastpath/engine.h"
#include "leak_frames.h"
#include "leak_judge.h"
#include "leak_tally.h"

enum {
    CORES = 2,
    HANDED_MAX = 4 * BURST,
};

struct link_end {
    unsigned offloads;
    uint16_t mtu;
};

struct bench {
    struct oracle *oracle;
    struct tally *tally;
    struct spool *spool;
    bool log_is_stalled; // the oracle still reads it, but its room is not given back
    uint64_t now;
    uint64_t next_flush;

    // These are set for each round. Only `tampers` may be NULL.
    void *context;
    void (*hears)(void *context, const struct finding *finding);
    void (*objects)(void *context, enum objection objection, const struct frame *frame);
    void (*tampers)(struct bench *bench, struct frame *frame);

    unsigned core_count;
    struct engine *engines[CORES];
    struct tickets *tickets[SERVICE_GATES];
    unsigned instances; // of the inspector, and of the honeynet
    struct uplink_config uplink;
    bool has_uplink;
    struct link_end links[GATE_SANDBOX + GUESTS]; // by gate, and then by guest
    struct engine_sandbox *sandboxes[GUESTS];     // NULL while detached

    size_t count;
    size_t done;
    struct frame burst[BURST];
    uint8_t *buffers[BURST];
    size_t handed_count;
    struct frame handed[HANDED_MAX];
};

struct bench *bench_new(struct tally *tally);
void bench_free(struct bench *bench);

// Starts and stops a round's engines, whose sizes and links are left to the dice.
void bench_start(struct bench *bench, const struct site *site, struct dice *dice);
void bench_stop(struct bench *bench);

static inline struct engine *bench_engine(const struct bench *bench, unsigned guest)
{
    return bench->engines[guest % bench->core_count];
}

struct station bench_station(ip_number ipv4, unsigned bits, ip_number ipv6, uint16_t mtu);

// Every call into an engine lies in a step. One whose cause is a gate carries a burst.
void bench_begin_step(struct bench *bench, unsigned cause, unsigned sender);
void bench_add(struct bench *bench, const struct wire *wire);
// A sandbox's burst goes to its own core, and any other to `core`.
void bench_send(struct bench *bench, unsigned core);
void bench_end_step(struct bench *bench);

void bench_wait(struct bench *bench, uint64_t microseconds);

// Stalls the log, with other sandboxes' records in this many quarters of the spool.
void bench_stall_log(struct bench *bench, unsigned quarters);
