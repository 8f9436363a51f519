# SPDX-License-Identifier: BSD-3-Clause
"""The operator's ConfigMaps, as files that the gateway can read. Only the gateway parses them."""

import base64
import hashlib
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ..errors import PolicyError, SallyportError
from ..policy import Policy
from .cluster import Mirror, Object
from .reports import Reports

OFFER = "sallyport/namespaces"
SETTINGS = "sallyport-settings"
MAIN_FILE = "policy.conf"


class NotOffered(PolicyError):
    """There is no such policy, as far as the namespace may know."""


@dataclass(frozen=True)
class Version:
    """A ConfigMap's files. An edit gives another folder, since a restart reads the old one."""

    name: str
    revision: str
    namespaces: list[str]  # to which it is offered
    folder: Path
    files: dict[str, bytes]

    def write(self) -> Policy:
        if MAIN_FILE not in self.files:
            raise PolicyError(f"{self.name} has no key {MAIN_FILE}")
        if not self.folder.exists():
            draft = self.folder.with_name(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(0o700, parents=True)
            for name, content in self.files.items():
                (draft / name).write_bytes(content)
            draft.rename(self.folder)
        return Policy.read(self.folder / MAIN_FILE)

    def explain(self, cause: object) -> str:
        """In the ConfigMap's terms, which are the same on every node."""
        return str(cause).replace(str(self.folder), self.name)


class Policies:
    def __init__(self, mirror: Mirror, folder: Path, reports: Reports) -> None:
        self._mirror, self._folder, self._reports = mirror, folder, reports
        self._maps: dict[str, Object] = {}
        self._versions: dict[str, Version] = {}

    @property
    def were_read(self) -> bool:
        return SETTINGS in self._maps

    def refresh(self) -> None:
        """Takes up every edit, and reports the bad ones whether or not a pod uses them."""
        if (maps := self._mirror.objects) is None:
            raise SallyportError("the policies cannot be read from the API server")
        versions = {}
        for name, one in maps.items():
            if OFFER in one["metadata"].get("annotations", {}):
                known = self._versions.get(name)
                same = known and known.revision == one["metadata"]["resourceVersion"]
                versions[name] = known if known and same else self._read(one)
        self._maps, self._versions = maps, versions

    def is_guarded(self, namespace: str) -> bool:
        """Whether the chart's admission policy covers it."""
        settings = self._maps.get(SETTINGS, {}).get("data", {})
        return namespace in settings.get("namespaces", "").split()

    def find(self, name: str, namespace: str) -> Version:
        offered = sorted(one.name for one in self._versions.values() if namespace in one.namespaces)
        if name not in offered:
            raise NotOffered(f"no policy '{name}' is offered to the namespace {namespace}, which "
                             f"has {', '.join(offered) or 'none'}")
        return self._versions[name]

    def tidy(self, in_force: set[str]) -> None:
        kept = in_force | {version.folder.name for version in self._versions.values()}
        for folder in self._folder.glob("*"):
            if folder.name not in kept:
                shutil.rmtree(folder)

    def _read(self, one: Object) -> Version:
        about = {key: one["metadata"][key] for key in ("namespace", "name", "uid")}
        files = {name: text.encode() for name, text in one.get("data", {}).items()} | {
            name: base64.b64decode(text) for name, text in one.get("binaryData", {}).items()}
        digest = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()
        version = Version(about["name"], one["metadata"]["resourceVersion"],
                          one["metadata"]["annotations"][OFFER].replace(",", " ").split(),
                          self._folder / f"{about['name'][:200]}-{digest[:16]}", files)
        try:
            checked = subprocess.run(["sallyport", "check", str(version.write().path)],
                                     capture_output=True, text=True, errors="replace")
            bad, said = checked.returncode != 0, checked.stderr.replace("sallyport: ", "").strip()
        except PolicyError as error:
            bad, said = True, str(error)
        if said:
            self._reports.event({"kind": "ConfigMap", **about},
                                "BadPolicy" if bad else "PolicyWarning",
                                f"Revision {version.revision}: {version.explain(said)}",
                                warning=True)
        return version
