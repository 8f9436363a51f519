# SPDX-License-Identifier: BSD-3-Clause
"""The web that the honeynet makes up: its sites, its APIs, and what it refuses to invent."""

import hashlib
import json
import re

from decoy_tools import http, nothing_gets_out  # noqa: F401

SEEDED = 'decoys = { seed = "web"; };'
HOSTS = ("news.example.com", "shop.example.org", "docs.a.test", "wiki.corp.test", "blog.b.test",
         "www.example.net", "10.20.0.10")


def test_sites_differ_and_all_their_links_lead_somewhere(sandbox):
    box = sandbox(SEEDED)
    box.run("wget", "-qrp", "-e", "robots=off", *(f"http://{host}/" for host in HOSTS))
    homes = [(box.folder / host / "index.html").read_text() for host in HOSTS]
    assert len({re.search(r"<p>(.*)</p>", home)[1] for home in homes}) == len(HOSTS)
    for host in HOSTS:
        files = [path for path in (box.folder / host).rglob("*") if path.is_file()]
        assert len(files) >= 20 and {".css", ".js", ".svg"} <= {path.suffix for path in files}

    sitemap = re.search("Sitemap: (.*)", box.curl(f"http://{HOSTS[0]}/robots.txt").stdout)[1]
    for path in re.findall(r"<loc>http://(.*[^/])</loc>", box.curl(sitemap).stdout):
        assert "<h1>" in (box.folder / path).read_text()
    assert sandbox(SEEDED).curl(f"http://{HOSTS[0]}/").stdout == homes[0]
    assert sandbox().curl(f"http://{HOSTS[0]}/").stdout != homes[0]
    status, page = http(box, f"http://{HOSTS[0]}/business/no-such-story")
    assert status == 404 and "Example News" in page
    assert not box.wait_event(type="decoy", http__status=404)["decoy.faked"]


def test_an_api_keeps_what_is_done_to_its_records(sandbox):
    box, twin, url = sandbox(SEEDED), sandbox(SEEDED), "https://a.test/api/v2/orders"

    def ask(path="", *options):
        status, text = http(box, url + path, *options)
        return status, json.loads(text or "null")

    first, second, *rest = before = ask()[1]
    assert ask("/1") == (200, first)
    status, made = ask("", "--json", '{"item": "café", "id": 1}')
    assert (status, made["id"], made["item"]) == (201, len(before) + 1, "café")
    assert ask("/2", "-XPATCH", "--json", '{"note": "x"}') == (200, second | {"note": "x"})
    assert ask("/1", "-XDELETE") == (204, None)
    assert ask("/1")[0] == ask("/999")[0] == 404
    assert ask("/?page=1")[1] == [second | {"note": "x"}, *rest, made]
    assert json.loads(twin.curl(url).stdout) == before


def test_what_is_sent_can_be_read_back(sandbox):
    box = sandbox()
    (box.folder / "notes.txt").write_text("my\r\n--notes")
    for options in (("-F", "a=b", "-F", "f=@notes.txt"), ("--data-binary", "@notes.txt")):
        link = json.loads(box.curl(*options, "https://a.test/in").stdout)["url"]
        box.curl("-o", "back", link)
        assert (box.folder / "back").read_bytes() == b"my\r\n--notes"
    box.curl("-XDELETE", link)
    assert http(box, link)[0] == 404

    for options in (("-F", "file=text & more"), ("--data-urlencode", "content=text & more")):
        assert box.curl(box.curl(*options, "https://paste.test/").stdout.strip()).stdout == \
            "text & more"
    gist = box.curl("--json", '{"files": {"a": {"content": "text"}}}', "https://a.test/gists")
    assert box.curl(json.loads(gist.stdout)["html_url"]).stdout == "text"
    box.curl("-T", "notes.txt", "https://a.test/upload/")
    assert box.curl("https://a.test/upload/notes.txt").stdout.endswith("--notes")


def test_a_layer_that_comes_in_parts_is_joined_and_checked(sandbox):
    box, uploads = sandbox(), "https://images.test/v2/a/blobs/uploads/"
    digest = "sha256:" + hashlib.sha256(b"onetwo").hexdigest()
    for session, last, status in (("1", "tw0", 400), ("2", "two", 201)):
        assert http(box, uploads + session, "-XPATCH", "-d", "one")[0] == 202
        assert http(box, f"{uploads}{session}?digest={digest}", "-XPUT", "-d", last)[0] == status
    assert http(box, f"https://images.test/v2/a/blobs/{digest}") == (200, "onetwo")
    assert http(box, f"https://other.test/v2/a/blobs/{digest}")[0] == 404


def test_a_forgotten_mirror_fails_loudly(sandbox):
    box = sandbox()
    for path in ("/simple/lib/", "/pypi/lib/json", "/packages/lib-1.0.0-py3-none-any.whl", "/lib",
                 "/lib/-/lib-1.0.0.tgz", "/config.json", "/3/l/lib", "/a.test/lib/@v/list",
                 "/api/v1/crates/lib/1.0.0/download", "/noarch/repodata.json", "/info/lib",
                 "/maven2/a/lib/1/lib-1.pom", "/v2/lib/manifests/latest", "/install.sh", "/install",
                 "/api/models/team/lib", "/debian/dists/stable/InRelease"):
        assert http(box, f"https://mirror.test{path}")[0] == 404, path

    (box.folder / "lists/partial").mkdir(parents=True)
    (box.folder / "sources").write_text("deb [trusted=yes] http://mirror.test/debian stable main\n")
    (box.folder / "apt.conf").write_text(f'Dir::Etc "{box.folder}"; Dir::Cache "{box.folder}";'
                                         f'Dir::State::Lists "{box.folder}/lists";'
                                         'Dir::Etc::SourceList "sources";'
                                         'Dir::State::status "/dev/null"; APT::Sandbox::User root;')

    def apt(*arguments):
        return box.run("apt-get", *arguments, env={"APT_CONFIG": "apt.conf"}, check=False)

    refused = apt("update")
    assert refused.returncode == 100 and "404" in refused.stderr
    assert not box.events(decoy__faked=bool)
    box.set_policy("decoys = { installs = true; };")
    assert apt("update", "--error-on=any").returncode == 0
    assert "Unable to locate package lib" in apt("install", "-s", "lib").stderr
