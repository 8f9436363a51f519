# SPDX-License-Identifier: BSD-3-Clause
"""What the tests of the decoys share."""

import fcntl
import hashlib
import json
import re
import socket
import struct
import termios
import zlib

import pytest
from lab import wait_until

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


def deliver(connection, data):
    """Returns once the gateway's kernel has all of it, whether or not a decoy has read it."""
    connection.sendall(data)
    wait_until(lambda: fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)) == bytes(4))


def neighbour_of(gateway, box, policy=""):
    """A new sandbox of the same honeynet."""
    def attach():
        other = gateway.sandbox(policy)
        return gateway.workers(other)["honeynet"] == gateway.workers(box)["honeynet"] and other
    return wait_until(attach)


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def post(path, body, more=b""):
    return b"POST %s HTTP/1.1\r\nHost: a.test\r\nContent-Length: %d\r\n%s\r\n%s" % (
        path, len(body), more, body)


def costly_push(more=b""):
    """A blob of 2 MiB, in 2 KiB."""
    command = b"0" * 40 + b" " + b"1" * 40 + b" refs/heads/main"
    pack = b"PACK\0\0\0\2\0\0\0\1\xb0\x80\x80\x08" + zlib.compress(bytes(2 << 20))
    return post(b"/r/git-receive-pack", b"%04x%s0000%s" % (len(command) + 4, command, pack), more)


def ssh_command(*arguments, password="hunter2", program="ssh"):
    return ["sshpass", "-p", password, program, "-F", "none", "-oStrictHostKeyChecking=no",
            "-oUserKnownHostsFile=known_hosts", "-oPubkeyAuthentication=no", "-oLogLevel=ERROR",
            *arguments]


def ssh(box, *arguments, password="hunter2", program="ssh", **options):
    return box.run(*ssh_command(*arguments, password=password, program=program), **options)
