# SPDX-License-Identifier: BSD-3-Clause
"""A vhost-user peer that breaks the protocol harms only its own guest."""

import contextlib
import struct

import pytest

from vmm import GET_FEATURES, SLOTS, Vmm, message

POSTCOPY_ADVISE, GET_INFLIGHT_FD = 28, 31
REFUSED = {
    "post-copy": message(POSTCOPY_ADVISE),
    "in-flight": message(GET_INFLIGHT_FD, struct.pack("<QQHH4x", 0, 0, 1, 8)),
    "too long": message(GET_FEATURES, bytes(2000)),
}


@pytest.fixture
def peer(gateway, folder, sandbox, web):
    """The lab fails any test in which the fast path dies; here a neighbour must work on, too."""
    neighbour = sandbox('allow = ({ hosts = ["ok.test"]; });')
    port = gateway.attach("--vhost-user", folder / "vhost")
    with Vmm(folder / "vhost") as vmm:
        yield port, vmm
        assert neighbour.curl("https://ok.test/").stdout == web.PAGE


@pytest.mark.parametrize("kind", REFUSED)
def test_a_request_that_was_never_offered_ends_the_connection(peer, kind):
    _, vmm = peer
    vmm.socket.sendall(REFUSED[kind])
    with contextlib.suppress(ConnectionResetError):
        assert vmm.socket.recv(100) == b""


def test_frames_of_half_a_megabyte(peer):
    port, vmm = peer
    vmm.start().send([(0, b"")] * SLOTS, claimed_size=480_000)
    port.wait_event(reason="packet_truncated")
