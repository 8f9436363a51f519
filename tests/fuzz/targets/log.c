// SPDX-License-Identifier: BSD-3-Clause
// An event log that anyone may have written, as `events`, `report`, `learn` and `verify` read it.
#include "control/log/hash_chain.h"
#include "control/log/receipt.h"
#include "policy/load/compile.h"
#include "policy/policy.h"
#include "replay/learn/learn.h"
#include "report/page.h"
#include "report/selection.h"
#include "report/summary.h"
#include "report/tally.h"
#include "tests/fuzz/target.h"

struct readers {
    struct summary *summary;
    struct page *page;
    struct observations *observations;
    struct hash_chain writer, checker;
};

// No mutation would hit on a hash, so lines are sealed here.
static void check_seal(struct readers *readers, const char *line, size_t size)
{
    char *sealed = fuzz_copy(line, size, HASH_CHAIN_SEAL_SIZE + 1);
    struct error error;

    sealed[size] = '\n';
    size = hash_chain_seal(&readers->writer, 7, sealed, size + 1);
    INVARIANT(hash_chain_line_id(sealed, size) == 7);
    if (hash_chain_replay(&readers->checker, sealed, size, &error))
        INVARIANT(memcmp(readers->checker.head, readers->writer.head, DIGEST_SIZE) == 0);
    free(sealed);
}

static bool take_entry(void *context, const struct entry *entry, const char *line, size_t size)
{
    struct readers *readers = context;
    char text[ENTRY_TEXT_SIZE];
    json_t *description = json_string(entry_describe(entry, text));

    INVARIANT(description);
    json_decref(description);
    page_add(readers->page, entry, summary_add_entry(readers->summary, entry, true));
    observations_add(readers->observations, entry);
    check_seal(readers, line, size);
    return true;
}

static void check_report(const struct readers *readers)
{
    json_t *summary = summary_json(readers->summary);
    struct fuzz_output output;

    INVARIANT(summary);
    summary_print_runs(readers->summary, fuzz_output_begin(&output));
    INVARIANT(fuzz_is_plain(fuzz_output_end(&output)));
    free(output.text);

    summary_write_csv(readers->summary, fuzz_output_begin(&output));
    INVARIANT(!strstr(fuzz_output_end(&output), ";="));
    free(output.text);

    // The log's text cannot end the element that holds it, or begin another.
    page_write(readers->page, summary, fuzz_output_begin(&output));
    const char *data = strstr(fuzz_output_end(&output), "id=\"data\">");
    INVARIANT(data && strchr(data, '<') == strstr(data, "</script>\n<script>"));
    free(output.text);
    json_decref(summary);
}

static void check_learned(const struct observations *observations)
{
    struct fuzz_output output;
    struct error error;

    INVARIANT(observations_write(observations, fuzz_output_begin(&output), &error));
    fuzz_output_end(&output);

    struct policy *policy = policy_compile(output.text, output.size, "learned", &error);
    if (!policy)
        diagnose("%s", error.text);
    INVARIANT(policy);
    policy_release(policy);
    free(output.text);
}

static bool replay_line(void *chain, const struct log_line *line)
{
    json_t *payload = json_pack("{sssisi}", "sandbox", "box", "sandbox_id", 7, "events", 2);
    struct error error;
    bool good = receipt_read_line(payload, line->text, line->size, chain, NULL, &error);

    json_decref(payload);
    return good;
}

static void run_log(const void *subject, const uint8_t *bytes, size_t size)
{
    static const struct selection everything;
    static const struct selection filtered = {
        .host = "a.test", .labels = {"team=a"}, .label_count = 1, .since = 1};
    struct site *site = site_from_json(NULL, NULL);
    struct readers readers = {
        .summary = summary_new(), .page = page_new(), .observations = observations_new(site)};
    struct fuzz_file log = fuzz_file_of(bytes, size);
    struct merge logs = selection_logs(&everything, (char *[]){log.path}, 1);
    struct error error;
    uint64_t unreadable;

    (void)subject;
    if (selection_read(size % 8 ? &everything : &filtered, &logs, take_entry, &readers, &unreadable,
                       &error)) {
        check_report(&readers);
        check_learned(readers.observations);
    }
    merge_read(&logs, replay_line, &(struct hash_chain){0}, &error);
    fd_close(&log.fd);
    observations_free(readers.observations);
    page_free(readers.page);
    summary_free(readers.summary);
    site_free(site);
}
FUZZ_TARGET(log, .run = run_log);

static bool count_entry(void *count, const struct entry *entry, const char *line, size_t size)
{
    (void)entry, (void)line, (void)size;
    ++*(size_t *)count;
    return true;
}

// The options of `events` and `report`: each is its letter, its value and a NUL.
static void run_filters(const void *subject, const uint8_t *bytes, size_t size)
{
    static const char line[] =
        "{\"timestamp\":\"2026-01-01T00:00:00.000001+0000\",\"event_type\":\"dns\",\"flow_id\":1,"
        "\"dest_ip\":\"198.18.0.1\",\"sallyport\":{\"v\":1,\"sandbox\":\"box\",\"name\":\"a.test\","
        "\"labels\":{\"team\":\"a\"},\"verdict\":\"drop\",\"reason\":\"no_rule\"}}\n";
    char *options = fuzz_copy(bytes, size, 2);
    struct selection selection = {0};
    struct error error = {""};
    size_t count = 0;
    uint64_t unreadable;
    bool valid = true;

    (void)subject;
    for (const char *at = options; valid && at < options + size; at += strlen(at + 1) + 2)
        valid = selection_option(&selection, *at, at + 1, &error);
    INVARIANT(valid || error.text[0]);
    if (valid) {
        struct fuzz_file log = fuzz_file_of(line, sizeof(line) - 1);
        struct merge logs = selection_logs(&selection, (char *[]){log.path}, 1);

        INVARIANT(selection_read(&selection, &logs, count_entry, &count, &unreadable, &error));
        INVARIANT(count == 0 || !selection.sandboxes || strstr(selection.sandboxes, "box"));
        fd_close(&log.fd);
    }
    free(options);
}
FUZZ_TARGET(filters, .run = run_filters);
