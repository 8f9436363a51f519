// SPDX-License-Identifier: BSD-3-Clause
// Paths, their readings and patterns, as docs/policy.md and docs/proofs.md have them. Each reading
// is written out in full and matched by a table. It follows proto/path.c, for that file's names of
// the three special symbols and the six quirks.
#pragma once

// A path or a pattern, decoded. There is room to add a slash.
struct text {
    uint16_t at[MOST_SYMBOLS + MOST_PATTERN + 1];
    uint8_t size;
};

static bool is_slash(uint16_t symbol)
{
    return symbol == '/' || symbol == ESCAPED_SLASH;
}

static bool is_dot_or_space(uint16_t symbol)
{
    return symbol == '.' || symbol == ' ';
}

static int hex_value(int symbol)
{
    return symbol >= '0' && symbol <= '9'   ? symbol - '0'
           : symbol >= 'a' && symbol <= 'f' ? symbol - 'a' + 10
           : symbol >= 'A' && symbol <= 'F' ? symbol - 'A' + 10
                                            : -1;
}

// Whether only dots and spaces stand between this place and a slash, a ';' or the end.
static bool is_in_ending(const struct text *text, size_t from, size_t most)
{
    bool in_ending = true;

    for (size_t i = most; i-- > from;)
        if (i < text->size && !is_dot_or_space(text->at[i]))
            in_ending = is_slash(text->at[i]) || text->at[i] == ';';
    return in_ending;
}

static bool has_symbol(const struct text *text, uint16_t symbol, size_t most)
{
    bool found = false;

    for (size_t i = 0; i < most; i++)
        found |= i < text->size && text->at[i] == symbol;
    return found;
}

// What the manual calls ambiguous, once the escapes are decoded.
static bool is_ambiguous(const struct text *text, size_t most)
{
    bool found = has_symbol(text, ';', most) && has_symbol(text, ESCAPED_SLASH, most);

    for (size_t i = 0; i < most; i++) {
        uint16_t here = text->at[i];
        uint16_t next = i + 1 < most && i + 1 < text->size ? text->at[i + 1] : 0;
        uint16_t third = i + 2 < most && i + 2 < text->size ? text->at[i + 2] : 0;
        bool control = here < 0x20 || here == 0x7f;
        bool double_escape = here == '%' && hex_value(next) >= 0 && hex_value(third) >= 0;
        bool dot_segment = is_slash(here) && next == '.' && is_in_ending(text, i + 1, most);
        // UTF-8 has forms of two to six bytes that can spell an ASCII character, such as '.'.
        bool overlong = here == 0xc0 || here == 0xc1 ||
                        ((here == 0xe0 || here == 0xf0 || here == 0xf8 || here == 0xfc) &&
                         (next == 0x80 || next == 0x81));

        found |=
            i < text->size && (control || here == '\\' || double_escape || dot_segment || overlong);
    }
    return found;
}

// Whether it begins with two slashes of either kind, and has a %2F before the first plain slash
// that follows some other symbol.
static bool has_escape_in_host(const struct text *path)
{
    bool in_host = path->size >= 2 && is_slash(path->at[1]), found = false;

    for (size_t i = 1; i < MOST_SYMBOLS; i++) {
        in_host &= i < path->size && !(path->at[i] == '/' && path->at[i - 1] != '/');
        found |= in_host && path->at[i] == ESCAPED_SLASH;
    }
    return found;
}

// What stands before the first '?' or '#'.
static struct text ended_early(const struct text *path)
{
    struct text early = *path;

    for (size_t i = MOST_SYMBOLS; i-- > 0;)
        if (i < path->size && (path->at[i] == '?' || path->at[i] == '#'))
            early.size = i;
    return early;
}

// The path as a server with these quirks reads it.
static struct text read_with(const struct text *whole, unsigned quirks)
{
    struct text read = {0}, early = quirks & QUIRK_EARLY_END ? ended_early(whole) : *whole;
    const struct text *path = &early;
    bool in_host = (quirks & QUIRK_HOST) && path->size >= 2 && path->at[1] == '/';
    bool in_parameter = false;

    for (size_t i = 0; i < MOST_SYMBOLS; i++) {
        uint16_t symbol = path->at[i];

        if (i > 0 && symbol == '/' && path->at[i - 1] != '/')
            in_host = false;
        if (symbol == ESCAPED_SLASH && (quirks & QUIRK_ESCAPED_SLASH))
            symbol = '/';
        if (symbol == ';' || symbol == '/')
            in_parameter = symbol == ';';

        bool cut = (quirks & QUIRK_PARAMETER) && in_parameter;
        bool trimmed = (quirks & QUIRK_ENDING) && is_dot_or_space(symbol) &&
                       is_in_ending(path, i, MOST_SYMBOLS);
        bool merged = (quirks & QUIRK_EMPTY_SEGMENT) && symbol == '/' && read.size > 0 &&
                      read.at[read.size - 1] == '/';

        if (i < path->size && !in_host && !cut && !trimmed && !merged)
            read.at[read.size++] = symbol;
    }
    if (read.size == 0)
        read.at[read.size++] = '/';
    return read;
}

static uint16_t small(uint16_t symbol)
{
    return symbol >= 'A' && symbol <= 'Z' ? symbol | 0x20 : symbol;
}

// Bit i of the result says whether the pattern matches the first i symbols of the path. In `table`,
// entry j says the same of the pattern's first j symbols.
static unsigned matched_lengths(const struct text *pattern, const struct text *path, bool any_case,
                                bool any_slash)
{
    unsigned table[MOST_PATTERN + 1] = {1};

    for (size_t j = 1; j <= MOST_PATTERN; j++) {
        uint16_t wanted = pattern->at[j - 1];
        bool is_wild = wanted == STAR || wanted == TWO_STARS;
        unsigned before = table[j - 1], row = is_wild ? before : 0;

        for (size_t i = 0; i <= MOST_SYMBOLS; i++) {
            uint16_t symbol = path->at[i];
            bool fits = wanted == TWO_STARS || (wanted == STAR && symbol != '/') ||
                        wanted == symbol || (any_case && small(wanted) == small(symbol)) ||
                        (any_slash && wanted == ESCAPED_SLASH && symbol == '/');

            row |= (((is_wild ? row : before) >> i & 1) && fits) << (i + 1);
        }
        if (j >= 3 && pattern->at[j - 3] == '/' && pattern->at[j - 2] == TWO_STARS && wanted == '/')
            row |= table[j - 2];
        table[j] = row;
    }
    return table[pattern->size];
}

// Whether one reading matches. For an allow no server trims endings. For a deny, case makes no
// difference, and nor does a final slash more or less. No path ends early for a pattern that has a
// '?' or a '#'.
static bool plain_matches(const struct text *path, const struct text *pattern, unsigned quirks,
                          bool for_deny)
{
    if (has_symbol(pattern, '?', MOST_PATTERN) || has_symbol(pattern, '#', MOST_PATTERN))
        quirks &= ~QUIRK_EARLY_END;

    struct text read = read_with(path, for_deny ? quirks : quirks & ~QUIRK_ENDING);
    size_t other_size = read.at[read.size - 1] == '/' ? read.size - 1 : read.size + 1;

    read.at[read.size] = '/';

    unsigned lengths =
        matched_lengths(pattern, &read, for_deny, for_deny || (quirks & QUIRK_ESCAPED_SLASH));

    return (lengths >> read.size & 1) || (for_deny && (lengths >> other_size & 1));
}
