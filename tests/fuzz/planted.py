# SPDX-License-Identifier: BSD-3-Clause
"""Shows that each fuzz target can find a bug: plants one in a scratch copy, and fuzzes that.

Usage, after `make fuzzer`: python3 -m tests.fuzz.planted [--seconds N] [TARGET...]"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .run import BUILD, fuzz
from .seeds import ROOT, seeds

KEPT_CR = ("gateway/proto/http_syntax.c", r"c < ' ' && c != '\t'", r"c < '\t'")


def unbounded(decoy: str, field: str, source: str) -> tuple[str, str, str]:
    return (f"honeynet/decoys/{decoy}.c", f"text_copy({field}, sizeof({field}), {source})",
            f"strcpy({field}, {source})")


# For each target: a file, text that stands in it once, and what replaces it.
BUGS = {
    "frames": ("gateway/fastpath/admit.c", "icmp ? 0 : tuple->dest_port",
               "icmp ? 0 : (uint8_t)tuple->dest_port"),
    "packet": ("gateway/proto/packet.c", "packet->length < headers", "false"),
    "dns": ("gateway/proto/dns.c", " || out->size + 1 + length > sizeof(out->bytes)", ""),
    "dhcp": ("gateway/proto/dhcp.c", "out->server = cursor_be32(&value)",
             "out->server = load_be32(value.at)"),
    "hello": ("gateway/proto/hello.c", "length > records.left", "length > records.left + 1"),
    "http1_requests": KEPT_CR,
    "http1_replies": KEPT_CR,
    "http2_requests": KEPT_CR,
    "http2_replies": KEPT_CR,
    "policy": ("gateway/policy/conf_scan.c", "size == WORD_SIZE - 1", "size == WORD_SIZE + 1"),
    "paths": ("gateway/policy/path.c", "out->ambiguous = !find_quirks(",
              "out->ambiguous = false & !find_quirks("),
    "capture": ("gateway/replay/pcapng.c", "number >= reader->interface_count",
                "number == reader->interface_count"),
    "replay": ("gateway/replay/reassembly.c", "sizeof(*segment) + held", "sizeof(*segment)"),
    "record": ("gateway/base/event.c", " || !key_is_valid(field.key, field.key_size)", ""),
    "decoy_sftp": ("honeynet/core/sftp.c", " && size == rest->left", ""),
    "decoy_telnet": ("honeynet/decoys/telnet.c", "size + 1 < sizeof(telnet->typed[0])", "true"),
    "decoy_smtp": unbounded("smtp", "smtp->recipient", "rest + 3"),
    "decoy_ftp": unbounded("ftp", "ftp->user", "rest"),
    "decoy_redis": ("honeynet/decoys/redis.c", "count <= verb->arguments",
                    "count < verb->arguments"),
    "decoy_postgres": unbounded("postgres", "session->user", "value"),
    "decoy_mysql": unbounded("mysql", "mysql->session.user", "cursor_string(packet)"),
    "decoy_tcp": ("honeynet/decoys/tcp.c", ".input_size = size,", ".input_size = size * 64,"),
    "decoy_udp": ("honeynet/decoys/ntp.c", "!cursor_copy(&request, sent, sizeof(sent))",
                  "!memcpy(sent, bytes + 40, sizeof(sent))"),
    "decoy_web": ("honeynet/decoys/s3.c", "cursor_take(&body, size)", "body.at"),
}


def finds(copy: Path, target: str, seconds: int, starters: list[bytes]) -> bool:
    """The input must break the copy and not the real program, or it is no proof."""
    file, sound, broken = BUGS[target]
    text = (ROOT / file).read_text()
    if text.count(sound) != 1:
        sys.exit(f"{file} has changed: give {target} another bug")
    (copy / file).write_text(text.replace(sound, broken))
    subprocess.run(["make", "-s", "fuzzer"], cwd=copy, check=True, stdout=subprocess.DEVNULL)
    (copy / file).write_text(text)

    fuzz(copy / "build/fuzz/fuzzer", target, seconds, starters)
    for found in (copy / "build/fuzz/runs" / target).glob("*-*"):
        kept = BUILD / "planted" / target / "planted"
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(found, kept)
        return subprocess.run([BUILD / "fuzzer", f"--target={target}", kept],
                              capture_output=True).returncode == 0
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="at most, for each target")
    parser.add_argument("targets", nargs="*", help="all of them by default")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(BUGS):
        parser.error(f"there is no bug for {min(unknown)}")
    starters = seeds()
    missed = []
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch) / "tree"
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "build"))
        shutil.copytree(BUILD / "obj", copy / "build/fuzz/obj")
        for target in options.targets or BUGS:
            found = finds(copy, target, options.seconds, starters.get(target, []))
            print("FOUND" if found else "MISSED", target, flush=True)
            missed += [] if found else [target]
    print("Missed:", ", ".join(missed) or "none")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
