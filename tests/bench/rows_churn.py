# SPDX-License-Identifier: BSD-3-Clause
"""Attach, first reply, detach: Sallyport's command line beside `ip` and `nft`."""

import functools
import socket
import time

from lab import Namespace, policy_file
from lab.namespace import connect
from lab.process import execute
from stage import Row

CYCLES = 40


@functools.cache
def echo_server(stage):
    host = stage.world.add_host()
    stage.world.echo_udp(host, 7)
    return host.ipv4


def cycle(stage, attach, detach):
    """Namespaces are made beforehand, and the commands run on the measured core."""
    boxes = [Namespace("churn") for _ in range(CYCLES)]
    address = echo_server(stage)
    with stage.measured():
        start = time.monotonic()
        for box in boxes:
            attach(box)
            with connect(box, address, 7, socket.SOCK_DGRAM) as client:
                client.send(b"first")
                assert client.recv(100) == b"first"
            detach(box)
        rate = CYCLES / (time.monotonic() - start)
    for box in boxes:
        assert "eth0" not in box.ip("link show")
        box.close()
    return rate


def by_gateway(stage):
    address = echo_server(stage)
    policy = policy_file(f'allow = ({{ addresses = ["{address}"]; protocol = "udp"; }});')
    state = ["--state", str(stage.gateway().state)]
    return cycle(stage,
                 lambda box: execute([str(stage.program), "attach", *state, "churn", "--netns",
                                      str(box.path), "--policy", str(policy)]),
                 lambda box: execute([str(stage.program), "detach", *state, "churn"]))


def by_hand(stage):
    def attach(box):
        stage.host.ip(f"link add churn0 up type veth peer name eth0 netns {box.path}",
                      "address add 10.98.0.1/24 dev churn0")
        box.ip("link set eth0 up", "address add 10.98.0.2/24 dev eth0",
               "route add default via 10.98.0.1")
        execute(["nft", "add", "rule", "ip", "churn", "through", "iifname", "churn0", "ip", "daddr",
                 echo_server(stage), "accept"])

    def detach(box):
        execute(["nft", "flush", "chain", "ip", "churn", "through"])
        stage.host.ip("link delete churn0")

    stage.world.ip("route replace 10.98.0.0/24 via 192.0.2.1")
    stage.host.run("nft", "-f", "-", input="""table ip churn {
        chain through { }
        chain gate { type filter hook forward priority 0; policy drop; iifname world0 accept
                     jump through; }
    }\n""")
    stage.host.sysctl("net.ipv4.ip_forward", 1)
    stage.cleanup.callback(stage.host.run, "nft", "delete", "table", "ip", "churn")
    stage.cleanup.callback(stage.host.sysctl, "net.ipv4.ip_forward", 0)
    return cycle(stage, attach, detach)


ROWS = [Row("attach", "Attach, first reply, detach", "cycles/s", "ip and nft", 4,
            by_gateway, by_hand)]
