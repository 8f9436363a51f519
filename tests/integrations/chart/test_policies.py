# SPDX-License-Identifier: BSD-3-Clause
"""Pods choose among the policies that the operator offers."""


import pytest
import yaml

from checks import allowing, assert_cannot_start, page_blocks
from harnesses import LONG
from installation import (CHART, EVALS, HOME, ORDINARY, OTHER_EVALS, PYTHON, Pod, manifest,
                          wait_event)
from lab import wait_until
from lab.node import HANDLER

pytestmark = pytest.mark.timeout(LONG)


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
    attached = {one["labels"].get("pod")
                for one in kube.node.api("GET", "/v1/sandboxes")["sandboxes"]}
    assert attached & {first.name, second.name, ordinary.name} == {first.name, second.name}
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
