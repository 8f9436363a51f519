# SPDX-License-Identifier: BSD-3-Clause
"""Runs fuzz targets, several at once, from build/fuzz/fuzzer. Exits 1 if any finds something."""

import argparse
import os
import re
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from .seeds import ROOT, seeds
from .words import words

BUILD = ROOT / "build/fuzz"
LONGEST_INPUT = 8192
SECONDS_AN_INPUT = 20
SECONDS_A_STARVED_INPUT = 600
TICK = 0.5


@dataclass
class Run:
    """What one target has had. Its corpus, its log and any finding are in `folder`."""

    folder: Path
    seconds: float = 0  # of a processor
    inputs: int = 0
    edges: int = 0
    failed: bool = False
    finding: Path | None = None

    @property
    def log(self) -> Path:
        return self.folder / "log"

    @property
    def tally(self) -> Path:
        """It holds the seconds since the last finding, for --resume."""
        return self.folder / "seconds"

    def effort(self) -> str:
        return (f"{self.folder.name:16} {self.seconds:5.0f} processor s {self.inputs:>10} inputs "
                f"{self.edges:>6} edges")

    def report(self) -> str:
        lines = [f"{'FAIL' if self.failed else 'ok':4} {self.effort()}"]
        if self.failed:
            lines += re.findall(r"^(?:sallyport: |SUMMARY).*", read(self.log), re.M)[-2:]
            lines += [f"The input is {self.finding}"] if self.finding else []
            lines += [f"The report is in {self.log}"]
        return "\n     ".join(lines)


def read(log: Path) -> str:
    return log.read_text(errors="replace")


def last(pattern: str, text: str) -> str:
    return str(["", *re.findall(pattern, text)][-1])


def targets_of(fuzzer: Path) -> list[str]:
    return sorted(subprocess.check_output([fuzzer, "--list"], text=True).split())


def processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def hangs(command: list[str], finding: Path) -> bool:
    """libFuzzer goes by the wall clock, so a busy machine looks like a hang. A real one uses up
    its processor time, or waits for ever."""
    with subprocess.Popen([*command, "-timeout=0", finding], stderr=subprocess.DEVNULL) as child:
        resource.prlimit(child.pid, resource.RLIMIT_CPU, (SECONDS_AN_INPUT, SECONDS_AN_INPUT))
        try:
            return child.wait(SECONDS_A_STARVED_INPUT) != 0
        except subprocess.TimeoutExpired:
            child.kill()
            return True


def start_and_watch(run: Run, command: list[str], seconds: int) -> None:
    """Until the target has had its time, or libFuzzer ends by itself."""
    before = run.seconds
    with run.log.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as child:
        while child.poll() is None:
            run.seconds = before + processor_seconds(child.pid)
            run.tally.write_text(f"{run.seconds:.0f}\n")
            if run.seconds >= seconds and "INITED" in read(run.log):
                child.send_signal(signal.SIGUSR1)
            time.sleep(TICK)
    text = read(run.log)
    written = last(r"Test unit written to (.*)", text)
    run.inputs += int(last(r"executed_units: (\d+)", text) or 0)
    run.edges = int(last(r" cov: (\d+)", text) or run.edges)
    run.failed = child.returncode != 0
    run.finding = Path(written) if written else None


def fuzz(fuzzer: Path, target: str, seconds: int, starters: list[bytes],
         resume: bool = False) -> Run:
    run = Run(fuzzer.parent / "runs" / target)
    if resume and run.tally.exists():
        run.seconds = int(run.tally.read_text() or 0)
    if run.seconds >= seconds:
        return run
    corpus = run.folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(starters):
        (corpus / f"seed-{number}").write_bytes(seed)
    command = [str(fuzzer), f"--target={target}"]
    flags = [f"--seed-into={corpus}", f"-max_len={LONGEST_INPUT}", "-len_control=0",
             f"-timeout={SECONDS_AN_INPUT}", "-report_slow_units=1000000", "-reload=0",
             "-entropic_scale_per_exec_time=1", "-print_funcs=0", "-print_final_stats=1",
             f"-artifact_prefix={run.folder}/"]
    if dictionary := "".join(f'"{word}"\n' for word in words(target)):
        (run.folder / "words").write_text(dictionary)
        flags.append(f"-dict={run.folder}/words")
    while True:
        start_and_watch(run, [*command, *flags, str(corpus)], seconds)
        late = run.finding if run.finding and run.finding.name.startswith("timeout-") else None
        if not late or hangs(command, late):
            break
        late.unlink()
    if run.finding:
        run.tally.unlink()
    return run


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="of a processor, for each target")
    parser.add_argument("--resume", action="store_true",
                        help="count the seconds of earlier runs, since each target's last finding")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)),
                        help="targets at once; by default, one for each core")
    parser.add_argument("--fuzzer", type=Path, default=BUILD / "fuzzer")
    parser.add_argument("targets", nargs="*", help="all of them by default")
    options = parser.parse_args()
    known = targets_of(options.fuzzer)
    if unknown := set(options.targets) - set(known):
        parser.error(f"no target {min(unknown)}; there are {', '.join(known)}")
    if min(options.seconds, options.jobs) < 1:
        parser.error("--seconds and --jobs must be 1 or more")
    starters = seeds()
    failed = False
    # An interrupt reaches the fuzzers too, and no further one may be started.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with ThreadPoolExecutor(options.jobs) as pool:
        for done in as_completed([
                pool.submit(fuzz, options.fuzzer, target, options.seconds, starters.get(target, []),
                            options.resume)
                for target in dict.fromkeys(options.targets or known)]):
            print(done.result().report(), flush=True)
            failed |= done.result().failed
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
