// SPDX-License-Identifier: BSD-3-Clause
// Reads events back from JSON. docs/events.md lists their fields.
#include "report/entry.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/events/record_json.h"

// Small enough that sums of them cannot overflow.
#define NUMBER_MAX (UINT64_C(1) << 53)

static const json_t *value_at(const json_t *event, const char *group, const char *key)
{
    return json_object_get(group ? json_object_get(event, group) : event, key);
}

const char *entry_text(const struct entry *entry, const char *group, const char *key)
{
    const char *text = json_string_value(value_at(entry->event, group, key));

    return text ? text : "";
}

uint64_t entry_number(const struct entry *entry, const char *group, const char *key)
{
    json_int_t number = json_integer_value(value_at(entry->event, group, key));

    return number < 0 ? 0 : size_min((uint64_t)number, NUMBER_MAX);
}

json_t *entry_parse(const char *line, size_t size)
{
    json_t *event = json_loadb(line, size, 0, NULL);
    const json_t *seq = value_at(event, "sallyport", "seq");

    // A `seq` that some tool has made into text or a fraction would hide the gaps.
    if (json_is_string(value_at(event, NULL, "event_type")) && (!seq || json_is_integer(seq)) &&
        json_integer_value(value_at(event, "sallyport", "v")) <= EVENT_FORMAT_VERSION)
        return event;
    json_decref(event);
    return NULL;
}

static const char *host_of(const struct entry *entry)
{
    static const char *const places[][2] = {
        {"tunnel", "domain"},  {"dns", "rrname"},    {"http", "hostname"}, {"tls", "sni"},
        {"sallyport", "name"}, {"ndpi", "hostname"}, {NULL, "dest_ip"}};
    const char *host = "";

    for (size_t i = 0; i < COUNT_OF(places) && !*host; i++)
        host = entry_text(entry, places[i][0], places[i][1]);
    return host;
}

static bool is_among(const char *reason, const char *const patterns[])
{
    for (size_t i = 0; *reason && patterns[i]; i++) {
        if (fnmatch(patterns[i], reason, 0) == 0)
            return true;
    }
    return false;
}

static const char *const routine_reasons[] = {"search_domain", "dns_reverse",      "multicast",
                                              "quic",          "quiet_deny_rule",  "service_lookup",
                                              "routine_*",     "container_lookup", NULL};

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

static const char *fault_of(const struct entry *entry)
{
    const char *reason = strcmp(entry->verdict, "allow") == 0
                             ? entry_text(entry, "sallyport", "ended")
                             : entry->reason;

    if (json_is_true(value_at(entry->event, "sallyport", "interrupted")))
        reason = "interrupted";
    return entry->is_verdict && is_among(reason, fault_reasons) ? reason : "";
}

void entry_read(const json_t *event, struct entry *out)
{
    enum reason reason;

    *out = (struct entry){.event = event};
    out->timestamp = entry_text(out, NULL, "timestamp");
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
        value_at(event, "sallyport", "count") ? entry_number(out, "sallyport", "count") : 1;
    out->port = value_at(event, NULL, "dns") ? 0 : (uint16_t)entry_number(out, NULL, "dest_port");
    out->follow_up = json_is_true(value_at(event, "sallyport", "follow_up"));
    out->is_verdict =
        *out->verdict && !out->follow_up && !entry_is(out, "alert") && !entry_is(out, "control");
    reason = reason_parse(out->reason);
    out->is_routine = is_among(out->reason, routine_reasons);
    out->fault = fault_of(out);
    if (entry_is(out, "alert"))
        out->alarm = alarm_parse(entry_text(out, "sallyport", "alarm"));
    else if (out->is_verdict && reason != REASON_NONE)
        out->alarm = reason_alarm(reason);
}

bool entry_is_alarming(const struct entry *entry)
{
    if (entry->alarm == ALARM_DENIED)
        return json_array_size(value_at(entry->event, "sallyport", "actions")) > 0;
    return entry->alarm != ALARM_NONE;
}

const char *reason_meaning_of(const char *name)
{
    enum reason reason = reason_parse(name);

    return reason == REASON_NONE ? "" : reason_meaning(reason);
}

char *bytes_format(uint64_t bytes, char out[AMOUNT_TEXT_SIZE])
{
    const char *unit = "kMGTPE";
    double amount = (double)bytes / 1000;

    for (; amount >= 999.95; unit++)
        amount /= 1000;
    if (bytes < 1000)
        snprintf(out, AMOUNT_TEXT_SIZE, "%" PRIu64 " B", bytes);
    else
        snprintf(out, AMOUNT_TEXT_SIZE, "%.1f %cB", amount, *unit);
    return out;
}

// Appends to a description, cutting between characters.
PRINTF_LIKE(2, 3) static void say(char *out, const char *format, ...)
{
    size_t used = strlen(out), cut = ENTRY_TEXT_SIZE - sizeof("...");
    va_list arguments;
    int size;

    va_start(arguments, format);
    size = vsnprintf(out + used, ENTRY_TEXT_SIZE - used, format, arguments);
    va_end(arguments);
    if (used + (size_t)size < ENTRY_TEXT_SIZE)
        return;
    while (cut > 0 && (out[cut] & 0xc0) == 0x80)
        cut--;
    memcpy(out + cut, "...", sizeof("..."));
}

// Says `before` and the field, if the event has it. A first part needs no separator.
static void say_field(char *out, const char *before, const struct entry *entry, const char *group,
                      const char *key)
{
    const char *text = entry_text(entry, group, key);

    if (*text)
        say(out, "%s%s", *out ? before : before + strspn(before, " ,:"), text);
}

static void say_status(char *out, const struct entry *entry)
{
    uint64_t status = entry_number(entry, "http", "status");

    if (status)
        say(out, " -> %" PRIu64, status);
}

static void describe_dns(const struct entry *entry, char *out)
{
    if (entry_number(entry, "tunnel", "names")) {
        say(out, "%" PRIu64 " names with %" PRIu64 " bytes of data",
            entry_number(entry, "tunnel", "names"), entry_number(entry, "tunnel", "bytes"));
        return;
    }
    say_field(out, "", entry, "dns", "rrtype");
    if (*entry_text(entry, "dns", "rdata"))
        say_field(out, " -> ", entry, "dns", "rdata");
    else if (strcmp(entry_text(entry, "dns", "rcode"), "NOERROR") == 0)
        say(out, " -> no data");
    else
        say_field(out, " -> ", entry, "dns", "rcode");
}

static void describe_flow(const struct entry *entry, char *out)
{
    const char *state = entry_text(entry, "flow", "state");
    char sent[AMOUNT_TEXT_SIZE], received[AMOUNT_TEXT_SIZE];
    const json_t *risk;
    size_t index;

    if (strcmp(state, "scan") == 0) {
        say(out, "scan: %" PRIu64 " probes, %" PRIu64 " hosts, %" PRIu64 " ports",
            entry_number(entry, "scan", "probes"), entry_number(entry, "scan", "hosts"),
            entry_number(entry, "scan", "ports"));
        return;
    }
    say_field(out, "", entry, NULL, "proto");
    say_field(out, " ", entry, "flow", "state");
    say_field(out, ": ", entry, NULL, "app_proto");
    say_field(out, ", ", entry, "ndpi", "service");
    json_array_foreach (value_at(entry->event, "ndpi", "risks"), index, risk) {
        if (json_is_string(risk))
            say(out, ", %s", json_string_value(risk));
    }
    if (value_at(entry->event, "flow", "bytes_toclient"))
        say(out, ", %s out, %s in",
            bytes_format(entry_number(entry, "flow", "bytes_toserver"), sent),
            bytes_format(entry_number(entry, "flow", "bytes_toclient"), received));
}

static void describe_http(const struct entry *entry, char *out)
{
    say_field(out, "", entry, "http", "http_method");
    say_field(out, " ", entry, "http", "url");
    say_status(out, entry);
    say_field(out, ", package ", entry, "package", "name");
    say_field(out, " ", entry, "package", "version");
    if (entry_number(entry, "package", "too_new"))
        say(out, ", %" PRIu64 " left out as too new", entry_number(entry, "package", "too_new"));
}

static void describe_tls(const struct entry *entry, char *out)
{
    say(out, "handshake");
    say_field(out, ", ", entry, "tls", "version");
    say_field(out, ", ", entry, "tls", "alpn");
}

static void describe_decoy(const struct entry *entry, char *out)
{
    say_field(out, "", entry, "decoy", "service");
    if (strcmp(entry_text(entry, "decoy", "action"), "failure") == 0)
        say(out, ", failed");
    say_field(out, ": ", entry, "decoy",
              *entry_text(entry, "decoy", "request") ? "request" : "action");
    say_status(out, entry);
}

static void describe_alert(const struct entry *entry, char *out)
{
    say_field(out, "", entry, "alert", "signature");
    if (entry->count > 1)
        say(out, " (%" PRIu64 " times)", entry->count);
}

static void describe_control(const struct entry *entry, char *out)
{
    const char *key;
    json_t *value;

    say_field(out, "", entry, "control", "action");
    json_object_foreach (json_object_get(entry->event, "control"), key, value) {
        if (json_is_string(value) && strcmp(key, "action") != 0)
            say(out, ", %s %s", key, json_string_value(value));
        else if (json_is_integer(value))
            say(out, ", %s %lld", key, json_integer_value(value));
        else if (json_is_true(value))
            say(out, ", %s", key);
        else if (json_is_false(value) && strcmp(key, "ok") == 0)
            say(out, ", failed");
    }
}

static void describe_stats(const struct entry *entry, char *out)
{
    say(out, "%lld packets",
        json_integer_value(json_object_get(value_at(entry->event, "stats", "decoder"), "pkts")));
}

char *entry_describe(const struct entry *entry, char out[ENTRY_TEXT_SIZE])
{
    static const struct {
        const char *type;
        void (*describe)(const struct entry *entry, char *out);
    } types[] = {{"dns", describe_dns},         {"flow", describe_flow},
                 {"http", describe_http},       {"tls", describe_tls},
                 {"decoy", describe_decoy},     {"alert", describe_alert},
                 {"control", describe_control}, {"stats", describe_stats}};

    out[0] = '\0';
    if (!entry_is(entry, "alert") && json_is_true(value_at(entry->event, "sallyport", "folded"))) {
        say(out, "%" PRIu64 " more, counted but not written", entry->count);
        return out;
    }
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (entry_is(entry, types[i].type))
            types[i].describe(entry, out);
    }
    say_field(out, ", model ", entry, "model", "name");
    if (entry_number(entry, "model", "tokens") > 0)
        say(out, ", %s%" PRIu64 " tokens",
            value_at(entry->event, "model", "estimated") ? "about " : "",
            entry_number(entry, "model", "tokens"));
    say_field(out, entry_is(entry, "control") ? ", server " : ", from the server ", entry,
              "sallyport", "server");
    say_field(out, ", verdict unknown: ", entry, "replay", "unknown");
    say_field(out, ", ended by ", entry, "sallyport", "ended");
    say_field(out, ", honeytoken from ", entry, "honeytoken", "origin");
    // The client may well have sent a request, which the gateway stopped on its way to the decoy.
    if (entry_is(entry, "decoy") && strcmp(entry_text(entry, "decoy", "action"), "empty") == 0)
        say(out, ": the decoy received nothing");
    else
        say_field(out, ": ", entry, "sallyport", "detail");
    return out;
}
