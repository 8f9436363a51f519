# SPDX-License-Identifier: BSD-3-Clause
"""`exec` into a sandbox that `run` holds open."""

import os
import pty
import select
import signal

import pytest

from lab import BINARY, REPOSITORY, new_folder, policy_file, wait_until, witness
from running import ALLOW, AS_USER, PYTHON, USER, Held, failing_call, processes, public_binary

ISOLATION = ("readlink /proc/self/ns/*[^n] | grep -v cgroup; cat /proc/self/cgroup; id; pwd; "
             "grep -E 'Cap|Seccomp|NoNewPrivs|SigBlk' /proc/self/status; ls /proc/self/fd; env")
SERVER = """
import socket
server = socket.create_server("/tmp/socket", family=socket.AF_UNIX)
open("/tmp/listening", "w")
server.accept()[0].sendall(b"hello")
"""
CLIENT = """
import socket
client = socket.socket(socket.AF_UNIX)
client.connect("/tmp/socket")
print(client.recv(5).decode())
"""


@pytest.fixture(scope="module")
def lenient(lab):
    return lab.gateway("release_approvals = 1;")


@pytest.fixture
def held(lab, gateway):
    with Held(lab, gateway.state, "--policy", policy_file(ALLOW), "--env", "A=first") as sandbox:
        yield sandbox


def is_running(words):
    return f"{words} " in processes().values()


def test_a_command_is_confined_as_the_first_is(lab, gateway, folder):
    with Held(lab, gateway.state, first=f"({ISOLATION}) > first", cwd=folder) as sandbox:
        assert sandbox.exec("sh", "-c", f"({ISOLATION}) | cat").stdout == (
            folder / "first").read_text()


def test_it_has_the_sandboxs_trust_and_policy(held, gateway, web, canaries):
    assert held.exec("curl", "-sS", "https://ok.test/").stdout == web.PAGE
    held.exec("curl", "-sS", f"https://{canaries.public.name}/")
    gateway.events.wait(sandbox=held.name, verdict="decoy", reason="no_rule")
    canaries.assert_silent()


def test_streams_status_and_options(held):
    done = held.exec("sh", "-c", "cat; echo $A $B $PWD >&2; exit 7", input=b"\xff" * 500000,
                     flags=["--env", "B=second", "--workdir", "/usr"], check=False)
    assert (done.returncode, done.output, done.stderr) == (7, b"\xff" * 500000,
                                                           "first second /usr\n")
    for flags, command, status, message in [
        ([], "absent", 127, "cannot run absent"),
        (["--workdir", "/absent"], "true", 125, "cannot enter /absent"),
        (["--timeout", "0"], "true", 125, "--timeout takes"),
    ]:
        done = held.exec(command, flags=flags, check=False)
        assert done.returncode == status and message in done.stderr


def test_a_terminal_is_relayed(held):
    def shows(text):
        if select.select([master], [], [], 0)[0]:
            seen.extend(os.read(master, 100))
        return text in seen

    (master, terminal), seen = pty.openpty(), bytearray()
    with held.spawn("sh", "-c", "tty; read line; echo got $line", prefix=["setsid", "-wc"],
                    stdin=terminal, stdout=terminal, stderr=terminal) as shell:
        wait_until(lambda: shows(b"/dev/pts/"), lambda: str(seen))
        os.write(master, b"word\n")
        assert shell.wait() == 0
        wait_until(lambda: shows(b"got word"), lambda: str(seen))
    os.close(master)
    os.close(terminal)


@pytest.mark.parametrize("prefix", [[], failing_call("landlock_create_ruleset", "ENOSYS")],
                         ids=["this kernel", "no landlock"])
def test_a_server_outlives_the_command_that_started_it(lab, gateway, prefix):
    with Held(lab, gateway.state, prefix=prefix) as sandbox:
        assert sandbox.exec("sh", "-c", f'{PYTHON} -c "$0" & echo left', SERVER).stdout == "left\n"
        wait_until(lambda: "listening" in sandbox.exec("ls", "/tmp").stdout)
        assert "python3" in sandbox.exec("cat /proc/[0-9]*/comm").stdout
        assert sandbox.exec(PYTHON, "-c", CLIENT).stdout == "hello\n"


def test_a_command_ends_with_its_time_or_its_caller(held):
    done = held.exec("sleep 701 & sleep 702", flags=["--timeout", "1"], check=False)
    assert done.returncode == 124
    wait_until(lambda: not is_running("sleep 701"))
    for how, status in (signal.SIGTERM, 128 + signal.SIGTERM), (signal.SIGKILL, -signal.SIGKILL):
        with held.spawn("sleep", "703") as caller:
            wait_until(lambda: is_running("sleep 703"))
            assert caller.stop(how) == status
            wait_until(lambda: not is_running("sleep 703"))


def test_a_command_cannot_starve_or_take_the_first_process(held):
    limits = held.exec("for id in 1 2; do prlimit --pid $id --nofile=1 || echo kept; done")
    assert limits.stdout == "kept\nkept\n"
    held.exec("echo '#!/proc/self/exe' > script; chmod +x script")
    assert held.exec("./script", check=False).returncode == 126


def test_pause_and_kill_cover_it(lab, lenient, folder):
    def ticks():
        return (folder / "ticks").stat().st_size if (folder / "ticks").exists() else 0

    with Held(lab, lenient.state, cwd=folder) as sandbox, sandbox.spawn(
            "sh", "-c", "for n in $(seq 6000); do echo >> ticks; sleep 0.01; done") as ticker:
        wait_until(ticks)
        lenient.cli("halt", sandbox.name, "--pause")
        before = ticks()
        late = sandbox.exec("touch", "late", flags=["--timeout", "1"], check=False)
        assert late.returncode == 124
        assert ticks() == before
        lenient.cli("release", sandbox.name, "--reason", "go on")
        wait_until(lambda: ticks() > before)
        assert "late" not in sandbox.exec("ls").stdout
        lenient.cli("halt", sandbox.name, "--kill")
        assert ticker.wait() == sandbox.run.wait() == 123
        assert "was halted" in ticker.output


def test_a_forbidden_call_halts_the_sandbox(lab, gateway):
    with Held(lab, gateway.state, "--seccomp", REPOSITORY / "conf/seccomp.json") as sandbox:
        done = sandbox.exec(PYTHON, "-c", "import ctypes; ctypes.CDLL(None).ptrace(0, 0, 0, 0)",
                            check=False)
        assert done.returncode == sandbox.run.wait() == 123
        assert "syscall ptrace" in sandbox.run.output


def test_only_its_owner_reaches_a_run_with_its_own_gateway(lab):
    home, program = new_folder(), public_binary()
    os.chown(home, USER, USER)
    options = {"prefix": AS_USER, "program": program, "cwd": new_folder()}
    with Held(lab, home / "state", **options) as sandbox:
        assert sandbox.exec("id", "-u", prefix=AS_USER).stdout == "0\n"
        other = ["setpriv", f"--reuid={USER + 1}"]
        assert "of yours" in sandbox.exec("true", prefix=other, check=False).stderr
        with Held(lab, home / "state", name=sandbox.name, **options):
            assert "2 runs are named" in sandbox.exec("true", prefix=AS_USER, check=False).stderr


@pytest.mark.parametrize("runtime", [f"/run/user/{USER}", "/run/unusual"])
def test_a_run_is_found_from_another_environment(lab, runtime):
    os.makedirs(runtime, exist_ok=True)
    home = new_folder()
    for folder in home, runtime:
        os.chown(folder, USER, USER)
    with Held(lab, home / "state", prefix=[*AS_USER, "env", f"XDG_RUNTIME_DIR={runtime}"],
              program=public_binary(), cwd=new_folder()) as sandbox:
        for other in "", runtime, home:
            sandbox.exec("true", prefix=[*AS_USER, "env", f"XDG_RUNTIME_DIR={other}"])


def test_usage(lab):
    for arguments in [], ["name"], ["--", "true"], ["absent", "--", "true"]:
        assert lab.host.run(BINARY, "exec", *arguments, check=False).returncode == 125


def test_the_number_of_commands_is_limited(held):
    limit = witness.limit("RUN_EXECS")
    for count in range(1, limit + 2):
        done = held.exec("sleep 600 &", check=False)
        witness.enforced("RUN_EXECS", count, done.returncode == 125)
    assert f"has {limit} commands" in done.stderr
