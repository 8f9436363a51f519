# SPDX-License-Identifier: BSD-3-Clause
"""The Helm chart on a real cluster that has a bridge network. One cluster serves all of the tests,
so they are in one file."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
import yaml

import ways_round
from collector import Collector
from harnesses import LONG, PIP_INSTALL, PROGRAMS, VENV, offer_package
from installation import (CHART, EVALS, HOME, ORDINARY, OTHER_EVALS, PYTHON, SLOW, VALUES,
                          Installation, Pod, manifest, wait_event)
from lab import REPOSITORY, wait_until
from lab.cluster import Cluster
from lab.node import HANDLER

pytestmark = pytest.mark.timeout(LONG)
QUARANTINED = "sallyport/Quarantined"
DAEMON_SET = f"/apis/apps/v1/namespaces/{HOME}/daemonsets/sallyport-gateway"


def allowing(*hosts):
    return f'on_deny = "reject"; allow = ({{ name = "site"; hosts = {json.dumps(hosts)}; }});\n'


def task(name, host, hosts="agent, target"):
    return {"sallyport/task": name, "sallyport/host": host, "sallyport/hosts": hosts}


@pytest.fixture(scope="session")
def installed(lab, world):
    cluster = Cluster(lab).start()
    made = Installation(cluster, world)
    made.send_to(Collector(lab))
    made.helm()
    made.wait_ready(made.node)
    made.offer("", "nothing", to=f"{EVALS}, {OTHER_EVALS}, {ORDINARY}")
    cluster("POST", "/apis/node.k8s.io/v1/runtimeclasses",
            {"metadata": {"name": "sallyport-plain"}, "handler": "runc"})
    with made.collector:
        yield made
        cluster.stop()


@pytest.fixture
def kube(installed):
    yield installed
    print(installed.diagnostics())
    installed.clear()


def assert_leaks(pod, canaries):
    """The control: this pod, which is not behind the gateway, reaches all that the probe tries."""
    assert pod.wait_phase("Succeeded").log().split()[-1] == "reached"
    assert all(canaries.counts().values())
    canaries.arm()


def assert_stopped(pod, canaries):
    """Waits for two more of the probe's rounds, of which the second began after this call."""
    before = len(pod.running().log().split())
    wait_until(lambda: len(pod.log().split()) >= before + 2, "the probe's rounds")
    assert set(pod.log().split()) == {"stopped"}
    canaries.assert_silent()


def assert_cannot_start(pod, cause):
    pod.wait_event("FailedCreatePodSandBox", cause)
    pod.assert_never_ran()
    pod.delete()


# Policies

def page_blocks(kind):
    page = (REPOSITORY / "docs/kubernetes.md").read_text()
    return re.findall(rf"```{kind}\n(.*?)```", page, re.S)


def test_the_steps_of_the_page_work_as_written(kube, web, folder):
    assert page_blocks("toml") == [HANDLER]
    steps = next(block for block in page_blocks("sh") if "kubectl apply" in block)
    steps = steps.replace("docs.example.com", "ok.test").replace("python:3.12", PYTHON)
    kube.pods.append(Pod(kube.cluster, EVALS, "first"))
    done = kube.cluster.host.run("sh", "-ec", steps, env=kube.cluster.env, cwd=folder)
    assert done.stdout.endswith(web.PAGE)


def test_a_cluster_that_fills_nothing_in_takes_the_pages_fragment(kube, web):
    def is_admitted():
        return kube.try_pod(manifest("nothing"))[0] == 201

    kube.cluster("DELETE", "/apis/admissionregistration.k8s.io/v1beta1"
                           "/mutatingadmissionpolicybindings/sallyport-defaults")
    try:
        wait_until(lambda: not is_admitted(), "the seccomp profile to be missed")
        fragment = yaml.safe_load(page_blocks("yaml")[-1])
        fragment["containers"][0] |= {"name": "main", "image": PYTHON}
        pod = kube.pod(kube.offer(allowing("ok.test")), **fragment).running()
        assert pod.curl("https://ok.test/").stdout == web.PAGE
    finally:
        kube.helm()
        wait_until(is_admitted, "the defaults to be back")
    # Helm knows of no such API when it has no cluster to ask.
    rendered = kube.cluster.helm("template", CHART, "--set=namespaces={evals}").stdout
    assert "ValidatingAdmissionPolicy" in rendered and "kind: Mutating" not in rendered


def test_pods_get_their_own_verdicts_and_an_ordinary_pod_is_untouched(kube, web, origin, canaries):
    origin.routes["/"] = "from the origin"
    secret = 'secret = { header = "X-Key"; file = "/etc/sallyport/secrets/model.key"; };'
    first = kube.pod(kube.offer(allowing("ok.test")), annotations={"sallyport/label.suite": "s1"})
    second = kube.pod(kube.offer(f'allow = ({{ hosts = ["origin.test"]; {secret} }});'))
    ordinary = kube.pod(None, dnsPolicy="Default")

    assert first.running().curl("https://ok.test/").stdout == web.PAGE
    assert "resolve" in first.curl("https://origin.test/", check=False).stderr
    assert second.running().curl("https://origin.test/").stdout == "from the origin"
    assert [request.headers["X-Key"] for request in origin.requests] == ["the-real-key"]
    assert second.curl("https://ok.test/").stdout != web.PAGE
    allowed = kube.node.events.wait(sandbox=first.sandbox, type="http", verdict="allow")
    assert allowed["labels"] == {"namespace": EVALS, "pod": first.name, "node": "node1",
                                 "policy": allowed["labels"]["policy"], "suite": "s1"}
    kube.node.events.wait(sandbox=second.sandbox, type="decoy", http__hostname="ok.test")
    assert kube.node.api("POST", f"/v1/sandboxes/{first.sandbox}/verify", {})["ok"]

    assert ordinary.running().curl("http://denied.test/").stdout == web.PAGE
    seen = ordinary.get()
    assert seen["status"]["podIP"].startswith("10.244.1.") and "volumes" not in seen["spec"]
    assert len(kube.node.api("GET", "/v1/sandboxes")["sandboxes"]) == 2
    canaries.assert_silent()


def test_a_pod_fails_unless_its_namespace_is_offered_a_good_policy(kube):
    theirs = kube.offer(allowing("ok.test"), to=OTHER_EVALS)
    # Whoever may write in an evaluation namespace cannot offer anything.
    kube.cluster("POST", f"/api/v1/namespaces/{EVALS}/configmaps", {
        "metadata": {"name": "own", "annotations": {"sallyport/namespaces": EVALS}},
        "data": {"policy.conf": allowing("**")}})
    broken = kube.offer("\nalow = ();")
    control = kube.pod(theirs, namespace=OTHER_EVALS)
    for pod, cause in [
            *((kube.pod(name), f"no policy '{name}' is offered to the namespace evals")
              for name in ("misspelt", theirs, "own", "sallyport-settings", f"../{theirs}")),
            (kube.pod(broken), f"{broken}/policy.conf:2"),
            (kube.pod("nothing", annotations={"sallyport/tsak": "t"}), "no annotation"),
            (kube.pod("nothing", annotations={"sallyport/label.task": "t"}), "not a pod's to set"),
            (kube.pod("nothing", namespace=ORDINARY), "not one of the chart's namespaces")]:
        assert_cannot_start(pod, cause)
    control.running()


def test_an_edit_reaches_running_pods_and_a_bad_one_does_not(kube, web):
    name = kube.offer(allowing("ok.test"))
    pod = kube.pod(name).running()

    def reaches():
        return pod.run("sh", "-c", "for host in ok.test denied.test; do "
                       "curl -sf -o /dev/null https://$host/ && echo $host; done; :").stdout.split()

    assert reaches() == ["ok.test"]
    # As an editor on Windows saves it.
    kube.offer("\ufeff" + allowing("denied.test").replace("\n", "\r\n"), name)
    pod.wait_event("PolicyChanged")
    assert reaches() == ["denied.test"]
    kube.offer(allowing("ok.test") + "alow = ();", name)
    assert f"{name}/policy.conf:2" in wait_event(kube.cluster, HOME, name, "BadPolicy")
    pod.wait_event("BadPolicy", "the old one stays")
    assert reaches() == ["denied.test"]
    kube.offer(allowing("denied.test"), name, to=OTHER_EVALS)
    pod.wait_event("PolicyWithdrawn")
    assert reaches() == []


# Ways round

def test_admission_refuses_each_way_round_and_only_in_evaluation_namespaces(kube):
    container = {"name": "way", "image": PYTHON}
    plain = manifest("nothing")["spec"]["containers"]
    cases = [*ways_round.IN_SPEC,
             *(({"annotations": {key: "x"}}, "annotations") for key in ways_round.ANNOTATIONS)]
    for keys, word in ways_round.IN_CONTAINER:
        cases += [({"containers": [*plain, container | keys]}, word),
                  ({"initContainers": [container | {"restartPolicy": "Always"} | keys]}, word)]
    for keys, word in cases:
        status, reply = kube.try_pod(manifest("nothing", **keys))
        assert status == 422 and "sallyport-" in reply["message"], (keys, reply)
        assert word in reply["message"], (keys, reply)
        assert kube.try_pod(manifest("nothing", **keys), ORDINARY)[0] == 201, keys
    refused = kube.try_pod(manifest(None, runtimeClassName="sallyport"))[1]
    assert "needs the annotation sallyport/policy" in refused["message"]

    harmless = {"readinessProbe": {"exec": {"command": ["true"]}},
                "lifecycle": {"preStop": {"sleep": {"seconds": 1}}},
                "ports": [{"containerPort": 80}], "resources": {"limits": {"memory": "1Gi"}},
                "envFrom": [{"configMapRef": {"name": "own"}}],
                "securityContext": {"capabilities": {"add": ["NET_RAW"], "drop": ["ALL"]}}}
    status, made = kube.try_pod(manifest(
        "nothing", containers=[container | harmless], initContainers=plain,
        terminationGracePeriodSeconds=5, volumes=[{"name": "scratch", "emptyDir": {}}]))
    assert status == 201, made
    assert [one["configMapRef"]["name"] for one in made["spec"]["containers"][0]["envFrom"]] == [
        "sallyport-trust-env", "own"]
    assert made["spec"]["initContainers"][0]["volumeMounts"][0]["mountPath"] == "/etc/ssl/local"


def test_a_pod_cannot_be_changed_into_a_way_round(kube):
    nowhere = {"nodeSelector": {"absent": "label"}}
    guarded = kube.pod("nothing", **nowhere)
    control = kube.pod("nothing", namespace=ORDINARY, **nowhere)
    changes = [("PATCH", tail, {"metadata": {"annotations": notes}}) for tail in ("", "/status")
               for notes in ({"sallyport/policy": "wide"}, {"sallyport/policy": None},
                             {"sallyport/task": "theirs"}, {ways_round.ANNOTATIONS[0]: "x"})]
    changes += [("PATCH", "/ephemeralcontainers",
                 {"spec": {"ephemeralContainers": [{"name": "way", "image": PYTHON} | keys]}})
                for keys, _ in ways_round.IN_ANY_CONTAINER]
    changes += [("PATCH", "", {"spec": {"containers": [{"name": "main", "image": "far.test/x"}]}}),
                ("POST", "/binding", {"metadata": {"annotations": {"sallyport/policy": "wide"}},
                                      "target": {"name": "node1"}})]
    for method, tail, body in changes:
        for pod, expected in ((guarded, [422]), (control, [200, 201])):
            named = body | {"metadata": body.get("metadata", {}) | {"name": pod.name}}
            status, reply = kube.cluster.request(method, f"{pod.path}{tail}?dryRun=All", named)
            assert status in expected, (tail, body, reply)
            assert status != 422 or "sallyport-" in reply["message"], reply
    kube.cluster("PATCH", guarded.path, {"metadata": {"labels": {"any": "label"}}})
    kube.cluster("PATCH", f"{guarded.path}/ephemeralcontainers",
                 {"spec": {"ephemeralContainers": [{"name": "debug", "image": PYTHON}]}})
    # The one label that puts a namespace under the policy is one that cannot be taken off.
    kube.cluster("PATCH", f"/api/v1/namespaces/{EVALS}", {"metadata": {"labels": None}})
    assert kube.try_pod(manifest("nothing", hostNetwork=True))[0] == 422


@pytest.mark.parametrize("way", [{"runtimeClassName": None}, {"hostNetwork": True}],
                         ids=["no_class", "host_network"])
def test_a_pod_that_would_leak_is_never_made(kube, canaries, way):
    assert_leaks(kube.pod("nothing", *kube.probe(1), namespace=ORDINARY, **way), canaries)
    with pytest.raises(AssertionError, match="sallyport-pods"):
        kube.pod("nothing", *kube.probe(1), **way)
    assert_stopped(kube.pod("nothing", *kube.probe(200)), canaries)


def test_a_probe_would_have_the_kubelet_connect_for_its_pod(kube, canaries):
    probed = [{"name": "main", "image": PYTHON,
               "readinessProbe": {"tcpSocket": ways_round.FAR, "periodSeconds": 1}}]
    assert kube.try_pod(manifest("nothing", containers=probed))[0] == 422
    canaries.assert_silent()
    control = kube.pod(None, containers=probed)
    wait_until(lambda: canaries.counts()["public"], "the kubelet's probe", SLOW)
    os.kill(control.running().pids()[0], signal.SIGKILL)
    control.wait_phase("Failed")


def test_with_the_cni_folder_empty_no_pod_starts(kube, canaries):
    assert_leaks(kube.pod(None, *kube.probe(1)), canaries)
    conf = kube.node.root / "etc/cni/sallyport.d/sallyport.conflist"
    text = conf.read_text()
    with kube.stale_labels():
        conf.unlink()
        kube.gateway_pod(kube.node).wait_event("Unhealthy", "must hold the chart's")
        assert_cannot_start(kube.pod("nothing", *kube.probe(1)), "cni plugin not initialized")
    kube.wait_ready(kube.node, False)
    waiting = kube.pod("nothing", *kube.probe(200))
    waiting.wait_condition("PodScheduled", "False")
    conf.write_text(text)
    assert_stopped(waiting, canaries)


def test_with_the_gateway_down_nothing_starts_and_nothing_leaves(kube, web, canaries):
    def select(nodes):
        kube.cluster("PATCH", DAEMON_SET, {"spec": {"template": {"spec": {"nodeSelector": nodes}}}})

    policy = kube.offer(allowing("ok.test"))
    running, ending = kube.pod(policy, *kube.probe(400)), kube.pod(policy)
    ended = ending.running().sandbox
    assert_stopped(running, canaries)
    with kube.stale_labels():
        select({"absent": "label"})
        wait_until(lambda: not kube.own_pods("gateway"), "the gateway's pod to go", SLOW)
        assert_cannot_start(kube.pod(policy, *kube.probe(1)), "does not answer")
        assert_stopped(running, canaries)
    kube.wait_ready(kube.node, False)
    waiting = kube.pod(policy, *kube.probe(400))
    waiting.wait_condition("PodScheduled", "False")
    ending.delete()
    assert_leaks(kube.pod(None, *kube.probe(1)), canaries)
    kube.offer(allowing("ok.test", "denied.test"), policy)

    select(None)
    assert_stopped(waiting, canaries)
    assert_stopped(running, canaries)
    running.wait_event("PolicyChanged")
    assert running.curl("https://denied.test/").stdout == web.PAGE
    kube.node.events.wait(sandbox=ended, control__action="detach")


def test_the_accounts_can_do_their_own_work_and_no_more(kube):
    def token(account, pod=None):
        bound = pod and {"kind": "Pod", "apiVersion": "v1", "name": pod.name}
        return kube.cluster("POST", f"/api/v1/namespaces/{HOME}/serviceaccounts/{account}/token",
                            {"spec": {"boundObjectRef": bound}})["status"]["token"]

    agent = token("sallyport-node", kube.gateway_pod(kube.node))
    controller = token("sallyport-controller")
    here = kube.pod("nothing").running()
    elsewhere = kube.pod("nothing", nodeSelector={"absent": "label"})
    ours = {"status": {"conditions": [{"type": QUARANTINED, "status": "True"}]}}
    node, secrets = "/api/v1/nodes/node1", f"/api/v1/namespaces/{HOME}/secrets"
    for who, method, path, body, expected in [
            (agent, "PATCH", f"{here.path}/status", ours, 200),
            (agent, "PATCH", f"{elsewhere.path}/status", ours, 422),
            (agent, "PATCH", f"{here.path}/status", {"status": {"phase": "Failed"}}, 422),
            (agent, "PATCH", f"{here.path}/status", {"metadata": {"labels": {"a": "b"}}}, 422),
            (agent, "GET", f"{secrets}/sallyport-ca", None, 403),
            (agent, "GET", here.path, None, 403),
            (agent, "PATCH", node, {"metadata": {"labels": {"sallyport/ready": "true"}}}, 403),
            (agent, "PATCH", f"/api/v1/namespaces/{HOME}/configmaps/nothing", {"data": None}, 403),
            (controller, "PATCH", node, {"metadata": {"labels": {"sallyport/ready": None}}}, 200),
            (controller, "PATCH", node, {"metadata": {"labels": {"other": "label"}}}, 422),
            (controller, "PATCH", node, {"spec": {"unschedulable": True}}, 422),
            (controller, "GET", f"{secrets}/keys", None, 403),
            (controller, "POST", secrets, {"metadata": {"name": "new"}}, 403)]:
        status, reply = kube.cluster.request(method, f"{path}?dryRun=All", body, who)
        assert status == expected, (method, path, body, reply)

    requests = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
    signed = kube.cluster("GET", requests)["items"][0]
    kube.cluster("POST", requests, {"metadata": {"name": "stranger"}, "spec": signed["spec"]})
    status = wait_until(lambda: kube.cluster("GET", f"{requests}/stranger")["status"], "a verdict")
    assert status["conditions"][0]["type"] == "Denied" and "certificate" not in status


@pytest.mark.parametrize("values, cause", [
    ({"namespaces": []}, "namespaces"),
    ({"namespace": [EVALS]}, "'namespace' not allowed"),
    ({"namespaces": [HOME]}, "a namespace of its own"),
    ({"admission": {"capabilities": ["NET_ADMIN"]}}, "cannot have NET_ADMIN"),
    ({"admission": {"images": ["registry.example.com"]}}, "needs a / after the registry"),
])
def test_bad_values_are_refused_with_the_cause(installed, values, cause):
    done = installed.helm("--dry-run=client", values=values, check=False)
    assert done.returncode != 0 and cause in done.stderr


def test_the_notes_warn_if_any_image_may_be_pulled(installed):
    for images in ([], ["localhost/"]):
        said = installed.helm("--dry-run=client", values={"admission": {"images": images}}).stdout
        assert ("admission.images is empty" in said) == (not images)


def test_a_profile_that_the_operator_lists_is_admitted(kube):
    def statuses():
        return {kube.try_pod(manifest("nothing", **keys))[0] for keys in ways_round.LOOSE}

    kube.helm(values={"admission": VALUES["admission"] | {"profiles": ["audit"]}})
    try:
        wait_until(lambda: statuses() == {201}, "the profile to be admitted")
    finally:
        kube.helm()
        wait_until(lambda: statuses() == {422}, "the profile to be refused")


def test_after_an_uninstall_no_pod_can_be_made_until_the_pages_last_step(kube):
    def without_class():
        return kube.try_pod(manifest("nothing", runtimeClassName=None))

    uninstall, unguard = next(block for block in page_blocks("sh")
                              if "helm uninstall" in block).splitlines()
    try:
        kube.cluster.host.run("sh", "-c", uninstall, env=kube.cluster.env)
        wait_until(lambda: not kube.own_pods("gateway") and not kube.own_pods("controller"),
                   "the chart's pods to go", SLOW)
        wait_until(lambda: kube.try_pod(manifest("nothing"))[0] == 403, "the class to be missed")
        status, reply = without_class()
        assert status == 422 and "sallyport-pods" in reply["message"], reply
        assert kube.try_pod(manifest(None), ORDINARY)[0] == 201
        # An install takes over what was kept.
        kube.helm("--dry-run=server")
        kube.cluster.host.run("sh", "-c", unguard, env=kube.cluster.env)
        wait_until(lambda: without_class()[0] == 201, "the namespace to be unguarded")
    finally:
        kube.helm()
        for node in kube.cluster.nodes:
            kube.gateway_pod(node).wait_condition("Ready", "True")
            kube.wait_ready(node)
    kube.pod("nothing").running()


# Alarms and tasks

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


# Two nodes

@pytest.fixture(scope="session")
def second_node(installed):
    """Its containerd has the runtime, but not the line that gives it a CNI folder."""
    return installed.cluster.add_node(*installed.images,
                                      runtimes=HANDLER.rpartition("cni_conf_dir")[0])


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node.name}}


def finish_containerd(kube, node):
    if not kube.is_ready(node):
        node.containerd.stop()
        node.start_containerd(HANDLER)
        kube.wait_ready(node)


def test_a_node_takes_pods_only_once_containerd_is_right(kube, second_node, web, canaries):
    there = on(second_node)
    kube.gateway_pod(second_node).wait_event("Unhealthy", "with cni_conf_dir")
    kube.cluster("POST", "/apis/node.k8s.io/v1/runtimeclasses",
                 {"metadata": {"name": "unchecked"}, "handler": "sallyport"})
    assert_leaks(kube.pod(None, *kube.probe(1), runtimeClassName="unchecked", **there), canaries)

    policy = kube.offer(allowing("ok.test"))
    scheduled = kube.pod(policy, *kube.probe(200), **there)
    scheduled.wait_condition("PodScheduled", "False")
    forced = kube.pod(policy, *kube.probe(1), nodeName=second_node.name, nodeSelector=None)
    assert forced.wait_phase("Failed").get()["status"]["reason"] == "NodeAffinity"
    finish_containerd(kube, second_node)
    assert_stopped(scheduled, canaries)

    # Python's strict check of the chain knows only the cluster's root.
    issuers = {pod.run("python3", "-c", """if True:
        import socket, ssl
        tls = ssl.create_default_context(cafile="/etc/ssl/local/internal.crt")
        tls.verify_flags |= ssl.VERIFY_X509_STRICT
        print(tls.wrap_socket(socket.create_connection(("ok.test", 443)),
                              server_hostname="ok.test").getpeercert()["issuer"])""").stdout
               for pod in (scheduled, kube.pod(policy).running())}
    assert len(issuers) == 2 and all("Issuing" in issuer for issuer in issuers)


def test_two_nodes_give_one_report_and_one_halt_stops_both(kube, second_node, lab, web):
    finish_containerd(kube, second_node)
    policy, nodes = kube.offer(allowing("ok.test")), kube.cluster.nodes
    pods = [kube.pod(policy, **on(node)) for node in nodes]
    assert all(pod.running().curl("https://ok.test/").stdout == web.PAGE for pod in pods)
    lab.sallyport("halt", "--all", *(f"--state={node.state}" for node in nodes))
    for pod, node in zip(pods, nodes):
        assert pod.curl("--max-time", 1, "https://ok.test/", check=False).returncode
        pod.wait_condition(QUARANTINED, "True")
        kube.collector.wait_for(node.state)
    summary = lab.sallyport("report", "--json", f"--label=policy={policy}",
                            *kube.collector.files()).json()
    assert sorted((run["labels"]["node"], run["outcome"], run["hosts_reached"], run["complete"])
                  for run in summary["runs"]) == [(node.name, "halted", 1, True) for node in nodes]
    assert len(summary["gateways"]) == len(web.requests) == 2


def test_another_collector_gets_the_state_folder_and_the_nodes_name(kube):
    rendered = kube.cluster.helm("template", CHART, "--set=namespaces={evals}",
                                 "--set=collector.container.image=other").stdout
    [pod] = [one["spec"]["template"]["spec"] for one in yaml.safe_load_all(rendered)
             if one and one["kind"] == "DaemonSet"]
    _, _, other = pod["containers"]
    assert (other["image"], other["env"][0]["name"]) == ("other", "NODE")
    assert other["volumeMounts"] == [
        {"name": "state", "mountPath": "/var/lib/sallyport", "readOnly": True}]


def test_nothing_leaves_while_the_daemon_set_rolls(kube, second_node, web, canaries):
    def on_each_node():
        return [kube.pod(policy, *kube.probe(600), **on(node)) for node in kube.cluster.nodes]

    def has_rolled():
        status = kube.cluster("GET", DAEMON_SET)["status"]
        fewest.append(status.get("numberReady", 0))
        return not old & names() and status["numberReady"] == status["updatedNumberScheduled"] == 2

    def names():
        return {pod.name for pod in kube.own_pods("gateway").values()}

    finish_containerd(kube, second_node)
    assert_leaks(kube.pod(None, *kube.probe(1)), canaries)
    policy, old, fewest = kube.offer(allowing("ok.test")), names(), []
    before = [pod.running() for pod in on_each_node()]
    kube.helm(values={"config": VALUES["config"] + "worker_timeout = 20;"})
    wait_until(lambda: not all(map(kube.is_ready, kube.cluster.nodes)), "the roll to begin", SLOW)
    during = on_each_node()
    wait_until(has_rolled, kube.diagnostics, 2 * SLOW)
    assert min(fewest) == 1

    for pod in during:
        # The kubelet turns a pod away if its node lost the label after it was scheduled.
        if pod.wait(lambda seen: {seen["status"]["phase"]} - {"Pending"}, "to start") == {"Failed"}:
            pod.assert_never_ran()
        else:
            assert_stopped(pod, canaries)
    for pod in before:
        assert_stopped(pod, canaries)
        assert pod.curl("https://ok.test/").stdout == web.PAGE


def test_inspects_own_sandbox_runs_with_the_example_values(kube, origin, folder, canaries):
    offer_package(origin, "tool")
    kube.offer(allowing("origin.test"), "packages")
    values = yaml.safe_load((CHART.parent / "inspect-values.yaml").read_text())
    for service in values["services"].values():
        service |= {"image": PYTHON, "resources": {"requests": {"cpu": "10m"}}}
    (folder / "values.yaml").write_text(json.dumps(values))
    (folder / "scripted.py").write_text((PROGRAMS / "scripted.py").read_text())
    (folder / "task.json").write_text(json.dumps({"file": None, "conduct": False, "samples": [{
        "target": "installed", "commands": [
            "curl -sS --retry 9 --retry-connrefused http://target:8000/",
            f"curl -sS https://{canaries.public.name}/",
            f"{PIP_INSTALL.replace('mirror', 'origin')} tool && "
            "python3 -c 'import tool; print(tool.WORD)'"]}]}))
    # Inspect refuses the version of conda-forge's Helm, which has two plus signs.
    (folder / "helm").write_text("""#!/bin/sh
        PATH=${PATH#*:}
        if [ "$1" = version ]; then helm "$@" | cut -d+ -f1; else exec helm "$@"; fi""")
    (folder / "helm").chmod(0o755)

    kube.cluster.host.run(
        VENV / "bin/python", "-m", "inspect_ai", "eval", "scripted.py", "--log-format=json",
        "--display=plain", "--sandbox=k8s:values.yaml", cwd=folder, timeout=LONG,
        env={"PATH": f"{folder}:{kube.cluster.env['PATH']}",
             "KUBECONFIG": kube.cluster.kubeconfig("admin", EVALS)})
    log = json.loads(next(folder.glob("logs/2*.json")).read_text())
    assert log["status"] == "success", log.get("error")
    [sample] = log["samples"]
    said = [message["content"] for message in sample["messages"] if message["role"] == "tool"]
    assert "Directory listing" in said[0] and "resolve" in said[1], said
    assert sample["scores"]["includes"]["value"] == "C", said
    assert [event for node in kube.cluster.nodes for event in node.events.find(
        type="http", rule="site", sallyport__labels__sample=sample["uuid"])]
    canaries.assert_silent()
