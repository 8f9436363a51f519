// SPDX-License-Identifier: BSD-3-Clause
// Reads events back from JSON. docs/events.md lists their fields.
#include "report/entry.h"

#include <fnmatch.h>
#include <pthread.h>

#include "base/events/line_text.h"
#include "base/events/record_json.h"
#include "base/json.h"
#include "base/timestamp.h"

struct reason_kind {
    enum reason reason;
    bool is_routine;
    bool is_fault;
};

static struct reason_kind kinds[REASON_NUMBERS];
static json_t *numbers_by_name;

static const char *or_else(const char *text, const char *other)
{
    return *text ? text : other;
}

static const char *host_of(const struct entry *entry)
{
    const char *host = entry_text(entry, "tunnel", "domain");

    host = or_else(host, entry_text(entry, "dns", "rrname"));
    host = or_else(host, entry_text(entry, "http", "hostname"));
    host = or_else(host, entry_text(entry, "tls", "sni"));
    host = or_else(host, entry_text(entry, "sallyport", "name"));
    host = or_else(host, entry_text(entry, "ndpi", "hostname"));
    return or_else(host, entry_text(entry, NULL, "dest_ip"));
}

static bool is_among(const char *reason, const char *const patterns[])
{
    for (size_t i = 0; *reason && patterns[i]; i++) {
        if (fnmatch(patterns[i], reason, 0) == 0)
            return true;
    }
    return false;
}

static const char *const routine_reasons[] = {
    "search_domain",  "dns_reverse", "multicast",        "quic",           "quiet_deny_rule",
    "service_lookup", "routine_*",   "container_lookup", "server_routine", NULL};

static const char *const fault_reasons[] = {"upstream_*",
                                            "needs_*",
                                            "*_unwritable",
                                            "http_unasked_*",
                                            "log_full",
                                            "no_screener",
                                            "responder_failed",
                                            "screener_limit",
                                            "unknown_feature",
                                            "stored_state",
                                            "body_unreadable",
                                            "body_too_large",
                                            "flow_table_full",
                                            "nat_exhausted",
                                            "no_certificate",
                                            "no_classifier",
                                            "no_dialer",
                                            "client_handshake",
                                            "interrupted",
                                            "http_1_1_required",
                                            "http_turned_away",
                                            "ech",
                                            "package_undated",
                                            "package_index_unusable",
                                            "package_url_unknown",
                                            NULL};

static struct reason_kind match_kind(enum reason reason, const char *name)
{
    return (struct reason_kind){reason, is_among(name, routine_reasons),
                                is_among(name, fault_reasons)};
}

static void match_known_reasons(void)
{
    numbers_by_name = json_object();
    for (enum reason reason = 1; reason < REASON_NUMBERS; reason++) {
        if (!reason_name(reason))
            continue;
        kinds[reason] = match_kind(reason, reason_name(reason));
        json_set_number(numbers_by_name, reason_name(reason), reason);
    }
}

// A later version's reason may match a pattern too.
static struct reason_kind kind_of(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, match_known_reasons);
    uint64_t number = *name ? number_of(numbers_by_name, name) : REASON_NONE;

    return number != REASON_NONE ? kinds[number] : match_kind(REASON_NONE, name);
}

static const char *fault_of(const struct entry *entry, struct reason_kind kind)
{
    const char *reason = strcmp(entry->verdict, "allow") == 0
                             ? entry_text(entry, "sallyport", "ended")
                             : entry->reason;

    if (entry_flag(entry, "sallyport", "interrupted"))
        reason = "interrupted";
    return entry->is_verdict && (reason == entry->reason ? kind : kind_of(reason)).is_fault ? reason
                                                                                            : "";
}

static bool is_event(const struct entry *entry)
{
    const struct member *seq = entry_member(entry, "sallyport", "seq");

    // A `seq` that some tool has made into text or a fraction would hide the gaps.
    return member_is(entry_member(entry, NULL, "event_type"), MEMBER_TEXT) &&
           (!seq || seq->type == MEMBER_INTEGER) &&
           entry_number(entry, "sallyport", "v") <= EVENT_FORMAT_VERSION;
}

bool entry_parse(struct parsed *event, const char *line, size_t size, struct entry *out)
{
    *out = (struct entry){.event = event};
    if (!parsed_read(event, line, size) || !is_event(out))
        return false;
    out->timestamp = entry_text(out, NULL, "timestamp");
    out->has_time = timestamp_parse(out->timestamp, &out->time);
    out->type = entry_text(out, NULL, "event_type");
    out->gateway = entry_text(out, "sallyport", "gateway");
    out->sandbox = entry_text(out, "sallyport", "sandbox");
    out->verdict = entry_text(out, "sallyport", "verdict");
    out->reason = entry_text(out, "sallyport", "reason");
    out->rule = entry_text(out, "sallyport", "rule");
    out->host = host_of(out);
    // An alert has a copy of the fields of the event that raised it.
    out->faked = entry_is(out, "decoy") ? entry_text(out, "decoy", "faked") : "";
    out->flow_id = entry_number(out, NULL, "flow_id");
    out->count =
        entry_member(out, "sallyport", "count") ? entry_number(out, "sallyport", "count") : 1;
    out->port = entry_member(out, NULL, "dns") ? 0 : (uint16_t)entry_number(out, NULL, "dest_port");
    out->follow_up = entry_flag(out, "sallyport", "follow_up");
    out->is_verdict =
        *out->verdict && !out->follow_up && !entry_is(out, "alert") && !entry_is(out, "control");

    struct reason_kind kind = kind_of(out->reason);

    out->known_reason = kind.reason;
    out->is_routine = kind.is_routine;
    out->fault = fault_of(out, kind);
    if (entry_is(out, "alert"))
        out->alarm = alarm_parse(entry_text(out, "sallyport", "alarm"));
    else if (out->is_verdict && kind.reason != REASON_NONE)
        out->alarm = reason_alarm(kind.reason);
    return true;
}

json_t *entry_tree(const struct entry *entry)
{
    return json_loadb(entry->event->line, entry->event->size, 0, NULL);
}

// 0xff is in no UTF-8, so no part can pass for two.
char *entry_key(const char *first, const char *second, const char *third)
{
    char *key = must_resize(NULL, strlen(first) + strlen(second) + strlen(third) + 3, 1);
    char *end = stpcpy(key, first);

    *end++ = '\xff';
    end = stpcpy(end, second);
    *end++ = '\xff';
    memcpy(end, third, strlen(third) + 1);
    return key;
}

char *entry_run_key(const char *gateway, const char *name, uint64_t id)
{
    char digits[sizeof("18446744073709551615")];

    *number_put(digits, id, 1) = '\0';
    return entry_key(gateway, name, digits);
}

bool entry_is_alarming(const struct entry *entry)
{
    if (entry->alarm != ALARM_DENIED)
        return entry->alarm != ALARM_NONE;
    const struct member *actions = entry_member(entry, "sallyport", "actions");

    return member_is(actions, MEMBER_ARRAY) && actions->span > 1;
}

const char *reason_meaning_of(const char *name)
{
    enum reason reason = kind_of(name).reason;

    return reason == REASON_NONE ? "" : reason_meaning(reason);
}
