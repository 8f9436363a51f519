// SPDX-License-Identifier: BSD-3-Clause
// Says in a line what happened in an event. Its text may be a sandbox's, and is not escaped yet.
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/events/line_text.h"
#include "report/entry.h"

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
static void say_text(char *out, const char *text)
{
    size_t used = strlen(out), size = strlen(text), cut = ENTRY_TEXT_SIZE - sizeof("...");

    *(char *)mempcpy(out + used, text, size_min(size, ENTRY_TEXT_SIZE - 1 - used)) = '\0';
    if (used + size < ENTRY_TEXT_SIZE)
        return;
    while (cut > 0 && (out[cut] & 0xc0) == 0x80)
        cut--;
    memcpy(out + cut, "...", sizeof("..."));
}

PRINTF_LIKE(2, 3) static void say(char *out, const char *format, ...)
{
    char text[ENTRY_TEXT_SIZE + 1];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    say_text(out, text);
}

// A first part needs no separator.
static void say_part(char *out, const char *before, const char *text)
{
    char part[2 * ENTRY_TEXT_SIZE];
    char *end = stpcpy(part, *out ? before : before + strspn(before, " ,:"));

    *(char *)mempcpy(end, text, strnlen(text, ENTRY_TEXT_SIZE)) = '\0';
    say_text(out, part);
}

// Says `before` and the field, if the event has it.
ENTRY_LOOKUP void say_field(char *out, const char *before, const struct entry *entry,
                            const char *group, const char *key)
{
    const char *text = entry_text(entry, group, key);

    if (*text)
        say_part(out, before, text);
}

static void say_status(char *out, const struct entry *entry)
{
    uint64_t status = entry_number(entry, "http", "status");
    char text[32];

    *number_put(stpcpy(text, " -> "), status, 1) = '\0';
    if (status)
        say_text(out, text);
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
        say_text(out, " -> no data");
    else
        say_field(out, " -> ", entry, "dns", "rcode");
}

static void describe_flow(const struct entry *entry, char *out)
{
    const char *state = entry_text(entry, "flow", "state");
    char sent[AMOUNT_TEXT_SIZE], received[AMOUNT_TEXT_SIZE];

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
    MEMBER_FOREACH (entry_member(entry, "ndpi", "risks"), MEMBER_ARRAY, risk) {
        if (risk->type == MEMBER_TEXT)
            say(out, ", %s", risk->text);
    }
    if (entry_member(entry, "flow", "bytes_toclient"))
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
    say_text(out, "handshake");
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
    say_field(out, "", entry, "control", "action");
    MEMBER_FOREACH (entry_member(entry, NULL, "control"), MEMBER_OBJECT, member) {
        if (member->type == MEMBER_TEXT && strcmp(member->key, "action") != 0)
            say(out, ", %s %s", member->key, member->text);
        else if (member->type == MEMBER_INTEGER)
            say(out, ", %s %" PRId64, member->key, member->integer);
        else if (member->type == MEMBER_TRUE)
            say(out, ", %s", member->key);
        else if (member->type == MEMBER_FALSE && strcmp(member->key, "ok") == 0)
            say(out, ", failed");
    }
}

static void describe_stats(const struct entry *entry, char *out)
{
    const struct member *packets =
        member_find(entry->event, entry_member(entry, "stats", "decoder"), "pkts", strlen("pkts"));

    say(out, "%" PRId64 " packets", member_is(packets, MEMBER_INTEGER) ? packets->integer : 0);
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
    if (!entry_is(entry, "alert") && entry_flag(entry, "sallyport", "folded")) {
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
            entry_member(entry, "model", "estimated") ? "about " : "",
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
