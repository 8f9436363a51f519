# SPDX-License-Identifier: BSD-3-Clause
"""Answers the CNI calls that integrations/kubernetes/plugin.c passes on, which has the format."""

import json
import logging
import socketserver
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..errors import GatewayUnreachable, SallyportError
from ..schema import Guest
from .cluster import Object

SOCKET = Path("/run/sallyport-kubernetes/agent.sock")
VERSION = "1.0.0"
ANNOTATIONS = "io.kubernetes.cri.pod-annotations"
CALL_BYTES = 2 << 20  # a pod's annotations hold 256 KB, which JSON may make six times as long
TRY_AGAIN, REFUSED = 11, 100
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Call:
    """The kubelet chose all of this but the annotations, which are the pod's author's."""

    command: str
    container: str
    netns: str
    ifname: str
    arguments: dict[str, str]
    annotations: dict[str, str]

    @classmethod
    def parse(cls, data: bytes) -> "Call":
        head, _, config = data.decode().partition("\0\0")
        given = dict(pair.partition("=")[::2] for pair in head.split("\0"))
        return cls(given.get("CNI_COMMAND", ""), given.get("CNI_CONTAINERID", ""),
                   given.get("CNI_NETNS", ""), given.get("CNI_IFNAME", ""),
                   dict(pair.partition("=")[::2] for pair in given.get("CNI_ARGS", "").split(";")),
                   json.loads(config or "{}").get("runtimeConfig", {}).get(ANNOTATIONS) or {})

    def result(self, guest: Guest) -> Object:
        return {"interfaces": [{"name": self.ifname, "mac": guest["mac"], "sandbox": self.netns}],
                "ips": [{"address": guest["ipv4"], "gateway": guest["gateway4"], "interface": 0},
                        {"address": guest["ipv6"], "gateway": guest["gateway6"], "interface": 0}]}


def listen(answer: Callable[[Call], Object]) -> socketserver.BaseServer:
    """Only root can connect. An empty answer prints nothing, and a SallyportError is a failure."""
    class Handler(socketserver.StreamRequestHandler):
        timeout = 30

        def handle(self) -> None:
            try:
                status, reply = "0", answer(Call.parse(self.rfile.read(CALL_BYTES)))
            except (SallyportError, OSError, ValueError) as error:
                log.warning("%s", error)
                code = TRY_AGAIN if isinstance(error, GatewayUnreachable) else REFUSED
                status, reply = "1", {"code": code, "msg": str(error)}
            text = json.dumps({"cniVersion": VERSION, **reply}) if reply else ""
            self.wfile.write(f"{status}{text}".encode())

    class Server(socketserver.ThreadingUnixStreamServer):
        request_queue_size = 256  # a kubelet starts all of its new pods at once

    SOCKET.parent.chmod(0o700)
    SOCKET.unlink(missing_ok=True)
    return Server(str(SOCKET), Handler)
