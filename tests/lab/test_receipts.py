# SPDX-License-Identifier: BSD-3-Clause
"""Hash chains and signed receipts, across rotations and crashes."""

import gzip
import hashlib
import json
import os
import signal
from types import SimpleNamespace

import pytest

from control_tools import ALLOW_OK
from evidence import Evidence
from lab import new_folder, policy_file, wait_until

LABELS = {"padding": "x" * 1000, "more": "y" * 1000, "sandbox_id": '",\"seq\":1'}


@pytest.fixture(scope="module")
def run(lab, shared_web):
    """A sandbox that has lived through a rotation, a crash and two policies, beside another."""
    gateway = lab.gateway("log = { max_megabytes = 1; }; limits = { events_per_second = 0; };")
    gateway.sandbox(name="task").detach()
    box, other = gateway.sandbox(ALLOW_OK, name="task", labels=LABELS), gateway.sandbox()
    box.curl("https://ok.test/")
    for number in range(500):
        box.resolve(f"n{number}.test")
    wait_until((gateway.state / "events.jsonl.1").exists, "a rotation")
    other.resolve("other.test")
    gateway.kill()
    gateway.start()
    box.set_policy("")
    box.resolve("last.test")
    folder = new_folder()
    gateway.cli("detach", "task", "--receipt", folder / "receipt")
    return SimpleNamespace(gateway=gateway, receipt=folder / "receipt",
                           key=gateway.state / "receipt.pub",
                           lines=gateway.cli("export", "task").stdout.splitlines(keepends=True))


def verify(lab, run, lines, *flags, receipt=None, key=None):
    log = new_folder() / "log"
    log.write_text("".join(lines))
    return lab.sallyport("verify", "--receipt", receipt or run.receipt, "--key", key or run.key,
                         log, *flags, check=False)


def test_the_export_and_the_whole_log_both_match(lab, run):
    stated = verify(lab, run, run.lines, "--json").json()["receipt"]
    assert stated["events"] == len(run.lines) and stated["labels"] == LABELS
    assert stated["totals"]["reasons"]["no_rule"] >= 501 and stated["totals"]["verdicts"]["allow"]
    assert [policy["digest"] for policy in stated["policies"]] == [
        hashlib.sha256(text.encode()).hexdigest() for text in (ALLOW_OK, "")]
    whole = [(run.gateway.state / name).read_text() for name in ("events.jsonl.1", "events.jsonl")]
    assert verify(lab, run, whole).returncode == 0
    kept = run.gateway.cli("export", "task", "--receipt").json()
    assert kept == json.loads(run.receipt.read_text())


def test_other_tools_can_check_it_from_the_documented_format(lab, run, folder):
    head = bytes(32)
    for line in run.lines:
        head = hashlib.sha256(head + line[:line.rindex(',"chain":')].encode()).digest()
    receipt = json.loads(run.receipt.read_text())
    assert json.loads(receipt["payload"])["head"] == head.hex()
    (folder / "message").write_text("sallyport receipt v1\n" + receipt["payload"])
    (folder / "signature").write_bytes(bytes.fromhex(receipt["signature"]))
    lab.host.run("openssl", "pkeyutl", "-verify", "-pubin", "-inkey", run.key, "-rawin", "-in",
                 folder / "message", "-sigfile", folder / "signature")


@pytest.mark.parametrize("change", [
    lambda lines: [line.replace("n7.test", "n8.test") for line in lines],
    lambda lines: lines[:9] + lines[10:],
    lambda lines: lines[1:],
    lambda lines: lines[:-1],
    lambda lines: lines[:-1] + [lines[-1][:-9]],
    lambda lines: [lines[0], lines[2].replace('"seq":3,', '"seq":2,'),
                   lines[1].replace('"seq":2,', '"seq":3,'), *lines[3:]],
    lambda lines: lines + [lines[-1].replace("request", "rEquest")],
    lambda lines: lines[:5] + ['{"sallyport":{"sandbox":"task"}}\n'] + lines[5:],
    lambda lines: [],
], ids=["edited", "removed", "no start", "no end", "torn", "swapped", "repeated", "added", "empty"])
def test_a_changed_log_fails(lab, run, change):
    assert verify(lab, run, change(run.lines)).returncode == 1


def test_a_changed_receipt_another_key_or_another_policy_fails(lab, run, gateway, folder):
    forged = folder / "forged"
    forged.write_text(run.receipt.read_text().replace("request", "rEquest"))
    assert "did not sign" in verify(lab, run, run.lines, receipt=forged).stderr
    assert "did not sign" in verify(lab, run, run.lines, key=gateway.state / "receipt.pub").stderr
    first = ("--policy", policy_file(ALLOW_OK))
    assert "not one of those" in verify(lab, run, run.lines, *first).stderr
    assert verify(lab, run, run.lines, *first, "--policy", policy_file("")).returncode == 0


def test_sighup_reopens_a_log_that_was_moved(run):
    gateway = run.gateway
    (gateway.state / "events.jsonl").rename(gateway.state / "moved")
    os.kill(gateway.process.pid, signal.SIGHUP)
    log = gateway.state / "events.jsonl"
    wait_until(lambda: log.exists() and '"reload"' in log.read_text())


def test_the_receipt_and_the_report_agree_on_a_halt_that_was_released(private_gateway):
    gateway = private_gateway("release_approvals = 1;")
    box = gateway.sandbox()
    gateway.cli("halt", box.name)
    gateway.cli("release", box.name, "--reason", "a false alarm")
    gateway.restart()
    box.detach()
    halted = Evidence(gateway, box.name)
    assert gateway.cli("report", "--json", halted.log, check=False).json()["outcome"] == "halted"
    assert halted.stated["halted"] and not halted.stated["quarantined"]
    halted.assert_complete()
    box.attach()
    box.detach()
    assert not Evidence(gateway, box.name).stated["halted"]


def test_two_runs_of_one_name_are_kept_apart(gateway, sandbox):
    box = sandbox()
    first = box.info()["id"]
    box.resolve("first.test")
    box.detach()
    box.attach()
    box.resolve("second.test")
    early = gateway.cli("export", box.name, "--receipt", check=False)
    assert early.returncode == 2 and "still attached" in early.stderr and not early.stdout
    box.detach()
    listed = [row.split() for row in gateway.cli("export", box.name, "--list").stdout.splitlines()]
    assert [row[2] for row in listed[1:]] == ["detached"] * 2 and listed[1][0] == str(first)
    for flags, name in [((), "second.test"), (("--id", first), "first.test")]:
        one = Evidence(gateway, box.name, *flags)
        assert [event["dns.rrname"] for event in one.find(type="dns")] == [name]
        assert ("2 runs" in one.export.stderr) == (not flags)
        one.assert_complete()
    for flags in [(), ("--receipt",)]:
        stranger = gateway.cli("export", sandbox().name, "--id", first, *flags, check=False)
        assert stranger.returncode == 2 and f"with the id {first}" in stranger.stderr


@pytest.mark.parametrize("save, complaint", [
    (lambda text: text.encode("utf-8-sig"), None),
    (lambda text: text.replace("\n", "\r\n").encode(), None),
    (lambda text: text.rstrip().encode(), None),
    (lambda text: text.encode() + b"\n\n", None),
    (lambda text: text.encode("utf-16"), "UTF-16"),
    (lambda text: gzip.compress(text.encode()), "gzip"),
], ids=["byte-order mark", "CRLF", "no last newline", "blank lines", "UTF-16", "gzip"])
def test_files_as_other_programs_save_them(lab, run, folder, save, complaint):
    texts = {"log": "".join(run.lines), "receipt": run.receipt.read_text(),
             "key": run.key.read_text()}
    for changed in texts:
        for name, text in texts.items():
            (folder / name).write_bytes(save(text) if name == changed else text.encode())
        result = lab.sallyport("verify", "--receipt", folder / "receipt", "--key", folder / "key",
                               folder / "log", check=False)
        assert (result.returncode == 0) == (not complaint), result
        assert not complaint or f"{changed}: the file is" in result.stderr
        assert not complaint or complaint in result.stderr


def test_export_reads_a_rotated_file_as_other_programs_save_it(private_gateway):
    gateway = private_gateway()
    box = gateway.sandbox()
    box.detach()
    lines = gateway.cli("export", box.name).stdout
    gateway.stop()
    (gateway.state / "events.jsonl").rename(older := gateway.state / "events.jsonl.1")
    gateway.start()
    older.write_bytes(lines.encode("utf-8-sig"))
    assert gateway.cli("export", box.name).stdout == lines
    for saved, cause in [(lines.encode("utf-16"), "UTF-16"), (gzip.compress(b"\n"), "gzip")]:
        older.write_bytes(saved)
        assert cause in gateway.cli("export", box.name, check=False).stderr
