# SPDX-License-Identifier: BSD-3-Clause
"""Seeds for the targets that call control, the command line and the broker, or play the host."""

import json
import re
import shlex
import struct
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BOX = "/v1/sandboxes/box"
ALARMS = 'alarms = ({ on = ["external"]; count = 2; do = ["quarantine"]; });'
PRIVILEGED = """allow = ({ hosts = ["a.test"]; secret = { header = "Key"; file = "secret"; }; });
alarms = ({ on = ["external"]; do = ["exec", "webhook"]; exec = ["/a"];
            webhook = { url = "https://b.test/"; }; });"""


def line(prefix: str, request: str, **body: object) -> bytes:
    return f"{prefix} {request} {json.dumps(body) if body else ''}\n".encode()


def handler_calls() -> list[bytes]:
    """As targets/handlers.c reads them: each a sandbox's attach, and a few calls about it."""
    def attach(prefix: str, **keys: object) -> bytes:
        return line(prefix, "POST /v1/sandboxes", name="box", **keys)

    def release(prefix: str) -> bytes:
        return line(prefix, f"POST {BOX}/release", reason="why")

    local, remote = attach("u.", netns="/a", labels={"a": "b"}), attach("c.", vlan=10)
    halt, detach = line("v.", f"POST {BOX}/halt", reason="why"), line("r.", f"DELETE {BOX}")
    alarm = line("c.", f"POST {BOX}/alarms", kind="external", message="m", source="s")
    asks = [(f"DELETE {BOX}", {}), (f"PUT {BOX}/policy", {"policy": ""}),
            (f"GET {BOX}/capture", {}), (f"POST {BOX}/connect", {"port": 80}),
            (f"POST {BOX}/alarms", {"message": "m"}), (f"POST {BOX}/halt", {}),
            (f"POST {BOX}/verify", {}), (f"GET {BOX}/log", {})]
    return [
        # Coverage cannot tell one caller from another, so each tries each route here.
        *(remote + b"".join(line(f"{caller}.", request, **body) for caller in "smdalucr")
          for request, body in asks),
        remote + halt + b"".join(release(f"{caller}.") for caller in "smdlcaa"),
        *(line("d.", f"GET {path}") for path in (
            "/v1/status", "/v1/openapi.json", "/v1/ca", "/v1/receipt-key", "/v1/events?sandbox=a")),
        line("m.", "GET /metrics") + line("m.", "GET /v1/ready") + line("s.", "GET /v1/status"),
        local + line("v.", f"GET {BOX}") + line("v.", f"DELETE {BOX}"),
        local + line("u.", f"GET {BOX}/capture") + line("u.", f"POST {BOX}/connect", port=80),
        local + halt + release("u.") + release("a.") + line("b.", "GET /v1/sandboxes"),
        remote + line("a.", "POST /v1/halt") + release("a.") + release("a.") + release("c."),
        remote + line("c.", f"PUT {BOX}/policy", policy=ALARMS) + alarm + alarm,
        remote + line("d.", f"POST {BOX}/verify", policy_digest="0" * 64),
        remote + halt + detach + line("d.", "GET /v1/sandboxes") + release("b.") + remote,
        remote + detach + b"".join(line("d.", f"GET {BOX}/{rest}")
                                   for rest in ("runs", "log?id=1", "warc", "receipt")),
        attach("l1", prefixes=["10.0.1.0/24"]) + line("b0", "POST /v1/halt")
        + line("l1", f"DELETE {BOX}") + line("d!", f"GET {BOX}"),
        attach("r.", containers=["a", "b"])
        + line("r.", f"POST {BOX}/join", container="b", netns="/a", ifname="eth1"),
        attach("r.", vhost_user="/a", vmm="qemu:/q") + line("r.", f"POST {BOX}/halt", pause=True)
        + release("r.") + release("v."),
        attach("r.", interface="a", policy=PRIVILEGED, policy_path="/policy.conf")
        + line("u.", f"POST {BOX}/alarms", message="m"),
        remote + line("c.", "POST /v1/sandboxes", name="b", vlan=10, pins_from="box",
                      limits={"flows": 9}, policy=PRIVILEGED, policy_path="/policy.conf"),
        attach("u.", netns="/a", pid=9)]


def docker_calls() -> list[bytes]:
    def call(method: str, letter: str = "r", **body: object) -> bytes:
        return line(letter, f"POST /NetworkDriver.{method}", NetworkID="a" * 64, **body)

    def create(letter: str = "r", ipv6: bool = False, **options: str) -> bytes:
        return call("CreateNetwork", letter, IPv4Data=[{"Gateway": "192.168.112.1/20"}],
                    IPv6Data=[{"Gateway": "fd00:1::1/64"}] * ipv6,
                    Options={"com.docker.network.internal": True,
                             "com.docker.network.generic": options})

    join, leave = (call(method, EndpointID="b" * 64) for method in ("Join", "DeleteEndpoint"))
    return [line("r", "POST /Plugin.Activate") + call("Leave"), create("o"), create("u"),
            create(ipv6=True) + join + leave + call("DeleteNetwork"),
            create(name="box", policy="/policy.conf") + line("a", f"POST {BOX}/halt") + join,
            create(owner="1000", **{"label.a": "b", "limit.flows": "9"}) + join]


def remote_calls() -> list[bytes]:
    status = b"GET /v1/status HTTP/1.1\r\nHost: a\r\n\r\n"
    attach = (b"POST /v1/sandboxes HTTP/1.1\r\nHost: a\r\nContent-Length: 30\r\n\r\n"
              + b'{"name": "a", "vlan": 10}'.ljust(40))
    events = b"GET /v1/events HTTP/1.1\r\nHost: a\r\n\r\n"
    return [b"t\0\0ci\n" + attach, b"t\0\7auditor\n" + status, b"t\0\0ann\n" + events,
            b"t\0\0stranger\n" + status, b"t\0\0a,b\n" + status,
            *(b"t%c\0ci\n" % flaw + status for flaw in (1, 2, 4, 8)),
            b"p\0" + status, b"p\3\x16\3\1\0\4\1\0\0\0",
            *(b"m\5GET %s HTTP/1.1\r\nHost: a\r\n\r\n" % path
              for path in (b"/metrics", b"/v1/ready")),
            b'w{"serial": 1, "user": "ci", "peer": "a"}\n{"serial": 2, "user": "", "peer": "a"}',
            b'w{"user": "ci", "peer": "a", "cause": "b"}\n{"count": 3, "fds": ["a"]}\n\n']


def command_lines() -> list[bytes]:
    """The examples in the commands' help, and the calls of a container runtime."""
    examples = [shlex.split(re.split(r" [|>&\\]", found)[0])
                for path in sorted(ROOT.glob("gateway/cli/**/*.c"))
                for found in re.findall(r'"  sallyport (.*)\\n"', path.read_text())]
    network = "<" + json.dumps({
        "cniVersion": "1.1.0", "name": "net", "policy": "/a.conf", "policyDir": "/policies",
        "labels": {"team": "a"}, "args": {"cni": {"labels": [{"key": "k", "value": "v"}]}},
        "cni.dev/valid-attachments": []})
    runtime = [[f"CNI_COMMAND={command}", "CNI_CONTAINERID=box", "CNI_IFNAME=eth0", "CNI_NETNS=/a",
                "CNI_ARGS=K8S_POD_NAME=a;SALLYPORT_LABEL_team=b;SALLYPORT_POLICY=b.conf", network]
               for command in ("ADD", "DEL", "CHECK", "STATUS", "GC", "VERSION")]
    others = ["help run", "list --gateway https://a.test:1,https://b.test:1 --timeout 5",
              "SALLYPORT_GATEWAY=https://a.test:1 events -f --tls-ca a --tls-cert b",
              "run --memory 4G --cpus 0.5 --processes 9 --env A=b --label a=b --timeout 9 -- a",
              "vm --vmm qemu --accel tcg --memory 64 --drive a:ro --kernel k",
              "attach a --vlan 5 --prefix 10.0.0.0/8 --limit flows=9 --state a"]
    return ["\0".join(words).encode() for words in (*examples, *runtime, *map(str.split, others))]


def brokered_calls() -> list[bytes]:
    """As targets/broker.c reads them."""
    def call(number: int, arguments: tuple[int, ...], memory: bytes) -> bytes:
        return struct.pack("<BB15s4Q", number, 0, b"sh", *arguments) + memory

    addresses = [b"\1\0" + path for path in (b"/a/own.sock", b"host.sock", b"\0abstract",
                                             b"/proc/self/cwd/file")]
    addresses.append(b"\2\0\0\x50\xc0\0\2\1" + bytes(8))
    return [*(call(0, (5, 0, len(address), 0), address) for address in addresses),
            *(call(number, (1, 2, 0, 0), bytes(8)) for number in (1, 2)),
            call(3, (0, 0o2755, 0, 0), b"/a/folder\0"), call(4, (3, 0o2755, 0, 0), b"\0"),
            call(5, (3, 0, 0o2755, 0), b"link\0"), call(6, (3, 0, 0o2755, 0x1100), b"\0")]


def host_files() -> list[bytes]:
    """In the order of the readers in targets/host_files.c."""
    mounts = (b"30 1 0:9 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"
              b"31 1 0:8 /a /b\\040c rw shared:1 - cgroup cgroup rw,memory\n")
    files = [
        [b"a:100000:65536\nb:165536:65536\n"],
        [b"nameserver 192.0.2.1 # a\nnameserver [::1]:54\nsearch a.test b\ndomain c.test.\n"],
        [b"4:cpu,memory:/a/b\n0::/\n\f" + mounts, b"0::/a\n\f" + mounts],
        [b"a b"],
        [b"         0       1000          1\n         1     100000      65536\n"],
        [b"3sh"],
        [b"-----BEGIN CERTIFICATE-----\nYWJj\n-----END CERTIFICATE-----\n"
         b"-----BEGIN PRIVATE KEY-----\nYWJj\n-----END PRIVATE KEY-----\n",
         b'{"policies": {"Certificates": {"Install": ["a"]}}}'],
        [b"[global]\nindex-url = https://u:p@a.test:8/simple\n  http://[::1]/\n\n; c\n",
         b"@a:registry=https://a.test/\ndeb [a=b] http://b.test/ c d\nURIs: http://c.test\n",
         b'index = "sparse+https://a.test/"\nGOPROXY=https://b.test,direct\n']]
    return [bytes([reader]) + text for reader, texts in enumerate(files) for text in texts]


def control_seeds() -> dict[str, list[bytes]]:
    return {"handlers": handler_calls(), "docker": docker_calls(), "remote": remote_calls(),
            "command_line": command_lines(), "broker": brokered_calls(), "host_files": host_files()}
