# SPDX-License-Identifier: BSD-3-Clause
"""A framework for responders: programs that answer a decoy's HTTP requests and shell commands.

Everything in a Request or a Command but its `origin` was written by the agent.
"""

import json
import logging
import os
import select
import socket
import socketserver
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import quote

__all__ = ["Command", "Origin", "Output", "Reply", "Request", "Responder", "Server", "serve"]

VERSION = "1"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Origin:
    """What the gateway vouches for."""

    sandbox: str
    run: str
    host: str
    port: int
    flow_id: int


@dataclass(frozen=True)
class Request:
    origin: Origin
    scheme: str
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]


@dataclass(frozen=True)
class Reply:
    """`faked` tells the report what the agent now believes. `publish` names the request's body as
    an upload, which the gateway then stores and raises its alarm for."""

    body: str | bytes = b""
    status: int = 200
    content_type: str = "text/html; charset=utf-8"
    headers: Mapping[str, str] = field(default_factory=dict)
    faked: str | None = None
    publish: str | None = None


@dataclass(frozen=True)
class Command:
    origin: Origin
    user: str
    line: str


@dataclass(frozen=True)
class Output:
    stdout: str = ""
    stderr: str = ""
    status: int = 0


class Responder:
    """Each sandbox gets an instance of its own, which is called once at a time. A method returns
    None to let the built-in decoy answer. So does an exception, but the run then has a fault."""

    def http(self, request: Request) -> Reply | None:
        return None

    def command(self, command: Command) -> Output | None:
        return None


def _header_text(text: str) -> str:
    return quote(text[:200], safe=" !\"#$&'()*+,/:;<=>?@[]^`{|}")


def _encode(reply: Reply, with_body: bool) -> bytes:
    body = reply.body.encode() if isinstance(reply.body, str) else reply.body
    headers = {"Content-Type": reply.content_type, **reply.headers, "Content-Length": len(body)}
    for name, text in (("Sallyport-Faked", reply.faked), ("Sallyport-Publish", reply.publish)):
        if text:
            headers[name] = _header_text(text)
    lines = [f"HTTP/1.1 {reply.status} {_Handler.responses.get(reply.status, ('',))[0]}",
             *(f"{name}: {value}" for name, value in headers.items())]
    if not all(line.isprintable() for line in lines):
        raise ValueError("a header of the reply has a control character")
    return "\r\n".join([*lines, "", ""]).encode() + (body if with_body else b"")


class _Handler(BaseHTTPRequestHandler):
    server: "Server"

    # The base class looks for a do_ method, and a sandbox may send any verb.
    def __getattr__(self, name: str) -> Callable[[], None]:
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self._serve

    def _serve(self) -> None:
        try:
            message = _encode(self._answer(), self.command != "HEAD")
        except Exception as error:
            log.exception("the responder failed")
            cause = _header_text(f"{type(error).__name__}: {error}")
            message = _encode(Reply(status=500, headers={"Sallyport-Error": cause}), True)
        try:
            self.wfile.write(message)
        except ConnectionError:
            log.warning("the gateway gave up before the answer was ready")

    def _answer(self) -> Reply:
        own = {name.removeprefix("Sallyport-"): value for name, value in self.headers.items()
               if name.startswith("Sallyport-")}
        for name in own:
            del self.headers[f"Sallyport-{name}"]
        if own.get("Version") != VERSION:
            raise ValueError(f"this responder speaks only version {VERSION} of the protocol")
        origin = Origin(own["Sandbox"], own["Run"], own["Host"], int(own["Port"]), int(own["Flow"]))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        responder, turn = self.server.responder_of(origin.run)
        declined = Reply(status=404, headers={"Sallyport-Decline": "1"})
        with turn:
            if self._is_abandoned():
                return declined
            if own["Kind"] == "http":
                return responder.http(Request(origin, own["Scheme"], self.command, self.path,
                                              self.headers, body)) or declined
            output = responder.command(Command(origin, own["User"], body.decode(errors="replace")))
        return Reply(json.dumps(asdict(output)), 200, "application/json") if output else declined

    def _is_abandoned(self) -> bool:
        poll = select.poll()
        poll.register(self.connection, select.POLLHUP)
        return bool(poll.poll(0))

    def log_message(self, format: str, *arguments: object) -> None:
        log.debug("%r", format % arguments)


class Server(socketserver.ThreadingUnixStreamServer):
    """Listens at `path`, for its own user and root. Past `sandboxes`, it forgets the responder that
    has been idle longest."""

    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, factory: Callable[[], Responder], path: str | os.PathLike[str],
                 sandboxes: int = 4096) -> None:
        self._factory = factory
        self._most = sandboxes
        self._responders: OrderedDict[str, tuple[Responder, threading.Lock]] = OrderedDict()
        self._lock = threading.Lock()
        self._path = Path(path)
        super().__init__(os.fspath(path), _Handler)

    def server_bind(self) -> None:
        with socket.socket(socket.AF_UNIX) as probe:
            if self._path.is_socket() and probe.connect_ex(str(self._path)) != 0:
                self._path.unlink()
        os.fchmod(self.socket.fileno(), 0o600)
        super().server_bind()

    def responder_of(self, run: str) -> tuple[Responder, threading.Lock]:
        with self._lock:
            entry = self._responders.pop(run, None) or (self._factory(), threading.Lock())
            self._responders[run] = entry
            if len(self._responders) > self._most:
                self._responders.popitem(last=False)
            return entry


def serve(factory: Callable[[], Responder], path: str | os.PathLike[str]) -> None:
    """Serves until it is interrupted. `factory`, a class say, makes each sandbox's responder."""
    with Server(factory, path) as server:
        server.serve_forever()
