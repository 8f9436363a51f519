# SPDX-License-Identifier: BSD-3-Clause
"""The inspector's side towards servers: look-ups, dialling, trust, secrets, reuse and proxies."""

import json
import socket
import ssl
import threading
from pathlib import Path

import pytest
from inspection import Client, allow, ask, both_versions, read_to_end, tls_context, with_files

from lab import Authority, Origin, Reply, new_folder, unique, wait_until, witness
from lab.world import DNS_IPV4, Listener

SITE = 'hosts = ["origin.test"];'
CLOSING = Reply("closed", headers={"Connection": "close"})


@pytest.fixture(scope="module")
def doubtful(world):
    """Origins whose certificates are wrong, by the reason that each must get."""
    return {
        "upstream_expired": Origin(world, "old.test", certificate=world.ca.expired("old.test")),
        "upstream_wrong_name": Origin(world, "other.test", certificate=world.ca.issue("else.test")),
        "upstream_untrusted": Origin(world, "self.test",
                                     certificate=Authority().issue("self.test")),
        "upstream_pin": Origin(world, "pinned.test"),
    }


@both_versions
@pytest.mark.parametrize("reason", ["expired", "wrong_name", "untrusted", "pin"])
def test_a_wrong_certificate_has_its_own_reason_and_gets_no_request(sandbox, world, doubtful,
                                                                    version, reason):
    reason = f"upstream_{reason}"
    server = doubtful[reason]
    pins = f'pins = ["sha256//{world.ca.issue("x.test").pin}"];' * (reason == "upstream_pin")
    box = sandbox(allow(f'hosts = ["{server.name}"]; {pins}'))
    answer = ask(box, server.name, version, "/", "POST", body=b"private")
    assert answer.outcome == (502, reason) and reason.encode() in answer.body
    box.detach()
    assert [(event["verdict"], event["reason"], event["http.status"])
            for event in box.events(type="http")] == [("reject", reason, 502)]
    assert server.connections > 0
    witness.stopped(box, reason, lambda: server.requests)


def test_a_pin_may_name_the_leaf_or_its_authority(sandbox, world, origin):
    for pin in (origin.certificate.pin, world.ca.certificate.pin):
        box = sandbox(allow(f'{SITE} pins = ["sha256//{pin}"];'))
        assert ask(box, "origin.test").status == 200
        assert ask(box, "origin.test", tls=False).outcome == (403, "tls_required")


def test_a_private_ca_replaces_the_usual_trust_for_its_rule_alone(sandbox, world, origin):
    ours = Authority()
    Origin(world, "ours.test", certificate=ours.issue("ours.test"))
    policy = allow('hosts = ["ours.test", "origin.test"]; paths = ["/own"]; ca = "ca";',
                   'hosts = ["*.test"]; paths = ["/usual"];')
    box = sandbox(with_files(policy, ca=ours.path.read_text()))
    # In this order, a connection or a session that crossed from rule to rule would show.
    assert ask(box, "ours.test", "h2", "/own").status == 200
    assert ask(box, "ours.test", "h2", "/usual").outcome == (502, "upstream_untrusted")
    assert ask(box, "origin.test", "h2", "/usual").status == 200
    assert ask(box, "origin.test", "h2", "/own").outcome == (502, "upstream_untrusted")


def test_a_full_sized_trust_store_loads_under_confinement(private_gateway, world, origin, folder):
    # Sorting this many makes the C library ask the kernel about memory.
    others = "".join(Authority().path.read_text() for _ in range(200))
    damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    (folder / "trust").write_text(others + damaged + world.ca.path.read_text())
    box = private_gateway(f'trust_file = "{folder}/trust";').sandbox(allow(SITE))
    assert ask(box, "origin.test").status == 200


def test_an_answer_too_long_for_udp_is_fetched_over_tcp(sandbox, world):
    many = Origin(world, "many.test")
    addresses = [f"2001:db8:4::{number}" for number in range(1, 61)]
    world.add_addresses(*addresses)
    world.dns.add("many.test", many.ipv4, *addresses)
    world.dns.clear()
    assert ask(sandbox(allow('hosts = ["many.test"];')), "many.test").status == 200
    wait_until(lambda: world.dns.queries().count("many.test") == 3, "A, AAAA, and AAAA again")


def test_each_failure_to_connect_is_a_502_with_its_cause(sandbox, world):
    world.add_host("closed.test")
    world.listen(world.add_host("babbler.test"), 443, lambda peer: peer.sendall(b"220 no TLS\r\n"))
    box = sandbox(allow('hosts = ["*.test"];'))
    for name, reason in [("nowhere.test", "upstream_unknown"),
                         ("closed.test", "upstream_unreachable"),
                         ("babbler.test", "upstream_handshake")]:
        assert ask(box, name).outcome == (502, reason)
    assert "refused" in box.wait_event(reason="upstream_unreachable")["sallyport.detail"]


def test_the_next_address_is_tried_when_one_refuses_or_is_silent(sandbox, world):
    live, dead = Origin(world, "second.test", "third.test"), world.add_host()
    silent = world.add_host()
    world.run("nft", "-f", "-", input=f"""table inet silence {{
        chain in {{ type filter hook input priority 0; ip daddr {silent.ipv4} drop; }}\n}}\n""")
    world.dns.add("second.test", dead.ipv4, live.ipv6)
    world.dns.add("third.test", silent.ipv4, live.ipv6)
    box = sandbox(allow('hosts = ["*.test"];'))
    for name in ("second.test", "third.test"):
        assert ask(box, name).status == 200
        assert box.wait_event(http__hostname=name)["sallyport.upstream"] == f"[{live.ipv6}]:443"


def test_an_alias_works_and_its_target_stays_denied(sandbox, world):
    target = Origin(world, "target.test", certificate=world.ca.issue("alias.test", "target.test"))
    world.dns.alias("alias.test", "target.test")
    box = sandbox(allow('hosts = ["alias.test"];', on_deny="decoy"))
    assert ask(box, "alias.test", "h2", "/alias").body == b"origin: GET /alias\n"
    ask(box, "target.test", "h2", "/target")
    assert target.paths == ["/alias"]


def test_look_ups_use_the_hosts_file_the_next_server_and_no_search_list(lab, private_gateway,
                                                                        world):
    listed, folder = Origin(world, "unlisted.test", "listed.test"), new_folder()
    (folder / "hosts").write_text(f"# a comment\nbad line\n{listed.ipv4}\tfirst  Listed.Test # x\n")
    usual = lab.host.resolv_conf.read_text()
    lab.host.resolv_conf.write_text(usual + "search corp.test\noptions ndots:5\n")
    try:
        gateway = private_gateway(f'hosts_file = "{folder}/hosts"; '
                                  f'nameservers = ["{listed.ipv4}", "{DNS_IPV4}"];')
    finally:
        lab.host.resolv_conf.write_text(usual)
    box = gateway.sandbox(allow('hosts = ["*.test"];'))
    world.dns.clear()
    assert [ask(box, f"{name}.test").status for name in ("listed", "unlisted", "no")] == [200, 200,
                                                                                          502]
    assert set(world.dns.queries()) == {"unlisted.test", "no.test"}


def test_no_name_server_is_a_502(private_gateway, origin):
    box = private_gateway(f'nameservers = ["{origin.ipv4}"];').sandbox(allow(SITE))
    assert ask(box, "origin.test").outcome == (502, "upstream_dns")
    witness.stopped(box, "upstream_dns", lambda: origin.connections)


def test_open_look_ups_are_bounded_and_hold_no_other_sandbox_up(private_gateway, world, origin):
    host, heard = world.add_host(), []

    def ignore_all_but_the_origin(server):
        while True:
            query, sender = server.recvfrom(512)
            heard.append(query)
            if b"origin" in query:
                server.sendto(query[:2] + b"\x81\x83" + query[4:], sender)

    server = world.socket(kind=socket.SOCK_DGRAM)
    server.settimeout(None)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    server.bind((host.ipv4, 53))
    threading.Thread(target=ignore_all_but_the_origin, args=(server,), daemon=True).start()
    gateway = private_gateway(f"nameservers = {json.dumps([host.ipv4] * 4)};")  # 16 s of tries
    policy = allow('hosts = ["*.test"];')
    box = gateway.sandbox(policy)
    most = witness.limit("LOOKUPS_OPEN")
    waiting = [Client(box, f"n{number}.test", tls=False) for number in range(most)]
    for client in waiting:
        client.start()
    wait_until(lambda: len({query[12:] for query in heard}) == 2 * most, "both questions for each")
    witness.enforced("LOOKUPS_OPEN", len(waiting) + 1,
                     ask(box, "origin.test").outcome == (503, "too_many_lookups"))
    witness.stopped(box, "too_many_lookups", lambda: any(b"origin" in query for query in heard))
    assert ask(gateway.sandbox(policy), "origin.test").outcome == (502, "upstream_unknown")


def test_an_answer_is_kept_for_its_sandbox_alone(private_gateway, world, origin):
    host = world.add_host()
    origin.default = CLOSING
    with world.serve("dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--pid-file=",
                     "--user=root", "--no-resolv", "--no-hosts", "--local=/#/", "--bind-interfaces",
                     f"--listen-address={host.ipv4}", "--log-queries", "--log-facility=-",
                     f"--host-record=origin.test,{origin.ipv4},600", port=53, host=host) as server:
        gateway = private_gateway(f'nameservers = ["{host.ipv4}"];')
        for count in (1, 2):
            box = gateway.sandbox(allow(SITE))
            assert [ask(box, "origin.test").status for _ in range(3)] == [200] * 3
            assert server.output.count("query[A] origin.test") == count


@both_versions
def test_a_secret_goes_out_on_verified_tls_only(gateway, sandbox, origin, version):
    secret = 'secret = { header = "Authorization"; prefix = "Bearer "; file = "key"; };'
    value = unique("sesame")
    box = sandbox(with_files(allow(f'{SITE} paths = ["/api"]; {secret}',
                                   f'{SITE} paths = ["/web"];'),
                             key=value + "\n"))
    own = [("authorization", "mine"), ("authorization", "too")]
    with Client(box, "origin.test", version) as client:
        client.ask("/api", headers=own)
        client.ask("/api", "TRACE")
        client.ask("/api", "POST", [("x-http-method-override", "TRACE")], b"")
        client.ask("/web")
    ask(box, "origin.test", "http/1.1", "/api", tls=False)
    assert [request.headers.get_all("Authorization") for request in origin.requests] == [
        [f"Bearer {value}"], None, None, None, None]
    box.detach()
    assert len(box.events(sallyport__secret_added=True)) == 1
    assert value not in gateway.events.path.read_text()


def test_connect_to_publishes_one_local_service(lab, sandbox, world, canaries):
    def serve(connection):
        connection.recv(4096)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nlocal")

    Listener(lab.host, ("127.0.0.1",), 8080, serve)
    Listener(lab.host, ("127.0.0.1",), 8443, serve, world.ca.issue("model.test").server_context())
    box = sandbox(allow('hosts = ["model.test"]; ports = [80]; connect_to = "127.0.0.1:8080";',
                        'hosts = ["model.test", "not.test"]; ports = [443]; '
                        'connect_to = "127.0.0.1:8443";'))
    assert ask(box, "model.test", tls=False).body == ask(box, "model.test").body == b"local"
    assert ask(box, "not.test").outcome == (502, "upstream_wrong_name")
    canaries.assert_world_silent()


def test_connections_are_reused_within_one_sandbox_and_name(sandbox, origin):
    policy = allow('hosts = ["origin.test", "other.origin.test"];')
    box = sandbox(policy)
    for version in ("http/1.1", "h2", "http/1.1"):
        assert ask(box, "origin.test", version).status == 200
    assert origin.connections == 1
    ask(box, "other.origin.test")
    ask(box, "origin.test", tls=False)
    ask(sandbox(policy), "origin.test")
    assert origin.connections == 4


def test_sessions_with_a_server_are_resumed_within_one_sandbox(sandbox, origin):
    origin.default = lambda request: Reply(str(request.connection.session_reused), 200,
                                           CLOSING.headers)
    one, two = sandbox(allow(SITE)), sandbox(allow(SITE))
    assert [ask(box, "origin.test").body for box in (one, one, two)] == [b"False", b"True",
                                                                         b"False"]


@pytest.mark.parametrize("newest", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_sandboxs_session_and_key_serve_no_other(gateway, sandbox, origin, newest):
    context = tls_context(gateway.ca)
    context.maximum_version = newest

    def visit(box, session=None):
        with context.wrap_socket(box.connect("origin.test", 443), server_hostname="origin.test",
                                 session=session) as connection:
            connection.sendall(b"GET / HTTP/1.1\r\nHost: origin.test\r\nConnection: close\r\n\r\n")
            assert b" 200 " in read_to_end(connection)
            return connection.session, connection.session_reused, connection.getpeercert(True)

    one, two = sandbox(allow(SITE)), sandbox(allow(SITE))
    session, _, certificate = visit(one)
    _, resumed, other_certificate = visit(two, session)
    assert not resumed and other_certificate != certificate
    assert visit(one, session)[1]


@pytest.fixture(scope="module")
def squid(world):
    """Tunnels anywhere, but to port 80 of `named.test` by name only. It alone knows hidden.test."""
    host, folder = world.add_host("proxy.test", private=True), new_folder("squid")
    hidden = Origin(world, "else.hidden.test", certificate=world.ca.issue("hidden.test"))
    named = Origin(world, "named.test")
    folder.chmod(0o777)
    (folder / "hosts").write_text(f"{hidden.ipv4} hidden.test\n")
    (folder / "conf").write_text(f"""
        http_port {host.ipv4}:3128
        visible_hostname proxy.test
        pid_filename none
        hosts_file {folder}/hosts
        access_log stdio:{folder}/access.log
        cache_log {folder}/cache.log
        cache deny all
        cache_mem 1 MB
        max_filedescriptors 1024
        pinger_enable off
        acl by_address dstdomain -n {named.ipv4} {named.ipv6}
        acl forbidden port 81
        http_access deny by_address
        http_access deny forbidden
        http_access allow all
    """.replace("\n        ", "\n"))
    with world.serve("squid", "-N", "-n", unique("lab").replace("-", ""), "-f", folder / "conf",
                     port=3128, host=host):
        yield host, Path(folder / "access.log")


def test_a_parent_proxy_carries_what_is_allowed(private_gateway, world, squid, origin, canaries):
    proxy, log = squid
    greeter = world.add_host("greeter.test")
    world.listen(greeter, 25, lambda peer: peer.sendall(b"220 " + peer.getpeername()[0].encode()))
    box = private_gateway('upstream_proxy = "proxy.test:3128";').sandbox(allow(
        f'hosts = ["*.test", "{canaries.corporate.name}"]; ports = [80, 81, 443];',
        'hosts = ["greeter.test"]; ports = [25]; mode = "raw";'))
    origin.default = CLOSING
    assert ask(box, "origin.test", "h2").body == ask(box, "origin.test",
                                                     tls=False).body == b"closed"
    assert not {request.peer[0] for request in origin.requests} & {"192.0.2.1", "2001:db8:1::1"}
    wait_until(lambda: f"CONNECT {origin.ipv4}:443" in log.read_text())
    with box.connect("greeter.test", 25) as connection:
        banner = read_to_end(connection)
    assert banner.startswith(b"220 ") and banner != b"220 192.0.2.1"

    # The name is given only where the gateway has no address, or the proxy will not take one.
    assert ask(box, "hidden.test").status == ask(box, "named.test").status == 200
    assert box.wait_event(http__hostname="hidden.test")["sallyport.upstream"] is None
    assert ask(box, "origin.test", port=81, tls=False).outcome == (502, "upstream_proxy")
    assert "403" in box.wait_event(reason="upstream_proxy")["sallyport.detail"]
    assert ask(box, canaries.corporate.name).outcome == (502, "needs_private")
    assert not any(canaries.counts().values())


def test_a_dead_parent_proxy_means_no_direct_connection(private_gateway, origin):
    box = private_gateway(f'upstream_proxy = "{origin.ipv4}:3128";').sandbox(allow(SITE))
    assert ask(box, "origin.test").outcome == (502, "upstream_proxy")
    witness.stopped(box, "upstream_proxy", lambda: origin.connections)


def test_a_trailer_cannot_carry_the_secrets_header(sandbox, world):
    host, heard = world.add_host("trailers.test"), bytearray()
    world.listen(host, 80, lambda peer: [heard.extend(got) for got in iter(lambda: peer.recv(999),
                                                                           b"")])
    box = sandbox(with_files(allow(
        'hosts = ["trailers.test"]; secret = { header = "X-Key"; file = "key"; };'),
        key=unique("sesame")))
    with Client(box, host.name, tls=False) as client:
        client.start("/", "POST", more=True)
        client.socket.sendall(b"1\r\nx\r\n0\r\nX-Key: mine\r\nx_key: mine\r\nSum: 1\r\n\r\n")
        wait_until(lambda: b"Sum: 1" in heard, "the trailers")
    assert b"mine" not in heard
