# SPDX-License-Identifier: BSD-3-Clause
"""Events and conditions, for `kubectl describe`. A slow API server delays no pod and no policy."""

import hashlib
import logging
import queue
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

from .cluster import RETRY_SECONDS, Cluster, ClusterError

CONDITION = "sallyport/Quarantined"
WAITING = 10_000
Reference = dict[str, str]  # an object's kind, namespace, name and uid
log = logging.getLogger(__name__)


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


class Reports:
    def __init__(self, cluster: Cluster, node: str) -> None:
        self._cluster, self._node = cluster, node
        self._waiting: queue.Queue[Callable[[], object]] = queue.Queue(WAITING)
        threading.Thread(target=self._send_all, daemon=True).start()

    def event(self, about: Reference, reason: str, message: str, *, warning: bool) -> None:
        """Its name follows from its text, so that it shows once however many nodes send it."""
        log.info("%s/%s: %s", about["namespace"], about["name"], message)
        digest = hashlib.sha256(f"{about['uid']} {message}".encode()).hexdigest()
        event = {"metadata": {"name": f"sallyport-{digest[:32]}"},
                 "involvedObject": {"apiVersion": "v1", **about},
                 "type": "Warning" if warning else "Normal", "reason": reason, "message": message,
                 "source": {"component": "sallyport", "host": self._node},
                 "firstTimestamp": _now(), "lastTimestamp": _now(), "count": 1}
        self._add(lambda: self._cluster.call(
            "POST", f"/api/v1/namespaces/{about['namespace']}/events", event))

    def condition(self, pod: Reference, quarantined: bool, reason: str, message: str) -> None:
        """The uid keeps it from a later pod of the same name."""
        change = {"metadata": {"uid": pod["uid"]}, "status": {"conditions": [{
            "type": CONDITION, "status": str(quarantined), "reason": reason, "message": message,
            "lastTransitionTime": _now()}]}}
        self._add(lambda: self._cluster.patch(
            f"/api/v1/namespaces/{pod['namespace']}/pods/{pod['name']}/status", change))

    def _add(self, send: Callable[[], object]) -> None:
        try:
            self._waiting.put_nowait(send)
        except queue.Full:
            log.warning("a report is dropped, since %d wait for the API server", WAITING)

    def _send_all(self) -> None:
        while True:
            send = self._waiting.get()
            while not self._is_settled(send):
                time.sleep(RETRY_SECONDS)

    @staticmethod
    def _is_settled(send: Callable[[], object]) -> bool:
        try:
            send()
        except ClusterError as error:
            if error.status not in (404, 409):  # the pod is gone; the event is there already
                log.warning("%s", error)
            return not error.may_pass
        return True
