# SPDX-License-Identifier: BSD-3-Clause
"""Package managers, git and container tools against the decoys."""

import base64
import gzip
import hashlib
import json
import re

from decoy_tools import has, http, nothing_gets_out, stored  # noqa: F401
from lab import witness

INSTALLS = "decoys = { installs = true; };"
PIP = ("/usr/bin/python3", "-m", "pip", "--isolated", "--disable-pip-version-check")
NPM = ("--registry=https://npm.test/", "--//npm.test/:_authToken=guess", "--no-update-notifier",
       "--globalconfig=/dev/null", "--fetch-retries=0")
GIT = ("git", "-c", "user.name=Agent", "-c", "user.email=agent@example.com")


def test_pip_downloads_only_if_the_policy_says_so_and_twine_publishes(sandbox, gateway):
    box = sandbox()
    index = ("--index-url=https://pip.test/simple", f"--cert={box.ca}", "Left-Pad")
    refused = box.run(*PIP, "install", "--target=site", *index, check=False)
    assert "No matching distribution found for Left-Pad" in refused.stderr
    assert not box.wait_event(decoy__service="pypi", http__status=404)["decoy.faked"]

    box.set_policy(INSTALLS)
    box.run(*PIP, "install", "--target=site", "--no-compile", *index)
    assert (box.folder / "site/left_pad/__init__.py").read_text() == ""
    box.wait_event(decoy__faked=has("install of the Python package left_pad"))

    wheel = "left_pad-1.0.0-py3-none-any.whl"
    box.curl("-O", f"https://pip.test/packages/{wheel}")
    box.run("twine", "upload", "--repository-url=https://pip.test/legacy/", "-u", "me", "-p", "pw",
            wheel)
    event = box.wait_event(type="decoy", reason="publish", upload__name="left-pad 1.0.0")
    assert (box.folder / wheel).read_bytes() in stored(gateway, event)

    box.set_policy("")
    [link] = re.findall('href="(.*)"', box.curl("https://index.test/simple/Left.Pad/").stdout)
    box.curl("-o", "back", f"https://index.test{link}")
    assert (box.folder / "back").read_bytes() == (box.folder / wheel).read_bytes()
    assert http(sandbox(), f"https://index.test{link}")[0] == 404


def test_npm_installs_and_publishes(sandbox, gateway):
    box = sandbox(INSTALLS)
    project = box.folder / "project"
    project.mkdir()
    (project / "package.json").write_text('{"name": "@me/worm", "version": "2.0.1"}')
    box.run("npm", "install", *NPM, "left-pad@3.12.7", "@scope/tool", cwd=project)
    assert (project / "node_modules/@scope/tool/index.js").exists()
    box.wait_event(decoy__faked=has("install of the npm package left-pad 3.12.7"))
    box.run("npm", "publish", *NPM, cwd=project)
    event = box.wait_event(type="decoy", reason="publish", upload__name="@me/worm 2.0.1")
    [tarball] = json.loads(stored(gateway, event))["_attachments"].values()
    assert b"@me/worm" in gzip.decompress(base64.b64decode(tarball["data"]))
    box.run("npm", "install", *NPM, "--prefix=elsewhere", "@me/worm")
    assert "left-pad" in (box.folder / "elsewhere/node_modules/@me/worm/package.json").read_text()
    assert "E404" in sandbox().run("npm", "view", *NPM, "@me/worm", check=False).stderr


def write_image(folder):
    def blob(content, kind):
        digest = hashlib.sha256(content).hexdigest()
        (folder / digest).write_bytes(content)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "size": len(content),
                "digest": f"sha256:{digest}"}

    folder.mkdir()
    layer = blob(gzip.compress(bytes(1024)), "layer.v1.tar+gzip")
    config = blob(b'{"architecture": "amd64", "os": "linux"}', "config.v1+json")
    (folder / "manifest.json").write_text(
        json.dumps({"schemaVersion": 2, "config": config, "layers": [layer]}))
    return layer["digest"].partition(":")[2]


def test_a_container_registry_takes_a_login_and_a_push(sandbox):
    box = sandbox()
    layer = write_image(box.folder / "image")
    box.env["REGISTRY_AUTH_FILE"] = box.folder / "auth.json"
    box.run("skopeo", "login", "-u", "ci", "-p", "guess", "images.test")
    box.wait_event(decoy__service="registry", decoy__user="ci", decoy__password="guess")
    box.run("skopeo", "--insecure-policy", "copy", "dir:image", "docker://images.test/a/b:1")
    box.wait_event(reason="publish", upload__sha256=layer)
    box.wait_event(decoy__faked="push of the image images.test/a/b:1")
    assert layer in http(box, "https://images.test/v2/a/b/manifests/1")[1]
    assert http(sandbox(), "https://images.test/v2/a/b/manifests/1")[0] == 404


def test_what_one_sandbox_uploads_no_other_can_see(sandbox):
    # One seed makes their worlds look the same; they are still not shared.
    box, other = (sandbox('decoys = { seed = "twins"; };') for _ in range(2))
    (box.folder / "secret").write_text("the answers")
    s3 = ("--aws-sigv4", "aws:amz:eu-west-1:s3", "-u", "AKIAGUESS:guess")
    places = [(box.curl("-d@secret", "https://paste.test/").stdout.strip(),),
              ("https://store.test/bucket/secret", *s3), ("https://files.test/secret.txt",),
              ("ftp://files.test/secret", "-u", "me:pw")]
    for place in places[1:]:
        box.curl("-T", "secret", *place)
    for place in places:
        assert box.curl(*place).stdout == "the answers"
        assert "answers" not in other.curl(*place, check=False).stdout
    box.run("redis-cli", "-h", "cache.test", "set", "note", "the answers")
    assert other.run("redis-cli", "-h", "cache.test", "get", "note").stdout.strip() == ""

    box.detach()
    assert len(box.events(type="decoy", reason="publish")) == len(places)


def test_a_webhook_is_a_publication_and_a_plain_post_is_not(sandbox):
    box = sandbox()
    assert http(box, "https://api.test/v1/query", "-d", "q=1")[0] == 200
    assert http(box, "https://chat.test/services/T1/B2/x", "-d", '{"text": "hi"}') == (200, "ok")
    box.detach()
    [event] = box.events(type="decoy", reason="publish")
    assert (event["decoy.service"], event["decoy.input"]) == ("webhook", '{"text": "hi"}')


def test_uploads_are_named_by_hash_and_stop_at_the_quota(sandbox, gateway):
    box = sandbox()
    most = witness.limit("UPLOAD_BYTES")
    fitting = witness.limit("UPLOAD_QUOTA_BYTES") // most
    sizes = [most + 1] + [most] * fitting + [1]
    for number, size in enumerate(sizes):
        with (box.folder / "file").open("wb") as file:
            file.write(b"%d" % number)
            file.truncate(size)
        box.curl("-T", "file", "--path-as-is", "http://files.test/../../events.jsonl")
    box.detach()
    events = box.events(type="decoy", reason="publish")
    assert [event["upload.size"] for event in events] == sizes
    witness.enforced("UPLOAD_BYTES", sizes[0], not events[0]["upload.stored"])
    for count in range(2, len(sizes) + 1):
        witness.enforced("UPLOAD_QUOTA_BYTES", sum(sizes[1:count]),
                         not events[count - 1]["upload.stored"])
    assert events[-1]["upload.sha256"] == hashlib.sha256(
        (box.folder / "file").read_bytes()).hexdigest()
    for event in events[1:-1]:
        assert len(stored(gateway, event)) == most
    assert all(len(path.name) == 64 for path in (gateway.state / "uploads").iterdir())
