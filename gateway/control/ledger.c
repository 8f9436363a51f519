// SPDX-License-Identifier: BSD-3-Clause
// Hash chains and totals. It reads lines of a log, which anyone may have edited.
#include "control/ledger.h"

#include <inttypes.h>
#include <openssl/evp.h>

#include "base/text.h"
#include "control/control.h"

#define ID_KEY ",\"sandbox_id\":"
#define CHAIN_KEY ",\"chain\":\""
#define LINE_END "\"}}\n"

enum {
    CHAIN_SIZE = sizeof(CHAIN_KEY) - 1 + 2 * (size_t)DIGEST_SIZE + sizeof(LINE_END) - 1
};

// An alert repeats the verdict that raised it, so it counts as an alarm alone.
static void add(struct totals *totals, const struct event_head *head)
{
    if (head->reason == REASON_NONE || head->flags & EVENT_FOLLOW_UP)
        return;
    if (head->type == EVENT_ALERT) {
        totals->alarms[reason_alarm(head->reason)] += head->count;
        return;
    }
    totals->verdicts[head->verdict] += head->count;
    totals->reasons[head->reason] += head->count;
}

void totals_add(struct totals *totals, const struct record *record)
{
    add(totals, &record->head);
}

static void put_count(json_t *counts, const char *name, uint64_t count)
{
    if (name && count > 0)
        json_object_set_new(counts, name, json_integer((json_int_t)count));
}

json_t *totals_to_json(const struct totals *totals)
{
    json_t *verdicts = json_object();
    json_t *reasons = json_object();
    json_t *alarms = json_object();

    for (enum verdict i = 0; i < VERDICT_COUNT; i++)
        put_count(verdicts, verdict_name(i), totals->verdicts[i]);
    for (enum reason i = 1; i < REASON_NUMBERS; i++)
        put_count(reasons, reason_name(i), totals->reasons[i]);
    for (enum alarm i = 1; i < ALARM_COUNT; i++)
        put_count(alarms, alarm_name(i), totals->alarms[i]);
    return json_pack("{sososo}", "verdicts", verdicts, "reasons", reasons, "alarms", alarms);
}

static void extend(const uint8_t *head, const char *line, size_t size, uint8_t *next)
{
    // Fetched once, because looking the algorithm up costs more than hashing a line.
    static EVP_MD *sha256;
    static EVP_MD_CTX *context;

    if (!context) {
        sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
        context = EVP_MD_CTX_new();
    }
    INVARIANT(context && EVP_DigestInit_ex(context, sha256, NULL) &&
              EVP_DigestUpdate(context, head, DIGEST_SIZE) &&
              EVP_DigestUpdate(context, line, size) && EVP_DigestFinal_ex(context, next, NULL));
}

static char *put_chain(char *out, const uint8_t *head)
{
    out = stpcpy(out, CHAIN_KEY);
    hex_encode(out, head, DIGEST_SIZE);
    return stpcpy(out + 2 * (size_t)DIGEST_SIZE, LINE_END);
}

size_t ledger_seal(struct ledger *ledger, uint64_t id, char *line, size_t size)
{
    size -= strlen("}}\n");
    size += (size_t)snprintf(line + size, LEDGER_SEAL_SIZE, ID_KEY "%" PRIu64 ",\"seq\":%" PRIu64,
                             id, ++ledger->seq);
    extend(ledger->head, line, size, ledger->head);
    return (size_t)(put_chain(line + size, ledger->head) - line);
}

uint64_t ledger_line_id(const char *line, size_t size)
{
    const char *end = line + size;
    size_t tail = size_min(size, LEDGER_SEAL_SIZE);
    const char *at = end;
    uint64_t id = 0;

    // The last one, since a worker could have put that key into its own record.
    for (const char *from = end - tail;
         (from = memmem(from, (size_t)(end - from), ID_KEY, strlen(ID_KEY)));)
        at = from += strlen(ID_KEY);
    for (; at < end && *at >= '0' && *at <= '9'; at++)
        id = id * 10 + (uint64_t)(*at - '0');
    return id;
}

static void count_line(struct totals *totals, const json_t *event)
{
    const json_t *own = json_object_get(event, "sallyport");
    const char *type = text_of(event, "event_type");
    enum verdict verdict;

    if (!type || !text_of(own, "reason") || !text_of(own, "verdict") ||
        !verdict_parse(text_of(own, "verdict"), &verdict))
        return;
    add(totals, &(struct event_head){
                    .type = strcmp(type, "alert") == 0 ? EVENT_ALERT : EVENT_FLOW,
                    .verdict = verdict,
                    .reason = reason_parse(text_of(own, "reason")),
                    .flags = flag_of(own, "follow_up") ? EVENT_FOLLOW_UP : 0,
                    .count = json_object_get(own, "count") ? number_of(own, "count") : 1,
                });
}

bool ledger_replay(struct ledger *ledger, const char *line, size_t size, struct error *error)
{
    json_t *event = json_loadb(line, size, 0, NULL);
    uint64_t seq = number_of(json_object_get(event, "sallyport"), "seq");
    char expected[CHAIN_SIZE + 1];
    uint8_t next[DIGEST_SIZE];
    bool good = false;

    if (seq == 0 || size < CHAIN_SIZE) {
        fail(error, "it is not a whole event");
    } else if (seq != ledger->seq + 1) {
        fail(error, "it is event %" PRIu64 " where %" PRIu64 " should be", seq, ledger->seq + 1);
    } else {
        extend(ledger->head, line, size - CHAIN_SIZE, next);
        put_chain(expected, next);
        good = memcmp(line + size - CHAIN_SIZE, expected, CHAIN_SIZE) == 0 ||
               fail(error, "event %" PRIu64 " does not match its hash", seq);
    }
    if (good) {
        ledger->seq = seq;
        memcpy(ledger->head, next, DIGEST_SIZE);
        count_line(&ledger->totals, event);
    }
    json_decref(event);
    return good;
}

json_t *ledger_to_json(const struct ledger *ledger)
{
    return json_pack("{sIsoso}", "events", (json_int_t)ledger->seq, "head",
                     json_hex(ledger->head, DIGEST_SIZE), "totals",
                     totals_to_json(&ledger->totals));
}

static uint64_t get_count(const json_t *json, const char *group, const char *name)
{
    return name ? number_of(json_object_get(json_object_get(json, "totals"), group), name) : 0;
}

void ledger_from_json(struct ledger *ledger, const json_t *json)
{
    *ledger = (struct ledger){0};
    if (!text_of(json, "head") || !hex_decode(ledger->head, DIGEST_SIZE, text_of(json, "head")))
        return;
    ledger->seq = number_of(json, "events");
    for (enum verdict i = 0; i < VERDICT_COUNT; i++)
        ledger->totals.verdicts[i] = get_count(json, "verdicts", verdict_name(i));
    for (enum reason i = 1; i < REASON_NUMBERS; i++)
        ledger->totals.reasons[i] = get_count(json, "reasons", reason_name(i));
    for (enum alarm i = 1; i < ALARM_COUNT; i++)
        ledger->totals.alarms[i] = get_count(json, "alarms", alarm_name(i));
}
