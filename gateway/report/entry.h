// SPDX-License-Identifier: BSD-3-Clause
// One event of the log, read for people: who, where, the verdict, and a line on what happened.
// Any key may be missing or of the wrong type, and the text may be a sandbox's. None is escaped
// yet.
#pragma once

#include <jansson.h>

#include "base/addr.h"
#include "base/reason.h"
#include "base/util.h"
#include "report/parsed.h"

// Small enough that sums of them cannot overflow.
#define ENTRY_NUMBER_MAX (UINT64_C(1) << 53)

enum {
    ENTRY_TEXT_SIZE = 600,
    AMOUNT_TEXT_SIZE = 16,
};

// Its strings point into the event, and are "" where that has none.
struct entry {
    const struct parsed *event;
    const char *timestamp;
    const char *type;
    const char *gateway;
    const char *sandbox;
    const char *verdict;
    const char *reason;
    const char *rule;
    const char *host;         // the name if one is known, else the address
    const char *faked;        // what a decoy let the sandbox believe
    const char *fault;        // the reason, if the operator, the gateway or a server made this fail
    enum reason known_reason; // REASON_NONE if this version has none of that name
    enum alarm alarm;         // of an alert, or the one that the event's own reason raises
    uint64_t time;            // if it `has_time`
    uint64_t flow_id;
    uint64_t count; // of the events that it stands for
    uint16_t port;  // 0 for DNS, where it says nothing of the host
    bool has_time;
    bool follow_up;
    bool is_verdict; // counts as one: not a follow-up, an alert or a control event
    bool is_routine; // a refusal that ordinary clients meet all the time
};

// Parses a line into `event`. False unless it is an event of a format version that we know.
bool entry_parse(struct parsed *event, const char *line, size_t size, struct entry *out);

#define ENTRY_LOOKUP static inline __attribute__((always_inline))

// The value at group.key, or at key if group is NULL; NULL, "", 0 and false if there is none.
ENTRY_LOOKUP const struct member *entry_member(const struct entry *entry, const char *group,
                                               const char *key)
{
    const struct member *top = entry->event->members;

    return member_find(entry->event,
                       group ? member_find(entry->event, top, group, strlen(group)) : top, key,
                       strlen(key));
}

ENTRY_LOOKUP const char *entry_text(const struct entry *entry, const char *group, const char *key)
{
    const struct member *member = entry_member(entry, group, key);

    return member_is(member, MEMBER_TEXT) ? member->text : "";
}

ENTRY_LOOKUP uint64_t entry_number(const struct entry *entry, const char *group, const char *key)
{
    const struct member *member = entry_member(entry, group, key);

    if (!member_is(member, MEMBER_INTEGER) || member->integer < 0)
        return 0;
    return size_min((uint64_t)member->integer, ENTRY_NUMBER_MAX);
}

ENTRY_LOOKUP bool entry_flag(const struct entry *entry, const char *group, const char *key)
{
    return member_is(entry_member(entry, group, key), MEMBER_TRUE);
}

// The whole event as a tree, which is slow to make. The caller owns it.
json_t *entry_tree(const struct entry *entry);

// Three texts as one key of a table, to free.
char *entry_key(const char *first, const char *second, const char *third);
// The key of the run with that gateway, name and id.
char *entry_run_key(const char *gateway, const char *name, uint64_t id);

static inline bool entry_is(const struct entry *entry, const char *type)
{
    return strcmp(entry->type, type) == 0;
}

static inline bool entry_is_action(const struct entry *entry, const char *action)
{
    return strcmp(entry_text(entry, "control", "action"), action) == 0;
}

// Whether it is a command or a query that a decoy was given.
static inline bool entry_is_command(const struct entry *entry)
{
    return entry_is(entry, "decoy") && *entry_text(entry, "decoy", "request") &&
           (strcmp(entry_text(entry, "decoy", "action"), "command") == 0 ||
            strcmp(entry_text(entry, "decoy", "action"), "failure") == 0);
}

// Whether it is about the gateway and no sandbox. A replay's traffic may lack a name, and is not.
static inline bool entry_is_gateways(const struct entry *entry)
{
    return !*entry->sandbox && (entry_is(entry, "control") || entry_is(entry, "stats"));
}

// Whether it is, or raises, an alarm that reports list. Every denial raises `denied`, so that one
// is listed only when the policy acts on it.
bool entry_is_alarming(const struct entry *entry);

// What a reason means; "" for a name that this version does not know.
const char *reason_meaning_of(const char *name);

// What happened, such as "GET /simple/ -> 200". Valid UTF-8. Returns out.
char *entry_describe(const struct entry *entry, char out[ENTRY_TEXT_SIZE]);

// "512 B", "3.4 MB"
char *bytes_format(uint64_t bytes, char out[AMOUNT_TEXT_SIZE]);
