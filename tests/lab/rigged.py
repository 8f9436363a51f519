# SPDX-License-Identifier: BSD-3-Clause
"""Lets a test control a gateway's clocks (clocked.c), buffers (hoard.c) and cores (stall.c)."""

import mmap
import select
from pathlib import Path

from lab import BINARY, wait_until, witness
from lab.dns import question

DIALS = Path("/run/dials")
GOAL, REACHED, NOW = range(3)
INSTANCES = 16


class Dial:
    """Numbers that are shared with the next processes of that role to start."""

    def __init__(self, role, kind):
        DIALS.mkdir(exist_ok=True)
        self.path = DIALS / f"{'serve' if role == 'control' else role}.{kind}"
        self.path.write_bytes(bytes(4096))
        with self.path.open("r+b") as file:
            self._dial = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")


class Clock(Dial):
    """The steady clock of a role's processes, which stands still until the test moves it."""

    def __init__(self, role):
        super().__init__(role, "clock")
        self._clocks = [self._dial[1 + 3 * i:4 + 3 * i] for i in range(INSTANCES)]
        for clock in self._clocks:
            clock[NOW] = 1_000_000

    @property
    def milliseconds(self):
        return max(clock[NOW] for clock in self._clocks)

    def advance(self, seconds):
        """Returns once each process has read all that awaited it, and done all that fell due."""
        taken = self._clocks[:max(self._dial[0], 1)]
        for step in (1, round(1000 * seconds)):
            goal = self.milliseconds + step
            for clock in taken:
                clock[GOAL] = goal
            wait_until(lambda: all(clock[REACHED] >= goal for clock in taken), self.path.name)


class Clocks:
    """Moves the clocks of several processes together."""

    def __init__(self, clocks):
        self._clocks = list(clocks)

    def advance(self, seconds):
        for step in (0, seconds):
            for clock in self._clocks:
                clock.advance(step)


class Hoard(Dial):
    """Packet buffers that are kept from the fast path, which must be busy to notice a change."""

    POOLS = ("large", "small")

    def __init__(self):
        super().__init__("fastpath", "hoard")

    def hold(self, pool, count):
        index = self.POOLS.index(pool)
        self._dial[index] = count
        wait_until(lambda: self._dial[len(self.POOLS) + index] == count, f"{count} {pool} buffers")


class Stall(Dial):
    """Inside `with`, each core of the fast path runs one round for each request of control's."""

    def __init__(self):
        super().__init__("fastpath", "stall")

    def __enter__(self):
        self._dial[0] = 1

    def __exit__(self, *_):
        self._dial[0] = 0


def rigged_gateway(lab, dials, config="", **options):
    """A worker that is started again has no dial."""
    program = BINARY.parent / "rig/sallyport"
    assert program.exists(), "run `make units`"
    # Control's clock may run far ahead of a worker that is about to answer.
    gateway = lab.gateway(f"worker_timeout = 600; {config}", program=program, **options)
    for dial in dials:
        dial.path.unlink()
    return gateway


def clocked_gateway(lab, *roles, **options):
    """Its `clocks` has one for each role."""
    clocks = {role: Clock(role) for role in roles}
    gateway = rigged_gateway(lab, clocks.values(), **options)
    gateway.clocks = clocks
    return gateway


def assert_takes(clock, name, is_over, settle=lambda: None, late=0, spent=0):
    """is_over() turns true after the seconds of that limit, or up to `late` more, and not before.
    `spent` of them have passed. settle() returns once all that is under way has arrived."""
    seconds = witness.limit(name)
    settle()
    clock.advance(seconds - spent - 0.5)
    settle()
    witness.enforced(name, seconds - 0.5, is_over())
    clock.advance(1 + late)
    witness.enforced(name, seconds + 0.5 + late,
                     wait_until(is_over, f"it to be over after {seconds} s"))


def settled(box):
    """For `settle`: the fast path passes a port's frames on in order."""
    def settle():
        with box.connect(box.nameserver, 53, udp=True) as resolver:
            for _ in range(2):
                resolver.send(question("settled.test"))
                resolver.recv(512)
    return settle


def has_ended(connection):
    """Discards what has arrived on a plain socket, and says whether its end has."""
    watch = select.poll()
    watch.register(connection, select.POLLIN)
    try:
        while watch.poll(0):
            if not connection.recv(1 << 16):
                return True
    except ConnectionError:
        return True
    return False
