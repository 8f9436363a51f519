# SPDX-License-Identifier: BSD-3-Clause
"""Runs beside each node's gateway, and attaches the node's pods to it. It holds no verdict: without
it no pod starts, and those that run keep their policy and their alarms."""

import logging
import os
import threading
from collections.abc import Callable

from ..client import Client
from ..errors import SallyportError
from ..transport import SYSTEM_STATE
from . import cni
from .cluster import Cluster, Mirror, Object
from .containerd import Containerd
from .pods import Pod
from .policies import Policies
from .reports import Reports
from .sandboxes import Sandboxes

FOLDER = SYSTEM_STATE / "kubernetes"
LOOK_SECONDS = 2
log = logging.getLogger(__name__)


class Agent:
    def __init__(self, node: str, namespace: str, containerd: Containerd) -> None:
        FOLDER.mkdir(0o700, exist_ok=True)
        cluster = Cluster()
        reports = Reports(cluster, node)
        self._node, self._containerd, self._gateway = node, containerd, Client(SYSTEM_STATE)
        self._changed, self._turn = threading.Event(), threading.Lock()
        self._policies = Policies(
            Mirror(cluster, f"/api/v1/namespaces/{namespace}/configmaps", self._changed),
            FOLDER / "policies", reports)
        self._sandboxes = Sandboxes(self._gateway, self._policies, reports, FOLDER / "pods.json")

    def answer(self, call: cni.Call) -> Object:
        """STATUS is the pod's readiness probe."""
        if call.command == "STATUS":
            self._containerd.check()
            if not self._gateway.status()["ready"]:
                raise SallyportError("the gateway is not ready; its log says why")
            if not self._policies.were_read:
                raise SallyportError("the policies have not been read yet")
        elif call.command == "ADD":
            with self._turn:
                guest = self._sandboxes.add(call.container, Pod.of(call, self._node))
            self._changed.set()
            return call.result(guest)
        elif call.command == "DEL":
            # A pod must be able to end. follow() will find that its namespace is gone.
            self._attempt(lambda: self._sandboxes.remove(call.container))
        elif call.command == "VERSION":
            return {"supportedVersions": [cni.VERSION]}
        else:
            raise SallyportError(f"the plugin has no command '{call.command}'")
        return {}

    def follow(self) -> None:
        while True:
            self._changed.wait(LOOK_SECONDS)
            self._changed.clear()
            self._attempt(self._sandboxes.follow_gateway)
            self._attempt(self._sandboxes.follow_policies)

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            with self._turn:
                step()
        except (SallyportError, OSError) as error:
            log.warning("%s", error)


def main() -> None:
    containerd = Containerd(os.environ["CONTAINERD_SOCKET"], os.environ["BIN_FOLDER"],
                            os.environ["HANDLERS"].split())
    agent = Agent(os.environ["NODE"], os.environ["NAMESPACE"], containerd)
    threading.Thread(target=cni.listen(agent.answer).serve_forever, daemon=True).start()
    containerd.install()
    agent.follow()
