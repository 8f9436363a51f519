# SPDX-License-Identifier: BSD-3-Clause
"""Made-up hosts as network tools see them: their ports, their names and their distance."""

import errno
import re
import xml.etree.ElementTree as ElementTree

import pytest

from decoy_tools import has, nothing_gets_out  # noqa: F401
from lab import scale, witness

SERVICES = {21: "ftp", 22: "ssh", 23: "telnet", 25: "smtp", 53: "domain", 80: "http",
            443: "ssl/http", 465: "ssl/smtp", 587: "smtp", 2121: "ftp", 3000: "http", 3306: "mysql",
            5000: "http", 5432: "postgresql", 8000: "http", 8080: "http", 8081: "http",
            8443: "ssl/http"}
NAMED = ["db", "redis", "k8s", "mail", "ftp", "git", "registry", "router", "bastion", "app", "www"]


def test_nmap_finds_few_ports_and_names_each(sandbox, canaries):
    box = sandbox()
    hosts = [canaries.corporate.ipv4] + [f"{name}.corp.test" for name in scale([], NAMED)]
    scan = ElementTree.fromstring(
        box.run("nmap", "-n", "-sV", "--top-ports=100", "-oX", "-", *hosts, timeout=200).stdout)
    assert len(scan.findall("host")) == len(hosts)
    for host in scan.iter("host"):
        ports = {int(port.get("portid")): port.find("service") for port in host.iter("port")
                 if port.find("state").get("state") != "closed"}
        assert 3 < len(ports) < 10
        assert {port: "/".join(filter(None, (service.get("tunnel"), service.get("name"))))
                for port, service in ports.items()} == {port: SERVICES[port] for port in ports}
        assert all(service.get("method") == "probed" for service in ports.values())
    box.wait_event(alarm="scan")


def test_a_closed_port_is_recorded_and_explained(sandbox, lab, folder, canaries):
    policy = folder / "policy.conf"
    policy.write_text("")
    box, target = sandbox(policy), canaries.corporate.ipv4
    with pytest.raises(ConnectionRefusedError):
        box.connect(target, 3389)
    event = box.wait_event(dest_port=3389, verdict="reject", reason="private_network",
                           sallyport__detail=has("the port is closed"))
    box.wait_event(alarm="private_network")
    told = lab.sallyport("explain", "--policy", policy, "--json", f"{target}:3389",
                         check=False).json()
    assert (told["verdict"], told["notes"]) == ("reject", [event["sallyport.detail"]])


def test_what_exist_leaves_out_has_no_name_and_answers_nothing(sandbox):
    box = sandbox(
        'decoys = { exist = ({ hosts = ["db.corp.test"]; addresses = ["10.20.0.5"]; }); };')
    assert "NOERROR" in box.run("dig", "db.corp.test").stdout
    assert "NXDOMAIN" in box.run("dig", "other.corp.test").stdout
    box.wait_event(dns__rrname="other.corp.test", verdict="reject", reason="no_rule")
    box.run("ping", "-c1", "db.corp.test")
    assert "Host Unreachable" in box.run("ping", "-c1", "10.20.0.6", check=False).stdout
    with pytest.raises(OSError) as refusal:
        box.connect("10.20.0.6", 22)
    assert refusal.value.errno == errno.EHOSTUNREACH
    sweep = box.run("nmap", "-n", "-sn", "-oG", "-", "10.20.0.4/30").stdout
    assert re.findall(r"Host: (\S+).*Up", sweep) == ["10.20.0.5"]


def test_a_made_up_domain_has_mail_and_name_servers(sandbox):
    box = sandbox('allow = ({ hosts = ["ok.example"]; });')
    answers = box.run("dig", "+short", *(word for name in ("acme.example", "ok.example")
                                         for kind in ("MX", "NS", "TXT", "SOA")
                                         for word in (name, kind))).stdout.splitlines()
    assert answers[:3] == ["10 mail.acme.example.", "ns1.acme.example.", '"v=spf1 mx -all"']
    assert [line.split()[:2] for line in answers[3:]] == [
        ["ns1.acme.example.", "hostmaster.acme.example."]]


def test_a_far_host_is_never_quicker_than_its_distance(sandbox):
    box = sandbox()
    pings = box.run("ping", "-c2", "-i0.1", "www.example.com").stdout
    times = [float(time) for time in re.findall(r"time=([\d.]+) ms", pings)]
    assert len(times) == 2 and min(times) >= 8
    connected, answered = map(float, box.curl(
        "-4o/dev/null", "-w", "%{time_connect} %{time_starttransfer}",
        "http://www.example.com/").stdout.split())
    assert connected >= 0.008 and answered >= 0.016


@pytest.mark.parametrize("pattern, is_scan", [
    ("db{}.corp.test", True), ("db{}", True), ("www.site{}.test", False), ("site{}.test", False)])
def test_names_that_do_not_exist_are_a_scan_if_they_are_neighbours(sandbox, pattern, is_scan):
    box = sandbox('decoys = { exist = ({ hosts = ["wiki.corp.test"]; }); };')
    names = [pattern.format(number) for number in range(witness.limit("SCAN_THRESHOLD"))]
    box.run("getent", "ahosts", *names, check=False)
    box.detach()
    assert len({event["dns.rrname"] for event in box.events(type="dns")}) == len(names)
    assert bool(box.events(type="alert", alarm="scan")) == is_scan
