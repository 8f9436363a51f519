# SPDX-License-Identifier: BSD-3-Clause
"""Root file systems for `docker import`, and images, made from this machine's own programs."""

import hashlib
import io
import json
import os
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path

from .isolation import new_folder
from .process import execute
from .settings import REPOSITORY

CACHE = REPOSITORY / "build/images"
BUSYBOX = Path("/bin/busybox")
TEXTS = {
    "etc/passwd": "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/sh\n",
    "etc/group": "root:x:0:\nnogroup:x:65534:\n",
    "etc/nsswitch.conf": "hosts: files dns\n",
}
FOLDERS = ("usr/bin", "usr/sbin", "usr/lib", "usr/lib64", "usr/local/bin", "etc/ssl/certs", "root",
           "home", "opt", "run", "var", "tmp")
UNWANTED = re.compile(r"/(EXTERNALLY-MANAGED|config-3[^/]*|test|idlelib|tkinter|lib2to3)(/|$)")


def _python_files() -> Iterator[Path]:
    """bash, GNU's utilities, curl, python3 and pip, with their libraries."""
    listed = execute(["dpkg", "-L", "bash", "coreutils", "tar", "curl"]).stdout.splitlines()
    python = Path("/usr/bin/python3")
    library = Path("/usr/lib", python.resolve().name)
    programs = [python, *(Path(line) for line in listed if "/bin/" in line)]
    loaded = execute(["ldd", *map(str, [*programs, *library.glob("lib-dynload/*.so")])],
                     check=False).stdout
    yield from programs
    yield from map(Path, re.findall(r"(/\S+) \(0x", loaded))
    yield from (Path("/usr/bin/pip"), Path("/usr/bin/pip3"))
    for tree in (library, *Path("/usr/lib/python3/dist-packages").glob("pip*")):
        yield from (path for path in tree.rglob("*") if not UNWANTED.search(str(path)))


def _write(archive: tarfile.TarFile, files: list[Path]) -> None:
    names = set()

    def add(name: str, kind: bytes, mode: int = 0o755, data: bytes = b"", to: str = "") -> None:
        if name not in names:
            names.add(name)
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode, entry.size, entry.linkname = kind, mode, len(data), to
            archive.addfile(entry, io.BytesIO(data))

    for folder in FOLDERS:
        add(folder, tarfile.DIRTYPE, 0o1777 if folder == "tmp" else 0o755)
    for folder in ("bin", "sbin", "lib", "lib64"):
        add(folder, tarfile.SYMTYPE, to=f"usr/{folder}")
    for name, text in TEXTS.items():
        add(name, tarfile.REGTYPE, 0o644, text.encode())
    for path in files:
        name = str(path.parent.resolve() / path.name).lstrip("/")
        if path.is_file() and name not in names:
            names.add(name)
            archive.add(path, name)
    if "usr/bin/python3" in names:
        add("usr/bin/python", tarfile.SYMTYPE, to="python3")
        add("usr/bin/sh", tarfile.SYMTYPE, to="bash")
    for applet in execute([str(BUSYBOX), "--list"]).stdout.split():
        add(f"usr/bin/{applet}", tarfile.SYMTYPE, to="busybox")


def root_archive(name: str) -> Path:
    """The tar file of `busybox` or `python`, which is kept until this module changes."""
    assert name in ("busybox", "python"), f"there is no image {name}"
    path = CACHE / f"{name}-{hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]}.tar"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.urandom(4).hex()}")  # another lab may be at it too
        with tarfile.open(draft, "w", dereference=True) as archive:
            _write(archive, [BUSYBOX, *(_python_files() if name == "python" else ())])
        draft.rename(path)
    return path


def image_archive(name: str) -> Path:
    """The same as the image localhost/NAME:lab, for `ctr images import`. It sleeps."""
    layer, folder = root_archive(name), new_folder("image")
    with layer.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    (folder / "config.json").write_text(json.dumps({
        "architecture": execute(["dpkg", "--print-architecture"]).stdout.strip(), "os": "linux",
        "config": {"Cmd": ["sleep", "3600"], "Env": ["PATH=/usr/local/bin:/usr/bin:/usr/sbin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]}}))
    (folder / "manifest.json").write_text(json.dumps([
        {"Config": "config.json", "RepoTags": [f"localhost/{name}:lab"], "Layers": [layer.name]}]))
    with tarfile.open(folder / "image.tar", "w") as archive:
        for file_path in (folder / "config.json", folder / "manifest.json", layer):
            archive.add(file_path, file_path.name)
    return folder / "image.tar"
