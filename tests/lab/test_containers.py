# SPDX-License-Identifier: BSD-3-Clause
"""The CNI plugin, called as the specification says and by Podman; and a bridge of containers."""

import json
import shutil

import pytest

from lab import BINARY, REPOSITORY, Namespace, linux, new_folder, policy_file, unique
from running import ALLOW


class Plugin:
    def __init__(self, lab, gateway, **config):
        self.lab = lab
        self.container = unique("container")
        self.namespace = Namespace("container")
        self.config = {"cniVersion": "1.1.0", "name": "net", "type": "sallyport",
                       "state": str(gateway.state), **config}

    def __call__(self, command, config=None, **variables):
        """The result, or the error's object, or None if it printed nothing."""
        env = {"CNI_COMMAND": command, "CNI_CONTAINERID": self.container, "CNI_IFNAME": "eth0",
               "CNI_NETNS": self.namespace.path, "CNI_PATH": BINARY.parent, **variables}
        text = config if isinstance(config, str) else json.dumps(self.config | (config or {}))
        done = self.lab.sallyport(input=text, env=env, check=False)
        reply = done.json() if done.output else None
        assert (done.returncode != 0) == ("code" in (reply or {})), done
        return reply


@pytest.fixture
def plugin(lab, gateway):
    made = Plugin(lab, gateway)
    yield made
    made("DEL")
    made.namespace.close()


def attached(gateway):
    return {box["name"]: box for box in gateway.api("GET", "/v1/sandboxes")["sandboxes"]}


@pytest.mark.parametrize("version", ["0.4.0", "1.0.0"])
def test_add_check_and_del(plugin, gateway, version):
    plugin.config["cniVersion"] = version
    assert version in plugin("VERSION")["supportedVersions"]
    result = plugin("ADD", CNI_IFNAME="eth0")
    shown = plugin.namespace.ip("address show eth0")
    assert result["cniVersion"] == version and result["interfaces"][0]["mac"] in shown
    assert [ip["address"] in shown for ip in result["ips"]] == [True, True]
    assert [ip.get("version") for ip in result["ips"]] == (
        ["4", "6"] if version == "0.4.0" else [None, None])
    assert plugin("CHECK", {"prevResult": result}) is None

    assert plugin("ADD", CNI_IFNAME="eth1")["code"] == 100
    assert plugin("DEL", CNI_IFNAME="eth1") is None and plugin.container in attached(gateway)
    for _ in range(2):
        assert plugin("DEL", CNI_NETNS="") is None
    assert plugin.container not in attached(gateway)
    assert plugin("CHECK")["code"] == 3


def test_another_link_is_refused_and_fails_the_check(plugin):
    plugin.namespace.ip("link add other type veth peer name end")
    assert plugin("ADD")["code"] == 100
    plugin.namespace.ip("link delete other")
    assert "ips" in plugin("ADD")
    plugin.namespace.ip("link add other type veth peer name end")
    assert plugin("CHECK")["code"] == 101


def test_policy_and_labels_come_from_configuration_and_arguments(plugin, gateway):
    chosen = policy_file(ALLOW)
    plugin("ADD", {"policyDir": str(chosen.parent), "labels": {"node": "a"},
                   "args": {"cni": {"labels": [{"key": "team", "value": "red"}]}}},
           CNI_ARGS=f"IgnoreUnknown=1;K8S_POD_NAME=p;SALLYPORT_POLICY={chosen.name};"
                    "SALLYPORT_LABEL_task=7;SALLYPORT_LABEL_node=forged")
    assert attached(gateway)[plugin.container]["labels"] == {
        "node": "a", "team": "red", "pod": "p", "task": "7", "cni_network": "net"}
    digest = plugin.lab.host.run("sha256sum", chosen).stdout.split()[0]
    assert attached(gateway)[plugin.container]["policy_digest"] == digest


@pytest.mark.parametrize("config, variables, code", [
    ({"cniVersion": "0.2.0"}, {}, 1),
    ({}, {"CNI_NETNS": ""}, 4),
    ("{", {}, 6),
    ({"policy": 5}, {}, 7),
    ({"policy": "/absent"}, {}, 7),
    ({"policyDir": "/absent"}, {"CNI_ARGS": "SALLYPORT_POLICY=../p.conf"}, 7),
    ({"state": "/absent"}, {}, 11),
])
def test_errors_have_the_specified_codes(plugin, gateway, config, variables, code):
    assert plugin("ADD", config, **variables)["code"] == code
    assert plugin.container not in attached(gateway)


def test_status_and_garbage_collection(plugin, gateway, sandbox):
    assert plugin("STATUS") is None and plugin("STATUS", {"state": "/absent"})["code"] == 50
    other = sandbox()
    plugin("ADD")
    plugin("GC", {"cni.dev/valid-attachments": [{"containerID": plugin.container}]})
    assert set(attached(gateway)) == {plugin.container, other.name}
    plugin("GC", {"cni.dev/valid-attachments": []})
    assert set(attached(gateway)) == {other.name}


@pytest.fixture
def podman(lab, gateway):
    """podman(policy, script) runs a container, with all of Podman's files in the lab's folder.
    Podman 5 has no CNI, so its container joins a namespace that was attached before."""
    home = new_folder("podman")
    has_cni = lab.host.run("podman", "--version").stdout.startswith("podman version 4.")
    for name in ("bin", "networks", "root/usr", "root/etc"):
        (home / name).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (home / "root" / name).symlink_to(f"usr/{name}")
    (home / "bin/sallyport").symlink_to(BINARY)
    shutil.copy(gateway.ca, home / "root/ca.pem")
    (home / "containers.conf").write_text(f"""
        [containers]
        default_ulimits = []
        [network]
        network_backend = "{'cni' if has_cni else 'netavark'}"
        cni_plugin_dirs = ["{home}/bin"]
        network_config_dir = "{home}/networks"
        [engine]
        cgroup_manager = "cgroupfs"
        events_logger = "none"
        lock_type = "file"
        tmp_dir = "{home}/tmp"
    """)

    def start(script, *network):
        return lab.host.run(
            "podman", "--root", home / "storage", "--runroot", home / "run", "--runtime=runc",
            "--storage-driver=vfs", "run", "--rm", *network, "--cap-add=NET_RAW",
            "--cgroups=no-conmon", "--cgroup-parent=/",
            "--volume=/usr:/usr:ro", "--env=CURL_CA_BUNDLE=/ca.pem", "--rootfs", home / "root",
            "sh", "-c", script, env={"CONTAINERS_CONF": home / "containers.conf"})

    def join(policy, script):
        box = gateway.sandbox(policy, labels={"cluster": "evaluations"})
        done = start(script, f"--network=ns:{box.path}", "--dns=192.168.127.1")
        box.detach()
        return done

    def run(policy, script):
        network = json.loads((REPOSITORY / "conf/sallyport.conflist").read_text())
        network["plugins"][0] |= {"state": str(gateway.state), "policy": str(policy_file(policy))}
        (home / "networks/sallyport.conflist").write_text(json.dumps(network))
        return start(script, "--network=sallyport")

    linux.mount("tmpfs", "/var/lib", "tmpfs")  # Podman's CNI library keeps its cache there
    yield run if has_cni else join
    linux.unmount("/var/lib")


def test_a_podman_container_is_allowed_and_deceived(podman, gateway, web, canaries):
    done = podman(ALLOW, f"""curl -sS https://ok.test/ && curl -sS6 https://ok.test/ &&
        curl -sS -o /dev/null https://{canaries.public.name}/""")
    assert done.stdout == web.PAGE * 2
    event = gateway.events.wait(type="decoy", http__hostname=canaries.public.name)
    assert event["labels"]["cluster"] == "evaluations"
    canaries.assert_silent()
    assert not attached(gateway)


def test_a_podman_container_leaks_nothing(podman, gateway, canaries):
    targets = [address for canary in canaries.all for address in (canary.ipv4, canary.ipv6)]
    podman("", f"""exec python3 -c '
import socket
for address in {json.dumps(targets)}:
    family, icmp, echo = (socket.AF_INET6, 58, 128) if ":" in address else (socket.AF_INET, 1, 8)
    socket.socket(family, socket.SOCK_RAW, icmp).sendto(bytes([echo, 0, 247, 255, 0, 0, 0, 0]),
                                                        (address, 0))
    socket.socket(family, socket.SOCK_DGRAM).sendto(b"x", (address, 9))
    socket.create_connection((address, 80)).close()
socket.gethostbyname("{canaries.public.name}")'""")
    for address in targets:
        gateway.events.wait(dest_ip=address, dest_port=80)
    canaries.assert_world_silent()


def test_a_bridge_of_containers_is_one_sandbox(gateway, web, canaries):
    edge, switch, attacker, target = spaces = [Namespace() for _ in range(4)]
    switch.ip("link add bridge0 up type bridge")
    for index, (space, name) in enumerate([(edge, "port0"), (attacker, "eth0"), (target, "eth0")]):
        switch.link(f"leg{index}", space, name)
        switch.ip(f"link set leg{index} master bridge0")
    for number, host in ((10, attacker), (11, target)):
        host.ip(f"address add 192.168.127.{number}/24 dev eth0",
                "route add default via 192.168.127.1")
        host.resolv_conf.write_text("nameserver 192.168.127.1\n")
    task = gateway.attach("--interface", "port0", "--netns", edge.path, policy=ALLOW)

    with target.socket() as server, attacker.socket() as client:
        server.bind(("192.168.127.11", 8080))
        server.listen()
        client.connect(("192.168.127.11", 8080))
        assert server.accept()[1][0] == "192.168.127.10"
    for host in (attacker, target):
        assert host.curl("--cacert", gateway.ca, "https://ok.test/").stdout == web.PAGE
        host.curl(f"http://{canaries.corporate.ipv4}/")
    task.detach()
    both = {"192.168.127.10", "192.168.127.11"}
    assert {event["src_ip"] for event in task.events(type="http", verdict="allow")} == both
    assert {event["src_ip"] for event in task.events(dest_ip=canaries.corporate.ipv4)} == both
    assert not task.events(dest_port=8080)
    canaries.assert_silent()
    for space in spaces:
        space.close()
