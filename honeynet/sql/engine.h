// SPDX-License-Identifier: BSD-3-Clause
// One SQLite connection that is safe to give a sandbox's SQL: it has no files, and its time and
// memory are bounded.
#pragma once

#include <sqlite3.h>

#include "honeynet/core/sandbox.h"

struct sql_engine {
    sqlite3 *db;
    struct decoy_sandbox *sandbox; // is charged for the memory
    size_t memory;
    uint64_t deadline;  // by work_clock(); 0 while no statement is timed
    uint64_t next_look; // at the deadline, in steady time
    bool timed_out;
    bool may_pause; // set by a caller that holds no item of the store meanwhile
};

// SQLite has one allocator for the process, so it must be told whose work comes next. Call this
// before any other use of SQLite, even to free. With `timed`, LIMIT_SQL_MILLISECONDS begin.
void sql_engine_select(struct sql_engine *engine, bool timed);

// These need `sandbox` set, and the engine selected. The first works on a copy of the image, which
// may be empty, and returns SQLite's result code. To load another, close and open: when an image is
// replaced, SQLite leaves table functions such as json_each() pointing at the old one's schema.
int sql_engine_open(struct sql_engine *engine, const void *image, size_t size);
void sql_engine_close(struct sql_engine *engine);

// For SQL functions, which SQLite cannot interrupt. If the time is up, it fails the call.
bool sql_engine_interrupts(sqlite3_context *context);
