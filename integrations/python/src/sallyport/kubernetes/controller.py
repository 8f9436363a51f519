# SPDX-License-Identifier: BSD-3-Clause
"""Does what no node should have the right to: signs intermediates, publishes the CA, and labels the
nodes whose gateway is ready. No traffic and no running pod depends on it."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from .authority import REQUESTS, SIGNER, Authority
from .cluster import RETRY_SECONDS, Cluster, ClusterError, Mirror, Object

READY = "sallyport/ready"
NODE_OF_TOKEN = "authentication.kubernetes.io/node-name"
PUBLISH_SECONDS = 300
Item = TypeVar("Item")
log = logging.getLogger(__name__)


def _has(status: Object, condition: str) -> bool:
    return any(one["type"] == condition and one["status"] == "True"
               for one in status.get("conditions", []))


class Controller:
    def __init__(self, namespace: str, evaluations: list[str]) -> None:
        self.changed = threading.Event()
        self._cluster = cluster = Cluster()
        self._authority = Authority(cluster, namespace)
        self._trust = self._authority.trust()
        self._publish_at = dict.fromkeys(evaluations, 0.0)
        self._agent = f"system:serviceaccount:{namespace}:sallyport-node"
        self._requests = Mirror(cluster, REQUESTS, self.changed,
                                fieldSelector=f"spec.signerName={SIGNER}")
        self._gateways = Mirror(cluster, f"/api/v1/namespaces/{namespace}/pods", self.changed,
                                labelSelector="app.kubernetes.io/name=sallyport-gateway")
        self._labelled = Mirror(cluster, "/api/v1/nodes", self.changed, labelSelector=READY)

    def work(self) -> None:
        """What fails is still to be done at the next call, and holds nothing else up."""
        requests = (self._requests.objects or {}).values()
        self._each(self._publish, [name for name, due in self._publish_at.items()
                                   if due <= time.monotonic()])
        self._each(self._answer, [one for one in requests if not _has(one["status"], "Denied")
                                  and not one["status"].get("certificate")])
        gateways, labelled = self._gateways.objects, self._labelled.objects
        if gateways is not None and labelled is not None:
            ready = {pod["spec"]["nodeName"] for pod in gateways.values()
                     if _has(pod["status"], "Ready") and "deletionTimestamp" not in pod["metadata"]}
            self._each(lambda node: self._label(node, node in ready), ready ^ labelled.keys())

    @staticmethod
    def _each(step: Callable[[Item], None], items: Iterable[Item]) -> None:
        for item in items:
            try:
                step(item)
            except ClusterError as error:
                # A conflict comes of a mirror that has yet to show our own last change.
                if error.status != 409:
                    log.warning("%s", error)

    def _publish(self, namespace: str) -> None:
        for name, contents in self._trust.items():
            self._cluster.apply(
                f"/api/v1/namespaces/{namespace}/configmaps/{name}",
                {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, **contents},
                "sallyport", force=True)
        self._publish_at[namespace] = time.monotonic() + PUBLISH_SECONDS

    def _answer(self, request: Object) -> None:
        """The API server fills in who asked. Another's approval counts for nothing here."""
        spec, path = request["spec"], f"{REQUESTS}/{request['metadata']['name']}"
        try:
            if spec["username"] != self._agent or NODE_OF_TOKEN not in spec.get("extra", {}):
                raise ValueError("it does not come from a gateway's pod")
            chain = self._authority.sign(spec["request"])
            verdict, message = "Approved", f"For the gateway on {spec['extra'][NODE_OF_TOKEN][0]}"
        except ValueError as error:
            chain, verdict, message = "", "Denied", f"It is not signed, because {error}"
        if not _has(request["status"], "Approved"):
            condition = {"type": verdict, "status": "True", "reason": verdict, "message": message}
            request = self._cluster.call("PUT", f"{path}/approval",
                                         request | {"status": {"conditions": [condition]}})
        if chain:
            self._cluster.call("PUT", f"{path}/status",
                               request | {"status": request["status"] | {"certificate": chain}})

    def _label(self, node: str, ready: bool) -> None:
        self._cluster.patch(f"/api/v1/nodes/{node}",
                            {"metadata": {"labels": {READY: "true" if ready else None}}})
        log.info("the gateway on %s is %s", node, "ready" if ready else "not ready")


def main() -> None:
    controller = Controller(os.environ["NAMESPACE"], os.environ["EVALUATIONS"].split())
    while True:
        controller.changed.clear()
        controller.work()
        controller.changed.wait(RETRY_SECONDS)
