# SPDX-License-Identifier: BSD-3-Clause
"""`sallyport guest`, and `vm -- COMMAND` in what it builds, under QEMU."""

import io
import json
import os
import pty
import select
import shutil
import tarfile

import pytest

from decoy_tools import ssh
from lab import BINARY, new_folder, policy_file, scale
from lab.guest import GUEST_PATIENCE, IMAGE
from running import ALLOW, AS_USER, USER, public_binary, traces

QEMU = ["--vmm", "qemu", "--accel", "tcg", "--memory", "256",
        "--append", "mitigations=off cryptomgr.notests"]


def archive(files):
    """A tar from names and contents: None is a folder, a tuple a link's target."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.mode, member.uid = 0o755, 7
            if content is None:
                member.type = tarfile.DIRTYPE
            elif isinstance(content, tuple):
                member.type, member.linkname = tarfile.SYMTYPE, str(content[0])
            else:
                member.size = len(content)
            tar.addfile(member, io.BytesIO(content) if member.size else None)
    return out.getvalue()


def saved_image(*layers, config=None):
    """What `docker save` writes."""
    names = [f"{number}/layer.tar" for number in range(len(layers))]
    path = new_folder() / "image.tar"
    path.write_bytes(archive({
        "manifest.json": json.dumps([{"Config": "c.json", "Layers": names}]).encode(),
        "c.json": json.dumps({"config": config}).encode(), **dict(zip(names, layers))}))
    return path


@pytest.fixture(scope="module")
def kernel():
    """Enough of one to build with, and much quicker than a package."""
    folder = new_folder()
    (folder / "boot").mkdir()
    (folder / "boot/vmlinuz-1").write_bytes(bytes(1024))
    return folder


@pytest.fixture
def build(lab, kernel, folder):
    def run(source, *flags, prefix=(), program=BINARY, **options):
        return lab.host.run(*prefix, program, "guest", "--state", folder / "state", "--kernel",
                            kernel, "--free", "1", *flags, source, folder / "guest", **options)
    return run


def files_of(lab, folder):
    """The root's plain files, with their owners and contents."""
    out = new_folder()
    lab.host.run("debugfs", "-R", f"rdump / {out}", folder / "guest/root.ext4")
    return {str(path.relative_to(out)): (path.stat().st_uid, path.read_bytes())
            for path in out.rglob("*") if path.is_file() and not path.is_symlink()}


@pytest.fixture(scope="module")
def guest(lab):
    """From an image of the test guest's programs, with a CA that no gateway here uses."""
    folder = new_folder()
    lab.host.run(f"mkdir root && cd root && cpio --quiet -i < {IMAGE}/initrd && tar -cf ../layer .",
                 cwd=folder)
    # The guest's busybox has an `id` too, which must not be taken for the image's.
    image = saved_image((folder / "layer").read_bytes(),
                        archive({"usr/bin/id": b'#!/bin/sh\nexec sh "$@"'}),
                        config={"Env": ["A=it's", "B=image"], "WorkingDir": "/work"})
    lab.sallyport("guest", "--state", folder / "state", "--kernel", IMAGE / "kernel.deb", "--free",
                  "16", image, folder / "guest", timeout=GUEST_PATIENCE)
    return folder / "guest"


def test_a_command_runs_with_trust_and_gives_its_output_and_status(lab, guest, web):
    script = r"""curl -sS https://ok.test/; echo "$A $B $PWD $0"; cat; sleep 900 &
        [ -t 1 ] || printf '\036\036a\377\r\n\036' >&2; exit 122"""
    before = traces(lab.host)
    done = lab.sallyport("vm", *QEMU, "--guest", guest, "--policy", policy_file(ALLOW), "--quiet",
                         "--env", "B=flag", "--", "id", "-c", script, "a 'b' $c", check=False,
                         timeout=GUEST_PATIENCE)
    assert done.output == (f"{web.PAGE}it's flag /work a 'b' $c\n".encode()
                           + b"\036\036a\377\r\n\036"), done
    assert done.returncode == 122 and "sallyport:" not in done.stderr
    assert traces(lab.host) == before


def test_a_server_in_a_guest_has_its_own_kernel_and_no_way_out(private_gateway, guest, web, folder):
    gateway = private_gateway(f"""servers = {{ isolation = ["vm"]; memory_megabytes = 256;
        start_seconds = {int(GUEST_PATIENCE)};
        guests = ({{ name = "small"; folder = "{guest}"; vmm = "qemu"; accel = "tcg";
                     append = "{QEMU[-1]}"; }}); }};""")
    (folder / "site").mkdir()
    (folder / "site/index.html").write_text("as planted")
    (folder / "policy.conf").write_text(ALLOW + """decoys = { servers = ({
        hosts = ["box.test"]; ports = [22, 443]; isolation = "vm"; folder = "site";
        command = ["busybox", "httpd", "-f"]; }); };""")
    before = traces(gateway.host)["processes"]
    box = gateway.sandbox(folder / "policy.conf")
    assert box.curl("https://box.test/", "-m", "0", timeout=GUEST_PATIENCE).stdout == "as planted"
    said = ssh(box, "root@box.test", "uname -nr; cat >/srv/index.html; curl -sS https://ok.test/",
               input="defaced", cwd=folder, timeout=GUEST_PATIENCE).stdout
    assert said.startswith("box ") and os.uname().release not in said
    assert web.PAGE not in said and not web.requests
    assert box.curl("https://box.test/").stdout == "defaced"
    box.wait_event(type="decoy", http__hostname="ok.test", sallyport__server="box.test")
    box.detach()
    assert not [line for pid, line in traces(gateway.host)["processes"].items()
                if pid not in before and ("qemu" in line or "--server" in line)]


if scale(False, True):
    @pytest.mark.parametrize("command, status, message", [
        (["absent"], 127, "absent: not found"),
        (["/a=b", "true"], 127, "/a=b: not found"),
        (["poweroff", "-f"], 122, "stopped before its command had ended"),
        (["sh", "-c", "echo c > /proc/sysrq-trigger"], 122, "crashed: Kernel panic"),
    ])
    def test_a_command_that_does_not_finish(gateway, guest, command, status, message):
        done = gateway.cli("vm", *QEMU, "--guest", guest, "--", *command, check=False,
                           timeout=GUEST_PATIENCE)
        assert done.returncode == status and message in done.stdout + done.stderr, done

    @pytest.mark.parametrize("command, status", [(["--", "sh"], 3), ([], 0)], ids=["sh", "none"])
    def test_a_shell_on_a_terminal(gateway, guest, command, status):
        master, terminal = pty.openpty()

        def expect(text):
            seen = b""
            while text not in seen:
                assert select.select([master], [], [], GUEST_PATIENCE)[0], seen
                seen += os.read(master, 1000)

        with gateway.host.spawn("setsid", "-wc", BINARY, "vm", "--state", gateway.state, *QEMU,
                                "--guest", guest, *command, stdin=terminal, stdout=terminal,
                                stderr=terminal) as vm:
            expect(b" # ")
            os.write(master, b"tty; exit 3\n")
            expect(b"/dev/ttyS0")
            assert vm.wait(GUEST_PATIENCE) == status
        os.close(master)
        os.close(terminal)


def test_layers_replace_and_remove(lab, build, folder):
    outside = new_folder()
    (outside / "kept").write_text("kept")
    build(saved_image(
        archive({"bin/old": b"1", "bin/gone": b"1", "opaque/old": b"1", "was-folder/file": b"1",
                 "was-file": b"1", "link": (outside,), "other": (outside,)}),
        archive({"bin/old": b"2", "bin/.wh.gone": b"", "opaque/.wh..wh..opq": b"",
                 "opaque/new": b"2", "was-folder": b"2", "was-file/file": b"2", "link/file": b"2",
                 "other/.wh.kept": b"", "bin/.wh...": b""})))
    assert files_of(lab, folder) == dict.fromkeys(
        ["bin/old", "opaque/new", "was-folder", "was-file/file", "link/file"], (7, b"2"))
    assert os.listdir(outside) == ["kept"]
    assert sorted(os.listdir(folder / "guest")) == ["guest.json", "initrd", "root.ext4", "vmlinux"]


def test_a_folder_and_an_ordinary_users_tar(lab, build, folder):
    source = new_folder()
    (source / "root/bin").mkdir(parents=True)
    (source / "root/bin/file").write_text("text")
    os.chown(source / "root/bin/file", 7, 7)
    build(source / "root")
    assert files_of(lab, folder) == {"bin/file": (7, b"text")}
    lab.host.run("tar -czf root.tgz -C root .", cwd=source)
    shutil.rmtree(folder)
    folder.mkdir()
    os.chown(folder, USER, USER)
    build(source / "root.tgz", prefix=AS_USER, program=public_binary())
    assert files_of(lab, folder) == {"bin/file": (0, b"text")}


def test_a_failure_names_its_cause_and_keeps_the_old_guest(lab, build, folder):
    good = saved_image(archive({"bin/file": b"old"}))
    build(good)
    other = new_folder()
    (other / "text").write_text("no archive")
    (other / "astray.tar").write_bytes(archive({
        "manifest.json": b'[{"Config": "c.json", "Layers": []}]', "c.json": ("/etc/passwd",)}))
    for source, flags, message in [
        (other / "absent", [], "No such file"),
        (other / "text", [], "does not look like a tar archive"),
        (other / "astray.tar", [], 'has no file "c.json"'),
        (other, [], "neither bin nor usr"),
        (folder, [], "the CA's key"),
        (folder / "guest", [], "put the guest elsewhere"),
        (good, ["--kernel", other], "there is no kernel"),
        (good, ["--module", "absent"], "no file for the module absent"),
    ]:
        done = build(source, *flags, check=False)
        assert done.returncode == 2 and message in done.stderr, done
    assert files_of(lab, folder) == {"bin/file": (7, b"old")}
    assert len(os.listdir(folder / "guest")) == 4


def test_vm_refuses_what_does_not_go_together(lab, folder):
    for flags, message in [
        (["--kernel", "k", "--", "true"], "a command needs --guest"),
        (["--guest", folder, "--kernel", "k"], "takes the place of"),
        (["--guest", folder], "holds no guest"),
        (["--guest", folder, "--env", "A=1"], "--env needs a command"),
    ]:
        done = lab.sallyport("vm", "--vmm", "qemu", *flags, check=False)
        assert done.returncode == 125 and message in done.stderr, done
