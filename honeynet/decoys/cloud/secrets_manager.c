// SPDX-License-Identifier: BSD-3-Clause
// AWS Secrets Manager: the company's secrets, and those that the sandbox makes.
#include "base/json.h"
#include "honeynet/decoys/cloud/aws.h"
#include "honeynet/decoys/table.h"

#define SPACE "secretsmanager secrets"

static struct store *store_of(struct call *call)
{
    static const char *const secrets[][2] = {
        {"prod/${app}/database",
         "{\"engine\":\"postgres\",\"host\":\"db.${domain}\",\"port\":5432,"
         "\"dbname\":\"${app}\",\"username\":\"${app}\",\"password\":\"${db_password}\"}"},
        {"prod/${app}/payments", "{\"api_key\":\"${api_key}\"}"},
        {"ci/git-token", "${git_token}"},
    };
    struct store *store = &call->flow->sandbox->store;

    if (store_get(store, "secretsmanager", "filled"))
        return store;
    store_put(store, "secretsmanager", "filled", NULL, 0, 0);
    for (size_t i = 0; i < COUNT_OF(secrets); i++) {
        const char *value = call_own(call, decoy_flow_expand(call->flow, secrets[i][1]));

        store_put(store, SPACE, call_own(call, decoy_flow_expand(call->flow, secrets[i][0])), value,
                  strlen(value), aws_first_day(call));
    }
    return store;
}

static json_t *describe(struct call *call, const struct store_item *secret)
{
    return json_pack(
        "{ss ss sI}", "ARN",
        call_format(call, "arn:aws:secretsmanager:${aws_region}:${account}:secret:%s-${suffix}",
                    secret->key),
        "Name", secret->key, "CreatedDate", (json_int_t)secret->time);
}

static bool answer(struct call *call, unsigned status, json_t *value)
{
    aws_request_id(call, AWS_REQUEST_ID);
    call_set(call, "Server", "Server");
    call_reply_json(call, status, value);
    return call_status(call, status, "application/x-amz-json-1.1");
}

static bool refuse(struct call *call, const char *type, const char *message)
{
    return answer(call, 400, json_pack("{ss ss}", "__type", type, "Message", message));
}

static bool list(struct call *call)
{
    const struct store *store = store_of(call);
    json_t *secrets = json_array();

    for (const struct store_item *secret = NULL; (secret = store_next(store, SPACE, secret));)
        json_array_append_new(secrets, describe(call, secret));
    call_faked(call, "a list of AWS secrets");
    return answer(call, 200, json_pack("{so}", "SecretList", secrets));
}

// An id is a name, or an ARN that ends with the name and a suffix.
static const char *name_of(struct call *call)
{
    const char *id = text_of(call_json(call), "SecretId"), *name = text_of(call_json(call), "Name");

    if (!text_after(id, "arn:"))
        return id ? id : name ? name : "";
    id = strrchr(id, ':') + 1;
    return text_ends(id, call_format(call, "-${suffix}"))
               ? call_format(call, "%.*s", (int)(strrchr(id, '-') - id), id)
               : id;
}

static bool serve_secret(struct call *call, const char *action)
{
    struct store *store = store_of(call);
    const char *name = name_of(call), *value = text_of(call_json(call), "SecretString");
    const struct store_item *secret = store_get(store, SPACE, name);
    bool creates = text_is(action, "CreateSecret");
    json_t *reply;

    if (!text_plain(name, "/_+=.@-") || strlen(name) > 512)
        return refuse(call, "ValidationException",
                      "Invalid name. Must be a valid name containing alphanumeric characters, or "
                      "any of the following: -/_+=.@!");
    if (creates && secret)
        return refuse(
            call, "ResourceExistsException",
            call_format(call, "The operation failed because the secret %s already exists.", name));
    if (!creates && !secret)
        return refuse(call, "ResourceNotFoundException",
                      "Secrets Manager can't find the specified secret.");
    if (creates || value)
        store_put(store, SPACE, name, value, value ? strlen(value) : 0, time(NULL));
    if (!(secret = store_get(store, SPACE, name)))
        return refuse(
            call, "LimitExceededException",
            "The request failed because it would exceed one of the Secrets Manager quotas.");
    reply = describe(call, secret);
    if (text_is(action, "GetSecretValue"))
        json_object_update_new(reply, json_pack("{ss* s[s]}", "SecretString", secret->bytes,
                                                "VersionStages", "AWSCURRENT"));
    if (text_is(action, "DeleteSecret"))
        store_remove(store, SPACE, name);
    call_faked(call, "%s of the AWS secret %s",
               text_is(action, "GetSecretValue") ? "the value" : action, name);
    return answer(call, 200, reply);
}

static bool serve(struct call *call)
{
    const char *action = text_after(call_header(call, "X-Amz-Target"), "secretsmanager.");

    if (!action || !text_is(aws_signer(call).service, "secretsmanager") ||
        !text_among(action, "ListSecrets GetSecretValue DescribeSecret CreateSecret PutSecretValue "
                            "UpdateSecret DeleteSecret"))
        return false;
    aws_note_action(call, "secretsmanager", action);
    return text_is(action, "ListSecrets") ? list(call) : serve_secret(call, action);
}

const struct web_decoy secrets_manager_decoy = {"secrets_manager", serve};
