# SPDX-License-Identifier: BSD-3-Clause
"""With a part of the chart gone, no evaluation pod gets a way out."""

import pytest

from checks import (DAEMON_SET, allowing, assert_cannot_start, assert_leaks, assert_stopped,
                    page_blocks)
from harnesses import LONG
from installation import ORDINARY, SLOW, manifest
from lab import wait_until

pytestmark = pytest.mark.timeout(LONG)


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
