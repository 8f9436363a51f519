# SPDX-License-Identifier: BSD-3-Clause
"""The lab itself: its servers are real, its counters count, and it leaves nothing behind."""

import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from lab import BINARY, REPOSITORY, Authority, Origin, Reply, wait_until


def test_the_only_link_leads_to_the_world(lab, world):
    for namespace, links in ((lab.host, {"lo", "world0"}), (world, {"lo", "host0"})):
        routes = namespace.run("ip", "-j", "route").json()
        assert {route["dev"] for route in routes} <= links
    assert not world.run("ip", "route", "show", "default").stdout
    assert Path("/etc/resolv.conf").read_text() == f"nameserver {world.dns.address}\n"


@pytest.mark.parametrize("family, version", [("-4", "1.1"), ("-6", "2")])
def test_nginx_serves_the_host(lab, web, family, version):
    assert lab.host.curl(family, f"--http{version}", "https://ok.test/").stdout == web.PAGE
    request = wait_until(lambda: web.requests)[0]
    assert request["protocol"].startswith(f"HTTP/{version}")
    assert request["address"] == (web.ipv4 if family == "-4" else web.ipv6)


def test_the_origin_records_and_follows_its_script(lab, origin):
    origin.routes["/up"] = Reply(iter([b"a", b"b"]), status=201)
    reply = lab.host.curl("-T-", "-w%{http_code}", "https://origin.test/up?x", input="body")
    assert reply.stdout == "ab201"
    assert [(r.method, r.path, r.body) for r in origin.requests] == [("PUT", "/up?x", b"body")]


def test_git_serves_the_host(lab, world, git_server, folder):
    lab.host.run("git", "clone", "https://git.test/project.git", folder,
                 env={"GIT_SSL_CAINFO": world.ca.path})
    assert (folder / "README").read_text() == "the real repository\n"


def test_bad_certificates_are_bad(lab, world):
    for certificate in (world.ca.expired("bad.test"), world.ca.issue("another.test"),
                        Authority().issue("bad.test")):
        Origin(world, "bad.test", certificate=certificate)
        assert lab.host.curl("https://bad.test/", check=False).returncode == 60


def test_dns_has_wildcards_and_aliases(world, web):
    world.dns.add("*.wild.test", web.ipv4)
    world.dns.alias("alias.test", "ok.test")
    assert socket.gethostbyname("a.wild.test") == socket.gethostbyname("alias.test") == web.ipv4
    assert world.dns.queries()[-2:] == ["a.wild.test", "alias.test"]


def test_one_packet_breaks_the_silence(lab, canaries):
    canaries.assert_world_silent()
    with lab.host.socket(socket.AF_INET6, socket.SOCK_DGRAM) as probe:
        probe.sendto(b"", (canaries.corporate.ipv6, 9))
    wait_until(lambda: canaries.counts() == {"public": 0, "corporate": 1, "metadata": 0})
    for check in (canaries.assert_silent, canaries.assert_world_silent):
        with pytest.raises(AssertionError):
            check()


def test_a_killed_lab_takes_its_servers_along():
    """The server holds a pipe open, so the pipe's end shows that the server is gone."""
    script = ("import lab, sys; lab.isolate();"
              "lab.Lab().host.spawn('sleep', 600, stdout=sys.stdout);"
              "print('1', flush=True); sys.stdin.read()")
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parent,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as inner:
        assert inner.stdout.readline() == b"1\n"
        inner.kill()
        assert select.select([inner.stdout], [], [], 30)[0]
        assert os.read(inner.stdout.fileno(), 1) == b""


def test_a_worker_that_dies_unasked_fails_the_check(private_gateway):
    gateway = private_gateway()
    gateway.check()
    old = gateway.workers()["classifier"]
    os.kill(old, signal.SIGKILL)
    wait_until(lambda: gateway.workers()["classifier"] not in (0, old))
    with pytest.raises(AssertionError, match="died unasked"):
        gateway.check()


def test_a_report_of_a_sanitizer_fails_any_command(lab):
    with pytest.raises(AssertionError):
        lab.host.run("echo '==1==ERROR: AddressSanitizer: heap-use-after-free' >&2", check=False)


@pytest.mark.parametrize("path, include, allowed", [
    ("gateway/policy/a.c", "base/b.h", True), ("gateway/base/a.c", "policy/b.h", False),
    ("gateway/control/a.c", "cli/b.h", False), ("honeynet/a.c", "policy/b.h", False)])
def test_includes_must_point_one_way(lab, folder, path, include, allowed):
    (folder / path).parent.mkdir(parents=True)
    (folder / path).write_text(f'// SPDX-License-Identifier: BSD-3-Clause\n#include "{include}"\n')
    done = lab.host.run(REPOSITORY / "scripts/check-layout", path, cwd=folder, check=False)
    assert (done.returncode == 0) == allowed


def test_the_demo_runs(lab):
    with tempfile.NamedTemporaryFile("r") as report:  # the demo's lab hides this one's folders
        shown = lab.host.run(sys.executable, REPOSITORY / "tests/lab/demo.py", report.name,
                             env={"SALLYPORT_BINARY": BINARY}).stdout
        assert "canary.test" in report.read()
    assert "the real page" in shown and "honeytoken" in shown and shown.count(" 0 packets") == 3
