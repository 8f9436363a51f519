# SPDX-License-Identifier: BSD-3-Clause
"""What is attached to a gateway: any port, and the usual case of a network namespace."""

import socket
from pathlib import Path
from typing import Any

from . import dns
from .api import Api
from .events import Event, EventLog
from .isolation import new_folder
from .namespace import Namespace, connect
from .process import wait_until

GATEWAY_IPV4, GATEWAY_IPV6, GATEWAY_MAC = "192.168.127.1", "fd5a:11::1", "02:53:50:00:00:01"
TRUST_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT",
                   "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO",
                   "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH")


def policy_file(policy: str | Path) -> Path:
    """Text becomes a file in a folder of its own; a path stays as it is."""
    if isinstance(policy, Path):
        return policy
    path = new_folder("policy") / "policy.conf"
    path.write_text(policy)
    return path


def policy_request(policy: str | Path) -> dict[str, str]:
    path = policy_file(policy)
    return {"policy": path.read_text(), "policy_path": str(path)}


class Attachment:
    def __init__(self, api: Api, log: EventLog, name: str) -> None:
        self.name = name
        self.route = f"/v1/sandboxes/{name}"
        self._api, self._log = api, log

    def info(self) -> Any:
        return self._api("GET", self.route)

    def set_policy(self, policy: str | Path) -> None:
        self._api("PUT", f"{self.route}/policy", policy_request(policy))

    def events(self, **wanted: Any) -> list[Event]:
        """So far. To show that an event is absent, detach() first: that completes the log."""
        return self._log.find(sandbox=self.name, **wanted)

    def wait_event(self, **wanted: Any) -> Event:
        return self._log.wait(sandbox=self.name, **wanted)

    def detach(self) -> Any:
        """Returns the API's reply, once every event of the sandbox is in the log."""
        before = len(self.events(control__action="detach"))
        reply = self._api("DELETE", self.route)
        wait_until(lambda: len(self.events(control__action="detach")) > before, "the detach event")
        return reply


class Sandbox(Namespace, Attachment):
    """A namespace behind the gateway. Its commands are root there, and trust only the gateway."""

    def __init__(self, api: Api, log: EventLog, name: str, ca: Path) -> None:
        Namespace.__init__(self, "sandbox")
        Attachment.__init__(self, api, log, name)
        self.ca = ca
        self.env |= dict.fromkeys(TRUST_VARIABLES, ca)
        self.nameserver = GATEWAY_IPV4
        self.resolv_conf.write_text(f"nameserver {GATEWAY_IPV4}\n")

    def attach(self, policy: str | Path = "", **request: Any) -> None:
        reply = self._api("POST", "/v1/sandboxes", {
            "name": self.name, "netns": str(self.path), **policy_request(policy), **request})
        guest = reply["guest"]
        self.mac, self.nameserver = guest["mac"], guest["gateway4"]
        self.ipv4, self.ipv6 = (guest[family].partition("/")[0] for family in ("ipv4", "ipv6"))
        self.resolv_conf.write_text(f"nameserver {self.nameserver}\n")

    def resolve(self, name: str, ipv6: bool = False) -> str:
        return dns.resolve(self, self.nameserver, name, ipv6)

    def connect(self, host: str, port: int, *, ipv6: bool = False,
                udp: bool = False) -> socket.socket:
        """A socket of the test's own process, from the sandbox to a name or an address."""
        is_address = ":" in host or host.replace(".", "").isdigit()
        return connect(self, host if is_address else self.resolve(host, ipv6), port,
                       socket.SOCK_DGRAM if udp else socket.SOCK_STREAM)
