// SPDX-License-Identifier: BSD-3-Clause
// Reads a sandbox's ClientHello (RFC 8446, 4.1.2). Whatever two servers could read in two ways,
// such as a repeated extension or a second name, is refused.
#include "proto/hello.h"

#include "base/addr.h"
#include "base/cursor.h"
#include "base/limit.h"
#include "base/text.h"

enum {
    RECORD_HANDSHAKE = 22,
    RECORD_HEAD_BYTES = 5,
    RECORD_BYTES = 16384,
    CLIENT_HELLO = 1,
    MESSAGE_HEAD_BYTES = 4,
    RANDOM_BYTES = 32,

    EXTENSION_SERVER_NAME = 0,
    EXTENSION_ALPN = 16,
    EXTENSION_VERSIONS = 43,
    EXTENSION_ECH = 0xfe0d,
    EXTENSION_ESNI = 0xffce,
};

static bool spent(const struct cursor *cursor)
{
    return !cursor->failed && cursor->left == 0;
}

static bool is_text(struct cursor cursor, const char *text)
{
    return cursor.left == strlen(text) && memcmp(cursor.at, text, cursor.left) == 0;
}

// RFC 6066 forbids an address here, but clients send one.
static bool is_address(struct cursor name)
{
    char text[ADDR_TEXT_SIZE] = "";
    size_t size = name.left;
    struct addr addr;

    return size < sizeof(text) && cursor_copy(&name, text, size) && strlen(text) == size &&
           addr_parse(text, &addr);
}

static enum reason read_server_name(struct cursor data, struct hello *out)
{
    struct cursor list = cursor_child(&data, cursor_be16(&data));
    uint8_t type = cursor_u8(&list);
    struct cursor name = cursor_child(&list, cursor_be16(&list));

    if (!spent(&data) || name.failed)
        return REASON_TLS_MALFORMED;
    text_printable(out->sent_name, sizeof(out->sent_name), name.at, name.left);
    if (type != 0 || list.left > 0 || name.left == 0)
        return REASON_TLS_BAD_NAME;
    return name_canonical(name.at, name.left, out->name) || is_address(name) ? REASON_NONE
                                                                             : REASON_TLS_BAD_NAME;
}

static enum reason read_alpn(struct cursor data, struct hello *out)
{
    struct cursor list = cursor_child(&data, cursor_be16(&data));

    do {
        struct cursor name = cursor_child(&list, cursor_u8(&list));

        if (name.left == 0)
            return REASON_TLS_MALFORMED;
        if (out->alpn == 0)
            text_printable(out->first_alpn, sizeof(out->first_alpn), name.at, name.left);
        if (is_text(name, "h2"))
            out->alpn |= ALPN_HTTP2;
        else if (is_text(name, "http/1.1") || is_text(name, "http/1.0"))
            out->alpn |= ALPN_HTTP1;
        else
            out->alpn |= ALPN_OTHER;
    } while (list.left > 0);
    return spent(&data) ? REASON_NONE : REASON_TLS_MALFORMED;
}

static enum reason read_versions(struct cursor data, struct hello *out)
{
    struct cursor list = cursor_child(&data, cursor_u8(&data));

    do {
        uint16_t version = cursor_be16(&list);

        // The others are GREASE and drafts.
        if (version >> 8 == 3 && version > out->version)
            out->version = version;
    } while (list.left > 0);
    return spent(&data) && spent(&list) ? REASON_NONE : REASON_TLS_MALFORMED;
}

static enum reason read_extensions(struct cursor list, struct hello *out)
{
    uint8_t seen[65536 / 8] = {0};
    enum reason reason = REASON_NONE;

    while (list.left > 0 && reason == REASON_NONE) {
        uint16_t type = cursor_be16(&list);
        struct cursor data = cursor_child(&list, cursor_be16(&list));
        uint8_t bit = (uint8_t)(1U << (type % 8));

        if (data.failed || (seen[type / 8] & bit))
            return REASON_TLS_MALFORMED;
        seen[type / 8] |= bit;
        if (type == EXTENSION_SERVER_NAME)
            reason = read_server_name(data, out);
        else if (type == EXTENSION_ALPN)
            reason = read_alpn(data, out);
        else if (type == EXTENSION_VERSIONS)
            reason = read_versions(data, out);
        else if (type == EXTENSION_ECH || type == EXTENSION_ESNI)
            out->ech = true;
    }
    return reason;
}

static enum reason read_message(struct cursor body, struct hello *out)
{
    out->version = cursor_be16(&body);
    cursor_skip(&body, RANDOM_BYTES);

    struct cursor session = cursor_child(&body, cursor_u8(&body));
    struct cursor ciphers = cursor_child(&body, cursor_be16(&body));
    struct cursor compressions = cursor_child(&body, cursor_u8(&body));

    if (session.left > RANDOM_BYTES || ciphers.left == 0 || ciphers.left % 2 != 0 ||
        compressions.left == 0)
        return REASON_TLS_MALFORMED;
    if (body.left == 0)
        return REASON_NONE;

    struct cursor extensions = cursor_child(&body, cursor_be16(&body));

    return spent(&body) ? read_extensions(extensions, out) : REASON_TLS_MALFORMED;
}

static enum hello_result refuse(struct hello *out, enum reason reason)
{
    out->reason = reason;
    out->name[0] = '\0';
    return HELLO_BAD;
}

static enum hello_result need(struct hello *out, size_t size)
{
    out->size = size;
    return size > LIMIT_HELLO_BYTES ? refuse(out, REASON_TLS_HELLO_TOO_LARGE) : HELLO_MORE;
}

enum hello_result hello_read(const void *bytes, size_t size, struct hello *out)
{
    struct cursor records = cursor_of(bytes, size_min(size, LIMIT_HELLO_BYTES));
    struct cursor start = records;
    uint8_t message[LIMIT_HELLO_BYTES];
    size_t have = 0;
    size_t wanted = MESSAGE_HEAD_BYTES;
    size_t used = 0;

    *out = (struct hello){0};
    if ((size > 0 && cursor_u8(&start) != RECORD_HANDSHAKE) || (size > 1 && cursor_u8(&start) != 3))
        return HELLO_NOT_TLS;
    while (have < wanted) {
        uint8_t type = cursor_u8(&records);
        uint16_t version = cursor_be16(&records);
        size_t length = cursor_be16(&records);

        used += RECORD_HEAD_BYTES;
        if (records.failed || used + wanted - have > LIMIT_HELLO_BYTES)
            return need(out, used + wanted - have);
        if (type != RECORD_HANDSHAKE || version >> 8 != 3 || length == 0 || length > RECORD_BYTES)
            return refuse(out, REASON_TLS_MALFORMED);
        used += length;
        if (length > records.left)
            return need(out, used);
        cursor_copy(&records, message + have, length);
        have += length;

        struct cursor head = cursor_of(message, have);

        if (cursor_u8(&head) != CLIENT_HELLO)
            return refuse(out, REASON_TLS_MALFORMED);
        wanted = MESSAGE_HEAD_BYTES + cursor_be24(&head);
    }
    // Nothing may follow in its record: that could be a second hello.
    enum reason reason =
        have > wanted
            ? REASON_TLS_MALFORMED
            : read_message(cursor_of(message + MESSAGE_HEAD_BYTES, have - MESSAGE_HEAD_BYTES), out);

    if (reason != REASON_NONE)
        return refuse(out, reason);
    out->size = used;
    return HELLO_DONE;
}
