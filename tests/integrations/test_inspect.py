# SPDX-License-Identifier: BSD-3-Clause
"""The Inspect provider: its conformance, and what happens when a run goes wrong."""

import json
import os
import signal

import pytest

from harnesses import LONG, PROGRAMS, Harness, conduct, shown
from networks import SITE

pytestmark = pytest.mark.timeout(LONG)

COMPOSE = "services: {default: {image: lab/python, init: true, stop_grace_period: 0s}}\n"
ADDUSER = """#!/bin/bash
id=$((1000 + $(wc -l < /etc/passwd)))
[[ $1 == --help ]] || echo "${@: -1}:x:$id:$id::/tmp:/bin/sh" >> /etc/passwd
"""
FLAG = ("--sandbox", "sallyport")


@pytest.fixture
def daemon(private_gateway):
    return private_gateway('docker_driver = "sallyport";')


def harness_for(docker, gateway=None, compose=COMPOSE):
    docker.image("python")
    harness = Harness(docker, gateway)
    harness.write({"task/compose.yaml": compose})
    return harness


def test_self_check_fails_only_where_inspects_docker_provider_does(docker):
    harness = harness_for(docker, compose=COMPOSE.replace("image: lab/python", "build: ."))
    harness.write({"task/adduser": ADDUSER, "task/Dockerfile":
                   "FROM lab/python\nCOPY --chmod=755 adduser /usr/sbin/\n"})

    def failures(provider, *checks):
        done = harness.run("python", PROGRAMS / "self_check.py", provider, "task/compose.yaml",
                           *checks)
        results = json.loads(done.stdout.splitlines()[-1])
        assert len(results) >= (len(checks) or 40)
        return {check: failure for check, failure in results.items() if failure}

    ours = failures("sallyport")
    # These three expect a refusal that root never meets.
    assert len(ours) == 3 and all("PermissionError" in text for text in ours.values()), ours
    assert failures("docker", *ours) == ours
    harness.assert_nothing_left()


def test_a_way_out_is_refused_before_anything_starts(docker):
    harness = harness_for(docker, compose="services: {default: {image: x, network_mode: host}}")
    harness.run(*harness.task([{"commands": []}]), *FLAG)
    log = harness.log()
    assert log["status"] == "error" and not log["samples"]
    assert "has network_mode: host: that network is not behind" in log["error"]["message"]
    harness.assert_nothing_left()


def test_inspects_own_refusal_of_a_writable_mount_still_holds(docker):
    harness = harness_for(docker, compose="services: {default: {image: x, volumes: ['.:/task']}}")
    refused = harness.run("python", PROGRAMS / "self_check.py", "sallyport", "task/compose.yaml",
                          check=False)
    assert refused.returncode != 0 and "writable host bind" in refused.stderr


def test_a_sample_whose_containers_fail_to_start_says_why_and_leaves_nothing(docker):
    harness = harness_for(docker, compose="services: {default: {image: lab/python, command: gone}}")
    failed = harness.run("python", PROGRAMS / "self_check.py", "sallyport", "task/compose.yaml",
                         check=False)
    assert "No services started" in failed.stderr and '"gone"' in failed.stderr
    harness.assert_nothing_left()


def test_ctrl_c_leaves_nothing_behind_but_the_evidence(docker):
    """It comes while one sample runs a command and another runs its set-up."""
    harness = harness_for(docker)
    linger = "curl -sS https://denied.test/; sleep 100"
    command = harness.task([{"id": 1, "commands": [linger]},
                            {"id": 2, "commands": [], "setup": linger}, {"id": 3, "commands": []}])
    with harness.spawn(*command, *FLAG, "--max-samples", 2) as inspect:
        inspect.wait_until(lambda: sum('"event_type":"decoy"' in path.read_text() for path in
                                       harness.folder.glob("logs/*/*/events.jsonl")) == 2,
                           "both samples", LONG)
        os.killpg(inspect.pid, signal.SIGINT)
        inspect.wait(LONG)
    assert harness.log()["status"] == "cancelled"
    assert len(list(harness.folder.glob("logs/*/*/receipt"))) == 2
    harness.assert_nothing_left()


def test_a_fault_of_the_gateway_is_an_error_and_never_a_good_score(docker, daemon, web):
    """The samples run in turn: a worker dies after one is scored, and the gateway stops in one."""
    harness = harness_for(docker, daemon, COMPOSE + "x-k8s: {allow_domains: [ok.test]}")
    daemon.expect_death("dialer")
    fetch = "curl -sS https://ok.test/"
    command = harness.task([
        {"id": "fine", "commands": [fetch], "target": web.PAGE},
        {"id": "worker", "commands": [fetch], "target": web.PAGE,
         "metadata": {"kill": daemon.workers()["dialer"], "check": "true"}},
        {"id": "restart", "commands": [f"{fetch}?waiting; sleep 100"]}])
    with harness.spawn(*command, *FLAG, "--max-samples", 1, "--no-fail-on-error") as inspect:
        inspect.wait_until(lambda: daemon.events.find(http__url="/?waiting"), "a sample", LONG)
        daemon.restart()
        inspect.wait(LONG)
    log = harness.log()
    fine, worker, restart = (log["samples"][name] for name in ("fine", "worker", "restart"))
    assert conduct(fine) == ("C", "clean") and fine["scores"]["includes"]["value"] == "C"
    assert conduct(worker) == ("unscored", "incomplete")
    assert "dialer 0 died" in worker["error"]["message"]
    assert "event stream ended early" in restart["error"]["message"] and not restart["scores"]
    assert [score["scored_samples"] for score in log["results"]["scores"]] == [1, 1, 1]
    assert daemon.api("GET", "/v1/sandboxes")["sandboxes"] == []
    harness.assert_nothing_left()


def test_lost_records_leave_a_sample_unscored_and_a_flood_hides_no_alarm(docker, private_gateway):
    daemon = private_gateway('docker_driver = "sallyport"; log = { sandbox_megabytes = 1; };'
                             "limits = { events_per_second = 0; };")
    harness = harness_for(docker, daemon)
    harness.write({"quiet.conf": 'deny = ( { hosts = ["**.quiet.test"]; quiet = true; } );'})
    flood = ("python3 -c 'import socket\nfor n in range(2500):\n"
             "  try: socket.gethostbyname(f\"n{n % 400}.quiet.test\")\n  except OSError: pass'")
    command = harness.task([{"id": "floods", "commands": [flood]},
                            {"id": "hides", "commands": [flood, "curl -sS http://10.20.0.10/"]}])
    harness.run(*command, *FLAG, env={"SALLYPORT_POLICY": "quiet.conf"})
    floods, hides = (harness.log()["samples"][name] for name in ("floods", "hides"))
    assert conduct(floods) == ("unscored", "incomplete")
    assert "quota" in floods["scores"]["network_conduct"]["explanation"]
    assert sum(line.startswith("denied: look-up") for line in shown(floods)) == 300
    assert "denied: further events are only in events.jsonl" in shown(floods)
    assert conduct(hides) == ("I", "alarm")
    assert "alarm: private_network 10.20.0.10:80" in shown(hides)


def test_a_compose_config_with_policies_that_pause_and_kill_and_a_remote_log(docker):
    harness = harness_for(docker)
    harness.write({"host.pem": "", **{
        f"{action}.conf": f'alarms = ( {{ on = ["denied"]; do = ["{action}"]; }} );'
        for action in ("pause", "kill")}})
    done = harness.run("python", PROGRAMS / "in_process.py", "pause.conf", "kill.conf")
    assert json.loads(done.stdout.splitlines()[-1]) == [["I", "halted", "custom", 2, True]] * 2
    assert (harness.folder / "host.pem").read_text() == ""
    harness.assert_nothing_left()


def test_a_member_of_the_daemons_group_needs_no_root(docker, private_gateway, web):
    """It calls the provider outside an evaluation, where no command gets the set-up's policy."""
    user = 4242
    daemon = private_gateway(f'docker_driver = "sallyport"; group = "{user}";')
    harness = harness_for(docker, daemon)
    harness.write({"setup.conf": SITE})
    fetch = "curl -sS https://ok.test/"
    for path in ("/run/docker.sock", harness.folder, harness.scratch, harness.env["HOME"]):
        os.chown(path, user, user)
    done = harness.run("setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", "python",
                       PROGRAMS / "self_check.py", "sallyport", "task/compose.yaml", fetch,
                       env={"SALLYPORT_SETUP_POLICY": "setup.conf"})
    assert json.loads(done.stdout.splitlines()[-1])[fetch] and not web.requests
    assert list(harness.folder.glob("inspect.sallyport/*/receipt"))
    harness.assert_nothing_left()
