# SPDX-License-Identifier: BSD-3-Clause
"""An emulated machine with a KVM of its own, on which a gateway and real VMMs run.

    guests -- gateway --TAP-- the lab's host -- world
    `---- emulated ---'

The lab's host is its router, so the canaries count whatever leaves it. It is a guest of
`sallyport guest` itself, with Debian's kernel and cgroup version 2.
"""

import base64
import json
import os
import re
import shutil
import socket
from pathlib import Path

from lab import BINARY, Reply, new_folder, wait_until
from lab.gateway import with_defaults
from lab.guest import IMAGE
from lab.process import Result
from lab.world import DNS_IPV4, HOST_IPV4

OWN_IPV4, ROUTER_IPV4 = "192.0.2.210", "192.0.2.209"
SECONDS = 900
SETTINGS = {"firecracker": "SALLYPORT_FIRECRACKER", "jailer": "SALLYPORT_JAILER",
            "cloud-hypervisor": "SALLYPORT_CLOUD_HYPERVISOR"}
TOOLS = ["bash", "curl", "install", "ip"]

# A connection brings a script in base64, and gets its output and status.
SERVE = """#!/bin/sh
read -r script
export SSL_CERT_FILE=/world.pem PATH=/usr/bin:/bin
cd /work && /usr/bin/bash -ec "$(echo "$script" | base64 -d)" </dev/null >/tmp/$$ 2>&1
status=$?
cat /tmp/$$
echo "@@ $status"
"""
INIT = "#!/bin/sh\necho ready\nnc -ll -p 7 -e /serve\n"

# The guests' init. It does what the lab's origin tells it, and sends back the output.
AGENT = """#!/bin/sh
. /etc/profile.d/trust.sh
while sleep 2; do
    curl -sf -m 20 -o /tmp/order http://origin.test/order || continue
    sh /tmp/order >/tmp/answer 2>&1
    curl -s -m 20 --data-binary @/tmp/answer http://origin.test/answer
done
"""


def put(root, path, text):
    target = root / path
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(text)
    target.chmod(0o755)


def small_root(host):
    """The busybox and curl of the lab's test guest."""
    root = new_folder("root")
    host.run(f"cpio --quiet -i < {IMAGE}/initrd && rm -r modules", cwd=root)
    return root


def add_programs(host, root, folder, programs):
    """`programs` gives each path a name. Their libraries are read from the files: none is run."""
    (root / folder).mkdir(parents=True, exist_ok=True)
    for name, path in programs.items():
        shutil.copy(path, root / folder / name)
    waiting, seen = list(programs.values()), set()
    known = dict(re.findall(r"(\S+) \(libc6,x86-64.*=> (\S+)", host.run("ldconfig", "-p").stdout))
    while waiting:
        for name in re.findall(r"NEEDED +(\S+)", host.run("objdump", "-p", waiting.pop()).stdout):
            if name not in seen:
                seen.add(name)
                waiting.append(known[name])
                shutil.copy(known[name], root / "lib/x86_64-linux-gnu" / name)


class KvmHost:
    """`programs` are further ones for its PATH. It has the guests' files as /work/root too."""

    def __init__(self, lab, programs=()):
        self.host, self.folder = lab.host, new_folder("kvm")
        self.vmms = {name: Path(os.environ[setting]) for name, setting in SETTINGS.items()
                     if os.environ.get(setting)}
        self._build(lab, programs)
        self.host.ip("tuntap add kvm0 mode tap", f"address add {ROUTER_IPV4}/28 dev kvm0",
                     "link set kvm0 up")
        self.host.sysctl("net.ipv4.ip_forward", 1)
        lab.world.ip(f"route add 192.0.2.208/28 via {HOST_IPV4}")
        self._dhcp = self.host.spawn(
            "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--port=0", "--interface=kvm0",
            "--bind-interfaces", "--leasefile-ro", "--no-ping",
            f"--dhcp-range={OWN_IPV4},{OWN_IPV4}", f"--dhcp-option=option:dns-server,{DNS_IPV4}")
        files = self.folder / "outer"
        self.qemu = self.host.spawn(
            "qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-m", "3G", "-nodefaults",
            "-no-reboot", "-display", "none", "-serial", "stdio", "-kernel", files / "vmlinux",
            "-initrd", files / "initrd", "-append", "console=ttyS0 quiet panic=-1 mitigations=off",
            "-drive", f"file={files}/root.ext4,format=raw,if=virtio,cache=unsafe",
            "-netdev", "tap,id=net,ifname=kvm0,script=no,downscript=no",
            "-device", "virtio-net-pci,netdev=net,romfile=")
        self.qemu.wait_for_output("ready", SECONDS)
        self.qemu.wait_until(self._listens, "its shell", SECONDS)
        self.start_gateway()

    def _build(self, lab, programs):
        inner, outer, kernel = small_root(self.host), small_root(self.host), self.folder / "kernel"
        state = outer / "var/lib/sallyport"

        def build(source, target, *flags):
            lab.sallyport("guest", "--kernel", kernel, *flags, source, target, timeout=SECONDS)

        self.host.run("dpkg", "-x", IMAGE / "kernel.deb", kernel, timeout=SECONDS)
        put(inner, "sbin/init", AGENT)
        build(inner, outer / "work/guest", "--state", state, "--free", "4")
        shutil.copytree(inner, outer / "work/root", symlinks=True)
        add_programs(self.host, outer, "usr/bin", {
            **{path.name: path for path in programs},
            "sallyport": BINARY, **self.vmms, **{name: shutil.which(name) for name in TOOLS}})
        add_programs(self.host, outer, "usr/libexec/sallyport",
                     {path.name: path for path in (BINARY.parent / "libexec").iterdir()})
        for path, text in {"sbin/init": INIT, "serve": SERVE,
                           "world.pem": lab.world.ca.path.read_text(),
                           "etc/passwd": "root:x:0:0::/root:/bin/sh\n",
                           "work/gateway.conf": with_defaults("release_approvals = 1;")}.items():
            put(outer, path, text)
        outer.chmod(0o755)
        build(outer, self.folder / "outer", "--state", self.folder / "state",
              *(f"--module={name}" for name in ("kvm_amd", "tun", "overlay", "nf_tables",
                                                "bridge", "veth")))

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex((OWN_IPV4, 7)) == 0

    def run(self, script, check=True):
        """In /work, under `bash -e`. Both outputs are in stdout."""
        with socket.create_connection((OWN_IPV4, 7), SECONDS) as shell:
            shell.sendall(base64.b64encode(script.encode()) + b"\n")
            answer = b""
            while not (end := re.search(rb"@@ (\d+)\n\Z", answer)):
                answer += (more := shell.recv(65536))
                assert more, f"no status after {answer}: {self.qemu}"
        result = Result([script], int(end[1]), answer[:end.start()], "")
        assert not check or result.returncode == 0, f"failed on the KVM host: {result}"
        return result

    def wait_until(self, script):
        """Returns the output of the first try that succeeds."""
        return self.run(f"for _ in $(seq {SECONDS // 3}); do ({script}) && exit; sleep 2; done; "
                        "tail -n 30 *.log; false").stdout

    def start_gateway(self):
        self.run("sallyport serve --config gateway.conf >ready 2>>gateway.log & "
                 "echo $! >gateway.pid")
        self.wait_until("grep -q ready ready")

    def stop_gateway(self):
        self.run("kill $(cat gateway.pid); rm ready")
        self.wait_until("! kill -0 $(cat gateway.pid)")

    def wait_event(self, sandbox, *texts, number=1):
        """The first of its events whose line has all these texts, or a later one by its number."""
        filters = "".join(f" | grep -F '{text}'" for text in texts)
        return json.loads(self.wait_until(
            f"""grep -F '"sandbox":"{sandbox}"' /var/lib/sallyport/events.jsonl{filters}"""
            f" | sed -n {number}p | grep ."))

    def close(self):
        with self.qemu, self._dhcp:
            assert self.run("cat gateway.log").stdout == ""


class Agent:
    """Gives orders to whichever guest runs AGENT."""

    def __init__(self, origin):
        self._origin, self._orders = origin, []
        origin.routes["/order"] = lambda _: (self._orders.pop() if self._orders
                                             else Reply(status=404))
        origin.routes["/answer"] = ""

    def _answers(self):
        return [request.body.decode() for request in self._origin.requests
                if request.path == "/answer" and request.complete]

    def tell(self, script):
        self._orders.append(script)

    def ask(self, script):
        mark = os.urandom(4).hex()
        self.tell(f"echo {mark}; {script}")
        answer = wait_until(lambda: next((text for text in self._answers() if mark in text), None),
                            f"a guest to run {script}", SECONDS)
        return answer.removeprefix(f"{mark}\n")
