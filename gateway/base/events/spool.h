// SPDX-License-Identifier: BSD-3-Clause
// Where a process leaves its events for control: a file of the state folder, allocated in advance
// and mapped by both. A record in it survives a full disk and the death of every process.
//
// It has a ring of finished records and, if asked for, slots for records that are still open.
#pragma once

#include "base/events/record.h"
#include "base/ipc/ring.h"

struct spool;

// Control: opens or creates the file and reserves its disk space. Returns its descriptor or -1. A
// file that has more slots already keeps them.
int spool_file(const char *path, size_t slots, struct error *error);

// Takes `wake`, a non-blocking eventfd. Leaves fd open.
struct spool *spool_map(int fd, int wake, struct error *error);
void spool_free(struct spool *spool);

// Control reads records from this with ring_next() and record_load(), and calls ring_release() once
// they are in the log. While the log cannot be written it stops reading, and so allows stop.
struct ring *spool_ring(struct spool *spool);

// Control, only while no writer lives: yields each record left in a slot, once. Start with *at = 0.
bool spool_salvage(struct spool *spool, size_t *at, struct record *out);
// Whether that has passed over a slot that was in use and held no record, since the last call.
bool spool_lost_slot(struct spool *spool);

// Control: how many records are open.
size_t spool_held(const struct spool *spool);

// The writer's side, which recorder.h wraps. Threads may share spool_push().
bool spool_push(struct spool *spool, const struct record *record, bool urgent);
int spool_hold(struct spool *spool, struct record *record); // a slot, or -1
void spool_finish(struct spool *spool, int slot, struct record *record);
bool spool_retry(struct spool *spool); // moves finished slots to the ring; true if none is left
