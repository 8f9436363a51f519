# SPDX-License-Identifier: BSD-3-Clause
"""Inspected HTTPS, beside HAProxy and Squid. Each decrypts, logs, verifies and encrypts again."""

import functools
import itertools
import os
import re
import socket
import ssl
import time

from lab import REPOSITORY, Authority, Nginx, new_folder
from lab.world import DNS_IPV4
from stage import SECONDS, Row

SMALL, LARGE = 1024, 256 << 20
NEW_NAMES = 150  # a wildcard's default budget is 256
POLICY = 'allow = ({ hosts = ["bench.test", "*.many.test"]; });'
SQUID = REPOSITORY / "build/bench/squid"

HAPROXY_CONF = """
global
    nbthread 1
    maxconn 4096
    log stdout format raw local0
defaults
    mode http
    log global
    option httplog
    timeout client 30s
    timeout server 30s
    timeout connect 5s
frontend inside
    bind 10.99.0.1:443 ssl crt {folder}/front.pem
    http-request deny unless {{ hdr(host) -i bench.test }}
    default_backend world
backend world
    http-reuse always
    server origin {origin}:443 ssl verify required ca-file {ca} sni str(bench.test)
"""

SQUID_CONF = """
http_port 10.99.0.1:3128 ssl-bump tls-cert={ca} tls-key={key} generate-host-certificates=on
sslcrtd_program {squid}/usr/lib/squid/security_file_certgen
sslcrtd_children 2 startup=2
acl first at_step SslBump1
ssl_bump peek first
ssl_bump bump all
tls_outgoing_options cafile={trust}
acl listed dstdomain .many.test
http_access allow listed
dns_nameservers {dns}
cache deny all
pinger_enable off
shutdown_lifetime 0
pid_filename none
access_log stdio:{folder}/access.log
cache_log {folder}/cache.log
"""

fresh = itertools.count()


@functools.cache
def origin(stage):
    server = Nginx(stage.world, "bench.test", "*.many.test")
    (server.root / "small").write_bytes(os.urandom(SMALL))
    (server.root / "large").write_bytes(os.urandom(1 << 20) * (LARGE >> 20))
    return server


def warm_sandbox(stage, gateway):
    """Every proxy serves one request beforehand, for what it loads only at first use."""
    origin(stage)
    box = gateway.sandbox(POLICY)
    box.curl("--http1.1", "--fail", "https://bench.test/small")
    box.wait_event(flow__state="labelled")
    return box


def behind_gateway(stage):
    """A sandbox, and a function that counts the answered requests in the log."""
    gateway = stage.gateway("log = { max_megabytes = 4096; };")
    box = warm_sandbox(stage, gateway)
    origin(stage).reset()

    def logged():
        gateway.api("DELETE", box.route)
        return (gateway.state / "events.jsonl").read_bytes().count(b'"status":200') - 1

    return box, logged


def behind_haproxy(stage):
    box, folder, authority = stage.plain_sandbox, new_folder("haproxy"), Authority()
    front = authority.issue("bench.test")
    (folder / "front.pem").write_text(front.path.read_text() + front.key_path.read_text())
    (folder / "conf").write_text(HAPROXY_CONF.format(folder=folder, origin=origin(stage).ipv4,
                                                     ca=stage.world.ca.path))
    proxy = stage.peer("haproxy", "-db", "-f", folder / "conf")
    proxy.wait_until(lambda: stage.host.listening(443), "HAProxy to listen")
    box.hosts.write_text("10.99.0.1 bench.test\n")
    box.ca = box.env["CURL_CA_BUNDLE"] = authority.path
    box.curl("--http1.1", "--fail", "https://bench.test/small")
    origin(stage).reset()
    stage.cleanup.callback(proxy.log.write_text, "")
    return box, lambda: proxy.output.count(" 200 ") - 1


def download(stage, behind):
    box, logged = behind(stage)
    times = 2 * SECONDS
    with stage.working():
        done = box.curl("--http1.1", "-w", "%{http_code} %{size_download} %{time_total}\n",
                        *["-o", "/dev/null", "https://bench.test/large"] * times, timeout=120)
    transfers = [line.split() for line in done.stdout.splitlines()]
    assert [transfer[:2] for transfer in transfers] == [["200", str(LARGE)]] * times, done
    assert logged() >= times - 1
    return 8 * LARGE * times / sum(float(transfer[2]) for transfer in transfers) / 1e9


def requests(stage, behind, *flags):
    box, logged = behind(stage)
    with stage.working():
        report = box.run("wrk", "-t1", "-c32", f"-d{2 * SECONDS}s", *flags,
                         "https://bench.test/small").stdout
    count = int(re.search(r"(\d+) requests in", report)[1])
    assert "Non-2xx" not in report and not re.search(r"(connect|timeout) [1-9]", report), report
    assert min(logged(), len(origin(stage).requests)) >= count - 32 > 0, report
    return float(re.search(r"Requests/sec: +(\S+)", report)[1])


def fetch_small(stage, context, connection, name):
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with context.wrap_socket(connection, server_hostname=name) as client:
        client.sendall(f"GET /small HTTP/1.1\r\nHost: {name}\r\n\r\n".encode())
        reply = client.makefile("rb")
        assert b" 200 " in (line := reply.readline()), line + reply.read1()
        while reply.readline().strip():
            pass
        assert reply.read(SMALL) == (origin(stage).root / "small").read_bytes()
        reply.close()


def first_requests(stage, dial, trust):
    """One at a time, from the look-up or CONNECT to the last byte."""
    context = ssl.create_default_context(cafile=trust)

    def fetch():
        name = f"name{next(fresh)}.many.test"
        fetch_small(stage, context, dial(name), name)

    fetch()
    with stage.working():
        start = time.monotonic()
        for _ in range(NEW_NAMES):
            fetch()
        return NEW_NAMES / (time.monotonic() - start)


def new_names_by_gateway(stage):
    box, logged = behind_gateway(stage)
    rate = first_requests(stage, lambda name: box.connect(name, 443), box.ca)
    assert logged() == 1 + NEW_NAMES
    return rate


def new_names_by_squid(stage):
    origin(stage).reset()
    box, folder, authority = stage.plain_sandbox, new_folder("squid"), Authority()
    folder.chmod(0o777)
    # Its helper runs as another user, who may not be able to enter the checkout.
    stage.host.run("cp", "-r", SQUID, folder / "squid")
    authority.certificate.key_path.chmod(0o644)
    (folder / "conf").write_text(SQUID_CONF.format(
        ca=authority.path, key=authority.certificate.key_path, squid=folder / "squid",
        dns=DNS_IPV4, trust=stage.world.ca.path, folder=folder))
    proxy = stage.peer(SQUID / "usr/sbin/squid", "-N", "-n", folder.name.replace("-", ""),
                       "-f", folder / "conf")
    proxy.wait_until(lambda: stage.host.listening(3128), "Squid to listen")

    def dial(name):
        connection = box.socket()
        connection.connect(("10.99.0.1", 3128))
        connection.sendall(f"CONNECT {name}:443 HTTP/1.1\r\nHost: {name}:443\r\n\r\n".encode())
        assert b" 200 " in connection.recv(1024)
        return connection

    return first_requests(stage, dial, authority.path)


def beside_haproxy(key, work, unit, target, load, *flags):
    return Row(key, f"Inspected HTTPS, {work}", unit, "HAProxy", target,
               lambda stage: load(stage, behind_gateway, *flags),
               lambda stage: load(stage, behind_haproxy, *flags), per_cpu=True)


ROWS = [
    beside_haproxy("download", "bulk download", "Gbit/s", 1.3, download),
    beside_haproxy("kept", "1 KB replies, 32 kept connections", "requests/s", 1.25, requests),
    beside_haproxy("connect", "a new connection for each request", "requests/s", 1.1, requests,
                   "-H", "Connection: close"),
    Row("names", "First request to a name never seen", "requests/s", "Squid with ssl-bump", 3,
        new_names_by_gateway, new_names_by_squid, per_cpu=True),
]
