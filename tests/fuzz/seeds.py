# SPDX-License-Identifier: BSD-3-Clause
"""Well-formed inputs for the fuzz targets to start from. Decoys and records bring their own."""

import gzip
import hashlib
import re
import struct

from pcaps import craft

from .control_seeds import ROOT, control_seeds
from .text_seeds import stepped, text_seeds

ROUTES = {"192.168.127.2": ("203.0.113.7", "198.18.0.1", "192.168.127.1"),
          "fd5a:11::2": ("2001:db8:7::7", "2001:db8:9::9")}
GATEWAY_MAC = bytes.fromhex("025350000001")
FROM_GUEST, LEAVES_CHECKSUM = 0x07, 0x08
DHCP = (struct.pack("!BBBxI20x", 1, 1, 6, 7) + b"\2\0\0\0\0\1".ljust(208, b"\0")
        + bytes.fromhex("63825363 350103 3204c0a87f02 3604c0a87f01 ff"))

P256_GENERATOR = bytes.fromhex("04 6b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296"
                               "4fe342e2fe1a7f9b8ee7eb4a7c0f9e162bce33576b315ececbb6406837bf51f5")


def tcp(source: str, dest: str, port: int, flags: int, data: bytes = b"") -> bytes:
    options = b"\2\4\5\xb4" if flags & 2 else b"\1\1\1\1"
    header = struct.pack("!HHIIBBH4x", 4000, port, 1, 1, 0x60, flags, 999) + options
    return craft.ip(source, dest, 6, header + data)


def udp(source: str, dest: str, port: int, data: bytes, source_port: int = 4000) -> bytes:
    return craft.ip(source, dest, 17, craft.udp(source, dest, (source_port, port), data))


def conversations() -> list[list[bytes]]:
    """Rows of IP packets from the guest."""
    rows = [[udp("0.0.0.0", "255.255.255.255", 67, DHCP, 68)]]
    for source, dests in ROUTES.items():
        icmp, echo, error = (58, 128, 1) if ":" in source else (1, 8, 3)
        for dest in dests:
            whole = craft.udp(source, dest, (4000, 7), bytes(40))
            quote = bytes([error, 3, 0, 0, 0, 0, 0, 0]) + udp(dest, source, 7, b"")
            rows += [[tcp(source, dest, port, 2), tcp(source, dest, port, 16, bytes(90)),
                      tcp(source, dest, port, 17)] for port in (7, 443)]
            rows += [[udp(source, dest, 7, b"a"), udp(source, dest, 53, craft.dns_query("a.test"))],
                     [craft.ip(source, dest, 17, whole[:16], (1, 0, True)),
                      craft.ip(source, dest, 17, whole[16:], (1, 16, False))],
                     [craft.ip(source, dest, icmp, bytes([echo]) + bytes(15)),
                      craft.ip(source, dest, icmp, quote)]]
    return rows


def frame(packet: bytes, offloaded: bool = False, kind: bytes = b"") -> bytes:
    """With the preamble that targets/frames.c describes."""
    v4 = packet[0] >> 4 == 4
    data = GATEWAY_MAC + b"\2\0\0\0\0\1" + (kind or (b"\x08\0" if v4 else b"\x86\xdd")) + packet
    request = (FROM_GUEST | LEAVES_CHECKSUM, 34 if v4 else 54, 16, 48)
    return struct.pack("!BBBH", *(request if offloaded else (FROM_GUEST, 0, 0, 0))) \
        + craft.sized(2, data)


def frames() -> list[bytes]:
    arp = bytes.fromhex("0001 0800 0604 0001 020000000001 c0a87f02 000000000000 c0a87f01")
    target = bytes.fromhex("fd5a0011") + bytes(11) + b"\1"
    asks = [craft.ip("fe80::2", "ff02::2", 58, message)
            for message in (b"\x85" + bytes(7), b"\x87" + bytes(7) + target)]
    return [frame(arp, kind=b"\x08\x06"), *(frame(ask[:7] + b"\xff" + ask[8:]) for ask in asks),
            *(b"".join(frame(packet, offloaded) for packet in row)
              for row in conversations() for offloaded in (False, True))]


def h2(kind: int, flags: int, stream: int, data: bytes) -> bytes:
    return len(data).to_bytes(3, "big") + struct.pack("!BBI", kind, flags, stream) + data


def h2_message(*fields: str) -> bytes:
    """Settings, then a head, a body and trailers on stream 1. Fields are names and values."""
    def block(*words: str) -> bytes:
        sized = [craft.sized(1, word.encode()) for word in words]
        return b"".join(b"\0" + name + value for name, value in zip(sized[::2], sized[1::2]))
    return (h2(4, 0, 0, b"") + h2(1, 4, 1, block(*fields)) + h2(0, 0, 1, b"hi")
            + h2(1, 5, 1, block("sum", "1")) + h2(6, 0, 0, bytes(8)) + h2(3, 0, 1, bytes(4))
            + h2(7, 0, 0, bytes(8)))


def http(*streams: bytes) -> list[bytes]:
    return stepped(streams)


def port_writes() -> list[bytes]:
    """As targets/ports.c reads them: plain, with offloads, and on a trunk, tagged or not."""
    def write(packet: bytes, offloaded: bool, trunk: int, tag: bytes) -> bytes:
        v4 = packet[0] >> 4 == 4
        is_tcp = packet[9 if v4 else 6] == 6
        header = struct.pack("<BBHHHH2x", 1, (1 if v4 else 4) * is_tcp, 0, 48 * is_tcp,
                             (34 if v4 else 54) + len(tag), 16 if is_tcp else 6)
        data = frame(packet)[7:]
        return bytes([trunk]) + craft.sized(
            2, (header if offloaded else bytes(12)) + data[:12] + tag + data[12:])
    ways = ((False, 0, b""), (True, 0, b""), (False, 1, b""), (True, 1, b"\x81\0\0\5"))
    return [b"".join(write(packet, *way) for packet in row)
            for row in conversations() for way in ways]


def vhost_messages() -> list[bytes]:
    row = b"".join(struct.pack("<III", request, 1, size) + bytes(size)
                   for request, size in ((1, 0), (2, 8), (5, 40), (13, 8), (18, 8), (40, 0)))
    return [bytes([step, fds]) + row for step in (0, 7) for fds in (0, 1)]


def second_hellos() -> list[bytes]:
    retry = craft.records(b"\2\0\0\x26\3\3" + hashlib.sha256(b"HelloRetryRequest").digest())
    client = craft.records(b"\1", kind=20) + craft.records(craft.hello("a.test"))
    return [bytes([step]) + craft.sized(1, warning + retry) + client
            for step in (6, 255) for warning in (b"", craft.records(b"\1\x70", kind=21))]


def first_messages() -> list[bytes]:
    tcp_first = {443: craft.records(craft.hello("a.test")), 80: craft.request("GET", "a.test"),
                 22: b"SSH-2.0-a\r\n", 6379: b"*1\r\n$4\r\nPING\r\n", 5432: b"\0\0\0\x08\0\3\0\0",
                 1194: craft.sized(2, b"\x38" + bytes(13))}
    udp_first = {53: craft.dns_query("a.test"), 51820: b"\1" + bytes(147),
                 500: struct.pack("!Q9xB6xI", 1, 0x20, 28)}
    return [struct.pack("!BH", is_udp, port) + data
            for is_udp, first in enumerate((tcp_first, udp_first)) for port, data in first.items()]


def shared_memory() -> list[bytes]:
    """A ring with two strings, and a file of pins with one name."""
    pool = bytes(10) + b"\xff\xff\xc6\x12\0\0" + b"\xfd".ljust(16, b"\0")
    return [struct.pack("<QQ", *counters) + struct.pack("<I4s", 4, b"abcd") * 2
            for counters in ((0, 16), (16, 0))] \
        + [struct.pack("<4I32sI", 1, 1, 1, 0, pool, 15).ljust(256, b"\0") + b"a.test"]


def short_captures() -> list[bytes]:
    """One flow each, so that a mutation is likely to meet something that matters."""
    stories = [craft.Story() for _ in range(4)]
    stories[0].resolve("a.test", "b.test.", "203.0.113.7")
    stories[0].connect("203.0.113.7", 443).tls("a.test").close()
    stories[1].connect("203.0.113.7", 80).http("POST", "a.test", "/", b"a").http("GET", "b").close()
    stories[2].connect("2001:db8::7", 53).exchange(
        craft.sized(2, craft.dns_query("a.test")),
        craft.sized(2, craft.dns_answer("a.test", 1, ("203.0.113.7",))))
    stories[3].knock("10.0.0.1", 22)
    return [*(story.capture() for story in stories),
            *(craft.pcap(row, 101) for row in conversations()[1:7])]


def pcapng(packets: list[bytes]) -> bytes:
    def block(kind: int, body: bytes) -> bytes:
        body += bytes(-len(body) % 4)
        size = struct.pack("<I", len(body) + 12)
        return struct.pack("<I", kind) + size + body + size
    return (block(0x0a0d0d0a, struct.pack("<IHHq", 0x1a2b3c4d, 1, 0, -1))
            + block(1, struct.pack("<HHIHHB3x4x", 101, 0, 0, 9, 1, 9))
            + b"".join(block(6, struct.pack("<5I", 0, 0, 1, len(one), len(one)) + one)
                       for one in packets))


def policies() -> list[bytes]:
    """Those that we ship, and the manual's examples, which use the rarer keys."""
    examples = [block for page in sorted(ROOT.glob("docs/*.md"))
                for block in page.read_bytes().split(b"```")[1::2]
                if re.search(rb"^(allow|deny|alarms|decoys) *=", block, re.M)]
    return [*(block.partition(b"\n")[2] for block in examples),
            *(path.read_bytes() for pattern in ("conf/*.conf", "pcaps/*/policy.conf")
              for path in sorted(ROOT.glob(pattern)))]


def web_requests() -> list[bytes]:
    def ask(line: str, host: str, field: str, body: str = "") -> bytes:
        return f"{line} HTTP/1.1\r\nHost: {host}\r\n{field}\r\n\r\n{body}".encode()
    signed = "Authorization: AWS4-HMAC-SHA256 Credential=ASIAX/1/r/s3/aws4_request"
    return [
        ask("GET /computeMetadata/v1/instance/?recursive=true", "metadata",
            "Metadata-Flavor: Google"),
        *(ask(f"GET /metadata/{path}?api-version=2021-02-01&resource=a", "metadata",
              "Metadata: true") for path in ("instance", "identity/oauth2/token")),
        ask("GET /api/v1", "a.test", "Accept: */*"),
        ask("GET /a/-/a-1.0.0.tgz", "a.test", "Npm-Command: install"),
        ask("GET /a", "a.test", "Npm-Command: install"),
        ask("PUT /b/d/k", "s3.test", signed, "hi\f\f")
        + ask("GET /b?prefix=d&delimiter=/", "s3.test", signed)]


def seeds() -> dict[str, list[bytes]]:
    packets = [packet for row in conversations() for packet in row]
    chunked = b"Transfer-Encoding: chunked\r\n\r\n2;a=b\r\nhi\r\n0\r\nSum: 1\r\n\r\n"
    upgrade = b"Connection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\r\nhi"
    sized = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n"
    captures = [pcapng(packets[:8]), gzip.compress(craft.pcap(packets[:8], 101), mtime=0),
                *short_captures(),
                *(path.read_bytes() for path in sorted(ROOT.glob("pcaps/*/capture.pcap")))]
    queries = [craft.sized(2, craft.dns_query(name, kind)) for name, kind in (
        ("a.test", 1), ("b.a.test", 28), ("c.test", 16), ("1.0.18.198.in-addr.arpa", 12),
        ("mzxw6ytboi2dkmrt" * 3 + ".a.test", 1))]
    return {
        **text_seeds(),
        **control_seeds(),
        "alpn": [b"\2h2\x08http/1.1", b"\x08http/1.0\x08http/1.1"],
        "signer": [name + b"\0" + P256_GENERATOR for name in (b"a.test", b"192.0.2.1", b"::1")],
        "ports": port_writes(),
        "vhost_relay": vhost_messages(),
        "second_hello": second_hellos(),
        "classifier": [*first_messages(), *packets[1:6]],
        "shared_memory": shared_memory(),
        "resolver": [*queries, b"".join(queries)],
        "dns_stream": stepped([b"".join(queries)]),
        "honeytoken": [b"my/secret+1\0\xff" + text for text in (
            b"a my/secret+1 b", b"a=my%2Fsecret%2B1", b"Basic dTpteS9zZWNyZXQrMQ==")],
        "decoy_shell": [b"root\0cd ../etc && ls -la . | grep host; cat 'passwd' 2>&1 >y\0"
                        b'sudo -n echo "$?" ${HOME} ~\\ a || id # c\0sh -c "uname -a"\0exit 3'],
        "frames": frames(),
        "packet": packets,
        "dhcp": [DHCP],
        "dns": [craft.dns_query("a.test"), craft.dns_query("1.0.18.198.in-addr.arpa", 12),
                craft.dns_query("1." * 32 + "ip6.arpa", 12), craft.dns_query("abcde." * 41 + "a"),
                craft.dns_answer("a.test", 1, ("b.test.", "192.0.2.1"))],
        "hello": [craft.records(craft.hello(name, ech=ech), most) for name in ("a.test", None)
                  for ech in (False, True) for most in (9, 16384)],
        "http1_requests": http(craft.request("POST", "a.test", "/a?b", b"hi") * 2,
                               b"PUT http://a.test/ HTTP/1.1\r\nHost: a.test\r\n" + chunked,
                               b"GET / HTTP/1.1\r\nHost: [::1]:80\r\n" + upgrade),
        "http1_replies": http(b"HTTP/1.1 100 \r\n\r\nHTTP/1.1 200 OK\r\n" + chunked,
                              sized + b"hi" + sized + b"HTTP/1.1 101 Yes\r\n" + upgrade,
                              b"HTTP/1.0 200 OK\r\n\r\nhi"),
        "http2_requests": http(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + h2_message(
            ":method", "POST", ":scheme", "https", ":path", "/a", ":authority", "a.test",
            "cookie", "a=1", "cookie", "b=2", "content-length", "2")),
        "http2_replies": http(h2_message(":status", "200", "content-length", "2", "etag", "abc"),
                              h2_message(":status", "404", "link", "<a>")),
        "policy": policies(),
        "paths": [b"/open/a/./b;c?d", b"/open/%2e%2e/a//b%2f", b"https://u:p@[::1]:8/a", b"a.b:1"],
        "capture": captures,
        "replay": captures,
        "server_tap": [b"\0\3ls\n", b"\1\3lx\x7fs\r", b"\2\7C0644 3 a\nabc\0", b"\3\1" b"0000",
                       b"\4\7\0\0\0\x19\6\0\0\0\2\0\0\0\1h" + bytes(11) + b"\3abc",
                       b"\5\7\0\0\0\x10\0\3\0\0user\0a\0\0Q\0\0\0\6x\0"],
        "decoy_sql": [
            b"select u.*, $1::int, $a$b$a$ ~ '^[a].*|b$', E'\\n' like '%_' from public.users u",
            b"select c.nope, array(select 1) from pg_catalog.pg_class c where oid = any('{1}')",
            b"begin; create table t (id serial primary key, a numeric(4,2)); savepoint s; commit",
            b"create database d; use d; set @a = 1 / 2; show tables; describe `shop`.users # c",
            b"select trim(replace(repeat('ab', 9), 'a', x'41'), 'A'), split_part('a,b', ',', 2), "
            b"date_trunc('day', now() - interval '1 day'), concat_ws('-', 1, null), 'a'::regclass"],
        "decoy_udp": [b"\x23" + bytes(47), b"hello"],
        "decoy_web": web_requests(),
    }
