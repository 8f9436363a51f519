// SPDX-License-Identifier: BSD-3-Clause
// The events that `events` and `report` are asked for: the log to read, and the filters.
#pragma once

#include <getopt.h>

#include "base/error.h"
#include "report/merge.h"

// Rows for a command's table of options. Pass each result to selection_option().
#define SELECTION_OPTIONS                                                               \
    {"sandbox", required_argument, NULL, 'S'}, {"label", required_argument, NULL, 'L'}, \
        {"since", required_argument, NULL, 'B'},                                        \
    {                                                                                   \
        "until", required_argument, NULL, 'U'                                           \
    }

enum {
    SELECTION_LABELS = 8
};

// The zero value selects everything. Each text is a list with commas, of which one must match.
struct selection {
    const char *sandboxes;
    const char *types;
    const char *verdicts;
    const char *reasons;
    const char *host;                     // a name and all below it, or an address or prefix
    const char *labels[SELECTION_LABELS]; // KEY=VALUE
    size_t label_count;
    uint64_t flow_id;
    uint64_t since, until;
    bool denied;
    bool alarms;
};

// Applies an option: those above, and T, V, R, H, F, D and A for the other fields. Keeps value.
bool selection_option(struct selection *selection, int option, const char *value,
                      struct error *error);

// Whether an event passes --sandbox and --label; and --since and --until.
bool selection_has_sandbox(const struct selection *selection, const struct entry *entry);
bool selection_has_time(const struct selection *selection, const struct entry *entry);

// Returns false to stop reading.
typedef bool entry_visitor(void *context, const struct entry *entry, const char *line, size_t size);

// Sets up the reading of these logs. One state folder is in order
// already, and is read as it comes. Only lines that may bear on `focus` are put in order.
struct merge selection_logs(const struct selection *focus, char *const *paths, size_t count);

// Visits the selected events. Counts the lines that are no events; a log with nothing else is an
// error.
bool selection_read(const struct selection *selection, struct merge *logs, entry_visitor *visit,
                    void *context, uint64_t *unreadable, struct error *error);
