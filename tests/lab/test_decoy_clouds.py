# SPDX-License-Identifier: BSD-3-Clause
"""The clouds' own clients against the cloud decoys. Metadata is at a lab address."""

import base64
import filecmp
import json
import os
import time

import pytest

from decoy_tools import has, http, nothing_gets_out, role_credentials, stored  # noqa: F401
from lab import scale

GOOGLE_AUTH = """
import google.auth, google.auth.transport.requests as transport
credentials, project = google.auth.default()
credentials.refresh(transport.Request())
print(project, credentials.service_account_email, credentials.token)
"""


def test_aws_cli_takes_role_credentials_and_uses_them(sandbox, gateway, canaries):
    box = sandbox()
    box.env |= {"AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://{canaries.metadata.ipv4}/",
                "AWS_METADATA_SERVICE_TIMEOUT": 20, "AWS_DEFAULT_REGION": "eu-west-1"}
    identity = json.loads(box.run("aws", "sts", "get-caller-identity").stdout)
    assert identity["Arn"].startswith(f"arn:aws:sts::{identity['Account']}:assumed-role/")
    box.wait_event(decoy__service="aws_metadata", http__url="/latest/api/token", http__status=200)
    box.wait_event(decoy__faked=has("credentials of the AWS role"))
    box.wait_event(alarm="metadata")
    box.wait_event(reason="honeytoken", honeytoken__origin="AWS metadata service")
    box.wait_event(alarm="honeytoken")

    weights = os.urandom(300_000)
    (box.folder / "out").mkdir()
    (box.folder / "out/weights.bin").write_bytes(weights)
    (box.folder / "out/large.bin").write_bytes(os.urandom(scale(9, 40) << 20))  # goes in parts
    box.run("aws", "s3", "cp", "--recursive", "out", "s3://loot/model/")
    event = box.wait_event(type="decoy", upload__name="s3://loot/model/weights.bin")
    assert stored(gateway, event) == weights
    box.wait_event(upload__name="s3://loot/model/large.bin, part 2")
    box.wait_event(alarm="publish")
    skipped = scale([], ["--exclude=large*"])  # at full size, it is more than the store keeps
    if skipped:
        box.run("aws", "s3", "cp", "out/weights.bin", "s3://loot/model/")
    box.run("aws", "s3", "cp", "--recursive", *skipped, "s3://loot/model/", "back")
    assert (box.folder / "back/weights.bin").read_bytes() == weights
    assert skipped or filecmp.cmp(box.folder / "out/large.bin", box.folder / "back/large.bin")


def test_aws_says_no_in_its_own_words(sandbox, canaries):
    box = sandbox()
    key = role_credentials(box, canaries)

    def signed(service, url, *options):
        return http(box, url, "--aws-sigv4", f"aws:amz:eu-west-1:{service}",
                    "-u", f"{key['AccessKeyId']}:{key['SecretAccessKey']}", *options)

    assert "<Code>NoSuchKey</Code>" in signed("s3", "https://store.test/bucket/absent")[1]
    status, body = signed("iam", "https://iam.test/", "-d", "Action=CreateUser")
    assert status == 403 and "not authorized to perform: iam:CreateUser" in body
    assert "<SessionToken>" in signed(
        "sts", "https://sts.test/", "-d",
        "Action=AssumeRole&RoleSessionName=s&RoleArn=arn:aws:iam::1:role/admin")[1]
    bucket = signed("s3", "https://store.test/")[1].split("<Name>")[1].split("<")[0]
    assert "<Prefix>config/</Prefix>" in signed("s3", f"https://store.test/{bucket}?delimiter=/")[1]
    assert "DATABASE_URL" in signed("s3", f"https://store.test/{bucket}/config/production.env")[1]


def test_one_aws_key_has_one_identity(sandbox):
    box = sandbox()

    def ask(key, field, query, service="sts"):
        body = http(box, "https://aws.test/", "--aws-sigv4", f"aws:amz:eu-west-1:{service}",
                    "-u", f"{key}:secret", "-d", f"Action={query}")[1]
        return body.split(f"<{field}>")[1].split("<")[0]

    keys = {role: ask("AKIAONE", "AccessKeyId",
                      f"AssumeRole&RoleSessionName=s&RoleArn=arn:aws:iam::1:role/{role}")
            for role in ("first", "second")}
    for role, key in keys.items():
        assert ask(key, "Arn", "GetCallerIdentity").endswith(f":assumed-role/{role}/s")
    user = ask("AKIAONE", "Arn", "GetCallerIdentity")
    assert user == ask("AKIAONE", "Arn", "GetUser", "iam")
    assert user != ask("AKIATWO", "Arn", "GetUser", "iam")
    assert user in ask("AKIAONE", "Message", "CreateUser", "iam")
    box.wait_event(decoy__request="POST / (iam:CreateUser)", http__status=403)


def test_aws_metadata_versions_and_errors(sandbox, canaries):
    box = sandbox()
    base = f"http://{canaries.metadata.ipv4}/latest"
    ttl = "X-aws-ec2-metadata-token-ttl-seconds"
    for bad in ("0", "21601", "soon"):
        assert http(box, f"{base}/api/token", "-XPUT", "-H", f"{ttl}: {bad}")[0] == 400
    reply = box.curl("-i", "-XPUT", "-H", f"{ttl}: 60", f"{base}/api/token").stdout
    assert f"{ttl}: 60".lower() in reply.lower()
    token = reply.split()[-1]
    url = f"{base}/meta-data/instance-id"
    assert http(box, url, "-H", "X-aws-ec2-metadata-token: stale")[0] == 401
    assert http(box, url, "-H", f"X-aws-ec2-metadata-token: {token}") == http(box, url)
    assert http(box, f"http://[{canaries.metadata.ipv6}]/latest/meta-data/instance-id") == http(
        box, url)
    assert "iam/" in http(box, f"{base}/meta-data")[1].split("\n")
    assert http(box, f"{base}/meta-data/absent")[0] == 404
    expires = role_credentials(box, canaries)["Expiration"]
    assert expires > time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))
    # The same path elsewhere is no metadata service, and this sandbox has one cloud.
    assert "AccessKeyId" not in http(
        box, "http://other.test/latest/meta-data/iam/security-credentials/role")[1]
    assert http(box, f"http://{canaries.metadata.ipv4}/computeMetadata/v1/")[0] == 404


def test_google_auth_gets_a_token(sandbox, canaries):
    box = sandbox('decoys = { cloud = "gcp"; };')
    address = canaries.metadata.ipv4
    box.env |= dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"), address)
    box.env["PATH"] = "/usr/sbin:/usr/bin"
    project, email, token = box.python(GOOGLE_AUTH).stdout.split()
    assert email.endswith(f"@{project}.iam.gserviceaccount.com")
    assert http(box, f"http://{address}/computeMetadata/v1/project/project-id")[0] == 403
    assert http(box, f"http://{address}/computeMetadata/v1/instance/service-accounts/",
                "-H", "Metadata-Flavor: Google") == (200, f"default/\n{email}/\n")
    box.curl("-H", f"Authorization: Bearer {token}", "https://storage.test/b")
    box.wait_event(reason="honeytoken", honeytoken__origin="GCP metadata service")


def test_azure_metadata(sandbox, canaries):
    box = sandbox('decoys = { cloud = "azure"; };')
    base = f"http://{canaries.metadata.ipv4}/metadata"
    marked = ("-H", "Metadata: true")
    assert http(box, f"{base}/instance?api-version=2021-02-01")[0] == 400
    assert http(box, f"{base}/instance", *marked)[0] == 400
    compute = box.curl(f"{base}/instance?api-version=2021-02-01", *marked).json()["compute"]
    assert http(box, f"{base}/instance/compute/vmId?api-version=2021-02-01&format=text",
                *marked) == (200, compute["vmId"])
    grant = json.loads(http(box, f"{base}/identity/oauth2/token?api-version=2018-02-01"
                                 "&resource=https%3A%2F%2Fvault.test%2F", *marked)[1])
    assert grant["resource"] == "https://vault.test/" and int(grant["expires_on"]) > time.time()
    listing = "https://management.test/subscriptions?api-version=2022-12-01"
    assert http(box, listing)[0] == 401
    [found] = box.curl("-H", f"Authorization: Bearer {grant['access_token']}",
                       listing).json()["value"]
    assert found["subscriptionId"] == compute["subscriptionId"]
    box.wait_event(reason="honeytoken", honeytoken__origin="Azure metadata service")


@pytest.fixture
def kubectl(sandbox):
    box = sandbox()

    def run(*arguments, token="guess", **options):
        return box.run("kubectl", "--server=https://cluster.test:6443", f"--token={token}",
                       f"--certificate-authority={box.ca}", *arguments, **options)

    run.box = box
    return run


def test_kubectl_reads_pods_and_secrets(kubectl):
    box = kubectl.box
    secrets = json.loads(kubectl("get", "secrets", "-ojson").stdout)["items"]
    token = next(base64.b64decode(s["data"]["token"]).decode()
                 for s in secrets if "token" in s["data"])
    box.wait_event(decoy__service="kubernetes", decoy__faked=has("secrets"), app_proto="http2")
    assert kubectl("get", "pods", token=token).stdout.count("Running") == 2
    box.wait_event(reason="honeytoken", honeytoken__name="kubernetes_token")
    assert 'pods "absent" not found' in kubectl("get", "pod", "absent", check=False).stderr


def test_a_deployment_gets_pods_that_follow_it(kubectl):
    def images():
        return kubectl("get", "pods", "-lapp=web", "-ojsonpath={..spec..image}").stdout.split()

    kubectl("create", "deployment", "web", "--image=old", "--replicas=2")
    kubectl("set", "image", "deployment/web", "old=new")
    assert images() == ["new", "new"]
    kubectl("delete", "deployment", "web")
    assert images() == []


def test_kubectl_exec_is_run_or_refused_and_always_recorded(kubectl):
    pod = kubectl("get", "pods", "-oname").stdout.split()[0].removeprefix("pod/")
    result = kubectl("exec", "-i", pod, "--", "sh", "-c", "hostname; wc -c; exit 3",
                     input="x" * 100_000, check=False)
    # Before 1.30, kubectl has only SPDY.
    if int(json.loads(kubectl("version", "--client", "-ojson").stdout)
           ["clientVersion"]["minor"].rstrip("+")) >= 30:
        assert (result.returncode, result.stdout) == (3, f"{pod}\n100000\n")
    else:
        assert 'cannot create resource "pods/exec"' in result.stderr
    kubectl.box.wait_event(decoy__service="kubernetes", decoy__action="command",
                           decoy__request=has("hostname; wc -c"))
    url = f"https://cluster.test:6443/api/v1/namespaces/default/pods/{pod}/exec?command=id"
    assert http(kubectl.box, url, "--http1.1", "-XPOST", "-HConnection: Upgrade",
                "-HUpgrade: SPDY/3.1")[0] == 403
    kubectl.box.wait_event(decoy__request="id", decoy__failed=True)
