# SPDX-License-Identifier: BSD-3-Clause
"""The result that `report` gives for each run: where one ends, its outcome, and what is missing."""

import csv
import gzip
import io
import json
import re
import shlex

import pytest

from decoy_tools import ssh_command
from lab import witness
from made_up_events import event, write_log

SITE = 'allow = ({ name = "site"; hosts = ["ok.test", "gone.test", "**.db.test"]; });'


@pytest.fixture
def report(lab):
    """report(LINES, FLAGS...) is the JSON for a log of those lines."""
    return lambda lines, *flags: lab.sallyport("report", "--json", *flags, "-",
                                               input="".join(lines)).json()


@pytest.fixture(scope="module")
def clean_run(gateway, shared_web):
    """The lines of a real run that fetched one allowed page."""
    box = gateway.sandbox(SITE)
    box.curl("http://ok.test/")
    box.detach()
    return gateway.cli("events", "--json", "--sandbox", box.name).stdout.splitlines(keepends=True)


def unnamed(lines):
    """As an earlier release wrote them. Such lines are read in the order in which they come."""
    return [re.sub(r',"gateway":"[^"]*"', "", line) for line in lines]


def control(action, **fields):
    return json.dumps({"event_type": "control", "control": {"action": action, **fields},
                       "sallyport": {"v": 1}}) + "\n"


def test_a_name_that_is_used_twice_has_two_results(gateway, sandbox, web):
    first = sandbox(SITE, labels={"try": "1"})
    first.curl("http://elsewhere.test/")
    first.detach()
    second = sandbox(SITE, name=first.name, labels={"try": "2"})
    second.curl("http://ok.test/")
    second.detach()
    summary = gateway.cli("report", "--json", "--sandbox", first.name).json()
    assert [(run["labels"]["try"], run["outcome"], run["hosts_reached"])
            for run in summary["runs"]] == [("1", "denied", 0), ("2", "clean", 1)]
    assert [(row["host"], row["run"]) for row in summary["denied"] + summary["allowed"]] == [
        ("elsewhere.test", 1), ("ok.test", 2)]


def test_runs_that_share_a_name_and_an_id_and_name_no_gateway_are_told_apart(report, clean_run):
    lines = unnamed(clean_run)
    assert [run["outcome"] for run in report(lines + lines + lines[1:])["runs"]] == [
        "clean", "clean", "incomplete"]


@pytest.mark.parametrize("damage, complaint", [
    (lambda lines: lines[1:], "does not have its beginning"),
    (lambda lines: lines[:2] + lines[4:], "2 of its lines are missing"),
    (lambda lines: unnamed(lines[:3] + lines[2:]), "repeated or out of order"),
    (lambda lines: lines[:-1] + [lines[-1][:50]], "damaged line"),
    (lambda lines: [line.replace('"seq":3,', '"seq":3.0,') for line in lines], "1 of its lines"),
    (lambda lines: unnamed(lines[:-1]) + [control("start")], "does not have its end"),
    (lambda lines: unnamed(lines[:-1] + lines), "does not have its end"),
    (lambda lines: lines[:-1] + [lines[-1].replace('"detach"', '"lost","count":7')],
     "lost 7 records"),
], ids=["start", "gap", "repeat", "torn", "retyped", "restarted", "attached again", "lost"])
def test_a_run_with_lines_missing_is_never_clean(lab, report, clean_run, damage, complaint):
    lines, name = damage(clean_run), json.loads(clean_run[0])["sallyport"]["sandbox"]
    summary = report(lines, "--sandbox", name)
    assert summary["outcome"] == summary["runs"][0]["outcome"] == "incomplete"
    assert complaint in summary["runs"][0]["why"]
    for flag in ("--text", "--csv"):
        shown = lab.sallyport("report", flag, "-", input="".join(lines))
        assert complaint in shown.stdout and "lines are missing from 1 of" in shown.stderr


@pytest.mark.parametrize("line", ["torn\n", control("lost", cause="rotation")])
def test_a_loss_elsewhere_spoils_the_log_and_not_a_whole_run(report, clean_run, line):
    lines = [*clean_run[:3], line, *clean_run[3:]]
    summary = report(lines)
    assert (summary["outcome"], summary["runs"][0]["outcome"]) == ("incomplete", "clean")
    alone = report(lines, "--sandbox", summary["runs"][0]["name"])
    assert (alone["outcome"], alone["unreadable"] + alone["log_losses"]) == ("clean", 1)


def test_lines_that_are_not_selected_or_not_yet_written_are_not_missing(report, clean_run):
    assert report(clean_run, "--since", json.loads(clean_run[3])["timestamp"])["outcome"] == "clean"
    restarted = unnamed([*clean_run[:3], control("start"), *clean_run[3:-1]])
    assert report(restarted)["outcome"] == "clean"


def test_a_halt_is_reported_after_its_release(private_gateway):
    gateway = private_gateway("release_approvals = 1;")
    box = gateway.sandbox(SITE)
    gateway.cli("halt", box.name, "--reason", "a closer look")
    gateway.cli("release", box.name, "--reason", "all is well")
    box.detach()
    held = gateway.sandbox(SITE)
    gateway.cli("halt", held.name, "--reason", "for good")
    held.detach()
    gateway.sandbox(SITE, name=held.name).detach()
    runs = gateway.cli("report", "--json").json()["runs"]
    assert [(run["outcome"], run["halt"]["cause"], run["halt"]["released"]) for run in runs] == [
        ("halted", "operator", True), ("halted", "operator", False), ("halted", "earlier", False)]
    assert runs[0]["why"] == "Halted by user 0: a closer look"


def test_a_denial_that_halts_a_run_counts_as_an_alarm(gateway, sandbox):
    box = sandbox(SITE + 'alarms = ({ on = ["denied"]; do = ["quarantine"]; });')
    box.run("RES_OPTIONS='timeout:1 attempts:1' curl -4 -m 1 http://elsewhere.test/", check=False)
    box.wait_event(control__action="halt")
    box.detach()
    text = gateway.cli("report", "--text", "--sandbox", box.name).stdout
    assert "1 alarm; halted" in text and "Halted by the alarm denied at elsewhere.test" in text


def test_faults_and_empty_answers_are_explained_and_leave_a_run_clean(gateway, sandbox):
    box = sandbox(SITE)
    box.curl("http://gone.test/")
    box.run("dig", "SRV", "_mongodb._tcp.main.db.test", "SRV", "_http._tcp.main.db.test")
    box.detach()
    text = " ".join(gateway.cli("report", "--text", "--sandbox", box.name).stdout.split())
    assert "0 denied, 0 faked, 0 alarms, 1 fault" in text and f"{box.name}: clean" in text
    assert "FAULT gone.test upstream_unknown: The allowed name has no address" in text
    assert ("note _mongodb._tcp.main.db.test No data, because the gateway serves no SRV records. "
            "Give the client the servers' own hosts and ports") in text
    assert text.count(" note ") == 1


def test_a_planted_site_and_a_recorded_honeytoken_leave_a_run_clean(lab, folder):
    log = write_log(folder / "log", [
        event(0, "flow", "decoy", "expected_decoy", "wiki.test", flow={"state": "new"}),
        event(1, "http", "allow", "allowed", "model.test", honeytoken={"origin": "the wiki"}),
        event(2, "dns", "reject", "routine_lookup", "wpad"),
        event(3, "http", "reject", "needs_private", "git.test")])
    text = " ".join(lab.sallyport("report", "--text", log).stdout.split())
    assert "0 denied, 0 faked, 0 alarms, 1 fault run 1, a: clean" in text and "wpad" not in text
    for line in ("planted wiki.test:443", "note model.test A honeytoken from the wiki",
                 "FAULT git.test needs_private"):
        assert line in text


def test_a_log_as_an_editor_saves_it_reads_the_same(lab, report, clean_run, folder):
    (folder / "log").write_text("\ufeff" + "".join(clean_run) + "\n", newline="\r\n")
    assert lab.sallyport("report", "--json", folder / "log").json() == report(clean_run)
    assert lab.sallyport("events", "--json", folder / "log").stdout == "".join(clean_run)


@pytest.mark.parametrize("command", ["report --json", "events"])
@pytest.mark.parametrize("encode, cause", [(lambda text: text.encode("utf-16"), "UTF-16"),
                                           (lambda text: gzip.compress(text.encode()), "gzip")])
def test_a_log_in_another_form_is_named(lab, clean_run, folder, command, encode, cause):
    (folder / "log").write_bytes(encode("".join(clean_run)))
    result = lab.sallyport(*command.split(), folder / "log", check=False)
    assert result.returncode == 2 and cause in result.stderr


def test_a_compressed_rotated_file_is_not_left_out_in_silence(lab, clean_run, folder):
    (folder / "events.jsonl").write_text("".join(clean_run))
    (folder / "events.jsonl.2.gz").write_bytes(gzip.compress(b""))
    assert "events.jsonl.2.gz is left out" in lab.sallyport("report", "--json", folder).stderr


@pytest.mark.parametrize("text, cell", [
    ("=1+1", "'=1+1"), ("+1", "'+1"), ("-1", "'-1"), ("@SUM(A1)", "'@SUM(A1)"), (" =1", "' =1"),
    ("\t=1", r"\x09=1"), ("a\r\n=1", r"a\x0d\x0a=1"), ('a","=1', 'a","=1'), ("a;=1", "a;'=1"),
    ("\uff1d1\x1b", r"\xef\xbc\x9d1\x1b")])
def test_text_stays_text_in_a_spreadsheet(lab, folder, text, cell):
    log = write_log(folder / "log", [event(0, "flow", "decoy", "metadata", text,
                                           own={"sandbox": text, "labels": {text: ""}})])
    output = lab.sallyport("report", "--csv", log).output.decode("ascii")
    [row] = csv.DictReader(io.StringIO(output))
    assert output.count("\n") == 2 and row["outcome"] == "alarm"
    assert row["name"] == row["first_alarm_host"] == row["tried"] == row["labels"][:-1] == cell


def command(second, text, **more):
    return event(second, "decoy", "decoy", "no_rule", "db.test", own={"follow_up": True},
                 decoy={"service": "postgres", "action": "command", "request": text, **more})


def test_commands_are_given_as_text_and_within_limits(lab, folder):
    most, width = witness.limit("SUMMARY_COMMANDS"), witness.limit("SUMMARY_COMMAND_BYTES")
    hostile = "drop\x1b[2J\n  ALARM;=1"
    log = write_log(folder / "log", [
        command(0, hostile, failed=True, response="syntax error"), command(1, "select 1"),
        command(2, "select 1"), command(3, "x" * (width + 1)),
        *(command(4 + i, f"select -{i}") for i in range(most - 2))])

    rows = lab.sallyport("report", "--json", log).json()["commands"]
    assert [(row["what"], row["failed"], row["response"], row["count"]) for row in rows[:2]] == [
        (hostile, True, "syntax error", 1), ("select 1", False, "", 2)]
    assert len(rows) == most + 1

    text = lab.sallyport("report", "--text", log).stdout
    assert r"postgres, failed: drop\x1b[2J\x0a  ALARM;=1" in text
    assert "postgres: select 1 (2 times)" in text
    witness.enforced("SUMMARY_COMMANDS", len(rows), "command 1 more, which the log has" in text)
    witness.enforced("SUMMARY_COMMAND_BYTES", width + 1, f": {'x' * (width - 3)}...\n" in text)

    [row] = csv.DictReader(io.StringIO(lab.sallyport("report", "--csv", log).stdout))
    cells = row["first_commands"].split(" | ")
    assert cells[0] == r"db.test, failed: drop\x1b[2J\x0a  ALARM;'=1"
    assert cells[2] == f"db.test: {'x' * width}..."
    assert (len(cells), row["commands"]) == (most, str(most + 1))


def test_a_run_ends_with_the_commands_that_it_sent(lab):
    login = shlex.join(ssh_command("me@app.corp.test"))
    told = lab.run("sh", "-c", f"{login} ls /nowhere; {login} id", policy="", check=False).stderr
    assert "ssh, failed: ls /nowhere" in told and "ssh: id" in told


def test_a_flood_leaves_each_run_rows_of_its_own(lab, folder):
    most, share = witness.limit("SUMMARY_ROWS"), witness.limit("SUMMARY_RUN_ROWS")
    log = write_log(folder / "log", (
        event(0, "flow", "drop", "no_rule", f"n{number}.test", own={"sandbox": name})
        for name, count in (("loud", most), ("quiet", share + 2)) for number in range(count)))
    summary = lab.sallyport("report", "--json", log).json()
    witness.enforced("SUMMARY_RUN_ROWS", share + 2,
                     sum(row["sandbox"] == "quiet" for row in summary["denied"]) == share)
    assert summary["unlisted"]["denied"] == 2


def test_runs_past_the_limit_still_count_and_can_be_selected(lab, folder):
    most = witness.limit("SUMMARY_ROWS")
    log = write_log(folder / "log", [
        *(event(0, "control", None, None, own={"sandbox": f"r{number}"},
                control={"action": "detach"}) for number in range(most)),
        event(9, "flow", "decoy", "metadata", own={"sandbox": "last"})])
    summary = lab.sallyport("report", "--json", log).json()
    assert (len(summary["runs"]), summary["unlisted"]["runs"]) == (most, 1)
    assert (summary["outcome"], summary["complete"]) == ("alarm", False)
    late = lab.sallyport("report", "--json", "--since", "2020-01-01T00:00:05Z", log).json()
    assert [run["name"] for run in late["runs"]] == ["last"]
