# SPDX-License-Identifier: BSD-3-Clause
"""The disk fills, a write fails, or the log is damaged. Records are kept, or the loss is told."""

import json
import os
import signal
from socket import SOCK_DGRAM

import pytest

from control_tools import ALLOW_OK
from evidence import BULKY, Evidence, failing, flood, whole_log
from lab import BINARY, wait_until
from lab.canaries import Canaries
from running import processes

# LeakSanitizer cannot check a process that ends under strace.
TRACED = {"LSAN_OPTIONS": "detect_leaks=0"}


@pytest.fixture
def small_disk(lab, private_gateway, folder):
    lab.host.run("mount", "-t", "tmpfs", "-o", "size=96m,mode=755", "disk", folder)
    gateway = private_gateway(state=folder / "state")
    gateway.expect("No space left|cannot be written|can be written again")
    return gateway


def fill_disk(gateway, box):
    filler = gateway.state.parent / "filler"
    gateway.host.run("dd", "if=/dev/zero", f"of={filler}", "bs=64k", check=False)
    wait_until(lambda: box.resolve("ok.test") and not gateway.ready(), "the log to stall")
    return filler


def actions(run):
    return [event["control.action"] for event in run.find(type="control")]


def test_a_stop_with_disk_and_spool_full_keeps_all_that_left(small_disk, web):
    gateway = small_disk
    box = gateway.sandbox(ALLOW_OK)
    filler = fill_disk(gateway, box)
    box.curl(f"http://ok.test/{'x' * 1700}?[1-2400]", "-o", "/dev/null", check=False)
    assert 1000 < len(web.requests) < 2400
    gateway.cli("halt", box.name, check=False)
    gateway.stop()
    filler.unlink()
    gateway.start()
    gateway.cli("detach", box.name)
    run = Evidence(gateway, box.name)
    assert len(run.find(type="http", verdict="allow")) == len(web.requests)
    assert actions(run).count("halt") == 1 and run.stated["halted"]
    # The refusals that followed were counted in the inspector's memory.
    run.assert_lost("spool")


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_controls_own_events_outlast_a_log_that_cannot_be_written(private_gateway, end):
    gateway = private_gateway(env=TRACED)
    gateway.expect("events.jsonl")
    box, gone = gateway.sandbox(), gateway.sandbox()
    with failing(gateway, "write", "events.jsonl"):
        box.curl(f"http://{Canaries.metadata.ipv4}/")
        box.set_policy(ALLOW_OK)
        digest = box.info()["policy_digest"]
        box.set_policy("")
        gateway.api("POST", box.route + "/alarms", {"message": "seen"})
        gateway.cli("halt", box.name)
        gone.resolve("last.test")
        gateway.cli("detach", gone.name)
        getattr(gateway, end)()
    assert "cannot write" in gateway.diagnostics
    gateway.start()
    gateway.cli("detach", box.name)
    run = Evidence(gateway, box.name)
    assert actions(run) == ["attach", "policy", "policy", "halt", "restore", "detach"]
    assert run.find(control__action="policy")[0]["sallyport.policy"] == digest
    assert run.stated["totals"]["alarms"] == {"metadata": 1, "external": 1}
    run.assert_complete()
    run = Evidence(gateway, gone.name)
    assert run.find(dns__rrname="last.test") and "disk_full" in run.export.stderr
    assert run.verify.returncode == 1


def test_events_that_no_spool_has_room_for_are_counted_as_lost(small_disk):
    gateway = small_disk
    box, sent = gateway.sandbox(), 1900
    filler = fill_disk(gateway, box)
    for _ in range(sent):
        gateway.api("POST", box.route + "/alarms", {"message": "m" * 1024, "source": "s" * 1024})
    gateway.kill()
    filler.unlink()
    gateway.start()
    gateway.cli("detach", box.name)
    run = Evidence(gateway, box.name)
    assert len(run.find(alarm="external")) + run.assert_lost("disk_full") >= sent


DAMAGE = {"emptied": lambda log: os.truncate(log, 0), "deleted": os.unlink,
          "cut_short": lambda log: os.truncate(log, log.stat().st_size - 700)}


@pytest.mark.parametrize("end, damage", [
    ("kill", "emptied"), ("kill", "cut_short"), ("kill", "deleted"), ("stop", "emptied"),
    (None, "cut_short"), (None, "deleted")])
def test_a_damaged_log_shows_its_gap(private_gateway, end, damage):
    gateway = private_gateway()
    gateway.expect("events.jsonl (was|is shorter)")
    box = gateway.sandbox()
    box.resolve("first.test")
    gateway.api("POST", box.route + "/alarms", {"message": "seen"})
    gateway.cli("halt", box.name)
    if end:
        getattr(gateway, end)()
    DAMAGE[damage](gateway.state / "events.jsonl")
    if end:
        gateway.start()
    gateway.cli("detach", box.name)
    run = Evidence(gateway, box.name)
    assert run.assert_lost("truncated") == run.stated["events"] - len(run.events) > 0
    assert run.stated["totals"]["alarms"]["external"] == 1
    assert "events.jsonl" in gateway.diagnostics


def test_a_chain_does_not_begin_again_even_without_the_index(private_gateway):
    gateway = private_gateway()
    box = gateway.sandbox()
    gateway.kill()
    for name in ("events.jsonl", "log.index", "ledgers.json"):
        (gateway.state / name).unlink(missing_ok=True)
    gateway.start()
    gateway.cli("detach", box.name)
    Evidence(gateway, box.name).assert_lost("truncated")


def test_a_log_that_is_only_moved_or_copied_has_lost_nothing(private_gateway):
    gateway = private_gateway()
    box, log = gateway.sandbox(), gateway.state / "events.jsonl"
    gateway.kill()
    gateway.host.run(f"cp -p {log} {log}.copy && mv {log}.copy {log}")
    gateway.start()
    gateway.stop()
    log.rename(f"{log}.1")
    gateway.start()
    (gateway.state / "events.jsonl.1").rename(f"{log}.2")
    log.rename(f"{log}.1")
    os.kill(gateway.process.pid, signal.SIGHUP)
    wait_until(lambda: log.exists() and '"reload"' in log.read_text(), "the reload")
    gateway.cli("detach", box.name)
    Evidence(gateway, box.name).assert_complete()


def test_a_collectors_whole_copy_verifies_though_the_log_was_emptied(private_gateway):
    gateway = private_gateway()
    gateway.expect("cut short")
    box, log = gateway.sandbox(), gateway.state / "events.jsonl"
    collected = log.read_text()
    os.truncate(log, 0)
    gateway.cli("detach", box.name)
    run = Evidence(gateway, box.name)
    run.assert_lost("truncated")
    run.log.write_text(collected + run.export.stdout)
    gateway.cli("verify", "--receipt", run.receipt, "--key", gateway.state / "receipt.pub", run.log)


def test_a_damaged_spool_and_a_power_cut_are_losses(private_gateway):
    gateway = private_gateway()
    gateway.expect("spool of the resolver process was damaged")
    box = gateway.sandbox()
    gateway.kill()
    with (gateway.state / "spools/resolver").open("r+b") as spool:
        spool.write(b"\xff" * 4)
    (gateway.state / "spools/honeynet").unlink()
    # The index names the boot in which the log was last written.
    index = gateway.state / "log.index"
    with open("/proc/sys/kernel/random/boot_id", "rb") as boot, index.open("r+b") as file:
        file.seek(file.read(4096).index(boot.read()))
        file.write(b"another")
    gateway.start()
    gateway.cli("detach", box.name)
    run = Evidence(gateway, box.name)
    run.assert_lost("spool")
    assert len(run.find(control__cause="spool")) == 2
    run.assert_lost("power_cut")


@pytest.mark.parametrize("calls, name, message", [
    ("rename", "events.jsonl.1", "cannot rotate"),
    ("openat", "events.jsonl", "cannot open"),
    ("write", "events.jsonl.draft", "the expired files stay"),
    ("fdatasync", "events.jsonl.draft", "the expired files stay"),
    ("rename", "events.jsonl.draft", "the expired files stay"),
    ("rename", None, "cannot write ledgers.json")])
def test_a_rotation_that_fails_is_loud_and_loses_nothing(private_gateway, calls, name, message):
    gateway = private_gateway("log = { max_megabytes = 1; keep = 1; };")
    gateway.expect("Input/output error")
    box = gateway.sandbox(labels=BULKY)
    flood(box, 250)
    wait_until((gateway.state / "events.jsonl.1").exists, "the first rotation")
    with failing(gateway, calls, *filter(None, [name])):
        flood(box, 250)
        wait_until(lambda: message in gateway.diagnostics, message)
        gateway.kill()
    gateway.start()
    # The start may rotate and discard lines, which are all counted once it has stopped.
    gateway.restart()
    gateway.cli("detach", box.name)
    run = Evidence(gateway, box.name)
    assert all(loss["cause"] == "rotation" for loss in run.stated["lost"])
    discarded = sum(loss["count"] for loss in run.stated["lost"])
    assert len(run.events) + discarded == run.stated["events"]


def test_a_chain_goes_on_after_a_crash_in_the_file_that_a_failed_rotation_renamed(private_gateway):
    gateway = private_gateway("log = { max_megabytes = 1; };")
    gateway.expect("Input/output error")
    box = gateway.sandbox(labels=BULKY)
    with failing(gateway, "openat", "events.jsonl"):
        flood(box, 250)
        wait_until(lambda: "cannot open" in gateway.diagnostics)
    # The index of lines is written just after them, and before anything else knows of them.
    workers = gateway.pids()[1:]
    with failing(gateway, "pwritev", fault="signal=KILL"), box.socket(kind=SOCK_DGRAM) as probe:
        probe.sendto(b"x", ("10.20.0.5", 9))
        gateway.process.wait()
    gateway.running = False
    wait_until(lambda: processes().keys().isdisjoint(workers), "the workers to follow control")
    gateway.start()
    gateway.cli("detach", box.name)
    Evidence(gateway, box.name).assert_complete()


def test_half_a_line_that_cannot_be_taken_back_is_finished(small_disk):
    gateway = small_disk
    box = gateway.sandbox(labels=BULKY)
    with failing(gateway, "ftruncate", "events.jsonl"):
        fill_disk(gateway, box).unlink()
        wait_until(gateway.ready, "the log to go on")
    gateway.cli("detach", box.name)
    Evidence(gateway, box.name).assert_complete()


def test_a_receipt_that_cannot_be_written_is_not_lost_in_silence(private_gateway):
    gateway = private_gateway(env=TRACED)
    gateway.expect('receipts.jsonl|"payload"')
    late, never = gateway.sandbox(), gateway.sandbox()
    with failing(gateway, "write", "receipts.jsonl"):
        receipt = late.detach()["receipt"]
        assert gateway.cli("export", late.name, "--receipt").json() == receipt
    wait_until(lambda: receipt["signature"] in (gateway.state / "receipts.jsonl").read_text())
    with failing(gateway, "write", "receipts.jsonl"):
        receipt = never.detach()["receipt"]
        gateway.stop()
    assert json.loads(gateway.diagnostics.splitlines()[-1]) == receipt
    assert any(event.matches(control__action="lost") for event in whole_log(gateway))


@pytest.mark.parametrize("name", ["log.index", "spools/control", "spools/inspector"])
def test_no_start_without_reserved_room(lab, folder, name):
    result = lab.host.run("strace", "-o", "/dev/null", "-P", folder / name, "-e",
                          "inject=fallocate:error=ENOSPC", BINARY, "serve", "--state", folder,
                          env=TRACED, check=False)
    assert result.returncode == 1 and f"{name}: No space left" in result.stderr
