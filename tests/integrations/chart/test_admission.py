# SPDX-License-Identifier: BSD-3-Clause
"""The API server refuses each way round the gateway."""

import os
import signal

import pytest

import ways_round
from checks import QUARANTINED, assert_leaks, assert_stopped
from harnesses import LONG
from installation import EVALS, HOME, ORDINARY, PYTHON, SLOW, VALUES, manifest
from lab import wait_until

pytestmark = pytest.mark.timeout(LONG)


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


def test_a_profile_that_the_operator_lists_is_admitted(kube):
    def statuses():
        return {kube.try_pod(manifest("nothing", **keys))[0] for keys in ways_round.LOOSE}

    kube.helm(values={"admission": VALUES["admission"] | {"profiles": ["audit"]}})
    try:
        wait_until(lambda: statuses() == {201}, "the profile to be admitted")
    finally:
        kube.helm()
        wait_until(lambda: statuses() == {422}, "the profile to be refused")
