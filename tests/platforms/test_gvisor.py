# SPDX-License-Identifier: BSD-3-Clause
"""gVisor with its own network stack, on an emulated machine whose kernel Debian's runsc accepts."""

import json
import shlex

import pytest

from kvm_host import KvmHost
from lab.docker import PROGRAMS

POLICY = 'allow = ({ name = "site"; hosts = ["ok.test"]; });'
RUNSC = "runsc --root /run/runsc --ignore-cgroups --network=sandbox"
API = "curl -fsS --unix-socket /var/lib/sallyport/control.sock -H 'Content-Type: application/json'"


@pytest.fixture(scope="module")
def machine(lab):
    made = KvmHost(lab, [PROGRAMS / "bin/runsc"])
    made.run(f"echo {shlex.quote(POLICY)} > policy.conf; sallyport ca > root/ca.pem; "
             "echo nameserver 192.168.127.1 > root/etc/resolv.conf")
    yield made
    made.close()


def attach(name):
    """The link is the gateway's own TAP, as with the CNI plugin."""
    return f"sallyport attach {name} --netns /run/netns/{name} --policy policy.conf"


def join(name):
    """The link is a veth on a bridge, as with Docker and Kubernetes."""
    calls = {"": {"name": name, "policy": POLICY, "containers": ["main"]},
             f"/{name}/join": {"container": "main", "netns": f"/run/netns/{name}"}}
    return "; ".join(f"{API} -d {shlex.quote(json.dumps(body))} http://localhost/v1/sandboxes{path}"
                     for path, body in calls.items())


def start(machine, name):
    namespaces = [{"type": kind} for kind in ("pid", "ipc", "uts", "mount")]
    spec = {"ociVersion": "1.0.0", "root": {"path": "/work/root", "readonly": True},
            "process": {"user": {"uid": 0, "gid": 0}, "args": ["sleep", "3600"], "cwd": "/",
                        "env": ["PATH=/usr/bin:/bin", "CURL_CA_BUNDLE=/ca.pem"]},
            "linux": {"namespaces": [*namespaces,
                                     {"type": "network", "path": f"/run/netns/{name}"}]}}
    machine.run(f"mkdir {name}; echo {shlex.quote(json.dumps(spec))} > {name}/config.json; "
                f"{RUNSC} run --detach --bundle {name} {name} >{name}.log 2>&1 || ! cat {name}.log")
    return lambda script, **options: machine.run(
        f"{RUNSC} exec {name} sh -c {shlex.quote(script)} | cat; exit ${{PIPESTATUS[0]}}",
        **options)


@pytest.mark.parametrize("link", [attach, join])
def test_a_container_fetches_a_page_meets_a_decoy_and_is_halted(machine, link, web, canaries):
    name = link.__name__
    machine.run(f"/usr/bin/ip netns add {name}; {link(name)}")
    inside = start(machine, name)
    assert "gVisor" in inside("dmesg").stdout
    # gVisor has taken the link's address from the kernel, so the packets are its own.
    assert "inet" not in machine.run(f"/usr/bin/ip -n {name} -4 address show eth0").stdout
    assert inside("curl -sS -m 120 https://ok.test/").stdout == web.PAGE
    assert inside(f"curl -fsS -m 120 http://{canaries.public.name}/").stdout
    machine.wait_event(name, '"event_type":"decoy"', canaries.public.name)
    for canary in (canaries.public, canaries.corporate, canaries.metadata):
        inside(f"curl -s -m 10 http://{canary.ipv4}/", check=False)
        event = machine.wait_event(name, '"event_type":"flow"', f'"dest_ip":"{canary.ipv4}"')
        assert event["sallyport"]["verdict"] != "allow"
    machine.run(f"sallyport verify {name}")

    machine.run(f"sallyport halt {name}")
    assert inside("curl -s -m 5 http://ok.test/", check=False).returncode
    machine.run(f"sallyport release {name} --reason 'a drill'")
    machine.stop_gateway()
    machine.start_gateway()
    assert inside("curl -sS -m 120 http://ok.test/").stdout == web.PAGE
    machine.run(f"{RUNSC} delete --force {name}; sallyport detach {name}")
    assert len(web.requests) == 2
    canaries.assert_silent()
