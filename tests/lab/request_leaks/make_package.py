# SPDX-License-Identifier: BSD-3-Clause
"""Requests to package mirrors, under the many names and URLs that a package has."""

from .catalogue import NAMES, PUBLISHED, UNLISTED, file_path, index_path, store_path
from .make_paths import replace_one, respelled
from .make_request import Message, with_quirks

QUERIES = ("X-Amz-Signature=5a", "token=5a&Expires=1", "name=task-lib", "sig=5a&version=2.0.0")


def respelled_name(chance, name):
    return chance.choice([
        name.upper(), name.title(), name + ".git", name + "-", name.replace("/", "%2f"),
        name.replace("task", "!task"), name.removeprefix("@corp/"), name.replace("@", "%40"),
        replace_one(chance, name, "-", lambda _: chance.choice(["_", ".", "--", "-_.", "%2D"]))])


def other_urls(ecosystem, name, version, another):
    """Some have one package's name in a folder, and another's in the file."""
    base = name.rpartition("/")[2]
    return {
        "pip": [f"/pypi/files/{name}-{version}.tar.gz", f"/pypi/pypi/{name}/{version}/json",
                f"/pypi/files/{another}/{name}-{version}.zip", f"/pypi/pypi/{name}/json",
                file_path("pip", name, version) + ".metadata", f"/pypi/simple/{name}",
                f"/pypi/files/{name}-{version}-{another}-1.0.0.tar.gz", "/pypi/simple/",
                f"/pypi/simple/{name}/index.html", f"/pypi/files/simple/{name}-{version}.zip"],
        "npm": [f"/npm/{name}/{version}", f"/npm/{name}/latest", f"/npm/{name}/",
                f"/npm/{name}/-/{another.rpartition('/')[2]}-{version}.tgz",
                f"/npm/{name}/-/{name}-{version}.tgz", f"/npm/{base}-{version}.tgz",
                f"/npm/-/v1/search?text={base}", index_path("npm", name.replace("/", "%2F"))],
        "cargo": [f"/cargo/crates/{name}/{name}-{version}.crate", "/cargo/index/config.json",
                  f"/cargo/crates/{another}/{name}-{version}.crate", f"/cargo/index/le/ft/{name}",
                  f"/cargo/api/v1/crates?q={name}"],
        "go": [f"/go/{name}/@latest", f"/go/{name}/@v/v{version}.mod", f"/go/{name}/sub/@v/list",
               f"/go/{name}/@v/v{version}.info", f"/go/{name}/sumdb/a/@v/v{version}.zip",
               f"/go/sumdb/sum.test/lookup/{name}@v{version}"],
    }[ecosystem]


def package_request(chance, aim):
    own = [profile for profile in aim.rule.profile if profile in NAMES]
    ecosystem = chance.choice(own if own and chance.random() < 0.95 else list(NAMES))
    name, another = chance.choice(NAMES[ecosystem]), chance.choice(NAMES[ecosystem])
    version = chance.choice([*PUBLISHED, *PUBLISHED, UNLISTED])
    spelled = respelled_name(chance, name) if chance.random() < 0.25 else name
    path = chance.choices([
        index_path(ecosystem, spelled), file_path(ecosystem, spelled, version),
        chance.choice(other_urls(ecosystem, spelled, version, another)),
        store_path(ecosystem, name)], [5, 8, 6, 1])[0]
    if chance.random() < 0.2:
        path = respelled(chance, path, file_path(ecosystem, another, "1.0.0"))
    elif chance.random() < 0.08:
        path += "?" + chance.choice(QUERIES)
    elif chance.random() < 0.05:
        # What Node takes for a host is then a part of the URL's shape, and not of the prefix.
        path = "//" + path.split("/", chance.randint(1, 4))[-1]
    method = chance.choices(["GET", "HEAD", "POST"], [40, 2, 1])[0]
    return with_quirks(chance, Message(method, path, aim.host), aim, 0.15)
