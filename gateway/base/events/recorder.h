// SPDX-License-Identifier: BSD-3-Clause
// One sandbox's way to the log, in one process. It limits the rate of denials and counts exactly
// what it does not write, so that a flood neither hides an alarm nor starves another sandbox.
#pragma once

#include "base/events/spool.h"

struct recorder;

// events_per_second of 0 means no limit.
struct recorder *recorder_new(struct spool *spool, uint64_t sandbox, uint32_t events_per_second);

// Hands each record straight to `take`, with no limit: for tests, which have no spool.
typedef void record_sink(void *context, const struct record *record);
struct recorder *recorder_new_direct(record_sink *take, void *context, uint64_t sandbox);

// Writes out its counts first, if there is room.
void recorder_free(struct recorder *recorder);

void recorder_set_policy(struct recorder *recorder, const uint8_t digest[DIGEST_SIZE]);

// For the link of one of the sandbox's servers: every record gets `sallyport.server`.
void recorder_set_server(struct recorder *recorder, const char *name);

// For a denial or a follow-up. Writes the record, or else counts it.
void recorder_note(struct recorder *recorder, struct record *record);

// The same in two steps, so that a flood costs no record: if recorder_admit() says yes, build the
// record and call recorder_write(); otherwise it has been counted. `watched_rule` is the name of
// the rule that decided if an alarm names it, and otherwise NULL.
bool recorder_admit(struct recorder *recorder, enum event_type type, enum verdict verdict,
                    enum reason reason, const char *watched_rule, bool follow_up, uint64_t time);
void recorder_write(struct recorder *recorder, struct record *record);

// Counts a denial if the rate is spent and recorder_admit() would count it. Otherwise does nothing.
bool recorder_count_if_over_rate(struct recorder *recorder, enum event_type type,
                                 enum verdict verdict, enum reason reason, uint64_t time);

// The next alarming record is written whatever the rate, with EVENT_CUT.
void recorder_mark_cut(struct recorder *recorder);

// For an allow. Call it before anything leaves; on false, deny with REASON_LOG_FULL.
bool recorder_allow(struct recorder *recorder, struct record *record);

// For an allow whose record is complete only later, such as a request that awaits its status.
// Stores the record as it stands and returns a hold, or -1: deny with REASON_LOG_FULL. Each hold
// must be finished with the final record, which cannot fail. If the process dies first, control
// logs the stored one.
int recorder_hold(struct recorder *recorder, struct record *record);
void recorder_finish(struct recorder *recorder, int hold, struct record *record);

// Writes the counts of every recorder that this thread has used as folded events, and returns
// whether none is left. worker.c calls it for the main thread.
bool recorders_flush(uint64_t time);
// Whether this thread has counts to flush.
bool recorders_pending(void);
// Has `wake` called when this thread comes to have some, so that it needs no timer until then.
void recorders_on_pending(void (*wake)(void *context), void *context);
