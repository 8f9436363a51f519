# SPDX-License-Identifier: BSD-3-Clause
"""What a worker could do if its input took it over. `make units` builds confined.c for this."""

import gzip
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from lab import BINARY, REPOSITORY, SANITIZED, wait_until
from remote_tools import Remote
from running import AS_USER, USER, processes, public_binary
from takeover import PORT, taken_over

ROLES = ["fastpath", "resolver", "inspector", "honeynet", "sshd", "signer", "classifier",
         "dialer", "screener"]
EACH_ROLE = pytest.mark.parametrize("role", [*ROLES, "webhook", "remote"])
ATTEMPTS = ["open", "run", "fork", "map-code", "raw-socket", "dial", "dial-fastopen"]
OUTCOMES = {0: "worked", 1: "refused", -signal.SIGSYS: "killed"}
SYSCALLS_MAX = 50


@pytest.fixture(scope="module")
def target(world):
    host = world.add_host()
    return host.ipv4, world.listen(host, 4000, lambda connection: None)


@pytest.fixture
def pid(lab, gateway, sandbox, role):
    """The role's live process. A webhook's sender lives while its receiver withholds the answer."""
    if role == "remote":
        yield Remote(lab).gateway.workers()[role]
        return
    if role != "webhook":
        yield gateway.workers()[role]
        return
    with lab.host.socket() as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.listen()
        box = sandbox(f"""alarms = ({{ on = ["external"]; do = ["webhook"];
                          webhook = "http://127.0.0.1:{receiver.getsockname()[1]}/"; }});""")
        gateway.api("POST", f"{box.route}/alarms", {"message": "seen"})
        with receiver.accept()[0] as connection:
            assert connection.recv(65536).startswith(b"POST / ")
            yield int(lab.host.run("pgrep", "-P", gateway.process.pid, "-f", "deliver").stdout)
            connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
        wait_until(lambda: not os.listdir(gateway.state / "webhooks"), "the webhook to be done")


def status_of(folder):
    lines = (line.partition(":") for line in (folder / "status").read_text().splitlines())
    return {key: value.split() for key, _, value in lines}


def attempt(lab, role, pid, what, address):
    """With the user and in the network of the live process."""
    process = Path(f"/proc/{pid}")
    return lab.host.run(BINARY.parent / "confined", role, process / "ns/net",
                        status_of(process)["Uid"][0], what, address, check=False, deaths=True)


def outcomes(lab, role, pid, address):
    results = {what: attempt(lab, role, pid, what, address) for what in ATTEMPTS}
    return {what: OUTCOMES.get(done.returncode, str(done)) for what, done in results.items()}


def test_the_roles_here_are_all_that_there_are(lab, gateway):
    assert sorted(gateway.workers()) == sorted(ROLES)
    assert sorted(Remote(lab).gateway.workers()) == sorted([*ROLES, "remote"])


def assert_powerless(thread):
    status = status_of(thread)
    for capabilities in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
        assert int(status[capabilities][0], 16) == 0, (status["Name"], capabilities)
    assert status["NoNewPrivs"] == ["1"] and status["Seccomp"] == ["2"]
    assert not os.listdir(thread / "root") and not os.listdir(thread / "cwd")


@EACH_ROLE
def test_every_thread_has_given_everything_up(gateway, role, pid):
    process = Path(f"/proc/{pid}")
    others = {"0", *(status_of(Path(f"/proc/{other}"))["Uid"][0]
                     for other in gateway.workers().values() if other != pid)}
    for thread in (process / "task").iterdir():
        status = status_of(thread)
        ids = {*status["Uid"], *status["Gid"]}
        assert len(ids) == 1 and not ids & others and not status["Groups"]
        assert_powerless(thread)
    assert len((process / "mounts").read_text().splitlines()) == 1
    assert not [fd for fd in (process / "fd").iterdir() if fd.is_dir()]
    on_the_host = os.readlink(process / "ns/net") == os.readlink("/proc/thread-self/ns/net")
    assert on_the_host == (role == "dialer")


def test_the_reader_of_an_archive_has_given_everything_up(lab, gateway, sandbox, folder):
    def confined_indexer():
        found = lab.host.run("pgrep", "-P", gateway.process.pid, "sp-indexer", check=False).stdout
        return found and status_of(Path(f"/proc/{int(found)}"))["Seccomp"] == ["2"] and int(found)

    # Each empty member takes a step, so it is slow to read, and needs no memory.
    (folder / "slow.warc.gz").write_bytes(gzip.compress(b"") * 5_000_000)
    (folder / "policy.conf").write_text('decoys = { archives = ["slow.warc.gz"]; };')
    with gateway.spawn("policy", "set", sandbox().name, folder / "policy.conf") as setting:
        indexer = wait_until(confined_indexer)
        os.kill(indexer, signal.SIGSTOP)
        process = Path(f"/proc/{indexer}")
        assert_powerless(process)
        assert status_of(process)["Uid"][0] != "0"
        assert sorted(os.listdir(process / "fd")) == ["0", "1", "2", "3"]
        assert os.readlink(process / "ns/net") != os.readlink("/proc/thread-self/ns/net")
        os.kill(indexer, signal.SIGKILL)
        setting.wait_for_output("slow.warc.gz: the indexer was ended by signal 9")


def test_without_root_no_thread_keeps_a_capability(lab, folder):
    """No change of user clears them here, so each thread that DPDK started must drop its own."""
    os.chown(folder, USER, USER)
    with lab.host.spawn(*AS_USER, public_binary(), "run", "--", "sh", "-c",
                        "echo started; exec cat", cwd=folder, stdin=subprocess.PIPE) as run:
        run.wait_for_output("started")
        workers = {line.split()[2]: Path(f"/proc/{pid}") for pid, line in processes().items()
                   if line.split()[1:2] == ["worker"] and
                   status_of(Path(f"/proc/{pid}"))["Uid"][0] == str(USER)}
        assert sorted(workers) == sorted(ROLES)
        assert len(os.listdir(workers["fastpath"] / "task")) > 1
        for process in workers.values():
            for thread in (process / "task").iterdir():
                assert_powerless(thread)
        # All of them are one user here, and yet none could read another's memory.
        dialer = workers["dialer"]
        peek = lab.host.run(*AS_USER, "nsenter", f"--user={dialer}/ns/user",
                            "--preserve-credentials", "setpriv", "--bounding-set=-all",
                            "head", "-c0", dialer / "mem", check=False)
        assert f"cannot open '{dialer}/mem'" in peek.stderr
        run.popen.stdin.close()
        assert run.wait() == 0


def test_every_attempt_works_without_confinement(lab, gateway, target):
    address, listener = target
    before = listener.connections
    assert outcomes(lab, "none", gateway.process.pid, address) == dict.fromkeys(ATTEMPTS, "worked")
    wait_until(lambda: listener.connections == before + 2, "the listener to count both")


@EACH_ROLE
def test_only_what_the_job_needs_works(lab, target, canaries, role, pid):
    # The honeynet dials the operator's honeypots, in a namespace that has no way out.
    allowed = {"dialer": {"dial": "worked"}, "honeynet": {"dial-fastopen": "refused"}}
    assert outcomes(lab, role, pid, target[0]) == (
        dict.fromkeys(ATTEMPTS, "killed") | {"open": "refused"} | allowed.get(role, {}))
    assert bool(canaries.world_packets()) == (role == "dialer")


@EACH_ROLE
def test_other_clocks_and_libraries_work_and_an_abort_is_not_the_filters(lab, target, role, pid):
    assert attempt(lab, role, pid, "equivalents", target[0]).returncode == 0
    assert attempt(lab, role, pid, "abort", target[0]).returncode == -signal.SIGABRT


@pytest.mark.parametrize("role", ["fastpath"])
def test_only_with_a_device_may_a_driver_have_timers_and_threads(lab, target, role, pid):
    assert "system call timerfd_settime" in attempt(lab, role, pid, "driver", target[0]).stderr
    assert attempt(lab, "fastpath-with-device", pid, "driver", target[0]).returncode == 0
    assert outcomes(lab, "fastpath-with-device", pid, target[0]) == (
        dict.fromkeys(ATTEMPTS, "killed") | {"open": "refused"})


@pytest.mark.parametrize("role", ["webhook"])
def test_the_sender_survives_an_openssl_that_asks_for_kernel_tls(lab, target, role, pid):
    assert OUTCOMES[attempt(lab, role, pid, "kernel-tls", target[0]).returncode] == "refused"


@EACH_ROLE
def test_the_filter_is_short_and_the_docs_give_its_length(lab, target, role, pid):
    listing = attempt(lab, role, pid, "open", target[0]).stdout
    rules, _, default = listing.partition("# default action")
    assert default.split()[:2] == ["action", "TRAP;"]
    allowed = {rule.split('"')[1] for rule in rules.split("# filter for syscall")[1:]
               if "action ALLOW" in rule}
    assert "read" in allowed
    if not SANITIZED and os.uname().machine == "x86_64":  # others need further calls
        page = (REPOSITORY / "docs/threat-model.md").read_text()
        documented = re.search(rf"^\| `{role}` \| (\d+) \|", page, re.M)[1]
        assert int(documented) == len(allowed) <= SYSCALLS_MAX


# The protocols of the sockets that each escape is tried on, and its outcome for an inspector. What
# "works" sends to the allowed server, to another worker, or to no route.
TCP, UDP = (socket.IPPROTO_TCP,), (socket.IPPROTO_UDP,)
ESCAPES = {
    "ask": (TCP + UDP, "refused"),
    "reconnect": (TCP + UDP, "killed"),
    "fastopen": (TCP, "killed"),
    "fastopen-message": (TCP, "killed"),
    "route-option": (TCP + UDP, "killed"),
    "sendto": (TCP + UDP, "worked"),
    "sendmsg": (TCP + UDP, "worked"),
    "route-message": (TCP + UDP, "worked"),
    "every-descriptor": (TCP + UDP, "worked"),
    "fastopen-option": (TCP, "killed"),
    "bind": (TCP, "killed"),
    "listen": (TCP, "killed"),
    "ioctl": (TCP, "refused" if SANITIZED else "killed"),
}
# The others reach nobody by themselves, and would be steps of a longer escape.
DIRECT_ESCAPES = [what for what in ESCAPES if what not in ("fastopen-option", "bind", "listen",
                                                           "ioctl")]


@pytest.fixture(scope="module")
def inspector(lab, world):
    with taken_over(lab, world) as taken:
        yield taken


def escape(lab, inspector, canaries, role, what, family):
    """With every descriptor of the real inspector, at all three canaries."""
    server = inspector.server.addresses[family]
    process = Path(f"/proc/{inspector.pids.get(role, inspector.gateway.process.pid)}")
    targets = ",".join((canary.ipv4, canary.ipv6)[family] for canary in canaries.all)
    requests = [bytes(inspector.request(server, PORT, proto)).hex() for proto in ESCAPES[what][0]]
    with lab.host.spawn(BINARY.parent / "confined", role, process / "ns/net",
                        status_of(process)["Uid"][0], what, targets, inspector.link.fileno(),
                        *requests, pass_fds=inspector.descriptors) as program:
        status = program.popen.wait(60)
        return OUTCOMES.get(status, f"{what}: {status}, {program.output[-300:]}")


def test_without_the_dialer_each_escape_reaches_every_canary(lab, inspector, canaries):
    for what in DIRECT_ESCAPES:
        # Linux takes no routing header of this kind from a control message.
        for family in (0,) if what == "route-message" else (0, 1):
            before = canaries.counts()
            assert escape(lab, inspector, canaries, "none", what, family) == "worked", what
            wait_until(lambda: all(count > before[label]
                                   for label, count in canaries.counts().items()),
                       f"{what} to be counted over family {family}")


def test_an_inspector_that_is_taken_over_reaches_no_canary(lab, inspector, canaries):
    inspector.gateway.expect("may have been taken over")
    for family in (0, 1):
        assert {what: escape(lab, inspector, canaries, "inspector", what, family)
                for what in ESCAPES} == {what: outcome for what, (_, outcome) in ESCAPES.items()}
    canaries.assert_silent()


def test_nor_does_a_honeynet_to_which_it_passes_its_sockets(lab, inspector, canaries):
    expected = {"reconnect": "killed", "fastopen": "refused", "fastopen-message": "killed",
                "route-option": "killed", "fastopen-option": "killed"}
    for family in (0, 1):
        assert {what: escape(lab, inspector, canaries, "honeynet", what, family)
                for what in expected} == expected
    canaries.assert_silent()
