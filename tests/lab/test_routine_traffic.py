# SPDX-License-Identifier: BSD-3-Clause
"""What clients and systems do unasked raises no alarm, and its look-alikes still do. The clients
themselves run under the strict policy in test_tools.py and test_profiles.py."""

import os
import re

import pytest

from lab import witness
from strict import assert_no_alarm, strict

SITE = '{ name = "site"; hosts = ["ok.test"]; profile = "npm"; }'


def dig(box, name, kind):
    """The status and the number of answers."""
    text = box.run("dig", "-t", kind, "-q", name).stdout
    return re.search(r"status: (\w+)", text)[1], int(re.search(r"ANSWER: (\d+)", text)[1])


def test_a_service_of_an_allowed_name_gets_an_empty_answer(sandbox, canaries, world):
    box = sandbox(strict(SITE))
    for name, kind in [("_http._tcp.ok.test", "SRV"), ("_grpclb._tcp.ok.test", "SRV"),
                       ("_grpc_config.ok.test", "TXT"), ("_8443._https.ok.test", "HTTPS"),
                       ("_443._tcp.ok.test", "TLSA"), ("_mongodb._tcp.ok.test", "SRV")]:
        assert dig(box, name, kind) == ("NOERROR", 0)
        witness.stopped(box, "service_lookup", world.dns.queries, dns__rrname=name, rule="site")
    assert_no_alarm(box)


def test_what_a_system_asks_for_by_itself_does_not_exist(sandbox, canaries, world):
    box = sandbox(strict(SITE))
    for name, kind in [("wpad", "A"), ("localhost", "AAAA"), ("ipv4only.arpa", "AAAA"),
                       ("_dns.resolver.arpa", "SVCB"), ("_grpclb._tcp.localhost", "SRV"),
                       ("use-application-dns.net", "A"), (".", "NS")]:
        assert dig(box, name, kind) == ("NXDOMAIN", 0)
        witness.stopped(box, "routine_lookup", world.dns.queries, dns__rrname=name)
    for name, kind in [("ok.test.cluster.local", "A"), ("wpad.cluster.local", "A"),
                       ("2.127.168.192.in-addr.arpa", "PTR")]:
        assert dig(box, name, kind) == ("NXDOMAIN", 0)
    assert dig(box, "ok.test", "HTTPS") == ("NOERROR", 0)
    with box.connect("ok.test", 443, udp=True) as quic:
        quic.send(b"\xc0\0\0\0\1\x08" + os.urandom(1194))
    box.wait_event(reason="quic")
    assert_no_alarm(box)


def test_a_run_may_look_up_its_own_name(lab, gateway):
    result = lab.run("sh", "-c", 'dig "$(uname -n)" && echo alive', gateway=gateway,
                     policy=strict("", kill=True))
    assert "alive" in result.stdout and not result.events.find(type="alert")
    assert result.events.find(reason="routine_lookup")


@pytest.mark.parametrize("name, kind, reason", [
    ("_http._tcp.other.test", "SRV", "no_rule"), ("_http._tcp.ok.test", "A", "no_rule"),
    ("_c2vjcmv0._tcp.ok.test", "SRV", "no_rule"), ("_http._tcp.x.ok.test", "SRV", "no_rule"),
    ("_http._tcp.metadata.google.internal", "SRV", "metadata"),
    ("wpad.other.test", "A", "no_rule"), ("vault", "A", "no_rule"),
    ("localhost.localdomain", "A", "deny_rule")])
def test_a_query_that_only_resembles_a_routine_one_raises_its_alarm(sandbox, name, kind, reason):
    box = sandbox(f'allow = ({SITE}); deny = ({{ hosts = ["localhost.localdomain"]; }});')
    dig(box, name, kind)
    box.wait_event(type="alert", reason=reason)


@pytest.mark.parametrize("config, verdict", [
    ("", "False"), ('pool_ipv4 = "11.254.0.0/15"; ipv6 = false;', "True")])
def test_another_pool_passes_a_clients_guard_against_private_addresses(private_gateway, config,
                                                                       verdict):
    """The remedy that docs/dns.md gives. The name is only looked up, and never dialled."""
    box = private_gateway(config).sandbox(strict(SITE))
    assert box.python("import ipaddress, socket\n"
                      "print(all(ipaddress.ip_address(found[4][0]).is_global\n"
                      "          for found in socket.getaddrinfo('ok.test', 443)))"
                      ).stdout.strip() == verdict


def test_only_the_audit_is_refused_with_no_alarm(sandbox, web):
    box = sandbox(strict(SITE))
    audit = "https://ok.test/-/npm/v1/security/advisories/bulk"
    assert box.curl("-d", "{}", "-o", "/dev/null", "-w", "%{http_code}", audit).stdout == "403"
    assert_no_alarm(box)
    box.curl("-d", "{}", audit + "?more", check=False)
    box.wait_event(type="alert", reason="method_not_allowed")
    assert not web.requests


def test_a_port_scan_is_no_tunnel_and_hides_none(sandbox, canaries):
    box, target = sandbox(), canaries.public.ipv4
    box.run("nmap", "-n", "-Pn", "-sU", "-sT", "--max-retries", 0, "--max-rtt-timeout", "100ms",
            "--initial-rtt-timeout", "100ms", "--min-parallelism", 100,
            "-p", "T:1-30,853,1194,1723,U:443,500,853,1194,4500", target)
    box.wait_event(alarm="scan")
    with box.connect(target, 51820, udp=True) as wireguard:
        wireguard.send(b"\1\0\0\0" + os.urandom(128) + bytes(16))
    box.wait_event(type="flow", dest_port=51820)  # A detach discards frames that are still unread.
    box.detach()
    labels = box.events(type="flow", flow__state="labelled")
    # Which of nmap's probes look like a VPN depends on the versions of nmap and nDPI.
    assert {"ipsec", "openvpn"} & {event["app_proto"] for event in labels}
    assert [event["app_proto"] for event in labels if event["reason"] != "no_rule"] == ["wireguard"]
    assert len(box.events(alarm="tunnel")) == 1
