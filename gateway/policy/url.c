// SPDX-License-Identifier: BSD-3-Clause
// Splits a URL that an operator gave.
#include "policy/url.h"

#include <stdlib.h>
#include <strings.h>

#include "base/text.h"

static const struct {
    const char *prefix;
    bool tls;
    bool websocket;
} schemes[] = {
    {"https://", true, false},
    {"http://", false, false},
    {"wss://", true, true},
    {"ws://", false, true},
};

// Cuts `host` in place.
static bool parse_authority(char *host, struct url *out, struct error *error)
{
    char *bracket = host[0] == '[' ? strchr(host, ']') : NULL;
    char *colon = strchr(bracket ? bracket : host, ':');
    uint64_t port = out->port;

    if (colon && strchr(colon + 1, ':'))
        return fail(error, "an IPv6 address goes in brackets: [2001:db8::1]:443");
    if (colon && (!number_parse(colon + 1, UINT16_MAX, &port) || port == 0))
        return fail(error, "a port is a number from 1 to 65535");
    if (colon)
        *colon = '\0';
    if (!*host || port == 0)
        return fail(error, "expected a URL, such as https://a.test/path, or HOST:PORT");
    out->port = (uint16_t)port;
    if (bracket && !bracket[1]) {
        *bracket = '\0';
        out->is_address = addr_parse(host + 1, &out->addr);
        return out->is_address || fail(error, "what is in brackets is not an IPv6 address");
    }
    out->is_address = addr_parse(host, &out->addr);
    if (out->is_address || !name_from_unicode(host, out->name))
        out->name[0] = '\0';
    return true;
}

bool url_parse(const char *text, struct url *out, struct error *error)
{
    *out = (struct url){0};
    for (size_t i = 0; i < COUNT_OF(schemes) && !out->has_scheme; i++) {
        if (strncasecmp(text, schemes[i].prefix, strlen(schemes[i].prefix)) != 0)
            continue;
        text += strlen(schemes[i].prefix);
        *out = (struct url){.has_scheme = true,
                            .tls = schemes[i].tls,
                            .websocket = schemes[i].websocket,
                            .port = schemes[i].tls ? 443 : 80};
    }
    if (!out->has_scheme && strstr(text, "://"))
        return fail(error, "a URL is http, https, ws or wss; for anything else give HOST:PORT");
    out->rest = text + strcspn(text, "/?#");
    if (!out->has_scheme && *out->rest)
        return fail(error, "a path needs a whole URL, such as https://a.test/path");

    char *authority = must_format("%.*s", (int)(out->rest - text), text);
    char *user_end = strrchr(authority, '@');
    bool ok = parse_authority(user_end ? user_end + 1 : authority, out, error);

    free(authority);
    return ok;
}
