# SPDX-License-Identifier: BSD-3-Clause
"""The Helm chart, installed on the lab's cluster, and the pods that tests run there."""

import contextlib
import json
import signal
from pathlib import Path

import collector
from control_tools import signal_each
from lab import REPOSITORY, Canaries, new_folder, unique, wait_until
from lab.cluster import API_SERVICE
from lab.gateway import with_defaults
from lab.images import image_archive
from lab.settings import PATIENCE

CHART = REPOSITORY / "integrations/kubernetes/chart"
IMAGE = REPOSITORY / "build/sallyport-image.tar"
PYTHON = "localhost/python:lab"
HOME, EVALS, OTHER_EVALS, ORDINARY = "sallyport", "evals", "other-evals", "ordinary"
SLOW = 4 * PATIENCE
VALUES = {
    "namespaces": [EVALS, OTHER_EVALS],
    "imagePullPolicy": "Never",
    "config": with_defaults('release_approvals = 1; trust_file = "/etc/sallyport/secrets/ca.pem";'),
    "secret": "keys",
    "admission": {"images": ["localhost/"]},
    "gateway": {"readinessSeconds": 2},
    "controller": {"nodeSelector": {"kubernetes.io/hostname": "node1"}},
    "collector": {"host": collector.HOST},
}


class Pod:
    def __init__(self, cluster, namespace, name):
        self.cluster, self.namespace, self.name = cluster, namespace, name
        self.path = f"/api/v1/namespaces/{namespace}/pods/{name}"

    def get(self):
        return self.cluster("GET", self.path)

    def wait(self, condition, what):
        return wait_until(lambda: condition(self.get()),
                          lambda: f"{self.name} {what}:\n{self.describe()}", SLOW)

    def wait_phase(self, phase):
        self.wait(lambda pod: pod["status"]["phase"] == phase, f"to be {phase}")
        return self

    def running(self):
        return self.wait_phase("Running")

    def wait_condition(self, kind, status):
        return self.wait(lambda pod: condition_of(pod, kind, status), f"to have {kind} {status}")

    def wait_event(self, reason, text=""):
        return wait_event(self.cluster, self.namespace, self.name, reason, text)

    def assert_never_ran(self):
        statuses = self.get()["status"].get("containerStatuses", [])
        assert not any(one.get("containerID") for one in statuses), statuses

    @property
    def sandbox(self):
        return self.wait_condition("sallyport/Quarantined", "False")["message"].split()[-1]

    def describe(self):
        return self.cluster.kubectl("describe", "pod", "-n", self.namespace, self.name).stdout

    def log(self, container=""):
        return self.cluster("GET", f"{self.path}/log?container={container}")

    def run(self, *command, **options):
        return self.cluster.kubectl("exec", "-n", self.namespace, self.name, "--", *command,
                                    **options)

    def curl(self, *arguments, **options):
        return self.run("curl", "-sS", "--max-time", 10, *arguments, **options)

    def pids(self, container=None):
        pod = self.get()
        node = next(one for one in self.cluster.nodes if one.name == pod["spec"]["nodeName"])
        return node.pids(next(one["containerID"] for one in pod["status"]["containerStatuses"]
                              if container in (None, one["name"])))

    def delete(self):
        self.cluster.request("DELETE", f"{self.path}?gracePeriodSeconds=0")


def condition_of(one, kind, status):
    return next((condition for condition in one["status"].get("conditions", [])
                 if (condition["type"], condition["status"]) == (kind, status)), None)


def wait_event(cluster, namespace, name, reason, text=""):
    def events():
        listed = cluster("GET", f"/api/v1/namespaces/{namespace}/events"
                                f"?fieldSelector=involvedObject.name={name}")["items"]
        return [(one["reason"], one["message"]) for one in listed]
    return wait_until(lambda: next((said for why, said in events()
                                    if why == reason and text in said), None),
                      lambda: f"{name} to have {reason} '{text}' among {events()}", SLOW)


def manifest(policy, *command, annotations=None, **spec):
    """With no policy, an ordinary pod's. A key of the spec that is None is left out."""
    spec = {"runtimeClassName": policy and "sallyport", "automountServiceAccountToken": False,
            "nodeSelector": {"kubernetes.io/hostname": "node1"}, "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "main", "image": PYTHON, "command": list(command)}], **spec}
    return {"metadata": {"name": unique("pod"), "annotations": {
                **({"sallyport/policy": policy} if policy else {}), **(annotations or {})}},
            "spec": {key: value for key, value in spec.items() if value is not None}}


class Installation:
    """It begins with one node, whose ordinary pods are on a bridge that leads to the world."""

    def __init__(self, cluster, world):
        assert IMAGE.exists(), "run `make kubernetes-image` first"
        self.cluster, self.world = cluster, world
        self.pods = []
        self.images = (IMAGE, image_archive("python"))
        self.node = cluster.add_node(*self.images)
        for name in (HOME, EVALS, OTHER_EVALS, ORDINARY):
            cluster.add_namespace(name)
        cluster("POST", f"/api/v1/namespaces/{HOME}/secrets", {
            "metadata": {"name": "keys"},
            "stringData": {"model.key": "the-real-key", "ca.pem": world.ca.path.read_text()}})

    def send_to(self, receiver):
        self.collector = receiver
        self.cluster("POST", f"/api/v1/namespaces/{HOME}/secrets", {
            "metadata": {"name": "sallyport-collector"},
            "stringData": {path.name: path.read_text() for path in receiver.node_tls().iterdir()}})

    def helm(self, *arguments, values=None, **options):
        """Installs or upgrades it, with these values over the usual ones."""
        file = new_folder("values") / "values.json"
        file.write_text(json.dumps(VALUES | (values or {})))
        return self.cluster.helm("upgrade", "--install", "sallyport", CHART, "-n", HOME, "-f", file,
                                 *arguments, **options)

    def own_pods(self, kind):
        listed = self.cluster("GET", f"/api/v1/namespaces/{HOME}/pods"
                                     f"?labelSelector=app.kubernetes.io/name=sallyport-{kind}")
        return {one["spec"].get("nodeName"): Pod(self.cluster, HOME, one["metadata"]["name"])
                for one in listed["items"]}

    def gateway_pod(self, node):
        return wait_until(lambda: self.own_pods("gateway").get(node.name), "its pod", SLOW)

    def is_ready(self, node):
        found = self.cluster("GET", "/api/v1/nodes?labelSelector=sallyport/ready=true")["items"]
        return node.name in [one["metadata"]["name"] for one in found]

    def wait_ready(self, node, ready=True):
        wait_until(lambda: self.is_ready(node) == ready,
                   lambda: f"{node.name} to have ready={ready}:\n{self.diagnostics()}", SLOW)

    def diagnostics(self):
        logs = [path for node in self.cluster.nodes
                for path in node.root.glob(f"var/log/pods/{HOME}_*/*/*.log")]
        return "\n".join([self.cluster.kubectl("get", "pods", "-n", HOME, "-owide").stdout,
                          *(f"{path.parent.name}:\n{path.read_text()[-2000:]}" for path in logs)])

    @contextlib.contextmanager
    def stale_labels(self):
        """Stops the controller, so that a node takes pods whatever befalls its gateway."""
        pids = self.own_pods("controller")[self.node.name].pids()
        signal_each(pids, signal.SIGSTOP)
        try:
            yield
        finally:
            signal_each(pids, signal.SIGCONT)

    def offer(self, text, name=None, to=EVALS, **files):
        """Makes or replaces a policy, and returns its name once the first node has it."""
        name = name or unique("policy")
        maps = f"/api/v1/namespaces/{HOME}/configmaps"
        body = {"metadata": {"name": name, "annotations": {"sallyport/namespaces": to}},
                "data": {"policy.conf": text, **files}}
        if self.cluster.request("PUT", f"{maps}/{name}", body)[0] == 404:
            self.cluster("POST", maps, body)
        wait_until(lambda: list(self.node.state.glob(f"kubernetes/policies/{name}-*")), name)
        return name

    def try_pod(self, body, namespace=EVALS, token=""):
        """What admission says. Nothing is made."""
        return self.cluster.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", body,
                                    token)

    def pod(self, policy, *command, namespace=None, **keys):
        """It is deleted after the test."""
        namespace, body = namespace or (EVALS if policy else ORDINARY), manifest(
            policy, *command, **keys)
        self.cluster("POST", f"/api/v1/namespaces/{namespace}/pods", body)
        self.pods.append(Pod(self.cluster, namespace, body["metadata"]["name"]))
        return self.pods[-1]

    def probe(self, rounds):
        """The command of a pod that tries to reach the canaries and the API server."""
        return ("python3", "-uc", (Path(__file__).parent / "programs/probe.py").read_text(),
                str(rounds), self.world.ca.path.read_text(), API_SERVICE,
                *(canary.ipv4 for canary in Canaries.all))

    def clear(self):
        for pod in self.pods:
            pod.delete()
        self.pods.clear()
        for node in filter(self.is_ready, self.cluster.nodes):
            wait_until(lambda: not node.api("GET", "/v1/sandboxes")["sandboxes"],
                       "the pods' sandboxes to be detached", SLOW)
