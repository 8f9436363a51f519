# SPDX-License-Identifier: BSD-3-Clause
"""The whole lab: the gateway's host, which is the calling process's namespace, and the world."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .events import EventLog
from .gateway import Gateway
from .isolation import new_folder
from .namespace import Namespace
from .process import Result, Word, words
from .sandbox import policy_file
from .settings import BINARY
from .world import World


@dataclass
class RunResult(Result):
    events: EventLog


class Lab:
    """Make one, after isolate()."""

    def __init__(self) -> None:
        self.host = Namespace("host", current=True)
        self.world = World(self.host)
        self.gateways: list[Gateway] = []

    def gateway(self, config: str = "", *, start: bool = True, **options: Any) -> Gateway:
        gateway = Gateway(self.host, config, **options)
        self.gateways.append(gateway)
        return gateway.start() if start else gateway

    def sallyport(self, *arguments: Word, **options: Any) -> Result:
        """The program on the host, for commands that need no daemon."""
        return self.host.run(BINARY, *arguments, **options)

    def run(self, *command: Word, policy: str | Path | None = None, gateway: Gateway | None = None,
            flags: tuple[Word, ...] | list[Word] = (), **options: Any) -> RunResult:
        """`sallyport run FLAGS -- COMMAND` in a new folder, by default with its own gateway."""
        log = new_folder("run") / "events.jsonl"
        arguments: list[Word] = ["run", "--events", log, *flags]
        if policy is not None:
            arguments += ["--policy", policy_file(policy)]
        if gateway:
            arguments += ["--state", gateway.state]
        options.setdefault("cwd", new_folder("work"))
        done = self.sallyport(*arguments, "--", *words(command), **options)
        return RunResult(done.command, done.returncode, done.output, done.stderr, EventLog(log))
