# SPDX-License-Identifier: BSD-3-Clause
"""What the gateway does about its host: workers that die, links, hugepages, the resolver file."""

import os
import signal
from pathlib import Path

import pytest

from lab import Namespace, linux, unique, wait_until, witness
from rigged import clocked_gateway, rigged_gateway

FREE_HUGEPAGES = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages")
ALLOW = 'allow = ({ hosts = ["ok.test"]; });'


def why_not_ready(gateway):
    status, reply = gateway.api.request("GET", "/v1/ready")
    return None if status == 200 else reply["error"]


def test_a_worker_that_keeps_dying_makes_the_gateway_not_ready(lab):
    gateway = clocked_gateway(lab, "control")
    clock = gateway.clocks["control"]
    for deaths in range(1, witness.limit("WORKER_DEATHS") + 2):
        gateway.kill_worker("signer", wait=False)
        wait_until(lambda: len(gateway.events.find(control__action="worker_died")) == deaths)
        clock.advance(1)
        wait_until(gateway.ready)
        witness.enforced("WORKER_DEATHS", deaths, why_not_ready(gateway))
    assert why_not_ready(gateway) == "the signer process keeps dying"
    assert "sallyport_ready 0\n" in gateway.api("GET", "/metrics")
    assert gateway.events.find(control__action="worker_died")[-1]["control"]["failing"]

    seconds = 0
    for step in (witness.limit("WORKER_STEADY_SECONDS") - 2, 3):
        clock.advance(step)
        seconds += step
        witness.enforced("WORKER_STEADY_SECONDS", seconds, not why_not_ready(gateway))


def test_a_death_by_the_filter_names_the_call(lab):
    """On this signal, a rigged worker makes a call that no list has."""
    gateway = rigged_gateway(lab, [])
    gateway.expect_death("signer")
    gateway.expect("by its filter")
    os.kill(gateway.workers()["signer"], signal.SIGUSR2)
    event = gateway.events.wait(control__action="worker_died")
    assert event["sallyport"]["detail"] == "was killed by its filter, for the system call getpgid"


@pytest.mark.parametrize("port", ["uplink", "inside"])
def test_a_link_that_is_down_makes_the_gateway_not_ready(lab, private_gateway, port):
    device, switch = unique("port"), Namespace()
    lab.host.link(device, switch, "far")
    address = 'ipv4 = "192.0.2.130/28"; gateway4 = "192.0.2.129";' if port == "uplink" else ""
    gateway = private_gateway(f'{port} = {{ interface = "{device}"; {address} }};')
    gateway.expect("link is (up|down)")
    assert not why_not_ready(gateway)

    switch.ip("link set far down")
    gateway.events.wait(control__action="link_down", control__link=port)
    assert why_not_ready(gateway) == f"the {port.replace('inside', 'inside link')} is down"
    assert gateway.api("GET", "/v1/status")["links"] == {port: False}
    switch.ip("link set far up")
    gateway.events.wait(control__action="link_up", control__link=port)
    assert not why_not_ready(gateway)


def test_hugepages_that_only_look_free_are_done_without(lab, private_gateway, web, folder):
    """The lab's own view of /sys claims pages, and none can be had on a machine that has none."""
    linux.mount("tmpfs", "/sys/kernel", "tmpfs")
    try:
        FREE_HUGEPAGES.parent.mkdir(parents=True)
        FREE_HUGEPAGES.write_text("100000\n")
        gateway = private_gateway()
    finally:
        linux.unmount("/sys/kernel")
    gateway.expect("trying again without hugepages|^EAL: ")
    assert "trying again without hugepages" in gateway.diagnostics
    assert gateway.sandbox(ALLOW).curl("https://ok.test/").stdout == web.PAGE
    assert not gateway.events.find(control__action="worker_died")


def test_a_pci_device_that_is_not_there_is_named(private_gateway):
    gateway = private_gateway('inside = { device = "ffff:ff:1f.7"; };', start=False)
    done = gateway.cli("serve", "--config", gateway.config, check=False, deaths=True)
    assert done.returncode == 1 and "the machine has no PCI device ffff:ff:1f.7" in done.stderr


def test_a_changed_resolver_file_is_followed(lab, private_gateway, world, web):
    assert [gateway.running for gateway in lab.gateways].count(True) == 0, "they would follow too"
    usual = lab.host.resolv_conf.read_text()
    lab.host.resolv_conf.write_text(f"nameserver {web.ipv4}\n")  # which serves no DNS
    try:
        gateway = private_gateway()
        box = gateway.sandbox(ALLOW)
        box.curl("https://ok.test/", check=False)
        box.wait_event(reason="upstream_dns")
        gateway.expect_death("dialer")
    finally:
        lab.host.resolv_conf.write_text(usual)
    gateway.events.wait(control__action="nameservers")
    wait_until(gateway.ready)
    assert box.curl("https://ok.test/").stdout == web.PAGE
    gateway.kill_worker("dialer")
    dialer, = (worker for worker in gateway.api("GET", "/v1/status")["workers"]
               if worker["role"] == "dialer")
    assert (dialer["restarts"], dialer["deaths"]) == (2, 1)
