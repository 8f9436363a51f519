// SPDX-License-Identifier: BSD-3-Clause
// AWS STS. A sandbox's signed request to an AWS service that has no decoy is denied here too, as it
// would be to a role without the permission.
#include "honeynet/core/encoding.h"
#include "honeynet/decoys/cloud/aws.h"
#include "honeynet/decoys/table.h"

#define XMLNS "https://sts.amazonaws.com/doc/2011-06-15/"
#define ROLE_ARN "arn:aws:sts::${account}:assumed-role/${role}/${instance}"

static bool refuse(struct call *call, unsigned status, const char *code, const char *message)
{
    return call_reply(call, status, "text/xml",
                      "<ErrorResponse xmlns=\"" XMLNS "\">\n  <Error>\n    <Type>Sender</Type>\n"
                      "    <Code>%s</Code>\n    <Message>%s</Message>\n  </Error>\n"
                      "  <RequestId>%s</RequestId>\n</ErrorResponse>\n",
                      code, call_escape(call, message), aws_request_id(call, AWS_REQUEST_ID));
}

// A key from AssumeRole is that session, any other temporary key is the instance's role, and a
// lasting key is a user of its own.
static const char *arn_of(struct call *call, const char *key_id)
{
    const struct store_item *assumed = store_get(&call->flow->sandbox->store, "sts", key_id);

    return assumed && assumed->bytes ? call_format(call, "%s", assumed->bytes)
           : text_after(key_id, "ASIA")
               ? call_format(call, ROLE_ARN)
               : call_format(call, "arn:aws:iam::${account}:user/%s", aws_user_name(call, key_id));
}

static const char *id_of(struct call *call, const char *arn)
{
    const char *name = strchr(arn, '/') + 1, *session = strchr(name, '/'), *role;

    if (!session)
        return aws_unique_id(call, "AIDA", name);
    role = call_format(call, "%.*s", (int)(session - name), name);
    return call_format(call, "%s:%s",
                       text_is(role, decoy_flow_fact(call->flow, "role"))
                           ? decoy_flow_fact(call->flow, "role_id")
                           : aws_unique_id(call, "AROA", role),
                       session + 1);
}

static bool give_identity(struct call *call, const char *arn)
{
    call_faked(call, "AWS identity %s", arn);
    return aws_answer(call, "sts", "GetCallerIdentity",
                      call_format(call,
                                  "<Arn>%s</Arn><UserId>%s</UserId><Account>${account}</Account>",
                                  arn, id_of(call, arn)));
}

// The first session gets the key that is a honeytoken. All share the secret and the session token,
// which are honeytokens too, and the second of which is sent with every request.
static const char *issue_key(struct call *call, const char *arn)
{
    struct store *store = &call->flow->sandbox->store;
    const char *key_id = decoy_flow_fact(call->flow, "sts_key_id");

    if (store_get(store, "sts", key_id) && !text_is(arn_of(call, key_id), arn))
        key_id = aws_unique_id(call, "ASIA", arn);
    store_put(store, "sts", key_id, arn, strlen(arn), time(NULL));
    return key_id;
}

static bool assume_role(struct call *call)
{
    const char *role = call_parameter(call, "RoleArn"), *arn;
    const char *session = call_parameter(call, "RoleSessionName");

    if (!text_after(role, "arn:aws:iam::") || !strchr(role, '/') ||
        !text_plain(role, ":/+=,.@-_") || !session || !text_plain(session, "+=,.@-_"))
        return refuse(call, 400, "ValidationError", "RoleArn or RoleSessionName is invalid");
    arn = call_format(call, "arn:aws:sts::${account}:assumed-role%.65s/%.64s", strrchr(role, '/'),
                      session);
    call_faked(call, "credentials of the AWS role %s", role);
    return aws_answer(call, "sts", "AssumeRole",
                      call_format(call,
                                  "<Credentials><AccessKeyId>%s</AccessKeyId>"
                                  "<SecretAccessKey>${sts_secret}</SecretAccessKey>"
                                  "<SessionToken>${sts_session}</SessionToken>"
                                  "<Expiration>%s</Expiration></Credentials><AssumedRoleUser>"
                                  "<AssumedRoleId>%s</AssumedRoleId><Arn>%s</Arn>"
                                  "</AssumedRoleUser>",
                                  issue_key(call, arn),
                                  call_date(call, time(NULL) + 3600, DATE_ISO), id_of(call, arn),
                                  arn));
}

// AWS words a denial in one of three formats, depending on the service's protocol.
static bool deny(struct call *call, struct aws_signer signer, const char *action, const char *name)
{
    const char *service = signer.service;
    const char *message = call_format(call,
                                      "User: %s is not authorized to perform: %s:%.64s because no "
                                      "identity-based policy allows it",
                                      arn_of(call, signer.key_id), service, name);

    if (text_is(service, "ec2"))
        return call_reply(call, 403, "text/xml",
                          "<Response><Errors><Error><Code>UnauthorizedOperation</Code><Message>%s"
                          "</Message></Error></Errors><RequestID>%s</RequestID></Response>",
                          message, aws_request_id(call, AWS_REQUEST_ID));
    if (action)
        return refuse(call, 403, "AccessDenied", message);
    call_set(call, "x-amzn-ErrorType", "AccessDeniedException");
    return call_reply(call, 400, "application/x-amz-json-1.1",
                      "{\"__type\":\"AccessDeniedException\",\"Message\":\"%s\"}", message);
}

static bool serve(struct call *call)
{
    struct aws_signer signer = aws_signer(call);
    const char *action, *name;

    if (!*signer.service && !aws_host_is(call, "sts"))
        return false;
    action = call_parameter(call, "Action");
    call_set(call, "Server", "Server");
    if (!*signer.service)
        return refuse(call, 403, "MissingAuthenticationToken",
                      "Request is missing Authentication Token");
    name = action ? action : text_after(strrchr(call_header(call, "X-Amz-Target"), '.'), ".");
    name = name && text_plain(name, "") ? name : "*";
    aws_note_action(call, signer.service, name);
    if (text_is(signer.service, "sts") && action && text_is(action, "GetCallerIdentity"))
        return give_identity(call, arn_of(call, signer.key_id));
    if (text_is(signer.service, "sts") && action && text_is(action, "AssumeRole"))
        return assume_role(call);
    return deny(call, signer, action, name);
}

const struct web_decoy sts_decoy = {"sts", serve};
