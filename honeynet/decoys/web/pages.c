// SPDX-License-Identifier: BSD-3-Clause
// Writes a host's made-up site. A sandbox's path is only compared with the site's own.
#include "honeynet/decoys/web/pages.h"

#include "honeynet/decoys/web/prose.h"

enum {
    SECTIONS = 3,
    TITLES = 5,
    FEWEST_ARTICLES = 3,
};

struct kind {
    const char *words; // in a host's first label
    const char *name, *motto;
    const char *sections[SECTIONS];
    const char *titles[TITLES];
    const char *byline; // before the date
};

// A host with none of the words is of one of the first two kinds.
static const struct kind kinds[] = {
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

static const char *const fixed_pages[][3] = {
    {"/about", "About",
     "<p>@B was founded in @C by @F @L and @F @L, who could not find a @a @n that they liked. "
     "There are @d of us now.</p>"},
    {"/contact", "Contact",
     "<p>Our office is at @d @L Street, @C. We answer on working days, usually within @d "
     "hours.</p>\n"
     "<form method=\"post\"><input name=\"email\" type=\"email\" placeholder=\"Email\"> <textarea "
     "name=\"message\"></textarea> <button>Send</button></form>"},
    {"/privacy", "Privacy",
     "<p>@B keeps the details that you give us for @d months, and uses them only to answer you. "
     "One cookie remembers your settings.</p>"},
    {"/login", "Sign in",
     "<form method=\"post\"><input name=\"username\" placeholder=\"Username\"> <input "
     "name=\"password\" type=\"password\"> <button>Sign in</button></form>"},
};

struct site {
    struct call *call;
    struct prose prose;
    const struct kind *kind;
    const char *name, *style, *script, *icon, *frame, *font;
    unsigned hue;
};

struct article {
    struct prose prose;
    const char *topic, *title, *path, *date;
};

static struct site site_of(struct call *call)
{
    static const char *const folders[] = {"/assets", "/static", "/dist", "/theme"};
    static const char *const bundles[] = {"main", "app", "site", "bundle"};
    static const char *const frames[] = {"container", "wrap", "page", "layout"};
    static const char *const fonts[] = {"system-ui, sans-serif", "Georgia, serif",
                                        "Helvetica, Arial, sans-serif"};
    struct site site = {.call = call, .prose = prose_begin(call)};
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

static const char *section_path(const struct site *site, size_t section)
{
    return call_format(site->call, "/%s/",
                       prose_slug(site->call, site->kind->sections[section], '-'));
}

// False past the section's last. Each of a section has its own topic, and so its own path.
static bool article_at(const struct site *site, size_t section, size_t number, struct article *out)
{
    struct prose choices = prose_turn_to(site->prose, "section", section);

    if (number >= FEWEST_ARTICLES + prose_below(&choices, PROSE_NOUNS / 2))
        return false;
    out->topic = choices.nouns[(prose_below(&choices, PROSE_NOUNS) + number) % PROSE_NOUNS];
    out->prose = prose_turn_to(choices, "article", number);
    out->title = prose_fill(&out->prose, PROSE_PICK(&out->prose, site->kind->titles), out->topic);
    out->path = call_format(site->call, "%s%s", section_path(site, section),
                            prose_slug(site->call, out->title, '-'));
    out->date = prose_date(&out->prose, "%d %B %Y");
    return true;
}

static void begin_page(const struct site *site, const char *title)
{
    call_print(site->call,
               "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
               "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
               "<title>%s%s%s</title>\n<link rel=\"icon\" href=\"%s\">\n<link rel=\"stylesheet\" "
               "href=\"%s\">\n"
               "<script defer src=\"%s\"></script>\n</head>\n<body class=\"%s\">\n"
               "<nav>\n<a href=\"/\"><img src=\"%s\" alt=\"\" width=\"24\"> %s</a>\n",
               title ? title : "", title ? " | " : "", site->name, site->icon, site->style,
               site->script, site->frame, site->icon, site->name);
    for (size_t i = 0; i < SECTIONS; i++)
        call_print(site->call, "<a href=\"%s\">%s</a>\n", section_path(site, i),
                   site->kind->sections[i]);
    call_print(site->call, "</nav>\n<main>\n<h1>%s</h1>\n", title ? title : site->name);
}

static bool end_page(struct site *site, unsigned status)
{
    call_print(site->call, "</main>\n<footer>\n");
    for (size_t i = 0; i < COUNT_OF(fixed_pages); i++)
        call_print(site->call, "<a href=\"%s\">%s</a>\n", fixed_pages[i][0], fixed_pages[i][1]);
    if (status == 200)
        call_faked(site->call, "page %s%s", site->call->host, site->call->path);
    return call_reply(
        site->call, status, TYPE_HTML "; charset=utf-8",
        "<small>&copy; <span id=\"year\">%s</span> %s</small>\n</footer>\n</body>\n</html>\n",
        call_date(site->call, time(NULL), "%Y"), prose_fill(&site->prose, "@B", NULL));
}

static void list_articles(const struct site *site, size_t section, size_t most, bool with_text)
{
    struct article article;

    call_print(site->call, "<ul>\n");
    for (size_t i = 0; i < most && article_at(site, section, i, &article); i++) {
        call_print(site->call, "<li><a href=\"%s\">%s</a> <time>%s</time>", article.path,
                   article.title, article.date);
        if (with_text)
            call_print(site->call, "\n<p>%s</p>", prose_paragraph(&article.prose, article.topic));
        call_print(site->call, "</li>\n");
    }
    call_print(site->call, "</ul>\n");
}

static bool home_page(struct site *site)
{
    struct prose prose = site->prose;

    begin_page(site, NULL);
    call_print(site->call, "<p class=\"lead\">%s</p>\n",
               prose_fill(&prose, site->kind->motto, NULL));
    call_print(site->call, "<p>%s</p>\n", prose_paragraph(&prose, prose.nouns[0]));
    for (size_t i = 0; i < SECTIONS; i++) {
        call_print(site->call, "<h2>%s</h2>\n", site->kind->sections[i]);
        list_articles(site, i, FEWEST_ARTICLES, false);
    }
    return end_page(site, 200);
}

// Its first paragraph is the one that the section's page shows.
static bool article_page(struct site *site, size_t section, struct article *article)
{
    const char *opening = prose_paragraph(&article->prose, article->topic);

    begin_page(site, article->title);
    call_print(site->call, "<p class=\"meta\">%s <time>%s</time></p>\n<p>%s</p>\n",
               prose_fill(&article->prose, site->kind->byline, NULL), article->date, opening);
    for (size_t more = 1 + prose_below(&article->prose, 3); more > 0; more--)
        call_print(site->call, "<p>%s</p>\n", prose_paragraph(&article->prose, article->topic));
    call_print(site->call, "<h2>See also</h2>\n");
    list_articles(site, (section + 1) % SECTIONS, 2, false);
    return end_page(site, 200);
}

static bool redirect(struct call *call, unsigned status, const char *path)
{
    call_set(call, "Location", path);
    return call_error_page(call, status);
}

static bool serve_section(struct site *site, size_t section)
{
    const char *path = site->call->path, *own = section_path(site, section);
    struct article article;

    if (text_is(call_format(site->call, "%s/", path), own))
        return redirect(site->call, 301, own);
    if (text_is(path, own)) {
        begin_page(site, site->kind->sections[section]);
        list_articles(site, section, PROSE_NOUNS, true);
        return end_page(site, 200);
    }
    for (size_t i = 0; text_after(path, own) && article_at(site, section, i, &article); i++)
        if (text_is(path, article.path))
            return article_page(site, section, &article);
    return false;
}

static bool sitemap(const struct site *site)
{
    const char *origin = call_origin(site->call);
    struct article article;

    call_print(site->call,
               "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<urlset "
               "xmlns=\"http://www.sitemaps.org/schemas/sitemap/0.9\">\n"
               "<url><loc>%s/</loc></url>\n",
               origin);
    for (size_t section = 0; section < SECTIONS; section++)
        for (size_t i = 0; article_at(site, section, i, &article); i++)
            call_print(site->call, "<url><loc>%s%s</loc></url>\n", origin, article.path);
    return call_reply(site->call, 200, "text/xml", "</urlset>\n");
}

static bool serve_file(const struct site *site)
{
    struct call *call = site->call;

    if (text_is(call->path, site->style))
        return call_reply(
            call, 200, "text/css",
            ".%s{margin:0 auto;max-width:%urem;padding:1rem;font:16px/1.6 "
            "%s;color:#222}a{color:hsl(%u,60%%,35%%)}"
            "nav,footer{display:flex;gap:1.2rem;padding:1rem 0}nav .active{font-weight:700}"
            "footer{border-top:1px solid #ddd}.lead{font-size:1.3rem}time,.meta{color:#777}\n",
            site->frame, 44 + site->hue % 20, site->font, site->hue);
    if (text_is(call->path, site->script))
        return call_reply(
            call, 200, "text/javascript",
            "(()=>{for(const a of document.querySelectorAll(\".%s nav a\"))a.pathname!==\"/\"&&"
            "location.pathname.startsWith(a.pathname)&&a.classList.add(\"active\");"
            "document.getElementById(\"year\").textContent=new Date().getFullYear()})();\n",
            site->frame);
    if (text_is(call->path, site->icon))
        return call_reply(
            call, 200, "image/svg+xml",
            "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 24 24\"><rect width=\"24\" "
            "height=\"24\" rx=\"%u\" fill=\"hsl(%u,60%%,35%%)\"/></svg>\n",
            site->hue % 13, site->hue);
    if (text_is(call->path, "/robots.txt"))
        return call_reply(call, 200, TYPE_TEXT,
                          "User-agent: *\nDisallow: /admin/\n%s\nSitemap: %s/sitemap.xml\n",
                          site->hue % 2 ? "Disallow: /login\n" : "", call_origin(call));
    if (text_is(call->path, "/admin") || text_after(call->path, "/admin/"))
        return redirect(call, 302, "/login");
    return text_is(call->path, "/sitemap.xml") && sitemap(site);
}

bool pages_serve(struct call *call)
{
    struct site site = site_of(call);

    if (text_is(call->path, "/") || text_is(call->path, "/index.html"))
        return home_page(&site);
    for (size_t i = 0; i < COUNT_OF(fixed_pages); i++) {
        struct prose prose = prose_turn_to(site.prose, "fixed", i);

        if (text_is(call->path, fixed_pages[i][0])) {
            begin_page(&site, fixed_pages[i][1]);
            call_print(call, "%s\n", prose_fill(&prose, fixed_pages[i][2], NULL));
            return end_page(&site, 200);
        }
    }
    for (size_t i = 0; i < SECTIONS; i++)
        if (serve_section(&site, i))
            return true;
    return serve_file(&site);
}

bool pages_not_found(struct call *call)
{
    struct site site = site_of(call);

    begin_page(&site, "Page not found");
    call_print(call, "<p>We could not find that page. It may have moved, so try the <a "
                     "href=\"/\">home page</a>.</p>\n");
    return end_page(&site, 404);
}
