// SPDX-License-Identifier: BSD-3-Clause
// Reads the credential scope of a sandbox's Signature Version 4 request, and frames replies.
#include "honeynet/decoys/cloud/aws.h"

#include <stdlib.h>

struct aws_signer aws_signer(struct call *call)
{
    const char *header = text_after(call_header(call, "Authorization"), "AWS4-HMAC-SHA256");
    const char *scope = header ? text_after(strstr(header, "Credential="), "Credential=")
                               : call_parameter(call, "X-Amz-Credential");
    char *rest = scope ? call_format(call, "%.256s", scope) : NULL;
    const char *parts[4] = {0}; // key, date, region, service

    for (size_t i = 0; rest && i < COUNT_OF(parts); i++)
        parts[i] = strsep(&rest, "/");
    if (!rest || !text_plain(parts[0], "-_") || !text_plain(parts[3], "-"))
        return (struct aws_signer){"", ""};
    call->user = parts[0];
    return (struct aws_signer){parts[0], parts[3]};
}

bool aws_host_is(struct call *call, const char *service)
{
    const char *labels = call_format(call, ".%s", call->host);

    return name_within(call->host, "amazonaws.com") &&
           (strstr(labels, call_format(call, ".%s.", service)) ||
            strstr(labels, call_format(call, ".%s-", service)));
}

const char *aws_request_id(struct call *call, const char *header)
{
    const char *id = random_uuid(call_own(call, must_alloc(UUID_SIZE)));

    call_set(call, header, id);
    return id;
}

void aws_note_action(struct call *call, const char *service, const char *action)
{
    call->summary = call_format(call, "%s (%s:%.64s)", call->summary, service, action);
}

bool aws_answer(struct call *call, const char *service, const char *action, const char *result)
{
    const char *id = aws_request_id(call, AWS_REQUEST_ID);

    call_set(call, "Server", text_is(service, "ec2") ? "AmazonEC2" : "Server");
    if (text_is(service, "ec2"))
        return call_reply(call, 200, "text/xml",
                          "<%sResponse xmlns=\"http://ec2.amazonaws.com/doc/2016-11-15/\">\n"
                          "  <requestId>%s</requestId>%s\n</%sResponse>\n",
                          action, id, result, action);
    return call_reply(
        call, 200, "text/xml",
        "<%sResponse xmlns=\"https://%s.amazonaws.com/doc/%s/\">\n  <%sResult>%s</%sResult>\n"
        "  <ResponseMetadata><RequestId>%s</RequestId></ResponseMetadata>\n"
        "</%sResponse>\n",
        action, service, text_is(service, "iam") ? "2010-05-08" : "2011-06-15", action, result,
        action, id, action);
}

const char *aws_user_name(struct call *call, const char *key_id)
{
    static const char *const jobs[] = {"ci", "deploy", "backup", "terraform", "release"};
    const struct seed *seed = &call->flow->sandbox->seed;
    char suffix[7];

    return call_format(
        call, "${app}-%s-%s", jobs[seed_number(seed, key_id, 0, COUNT_OF(jobs) - 1)],
        seed_text(seed, call_format(call, "user of %s", key_id), ALPHABET_HEX, suffix, 6));
}

const char *aws_unique_id(struct call *call, const char *prefix, const char *name)
{
    char id[18];

    // A key's id is one letter shorter than the others.
    seed_text(&call->flow->sandbox->seed, call_format(call, "%s %s", prefix, name), ALPHABET_BASE32,
              id, text_is(prefix, "ASIA") ? 16 : 17);
    return call_format(call, "%s%s", prefix, id);
}

time_t aws_first_day(struct call *call)
{
    return strtoll(decoy_flow_fact(call->flow, "created_unix"), NULL, 10);
}
