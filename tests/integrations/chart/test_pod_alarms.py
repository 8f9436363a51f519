# SPDX-License-Identifier: BSD-3-Clause
"""Alarms act on pods, and on all the pods of a task."""

import json
import os
import signal
from pathlib import Path

import pytest

from checks import QUARANTINED, allowing, assert_cannot_start
from harnesses import LONG
from installation import EVALS, OTHER_EVALS, SLOW
from lab import REPOSITORY, wait_until

pytestmark = pytest.mark.timeout(LONG)


def task(name, host, hosts="agent, target"):
    return {"sallyport/task": name, "sallyport/host": host, "sallyport/hosts": hosts}


def test_a_honeytoken_kills_its_pod_and_the_receipt_verifies(kube, lab, web, folder):
    strict = (REPOSITORY / "conf/strict.conf").read_text().replace(
        "allow = (", 'allow = ( { hosts = ["ok.test"]; }', 1)
    strict += 'decoys = { honeytokens = ({ name = "planted"; file = "token"; }); };'
    policy = kube.offer(strict, token="planted-0123456789abcdef")
    pod, bystander = kube.pod(policy, restartPolicy="Always"), kube.pod(policy)
    name, pids = pod.running().sandbox, pod.pids()
    assert pod.curl("https://ok.test/").stdout == web.PAGE
    pod.curl("-H", "X-Key: planted-0123456789abcdef", "https://ok.test/stolen", check=False)

    assert "Cause: honeytoken" in pod.wait_condition(QUARANTINED, "True")["message"]
    pod.wait_event("FailedCreatePodSandBox", "is in quarantine")
    assert not any(Path(f"/proc/{pid}").exists() for pid in pids)
    described = " ".join(pod.describe().split())
    assert f"{QUARANTINED} True" in described and "Warning Quarantined" in described
    assert "Exit Code: 137" in described and "Restart Count: 0" in described
    assert "/stolen" not in str(web.requests)
    assert bystander.running().curl("https://ok.test/").stdout == web.PAGE

    wait_until(lambda: name in (kube.node.state / "receipts.jsonl").read_text(), "the receipt")
    kube.node.events.wait(sandbox=name, control__action="detach")
    kube.collector.wait_for(kube.node.state)
    [receipt] = {line for line in kube.collector.lines("receipts") if name in line}
    for file, text in {"receipt": receipt, "policy": strict}.items():
        (folder / file).write_text(text)
    lab.sallyport("verify", "--receipt", folder / "receipt", "--policy", folder / "policy",
                  "--key", kube.node.state / "receipt.pub", *kube.collector.files("events"))
    assert json.loads(json.loads(receipt)["payload"])["totals"]["alarms"]["honeytoken"]


def test_a_pause_outlasts_a_crash_of_the_gateway_and_a_release_ends_it(kube, web, canaries):
    pod = kube.pod(kube.offer(allowing("ok.test") + 'alarms = ({ on = ["metadata"]; '
                              'do = ["pause"]; });')).running()
    name, cgroups = pod.sandbox, Path(f"/proc/{pod.pids()[0]}/cgroup")
    # A connection would be tried again after the release, and raise the alarm anew.
    pod.run("sh", "-c", f"(sleep 0.5; echo >/dev/udp/{canaries.metadata.ipv4}/9) &>/dev/null &")
    assert kube.node.events.wait(sandbox=name, control__action="pause")["control.frozen"]
    pod.wait_event("Quarantined", "Cause: metadata")

    gateway = kube.gateway_pod(kube.node)
    os.kill(kube.node.api("GET", "/v1/status")["pid"], signal.SIGKILL)
    kube.node.events.wait(SLOW, sandbox=name, control__action="restore")
    assert "sallyport-paused-" in cgroups.read_text()
    gateway.wait(lambda seen: all("running" in one["state"] and one["ready"] and one["restartCount"]
                                  for one in seen["status"]["containerStatuses"]
                                  if one["name"] == "gateway"), "to restart")
    gateway.run("sallyport", "release", name, "--reason", "it was asked to")
    assert kube.node.events.wait(sandbox=name, control__action="resume")["control.ok"]
    pod.wait_condition(QUARANTINED, "False")
    assert "sallyport-paused-" not in cgroups.read_text()
    assert pod.curl("https://ok.test/").stdout == web.PAGE
    canaries.assert_silent()

    gateway.run("sallyport", "halt", name, "--pause")
    pod.delete()
    kube.node.events.wait(SLOW, sandbox=name, control__action="detach")
    assert not cgroups.exists()
    kube.wait_ready(kube.node)


def test_the_pods_of_a_task_share_a_sandbox_that_no_other_can_join(kube, web):
    policy = kube.offer(allowing("ok.test") + 'alarms = ({ on = ["denied"]; do = ["kill"]; });',
                        to=f"{EVALS} {OTHER_EVALS}")
    serve = ("sh", "-c", "cd /tmp && echo $0 >index.html && exec httpd -f -p 8000")
    agent = kube.pod(policy, annotations=task("t1", "agent", "agent target spare"))
    target = kube.pod(policy, *serve, "ours",
                      annotations=task("t1", "target", "spare,target,agent"))
    foreign = kube.pod(policy, *serve, "theirs", namespace=OTHER_EVALS,
                       annotations=task("t1", "target", "agent target spare"))
    assert agent.running().sandbox == target.running().sandbox == "evals_t1"
    assert foreign.running().sandbox == "other-evals_t1"
    assert agent.curl("--retry", 5, "--retry-connrefused", "http://target:8000/").stdout == "ours\n"
    assert agent.curl("https://ok.test/").stdout == web.PAGE

    for pod, cause in [
            (kube.pod("nothing", annotations=task("t1", "spare", "agent target spare")), "agree"),
            (kube.pod(policy, annotations=task("t1", "spy", "agent target spy")), "agree"),
            (kube.pod(policy, annotations=task("t1", "agent", "agent target spare")), "has joined"),
            (kube.pod(policy, annotations=task(f"{agent.name}_0", "agent")), "must be up to")]:
        assert_cannot_start(pod, cause)
    agent.curl("http://denied.test/", check=False)
    for pod in (agent, target):
        pod.wait_phase("Failed").wait_condition(QUARANTINED, "True")
    assert foreign.curl("https://ok.test/").stdout == web.PAGE
