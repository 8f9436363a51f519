# SPDX-License-Identifier: BSD-3-Clause
"""Seeds for the targets that read files, the API's requests and other programs' replies."""

import json
from collections.abc import Iterable

CONFIG = b"""version = 1; pool_ipv4 = "198.18.0.0/15"; pool_ipv6 = "fd00::/64"; ipv6 = true;
metadata_addresses = ["192.0.2.9"]; search_domains = ["a.test"]; nameservers = ["192.0.2.1:53"];
upstream_proxy = "http://p.test:3128"; hosts_file = "hosts"; cores = 2; cpus = [0, 1];
link = { ipv4 = "10.0.0.1/24"; mtu = 1500; }; limits = { flows = 9; }; log = { keep = 2; };
uplink = { interface = "a"; ipv4 = "192.0.2.2/24"; gateway4 = "192.0.2.1"; };
inside = { interface = "b"; sandboxes = ({ name = "c"; vlan = 5; labels = ["a=b"]; }); };
grants = { connect_to = ["192.0.2.1:1"]; honeypots = [22]; };
"""
EXPECTATION = b"""# a comment
allow dns *.a.test
deny tcp *.test:443 no_rule x1
unknown 47 [2001:db8::1]:22
alarm metadata x1
"""
SECCOMP = {"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": 1, "syscalls": [
    {"names": ["read", "clone"], "action": "SCMP_ACT_ALLOW",
     "includes": {"arches": ["amd64"], "minKernel": "4.8"}, "excludes": {"caps": ["CAP_BPF"]},
     "args": [{"index": 0, "value": 3, "valueTwo": 1, "op": "SCMP_CMP_MASKED_EQ"}]}]}
ATTACHES = [
    {"name": "a", "netns": "/run/netns/a", "ifname": "eth0", "labels": {"team": "a"},
     "link": {"ipv4": "10.0.0.1/24", "ipv6": "fd00::1/64", "mtu": 1500}, "pid": 9},
    {"name": "a", "vhost_user": "/a", "vhost_mode": "server", "vmm": "qemu:/q", "policy": "",
     "limits": {"flows": 1000, "names": 9, "packets_per_second": 9}},
    {"name": "a", "interface": "a", "create_tap": True, "tap_owner": 1000, "pins_from": "b"},
    {"name": "a", "vlan": 5}, {"name": "a", "prefixes": ["10.0.0.0/24"], "transient": True}]


def stepped(streams: Iterable[bytes]) -> list[bytes]:
    """For a target whose first byte says how many come at a time: all of them, and a few."""
    return [bytes([step]) + stream for stream in streams for step in (0, 7)]


def api_requests() -> list[bytes]:
    head = b"POST /v1/sandboxes HTTP/1.1\r\nHost: a\r\n"
    bodies = [json.dumps(request).encode() for request in ATTACHES]
    # A length that is too short only cuts off the spaces, so a body can change in size.
    return [*(b"\0" + head + b"Content-Length: 300\r\n\r\n" + body.ljust(400) for body in bodies),
            b"\0GET /v1/sandboxes/a/log?b HTTP/1.1\r\nHost: a\r\n\r\n",
            *stepped([head + b"Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n"
                      + b"%x\r\n%s\r\n0\r\n\r\n" % (len(bodies[-1]), bodies[-1])])]


def event(kind: str, verdict: str, reason: str, **groups: object) -> bytes:
    own = {"v": 1, "sandbox": "box", "labels": {"team": "a"}, "verdict": verdict, "reason": reason,
           "rule": "r", "name": "a.test", "detail": "d", "count": 2, "alarm": "denied"}
    return json.dumps({"timestamp": "2026-01-01T00:00:00.000001+0000", "event_type": kind,
                       "flow_id": 1, "dest_ip": "198.18.0.1", "dest_port": 443, "proto": "TCP",
                       **groups, "sallyport": own}, separators=(",", ":")).encode() + b"\n"


def logs() -> list[bytes]:
    lines = [
        event("dns", "allow", "allowed", dns={"rrname": "a.test", "rrtype": "A", "rdata": "::1"}),
        event("dns", "decoy", "dns_tunnel", tunnel={"domain": "b.test", "names": 9, "bytes": 9}),
        event("flow", "drop", "no_rule", flow={"state": "new", "bytes_toclient": 1500},
              ndpi={"service": "s", "risks": ["r"]}, replay={"opening": "other"}),
        event("http", "allow", "allowed",
              http={"hostname": "a.test", "http_method": "GET", "url": "/", "status": 200}),
        event("tls", "reject", "fronting", tls={"sni": "b.test", "version": "TLS 1.3"}),
        event("decoy", "decoy", "no_rule", decoy={"service": "s3", "request": "r", "faked": "f"}),
        event("alert", "decoy", "metadata", alert={"signature": "s"}, honeytoken={"origin": "o"}),
        event("control", "", "", control={"action": "attach", "uid": 0, "transient": True})]
    return [*lines, b"".join(lines)]


def text_seeds() -> dict[str, list[bytes]]:
    return {
        "api": api_requests(),
        "config": [CONFIG, *CONFIG.splitlines()],
        "expectation": [EXPECTATION],
        "filters": [b"Sa,box\0Lteam=a\0B2020-01-31T12:00:00+01:00\0U15m\0Tdns,tls\0Vdrop\0"
                    b"Rno_rule\0Ha.test\0F1\0D\0", b"H198.18.0.0/15\0B2020-01-31\0A\0"],
        "hosts": [b"192.0.2.1 a.test b.test # c\n2001:db8::1\tB.test.\n"],
        "log": logs(),
        "parent": stepped([b"HTTP/1.1 200 OK\r\nVia: p\r\n\r\nhello",
                           b"HTTP/1.0 403 No\r\nContent-Length: 2\r\n\r\nno"]),
        "seccomp": [json.dumps(SECCOMP).encode()],
        "vmm": [b"\0HTTP/1.1 204 No Content\r\n\r\n", b"\1HTTP/1.1 500 No\r\n\r\n",
                b'\2{"QMP":{}}\n{"return":{}}\n{"event":"STOP"}\n{"return":{}}\n',
                b'\2{"QMP":{}}\n{"error":{}}\n'],
    }
