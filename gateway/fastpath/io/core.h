// SPDX-License-Identifier: BSD-3-Clause
// A core: one thread with one engine. io/loop.c has its loop.
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "base/ipc/sandbox_table.h"
#include "base/os/batching.h"
#include "fastpath/engine.h"
#include "fastpath/io/port.h"

// A sandbox as the ports know it. The main thread owns it, and changes it only by core_call().
struct fastpath_sandbox {
    struct sandbox_entry entry; // without the recorder, which its core's engine has taken
    struct core *core;
    struct engine_sandbox *in_engine;
    struct port *port; // its own, or NULL on the inside link
    struct policy *policy;
    struct pins *pins;
    uint16_t mtu;
    uint64_t lost; // frames for it that its port had no room for
    size_t capture_count;
    int captures[LIMIT_CAPTURES];
};

// Frames that wait for the end of the burst, to go out together.
struct outbox {
    struct port *port;
    struct fastpath_sandbox *sandbox;
    size_t count;
    struct frame frames[BURST];
};

struct core {
    struct engine *engine;
    struct plant *plant;
    unsigned number;
    // Where it sends. The ports of descriptors are shared by all cores, and read by one.
    struct port *gates[GATE_SANDBOX];
    struct port *inside;
    uint64_t now;
    uint64_t wall;
    uint64_t lost;
    bool woke_kernel;         // it wrote to a descriptor, so one may have an answer
    bool woke_service;        // another process has work, and may need this processor
    struct batching batching; // by the frames to and from services
    size_t outbox_count;
    struct outbox outboxes[4];

    int epoll;
    int wake;
    struct port *hot;        // the polled ports that are being polled
    struct rte_ring *handed; // frames from other cores
    _Atomic bool asleep;
    pthread_t thread;
    pthread_mutex_t call_lock;
    sem_t call_done;
    void (*_Atomic call)(struct core *core, void *context);
    void *call_context;
};

// What all cores share.
struct plant {
    unsigned core_count;
    struct core cores[LIMIT_FAST_PATH_CORES];
    struct trunk *trunk; // or NULL
    struct ring *samples;
    pthread_mutex_t samples_lock;
    sem_t go;
};

// sem_wait(), which a signal does not cut short.
void semaphore_wait(sem_t *semaphore);

// From another thread: runs a function on the core between two bursts. By the time it returns, all
// that the function caused to be sent has gone out.
void core_call(struct core *core, void (*function)(struct core *core, void *context),
               void *context);

// On the core, or before it runs. A port's gate says what its frames are.
bool core_add_port(struct core *core, struct port *port);
void core_remove_port(struct core *core, struct port *port);
// Polls a port until it has been idle for a while.
void core_start_polling(struct core *core, struct port *port);

// From another core: takes the frame.
void core_hand_over(struct core *core, const struct frame *frame);
