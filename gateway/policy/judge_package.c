// SPDX-License-Identifier: BSD-3-Clause
// Judges the path of a sandbox's request to a package mirror. As with path patterns, the usual
// reading must be permitted, and no reading that some mirror might take may be denied.
#include "policy/judge_package.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "policy/packages/archive.h"
#include "policy/packages/deny.h"

// The number of the path's segments that the index's own path takes up, or PREFIX_ELSEWHERE.
static int match_index(const struct package_index *index, const struct destination *to,
                       const struct segments *path)
{
    const char *name = REL_OR_NULL(index->name);
    struct segments own;
    struct path decoded;

    if (to->name ? !name || strcmp(name, to->name) != 0
                 : name || !addr_equal(&index->addr, &to->addr))
        return PREFIX_ELSEWHERE;
    path_read(REL(index->path), &decoded);
    segments_read(&decoded, &own);
    for (size_t i = 0; i < own.count; i++)
        if (i == path->count || strcmp(own.at[i], path->at[i]) != 0)
            return PREFIX_ELSEWHERE;
    return (int)own.count;
}

static int find_prefix(const struct package_indexes *indexes, const struct destination *to,
                       const struct segments *path)
{
    int longest = indexes->count > 0 ? PREFIX_ELSEWHERE : PREFIX_UNKNOWN;

    for (size_t i = 0; i < indexes->count; i++) {
        int prefix = match_index(&REL(indexes->urls)[i], to, path);

        longest = prefix > longest ? prefix : longest;
    }
    return longest;
}

static bool is_folder_above(const char *pattern, const char *module)
{
    char folder[PACKAGE_TEXT_SIZE];

    text_copy(folder, sizeof(folder), pattern);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        if (fnmatch(folder, module, FNM_PATHNAME) == 0)
            return true;
    }
    return false;
}

// pip and npm look for their own updates. Go asks for each folder above a package, to learn which
// of them is its module.
static bool is_routine(const struct package_rules *rules, const struct package *package)
{
    const struct package_names *only = &rules->only[ECOSYSTEM_GO];

    if (package->ecosystem != ECOSYSTEM_GO)
        return package->part == PACKAGE_INDEX && package->ecosystem != ECOSYSTEM_CARGO &&
               strcmp(package->name, ecosystem_name(package->ecosystem)) == 0;
    for (size_t i = 0; i < only->count; i++)
        if (is_folder_above(REL(REL(only->patterns)[i]), package->name))
            return true;
    return false;
}

// lib-2.0-compat-1.0.tar.gz may be a release of lib-2.0-compat. Hardly any version has a second
// dotted number behind a hyphen, except in its local part, which no name can hold.
static bool may_be_unpermitted(const struct package_rules *rules, const struct package *package)
{
    char spelling[2 * PACKAGE_TEXT_SIZE], name[PACKAGE_TEXT_SIZE];
    const char *hyphen = NULL;

    for (const char *at = package->version; *at && *at != '+'; at++)
        if (*at == '-' && starts_version(number_after(at)))
            hyphen = at;
    if (!package->is_named_by_file || !hyphen)
        return false;
    snprintf(spelling, sizeof(spelling), "%s-%.*s", package->spelling,
             (int)(hyphen - package->version), package->version);
    return package_normalize(package->ecosystem, spelling, false, name) &&
           !package_is_permitted(rules, package->ecosystem, name);
}

static enum reason check_name(const struct package_rules *rules, const struct package *package)
{
    if (package->part == PACKAGE_SERVICE)
        return REASON_NONE;
    if (deny_covers(rules, package) || may_be_unpermitted(rules, package))
        return REASON_PACKAGE_DENIED;
    if (!package_is_permitted(rules, package->ecosystem, package->name))
        return is_routine(rules, package) ? REASON_ROUTINE_REQUEST : REASON_PACKAGE_DENIED;
    return rules->before && package->part == PACKAGE_FILE && !*package->file
               ? REASON_PACKAGE_UNDATED
               : REASON_NONE;
}

// The keys of signed URLs, in S3 and its likes, Google's and Azure's stores, and CloudFront.
static bool is_signing_key(const char *key)
{
    static const char *const patterns[] = {
        "x-amz-*",  "x-goog-*", "x-oss-*",    "*accesskeyid", "googleaccessid", "signature",
        "expires",  "policy",   "response-*", "key-pair-id",  "*token",         "sig",
        "s[eprtv]", "spr",      "sk[etsv]",   "sk[ot]id",     "rsc[cdelt]"};

    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], key, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

// Any other parameter might choose what is sent, or where the mirror redirects to.
static bool is_signature(const char *query)
{
    char key[PACKAGE_TEXT_SIZE];

    for (; *query; query += *query != '\0') {
        snprintf(key, sizeof(key), "%.*s", (int)strcspn(query, "=&;"), query);
        if (!package_text_is_plain(key) || !is_signing_key(key))
            return false;
        query += strcspn(query, "&;");
    }
    return true;
}

// Between the readings of two ecosystems, a denied one counts, and then one below its own index.
static bool is_likelier(const struct package_rules *rules, const int *prefixes,
                        const struct package *reading, const struct package *first)
{
    bool is_placed = prefixes[reading->ecosystem] >= 0;

    if (deny_covers(rules, first) || deny_covers(rules, reading))
        return !deny_covers(rules, first);
    if (is_placed != (prefixes[first->ecosystem] >= 0))
        return is_placed;
    // NAME/VERSION is a release to Cargo and to npm, which spell names differently.
    if (reading->part == PACKAGE_FILE && first->part == PACKAGE_FILE &&
        !package_is_permitted(rules, reading->ecosystem, reading->name))
        return true;
    // Both pip and npm have .tgz files, but pip's are very rare.
    return first->ecosystem == ECOSYSTEM_PIP && reading->ecosystem == ECOSYSTEM_NPM &&
           reading->part == PACKAGE_FILE;
}

// It also gives the path's prefix in each ecosystem.
static bool read_shape(const struct package_rules *rules, const struct destination *to,
                       const struct segments *path, int prefixes[ECOSYSTEM_COUNT],
                       struct package *out)
{
    struct package reading;

    for (int i = 0; i < ECOSYSTEM_COUNT; i++)
        prefixes[i] = find_prefix(&rules->indexes[i], to, path);
    for (int i = 0; i < ECOSYSTEM_COUNT; i++)
        if (has_ecosystem(rules, i) &&
            package_url_read((enum ecosystem)i, path, prefixes[i], &reading) &&
            (out->part == PACKAGE_UNKNOWN || is_likelier(rules, prefixes, &reading, out)))
            *out = reading;
    return out->part != PACKAGE_UNKNOWN;
}

// A store may give a file any name, such as UUID.tgz. So the target of a redirect counts as what it
// seems to be only if that is denied, or is another part of the same package, or if it is a file
// and no file was asked for. It gives *target the scope that a store has left out.
static bool stands_for_itself(const struct package_rules *rules, struct package *target,
                              const struct package *asked)
{
    const char *slash = strchr(asked->name, '/');

    if (target->may_lack_scope && slash && strcmp(slash + 1, target->name) == 0) {
        text_copy(target->name, sizeof(target->name), asked->name);
        text_copy(target->spelling, sizeof(target->spelling), asked->spelling);
    }
    target->may_lack_scope = false;
    if (deny_covers(rules, target))
        return true;
    if (strcmp(target->name, asked->name) != 0)
        return target->part == PACKAGE_FILE && asked->part != PACKAGE_FILE;
    return target->part == PACKAGE_INDEX || strcmp(target->file, asked->file) != 0;
}

static enum reason check_shapeless(const struct package_rules *rules, const struct segments *path,
                                   const int *prefixes, struct package *out)
{
    for (int i = 0; i < ECOSYSTEM_COUNT; i++)
        if (has_ecosystem(rules, i) &&
            deny_finds_mention(rules, (enum ecosystem)i, path,
                               prefixes[i] > 0 ? (size_t)prefixes[i] : 0, out))
            return REASON_PACKAGE_DENIED;
    *out = (struct package){0};
    return REASON_PACKAGE_URL_UNKNOWN;
}

static bool is_same(const struct package *a, const struct package *b)
{
    return a->ecosystem == b->ecosystem && a->part == b->part && strcmp(a->name, b->name) == 0 &&
           strcmp(a->version, b->version) == 0;
}

// A WHATWG parser takes the first segment behind "//" for a host, and so serves `lib` for
// //@corp/lib, and its page /admin/ for //simple/admin/. So the rest, read as a request of its own,
// must be the same thing.
static bool is_another_without_first_segment(const struct package_rules *rules,
                                             const struct destination *to,
                                             const struct segments *path,
                                             const struct package *package)
{
    struct segments rest = {.count = path->count - 1};
    struct package other = {0};
    int prefixes[ECOSYSTEM_COUNT];

    memcpy(rest.at, path->at + 1, rest.count * sizeof(*rest.at));
    if (read_shape(rules, to, &rest, prefixes, &other))
        return !is_same(package, &other);
    // A mirror whose base URL ends in a slash may list //lib/-/lib-1.0.0.tgz, whose rest still
    // names that file.
    return !(package->ecosystem == ECOSYSTEM_NPM && rest.count == 2 &&
             strcmp(rest.at[0], "-") == 0 && has_extension(rest.at[1], ".tgz"));
}

enum reason package_check(const struct package_rules *rules, const struct destination *to,
                          const char *target, const struct package *redirected, struct package *out)
{
    int prefixes[ECOSYSTEM_COUNT];
    struct segments segments;
    struct path path;

    *out = (struct package){0};
    path_read(target, &path);
    if (path.ambiguous)
        return REASON_PATH_AMBIGUOUS;
    segments_read(&path, &segments);

    bool has_shape = read_shape(rules, to, &segments, prefixes, out);

    // A rule that names its index has no reply read, so nothing would show that a guess was wrong.
    if (redirected && redirected->is_guess && prefixes[ECOSYSTEM_NPM] != PREFIX_UNKNOWN)
        redirected = NULL;
    // A target that may end early has no shape, but it may still name a denied file.
    if (redirected && !has_shape && segments_may_end_early(&segments) &&
        check_shapeless(rules, &segments, prefixes, out) == REASON_PACKAGE_DENIED)
        return REASON_PACKAGE_DENIED;
    if (redirected && !(has_shape && stands_for_itself(rules, out, redirected))) {
        *out = *redirected;
        return has_ecosystem(rules, out->ecosystem) ? check_name(rules, out)
                                                    : REASON_PACKAGE_URL_UNKNOWN;
    }
    if (has_shape && (deny_covers(rules, out) ||
                      deny_finds_other_reading(rules, &segments, prefixes[out->ecosystem], out)))
        return REASON_PACKAGE_DENIED;
    if (!has_shape || (*path.query && !redirected && out->part != PACKAGE_FILE))
        return check_shapeless(rules, &segments, prefixes, out);

    if (text_after(target, "//") && is_another_without_first_segment(rules, to, &segments, out))
        return REASON_PATH_AMBIGUOUS;

    enum reason fault = check_name(rules, out);

    return fault || redirected || is_signature(path.query) ? fault : REASON_PACKAGE_URL_UNKNOWN;
}

void package_describe(const struct package *package, struct record *record)
{
    if (!*package->name)
        return;
    record_text(record, "package.ecosystem", ecosystem_name(package->ecosystem));
    record_text(record, "package.name", package->name);
    record_text(record, "package.version", package->version);
}
