# SPDX-License-Identifier: BSD-3-Clause
"""The four servers in the lab's world, their names, and their reports."""

import json
import re
import signal
from pathlib import Path

from lab import REPOSITORY, Canaries, new_folder
from lab.process import execute

from .catalogue import replies

SOURCES = Path(__file__).parent / "servers"
SERVERS = ("nginx", "node", "go", "python")
# 443 offers HTTP/2 and 8443 does not. On 8080, nginx and Node speak only HTTP/2, in the clear.
PORTS = (80, 443, 8080, 8443)
TLS_PORTS = (443, 8443)
CLEAR_HTTP2 = ("nginx", "node")
# These stand before SERVER.test. `intranet.` has private addresses, and `meta.` the canary's.
PUBLIC_PREFIXES = ("", "www.", "api.", "a.b.", "not", "model.", "mirror.")


class Lines:
    """The whole lines that a file has gained since the last read()."""

    def __init__(self, path, encoding="utf-8"):
        self.path, self.encoding, self.offset = path, encoding, 0

    def read(self):
        with self.path.open("rb") as file:
            file.seek(self.offset)
            data = file.read()
        data = data[:data.rfind(b"\n") + 1]
        self.offset += len(data)
        return data.decode(self.encoding).split("\n")[:-1]


def nginx_command(folder, settings):
    def table(select):
        return "".join(f"{json.dumps(path)} {json.dumps(value)};\n"
                       for path, reply in settings["replies"].items() if (value := select(reply)))

    options = {80: "", 443: "ssl http2", 8080: "http2", 8443: "ssl"}
    words = {key.upper(): value for key, value in settings.items()} | {
        "FOLDER": str(folder),
        "LISTEN": "".join(f"listen {f'[{address}]' if ':' in address else address}:{port} {more};"
                          for address in settings["addresses"] for port, more in options.items()),
        "MEDIA_TYPES": table(lambda reply: reply["status"] == 200 and reply["value"]),
        "REDIRECTS": table(lambda reply: reply["status"] == 302 and reply["value"]),
        "BODIES": table(lambda reply: reply["body"])}
    (folder / "nginx.conf").write_text(re.sub(r"@([A-Z_]+)@", lambda word: words[word[1]],
                                              (SOURCES / "nginx.conf").read_text()))
    return ["nginx", "-e", "stderr", "-c", folder / "nginx.conf"]


def command(server, folder, settings):
    if server == "nginx":
        return nginx_command(folder, settings)
    file = folder / "settings.json"
    file.write_text(json.dumps(settings))
    if server == "go":
        # The cache outlasts the lab, since newer releases of Go compile their library first.
        execute(["go", "build", "-o", str(folder / "server"), str(SOURCES / "server.go")],
                env={"GOCACHE": REPOSITORY / "build/go-cache", "GOTMPDIR": folder}, timeout=600)
    return {"go": [folder / "server", file], "node": ["node", SOURCES / "server.js", file],
            "python": ["/usr/bin/python3", SOURCES / "server.py", file]}[server]


class Servers:
    """`addresses` are by name, and `server_of` gives the server of a name or an address."""

    def __init__(self, world):
        self.addresses, self.server_of, self.private = {}, {}, set()
        self.metadata = {Canaries.metadata.ipv4, Canaries.metadata.ipv6}
        self.reports, self.processes = {}, {}
        world.dns.add([f"meta.{server}.test" for server in SERVERS], *self.metadata)
        last = {server: self.start(world, server) for server in SERVERS}
        for server, process in self.processes.items():
            process.wait_until(lambda: all(world.listening(port, last[server]) for port in PORTS),
                               f"{server} to listen")

    def start(self, world, server):
        """Returns the last address that it will listen on."""
        public = world.add_host(*(f"{prefix}{server}.test" for prefix in PUBLIC_PREFIXES))
        private = world.add_host(f"intranet.{server}.test", private=True)
        names = {name: host.addresses for host in (public, private) for name in host.names}
        names[f"meta.{server}.test"] = tuple(sorted(self.metadata))
        addresses = [*public.addresses, *private.addresses]
        self.addresses |= names
        self.private.update(private.addresses)
        self.server_of |= dict.fromkeys([*names, *addresses], server)
        certificate, folder = world.ca.issue(*names, *addresses), new_folder(server)
        reports = folder / "reports"
        reports.touch()
        self.reports[server] = Lines(reports, "latin-1" if server == "nginx" else "utf-8")
        self.processes[server] = world.spawn(*command(server, folder, {
            "addresses": addresses, "certificate": str(certificate.path), "replies": replies(),
            "key": str(certificate.key_path), "reports": str(reports)}))
        return addresses[-1]

    def read_reports(self):
        for server, process in self.processes.items():
            assert process.running, f"{server} has ended: {process}"
        return [(server, json.loads(line)) for server, lines in self.reports.items()
                for line in lines.read()]

    def close(self):
        for process in self.processes.values():
            process.stop(signal.SIGKILL)
