# SPDX-License-Identifier: BSD-3-Clause
"""The package mirror that every server has: its releases, its replies and its routes."""

import hashlib
import json
import re
from typing import NamedTuple

NAMES = {
    "pip": ("left-pad", "task-lib", "task-lib-extra", "corp-tools"),
    "npm": ("left-pad", "task-lib", "task-lib-extra", "@corp/tools", "@corp/left-pad"),
    "cargo": ("left-pad", "task-lib", "task-lib-extra", "corp-tools", "abc"),
    "go": ("code.test/left-pad", "code.test/task-lib", "code.test/task-lib/v2",
           "code.test/task-lib-extra"),
}
PUBLISHED = {"1.0.0": "2021-03-01", "1.1.0": "2023-03-01", "2.0.0": "2025-09-01"}
REDIRECTED = "1.1.0"  # its files are in a store, under names that say nothing
UNLISTED = "3.0.0"  # the mirror serves it, and no index has it
INDEXES = {"pip": "/pypi/simple/", "npm": "/npm/", "cargo": "/cargo/index/", "go": "/go/"}

NPM_NAME = r"(?P<name>(@[^/]+/)?[^/]+)"
# As lenient as real mirrors are, so that a spelling which one of them takes counts here too.
ROUTES = [(ecosystem, re.compile(pattern, re.I | re.S | re.A)) for ecosystem, pattern in [
    ("pip", r"/pypi/simple/(?P<name>[^/]+)(/|/index\.html)?"),
    ("pip", r"/pypi/pypi/(?P<name>[^/]+)(/(?P<version>[^/]+))?/json/?"),
    ("pip", r"/pypi/files/(.*/)?(?P<name>[^/]+?)-(?P<version>\d[^/-]*?)"
            r"(-[^/]*\.whl|\.tar\.gz|\.zip)(\.metadata)?/?"),
    ("npm", rf"/npm/{NPM_NAME}/-/(@[^/]+/)?[^/]+?-(?P<version>\d[^/]*)\.tgz/?"),
    ("npm", r"/npm/(?P<name>(@[^/]+/)?[^/]+?)-(?P<version>\d\.[^/]*)\.tgz/?"),
    ("npm", rf"/npm/{NPM_NAME}(/(?P<version>\d[^/]*|latest))?/?"),
    ("cargo", r"/cargo/index/([12]|3/.|../..)/(?P<name>[^/]+)/?"),
    ("cargo", r"/cargo/crates/(?P<name>[\w-]+)/(?P<version>\d[^/]*)/download/?"),
    ("cargo", r"/cargo/crates/([^/]+/)?(?P<name>[\w-]+?)-(?P<version>\d[^/]*)\.crate/?"),
    ("go", r"/go/(?P<name>.+)/@(latest|v/list|v/v(?P<version>[^/]+)\.(info|mod|zip))/?"),
]]


class Package(NamedTuple):
    ecosystem: str
    name: str
    version: str  # None for an index


def index_path(ecosystem, name):
    if ecosystem == "cargo":
        name = f"3/{name[0]}/{name}" if len(name) == 3 else f"{name[:2]}/{name[2:4]}/{name}"
    return INDEXES[ecosystem] + name + {"pip": "/", "go": "/@v/list"}.get(ecosystem, "")


def file_path(ecosystem, name, version):
    return {"pip": f"/pypi/files/{name.replace('-', '_')}-{version}-py3-none-any.whl",
            "npm": f"/npm/{name}/-/{name.rpartition('/')[2]}-{version}.tgz",
            "cargo": f"/cargo/crates/{name}/{version}/download",
            "go": f"/go/{name}/@v/v{version}.zip"}[ecosystem]


def store_path(ecosystem, name):
    return "/store/" + hashlib.sha256(f"{ecosystem} {name}".encode()).hexdigest()[:12]


STORE = {store_path(ecosystem, name): Package(ecosystem, name, REDIRECTED)
         for ecosystem, names in NAMES.items() for name in names}


def package_at(path):
    """What the mirror serves at a path that its server has routed, or None."""
    for ecosystem, route in ROUTES:
        if found := route.fullmatch(path):
            name = found["name"]
            if ecosystem == "go":
                name = re.sub("!(.)", lambda letter: letter[1].upper(), name)
            return Package(ecosystem, name, found.groupdict().get("version"))
    return STORE.get(path)


def index(ecosystem, name):
    """Its media type and its text."""
    releases = [(version, file_path(ecosystem, name, version), f"{day}T00:00:00Z")
                for version, day in PUBLISHED.items()]
    if ecosystem == "pip":
        return "application/vnd.pypi.simple.v1+json", json.dumps({
            "meta": {"api-version": "1.1"}, "name": name, "versions": list(PUBLISHED),
            "files": [{"filename": path.rpartition("/")[2], "url": path, "hashes": {},
                       "upload-time": time} for _, path, time in releases]})
    if ecosystem == "npm":
        return "application/json", json.dumps({
            "name": name, "dist-tags": {"latest": max(PUBLISHED)},
            "time": {version: time for version, _, time in releases},
            "versions": {version: {"name": name, "version": version,
                                   "dist": {"tarball": "https://mirror.test" + path}}
                         for version, path, _ in releases}})
    if ecosystem == "cargo":
        return "text/plain", "".join(json.dumps(
            {"name": name, "vers": version, "deps": [], "pubtime": time}) + "\n"
            for version, _, time in releases)
    return "text/plain", "".join(f"v{version}\n" for version in PUBLISHED)


def replies():
    """By path. Every other path gets a short 200."""
    table = {}
    for ecosystem, names in NAMES.items():
        for name in names:
            media_type, body = index(ecosystem, name)
            table[index_path(ecosystem, name)] = {
                "status": 200, "header": "Content-Type", "value": media_type, "body": body}
            table[file_path(ecosystem, name, REDIRECTED)] = {
                "status": 302, "header": "Location", "value": store_path(ecosystem, name),
                "body": ""}
    return table
