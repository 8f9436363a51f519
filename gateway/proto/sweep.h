// SPDX-License-Identifier: BSD-3-Clause
// Notices a scan in one sandbox's records of denied flows, whether they met a decoy, were rejected
// or were dropped; of SSH forwards; and of names that did not resolve.
// It does no I/O, and its clock is the records' own.
#pragma once

#include "base/events/record.h"

// Zero it to begin. It holds memory only during a burst of denials.
struct sweep {
    struct sweep_burst *burst;
};

// Give it every record of the sandbox; it picks out the ones that count. True means that `out` is
// a record to log, with REASON_SCAN: the one that raises the alarm, once for each burst, or the
// follow-up with the totals of a scan that had ended before this record.
bool sweep_see(struct sweep *sweep, const struct record *record, struct record *out);

// Ends a burst that has been quiet for LIMIT_SCAN_QUIET_SECONDS at `now` (clock_wall()). True means
// that it was a scan, and `out` is the follow-up with its totals. Pass UINT64_MAX at detach, which
// also frees everything.
bool sweep_finish(struct sweep *sweep, uint64_t now, struct record *out);
