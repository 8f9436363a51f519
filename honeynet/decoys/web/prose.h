// SPDX-License-Identifier: BSD-3-Clause
// The words of made-up web sites and APIs. All of it is plain ASCII that needs no escape.
#pragma once

#include "honeynet/core/call.h"

enum {
    PROSE_NOUNS = 12
};

// What one site is about, and a stream of choices. Copy it and call prose_turn_to() for each page.
struct prose {
    struct call *call;
    const char *brand;
    const char *const *nouns; // PROSE_NOUNS of them, each with a plural in s
    time_t began;
    uint64_t state;
};

// The same for a sandbox's seed and the request's host.
struct prose prose_begin(struct call *call);
// Makes the choices that follow depend on this label too.
struct prose prose_turn_to(struct prose prose, const char *label, size_t number);

size_t prose_below(struct prose *prose, size_t count);
#define PROSE_PICK(prose, choices) (choices)[prose_below(prose, COUNT_OF(choices))]

// Fills in our own text: @n is a noun, @a an adjective, @f a first name, @l a last name, @c a city,
// @d a number, @b the brand, and @t the topic. A capital letter after the @ gives a capital.
const char *prose_fill(struct prose *prose, const char *text, const char *topic);

const char *prose_paragraph(struct prose *prose, const char *topic);
const char *prose_date(struct prose *prose, const char *format);
// In lower case, with a hyphen or another `joint` between the words.
const char *prose_slug(struct call *call, const char *text, char joint);
