// SPDX-License-Identifier: BSD-3-Clause
// Finds the package in a path that a sandbox wrote. Mirrors put any prefix before the part that an
// ecosystem defines, so a path is read from its end. docs/packages.md lists the shapes.
#include "policy/packages/url.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"
#include "policy/packages/archive.h"

#define HEX_DIGITS DIGITS "abcdefABCDEF"

enum {
    SHORTEST_HASH = 32, // in digits
    CARGO_HASH = 64
};

void segments_read(const struct path *path, struct segments *out)
{
    char *rest = NULL;

    // The one symbol that is no byte is an escaped slash, which npm puts after a scope.
    for (size_t i = 0; i < path->size; i++)
        out->text[i] = (char)(path->symbols[i] > UINT8_MAX ? '/' : path->symbols[i]);
    out->text[path->size] = '\0';
    out->count = 0;

    const char *segment = strtok_r(out->text, "/", &rest);

    for (; segment && out->count < COUNT_OF(out->at); segment = strtok_r(NULL, "/", &rest))
        out->at[out->count++] = segment;
    out->is_cut = segment != NULL;
}

// The last segment is number 1. "" if the path is not that long.
static const char *from_end(const struct segments *path, size_t number)
{
    return number <= path->count ? path->at[path->count - number] : "";
}

static bool is(const char *text, const char *word)
{
    return strcmp(text, word) == 0;
}

static bool join(const struct segments *path, size_t first, size_t end, char out[PACKAGE_TEXT_SIZE])
{
    size_t size = 0;

    for (size_t i = first; i < end && size < PACKAGE_TEXT_SIZE; i++)
        size += (size_t)snprintf(out + size, PACKAGE_TEXT_SIZE - size, "%s%s", i > first ? "/" : "",
                                 path->at[i]);
    return size > 0 && size < PACKAGE_TEXT_SIZE;
}

static bool set_name(struct package *out, const char *spelling)
{
    return text_copy(out->spelling, sizeof(out->spelling), spelling) &&
           package_normalize(out->ecosystem, spelling, false, out->name);
}

static bool set_version(struct package *out, const char *version)
{
    if (!package_text_is_plain(version))
        return false;
    out->part = PACKAGE_FILE;
    text_copy(out->version, sizeof(out->version), version);
    text_copy(out->file, sizeof(out->file), version);
    return true;
}

static bool set_changing_version(struct package *out, const char *version)
{
    bool is_set = set_version(out, version);

    *out->file = '\0';
    return is_set;
}

static bool is_index_at(struct package *out, size_t segments, int prefix)
{
    out->part = PACKAGE_INDEX;
    out->prefix_segments = segments;
    return prefix == PREFIX_UNKNOWN || prefix == (int)segments;
}

// ---- Archives ----

static bool read_archive(const char *file, struct package *out)
{
    char name[PACKAGE_TEXT_SIZE];
    const char *version = archive_split(file, name);

    out->is_named_by_file = version != NULL;
    return version && set_name(out, name) && set_version(out, version);
}

bool segments_may_end_early(const struct segments *path)
{
    char file[PACKAGE_TEXT_SIZE], name[PACKAGE_TEXT_SIZE];

    for (size_t i = 0; i < path->count; i++) {
        const char *segment = path->at[i];

        if (strpbrk(segment, ";?#") || text_ends(segment, "."))
            return true;
        snprintf(file, sizeof(file), "%.*s", (int)package_plain_size(segment), segment);
        if (i + 1 < path->count &&
            (archive_split(file, name) || archive_split(segment, name) || text_ends(segment, "!")))
            return true;
    }
    return false;
}

static bool read_hashes(const struct segments *path, struct package *out)
{
    size_t used = 0;

    for (size_t i = 0; i < path->count; i++) {
        for (const char *at = path->at[i]; (at = strpbrk(at, HEX_DIGITS));) {
            size_t size = strspn(at, HEX_DIGITS);

            if (out->ecosystem == ECOSYSTEM_CARGO ? size == CARGO_HASH : size >= SHORTEST_HASH) {
                if (used + PACKAGE_HASH_DIGITS >= sizeof(out->hashes))
                    return false;
                memcpy(out->hashes + used, at, PACKAGE_HASH_DIGITS);
                used += PACKAGE_HASH_DIGITS;
            }
            at += size;
        }
    }
    return true;
}

// The mirror's prefix ends at the first of these folders, where it has one.
static size_t count_before(const struct segments *path, const char *folder, const char *other)
{
    for (size_t i = 0; i < path->count; i++)
        if (is(path->at[i], folder) || is(path->at[i], other))
            return i;
    return 0;
}

// ---- pip (PEP 503, PEP 658) ----

static bool read_pip(const struct segments *path, int prefix, struct package *out)
{
    const char *folder = from_end(path, 2);
    char file[PACKAGE_TEXT_SIZE];

    if (!text_copy(file, sizeof(file), from_end(path, 1)) || !package_text_is_plain(file))
        return false;
    // Poetry asks for a release's page, which also tells of the flaws that later ones have mended.
    if (is(file, "json") && is(from_end(path, 4), "pypi") && isdigit((unsigned char)*folder))
        return set_name(out, from_end(path, 3)) && set_changing_version(out, folder);
    // This is npm's NAME/-/FILE, and some of its mirrors go by the folder alone.
    if (has_extension(file, ".tgz") && is(from_end(path, *folder == '@' ? 3 : 2), "-"))
        return false;
    // Go's v0.0.0-20220715151400-c0bba94af5f8.zip would be a release of the project v0.0.0.
    if (is(folder, "@v") && *file == 'v' && starts_version(file + 1))
        return false;
    cut_suffix(file, ".metadata");
    if (read_archive(file, out)) {
        text_copy(out->file, sizeof(out->file), file);
        out->prefix_segments = count_before(path, "packages", "+f");
        return !has_extension(file, ".crate");
    }
    // An archive with a malformed name is no project's index either.
    return !out->is_named_by_file &&
           (prefix != PREFIX_UNKNOWN || is(folder, "simple") || is(folder, "+simple")) &&
           set_name(out, from_end(path, 1)) && is_index_at(out, path->count - 1, prefix);
}

// ---- npm ----

// Reads the name, of one segment or two, that ends before segment `end`.
static bool read_npm_name(const struct segments *path, size_t end, struct package *out)
{
    char name[PACKAGE_TEXT_SIZE];

    if (end == 0)
        return false;
    out->prefix_segments = end - (end >= 2 && path->at[end - 2][0] == '@' ? 2 : 1);
    return join(path, out->prefix_segments, end, name) && set_name(out, name);
}

// NAME/-/BASE-VERSION.tgz, where some mirrors repeat the scope after the hyphen.
static bool read_npm_tarball(const struct segments *path, size_t hyphen, struct package *out)
{
    char file[PACKAGE_TEXT_SIZE];
    size_t size = strlen(path->at[hyphen - 1]), after = path->count - hyphen - 1;

    if (after != 1 && !(after == 2 && hyphen >= 2 && is(path->at[hyphen - 2], from_end(path, 2))))
        return false;
    return read_npm_name(path, hyphen, out) && text_copy(file, sizeof(file), from_end(path, 1)) &&
           cut_suffix(file, ".tgz") && strncmp(file, path->at[hyphen - 1], size) == 0 &&
           file[size] == '-' && starts_version(file + size + 1) &&
           set_version(out, file + size + 1);
}

// A tarball in a folder of the mirror's choice, whose scope is then one of the folders.
static bool read_npm_archive(const struct segments *path, struct package *out)
{
    char name[2 * PACKAGE_TEXT_SIZE];

    if (!has_extension(from_end(path, 1), ".tgz") || !read_archive(from_end(path, 1), out))
        return false;
    for (size_t number = 2; number <= path->count; number++) {
        if (from_end(path, number)[0] == '@')
            return snprintf(name, sizeof(name), "%s/%s", from_end(path, number), out->name) > 0 &&
                   set_name(out, name);
    }
    out->may_lack_scope = true;
    return true;
}

static bool read_npm(const struct segments *path, int prefix, struct package *out)
{
    const char *last = from_end(path, 1);
    char scratch[PACKAGE_TEXT_SIZE];

    for (size_t i = prefix > 0 ? (size_t)prefix : 0; i < path->count; i++)
        if (is(path->at[i], "-"))
            return i > 0 && read_npm_tarball(path, i, out);
    if (archive_split(last, scratch))
        return read_npm_archive(path, out);
    if (is(from_end(path, 5), "download") && starts_version(from_end(path, 2)))
        return read_npm_name(path, path->count - 2, out) && set_version(out, from_end(path, 2));
    // The document of one version. Any tag but `latest` looks like a name below a prefix.
    if ((starts_version(last) || is(last, "latest")) && from_end(path, 2)[0] != '@' &&
        read_npm_name(path, path->count - 1, out) && is_index_at(out, out->prefix_segments, prefix))
        return is(last, "latest") ? set_changing_version(out, last) : set_version(out, last);
    out->is_guess = prefix == PREFIX_UNKNOWN;
    return read_npm_name(path, path->count, out) && is_index_at(out, out->prefix_segments, prefix);
}

// ---- Cargo ----

static char *cargo_index_path(const char *name)
{
    size_t size = strlen(name);
    char *path = size <= 2   ? must_format("%zu/%s", size, name)
                 : size == 3 ? must_format("3/%c/%s", name[0], name)
                             : must_format("%.2s/%.2s/%s", name, name + 2, name);

    for (char *at = path; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return path;
}

static bool read_cargo_index(const struct segments *path, int prefix, struct package *out)
{
    size_t count = strlen(from_end(path, 1)) <= 2 ? 2 : 3;
    char given[PACKAGE_TEXT_SIZE];

    if (path->count < count || !set_name(out, from_end(path, 1)) ||
        !join(path, path->count - count, path->count, given))
        return false;

    char *expected = cargo_index_path(out->spelling);
    bool fits = strcasecmp(given, expected) == 0;

    free(expected);
    return fits && is_index_at(out, path->count - count, prefix);
}

static bool read_cargo(const struct segments *path, int prefix, struct package *out)
{
    const char *last = from_end(path, 1);
    char version[PACKAGE_TEXT_SIZE];
    uint8_t checksum[32];

    if (is(last, "config.json")) {
        bool fits = is_index_at(out, path->count - 1, prefix);

        out->part = PACKAGE_SERVICE;
        return fits;
    }
    if (read_cargo_index(path, prefix, out))
        return true;
    out->prefix_segments = count_before(path, "v1", "crates");
    if (out->prefix_segments > 0 && is(path->at[out->prefix_segments - 1], "api"))
        out->prefix_segments--;
    if (has_extension(last, ".crate") && !starts_version(last) && read_archive(last, out))
        return true;

    size_t number = is(last, "download") || hex_decode(checksum, sizeof(checksum), last) ? 2 : 1;

    if (!text_copy(version, sizeof(version), from_end(path, number)))
        return false;
    cut_suffix(version, ".crate");
    // Only npm has scopes, so @corp/lib/1.0.0 is no release of the crate `lib`.
    return starts_version(version) && *from_end(path, number + 2) != '@' &&
           set_name(out, from_end(path, number + 1)) && set_version(out, version);
}

// ---- Go ----

// A proxy's URL has "!" and a small letter for each capital.
static bool go_unescape(char *text)
{
    char *out = text;

    for (; *text; text++) {
        if (*text == '!' && !islower((unsigned char)text[1]))
            return false;
        *out++ = (char)(*text == '!' ? toupper((unsigned char)*++text) : *text);
    }
    *out = '\0';
    return true;
}

static bool read_go_module(const struct segments *path, int prefix, size_t end, struct package *out)
{
    size_t first = prefix > 0 ? (size_t)prefix : 0;
    char module[PACKAGE_TEXT_SIZE];

    while (prefix == PREFIX_UNKNOWN && first < end && !strchr(path->at[first], '.'))
        first++;
    out->prefix_segments = first;
    return prefix != PREFIX_ELSEWHERE && join(path, first, end, module) && go_unescape(module) &&
           set_name(out, module);
}

// The checksum database, on its own host or behind a proxy at sumdb/NAME/.
static bool read_go_checksums(const struct segments *path, struct package *out)
{
    size_t at = count_before(path, "sumdb", "sumdb");
    char text[PACKAGE_TEXT_SIZE];

    at = is(path->at[at], "sumdb") ? at + 2 : 0;
    if (at >= path->count)
        return false;
    // A proxy that ignores the rest of a path would answer for the module beside these words.
    for (size_t i = 0; i < at; i++)
        if (strcasecmp(path->at[i], "@v") == 0 || strcasecmp(path->at[i], "@latest") == 0 ||
            strcasecmp(path->at[i], "lookup") == 0)
            return false;

    bool has_rest = join(path, at + 1, path->count, text);

    out->part = PACKAGE_SERVICE;
    if (is(path->at[at], "latest") || (at > 0 && is(path->at[at], "supported")))
        return at + 1 == path->count;
    // A tile's path begins with its height, where npm's package `tile` would have a version.
    if (is(path->at[at], "tile"))
        return has_rest && text[strspn(text, DIGITS)] == '/' &&
               !text[strspn(text, DIGITS "/.xpdat")];

    char *mark = has_rest && go_unescape(text) ? strchr(text, '@') : NULL;

    if (!is(path->at[at], "lookup") || !mark)
        return false;
    *mark = '\0';
    return set_name(out, text) && set_version(out, mark + 1);
}

static bool read_go(const struct segments *path, int prefix, struct package *out)
{
    char file[PACKAGE_TEXT_SIZE];

    out->part = PACKAGE_INDEX;
    if (is(from_end(path, 1), "@latest"))
        return read_go_module(path, prefix, path->count - 1, out);
    if (!is(from_end(path, 2), "@v"))
        return read_go_checksums(path, out);
    if (!text_copy(file, sizeof(file), from_end(path, 1)) ||
        !read_go_module(path, prefix, path->count - 2, out))
        return false;
    if (is(file, "list"))
        return true;
    return (cut_suffix(file, ".info") || cut_suffix(file, ".mod") || cut_suffix(file, ".zip")) &&
           go_unescape(file) && set_version(out, file);
}

// ---- All of them ----

bool package_url_read(enum ecosystem ecosystem, const struct segments *path, int prefix,
                      struct package *out)
{
    static bool (*const readers[ECOSYSTEM_COUNT])(const struct segments *, int,
                                                  struct package *) = {
        [ECOSYSTEM_GO] = read_go,
        [ECOSYSTEM_PIP] = read_pip,
        [ECOSYSTEM_CARGO] = read_cargo,
        [ECOSYSTEM_NPM] = read_npm,
    };

    *out = (struct package){.ecosystem = ecosystem};
    return path->count > 0 && !path->is_cut && !segments_may_end_early(path) &&
           readers[ecosystem](path, prefix, out) && read_hashes(path, out);
}

bool package_url_mention(enum ecosystem ecosystem, const struct segments *path, size_t first,
                         struct package *out)
{
    char text[PACKAGE_TEXT_SIZE], name[PACKAGE_TEXT_SIZE];
    size_t end = first + 1;

    *out = (struct package){.ecosystem = ecosystem};
    if (ecosystem == ECOSYSTEM_NPM && first > 0 && path->at[first - 1][0] == '@')
        first--;
    while (ecosystem == ECOSYSTEM_GO && end < path->count && path->at[end][0] != '@')
        end++;
    if (!join(path, first, end, text))
        return false;

    char *mark = text + 1 + strcspn(text + 1, ";?# @");
    const char *version = *mark == '@' ? mark + 1 : end < path->count ? path->at[end] : "";

    *mark = '\0';
    if (ecosystem == ECOSYSTEM_GO)
        return go_unescape(text) && set_name(out, text);
    // A file counts as its package's even where its version is malformed.
    if (read_archive(text, out) || (archive_split(text, name) && set_name(out, name)))
        return true;
    if (starts_version(version) && package_text_is_plain(version))
        text_copy(out->version, sizeof(out->version), version);
    return set_name(out, text);
}

char *package_index_path(const struct package *package)
{
    const char *slash = strchr(package->name, '/');

    INVARIANT(package->ecosystem != ECOSYSTEM_GO);
    if (package->ecosystem == ECOSYSTEM_CARGO)
        return cargo_index_path(package->spelling);
    if (slash)
        return must_format("%.*s%%2f%s", (int)(slash - package->name), package->name, slash + 1);
    return must_format(package->ecosystem == ECOSYSTEM_PIP ? "%s/" : "%s", package->name);
}
