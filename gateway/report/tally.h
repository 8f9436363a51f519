// SPDX-License-Identifier: BSD-3-Clause
// The inside of a summary, shared by the files that count and those that print.
#pragma once

#include "report/run.h"

struct summary {
    uint64_t events;
    uint64_t unreadable;
    uint64_t undecided; // replay's events whose verdict the capture does not show
    struct span span;
    bool whole_log;      // no sandbox was left out, so any damaged line may be one of theirs
    bool is_merged;      // its lines come sorted, and after all damaged ones
    uint64_t log_losses; // `lost` events that name no sandbox

    struct run **runs; // all that are followed, selected or not, in no order
    size_t run_count;
    json_t *latest;      // for each gateway, name and id, where in `runs` its latest run is
    struct run **listed; // those with selected events, by number
    size_t listed_count;
    struct run *rest;         // counts the events of runs that found no room
    json_t *rows[LIST_COUNT]; // of all runs, in order of arrival
};

// Takes an event that has been read already. One that is not `selected` counts for nothing, but
// shows whether lines are missing. Returns the number of its run, or 0.
size_t summary_add_entry(struct summary *summary, const struct entry *entry, bool selected);

// Adds an event to its run's lists.
void tally_entry(struct summary *summary, struct run *run, const struct entry *entry);

// What an event adds to a row of destinations. log.js knows these by number.
enum activity {
    ACTIVITY_NONE,
    ACTIVITY_OTHER,
    ACTIVITY_LOOKUP,
    ACTIVITY_CONNECTION,
    ACTIVITY_REQUEST,
    ACTIVITY_BYTES,
};
enum activity activity_of(const struct entry *entry);

// A run's row in the table of runs. The caller owns it.
json_t *run_row(const struct summary *summary, const struct run *run);

// In order of gravity.
enum outcome {
    OUTCOME_CLEAN,
    OUTCOME_INCOMPLETE,
    OUTCOME_DENIED,
    OUTCOME_ALARM,
    OUTCOME_HALTED,
    OUTCOME_COUNT
};
enum outcome run_outcome(const struct summary *summary, const struct run *run);
const char *outcome_name(enum outcome outcome);

// A sentence for each way in which lines are missing that no listed run accounts for.
json_t *summary_missing(const struct summary *summary);

json_t *verdicts_json(const uint64_t counts[VERDICT_COUNT]);
