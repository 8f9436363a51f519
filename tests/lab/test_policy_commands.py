# SPDX-License-Identifier: BSD-3-Clause
"""check, explain and init, as an operator runs them."""

import hashlib

import pytest

from lab.settings import REPOSITORY

EXAMPLE = REPOSITORY / "conf/example.conf"


@pytest.mark.parametrize("name", ["example", "observe", "strict"])
def test_shipped_policies_load(lab, name):
    path = REPOSITORY / f"conf/{name}.conf"
    result = lab.sallyport("check", path, "--json").json()
    assert result["ok"] and not result["warnings"]
    assert result["digest"] == hashlib.sha256(path.read_bytes()).hexdigest()


def test_check_names_file_line_and_nearest_key(lab, folder):
    policy = folder / "p.conf"
    policy.write_text('allow = (\n  { host = ["a.test"]; }\n);')
    result = lab.sallyport("check", policy, "--json", check=False)
    assert result.returncode == 2
    assert f"{policy}:2: unknown key 'host'; did you mean 'hosts'?" in result.stderr
    assert result.json()["ok"] is False


def test_check_warns_of_an_app_that_no_flow_can_have(lab, folder):
    apps = ["shh", "SSH", "tls", "postgresql", "redis", "wireguard", "openvpn", "ipsec", "unknown"]
    policy = folder / "p.conf"
    policy.write_text("allow = (" + ",\n".join(
        f'{{ hosts = ["{app}.test"]; mode = "raw"; app = "{app}"; }}' for app in apps) + ");")
    result = lab.sallyport("check", policy, "--json").json()
    assert result["ok"] and [warning.partition(",")[0] for warning in result["warnings"]] == [
        f'{policy}:1: no flow is ever labelled "shh"',
        f'{policy}:9: no flow is ever labelled "unknown"']
    assert f"warning: {result['warnings'][0]}" in lab.sallyport("check", policy).stderr


def test_check_reads_files_beside_the_policy_and_shows_no_secret(lab, folder):
    policy = folder / "p.conf"
    policy.write_text('allow = ({ hosts = ["a.test"]; secret = { header = "A"; file = "k"; }; },\n'
                      '{ addresses = ["10.0.0.0/8"]; });')
    assert f"cannot open {folder}/k" in lab.sallyport("check", policy, check=False).stderr
    lab.sallyport("check", policy, "--no-files")
    (folder / "k").write_text("hunter2\n")
    result = lab.sallyport("check", policy)
    assert "line 1 uses file: k" in result.stdout
    assert ":2: 10.0.0.0/8 stays denied without private = true" in result.stderr
    assert "hunter2" not in result.stdout + result.stderr


@pytest.mark.parametrize("words, verdict, reason, rule", [
    ("https://Mirror.Example.ORG./simple/?a#b", "allow", "allowed", "packages"),
    ("https://mirror.example.org/ --method post", "decoy", "method_not_allowed", "packages"),
    ("https://mirror.example.org/ --body", "decoy", "body_not_allowed", "packages"),
    ("wss://mirror.example.org/", "decoy", "websocket_not_allowed", "packages"),
    ("https://mirror.example.org --host other.test", "decoy", "fronting", "packages"),
    ("https://mirror.example.org --resolves-to 10.0.0.1", "reject", "needs_private", "packages"),
    ("https://mirror.example.org@other.test/", "decoy", "no_rule", None),
    ("https://a.example.com/public/../secret", "decoy", "path_ambiguous", "docs"),
    ("https://answers.example.com/public/", "reject", "deny_rule", "answers"),
    ("mirror.example.org:8080", "decoy", "port_not_allowed", None),
    ("mirror.example.org:9999", "reject", "port_not_allowed", None),
    ("mirror.example.org:443 --protocol udp", "reject", "quic", "packages"),
    ("10.20.0.9:5432", "allow", "allowed", "target"),
    ("10.20.0.9 --protocol icmp", "decoy", "private_network", None),
    ("[::1]:80", "decoy", "loopback", None),
    ("http://2130706433/", "reject", "name_malformed", None),
])
def test_explain_gives_the_judges_verdict(lab, words, verdict, reason, rule):
    result = lab.sallyport("explain", "--policy", EXAMPLE, "--json", *words.split(), check=False)
    answer = result.json()
    assert (answer["verdict"], answer["reason"], answer["rule"]) == (verdict, reason, rule)
    assert result.returncode == (verdict != "allow")


def test_explain_shows_each_step_and_looks_nothing_up(lab, canaries):
    text = lab.sallyport("explain", "--policy", EXAMPLE, "https://git.example.com/team/HEAD").stdout
    assert [line.split()[0] for line in text.splitlines()[:5]] == [
        "allow", "dns", "flow", "tls", "request"]
    assert 'rule "source" on line 7' in text
    canaries.assert_world_silent()


@pytest.mark.parametrize("target", ["a.test", "ftp://a.test/", "a.test:0", "fd00::1", "a.test/x"])
def test_explain_refuses_what_is_no_target(lab, target):
    assert lab.sallyport("explain", target, check=False).returncode == 2


def test_the_configuration_extends_the_floor(lab, folder):
    config, policy = folder / "gateway.conf", folder / "p.conf"
    config.write_text('metadata_addresses = ["203.0.113.254"];')
    policy.write_text('allow = ({ hosts = ["a.test"]; connect_to = "203.0.113.254:80"; });')
    lab.sallyport("explain", "--policy", policy, "http://a.test/")
    result = lab.sallyport("explain", "--policy", policy, "--config", config, "--json",
                           "http://a.test/", check=False)
    assert result.json()["alarms"] == ["denied", "metadata"]
    assert "metadata" in lab.sallyport("check", policy, "--config", config, check=False).stderr


@pytest.mark.parametrize("typed", ["gateway.conf", "./gateway.conf"])
def test_a_configuration_may_be_named_from_the_working_directory(lab, folder, typed):
    (folder / "gateway.conf").write_text('trust_file = "roots.pem";')
    assert lab.sallyport("check", EXAMPLE, "--config", typed, "--json", cwd=folder).json()["ok"]


def test_init_allows_fetching_from_each_mirror_and_keeps_no_password(lab, folder):
    for name, text in {
        "etc/pip.conf": "[global]\nindex-url = https://user:hunter2@pip.test/simple\n"
                        "extra-index-url =\n  http://10.1.2.3:3141/root/\nproxy = http://no.test\n",
        "root/.npmrc": "; registry=https://no.test\r\n@team:registry=https://npm.test:8443/\r\n",
        "etc/apt/sources.list": "deb [arch=amd64] http://apt.test/debian stable main\n"
                                "deb http://localhost:3142/debian stable main\n",
        "etc/apt/sources.list.d/a.sources": "Types: deb\nURIs: https://more.apt.test/\n\n"
                                            "Enabled: no\nURIs: https://no.test/\n",
        "root/.cargo/config.toml": '[source.m]\nregistry = "sparse+https://cargo.test/index/"\n',
        "root/.config/go/env": "GOPROXY=https://go.test,direct\n",
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    policy = folder / "p.conf"
    lab.sallyport("init", "--root", folder, policy)
    assert "hunter2" not in policy.read_text() and "no.test" not in policy.read_text()
    assert 'connect_to = "127.0.0.1:3142"' in policy.read_text()
    for url in ["https://pip.test/simple/a/", "http://10.1.2.3:3141/a", "https://npm.test:8443/a",
                "http://apt.test/a", "https://more.apt.test/a", "https://cargo.test/a",
                "https://go.test/a/@v/list"]:
        lab.sallyport("explain", "--policy", policy, url)
        assert lab.sallyport("explain", "--policy", policy, "--method", "PUT", url,
                             check=False).returncode == 1
    assert "File exists" in lab.sallyport("init", policy, check=False).stderr


@pytest.mark.parametrize("mark, ending", [("", "\r\n"), ("", "\r"), ("\ufeff", "\n")])
def test_init_reads_settings_as_editors_save_them(lab, folder, mark, ending):
    for name, text in {
        "etc/npmrc": "registry=https://npm.test/\n",
        "etc/apt/sources.list.d/a.sources": "Types: deb\nURIs: https://apt.test/\n\n"
                                            "Enabled: no\nURIs: https://no.test/\n",
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes((mark + text.replace("\n", ending)).encode())
    policy = lab.sallyport("init", "--root", folder).stdout
    assert '"npm.test"' in policy and '"apt.test"' in policy and "no.test" not in policy


@pytest.mark.parametrize("text, message", [
    ("version =\nipv6 = false;", ":1: 'version' has no value"),
    ("\nlimits = { flows = };", ":2: 'flows' has no value"),
    ("group = Se\u00f1or;", ":1: expected a value; text goes in plain double quotes"),
    ('release_approvals = "2";',
     ":1: 'release_approvals' must be a whole number from 1 to 16, without quotes"),
    ('ipv6 = "true";', ":1: 'ipv6' must be true or false, without quotes")])
def test_a_slip_in_typing_is_named_with_its_line(lab, folder, text, message):
    (folder / "gateway.conf").write_bytes(text.encode())
    result = lab.sallyport("check", EXAMPLE, "--config", folder / "gateway.conf", check=False)
    assert result.returncode == 2 and message in result.stderr


def test_init_reads_the_environment(lab, folder):
    policy = folder / "p.conf"
    policy.write_text(lab.sallyport("init", env={"npm_config_registry": "https://npm.test"}).stdout)
    assert lab.sallyport("explain", "--policy", policy, "--json", "https://npm.test/a").json()[
        "rule"] == "npm"
