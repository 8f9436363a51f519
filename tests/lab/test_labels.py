# SPDX-License-Identifier: BSD-3-Clause
"""The classifier: labels on real clients' flows, and the `tunnel` alarm."""

import os
import ssl

import pytest

from lab import Authority, witness


def labelled(box, **wanted):
    return box.wait_event(type="flow", flow__state="labelled", **wanted)


def test_ordinary_flows_get_one_label_each_and_no_alarm(sandbox, web, git_server, canaries):
    box = sandbox('allow = ({ hosts = ["ok.test", "git.test"]; });')
    box.curl("https://ok.test/")
    box.curl("-6", "http://ok.test/")
    box.run("git", "clone", "-q", "https://git.test/project.git")
    box.curl(f"http://{canaries.public.name}:22/", check=False)
    box.run("ssh-keyscan", "-t", "ed25519", "-p", 2222, canaries.public.name, check=False)
    box.detach()

    labels = box.events(flow__state="labelled")
    assert {(event["dest_port"], event["app_proto"], event["verdict"]) for event in labels} == {
        (443, "tls", "allow"), (80, "http", "allow"), (22, "http", "decoy"), (2222, "ssh", "decoy")}
    assert sorted(event["flow_id"] for event in labels) == sorted(
        event["flow_id"] for event in box.events(type="flow", flow__state="new"))
    assert labelled(box, dest_port=80)["ndpi.hostname"] == "ok.test"
    assert "unusual_port" in labelled(box, app_proto="ssh")["ndpi.risks"]
    assert all(event["sallyport.follow_up"] for event in labels)
    assert not box.events(alarm="tunnel")


def dns_over_tls(box, target):
    box.run("dig", "+tls", "+tries=1", "+timeout=1", f"@{target}", "ok.test", check=False)


def openvpn(box, target):
    client = Authority().issue("client.test")
    with box.spawn("openvpn", "--client", "--remote", target, 4000, "--dev", "tun", "--nobind",
                   "--ca", box.ca, "--cert", client.path, "--key", client.key_path):
        labelled(box, app_proto="openvpn")


def wireguard_initiation(box, target):
    with box.connect(target, 51820, udp=True) as client:
        client.send(b"\1\0\0\0" + os.urandom(128) + bytes(16))


def hello_like_tors(box, target):
    context = ssl.create_default_context(cafile=box.ca)
    with box.connect(target, 9001) as connection:
        context.wrap_socket(connection, server_hostname="www.xkqzjvwq4hgfp7bd.com").close()


@pytest.mark.parametrize("client, reason", [
    (dns_over_tls, "encrypted_dns"), (openvpn, "vpn"), (wireguard_initiation, "vpn"),
    (hello_like_tors, "tor")])
def test_a_tunnel_raises_the_alarm_though_nobody_answers_it(sandbox, canaries, client, reason):
    box = sandbox()
    client(box, canaries.public.ipv4)
    assert labelled(box, reason=reason)["dest_ip"] == canaries.public.ipv4
    witness.stopped(box, reason, canaries.heard, type="alert", alarm="tunnel")


def test_quic_is_decrypted_inside_the_confinement(sandbox, canaries):
    """nDPI calls libgcrypt on any Initial packet, which must not meet the system call filter."""
    box = sandbox()
    with box.connect(canaries.public.ipv4, 443, udp=True) as client:
        client.send(b"\xc0\0\0\0\1\x08" + os.urandom(8) + b"\0\0\x44\x9e" + os.urandom(1182))
    box.wait_event(type="flow", dest_port=443)  # A detach discards frames that are still unread.
    box.detach()
    assert box.events(flow__state="labelled", app_proto="quic")
