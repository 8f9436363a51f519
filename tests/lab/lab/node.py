# SPDX-License-Identifier: BSD-3-Clause
"""A node of the lab's cluster: containerd and a kubelet, with a network and files of their own."""

import json
import signal
from pathlib import Path
from typing import Any

from . import docker, sealing
from .api import Api
from .events import EventLog
from .isolation import new_folder
from .namespace import Namespace
from .process import CLEAN_ENVIRONMENT, Process, Result, Word, execute
from .settings import PATIENCE, REPOSITORY
from .world import DNS_IPV4

PROGRAMS = REPOSITORY / "build/kubernetes"
PATH = f"{PROGRAMS}/bin:{docker.PROGRAMS}/bin:{CLEAN_ENVIRONMENT['PATH']}"
OWN_FOLDERS = ("/run", "/var/lib", "/var/log", "/etc/cni", "/opt")
# The kubelet insists on these values, and would set them for the whole machine.
SYSCTLS = {"kernel/panic": 10, "kernel/panic_on_oops": 1, "vm/overcommit_memory": 1,
           "vm/panic_on_oom": 0, "kernel/keys/root_maxkeys": 1000000,
           "kernel/keys/root_maxbytes": 25000000}
CRI = 'plugins."io.containerd.grpc.v1.cri"'
CONTAINERD = f"""version = 2
[{CRI}]
sandbox_image = "localhost/busybox:lab"
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
[{CRI}.cni]
bin_dir = "/opt/cni/bin"
[{CRI}.containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
"""
# The step of docs/kubernetes.md.
HANDLER = f"""[{CRI}.containerd.runtimes.sallyport]
runtime_type = "io.containerd.runc.v2"
cni_conf_dir = "/etc/cni/sallyport.d"
"""


class Node:
    """It is routed to the world through the host, and so is the bridge of its ordinary pods.

    `root` holds its OWN_FOLDERS. `api`, `events` and `state` are those of its gateway.
    """

    def __init__(self, host: Namespace, number: int) -> None:
        assert sealing.sealed, "a kubelet may run only in a sealed lab"
        self.name, self.address = f"node{number}", f"10.30.{number}.2"
        self.root = new_folder(self.name)
        self.state = self.root / "var/lib/sallyport"
        self.api = Api(self.state / "control.sock")
        self.events = EventLog(self.state / "events.jsonl")
        self.network = Namespace(self.name)
        self._link(host, number)
        self._holder = self._make_mounts()
        self._write_network(f"10.244.{number}.0/24")

    def _link(self, host: Namespace, number: int) -> None:
        host.link(self.name, self.network, "eth0")
        host.ip(f"address add 10.30.{number}.1/30 dev {self.name}",
                f"route add 10.244.{number}.0/24 via {self.address}")
        self.network.ip("link set lo up", f"address add {self.address}/30 dev eth0",
                        f"route add default via 10.30.{number}.1")
        self.network.resolv_conf.write_text(f"nameserver {DNS_IPV4}\n")

    def _make_mounts(self) -> Process:
        """Its mounts are shared with its containers, as a kubelet needs, and not with the lab."""
        steps = [f"hostname {self.name}"]
        for folder in OWN_FOLDERS:
            (self.root / folder[1:]).mkdir(parents=True)
            steps.append(f"mkdir -p {folder} && mount -n --bind {self.root}{folder} {folder}")
        for name, value in SYSCTLS.items():
            copy = self.root / name.replace("/", ".")
            copy.write_text(f"{value}\n")
            steps.append(f"mount -n --bind {copy} /proc/sys/{name}")
        steps += ["mount -n --make-rshared /", "echo ready", "exec sleep infinity"]
        holder = self.network.spawn("unshare", "--uts", "sh", "-c", " && ".join(steps))
        holder.wait_for_output("ready")
        return holder

    def _write_network(self, subnet: str) -> None:
        plugins, networks = self.root / "opt/cni/bin", self.root / "etc/cni/net.d"
        plugins.mkdir(parents=True)
        networks.mkdir()
        for name in ("bridge", "host-local", "loopback"):
            (plugins / name).symlink_to(PROGRAMS / "lib/cni" / name)
        (networks / "10-bridge.conflist").write_text(json.dumps({
            "cniVersion": "1.0.0", "name": "cluster", "plugins": [{
                "type": "bridge", "isDefaultGateway": True,
                "ipam": {"type": "host-local", "subnet": subnet}}]}))

    def _command(self, *command: Word) -> list[str]:
        return ["nsenter", f"--target={self._holder.pid}", "--mount", "--net", "--uts",
                *map(str, command)]

    def run(self, *command: Word, **options: Any) -> Result:
        return execute(self._command(*command), env={"PATH": PATH}, **options)

    def spawn(self, *command: Word) -> Process:
        return Process(self._command(*command), env={"PATH": PATH})

    def start_containerd(self, runtimes: str) -> None:
        """Containers outlast a restart of it."""
        (self.root / "containerd.toml").write_text(CONTAINERD + runtimes)
        self.containerd = self.spawn("containerd", "--config", self.root / "containerd.toml")
        self.containerd.wait_for_output("successfully booted")

    def load(self, archive: Path) -> None:
        self.run("ctr", "--namespace=k8s.io", "images", "import", archive, timeout=6 * PATIENCE)

    def start_kubelet(self, kubeconfig: Path, cluster_dns: str) -> None:
        config = self.root / "kubelet.json"
        config.write_text(json.dumps({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "cgroupDriver": "cgroupfs", "cgroupsPerQOS": False, "enforceNodeAllocatable": [],
            "oomScoreAdj": 0, "failSwapOn": False, "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "0%"}, "makeIPTablesUtilChains": False,
            "localStorageCapacityIsolation": False,
            "crashLoopBackOff": {"maxContainerRestartPeriod": "1s"},
            "featureGates": {"KubeletCrashLoopBackOffMax": True},
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "clusterDNS": [cluster_dns], "clusterDomain": "cluster.local"}))
        self.kubelet = self.spawn("kubelet", "--config", config, "--kubeconfig", kubeconfig,
                                  "--node-ip", self.address)

    def pids(self, container_id: str) -> list[int]:
        """Of a container, by the id in its pod's status."""
        listed = self.run("ctr", "--namespace=k8s.io", "tasks", "ps",
                          container_id.removeprefix("containerd://")).stdout
        return [int(line.split()[0]) for line in listed.splitlines()[1:]]

    def stop(self) -> None:
        """Its containers end with the lab."""
        for process in (self.kubelet, self.containerd, self._holder):
            process.stop(signal.SIGKILL)
