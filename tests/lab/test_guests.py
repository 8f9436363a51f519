# SPDX-License-Identifier: BSD-3-Clause
"""A real Linux guest under QEMU, on vhost-user and on a TAP that QEMU owns.

Booting is slow, so one guest has an interface of every kind, each attached as its own sandbox.
"""

import hashlib
import random
import re
import socket
from dataclasses import dataclass
from pathlib import Path

import pytest

from lab import Attachment, Gateway, Namespace, new_folder, scale, wait_until
from lab.guest import GUEST_PATIENCE, Guest, Nic, initrd

POLICY = 'allow = ({ name = "site"; hosts = ["ok.test", "origin.test"]; });'
NO_OFFLOADS = ",".join(f"{feature}=off" for feature in (
    "csum", "gso", "host_tso4", "host_tso6", "host_ecn", "host_ufo",
    "guest_csum", "guest_tso4", "guest_tso6", "guest_ecn", "guest_ufo"))
CSUM, GUEST_TSO4, HOST_TSO4, MERGEABLE, QUEUES = 0, 7, 11, 15, 22  # virtio-net's feature bits

# The gateway's role, the device's properties, and the feature bits that must be on and off.
KINDS = {
    "server": ("", {CSUM, GUEST_TSO4, HOST_TSO4, MERGEABLE}, set()),
    "client": (f"{NO_OFFLOADS},mrg_rxbuf=off", set(), {CSUM, GUEST_TSO4, HOST_TSO4, MERGEABLE}),
    "queues": ("mrg_rxbuf=off", {GUEST_TSO4, QUEUES}, {MERGEABLE}),
    "tap": ("", {CSUM, GUEST_TSO4, HOST_TSO4}, set()),
}
EVERY_KIND = pytest.mark.parametrize("kind", KINDS)


@dataclass
class Machine:
    gateway: Gateway
    image: Path
    nics: list[Nic]
    ports: dict[str, Attachment]
    guest: Guest

    def run(self, kind, script, **options):
        return self.guest.run(script, list(KINDS).index(kind), **options).stdout

    def every_port_works(self, page):
        wait_until(lambda: all(port.info()["connected"] for port in self.ports.values()),
                   "every port to be connected")
        for kind in KINDS:
            wait_until(lambda: self.run(kind, "wget -qO- http://ok.test/", check=False) == page,
                       f"the page on the {kind} port", GUEST_PATIENCE)


@pytest.fixture(scope="module")
def machine(lab):
    gateway, folder = lab.gateway(), new_folder()
    nics = [Nic("guest0" if kind == "tap" else folder / kind, listens=kind == "client",
                properties=properties, queues=2 if kind == "queues" else 1)
            for kind, (properties, _, _) in KINDS.items()]
    lab.host.ip("tuntap add guest0 mode tap vnet_hdr")
    ports = {kind: gateway.attach("--vhost-user", folder / kind, policy=POLICY)
             for kind in ("server", "queues")}
    ports["tap"] = gateway.attach("--interface", "guest0", policy=POLICY)
    ports["client"] = gateway.attach("--vhost-user", folder / "client", "--vhost-mode", "client",
                                     policy=POLICY)
    image = initrd({"ca.pem": gateway.ca})
    made = Machine(gateway, image, nics, ports, Guest(lab.host, nics, image).boot())
    yield made
    made.guest.kill()


@EVERY_KIND
def test_the_guest_gets_a_lease_and_the_features(machine, kind):
    _, on, off = KINDS[kind]
    assert re.search(r"inet 192\.168\.127\.1\d\d/24", machine.run(kind, "ip address"))
    bits = machine.run(kind, "cat /sys/class/net/eth*/device/features")
    features = {bit for bit, value in enumerate(bits) if value == "1"}
    assert on <= features and not off & features
    assert machine.ports[kind].info()["connected"]


@EVERY_KIND
def test_the_guest_gets_the_allowed_page_and_a_decoy(machine, web, kind):
    pages = machine.run(kind, "curl -sSf4 https://ok.test/ https://denied.test/")
    assert pages.startswith(web.PAGE) and pages.count(web.PAGE) == 1 and pages != web.PAGE
    machine.ports[kind].wait_event(type="http", verdict="allow", http__hostname="ok.test")
    machine.ports[kind].wait_event(type="decoy", http__hostname="denied.test")
    assert "denied.test" not in {request["host"] for request in web.requests}


@EVERY_KIND
@pytest.mark.parametrize("family", [4, 6])
def test_bulk_data_arrives_intact_both_ways(machine, origin, kind, family):
    origin.routes["/data"] = data = random.Random(kind).randbytes(scale(2, 24) << 20)
    if family == 6:
        wait_until(lambda: "fd5a:11:" in machine.run(
            kind, "/usr/bin/ip -6 address show scope global -tentative"), "an address by SLAAC")
    machine.run(kind, f"curl -sSf{family} -o /tmp/data http://origin.test/data "
                      f"--next -sSf{family} -T /tmp/data http://origin.test/back && rm /tmp/data")
    assert origin.requests[-1].sha256 == hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize("queue", [1, 0])
def test_every_queue_is_served(machine, web, queue):
    # The guest's one processor is steered to the queue, so all that it sends goes there.
    shown = machine.run("queues", f"""set -e; /usr/bin/ethtool -L eth2 combined 2
        cd /sys/class/net/eth2/queues; echo 0 >tx-{1 - queue}/xps_cpus; echo 1 >tx-{queue}/xps_cpus
        cat tx-{1 - queue}/xps_cpus tx-{queue}/xps_cpus
        curl -sSf4 -H 'Connection: close' 'http://ok.test/?[1-4]'""")
    assert shown == "0\n1\n" + web.PAGE * 4


@EVERY_KIND
def test_nothing_leaks_from_the_guest(machine, world, canaries, kind):
    port = machine.ports[kind]
    machine.run(kind, "".join(
        f"wget -qO/dev/null http://{canary.ipv4}/ & ping -c1 -W1 {canary.ipv4} & "
        f"traceroute -n -q1 -w1 -f9 -m9 {canary.ipv4} & "
        f"nslookup -type=a {canary.name} {world.dns.address} & " for canary in canaries.all)
        + "wait")
    for canary in canaries.all:
        port.wait_event(type="dns", dns__rrname=canary.name)
        for proto in ("TCP", "UDP", "ICMP"):
            port.wait_event(type="flow", dest_ip=canary.ipv4, proto=proto, verdict="decoy")
    canaries.assert_world_silent()


def test_the_host_never_hears_the_guest_even_while_the_gateway_is_dead(lab, machine, web):
    """The guest broadcasts, which a host takes in on any interface, with no address or route."""
    shout = "udhcpc -i eth3 -s /bin/true -n -q -t 1 -T 1"

    def frames_from_the_guest():
        link = lab.host.run("ip", "-j", "-s", "link", "show", "guest0").json()[0]
        return link["stats64"]["rx"]["packets"]

    with lab.host.socket(kind=socket.SOCK_DGRAM) as server:
        server.bind(("", 67))
        machine.run("tap", shout)
        machine.gateway.kill()
        try:
            before = frames_from_the_guest()
            machine.run("tap", shout, check=False)
            assert frames_from_the_guest() > before
            with lab.host.socket(kind=socket.SOCK_DGRAM) as control:
                control.sendto(b"control", ("127.0.0.1", 67))
            assert server.recv(2000) == b"control"
        finally:
            machine.gateway.start()
    machine.every_port_works(web.PAGE)


def test_the_guest_carries_on_after_the_gateway_restarts(machine, web):
    address = machine.run("server", "curl -4so/dev/null -w%{remote_ip} http://ok.test/")
    machine.gateway.restart()
    machine.every_port_works(web.PAGE)
    assert machine.run("server", f"curl -sS --resolve ok.test:80:{address} ok.test") == web.PAGE


def test_the_guest_carries_on_after_the_fast_path_dies(machine, web):
    machine.gateway.kill_worker("fastpath")
    machine.every_port_works(web.PAGE)


def test_the_guest_reboots(machine, web):
    machine.guest.reboot()
    machine.every_port_works(web.PAGE)


def test_a_new_vmm_takes_over_the_ports(lab, machine, web):
    machine.guest.kill()
    for kind in ("server", "client", "queues"):
        wait_until(lambda: not machine.ports[kind].info()["connected"], f"{kind} to hang up")
    machine.guest = Guest(lab.host, machine.nics, machine.image).boot()
    machine.every_port_works(web.PAGE)


def test_clones_with_one_mac_and_address_work_side_by_side(machine, web):
    gateway = machine.gateway

    def start(*flags, policy=POLICY, snapshot=None):
        jail = Namespace("jail")
        port = gateway.attach("--interface", "tap0", "--netns", jail.path, "--create-tap", *flags,
                              policy=policy)
        return port, Guest(jail, [Nic("tap0")], machine.image, snapshot)

    parent_port, parent = start()
    with parent:
        address = parent.boot().run("curl -4so/dev/null -w%{remote_ip} http://ok.test/").stdout
        cached = f"curl -sS --resolve ok.test:80:{address} http://ok.test/"
        snapshot = parent.snapshot()
        heir_port, heir = start("--pins-from", parent_port.name, snapshot=snapshot)
        orphan_port, orphan = start(snapshot=snapshot)
        with heir, orphan:
            identity = "cat /sys/class/net/eth0/address; ip -4 -o address"
            assert heir.boot().run(identity).stdout == parent.run(identity).stdout
            for guest in (heir, parent, heir):
                assert guest.run(cached).stdout == web.PAGE
            heir_port.wait_event(type="http", verdict="allow")

            assert orphan.boot().run(cached).stdout != web.PAGE
            orphan_port.wait_event(type="flow", reason="unpinned")
            assert orphan.run("wget -qO- http://ok.test/").stdout == web.PAGE
