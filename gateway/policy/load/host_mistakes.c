// SPDX-License-Identifier: BSD-3-Clause
// Words the error for what an operator wrote in place of a host name.
#include "policy/load/loader.h"

bool load_refuse_host(struct conf *conf, const config_setting_t *item, const char *text)
{
    const char *scheme = strstr(text, "://");
    const char *host = scheme ? scheme + 3 : text;
    struct prefix prefix;

    if (prefix_parse(text, &prefix))
        return conf_fail(conf, item, "\"%s\" is not a host name; write addresses = [\"%s\"];", text,
                         text);

    const char *user = memchr(host, '@', strcspn(host, "/"));

    host = user ? user + 1 : host;

    int size = (int)strcspn(host, ":/?#");
    int port_size = host[size] == ':' ? (int)strspn(host + size + 1, "0123456789") : 0;
    const char *path = strchrnul(host, '/');
    bool has_path = path[0] && path[1];

    if (strpbrk(text, ", "))
        return conf_fail(conf, item,
                         "\"%.200s\" is not one host name; write hosts = [\"a.test\", \"b.test\"];",
                         text);
    if (size > 0 && (scheme || host[size]))
        return conf_fail(conf, item,
                         "\"%.200s\" is %s, not a host name; write hosts = [\"%.*s\"];%s%.*s%s%s",
                         text, scheme || *path ? "a URL" : "a host and port", size, host,
                         port_size ? " ports = [" : "", port_size, host + size + (port_size > 0),
                         port_size ? "];" : "", has_path ? " and put the path under 'paths'" : "");
    if (strchr(text, '*') || text[0] == '.')
        return conf_fail(
            conf, item,
            "\"%.200s\" is not a host pattern; \"*.a.test\" is one label, \"**.a.test\" "
            "one or more, and \"**\" any name",
            text);
    return conf_fail(conf, item, "\"%.200s\" is not a well-formed host name", text);
}
