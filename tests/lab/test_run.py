# SPDX-License-Identifier: BSD-3-Clause
"""`sallyport run` as its user meets it: the network, streams, signals, statuses and clean-up."""

import json
import os
import pty
import select
import signal
import socket
import termios

import pytest

from lab import BINARY, REPOSITORY, EventLog, new_folder, policy_file, wait_until
from running import ALLOW, AS_USER, PYTHON, USER, failing_call, processes, public_binary, traces

PROFILE = REPOSITORY / "conf/seccomp.json"
STRICT = REPOSITORY / "conf/strict.conf"
WAIT = "echo started; exec sleep 1000"


def test_its_own_gateway_inspects_allows_and_deceives(lab, web, canaries):
    before = traces(lab.host)
    done = lab.run(f"""curl -sS https://ok.test/ && curl -sS6 https://ok.test/ &&
        {PYTHON} -c 'import urllib.request as u; print(u.urlopen("https://ok.test/").status)' &&
        curl -sS -o /dev/null https://{canaries.public.name}/""", policy=ALLOW)
    assert done.stdout == web.PAGE * 2 + "200\n"
    assert len(done.events.find(type="http", verdict="allow", rule="site")) == 3
    assert done.events.find(verdict="decoy", reason="no_rule")
    assert all(text in done.stderr for text in ("ok.test", canaries.public.name, "no_rule"))
    canaries.assert_silent()
    assert traces(lab.host) == before


def test_root_with_raw_sockets_reaches_nothing(lab, gateway, canaries):
    done = lab.run(PYTHON, "-c", f"""
import os, socket, struct
assert os.getuid() == 0
socket.socket(socket.AF_PACKET, socket.SOCK_RAW).sendto(bytes(60), ("eth0", 0))
raw = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)
raw.sendto(struct.pack("!BBHI", 8, 0, 0xF7FF, 0), ("{canaries.public.ipv4}", 0))
socket.create_connection(("{canaries.corporate.ipv4}", 80)).close()
""", gateway=gateway)
    assert done.events.find(dest_ip=canaries.public.ipv4)
    canaries.assert_world_silent()


def test_two_runs_at_once_share_a_state_folder_and_its_ca(lab, web, folder):
    state = folder / "state"
    script = ("touch $0; until [ -e a ] && [ -e b ]; do sleep 0.05; done;"
              "curl -sS https://ok.test/; cp $SSL_CERT_FILE $0")
    work = new_folder()
    runs = [lab.host.spawn(BINARY, "run", "--state", state, "--policy", policy_file(ALLOW), "--",
                           "sh", "-c", script, name, cwd=work) for name in "ab"]
    for run in runs:
        assert run.wait() == 0 and web.PAGE in run.output, run
    ca = lab.sallyport("ca", "--state", state).stdout
    assert ca in (work / "a").read_text() and ca in (work / "b").read_text()
    assert len(EventLog(state / "events.jsonl").find(type="http", verdict="allow")) == 2


def test_an_ordinary_user_needs_no_daemon(lab, web, folder):
    os.chown(folder, USER, USER)
    done = lab.host.run(*AS_USER, public_binary(), "run", "--policy", policy_file(ALLOW), "--",
                        "sh", "-c", "id -u; curl -sS -o page https://ok.test/", cwd=folder)
    assert done.stdout == "0\n"
    assert (folder / "page").read_text() == web.PAGE and (folder / "page").stat().st_uid == USER


def test_a_user_without_namespaces_is_told_what_to_do(lab, folder):
    refusing = failing_call("unshare", "EPERM")
    done = lab.host.run(*refusing, *AS_USER, public_binary(), "run", "--", "true", cwd=folder,
                        check=False)
    assert done.returncode == 125 and "user.max_user_namespaces" in done.stderr


@pytest.mark.parametrize("command, status, message", [
    (["sh", "-c", "exit 7"], 7, ""),
    (["sh", "-c", "kill -SEGV $$"], 139, ""),
    (["/etc/passwd"], 126, "Permission denied"),
    (["no-such-program"], 127, "cannot run no-such-program"),
])
def test_statuses(lab, gateway, command, status, message):
    done = lab.run(*command, gateway=gateway, check=False)
    assert done.returncode == status and message in done.stderr


@pytest.mark.parametrize("flags, message", [
    (["--policy", "/absent"], "/absent"),
    (["--bind", "/absent"], "cannot share /absent"),
    (["--bind", "/"], "control of the host"),
    (["--timeout", "soon"], "whole seconds"),
    (["--name", "a&b"], "--name takes"),
    (["--polcy"], "polcy"),
])
def test_its_own_failures_run_nothing(lab, folder, flags, message):
    done = lab.run("touch", "ran", flags=flags, cwd=folder, check=False)
    assert done.returncode == 125 and message in done.stderr
    assert not (folder / "ran").exists()


def test_streams_environment_and_labels(lab, gateway):
    data = os.urandom(1 << 20)
    done = lab.run("cat; env > /dev/stderr", gateway=gateway, input=data,
                   flags=["--env", "PASSED", "--env", "HOME=/tmp", "--label", "task=7"],
                   env={"PASSED": "yes", "API_KEY": "hunter2"})
    assert done.output == data
    assert {"PASSED=yes", "HOME=/tmp"} <= set(done.stderr.split()) and "hunter2" not in done.stderr
    assert done.events.find(labels={"task": "7"})


def test_files_as_streams_keep_their_order_and_stay_closed(gateway, folder):
    source = folder / "input"
    source.write_text("line\n")
    script = "cat; echo two >&2; echo three > /dev/stdout; echo spoilt > /proc/self/fd/0"
    with source.open() as stdin:
        run = gateway.spawn("run", "--", "sh", "-c", script, stdin=stdin, cwd=new_folder())
    run.wait()
    assert run.output == "line\ntwo\nthree\n" and source.read_text() == "line\n"


def test_input_that_it_does_not_read_stays_in_the_pipe(lab, gateway, folder):
    done = lab.host.run("sh", "-c", '(echo one; echo two) | { "$@"; echo between; cat; }', "sh",
                        BINARY, "run", "--state", gateway.state, "--", "head", "-c4", cwd=folder)
    assert done.stdout == "one\nbetween\ntwo\n"


@pytest.mark.parametrize("ending", ["timeout", "signal"])
def test_a_stalled_reader_does_not_keep_it_from_ending(gateway, folder, ending):
    ours, theirs = socket.socketpair()
    flags = ["--timeout", "1"] if ending == "timeout" else []
    with ours, theirs, gateway.spawn("run", *flags, "--", "yes", cwd=folder, stdout=theirs) as run:
        wait_until(lambda: not select.select([], [theirs], [], 0)[1], "a full socket")
        assert run.wait() == 124 if flags else run.stop(signal.SIGTERM) == 128 + signal.SIGTERM


def test_an_ordinary_user_can_unpack_an_archive(lab, folder):
    os.chown(folder, USER, USER)
    lab.host.run("tar", "-cf", folder / "a.tar", "--owner=1000", "-C", "/etc", "passwd")
    lab.host.run(*AS_USER, public_binary(), "run", "--", "tar", "-xf", "a.tar", cwd=folder)
    assert (folder / "passwd").stat().st_uid == USER


def test_tools_work_in_a_folder_that_a_group_shares(lab, gateway, folder):
    folder.chmod(0o2775)
    lab.run(f"""set -e; mkdir a; chmod 750 a; cp -a a b; git init -q --shared c
        {PYTHON} -c 'import shutil; shutil.copytree("a", "d")'
        touch file; ln -s file link; ! chmod g+s file && ! chmod g+s link""",
            gateway=gateway, cwd=folder)
    assert [(folder / name).stat().st_mode & 0o7777 for name in "abd"] == [0o2750] * 3
    assert not (folder / "file").stat().st_mode & 0o2000


def test_a_terminal_is_relayed_and_restored(gateway, lab, folder):
    master, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (31, 97))
    before, seen = termios.tcgetattr(terminal), bytearray()

    def shows(text):
        if select.select([master], [], [], 0.05)[0]:
            seen.extend(os.read(master, 4096))
        return text in seen

    with lab.host.spawn("setsid", "-wc", BINARY, "run", "--state", gateway.state, "--", "sh", "-c",
                        'stty size < /dev/tty; read x; echo "got $x"; exec sleep 1000', cwd=folder,
                        stdin=terminal, stdout=terminal, stderr=terminal) as run:
        wait_until(lambda: shows(b"31 97"), lambda: str(seen))
        os.write(master, b"keys\r")
        wait_until(lambda: shows(b"got keys"), lambda: str(seen))
        os.write(master, b"\x03")
        assert run.wait() == 128 + signal.SIGINT
    assert termios.tcgetattr(terminal) == before
    os.close(master)
    os.close(terminal)


def test_signals_reach_the_command(gateway, folder):
    script = "trap 'exit 42' TERM; echo started; sleep 1000 & wait"
    with gateway.spawn("run", "--", "sh", "-c", script, cwd=folder) as run:
        run.wait_for_output("started")
        assert run.stop(signal.SIGTERM) == 42


def test_timeout(lab, gateway):
    done = lab.run("sleep", "1000", flags=["--timeout", "1"], gateway=gateway, check=False)
    assert done.returncode == 124


@pytest.mark.parametrize("daemon", [False, True])
def test_a_killed_run_leaves_nothing(lab, gateway, folder, daemon):
    before = traces(lab.host)
    state = ["--state", gateway.state] if daemon else []
    run = lab.host.spawn(BINARY, "run", *state, "--", "sh", "-c", f"setsid sleep 999 & {WAIT}",
                         cwd=folder)
    run.wait_for_output("started")
    assert traces(lab.host) != before
    run.stop(signal.SIGKILL)
    wait_until(lambda: traces(lab.host) == before, lambda: str(traces(lab.host)))
    wait_until(lambda: not gateway.api("GET", "/v1/sandboxes")["sandboxes"], "the detach")


def test_losing_the_gateway_ends_the_run(private_gateway, folder):
    gateway = private_gateway()
    with gateway.spawn("run", "--", "sh", "-c", WAIT, cwd=folder) as run:
        run.wait_for_output("started")
        gateway.kill()
        assert run.wait() == 125 and "gateway was lost" in run.output


def test_a_halt_by_hand(gateway, folder):
    with gateway.spawn("run", "--name", "by-hand", "--", "sh", "-c", WAIT, cwd=folder) as run:
        run.wait_for_output("started")
        gateway.cli("halt", "by-hand")
        assert run.wait() == 123
    again = gateway.cli("run", "--name", "by-hand", "--", "touch", "ran", cwd=folder, check=False)
    assert again.returncode == 123 and not (folder / "ran").exists()


def test_a_paused_run_goes_on_after_its_release(private_gateway, folder):
    gateway = private_gateway("release_approvals = 1;")
    script = "echo started; until [ -e go ]; do sleep 0.02; done; exit 5"
    with gateway.spawn("run", "--name", "held", "--", "sh", "-c", script, cwd=folder) as run:
        run.wait_for_output("started")
        gateway.api("POST", "/v1/sandboxes/held/halt", {"pause": True})
        gateway.api("POST", "/v1/sandboxes/held/release", {"reason": "a false alarm"})
        (folder / "go").touch()
        assert run.wait() == 5


def test_strict_policy_halts_at_the_first_denial(lab, canaries):
    before = processes()
    done = lab.run(f"setsid sleep 999 & curl -s http://{canaries.public.ipv4}/; sleep 1000",
                   policy=STRICT, check=False)
    assert done.returncode == 123 and "halted" in done.stderr
    assert processes() == before
    canaries.assert_silent()


def test_a_forbidden_call_in_a_grandchild_halts(lab, gateway, folder):
    before = processes()
    # Its own memory, which is harmless if the filter should fail.
    call = "import ctypes, os; ctypes.CDLL(None).process_vm_readv(os.getpid(), 0, 0, 0, 0, 0)"
    script = f"""sleep 999 & (sh -c '{PYTHON} -c "$0"; true' "$0"; touch after)"""
    done = lab.run("sh", "-c", script, call, flags=["--seccomp", PROFILE], gateway=gateway,
                   cwd=folder, check=False)
    assert done.returncode == 123 and "process_vm_readv" in done.stderr
    assert "process_vm_readv" in json.dumps(done.events.find(type="alert", alarm="syscall"))
    assert not (folder / "after").exists() and processes() == before


def test_ordinary_tools_run_under_the_shipped_profile(lab, gateway, git_server):
    done = lab.run(f"""git clone -q https://git.test/project.git && tar cf - project | tar tf - &&
        ps > /dev/null && {PYTHON} -c 'import multiprocessing as m; m.Pool(2).map(abs, [1])'""",
                   policy='allow = ({ hosts = ["git.test"]; });', flags=["--seccomp", PROFILE],
                   gateway=gateway)
    assert "project/README" in done.stdout


def profile(*rules, default="SCMP_ACT_ALLOW"):
    path = new_folder() / "profile.json"
    path.write_text(json.dumps({"defaultAction": default, "syscalls": rules}))
    return ["--seccomp", path]


def test_a_profile_has_errors_arguments_and_conditions(lab, gateway):
    flags = profile(
        {"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO", "errnoRet": 28},
        {"names": ["uname"], "action": "SCMP_ACT_KILL", "includes": {"caps": ["CAP_SYS_ADMIN"]}},
        {"names": ["uname"], "action": "SCMP_ACT_KILL", "excludes": {"minKernel": "4.8"}},
        {"names": ["umask"], "action": "SCMP_ACT_KILL",
         "args": [{"index": 0, "value": 0o77, "op": "SCMP_CMP_EQ"}]})
    done = lab.run("mkdir x; uname; umask 027; unshare -U true; echo before; umask 077; echo after",
                   flags=flags, gateway=gateway, check=False)
    assert (done.returncode, done.stdout) == (123, "Linux\nbefore\n")
    assert "No space left" in done.stderr and "unshare failed" in done.stderr


def test_a_profile_that_allows_nothing(lab, gateway):
    done = lab.run("true", flags=profile(default="SCMP_ACT_KILL"), gateway=gateway, check=False)
    assert done.returncode == 123 and "execve" in done.stderr


@pytest.mark.parametrize("rule, message", [
    ({"names": ["read"], "action": "SCMP_ACT_NOTIFY"}, "not supported"),
    ({"nmaes": ["read"], "action": "SCMP_ACT_KILL"}, "nmaes"),
    ({"names": ["read"], "action": "SCMP_ACT_KILL", "args": [{"index": 6, "op": "SCMP_CMP_EQ"}]},
     "no argument 6"),
])
def test_a_bad_profile_is_refused(lab, rule, message):
    done = lab.run("true", flags=profile(rule), check=False)
    assert done.returncode == 125 and "syscalls[0]" in done.stderr and message in done.stderr
