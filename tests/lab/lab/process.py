# SPDX-License-Identifier: BSD-3-Clause
"""Commands and servers with a clean environment, bounded waits, and failures that say why."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from .isolation import ROOT, new_folder
from .settings import PATIENCE

Word = str | int | Path
Value = TypeVar("Value")

# Nothing is inherited: a machine's own trust, proxy and registry settings would change results.
CLEAN_ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/sbin:/usr/local/bin",
    "HOME": str(ROOT),
    "LANG": "C.UTF-8",
    "PYTHONDONTWRITEBYTECODE": "1",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}
SANITIZER_REPORT = re.compile(r"(ERROR|SUMMARY): \w+Sanitizer|Sanitizer has |:\d+: runtime error: ")
# What a gateway says of a worker, also the temporary one of `run` or `vm`.
WORKER_DEATH = re.compile(r"^sallyport: (the \S+ process (was killed|exited)|.*by its filter).*",
                          re.M)


def wait_until(condition: Callable[[], Value | None], what: str | Callable[[], str] = "a condition",
               timeout: float = PATIENCE) -> Value:
    """Returns the first true value of condition(), or fails naming what it waited for."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


def words(command: Sequence[Word]) -> list[str]:
    """A lone string with a space in it is a shell command; anything else is an argument list."""
    if len(command) == 1 and isinstance(command[0], str) and " " in command[0]:
        return ["sh", "-c", command[0]]
    return [str(word) for word in command]


@dataclass
class Result:
    command: list[str]
    returncode: int
    output: bytes
    stderr: str

    @property
    def stdout(self) -> str:
        return self.output.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.output)

    def __str__(self) -> str:
        return (f"{shlex.join(self.command)[-1000:]}\nstatus: {self.returncode}\n"
                f"stdout: {self.stdout[-2000:]}\nstderr: {self.stderr[-6000:]}")


def execute(command: list[str], *, check: bool = True, input: str | bytes = b"",
            env: Mapping[str, Word] | None = None, cwd: Path = ROOT,
            timeout: float = 2 * PATIENCE, deaths: bool = False) -> Result:
    """Runs to the end. A time-out or a sanitizer's report fails even without check, and so does a
    worker's death, unless `deaths` permits it."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=_environment(env),
                          cwd=cwd, start_new_session=True) as child:
        try:
            output, errors = child.communicate(
                input.encode() if isinstance(input, str) else input, timeout)
        except subprocess.TimeoutExpired as late:
            _kill_group(child.pid)
            partial = Result(command, -signal.SIGKILL, late.stdout or b"",
                             (late.stderr or b"").decode(errors="replace"))
            raise AssertionError(f"still running after {timeout:g} s: {partial}") from None
        except BaseException:
            _kill_group(child.pid)
            raise
    result = Result(command, child.returncode, output, errors.decode(errors="replace"))
    if SANITIZER_REPORT.search(result.stderr) or (check and result.returncode != 0):
        raise AssertionError(f"failed: {result}")
    assert deaths or not WORKER_DEATH.search(result.stderr), f"a worker died unasked: {result}"
    return result


def _environment(extra: Mapping[str, Word] | None) -> dict[str, str]:
    return CLEAN_ENVIRONMENT | {key: str(value) for key, value in (extra or {}).items()}


def _kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


class Process:
    """A command in the background. Both its outputs go to a file, unless `popen` redirects them."""

    unchecked: list[Path] = []  # the outputs of the program under test

    @classmethod
    def check_all(cls) -> None:
        """Fails if one that was started since the last check has told of a worker's death."""
        logs, cls.unchecked = cls.unchecked, []
        for log in logs:
            death = WORKER_DEATH.search(log.read_text(errors="replace"))
            assert not death, f"a worker died unasked: {death[0]}"

    def __init__(self, command: list[str], *, env: Mapping[str, Word] | None = None,
                 cwd: Path = ROOT, **popen: Any) -> None:
        self.command = command
        self.log = new_folder("process") / "output"
        with self.log.open("ab") as log:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log,
                                       **popen}
            self.popen = subprocess.Popen(command, env=_environment(env), cwd=cwd,
                                          start_new_session=True, **streams)
        self.pid = self.popen.pid
        if any(word.endswith("/sallyport") for word in command):
            Process.unchecked.append(self.log)

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    @property
    def stacks(self) -> str:
        """Where each of its threads waits in the kernel, to explain a hang."""
        return "".join(f"{(task / 'syscall').read_text()}{(task / 'stack').read_text()}"
                       for task in Path(f"/proc/{self.pid}/task").iterdir())

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    def wait_until(self, condition: Callable[[], Value | None], what: str,
                   timeout: float = PATIENCE) -> Value:
        """As wait_until(), but fails at once if the process ends first."""
        def attempt() -> Value | None:
            was_running = self.running
            value = condition()
            assert value or was_running, f"ended before {what}: {self}"
            return value
        return wait_until(attempt, lambda: f"{what}: {self}", timeout)

    def wait_for_output(self, pattern: str, timeout: float = PATIENCE) -> re.Match[str]:
        return self.wait_until(lambda: re.search(pattern, self.output), repr(pattern), timeout)

    def wait(self, timeout: float = PATIENCE) -> int:
        wait_until(lambda: not self.running, lambda: f"the end of {self}", timeout)
        return int(self.popen.returncode)

    def stop(self, how: int = signal.SIGTERM) -> int:
        """Signals it, waits, and then kills whatever is left of its process group."""
        if not self.running:
            return int(self.popen.returncode)
        self.popen.send_signal(how)
        try:
            return self.wait()
        finally:
            _kill_group(self.pid)

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGKILL)

    def __str__(self) -> str:
        return (f"{shlex.join(self.command)[-1000:]}\nstatus: {self.popen.poll()}\n"
                f"output: {self.output[-6000:]}")
