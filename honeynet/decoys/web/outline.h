// SPDX-License-Identifier: BSD-3-Clause
// What a host's made-up site consists of: its kind, its look, and the titles and paths of its
// pages.
#pragma once

#include "honeynet/decoys/web/prose.h"

enum {
    SECTIONS = 3,
    TITLES = 5,
    FEWEST_ARTICLES = 3,
};

struct site_kind {
    const char *words; // in a host's first label
    const char *name, *motto;
    const char *sections[SECTIONS];
    const char *titles[TITLES];
    const char *byline; // before the date
};

struct outline {
    struct call *call;
    struct prose prose;
    const struct site_kind *kind;
    const char *name, *style, *script, *icon, *frame, *font;
    unsigned hue;
};

struct article {
    struct prose prose;
    const char *topic, *title, *path, *date;
};

struct outline outline_of(struct call *call);

// Its path, with both slashes.
const char *outline_section(const struct outline *site, size_t section);

// False past the section's last.
bool outline_article(const struct outline *site, size_t section, size_t number,
                     struct article *out);
