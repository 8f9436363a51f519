// SPDX-License-Identifier: BSD-3-Clause
// Repairs the fields of a server's reply, in either HTTP version.
#include "proto/http/tidy.h"

void http_tidy_folds(char *text)
{
    char *to;

    // Few replies have a fold, so all up to the first one is passed over quickly.
    for (to = text; (to = strchr(to, '\n')) && to[1] != ' ' && to[1] != '\t';)
        to++;
    if (!to)
        return;
    if (to > text && to[-1] == '\r')
        to--;
    text = to;
    while (*text) {
        size_t line_end = strncmp(text, "\r\n", 2) == 0 ? 2 : *text == '\n';
        size_t indent = line_end ? strspn(text + line_end, " \t") : 0;

        if (indent > 0) {
            text += line_end + indent;
            *to++ = ' ';
        } else {
            *to++ = *text++;
        }
    }
    *to = '\0';
}

enum http_tidy http_tidy_field(char *name, char *value, struct http_field *out)
{
    out->name = name;
    out->name_size = http_trim_end(name);

    bool is_token = http_is_token(name, out->name_size);
    bool is_value = http_is_value(value, strlen(value));

    // Some clients take a lone CR for the end of a line, and so see other fields than the rest do.
    if ((!is_token && strpbrk(name, "\r\n")) || (!is_value && strpbrk(value, "\r\n")))
        return HTTP_TIDY_REFUSE;
    if (!is_token)
        return HTTP_TIDY_DROP;
    if (!is_value) {
        if (http_field_kind(name, out->name_size) != HTTP_FIELD_PLAIN)
            return HTTP_TIDY_REFUSE;
        for (char *at = value; *at; at++)
            if (!http_is_value(at, 1))
                *at = ' ';
    }
    value += strspn(value, " \t");
    out->value = value;
    out->value_size = http_trim_end(value);
    return HTTP_TIDY_KEEP;
}
