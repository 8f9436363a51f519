// SPDX-License-Identifier: BSD-3-Clause
// Evaluates a sandbox's conditions.
#include "honeynet/shell/language/condition.h"

#include "honeynet/shell/language/arithmetic.h"
#include "honeynet/shell/language/expand.h"
#include "honeynet/shell/language/io.h"
#include "honeynet/shell/language/regex.h"

struct condition {
    struct process *p;
    char **at, **end;
    bool is_double;
    bool skips; // the result is already known
};

static bool any_of(struct condition *c);

static bool take(struct condition *c, const char *word)
{
    bool is_there = c->at < c->end && text_is(*c->at, word);

    c->at += is_there;
    return is_there;
}

static const char *value_of(struct condition *c, const char *word)
{
    return c->is_double ? expand_text(c->p, word) : word;
}

static bool is_unary(const char *word)
{
    return word[0] == '-' && word[1] && !word[2] && strchr("znvtaefdcbpSLhsrwxugkOG", word[1]);
}

static bool unary(struct process *p, char letter, const char *text)
{
    static const char types[] = "fdcbpSLh", bits[] = "ugk";
    static const mode_t formats[] = {S_IFREG, S_IFDIR,  S_IFCHR, S_IFBLK,
                                     S_IFIFO, S_IFSOCK, S_IFLNK, S_IFLNK};
    const struct files *files = &p->scope->files;
    struct file_info info;

    if (letter == 'z' || letter == 'n')
        return !*text == (letter == 'z');
    if (letter == 'v')
        return variable_get(p, text);
    if (letter == 't')
        return *text >= '0' && *text <= '9' && is_terminal(p, *text - '0');
    if ((strchr("Lh", letter) ? files_lstat : files_stat)(files, text, &info) != 0)
        return false;
    if (strchr(types, letter))
        return (info.mode & S_IFMT) == formats[strchr(types, letter) - types];
    if (strchr(bits, letter))
        return info.mode & (S_ISUID >> (strchr(bits, letter) - bits));
    if (strchr("rwx", letter))
        return files_access(files, text, letter == 'r' ? R_OK : letter == 'w' ? W_OK : X_OK) == 0;
    return letter == 's'   ? info.size > 0
           : letter == 'O' ? info.uid == files->user.uid
                           : letter != 'G' || info.gid == files->user.gid;
}

static long long integer(struct condition *c, const char *text)
{
    long long value = 0;

    if (c->is_double)
        return arithmetic(c->p, text);
    if (!integer_parse(text, &value) && !c->p->status)
        complain(c->p, "%s: integer expression expected", text);
    return value;
}

static bool regex_test(struct process *p, const char *text, const char *word)
{
    struct string *pattern = string_new(p);
    struct words *groups = words_new(p);
    struct regex *regex;
    bool found;

    // A backslash that came from a variable keeps its meaning here.
    for (const char *at = expand_pattern(p, word); *at; at++)
        string_char(pattern, *(at += *word == '$' && text_after(at, "\\\\")));
    regex = regex_new(p, pattern->bytes, REGEX_EXTENDED);
    found = regex && regex_find(regex, text, strlen(text), 0);
    for (unsigned i = 0; found && i < regex_groups(regex); i++)
        words_add(groups, copy_bytes(p, text + regex_start(regex, i),
                                     regex_end(regex, i) - regex_start(regex, i)));
    variable_set_all(p, "BASH_REMATCH", groups->at, false);
    return found;
}

static bool binary(struct condition *c, const char *left, const char *sign, const char *word)
{
    struct file_info a = {0}, b = {0};
    const char *right;
    long long x, y;

    if (text_is(sign, "=~"))
        return regex_test(c->p, left, word);
    if (c->is_double && strchr("=!", *sign))
        return glob_matches(c->p, expand_pattern(c->p, word), left, 0) == (*sign == '=');
    right = value_of(c, word);
    if (*sign != '-')
        return *sign == '<'   ? strcmp(left, right) < 0
               : *sign == '>' ? strcmp(left, right) > 0
                              : text_is(left, right) == (*sign == '=');
    if (text_among(sign, "-nt -ot -ef")) {
        files_stat(&c->p->scope->files, left, &a);
        files_stat(&c->p->scope->files, right, &b);
        return sign[1] == 'n'   ? a.time > b.time
               : sign[1] == 'o' ? a.time < b.time
                                : a.inode && a.inode == b.inode;
    }
    x = integer(c, left);
    y = integer(c, right);
    return text_among(sign, x < y ? "-lt -le -ne" : x > y ? "-gt -ge -ne" : "-eq -le -ge");
}

static bool primary(struct condition *c)
{
    char **at = c->at;
    size_t left = (size_t)(c->end - at);
    bool result = false;

    descend(c->p);
    spend(c->p->shell, 10);
    if (left == 0) {
        complain(c->p, "argument expected");
    } else if (left >= 3 && (text_among(at[1], "= == != < > -eq -ne -lt -le -gt -ge -nt -ot -ef") ||
                             (c->is_double && text_is(at[1], "=~")))) {
        c->at += 3;
        result = !c->skips && binary(c, value_of(c, at[0]), at[1], at[2]);
    } else if (left >= 2 && take(c, "!")) {
        result = !primary(c);
    } else if (left >= 3 && take(c, "(")) {
        result = any_of(c);
        if (!take(c, ")"))
            complain(c->p, "`)' expected");
    } else {
        bool has_letter = left >= 2 && is_unary(at[0]);

        c->at += 1 + has_letter;
        result = !c->skips && unary(c->p, has_letter ? at[0][1] : 'n', value_of(c, at[has_letter]));
    }
    ascend(c->p);
    return result;
}

static bool any_of(struct condition *c)
{
    bool skipped = c->skips, any = false;

    do {
        bool all = true;

        do {
            c->skips = skipped || any || !all;
            all &= primary(c);
        } while (take(c, c->is_double ? "&&" : "-a"));
        any |= all;
    } while (take(c, c->is_double ? "||" : "-o"));
    c->skips = skipped;
    return any;
}

int condition_status(struct process *p, char **words, size_t count, bool is_double)
{
    struct condition c = {.p = p, .at = words, .end = words + count, .is_double = is_double};
    bool result = count > 0 && any_of(&c);

    if (c.at < c.end && !p->status) {
        if (count <= 3)
            complain(p, "%s: %s operator expected", words[count - 2],
                     count == 2 ? "unary" : "binary");
        else
            complain(p, "too many arguments");
    }
    return p->status ? 2 : !result;
}
