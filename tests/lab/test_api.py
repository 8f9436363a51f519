# SPDX-License-Identifier: BSD-3-Clause
"""The control API: held to its OpenAPI file, refusing bad requests, and making nobody root."""

import json
import os
import re
import socket

import jsonschema
import pytest

from control_tools import ALICE, ALLOW_OK, BOB, SHARED, STRANGER, api_as, as_user, cli_as
from lab import REPOSITORY, Namespace, new_folder, unique, wait_until

SPEC = json.loads((REPOSITORY / "docs/openapi.json").read_text())
METHODS = ("get", "post", "put", "delete")
ONE = "/v1/sandboxes/{name}"


def conform(value, schema):
    jsonschema.validate(value, schema | {"components": SPEC["components"]},
                        cls=jsonschema.Draft4Validator)


@pytest.fixture(scope="module")
def shared(lab):
    granted = new_folder()
    (granted / "team.key").write_text("granted-secret")
    (granted / "team.key").chmod(0o600)
    made = lab.gateway(SHARED + f"""release_approvals = 1;
        grants = {{ files = ["{granted}"]; private = ["10.20.0.0/24"];
                    responders = ["/run/b.sock"]; }};""")
    made.granted = granted
    return made


def test_every_operation_answers_as_the_openapi_file_says(shared):
    seen = set()
    space = Namespace()

    def call(method, path, body=None, read=True):
        operation = SPEC["paths"][path][method]
        if body is not None:
            conform(body, operation["requestBody"]["content"]["application/json"]["schema"])
        with shared.api.open(method.upper(), path.format(name="held"), body) as response:
            assert str(response.status) in operation["responses"], response.read()
            content = operation["responses"][str(response.status)]["content"]
            schema = content[response.headers.get_content_type()].get("schema")
            text = response.read() if read else b""
        seen.add((method, path))
        if schema:
            conform(json.loads(text), schema)
        return text

    call("post", "/v1/sandboxes", {
        "name": "held", "netns": str(space.path), "policy": ALLOW_OK, "labels": {"task": "t"},
        "link": {"mtu": 9000}, "limits": {"flows": 100}})
    for path in ("/v1/status", "/v1/ready", "/v1/sandboxes", "/metrics", ONE, ONE + "/log",
                 ONE + "/runs"):
        assert call("get", path)
    assert json.loads(call("get", "/v1/openapi.json")) == SPEC
    assert b"BEGIN CERTIFICATE" in call("get", "/v1/ca")
    assert b"BEGIN PUBLIC KEY" in call("get", "/v1/receipt-key")
    call("get", "/v1/events", read=False)
    call("get", ONE + "/capture", read=False)
    with space.socket() as listener:
        listener.bind(("", 8000))
        listener.listen()
        call("post", ONE + "/connect", {"port": 8000}, read=False)
    call("put", ONE + "/policy", {"policy": ""})
    call("post", ONE + "/verify", {})
    call("post", ONE + "/alarms", {"message": "seen", "source": "monitor"})
    call("post", ONE + "/halt", {"reason": "why"})
    call("post", "/v1/halt", {})
    call("post", ONE + "/release", {"reason": "why not"})
    call("delete", ONE)
    call("get", ONE + "/receipt")
    assert call("get", ONE + "/warc") == b""
    call("post", "/v1/sandboxes", {"name": "held", "containers": ["agent"]})
    call("post", ONE + "/join", {"container": "agent", "netns": str(space.path), "ifname": "net0"})
    call("get", ONE)
    call("delete", ONE)
    space.close()
    assert seen == {(method, path) for path, item in SPEC["paths"].items()
                    for method in METHODS if method in item}


def test_the_server_has_the_files_methods_and_keys_and_no_others(shared):
    box = shared.sandbox()
    for path, item in SPEC["paths"].items():
        route = path.format(name=box.name)
        for method in METHODS:
            if method not in item:
                assert shared.api.request(method.upper(), route)[0] == 405
            elif "requestBody" in item[method]:
                reference = item[method]["requestBody"]["content"]["application/json"]["schema"]
                schema = SPEC["components"]["schemas"][reference["$ref"].rpartition("/")[2]]
                for key in [*schema["properties"], "unheard_of"]:
                    status, reply = shared.api.request(method.upper(), route, {key: None})
                    conform(reply, {"$ref": "#/components/schemas/Error"})
                    assert status == 400 and key in reply["error"]
                    assert ("unknown key" in reply["error"]) == (key == "unheard_of")


@pytest.mark.parametrize("change, status, cause", [
    ({"name": "../up"}, 400, "'name' must be"),
    ({"name": "a\0b"}, 400, "'name' must be"),
    ({"netns": None}, 400, "give one link"),
    ({"vhost_user": "/run/x.sock"}, 400, "give one link"),
    ({"netns": "relative"}, 400, "absolute"),
    ({"netns": "/run/absent"}, 400, "No such file"),
    ({"netns": "/dev/null"}, 400, "not a network namespace"),
    ({"netns": "/proc/self/ns/mnt"}, 400, "not a network namespace"),
    ({"netns": "/proc/self/ns/net"}, 400, "gateway's own"),
    ({"netns": None, "vlan": 5}, 409, "no inside link"),
    ({"netns": None, "interface": "lo"}, 400, "not an Ethernet"),
    ({"policy": "\nalow = ();", "policy_path": "/run/p.conf"}, 400, "/run/p.conf:2"),
    ({"policy": 'alarms = ({ on = ["denied"]; do = ["kill"]; });'}, 400, "no target"),
    ({"policy": 'alarms = ({ on = ["denied"]; do = ["pause"]; });'}, 400, "no target"),
    ({"containers": ["a"]}, 400, "give one link"),
    ({"netns": None, "containers": ["Agent"]}, 400, "in lower case"),
    ({"netns": None, "containers": ["a", "b", "a"]}, 400, "twice"),
    ({"netns": None, "containers": ["a", "b"], "link": {"ipv4": "10.0.0.1/30"}}, 400, "no room"),
    ({"pid": 4000000}, 400, "no process"),
    ({"vmm": "xen:/run/x"}, 400, "firecracker"),
    ({"pins_from": "nobody"}, 400, "not attached"),
    ({"labels": {str(n): "v" for n in range(33)}}, 400, "32 labels"),
    ({"link": {"ipv4": "10.0.0.1/31"}}, 400, "room"),
    ({"limits": {"names": 0}}, 400, "from 1 to"),
])
def test_a_bad_attach_names_its_cause_and_leaves_nothing(shared, change, status, cause):
    space = Namespace()
    good = {"name": "tried", "netns": str(space.path)}
    request = {key: value for key, value in (good | change).items() if value is not None}
    answer, reply = shared.api.request("POST", "/v1/sandboxes", request)
    assert answer == status and cause in reply["error"]
    shared.api("POST", "/v1/sandboxes", good)
    assert shared.api.request("POST", "/v1/sandboxes", good)[0] == 409
    shared.api("DELETE", "/v1/sandboxes/tried")
    space.close()


POST = b"POST /v1/sandboxes HTTP/1.1\r\nHost: x\r\n"


@pytest.mark.parametrize("sent, status, cause", [
    (b"\x00\xff garbage\r\n\r\n", 400, ""),
    (b"GET /v2/status HTTP/1.0\r\n\r\n", 404, "no route"),
    (b"GET /v1/sandboxes/absent HTTP/1.0\r\n\r\n", 404, "absent"),
    (b"GET /v1/sandboxes/absent/log HTTP/1.0\r\n\r\n", 404, "absent"),
    (b"GET /v1/events?x=1 HTTP/1.0\r\n\r\n", 400, "sandbox=NAME"),
    (POST + b"Content-Length: 2\r\n\r\n{]", 400, "not JSON"),
    (POST + b"Content-Length: 2\r\n\r\n[]", 400, "object"),
    (POST + b"Content-Length: 99999999\r\n\r\n", 413, "over"),
    (POST + b'Transfer-Encoding: chunked\r\n\r\n3\r\n{"z\r\n4\r\n":1}\r\n0\r\n\r\n', 400, "'z'"),
    (POST + b"Transfer-Encoding: chunked\r\n\r\n1\r\n{xx", 400, "chunk"),
])
def test_a_bad_request_gets_a_4xx(shared, sent, status, cause):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(shared.state / "control.sock"))
        connection.sendall(sent)
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    assert int(head.split()[1]) == status and cause in json.loads(body)["error"]


def test_only_root_and_the_group_get_in(shared):
    assert cli_as(shared, ALICE, "list", "--json").json()["sandboxes"] == []
    assert "not permitted" in cli_as(shared, STRANGER, "list", check=False).stderr

    # The server checks for itself, whatever the modes of its files.
    shared.state.chmod(0o755)
    (shared.state / "control.sock").chmod(0o666)
    try:
        assert "only root and" in cli_as(shared, STRANGER, "list", check=False).stderr
    finally:
        shared.state.chmod(0o750)
        (shared.state / "control.sock").chmod(0o660)


@pytest.fixture
def home():
    made = new_folder()
    os.chown(made, ALICE, ALICE)
    return made


def attach_as_alice(gateway, home, **request):
    name = unique("alice")
    status, reply = api_as(gateway, ALICE, "POST", "/v1/sandboxes", {
        "name": name, "vhost_user": str(home / f"{name}.sock"), **request})
    if status == 201:
        assert api_as(gateway, ALICE, "DELETE", f"/v1/sandboxes/{name}")[0] == 200
    return status, reply.get("error", "")


def test_a_policy_reads_only_its_senders_files_and_granted_ones(shared, home, folder):
    (folder / "root.key").write_text("root-secret")
    (folder / "root.key").chmod(0o600)
    (home / "own.key").write_text("own-secret")
    (home / "link.key").symlink_to(folder / "root.key")
    (shared.granted / "out.key").symlink_to(folder / "root.key")

    def with_secret(path):
        return attach_as_alice(shared, home, policy=f"""allow = ({{ hosts = ["ok.test"];
            secret = {{ header = "X-Key"; file = "{path}"; }}; }});""")[0]

    assert with_secret(home / "own.key") == with_secret(shared.granted / "team.key") == 201
    for path in (folder / "root.key", home / "link.key", shared.granted / "out.key",
                 shared.granted / ".." / folder.name / "root.key", "/proc/self/comm",
                 "/proc/self/cwd/webhook.key", shared.state / "webhook.key"):
        assert with_secret(path) == 403, path


def test_a_sender_gains_no_target(shared, home, folder, lab):
    def attach(**request):
        return attach_as_alice(shared, home, **request)

    assert attach(policy='allow = ({ addresses = ["10.20.0.0/25"]; private = true; });')[0] == 201
    assert attach(policy='decoys = { responders = ({ hosts = ["a.test"]; socket = "/run/b.sock"; }'
                         '); };')[0] == 201
    for policy, grant in [
        ('allow = ({ addresses = ["10.20.0.0/16"]; private = true; });', "private"),
        ('allow = ({ hosts = ["ok.test"]; connect_to = "127.0.0.1:9"; });', "connect_to"),
        ('alarms = ({ on = ["scan"]; do = ["webhook"]; webhook = { url = "http://ok.test/"; }; });',
         "webhooks"),
        ('decoys = { responders = ({ hosts = ["a.test"]; socket = "/run/a.sock"; }); };',
         "responders"),
    ]:
        status, cause = attach(policy=policy)
        assert status == 403 and f"grants.{grant}" in cause, cause
    assert attach(limits={"events_per_second": 0})[0] == 403
    with lab.host.spawn("sleep", "600") as roots:
        assert attach(pid=roots.pid)[0] == 403
    folder.chmod(0o755)
    assert "Permission denied" in attach(vhost_user=str(folder / "root-only.sock"))[1]

    space = Namespace()
    lab.host.ip("tuntap add roots0 mode tap")
    for port in ({"netns": str(space.path)}, {"interface": "roots0"}):
        assert api_as(shared, ALICE, "POST", "/v1/sandboxes", {"name": "n", **port})[0] == 403
    lab.host.ip("link delete roots0")
    space.close()


def test_a_user_attaches_her_own_namespace_and_her_program_runs_as_her(shared, home, lab):
    policy = f"""alarms = ({{ on = ["external"]; do = ["exec"];
        exec = ["/bin/sh", "-c", "id -u > {home}/who"]; }});"""
    with lab.host.spawn(*as_user(ALICE), "unshare", "-rn", "sh", "-c", "echo up; sleep 99") as hers:
        hers.wait_for_output("up")
        assert api_as(shared, ALICE, "POST", "/v1/sandboxes", {
            "name": "hers", "netns": f"/proc/{hers.pid}/ns/net", "pid": hers.pid,
            "policy": policy})[0] == 201
        route = "/v1/sandboxes/hers"
        for method, rest, body in [("DELETE", "", None), ("PUT", "/policy", {"policy": ""}),
                                   ("GET", "/capture", None), ("POST", "/connect", {"port": 1}),
                                   ("POST", "/halt", {"kill": True}),
                                   ("POST", "/alarms", {"kind": "syscall", "message": "x"})]:
            assert api_as(shared, BOB, method, route + rest, body)[0] == 403
        assert api_as(shared, BOB, "POST", route + "/alarms", {"message": "x"})[0] == 200
        assert shared.events.wait(sandbox="hers", control__action="exec")["control.ok"]
        assert (home / "who").read_text() == f"{ALICE}\n"
    shared.events.wait(sandbox="hers", control__action="detach", control__cause="process_ended")


def test_a_sandboxs_stream_has_all_its_lines_and_ends_with_it(shared, web):
    with shared.api.open("GET", "/v1/events?sandbox=followed") as stream:
        box, other = shared.sandbox(ALLOW_OK, name="followed"), shared.sandbox(ALLOW_OK)
        box.curl("https://ok.test/")
        other.curl("https://ok.test/")
        box.detach()
        lines = [json.loads(line) for line in stream]
    assert lines == box.events() and len(lines) > 4
    assert lines[-1]["control"] == {"action": "detach", "cause": "request", "halted": False}


def test_counters_and_metrics(shared, web):
    def counted(reason):
        text = shared.api("GET", "/metrics")
        return int(re.search(rf'sallyport_reasons_total{{reason="{reason}"}} (\d+)', text)[1])

    before = counted("no_rule")
    box = shared.sandbox(ALLOW_OK, labels={"task": "counted"})
    box.curl("https://ok.test/")
    box.resolve("denied.test")
    wait_until(lambda: counted("no_rule") == before + 1)
    (listed,) = shared.cli("list", "--json").json()["sandboxes"]
    assert listed["labels"] == {"task": "counted"} and listed["totals"]["reasons"]["no_rule"] == 1
    assert listed["counters"]["bytes_out"] > len(web.PAGE)
    assert re.search(rf"{box.name} +attached +netns", shared.cli("list").stdout)

    metrics = shared.api("GET", "/metrics")
    shared.host.run("promtool", "check", "metrics", input=metrics)
    for table in (REPOSITORY / "gateway/base/reasons").glob("*.def"):
        for reason in re.findall(r'^REASON\(\d+, \w+, "(\w+)"', table.read_text(), re.M):
            assert f'reason="{reason}"' in metrics
