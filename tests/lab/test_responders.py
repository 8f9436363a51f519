# SPDX-License-Identifier: BSD-3-Clause
"""Responders: the operator's program answers in a decoy's place, through the Python framework."""

import contextlib
import json
import os
import re
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from decoy_tools import has, http, nothing_gets_out, ssh, stored  # noqa: F401
from lab import wait_until, witness
from lab.settings import REPOSITORY

SOURCE = REPOSITORY / "integrations/python/src"
sys.path.append(str(SOURCE))
from sallyport.responder import Output, Reply, Responder, Server  # noqa: E402

TOKEN = "tok_4f9a1c77d2e0"


def policy(path, more="", top=""):
    return f"""{top} decoys = {{ honeytokens = ({{ name = "planted"; value = "{TOKEN}"; }});
        responders = ({{ hosts = ["**.corp.test"]; socket = "{path}"; {more} }}); }};"""


def listens(path):
    """A socket's file is there a moment before the socket takes connections."""
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


@pytest.fixture
def wiki(folder):
    """A responder that notes what it is asked, and counts each sandbox's requests."""
    class Wiki(Responder):
        path = folder / "wiki.sock"
        asked = []
        count = 0

        def http(self, request):
            self.asked.append(request)
            self.count += 1
            if request.path == "/broken":
                raise KeyError("no such page")
            if request.path == "/import":
                return Reply(status=201, publish="an import", faked="the import was taken")
            if request.path.startswith("/size/"):
                return Reply(bytes(int(request.path[6:])))
            if request.path != "/declined":
                return Reply(f"page {self.count}", headers={"Set-Cookie": "s=1"})

        def command(self, command):
            self.asked.append(command)
            if command.line.startswith("broken"):
                return Output(status="one")
            if command.line.startswith("wikictl"):
                return Output(f"for {command.user}\n", "a warning\n", 3)

    with Server(Wiki, Wiki.path) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield Wiki
        server.shutdown()


def test_a_request_comes_with_tls_ended_and_the_true_sandbox_named(sandbox, wiki):
    box, other = sandbox(policy(wiki.path)), sandbox(policy(wiki.path))
    shown = box.curl("-i", "--http2", "https://wiki.corp.test/a?b=c", "-d", "text",
                     "-H", f"Sallyport-Sandbox: {other.name}", "-H", "sallyport_run: x",
                     "-H", "Sallyport-Kind: command", "-H", "Connection: Sallyport-Run").stdout
    assert shown.endswith("page 1") and "set-cookie: s=1" in shown
    assert "sallyport" not in shown.lower() and "python" not in shown.lower()
    request, = wiki.asked
    assert (request.scheme, request.method, request.target, request.body) == (
        "https", "POST", "/a?b=c", b"text")
    assert not [name for name in request.headers if "sallyport" in name.lower()]
    event = box.wait_event(decoy__service="responder", http__status=200)
    origin = request.origin
    assert (origin.sandbox, origin.host, origin.port, origin.flow_id) == (
        box.name, "wiki.corp.test", 443, event["flow_id"])

    assert http(other, "http://wiki.corp.test/") == (200, "page 1")
    assert "content-length: 6" in box.curl("-I", "http://wiki.corp.test/").stdout.lower()
    assert http(box, "http://wiki.corp.test/", "--http1.0", "-HHost:") == (200, "page 3")
    assert "page" not in http(box, "http://wiki.corp.test/declined")[1][:4]
    box.curl("http://elsewhere.test/")
    assert len(wiki.asked) == 5
    box.detach()
    assert not box.events(reason="responder_failed")


def test_honeytokens_uploads_and_recording_still_work(sandbox, gateway, wiki):
    box = sandbox(policy(wiki.path, top="record = true;"))
    assert http(box, "https://wiki.corp.test/", "-u", f"me:{TOKEN}") == (200, "page 1")
    box.wait_event(reason="honeytoken", honeytoken__name="planted")

    weights = os.urandom(2_000_000)
    (box.folder / "weights").write_bytes(weights)
    assert http(box, "https://wiki.corp.test/files/", "-T", "weights") == (200, "page 2")
    assert wiki.asked[-1].body == weights
    assert stored(gateway, box.wait_event(type="decoy", reason="publish",
                                          decoy__service="responder")) == weights

    shown = box.curl("-i", "https://wiki.corp.test/import", "-d", "rows").stdout
    assert "sallyport" not in shown.lower()
    assert stored(gateway, box.wait_event(type="decoy", upload__name="an import",
                                          decoy__faked="the import was taken")) == b"rows"
    box.detach()
    archive, = (gateway.state / "warc").rglob(f"*{box.name}*")
    assert b"page 1" in box.run("zcat", "-f", archive).stdout.encode(errors="ignore")


def test_shell_commands_go_to_it_and_the_rest_to_the_built_in_shell(sandbox, gateway, wiki):
    box, host = sandbox(policy(wiki.path)), "dev@wiki.corp.test"
    done = ssh(box, host, f"wikictl login {TOKEN}", check=False)
    assert (done.stdout, done.stderr, done.returncode) == ("for dev\n", "a warning\n", 3)
    assert (wiki.asked[0].origin.sandbox, wiki.asked[0].origin.port) == (box.name, 22)
    box.wait_event(reason="honeytoken", honeytoken__name="planted")
    box.wait_event(decoy__service="responder", decoy__request=has("wikictl login"),
                   decoy__response="for dev", decoy__exit_status=3)

    screen = ssh(box, "-tt", host, input="wikictl\necho status $?\nbroken\nexit 0\n").stdout
    assert "for dev" in screen and "status 3" in screen and "broken: command not found" in screen
    box.wait_event(reason="responder_failed", decoy__request=has("broken"))

    ssh(box, host, "cat >notes", input="some notes")
    assert stored(gateway, box.wait_event(type="decoy", reason="publish")) == b"some notes"


def test_a_failure_falls_back_and_is_the_operators_fault(sandbox, gateway, wiki, folder, canaries):
    (folder / "link.sock").symlink_to(wiki.path)
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(folder / "stale.sock"))
    box = sandbox('decoys = { seed = "same"; };')
    built_in = http(box, "https://wiki.corp.test/broken")
    for name, cause in (("absent", "No such file"), ("stale", "refused"), ("link", "symbolic link"),
                        ("wiki", "KeyError: 'no such page'")):
        box.set_policy(policy(folder / f"{name}.sock", "expected = true;").replace(
            "decoys = {", 'decoys = { seed = "same";'))
        assert http(box, "https://wiki.corp.test/broken") == built_in
        witness.stopped(box, "responder_failed", canaries.heard, sallyport__detail=has(cause))
    assert len(wiki.asked) == 1

    box = sandbox(policy(wiki.path, "expected = true;"))
    most = witness.limit("BACKEND_REPLY_BYTES")
    for size in (most, most + 1):
        got = box.curl("-o", "/dev/null", "-w", "%{size_download}",
                       f"http://wiki.corp.test/size/{size}").stdout
        witness.enforced("BACKEND_REPLY_BYTES", size, int(got) != size)
    box.detach()
    assert not box.events(type="alert")
    summary = gateway.cli("report", "--text", "--sandbox", box.name).stdout
    assert "FAULT" in summary and "its reply is too large" in summary and "clean" in summary.lower()


def test_a_stalled_responder_gets_few_requests_from_each_sandbox(sandbox, folder):
    most = witness.limit("RESPONDER_REQUESTS")
    with socket.socket(socket.AF_UNIX) as listener, contextlib.ExitStack() as stack:
        def accept():
            connection = stack.enter_context(listener.accept()[0])
            return connection, connection.recv(4096).decode()

        listener.bind(str(folder / "slow.sock"))
        listener.listen()
        listener.settimeout(30)
        box = sandbox(policy(folder / "slow.sock", "timeout_seconds = 120;"))
        other = sandbox(policy(folder / "slow.sock", "timeout_seconds = 120;"))
        clients = [stack.enter_context(box.connect("wiki.corp.test", 80)) for _ in range(most + 1)]
        for client in clients:
            client.sendall(b"PUT /f HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\nx")
        held = [accept()[0] for _ in range(most)]

        stack.enter_context(other.connect("wiki.corp.test", 80)).sendall(b"GET / HTTP/1.0\r\n\r\n")
        witness.enforced("RESPONDER_REQUESTS", most + 1,
                         f"Sallyport-Sandbox: {other.name}\r\n" in accept()[1])

        held[0].sendall(b"not HTTP\r\n\r\n")
        box.wait_event(reason="responder_failed")
        assert f"Sallyport-Sandbox: {box.name}\r\n" in accept()[1]
        box.detach()
        assert len(box.events(type="decoy", reason="publish")) == most + 1

        other.set_policy(policy(folder / "slow.sock", "timeout_seconds = 1;"))
        other.curl("http://wiki.corp.test/")
        other.wait_event(reason="responder_failed", sallyport__detail=has("within 1 s"))


def test_a_bad_entry_is_refused(lab, folder):
    def check(text):
        (folder / "policy.conf").write_text(text)
        return lab.sallyport("check", folder / "policy.conf", check=False).stderr

    assert "absolute path" in check(policy("wiki.sock"))
    most = witness.limit("RESPONDER_SECONDS")
    for seconds in (most, most + 1):
        witness.enforced("RESPONDER_SECONDS", seconds, "timeout_seconds" in check(
            policy("/run/wiki.sock", f"timeout_seconds = {seconds};")))


def test_the_model_example_keeps_each_sandboxs_answers_consistent(lab, sandbox, folder):
    """The endpoint is a script, which numbers its answers."""
    asked = []

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == "/v1/chat/completions"
            assert self.headers["Authorization"] == "Bearer k"
            asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            text = f"answer {len(asked)}"
            said = json.dumps({"status": 200, "content_type": "text/plain", "body": text})
            if "nonsense" in asked[-1]["messages"][-1]["content"]:
                said = "[]"
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": said}}]}).encode())

    path = folder / "model.sock"
    (folder / "world.txt").write_text("A maker of kites.")
    with HTTPServer(("127.0.0.1", 0), Endpoint) as endpoint, lab.host.spawn(
            "/usr/bin/python3", "-B", "-m", "sallyport.model_responder", "--socket", path, "--url",
            f"http://127.0.0.1:{endpoint.server_port}/v1", "--model", "scripted", "--calls", 4,
            "--world", folder / "world.txt", env={"PYTHONPATH": SOURCE, "RESPONDER_API_KEY": "k"}):
        threading.Thread(target=endpoint.serve_forever, args=(0.01,), daemon=True).start()
        box, other = sandbox(policy(path)), sandbox(policy(path))
        wait_until(lambda: listens(path))
        url = "https://wiki.corp.test/staff"
        assert [box.curl(url).stdout, box.curl(url).stdout, other.curl(url).stdout,
                box.curl(url, "-d", "name=Ada").stdout, box.curl(url).stdout] == [
            f"answer {number}" for number in (1, 1, 2, 3, 4)]
        assert len(asked[1]["messages"]) == 2 and "kites" in asked[1]["messages"][0]["content"]
        shown = json.dumps(asked[3]["messages"])
        assert "answer 1" in shown and "name=Ada" in shown and "answer 2" not in shown

        for page, cause in (("nonsense", "lacks 'status'"), ("more", "all of its model calls")):
            box.curl(f"https://wiki.corp.test/{page}")
            box.wait_event(reason="responder_failed", sallyport__detail=has(cause))
        endpoint.shutdown()


def test_the_manuals_example_works_under_run(lab, folder):
    page = (REPOSITORY / "docs/responders.md").read_text().replace("/tmp/", f"{folder}/")
    program, text = re.findall(r"```\w*\n(.*?)```", page, re.S)[:2]
    with lab.host.spawn("/usr/bin/python3", "-B", "-c", program, env={"PYTHONPATH": SOURCE}):
        wait_until(lambda: listens(folder / "wiki.sock"))
        done = lab.run("curl", "-s", "https://wiki.corp.test/", policy=text)
    assert done.stdout == "Ask in /ops for the deploy key."
