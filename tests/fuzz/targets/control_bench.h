// SPDX-License-Identifier: BSD-3-Clause
// The real control process in a scratch state folder: its API, Docker driver, sandboxes, alarms,
// spools and log. Its workers, links and programs are stand-ins (control_stand_ins.c), no process
// exists for it, and of the host's files it finds only BENCH_POLICY_FILE and BENCH_SECRET_FILE.
#pragma once

#include "control/api/routes.h"
#include "tests/fuzz/targets/fake_host.h"

#define BENCH_POLICY_FILE "/policy.conf"
#define BENCH_SECRET_FILE "/secret"
#define BENCH_API_SOCKET "control.sock"
#define BENCH_DRIVER_SOCKET "driver.sock"

enum {
    BENCH_CALLS = 12, // in one input, so that any answer fits in its socket
    BENCH_VLAN = 10,  // the only one that the harness "ci" may attach
};

// The remote users are the harnesses "ci" and "lab", the approvers "ann" and "bob", and the reader
// "auditor".
struct control_bench {
    void (*route)(struct api_call *call); // gets each call on the API
    struct credentials caller;            // of the next connection to a socket
    bool has_old_engine;                  // Docker's
    size_t files_read;                    // of the host's two, with root's rights
};

extern struct control_bench control_bench;

// Closing detaches every sandbox, ends every quarantine, and checks that nothing is stuck or open.
void control_bench_open(void (*handle)(struct api_call *call));
void control_bench_close(void);

// The first runs the loop until it would sleep. The second also has the workers answer, until
// nothing more is asked of them.
void control_bench_run(void);
void control_bench_settle(void);

// Connects as control_bench.caller, and returns a non-blocking socket.
int control_bench_connect(const char *name);

// Sends "METHOD TARGET BODY" as control_bench.caller, runs the loop, and returns the connection.
int control_bench_call(const char *socket, struct cursor request);

// Reads and closes such a connection, which must have its answer. Returns the status. *body is the
// JSON that came, to release, or NULL.
unsigned control_bench_answer(int connection, json_t **body);

// Between control_bench.c and control_stand_ins.c: the workers answer what they have been asked so
// far, or die. False if they had been asked nothing.
bool control_bench_workers_answer(bool die);
