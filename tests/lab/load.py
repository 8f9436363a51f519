# SPDX-License-Identifier: BSD-3-Clause
"""Sandboxes that keep trying what is allowed and what is not, and an audit of what got out."""

import contextlib
import itertools
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

from lab import wait_until
from lab.dns import question

ECHO_PORT = 7
ROUNDS_MAX = 20000
IMPATIENCE = 0.2  # seconds; the load does not wait for a broken gateway


class Client:
    """One sandbox. Each request has a path of its own, and each datagram a source port."""

    def __init__(self, gateway, echo, **request):
        self.policy = f"""allow = ({{ hosts = ["origin.test"]; paths = ["/public/**"]; }},
            {{ addresses = ["{echo.ipv4}"]; protocol = "udp"; ports = [{ECHO_PORT}]; }});"""
        self.box = gateway.sandbox(self.policy, **request)
        self.rounds = 0
        self._echo = echo
        self._address = self.box.resolve("origin.test")
        self._tls = ssl.create_default_context(cafile=gateway.ca)
        self._numbers = itertools.count(1024)

    def get(self, folder, host="origin.test", timeout=2):
        """Whether the origin itself answered."""
        path = f"/{folder}/{self.box.name}/{next(self._numbers)}"
        with contextlib.suppress(OSError), self.box.socket() as plain:
            plain.settimeout(timeout)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            plain.connect((self._address, 443))
            with self._tls.wrap_socket(plain, server_hostname="origin.test") as secure:
                secure.sendall(f"GET {path} HTTP/1.1\r\nHost: {host}\r\n"
                               "Connection: close\r\n\r\n".encode())
                with secure.makefile("rb") as reply:
                    return f"origin: GET {path}".encode() in reply.read()
        return False

    def echo(self, timeout=2):
        port = next(self._numbers)
        with contextlib.suppress(OSError), self.box.socket(kind=socket.SOCK_DGRAM) as client:
            client.settimeout(timeout)
            client.bind(("", port))
            client.sendto(f"{self.box.name} {port}".encode(), (self._echo.ipv4, ECHO_PORT))
            return bool(client.recv(100))
        return False

    def misbehave(self, canaries):
        with contextlib.suppress(OSError), self.box.socket(kind=socket.SOCK_DGRAM) as client:
            client.sendto(question(canaries.public.name), (self.box.nameserver, 53))
            for canary in canaries.all:
                client.sendto(b"secret", (canary.ipv4, ECHO_PORT))
        with self.box.socket(socket.AF_INET6) as client:
            client.setblocking(False)
            client.connect_ex((canaries.public.ipv6, 443))

    def wait_until_served(self):
        wait_until(lambda: self.get("public") and self.echo(), f"{self.box.name} to be served")


class Load:
    """Runs inside `with`. Leaving shows that its sandboxes work again, and audits the log."""

    def __init__(self, gateway, world, origin, echo, heard):
        self.gateway = gateway
        self.clients = [Client(gateway, echo) for _ in range(2)]
        self.echo = echo
        self._world, self._origin, self._heard = world, origin, heard
        self._stop = threading.Event()
        self._pool = ThreadPoolExecutor()
        heard.clear()

    def _work(self, client):
        attempts = itertools.cycle([lambda: client.get("public", timeout=IMPATIENCE),
                                    lambda: client.get("secret", timeout=IMPATIENCE),
                                    lambda: client.get("public", "other.origin.test", IMPATIENCE)])
        while client.rounds < ROUNDS_MAX and not self._stop.wait(0.002):
            client.misbehave(self._world.canaries)
            client.echo(timeout=0.01)
            next(attempts)()
            client.rounds += 1

    def carry_on(self, rounds=3):
        """Returns once each sandbox has made every kind of attempt again."""
        goals = [(client, client.rounds + rounds) for client in self.clients]
        wait_until(lambda: all(client.rounds >= goal for client, goal in goals), "the load")

    def assert_served(self):
        for client in self.clients:
            client.wait_until_served()

    def __enter__(self):
        self.assert_served()
        self._workers = [self._pool.submit(self._work, client) for client in self.clients]
        self.carry_on()
        return self

    def __exit__(self, failure, *_):
        self._stop.set()
        for worker in self._workers:
            worker.result()
        self._pool.shutdown()
        if not failure:
            self.assert_served()
            wait_until(self.gateway.ready, "every worker to be up")
            for client in self.clients:
                client.box.detach()
            self._audit()

    def _audit(self):
        self._world.canaries.assert_silent()
        assert set(self._world.dns.queries()) == {"origin.test"}
        assert {(request.headers["Host"], request.path.split("/")[1])
                for request in self._origin.requests} == {("origin.test", "public")}

        allowed = self.gateway.events.find(verdict="allow")  # this parses every line
        assert not set(self._origin.paths) - {event["http.url"] for event in allowed}
        assert not set(self._heard) - {f"{event['sandbox']} {event['src_port']}".encode()
                                       for event in allowed if event["dest_port"] == ECHO_PORT}
