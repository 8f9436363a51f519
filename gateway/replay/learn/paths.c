// SPDX-License-Identifier: BSD-3-Clause
// Writes patterns for paths that a sandbox chose, so none of its bytes may become a wildcard or
// end a string.
#include "replay/learn/paths.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/path.h"

enum {
    SHORTEST_IDENTIFIER = 16
};

// A number, or a long run of letters and digits such as a hash, a UUID or a token.
static bool is_identifier(const char *segment, size_t size)
{
    size_t digits = 0;

    for (size_t i = 0; i < size; i++) {
        if (!isalnum((unsigned char)segment[i]) && !strchr("-_:", segment[i]))
            return false;
        digits += isdigit((unsigned char)segment[i]) != 0;
    }
    return size > 0 && (digits == size || (size >= SHORTEST_IDENTIFIER && digits >= 3));
}

static void write_segment(FILE *out, const char *segment, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)segment[i];

        if (isalnum(byte) || strchr("-._~@=%", byte) || (byte == ':' && i > 0))
            fputc(byte, out);
        else
            fprintf(out, "%%%02X", byte);
    }
}

static bool surely_matches(const char *text, const char *target)
{
    uint16_t symbols[LIMIT_RULE_PATH_BYTES];
    struct pattern pattern = {0};
    struct path path;

    path_read(target, &path);
    return !pattern_compile(text, symbols, &pattern) && path_surely_matches(&path, &pattern, 1);
}

// From the first `size` bytes of the target, which end with a whole segment. Identifiers in the
// first `generalised` become '*'.
static char *make_pattern(const char *target, size_t size, size_t generalised, const char *ending)
{
    char *text = NULL;
    size_t text_size;
    FILE *out = open_memstream(&text, &text_size);

    INVARIANT(out);
    for (const char *at = target; at < target + size && *at == '/';) {
        size_t length = strcspn(++at, "/?");

        fputc('/', out);
        if (at < target + generalised && is_identifier(at, length))
            fputc('*', out);
        else
            write_segment(out, at, length);
        at += length;
    }
    fputs(ending, out);
    INVARIANT(fclose(out) == 0);
    if (surely_matches(text, target))
        return text;
    free(text);
    return NULL;
}

char *pattern_for_endpoint(const char *target, bool allows_post)
{
    size_t size = strcspn(target, "?"), generalised = size;

    // A last '*' would also match git-receive-pack, and any folder may be a repository.
    while (allows_post && generalised > 0 && target[generalised - 1] == '/')
        generalised--;
    while (allows_post && generalised > 0 && target[generalised - 1] != '/')
        generalised--;
    // A repository's name may look like an identifier, and a push to one must not open the rest.
    return make_pattern(target, size, strstr(target, "/git-") ? 0 : generalised, "");
}

char *pattern_for_folder(const char *target)
{
    const char *slash = memrchr(target, '/', strcspn(target, "?"));

    if (!slash || slash == target)
        return make_pattern(target, strcspn(target, "?"), 0, "");
    return make_pattern(target, (size_t)(slash - target), (size_t)(slash - target), "/**");
}

char *pattern_for_repository(const char *target)
{
    static const char *const inside[] = {"/info/refs", "/git-upload-pack", "/info/lfs/",
                                         "/objects/", "/HEAD"};

    for (size_t i = 0; i < COUNT_OF(inside); i++) {
        const char *end = memmem(target, strcspn(target, "?"), inside[i], strlen(inside[i]));

        if (end)
            return make_pattern(target, (size_t)(end - target), 0, "/**");
    }
    return NULL;
}
