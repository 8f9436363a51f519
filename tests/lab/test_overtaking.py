# SPDX-License-Identifier: BSD-3-Clause
"""Single orders of operations that chance seldom gives. A frozen worker makes each one certain."""

import contextlib
import fcntl
import http.client
import json
import os
import queue
import select
import signal
import socket
import struct
import termios

import pytest
from control_tools import ALLOW_OK, fetch, frozen, is_cut_off
from inspection import allow

from lab import wait_until
from lab.settings import PATIENCE


@pytest.fixture(scope="module")
def patient(lab):
    """A gateway that does not replace a frozen worker."""
    return lab.gateway("worker_timeout = 600; release_approvals = 1;")


def queued(connection, direction):
    return struct.unpack("i", fcntl.ioctl(connection, direction, bytes(4)))[0]


@contextlib.contextmanager
def begun(gateway, method, route, body=None):
    """The connection of a request that control has acted on, and may not have answered."""
    text = "" if body is None else json.dumps(body)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE)
        connection.connect(str(gateway.state / "control.sock"))
        connection.sendall(f"{method} {route} HTTP/1.1\r\nHost: localhost\r\n"
                           f"Content-Length: {len(text)}\r\n\r\n{text}".encode())
        wait_until(lambda: not queued(connection, termios.TIOCOUTQ), "control to read the request")
        gateway.api("GET", "/v1/status")
        yield connection


def answer_to(connection):
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.load(response)


def test_an_approval_does_not_release_a_halt_that_came_after_it(patient, web):
    box = patient.sandbox(ALLOW_OK)
    release = ("POST", f"{box.route}/release", {"reason": "harmless"})
    patient.api("POST", f"{box.route}/halt", {})
    with contextlib.ExitStack() as stack:
        # An approval waits for the honeynet, and a halt does not.
        with frozen(patient.pids("honeynet")):
            approval = stack.enter_context(begun(patient, *release))
            patient.api("POST", f"{box.route}/halt", {"reason": "there is more"})
        status, reply = answer_to(approval)
    assert status == 409 and "halted again" in reply["error"], reply
    assert is_cut_off(box) and not box.events(control__action="approve")
    assert patient.api(*release)["released"] and fetch(box) == web.PAGE


def test_a_halt_of_all_waits_for_a_sandbox_that_is_being_detached(private_gateway):
    gateway = private_gateway("worker_timeout = 600;")
    box = gateway.sandbox(ALLOW_OK)
    with contextlib.ExitStack() as stack:
        with frozen(gateway.pids("inspector")):
            detach = stack.enter_context(begun(gateway, "DELETE", box.route))
            halt = stack.enter_context(begun(gateway, "POST", "/v1/halt", {}))
            assert not select.select([halt], [], [], 0)[0], "the inspector still has its flows"
        assert [each["name"] for each in answer_to(halt)[1]["sandboxes"]] == [box.name]
        assert answer_to(detach)[1]["halted"]


def test_a_halt_of_all_does_not_fail_on_a_process_that_has_just_ended(lab, private_gateway):
    gateway = private_gateway("worker_timeout = 600;")
    with contextlib.ExitStack() as stack:
        process = stack.enter_context(lab.host.spawn("sleep", "600"))
        box = gateway.sandbox(pid=process.pid)
        with frozen(gateway.pids("inspector")):
            os.kill(process.pid, signal.SIGKILL)
            wait_until(lambda: not process.running and gateway.api.request(
                "GET", box.route)[0] != 200, "the detach to begin")
            halt = stack.enter_context(begun(gateway, "POST", "/v1/halt", {"pause": True}))
        status, reply = answer_to(halt)
    assert status == 200 and [each["name"] for each in reply["sandboxes"]] == [box.name], reply


@pytest.mark.parametrize("role", ["fastpath", "resolver"])
def test_a_sandbox_that_a_new_worker_refuses_is_detached(private_gateway, web, role):
    gateway = private_gateway()
    box, bystander = gateway.sandbox(ALLOW_OK), gateway.sandbox(ALLOW_OK)
    (gateway.state / f"sandboxes/{box.name}.pins").unlink()
    gateway.expect(f"{role}: ")
    gateway.kill_worker(role)
    event = box.wait_event(control__action="detach", control__cause="not_restored")
    assert event["sallyport.detail"].startswith(f"{role}: ")
    assert gateway.api.request("GET", box.route)[0] == 404
    assert fetch(bystander) == web.PAGE


@pytest.mark.parametrize("mode", ["raw", "inspect"])
def test_what_a_dead_inspector_had_queued_does_not_leave_after_a_halt(patient, world, mode):
    host, accepted = world.add_host(f"{mode}.slow.test"), queue.Queue()
    world.listen(host, 80, lambda connection: accepted.put(connection.dup()))
    box = patient.sandbox(allow(f'hosts = ["{host.name}"]; ports = [80]; mode = "{mode}";'))
    with box.connect(host.name, 80) as client:
        client.sendall(f"PUT / HTTP/1.1\r\nHost: {host.name}\r\n"
                       f"Content-Length: {1 << 30}\r\n\r\n".encode())
        client.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            for _ in range(1024):
                client.send(bytes(1 << 16))
        with accepted.get(timeout=PATIENCE) as server:
            wait_until(lambda: queued(server, termios.FIONREAD), "the upload to begin")
            patient.kill_worker("inspector")
            patient.api("POST", f"{box.route}/halt", {})
            # Only a reset empties the kernel's queue. After a close it is sent as the server reads.
            server.settimeout(PATIENCE)
            late = -queued(server, termios.FIONREAD)
            with pytest.raises(ConnectionResetError):
                while piece := server.recv(1 << 16):
                    late += len(piece)
                pytest.fail(f"it was closed, after {late} more bytes")
