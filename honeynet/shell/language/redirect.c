// SPDX-License-Identifier: BSD-3-Clause
// Opens the files and sets the variables that a sandbox's command names.
#include "honeynet/shell/language/redirect.h"

#include <ctype.h>

#include "honeynet/shell/language/expand.h"
#include "honeynet/shell/language/io.h"

static struct open_file *open_document(struct process *p, const struct redirection *redirection)
{
    const struct string *document = redirection->document;
    char *text = !document ? format_text(p, "%s\n", expand_text(p, redirection->word))
                 : strpbrk(redirection->word, "'\"\\") ? copy_text(p, document->bytes)
                                                       : expand_document(p, document->bytes);

    return open_text(p, text, strlen(text));
}

static bool redirect_one(struct process *p, const struct redirection *redirection)
{
    const char *sign = redirection->sign, *word;
    int fd = redirection->fd >= 0 ? redirection->fd : *sign != '<';
    struct words *fields = words_new(p);
    struct open_file *file;

    if (text_after(sign, "<<")) {
        p->fd[fd] = open_document(p, redirection);
        return true;
    }
    expand_fields(p, redirection->word, fields);
    if (fields->count != 1) {
        shell_complain(p, "%s: ambiguous redirect", redirection->word);
        return false;
    }
    word = fields->at[0];
    if (sign[1] == '&' && text_is(word, "-")) {
        p->fd[fd] = NULL;
        return true;
    }
    if (sign[1] == '&' && isdigit((uint8_t)word[0]) && !word[1]) {
        errno = EBADF;
        file = p->fd[word[0] - '0'];
        sign = ">";
    } else {
        file = open_path(p, word,
                         *sign == '<'
                             ? O_RDONLY
                             : O_WRONLY | O_CREAT | (strstr(sign, ">>") ? O_APPEND : O_TRUNC));
    }
    if (!file) {
        shell_complain(p, "%s: %s", word, strerror(errno));
        return false;
    }
    p->fd[fd] = file;
    if (strchr(sign, '&'))
        p->fd[2] = file;
    return true;
}

bool redirect(struct process *p, const struct redirection *redirections)
{
    for (; redirections; redirections = redirections->next)
        if (!redirect_one(p, redirections) || p->scope->leaving)
            return false;
    return true;
}

bool assign(struct process *p, const char *word, bool is_local)
{
    const char *value = assigned_value(word), *after = word + name_length(word);
    char *name = copy_bytes(p, word, name_length(word));
    bool appends = value[-2] == '+', is_array = *value == '(';
    struct words *values = is_array && !appends ? words_new(p) : variable_values(p, name);
    struct variable *variable;

    if (is_array) {
        for (char **each = parse_array(p, value + 1)->at; *each; each++)
            expand_fields(p, *each, values);
    } else {
        size_t index =
            *after != '['
                ? 0
                : (size_t)expand_arithmetic(p, copy_bytes(p, after + 1, strcspn(after + 1, "]")));

        value = expand_text(p, value);
        while (values->count <= index)
            words_add(values, "");
        values->at[index] =
            appends ? format_text(p, "%s%s", values->at[index], value) : (char *)value;
    }
    if (p->scope->leaving)
        return false;
    if ((variable = variable_set_all(p, name, values->at, is_local)))
        variable->is_exported |= is_local;
    else
        shell_abort(p, "%s: readonly variable", name);
    return variable != NULL;
}
