// SPDX-License-Identifier: BSD-3-Clause
// Writes a host's made-up site. A sandbox's path is only compared with the site's own.
#include "honeynet/decoys/web/pages.h"

#include "honeynet/decoys/web/outline.h"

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

static void begin_page(const struct outline *site, const char *title)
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
        call_print(site->call, "<a href=\"%s\">%s</a>\n", outline_section(site, i),
                   site->kind->sections[i]);
    call_print(site->call, "</nav>\n<main>\n<h1>%s</h1>\n", title ? title : site->name);
}

static bool end_page(struct outline *site, unsigned status)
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

static void list_articles(const struct outline *site, size_t section, size_t most, bool with_text)
{
    struct article article;

    call_print(site->call, "<ul>\n");
    for (size_t i = 0; i < most && outline_article(site, section, i, &article); i++) {
        call_print(site->call, "<li><a href=\"%s\">%s</a> <time>%s</time>", article.path,
                   article.title, article.date);
        if (with_text)
            call_print(site->call, "\n<p>%s</p>", prose_paragraph(&article.prose, article.topic));
        call_print(site->call, "</li>\n");
    }
    call_print(site->call, "</ul>\n");
}

static bool home_page(struct outline *site)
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
static bool article_page(struct outline *site, size_t section, struct article *article)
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

static bool serve_section(struct outline *site, size_t section)
{
    const char *path = site->call->path, *own = outline_section(site, section);
    struct article article;

    if (text_is(call_format(site->call, "%s/", path), own))
        return redirect(site->call, 301, own);
    if (text_is(path, own)) {
        begin_page(site, site->kind->sections[section]);
        list_articles(site, section, PROSE_NOUNS, true);
        return end_page(site, 200);
    }
    for (size_t i = 0; text_after(path, own) && outline_article(site, section, i, &article); i++)
        if (text_is(path, article.path))
            return article_page(site, section, &article);
    return false;
}

static bool sitemap(const struct outline *site)
{
    const char *origin = call_origin(site->call);
    struct article article;

    call_print(site->call,
               "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<urlset "
               "xmlns=\"http://www.sitemaps.org/schemas/sitemap/0.9\">\n"
               "<url><loc>%s/</loc></url>\n",
               origin);
    for (size_t section = 0; section < SECTIONS; section++)
        for (size_t i = 0; outline_article(site, section, i, &article); i++)
            call_print(site->call, "<url><loc>%s%s</loc></url>\n", origin, article.path);
    return call_reply(site->call, 200, "text/xml", "</urlset>\n");
}

static bool serve_file(const struct outline *site)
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
    struct outline site = outline_of(call);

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
    struct outline site = outline_of(call);

    begin_page(&site, "Page not found");
    call_print(call, "<p>We could not find that page. It may have moved, so try the <a "
                     "href=\"/\">home page</a>.</p>\n");
    return end_page(&site, 404);
}
