// SPDX-License-Identifier: BSD-3-Clause
// Claim: the path matcher agrees with the plain reference of plain_path.h. It has three parts here,
// and a fourth in path_rules.c:
// - path_read() decodes a target as the reference does, finds the same ones ambiguous, and names
//   every quirk that can change how a server reads it;
// - pattern_compile() accepts the same patterns, and decodes them alike;
// - under any one reading, the automaton gives the reference's answer.
//
// Bounds: a target has up to MOST_BYTES bytes, of any value. A path has up to MOST_SYMBOLS symbols
// once decoded, and a pattern up to MOST_PATTERN. The last two also replace the gateway's limits,
// so that what happens at a limit is covered.
//
// Assumptions: the automaton is given a path that begins with a slash, and looks for a host only
// behind two. The first part shows both.
#include "proof.h"

#include "base/limit.h"

#ifndef MOST_BYTES
#define MOST_BYTES 1
#endif
#ifndef MOST_SYMBOLS
#define MOST_SYMBOLS 1
#endif
#ifndef MOST_PATTERN
#define MOST_PATTERN 1
#endif

#define LIMIT_JUDGED_PATH_BYTES MOST_SYMBOLS
#define LIMIT_RULE_PATH_BYTES MOST_PATTERN

#include "base/text.c"
#include "proto/path.c"

#include "c_library.h"
#include "plain_path.h"

enum {
    READINGS = 64
};

// Decodes text up to its end or a '?', and says whether that gave at most `room` symbols, with no
// '#' and no broken escape. In a pattern, stars are special.
static bool decode(const char *text, size_t most, bool is_pattern, size_t room, struct text *out)
{
    bool fine = true;
    size_t skip = 0;

    *out = (struct text){0};
    for (size_t i = 0; i < most && text[i] && text[i] != '?'; i++) {
        int symbol = (uint8_t)text[i];

        if (skip > 0) {
            skip--;
            continue;
        }
        if (symbol == '%') {
            int high = hex_value(text[i + 1]), low = i + 1 < most ? hex_value(text[i + 2]) : -1;

            fine &= high >= 0 && low >= 0;
            symbol = high * 16 + low == '/' ? ESCAPED_SLASH : high * 16 + low;
            skip = 2;
        } else if (symbol == '*' && is_pattern) {
            skip = text[i + 1] == '*';
            symbol = skip ? TWO_STARS : STAR;
        }
        fine &= text[i] != '#' && out->size < room;
        if (fine)
            out->at[out->size++] = symbol;
    }
    return fine;
}

// False if the path is ambiguous.
static bool plain_read(const char *target, struct text *out)
{
    bool ends_in_space = false, has_plain_semicolon = false, has_escaped_semicolon = false;

    for (size_t i = 0; i < MOST_BYTES && target[i] && target[i] != '?'; i++) {
        ends_in_space = target[i] == '\x85' || target[i] == '\xa0';
        has_plain_semicolon |= target[i] == ';';
        has_escaped_semicolon |=
            i >= 2 && target[i - 2] == '%' && target[i - 1] == '3' && hex_value(target[i]) == 0xb;
    }

    bool is_decoded = decode(target, MOST_BYTES, false, MOST_SYMBOLS, out);
    struct text early = ended_early(out);

    return is_decoded && target[0] == '/' && !(ends_in_space && !strchr(target, '?')) &&
           !(has_plain_semicolon && has_escaped_semicolon) && !has_escape_in_host(out) &&
           !(has_symbol(out, '?', MOST_SYMBOLS) && has_symbol(out, '#', MOST_SYMBOLS)) &&
           !is_ambiguous(out, MOST_SYMBOLS) && !is_ambiguous(&early, MOST_SYMBOLS);
}

static void any_symbols(struct text *text, size_t most, uint16_t highest)
{
    for (size_t i = 0; i < most; i++) {
        text->at[i] = nondet_u16();
        ASSUME(text->at[i] <= highest);
    }
    text->size = any_up_to(most);
}

// Any symbols in any order, which is more than pattern_compile() accepts.
static void any_pattern(struct text *plain, struct pattern *pattern)
{
    uint16_t *symbols = NEW_ARRAY(uint16_t, MOST_PATTERN);

    any_symbols(plain, MOST_PATTERN, TWO_STARS);
    for (size_t i = 0; i < MOST_PATTERN; i++)
        symbols[i] = plain->at[i];
    REL_SET(pattern->symbols, symbols);
    pattern->size = plain->size;
}

void prove_path_read(void)
{
    char target[MOST_BYTES + 1];
    struct path path;
    struct text plain;

    any_text(target, MOST_BYTES);
    path_read(target, &path);

    const char *mark = strchr(target, '?');

    CLAIM(path.ambiguous == !plain_read(target, &plain), "the same paths are ambiguous");
    CLAIM(mark ? path.query == mark + 1 : *path.query == '\0', "the query follows the first '?'");
    COVER(path.ambiguous && target[0] == '/');
    COVER(!path.ambiguous && mark && path.quirks == QUIRK_ESCAPED_SLASH);
    COVER(!path.ambiguous && path.size == MOST_SYMBOLS);
    if (path.ambiguous)
        return;

    size_t i = any_up_to(MOST_SYMBOLS - 1);
    unsigned quirks = any_up_to(READINGS - 1);
    struct text read = read_with(&plain, quirks), tried = read_with(&plain, quirks & path.quirks);

    CLAIM(path.size == plain.size && implies(i < path.size, path.symbols[i] == plain.at[i]),
          "a path is decoded alike");
    CLAIM(read.size == tried.size && read.at[i] == tried.at[i],
          "every reading is among those that are tried");
    CLAIM(implies(path.quirks & QUIRK_HOST, plain.at[1] == '/'), "only \"//\" begins a host");
    CLAIM(path.quirks < READINGS, "the reference knows every quirk");
}

void prove_path_pattern(void)
{
    char text[MOST_PATTERN + 2];
    uint16_t symbols[MOST_PATTERN];
    struct pattern pattern;
    struct text plain;

    any_text(text, MOST_PATTERN + 1);

    bool accepted = !pattern_compile(text, symbols, &pattern);
    bool fine = decode(text, MOST_PATTERN + 1, true, MOST_PATTERN, &plain) &&
                strlen(text) <= MOST_PATTERN && !strchr(text, '?') &&
                (text[0] == '/' || plain.at[0] == TWO_STARS) &&
                !is_ambiguous(&plain, MOST_PATTERN) && !has_symbol(&plain, ';', MOST_PATTERN);

    for (size_t i = 1; i < MOST_PATTERN; i++)
        fine &= !(is_slash(plain.at[i - 1]) && is_slash(plain.at[i])) &&
                !(plain.at[i - 1] >= STAR && plain.at[i] >= STAR);
    CLAIM(accepted == fine, "the same patterns are accepted");
    COVER(accepted && pattern.size == MOST_PATTERN);
    COVER(accepted && plain.at[1] == ESCAPED_SLASH);
    COVER(!accepted && text[0] == '/');
    if (!accepted)
        return;

    size_t i = any_up_to(MOST_PATTERN - 1);

    CLAIM(pattern.size == plain.size &&
              implies(i < plain.size, REL(pattern.symbols)[i] == plain.at[i]),
          "a pattern is decoded alike");
}

void prove_path_automaton(void)
{
    struct text plain_path = {0}, plain_pattern = {0};
    struct path path;
    struct pattern pattern;
    struct reading reading = {any_up_to(READINGS - 1), nondet_bool()};

    any_pattern(&plain_pattern, &pattern);
    any_symbols(&plain_path, MOST_SYMBOLS, ESCAPED_SLASH);
    plain_path.at[0] = '/';
    ASSUME(plain_path.size > 0);
    ASSUME(implies(reading.quirks & QUIRK_HOST, plain_path.size >= 2 && plain_path.at[1] == '/'));
    for (size_t i = 0; i < MOST_SYMBOLS; i++)
        path.symbols[i] = plain_path.at[i];
    path.size = plain_path.size;

    bool matched = matches(&path, &pattern, reading);

    CLAIM(matched == plain_matches(&plain_path, &plain_pattern, reading.quirks, reading.loose),
          "one reading matches exactly when the reference says so");

    COVER(matched && path.size == MOST_SYMBOLS && pattern.size == 2);
    COVER(matched && !reading.loose && path.size == 1 && plain_pattern.at[2] == '/' &&
          pattern.size == 3);
    COVER(!matched && reading.loose && pattern.size == MOST_PATTERN);
}
