# SPDX-License-Identifier: BSD-3-Clause
"""The API server, through Kubernetes' own client, with its objects as plain JSON."""

import json
import logging
import threading
import time
from typing import Any
from urllib.parse import urlencode

import urllib3
from kubernetes import client, config, watch

from ..errors import SallyportError

Object = dict[str, Any]
REQUEST_SECONDS = 30
WATCH_SECONDS = 300
RETRY_SECONDS = 2
log = logging.getLogger(__name__)


class ClusterError(SallyportError):
    """The API server refused a request, or with a status of 0 did not answer."""

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status

    @property
    def may_pass(self) -> bool:
        return self.status in (0, 429) or self.status >= 500


class Cluster:
    """Acts as the pod's service account."""

    def __init__(self) -> None:
        config.load_incluster_config()
        self._client = client.ApiClient()

    def open(self, method: str, path: str, body: object = None, kind: str = "json",
             seconds: int = REQUEST_SECONDS) -> Any:
        try:
            return self._client.call_api(
                path, method, body=body, header_params={"Content-Type": f"application/{kind}"},
                auth_settings=["BearerToken"], _return_http_data_only=True,
                _preload_content=False, _request_timeout=(REQUEST_SECONDS, seconds))
        except client.ApiException as error:
            raise ClusterError(error.status, f"{method} {path}: {error.body or error}") from error

    def call(self, method: str, path: str, body: object = None, kind: str = "json") -> Object:
        try:
            reply: Object = json.loads(self.open(method, path, body, kind).data)
            return reply
        except urllib3.exceptions.HTTPError as error:
            raise ClusterError(0, f"{method} {path}: {error}") from error

    def patch(self, path: str, change: Object) -> None:
        self.call("PATCH", path, change, "strategic-merge-patch+json")

    def apply(self, path: str, whole: Object, manager: str, *, force: bool) -> None:
        """Unlike a POST this names its object, so a role can allow making that one alone."""
        query = urlencode({"fieldManager": manager, "force": json.dumps(force)})
        self.call("PATCH", f"{path}?{query}", json.dumps(whole), "apply-patch+yaml")


class Mirror:
    """A collection's objects by name, which a thread keeps current. Each change sets `changed`.

    `objects` is replaced and never altered. It is None while it may be out of date.
    """

    def __init__(self, cluster: Cluster, path: str, changed: threading.Event,
                 **selectors: str) -> None:
        self.objects: dict[str, Object] | None = None
        self._cluster, self._path, self._changed = cluster, path, changed
        self._selectors = selectors
        threading.Thread(target=self._keep, daemon=True).start()

    def _keep(self) -> None:
        while True:
            try:
                self._follow()
            except (ClusterError, client.ApiException, urllib3.exceptions.HTTPError) as error:
                log.warning("cannot follow %s: %s", self._path, error)
                self.objects = None
                time.sleep(RETRY_SECONDS)

    def _follow(self) -> None:
        listed = self._cluster.call("GET", f"{self._path}?{urlencode(self._selectors)}")
        query = urlencode({**self._selectors, "watch": "true", "timeoutSeconds": WATCH_SECONDS,
                           "resourceVersion": listed["metadata"]["resourceVersion"]})

        def open_watch(**_: object) -> Any:
            return self._cluster.open("GET", f"{self._path}?{query}",
                                      seconds=WATCH_SECONDS + REQUEST_SECONDS)

        objects = self.objects = {item["metadata"]["name"]: item for item in listed["items"]}
        self._changed.set()
        # With a time-out the client leaves it to us to list again.
        for event in watch.Watch().stream(open_watch, timeout_seconds=WATCH_SECONDS):
            name = event["raw_object"]["metadata"]["name"]
            objects = objects | {name: event["raw_object"]}
            if event["type"] == "DELETED":
                del objects[name]
            self.objects = objects
            self._changed.set()
