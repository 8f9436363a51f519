# SPDX-License-Identifier: BSD-3-Clause
"""What the tests of the control process share: other users, and a look at processes."""

import contextlib
import json
import os
import re
import signal
import socket
from pathlib import Path

from lab import BINARY, wait_until

GROUP, ALICE, BOB, STRANGER = 47000, 47001, 47002, 47003
SHARED = f'group = "{GROUP}";\n'
ALLOW_OK = 'allow = ({ name = "site"; hosts = ["ok.test"]; });\n'


def as_user(uid):
    """The start of a command. Everyone but STRANGER is in the gateway's group."""
    groups = "--clear-groups" if uid == STRANGER else f"--groups={GROUP}"
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", groups]


def program_for_all(gateway):
    """The checkout may lie in a folder that other users cannot enter."""
    copy = gateway.folder / "sallyport"
    if not copy.exists():
        copy.touch()
        gateway.host.run("mount", "--bind", BINARY, copy)
        copy.with_name("libexec").mkdir()
        gateway.host.run("mount", "--bind", BINARY.with_name("libexec"), copy.with_name("libexec"))
    return copy


def cli_as(gateway, uid, command, *arguments, **options):
    return gateway.host.run(*as_user(uid), program_for_all(gateway), *command.split(), "--state",
                            gateway.state, *arguments, **options)


def api_as(gateway, uid, method, route, body=None):
    text = gateway.host.run(
        *as_user(uid), "curl", "-sS", "--unix-socket", gateway.state / "control.sock", "-X", method,
        "-w", "%{http_code}", "--data-binary", "@-", f"http://localhost{route}",
        input="" if body is None else json.dumps(body)).stdout
    return int(text[-3:]), json.loads(text[:-3])


def fetch(box, address=None):
    """Without a new process, since some tests do it a thousand times."""
    with box.connect(address or "ok.test", 80) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nHost: ok.test\r\nConnection: close\r\n\r\n")
        return connection.makefile().read().partition("\n\n")[2]


def alarm(on, *actions, more=""):
    return f"alarms = ({{ on = [\"{on}\"]; do = {json.dumps(actions)}; {more} }});\n"


def is_cut_off(box):
    """A datagram is dropped for that very reason. Nothing is waited for in vain."""
    before = len(box.events(reason="quarantined"))
    with box.socket(kind=socket.SOCK_DGRAM) as probe:
        probe.sendto(b"x", ("198.51.100.1", 9))
        wait_until(lambda: len(box.events(reason="quarantined")) > before, "the drop")
    return box.info()["state"] == "quarantined"


def state_of(pid):
    """The letter that ps shows, with "Z" also for a process that has been reaped."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def descriptors(gateway):
    """Open descriptors of each of its processes."""
    return [len(os.listdir(f"/proc/{pid}/fd")) for pid in gateway.pids()]


def limit_files(gateway, files):
    """For its next start. Root may raise a hard limit, so the program also loses that right."""
    gateway.program = gateway.folder / "limited"
    gateway.program.write_text(f'#!/bin/sh\nexec prlimit --nofile={files} setpriv --bounding-set '
                               f'-sys_resource {BINARY} "$@"\n')
    gateway.program.chmod(0o755)
    return gateway


def metrics(gateway):
    """Each sample's value, by its name and labels."""
    lines = (line.rpartition(" ") for line in gateway.api("GET", "/metrics").splitlines())
    return {name: int(value) for name, _, value in lines if not name.startswith("#")}


def memory(gateway):
    """Bytes in all its processes, with shared pages counted once."""
    lines = (line for pid in gateway.pids()
             for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines())
    return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))


def growable_memory(gateway):
    """Without the spools, whose size is fixed though their pages are touched only in turn, and the
    programs, whose share depends on what else is running."""
    total = 0
    for pid in gateway.pids():
        for sharing, path, proportional, anonymous in re.findall(
                r"^\w+-\w+ ...([ps]) (.*)\n(?:.*\n)*?Pss: +(\d+)(?:.*\n)*?Anonymous: +(\d+)",
                Path(f"/proc/{pid}/smaps").read_text(), re.M):
            total += int(proportional if sharing == "s" and "/spools/" not in path else anonymous)
    assert total
    return 1024 * total


def links(namespace):
    return {link["ifname"]: link for link in namespace.run("ip", "-j", "link").json()}


def signal_each(pids, how):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, how)


@contextlib.contextmanager
def frozen(pids):
    signal_each(pids, signal.SIGSTOP)
    try:
        wait_until(lambda: all(state_of(pid) in "TZ" for pid in pids), "the freeze")
        yield
    finally:
        signal_each(pids, signal.SIGCONT)
