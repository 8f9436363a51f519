# SPDX-License-Identifier: BSD-3-Clause
"""`decoys.archives`: WARC files from `record`, from wget and from other tools, served again."""

import contextlib
import gzip
import hashlib
import itertools
import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from control_tools import ALICE, SHARED, api_as, signal_each
from decoy_tools import has, http
from lab import Reply, new_folder, policy_file, wait_until, witness
from mirror import INDEXES, Mirror

PIP = ("/usr/bin/python3", "-m", "pip", "--isolated", "--disable-pip-version-check", "install",
       "--no-compile", "--target=site", f"--index-url={INDEXES['pip']}")
OK = b"HTTP/1.1 200 OK\r\n"


def serving(*entries):
    """Each entry is a path, or the text of a group."""
    items = (json.dumps(str(entry)) if isinstance(entry, Path) else entry for entry in entries)
    return f"decoys = {{ archives = ({', '.join(items)}); }};"


def record(kind, uri, block, fields=""):
    return (f"WARC/1.1\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {uri}\r\n{fields}"
            f"Content-Length: {len(block)}\r\n\r\n").encode() + block + b"\r\n\r\n"


def written(*records):
    path = new_folder() / "made.warc"
    path.write_bytes(b"".join(records))
    return path


def test_a_recorded_pip_install_runs_again_with_nothing_allowed(gateway, sandbox, world, canaries):
    mirror, hosts = Mirror(world), '["index.test", "files.test", "store.test"]'
    first = sandbox(f'allow = ({{ hosts = {hosts}; profile = "pip"; record = true; }});')
    first.run(*PIP, f"--cert={first.ca}", "plain-lib", "stored-lib==1.1.0")
    first.detach()
    warc = gateway.export_warc(first.name)
    assert mirror.heard("/blobs/")
    mirror.reset()
    queries = len(world.dns.queries())

    again = sandbox(serving(f'{{ file = "{warc}"; hosts = {hosts}; expected = true; }}'))
    again.run(*PIP, f"--cert={again.ca}", "plain-lib", "stored-lib==1.1.0")
    for module, version in (("plain_lib", "1.2.0"), ("stored_lib", "1.1.0")):
        assert (again.folder / f"site/{module}.py").read_text() == f"print({version!r})"
    assert not again.events(decoy__action="missing")

    # `installs` must not fill a gap in the archive with an empty package.
    again.set_policy(serving(f'{{ file = "{warc}"; hosts = {hosts}; expected = true; }}')
                     .replace("archives", "installs = true; archives"))
    refused = again.run(*PIP, f"--cert={again.ca}", "task-lib", check=False)
    assert "No matching distribution found for task-lib" in refused.stderr
    again.detach()
    assert not again.wait_event(decoy__action="missing", http__status=404)["decoy.faked"]
    summary = gateway.cli("report", "--json", "--sandbox", again.name).json()
    assert summary["outcome"] == "clean"
    assert [note["what"] for note in summary["notes"]] == [
        "GET /repo/pypi/simple/task-lib/ was refused, because the archive lacks this request"]
    assert [host.connections for host in mirror.hosts] == [0, 0, 0]
    assert len(world.dns.queries()) == queries
    canaries.assert_silent()


def test_each_sandbox_repeats_a_run_in_its_order(gateway, sandbox, origin):
    count = itertools.count(1)
    origin.routes["/job"] = lambda request: f"{request.body.decode()}{next(count)}"
    first, url = sandbox('allow = ({ hosts = ["origin.test"]; record = true; });'), \
        "https://origin.test/job"
    first.curl(url, url, url)
    for body in "aba":
        first.curl("-d", body, url)
    first.detach()
    warc = gateway.export_warc(first.name)
    origin.reset()

    one, other = sandbox(serving(warc)), sandbox(serving(warc))
    assert one.curl(url, url).stdout == "12"
    assert other.curl(url).stdout == "1"
    one.set_policy(serving(warc) + 'on_deny = "decoy";')
    assert one.curl(url, url).stdout == "33"
    assert [one.curl("-d", body, url).stdout for body in "baaa"] == ["b5", "a4", "a6", "a6"]
    assert http(one, url, "-d", "c")[0] == 404
    one.wait_event(decoy__action="missing", sallyport__detail=has("only with another body"))

    other.set_policy(serving(f'{{ file = "{warc}"; ignore_bodies = true; }}'))
    assert [other.curl("-d", body, url).stdout for body in "xyz"] == ["a4", "b5", "a6"]
    assert origin.connections == 0

    # Both sandboxes, under three policies, have had one copy.
    maps = "".join(Path(f"/proc/{pid}/maps").read_text()
                   for name, pid in gateway.workers().items() if name.startswith("honeynet"))
    inodes = re.findall(r"(\d+) +/memfd:archive", maps)
    assert len(inodes) == 2 and len(set(inodes)) == 1


def test_a_new_upload_raises_publish_though_bodies_are_ignored(gateway, sandbox, origin):
    origin.routes["/file"] = lambda request: "taken"
    first, url = sandbox('allow = ({ hosts = ["origin.test"]; record = true; });'), \
        "https://origin.test/file"
    first.curl("-XPUT", "-d", "recorded", url)
    first.detach()
    warc = gateway.export_warc(first.name)
    box = sandbox(serving(f'{{ file = "{warc}"; ignore_bodies = true; }}'))
    for body in ("recorded", "new"):
        assert box.curl("-XPUT", "-d", body, url).stdout == "taken"
    box.detach()
    assert [event["decoy.input"] for event in box.events(type="decoy", reason="publish")] == ["new"]


def test_a_crawl_by_wget_is_served(sandbox, origin):
    page = b'<a href="old">x</a> <a href="a b?q=%7e">y</a> <a href="lib.tgz">z</a>'
    packed, blob = gzip.compress(page), gzip.compress(os.urandom(200_000))
    origin.routes.update({
        "/": lambda request: Reply(iter([packed[:9], packed[9:]]), headers={
            "Content-Encoding": "gzip", "Content-Type": "text/html"}),
        "/old": Reply(status=301, headers={"Location": "/new"}),
        "/new": Reply("moved here", headers={"ETag": '"n"', "Server": "Apache"}),
        "/lib.tgz": Reply(blob)})
    crawler = sandbox('allow = ({ hosts = ["origin.test"]; });')
    wget = ("wget", "-qr", "--compression=auto", f"--ca-certificate={crawler.ca}",
            "https://origin.test/")
    crawler.run(*wget, "--warc-file=first", "--warc-cdx")
    origin.routes["/new"] = Reply("changed since")
    crawler.run(*wget, "--warc-file=second", "--warc-dedup=first.cdx", "--no-warc-compression")
    first, second = crawler.folder / "first.warc.gz", crawler.folder / "second.warc"
    assert all(part in second.read_bytes() for part in (b"WARC-Type: revisit", b"URI: <https:"))
    assert b"chunked" in gzip.decompress(first.read_bytes())
    origin.reset()

    box = sandbox(serving(first))
    assert http(box, "origin.test", "-L") == (200, page.decode())
    assert http(box, "https://origin.test/old", "-L") == (200, "moved here")
    assert http(box, "https://origin.test/%61%20b?q=~")[0] == 200
    assert http(box, "https://origin.test/new", "-r", "6-") == (206, "here")
    assert http(box, "https://origin.test/new", "-H", 'If-None-Match: "n"') == (304, "")
    head = box.curl("-I", "https://origin.test/new").stdout.lower()
    assert "server: apache" in head and "content-length: 10" in head
    assert http(box, "https://origin.test/about")[0] == 404
    assert http(box, "https://elsewhere.test/")[0] == 200

    box.set_policy(serving(second, first))
    assert http(box, "https://origin.test/new") == (200, "changed since")
    assert http(box, "https://origin.test/", "--compressed") == (200, page.decode())
    box.curl("-O", "https://origin.test/lib.tgz")
    assert (box.folder / "lib.tgz").read_bytes() == blob

    box.set_policy(serving(second))
    assert http(box, "https://origin.test/lib.tgz")[0] == 502
    box.wait_event(decoy__action="missing", sallyport__detail=has("an earlier copy"))
    assert origin.connections == 0


def test_what_other_tools_write_and_what_is_not_whole(sandbox):
    packed = gzip.compress(b"a tarball")
    large = os.urandom(1 << 20) * (witness.limit("DECOY_BUFFER_BYTES") // (1 << 20) + 1)
    box = sandbox(serving(written(
        record("response", "dns:a.test", b"a.test. 60 IN A 192.0.2.1"),
        record("response", "http://a.test/put", b"HTTP/1.1 100 Go\r\n\r\n" + OK + b"\r\ntaken",
               "WARC-Record-ID: <1>\r\n"),
        record("response", "HTTP://me@A.test:80?x#y", b"HTTP/1.0 200 OK\nA: b\n\nbare") + b"\r\n",
        record("request", "http://a.test/put", b"PUT /put HTTP/1.1\r\nTransfer-Encoding: chunked"
               b"\r\n\r\n1\r\nx\r\n0\r\n\r\n", "WARC-Concurrent-To: <1>\r\n"),
        record("request", "http://a.test/t", b"GET /t HTTP/1.1\r\n\r\n", "WARC-Record-ID: <2>\r\n"),
        record("response", "http://a.test/t", OK + b"Content-Encoding: gzip\r\n\r\n" + packed,
               "WARC-Concurrent-To: <2>\r\n"),
        record("response", "http://a.test/flat", OK + b"Transfer-Encoding: chunked\r\n\r\n<p>"),
        record("response", "http://a.test/large", OK + b"\r\n" + large),
        record("response", "http://a.test/1", OK + b"Content-Length: 9\r\n\r\nshort"),
        record("response", "http://a.test/2", OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n"),
        record("response", "http://a.test/3", OK + b"\r\nstart", "WARC-Truncated: length\r\n"),
        record("response", "http://a.test/4", OK + b"Content-Encoding: gzip\r\n\r\n" + packed[:20]),
        record("response", "http://a.test/5", b"no head"))))
    assert http(box, "http://a.test/put", "-XPUT", "-d", "x") == (200, "taken")
    assert http(box, "http://a.test/?x") == (200, "bare")
    assert http(box, "http://a.test/flat") == (200, "<p>")
    box.curl("--remote-name-all", "http://a.test/t", "http://a.test/large")
    assert (box.folder / "t").read_bytes() == packed
    assert hashlib.md5((box.folder / "large").read_bytes()).digest() == hashlib.md5(large).digest()
    assert [http(box, f"http://a.test/{number}")[0] for number in range(1, 6)] == [502] * 5
    assert http(box, "http://a.test/put", "-XPUT", "-d", "y")[0] == 404
    box.detach()
    assert len(box.events(decoy__action="missing", sallyport__detail=has("only a part"))) == 5
    assert [event["decoy.input"] for event in box.events(type="decoy", reason="publish")] == ["y"]


GOOD = record("response", "https://a.test/", OK + b"\r\nhello")


@pytest.mark.parametrize("content, cause", [
    (b"", "it is empty"),
    (b"<html>", "it is not a WARC file"),
    (record("warcinfo", "", b"x"), "it holds no HTTP reply"),
    (GOOD + GOOD[:-9], f"record 2, at byte {len(GOOD)}: a record does not end where"),
    (GOOD.replace(b"\r\n", b"\n"), "record 1, at byte 0: a record does not end where"),
    (gzip.compress(GOOD)[:-4], "its gzip data is cut short"),
    (gzip.compress(GOOD)[:-8] + bytes(8), "its gzip data is damaged"),
    (record("response", "https://a.test/", OK, f"WARC-Block-Digest: sha1:{'A' * 32}\r\n"),
     "record 1, at byte 0: its bytes do not match"),
], ids=["empty", "html", "no-reply", "torn", "line-ends", "short-gzip", "bad-gzip", "digest"])
def test_check_names_the_damage(lab, content, cause):
    warc = written(content)
    done = lab.sallyport("check", policy_file("\n" + serving(warc)), check=False)
    assert done.returncode == 2 and f":2: {warc}: {cause}" in done.stderr


def test_a_damaged_archive_changes_nothing_and_a_mended_one_is_read_again(lab, gateway, sandbox):
    warc = written(GOOD)
    box, policy = sandbox(serving(warc)), policy_file(serving(warc))
    assert "1 reply, 0 of them cut short, from a.test" in lab.sallyport("check", policy).stdout
    assert "archives, line 1" in lab.sallyport("explain", "--policy", policy, "https://a.test/",
                                               check=False).stdout
    warc.write_bytes(GOOD[:-1])
    refused = gateway.cli("policy", "set", box.name, policy, check=False)
    assert refused.returncode == 2 and f"{policy}:1: {warc}: record 1" in refused.stderr
    assert http(box, "https://a.test/") == (200, "hello")
    warc.write_bytes(GOOD.replace(b"hello", b"again"))
    box.set_policy(serving(warc))
    gateway.kill_worker("honeynet")
    assert http(box, "https://a.test/") == (200, "again")
    assert lab.run("curl", "https://a.test/", policy=policy).stdout == "again"


def test_a_user_gets_only_an_archive_that_she_can_read_or_is_granted(private_gateway, folder):
    os.chown(folder, ALICE, ALICE)
    private, granted = written(GOOD), written(GOOD)
    gateway = private_gateway(SHARED + f'grants = {{ files = ["{granted}"]; }};')
    gateway.sandbox(serving(private))  # so its index is there to be shared

    def attach(warc):
        warc.chmod(0o600)
        return api_as(gateway, ALICE, "POST", "/v1/sandboxes", {
            "name": "hers", "vhost_user": str(folder / "hers.sock"), "policy": serving(warc)})

    status, reply = attach(private)
    assert status == 403 and f"cannot open {private}" in reply["error"]
    assert attach(granted)[0] == 201


def page(text):
    return written(record("response", "http://a.test/", OK + b"\r\n" + text))


def test_all_archives_together_have_a_limit(private_gateway):
    gateway = private_gateway("archives_megabytes = 1;")
    first, second = (serving(page(letter * 600_000)) for letter in (b"a", b"b"))
    sharing = [gateway.sandbox(first), gateway.sandbox(first)]
    for box in sharing:
        with pytest.raises(AssertionError, match=r"made.warc: it does not fit.*archives_megabytes"):
            gateway.sandbox(second)
        box.detach()
    assert gateway.sandbox(second).curl("http://a.test/").stdout == "b" * 600_000


def test_a_slow_archive_holds_up_only_the_policies_that_name_it(lab, gateway, sandbox):
    def indexers():
        return lab.host.run("pgrep", "-P", gateway.process.pid, "sp-indexer",
                            check=False).stdout.split()

    def overtake(members):
        """False if the indexer was done before it could be stopped."""
        # Each empty member takes a step, so it is slow to read, and needs no memory.
        slow = written(gzip.compress(b"") * members, gzip.compress(page(b"slow").read_bytes()))
        policy = policy_file(serving(slow))
        with ThreadPoolExecutor(len(boxes)) as pool:
            changes = [pool.submit(box.set_policy, policy) for box in boxes]
            wait_until(lambda: indexers() or all(change.done() for change in changes))
            pids = list(map(int, indexers()))
            signal_each(pids, signal.SIGSTOP)
            try:
                wait_until(lambda: all(state(pid) in "TZ" for pid in pids))
                is_stopped = any(state(pid) == "T" for pid in pids)
                if is_stopped:
                    other.set_policy(serving(page(b"quick")))
                    assert other.curl("http://a.test/").stdout == "quick"
                    assert len(indexers()) == 1
            finally:
                signal_each(pids, signal.SIGCONT)
        for box, change in zip(boxes, changes):
            change.result()
            assert box.curl("http://a.test/").stdout == "slow"
        return is_stopped

    def state(pid):
        with contextlib.suppress(OSError):
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
        return "Z"

    boxes, other = [sandbox() for _ in range(5)], sandbox()
    assert any(overtake(millions * 1_000_000) for millions in (2, 4, 8, 8, 8))


def test_limits(lab):
    def refusal(*entries):
        return lab.sallyport("check", policy_file(serving(*entries)), check=False).stderr

    warc, most = written(GOOD), witness.limit("ARCHIVES")
    for count in (most, most + 1):
        witness.enforced("ARCHIVES", count, "more than 16 items" in refusal(*[warc] * count))
    assert "needs 'hosts'" in refusal(f'{{ file = "{warc}"; expected = true; }}')

    size = witness.limit("ARCHIVE_BYTES") + 1
    os.truncate(warc, size)
    witness.enforced("ARCHIVE_BYTES", size, "unpacks to more than" in refusal(warc))

    count = witness.limit("ARCHIVE_RECORDS") + 1
    warc.write_bytes(b"WARC/1.1\r\nContent-Length: 0\r\n\r\n\r\n\r\n" * count)
    witness.enforced("ARCHIVE_RECORDS", count, "records; split it" in refusal(warc))
