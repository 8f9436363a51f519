# SPDX-License-Identifier: BSD-3-Clause
"""A network namespace in which to run commands and open sockets."""

import contextlib
import os
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from . import linux
from .isolation import LOCAL_HOSTS, new_folder
from .process import Process, Result, Word, execute, words
from .settings import PATIENCE

THIS_THREAD = "/proc/thread-self/ns/net"
WITH_OWN_FILES = ('mount -n --bind "$0/resolv.conf" /etc/resolv.conf && '
                  'mount -n --bind "$0/hosts" /etc/hosts && exec "$@"')


@contextlib.contextmanager
def _coming_back() -> Iterator[None]:
    with open(THIS_THREAD) as home:
        try:
            yield
        finally:
            linux.setns(home.fileno(), linux.CLONE_NEWNET)


class Namespace:
    """`path` names it to other programs. Commands start in `folder`, which is also their home.

    They get `env`, and see `resolv_conf` and `hosts` in place of the files in /etc.
    """

    def __init__(self, name: str = "ns", *, current: bool = False) -> None:
        self._files = new_folder(name)
        self._current = current
        self.path = self._files / "net"
        self.folder = self._files / "home"
        self.folder.mkdir()
        self.env: dict[str, Word] = {"HOME": self.folder}
        files = Path("/etc") if current else self._files
        self.resolv_conf = files / "resolv.conf"
        self.hosts = files / "hosts"
        self.resolv_conf.write_text("")
        self.hosts.write_text(LOCAL_HOSTS)
        self.path.touch()
        with _coming_back():
            if not current:
                linux.unshare(linux.CLONE_NEWNET)
            linux.mount(THIS_THREAD, self.path, flags=linux.MS_BIND)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets that this thread opens meanwhile belong to the namespace for good."""
        with _coming_back(), self.path.open() as there:
            linux.setns(there.fileno(), linux.CLONE_NEWNET)
            yield

    def command(self, *command: Word) -> list[str]:
        """The argument list that runs the command here."""
        if self._current:
            return words(command)
        return ["nsenter", f"--net={self.path}", "unshare", "--mount", "--propagation=unchanged",
                "sh", "-c", WITH_OWN_FILES, str(self._files), *words(command)]

    def run(self, *command: Word, env: Mapping[str, Word] | None = None, **options: Any) -> Result:
        """Takes check (on by default), input, cwd and timeout."""
        options.setdefault("cwd", self.folder)
        return execute(self.command(*command), env={**self.env, **(env or {})}, **options)

    def spawn(self, *command: Word, env: Mapping[str, Word] | None = None,
              **options: Any) -> Process:
        options.setdefault("cwd", self.folder)
        return Process(self.command(*command), env={**self.env, **(env or {})}, **options)

    def curl(self, *arguments: Word, **options: Any) -> Result:
        return self.run("curl", "-sS", "--max-time", int(options.get("timeout", PATIENCE)),
                        *arguments, **options)

    def python(self, source: str, *arguments: Word, **options: Any) -> Result:
        return self.run("/usr/bin/python3", "-c", source, *arguments, **options)

    def ip(self, *commands: str) -> str:
        """Runs each as an `ip` command, in one batch."""
        with self.entered():
            return execute(["ip", "-batch", "-"], input="\n".join(commands) + "\n").stdout

    def sysctl(self, key: str, value: Word) -> None:
        """Sets a key below net., which belongs to this namespace alone."""
        assert key.startswith("net."), "other keys belong to the whole machine"
        with self.entered():
            Path("/proc/sys", key.replace(".", "/")).write_text(str(value))

    def link(self, name: str, peer: "Namespace", peer_name: str) -> None:
        """Joins two namespaces with a veth pair that is up and usable at once."""
        for side in (self, peer):
            side.sysctl("net.ipv6.conf.default.accept_dad", 0)
        self.ip(f"link add {name} type veth peer name {peer_name} netns {peer.path}",
                f"link set {name} up")
        peer.ip(f"link set {peer_name} up")

    def socket(self, family: int = socket.AF_INET, kind: int = socket.SOCK_STREAM,
               protocol: int = 0) -> socket.socket:
        with self.entered():
            made = socket.socket(family, kind, protocol)
        made.settimeout(PATIENCE)
        return made

    def listening(self, port: int, address: str | None = None, protocol: str = "tcp") -> bool:
        """Reads the kernel's table, so the server sees no connection."""
        accepted = {"00000000", "0" * 32}
        if address:
            packed = socket.inet_pton(family_of(address), address)
            accepted.add("".join(packed[i:i + 4][::-1].hex() for i in range(0, len(packed), 4)))
        return any(listens and number == port and (not address or host in accepted)
                   for host, number, listens in self.sockets(protocol))

    def sockets(self, protocol: str = "tcp") -> list[tuple[str, int, bool]]:
        """Each one's local address in the kernel's hexadecimal, its port, and if it listens."""
        with self.entered():
            rows = [row.split() for suffix in ("", "6") for row in
                    Path(f"/proc/thread-self/net/{protocol}{suffix}").read_text().splitlines()[1:]]
        return [(row[1][:-5].lower(), int(row[1][-4:], 16), protocol == "udp" or row[3] == "0A")
                for row in rows]

    def close(self) -> None:
        if self.path.exists():
            linux.unmount(self.path)
            os.unlink(self.path)


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def connect(namespace: Namespace, address: str, port: int,
            kind: int = socket.SOCK_STREAM) -> socket.socket:
    made = namespace.socket(family_of(address), kind)
    try:
        made.connect((address, port))
    except OSError:
        made.close()
        raise
    return made
