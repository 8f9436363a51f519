# SPDX-License-Identifier: BSD-3-Clause
"""The API for async programs. client.py has the same methods."""

import contextlib
import ssl
from collections.abc import AsyncIterator
from typing import Any, Literal, Self, Unpack, cast

import httpx

from . import schema
from .errors import ApiError
from .events import Event
from .policy import Policy
from .transport import (Address, Endpoint, given, parse_event, parse_log, policy_keys, refusal,
                        route, stream_cut)


class AsyncClient:
    """`address` is a state folder or an https:// URL; by default, the command line's.

    `tls` holds the trust and the client certificate for a URL. `timeout` is in seconds, and does
    not apply to the silence between a stream's items.
    """

    def __init__(self, address: Address | None = None, *, tls: ssl.SSLContext | None = None,
                 timeout: float = 60) -> None:
        self._endpoint = Endpoint(address, tls)
        self._patient = httpx.Timeout(timeout, read=None)
        self._http = httpx.AsyncClient(
            base_url=self._endpoint.url, timeout=timeout, trust_env=False,
            transport=httpx.AsyncHTTPTransport(**self._endpoint.options))

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def status(self) -> schema.Status:
        return cast(schema.Status, await self._json("GET", "/v1/status"))

    async def ca(self) -> str:
        """The certificate that sandboxes must trust, as PEM."""
        return await self._text("/v1/ca")

    async def receipt_key(self) -> str:
        """The public key that checks receipts, as PEM."""
        return await self._text("/v1/receipt-key")

    async def metrics(self) -> str:
        return await self._text("/metrics")

    async def sandboxes(self) -> schema.Sandboxes:
        return cast(schema.Sandboxes, await self._json("GET", "/v1/sandboxes"))

    async def halt_all(self, reason: str | None = None, *, pause: bool = False,
                       kill: bool = False) -> schema.Sandboxes:
        body = given(reason=reason, pause=pause, kill=kill)
        return cast(schema.Sandboxes, await self._json("POST", "/v1/halt", body))

    async def attach(self, name: str, policy: Policy = Policy(),
                     **keys: Unpack[schema.Attach]) -> "AsyncSandbox":
        """Returns once traffic flows. As a context manager, the sandbox detaches at the end."""
        await self._json("POST", "/v1/sandboxes", {"name": name, **policy_keys(policy), **keys})
        return self.sandbox(name)

    def sandbox(self, name: str) -> "AsyncSandbox":
        """The sandbox of that name, whoever attached it. This sends no request."""
        return AsyncSandbox(self, name)

    @contextlib.asynccontextmanager
    async def events(self, sandbox: str | None = None) -> AsyncIterator[AsyncIterator[Event]]:
        """Every event from the start of the block on. The sandbox need not exist yet.

        A sandbox's stream ends with its detach event. Any other end raises StreamCut.
        """
        async def read(reply: httpx.Response) -> AsyncIterator[Event]:
            with contextlib.suppress(httpx.TransportError):
                async for line in reply.aiter_lines():
                    event = parse_event(line)
                    yield event
                    if sandbox is not None and event.action == "detach":
                        return
            raise stream_cut()

        async with self._stream("/v1/events", given(sandbox=sandbox)) as reply:
            yield read(reply)

    async def _request(self, method: str, path: str, body: object = None,
                       query: dict[str, Any] | None = None) -> httpx.Response:
        with self._endpoint.reached():
            reply = await self._http.request(method, path, json=body, params=query)
        if not reply.is_success:
            raise refusal(reply)
        return reply

    async def _json(self, method: str, path: str, body: object = None,
                    query: dict[str, Any] | None = None) -> object:
        reply = await self._request(method, path, body, query)
        return reply.json()

    async def _text(self, path: str, query: dict[str, Any] | None = None) -> str:
        reply = await self._request("GET", path, query=query)
        return reply.text

    @contextlib.asynccontextmanager
    async def _stream(self, path: str, query: dict[str, Any]) -> AsyncIterator[httpx.Response]:
        with self._endpoint.reached():
            async with self._http.stream("GET", path, params=query, timeout=self._patient) as reply:
                if not reply.is_success:
                    await reply.aread()
                    raise refusal(reply)
                yield reply


class AsyncSandbox:
    """One sandbox, by name. After its detach, `detached` holds the totals and the receipt."""

    def __init__(self, client: AsyncClient, name: str) -> None:
        self._client = client
        self.name = name
        self.detached: schema.Detached | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            if self.detached is None:
                await self.detach()
        except ApiError as error:
            # The gateway detaches a sandbox by itself when the process that it names ends.
            if error.status != 404:
                raise

    async def info(self) -> schema.Sandbox:
        return cast(schema.Sandbox, await self._json("GET", ""))

    async def join(self, container: str, netns: str, ifname: str = "eth0") -> schema.Guest:
        """Puts a namespace on the bridge, as one of the `containers` of the attach."""
        body = given(container=container, netns=netns, ifname=ifname)
        return cast(schema.Guest, await self._json("POST", "/join", body))

    async def set_policy(self, policy: Policy) -> schema.Sandbox:
        """Returns once the flows that it denies have ended."""
        return cast(schema.Sandbox, await self._json("PUT", "/policy", policy_keys(policy)))

    async def verify(self, policy: Policy | None = None) -> schema.Verified:
        """Checks containment, and that `policy` is the one in force. Look at "ok"."""
        body = given(policy_digest=policy and policy.digest)
        return cast(schema.Verified, await self._json("POST", "/verify", body))

    async def halt(self, reason: str | None = None, *, pause: bool = False,
                   kill: bool = False) -> schema.Sandbox:
        body = given(reason=reason, pause=pause, kill=kill)
        return cast(schema.Sandbox, await self._json("POST", "/halt", body))

    async def release(self, reason: str) -> schema.Released:
        """Gives this user's approval to the end of the quarantine."""
        return cast(schema.Released, await self._json("POST", "/release", {"reason": reason}))

    async def alarm(self, message: str, *, source: str | None = None,
                    kind: Literal["external", "syscall"] = "external") -> schema.Sandbox:
        body = given(message=message, source=source, kind=kind)
        return cast(schema.Sandbox, await self._json("POST", "/alarms", body))

    async def detach(self) -> schema.Detached:
        self.detached = cast(schema.Detached, await self._json("DELETE", ""))
        return self.detached

    async def runs(self) -> schema.Runs:
        """The runs that have had this name, the oldest first."""
        return cast(schema.Runs, await self._json("GET", "/runs"))

    async def log(self, run: int | None = None) -> list[Event]:
        """What the log still holds of the last run, or of the one with that id."""
        runs = await self.runs() if self._client._endpoint.is_remote else None
        text = await self._client._text(route(self.name, "/log"), given(id=run))
        return parse_log(text, run, runs)

    async def receipt(self, run: int | None = None) -> schema.Receipt:
        return cast(schema.Receipt, await self._json("GET", "/receipt", query=given(id=run)))

    @contextlib.asynccontextmanager
    async def warc(self, run: int | None = None) -> AsyncIterator[AsyncIterator[bytes]]:
        """The run's recorded requests and replies, as the pieces of a WARC file."""
        async with self._client._stream(route(self.name, "/warc"), given(id=run)) as reply:
            yield reply.aiter_bytes()

    @contextlib.asynccontextmanager
    async def capture(self) -> AsyncIterator[AsyncIterator[bytes]]:
        """The sandbox's frames, as the pieces of a pcap file."""
        async with self._client._stream(route(self.name, "/capture"), {}) as reply:
            yield reply.aiter_bytes()

    async def _json(self, method: str, tail: str, body: object = None,
                    query: dict[str, Any] | None = None) -> object:
        return await self._client._json(method, route(self.name, tail), body, query)
