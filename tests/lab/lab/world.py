# SPDX-License-Identifier: BSD-3-Clause
"""The namespace that plays the internet, one link away from the gateway's host."""

import contextlib
import ipaddress
import itertools
import socket
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .canaries import Canaries
from .dns import DnsServer
from .namespace import Namespace, family_of
from .pki import Authority
from .process import Process, Word

HOST_IPV4, HOST_IPV6 = "192.0.2.1", "2001:db8:1::1"
ROUTER_IPV4, ROUTER_IPV6 = "192.0.2.2", "2001:db8:1::2"
DNS_IPV4 = "192.0.2.53"


@dataclass(frozen=True)
class Host:
    """A pair of addresses in the world, with the names that lead there."""

    names: tuple[str, ...]
    ipv4: str
    ipv6: str

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def addresses(self) -> tuple[str, str]:
        return self.ipv4, self.ipv6


class Listener:
    """Calls handler(connection) in a thread for each TCP connection, then closes it."""

    def __init__(self, namespace: Namespace, addresses: tuple[str, ...], port: int,
                 handler: Callable[[socket.socket], object],
                 tls: ssl.SSLContext | None = None) -> None:
        self.connections = 0
        self._handler, self._tls = handler, tls
        with namespace.entered():
            self._sockets = [socket.create_server((address, port), family=family_of(address),
                                                  backlog=1024) for address in addresses]
        for listening in self._sockets:
            threading.Thread(target=self._accept, args=(listening,), daemon=True).start()

    def _accept(self, listening: socket.socket) -> None:
        with contextlib.suppress(OSError), listening:
            while True:
                connection, _ = listening.accept()
                self.connections += 1
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with contextlib.suppress(OSError):  # clients under test hang up at any moment
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            self._handler(connection)
        connection.close()

    def close(self) -> None:
        for listening in self._sockets:
            with contextlib.suppress(OSError):
                listening.shutdown(socket.SHUT_RDWR)


class World(Namespace):
    """Owns every address that a test may aim at, and has no route to any other."""

    def __init__(self, host: Namespace) -> None:
        super().__init__("world")
        self.ca = Authority()
        self._numbers = itertools.count(1)
        host.link("world0", self, "host0")
        host.ip("link set lo up", f"address add {HOST_IPV4}/24 dev world0",
                f"address add {HOST_IPV6}/64 dev world0 nodad",
                f"route add default via {ROUTER_IPV4}", f"route add default via {ROUTER_IPV6}")
        self.ip("link set lo up", f"address add {ROUTER_IPV4}/24 dev host0",
                f"address add {ROUTER_IPV6}/64 dev host0 nodad")
        self.add_addresses(DNS_IPV4, *(a for c in Canaries.all for a in (c.ipv4, c.ipv6)))
        self.dns = DnsServer(self, DNS_IPV4)
        for canary in Canaries.all:
            self.dns.add(canary.name, canary.ipv4, canary.ipv6)
        self.canaries = Canaries(host, self, "host0", self.dns)
        for side in (host, self):
            side.resolv_conf.write_text(f"nameserver {DNS_IPV4}\n")
            side.env["SSL_CERT_FILE"] = side.env["CURL_CA_BUNDLE"] = self.ca.path

    def add_addresses(self, *addresses: str) -> None:
        self.ip(*(f"address replace {address} dev lo" + (" nodad" if ":" in address else "")
                  for address in addresses))

    def add_host(self, *names: str, private: bool = False) -> Host:
        """Two new addresses, public or corporate. A name that was in use moves here."""
        number = next(self._numbers)
        if private:
            ipv4, ipv6 = str(ipaddress.ip_address("10.20.1.0") + number), f"fd20:10::1:{number}"
        else:
            assert number < 490, "the documentation ranges are used up"
            ipv4 = f"198.51.100.{number}" if number < 255 else f"203.0.113.{number - 240}"
            ipv6 = f"2001:db8:2::{number}"
        self.add_addresses(ipv4, ipv6)
        if names:
            self.dns.add(list(names), ipv4, ipv6)
        return Host(names, ipv4, ipv6)

    def serve(self, *command: Word, port: int, host: Host | None = None, protocol: str = "tcp",
              **options: Any) -> Process:
        """Starts a server program and waits until it listens. Bind it to its host's addresses."""
        process = self.spawn(*command, **options)
        process.wait_until(lambda: self.listening(port, host.ipv4 if host else None, protocol),
                           f"port {port}")
        return process

    def listen(self, host: Host, port: int, handler: Callable[[socket.socket], object],
               tls: ssl.SSLContext | None = None) -> Listener:
        return Listener(self, host.addresses, port, handler, tls)

    def echo_udp(self, host: Host, port: int) -> list[bytes]:
        """Echoes datagrams, and adds each to the list that it returns."""
        heard: list[bytes] = []

        def echo(server: socket.socket) -> None:
            while True:
                datagram, sender = server.recvfrom(65535)
                heard.append(datagram)
                server.sendto(datagram, sender)

        for address in host.addresses:
            server = self.socket(family_of(address), socket.SOCK_DGRAM)
            server.settimeout(None)
            server.bind((address, port))
            threading.Thread(target=echo, args=(server,), daemon=True).start()
        return heard
