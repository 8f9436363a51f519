// SPDX-License-Identifier: BSD-3-Clause
// A run is one sandbox from its attach line to its detach line. This follows the lines of one, to
// learn whether any are missing and whether it was halted.
#pragma once

#include "report/entry.h"

// The first seven are printed by `report --json`. The others hold the hosts that a run tried, that
// it reached, and at which it raised each alarm.
enum list {
    LIST_ALARMS,
    LIST_FAKED,
    LIST_ALLOWED,
    LIST_DENIED,
    LIST_FAULTS,
    LIST_NOTES,
    LIST_COMMANDS,
    LIST_TRIED,
    LIST_REACHED,
    LIST_ALARM_HOSTS,
    LIST_COUNT
};

struct span {
    uint64_t first, last;
    char first_text[40], last_text[40];
};

// What was read of a run's place in the log, whether or not the lines were selected.
struct continuity {
    uint64_t seq;        // of its latest line; 0 if its lines are not numbered
    uint64_t skipped;    // lines that the numbers pass over
    uint64_t lost;       // records that `lost` events count
    uint64_t unreadable; // the log's damaged lines, as of its latest line
    char *loss_cause;    // of the first `lost` event, or NULL
    bool lacks_start;
    bool lacks_end; // since its latest line, the gateway started or its name was attached again
    bool disordered;
    bool detached;
};

struct run {
    size_t number; // from 1, once one of its events has been counted
    char *gateway; // "" if its lines name none
    char *name;
    uint64_t sandbox_id;
    struct continuity continuity;

    json_t *about; // labels, policy and the cause of its end
    json_t *halt;  // or NULL
    json_t *last_halting_alarm;
    json_t *lists[LIST_COUNT]; // rows by key, in order of arrival; NULL while empty
    uint64_t unlisted[LIST_COUNT];
    uint64_t events;
    uint64_t verdicts[VERDICT_COUNT];
    uint64_t flows_opened, flows_closed; // of those allowed
    bool overstepped;                    // it raised an alarm, if only `denied`
    bool alarmed;                        // it raised another
    bool replayed;
    struct span span;
};

struct run *run_new(const char *gateway, const char *name, uint64_t sandbox_id);
void run_free(struct run *run);

// Whether a line with the run's name and id belongs to a later run. Ids repeat in a file that
// several gateways wrote to without their names.
bool run_is_over_at(const struct run *run, const struct entry *entry);

// Takes each of its lines. `unreadable` is the number of damaged lines that are known to
// have come before it.
void run_follow(struct run *run, const struct entry *entry, uint64_t unreadable);

// Takes each of its selected events.
void run_note_halt(struct run *run, const struct entry *entry);

// A sentence for each way in which lines are missing. `unreadable` is the log's total.
json_t *run_missing(const struct run *run, uint64_t unreadable);
