# SPDX-License-Identifier: BSD-3-Clause
"""The git decoy, with the real client over HTTP and over SSH."""

import os
import shlex

import pytest
from decoy_tools import has, nothing_gets_out, ssh, ssh_command, stored  # noqa: F401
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
