# SPDX-License-Identifier: BSD-3-Clause
"""What takes a right away is on the disk before it is answered. strace slows the disk down."""

import re

import pytest

from control_tools import ALLOW_OK


@pytest.mark.parametrize("method, route, body, synced", [
    ("PUT", "/policy", {"policy": ""}, ["sandboxes/guest.json", "sandboxes"]),
    ("POST", "/halt", {}, ["holds/guest.json", "holds"]),
    ("DELETE", "", None, ["sandboxes"])], ids=["policy", "halt", "detach"])
def test_the_reply_follows_the_sync(private_gateway, folder, method, route, body, synced):
    gateway = private_gateway()
    # Unlike a namespace, a vhost-user sandbox is restored after a reboot.
    guest = gateway.attach("--vhost-user", folder / "vhost", policy=ALLOW_OK, name="guest")
    trace = folder / "trace"
    with gateway.host.spawn("strace", "-fy", "-o", trace, "-e", "trace=fsync,writev", "-e",
                            "inject=fsync:delay_enter=100ms", "-p", gateway.process.pid) as strace:
        strace.wait_for_output(r"Process \d+ attached")  # said once it has every thread
        gateway.api(method, guest.route + route, body)
        strace.wait_until(lambda: "HTTP/1.1 200" in trace.read_text(), "the reply in the trace")
    before = trace.read_text().partition("HTTP/1.1 200")[0]
    started = re.findall(rf"fsync\(\d+<{gateway.state}/(.*?)>", before)
    assert [path for path in started if "." not in path or "/" in path] == synced
    assert before.count("= 0 (DELAYED)") >= len(synced)
