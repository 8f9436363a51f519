// SPDX-License-Identifier: BSD-3-Clause
// Claim: path_surely_matches() says whether every reading of a path matches one of a rule's
// patterns, and path_may_match() whether any does, loosely. An ambiguous path matches every deny
// and no allow.
//
// Bounds: up to MOST_PATTERNS patterns. None on the path or on a pattern.
//
// Assumptions: none. The automaton may say anything of each reading and pattern; path.c proves what
// it does say.
#include "proof.h"

#include "base/limit.h"

// No symbol is read, and CBMC would spell out all of a struct path.
#define LIMIT_JUDGED_PATH_BYTES 1

#ifndef MOST_PATTERNS
#define MOST_PATTERNS 2
#endif

// Each answer has a bit for each reading that matches the pattern.
#define READINGS 64
#define ANSWER(pattern, quirks, loose) (answers[(pattern)-patterns][loose] >> (quirks)&1)

// The first word of the arguments tells the automaton's definition from the call of it.
#define matches(...) MATCHES_##__VA_ARGS__)
#define MATCHES_const shipped_matches(const
#define MATCHES_path any_answer(path

#include "proto/path.h"

struct reading;
static bool any_answer(const struct path *path, const struct pattern *pattern,
                       struct reading reading);

#include "proto/path.c"

static struct pattern patterns[MOST_PATTERNS];
static uint64_t answers[MOST_PATTERNS][2];

static bool any_answer(const struct path *path, const struct pattern *pattern,
                       struct reading reading)
{
    return ANSWER(pattern, reading.quirks, reading.loose);
}

void prove_path_rules(void)
{
    struct path path = {.ambiguous = nondet_bool(), .quirks = any_up_to(READINGS - 1)};
    size_t count = any_up_to(MOST_PATTERNS);
    bool every = !path.ambiguous, some = path.ambiguous;

    __CPROVER_havoc_object(answers);
    for (unsigned quirks = 0; quirks < READINGS; quirks++) {
        bool exactly = false;

        for (size_t i = 0; i < MOST_PATTERNS; i++) {
            exactly |= i < count && ANSWER(&patterns[i], quirks & path.quirks, false);
            some |= i < count && ANSWER(&patterns[i], quirks & path.quirks, true);
        }
        every &= exactly;
    }
    CLAIM(path_surely_matches(&path, patterns, count) == every,
          "an allow matches if every reading does");
    CLAIM(path_may_match(&path, patterns, count) == some, "a deny matches if any reading does");

    COVER(every && path.quirks == READINGS - 1 && !ANSWER(&patterns[0], 0, false));
    COVER(some && !every && !path.ambiguous);
    COVER(!some && count == MOST_PATTERNS);
}
