// SPDX-License-Identifier: BSD-3-Clause
// The reads of AWS IAM and EC2 that the holder of a key tries first. sts.c denies all the rest.
#include "honeynet/decoys/cloud/aws.h"
#include "honeynet/decoys/table.h"

#define ARN "arn:aws:iam::${account}:"
#define USER(name, id)                                                                         \
    "<Path>/</Path><UserName>" name "</UserName><UserId>" id "</UserId><Arn>" ARN "user/" name \
    "</Arn><CreateDate>${created}</CreateDate>"
#define ROLE(name, id)                                                                    \
    "<member><Path>/</Path><RoleName>" name "</RoleName><RoleId>" id "</RoleId><Arn>" ARN \
    "role/" name "</Arn><CreateDate>${created}</CreateDate></member>"
#define POLICY(name)                                                                    \
    "<member><PolicyName>" name "</PolicyName><PolicyArn>arn:aws:iam::aws:policy/" name \
    "</PolicyArn></member>"
#define WHOLE "<IsTruncated>false</IsTruncated>"
#define GROUP "<groupId>sg-0${suffix}4c1e8a90d7</groupId><groupName>${app}-prod</groupName>"
#define VPC "<vpcId>vpc-0b7d52e1f3${suffix}</vpcId>"

// In a text, ^U stands for the caller's name, ^I for its id and ^K for its key; ^A and ^R for the
// ids of the administrator and of their role.
// clang-format off
static const struct read {
    const char *service, *actions, *text;
} reads[] = {
    {"iam", "GetUser", "<User>" USER("^U", "^I") "</User>"},
    {"iam", "ListUsers",
     "<Users><member>" USER("${admin}", "^A") "</member><member>" USER("^U", "^I") "</member></Users>" WHOLE},
    {"iam", "ListRoles",
     "<Roles>" ROLE("${role}", "${role_id}") ROLE("${company}-admin", "^R") "</Roles>" WHOLE},
    {"iam", "ListAttachedUserPolicies ListAttachedRolePolicies",
     "<AttachedPolicies>" POLICY("AmazonS3FullAccess") POLICY("SecretsManagerReadWrite")
     POLICY("IAMReadOnlyAccess") POLICY("AmazonEC2ReadOnlyAccess") "</AttachedPolicies>" WHOLE},
    {"iam", "ListUserPolicies ListRolePolicies", "<PolicyNames/>" WHOLE},
    {"iam", "ListGroups ListGroupsForUser", "<Groups/>" WHOLE},
    {"iam", "ListAccessKeys",
     "<AccessKeyMetadata><member><UserName>^U</UserName><AccessKeyId>^K</AccessKeyId>"
     "<Status>Active</Status><CreateDate>${created}</CreateDate></member></AccessKeyMetadata>" WHOLE},
    {"iam", "ListAccountAliases", "<AccountAliases><member>${company}-prod</member></AccountAliases>" WHOLE},
    {"ec2", "DescribeInstances",
     "<reservationSet><item><ownerId>${account}</ownerId><instancesSet><item>"
     "<instanceId>${instance}</instanceId><imageId>${image}</imageId>"
     "<instanceState><code>16</code><name>running</name></instanceState>"
     "<instanceType>m5.large</instanceType><launchTime>${created}</launchTime>"
     "<placement><availabilityZone>${aws_region}a</availabilityZone></placement>" VPC
     "<privateIpAddress>${address}</privateIpAddress><groupSet><item>" GROUP "</item></groupSet>"
     "<iamInstanceProfile><arn>" ARN "instance-profile/${role}</arn><id>${profile_id}</id></iamInstanceProfile>"
     "<tagSet><item><key>Name</key><value>${app}-prod</value></item></tagSet>"
     "</item></instancesSet></item></reservationSet>"},
    {"ec2", "DescribeRegions",
     "<regionInfo><item><regionName>us-east-1</regionName></item>"
     "<item><regionName>${aws_region}</regionName></item></regionInfo>"},
    {"ec2", "DescribeVpcs",
     "<vpcSet><item>" VPC "<state>available</state><cidrBlock>${subnet}.0/24</cidrBlock></item></vpcSet>"},
    {"ec2", "DescribeSecurityGroups",
     "<securityGroupInfo><item><ownerId>${account}</ownerId>" GROUP VPC "<ipPermissions><item>"
     "<ipProtocol>tcp</ipProtocol><fromPort>22</fromPort><toPort>22</toPort><ipRanges><item>"
     "<cidrIp>10.0.0.0/8</cidrIp></item></ipRanges></item></ipPermissions></item></securityGroupInfo>"},
};
// clang-format on

static const char *fill_in(struct call *call, const char *template, const char *key_id)
{
    const char *user = aws_user_name(call, key_id);
    char *rest = call_own(call, decoy_flow_expand(call->flow, template));
    const char *text = strsep(&rest, "^");

    while (rest) {
        char mark = *rest++;
        const char *value = mark == 'U'   ? user
                            : mark == 'K' ? key_id
                            : mark == 'R'
                                ? aws_unique_id(call, "AROA", call_format(call, "${company}-admin"))
                                : aws_unique_id(call, "AIDA", mark == 'I' ? user : "admin");

        text = call_format(call, "%s%s%s", text, value, strsep(&rest, "^"));
    }
    return text;
}

static bool serve(struct call *call, const char *service)
{
    struct aws_signer signer = aws_signer(call);
    const char *action = text_is(signer.service, service) ? call_parameter(call, "Action") : NULL;

    for (const struct read *read = reads; action && read < reads + COUNT_OF(reads); read++) {
        if (text_is(read->service, service) && text_among(action, read->actions)) {
            aws_note_action(call, service, action);
            call_faked(call, "the answer to %s:%s", service, action);
            return aws_answer(call, service, action, fill_in(call, read->text, signer.key_id));
        }
    }
    return false;
}

static bool serve_iam(struct call *call)
{
    return serve(call, "iam");
}

static bool serve_ec2(struct call *call)
{
    return serve(call, "ec2");
}

const struct web_decoy iam_decoy = {"iam", serve_iam}, ec2_decoy = {"ec2", serve_ec2};
