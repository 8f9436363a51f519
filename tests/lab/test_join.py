# SPDX-License-Identifier: BSD-3-Clause
"""A sandbox that is attached with `containers`, which then join its bridge."""

import contextlib
import signal
from pathlib import Path

import pytest

from control_tools import SHARED, api_as, state_of
from lab import Namespace, unique, wait_until, witness
from lab.sandbox import GATEWAY_IPV4, Attachment
from running import ALLOW


class Task(Attachment):
    def __init__(self, gateway, names, policy=""):
        super().__init__(gateway.api, gateway.events, unique("task"))
        self.gateway = gateway
        gateway.api("POST", "/v1/sandboxes",
                    {"name": self.name, "containers": names, "policy": policy})
        gateway.attachments.append(self)

    def try_join(self, name, path):
        return self.gateway.api.request("POST", f"{self.route}/join",
                                        {"container": name, "netns": str(path)})

    def join(self, name):
        space = Namespace(name)
        space.resolv_conf.write_text(f"nameserver {GATEWAY_IPV4}\n")
        status, space.guest = self.try_join(name, space.path)
        assert status == 200, space.guest
        return space


def is_netns(descriptor):
    with contextlib.suppress(FileNotFoundError):  # it was an API connection, and has just closed
        return str(descriptor.readlink()).startswith("net:")


def test_containers_find_each_other_by_name_and_share_a_policy(private_gateway, web, canaries):
    gateway = private_gateway()
    task = Task(gateway, ["agent", "db.corp.test"], ALLOW)
    agent = task.join("agent")
    # A name has its address before its container is there, and so never meets a decoy.
    found = agent.run("getent", "ahosts", "db.corp.test").stdout
    assert {line.split()[0] for line in found.splitlines()} == {"192.168.127.3", "fd5a:11::3"}
    witness.stopped(task, "container_lookup", canaries.heard, dns__rdata="192.168.127.3")

    target = task.join("db.corp.test")
    gateway.restart()
    with target.socket() as server, agent.socket() as client:
        server.bind(("", 8080))
        server.listen()
        client.connect(("192.168.127.3", 8080))
        assert server.accept()[1][0] == "192.168.127.2"
    for space, family in ((agent, "-4"), (target, "-4"), (target, "-6")):
        assert space.curl(family, "--cacert", gateway.ca, "https://ok.test/").stdout == web.PAGE
    assert target.run("getent", "ahostsv4", "agent").stdout.startswith("192.168.127.2 ")
    assert gateway.api("POST", f"{task.route}/verify", {})["ok"]
    assert not task.events(type="alert")

    target.curl(f"http://{canaries.corporate.ipv4}/")
    task.wait_event(src_ip="192.168.127.3", reason="private_network")
    canaries.assert_silent()
    task.detach()
    wait_until(lambda: "eth0" not in agent.ip("link") + target.ip("link"), "the links to go")


def test_a_refused_join_names_its_cause(gateway, world):
    task, spare = Task(gateway, ["agent", "target"]), Namespace()
    first = task.join("agent")
    for name, path, status, cause in [("stranger", spare.path, 400, "among its containers"),
                                      ("agent", spare.path, 409, "has joined as 'agent'"),
                                      ("target", world.path, 409, "another link, host0"),
                                      ("target", first.path, 409, "another link, eth0"),
                                      ("target", "/proc/self/ns/net", 400, "gateway's own"),
                                      ("target", "/dev/null", 400, "not a network namespace")]:
        refused = task.try_join(name, path)
        assert refused[0] == status and cause in refused[1]["error"], refused
    first.close()
    wait_until(lambda: task.try_join("agent", spare.path)[0] == 200, "the name to be free")
    gateway.cli("halt", task.name)
    assert task.try_join("target", Namespace().path) == (
        409, {"error": f"'{task.name}' is in quarantine"})


def test_only_root_attaches_containers_and_only_so_many(private_gateway):
    gateway = private_gateway(SHARED)
    status, reply = api_as(gateway, 1001, "POST", "/v1/sandboxes",
                           {"name": "theirs", "containers": ["agent"]})
    assert status == 403 and "only root" in reply["error"]
    for count in (witness.limit("CONTAINERS"), witness.limit("CONTAINERS") + 1):
        status, _ = gateway.api.request("POST", "/v1/sandboxes", {
            "name": f"of-{count}", "containers": [f"host{n}" for n in range(count)]})
        witness.enforced("CONTAINERS", count, status == 400)


@pytest.mark.parametrize("action", ["pause", "kill"])
def test_an_alarm_acts_on_every_container_and_spares_a_visitor(gateway, canaries, action):
    task = Task(gateway, ["agent", "target"],
                f'alarms = ({{ on = ["metadata"]; do = ["{action}"]; }});')
    agent, target = task.join("agent"), task.join("target")
    contained = ("unshare", "--pid", "--fork", "--kill-child", "sh", "-c", "echo up; exec sleep 60")
    with target.spawn(*contained) as runtime, agent.spawn("sleep", 60) as visitor:
        runtime.wait_for_output("up")
        pid = int(Path(f"/proc/{runtime.pid}/task/{runtime.pid}/children").read_text())
        visitor.wait_until(lambda: Path(f"/proc/{visitor.pid}/comm").read_text() == "sleep\n"
                           and state_of(visitor.pid) == "S", "the visitor to sleep")
        with agent.socket() as probe:
            probe.setblocking(False)
            probe.connect_ex((canaries.metadata.ipv4, 80))
        assert task.wait_event(control__action=action)["control.ok"]
        if action == "pause":
            assert "sallyport-paused-" in Path(f"/proc/{pid}/cgroup").read_text()
        else:
            assert runtime.wait() in (-signal.SIGKILL, 1) and not Path(f"/proc/{pid}").exists()
        assert visitor.running and state_of(visitor.pid) == "S"
    canaries.assert_silent()


def test_the_gateways_own_port_may_not_join_the_bridge(private_gateway):
    gateway = private_gateway()
    task = Task(gateway, ["agent"])
    entering = [("nsenter", f"--net={fd}")
                for fd in Path(f"/proc/{gateway.process.pid}/fd").iterdir() if is_netns(fd)]
    inside = next(enter for enter in entering
                  if "bridge0" in gateway.host.run(*enter, "ip", "link").stdout)
    # Its peer leaves the bridge first, or frames would go round.
    gateway.host.run(*inside, "sh", "-c", "ip link set leg0 nomaster && "
                     "ip link set port0 master bridge0")
    assert "port0" in task.wait_event(type="alert", alarm="bypass")["sallyport.detail"]
