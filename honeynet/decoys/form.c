// SPDX-License-Identifier: BSD-3-Clause
// Reads a sandbox's multipart form (RFC 7578).
#include "honeynet/decoys/form.h"

enum {
    MOST_TEXT = 200
};

// Takes the bytes before the next mark, and the mark. The result has failed if there is none.
static struct cursor take_until(struct cursor *rest, const char *mark)
{
    const uint8_t *found = rest->left ? memmem(rest->at, rest->left, mark, strlen(mark)) : NULL;
    struct cursor before = cursor_child(rest, found ? (size_t)(found - rest->at) : SIZE_MAX);

    cursor_skip(rest, strlen(mark));
    return before;
}

static struct cursor quoted_after(struct cursor head, const char *mark)
{
    take_until(&head, mark);
    return take_until(&head, "\"");
}

static const char *text_from(struct call *call, struct cursor bytes)
{
    return bytes.left ? call_format(call, "%.*s", (int)size_min(bytes.left, MOST_TEXT), bytes.at)
                      : "";
}

struct form_part form_find(struct call *call, const char *name)
{
    const char *type = text_after(call_header(call, "Content-Type"), "multipart/form-data");
    const char *boundary = type ? text_after(strstr(type, "boundary="), "boundary=") : NULL;
    struct cursor rest = cursor_of(call->body->bytes, call->body->kept);
    struct form_part longest = {0};

    if (!boundary)
        return longest;
    boundary += *boundary == '"';

    const char *mark = call_format(call, "\r\n--%.*s",
                                   (int)size_min(strcspn(boundary, "\";"), MOST_TEXT), boundary);

    take_until(&rest, mark + 2);
    for (struct cursor part; !(part = take_until(&rest, mark)).failed;) {
        struct cursor head = take_until(&part, "\r\n\r\n");
        struct cursor own = quoted_after(head, " name=\""),
                      file = quoted_after(head, " filename=\"");

        if (name ? own.at && own.left == strlen(name) && memcmp(own.at, name, own.left) == 0
                 : file.left > 0)
            return (struct form_part){basename(text_from(call, file)), part};
        if (!name && part.left > longest.content.left)
            longest = (struct form_part){"", part};
    }
    return longest;
}

const char *form_text(struct call *call, const char *name)
{
    return text_from(call, form_find(call, name).content);
}
