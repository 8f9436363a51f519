# SPDX-License-Identifier: BSD-3-Clause
"""Time-outs, caches and quotas of the inspector and the dialer, whose clocks the tests move."""

import contextlib
import json
import re
import socket
import struct
import threading

import h2.config
import h2.connection
import h2.errors
import h2.events
import pytest

from control_tools import frozen
from frames import ACK, FIN, TCP, Wire, packed
from inspection import Client, Cut, allow, ask, descriptors, read_to_end, tls_context
from lab import Origin, Reply, wait_until, witness
from rigged import Clocks, assert_takes, clocked_gateway, has_ended, settled

SITES = 'hosts = ["*.many.test"];'
CLOSING = {"Connection": "close"}
SWEEP = 1  # idle connections are looked for once a second


class NameServers:
    """More of them than are used. Each gives any name `addresses`, for a day, unless `mute`."""

    COUNT = 8

    def __init__(self, world):
        address = world.add_host().ipv4
        self.endpoints = [f"{address}:{5300 + number}" for number in range(self.COUNT)]
        for number in range(self.COUNT):
            server = world.socket(kind=socket.SOCK_DGRAM)
            server.settimeout(None)
            server.bind((address, 5300 + number))
            threading.Thread(target=self._serve, args=(number, server), daemon=True).start()

    def reset(self, *addresses):
        self.addresses, self.mute = addresses, False
        self.asked = []  # (server, first label) of each question for IPv4

    def _serve(self, number, server):
        while True:
            query, sender = server.recvfrom(512)
            question = query[12:query.index(0, 12) + 5]
            size = 4 if question[-3] == 1 else 16
            found = [address for address in map(packed, self.addresses) if len(address) == size]
            mute = self.mute
            if size == 4:
                self.asked.append((number, question[1:1 + question[0]].decode()))
            if not mute:
                server.sendto(query[:2] + struct.pack("!5H", 0x8180, 1, len(found), 0, 0) +
                              question + b"".join(b"\xc0\x0c" + question[-4:] + struct.pack(
                                  "!IH", 86400, size) + address for address in found), sender)


@pytest.fixture(scope="module")
def servers(world):
    return NameServers(world), Origin(world, "many.test", certificate=world.ca.issue("*.many.test"))


@pytest.fixture(autouse=True)
def names(servers, site):
    servers[0].reset(site.ipv4)
    return servers[0]


@pytest.fixture
def site(servers):
    servers[1].reset()
    return servers[1]


@pytest.fixture(scope="module")
def gateway(lab, servers):
    # Some limits are an inspector's own, so every sandbox must meet the same one.
    config = f"inspectors = 1; nameservers = {json.dumps(servers[0].endpoints)};"
    return clocked_gateway(lab, "inspector", "dialer", config=config)


@pytest.fixture
def sandbox(gateway):
    return gateway.sandbox


@pytest.fixture
def clock(gateway):
    return Clocks(gateway.clocks.values())


@pytest.fixture(scope="module")
def listener(world):
    """A host whose ports 80 and 443 take what comes, and never answer or close. `heard` has it."""
    host, heard = world.add_host(), []

    def listen(connection):
        heard.append(connection.dup())
    for port in (80, 443):
        world.listen(host, port, listen)
    return host, heard


@pytest.fixture
def mute(listener, names):
    """Every name leads to a server that says nothing. Gives its ends of the connections."""
    host, accepted = listener
    names.reset(host.ipv4)
    yield accepted
    while accepted:
        accepted.pop().close()


def fetch(box, number, **options):
    return ask(box, f"n{number}.many.test", **{"tls": False, **options})


@pytest.mark.parametrize("rule, port, first, reason", [
    ("", 443, b"\x16\x03\x01", "client_silent"),
    ("", 80, b"GE", "client_silent"),
    ('ports = [22]; mode = "raw"; app = "ssh";', 22, b"", "client_silent"),
    ('ports = [22]; mode = "raw"; app = "ssh";', 22, b"S", "app_unknown"),
])
def test_a_client_that_is_slow_to_begin_is_reset(sandbox, clock, canaries, rule, port, first,
                                                 reason):
    box = sandbox(allow(SITES + rule))
    with box.connect("a.many.test", port) as client:
        client.sendall(first)
        assert_takes(clock, "SNIFF_SECONDS", lambda: has_ended(client),
                     settled(box), SWEEP)
    witness.stopped(box, reason, canaries.heard, sallyport__detail=re.compile("^timed out"))


def test_a_head_that_never_ends_is_cut_off(sandbox, clock, canaries):
    box = sandbox(allow(SITES))
    with box.connect("a.many.test", 80) as client:
        client.sendall(b"GET / HTTP/1.1\r\nHost: a.many.test\r\n")
        seconds = witness.limit("REQUEST_WAIT_SECONDS")
        settled(box)()
        clock.advance(seconds // 2)
        client.sendall(b"X-More: to come\r\n")
        assert_takes(clock, "REQUEST_WAIT_SECONDS", lambda: has_ended(client), settled(box), SWEEP,
                     spent=seconds // 2)
    canaries.assert_world_silent()


@pytest.mark.parametrize("mode", ["inspect", "raw"])
def test_silence_resets_both_ends(sandbox, clock, mute, mode):
    box = sandbox(allow(f'{SITES} ports = [80]; mode = "{mode}";'))
    with Client(box, "a.many.test", tls=False) as client:
        client.start()
        server, = wait_until(lambda: mute)
        assert server.recv(1000).startswith(b"GET / ")
        assert_takes(clock, "SILENCE_SECONDS", lambda: has_ended(client.socket),
                     settled(box), SWEEP)
    witness.stopped(box, "idle", lambda: read_to_end(server), "sallyport.ended", verdict="allow")


def test_a_relay_does_not_long_outlive_its_flow(sandbox, clock, listener, mute):
    address = listener[0].ipv4
    box = sandbox(allow(f'addresses = ["{address}"];'))
    with box.connect(address, 80) as client:
        server, = wait_until(lambda: mute)
        server.shutdown(socket.SHUT_WR)
        assert client.recv(1) == b""
        # The fast path believes this FIN, and the kernel, which knows the window, does not.
        wire = Wire(box, address)
        wire.send(wire.ip(TCP, wire.tcp(80, FIN | ACK, source_port=client.getsockname()[1])))
        wait_until(lambda: box.info()["counters"]["flows"] == 0, "the flow to be forgotten")
        assert_takes(clock, "ORPHAN_SECONDS", lambda: has_ended(server), box.info,
                     SWEEP)
    box.wait_event(verdict="allow", sallyport__ended="connection_lost")


def test_a_closing_connection_does_not_wait_for_its_client(gateway, sandbox, clock, canaries):
    box = sandbox(allow(SITES))
    before = descriptors(gateway)
    with Client(box, "a.many.test", tls=False) as client:
        assert client.ask(host="other.test", headers=[("connection", "close")]).status == 403
        wait_until(lambda: has_ended(client.socket), "the inspector to close its half")
        assert_takes(clock, "STREAM_LINGER_SECONDS",
                     lambda: descriptors(gateway) == before)
    canaries.assert_world_silent()


def assert_gives_up(box, clock, client, reason):
    assert_takes(clock, "DIAL_SECONDS", lambda: box.events(reason=reason), box.info)
    assert client.answer().outcome == (502, reason)


def test_a_server_that_never_accepts_is_a_502(lab, sandbox, world, names, clock):
    host = world.add_host()
    world.run("nft", "-f", "-", input=f"""table inet deaf {{
        chain in {{ type filter hook input priority 0; ip daddr {host.ipv4} drop; }}\n}}\n""")
    names.reset(host.ipv4)
    box = sandbox(allow(SITES))
    with Client(box, "a.many.test", tls=False) as client:
        client.start()
        wait_until(lambda: host.ipv4 in lab.host.run("ss", "-Htn", "state", "syn-sent").stdout)
        assert_gives_up(box, clock, client, "upstream_timeout")


def test_a_server_that_never_shakes_hands_gets_no_request(sandbox, clock, mute):
    box = sandbox(allow(SITES))
    with Client(box, "a.many.test") as client:
        client.start()
        server, = wait_until(lambda: mute)
        assert server.recv(1 << 16).startswith(b"\x16")
        assert_gives_up(box, clock, client, "upstream_timeout")
    witness.stopped(box, "upstream_timeout", lambda: read_to_end(server))


def test_a_parent_proxy_that_never_answers_gets_no_request(lab, listener, mute, origin):
    gateway = clocked_gateway(lab, "dialer", config=f'upstream_proxy = "{listener[0].ipv4}:80";')
    box = gateway.sandbox(allow('hosts = ["origin.test"];'))
    with Client(box, "origin.test", tls=False) as client:
        client.start()
        proxy, = wait_until(lambda: mute)
        assert proxy.recv(1 << 16).startswith(b"CONNECT ")
        assert_gives_up(box, gateway.clocks["dialer"], client, "upstream_proxy")
    assert read_to_end(proxy) == b"" and origin.connections == 0


def test_a_frozen_classifier_means_no_label_and_no_relay(gateway, sandbox, clock, canaries):
    box = sandbox(allow(f'{SITES} ports = [22]; mode = "raw"; app = "ssh";'))
    with frozen([gateway.workers()["classifier"]]), box.connect("a.many.test", 22) as client:
        client.sendall(b"SSH-2.0-OpenSSH_9.2\r\n")
        assert_takes(clock, "CLASSIFY_SECONDS", lambda: has_ended(client),
                     settled(box))
    witness.stopped(box, "no_classifier", canaries.heard, verdict="reject")


def test_a_frozen_dialer_is_a_503(gateway, sandbox, canaries):
    box, clock = sandbox(allow(SITES, on_deny="decoy")), gateway.clocks["inspector"]
    with frozen([gateway.workers()["dialer"]]), Client(box, "a.many.test", tls=False) as client:
        client.start()
        assert_takes(clock, "DIALER_SECONDS",
                     lambda: box.events(reason="no_dialer"), settled(box))
        assert client.answer().outcome == (503, "no_dialer")
        witness.stopped(box, "no_dialer", canaries.heard, verdict="reject")


def test_a_frozen_signer_fails_the_handshake(gateway, sandbox, clock, canaries):
    box = sandbox(allow(SITES))
    with frozen([gateway.workers()["signer"]]), tls_context(box.ca).wrap_socket(
            box.connect("a.many.test", 443), server_hostname="a.many.test",
            do_handshake_on_connect=False) as client:
        client.setblocking(False)
        with contextlib.suppress(OSError):
            client.do_handshake()
        assert_takes(clock, "LEAF_SECONDS",
                     lambda: box.events(reason="no_certificate"), settled(box), SWEEP)
    witness.stopped(box, "no_certificate", canaries.heard)


def test_only_the_first_name_servers_are_asked_and_twice_round(sandbox, names, site, clock):
    used, names.mute = witness.limit("NAMESERVERS"), True
    seconds = witness.limit("LOOKUP_SECONDS")
    box = sandbox(allow(SITES))
    with Client(box, "a.many.test", tls=False) as client:
        client.start()
        for turn in range(1, 2 * used + 1):
            wait_until(lambda: len(names.asked) == turn, "the next server to be asked")
            clock.advance(seconds - 0.1)
            witness.enforced("LOOKUP_SECONDS", seconds - 0.1, len(names.asked) > turn)
            clock.advance(0.1)
        clock.advance(0.1)
        witness.enforced("LOOKUP_SECONDS", seconds + 0.1,
                         client.answer().outcome == (502, "upstream_dns"))
    witness.enforced("NAMESERVERS", names.COUNT,
                     [server for server, _ in names.asked] == [*range(used)] * 2)
    assert site.connections == 0


@pytest.mark.parametrize("family", [0, 1], ids=["IPv4", "IPv6"])
def test_only_the_first_addresses_of_each_family_are_tried(sandbox, world, names, site, family):
    half = witness.limit("UPSTREAM_ADDRESSES") // 2
    refusing = [world.add_host().addresses for _ in range(half)]
    other = [pair[1 - family] for pair in refusing]
    own, live = [pair[family] for pair in refusing], site.host.addresses[family]
    box = sandbox(allow(SITES))
    names.reset(*other, *own, live)
    witness.enforced("UPSTREAM_ADDRESSES", len(other + own) + 1,
                     fetch(box, 1).outcome == (502, "upstream_unreachable"))
    assert site.connections == 0
    names.reset(*other, *own[1:], live)
    assert fetch(box, 2).status == 200


def test_the_oldest_answer_is_forgotten(sandbox, names, site):
    site.default = Reply(headers=CLOSING)
    box, kept = sandbox(allow(SITES)), witness.limit("LOOKUPS_KEPT")
    assert {fetch(box, number).status for number in [*range(kept + 1), 1, 0]} == {200}
    witness.enforced("LOOKUPS_KEPT", kept + 1,
                     [name for _, name in names.asked[kept:]] == [f"n{kept}", "n0"])


def test_a_wildcard_stands_for_only_so_many_names(sandbox, names, site):
    box, most = sandbox(allow(SITES)), witness.limit("WILDCARD_NAMES")
    assert {fetch(box, number).status for number in range(most)} == {200}
    witness.enforced("WILDCARD_NAMES", most + 1,
                     fetch(box, most).outcome == (403, "budget_names"))
    assert len(names.asked) == len(site.requests) == most


def test_an_answer_is_not_kept_for_all_of_a_long_ttl(sandbox, names, site, clock):
    site.default = Reply(headers=CLOSING)
    box = sandbox(allow(SITES))
    assert_takes(clock, "LOOKUP_KEPT_SECONDS", lambda: fetch(box, 0) and
                 len(names.asked) == 2, lambda: fetch(box, 0))


def closed(site):
    return [request.headers["Host"] for request in site.requests if request.connection.fileno() < 0]


def test_unused_connections_are_closed_by_number_and_by_age(sandbox, site, clock):
    box, kept = sandbox(allow(SITES)), witness.limit("IDLE_UPSTREAMS")
    assert {fetch(box, number).status for number in range(kept + 1)} == {200}
    witness.enforced("IDLE_UPSTREAMS", kept + 1,
                     wait_until(lambda: closed(site)) == ["n0.many.test"])
    assert_takes(clock, "IDLE_UPSTREAM_SECONDS", lambda: len(closed(site)) > kept,
                 box.info, SWEEP)


def test_the_oldest_session_is_forgotten(sandbox, site):
    site.default = lambda request: Reply(str(request.connection.session_reused), 200, CLOSING)
    box, kept = sandbox(allow(SITES)), witness.limit("UPSTREAM_SESSIONS")
    assert {fetch(box, number, tls=True).body for number in range(kept + 1)} == {b"False"}
    resumed = [fetch(box, number, tls=True).body for number in (1, 0)]
    witness.enforced("UPSTREAM_SESSIONS", kept + 1, resumed == [b"True", b"False"])


def test_datagrams_that_wait_for_a_look_up_are_bounded(sandbox, world, names, site, clock):
    room, size, names.mute = witness.limit("WAITING_DATAGRAM_BYTES"), 8000, True
    heard = world.echo_udp(site.host, 7)
    box = sandbox(allow(f'{SITES} ports = [7]; protocol = "udp"; mode = "raw";'))
    with box.connect("a.many.test", 7, udp=True) as flow:
        for number in range(2 * room // size):
            flow.send(bytes([number]) * size)
            settled(box)()
            clock.advance(0)
        wait_until(lambda: names.asked)
        names.mute = False
        clock.advance(witness.limit("LOOKUP_SECONDS"))
        flow.recv(size)
        flow.send(b"the last")
        wait_until(lambda: b"the last" in heard)
    witness.enforced("WAITING_DATAGRAM_BYTES", 2 * room // size * size,
                     heard[:-1] == [bytes([number]) * size for number in range(room // size)])


def open_requests(box, count, *request, **options):
    """On as many HTTP/2 connections as that takes. Returns once the inspector has read them."""
    clients = []
    for number in range(count):
        if number % 64 == 0:
            clients.append(Client(box, "a.many.test", "h2", tls=False))
        clients[-1].start(*request, **options)
    for client in clients:
        client.h2.ping(b"all read")
        client.flush()
        while not any(isinstance(event, h2.events.PingAckReceived)
                      for event in client.h2.receive_data(client.socket.recv(1 << 16))):
            pass
    return clients


def test_one_sandbox_has_only_so_many_requests_in_progress(sandbox, names, site):
    box, most, names.mute = sandbox(allow(SITES)), witness.limit("OPEN_REQUESTS"), True
    clients = open_requests(box, most)
    witness.enforced("OPEN_REQUESTS", most + 1, fetch(box, 0).outcome == (503, "too_many_requests"))
    assert clients and site.connections == 0


def test_denied_requests_at_decoys_are_bounded(sandbox, canaries):
    box = sandbox(allow(f'{SITES} methods = ["GET"];', on_deny="decoy"))
    clients = open_requests(box, witness.limit("DIVERTED_REQUESTS"), "/", "POST", more=True)
    with pytest.raises(Cut) as unanswered:
        clients[0].ask("/", "POST", body=b"")
    witness.enforced("DIVERTED_REQUESTS", witness.limit("DIVERTED_REQUESTS") + 1, unanswered)
    clients[0].stream = 1
    clients[0].end()
    assert clients[0].answer().status == 200
    canaries.assert_world_silent()


def serve_refusals(world, names, refusals):
    """HTTP/2 that turns so many requests away, each once it is whole. Gives their bodies' sizes."""
    sizes = []

    def serve(peer):
        server = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        server.initiate_connection()
        while data := peer.recv(1 << 16):
            for event in server.receive_data(data):
                if isinstance(event, h2.events.RequestReceived):
                    sizes.append(0)
                elif isinstance(event, h2.events.DataReceived):
                    sizes[-1] += len(event.data)
                    server.acknowledge_received_data(len(event.data), event.stream_id)
                elif isinstance(event, h2.events.StreamEnded) and len(sizes) <= refusals:
                    server.reset_stream(event.stream_id, h2.errors.ErrorCodes.REFUSED_STREAM)
                elif isinstance(event, h2.events.StreamEnded):
                    server.send_headers(event.stream_id, [(":status", "204")], end_stream=True)
            peer.sendall(server.data_to_send())

    host = world.add_host()
    world.listen(host, 80, serve)
    names.reset(host.ipv4)
    return sizes


@pytest.mark.parametrize("past", [False, True])
def test_a_request_is_sent_again_only_so_often(sandbox, world, names, past):
    most = witness.limit("RESENDS")
    sizes = serve_refusals(world, names, most + past)
    status = fetch(sandbox(allow(SITES)), 0, version="h2").status
    witness.enforced("RESENDS", most + past, status == 502)
    assert status in (502, 204)
    assert len(sizes) == 1 + most


@pytest.mark.parametrize("past", [False, True])
def test_a_long_body_is_not_sent_again(sandbox, world, names, past):
    size, sizes = witness.limit("RESENT_BYTES") + past, serve_refusals(world, names, 1)
    answer = fetch(sandbox(allow(SITES)), 0, version="h2", method="POST", body=bytes(size))
    assert (answer.status, sizes) == ((502, [size]) if past else (204, [size, size]))
    witness.enforced("RESENT_BYTES", size, answer.status == 502)


def test_a_udp_flow_is_recorded_when_the_next_takes_its_ticket(lab, world):
    """The inspector's clock stands still, so its own sweep cannot end the flow."""
    gateway, echo = clocked_gateway(lab, "fastpath", "inspector"), world.add_host()
    world.echo_udp(echo, 7)
    box = gateway.sandbox(allow(f'addresses = ["{echo.ipv4}"]; protocol = "udp";'))
    for message in (b"first", b"the second"):
        gateway.clocks["fastpath"].advance(witness.limit("UDP_ANSWERED_SECONDS") + 2)
        wait_until(lambda: box.info()["counters"]["flows"] == 0, "no flow")
        with box.connect(echo.ipv4, 7, udp=True) as flow:
            flow.send(message)
            assert flow.recv(99) == message
    box.wait_event(flow__state="relayed", flow__bytes_toserver=len(b"first"))
