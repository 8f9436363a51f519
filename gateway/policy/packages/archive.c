// SPDX-License-Identifier: BSD-3-Clause
// Splits the name of a file that a sandbox asks for, or that a mirror lists.
#include "policy/packages/archive.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

bool cut_suffix(char *text, const char *suffix)
{
    size_t size = strlen(text), cut = strlen(suffix);

    if (size <= cut || strcasecmp(text + size - cut, suffix) != 0)
        return false;
    text[size - cut] = '\0';
    return true;
}

bool starts_version(const char *text)
{
    size_t digits = strspn(text, DIGITS);

    return digits > 0 && (text[digits] == '.' || text[digits] == '!');
}

const char *number_after(const char *hyphen)
{
    return hyphen + 1 + (hyphen[1] == 'v' || hyphen[1] == 'V');
}

// Both a name and a version may hold hyphens. A name holds no dotted number, and only a wheel has
// more after its version.
static char *find_version_hyphen(char *stem, bool has_tags)
{
    char *last = NULL;

    for (char *hyphen = strchr(stem, '-'); hyphen; hyphen = strchr(hyphen + 1, '-')) {
        const char *number = number_after(hyphen);

        if (starts_version(number) || (has_tags && isdigit((unsigned char)*number)))
            return hyphen;
        if (isdigit((unsigned char)*number))
            last = hyphen;
    }
    return last;
}

// What looks like the build tag of task-v2-1.0-py3-none-any.whl is likelier the version of task-v2.
static void cut_tags(char *version)
{
    bool may_end_name = !isdigit((unsigned char)*version) && !starts_version(version + 1);
    char *end = strchrnul(version, '-');

    while (may_end_name && *end && isdigit((unsigned char)*number_after(end)))
        end = strchrnul(end + 1, '-');
    *end = '\0';
}

const char *archive_split(const char *file, char name[PACKAGE_TEXT_SIZE])
{
    static const char *const extensions[] = {".tar.gz", ".tgz", ".zip",    ".tar.bz2",
                                             ".tar.xz", ".tar", ".crate",  ".tbz",
                                             ".txz",    ".tlz", ".tar.lz", ".tar.lzma"};

    if (!text_copy(name, PACKAGE_TEXT_SIZE, file))
        return NULL;

    bool has_tags = cut_suffix(name, ".whl") || cut_suffix(name, ".egg"), is_archive = has_tags;

    for (size_t i = 0; i < COUNT_OF(extensions) && !is_archive; i++)
        is_archive = cut_suffix(name, extensions[i]);

    char *hyphen = is_archive ? find_version_hyphen(name, has_tags) : NULL;

    if (!hyphen)
        return NULL;
    *hyphen = '\0';
    if (has_tags)
        cut_tags(hyphen + 1);
    return hyphen + 1;
}

bool has_extension(const char *file, const char *extension)
{
    const char *dot = strrchr(file, '.');

    return dot && strcasecmp(dot, extension) == 0;
}
