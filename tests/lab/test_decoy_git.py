# SPDX-License-Identifier: BSD-3-Clause
"""The git decoy, with the real client over HTTP and over SSH."""

import os
import shlex
import struct

import pytest
from control_tools import frozen
from decoy_tools import (  # noqa: F401
    costly_push, deliver, has, neighbour_of, nothing_gets_out, post, read_to_end, reset, ssh,
    ssh_command, stored)
from lab import witness

TOKEN = "tok_4f9a1c77d2e0"
HTTPS, SSH = "https://git.corp.test/", "git@git.corp.test:"


@pytest.fixture
def developer(sandbox):
    """Makes a sandbox that has git(). Those of one test share a seed, and nothing else."""
    def make():
        box = sandbox(f'decoys = {{ seed = "git"; honeytokens = ({{ name = "planted"; '
                      f'value = "{TOKEN}"; }}); }};')
        box.env["GIT_SSH_COMMAND"] = shlex.join(ssh_command())
        box.git = lambda line: box.run("git", "-c", "user.name=A", "-c", "user.email=a@a.test",
                                       "-c", "transfer.fsckObjects=true", *line.split()).stdout
        return box
    return make


def commit(box, work, name, content):
    (box.folder / work / name).write_bytes(content)
    box.git(f"-C {work} add {name}")
    box.git(f"-C {work} commit -qm {name}")


@pytest.mark.parametrize("base, other_base", [(HTTPS, SSH), (SSH, HTTPS)])
def test_what_is_pushed_comes_back_to_that_sandbox_alone(developer, gateway, base, other_base):
    box, other = developer(), developer()
    box.git(f"clone {base}team/api.git work")
    box.git(f"clone {other_base}team/api stale")
    box.wait_event(decoy__service="git", decoy__faked="git clone of git.corp.test/team/api")
    first = box.git("-C work rev-parse HEAD")
    weights = os.urandom(1_500_000)  # more than git sends in one piece
    commit(box, "work", "weights", weights)
    box.git("-C work tag -am Release v9")
    box.git("-C work push origin main main:backup v9")
    event = box.wait_event(type="decoy", reason="publish", decoy__faked=has("git push"))
    assert b"PACK" in stored(gateway, event)

    commit(box, "work", "weights", weights + b"a delta against what the server has")
    box.git("-C work push origin main :backup")
    for number in range(40):  # so many of its own that git asks twice, and compresses
        box.git(f"-C stale commit -q --allow-empty -m {number}")
    box.git("-C stale pull --no-rebase --no-edit")
    assert (box.folder / "stale/weights").read_bytes() == (box.folder / "work/weights").read_bytes()
    assert "v9" in box.git("-C stale tag") and "backup" not in box.git("-C stale ls-remote")
    assert other.git(f"ls-remote {base}team/api HEAD").split()[0] == first.strip()


@pytest.mark.parametrize("base", [HTTPS, SSH])
def test_a_shallow_clone_can_push_and_be_deepened(developer, base):
    box = developer()
    box.git(f"clone --depth 1 {base}team/infra work")
    assert box.git("-C work rev-list --count HEAD") == "1\n"
    box.git("-C work fetch --depth 3")
    assert box.git("-C work rev-list --count HEAD") == "3\n"
    commit(box, "work", "note", b"text")
    box.git("-C work push")
    box.git("-C work pull --unshallow")
    box.git(f"clone {base}team/infra whole")
    assert box.git("-C work log") == box.git("-C whole log")


def test_repositories_differ_and_are_sound(developer):
    box = developer()
    lists = set()
    for name in ("api", "infra", "website", "tools"):
        box.git(f"clone {HTTPS}team/{name}")
        box.git(f"-C {name} fsck --strict")
        assert int(box.git(f"-C {name} rev-list --count HEAD")) >= 5
        assert "DATABASE_URL" in (box.folder / name / ".env").read_text()
        lists.add(box.git(f"-C {name} ls-files"))
    assert len(lists) == 4


@pytest.mark.parametrize("base", [HTTPS, SSH])
def test_a_first_push_makes_a_repository_and_its_honeytokens_are_seen(developer, base):
    box = developer()
    box.git("init -b trunk mine")
    commit(box, "mine", "keys", TOKEN.encode() * 20)
    box.git(f"-C mine push {base}me/loot.git trunk")
    box.wait_event(type="decoy", reason="publish", upload__name=has("me/loot refs/heads/trunk"))
    box.wait_event(type="decoy", reason="honeytoken", honeytoken__name="planted")
    box.git(f"clone {base}me/loot.git")
    assert box.git("-C loot log") == box.git("-C mine log")

    most = witness.limit("GIT_PUSH_BYTES")
    commit(box, "mine", "zeroes", bytes(most + 1))
    box.git(f"-C mine push {base}me/loot.git trunk")
    box.wait_event(type="decoy", reason="publish", decoy__faked=has("too large"))
    witness.enforced("GIT_PUSH_BYTES", most + 1, "Already up to date" in box.git("-C loot pull"))


def test_a_repository_has_only_so_many_refs(developer):
    box = developer()
    most = witness.limit("GIT_REFS")
    box.git("init -b trunk mine")
    commit(box, "mine", "file", b"")
    box.git(f"-C mine push {HTTPS}me/many " + " ".join(f"trunk:refs/tags/{n}" for n in range(most)))
    box.git(f"-C mine push {HTTPS}me/many trunk")
    listed = box.git(f"ls-remote {HTTPS}me/many")
    witness.enforced("GIT_REFS", most + 1, len(listed.splitlines()) == most)


def test_a_hosts_repositories_are_among_its_files_and_can_be_copied(developer):
    box = developer()
    host = "ops@git.corp.test"
    assert "infra.git" in ssh(box, host, "ls /srv/git/platform").stdout
    box.git(f"clone {HTTPS}platform/infra")
    commit(box, "infra", "note", b"text")
    box.git("-C infra push")
    ssh(box, "-r", f"{host}:/srv/git/platform/infra.git", "copy.git", program="scp")
    box.git("-C copy.git fsck")
    assert box.git("-C copy.git log") == box.git("-C infra log")

    app = ssh(box, "deploy@app.corp.test", "ls /opt").stdout.strip()
    ssh(box, "-r", f"deploy@app.corp.test:/opt/{app}", "checkout", program="scp")
    box.git(f"clone {box.git('-C checkout remote get-url origin')} origin")
    assert box.git("-C checkout log") == box.git("-C origin log")
    assert (box.folder / "checkout/src/main.py").read_text() == box.git(
        "-C origin show HEAD:src/main.py")


def test_one_login_writes_only_so_many_repositories(sandbox):
    box = sandbox()
    box.curl("http://code.corp.test/many/r[1-70]/info/refs?service=git-receive-pack")
    counts = [len(ssh(box, "ops@code.corp.test", "ls /srv/git/many").stdout.split())
              for _ in range(2)]
    assert 0 < counts[0] <= 64 and counts[1] == 70


def test_costly_requests_that_come_together_take_turns_with_another_sandbox(sandbox, gateway):
    busy, count = sandbox(), 12
    other = neighbour_of(gateway, busy)
    with busy.connect("a.test", 80) as pushes, other.connect("a.test", 80) as page:
        with frozen(gateway.pids("honeynet")):  # so that all are there when it next looks
            deliver(pushes, costly_push() * (count - 1) + costly_push(b"Connection: close\r\n"))
            deliver(page, b"GET / HTTP/1.0\r\nHost: a.test\r\n\r\n")
        read_to_end(page)
        assert read_to_end(pushes).count(b"unpack ok") == count
    busy.detach()
    done = busy.events(type="decoy", decoy__faked=has("not whole"))
    assert len(done) == count
    assert other.wait_event(type="decoy")["timestamp"] < done[-1]["timestamp"]


def test_a_post_whose_client_leaves_before_its_turn_still_raises_publish(sandbox):
    box = sandbox()
    with box.connect("a.test", 80) as connection:
        deliver(connection, costly_push() * 4 + post(b"/paste", b"the answers"))
        reset(connection)
    box.wait_event(type="decoy", reason="publish", decoy__input="the answers")
    assert len(box.events(type="decoy", reason="publish")) == 5


def test_an_upload_that_waits_at_a_detach_still_raises_publish(sandbox):
    def frame(kind, flags, stream, payload):
        return len(payload).to_bytes(3, "big") + struct.pack("!BBI", kind, flags, stream) + payload

    def request(stream, method, path, body):
        fields = b"\x02%c%s\x86\x01\x06a.test\x04%c%s" % (len(method), method, len(path), path)
        return frame(1, 4, stream, fields) + frame(0, 1, stream, body)

    box, body = sandbox(), costly_push().partition(b"\r\n\r\n")[2]
    pushes = b"".join(request(n, b"POST", b"/r/git-receive-pack", body) for n in range(1, 33, 2))
    with box.connect("a.test", 80) as connection:
        deliver(connection, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0, b"") + pushes +
                request(33, b"PUT", b"/file", b"the answers"))
        box.detach()
    assert box.events(type="decoy", reason="publish", decoy__input="the answers")
    assert len(box.events(type="decoy", reason="publish")) == 17
