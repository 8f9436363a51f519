# SPDX-License-Identifier: BSD-3-Clause
"""The gateway's sizes: sandboxes, the streams that each is sure of, and their descriptors."""

import contextlib
import json
import os
import re
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from control_tools import ALLOW_OK, descriptors, fetch, frozen, limit_files, metrics
from inspection import Client, allow, ask, read_to_end
from lab import BINARY, Namespace, wait_until, witness

ASSURED, SHARED = 2, 68
SIZES = f"""inspectors = 1; honeynets = 1; max_sandboxes = 5;
            assured_streams = {ASSURED}; shared_streams = {SHARED};"""
ORIGIN = allow('hosts = ["origin.test", "silent.test"];')
PORT = 7000


@pytest.fixture
def held():
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


def open_streams(box, count):
    """Requests on one HTTP/2 connection, to a server that never answers."""
    client = Client(box, "silent.test", "h2", tls=False)
    for _ in range(count):
        client.start("/held")
    client.ping()
    return client


def test_each_sandbox_keeps_its_streams_whatever_the_others_take(private_gateway, world, origin,
                                                                 held):
    world.listen(world.add_host("silent.test"), 80, read_to_end)
    gateway, few = private_gateway(SIZES), witness.limit("CROWDED_SHARE")
    origin.routes["/page"] = "a page"
    greedy, modest, last, late = (gateway.sandbox(ORIGIN) for _ in range(4))

    def is_refused(box):
        outcome = ask(box, "origin.test", "http/1.1", "/refused").outcome
        assert outcome in ((503, "streams_full"), (200, None))
        return outcome[0] == 503

    # The last quarter is for those that hold few, and the third of these takes the rest of it.
    taken = {greedy: ASSURED + SHARED * 3 // 4, modest: few,
             last: ASSURED + SHARED // 4 - (few - ASSURED)}
    for box, count in taken.items():
        held(open_streams(box, count))
        assert is_refused(box)
        if box is modest:
            witness.enforced("CROWDED_SHARE", few + 1, is_refused(box))
    assert metrics(gateway)["sallyport_streams_open"] == SHARED + 3 * ASSURED

    for box in (late, gateway.sandbox(ORIGIN)):
        held(open_streams(box, ASSURED - 1))
        assert ask(box, "origin.test", "http/1.1", "/page").body == b"a page"
        box.wait_event(type="http", http__url="/page")
        held(open_streams(box, 1))
        assert is_refused(box)
    witness.stopped(late, "streams_full", lambda: [request for request in origin.requests
                                                   if request.path == "/refused"])
    assert metrics(gateway)['sallyport_reasons_total{reason="streams_full"}'] > 0
    assert gateway.api("GET", "/v1/ready")["ready"]

    greedy.detach()
    assert not is_refused(late)

    # Each of these had its record before it left, and the record outlasts the gateway.
    gateway.kill()
    gateway.start()
    assert len(modest.events(type="http", verdict="allow", http__url="/held")) == few


def files_needed(gateway):
    with pytest.raises(AssertionError, match="limit is 1000.*run more inspectors") as refusal:
        limit_files(gateway, 1000).start()
    return int(re.search(r"inspector process needs (\d+) open files", str(refusal.value))[1])


def test_silent_connections_cannot_take_all_descriptors(private_gateway, origin, held):
    gateway = private_gateway("inspectors = 1; assured_streams = 1; shared_streams = 4;"
                              "max_sandboxes = 2;", start=False)
    # Half of the descriptors that are left over go to connections.
    greedy = limit_files(gateway, files_needed(gateway) + 2).start().sandbox(ORIGIN)
    address = greedy.resolve("origin.test")
    for _ in range(1 + 4 + 1):
        held(Client(greedy, "origin.test", "h2", tls=False)).ping()
    with pytest.raises(ConnectionResetError), greedy.connect(address, 80) as refused:
        refused.recv(1)
    witness.stopped(greedy, "connections_full", lambda: origin.connections)
    assert ask(gateway.sandbox(ORIGIN), "origin.test").status == 200


def test_signed_in_connections_cannot_take_the_last_quarter(private_gateway, origin, held):
    """Each keeps a connection to the server for itself, which counts as one more."""
    gateway = private_gateway(SIZES.replace("sandboxes = 5", "sandboxes = 2"), start=False)
    limit_files(gateway, files_needed(gateway)).start()
    greedy, modest = gateway.sandbox(ORIGIN), gateway.sandbox(ORIGIN)
    clients = [held(Client(greedy, "origin.test", tls=False))
               for _ in range(ASSURED + SHARED * 3 // 4)]
    for client in clients:
        assert client.ask(headers=[("authorization", "NTLM made-up")]).status == 200
    for _ in range(witness.limit("CROWDED_SHARE")):
        assert held(Client(modest, "origin.test", tls=False)).ask().status == 200


def test_one_sandbox_cannot_take_all_dials(private_gateway, world, held):
    files, server = 600, world.add_host()
    heard = world.echo_udp(server, PORT)
    policy = allow(f'addresses = ["{server.ipv4}"]; protocol = "udp"; ports = [{PORT}];')
    gateway = limit_files(private_gateway("inspectors = 1; honeynets = 1;", start=False), files)
    greedy, other = (gateway.start().sandbox(policy), gateway.sandbox(policy))

    def flow(box, datagram):
        client = held(box.connect(server.ipv4, PORT, udp=True))
        client.send(datagram)
        return client

    for _ in range(ASSURED + files // 6 * 3 // 4):
        assert flow(greedy, b"fits").recv(9) == b"fits"
    flow(greedy, b"one more")
    witness.stopped(greedy, "dials_full", lambda: b"one more" in heard)
    assert flow(other, b"its own").recv(9) == b"its own"


def test_max_sandboxes_refuses_the_next_and_a_lower_one_loses_none(private_gateway, web):
    gateway = private_gateway("inspectors = 1; max_sandboxes = 2;")
    boxes = [gateway.sandbox(ALLOW_OK) for _ in range(2)]
    with pytest.raises(AssertionError, match="429.*2 sandboxes .* raise max_sandboxes"):
        gateway.sandbox()
    assert metrics(gateway)['sallyport_attaches_refused_total{limit="max_sandboxes"}'] == 1

    gateway.stop()
    gateway.config.write_text(gateway.config.read_text().replace("sandboxes = 2", "sandboxes = 1"))
    gateway.start()
    assert "streams are set aside for only 1 sandboxes" in gateway.diagnostics
    gateway.expect("streams are set aside")
    assert [fetch(box) for box in boxes] == [web.PAGE] * 2
    boxes[0].detach()
    with pytest.raises(AssertionError, match="429"):
        gateway.sandbox()


def test_a_start_says_how_many_descriptors_it_needs(private_gateway):
    gateway = private_gateway("max_sandboxes = 4; shared_streams = 1000; inspectors = 1;",
                              start=False)
    needed = files_needed(gateway)
    with pytest.raises(AssertionError, match=f"needs {needed} open files"):
        limit_files(gateway, needed - 1).start()
    assert metrics(limit_files(gateway, needed).start())["sallyport_sandboxes_assured"] == 4


def test_control_holds_one_descriptor_for_a_namespace(private_gateway):
    gateway, more = private_gateway(), 8
    gateway.sandbox()
    before = descriptors(gateway)[0]
    for _ in range(more):
        gateway.sandbox()
    wait_until(lambda: descriptors(gateway)[0] <= before + more, "the API's connections to close")


def test_a_flood_of_changes_in_one_namespace_hides_none_in_another(private_gateway):
    """The namespaces share one socket for notifications, which overflows while control stands."""
    gateway, elsewhere = private_gateway(), Namespace()
    noisy, quiet = gateway.sandbox(), gateway.sandbox()
    noisy.ip(*(f"link property add dev lo altname {number:a>113}" for number in range(300)))
    with frozen([gateway.process.pid]):
        noisy.ip(*(f"link set lo mtu {2000 + number}" for number in range(500)))
        quiet.link("side0", elsewhere, "side1")
    assert "side0" in quiet.wait_event(type="alert", alarm="bypass")["sallyport.detail"]
    noisy.detach()
    assert not noisy.events(type="alert")
    elsewhere.close()


def test_a_second_link_is_noticed_without_the_right_to_hear_all_namespaces(private_gateway):
    gateway, elsewhere = private_gateway(start=False), Namespace()
    gateway.program = gateway.folder / "deaf"
    gateway.program.write_text(
        f'#!/bin/sh\nexec setpriv --bounding-set -net_broadcast {BINARY} "$@"\n')
    gateway.program.chmod(0o755)
    box = gateway.start().sandbox()
    box.link("side0", elsewhere, "side1")
    assert "side0" in box.wait_event(type="alert", alarm="bypass")["sallyport.detail"]
    elsewhere.close()


def test_control_is_never_listed_among_the_processes_of_a_sandbox(gateway):
    """A harness may kill whatever `ip netns pids` lists, which reads this link."""
    link = f"/proc/{gateway.process.pid}/ns/net"
    seen = {os.readlink(link)}
    with ThreadPoolExecutor() as pool:
        attaching = pool.submit(lambda: [gateway.sandbox() for _ in range(10)])
        while not attaching.done():
            seen.add(os.readlink(link))
    assert len(attaching.result()) == 10 and len(seen) == 1


def test_the_index_of_a_version_with_fewer_slots_is_still_believed(private_gateway):
    """That version had 4,096 slots, so it kept this sandbox's entry in the first."""
    gateway = private_gateway("max_sandboxes = 4;")
    box = gateway.sandbox()
    gateway.kill()
    saved, index = gateway.state / f"sandboxes/{box.name}.json", gateway.state / "log.index"
    stored = json.loads(saved.read_text())
    saved.write_text(json.dumps(stored | {"id": 4096}))
    with index.open("r+b") as file:
        file.seek(file.read(1 << 16).index(struct.pack("=Q", stored["id"]) + box.name.encode()))
        file.write(struct.pack("=Q", 4096))
    (gateway.state / "events.jsonl").write_text("")
    gateway.expect("is shorter than it was left")
    gateway.start()
    assert box.info()["id"] == 4096
    # Only the index knows how many lines are missing.
    assert box.wait_event(control__action="lost", control__cause="truncated")["control.count"] == 1
