// SPDX-License-Identifier: BSD-3-Clause
// The slots of an inspector's spool, as control finds them after that worker's death, through to
// the log and the alarms. For each slot the input has its state, a length and its bytes.
#include "base/events/spool.h"

#include <unistd.h>

#include "control/log/event_log.h"
#include "control/log/spools.h"
#include "tests/fuzz/targets/control_bench.h"

enum {
    SLOTS = 8,
    PAGE = 4096, // of the file's label, and then of the slots' states
    STATE_HELD = 1,
};

static const struct worker_id inspector = {ROLE_INSPECTOR, 0};

static struct {
    size_t own;    // events of the types that an inspector writes
    size_t losses; // `lost` events
} logged;

static bool is(const char *text, const char *wanted)
{
    return text && strcmp(text, wanted) == 0;
}

// A worker cannot speak for another, or for control.
static void check_line(const char *sandbox, const char *line, size_t size)
{
    json_t *event = json_loadb(line, size, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
    const char *type = text_of(event, "event_type");
    const char *action = text_of(json_object_get(event, "control"), "action");

    (void)sandbox;
    INVARIANT(memchr(line, '\n', size) == line + size - 1);
    if (is(type, "flow") || is(type, "tls") || is(type, "http"))
        logged.own++;
    else if (is(type, "control") && is(action, "lost"))
        logged.losses++;
    else
        INVARIANT(is(type, "alert") || (is(type, "control") && is(action, "halt")));
    json_decref(event);
}

static const struct sandbox *attach(void)
{
    static const char request[] =
        "POST /v1/sandboxes {\"name\": \"box\", \"vlan\": 5, \"policy\": \"alarms = ("
        "{ on = [\\\"metadata\\\"]; do = [\\\"quarantine\\\"]; },"
        "{ on = [\\\"denied\\\"]; count = 3; window = 60; do = [\\\"quarantine\\\"]; });\"}";
    int connection = control_bench_call(BENCH_API_SOCKET, cursor_of(request, strlen(request)));
    json_t *answer;

    control_bench_settle();
    INVARIANT(control_bench_answer(connection, &answer) == 201);
    json_decref(answer);
    return sandbox_by_name("box");
}

// Returns how many are in use. No input could guess the sandbox's id, so 1 stands for it.
static size_t fill_slots(struct cursor input, uint64_t sandbox)
{
    const off_t states = (off_t)ring_file_size(LIMIT_SPOOL_BYTES) + PAGE;
    struct order files = {0};
    size_t used = 0;

    spools_add_fds(inspector, &files);
    for (off_t slot = 0; slot < SLOTS && input.left > 0; slot++) {
        uint8_t state = cursor_u8(&input);
        size_t length = size_min(cursor_be16(&input), LIMIT_HELD_EVENT_BYTES);
        struct record record = {0};

        if (input.left > 0)
            cursor_copy(&input, &record, size_min(length, input.left));
        if (record.head.sandbox == 1)
            record.head.sandbox = sandbox;
        INVARIANT(pwrite(files.fds[0].fd, &state, 1, states + slot) == 1);
        INVARIANT(pwrite(files.fds[0].fd, &record, LIMIT_HELD_EVENT_BYTES,
                         states + PAGE + slot * LIMIT_HELD_EVENT_BYTES) > 0);
        used += state != 0;
    }
    return used;
}

static void run_spool(const void *subject, const uint8_t *bytes, size_t size)
{
    (void)subject;
    control_bench_open(api_route);

    size_t used = fill_slots(cursor_of(bytes, size), attach()->id);

    logged.own = logged.losses = 0;
    event_log_set_listener(check_line);
    spools_salvage(inspector);
    control_bench_settle();
    // Each slot gives its event, or else the log says that one is missing.
    INVARIANT(logged.own >= used || logged.losses > 0);

    // None is given twice.
    logged.own = logged.losses = 0;
    spools_salvage(inspector);
    INVARIANT(logged.own + logged.losses + spools_held() == 0);
    event_log_set_listener(NULL);
    control_bench_close();
}

static void seed_spool(const void *subject, seed_sink *take)
{
    static const enum reason reasons[] = {REASON_ALLOWED, REASON_NO_RULE, REASON_METADATA};
    static struct record record;
    struct fuzz_output all;

    (void)subject;
    fuzz_output_begin(&all);
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        uint8_t slot[3 + LIMIT_HELD_EVENT_BYTES] = {(uint8_t)(STATE_HELD + i % 2)};

        record_begin(&record, EVENT_HTTP, 1, i ? VERDICT_DECOY : VERDICT_ALLOW, reasons[i]);
        record.head.sandbox = 1;
        record_flow(&record, 1, &(struct tuple){.proto = IPPROTO_TCP, .dest_port = 80});
        record_text(&record, "http.url", "/");
        record_text(&record, "sallyport.rule", "r");
        record_flag(&record, "warc.lost", true);
        store_be16(slot + 1, (uint16_t)record_size(&record));
        memcpy(slot + 3, &record, record_size(&record));
        take(slot, 3 + record_size(&record));
        fwrite(slot, 1, 3 + record_size(&record), all.out);
    }
    fuzz_output_end(&all);
    take(all.text, all.size);
    free(all.text);
}
FUZZ_TARGET(spool, .run = run_spool, .seed = seed_spool);
