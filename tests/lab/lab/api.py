# SPDX-License-Identifier: BSD-3-Clause
"""A client of the control API."""

import http.client
import json
import socket
from pathlib import Path
from typing import Any

from .settings import PATIENCE


class Api:
    def __init__(self, path: Path) -> None:
        self.path = path

    def open(self, method: str, route: str, body: Any = None) -> http.client.HTTPResponse:
        """The response with its body unread. Bytes are sent as they are, anything else as JSON."""
        connection = http.client.HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.settimeout(PATIENCE)
            connection.sock.connect(str(self.path))
            headers = {} if body is None else {"Content-Type": "application/json"}
            content = body if body is None or isinstance(body, bytes) else json.dumps(body)
            connection.request(method, route, content, headers)
            return connection.getresponse()

    def request(self, method: str, route: str, body: Any = None) -> tuple[int, Any]:
        """The status, and the body as JSON if it is that, or else as text."""
        with self.open(method, route, body) as response:
            text = response.read().decode()
            is_json = response.headers.get_content_type() == "application/json"
            return response.status, json.loads(text) if is_json and text else text

    def __call__(self, method: str, route: str, body: Any = None) -> Any:
        """The body of a request that must succeed."""
        status, reply = self.request(method, route, body)
        assert 200 <= status < 300, f"{method} {route}: {status} {reply}"
        return reply
