# SPDX-License-Identifier: BSD-3-Clause
"""`sallyport serve` on the lab's host, watched for anything that a test did not ask for."""

import os
import re
import signal
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .api import Api
from .canaries import Canaries
from .events import EventLog
from .isolation import new_folder, unique
from .namespace import Namespace
from .process import SANITIZER_REPORT, Process, Result, Word, wait_until
from .sandbox import Attachment, Sandbox, policy_file
from .settings import BINARY, INSPECTORS

DEFAULT_CONFIG = {
    "metadata_addresses": f'["{Canaries.metadata.ipv4}", "{Canaries.metadata.ipv6}"]',
}
INSTANCES = {"inspectors": INSPECTORS, "honeynets": INSPECTORS}
SLOTS = 16384  # the remainder of a sandbox's id, which chooses its instances

Worker = tuple[str, int]  # a role and an instance


def with_defaults(config: str, instances: bool = True) -> str:
    defaults = {**DEFAULT_CONFIG, **(INSTANCES if instances else {})}
    return "".join(f"{key} = {value};\n" for key, value in defaults.items()
                   if not re.search(rf"\b{key}\s*=", config)) + config + "\n"


class Gateway:
    """Its configuration is `config` and those keys of DEFAULT_CONFIG that it does not set."""

    def __init__(self, host: Namespace, config: str = "", *, state: Path | None = None,
                 env: Mapping[str, Word] | None = None, program: Path = BINARY) -> None:
        self.host = host
        self.program = program
        self.folder = new_folder("gateway")
        self.state = state or self.folder / "state"
        self.config = self.folder / "sallyport.conf"
        # A released program knows nothing of instances.
        self.config.write_text(with_defaults(config, BINARY.parent in program.parents[:2]))
        self.ca = self.folder / "ca.pem"
        self.api = Api(self.state / "control.sock")
        self.events = EventLog(self.state / "events.jsonl")
        self.attachments: list[Attachment] = []
        self.env = dict(env or {})
        self.running = False
        self.crashed = False
        self.shared = False  # it outlives the test that first asked for it
        self._stderr = self.folder / "stderr"
        self._stderr.touch()
        self._checked = 0
        self._expected: list[str] = []
        self._workers: dict[Worker, int] = {}

    def start(self) -> "Gateway":
        with self._stderr.open("ab") as stderr:
            self.process = self.host.spawn(self.program, "serve", "--state", self.state, "--config",
                                           self.config, env=self.env, stderr=stderr)
        wait_until(lambda: "ready" in self.process.output or not self.process.running,
                   lambda: f"the gateway to be ready:\n{self.diagnostics}{self.process.stacks}")
        assert self.process.running, f"the gateway did not start:\n{self._unread()}"
        self.running, self.crashed = True, False
        self.ca.write_text(self.api("GET", "/v1/ca"))
        self._workers = self.instances()
        return self

    def stop(self) -> None:
        """Asks it to stop, which it must do cleanly."""
        if self.running:
            self.running = False
            status = self.process.stop()
            assert status == 0, f"the gateway ended with {status}:\n{self.diagnostics[-8000:]}"

    def kill(self, workers: list[int] | None = None) -> None:
        """A crash of the whole gateway. If control is stopped, it must be given the workers."""
        self.running = False
        pids = workers or self.instances().values()
        self.process.stop(signal.SIGKILL)
        wait_until(lambda: not any(Path(f"/proc/{pid}").exists() for pid in pids),
                   "the workers to follow control")

    def restart(self) -> None:
        self.stop()
        self.start()

    def instances(self) -> dict[Worker, int]:
        """The process id of every worker."""
        listed = self.api("GET", "/v1/status")["workers"]
        return {(worker["role"], worker.get("instance", 0)): worker["pid"] for worker in listed}

    def workers(self, box: Attachment | None = None) -> dict[str, int]:
        """Process ids by role, of those that serve `box`, or else a gateway's first sandbox."""
        slot, pids = box.info()["id"] % SLOTS if box else 0, self.instances()
        counts = Counter(role for role, _ in pids)
        return {role: pids[role, slot % count] for role, count in counts.items()}

    def ready(self) -> bool:
        """Unlike /v1/ready, this forgives the deaths that a test has caused."""
        status = self.api("GET", "/v1/status")
        return status["log_writable"] and all(worker["ready"] for worker in status["workers"])

    def pids(self, role: str = "") -> list[int]:
        """Of every instance of a role; or with none, of control and then every worker."""
        pids = [pid for (name, _), pid in self.instances().items() if role in ("", name)]
        return pids if role else [self.process.pid, *pids]

    def expect_death(self, role: str, pids: list[int] | None = None) -> None:
        """Lets these workers, or all of the role, die and come back during this test. A crash, or
        a death by the filter, still fails it."""
        self.expect(rf"^(?!.*killed by (its filter|SIG(?!KILL))).*\b{role}\b")
        self._workers = {worker: pid for worker, pid in self._workers.items()
                         if worker[0] != role or (pids and pid not in pids)}

    def kill_worker(self, role: str, wait: bool = True, box: Attachment | None = None) -> None:
        """Kills the one that serves `box`, or all of the role. By default waits for successors."""
        old = [self.workers(box)[role]] if box else self.pids(role)
        self.expect_death(role, old if box else None)
        for pid in old:
            os.kill(pid, signal.SIGKILL)
        if wait:
            wait_until(lambda: {0, *old}.isdisjoint(self.pids(role)) and self.ready(),
                       f"a new {role}")

    def cli(self, command: str, *arguments: Word, **options: Any) -> Result:
        """`sallyport COMMAND ...` against this gateway. COMMAND may be two words."""
        return self.host.run(BINARY, *command.split(), "--state", self.state, *arguments, **options)

    def export_warc(self, name: str) -> Path:
        """A new file with what `sallyport export NAME --warc` prints."""
        path = new_folder() / "run.warc"
        self.host.run("sh", "-c", 'exec "$@" >"$0"', path, BINARY, "export", "--state", self.state,
                      name, "--warc")
        return path

    def spawn(self, command: str, *arguments: Word, **options: Any) -> Process:
        return self.host.spawn(BINARY, *command.split(), "--state", self.state, *arguments,
                               **options)

    def sandbox(self, policy: str | Path = "", *, name: str = "", **request: Any) -> Sandbox:
        """Attaches a new namespace. Further keys go into the API request: labels, limits, link."""
        box = Sandbox(self.api, self.events, name or unique("box"), self.ca)
        self.attachments.append(box)
        box.attach(policy, **request)
        return box

    def attach(self, *arguments: Word, policy: str | Path = "", name: str = "") -> Attachment:
        """`sallyport attach` with these arguments, for any kind of port."""
        attachment = Attachment(self.api, self.events, name or unique("port"))
        self.attachments.append(attachment)
        self.cli("attach", attachment.name, "--policy", policy_file(policy), *arguments)
        return attachment

    def discard(self, keep: int = 0) -> None:
        """Detaches and frees all but the first `keep` attachments."""
        while len(self.attachments) > keep:
            attachment = self.attachments.pop()
            if self.running and self.process.running:
                status, reply = self.api.request("DELETE", attachment.route)
                assert status in (200, 404), f"detaching {attachment.name}: {status} {reply}"
            if isinstance(attachment, Sandbox):
                attachment.close()

    @property
    def diagnostics(self) -> str:
        """All that it has written to standard error."""
        return self._stderr.read_text(errors="replace")

    def _unread(self) -> str:
        text = self.diagnostics
        fresh, self._checked = text[self._checked:], len(text)
        return fresh

    def expect(self, pattern: str) -> None:
        """Lets diagnostics that match pass the next check()."""
        self._expected.append(pattern)

    def check(self) -> None:
        """Fails on a sanitizer's report, an unexpected diagnostic, or a death nobody asked for."""
        died = self.running and not self.process.running
        self.crashed |= died
        before, self.running = self._workers, self.running and not died
        self._workers = self._settled_workers() if self.running else {}
        fresh = self._unread()
        expected, self._expected = self._expected, []
        assert not died, f"the gateway died with {self.process.wait()}:\n{fresh}"
        assert not SANITIZER_REPORT.search(fresh), f"a sanitizer reported:\n{fresh}"
        lost = [role for role, pid in before.items() if self._workers.get(role, pid) != pid]
        assert not lost, f"workers died unasked: {lost}\n{fresh}"
        unexpected = [line for line in fresh.splitlines()
                      if not any(re.search(pattern, line) for pattern in expected)]
        assert not unexpected, "unexpected diagnostics:\n" + "\n".join(unexpected)

    def _settled_workers(self) -> dict[Worker, int]:
        wait_until(self.ready, lambda: f"every worker to be up:\n{self.diagnostics[-8000:]}")
        return self.instances()

    def close(self) -> None:
        """Stops it, and checks both its last stretch and its end."""
        expected = list(self._expected)
        try:
            self.check()
        finally:
            self.stop()
            self.discard()
        self._expected = expected
        self.check()
