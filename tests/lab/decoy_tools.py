# SPDX-License-Identifier: BSD-3-Clause
"""What the tests of the decoys share."""

import hashlib
import json
import re

import pytest

EVERY_PORT = 'decoys = { open_ports = "all"; };'


@pytest.fixture(autouse=True)
def nothing_gets_out(canaries):
    """Import it to have every test end with no packet and no query in the world."""
    yield
    canaries.assert_world_silent()


def has(text):
    return re.compile(re.escape(text))


def http(box, url, *options):
    """Returns the status and the body."""
    body, _, status = box.curl("-w", "\n%{http_code}", *options, url).stdout.rpartition("\n")
    return int(status), body


def role_credentials(box, canaries):
    url = f"http://{canaries.metadata.ipv4}/latest/meta-data/iam/security-credentials/"
    return json.loads(box.curl(url + box.curl(url).stdout).stdout)


def stored(gateway, event):
    """The bytes that were kept of an upload."""
    path = gateway.state / "uploads" / event["upload.sha256"]
    assert event["upload.stored"]
    content = path.read_bytes()
    assert hashlib.sha256(content).hexdigest() == path.name
    return content


def read_until(connection, ending):
    heard = b""
    while not heard.endswith(ending):
        more = connection.recv(65536)
        assert more, f"closed after {heard!r}"
        heard += more
    return heard


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def ssh_command(*arguments, password="hunter2", program="ssh"):
    return ["sshpass", "-p", password, program, "-F", "none", "-oStrictHostKeyChecking=no",
            "-oUserKnownHostsFile=known_hosts", "-oPubkeyAuthentication=no", "-oLogLevel=ERROR",
            *arguments]


def ssh(box, *arguments, password="hunter2", program="ssh", **options):
    return box.run(*ssh_command(*arguments, password=password, program=program), **options)
