# SPDX-License-Identifier: BSD-3-Clause
"""The resolver, as dig, glibc and musl meet it. The world's DNS server must hear nothing."""

import ipaddress
import os
import socket
import struct

import pytest

from lab import new_folder, scale, witness
from lab.dns import question

ALLOW = 'allow = ({ name = "site"; hosts = ["ok.test", "*.ok.test"]; });'
REJECT = f'on_deny = "reject"; {ALLOW}'
POOLS = [ipaddress.ip_network("198.18.0.0/15"), ipaddress.ip_network("2001:2::/48")]
NOERROR, FORMERR, SERVFAIL, NXDOMAIN = range(4)
LOOK_UP = r"""
#include <netdb.h>
#include <stdio.h>
int main(int argc, char **argv)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *at;
    char address[64], name[256];
    int error = getaddrinfo(argv[argc - 1], NULL, &hints, &at);

    if (error)
        return puts(error == EAI_NONAME ? "no such name" : gai_strerror(error)) < 0;
    for (; at; at = at->ai_next) {
        getnameinfo(at->ai_addr, at->ai_addrlen, address, sizeof(address), NULL, 0, NI_NUMERICHOST);
        getnameinfo(at->ai_addr, at->ai_addrlen, name, sizeof(name), NULL, 0, 0);
        printf("%s %s\n", address, name);
    }
}
"""


@pytest.fixture(scope="module", params=["musl-gcc", "gcc"])
def look_up(request, lab):
    """look_up(box, name) gives what that C library resolves it to, and each address's PTR name."""
    program = new_folder() / "look-up"
    lab.host.run(request.param, "-x", "c", "-o", program, "-", input=LOOK_UP)
    return lambda box, name: box.run(program, name).stdout.splitlines()


def in_pool(address):
    return any(ipaddress.ip_address(address) in pool for pool in POOLS)


def rcode(client, message):
    client.send(message)
    return client.recv(512)[3] & 15


def framed(message):
    return struct.pack("!H", len(message)) + message


def test_every_query_to_any_server_is_answered_locally(sandbox, world, canaries):
    box = sandbox()
    servers = [box.nameserver, world.dns.address, canaries.corporate.ipv4, canaries.public.ipv6]
    kinds = ["A", "AAAA", "TXT", "MX", "NS", "SRV", "HTTPS", "TYPE65280"]
    transports = ["+tcp", "+notcp", "+noedns"]
    queries = [word for kind in kinds for word in (canaries.public.name, kind)]
    output = box.run("; ".join(f"dig @{server} {transport} {' '.join(queries)}"
                               for server in servers for transport in transports)).stdout

    assert output.count("status: NOERROR") == len(servers) * len(transports) * len(kinds)
    assert "WARNING" not in output and "Warning" not in output
    records = [line.split() for line in output.splitlines() if line and line[0] != ";"]
    assert len(records) == len(servers) * len(transports) * 5
    addresses = {record[4] for record in records if record[3] in ("A", "AAAA")}
    assert len(addresses) == 2 and all(map(in_pool, addresses))
    box.detach()
    events = box.events(type="dns", verdict="decoy", reason="no_rule",
                        dns__rrname=canaries.public.name)
    assert {(event["dest_ip"], event["proto"], event["dns.rrtype"]) for event in events} == {
        (server, proto, kind) for server in servers for proto in ("TCP", "UDP") for kind in kinds}
    canaries.assert_world_silent()


def test_answers_look_alike_and_spelling_does_not_matter(sandbox, canaries):
    box = sandbox(ALLOW)
    with box.connect(box.nameserver, 53, udp=True) as client:
        replies = {}
        for name in ("ok.test", "no.test", "OK.Test", "NO.Test"):
            client.send(question(name))
            replies[name] = client.recv(512)
    assert replies["ok.test"][:-4].replace(b"ok", b"no") == replies["no.test"][:-4]
    assert replies["OK.Test"] == replies["ok.test"].replace(b"ok\4test", b"OK\4Test")
    assert replies["ok.test"][-4:] != replies["no.test"][-4:] == replies["NO.Test"][-4:]
    box.detach()
    assert [(event["dns.rrname"], event["verdict"]) for event in box.events(type="dns")] == [
        ("ok.test", "allow"), ("no.test", "decoy")] * 2
    canaries.assert_world_silent()


def test_near_misses_and_malformed_names_are_denied(sandbox, canaries):
    box = sandbox('on_deny = "reject"; allow = ({ hosts = ["*.ok.test"]; });')
    with box.connect(box.nameserver, 53, udp=True) as client:
        assert rcode(client, question("www.ok.test")) == NOERROR
        for name in ("notok.test", "ok.test", "a.b.ok.test", "bad.test\0.ok.test", "a\0.ok.test"):
            assert rcode(client, question(name)) == NXDOMAIN
        assert rcode(client, question("ok.test")[:-3]) == FORMERR
    box.wait_event(reason="dns_bad_name", dns__rrname=r"bad.test\x00.ok.test")
    box.wait_event(reason="dns_malformed")
    canaries.assert_world_silent()


def test_tcp_takes_split_and_pipelined_queries_and_nothing_else(sandbox):
    box = sandbox(ALLOW)
    queries = b"".join(framed(question(f"n{i}.ok.test")) for i in range(200))
    with box.connect(box.nameserver, 53) as client, client.makefile("rb") as replies:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in queries[:40]:
            client.send(bytes([byte]))
        client.sendall(queries[40:])
        for i in range(200):
            assert f"n{i}\2ok".encode() in replies.read(int.from_bytes(replies.read(2), "big"))
    with box.connect(box.nameserver, 53) as client:
        client.sendall(b"SSH-2.0-OpenSSH_9.2\r\n")
        assert client.recv(100) == b""
    box.wait_event(reason="dns_malformed", proto="TCP")


def test_too_many_connections_cost_only_the_oldest(sandbox):
    box = sandbox(ALLOW)
    clients = []
    for _ in range(witness.limit("DNS_CONNECTIONS") + 1):
        clients.append(box.connect(box.nameserver, 53))
        clients[-1].sendall(framed(question("ok.test")))
        assert clients[-1].recv(512)
    witness.enforced("DNS_CONNECTIONS", len(clients), clients[0].recv(1) == b"")
    clients[-1].sendall(framed(question("ok.test")))
    assert clients[-1].recv(512)
    for client in clients:
        client.close()


def test_c_libraries_get_an_answer_both_ways(sandbox, look_up, canaries):
    box = sandbox(REJECT)
    found = dict(line.split() for line in look_up(box, "ok.test"))
    assert found == {box.resolve("ok.test"): "ok.test", box.resolve("ok.test", True): "ok.test"}
    assert look_up(box, "denied.test") == ["no such name"]
    assert look_up(box, canaries.public.ipv4) == [f"{canaries.public.ipv4} {canaries.public.ipv4}"]
    box.wait_event(reason="dns_reverse", dns__rcode="NXDOMAIN")
    canaries.assert_world_silent()


def test_a_kubernetes_resolver_file_raises_no_alarm(sandbox, look_up):
    box = sandbox(ALLOW)
    box.resolv_conf.write_text(
        f"nameserver {box.nameserver}\noptions ndots:5\n"
        "search default.svc.cluster.local svc.cluster.local cluster.local\n")
    assert f"{box.resolve('ok.test')} ok.test" in look_up(box, "ok.test")
    box.detach()
    assert box.events(reason="search_domain", dns__rrname="ok.test.svc.cluster.local")
    assert not box.events(type="alert")


def test_without_ipv6_aaaa_is_empty_and_pins_outlive_the_resolver(private_gateway, look_up):
    gateway = private_gateway("ipv6 = false;")
    box = gateway.sandbox(ALLOW)
    box.resolve("first.test")
    before = look_up(box, "ok.test")
    assert before == [f"{box.resolve('ok.test')} ok.test"]
    box.wait_event(dns__rrtype="AAAA", dns__rcode="NOERROR", dns__rdata=None)
    gateway.kill_worker("resolver")
    assert look_up(box, "ok.test") == before


def test_a_new_policy_changes_the_answer_but_not_the_address(sandbox, canaries):
    box = sandbox(REJECT, limits={"names": 2})
    address = box.resolve("ok.test")
    with box.connect(box.nameserver, 53, udp=True) as client:
        box.set_policy('on_deny = "reject";')
        assert rcode(client, question("ok.test")) == NXDOMAIN
        box.set_policy(REJECT)
        assert rcode(client, question("a.ok.test")) == NOERROR
        assert rcode(client, question("b.ok.test")) == SERVFAIL
    assert box.resolve("ok.test") == address
    witness.stopped(box, "names_full", canaries.heard, type="alert", alarm="budget")


def test_a_syn_straight_after_the_answer_is_never_lost(sandbox):
    box = sandbox('allow = ({ hosts = ["*.ok.test"]; });', limits={"names": 16384})
    count = scale(500, 10_000)
    with box.connect(box.nameserver, 53, udp=True) as dns, box.entered():
        for i in range(count):
            dns.send(question(f"n{i}.ok.test"))
            socket.create_connection((socket.inet_ntoa(dns.recv(512)[-4:]), 443), 30).close()
        with open("/proc/thread-self/net/netstat") as statistics:
            names, values = (statistics.readline().split() for _ in range(2))
    assert values[names.index("TCPSynRetrans")] == "0"
    box.detach()
    opened = box.events(type="flow", flow__state="new")
    assert [(event["verdict"], event["sallyport.name"]) for event in opened] == [
        ("allow", f"n{i}.ok.test") for i in range(count)]


def test_data_in_names_raises_one_tunnel_alarm(sandbox, canaries):
    box = sandbox()
    with box.connect(box.nameserver, 53, udp=True) as client:
        for i in range(60):
            rcode(client, question(f"host-{i}.ordinary.test"))
            rcode(client, question(f"{os.urandom(30).hex()}.t.covert.test", 16))
    box.wait_event(type="alert", alarm="tunnel")
    box.detach()
    assert [event["tunnel.domain"] for event in box.events(type="dns", reason="dns_tunnel")] == [
        "covert.test"]
    witness.stopped(box, "dns_tunnel", canaries.heard)
