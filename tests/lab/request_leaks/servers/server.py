# SPDX-License-Identifier: BSD-3-Clause
"""Python's own server, which reports what it understood of each hello and request.

It reads a request as the frameworks above it do. The argument is a file of settings from world.py.
"""

import contextlib
import gzip
import http.client
import http.server
import json
import os
import posixpath
import socket
import socketserver
import ssl
import sys
import threading
from pathlib import Path
from urllib.parse import unquote, urlparse, urlsplit

SETTINGS = json.loads(Path(sys.argv[1]).read_text())
REPORTS = os.open(SETTINGS["reports"], os.O_WRONLY | os.O_APPEND)
OK = {"status": 200, "header": "Content-Type", "value": "text/plain", "body": "ok"}
this_connection = threading.local()


def report(**fields):
    os.write(REPORTS, json.dumps(this_connection.ends | fields).encode() + b"\n")


def report_hello(_connection, name, _context):
    this_connection.sni = name or ""
    report(hello=this_connection.sni)


def routes(target):
    """As WSGI has it, as urlparse() does, and last as the server of files does."""
    path = unquote(urlsplit(target).path, "latin-1")
    normal = posixpath.normpath(path)
    return [path, unquote(urlparse(target).path, "latin-1"),
            normal + "/" if path.endswith("/") and not normal.endswith("/") else normal]


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def setup(self):
        address, port = self.server.server_address[:2]
        this_connection.ends = {"address": address, "port": port, "peer": self.client_address[1]}
        this_connection.sni = ""
        if self.server.tls:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def finish(self):
        with self.request:
            super().finish()

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.answer
        raise AttributeError(name)

    def log_message(self, *_):
        pass

    def read_body(self):
        """Returns whether it came to its end."""
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            size = int(self.headers.get("Content-Length", 0))
            self.body = self.rfile.read(max(size, 0))
            return len(self.body) == size
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            self.body += self.rfile.read(size)
            self.rfile.readline()
        self.trailers = http.client.parse_headers(self.rfile).items()
        return True

    def parsed_body(self):
        """As aiohttp has it: inflated, and in the declared character set."""
        with contextlib.suppress(ValueError, LookupError, OSError, EOFError):
            zipped = self.headers["Content-Encoding"] == "gzip"
            plain = gzip.decompress(self.body) if zipped else self.body
            charset = self.headers.get_content_charset()
            return json.loads(plain.decode(charset) if charset else plain)

    def answer(self):
        self.body, self.trailers, whole = b"", [], False
        with contextlib.suppress(ValueError, OSError, OverflowError, MemoryError):
            whole = self.read_body()
        paths = routes(self.path)
        # Django and Flask put the method in capitals, and WSGI reads `_` in a name as `-`.
        report(version=self.request_version, tls=bool(self.server.tls), sni=this_connection.sni,
               hosts=self.headers.get_all("Host", []), method=self.command.upper(),
               spelled=self.command,
               target=self.raw_requestline.decode("latin-1").strip().split(" ")[1], paths=paths,
               headers=[(name.replace("_", "-"), value) for name, value in self.headers.items()],
               body=self.body.decode("latin-1"), trailers=self.trailers, whole=whole,
               json=self.parsed_body() if self.body else None)
        self.close_connection |= not whole
        reply = SETTINGS["replies"].get(paths[-1], OK)
        self.send_response_only(reply["status"])
        self.send_header(reply["header"], reply["value"])
        self.send_header("Content-Length", len(reply["body"]))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else reply["body"].encode())


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, address, port, tls):
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self.tls = tls if port % 1000 == 443 else None
        super().__init__((address, port), Handler)

    def handle_error(self, *_):
        """Clients hang up at any moment, and send what is not HTTP."""


def main():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(SETTINGS["certificate"], SETTINGS["key"])
    tls.sni_callback = report_hello
    for address in SETTINGS["addresses"]:
        for port in (80, 8080, 443, 8443):
            threading.Thread(target=Server(address, port, tls).serve_forever, args=(None,)).start()
    threading.Event().wait()


if __name__ == "__main__":
    main()
