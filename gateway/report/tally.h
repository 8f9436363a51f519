// SPDX-License-Identifier: BSD-3-Clause
// The inside of a summary, shared by the file that counts and the file that prints.
#pragma once

#include "report/entry.h"
#include "report/summary.h"

// Rows by key, in order of arrival. Each kind has its own, so a flood of one cannot hide another.
struct tally {
    json_t *rows;
    uint64_t unlisted; // events that found the table full
};

struct summary {
    uint64_t events;
    uint64_t unreadable;
    uint64_t undecided; // replay's events whose verdict the capture does not show
    uint64_t verdicts[VERDICT_COUNT];
    bool overstepped; // a denial raised an alarm, if only `denied`
    uint64_t first, last;
    char first_text[40], last_text[40];
    bool halted;
    struct tally sandboxes, allowed, denied, alarms, faked;
};

// Takes an event that has been read already.
void summary_add_entry(struct summary *summary, const struct entry *entry);
