// SPDX-License-Identifier: BSD-3-Clause
// Matches paths that a sandbox wrote. The gateway forwards a path unchanged and cannot know how the
// server will read it, so it tries each reading that servers are known to take.
#include "proto/path.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

enum {
    ESCAPED_SLASH = 256,
    STAR,
    TWO_STARS,
    MOST_STATES = LIMIT_RULE_PATH_BYTES + 1,
};

enum quirk {
    QUIRK_ESCAPED_SLASH = 1, // some servers take %2F as a separator
    QUIRK_PARAMETER = 2,     // some cut ;name=value off a segment
    QUIRK_EMPTY_SEGMENT = 4, // most merge //
    QUIRK_ENDING = 8,        // Windows ignores the dots and spaces that end a segment
    QUIRK_HOST = 16,         // a WHATWG parser takes the x of //x/a for a host
    QUIRK_EARLY_END = 32,    // behind a proxy that decodes them, %3F and %23 end the path
};

static int hex_pair(const char *text)
{
    char pair[3] = {text[0], '\0', '\0'};
    uint8_t byte;

    if (text[0])
        pair[1] = text[1];
    return hex_decode(&byte, 1, pair) ? byte : -1;
}

// Returns -1 for what cannot be judged.
static int next_symbol(const char **text)
{
    int symbol = (unsigned char)*(*text)++;

    if (symbol == '#')
        return -1;
    if (symbol == '%') {
        symbol = hex_pair(*text);
        if (symbol < 0)
            return -1;
        *text += 2;
        if (symbol == '/')
            return ESCAPED_SLASH;
    }
    return symbol < ' ' || symbol == 0x7f || symbol == '\\' ? -1 : symbol;
}

static bool is_separator(uint16_t symbol)
{
    return symbol == '/' || symbol == ESCAPED_SLASH;
}

static bool ends_segment(const uint16_t *rest, size_t left)
{
    return left == 0 || is_separator(rest[0]) || rest[0] == ';';
}

// Windows ignores the dots and spaces that end a name, and servlet containers the parameters.
static bool starts_dot_segment(const uint16_t *symbols, size_t size)
{
    size_t at = 0;

    while (at < size && (symbols[at] == '.' || (at > 0 && symbols[at] == ' ')))
        at++;
    return at > 0 && ends_segment(symbols + at, size - at);
}

static bool is_padding(uint16_t symbol)
{
    return symbol == '.' || symbol == ' ';
}

static bool is_hex(uint16_t symbol)
{
    return symbol < 128 && isxdigit(symbol);
}

// UTF-8 forms of two to six bytes that a lax decoder takes for an ASCII character, such as '.'.
static bool starts_overlong(uint16_t symbol, const uint16_t *rest, size_t left)
{
    if (symbol == 0xe0 || symbol == 0xf0 || symbol == 0xf8 || symbol == 0xfc)
        return left > 0 && (rest[0] == 0x80 || rest[0] == 0x81);
    return symbol == 0xc0 || symbol == 0xc1;
}

// False if the path is ambiguous.
static bool find_quirks(const uint16_t *symbols, size_t size, unsigned *quirks)
{
    *quirks = 0;
    for (size_t i = 0; i < size; i++) {
        const uint16_t *rest = symbols + i + 1;
        size_t left = size - i - 1;

        if (symbols[i] == '%' && left >= 2 && is_hex(rest[0]) && is_hex(rest[1]))
            return false;
        if (starts_overlong(symbols[i], rest, left))
            return false;
        if (symbols[i] == ';')
            *quirks |= QUIRK_PARAMETER;
        if (symbols[i] == ESCAPED_SLASH)
            *quirks |= QUIRK_ESCAPED_SLASH;
        if (is_padding(symbols[i]) && ends_segment(rest, left))
            *quirks |= QUIRK_ENDING;
        if (!is_separator(symbols[i]))
            continue;
        if (starts_dot_segment(rest, left))
            return false;
        if (left > 0 && (is_separator(rest[0]) || rest[0] == ';'))
            *quirks |= QUIRK_EMPTY_SEGMENT;
    }
    // With both, even the order of the two steps matters.
    return !((*quirks & QUIRK_PARAMETER) && (*quirks & QUIRK_ESCAPED_SLASH));
}

static bool contains(const uint16_t *symbols, size_t size, uint16_t symbol)
{
    for (size_t at = 0; at < size; at++)
        if (symbols[at] == symbol)
            return true;
    return false;
}

// The place of the first '?' or '#', or else `size`.
static size_t find_early_end(const uint16_t *symbols, size_t size)
{
    size_t at = 0;

    while (at < size && symbols[at] != '?' && symbols[at] != '#')
        at++;
    return at;
}

// The place of the slash behind the host of "//host/a", or else `size`.
static size_t skip_host(const uint16_t *symbols, size_t size)
{
    size_t at = 0;

    while (at < size && symbols[at] == '/')
        at++;
    while (at < size && symbols[at] != '/')
        at++;
    return at;
}

// A proxy that decodes %2F would move the start or the end of the host that a server behind it
// finds, as in "/%2Fhost/a" and "//host%2Fa".
static bool has_unclear_host(const struct path *path)
{
    if (path->size < 2 || !is_separator(path->symbols[1]))
        return false;
    return contains(path->symbols, skip_host(path->symbols, path->size), ESCAPED_SLASH);
}

void path_read(const char *target, struct path *out)
{
    const char *end = strchrnul(target, '?');
    bool has_plain_semicolon = false, has_escaped_semicolon = false;

    out->query = end + (*end == '?');
    out->size = 0;
    out->quirks = 0;
    out->ambiguous = true;
    // Python's http.server ends the target at these two bytes, as at a space.
    if (*target != '/' || (!*end && (end[-1] == '\x85' || end[-1] == '\xa0')))
        return;
    while (target < end) {
        bool is_escaped = *target == '%';
        int symbol = next_symbol(&target);

        if (symbol < 0 || out->size == LIMIT_JUDGED_PATH_BYTES)
            return;
        has_plain_semicolon |= symbol == ';' && !is_escaped;
        has_escaped_semicolon |= symbol == ';' && is_escaped;
        out->symbols[out->size++] = (uint16_t)symbol;
    }
    // A server may cut a parameter at the one and not at the other.
    if (has_plain_semicolon && has_escaped_semicolon)
        return;
    out->ambiguous = !find_quirks(out->symbols, out->size, &out->quirks) || has_unclear_host(out);

    size_t early_end = find_early_end(out->symbols, out->size);

    if (early_end < out->size) {
        unsigned early_quirks;

        out->ambiguous |= !find_quirks(out->symbols, early_end, &early_quirks);
        // A server may end the path at the one mark and not at the other.
        out->ambiguous |=
            contains(out->symbols, out->size, '?') && contains(out->symbols, out->size, '#');
        out->quirks |= early_quirks | QUIRK_EARLY_END;
    }
    if (out->size >= 2 && out->symbols[1] == '/')
        out->quirks |= QUIRK_HOST;
    // A segment that is all ending, as in "/%20/", is empty once that is ignored.
    if (out->quirks & QUIRK_ENDING)
        out->quirks |= QUIRK_EMPTY_SEGMENT;
}

bool path_may_hide_query(const struct path *path)
{
    return (path->quirks & QUIRK_EARLY_END) && contains(path->symbols, path->size, '?');
}

bool path_ends_in_digest(const struct path *path)
{
    size_t digits = 0, at = path->size;

    while (at > 0 && digits < 64 && (is_hex(path->symbols[at - 1]) || path->symbols[at - 1] == '/'))
        digits += path->symbols[--at] != '/';
    return !path->ambiguous && path->quirks == 0 && digits == 64 && path->symbols[at - 1] == '/';
}

const char *pattern_compile(const char *text, uint16_t *symbols, struct pattern *out)
{
    unsigned quirks;
    size_t size = 0;

    if (text[0] != '/' && strncmp(text, "**", 2) != 0)
        return "a path starts with '/'";
    if (strlen(text) > LIMIT_RULE_PATH_BYTES)
        return "it is too long";
    if (strchr(text, '?'))
        return "a query is not part of the path, and is never matched";
    if (strstr(text, "***"))
        return "'*' stays inside a segment, '**' crosses them, and '***' means nothing";

    while (*text) {
        int symbol;

        if (*text == '*') {
            symbol = text[1] == '*' ? TWO_STARS : STAR;
            text += symbol == TWO_STARS ? 2 : 1;
        } else if ((symbol = next_symbol(&text)) < 0) {
            return "it holds '#', a backslash, a control byte or a broken % escape";
        }
        symbols[size++] = (uint16_t)symbol;
    }
    if (!find_quirks(symbols, size, &quirks) ||
        (quirks & ~(unsigned)(QUIRK_ESCAPED_SLASH | QUIRK_ENDING)))
        return "servers differ on dot segments, '//', ';', double escapes and overlong UTF-8";
    REL_SET(out->symbols, symbols);
    out->size = size;
    return NULL;
}

static bool is_star(uint16_t symbol)
{
    return symbol == STAR || symbol == TWO_STARS;
}

bool pattern_crosses_segments(const struct pattern *pattern)
{
    for (size_t i = 0; i < pattern->size; i++)
        if (REL(pattern->symbols)[i] == TWO_STARS)
            return true;
    return false;
}

// The pattern as an automaton, so that no path makes it backtrack. State i is "before symbol i".
struct states {
    bool on[MOST_STATES];
};

// Adds the states that need no input: a star may match nothing, and "/**/" may be one slash.
static void spread(const struct pattern *pattern, struct states *states)
{
    const uint16_t *symbols = REL(pattern->symbols);

    for (size_t i = 0; i < pattern->size; i++) {
        if (!states->on[i])
            continue;
        if (is_star(symbols[i]))
            states->on[i + 1] = true;
        else if (i + 2 < pattern->size && symbols[i] == '/' && symbols[i + 1] == TWO_STARS &&
                 symbols[i + 2] == '/')
            states->on[i + 2] = true;
    }
}

static uint16_t folded(uint16_t symbol)
{
    return symbol >= 'A' && symbol <= 'Z' ? symbol + ('a' - 'A') : symbol;
}

struct reading {
    unsigned quirks; // those that this server has
    bool loose;      // ignoring case, and a final slash
};

// Returns whether any state is left.
static bool advance(const struct pattern *pattern, struct states *states, uint16_t symbol,
                    struct reading reading)
{
    bool slashes_alike = reading.loose || (reading.quirks & QUIRK_ESCAPED_SLASH);
    bool alive = false;

    states->on[pattern->size] = false;
    for (size_t i = pattern->size; i-- > 0;) {
        uint16_t wanted = REL(pattern->symbols)[i];

        if (!states->on[i])
            continue;
        if (wanted == TWO_STARS || (wanted == STAR && symbol != '/')) {
            alive = true;
            continue;
        }
        states->on[i] = false;
        if (wanted == symbol || (reading.loose && folded(wanted) == folded(symbol)) ||
            (slashes_alike && wanted == ESCAPED_SLASH && symbol == '/'))
            alive = states->on[i + 1] = true;
    }
    spread(pattern, states);
    return alive;
}

// A pattern that spells out %3F or %23 says that its server does not end a path there.
static size_t size_as_read(const struct path *path, const struct pattern *pattern, unsigned quirks)
{
    if (!(quirks & QUIRK_EARLY_END) ||
        find_early_end(REL(pattern->symbols), pattern->size) < pattern->size)
        return path->size;
    return find_early_end(path->symbols, path->size);
}

static bool matches(const struct path *path, const struct pattern *pattern, struct reading reading)
{
    struct states states = {.on[0] = true};
    bool in_parameter = false, matched_before_slash = false;
    uint16_t last = 0;
    size_t size = size_as_read(path, pattern, reading.quirks);
    size_t padding_end = 0,
           start = reading.quirks & QUIRK_HOST ? skip_host(path->symbols, size) : 0;
    // With nothing behind the host, the path is its first slash.
    size_t end = start == size ? 1 : size;

    spread(pattern, &states);
    for (size_t i = start == size ? 0 : start; i < end; i++) {
        uint16_t symbol = path->symbols[i];

        if (reading.loose && (reading.quirks & QUIRK_ENDING) && is_padding(symbol)) {
            while (padding_end <= i ||
                   (padding_end < size && is_padding(path->symbols[padding_end])))
                padding_end++;
            if (ends_segment(path->symbols + padding_end, size - padding_end))
                continue;
        }
        if (symbol == ESCAPED_SLASH && (reading.quirks & QUIRK_ESCAPED_SLASH))
            symbol = '/';
        if (reading.quirks & QUIRK_PARAMETER)
            in_parameter = symbol == ';' || (in_parameter && symbol != '/');
        if (in_parameter ||
            (symbol == '/' && last == '/' && (reading.quirks & QUIRK_EMPTY_SEGMENT)))
            continue;
        matched_before_slash = reading.loose && symbol == '/' && states.on[pattern->size];
        last = symbol;
        if (!advance(pattern, &states, symbol, reading) && !matched_before_slash)
            return false;
    }
    if (states.on[pattern->size] || matched_before_slash)
        return true;
    return reading.loose && last != '/' && advance(pattern, &states, '/', reading) &&
           states.on[pattern->size];
}

// Whether some reading gives this outcome.
static bool some_reading(const struct path *path, const struct pattern *patterns, size_t count,
                         bool loose, bool outcome)
{
    for (unsigned quirks = 0; quirks <= path->quirks; quirks++) {
        bool matched = false;

        if (quirks & ~path->quirks)
            continue;
        for (size_t i = 0; i < count && !matched; i++)
            matched = matches(path, &patterns[i], (struct reading){quirks, loose});
        if (matched == outcome)
            return true;
    }
    return false;
}

bool path_surely_matches(const struct path *path, const struct pattern *patterns, size_t count)
{
    return !path->ambiguous && !some_reading(path, patterns, count, false, false);
}

bool path_may_match(const struct path *path, const struct pattern *patterns, size_t count)
{
    return path->ambiguous || some_reading(path, patterns, count, true, true);
}

// Runs b's automaton over a's symbols, where a star of a's stands for any input that it allows.
bool patterns_overlap(const struct pattern *a, const struct pattern *b)
{
    struct states states = {.on[0] = true};

    spread(b, &states);
    for (size_t i = 0; i < a->size; i++) {
        uint16_t symbol = REL(a->symbols)[i];

        // "/**/" may be one slash: leave the first one to the stars.
        if (symbol == '/' && i + 2 < a->size && REL(a->symbols)[i + 1] == TWO_STARS &&
            REL(a->symbols)[i + 2] == '/')
            continue;
        if (!is_star(symbol)) {
            if (!advance(b, &states, symbol, (struct reading){0}))
                return false;
            continue;
        }
        for (size_t j = 0; j < b->size; j++)
            if (states.on[j] && (symbol == TWO_STARS || REL(b->symbols)[j] != '/'))
                states.on[j + 1] = true;
        spread(b, &states);
    }
    return states.on[b->size];
}
