# SPDX-License-Identifier: BSD-3-Clause
"""Follows one sandbox from before its attach to its receipt, and keeps the evidence in a folder."""

import asyncio
import contextlib
import json
import logging
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..async_client import AsyncClient
from ..errors import GatewayFault, SallyportError
from ..events import Event
from ..policy import Policy
from ..schema import Status
from .commands import Commands
from .gateway import Gateway, command

logger = logging.getLogger(__name__)

# An event is in the log before the reply that speaks of it, so this only bounds a broken stream.
STREAM_SECONDS = 60


def _restarts(status: Status) -> dict[str, int]:
    """A change of the host's name servers restarts the dialer, but its requests are repeated."""
    return {f"{worker['role']} {worker['instance']}":
            worker["deaths"] if worker["role"] == "dialer" else worker["restarts"]
            for worker in status["workers"]}


class Recording:
    """`stopped` is set once the run should end: for the cause in `halt`, or those in `faults`."""

    def __init__(self, gateway: Gateway, name: str, folder: Path,
                 on_event: Callable[[Event], None] = lambda event: None) -> None:
        self.name = name
        self.folder = folder
        self.stopped = asyncio.Event()
        self.halt: str | None = None
        self.faults: list[str] = []
        self.unproven: str | None = None  # why the receipt does not vouch for the lines
        self.attached = False
        self.commands = Commands()
        self._gateway = gateway
        self._on_event = on_event
        self._client = AsyncClient(gateway.state)
        self._sandbox = self._client.sandbox(name)
        self._log = folder / "events.jsonl"
        self._policy = Policy()
        self._policy_events: asyncio.Queue[Event | None] = asyncio.Queue()
        self._uploads: set[str] = set()
        self._warc: Path | None = None
        self._restarts: dict[str, int] = {}
        self._follower: asyncio.Task[None] | None = None
        self._detaching = False

    async def open(self, policy: Policy) -> Path:
        """Call it before the attach. Returns the file of the first policy, for the driver."""
        self.folder.mkdir(parents=True)
        self._restarts = _restarts(await self._client.status())
        (self.folder / "receipt.pub").write_text(await self._client.receipt_key())
        listening = asyncio.Event()
        self._follower = asyncio.create_task(self._follow(listening))
        await listening.wait()
        self.raise_faults()
        kept = self._keep(policy)
        return policy.path or kept

    def _keep(self, policy: Policy) -> Path:
        self._policy = policy
        path = self.folder / f"policy-{policy.digest[:12]}.conf"
        path.write_bytes(policy.text.encode())
        return path

    async def _follow(self, listening: asyncio.Event) -> None:
        try:
            with self._log.open("w", buffering=1) as log:
                async with self._client.events(self.name) as events:
                    listening.set()
                    async for event in events:
                        log.write(event.line + "\n")
                        self._note(event)
                        self._on_event(event)
        except Exception as error:
            # Whatever ended the recording, the run must not pass for a quiet one.
            self._fail(error)
        finally:
            listening.set()
            self._policy_events.put_nowait(None)

    def _note(self, event: Event) -> None:
        self.commands.note(event)
        if name := event.get("warc.file"):
            # This is where `sallyport report` looks for it.
            self._warc = self.folder / "warc" / name
        if event.action == "attach":
            self.attached = True
        elif event.action == "policy":
            self._policy_events.put_nowait(event)
        elif event.action == "halt":
            self.halt = self.halt or event.get("control.reason") or event.get("control.cause")
            self.stopped.set()
        elif event.action == "detach" and not self._detaching:
            self._fail("the sandbox was detached during the run")
        elif event.get("upload.stored"):
            self._uploads.add(event.get("upload.sha256"))

    def _fail(self, cause: object) -> None:
        self.faults.append(str(cause) or type(cause).__name__)
        self.stopped.set()

    def raise_faults(self) -> None:
        if self.faults:
            raise GatewayFault(f"Sallyport failed in sandbox {self.name}: {'; '.join(self.faults)}")

    async def set_policy(self, policy: Policy) -> str:
        """Returns the time of the change, by when every earlier event is in the folder."""
        self.raise_faults()
        self._keep(policy)
        try:
            await self._sandbox.set_policy(policy)
            event = await asyncio.wait_for(self._policy_events.get(), STREAM_SECONDS)
            if event is None:
                raise GatewayFault("the event stream has ended")
            return event.timestamp
        except (SallyportError, TimeoutError) as error:
            self._fail(error)
            raise GatewayFault(f"the policy of sandbox {self.name} was not set: {error}") from error

    async def verify(self) -> None:
        """Raises GatewayFault unless the sandbox is contained, under the last policy given."""
        try:
            for check in (await self._sandbox.verify(self._policy))["checks"]:
                if not check["ok"]:
                    self._fail(f"verify: {check['check']}: {check['detail']}")
        except SallyportError as error:
            self._fail(error)
        self.raise_faults()

    async def catch_up(self) -> None:
        """Brings the folder and `faults` up to this moment."""
        with contextlib.suppress(GatewayFault):
            await self.set_policy(self._policy)
        await self.check_workers()

    async def check_workers(self) -> None:
        """A worker's death cuts connections and forgets denials, yet is in no sandbox's lines."""
        try:
            before, self._restarts = self._restarts, _restarts(await self._client.status())
        except SallyportError as error:
            self._fail(error)
            return
        for worker, count in self._restarts.items():
            if count > before.get(worker, 0):
                self._fail(f"the gateway's {worker} died")

    async def detach(self) -> None:
        """Cuts the sandbox off for good, and keeps its receipt."""
        assert self._follower
        receipt = self.folder / "receipt"
        self._detaching = True
        try:
            receipt.write_text(json.dumps((await self._sandbox.detach())["receipt"]) + "\n")
            await asyncio.wait_for(asyncio.shield(self._follower), STREAM_SECONDS)
        except (SallyportError, TimeoutError) as error:
            self._fail(error)
            self.unproven = "the gateway gave no receipt"
        # A detach waits for the workers, so by now the gateway knows of one that had just died.
        await self.check_workers()

    async def complete(self) -> None:
        """After detach(), keeps the WARC file and the uploads, and checks the receipt."""
        if self.unproven:
            return
        files = [word for path in self.folder.glob("policy-*") for word in ("--policy", path)]
        try:
            if self._warc:
                await self._keep_warc(self._warc)
                files += ["--warc", self._warc]
            await command("verify", "--receipt", self.folder / "receipt", "--key",
                          self.folder / "receipt.pub", *files, self._log)
        except (SallyportError, OSError) as error:
            self.unproven = str(error)
        await asyncio.to_thread(self._keep_uploads)

    async def _keep_warc(self, path: Path) -> None:
        path.parent.mkdir()
        with path.open("wb") as file:
            async with self._sandbox.warc() as pieces:
                async for piece in pieces:
                    file.write(piece)

    def _keep_uploads(self) -> None:
        """A temporary gateway erases its own copies."""
        for digest in self._uploads:
            try:
                (self.folder / "uploads").mkdir(exist_ok=True)
                shutil.copyfile(self._gateway.state / "uploads" / digest,
                                self.folder / "uploads" / digest)
            except OSError as error:
                logger.warning("An upload of sandbox %s was not kept: %s", self.name, error)

    async def report(self, *selection: str) -> dict[str, Any]:
        """`sallyport report --json` on the lines so far."""
        return dict(json.loads(await command("report", "--json", *selection, self._log)))

    async def close(self) -> None:
        """Stops following. The folder goes if no sandbox ever came."""
        if self._follower:
            self._follower.cancel()
            await asyncio.wait([self._follower])
            if not self.attached:
                shutil.rmtree(self.folder, ignore_errors=True)
        await self._client.close()
