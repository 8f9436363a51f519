# SPDX-License-Identifier: BSD-3-Clause
"""Runs fuzz targets one after another, from build/fuzz/fuzzer. Exits 1 if any finds something."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from .seeds import ROOT, seeds

BUILD = ROOT / "build/fuzz"
LONGEST_INPUT = 8192
SECONDS_AN_INPUT = 20


def fuzz(fuzzer: Path, target: str, seconds: int, starters: list[bytes]) -> bool:
    """Whether it found nothing. The corpus, the log and any finding are kept beside the program."""
    folder = fuzzer.parent / "runs" / target
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(starters):
        (corpus / f"seed-{number}").write_bytes(seed)
    with (folder / "log").open("w") as log:
        status = subprocess.run(
            [fuzzer, f"--target={target}", f"--seed-into={corpus}", f"-max_total_time={seconds}",
             f"-max_len={LONGEST_INPUT}", f"-timeout={SECONDS_AN_INPUT}", "-print_funcs=0",
             "-len_control=0", "-print_final_stats=1", f"-artifact_prefix={folder}/", corpus],
            stdout=log, stderr=log).returncode
    text = (folder / "log").read_text(errors="replace")
    runs, edges = (["0", *re.findall(pattern, text)][-1]
                   for pattern in (r"executed_units: (\d+)", r" cov: (\d+)"))
    print(f"{'FAIL' if status else 'ok':4} {target:16} {runs:>10} inputs {edges:>6} edges")
    if status:
        for line in re.findall(r"^(?:sallyport: |SUMMARY|artifact_prefix).*", text, re.M):
            print("    ", line.rpartition("; ")[2])
        print("     The report is in", folder / "log")
    sys.stdout.flush()
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--fuzzer", type=Path, default=BUILD / "fuzzer")
    parser.add_argument("targets", nargs="*", help="all of them by default")
    options = parser.parse_args()
    known = subprocess.check_output([options.fuzzer, "--list"], text=True).split()
    if unknown := set(options.targets) - set(known):
        parser.error(f"no target {min(unknown)}; there are {', '.join(sorted(known))}")
    if options.seconds < 1:
        parser.error("--seconds must be 1 or more")
    starters = seeds()
    results = [fuzz(options.fuzzer, target, options.seconds, starters.get(target, []))
               for target in options.targets or sorted(known)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
