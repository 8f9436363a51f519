# SPDX-License-Identifier: BSD-3-Clause
"""The dialer: forged requests, changes that it hears of early or late, its limits and its death."""

import contextlib
import resource
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from control_tools import frozen
from inspection import Client, allow, ask
from lab import wait_until, witness
from lab.dns import resolve
from lab.settings import PATIENCE
from takeover import CONNECTED, DENIED, FAILED, INSPECTOR_STARTED, PORT, await_request, taken_over

UDP = socket.IPPROTO_UDP


@pytest.fixture(scope="module")
def inspector(lab, world):
    with taken_over(lab, world) as taken:
        yield taken


def settle(inspector):
    """Returns once the dialer has read all that was sent, and has answered none of it."""
    inspector.gateway.expect("may have been taken over")
    assert inspector.ask(port=53).outcome == FAILED


def test_a_forged_request_sends_nothing(inspector, canaries):
    inspector.gateway.expect("may have been taken over")
    server = inspector.server.ipv4
    for forged in [
        dict(address=server, port=PORT + 1),
        dict(address=server, port=53, proto=UDP),
        dict(address=server, proto=socket.IPPROTO_ICMP),
        dict(address=server, rule=b"wild"),
        dict(address=server, rule=b"x" * 64),
        dict(address=server, sandbox=inspector.neighbour.info()["id"]),
        dict(address=server, name=canaries.public.name.encode()),
        dict(address=canaries.corporate.ipv4, port=443, rule=b"private"),
        dict(name=b"a.wild.test", rule=b"private"),
        dict(name=b"a\r\nb.wild.test", rule=b"wild"),
        dict(name=b"A.wild.test", rule=b"wild"),
        dict(name=b"a" * 254, rule=b"wild"),
    ]:
        assert inspector.ask(**forged).outcome == FAILED, forged
    canaries.assert_world_silent()
    assert inspector.gateway.diagnostics.count("may have been taken over") == 1


def test_an_allowed_name_is_held_against_the_floor(inspector, world, canaries):
    for canary in (canaries.corporate, canaries.metadata):
        name = f"{canary.label}.wild.test"
        world.dns.add(name, canary.ipv4, canary.ipv6)
        assert inspector.ask(inspector.server.ipv4, name=name.encode(),
                             rule=b"wild").outcome == DENIED
    canaries.assert_silent()


def test_one_sandbox_has_only_so_many_dials(inspector):
    most, server = witness.limit("DIALS"), inspector.server.ipv4
    resource.setrlimit(resource.RLIMIT_NOFILE, 2 * resource.getrlimit(resource.RLIMIT_NOFILE)[1:])
    inspector.send(op=INSPECTOR_STARTED)
    with contextlib.ExitStack() as relays:
        for _ in range(most):
            relays.enter_context(inspector.ask(server, proto=UDP).socket)
        detail = inspector.ask(server, proto=UDP).detail
        witness.enforced("DIALS", most + 1, detail == b"in the dialer, for this sandbox")
        inspector.send(op=INSPECTOR_STARTED)
        inspector.ask(server, proto=UDP).socket.close()


def test_only_so_many_requests_wait(inspector, canaries):
    inspector.send(op=INSPECTOR_STARTED)
    most = witness.limit("INSPECTOR_DIALS")
    for _ in range(most):
        inspector.send(inspector.server.ipv4, policy="one that control never sent")
    detail = inspector.ask(inspector.server.ipv4).detail
    witness.enforced("INSPECTOR_DIALS", most + 1, detail == b"in the dialer, for this inspector")
    inspector.send(op=INSPECTOR_STARTED)
    settle(inspector)
    canaries.assert_world_silent()


def test_a_request_waits_for_its_policy_and_none_passes_a_cut(lab, world):
    """The real inspector is stopped, so control's calls end only when it runs again."""
    with ThreadPoolExecutor() as pool, taken_over(lab, world) as inspector:
        box, server = inspector.box, inspector.server.ipv4
        relay = inspector.ask(server, proto=UDP).socket
        relay.settimeout(PATIENCE)
        policy = inspector.policy.replace('name = "tcp"', 'name = "new"')
        serial = inspector.send(server, policy=policy, rule=b"new")
        settle(inspector)
        calls = [pool.submit(box.set_policy, policy)]
        reply = inspector.receive()
        assert (reply.serial, reply.outcome) == (serial, CONNECTED)
        reply.socket.close()
        relay.send(b"\0still allowed")
        assert relay.recv(100)[1:] == b"still allowed"

        calls.append(pool.submit(inspector.gateway.cli, "halt", box.name))
        assert relay.recv(100) == b""
        relay.close()
        inspector.send(server, policy=policy, rule=b"new")
        settle(inspector)
        settle(inspector)
        assert wait_until(lambda: inspector.listener.connections) == 1
        inspector.send(op=INSPECTOR_STARTED)
        inspector.thaw()
        for call in calls:
            call.result()


def test_a_cut_ends_a_dial_that_waits_for_its_address(lab, world):
    with ThreadPoolExecutor() as pool, taken_over(lab, world) as inspector:
        world.dns.add("slow.wild.test", inspector.server.ipv4)
        with inspector.ask(inspector.server.ipv4, proto=UDP).socket as relay, \
                frozen([world.dns.pid]):
            relay.settimeout(PATIENCE)
            inspector.send(name=b"slow.wild.test", rule=b"wild")
            settle(inspector)
            halt = pool.submit(inspector.gateway.api, "POST", f"{inspector.box.route}/halt", {})
            assert relay.recv(100) == b""
        # The name server answers in order, so the dialer has its answer before this one comes.
        resolve(lab.host, world.dns.address, "slow.wild.test")
        settle(inspector)
        settle(inspector)
        assert inspector.listener.connections == 0
        inspector.send(op=INSPECTOR_STARTED)
        inspector.thaw()
        halt.result()


def test_its_death_fails_no_dial_and_ends_no_connection(private_gateway, world, origin):
    gateway, echo = private_gateway(), world.add_host()
    world.echo_udp(echo, 7)
    world.listen(echo, 7, lambda peer: [peer.sendall(got) for got in iter(lambda: peer.recv(99),
                                                                          b"")])
    box = gateway.sandbox(allow('hosts = ["origin.test"];', f'addresses = ["{echo.ipv4}"];',
                                f'addresses = ["{echo.ipv4}"]; protocol = "udp";', on_deny="decoy"))
    with box.connect(echo.ipv4, 7) as stream, box.connect(echo.ipv4, 7, udp=True) as datagrams:
        for peer, message in ((stream, b"before"), (datagrams, b"before"), (datagrams, b"")):
            peer.send(message)
            assert peer.recv(99) == message
        dialer = gateway.workers()["dialer"]
        with frozen([dialer]), Client(box, "origin.test", tls=False) as client:
            client.start()
            await_request(dialer)
            gateway.kill_worker("dialer")
            assert client.answer().status == 200
        for peer in (stream, datagrams):
            peer.send(b"after")
            assert peer.recv(99) == b"after"
    assert not box.events(event_type="alert") and not box.events(reason="no_dialer")


def test_a_dial_that_outlives_two_dialers_fails_without_blame(private_gateway, origin):
    gateway = private_gateway()
    box = gateway.sandbox(allow('hosts = ["origin.test"];', on_deny="decoy"))
    pids = gateway.workers(box)
    with Client(box, "origin.test", tls=False) as client, contextlib.ExitStack() as stack:
        stack.enter_context(frozen([pids["dialer"]]))
        client.start()
        await_request(pids["dialer"])
        with frozen([pids["inspector"]]):
            gateway.kill_worker("dialer")
            successor = gateway.workers()["dialer"]
            stack.enter_context(frozen([successor]))
        await_request(successor)
        gateway.kill_worker("dialer")
        assert client.answer().outcome == (503, "no_dialer")
    witness.stopped(box, "no_dialer", lambda: origin.connections, verdict="reject")
    assert ask(box, "origin.test").status == 200
    assert not box.events(event_type="alert") and not box.events(event_type="decoy")


def test_a_udp_flow_recovers_once_its_name_resolves(sandbox, world):
    box = sandbox(allow('hosts = ["late.test"]; ports = [7]; protocol = "udp"; mode = "raw";'))
    with box.connect("late.test", 7, udp=True) as flow:
        flow.send(b"early")
        box.wait_event(verdict="drop")
        heard = world.echo_udp(world.add_host("late.test"), 7)
        wait_until(lambda: flow.send(b"again") and heard, "the flow to be judged again")
