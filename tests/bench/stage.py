# SPDX-License-Identifier: BSD-3-Clause
"""The lab as the benchmarks use it: what is measured on one core, and all else on another."""

import contextlib
import functools
import os
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lab import BINARY, Lab, Namespace, new_folder
from lab.process import CLEAN_ENVIRONMENT

REPEATS = int(os.environ.get("BENCH_REPEATS", 5))
SECONDS = int(os.environ.get("BENCH_SECONDS", 1))
# A slow row stops at three rounds once it has taken this long.
ROW_SECONDS = int(os.environ.get("BENCH_ROW_SECONDS", 18))


@dataclass
class Row:
    """Each side takes the stage, checks that its work was really done, and returns a rate."""

    key: str
    work: str
    unit: str
    peer: str
    target: float
    ours: Callable
    theirs: Callable
    per_cpu: bool = False  # both sides do all of their work on the measured core, and may idle
    is_delay: bool = False  # the sides return a time, so the ratio is the peer's to ours

    def ratio(self, ours, theirs):
        return theirs / ours if self.is_delay else ours / theirs


def rounds():
    """Yields the order of two sides for each round. Who goes first alternates, so that a machine
    that speeds up or slows down favours neither."""
    deadline = time.monotonic() + ROW_SECONDS
    for number in range(REPEATS):
        if number >= 3 and time.monotonic() > deadline:
            return
        yield number % 2, 1 - number % 2


def cpu_seconds():
    """Of each program that still runs in the lab, with its time in the kernel."""
    seconds = Counter()
    for task in Path("/proc").glob("[0-9]*/task/*"):
        with contextlib.suppress(OSError):
            name = (task.parents[1] / "comm").read_text().strip()
            seconds[name] += int((task / "schedstat").read_text().split()[0]) / 1e9
    return seconds


class Stage:
    def __init__(self):
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) < 2:
            raise SystemExit("The benchmarks need two cores.")
        self.measured_core, self.load_core = cores[:2]
        os.sched_setaffinity(0, {self.load_core})
        settings = new_folder("openssl") / "openssl.cnf"
        settings.write_text(Path(os.environ["OPENSSL_CONF"]).read_text())
        CLEAN_ENVIRONMENT["OPENSSL_CONF"] = str(settings)
        self.program = BINARY
        self.lab = Lab()
        self.host, self.world = self.lab.host, self.lab.world
        self.cleanup = contextlib.ExitStack()
        self.profile = None  # the file in which perf records the next run

    def play(self, side):
        self.busy = self.programs = None
        with self.cleanup:
            return side(self)

    def idle_seconds(self):
        rows = {line.split()[0]: line.split() for line in Path("/proc/stat").open()}
        return [sum(map(int, rows[f"cpu{core}"][4:6])) / os.sysconf("SC_CLK_TCK")
                for core in (self.measured_core, self.load_core)]

    @contextlib.contextmanager
    def profiled(self):
        if not self.profile:
            yield
            return
        with self.host.spawn("perf", "record", "-N", "-g", "-C", self.measured_core, "-o",
                             self.profile, "sh", "-c", "echo recording; cat",
                             stdin=subprocess.PIPE) as perf:
            perf.wait_for_output("recording")
            yield
            perf.popen.stdin.close()
            assert perf.wait() == 0, perf

    @contextlib.contextmanager
    def working(self):
        """Notes how busy both cores are meanwhile, and with which programs."""
        with self.profiled():
            spent = cpu_seconds()
            start, before = time.monotonic(), self.idle_seconds()
            yield
            elapsed = time.monotonic() - start
            self.busy = [round(1 - (after - earlier) / elapsed, 3)
                         for earlier, after in zip(before, self.idle_seconds())]
            self.programs = {name: round(seconds / elapsed, 3)
                             for name, seconds in (cpu_seconds() - spent).most_common()
                             if seconds > elapsed / 1000}

    @contextlib.contextmanager
    def measured(self, cores=None):
        """Processes that start meanwhile live on these cores, or else on the measured one."""
        os.sched_setaffinity(0, cores or {self.measured_core})
        try:
            yield
        finally:
            os.sched_setaffinity(0, {self.load_core})

    def gateway(self, config="", cores=None):
        """As shipped: logging, classifier and confinement are on."""
        with self.measured(cores):
            gateway = self.lab.gateway(config, program=self.program)
        self.cleanup.callback(self.lab.host.run, "rm", "-rf", gateway.folder)
        self.cleanup.callback(gateway.close)
        return gateway

    def peer(self, *command, **options):
        with self.measured():
            return self.cleanup.enter_context(self.host.spawn(*command, **options))

    @functools.cached_property
    def plain_sandbox(self):
        """For peers: a namespace behind a veth, with the host at 10.99.0.1."""
        box = Namespace("plain")
        self.host.link("plain0", box, "eth0")
        self.host.ip("address add 10.99.0.1/24 dev plain0")
        box.ip("link set lo up", "address add 10.99.0.2/24 dev eth0",
               "route add default via 10.99.0.1")
        return box
