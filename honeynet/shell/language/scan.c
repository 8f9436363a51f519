// SPDX-License-Identifier: BSD-3-Clause
// Reads the signs, keywords, blanks and here-documents in a sandbox's commands.
#include "honeynet/shell/language/scan.h"

const char *scan_rest(struct parser *parser)
{
    if (parser->error)
        return "";
    if (!parser->text[parser->at] && parser->read_more && !parser->read_more(parser))
        parser->read_more = NULL;
    if (parser->at % 8 == 0)
        spend(parser->p->shell, 1);
    return parser->text + parser->at;
}

bool scan_take(struct parser *parser, const char *sign)
{
    bool is_there = text_after(scan_rest(parser), sign);

    parser->at += is_there ? strlen(sign) : 0;
    return is_there;
}

unsigned scan_line(struct parser *parser)
{
    while (parser->counted < parser->at)
        parser->lines += parser->text[parser->counted++] == '\n';
    return parser->lines + 1;
}

void scan_blanks(struct parser *parser)
{
    while (scan_take(parser, " ") || scan_take(parser, "\t") || scan_take(parser, "\\\n"))
        continue;
    if (*scan_rest(parser) == '#')
        parser->at += strcspn(scan_rest(parser), "\n");
}

void scan_refuse(struct parser *parser)
{
    const char *token = scan_rest(parser);
    size_t size = strcspn(token, WORD_ENDS);

    if (parser->error)
        return;
    if (size == 0 && *token)
        size = token[1] == *token && !strchr("()", *token) ? 2 : 1;
    parser->error =
        !*token ? "syntax error: unexpected end of file"
                : format_text(parser->p, "syntax error near unexpected token `%s'",
                              *token == '\n' ? "newline" : copy_bytes(parser->p, token, size));
}

static void read_document(struct parser *parser, struct redirection *redirection)
{
    const char *end =
        words_join(parser->p, words_split(parser->p, redirection->word, "'\"\\")->at, "");

    while (*scan_rest(parser)) {
        const char *line;
        size_t size;

        while (text_is(redirection->sign, "<<-") && scan_take(parser, "\t"))
            continue;
        line = scan_rest(parser);
        size = strcspn(line, "\n");
        parser->at += size + (line[size] == '\n');
        if (size == strlen(end) && text_after(line, end))
            return;
        string_add(redirection->document, line, size);
        string_char(redirection->document, '\n');
    }
}

bool scan_newline(struct parser *parser)
{
    scan_blanks(parser);
    if (!scan_take(parser, "\n"))
        return false;
    for (; parser->documents; parser->documents = parser->documents->next_document)
        read_document(parser, parser->documents);
    return true;
}

void scan_newlines(struct parser *parser)
{
    while (scan_newline(parser))
        continue;
}

bool scan_sees(struct parser *parser, const char *keyword)
{
    const char *after;

    scan_blanks(parser);
    after = text_after(scan_rest(parser), keyword);
    return after && strchr(WORD_ENDS, *after);
}

bool scan_keyword(struct parser *parser, const char *keyword)
{
    return scan_sees(parser, keyword) && scan_take(parser, keyword);
}

void scan_expect(struct parser *parser, const char *token)
{
    scan_blanks(parser);
    if (!(*token == ')' ? scan_take(parser, token) : scan_keyword(parser, token)))
        scan_refuse(parser);
}
