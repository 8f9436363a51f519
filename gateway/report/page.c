// SPDX-License-Identifier: BSD-3-Clause
// Writes the report. A sandbox's text reaches the page only as JSON with no '<' in it, the script
// only ever makes text nodes of it, and the page's own policy forbids any other script or request.
#include "report/page.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "base/events/line_text.h"
#include "base/limit.h"
#include "report/delivery.h"
#include "report/tally.h"

EMBED(page_body, "gateway/report/page.html");
EMBED(page_style, "gateway/report/page.css");
EMBED(dom_script, "gateway/report/dom.js");
EMBED(log_script, "gateway/report/log.js");
EMBED(chart_script, "gateway/report/chart.js");
EMBED(runs_script, "gateway/report/runs.js");
EMBED(glance_script, "gateway/report/glance.js");
EMBED(exchanges_script, "gateway/report/exchanges.js");
EMBED(lists_script, "gateway/report/lists.js");
EMBED(page_script, "gateway/report/page.js");

enum {
    HASH_TEXT_SIZE = 45,
    // As log.js reads them.
    ROW_VERDICT = 1,
    ROW_ROUTINE = 2,
    ROW_FAULT = 4,
};

// Each row is an array of numbers, most of them indexes into `texts`, since events repeat
// themselves.
struct page {
    json_t *texts; // an object, from text to index
    size_t text_bytes;
    FILE *rows;
    char *rows_text;
    size_t rows_size;
    size_t row_count;
    uint32_t *run_rows; // by the run's number
    uint64_t omitted;
    uint64_t last_time;
    struct exchanges *exchanges; // or NULL
};

static size_t intern(struct page *page, const char *text)
{
    const json_t *known = json_object_get(page->texts, text);
    size_t index = json_object_size(page->texts);

    if (known)
        return (size_t)json_integer_value(known);
    json_object_set_new_nocheck(page->texts, text, json_integer((json_int_t)index));
    page->text_bytes += strlen(text);
    return index;
}

struct page *page_new(void)
{
    struct page *page = must_alloc(sizeof(*page));

    page->texts = json_object();
    page->run_rows = must_alloc((LIMIT_SUMMARY_ROWS + 1) * sizeof(*page->run_rows));
    page->rows = open_memstream(&page->rows_text, &page->rows_size);
    INVARIANT(page->texts && page->rows);
    intern(page, "");
    return page;
}

void page_show_exchanges(struct page *page, struct exchanges *exchanges)
{
    page->exchanges = exchanges;
}

void page_free(struct page *page)
{
    if (!page)
        return;
    fclose(page->rows);
    free(page->rows_text);
    free(page->run_rows);
    json_decref(page->texts);
    free(page);
}

static bool has_own_column(const char *key)
{
    static const char *const keys[] = {"timestamp", "event_type", "flow_id",  "community_id",
                                       "src_port",  "dest_port",  "sallyport"};

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (*key == *keys[i] && strcmp(key, keys[i]) == 0)
            return true;
    }
    return false;
}

// What the event has beyond the row's own columns, as JSON that the page parses on demand.
static size_t intern_details(struct page *page, const struct entry *entry)
{
    const struct parsed *event = entry->event;
    const char *start = event->line;
    char *text = must_resize(NULL, event->size + 1, 1), *end = stpcpy(text, "{");

    MEMBER_FOREACH (event->members, MEMBER_OBJECT, member) {
        const char *after = event->line + member->end;

        // Only a brace or a comma, and white space, come before a member's key.
        start = memchr(start, '"', (size_t)(after - start));
        if (!has_own_column(member->key))
            end = mempcpy(end > text + 1 ? stpcpy(end, ",") : end, start, (size_t)(after - start));
        start = after;
    }
    memcpy(end, "}", sizeof("}"));
    size_t index = intern(page, text);

    free(text);
    return index;
}

// Some room is kept back, so that a flood cannot push what matters, or another run, off the page.
static bool has_room(const struct page *page, const struct entry *entry, size_t run)
{
    bool notable = entry_is(entry, "alert") || entry_is(entry, "control") || *entry->faked;
    size_t tenths = run > 0 && page->run_rows[run] < LIMIT_REPORT_RUN_EVENTS ? 12
                    : notable                                                ? 11
                                                                             : 10;

    return page->row_count < LIMIT_REPORT_EVENTS / 10 * tenths &&
           page->text_bytes < LIMIT_REPORT_BYTES / 10 * tenths;
}

void page_add(struct page *page, const struct entry *entry, size_t run)
{
    char what[ENTRY_TEXT_SIZE];
    uint64_t time = entry->has_time ? entry->time : page->last_time;

    if (entry_is(entry, "stats"))
        return;
    if (!has_room(page, entry, run)) {
        page->omitted++;
        return;
    }

    enum activity activity = activity_of(entry);
    const char *const texts[] = {entry->type,
                                 entry->verdict,
                                 entry->reason,
                                 entry->rule,
                                 entry->host,
                                 entry_describe(entry, what),
                                 entry->faked,
                                 entry_is_alarming(entry) ? alarm_name(entry->alarm) : "",
                                 delivery_sentence(delivery_of(entry)),
                                 entry_text(entry, "sallyport", "ended")};

    if (page->exchanges)
        exchanges_add(page->exchanges, entry);
    page->run_rows[run]++;

    const uint64_t numbers[] = {
        run,
        entry->flow_id,
        entry->port,
        entry->count,
        (entry->is_verdict ? ROW_VERDICT : 0) | (entry->is_routine ? ROW_ROUTINE : 0) |
            (*entry->fault ? ROW_FAULT : 0),
        activity,
        activity == ACTIVITY_BYTES ? entry_number(entry, "flow", "bytes_toserver") : 0,
        intern_details(page, entry)};
    char row[(2 + COUNT_OF(numbers) + COUNT_OF(texts)) * sizeof("18446744073709551615")];
    char *end = stpcpy(row, page->row_count++ ? ",\n[" : "[");

    end = time < page->last_time ? number_put(stpcpy(end, "-"), page->last_time - time, 1)
                                 : number_put(end, time - page->last_time, 1);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        end = number_put(stpcpy(end, ","), numbers[i], 1);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        end = number_put(stpcpy(end, ","), *texts[i] ? intern(page, texts[i]) : 0, 1);
    *end++ = ']';
    fwrite(row, 1, (size_t)(end - row), page->rows);
    page->last_time = time;
}

// In JSON a '<' can only be inside a string, where its escape means the same.
static int write_inert(const char *bytes, size_t size, void *out)
{
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == '<')
            fputs("\\u003c", out);
        else
            putc_unlocked(bytes[i], out);
    }
    return 0;
}

// Takes the value.
static void write_member(FILE *out, const char *key, json_t *value)
{
    fprintf(out, ",\n\"%s\":", key);
    json_dump_callback(value, write_inert, out, JSON_COMPACT | JSON_ENSURE_ASCII);
    json_decref(value);
}

static void write_data(const struct page *page, json_t *summary, FILE *out)
{
    json_t *texts = json_array(), *meanings = json_object(), *index;
    const char *text;

    json_object_foreach (page->texts, text, index)
        json_array_append_new(texts, json_string_nocheck(text));
    for (int reason = 1; reason < REASON_NUMBERS; reason++) {
        if (reason_name(reason))
            json_object_set_new(meanings, reason_name(reason), json_string(reason_meaning(reason)));
    }
    INVARIANT(fflush(page->rows) == 0);
    fprintf(out, "{\"omitted\":%" PRIu64 ",\"rows\":[%s]", page->omitted, page->rows_text);
    write_member(out, "summary", json_incref(summary));
    write_member(out, "meanings", meanings);
    write_member(out, "exchanges",
                 page->exchanges ? json_incref(exchanges_json(page->exchanges)) : json_object());
    write_member(out, "texts", texts);
    fputc('}', out);
}

static const char *hash_of(const char *source, char out[HASH_TEXT_SIZE])
{
    uint8_t digest[SHA256_DIGEST_LENGTH];

    SHA256((const uint8_t *)source, strlen(source), digest);
    EVP_EncodeBlock((uint8_t *)out, digest, sizeof(digest));
    return out;
}

void page_write(const struct page *page, json_t *summary, FILE *out)
{
    char style_hash[HASH_TEXT_SIZE], script_hash[HASH_TEXT_SIZE];
    char *script =
        must_format("%s%s%s%s%s%s%s%s", dom_script, log_script, chart_script, runs_script,
                    glance_script, exchanges_script, lists_script, page_script);

    fprintf(out,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
            "style-src 'sha256-%s'; script-src 'sha256-%s'; base-uri 'none'; "
            "form-action 'none'; require-trusted-types-for 'script'\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<title>Sallyport report</title>\n<style>%s</style>\n%s"
            "<script type=\"application/json\" id=\"data\">",
            hash_of(page_style, style_hash), hash_of(script, script_hash), page_style, page_body);
    write_data(page, summary, out);
    fprintf(out, "</script>\n<script>%s</script>\n</html>\n", script);
    free(script);
}
