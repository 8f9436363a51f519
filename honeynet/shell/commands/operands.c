// SPDX-License-Identifier: BSD-3-Clause
// Reads the paths, counts, dates and modes that a sandbox gives to commands.
#include "honeynet/shell/commands/operands.h"

#include <ctype.h>
#include <libgen.h>
#include <stdlib.h>

#include "honeynet/files/account.h"
#include "honeynet/shell/language/glob.h"

enum {
    LOOK_UP_STEPS = 100,
    TIME_TEXT_SIZE = 1024,
    DAY = 86400,
};

char **operands_or(struct process *p, const char *otherwise)
{
    return p->count > 0 ? p->args : words_split(p, otherwise, "")->at;
}

bool count_parse(struct process *p, const char *text, const char *what, uint64_t *count)
{
    static const char units[] = "KMG";
    size_t digits = strspn(text, "0123456789");
    const char *unit = text[digits] ? strchr(units, toupper((uint8_t)text[digits])) : NULL;

    if (!number_parse(copy_bytes(p, text, digits), UINT32_MAX, count) || text[digits + !!unit])
        return !complain(p, "invalid %s: '%s'", what, text);
    *count <<= unit ? 10 * (unit - units + 1) : 0;
    return true;
}

char *size_text(struct process *p, uint64_t size)
{
    const char *unit = "KMGTPE";
    uint64_t scale = 1024, tenths;

    if (size < scale)
        return format_text(p, "%u", (unsigned)size);
    for (; size / scale >= 1024; scale *= 1024)
        unit++;
    tenths = size / scale * 10 + (size % scale * 10 + scale - 1) / scale;
    return tenths < 100
               ? format_text(p, "%u.%u%c", (unsigned)tenths / 10, (unsigned)tenths % 10, *unit)
               : format_text(p, "%u%c", (unsigned)(tenths + 9) / 10, *unit);
}

char *base_name(struct process *p, const char *path)
{
    return copy_text(p, *path ? basename(copy_text(p, path)) : "");
}

char *folder_name(struct process *p, const char *path)
{
    return copy_text(p, dirname(copy_text(p, path)));
}

char *user_name(struct process *p, uint32_t id)
{
    spend(p->shell, LOOK_UP_STEPS);
    return copy_text(p, account_name(FILES(p), USERS_FILE, id, &(struct account){0}));
}

char *group_name(struct process *p, uint32_t id)
{
    spend(p->shell, LOOK_UP_STEPS);
    return copy_text(p, account_name(FILES(p), GROUPS_FILE, id, &(struct account){0}));
}

char *time_format(struct process *p, time_t when, const char *format)
{
    char *text = scratch(p->shell, TIME_TEXT_SIZE);
    struct tm parts;

    if (!gmtime_r(&when, &parts))
        return text;
    parts.tm_zone = "UTC";
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" // it takes no arguments, so any is safe
    text[strftime(text, TIME_TEXT_SIZE, format, &parts)] = '\0';
#pragma GCC diagnostic pop
    return text;
}

bool time_parse(struct process *p, const char *text, time_t *when)
{
    static const char *const formats[] = {"@%s",    "%F",     "%F %R",      "%F %T",        "%FT%T",
                                          "%FT%TZ", "%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M.%S"};
    static const struct {
        const char *words;
        int seconds;
    } units[] = {{"second seconds sec", 1},
                 {"minute minutes min", 60},
                 {"hour hours", 3600},
                 {"day days", DAY},
                 {"week weeks", 7 * DAY}};
    struct words *words = words_split(p, text, " ");
    long long count;

    *when = shell_time(p->shell) + (text_is(text, "tomorrow") - text_is(text, "yesterday")) * DAY;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct tm parts = {0};
        const char *end = strlen(text) < DATE_SIZE && (*text != '@' || strlen(text) < 14)
                              ? strptime(text, formats[i], &parts)
                              : NULL;

        if (end && !*end) {
            *when = timegm(&parts);
            return true;
        }
    }
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if ((words->count == 2 || (words->count == 3 && text_is(words->at[2], "ago"))) &&
            text_among(words->at[1], units[i].words) && integer_parse(words->at[0], &count) &&
            count == (int)count) {
            *when += count * units[i].seconds * (words->count == 3 ? -1 : 1);
            return true;
        }
    }
    return text_among(text, "now today yesterday tomorrow");
}

bool mode_apply(const char *text, mode_t umask, mode_t *mode)
{
    static const char classes[] = "ugoa", rights[] = "rwxstX";
    static const mode_t class_bits[] = {04700, 02070, 01007, 07777};
    static const mode_t right_bits[] = {0444, 0222, 0111, 06000, 01000, 0111};

    if (*text && !text[strspn(text, "01234567")]) {
        *mode = (*mode & S_IFMT) | (strtoul(text, NULL, 8) & ALLPERMS);
        return strlen(text) <= 5;
    }
    do {
        mode_t who = 0;

        for (; *text && strchr(classes, *text); text++)
            who |= class_bits[strchr(classes, *text) - classes];
        if (!*text || !strchr("+-=", *text))
            return false;
        while (*text && strchr("+-=", *text)) {
            char sign = *text++;
            mode_t bits = 0;

            for (; *text && strchr(rights, *text); text++)
                if (*text != 'X' || S_ISDIR(*mode) || (*mode & 0111))
                    bits |= right_bits[strchr(rights, *text) - rights];
            bits &= who ? who : ~umask;
            *mode &= ~(sign == '-' ? bits : sign != '=' ? 0 : who ? who : ALLPERMS);
            *mode |= sign == '-' ? 0 : bits;
        }
    } while (*text++ == ',');
    return !text[-1];
}

uint64_t disk_kilobytes(const struct file_info *info)
{
    return S_ISLNK(info->mode) ? 0 : (info->size + 4095) / 4096 * 4;
}

void copy_stream(struct process *p, struct open_file *from, struct open_file *to)
{
    struct string *chunk = string_new(p);

    for (; !p->write_error && read_some(p, from, chunk, CHUNK, NO_DELIMITER); string_cut(chunk, 0))
        write_to(p, to, chunk->bytes, chunk->size);
}

void walk_from(struct walk *walk, const char *path)
{
    struct process *p = walk->p;
    uint64_t mark = scratch_mark(p->shell);
    const char *quote = walk->complaint ? "'" : "";
    struct file_info info;
    int error =
        (walk->follows && walk->depth == 0 ? files_stat : files_lstat)(FILES(p), path, &info);

    if (failed(p, error, "%s%s%s%s", *quote ? walk->complaint : "", quote, path, quote))
        return;
    descend(p);
    if (walk->before(walk, path, &info) && S_ISDIR(info.mode)) {
        struct words *names = folder_names(p, path);

        failed(p, names ? 0 : errno, "%s%s%s%s", *quote ? walk->complaint : "", quote, path, quote);
        walk->depth++;
        for (size_t i = 0; names && i < names->count; i++)
            walk_from(walk, path_below(p, path, names->at[i]));
        walk->depth--;
    }
    if (walk->after)
        walk->after(walk, path, &info);
    ascend(p);
    scratch_release(p->shell, mark);
}
