#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Stands in for Firecracker or Cloud Hypervisor, by the name that it is called under.

It refuses what their published interfaces refuse (Firecracker's swagger/firecracker.yaml, and the
option syntax in Cloud Hypervisor's vmm/src/config.rs), and then has QEMU run the machine that was
described. It shows that a driver speaks the interface, not that the real VMM boots.
"""

import argparse
import json
import os
import re
import socket
import socketserver
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler


class Refused(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refused(message)


@dataclass
class Machine:
    kernel: str = ""
    initrd: str = ""
    command_line: str = ""
    cpus: int = 1
    megabytes: int = 128
    drives: dict = field(default_factory=dict)  # name: (path, read-only)
    network: list = field(default_factory=list)
    mac: str = ""
    started: bool = False

    def start(self):
        require(self.kernel and not self.started, "no kernel, or started already")
        self.started = True
        self.monitor, theirs = socket.socketpair()
        theirs.set_inheritable(True)
        size = f"{self.megabytes}M"
        qemu = subprocess.Popen([
            "setpriv", "--pdeathsig=KILL", "qemu-system-x86_64", "-accel", "tcg", "-nodefaults",
            "-no-reboot", "-display", "none", "-serial", "stdio",
            "-smp", str(self.cpus), "-m", size,
            "-object", f"memory-backend-memfd,id=ram,size={size},share=on",
            "-machine", "pc,memory-backend=ram", "-kernel", self.kernel,
            "-append", self.command_line, *(["-initrd", self.initrd] if self.initrd else []),
            "-chardev", f"socket,id=monitor,fd={theirs.fileno()}", "-mon", "monitor", *self.network,
            "-device", f"virtio-net-pci,netdev=net,romfile=,vectors=0,mac={self.mac}",
            *(word for path, read_only in self.drives.values() for word in (
                "-drive", f"file={path},format=raw,if=virtio" + ",readonly=on" * read_only)),
        ], close_fds=False)
        threading.Thread(target=lambda: os._exit(qemu.wait())).start()

    def pause(self, paused):
        require(self.started, "the machine is not running")
        self.monitor.sendall(b"stop\n" if paused else b"cont\n")
        print("stand-in:", "paused" if paused else "resumed", flush=True)


def checked(body, required, optional):
    require(isinstance(body, dict) and required.keys() <= body.keys(), f"need {list(required)}")
    for key, value in body.items():
        require(type(value) is (required | optional).get(key), f"unknown or mistyped field {key}")
    return body


def readable(path):
    require(os.access(path, os.R_OK), f"cannot open {path}")
    return path


def firecracker_request(machine, method, path, body):
    _, resource, name = (path + "/").split("/")[:3]
    if (method, path) == ("PATCH", "/vm"):
        require(checked(body, {"state": str}, {})["state"] in ("Paused", "Resumed"), "bad state")
        return machine.pause(body["state"] == "Paused")
    require(method == "PUT" and not machine.started, "not supported after starting the microVM")
    if path == "/machine-config":
        checked(body, {"vcpu_count": int, "mem_size_mib": int}, {"smt": bool})
        require(1 <= body["vcpu_count"] <= 32, "vcpu_count must be from 1 to 32")
        machine.cpus, machine.megabytes = body["vcpu_count"], body["mem_size_mib"]
    elif path == "/boot-source":
        checked(body, {"kernel_image_path": str}, {"boot_args": str, "initrd_path": str})
        machine.kernel = readable(body["kernel_image_path"])
        machine.initrd = readable(body["initrd_path"]) if "initrd_path" in body else ""
        machine.command_line = body.get("boot_args", "")
    elif resource == "drives":
        checked(body, {"drive_id": str, "is_root_device": bool, "path_on_host": str,
                       "is_read_only": bool}, {"partuuid": str, "cache_type": str})
        require(body["drive_id"] == name, "the id in the path is not the body's")
        machine.drives[name] = (readable(body["path_on_host"]), body["is_read_only"])
    elif resource == "network-interfaces":
        checked(body, {"iface_id": str, "host_dev_name": str}, {"guest_mac": str, "mtu": int})
        require(body["iface_id"] == name, "the id in the path is not the body's")
        machine.mac = body["guest_mac"]
        machine.network = ["-netdev",
                           f"tap,id=net,ifname={body['host_dev_name']},script=no,downscript=no"]
    else:
        require((path, body) == ("/actions", {"action_type": "InstanceStart"}), "invalid request")
        machine.start()


def cloud_hypervisor_request(machine, method, path, body):
    require(method == "PUT" and body is None and path in ("/api/v1/vm.pause", "/api/v1/vm.resume"),
            "invalid request")
    machine.pause(path.endswith("pause"))


def serve(path, machine, apply):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_PUT(self):
            text = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            try:
                apply(machine, self.command, self.path, json.loads(text) if text else None)
                self.wfile.write(b"HTTP/1.1 204 \r\nConnection: keep-alive\r\n\r\n")
            except (Refused, ValueError) as error:
                body = json.dumps({"fault_message": str(error)}).encode()
                self.wfile.write(b"HTTP/1.1 400 \r\nContent-Length: %d\r\n\r\n" % len(body) + body)

        do_PATCH = do_PUT

    # One thread, which lives as long as QEMU should.
    socketserver.UnixStreamServer(path, Handler).serve_forever()


def firecracker():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--api-sock", required=True)
    serve(parser.parse_args().api_sock, Machine(), firecracker_request)


def parameters(**patterns):
    def parse(text):
        given = dict(item.split("=", 1) for item in text.split(","))
        if not all(key in patterns and re.fullmatch(patterns[key], given[key]) for key in given):
            raise ValueError(text)
        return given
    return parse


def cloud_hypervisor():
    switch = "on|off|true|false"
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--api-socket", type=parameters(path=".+"), required=True)
    parser.add_argument("--kernel", type=readable, required=True)
    parser.add_argument("--initramfs", type=readable, default=None)
    parser.add_argument("--cmdline", default="")
    parser.add_argument("--cpus", type=parameters(boot=r"\d+"))
    parser.add_argument("--memory", type=parameters(size=r"\d+M", shared=switch))
    parser.add_argument("--serial", choices=["off", "null", "pty", "tty"], default="null")
    parser.add_argument("--console", choices=["off", "null", "pty", "tty"], default="tty")
    parser.add_argument("--disk", nargs="+", default=[], type=parameters(
        path=".+", readonly=switch, image_type="raw|qcow2|vhd|vhdx"))
    parser.add_argument("--net", type=parameters(
        vhost_user=switch, socket=".+", vhost_mode="client|server", num_queues=r"\d*[2468]",
        mac="[0-9a-f:]{17}"))
    given = parser.parse_args()
    require(given.memory.get("shared") == "on", "vhost-user needs shared memory")
    require((given.serial, given.console) == ("tty", "off"), "only the serial port is imitated")
    listens = ",server=on" if given.net.get("vhost_mode") == "server" else ""
    machine = Machine(
        given.kernel, given.initramfs, given.cmdline, int(given.cpus["boot"]),
        int(given.memory["size"][:-1]),
        {disk["path"]: (readable(disk["path"]), disk["readonly"] == "on") for disk in given.disk},
        ["-chardev", f"socket,id=port,path={given.net['socket']}{listens}",
         "-netdev", "vhost-user,id=net,chardev=port"], given.net["mac"])
    machine.start()
    serve(given.api_socket["path"], machine, cloud_hypervisor_request)


if __name__ == "__main__":
    PROGRAMS = {"firecracker": firecracker, "cloud-hypervisor": cloud_hypervisor}
    PROGRAMS[os.path.basename(sys.argv[0])]()
