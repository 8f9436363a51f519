// SPDX-License-Identifier: BSD-3-Clause
// Hash chains and totals. It reads lines of a log, which anyone may have edited.
#include "control/log/hash_chain.h"

#include <inttypes.h>
#include <openssl/evp.h>

#include "base/events/line_text.h"
#include "base/json.h"
#include "base/text.h"

#define ID_KEY ",\"sandbox_id\":"
#define SEQ_KEY ",\"seq\":"
#define CHAIN_KEY ",\"chain\":\""
#define LINE_END "\"}}\n"

enum {
    CHAIN_SIZE = sizeof(CHAIN_KEY) - 1 + 2 * (size_t)DIGEST_SIZE + sizeof(LINE_END) - 1,
    WORD_SIZE = 32,
};

// An alert repeats the verdict that raised it, so it counts as an alarm alone.
void totals_add(struct totals *totals, const struct event_head *head)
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

const char *loss_name(enum loss loss)
{
    static const char *const names[LOSS_COUNT] = {
        [LOSS_QUOTA] = "quota",       [LOSS_DISK_FULL] = "disk_full",
        [LOSS_SPOOL] = "spool",       [LOSS_POWER_CUT] = "power_cut",
        [LOSS_ROTATION] = "rotation", [LOSS_TRUNCATED] = "truncated",
        [LOSS_WARC] = "warc",         [LOSS_UNREAD] = "unread",
    };

    return names[loss];
}

uint32_t loss_bit(const char *name)
{
    for (enum loss loss = 0; name && loss < LOSS_COUNT; loss++) {
        if (strcmp(name, loss_name(loss)) == 0)
            return 1U << loss;
    }
    return 0;
}

static void add_loss(struct hash_chain *chain, const char *cause, uint64_t count)
{
    uint32_t bit = loss_bit(cause);

    chain->losses |= bit;
    if (bit)
        chain->lost[__builtin_ctz(bit)] += count;
}

static void add_control(struct hash_chain *chain, const char *action, bool halted,
                        const char *cause, uint64_t count)
{
    chain->halted |= halted || strcmp(action, "halt") == 0;
    if (strcmp(action, "lost") == 0)
        add_loss(chain, cause, count);
}

static const char *word_in(const struct record *record, const char *key, char out[WORD_SIZE])
{
    struct field field;

    out[0] = '\0';
    if (record_find(record, key, &field))
        snprintf(out, WORD_SIZE, "%.*s", (int)field.text_size, (const char *)field.text);
    return out;
}

static uint64_t number_in(const struct record *record, const char *key)
{
    struct field field;

    return record_find(record, key, &field) ? field.number : 0;
}

void hash_chain_add(struct hash_chain *chain, const struct record *record)
{
    char action[WORD_SIZE];
    char cause[WORD_SIZE];

    totals_add(&chain->totals, &record->head);
    if (record->head.type == EVENT_CONTROL)
        add_control(chain, word_in(record, "control.action", action),
                    number_in(record, "control.halted"), word_in(record, "control.cause", cause),
                    number_in(record, "control.count"));
}

static void put_count(json_t *counts, const char *name, uint64_t count)
{
    if (name && count > 0)
        json_set_number(counts, name, count);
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

size_t hash_chain_seal(struct hash_chain *chain, uint64_t id, char *line, size_t size)
{
    size -= strlen("}}\n");
    char *end = number_put(stpcpy(line + size, ID_KEY), id, 1);

    size = (size_t)(number_put(stpcpy(end, SEQ_KEY), ++chain->seq, 1) - line);
    extend(chain->head, line, size, chain->head);
    return (size_t)(put_chain(line + size, chain->head) - line);
}

static uint64_t seal_number(const char *line, size_t size, const char *key)
{
    const char *end = line + size;
    size_t tail = size_min(size, HASH_CHAIN_SEAL_SIZE);
    const char *at = end;
    uint64_t number = 0;

    // The last one, since a worker could have put that key into its own record.
    for (const char *from = end - tail;
         (from = memmem(from, (size_t)(end - from), key, strlen(key)));)
        at = from += strlen(key);
    for (; at < end && *at >= '0' && *at <= '9'; at++)
        number = number * 10 + (uint64_t)(*at - '0');
    return number;
}

uint64_t hash_chain_line_id(const char *line, size_t size)
{
    return seal_number(line, size, ID_KEY);
}

uint64_t hash_chain_line_seq(const char *line, size_t size)
{
    return seal_number(line, size, SEQ_KEY);
}

static void count_line(struct hash_chain *chain, const json_t *event)
{
    const json_t *step = json_object_get(event, "control");
    const json_t *own = json_object_get(event, "sallyport");
    const char *type = text_of(event, "event_type");
    enum verdict verdict;

    if (type && strcmp(type, "control") == 0 && text_of(step, "action"))
        add_control(chain, text_of(step, "action"), flag_of(step, "halted"), text_of(step, "cause"),
                    number_of(step, "count"));
    if (!type || !text_of(own, "reason") || !text_of(own, "verdict") ||
        !verdict_parse(text_of(own, "verdict"), &verdict))
        return;
    totals_add(&chain->totals,
               &(struct event_head){
                   .type = strcmp(type, "alert") == 0 ? EVENT_ALERT : EVENT_FLOW,
                   .verdict = verdict,
                   .reason = reason_parse(text_of(own, "reason")),
                   .flags = flag_of(own, "follow_up") ? EVENT_FOLLOW_UP : 0,
                   .count = json_object_get(own, "count") ? number_of(own, "count") : 1,
               });
}

bool hash_chain_replay(struct hash_chain *chain, const char *line, size_t size, struct error *error)
{
    json_t *event = json_loadb(line, size, 0, NULL);
    uint64_t seq = number_of(json_object_get(event, "sallyport"), "seq");
    char expected[CHAIN_SIZE + 1];
    uint8_t next[DIGEST_SIZE];
    bool good = false;

    if (seq == 0 || size < CHAIN_SIZE) {
        fail(error, "it is not a whole event");
    } else if (seq > chain->seq + 1) {
        fail(error, "events %" PRIu64 " to %" PRIu64 " are missing before it", chain->seq + 1,
             seq - 1);
    } else if (seq <= chain->seq) {
        fail(error, "it is event %" PRIu64 " where %" PRIu64 " should be", seq, chain->seq + 1);
    } else {
        extend(chain->head, line, size - CHAIN_SIZE, next);
        put_chain(expected, next);
        good = memcmp(line + size - CHAIN_SIZE, expected, CHAIN_SIZE) == 0 ||
               fail(error, "event %" PRIu64 " does not match its hash", seq);
    }
    if (good) {
        chain->seq = seq;
        memcpy(chain->head, next, DIGEST_SIZE);
        count_line(chain, event);
    }
    json_decref(event);
    return good;
}

json_t *hash_chain_to_json(const struct hash_chain *chain)
{
    json_t *lost = json_array();

    for (enum loss loss = 0; loss < LOSS_COUNT; loss++) {
        if (chain->losses & 1U << loss) {
            json_t *item = json_pack("{ss}", "cause", loss_name(loss));

            put_count(item, "count", chain->lost[loss]);
            json_array_append_new(lost, item);
        }
    }
    return json_pack("{sIsososbsbso}", "events", (json_int_t)chain->seq, "head",
                     json_hex(chain->head, DIGEST_SIZE), "totals", totals_to_json(&chain->totals),
                     "halted", chain->halted, "complete", chain->losses == 0, "lost", lost);
}

static uint64_t get_count(const json_t *json, const char *group, const char *name)
{
    return name ? number_of(json_object_get(json_object_get(json, "totals"), group), name) : 0;
}

void hash_chain_from_json(struct hash_chain *chain, const json_t *json)
{
    const json_t *item;
    size_t index;

    memset(chain, 0, sizeof(*chain));
    if (!hex_decode(chain->head, DIGEST_SIZE, text_of(json, "head")))
        return;
    chain->seq = number_of(json, "events");
    chain->halted = flag_of(json, "halted");
    json_array_foreach (json_object_get(json, "lost"), index, item)
        add_loss(chain, text_of(item, "cause"), number_of(item, "count"));
    for (enum verdict i = 0; i < VERDICT_COUNT; i++)
        chain->totals.verdicts[i] = get_count(json, "verdicts", verdict_name(i));
    for (enum reason i = 1; i < REASON_NUMBERS; i++)
        chain->totals.reasons[i] = get_count(json, "reasons", reason_name(i));
    for (enum alarm i = 1; i < ALARM_COUNT; i++)
        chain->totals.alarms[i] = get_count(json, "alarms", alarm_name(i));
}

bool hash_chain_describe_losses(const struct hash_chain *chain, uint32_t losses, struct error *out)
{
    char *end = out->text + sizeof(out->text);
    char *at = out->text;

    *at = '\0';
    for (enum loss loss = 0; loss < LOSS_COUNT; loss++) {
        if (!(chain->losses & losses & 1U << loss))
            continue;
        at += snprintf(at, (size_t)(end - at), "%s%s", at > out->text ? ", " : "", loss_name(loss));
        if (chain->lost[loss] > 0)
            at += snprintf(at, (size_t)(end - at), " (%" PRIu64 ")", chain->lost[loss]);
    }
    return at > out->text;
}
