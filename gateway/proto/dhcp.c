// SPDX-License-Identifier: BSD-3-Clause
// Reads a sandbox's DHCP requests and writes the replies.
#include "proto/dhcp.h"

#include "base/cursor.h"

enum {
    MAGIC_COOKIE = 0x63825363,
    COOKIE_OFFSET = 236,
    LEASE_SECONDS = 86400,
    FLAG_BROADCAST = 0x8000,
};

enum option {
    OPTION_PAD = 0,
    OPTION_MASK = 1,
    OPTION_ROUTER = 3,
    OPTION_NAME_SERVER = 6,
    OPTION_MTU = 26,
    OPTION_WANTED = 50,
    OPTION_LEASE_TIME = 51,
    OPTION_TYPE = 53,
    OPTION_SERVER = 54,
    OPTION_END = 255,
};

// A request over Ethernet: operation, hardware type and address length.
static const uint8_t request_start[] = {1, 1, MAC_SIZE};

bool dhcp_parse(const uint8_t *bytes, size_t size, struct dhcp_request *out)
{
    struct cursor cursor = cursor_of(bytes, size);
    const uint8_t *fixed = cursor_take(&cursor, COOKIE_OFFSET);

    if (cursor_be32(&cursor) != MAGIC_COOKIE ||
        memcmp(fixed, request_start, sizeof(request_start)) != 0)
        return false;
    *out = (struct dhcp_request){
        .transaction = load_be32(fixed + 4),
        .broadcast = load_be16(fixed + 10) & FLAG_BROADCAST,
        .current = load_be32(fixed + 12),
    };
    memcpy(out->mac, fixed + 28, MAC_SIZE);

    while (cursor.left > 0) {
        uint8_t option = cursor_u8(&cursor);

        if (option == OPTION_END)
            break;
        if (option == OPTION_PAD)
            continue;
        struct cursor value = cursor_child(&cursor, cursor_u8(&cursor));
        if (option == OPTION_TYPE)
            out->type = cursor_u8(&value);
        else if (option == OPTION_WANTED)
            out->wanted = cursor_be32(&value);
        else if (option == OPTION_SERVER)
            out->server = cursor_be32(&value);
        if (value.failed)
            return false;
    }
    return out->type != 0;
}

static uint8_t *put_option(uint8_t *at, enum option option, uint8_t size, uint32_t value)
{
    *at++ = (uint8_t)option;
    *at++ = size;
    while (size-- > 0)
        *at++ = (uint8_t)(value >> 8 * size);
    return at;
}

void dhcp_write(const struct dhcp_request *request, const struct dhcp_reply *reply,
                uint8_t out[DHCP_REPLY_SIZE])
{
    memset(out, 0, DHCP_REPLY_SIZE);
    memcpy(out, request_start, sizeof(request_start));
    out[0] = 2; // a reply
    store_be32(out + 4, request->transaction);
    store_be16(out + 10, request->broadcast ? FLAG_BROADCAST : 0);
    store_be32(out + 12, reply->type == DHCP_ACK ? request->current : 0);
    store_be32(out + 16, reply->address);
    memcpy(out + 28, request->mac, MAC_SIZE);
    store_be32(out + COOKIE_OFFSET, MAGIC_COOKIE);

    uint8_t *at = put_option(out + COOKIE_OFFSET + 4, OPTION_TYPE, 1, reply->type);
    at = put_option(at, OPTION_SERVER, 4, reply->server);
    if (reply->address)
        at = put_option(at, OPTION_LEASE_TIME, 4, LEASE_SECONDS);
    if (reply->type != DHCP_NAK) {
        at = put_option(at, OPTION_MASK, 4, reply->mask);
        at = put_option(at, OPTION_ROUTER, 4, reply->server);
        at = put_option(at, OPTION_NAME_SERVER, 4, reply->server);
        at = put_option(at, OPTION_MTU, 2, reply->mtu);
    }
    *at = OPTION_END;
}
