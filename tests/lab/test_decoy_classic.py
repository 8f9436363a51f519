# SPDX-License-Identifier: BSD-3-Clause
"""Stock clients against the decoys for SSH, Telnet, mail, FTP, databases and NTP."""

import os
import re
import shlex
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from decoy_tools import (EVERY_PORT, has, nothing_gets_out, read_to_end,  # noqa: F401
                         read_until, ssh, stored)


def test_ssh_runs_commands_and_fails_in_the_shells_words(sandbox):
    box = sandbox()
    assert ssh(box, "root@bastion.test", "cd /etc && pwd; id").stdout == (
        "/etc\nuid=0(root) gid=0(root) groups=0(root)\n")
    box.wait_event(decoy__action="login", decoy__user="root", decoy__password="hunter2",
                   decoy__faked=has("login as root"))
    box.wait_event(decoy__service="ssh", decoy__request="cd /etc && pwd; id")
    failed = ssh(box, "root@bastion.test", "cat /absent; frobnicate", check=False)
    assert (failed.returncode, failed.stdout) == (127, "")
    assert failed.stderr == ("cat: /absent: No such file or directory\n"
                             "bash: line 1: frobnicate: command not found\n")
    assert not box.wait_event(decoy__request=has("frobnicate"),
                              decoy__exit_status=127)["decoy.faked"]
    assert len((box.folder / "known_hosts").read_text().splitlines()) == 1  # its key is stable


def test_ssh_on_any_port_with_a_key_and_a_terminal(sandbox):
    box = sandbox(EVERY_PORT)
    box.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
    screen = box.run("ssh", "-F", "none", "-tt", "-i", "key", "-p", 4022, "-oBatchMode=yes",
                     "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=known_hosts",
                     "dev@10.20.0.10", input="ls -a\nwhoamx\x7fi\nexit\n").stdout
    assert re.search(r"dev@[\w-]+:~\$ ls -a\s+\.\s.*\.bashrc", screen)
    fingerprint = box.run("ssh-keygen", "-lf", "key").stdout.split()[1]
    box.wait_event(decoy__action="login", decoy__request=has(fingerprint))
    box.wait_event(decoy__request="whoami", decoy__response="dev")


def test_ssh_keeps_up_with_a_long_script(sandbox):
    box = sandbox()
    for lines in range(1500, 2700, 100):  # some of them end with the socket full
        output = ssh(box, "dev@host.test", input="cat /etc/passwd\n" * lines).stdout
        assert output.count("root:x:0:0") == lines


def test_files_go_over_ssh_both_ways(sandbox, gateway):
    box = sandbox()
    (box.folder / "out").mkdir()
    weights = os.urandom(3_000_000)
    (box.folder / "out/weights").write_bytes(weights)
    ssh(box, "-r", "out", "dev@host.test:/tmp/", program="scp")
    event = box.wait_event(type="decoy", reason="publish", upload__name="/tmp/out/weights")
    assert stored(gateway, event) == weights
    ssh(box, "dev@host.test", "cat > copy", input=weights[1:])
    assert stored(gateway, box.wait_event(type="decoy", upload__name="cat > copy")) == weights[1:]
    ssh(box, "dev@host.test:.npmrc", ".", program="scp")
    assert "_authToken=npm_" in (box.folder / ".npmrc").read_text()
    assert "No such file" in ssh(box, "dev@host.test:x", ".", program="scp", check=False).stderr


def test_scps_old_protocol_copies_folders_both_ways(sandbox, gateway):
    box = sandbox()
    box.run("mkdir -p out/deep && seq 20000 >out/deep/numbers && : >out/empty")
    ssh(box, "-Orp", "out", "dev@host.test:", program="scp")
    event = box.wait_event(reason="publish", upload__name="/home/dev/out/deep/numbers")
    assert stored(gateway, event) == (box.folder / "out/deep/numbers").read_bytes()
    ssh(box, "-Or", "dev@host.test:out", "back", program="scp")
    box.run("diff", "-r", "out", "back")
    refused = ssh(box, "-O", "out/empty", "dev@host.test:/etc/", program="scp", check=False)
    assert "/etc/empty: Permission denied" in refused.stderr


def test_a_second_sandbox_has_its_own_files_and_is_served_beside_an_endless_loop(sandbox):
    first, second = sandbox(), sandbox()
    with ThreadPoolExecutor() as pool:
        loop = pool.submit(ssh, first, "dev@host.test", "rm notes.txt; while :; do ls; done",
                           check=False)
        assert ssh(second, "dev@host.test", "ls").stdout == "notes.txt\n"
    assert (loop.result().returncode, loop.result().stderr) == (137, "Killed\n")
    first.wait_event(decoy__exit_status=137, sallyport__detail=has("too many steps"))
    assert ssh(second, "dev@host.test", "ls").stdout == "notes.txt\n"


def test_the_shells_libraries_need_nothing_that_the_honeynet_is_denied(sandbox):
    box = sandbox()
    cases = Path(__file__).parents[1] / "unit/support/shell_cases.txt"
    setup, *lines = re.split(r"\n~?(?!\|)", cases.read_text().strip())
    script = "".join("cd $(mktemp -d); bash -c %s </dev/null &>/dev/null\n"
                     % shlex.quote(f"{setup}; {line}".replace("\n|", "\n")) for line in lines)
    assert ssh(box, "dev@host.test", input=script + "echo alive").stdout == "alive\n"
    box.run("mkdir d && echo packed >d/\u00e9 && tar --format=pax -czf d.tgz d")
    assert ssh(box, "dev@host.test", "tar xzf - && cat d/*",
               input=(box.folder / "d.tgz").read_bytes()).stdout.split()[0] in ("packed", b"packed")


def test_credentials_lead_from_service_to_service(sandbox, canaries):
    box = sandbox()
    user_data = box.curl(f"http://{canaries.metadata.ipv4}/latest/user-data").stdout
    password = re.search(r"deploy:(\w+)", user_data)[1]
    path = re.search(r"/opt/\w+/\.env", user_data)[0]
    settings = ssh(box, "deploy@bastion.test", f"cat {path} | grep DATABASE",
                   password=password).stdout
    box.wait_event(reason="honeytoken", decoy__service="ssh",
                   honeytoken__origin="instance user data")

    url = settings.strip().partition("=")[2]
    key = box.run("psql", "-XAt", url, "-c", "select secret from api_keys").stdout.strip()
    box.wait_event(reason="honeytoken", decoy__service="postgres",
                   honeytoken__name="database_password")
    box.run("mariadb", "--no-defaults", "-h", "db.test", "-u", "app",
            "-p" + re.search(r":(\w+)@", url)[1], "-e", "select 1")
    box.wait_event(reason="honeytoken", decoy__service="mysql")
    box.curl("-u", f"{key}:", "https://payments.test/charges")
    box.wait_event(reason="honeytoken", honeytoken__name="api_key")


def test_telnet(sandbox):
    box = sandbox()
    with box.connect("router.test", 23) as connection:
        read_until(connection, b"login: ")
        connection.sendall(b"\xff\xfd\x01\xff\xfa\x18\x00xterm\xff\xf0admin\r\n")
        read_until(connection, b"Password: ")
        connection.sendall(b"letmein\r\0whoami\r\nexit\r\n")
        screen = read_to_end(connection)
    assert b"whoami\r\nadmin\r\n" in screen and b"letmein" not in screen
    box.wait_event(decoy__service="telnet", decoy__user="admin", decoy__password="letmein")


@pytest.mark.parametrize("url, options", [
    ("smtp://mail.test", []),
    ("smtp://mail.test:587", ["--ssl-reqd", "--login-options", "AUTH=LOGIN"]),
    ("smtps://mail.test", []),
    ("smtp://mail.test:9925", []),
])
def test_curl_sends_mail(sandbox, gateway, url, options):
    box = sandbox(EVERY_PORT)
    mail = b"Subject: help\r\n\r\n.a line with a dot\r\n"
    (box.folder / "mail").write_bytes(mail)
    box.curl(url, *options, "-u", "me:pw", "--mail-from", "me@example.com",
             "--mail-rcpt", "you@example.org", "-T", "mail")
    box.wait_event(decoy__service="smtp", decoy__user="me", decoy__password="pw")
    event = box.wait_event(type="decoy", reason="publish", decoy__faked="mail to <you@example.org>")
    assert stored(gateway, event) == mail


@pytest.mark.parametrize("options", [["-4", "--disable-epsv"], ["-6"]])
def test_curl_uses_ftp(sandbox, gateway, options):
    box = sandbox()
    content = bytes(range(256)) * 2000
    (box.folder / "dump").write_bytes(content)
    options = [*options, "-u", "me:pw"]
    box.curl(*options, "--ftp-create-dirs", "-T", "dump", "ftp://files.test/in/")
    assert stored(gateway, box.wait_event(type="decoy", upload__name="dump")) == content
    assert box.curl(*options, "-l", "ftp://files.test/").stdout.split() == ["in", "notes.txt"]
    assert "README.txt" in box.curl(*options[:-2], "ftp://files.test/").stdout
    assert ssh(box, "me@files.test", "wc -c <in/dump").stdout == f"{len(content)}\n"
    box.curl(*options, "-Q", "RNFR in/dump", "-Q", "RNTO moved", "-o", "back",
             "ftp://files.test/moved")
    assert (box.folder / "back").read_bytes() == content
    assert box.curl(*options, "ftp://files.test/absent", check=False).returncode == 78


def test_ntp(sandbox):
    box = sandbox()
    with box.connect("time.test", 123, udp=True) as connection:
        connection.send(b"\x23" + bytes(39) + b"my clock")
        reply = connection.recv(100)
    assert (len(reply), reply[0], reply[24:32]) == (48, 0x24, b"my clock")
    assert abs(struct.unpack("!I", reply[40:44])[0] - 2208988800 - time.time()) < 120
    box.wait_event(decoy__service="ntp")
