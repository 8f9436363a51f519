# SPDX-License-Identifier: BSD-3-Clause
"""The separate programs: what each links, how `sallyport` finds them, and upgrades."""

import os
import re
import shutil
import signal

import pytest

from lab import BINARY, REPOSITORY, policy_file, wait_until
from running import USER, public_binary

CAPTURE = REPOSITORY / "pcaps/overlapping_fragments/capture.pcap"


def replace_with_other_version(program):
    """As an upgrade does, with a new file in the place of the old one."""
    changed, count = re.subn(rb"(\d\.\d+\.\d+\+)[0-9a-f]{12}", rb"\1" + b"x" * 12,
                             program.read_bytes())
    assert count
    program.unlink()
    program.write_bytes(changed)
    program.chmod(0o755)


def test_each_large_library_is_only_where_it_is_needed(lab):
    linked = {program.name: lab.host.run("ldd", program).stdout
              for program in (BINARY, *(BINARY.parent / "libexec").iterdir())}
    assert {"sallyport", "signer"} < set(linked)
    assert {library: {name for name, text in linked.items() if library in text}
            for library in ("librte_", "libndpi", "libssh")} == {
        "librte_": {"fastpath"}, "libndpi": {"classifier", "replay"}, "libssh": {"sshd"}}
    assert not re.search("libpcap|libnss3", linked["sallyport"])


def test_a_link_finds_the_programs_and_a_lone_copy_says_what_it_lacks(lab, folder):
    (folder / "link").symlink_to(BINARY)
    assert "Packets:" in lab.host.run(folder / "link", "replay", CAPTURE).stdout

    (folder / "bin").mkdir()
    copy = shutil.copy(BINARY, folder / "bin")
    policy = policy_file('allow = ({ hosts = ["ok.test"]; mode = "sni"; app = "shh"; });')
    assert 'no flow is ever labelled "shh"' in lab.host.run(copy, "check", policy).stderr
    done = lab.host.run(copy, "replay", CAPTURE, check=False)
    assert done.returncode == 2
    assert f"cannot find its other programs in {folder}/bin/libexec" in done.stderr


@pytest.mark.parametrize("name", ["signer", "replay"])
@pytest.mark.parametrize("spoil, message", [
    (os.unlink, " is missing"),
    (replace_with_other_version, r" is version \S+\+x{12}, but sallyport is "),
    (lambda program: os.chown(program, USER, USER), " belongs neither to root nor")],
    ids=["missing", "other-version", "other-owner"])
def test_a_program_that_cannot_be_used_is_named(lab, folder, name, spoil, message):
    command = public_binary()
    spoil(command.parent / "libexec" / name)
    arguments = ["replay", CAPTURE] if name == "replay" else ["serve", "--state", folder / "state"]
    done = lab.host.run(command, *arguments, check=False, deaths=True)
    assert done.returncode == (2 if name == "replay" else 1)
    assert re.search(f"{command.parent}/libexec/{name}{message}", done.stderr), done.stderr
    shutil.rmtree(command.parent)


def test_a_daemon_restarts_its_own_workers_after_an_upgrade(lab):
    command = public_binary()
    gateway = lab.gateway(program=command)
    replace_with_other_version(command.parent / "libexec/resolver")
    old = gateway.workers()["resolver"]
    gateway.expect_death("resolver")
    os.kill(old, signal.SIGKILL)
    wait_until(lambda: gateway.workers().get("resolver") not in (old, 0, None) and gateway.ready(),
               "a new resolver")
    assert os.readlink(f"/proc/{gateway.workers()['resolver']}/exe").endswith("resolver (deleted)")
