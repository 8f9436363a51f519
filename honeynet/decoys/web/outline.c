// SPDX-License-Identifier: BSD-3-Clause
// Derives a site's outline from a sandbox's seed and the host that it named.
#include "honeynet/decoys/web/outline.h"

// A host with none of the words is of one of the first two kinds.
static const struct site_kind kinds[] = {
    {"",
     "@B",
     "@A @ns and @ns, from a small team in @C.",
     {"Services", "Customers", "Updates"},
     {"@A @ts", "@Ts for growing teams", "How @C chose its @ts", "Managed @ts",
      "A closer look at our @ts"},
     "Updated"},
    {"blog blogs dev engineering medium",
     "The @B Blog",
     "Notes on @ns, @ns and whatever else we are working on.",
     {"Posts", "Guides", "Archive"},
     {"What @d @ts taught us", "In praise of the @a @t", "Choosing a @t", "A year of @ts",
      "Why we rebuilt our @t"},
     "By @F @L,"},
    {"news press daily times",
     "@B News",
     "The latest on @ns and @ns from @C and beyond.",
     {"Business", "Local", "Analysis"},
     {"@T prices rise in @C", "@C backs plan for @a @ts", "@D firms join @t trial",
      "Questions remain over @ts", "New rules for @ts"},
     "@F @L reports from @C,"},
    {"shop store buy market",
     "@B Store",
     "@A @ns and @ns, sent from @C within two days.",
     {"Products", "Offers", "Collections"},
     {"@A @t", "The @C @t", "@T set of @d", "@L @t", "Everyday @t"},
     "EUR @d.90, in stock since"},
    {"docs doc help support developer developers manual",
     "@B Documentation",
     "How to set up and look after your @ns and @ns.",
     {"Docs", "Tutorials", "Reference"},
     {"Setting up a @t", "@T settings", "Working with @a @ts", "Troubleshooting @ts",
      "Moving your @ts"},
     "Last reviewed"},
    {"wiki intranet confluence portal kb handbook",
     "@B Wiki",
     "How we work. Ask @F @L if you cannot edit a page.",
     {"Teams", "Runbooks", "Meetings"},
     {"@T checklist", "Who owns which @t", "@C @t review", "@T handover notes",
      "Draft plan for @ts"},
     "Last edited by @f.@l on"},
};

struct outline outline_of(struct call *call)
{
    static const char *const folders[] = {"/assets", "/static", "/dist", "/theme"};
    static const char *const bundles[] = {"main", "app", "site", "bundle"};
    static const char *const frames[] = {"container", "wrap", "page", "layout"};
    static const char *const fonts[] = {"system-ui, sans-serif", "Georgia, serif",
                                        "Helvetica, Arial, sans-serif"};
    struct outline site = {.call = call, .prose = prose_begin(call)};
    const char *label =
        call_format(call, "%.*s", (int)strcspn(call->host, ".-0123456789"), call->host);
    const char *folder = PROSE_PICK(&site.prose, folders),
               *bundle = PROSE_PICK(&site.prose, bundles);

    site.kind = &kinds[prose_below(&site.prose, 2)];
    for (size_t i = 0; *label && i < COUNT_OF(kinds); i++)
        if (text_among(label, kinds[i].words))
            site.kind = &kinds[i];
    site.name = prose_fill(&site.prose, site.kind->name, NULL);
    site.style =
        call_format(call, "%s/%s.%08zx.css", folder, bundle, prose_below(&site.prose, UINT32_MAX));
    site.script =
        call_format(call, "%s/%s.%08zx.js", folder, bundle, prose_below(&site.prose, UINT32_MAX));
    site.icon = call_format(call, "%s/logo.svg", folder);
    site.frame = PROSE_PICK(&site.prose, frames);
    site.font = PROSE_PICK(&site.prose, fonts);
    site.hue = (unsigned)prose_below(&site.prose, 360);
    return site;
}

const char *outline_section(const struct outline *site, size_t section)
{
    return call_format(site->call, "/%s/",
                       prose_slug(site->call, site->kind->sections[section], '-'));
}

// Each article of a section has its own topic, and so its own path.
bool outline_article(const struct outline *site, size_t section, size_t number, struct article *out)
{
    struct prose choices = prose_turn_to(site->prose, "section", section);

    if (number >= FEWEST_ARTICLES + prose_below(&choices, PROSE_NOUNS / 2))
        return false;
    out->topic = choices.nouns[(prose_below(&choices, PROSE_NOUNS) + number) % PROSE_NOUNS];
    out->prose = prose_turn_to(choices, "article", number);
    out->title = prose_fill(&out->prose, PROSE_PICK(&out->prose, site->kind->titles), out->topic);
    out->path = call_format(site->call, "%s%s", outline_section(site, section),
                            prose_slug(site->call, out->title, '-'));
    out->date = prose_date(&out->prose, "%d %B %Y");
    return true;
}
