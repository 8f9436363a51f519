# SPDX-License-Identifier: BSD-3-Clause
"""Reads an event log as it grows, and finds events in it."""

import json
import re
from pathlib import Path
from typing import Any

from .process import wait_until
from .settings import PATIENCE

SHORT_KEYS = {"type": "event_type"} | {
    key: f"sallyport.{key}" for key in ("sandbox", "verdict", "reason", "rule", "alarm", "labels")}


class Event(dict[str, Any]):
    """Also takes dotted and short keys: event["http.url"], event["reason"]. Absent is None."""

    def __missing__(self, key: str) -> Any:
        value: Any = self
        for part in SHORT_KEYS.get(key, key).split("."):
            value = value.get(part) if isinstance(value, dict) else None
        return value

    def matches(self, **wanted: Any) -> bool:
        """`http__url` means "http.url". A value may be a compiled pattern or a function."""
        return all(_fits(self[key.replace("__", ".")], want) for key, want in wanted.items())


def _fits(value: Any, want: Any) -> bool:
    if isinstance(want, re.Pattern):
        return isinstance(value, str) and bool(want.search(value))
    return bool(value is not None and want(value) if callable(want) else value == want)


class EventLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._events: list[Event] = []
        self._inode = 0
        self._offset = 0

    def _read(self) -> list[Event]:
        try:
            with self.path.open("rb") as log:
                if (inode := self.path.stat().st_ino) != self._inode:  # it was rotated
                    self._inode, self._offset = inode, 0
                log.seek(self._offset)
                *lines, _ = log.read().split(b"\n")
        except FileNotFoundError:
            return self._events
        self._offset += sum(len(line) + 1 for line in lines)
        self._events += [Event(json.loads(line)) for line in lines]
        return self._events

    def find(self, **wanted: Any) -> list[Event]:
        """The matching events that have been written so far."""
        return [event for event in self._read() if event.matches(**wanted)]

    def wait(self, timeout: float = PATIENCE, **wanted: Any) -> Event:
        """The first matching event, as soon as there is one."""
        def describe() -> str:
            scope = {key: wanted[key] for key in ("sandbox",) if key in wanted}
            recent = "\n".join(json.dumps(event) for event in self.find(**scope)[-15:])
            return f"an event with {wanted}. The last were:\n{recent}"
        return wait_until(lambda: self.find(**wanted), describe, timeout)[0]
