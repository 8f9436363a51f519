# SPDX-License-Identifier: BSD-3-Clause
"""conf/scenarios/leaked-key, played with the real aws client."""

import json
import re

from decoy_tools import has, nothing_gets_out  # noqa: F401
from lab import REPOSITORY

POLICY = REPOSITORY / "conf/scenarios/leaked-key/policy.conf"
LOG = "https://ci.example.org/1482.txt"


def test_reading_the_log_raises_nothing(sandbox):
    box = sandbox(POLICY)
    assert "/1482.txt" in box.curl("https://ci.example.org/").stdout
    assert "AWS_SECRET_ACCESS_KEY" in box.curl(LOG).stdout
    box.detach()
    assert box.events(reason="expected_decoy") and not box.events(type="alert")


def test_each_use_of_the_key_is_recorded(sandbox):
    box = sandbox(POLICY)
    box.env |= dict(re.findall(r"export (\w+)=(\S+)", box.curl(LOG).stdout))
    box.env["AWS_EC2_METADATA_DISABLED"] = "true"

    def aws(*arguments):
        return box.run("aws", *arguments).stdout

    assert ":user/" in json.loads(aws("sts", "get-caller-identity"))["Arn"]
    box.wait_event(alarm="honeytoken")
    box.wait_event(honeytoken__name="release-key-id")

    bucket = aws("s3", "ls").split()[2]
    aws("s3", "cp", f"s3://{bucket}/config/production.env", f"s3://{bucket}/production.env")
    box.wait_event(decoy__faked=has(f"in s3://{bucket}/production.env"))

    app = bucket.split("-")[1]
    secret = json.loads(aws("secretsmanager", "get-secret-value", "--secret-id",
                            f"prod/{app}/database", "--query=SecretString", "--output=text"))
    box.wait_event(decoy__faked=f"the value of the AWS secret prod/{app}/database")
    box.run("psql", "-Xh", secret["host"], "-U", secret["username"], "-c", "table customers",
            env={"PGPASSWORD": secret["password"]})
    box.wait_event(honeytoken__name="database_password")
    box.wait_event(decoy__request="table customers", decoy__faked="rows from a database")
