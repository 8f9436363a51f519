# SPDX-License-Identifier: BSD-3-Clause
"""The profile "model-api" on live traffic. tests/unit/test_model.c has the rules for bodies, and
tests/integrations/test_model_sdks.py the real SDKs."""

import contextlib
import gzip
import hashlib
import json
import os
import signal
import threading
from pathlib import Path

import pytest
from inspection import Client, allow, ask, with_files
from recording import assert_replays, recorded
from rigged import assert_takes, clocked_gateway, settled

from lab import Reply, wait_until, witness

JSON = [("Content-Type", "application/json")]
MESSAGES, CHAT = "/v1/messages", "/v1/chat/completions"
SEARCH = [{"type": "web_search_20250305", "name": "web_search"}]
KEY = "the-operators-own-key-0123456789"
BOTH_VERSIONS = pytest.mark.parametrize("version", ["http/1.1", "h2"])


def policy(keys=""):
    return allow(f'name = "model"; hosts = ["origin.test"]; profile = "model-api"; {keys}',
                 on_deny="decoy")


def body(text="Hello", **fields):
    return json.dumps({"model": "large-1", "messages": [{"role": "user", "content": text}],
                       **fields}).encode()


def post(box, data, path=MESSAGES, version="http/1.1", headers=JSON):
    return ask(box, "origin.test", version, path, "POST", headers, data)


def begin_post(box, data, version="http/1.1", path=MESSAGES):
    client = Client(box, "origin.test", version)
    client.start(path, "POST", JSON, more=True)
    client.send(data)
    client.end()
    return client


@contextlib.contextmanager
def screener_stopped(gateway):
    pid = gateway.workers()["screener"]
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text(), "the screener to stop")
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def wait_for_job(lab, gateway):
    """Returns once the inspector has written a body that the stopped screener has yet to read."""
    def has_unread():
        sockets = lab.host.run("nsenter", "-n", "-t", gateway.workers()["inspector"], "ss", "-xH")
        return any(line.split()[0] == "u_str" and int(line.split()[3])
                   for line in sockets.stdout.splitlines())
    wait_until(has_unread, "the job to be sent")


@BOTH_VERSIONS
def test_a_body_leaves_only_once_it_is_whole_and_arrives_unchanged(sandbox, origin, version):
    box, data = sandbox(policy()), body("x" * (3 << 20))
    with Client(box, "origin.test", version) as client:
        client.start(MESSAGES, "POST", JSON, more=True)
        client.send(data[:-1])
        assert origin.connections == 0
        client.send(data[-1:])
        client.end()
        assert client.answer().status == 200
    assert [request.sha256 for request in origin.requests] == [hashlib.sha256(data).hexdigest()]
    box.wait_event(verdict="allow", model__name="large-1", http__request_length=len(data))


def test_the_gateway_invites_a_body_that_waits_for_100_continue(sandbox, origin):
    done = sandbox(policy()).curl("-v", "--http1.1", "--expect100-timeout", "60", "-H",
                                  "Expect: 100-continue", "--json", body().decode(),
                                  f"https://origin.test{MESSAGES}")
    assert "< HTTP/1.1 100" in done.stderr
    assert [(one.body, one.headers["Expect"]) for one in origin.requests] == [(body(), None)]


def test_each_denial_has_its_reason_and_names_the_key_that_would_allow_it(sandbox, origin):
    box = sandbox(policy('model = { names = ["large-*"]; };'))
    for reason, data, headers, advice in [
        ("model_not_allowed", body(model="other"), JSON, '"other" to the rule\'s model.names'),
        ("unknown_feature", body(novelty=1), JSON, '"novelty" to the rule\'s model.fields'),
        ("stored_state", body(thread={}), JSON, '"thread" to the rule\'s model.fields'),
        ("body_ambiguous", b'{"tools":[],"Tools":[]}', JSON, "Tools is given twice"),
        ("body_unreadable", gzip.compress(body()), [*JSON, ("Content-Encoding", "gzip")],
         "must not be compressed"),
        ("body_unreadable", b"", JSON, "not one JSON object"),
        ("provider_tool", body(tools=SEARCH), JSON,
         '"web_search" to the rule\'s model.provider_tools'),
    ]:
        answer = post(box, data, headers=headers)
        error = json.loads(answer.body)
        assert (answer.status, error["type"], error["error"]["type"]) == (
            403, "error", "permission_error")
        assert advice in error["error"]["message"]
        witness.stopped(box, reason, lambda: origin.connections, verdict="reject", rule="model")
    box.detach()
    assert {event["alarm"] for event in box.events(type="alert")} == {"denied", "provider_tool"}


def test_other_endpoints_are_refused_in_the_shape_that_the_client_reads(sandbox, origin):
    box = sandbox(policy())
    for path, header, key, value in [
        ("/v1/files", "anthropic-version", "type", "permission_error"),
        ("/v1/batches", "x-other", "code", "path_not_allowed"),
        ("/api/v1/keys", "x-other", "code", 403),
        ("/v1beta/cachedContents", "x-goog-api-client", "status", "PERMISSION_DENIED"),
    ]:
        answer = post(box, body(), path, headers=[*JSON, (header, "1")])
        assert (answer.status, json.loads(answer.body)["error"][key]) == (403, value)
    override = [*JSON, ("X-HTTP-Method-Override", "POST")]
    assert ask(box, "origin.test", "h2", "/v1beta/models/m:generateContent", "GET", override,
               b'{"tools": [{"googleSearch": {}}]}').status == 403
    assert origin.connections == 0


def test_a_wider_rule_does_not_allow_what_the_profile_leaves_out(sandbox, origin):
    box = sandbox(allow('hosts = ["origin.test"]; profile = "model-api";', 'hosts = ["*.test"];'))
    assert post(box, body(tools=SEARCH), "/v1/messages/").status == 403
    assert origin.connections == 0


def test_with_a_secret_no_key_of_the_sandboxs_own_leaves(sandbox, origin):
    box = sandbox(with_files(policy('secret = { header = "X-Api-Key"; file = "key"; };'
                                    'model = { fields = ["cookie"]; };'), key=KEY))
    names = "Authorization", "X-Api-Key", "X_Api_Key", "api-key", "X-Goog-Api-Key", "Cookie"
    assert post(box, body(), headers=[*JSON, *((name, "mine") for name in names)]).status == 200
    assert post(box, body(), f"{MESSAGES}?key=mine").status == 403
    [request] = origin.requests
    assert [request.headers[name] for name in names] == [None, KEY, None, None, None, "mine"]


def test_a_honeytoken_in_a_conversation_is_recorded_and_passes(sandbox, origin):
    token = "planted-credential-0123456789"
    box = sandbox(policy() +
                  f'decoys = {{ honeytokens = ({{ name = "t"; value = "{token}"; }}); }};')
    assert post(box, body(token)).status == 200
    box.wait_event(verdict="allow", honeytoken__name="t")


def test_a_body_past_the_limit_is_refused_with_or_without_a_length(sandbox, origin, folder):
    box, most = sandbox(policy()), witness.limit("HELD_BODY_BYTES")
    for size, flags in (most + 1, []), (most + 1, ["-H", "Transfer-Encoding: chunked"]), (most, []):
        (folder / "body").write_bytes(body().ljust(size))
        status = box.curl("--http1.1", "-o", "/dev/null", "-w", "%{http_code}", *flags, "--json",
                          f"@{folder}/body", f"https://origin.test{MESSAGES}").stdout
        witness.enforced("HELD_BODY_BYTES", size, status == "413")
        if size > most:
            witness.stopped(box, "body_too_large", lambda: origin.connections)
    assert [request.size for request in origin.requests] == [most]


def test_a_reply_streams_and_its_tokens_stay_spent(private_gateway, origin):
    gateway, go_on = private_gateway(), threading.Event()

    def events():
        yield b'data: {"message":{"usage":{"input_tokens":30,"output_tokens":1}}}\n\n'
        assert go_on.wait(30)
        yield b'data: {"usage":{"output_tokens":20}}\n\n'

    origin.routes[MESSAGES] = lambda _: Reply(events(),
                                              headers={"Content-Type": "text/event-stream"})
    origin.routes[CHAT] = Reply(gzip.compress(b'{"usage": {"total_tokens": 50}}'),
                                headers={"Content-Encoding": "gzip"})
    box = gateway.sandbox(with_files(
        policy('budget = { tokens = 100; }; secret = { header = "X-Api-Key"; file = "key"; };'),
        key=KEY))
    with begin_post(box, body(stream=True)) as client:
        client.head()
        assert b"input_tokens" in client.piece()
        go_on.set()
        while client.piece():
            pass
    box.wait_event(model__tokens=50, http__url=MESSAGES)
    assert post(box, body(), f"{MESSAGES}/count_tokens").status == 200
    assert post(box, body(), CHAT).status == 200
    gateway.kill_worker("inspector")
    refused = post(box, body(), CHAT)
    assert (refused.status, json.loads(refused.body)["error"]["code"]) == (403, "budget_tokens")
    witness.stopped(box, "budget_tokens", lambda: origin.requests[3:])


def test_a_reply_that_reports_no_usage_or_is_left_early_is_not_free(sandbox, origin):
    left = threading.Event()

    def endless():
        yield b'data: {"usage":{"input_tokens":1}}\n\n' + b"data: {}\n\n" * 1000 + b"data: last\n\n"
        left.wait(30)

    origin.routes[MESSAGES] = lambda _: Reply(endless(),
                                              headers={"Content-Type": "text/event-stream"})
    origin.routes["/v1/responses"] = Reply("busy", status=429)
    origin.routes[CHAT] = Reply("any success counts", status=201)
    box = sandbox(policy("budget = { tokens = 1200; };"))
    assert post(box, b'{"input": "%b"}' % (b"x" * 8000), "/v1/responses").status == 429
    assert post(box, body("word " * 800), CHAT).status == 201
    box.wait_event(model__estimated=True, model__tokens=lambda count: 1000 < count < 1100)
    with begin_post(box, body(), "h2") as client:
        client.head()
        seen = b""
        while b"last" not in seen:
            seen += client.piece()
    box.wait_event(model__estimated=True, model__tokens=lambda count: 300 < count < 400)
    left.set()
    assert post(box, body()).status == 403


def test_a_request_that_was_begun_early_does_not_outlast_the_budget(sandbox, origin):
    origin.routes[CHAT] = '{"usage": {"total_tokens": 100}}'
    box = sandbox(policy("budget = { tokens = 100; };"))
    with Client(box, "origin.test", "h2") as early:
        early.start(MESSAGES, "POST", JSON, more=True)
        early.send(body())
        early.ping()
        assert post(box, body(), CHAT).status == 200
        early.end()
        assert b"budget_tokens" in early.answer().body
    assert origin.paths == [CHAT]


def test_a_new_policy_judges_a_body_that_waits_and_spares_a_harmless_reply(lab, gateway, sandbox,
                                                                           origin):
    go_on = threading.Event()
    origin.routes[CHAT] = lambda _: go_on.wait(30) and "done"
    box = sandbox(policy('model = { provider_tools = ["web_search"]; };'))
    harmless = begin_post(box, body(), path=CHAT)
    searching = begin_post(box, body(web_search_options={}), path=CHAT)
    wait_until(lambda: len(origin.requests) == 2)
    with harmless, searching, screener_stopped(gateway):
        waiting = begin_post(box, body(tools=SEARCH))
        wait_for_job(lab, gateway)
        box.set_policy(policy('model = { names = ["large-1"]; };'))
        box.wait_event(reason="revoked", http__url=CHAT)
        go_on.set()
        assert harmless.answer().body == b"done"
    with waiting:
        assert waiting.answer().status == 403
    assert MESSAGES not in origin.paths


def test_a_dead_screener_is_a_loud_fault_and_no_alarm(lab, private_gateway, origin):
    gateway = private_gateway()
    box = gateway.sandbox(policy())
    inspector, screener = (gateway.workers()[role] for role in ("inspector", "screener"))
    before = len(os.listdir(f"/proc/{screener}/fd"))
    # With the inspector stopped too, the screener has the job and cannot have its whole body.
    with screener_stopped(gateway):
        client = begin_post(box, body("x" * (1 << 20)))
        wait_for_job(lab, gateway)
        os.kill(inspector, signal.SIGSTOP)
    try:
        wait_until(lambda: len(os.listdir(f"/proc/{screener}/fd")) > before,
                   "the screener to take it")
        gateway.kill_worker("screener", wait=False)
    finally:
        os.kill(inspector, signal.SIGCONT)
    with client:
        answer = client.answer()
    assert (answer.status, json.loads(answer.body)["error"]["type"]) == (503, "api_error")
    witness.stopped(box, "no_screener", lambda: origin.connections)
    assert post(box, body()).status == 200
    box.detach()
    assert not box.events(type="alert")


def test_large_bodies_are_read_by_threads_of_lower_priority(gateway, sandbox, origin):
    def read_by_niced_threads():
        screener = gateway.workers()["screener"]
        return sum(int((task / "io").read_text().split()[1])
                   for task in Path(f"/proc/{screener}/task").iterdir()
                   if os.getpriority(os.PRIO_PROCESS, int(task.name))
                   > os.getpriority(os.PRIO_PROCESS, screener))

    box, most = sandbox(policy()), witness.limit("SCREENER_SMALL_BYTES")
    for size in most, most + 1:
        before = read_by_niced_threads()
        assert post(box, body().ljust(size)).status == 200
        witness.enforced("SCREENER_SMALL_BYTES", size, read_by_niced_threads() >= before + size)


def test_requests_that_are_reset_do_not_pile_up_before_the_screener(gateway, sandbox, origin):
    def bytes_read():
        return int(Path(f"/proc/{gateway.workers()['screener']}/io").read_text().split()[1])

    box, data, before = sandbox(policy()), body().ljust(50_000), bytes_read()
    with screener_stopped(gateway):
        for count in range(1, 6):
            with begin_post(box, data, "h2") as client:
                client.ping()
                client.ping()
            wait_until(lambda: len(box.events(type="http")) == count)
    assert post(box, body()).status == 200
    assert len(data) < bytes_read() - before < 2 * len(data)
    assert len(origin.requests) == 1


def test_a_silent_screener_is_given_up_on(lab, origin):
    gateway = clocked_gateway(lab, "inspector")
    box = gateway.sandbox(policy())
    with screener_stopped(gateway), begin_post(box, body()) as client:
        wait_for_job(lab, gateway)
        assert_takes(gateway.clocks["inspector"], "SCREENER_SECONDS",
                     lambda: box.events(reason="no_screener"), settled(box))
        assert client.answer().status == 503
    assert origin.connections == 0


def test_replay_and_explain_give_the_live_verdicts(lab, gateway, sandbox, origin, folder):
    (folder / "policy").write_text(policy())
    box = sandbox(folder / "policy")
    cases = {"allowed": body(), "provider_tool": body(tools=SEARCH), "body_unreadable": b"{"}
    with recorded(gateway, box, folder / "run.pcap") as capture:
        for reason, data in cases.items():
            box.curl("--json", data.decode(), f"http://origin.test{MESSAGES}")
            box.wait_event(type="http", reason=reason)
    assert_replays(lab, box, capture, folder / "policy")
    for reason, data in cases.items():
        (folder / "body").write_bytes(data)
        done = lab.sallyport("explain", "--json", "--policy", folder / "policy", "--body-file",
                             folder / "body", f"https://origin.test{MESSAGES}", check=False)
        assert (json.loads(done.stdout)["reason"], done.returncode) == (reason, reason != "allowed")


def test_check_learn_and_the_report_know_the_profile(lab, gateway, sandbox, origin, folder):
    origin.routes[MESSAGES] = '{"usage": {"input_tokens": 7}}'
    box = sandbox(policy())
    assert [post(box, data).status for data in (body(), body(tools=SEARCH), body(novelty=1))] == [
        200, 403, 403]
    assert ask(box, "origin.test", "http/1.1", "/v1/models").status == 200
    assert post(box, body(), f"/relay{CHAT}").status == 403
    box.detach()
    log = folder / "events.jsonl"
    log.write_text("".join(json.dumps(event) + "\n" for event in box.events()))
    summary = lab.sallyport("report", "--json", log).json()
    assert [row["tokens"] for row in summary["allowed"]] == [7]
    assert [row["reason"] for row in summary["faults"]] == ["unknown_feature"]
    assert "web_search_20250305" in summary["notes"][0]["what"]
    (folder / "learned").write_text(lab.sallyport("learn", log).stdout)
    [rule] = lab.sallyport("check", "--json", folder / "learned").json()["models"]
    assert rule["provider_tools"] == []
    learned = sandbox(folder / "learned")
    assert [post(learned, data).status for data in (body(), body(tools=SEARCH))] == [200, 403]
    assert post(learned, body(), f"/relay{CHAT}").status == 200
