# SPDX-License-Identifier: BSD-3-Clause
"""The world's DNS server, dnsmasq, with its log of queries; and a minimal client."""

import re
import signal
import socket
import struct

from .isolation import new_folder
from .namespace import Namespace, connect
from .process import Process


class DnsServer:
    """Knows only the names it is given, answers with a TTL of 0, and forwards nothing."""

    def __init__(self, namespace: Namespace, address: str) -> None:
        self.address = address
        self._namespace = namespace
        self._log = new_folder("dns") / "queries"
        self._records: dict[str, list[str]] = {}
        self._process: Process | None = None
        self._restart()

    @property
    def pid(self) -> int:
        assert self._process
        return self._process.pid

    def add(self, names: str | list[str], *addresses: str) -> None:
        """Gives the names these addresses and no others. `*.a.test` is every name below a.test."""
        for name in [names] if isinstance(names, str) else names:
            form = "--address=/{}/{}" if name.startswith("*") else "--host-record={},{}"
            self._records[name] = [form.format(name, address) for address in addresses]
        self._restart()

    def alias(self, name: str, target: str) -> None:
        self._records[name] = [f"--cname={name},{target}"]
        self._restart()

    def queries(self) -> list[str]:
        """The names asked for since clear(), in order and in lower case."""
        return re.findall(r"query\[.*?\] (.*) from ", self._log.read_text(errors="replace").lower())

    def clear(self) -> None:
        self._log.write_text("")

    def _restart(self) -> None:
        if self._process:
            self._process.stop(signal.SIGKILL)
        with self._namespace.entered():
            self._process = Process([
                "dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--pid-file=",
                "--user=root", "--no-resolv", "--no-hosts", "--local=/#/", "--bind-interfaces",
                f"--listen-address={self.address}", "--log-queries", f"--log-facility={self._log}",
                *(option for options in self._records.values() for option in options)])
        self._process.wait_until(
            lambda: self._log.exists() and self._namespace.listening(53, self.address), "DNS")


def question(name: str, kind: int = 1) -> bytes:
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return struct.pack("!6H", 0x5350, 0x0100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, kind, 1)


def resolve(namespace: Namespace, server: str, name: str, ipv6: bool = False) -> str:
    """The last address in the server's answer."""
    with connect(namespace, server, 53, socket.SOCK_DGRAM) as client:
        client.send(question(name, 28 if ipv6 else 1))
        reply = client.recv(512)
    flags, _, answers = struct.unpack_from("!3H", reply, 2)
    assert answers, f"no address for {name}: response code {flags & 15}"
    if ipv6:
        return socket.inet_ntop(socket.AF_INET6, reply[-16:])
    return socket.inet_ntoa(reply[-4:])
