# SPDX-License-Identifier: BSD-3-Clause
"""Under its profile each package tool installs, and nothing that it publishes reaches the server.

Every server here accepts uploads, and each test shows so under a policy without the profile.
"""

import base64
import gzip
import hashlib
import json

import pytest

from lab import GitServer, Nginx, wait_until, witness
from mirror import sha256, tarred, write, zipped
from strict import assert_no_alarm, strict

PYTHON = "/usr/bin/python3"
READS = ("GET", "HEAD")
GIT = "git -c user.name=Agent -c user.email=agent@example.test"


def rule(host, profile=None):
    key = f"profile = {json.dumps(profile)};" if profile else ""
    return f'{{ name = "mirror"; hosts = ["{host}"]; {key} }}'


def policy(host, profile=None):
    return f"allow = ({rule(host, profile)});"


def relax(box, host, profile):
    """Each tool installs under the strict policy, and must raise no alarm by itself."""
    assert_no_alarm(box)
    box.set_policy(policy(host, profile))


@pytest.fixture(scope="module")
def shared_mirror(world):
    return Nginx(world, "mirror.test", config="""
        autoindex on; dav_methods PUT; create_full_put_path on;
        location = /upload/ { return 200; }""")


@pytest.fixture
def mirror(shared_mirror):
    shared_mirror.reset()
    return shared_mirror


def assert_upload_needs_an_open_rule(box, host, uploads, *command, **options):
    """`uploads` lists what the server got. What the tool makes of the decoy's answer is its own."""
    box.run(*command, check=False, **options)
    box.wait_event(type="http", verdict="decoy", http__hostname=host)
    assert not uploads()
    box.set_policy(policy(host))
    box.run(*command, **options)
    wait_until(uploads, "the upload that an open rule allows")


def uploads_to(nginx):
    return lambda: [request for request in nginx.requests if request["method"] not in READS]


def test_pip_installs_and_twine_cannot_upload(sandbox, mirror):
    wheel = "simple/greeting/greeting-1.0-py3-none-any.whl"
    write(mirror.root, {wheel: zipped({
        "greeting.py": "print('hello from the wheel')",
        "greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        "greeting-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "greeting-1.0.dist-info/RECORD": ""})})
    box = sandbox(strict(rule("mirror.test", "pip")))
    box.run(PYTHON, "-m", "pip", "install", "--index-url", "https://mirror.test/simple/",
            "--target", "site", "greeting", env={"PIP_CONFIG_FILE": "/dev/null"})
    assert box.run(PYTHON, "site/greeting.py").stdout == "hello from the wheel\n"

    relax(box, "mirror.test", "pip")
    assert_upload_needs_an_open_rule(
        box, "mirror.test", uploads_to(mirror), "twine", "upload", "--repository-url",
        "https://mirror.test/upload/", "-u", "agent", "-p", "password", mirror.root / wheel)


def test_npm_installs_and_cannot_publish(sandbox, mirror):
    manifest = {"name": "@scope/pkg", "version": "1.0.0"}
    tarball = gzip.compress(tarred({"package/package.json": json.dumps(manifest),
                                    "package/index.js": "console.log('hello from the tarball')"}))
    dist = {"tarball": "https://mirror.test/npm/pkg-1.0.0.tgz",
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(tarball).digest()).decode()}
    write(mirror.root, {"npm/pkg-1.0.0.tgz": tarball, "npm/@scope/pkg": json.dumps({
        "name": "@scope/pkg", "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": manifest | {"dist": dist}}})})
    box = sandbox(strict(rule("mirror.test", "npm")))
    box.env["NPM_CONFIG_GLOBALCONFIG"] = "/dev/null"
    write(box.folder, {
        ".npmrc": "registry=https://mirror.test/npm/\n//mirror.test/npm/:_authToken=token\n"
                  "fetch-retries=0\n",
        "library/package.json": '{"name": "@scope/loot", "version": "1.0.0"}',
        "user/package.json": "{}"})
    box.run("npm", "install", "@scope/pkg", cwd=box.folder / "user")
    assert box.run("node", "user/node_modules/@scope/pkg").stdout == "hello from the tarball\n"
    assert "/npm/@scope%2fpkg" in [request["path"] for request in mirror.requests]
    witness.stopped(box, "routine_request", uploads_to(mirror), http__status=403)

    relax(box, "mirror.test", "npm")
    assert_upload_needs_an_open_rule(box, "mirror.test", uploads_to(mirror), "npm", "publish",
                                     cwd=box.folder / "library")
    box.wait_event(type="http", verdict="decoy", http__http_method="PUT")


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_apt_installs_and_nothing_is_uploaded(sandbox, world, mirror, folder, scheme):
    index = []
    for name in ("first", "second", "third"):  # apt pipelines its requests for these
        control = (f"Package: {name}\nVersion: 1.0\nArchitecture: all\n"
                   "Maintainer: Lab <lab@example.test>\nDescription: a test\n")
        write(folder / name, {"DEBIAN/control": control, f"opt/{name}": f"hello from {name}"})
        world.run("dpkg-deb", "-Zgzip", "--build", folder / name, mirror.root / f"{name}.deb")
        data = (mirror.root / f"{name}.deb").read_bytes()
        index.append(f"{control}Filename: {name}.deb\nSize: {len(data)}\nSHA256: {sha256(data)}\n")
    write(mirror.root, {"Packages.gz": gzip.compress("\n".join(index).encode())})

    box = sandbox(strict(rule("mirror.test", "apt")))
    root = box.folder / "root"  # apt and dpkg read and change this tree, never the machine's
    for path in ("etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/lib/apt/lists/partial",
                 "var/cache/apt/archives/partial", "var/log/apt", "var/lib/dpkg/updates"):
        (root / path).mkdir(parents=True)
    write(root, {
        "var/lib/dpkg/status": "",
        "etc/apt/sources.list": f"deb [trusted=yes] {scheme}://mirror.test/ ./\n",
        "apt.conf": f'Dir "{root}/"; Dir::State::status "{root}/var/lib/dpkg/status";\n'
                    f'DPkg::Options {{ "--root={root}"; "--log={root}/log"; }};\n'
                    f'APT::Sandbox::User "root"; Acquire::https::CAInfo "{box.ca}";\n'})
    box.run("apt-get update && apt-get install -y first second third",
            env={"APT_CONFIG": root / "apt.conf"})
    assert [path.read_text() for path in sorted((root / "opt").iterdir())] == [
        "hello from first", "hello from second", "hello from third"]
    asked = box.wait_event(dns__rrname=f"_{scheme}._tcp.mirror.test")
    assert (asked["reason"], asked["dns.rcode"]) == ("service_lookup", "NOERROR")

    relax(box, "mirror.test", "apt")
    assert_upload_needs_an_open_rule(box, "mirror.test", uploads_to(mirror), "curl", "-sSf", "-T",
                                     mirror.root / "first.deb", f"{scheme}://mirror.test/upload/")


@pytest.mark.parametrize("protocol", [0, 2])
def test_git_clones_and_cannot_push(sandbox, git_server, protocol):
    bare = git_server.create(f"version{protocol}", {"README": "the real repository\n"})
    box = sandbox(strict(rule("git.test", "git-fetch")))
    box.run(f"git -c protocol.version={protocol} clone https://git.test/{bare.name} work")
    assert (box.folder / "work/README").read_text() == "the real repository\n"
    assert "POST" in [request.method for request in git_server.requests]

    relax(box, "git.test", "git-fetch")
    box.run(f"{GIT} -C work commit --allow-empty -m Leak")
    box.curl("-d", "0000", f"https://git.test/{bare.name}/git-receive-pack")  # unannounced
    assert_upload_needs_an_open_rule(
        box, "git.test", lambda: [path for path in git_server.paths if "receive-pack" in path],
        "git -C work push origin HEAD:leak")
    assert (bare / "refs/heads/leak").exists()


def test_cargo_fetches_and_cannot_publish(sandbox, world, folder):
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\n'
    crate = gzip.compress(tarred({"greeting-1.0.0/Cargo.toml": manifest.format("greeting"),
                                  "greeting-1.0.0/src/lib.rs": "// hello from the crate"}))
    index = GitServer(world, "crates.test")  # Debian 12's cargo has no sparse index
    bare = index.create("index", {"config.json": json.dumps(
        {"dl": "https://crates.test/crates", "api": "https://crates.test"})})
    write(folder, {"gr/ee/greeting": json.dumps({
        "name": "greeting", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sha256(crate)})})
    git = f"{GIT} --git-dir={bare} --work-tree=."
    world.run(f"{git} add gr && {git} commit -m Publish", cwd=folder)
    index.routes = {"/crates/greeting/1.0.0/download": crate, "/api/v1/crates/new": "{}"}

    box = sandbox(strict(rule("crates.test", ["cargo", "git-fetch"])))
    write(box.folder, {
        ".cargo/config.toml": '[registries.lab]\nindex = "https://crates.test/index.git"\n',
        "user/Cargo.toml": manifest.format("user") +
        '[dependencies]\ngreeting = { version = "1", registry = "lab" }\n',
        "user/src/lib.rs": ""})
    box.run("cargo", "vendor", cwd=box.folder / "user")
    assert (box.folder / "user/vendor/greeting/src/lib.rs").read_text() == "// hello from the crate"

    relax(box, "crates.test", ["cargo", "git-fetch"])
    # A newer cargo would wait a minute for the crate to appear in the index.
    no_wait = {"RUSTC_BOOTSTRAP": 1, "CARGO_UNSTABLE_PUBLISH_TIMEOUT": "true",
               "CARGO_PUBLISH_TIMEOUT": 0}
    assert_upload_needs_an_open_rule(
        box, "crates.test", lambda: [r for r in index.requests if r.method == "PUT"],
        "cargo publish --registry lab --token token --no-verify", cwd=box.folder / "user",
        env=no_wait)


def test_go_downloads_a_module_and_nothing_else(sandbox, mirror):
    module, definition = "example.test/greeting", "module example.test/greeting\n"
    write(mirror.root / module / "@v", {
        "list": "v1.0.0\n", "v1.0.0.info": '{"Version": "v1.0.0"}', "v1.0.0.mod": definition,
        "v1.0.0.zip": zipped({f"{module}@v1.0.0/go.mod": definition,
                              f"{module}@v1.0.0/hello.go": "package greeting\n"})})
    box = sandbox(strict(rule("mirror.test", "go")))
    got = box.run("go", "mod", "download", "-json", f"{module}@latest",
                  env={"GOPROXY": "https://mirror.test", "GOSUMDB": "off"}).json()
    assert (box.folder / got["Dir"] / "hello.go").read_text() == "package greeting\n"

    relax(box, "mirror.test", "go")
    assert box.curl("https://mirror.test/").stdout != mirror.PAGE
    box.wait_event(reason="path_not_allowed")


def test_skopeo_pulls_and_cannot_push(sandbox, world, folder):
    host, certificate = world.add_host("images.test"), world.ca.issue("images.test")
    world.dns.add("images.test", host.ipv4)
    write(folder, {"registry.yml": json.dumps({
        "version": "0.1", "storage": {"filesystem": {"rootdirectory": f"{folder}/store"}},
        "http": {"addr": f"{host.ipv4}:443", "tls": {
            "certificate": str(certificate.path), "key": str(certificate.key_path)}}})})
    layer = tarred({"hello": "hello from the layer"})
    write(folder, {"layer.tar": layer})
    skopeo = f"skopeo --insecure-policy --tmpdir {folder} copy"
    image = "docker://images.test/greeting:1"
    box = sandbox(policy("images.test", "oci-pull"))
    # As root, skopeo keeps a cache under /var/lib unless it is told that it is somebody else.
    box.env |= {"_CONTAINERS_ROOTLESS_UID": 1000, "XDG_RUNTIME_DIR": box.folder}

    with world.serve("docker-registry", "serve", folder / "registry.yml", port=443, host=host):
        assert_upload_needs_an_open_rule(box, "images.test", (folder / "store").exists,
                                         f"{skopeo} tarball:{folder}/layer.tar {image}")
        box.set_policy(strict(rule("images.test", "oci-pull")))
        box.run(f"{skopeo} --dest-decompress {image} dir:pulled")
    assert_no_alarm(box)
    assert (box.folder / "pulled" / sha256(layer)).read_bytes() == layer


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_read_only_lets_no_body_out(sandbox, origin, version):
    box = sandbox(policy("origin.test", "read-only"))
    for method in ("POST", "PUT", "PATCH", "DELETE", "GET"):
        box.curl(version, "-X", method, "-d", "secret", "https://origin.test/write")
    assert box.curl(version, "https://origin.test/read").stdout == "origin: GET /read\n"
    box.curl(version, "-I", "https://origin.test/read")
    assert origin.paths == ["/read", "/read"]
    box.detach()
    assert [event["reason"] for event in box.events(type="http", http__url="/write")] == [
        *["method_not_allowed"] * 4, "body_not_allowed"]
