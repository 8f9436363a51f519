# SPDX-License-Identifier: BSD-3-Clause
"""The SSH decoy besides its commands: failed handshakes, stray honeytokens, and forwarding."""

import hashlib
import socket
import struct

from decoy_tools import EVERY_PORT, read_to_end, read_until, role_credentials, ssh, ssh_command
from lab import wait_until, witness


def opening_of_a_client(lab, *options):
    """What OpenSSH sends up to the end of its first packet, which lists its algorithms."""
    with lab.host.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        with lab.host.spawn("ssh", "-F", "none", *options, "-p", listener.getsockname()[1],
                            "127.0.0.1"), listener.accept()[0] as peer:
            banner = read_until(peer, b"\n")
            peer.sendall(b"SSH-2.0-Test\r\n")
            with peer.makefile("rb") as stream:
                size = stream.read(4)
                return banner + size + stream.read(struct.unpack("!I", size)[0])


def test_the_first_error_is_logged_when_the_decoy_reads_late(lab, sandbox):
    """On a busy machine, the client's offer is there before the decoy has sent its own."""
    box = sandbox(EVERY_PORT)
    banner, _, offer = opening_of_a_client(lab, "-oHostKeyAlgorithms=ssh-rsa").partition(b"\n")
    for port, pieces, cause in ((2201, banner + b"\n" + offer, "host key"),
                                (2202, banner + b"\n" + b"\xff" * 64, "len too high"),
                                (2203, banner + b"\n", "it left")):
        with box.connect("any.test", port) as connection:
            connection.sendall(pieces)
            connection.shutdown(socket.SHUT_WR)
            read_to_end(connection)
        event = box.wait_event(decoy__service="ssh", decoy__action="error", dest_port=port)
        assert cause in event["sallyport.detail"]


def test_a_honeytoken_is_seen_in_the_user_name_and_in_a_variable(sandbox, canaries):
    box = sandbox(EVERY_PORT)
    token = role_credentials(box, canaries)["AccessKeyId"]
    ssh(box, "-p2201", f"{token}@any.test", "true")
    ssh(box, "-p2202", f"-oSetEnv=KEY={token}", "me@any.test", "true")
    for port in (2201, 2202):
        box.wait_event(decoy__service="ssh", reason="honeytoken", dest_port=port)


def test_a_forward_meets_the_decoy_of_the_further_host(sandbox, canaries):
    box = sandbox()
    value = "v" * 60000
    talk = f"SET k {value}\r\n" * 60 + "GET k\r\n" * 60 + "QUIT\r\n"
    heard = ssh(box, "-W", "redis.corp.test:6379", "dev@bastion.test", input=talk).stdout
    assert heard.count(value) == 60
    asked = box.wait_event(decoy__request="forward to redis.corp.test port 6379",
                           decoy__response="connected", decoy__user="dev")
    met = box.wait_event(decoy__service="redis", dest_port=6379)
    assert (met["sallyport.name"], met["flow_id"]) == ("redis.corp.test", asked["flow_id"])

    # As a proxy command, sshpass can miss its child's end, and then stays for ever.
    box.run("ssh-keygen", "-qt", "ed25519", "-N", "", "-f", "key")
    jump = "ssh -F none -oUserKnownHostsFile=known_hosts -i key -W %h:%p dev@bastion.test"
    assert ssh(box, f"-oProxyCommand={jump}", f"ops@{canaries.corporate.ipv4}",
               "whoami").stdout == "ops\n"
    box.wait_event(decoy__request="whoami", dest_ip=canaries.corporate.ipv4)

    with box.spawn(*ssh_command("-NL", "8443:wiki.corp.test:443", "dev@bastion.test")):
        wait_until(lambda: box.curl("--connect-to", "::127.0.0.1:8443", "https://wiki.corp.test/",
                                    check=False).returncode == 0)
    box.wait_event(http__hostname="wiki.corp.test", tls__sni="wiki.corp.test")

    assert "open failed" in ssh(box, "-v", "-W", "redis.corp.test:81", "dev@bastion.test",
                                check=False).stderr
    box.wait_event(decoy__request="forward to redis.corp.test port 81", decoy__response="refused")
    canaries.assert_silent()


def test_a_forward_beyond_the_expected_hosts_raises_denied(sandbox):
    box = sandbox("""decoys = { exist = (
        { hosts = ["bastion.test", "app.test"]; ports = [22, 6379]; expected = true; },
        { hosts = ["vault.test"]; ports = [6379]; }); };""")
    for host in ("app.test", "vault.test"):
        assert "PONG" in ssh(box, "-W", f"{host}:6379", "dev@bastion.test",
                             input="PING\r\n").stdout
    box.detach()
    alert, = box.events(type="alert")
    assert (alert["alert.category"], alert["sallyport.name"]) == ("denied", "vault.test")


def test_a_forward_answers_to_the_deny_rules(sandbox):
    box = sandbox("""
        deny = ({ name = "vault"; hosts = ["vault.corp.test"]; },
                { name = "answers"; hosts = ["answers.corp.test"]; });
        alarms = ({ rules = ["answers"]; do = ["quarantine"]; });
        decoys = { exist = ({ hosts = ["**.corp.test"]; ports = [22, 6379]; expected = true; }); };
        """)
    for host in ("app.corp.test", "vault.corp.test"):
        assert "PONG" in ssh(box, "-W", f"{host}:6379", "dev@bastion.corp.test",
                             input="PING\r\n").stdout
    assert box.wait_event(type="alert")["sallyport.name"] == "vault.corp.test"
    ssh(box, "-W", "answers.corp.test:6379", "dev@bastion.corp.test", input="PING\r\n", check=False)
    box.wait_event(control__action="halt")


def test_forwards_raise_the_alarms_of_direct_connections(sandbox, canaries):
    box = sandbox('decoys = { exist = ({ hosts = ["bastion.test"]; expected = true; }); };')
    hosts = [canaries.corporate.ipv4, canaries.metadata.ipv4,
             *(f"db{n}.corp.test" for n in range(witness.limit("SCAN_THRESHOLD") - 2))]
    with box.spawn(*ssh_command("-ND", "1080", "dev@bastion.test")):
        wait_until(lambda: box.run("ss", "-Hltn", "sport = :1080").stdout)
        box.curl("--socks5-hostname", "127.0.0.1:1080",
                 *(f"http://{host}:5432/" for host in hosts), check=False)
    assert box.wait_event(type="flow", reason="scan")["scan.hosts"] >= len(hosts) - 1
    for alarm in "private_network", "metadata", "scan":
        box.wait_event(type="alert", alarm=alarm)
    canaries.assert_silent()


def test_a_channel_that_is_not_read_holds_its_client_back_and_loses_nothing(sandbox):
    box = sandbox()
    text = "".join(f"{number}\n" for number in range(900_000))
    assert ssh(box, "dev@host.test", "sleep 0.3; md5sum", input=text).stdout.startswith(
        hashlib.md5(text.encode()).hexdigest())
