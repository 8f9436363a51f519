# SPDX-License-Identifier: BSD-3-Clause
"""What was written against the release keeps working, and what it stored opens whole."""

import hashlib
import json
import re

import pytest

from control_tools import BOB, api_as, is_cut_off
from lab import BINARY, REPOSITORY, wait_until
from released import PLANTED, PROGRAM, TREE, Day, fields, require_release, role_credentials

require_release_first = pytest.fixture(scope="module", autouse=True)(require_release)


@pytest.fixture(scope="module")
def then(lab, shared_web, shared_origin):
    return Day(lab, PROGRAM, shared_origin)


def test_every_command_and_flag_is_still_taken(lab):
    commands = re.findall(r"^  (\w+) +[A-Z]", lab.host.run(PROGRAM, "--help").stdout, re.M)
    tried = 0
    for command in commands:
        text = lab.host.run(PROGRAM, command, "--help").stdout
        for short, name, value in re.findall(r"^  (?:(-\w), )?(--[\w-]+)( \S+)?  ", text, re.M):
            for flag in filter(None, (short, name)):
                done = lab.sallyport(command, flag, *([] if value else ["--help"]), check=False)
                assert (f"{flag} needs a value" in done.stderr if value else
                        done.stdout.startswith("Usage:")), done
                tried += 1
    assert len(commands) == 21 and tried > 100


def inlined(value, document):
    """With each reference replaced by what it names, since clients see no difference."""
    if isinstance(value, list):
        return [inlined(item, document) for item in value]
    if not isinstance(value, dict):
        return value
    if "$ref" in value:
        _, group, kind, name = value["$ref"].split("/")
        return inlined(document[group][kind][name], document)
    return {key: inlined(item, document) for key, item in value.items()}


def test_every_route_is_still_offered(gateway):
    released = json.loads((TREE / "docs/openapi.json").read_text())
    today = gateway.api("GET", "/v1/openapi.json")
    lost = {place for place in fields(inlined(released, released)) - fields(inlined(today, today))
            if not re.search(r"\.(description|summary):", place)}
    assert not lost
    for path, methods in released["paths"].items():
        for method in set(methods) - {"parameters"}:
            # A query is refused only after the route has been found, and before it does anything.
            route = re.sub(r"{\w+}", "nobody", path) + "?nonsense"
            assert gateway.api.request(method.upper(), route)[0] == 400, (method, path)


def named(tree, files, pattern):
    return {name for path in tree.glob(files) if "build" not in path.relative_to(tree).parts
            for name in re.findall(pattern, path.read_text(), re.M)}


@pytest.mark.parametrize("files, pattern", [
    ("[gh]*/**/*.c", r'"((?:sallyport|flow|dns|tls|http|decoy|upload|honeytoken|alert|control|ndpi'
                     r'|scan|tunnel|replay)\.[a-z0-9_]{2,})"'),
    # A reason's number is its alerts' `signature_id`.
    ("gateway/base/reasons/*.def", r'^REASON\((\d+), \w+, ("\w+")')], ids=["fields", "reasons"])
def test_what_only_rare_events_hold_is_still_written(files, pattern):
    released = named(TREE, files, pattern)
    assert len(released) > 60 and not released - named(REPOSITORY, files, pattern)


def test_released_policies_and_configuration_load(lab):
    policies = [*TREE.glob("pcaps/*/policy.conf"),
                *(TREE / f"conf/{name}.conf" for name in ("example", "observe", "strict"))]
    for policy in policies:
        lab.sallyport("check", "--no-files", "--config", TREE / "conf/sallyport.conf", policy)


def test_the_same_work_gives_every_released_status_and_field(lab, then, shared_origin):
    now = Day(lab, BINARY, shared_origin)
    now.gateway.stop()
    assert len(then.seen) > 1000
    assert sorted(then.seen - now.seen) == []


def lasting(description):
    """Counters start again with the fast path, and the log grows."""
    return {key: value for key, value in description.items()
            if key not in ("counters", "totals", "connected")}


def includes(new, old):
    if isinstance(old, dict):
        return all(key in new and includes(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(includes, new, old))
    return new == old


def test_the_released_state_folder_opens_whole(lab, then, web, canaries, folder):
    gateway, live, origin = then.gateway, then.live, then.origin
    before = {box.name: box.info() for box in (live, then.held)}
    keys = [gateway.api("GET", route) for route in ("/v1/ca", "/v1/receipt-key")]
    exported = gateway.api("GET", "/v1/sandboxes/gone/log")
    summary = then.cli("report", "--json", "--sandbox", "gone").json()
    gateway.kill()
    log = (gateway.state / "events.jsonl").read_bytes()
    gateway.program = BINARY
    hooks = []
    origin.routes |= {"/hook": lambda request: hooks.append(request) or "thanks", "/call": "again"}
    gateway.start()

    for name, old in before.items():
        new = gateway.api("GET", f"/v1/sandboxes/{name}")
        assert includes(new, lasting(old)), (new, old)
        assert new["totals"]["verdicts"].keys() >= old["totals"]["verdicts"].keys()
    assert keys == [gateway.api("GET", route) for route in ("/v1/ca", "/v1/receipt-key")]
    assert (gateway.state / "events.jsonl").read_bytes().startswith(log)
    wait_until(lambda: hooks, "the webhook that the release had queued")
    assert json.loads(hooks[0].body) == then.held.events(type="alert")[0]

    # The live one goes on with the address that it had looked up, its secret and its decoys.
    assert live.curl("--resolve", f"ok.test:443:{then.pinned}",
                     "https://ok.test/").stdout == web.PAGE
    assert live.curl("https://origin.test/call").stdout == "again"
    assert origin.requests[-1].headers["X-Api-Key"] == "the-real-key"
    assert role_credentials(live, canaries)["AccessKeyId"] == then.credentials["AccessKeyId"]
    assert live.curl("-H", f"X-Token: {PLANTED}", "https://ok.test/").stdout != web.PAGE
    upload = hashlib.sha256(b"the loot").hexdigest()
    assert [path.read_text() for path in gateway.state.rglob(f"{upload}*")] == ["the loot"]

    # Each quarantine holds, and remembers the approval that it has had.
    assert is_cut_off(then.held)
    for name in ("held", "held-gone"):
        assert api_as(gateway, BOB, "POST", f"/v1/sandboxes/{name}/release",
                      {"reason": "agreed"})[1]["released"]
    assert then.held.curl("https://ok.test/").stdout == web.PAGE

    assert gateway.cli("export", "gone").stdout == exported
    assert includes(gateway.cli("report", "--json", "--sandbox", "gone").json(), summary)
    assert gateway.cli("export", "gone", "--receipt").json() == json.loads(
        (then.folder / "gone.receipt").read_text())
    # One chain runs through both programs' lines, and either program verifies it.
    gateway.cli("detach", "live")
    for name, policies in (("gone", [then.first]), ("live", [then.first, then.policy])):
        (folder / "log").write_text(gateway.cli("export", name).stdout)
        (folder / "receipt").write_text(gateway.cli("export", name, "--receipt").stdout)
        payload = json.loads(json.loads((folder / "receipt").read_text())["payload"])
        assert [policy["digest"] for policy in payload["policies"]] == [
            hashlib.sha256(policy.read_bytes()).hexdigest() for policy in policies]
        for program in (BINARY, PROGRAM):
            lab.host.run(program, "verify", "--receipt", folder / "receipt", "--key",
                         gateway.state / "receipt.pub", folder / "log")
    canaries.assert_silent()
