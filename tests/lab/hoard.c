// SPDX-License-Identifier: BSD-3-Clause
// Linked into the program, it lets a lab test empty the fast path's pools of packet buffers
// (rigged.py). The core itself takes them, between two rounds, so that its cache empties too.
#include <stdatomic.h>

#include "dial.h"
#include "fastpath/engine.h"
#include "fastpath/io/dpdk.h"

enum {
    POOLS = 2,
    POOL_MAX = 8192,
};

static struct {
    _Atomic uint64_t wanted[POOLS]; // the test's
    _Atomic uint64_t held[POOLS];
} * dial;

__attribute__((constructor)) static void find_dial(int count, char **arguments)
{
    dial = dial_map(count, arguments, "hoard", sizeof(*dial));
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
uint64_t __real_engine_tick(struct engine *engine);
uint64_t __wrap_engine_tick(struct engine *engine);

uint64_t __wrap_engine_tick(struct engine *engine)
{
    static struct rte_mbuf *hoards[POOLS][POOL_MAX];
    struct rte_mempool *pools[POOLS] = {large_buffers, small_buffers};

    for (size_t i = 0; dial && i < POOLS; i++) {
        size_t held = dial->held[i], wanted = size_min(dial->wanted[i], POOL_MAX);

        while (held < wanted && (hoards[i][held] = rte_pktmbuf_alloc(pools[i])))
            held++;
        while (held > wanted)
            rte_pktmbuf_free(hoards[i][--held]);
        dial->held[i] = held;
    }
    return __real_engine_tick(engine);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
