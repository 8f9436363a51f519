# SPDX-License-Identifier: BSD-3-Clause
"""Ways in: namespaces, kernel interfaces and vhost-user sockets; `capture` and `forward`."""

import os
import socket
import struct
import threading

import pytest

from control_tools import ALLOW_OK, links
from lab import Namespace, wait_until


@pytest.fixture
def spaces():
    made = []
    yield lambda: made.append(Namespace()) or made[-1]
    for namespace in made:
        namespace.close()


def join_link(guest, device, number):
    guest.ip(f"address add 192.168.127.{number}/24 dev {device}",
             "route add default via 192.168.127.1")
    guest.resolv_conf.write_text("nameserver 192.168.127.1\n")


def test_a_namespace_gets_a_link_that_works_at_once(gateway, spaces, web):
    space = spaces()
    gateway.attach("--netns", space.path, "--ifname", "net1", "--link", "mtu=9000", "--link",
                   "ipv4=172.31.9.1/30", policy=ALLOW_OK)
    space.resolv_conf.write_text("nameserver 172.31.9.1\n")
    assert links(space)["net1"]["mtu"] == 9000
    for family in ("-4", "-6"):
        assert space.curl(family, "http://ok.test/").stdout == web.PAGE


def test_a_namespace_with_another_link_is_refused(gateway, spaces):
    space = spaces()
    space.link("side0", spaces(), "side1")
    result = gateway.cli("attach", "leaky", "--netns", space.path, check=False)
    assert result.returncode == 2 and "another link, side0" in result.stderr
    assert set(links(space)) == {"lo", "side0"}


def test_pins_pass_to_a_clone_but_not_to_a_reused_name(sandbox, web):
    first = sandbox(ALLOW_OK)
    pinned = ("--resolve", f"ok.test:443:{first.resolve('ok.test')}", "https://ok.test/")
    clone = sandbox(ALLOW_OK, pins_from=first.name)
    assert clone.curl(*pinned).stdout == first.curl(*pinned).stdout == web.PAGE
    first.detach()
    assert sandbox(ALLOW_OK, name=first.name).curl(*pinned, check=False).stdout != web.PAGE
    assert clone.curl(*pinned).stdout == web.PAGE


def test_the_hosts_stack_never_hears_an_interface(private_gateway, spaces, web):
    gateway, guest = private_gateway(), spaces()
    host = gateway.host
    host.link("vm0", guest, "eth0")
    join_link(guest, "eth0", 2)
    guest.ip(f"neighbour add 192.0.2.1 lladdr {links(host)['vm0']['address']} dev eth0",
             "route add 192.0.2.1 dev eth0")
    host.sysctl("net.ipv4.conf.all.rp_filter", 0)
    host.sysctl("net.ipv4.conf.vm0.rp_filter", 0)

    with host.socket(kind=socket.SOCK_DGRAM) as ear, guest.socket(kind=socket.SOCK_DGRAM) as mouth:
        ear.bind(("192.0.2.1", 5555))
        mouth.sendto(b"unguarded", ear.getsockname())
        assert ear.recv(99) == b"unguarded"

        port = gateway.attach("--interface", "vm0", policy=ALLOW_OK)
        assert guest.curl("http://ok.test/").stdout == web.PAGE
        assert "belongs to" in gateway.cli("attach", "b", "--interface", "vm0", check=False).stderr
        mouth.sendto(b"while it lives", ear.getsockname())
        gateway.kill()
        mouth.sendto(b"while it is dead", ear.getsockname())
        gateway.start()
        assert guest.curl("http://ok.test/").stdout == web.PAGE
        gateway.cli("verify", port.name)

        host.run("nft", "delete table netdev sallyport-vm0")
        assert "guards" in gateway.cli("verify", port.name, check=False).stdout
        mouth.sendto(b"unguarded again", ear.getsockname())
        assert ear.recv(99) == b"unguarded again"
    port.detach()
    assert "UP" not in links(host)["vm0"]["flags"]
    assert "sallyport" not in host.run("nft", "list", "tables").stdout


def test_an_interface_that_was_replaced_during_a_restart_is_left_alone(private_gateway):
    gateway = private_gateway()
    port = gateway.attach("--interface", "tap7", "--create-tap")
    gateway.stop()
    gateway.host.ip("link delete tap7", "tuntap add tap7 mode tap", "link set tap7 up")
    gateway.start()
    port.wait_event(control__cause="not_restored")
    assert "UP" in links(gateway.host)["tap7"]["flags"]
    gateway.host.ip("link delete tap7")
    gateway.host.run("nft", "delete table netdev sallyport-tap7")


def test_an_interface_that_the_host_uses_is_refused(gateway, spaces):
    gateway.host.link("used0", spaces(), "eth0")
    gateway.host.ip("address add 192.0.2.200/32 dev used0")
    result = gateway.cli("attach", "used", "--interface", "used0", check=False)
    assert "has the address 192.0.2.200" in result.stderr
    assert "sallyport" not in gateway.host.run("nft", "list", "tables").stdout


def test_a_tap_is_made_in_an_empty_namespace_and_removed_with_it(gateway, folder):
    jail = folder / "jail"
    port = gateway.attach("--interface", "tap0", "--netns", jail, "--create-tap",
                          "--tap-owner", "47001")
    shown = gateway.host.run("nsenter", f"--net={jail}", "ip", "-j", "-d", "address").json()
    assert [link["ifname"] for link in shown] == ["lo", "tap0"] and not shown[1]["addr_info"]
    assert shown[1]["linkinfo"]["info_data"]["user"] == 47001 and "UP" in shown[1]["flags"]
    port.detach()
    assert not jail.exists()


def test_a_bridge_of_several_hosts_is_one_sandbox(gateway, spaces, web, canaries):
    switch, outside, attacker, target = (spaces() for _ in range(4))
    switch.ip("link add br0 up type bridge")
    for number, (peer, device) in enumerate([(outside, "task0"), (attacker, "eth0"),
                                             (target, "eth0")], 1):
        switch.link(f"port{number}", peer, device)
        switch.ip(f"link set port{number} master br0")
        if peer is not outside:
            join_link(peer, device, number)
    port = gateway.attach("--interface", "task0", "--netns", outside.path, policy=ALLOW_OK)
    with target.socket() as service, attacker.socket() as client:
        service.bind(("", 2222))
        service.listen()
        client.connect(("192.168.127.3", 2222))
    for host in (attacker, target):
        assert host.curl("http://ok.test/").stdout == web.PAGE
        host.curl(f"http://{canaries.public.ipv4}/")
    port.detach()
    assert {event["src_ip"] for event in port.events(type="http", verdict="allow")} >= {
        "192.168.127.2", "192.168.127.3"}
    assert not port.events(dest_port=2222)
    canaries.assert_silent()


def asks_for_features(vmm):
    """VHOST_USER_GET_FEATURES, which any back end answers."""
    vmm.settimeout(30)
    vmm.sendall(struct.pack("<III", 1, 1, 0))
    return struct.unpack("<IIIQ", vmm.recv(20, socket.MSG_WAITALL))[0] == 1


@pytest.mark.parametrize("mode", ["server", "client"])
def test_vhost_user_reconnects_after_either_side_restarts(private_gateway, folder, mode):
    gateway, path = private_gateway(), str(folder / "vhost")
    port = gateway.attach("--vhost-user", path, "--vhost-mode", mode)
    listener = socket.socket(socket.AF_UNIX)
    if mode == "client":
        listener.bind(path)
        listener.listen()

    def connect():
        if mode == "client":
            return listener.accept()[0]
        vmm = socket.socket(socket.AF_UNIX)
        vmm.connect(path)
        return vmm

    for disturb in (None, None, lambda: gateway.kill_worker("fastpath"), gateway.restart, None):
        with connect() as vmm:
            assert asks_for_features(vmm)
            if disturb:
                disturb()
                assert vmm.recv(1) == b""
    port.detach()
    listener.close()
    assert os.path.exists(path) == (mode == "client")


def test_capture_streams_a_sandboxs_frames_alone(gateway, sandbox, folder):
    box, other = sandbox(), sandbox()
    path = folder / "live.pcap"
    with gateway.spawn("capture", box.name, "-w", path) as capture:
        box.wait_event(control__action="capture")
        other.resolve("unseen.test")
        box.resolve("seen.test")
        capture.wait_until(lambda: path.exists() and path.read_bytes().count(b"\x04seen") >= 2,
                           "the frames, while it still runs")
        box.detach()
        assert capture.wait() == 0
    shown = gateway.host.run("tcpdump", "-nr", "-", input=path.read_bytes()).stdout
    assert "A? seen.test" in shown and "unseen" not in shown


def test_forward_is_a_logged_way_in_that_quarantine_cuts(gateway, sandbox, folder):
    box, payload = sandbox(), os.urandom(3 << 20)

    def dial():
        caller = socket.socket(socket.AF_UNIX)
        caller.settimeout(30)
        caller.connect(str(folder / "in"))
        return caller

    with box.socket() as service, gateway.spawn("forward", box.name, "8080", "--listen",
                                                folder / "in") as forward:
        service.bind(("", 8080))
        service.listen()
        forward.wait_for_output("ready")
        with dial() as caller:
            threading.Thread(target=lambda: (caller.sendall(payload),
                                             caller.shutdown(socket.SHUT_WR))).start()
            with service.accept()[0] as guest:
                assert guest.makefile("rb").read() == payload
                guest.sendall(b"got it")
            assert caller.makefile("rb").read() == b"got it"
        closed = box.wait_event(control__action="forward_closed")
        assert (closed["control.bytes_in"], closed["control.bytes_out"]) == (len(payload), 6)
        assert gateway.api.request("POST", f"{box.route}/connect", {"port": 8081})[0] == 409

        with dial() as caller, service.accept()[0] as guest:
            guest.sendall(b"1")
            assert caller.recv(9) == b"1"
            gateway.cli("halt", box.name)
            assert caller.recv(9) == b""
        with dial() as caller:
            assert caller.recv(9) == b""
        wait_until(lambda: "quarantine" in forward.output)
        assert forward.stop() == 0 and not (folder / "in").exists()
    box.wait_event(type="flow", flow__state="closed", flow__bytes_toclient=lambda size:
                   (size or 0) > len(payload))
