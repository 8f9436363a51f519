// SPDX-License-Identifier: BSD-3-Clause
// Claim: a deny always beats an allow, for requests. judge_request() allows nothing that a deny
// rule matches by its method and path, as docs/policy.md reads them. Nor does it, judge_hello() or
// judge_dial() allow anything on a flow that judge_flow() denies.
//
// Bounds: MOST_RULES allow rules and as many deny rules. A rule lists up to MOST_METHODS methods. A
// method and an override have up to 7 bytes. None on the host or the path.
//
// Assumptions: those of judging.h. The flow is not raw, which the loader ensures where a deny rule
// has `methods` or `paths`. A rule's methods are in capitals, as the loader keeps them. Allow rules
// have no profile. judge_flow(), the check of the Host and that of packages may say anything. So
// may the path matcher, of each rule's patterns: what it does say is proved in path.c.
#include "base/limit.h"

// No path is read, and CBMC would spell out every symbol of a struct path.
#define LIMIT_JUDGED_PATH_BYTES 1

#include "judging.h"

#define judge_flow(policy, site, to) the_flow
static struct ruling the_flow;

#include "policy/judge_request.c"

#ifndef MOST_METHODS
#define MOST_METHODS 2
#endif

enum {
    MOST_LETTERS = 7
};

// Every string here is short enough to be compared as a number, whose lowest byte is its first.
// That is many times easier to solve than CBMC's own strcmp() and strcasecmp().
#define THEN(text, i, rest) ((text)[i] ? (uint8_t)(text)[i] | (uint64_t)(rest) << 8 : 0)
#define WORD(t) \
    THEN(t, 0, THEN(t, 1, THEN(t, 2, THEN(t, 3, THEN(t, 4, THEN(t, 5, THEN(t, 6, 0)))))))
#define CASE_BIT(word, i)                                                                   \
    ((uint64_t)((uint8_t)((word) >> 8 * (i)) >= 'a' && (uint8_t)((word) >> 8 * (i)) <= 'z') \
     << (8 * (i) + 5))

#pragma CPROVER check push
#pragma CPROVER check disable "pointer"
#pragma CPROVER check disable "bounds"
static uint64_t word_of(const char *text)
{
    return WORD(text);
}
#pragma CPROVER check pop

static uint64_t in_capitals(uint64_t word)
{
    return word & ~(CASE_BIT(word, 0) | CASE_BIT(word, 1) | CASE_BIT(word, 2) | CASE_BIT(word, 3) |
                    CASE_BIT(word, 4) | CASE_BIT(word, 5) | CASE_BIT(word, 6));
}

int strcmp(const char *s1, const char *s2)
{
    return word_of(s1) != word_of(s2);
}

int strcasecmp(const char *s1, const char *s2)
{
    return in_capitals(word_of(s1)) != in_capitals(word_of(s2));
}

struct plain_filter {
    uint64_t methods[MOST_METHODS];
    size_t method_count;
    bool has_path; // it has no patterns, or one of them may match
};

static unsigned matching_allows, matching_denies;

static unsigned matching(const struct index *index, const struct destination *to)
{
    return index == &the_policy.deny_index ? matching_denies : matching_allows;
}

// The size of a pattern, which nothing else reads here, says whether it matches.
bool path_may_match(const struct path *path, const struct pattern *patterns, size_t count)
{
    return patterns->size != 0;
}

bool path_surely_matches(const struct path *path, const struct pattern *patterns, size_t count)
{
    return nondet_bool();
}

bool path_ends_in_digest(const struct path *path)
{
    return nondet_bool();
}

bool path_may_hide_query(const struct path *path)
{
    return nondet_bool();
}

void path_read(const char *target, struct path *out)
{
    out->ambiguous = nondet_bool();
    out->query = "";
}

bool name_canonical(const void *bytes, size_t length, char out[NAME_SIZE])
{
    out[0] = nondet_bool() ? 'a' : 'b';
    out[1] = '\0';
    return true;
}

enum reason package_check(const struct package_rules *rules, const struct destination *to,
                          const char *target, const struct package *redirected, struct package *out)
{
    return nondet_u8();
}

static const char *any_method(void)
{
    char *text = NEW_ARRAY(char, MOST_LETTERS + 1);

    any_text(text, MOST_LETTERS);
    return text;
}

static struct plain_filter any_filter(struct acl_entry *entry)
{
    struct request_filter *filter = &entry->filter;
    relative_text *methods = NEW_ARRAY(relative_text, MOST_METHODS);
    struct pattern *pattern = NEW(struct pattern);
    struct plain_filter plain = {.method_count = any_up_to(MOST_METHODS)};

    for (size_t i = 0; i < MOST_METHODS; i++) {
        const char *method = any_method();

        REL_SET(methods[i], method);
        plain.methods[i] = word_of(method);
        ASSUME(plain.methods[i] == in_capitals(plain.methods[i]));
    }
    REL_SET(filter->methods, methods);
    filter->method_count = plain.method_count;
    REL_SET(filter->query, NULL);
    entry->profile_count = 0;
    pattern->size = nondet_bool();
    REL_SET(filter->paths, pattern);
    plain.has_path = filter->path_count == 0 || pattern->size != 0;
    return plain;
}

static bool writes(uint64_t method)
{
    return method != word_of("GET") && method != word_of("HEAD") && method != word_of("OPTIONS") &&
           method != word_of("TRACE");
}

static bool implies_method(uint64_t listed, uint64_t sent)
{
    return listed == sent || (listed == word_of("GET") && sent == word_of("HEAD"));
}

static bool has_method(const struct plain_filter *filter, const struct request_facts *request,
                       uint64_t method, uint64_t override)
{
    bool found = filter->method_count == 0;

    for (size_t i = 0; i < MOST_METHODS; i++) {
        uint64_t listed = filter->methods[i];

        if (i < filter->method_count)
            found |= implies_method(listed, method) ||
                     (request->method_override && implies_method(listed, override)) ||
                     (request->websocket && writes(listed)) ||
                     (request->has_body && !writes(method) && listed == word_of("POST"));
    }
    return found;
}

void prove_deny_request(void)
{
    struct destination to = {IPPROTO_TCP, nondet_u16(), .name = "a"};
    const char *method = any_method(), *override = any_method();
    uint64_t sent = in_capitals(word_of(method)), other = in_capitals(word_of(override));
    struct request_facts request = {.host = "a",
                                    .host_port = nondet_u16(),
                                    .method = method,
                                    .method_override = nondet_bool() ? override : NULL,
                                    .tls = nondet_bool(),
                                    .websocket = nondet_bool(),
                                    .has_body = nondet_bool()};
    struct hello_facts hello = {nondet_bool() ? "a" : NULL, 1, nondet_bool()};
    bool denied = false;

    any_policy();
    matching_allows = nondet_u8();
    matching_denies = nondet_u8();
    the_flow = (struct ruling){.rule = &allow_rules[0]->rule,
                               .verdict = any_up_to(VERDICT_COUNT - 1),
                               .mode = any_up_to(MODE_RAW)};
    for (size_t i = 0; i < MOST_RULES; i++) {
        struct plain_filter filter = any_filter(deny_rules[i]);

        any_filter(allow_rules[i]);
        denied |= (matching_denies >> i & 1) && filter.has_path &&
                  has_method(&filter, &request, sent, other);
    }

    bool passes = judge_request(&the_policy, NULL, &to, &request).verdict == VERDICT_ALLOW;

    CLAIM(implies(denied && the_flow.mode != MODE_RAW, !passes), "a denied request does not pass");
    if (the_flow.verdict != VERDICT_ALLOW)
        CLAIM(!passes && judge_hello(&the_policy, NULL, &to, &hello).verdict != VERDICT_ALLOW &&
                  judge_dial(&the_policy, NULL, &to, "").verdict != VERDICT_ALLOW,
              "nothing passes on a denied flow");

    COVER(denied && !passes && the_flow.verdict == VERDICT_ALLOW && sent != word_of(method));
    COVER(passes && the_flow.mode != MODE_RAW && (matching_denies & 1));
    COVER(the_flow.verdict != VERDICT_ALLOW);
}
