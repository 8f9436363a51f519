// SPDX-License-Identifier: BSD-3-Clause
// Expectations: an operator's short file of the verdicts that a capture must get.
#include "replay/expect.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"

enum {
    KIND_SIZE = ROW_TARGET_SIZE + 96,
    MOST_WORDS = 5,
    SHOWN_DIFFERENCES = 50,
};

// Its words point into the file's text.
struct line {
    unsigned number;
    enum alarm alarm; // if it is about one; the next four are then unused
    const char *verdict;
    const char *protocol;
    const char *target;
    const char *reason; // NULL for any
    bool has_count;
    uint64_t count;
    uint64_t seen;
};

struct expectation {
    const char *path;
    char *text;
    struct line *lines;
    size_t count;
    json_t *exact;    // the index of each line that spells one kind of row out, by that kind
    size_t *patterns; // the indexes of the others
    size_t pattern_count;
    json_t *left_over; // counts by kind
    uint64_t left_over_rows;
    uint64_t alarms[ALARM_COUNT];
};

static char *kind_of(char out[KIND_SIZE], const char *verdict, const char *protocol,
                     const char *target, const char *reason)
{
    snprintf(out, KIND_SIZE, "%-7s %-4s %s%s%s", verdict, protocol, target, reason ? " " : "",
             reason ? reason : "");
    return out;
}

static bool is_protocol(const char *word)
{
    static const char *const names[] = {"dns", "tcp", "udp", "icmp", "*"};
    uint64_t number;

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(word, names[i]) == 0)
            return true;
    return number_parse(word, UINT8_MAX, &number);
}

// Returns NULL, or what is wrong.
static const char *read_words(char **words, size_t count, struct line *line)
{
    enum verdict verdict;

    if (count > 2 && words[count - 1][0] == 'x' &&
        number_parse(words[count - 1] + 1, UINT64_MAX, &line->count)) {
        line->has_count = true;
        count--;
    }
    if (strcmp(words[0], "alarm") == 0) {
        line->alarm = count == 2 ? alarm_parse(words[1]) : ALARM_NONE;
        return line->alarm == ALARM_NONE ? "expected alarm KIND [xCOUNT], such as: alarm metadata"
                                         : NULL;
    }
    if (count < 3 || count > 4)
        return "expected VERDICT PROTOCOL TARGET [REASON] [xCOUNT], such as: allow tcp a.test:443";
    if (!verdict_parse(words[0], &verdict) && strcmp(words[0], "deny") != 0 &&
        strcmp(words[0], "unknown") != 0)
        return "the verdict is allow, decoy, reject, drop, deny (any of those three) or unknown";
    if (!is_protocol(words[1]))
        return "the protocol is dns, tcp, udp, icmp, a number or *";
    if (count == 4 && reason_parse(words[3]) == REASON_NONE)
        return "there is no such reason";
    line->verdict = words[0];
    line->protocol = words[1];
    line->target = words[2];
    line->reason = count == 4 ? words[3] : NULL;
    return NULL;
}

static void add_line(struct expectation *expectation, const struct line *line)
{
    size_t index = expectation->count++;
    char kind[KIND_SIZE];

    expectation->lines = must_resize(expectation->lines, index + 1, sizeof(*line));
    expectation->lines[index] = *line;
    if (line->alarm != ALARM_NONE)
        return;
    kind_of(kind, line->verdict, line->protocol, line->target, line->reason);
    if (line->reason && !strchr(kind, '*') && strcmp(line->verdict, "deny") != 0) {
        json_object_set_new_nocheck(expectation->exact, kind, json_integer((json_int_t)index));
        return;
    }
    expectation->patterns =
        must_resize(expectation->patterns, expectation->pattern_count + 1, sizeof(size_t));
    expectation->patterns[expectation->pattern_count++] = index;
}

static const char *read_line(struct expectation *expectation, char *text, unsigned number)
{
    struct line line = {.number = number};
    char *words[MOST_WORDS + 1], *rest = NULL;
    size_t count = 0;

    *strchrnul(text, '#') = '\0';
    for (char *at = text; *at; at++) {
        if (!isprint((unsigned char)*at) && *at != '\t')
            return "only ASCII may stand outside a comment";
        *at = (char)tolower((unsigned char)*at);
    }
    while (count <= MOST_WORDS && (words[count] = strtok_r(count ? NULL : text, " \t", &rest)))
        count++;
    if (count == 0)
        return NULL;
    if (strcmp(words[0], "version") == 0)
        return count == 2 && strcmp(words[1], "1") == 0 ? NULL : "only version 1 can be read";
    if (expectation->count == LIMIT_REPLAY_KINDS)
        return "the file has too many lines";

    const char *fault = read_words(words, count, &line);

    if (!fault)
        add_line(expectation, &line);
    return fault;
}

struct expectation *expectation_load(const char *path, struct error *error)
{
    struct expectation *expectation = must_alloc(sizeof(*expectation));
    size_t size = 0;

    expectation->path = path;
    expectation->exact = json_object();
    expectation->left_over = json_object();
    expectation->text = path ? file_read(path, LIMIT_ASSET_BYTES, &size, error) : must_strdup("");

    char *rest = expectation->text;
    bool ok = rest && (strlen(rest) == size || fail(error, "%s is not a UTF-8 text file", path));

    if (ok && strncmp(rest, "\xef\xbb\xbf", 3) == 0)
        rest += 3;
    // A lone CR ends a line too, or a comment could swallow the file.
    for (char *at = rest; ok && (at = strchr(at, '\r')); at++)
        *at = at[1] == '\n' ? ' ' : '\n';
    for (unsigned number = 1; ok && rest; number++) {
        const char *fault = read_line(expectation, strsep(&rest, "\n"), number);

        ok = !fault || fail(error, "%s:%u: %s", path, number, fault);
    }
    if (ok)
        return expectation;
    expectation_free(expectation);
    return NULL;
}

void expectation_free(struct expectation *expectation)
{
    if (!expectation)
        return;
    json_decref(expectation->exact);
    json_decref(expectation->left_over);
    free(expectation->patterns);
    free(expectation->lines);
    free(expectation->text);
    free(expectation);
}

// Only * is special: fnmatch() would take the brackets of an IPv6 address for a set.
static bool glob_matches(const char *pattern, const char *text)
{
    const char *after_star = NULL, *resume = NULL;

    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            resume = text;
        } else if (*pattern == *text) {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++resume;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

void expectation_see(struct expectation *expectation, const struct replay_row *row)
{
    char target[ROW_TARGET_SIZE], kind[KIND_SIZE], scratch[4];
    const char *verdict = row_verdict(row), *protocol = row_protocol(row, scratch);
    const char *reason = reason_name(row->ruling.reason);

    // A malformed name must stay one plain word.
    for (char *at = row_target(row, target); *at; at++)
        *at = (char)(strchr(" #*", *at) ? '?' : tolower((unsigned char)*at));

    const json_t *exact =
        json_object_get(expectation->exact, kind_of(kind, verdict, protocol, target, reason));

    if (exact) {
        expectation->lines[json_integer_value(exact)].seen++;
        return;
    }
    for (size_t i = 0; i < expectation->pattern_count; i++) {
        struct line *line = &expectation->lines[expectation->patterns[i]];

        if ((strcmp(line->verdict, verdict) == 0 ||
             (strcmp(line->verdict, "deny") == 0 && row->ruling.verdict != VERDICT_ALLOW)) &&
            glob_matches(line->protocol, protocol) && glob_matches(line->target, target) &&
            (!line->reason || strcmp(line->reason, reason) == 0)) {
            line->seen++;
            return;
        }
    }

    json_int_t before = json_integer_value(json_object_get(expectation->left_over, kind));

    expectation->left_over_rows++;
    if (before > 0 || json_object_size(expectation->left_over) < LIMIT_REPLAY_KINDS)
        json_object_set_new(expectation->left_over, kind, json_integer(before + 1));
}

void expectation_see_totals(struct expectation *expectation, const struct replay_totals *totals)
{
    memcpy(expectation->alarms, totals->alarms, sizeof(totals->alarms));
    for (size_t i = 0; i < expectation->count; i++)
        if (expectation->lines[i].alarm != ALARM_NONE)
            expectation->lines[i].seen = totals->alarms[expectation->lines[i].alarm];
}

static bool is_met(const struct line *line)
{
    return line->has_count ? line->seen == line->count : line->seen > 0;
}

static char *line_text(const struct line *line, char out[KIND_SIZE])
{
    if (line->alarm != ALARM_NONE)
        snprintf(out, KIND_SIZE, "%-7s %s", "alarm", alarm_name(line->alarm));
    else
        kind_of(out, line->verdict, line->protocol, line->target, line->reason);
    if (line->has_count)
        snprintf(out + strlen(out), KIND_SIZE - strlen(out), " x%" PRIu64, line->count);
    return out;
}

static void print_left_over(const struct expectation *expectation, const char *prefix, size_t most,
                            FILE *out)
{
    uint64_t rows = expectation->left_over_rows;
    const char *kind;
    json_t *count;

    json_object_foreach (expectation->left_over, kind, count) {
        if (most-- == 0)
            break;
        fprintf(out, "%s%s x%lld\n", prefix, kind, json_integer_value(count));
        rows -= (uint64_t)json_integer_value(count);
    }
    if (rows > 0)
        fprintf(out, "%s# and %" PRIu64 " more flows\n", prefix, rows);
}

static size_t count_failures(const struct expectation *expectation)
{
    size_t failures = expectation->left_over_rows > 0;

    for (size_t i = 0; i < expectation->count; i++)
        failures += !is_met(&expectation->lines[i]);
    return failures;
}

bool expectation_report(const struct expectation *expectation, FILE *out)
{
    char text[KIND_SIZE];

    if (count_failures(expectation) == 0) {
        fprintf(out, "%s: as expected\n", expectation->path);
        return true;
    }
    fprintf(out, "%s: the verdicts differ (- expected, + found)\n", expectation->path);
    for (size_t i = 0; i < expectation->count; i++) {
        const struct line *line = &expectation->lines[i];

        if (!is_met(line))
            fprintf(out, "- %s    # line %u; found %" PRIu64 "\n", line_text(line, text),
                    line->number, line->seen);
    }
    print_left_over(expectation, "+ ", SHOWN_DIFFERENCES, out);
    return false;
}

static void put_xml(const char *text, FILE *out)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            fprintf(out, "&#%d;", *text);
        else
            fputc(isprint((unsigned char)*text) || *text == '\n' ? *text : '?', out);
    }
}

static void put_case(const char *path, const char *name, const char *failure, FILE *out)
{
    fputs("    <testcase classname=\"", out);
    put_xml(path, out);
    fputs("\" name=\"", out);
    put_xml(name, out);
    if (!failure) {
        fputs("\"/>\n", out);
        return;
    }
    fputs("\"><failure message=\"the verdicts differ\">", out);
    put_xml(failure, out);
    fputs("</failure></testcase>\n", out);
}

void expectation_write_junit(const struct expectation *expectation, FILE *out)
{
    char text[KIND_SIZE], found[48], *others = NULL;
    size_t size;
    FILE *memory = open_memstream(&others, &size);

    INVARIANT(memory);
    print_left_over(expectation, "", SHOWN_DIFFERENCES, memory);
    fclose(memory);
    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
            "  <testsuite name=\"sallyport replay\" tests=\"%zu\" failures=\"%zu\" errors=\"0\">\n",
            expectation->count + 1, count_failures(expectation));
    for (size_t i = 0; i < expectation->count; i++) {
        const struct line *line = &expectation->lines[i];

        snprintf(found, sizeof(found), "line %u: found %" PRIu64, line->number, line->seen);
        put_case(expectation->path, line_text(line, text), is_met(line) ? NULL : found, out);
    }
    put_case(expectation->path, "no other flows", size > 0 ? others : NULL, out);
    fputs("  </testsuite>\n</testsuites>\n", out);
    free(others);
}

void expectation_write(const struct expectation *expectation, FILE *out)
{
    fputs("# VERDICT PROTOCOL TARGET [REASON] [xCOUNT], where * in a target matches anything.\n"
          "version 1\n",
          out);
    print_left_over(expectation, "", SIZE_MAX, out);
    for (enum alarm alarm = ALARM_DENIED + 1; alarm < ALARM_COUNT; alarm++)
        if (expectation->alarms[alarm] > 0)
            fprintf(out, "%-7s %s\n", "alarm", alarm_name(alarm));
}
