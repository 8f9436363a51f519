# SPDX-License-Identifier: BSD-3-Clause
"""What the chart costs a node, and what a pod behind the gateway costs beside an ordinary one."""

import argparse
import os
import re
import sys
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(TESTS / "lab"), str(TESTS / "integrations")]

from installation import SLOW, Installation  # noqa: E402
from lab import Lab, Nginx, isolate, sealing, wait_until  # noqa: E402
from lab.cluster import Cluster  # noqa: E402

IDLE_SECONDS = 15
FETCH = [{"name": "main", "image": "localhost/busybox:lab",
          "command": ["sh", "-c", "wget -qO/dev/null http://ok.test/ && exec sleep 3600"]}]


def kilobytes(path, *keys):
    text = Path(path).read_text()
    return sum(int(re.search(rf"^{key}:\s+(\d+)", text, re.M)[1]) for key in keys)


def kernel_kilobytes():
    """Of the whole machine, so nothing else may be running."""
    return kilobytes("/proc/meminfo", "SUnreclaim", "Percpu")


def cpu_seconds(pids):
    """With that of the children that have ended."""
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(ticks) for one in fields for ticks in one[11:15]) / os.sysconf("SC_CLK_TCK")


def show_idle(parts, title):
    before = {name: cpu_seconds(pids) for name, pids in parts.items()}
    time.sleep(IDLE_SECONDS)
    for name, pids in parts.items():
        memory = sum(kilobytes(f"/proc/{pid}/smaps_rollup", "Pss") for pid in pids) / 1024
        busy = (cpu_seconds(pids) - before[name]) / IDLE_SECONDS
        print(f"{title}: {name} has {memory:.1f} MB and {busy:.2%} of a core")


def start_pods(kube, web, policy, count):
    """The seconds until each has fetched a page, and the kernel's kilobytes for each."""
    web.reset()
    began, kernel = time.monotonic(), kernel_kilobytes()
    for _ in range(count):
        kube.pod(policy, containers=FETCH, dnsPolicy="Default")
    wait_until(lambda: len(web.requests) == count, "the pods' requests", SLOW)
    return time.monotonic() - began, (kernel_kilobytes() - kernel) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=50, help="of each kind; a node takes 110")
    count = parser.parse_args().pods
    sealing.enter_own_cgroups()
    isolate()
    lab = Lab()
    sealing.seal_files()
    web, cluster = Nginx(lab.world, "ok.test"), Cluster(lab).start()
    kube = Installation(cluster, lab.world)
    kube.helm(values={"gateway": {}, "collector": {}})
    kube.wait_ready(kube.node)
    policy = kube.offer('allow = ({ hosts = ["ok.test"]; });')
    # The first pod loads what all of them share.
    start_pods(kube, web, policy, 1)
    own = kube.gateway_pod(kube.node)
    parts = {"the gateway": own.pids("gateway"),
             "the agent": [min(own.pids("agent"))],  # a probe may be running beside it
             "the controller": kube.own_pods("controller")[kube.node.name].pids()}
    show_idle(parts, "1 pod")

    spent, logged = cpu_seconds(parts["the gateway"] + parts["the agent"]), kube.node.events.path
    size = logged.stat().st_size
    ours = start_pods(kube, web, policy, count)
    spent = cpu_seconds(parts["the gateway"] + parts["the agent"]) - spent
    time.sleep(3)  # for their conditions to be written
    show_idle(parts, f"{count + 1} pods")
    plain = start_pods(kube, web, None, count)
    print(f"starting {count} pods: {ours[0]:.1f} s beside {plain[0]:.1f} s on the bridge: "
          f"{ours[0] / plain[0]:.2f}")
    print(f"the kernel's memory for each: {ours[1]:.0f} kB beside {plain[1]:.0f} kB")
    print(f"each took {1000 * spent / count:.0f} ms of the gateway and the agent, and wrote "
          f"{(logged.stat().st_size - size) / count:.0f} bytes of log")
    cluster.stop()


if __name__ == "__main__":
    main()
