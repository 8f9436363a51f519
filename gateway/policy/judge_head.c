// SPDX-License-Identifier: BSD-3-Clause
// Takes the facts that the judge needs from the head of a sandbox's request.
#include "policy/judge_head.h"

#include <ctype.h>

// CGI turns every mark in a field's name into an underscore, so any will do for a hyphen.
static int folded(char sign)
{
    return isalnum((unsigned char)sign) ? tolower((unsigned char)sign) : '-';
}

bool field_is_spelled(const struct http_field *field, const char *usual)
{
    const char *name = field->name;

    for (; *name && *usual; name++, usual++)
        if (folded(*name) != folded(*usual))
            return false;
    return *name == *usual;
}

void remove_every_spelling(struct http_head *head, const char *usual)
{
    size_t kept = 0;

    for (size_t i = 0; i < head->field_count; i++)
        if (!field_is_spelled(&head->fields[i], usual))
            head->fields[kept++] = head->fields[i];
    head->field_count = kept;
}

bool overrides_method(const struct http_field *field)
{
    return (field->name[0] | 0x20) == 'x' && (field_is_spelled(field, "x-http-method-override") ||
                                              field_is_spelled(field, "x-http-method") ||
                                              field_is_spelled(field, "x-method-override"));
}

struct ruling judge_head(const struct policy *policy, const struct site *site,
                         const struct destination *to, const struct http_head *head, bool tls,
                         const struct package *redirected)
{
    struct request_facts facts = {
        .redirected = redirected,
        .host = head->authority,
        .method = head->method,
        .target = head->target,
        .tls = tls,
        .websocket = head->websocket,
        .has_body = head->has_body && !head->websocket && !(head->has_length && head->length == 0),
    };
    struct ruling ruling = {0};
    struct http_host host;

    if (http_host_parse(head->authority, &host)) {
        facts.host = host.name;
        facts.host_port = host.port;
    }
    // Servers differ on which of several overrides counts, so one rule must allow them all. Its
    // secret could otherwise go with a method that only another rule allows.
    for (size_t i = 0, overrides = 0; i < head->field_count; i++) {
        if (!overrides_method(&head->fields[i]))
            continue;
        if (++overrides > LIMIT_METHOD_OVERRIDES)
            return judge_refusal(policy, ruling.rule, REASON_METHOD_NOT_ALLOWED);

        const struct rule *earlier = ruling.rule;

        facts.method_override = head->fields[i].value;
        ruling = judge_request(policy, site, to, &facts);
        if (ruling.verdict != VERDICT_ALLOW)
            return ruling;
        if (earlier && earlier != ruling.rule)
            return judge_refusal(policy, ruling.rule, REASON_METHOD_NOT_ALLOWED);
    }
    return facts.method_override ? ruling : judge_request(policy, site, to, &facts);
}
