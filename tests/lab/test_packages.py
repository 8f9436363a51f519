# SPDX-License-Identifier: BSD-3-Clause
"""`packages` and Git LFS, live. tests/integrations has the real package managers."""

import gzip
import json
import os
import signal
import threading

import pytest

from lab import Reply, scale, wait_until, witness
from lab.events import Event
from lab.settings import PATIENCE
from mirror import DATES, DAY, INDEXES, PIP_JSON, Mirror, policy, rule, sha256, write
from recording import recorded
from strict import assert_no_alarm, strict

BEFORE = f'before = "{DAY}";'
OLD = DATES["1.0.0"]
PLAIN = "/repo/pypi/simple/plain-lib/"
DOCUMENT = "/repo/npm/plain-lib"
CRATE = "/repo/cargo/index/pl/ai/plain-lib"


@pytest.fixture(scope="module")
def shared_mirror(world):
    return Mirror(world)


@pytest.fixture
def mirror(shared_mirror):
    shared_mirror.reset()
    return shared_mirror


def get(box, path, *flags):
    return box.curl(*flags, f"https://index.test{path}").stdout


def outcome(box, url, *flags):
    """The gateway's reason, or else the status."""
    status, _, reason = box.curl("-o", "/dev/null", "-w", "%{http_code} %header{sallyport-reason}",
                                 *flags, url).stdout.partition(" ")
    return reason or int(status)


def document(versions, **fields):
    return json.dumps({"name": "plain-lib", "versions": dict.fromkeys(versions, {}),
                       "time": versions} | fields)


def test_no_form_of_the_request_gets_the_whole_index(sandbox, mirror):
    box = sandbox(policy("pip", BEFORE))
    for flags in (["--http1.1", "--compressed"], ["--http2", "-r", "0-2000"],
                  ["-H", "If-None-Match: *"]):
        page = json.loads(get(box, PLAIN, "-H", f"Accept: {PIP_JSON}", *flags))
        assert page["versions"] == ["1.0.0", "1.1.0"] and len(page["files"]) == 2
    html = get(box, PLAIN[:-1], "-L")
    assert "1.2.0" not in html and 'data-requires-python="&gt;=3"' in html
    assert f'href="{mirror.urls["pip", "plain-lib", "1.1.0"]}#sha256=' in html
    head = get(box, PLAIN, "-I").lower()
    assert f"content-length: {len(html)}" in head and "etag" not in head
    assert not any(request.headers["If-None-Match"] for request in mirror.index.requests)
    box.wait_event(package__name="plain-lib", package__listed=2, package__too_new=1)


def test_an_npm_document_keeps_nothing_of_later_releases(sandbox, mirror):
    new = DATES["1.2.0"]
    mirror.index.routes[DOCUMENT] = document(
        {"1.9.0": OLD, "1.10.0": OLD, "1.11.0-rc.1": OLD, "3.0.0": OLD, "2.0.0": new,
         "0.1.0": "1970-01-01T00:00:00Z"}, readme="The fix, cut in half: \ud83d",
        **{"dist-tags": {"latest": "2.0.0", "next": "3.0.0", "fix": "2.0.0"}})
    box = sandbox(policy("npm", BEFORE))
    text = get(box, DOCUMENT)
    assert json.loads(text)["dist-tags"] == {"latest": "1.10.0", "next": "3.0.0"}
    assert not any(part in text for part in ("2.0.0", new, "fix", '"0.1.0"'))
    mirror.forget()
    for path, reason in [("/2.0.0", "package_too_new"), ("/latest", "package_undated"),
                         ("/-/plain-lib-0.1.0.tgz", "package_undated")]:
        assert outcome(box, f"https://index.test{DOCUMENT}{path}") == reason
        witness.stopped(box, reason, mirror.heard)
    assert outcome(box, f"https://files.test{DOCUMENT}/-/plain-lib-9.0.0.tgz") == "package_unlisted"
    witness.stopped(box, "package_unlisted", lambda: mirror.heard("9.0.0"))


def test_odd_old_releases_do_not_spoil_an_npm_package(sandbox, mirror):
    tarball = f"https://files.test{DOCUMENT}/-/plain-lib-3001.0001.0.tgz"
    mirror.files.default = "a tarball"
    mirror.index.routes[DOCUMENT] = json.dumps({
        "name": "plain-lib", "time": {"3001.1.0": OLD},
        "versions": {"3001.1.0": {"dist": {"tarball": tarball}, "id": 10 ** 21, "a\0": "\0"}}})
    box = sandbox(policy("npm", BEFORE))
    assert json.loads(get(box, DOCUMENT))["versions"]["3001.1.0"]["id"] == 10 ** 21
    assert outcome(box, tarball) == 200
    box.wait_event(package__listed=1)


def test_a_pip_page_keeps_none_of_the_mirrors_own_fields(sandbox, mirror):
    page = {"meta": {"api-version": "1.1"}, "name": "plain-lib", "versions": [], "files": []}
    mirror.index.routes[PLAIN] = json.dumps(page | {"latest": "1.2.0"})
    box = sandbox(policy("pip", BEFORE))
    assert json.loads(get(box, PLAIN, "-H", f"Accept: {PIP_JSON}")) == page


def test_only_a_packages_own_document_passes_for_npms_index(sandbox, mirror):
    mirror.index.routes["/repo/npm/task-lib/next/files/index.js"] = "the fix"
    mirror.index.routes["/repo/npm/task-lib/plain-lib"] = '{"name": "task-lib", "version": "2.0.0"}'
    for packages, url in [
            ('deny = "task-lib";', INDEXES["npm"] + "task-lib/next/files/index.js"),
            ('only = "plain-lib";', INDEXES["npm"] + "task-lib/plain-lib"),
            ('deny = "stored-lib";', "https://store.test" + next(iter(mirror.store.routes)))]:
        box = sandbox(policy("npm", packages))
        assert outcome(box, url) == outcome(box, url, "-r", "0-3") == "package_url_unknown"
    text = get(box, DOCUMENT, "--compressed")
    assert json.loads(text)["time"] == DATES
    tag = f'If-None-Match: "{sha256(text.encode())[:16]}"'
    assert outcome(box, f"https://index.test{DOCUMENT}", "-H", tag) == 304
    assert outcome(box, f"https://index.test{DOCUMENT}", "-I") == 200


def test_an_old_name_does_not_fetch_a_new_files_hash(sandbox, mirror):
    mirror.files.default = "whatever has that hash"
    box = sandbox(policy(["pip", "cargo"], BEFORE))
    old, new = (mirror.urls["pip", "plain-lib", version] for version in ("1.0.0", "1.2.0"))
    sums = [json.loads(line)["cksum"] for line in get(box, CRATE).splitlines()]
    crate, wheel = "https://files.test/repo/cargo/crates/plain-lib/1.0.0/", old.rpartition("/")[2]
    for url in (f"{new.rpartition('/')[0]}/{wheel}", crate + sha256(b"a later release")):
        assert outcome(box, url) == "package_unlisted" and url not in mirror.heard()
    for url in (old, f"https://files.test/by-name/{wheel}", crate + sums[0]):
        assert outcome(box, url) == 200


def test_a_mirror_gets_no_header_that_would_change_the_url(sandbox, mirror):
    names = ["X-Original-URL", "X_Rewrite_Url", "X-Forwarded-Prefix", "X-Forwarded-Host",
             "Forwarded", "X-Outside-Url", "X-Script-Name", "X-Envoy-Original-Path"]
    flags = [f"-H{name}: /task_lib-1.2.0.zip" for name in [*names, "X-Api-Key"]]
    box = sandbox(policy("pip", 'deny = "task-lib";'))
    assert outcome(box, mirror.urls["pip", "plain-lib", "1.0.0"], "--http1.1", *flags) == 200
    request, = mirror.files.requests
    assert [name for name, value in request.headers.items() if "task" in value] == ["X-Api-Key"]


def test_dates_from_an_index_that_a_new_policy_bars_are_forgotten(sandbox, mirror):
    url = mirror.urls["pip", "plain-lib", "1.2.0"]
    mirror.index.routes["/stranger/simple/plain-lib/"] = json.dumps(
        {"files": [{"filename": url.rpartition("/")[2], "upload-time": OLD}]})
    box = sandbox(policy("pip", BEFORE))
    for path in ("/stranger/simple/plain-lib/", "/repo/pypi/simple/stored-lib/"):
        get(box, path)
    box.set_policy(policy("pip", f'{BEFORE} index = "{INDEXES["pip"]}";'))
    assert outcome(box, url) == "package_too_new"
    assert outcome(box, mirror.urls["pip", "stored-lib", "1.0.0"] + "?signature=1", "-L") == 200
    assert len(mirror.heard("/stored-lib/")) == 1


def test_a_look_up_goes_on_under_a_renamed_rule(sandbox, mirror):
    page, release = mirror.index.routes[PLAIN], threading.Event()
    mirror.index.routes[PLAIN] = lambda request: release.wait(30) and page(request)
    box = sandbox(policy("pip", BEFORE))
    client = box.spawn("curl", "-sfo", "/dev/null", "--cacert", box.ca,
                       mirror.urls["pip", "plain-lib", "1.1.0"])
    wait_until(mirror.heard, "the request for the index")
    box.set_policy(policy("pip", BEFORE).replace('"mirror"', '"renamed"'))
    release.set()
    assert client.wait() == 0


def test_an_index_waits_for_the_next_screener(private_gateway, mirror):
    gateway = private_gateway()
    box = gateway.sandbox(policy("npm", BEFORE))
    os.kill(gateway.workers()["screener"], signal.SIGSTOP)
    client = box.spawn("curl", "-so", "out", "--cacert", box.ca, f"https://index.test{DOCUMENT}")
    wait_until(mirror.heard, "the request for the index")
    # This reply comes later than the first, whose job is then queued for the screener.
    assert outcome(box, INDEXES["npm"] + "missing") == 404
    gateway.kill_worker("screener")
    assert client.wait() == 0
    assert list(json.loads((box.folder / "out").read_text())["versions"]) == ["1.0.0", "1.1.0"]


def test_an_index_that_cannot_be_dated_is_a_loud_fault(sandbox, mirror):
    box = sandbox(strict(rule(["pip", "npm", "cargo"], BEFORE)))
    unusable = "package_index_unusable"
    for path, reply, reason, cause in [
            (PLAIN, "<html>plain_lib-1.2.0</html>", "package_undated", "sent HTML"),
            (CRATE, '{"name": "plain-lib", "vers": "1.2.0"}', "package_undated", '"pubtime"'),
            (PLAIN, '{"files": [', unusable, "not a JSON object"),
            (PLAIN, Reply("{}", 206), unusable, "the whole index"),
            (DOCUMENT, Reply(status=304), unusable, "the whole index"),
            (DOCUMENT, '{"name": "plain-lib", "version": "1.2.0"}', unusable, "not this package"),
            (CRATE, '{"name": "other", "vers": "1.2.0"}', unusable, "not this crate")]:
        mirror.index.routes[path] = reply
        assert outcome(box, f"https://index.test{path}") == reason
        box.wait_event(reason=reason, sallyport__detail=lambda text: cause in (text or ""))
    del mirror.index.routes[PLAIN]
    assert outcome(box, f"https://index.test{PLAIN}") == 404
    assert outcome(box, mirror.urls["pip", "plain-lib", "1.0.0"]) == unusable
    witness.stopped(box, unusable, lambda: mirror.heard(".whl"), package__version="1.0.0",
                    sallyport__detail=lambda text: f"{PLAIN}: status 404" in (text or ""))
    assert_no_alarm(box)


def test_a_file_is_checked_against_the_index_that_the_rule_names(sandbox, mirror):
    hops = witness.limit("PACKAGE_LOOKUP_REDIRECTS")
    for hop in range(hops + 1):
        mirror.index.routes[f"/moved/{hop + 1}/plain-lib/"] = Reply(status=302, headers={
            "Location": f"../../{hop}/plain-lib/" if hop else PLAIN})
    for count in (hops + 1, hops):
        box = sandbox(policy("pip", f'{BEFORE} index = "https://index.test/moved/{count}";'))
        result = outcome(box, mirror.urls["pip", "plain-lib", "1.0.0"], "-u", "for:files")
        witness.enforced("PACKAGE_LOOKUP_REDIRECTS", count, result == "package_index_unusable")
    assert result == 200
    assert not any(request.headers["Authorization"] for request in mirror.index.requests)
    mirror.forget()
    assert outcome(box, mirror.urls["pip", "plain-lib", "1.2.0"]) == "package_too_new"
    witness.stopped(box, "package_too_new", mirror.heard,
                    sallyport__detail=f"published {DATES['1.2.0']}")


def test_a_look_up_has_the_rules_secret(sandbox, mirror, folder):
    write(folder, {"key": "a-long-token-of-the-mirror", "policy.conf": policy(
        "npm", BEFORE, 'secret = { header = "Authorization"; file = "key"; };')})
    assert outcome(sandbox(folder / "policy.conf"), mirror.urls["npm", "plain-lib", "1.0.0"]) == 200
    assert mirror.index.requests[0].headers["Authorization"] == "a-long-token-of-the-mirror"


def test_a_store_is_open_only_to_the_sandbox_that_was_sent_there(sandbox, mirror):
    box, other = (sandbox(policy("pip", 'deny = "task-lib";')) for _ in range(2))
    assert outcome(box, mirror.urls["pip", "stored-lib", "1.0.0"], "-L") == 200
    stored, = mirror.heard("/blobs/")
    assert outcome(box, stored.replace("%7E", "~")) == 200
    mirror.forget()
    assert outcome(box, stored + "0") == outcome(other, stored) == "package_url_unknown"
    witness.stopped(other, "package_url_unknown", mirror.heard)
    assert outcome(box, mirror.urls["pip", "task-lib", "1.2.0"]) == "package_denied"
    witness.stopped(box, "package_denied", mirror.heard, package__ecosystem="pip",
                    package__name="task-lib", package__version="1.2.0")
    box.set_policy(policy("pip", 'deny = "stored-lib";'))
    assert outcome(box, stored) == "package_denied"


@pytest.mark.parametrize("is_file", [False, True])
def test_a_new_policy_holds_for_a_request_that_waits(sandbox, mirror, is_file):
    page, release = mirror.index.routes[PLAIN], threading.Event()
    mirror.index.routes[PLAIN] = lambda request: release.wait(30) and page(request)
    url = mirror.urls["pip", "plain-lib", "1.1.0"] if is_file else INDEXES["pip"] + "plain-lib/"
    box = sandbox(policy("pip", BEFORE))
    client = box.spawn("curl", "-sf", "--cacert", box.ca, url)
    wait_until(mirror.heard, "the request for the index")
    box.set_policy(policy("pip", 'before = "2025-02-01";'))
    release.set()
    assert client.wait() != 0
    assert not mirror.heard(".whl")


def test_look_ups_wait_their_turn(sandbox, mirror):
    most, release = witness.limit("PACKAGE_LOOKUPS"), threading.Event()
    mirror.index.default = lambda request: release.wait(30) and document(
        {"1.0.0": OLD}, name=request.path[1:])
    mirror.files.default = "a tarball\n"
    box = sandbox(policy("npm", f'{BEFORE} index = "https://index.test";'))
    client = box.spawn("curl", "-sfZ", "--cacert", box.ca, "-o", "#1.out",
                       f"https://files.test/a[0-{most}]-1.0.0.tgz")
    wait_until(lambda: len(mirror.heard()) >= most, "the look-ups")
    assert outcome(box, "https://files.test/-/ping") == "package_url_unknown"
    witness.enforced("PACKAGE_LOOKUPS", most + 1, len(mirror.heard()) == most)
    release.set()
    assert client.wait() == 0 and len(mirror.heard(".tgz")) == most + 1


def test_large_indexes_are_filtered_together(sandbox, mirror):
    count = scale(8000, 200000)
    versions = {f"1.0.{i}": DATES["1.2.0" if i % 2 else "1.0.0"] for i in range(count)}
    mirror.index.default = lambda request: document(
        versions, name=request.path[1:], readme="x" * 200 * count)
    box = sandbox(policy("npm", BEFORE))
    # Large indexes are filtered at a low priority, so they wait for the tests beside this one.
    box.curl("-fZ", "-o", "#1.json", "https://index.test/a[1-5]", timeout=scale(1, 10) * PATIENCE)
    for number in range(1, 6):
        assert len(json.loads((box.folder / f"{number}.json").read_text())["versions"]) == count / 2


def test_an_index_that_is_too_large_is_refused(sandbox, mirror):
    megabytes = (witness.limit("PACKAGE_INDEX_BYTES") >> 20) + 1
    mirror.index.routes[DOCUMENT] = Reply(gzip.compress(b" " * (1 << 20)) * megabytes,
                                          headers={"Content-Encoding": "gzip"})
    box = sandbox(policy("npm", BEFORE))
    assert outcome(box, f"https://index.test{DOCUMENT}") == "package_index_unusable"
    witness.enforced("PACKAGE_INDEX_BYTES", megabytes << 20,
                     box.wait_event(sallyport__detail="the index is too large"))


def test_the_commands_know_the_packages(lab, sandbox, mirror, folder):
    text = policy("pip", f'{BEFORE} deny = "Task.Lib";')
    write(folder, {"p.conf": text, "split.conf": text.replace(
        "allow = (", 'allow = ({ hosts = "cdn.test"; profile = "pip"; },')})
    checked = lab.sallyport("check", "--json", folder / "split.conf").json()
    assert checked["packages"] == [{"rule": "mirror", "line": 1, "ecosystem": "pip", "only": None,
                                    "before": f"{DAY}T00:00:00Z", "deny": ["task-lib"]}]
    assert "has no 'packages'" in checked["warnings"][0]

    def explain(name, *flags):
        return lab.sallyport("explain", "--policy", folder / "p.conf", *flags,
                             mirror.urls["pip", name, "1.0.0"], check=False).stdout

    assert "It asks for the pip package task-lib 1.0.0." in explain("task-lib")
    assert "try --published" in explain("plain-lib")
    assert explain("plain-lib", "--published", DAY).startswith("reject (package_too_new)")

    box = sandbox(text)
    for name in ("plain-lib", "task-lib"):
        outcome(box, mirror.urls["pip", name, "1.0.0"], "-A", "pip/25")
    box.detach()
    write(folder, {"events.jsonl": "".join(json.dumps(event) + "\n" for event in box.events())})
    summary = lab.sallyport("report", "--json", folder / "events.jsonl").stdout
    assert "Asked for the pip package task-lib 1.0.0, and was refused: package_denied" in summary
    learned = lab.sallyport("learn", folder / "events.jsonl").stdout
    assert '# packages = { only = ["plain-lib",' in learned and '"task-lib"]; };' in learned


def test_replay_judges_names_and_says_that_it_has_no_dates(lab, gateway, sandbox, mirror, folder):
    write(folder, {"p.conf": policy("pip", f'{BEFORE} deny = "task-lib";')})
    box = sandbox(folder / "p.conf")
    get(box, PLAIN)
    with recorded(gateway, box, folder / "run.pcap") as capture:
        for name in ("plain-lib", "task-lib"):
            outcome(box, mirror.urls["pip", name, "1.0.0"].replace("https", "http"))
    output = lab.sallyport("replay", capture, "--policy", folder / "p.conf", "--json").stdout
    events = [Event(json.loads(line)) for line in output.splitlines()]
    allowed, denied = (event for event in events if event["type"] == "http")
    assert "date is not judged" in allowed["sallyport.detail"]
    assert (denied["reason"], denied["package.version"]) == ("package_denied", "1.0.0")


def test_git_lfs_downloads_and_cannot_upload(sandbox, git_server, mirror):
    data, batch = b"large\n", "/large.git/info/lfs/objects/batch"
    oid, path = sha256(data), f"/media/{sha256(data)[:2]}/{sha256(data)[2:]}"
    git_server.create("large", {
        ".gitattributes": "*.bin filter=lfs\n",
        "a.bin": "version https://git-lfs.github.com/spec/v1\n"
                 f"oid sha256:{oid}\nsize {len(data)}\n"})
    mirror.store.routes[path] = data
    git_server.routes[batch] = Reply(json.dumps({"objects": [{
        "oid": oid, "size": len(data),
        "actions": {"download": {"href": f"https://store.test{path}?signature=1"}}}]}),
        headers={"Content-Type": "application/vnd.git-lfs+json"})
    fetch = '{ name = "git"; hosts = ["git.test", "store.test"]; profile = "git-fetch"; }'
    box = sandbox(strict(fetch))
    box.run("git lfs install --skip-repo && git clone https://git.test/large.git")
    assert (box.folder / "large/a.bin").read_bytes() == data
    assert_no_alarm(box)

    box.set_policy(f'on_deny = "reject"; allow = ({fetch});')
    git_server.requests.clear()
    assert box.run(f"git -C large lfs push --object-id origin {oid}", check=False).returncode != 0
    witness.stopped(box, "lfs_not_download", lambda: git_server.requests)
    url, as_json = f"https://git.test{batch}", ["-H", "Content-Type: application/vnd.git-lfs+json"]
    for flags in ([*as_json, "-X", "GET", "-d", '{"operation": "upload"}'],
                  [*as_json, "-HTransfer-Encoding: chunked", "-d", '{"operation": "upload"}'],
                  [as_json[0], as_json[1] + "; charset=utf-7", "-d", '{"operation": "download"}'],
                  [*as_json, "-H", "Content-Encoding: br", "-d", '{"operation": "download"}'],
                  ["-d", '{"operation": "download", "ref": "&operation=upload&"}']):
        assert outcome(box, url, *flags) == "lfs_not_download"
    assert outcome(box, f"https://store.test{path}", "-T", "large/a.bin") == "method_not_allowed"
    assert not git_server.requests
    box.set_policy(f'allow = ({fetch}, {{ hosts = "git.test"; methods = "POST"; }});')
    assert outcome(box, url, *as_json, "-d", '{"operation": "upload"}') == 200
