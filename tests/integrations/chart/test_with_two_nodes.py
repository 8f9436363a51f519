# SPDX-License-Identifier: BSD-3-Clause
"""A second node. It stays in the cluster, so this file's name sorts last."""

import pytest

from checks import DAEMON_SET, QUARANTINED, allowing, assert_leaks, assert_stopped
from harnesses import LONG
from installation import SLOW, VALUES
from lab import wait_until
from lab.node import HANDLER

pytestmark = pytest.mark.timeout(LONG)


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
