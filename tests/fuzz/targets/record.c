// SPDX-License-Identifier: BSD-3-Clause
// An event record from a worker that has been taken over. It must give one line of sound JSON.
#include <jansson.h>

#include "base/events/record_json.h"
#include "tests/fuzz/target.h"

static void run_record(const void *subject, const uint8_t *bytes, size_t size)
{
    static struct record record;
    static char line[EVENT_LINE_SIZE];

    (void)subject;
    if (!record_load(&record, bytes, size))
        return;
    size = event_json(&record, &(struct event_origin){"box", "{\"team\":\"a\"}", "node"}, line);
    for (size_t i = 0; i + 1 < size; i++)
        INVARIANT(line[i] >= ' ' && line[i] <= '~');

    json_t *event = json_loadb(line, size, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
    const char *name =
        json_string_value(json_object_get(json_object_get(event, "sallyport"), "sandbox"));
    INVARIANT(name && strcmp(name, "box") == 0);
    json_decref(event);
}

static void seed_record(const void *subject, seed_sink *take)
{
    static struct record record;

    (void)subject;
    record_begin(&record, EVENT_HTTP, 1, VERDICT_DECOY, REASON_NO_RULE);
    take(&record, record_size(&record));
    record_flow(&record, 1, &(struct tuple){.proto = IPPROTO_TCP, .dest_port = 80});
    record_number(&record, "http.status", 200);
    record_flag(&record, "sallyport.secret_added", true);
    record_item(&record, "dns.answers", "a");
    record_item(&record, "dns.answers", "b");
    record_text(&record, "app_proto", "http");
    record_text(&record, "sallyport.sandbox", "forged");
    record_text(&record, "http.url", "/\xc3\xa9\xf0\x9f\x98\x80\xff");
    take(&record, record_size(&record));
}
FUZZ_TARGET(record, .run = run_record, .seed = seed_record);
