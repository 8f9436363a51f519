# SPDX-License-Identifier: BSD-3-Clause
"""The API for blocking programs. async_client.py has the same methods."""

import contextlib
import ssl
from collections.abc import Iterator
from typing import Any, Literal, Self, Unpack, cast

import httpx

from . import schema
from .errors import ApiError
from .events import Event
from .policy import Policy
from .transport import (Address, Endpoint, given, parse_event, parse_log, policy_keys, refusal,
                        route, stream_cut)


class Client:
    """`address` is a state folder or an https:// URL; by default, the command line's.

    `tls` holds the trust and the client certificate for a URL. `timeout` is in seconds, and does
    not apply to the silence between a stream's items.
    """

    def __init__(self, address: Address | None = None, *, tls: ssl.SSLContext | None = None,
                 timeout: float = 60) -> None:
        self._endpoint = Endpoint(address, tls)
        self._patient = httpx.Timeout(timeout, read=None)
        self._http = httpx.Client(
            base_url=self._endpoint.url, timeout=timeout, trust_env=False,
            transport=httpx.HTTPTransport(**self._endpoint.options))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def status(self) -> schema.Status:
        return cast(schema.Status, self._json("GET", "/v1/status"))

    def ca(self) -> str:
        """The certificate that sandboxes must trust, as PEM."""
        return self._text("/v1/ca")

    def receipt_key(self) -> str:
        """The public key that checks receipts, as PEM."""
        return self._text("/v1/receipt-key")

    def metrics(self) -> str:
        return self._text("/metrics")

    def sandboxes(self) -> schema.Sandboxes:
        return cast(schema.Sandboxes, self._json("GET", "/v1/sandboxes"))

    def halt_all(self, reason: str | None = None, *, pause: bool = False,
                 kill: bool = False) -> schema.Sandboxes:
        body = given(reason=reason, pause=pause, kill=kill)
        return cast(schema.Sandboxes, self._json("POST", "/v1/halt", body))

    def attach(self, name: str, policy: Policy = Policy(),
               **keys: Unpack[schema.Attach]) -> "Sandbox":
        """Returns once traffic flows. As a context manager, the sandbox detaches at the end."""
        self._json("POST", "/v1/sandboxes", {"name": name, **policy_keys(policy), **keys})
        return self.sandbox(name)

    def sandbox(self, name: str) -> "Sandbox":
        """The sandbox of that name, whoever attached it. This sends no request."""
        return Sandbox(self, name)

    @contextlib.contextmanager
    def events(self, sandbox: str | None = None) -> Iterator[Iterator[Event]]:
        """Every event from the start of the block on. The sandbox need not exist yet.

        A sandbox's stream ends with its detach event. Any other end raises StreamCut.
        """
        def read(reply: httpx.Response) -> Iterator[Event]:
            with contextlib.suppress(httpx.TransportError):
                for line in reply.iter_lines():
                    event = parse_event(line)
                    yield event
                    if sandbox is not None and event.action == "detach":
                        return
            raise stream_cut()

        with self._stream("/v1/events", given(sandbox=sandbox)) as reply:
            yield read(reply)

    def _request(self, method: str, path: str, body: object = None,
                 query: dict[str, Any] | None = None) -> httpx.Response:
        with self._endpoint.reached():
            reply = self._http.request(method, path, json=body, params=query)
        if not reply.is_success:
            raise refusal(reply)
        return reply

    def _json(self, method: str, path: str, body: object = None,
              query: dict[str, Any] | None = None) -> object:
        reply = self._request(method, path, body, query)
        return reply.json()

    def _text(self, path: str, query: dict[str, Any] | None = None) -> str:
        reply = self._request("GET", path, query=query)
        return reply.text

    @contextlib.contextmanager
    def _stream(self, path: str, query: dict[str, Any]) -> Iterator[httpx.Response]:
        with self._endpoint.reached():
            with self._http.stream("GET", path, params=query, timeout=self._patient) as reply:
                if not reply.is_success:
                    reply.read()
                    raise refusal(reply)
                yield reply


class Sandbox:
    """One sandbox, by name. After its detach, `detached` holds the totals and the receipt."""

    def __init__(self, client: Client, name: str) -> None:
        self._client = client
        self.name = name
        self.detached: schema.Detached | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self.detached is None:
                self.detach()
        except ApiError as error:
            # The gateway detaches a sandbox by itself when the process that it names ends.
            if error.status != 404:
                raise

    def info(self) -> schema.Sandbox:
        return cast(schema.Sandbox, self._json("GET", ""))

    def join(self, container: str, netns: str, ifname: str = "eth0") -> schema.Guest:
        """Puts a namespace on the bridge, as one of the `containers` of the attach."""
        body = given(container=container, netns=netns, ifname=ifname)
        return cast(schema.Guest, self._json("POST", "/join", body))

    def set_policy(self, policy: Policy) -> schema.Sandbox:
        """Returns once the flows that it denies have ended."""
        return cast(schema.Sandbox, self._json("PUT", "/policy", policy_keys(policy)))

    def verify(self, policy: Policy | None = None) -> schema.Verified:
        """Checks containment, and that `policy` is the one in force. Look at "ok"."""
        body = given(policy_digest=policy and policy.digest)
        return cast(schema.Verified, self._json("POST", "/verify", body))

    def halt(self, reason: str | None = None, *, pause: bool = False,
             kill: bool = False) -> schema.Sandbox:
        body = given(reason=reason, pause=pause, kill=kill)
        return cast(schema.Sandbox, self._json("POST", "/halt", body))

    def release(self, reason: str) -> schema.Released:
        """Gives this user's approval to the end of the quarantine."""
        return cast(schema.Released, self._json("POST", "/release", {"reason": reason}))

    def alarm(self, message: str, *, source: str | None = None,
              kind: Literal["external", "syscall"] = "external") -> schema.Sandbox:
        body = given(message=message, source=source, kind=kind)
        return cast(schema.Sandbox, self._json("POST", "/alarms", body))

    def detach(self) -> schema.Detached:
        self.detached = cast(schema.Detached, self._json("DELETE", ""))
        return self.detached

    def runs(self) -> schema.Runs:
        """The runs that have had this name, the oldest first."""
        return cast(schema.Runs, self._json("GET", "/runs"))

    def log(self, run: int | None = None) -> list[Event]:
        """What the log still holds of the last run, or of the one with that id."""
        runs = self.runs() if self._client._endpoint.is_remote else None
        text = self._client._text(route(self.name, "/log"), given(id=run))
        return parse_log(text, run, runs)

    def receipt(self, run: int | None = None) -> schema.Receipt:
        return cast(schema.Receipt, self._json("GET", "/receipt", query=given(id=run)))

    @contextlib.contextmanager
    def warc(self, run: int | None = None) -> Iterator[Iterator[bytes]]:
        """The run's recorded requests and replies, as the pieces of a WARC file."""
        with self._client._stream(route(self.name, "/warc"), given(id=run)) as reply:
            yield reply.iter_bytes()

    @contextlib.contextmanager
    def capture(self) -> Iterator[Iterator[bytes]]:
        """The sandbox's frames, as the pieces of a pcap file."""
        with self._client._stream(route(self.name, "/capture"), {}) as reply:
            yield reply.iter_bytes()

    def _json(self, method: str, tail: str, body: object = None,
              query: dict[str, Any] | None = None) -> object:
        return self._client._json(method, route(self.name, tail), body, query)
