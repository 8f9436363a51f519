// SPDX-License-Identifier: BSD-3-Clause
// One sandbox's lines in the log: their number, their chain of hashes, and their totals.
//
// A line ends `,"sandbox_id":ID,"seq":N,"chain":"HEX"}}`. HEX is the SHA-256 of the previous line's
// 32 bytes (zeroes for the first), followed by the line up to the comma before "chain".
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/events/record.h"

enum {
    HASH_CHAIN_SEAL_SIZE = 160 // the most that sealing adds to a line
};

struct totals {
    uint64_t verdicts[VERDICT_COUNT];
    uint64_t reasons[REASON_NUMBERS];
    uint64_t alarms[ALARM_COUNT];
};

// Why records are missing: the `control.cause` of a `lost` event.
enum loss {
    LOSS_QUOTA,
    LOSS_DISK_FULL,
    LOSS_SPOOL,
    LOSS_POWER_CUT,
    LOSS_ROTATION,
    LOSS_TRUNCATED,
    LOSS_WARC,
    LOSS_UNREAD,
    LOSS_COUNT
};

// Reports missing records. `sandbox` may be NULL, and a count of 0 is unknown.
struct sandbox;
typedef void loss_fn(struct sandbox *sandbox, enum loss cause, uint64_t count, const char *detail);

// Zeroes are an empty one.
struct hash_chain {
    uint64_t seq;
    uint8_t head[DIGEST_SIZE];
    struct totals totals;
    uint64_t lost[LOSS_COUNT]; // records, as far as their number is known
    uint32_t losses;           // bits, 1 << loss
    bool halted;               // at any time, even if it was released later
};

const char *loss_name(enum loss loss);
// 1 << loss, or 0 for NULL and for an unknown name.
uint32_t loss_bit(const char *name);

void totals_add(struct totals *totals, const struct event_head *head);
json_t *totals_to_json(const struct totals *totals);

// Counts a record, and notes a halt or a loss.
void hash_chain_add(struct hash_chain *chain, const struct record *record);

// Chains a line from event_json(), in place. Returns its new size.
size_t hash_chain_seal(struct hash_chain *chain, uint64_t id, char *line, size_t size);

// The id and the number in a line's seal, or 0. The line includes its newline.
uint64_t hash_chain_line_id(const char *line, size_t size);
uint64_t hash_chain_line_seq(const char *line, size_t size);

// Chains and counts a sealed line. Changes nothing unless it is the very next one.
bool hash_chain_replay(struct hash_chain *chain, const char *line, size_t size,
                       struct error *error);

// "events", "head", "totals", "halted", "complete" and "lost".
json_t *hash_chain_to_json(const struct hash_chain *chain);
void hash_chain_from_json(struct hash_chain *chain, const json_t *json);

// Says "CAUSE (COUNT), ..." for those of `losses` that it has had. False if there is none.
bool hash_chain_describe_losses(const struct hash_chain *chain, uint32_t losses, struct error *out);
