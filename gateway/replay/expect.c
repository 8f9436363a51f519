// SPDX-License-Identifier: BSD-3-Clause
// Expectations: an operator's short file of the verdicts that a capture must get.
#include "replay/expect.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/os/file.h"
#include "base/text.h"
#include "replay/expect_model.h"

enum {
    MOST_WORDS = 5
};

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

    expectation->lines = must_grow(expectation->lines, index, sizeof(*line));
    expectation->lines[index] = *line;
    if (line->alarm != ALARM_NONE)
        return;
    kind_of(kind, line->verdict, line->protocol, line->target, line->reason);
    if (line->reason && !strchr(kind, '*') && strcmp(line->verdict, "deny") != 0) {
        json_object_set_new_nocheck(expectation->exact, kind, json_integer((json_int_t)index));
        return;
    }
    expectation->patterns =
        must_grow(expectation->patterns, expectation->pattern_count, sizeof(size_t));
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

    expectation->path = path;
    expectation->exact = json_object();
    expectation->left_over = json_object();
    expectation->text = path ? file_read_text(path, LIMIT_ASSET_BYTES, error) : must_strdup("");

    char *rest = expectation->text;
    bool ok = rest != NULL;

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

// False if no line takes the row.
static bool count_row(struct expectation *expectation, const struct replay_row *row,
                      const char *verdict, const char *protocol, const char *target)
{
    const char *reason = reason_name(row->ruling.reason);
    char kind[KIND_SIZE];
    const json_t *exact =
        json_object_get(expectation->exact, kind_of(kind, verdict, protocol, target, reason));

    if (exact) {
        expectation->lines[json_integer_value(exact)].seen++;
        return true;
    }
    for (size_t i = 0; i < expectation->pattern_count; i++) {
        struct line *line = &expectation->lines[expectation->patterns[i]];

        if ((strcmp(line->verdict, verdict) == 0 ||
             (strcmp(line->verdict, "deny") == 0 && row->ruling.verdict != VERDICT_ALLOW)) &&
            glob_matches(line->protocol, protocol) && glob_matches(line->target, target) &&
            (!line->reason || strcmp(line->reason, reason) == 0)) {
            line->seen++;
            return true;
        }
    }
    return false;
}

void expectation_see(struct expectation *expectation, const struct replay_row *row)
{
    char target[ROW_TARGET_SIZE], kind[KIND_SIZE], scratch[4];
    const char *verdict = row_verdict(row), *protocol = row_protocol(row, scratch);

    // A malformed name must stay one plain word.
    for (char *at = row_target(row, target); *at; at++)
        *at = (char)(strchr(" #*", *at) ? '?' : tolower((unsigned char)*at));

    if (count_row(expectation, row, verdict, protocol, target))
        return;
    // Released files say `decoy` for any port or name of the made-up world, there or not.
    if (row->ruling.missing != MISSING_NOTHING &&
        count_row(expectation, row, "decoy", protocol, target))
        return;
    kind_of(kind, verdict, protocol, target, reason_name(row->ruling.reason));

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
