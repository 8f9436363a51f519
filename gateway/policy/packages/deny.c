// SPDX-License-Identifier: BSD-3-Clause
// Looks for a denied package in a path that a sandbox wrote.
#include "policy/packages/deny.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "policy/packages/archive.h"

enum {
    // No real file has more, and each costs a walk through all the denied names.
    MOST_SPLITS = 8
};

// A code host serves one repository with and without ".git".
static bool is_denied_as_repository(const struct package_rules *rules, const char *module)
{
    char plain[PACKAGE_TEXT_SIZE];
    size_t size = 0;

    while (*module) {
        if (strncasecmp(module, ".git", 4) == 0 && (!module[4] || module[4] == '/'))
            module += 4;
        else
            plain[size++] = *module++;
    }
    plain[size] = '\0';
    return package_is_denied(rules, ECOSYSTEM_GO, plain);
}

static bool is_denied_in_any_scope(const struct package_rules *rules, const char *name)
{
    const struct package_names *deny = &rules->deny[ECOSYSTEM_NPM];

    for (size_t i = 0; i < deny->count; i++) {
        const char *slash = strchr(REL(REL(deny->patterns)[i]), '/');

        if (slash && fnmatch(slash + 1, name, FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

static bool is_denied_as(const struct package_rules *rules, const struct package *package,
                         const char *name)
{
    return package_is_denied(rules, package->ecosystem, name) ||
           (package->may_lack_scope && is_denied_in_any_scope(rules, name));
}

// As the name in the first `size` bytes of the text. A Python name cannot end in a mark.
static bool is_denied_as_start(const struct package_rules *rules, const struct package *package,
                               const char *text, size_t size)
{
    char spelling[2 * PACKAGE_TEXT_SIZE], name[PACKAGE_TEXT_SIZE];

    while (package->ecosystem == ECOSYSTEM_PIP && size > 0 && strchr("-_.", text[size - 1]))
        size--;
    snprintf(spelling, sizeof(spelling), "%.*s", (int)size, text);
    return package_normalize(package->ecosystem, spelling, false, name) &&
           is_denied_as(rules, package, name);
}

// Only pip has versions without a dot. One may come before the version that was found, as in
// lib-2024-1.tar.gz, or behind a v that really ends the name, as in tool-v2.0-1.tar.gz.
static bool may_precede_bare_number(const struct package *package, const char *hyphen,
                                    const char *name_end)
{
    if (package->ecosystem != ECOSYSTEM_PIP || package->part != PACKAGE_FILE)
        return false;
    if (hyphen < name_end)
        return hyphen + strspn(hyphen, DIGITS "-") >= name_end;
    return hyphen > name_end && !isdigit((unsigned char)*package->version) &&
           isdigit((unsigned char)*number_after(hyphen));
}

// A name and its version may both hold numbers and hyphens, as in lib-2.0-compat-1.0.tgz. And
// pip's file of an unknown kind, such as lib-2.0.exe, has been read as a project's name.
static bool is_denied_by_other_split(const struct package_rules *rules,
                                     const struct package *package)
{
    char stem[2 * PACKAGE_TEXT_SIZE];
    const char *name_end = stem + strlen(package->spelling);
    size_t splits = 0;

    snprintf(stem, sizeof(stem), "%s-%s", package->spelling, package->version);
    for (char *hyphen = stem; splits < MOST_SPLITS && (hyphen = strchr(hyphen + 1, '-'));) {
        if (!starts_version(number_after(hyphen)) &&
            !may_precede_bare_number(package, hyphen, name_end))
            continue;
        splits++;
        if (is_denied_as_start(rules, package, stem, (size_t)(hyphen - stem)))
            return true;
    }
    return false;
}

bool deny_covers(const struct package_rules *rules, const struct package *package)
{
    if (!*package->name)
        return false;
    if (is_denied_as(rules, package, package->name))
        return true;
    if (package->ecosystem == ECOSYSTEM_GO)
        return is_denied_as_repository(rules, package->name);
    return (package->ecosystem == ECOSYSTEM_PIP || package->is_named_by_file) &&
           is_denied_by_other_split(rules, package);
}

bool deny_finds_mention(const struct package_rules *rules, enum ecosystem ecosystem,
                        const struct segments *path, size_t first, struct package *out)
{
    struct package mention;

    for (size_t i = first; i < path->count; i++) {
        if (package_url_mention(ecosystem, path, i, &mention) && deny_covers(rules, &mention)) {
            *out = mention;
            return true;
        }
    }
    return false;
}

// Some mirrors serve what is inside a release below NAME/VERSION. Where the prefix is not known,
// npm's NAME/TAG also looks like PREFIX/NAME, and a Go module may begin later than it seems to.
bool deny_finds_other_reading(const struct package_rules *rules, const struct segments *path,
                              int prefix, struct package *package)
{
    bool may_be_tag = prefix == PREFIX_UNKNOWN && package->ecosystem == ECOSYSTEM_NPM &&
                      package->part == PACKAGE_INDEX;
    struct package mention;

    if (package->ecosystem == ECOSYSTEM_GO)
        return prefix == PREFIX_UNKNOWN && package->part != PACKAGE_SERVICE &&
               deny_finds_mention(rules, ECOSYSTEM_GO, path, package->prefix_segments + 1, package);
    for (size_t i = prefix > 0 ? (size_t)prefix : 0; i + 1 < path->count; i++) {
        if (package_url_mention(package->ecosystem, path, i, &mention) &&
            (*mention.version || (may_be_tag && i + 1 == package->prefix_segments)) &&
            deny_covers(rules, &mention)) {
            *package = mention;
            return true;
        }
    }
    return false;
}
