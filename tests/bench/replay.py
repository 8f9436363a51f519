#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Times `sallyport replay` on a generated capture, beside TShark and ndpiReader.

It only reads and writes files. Each program runs alone, on a file that is in the page cache.
"""

import argparse
import importlib
import json
import random
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
sys.path.append(str(REPOSITORY))
craft = importlib.import_module("pcaps.craft")

POLICY = '''allow = ({ hosts = ["*.ok.test"]; methods = ["GET"]; },
                     { hosts = ["*.tls.test"]; });'''
FIELDS = ["ip.src", "ip.dst", "tcp.dstport", "dns.qry.name", "http.host", "http.request.uri",
          "tls.handshake.extensions_server_name"]
VISITS = 200


@dataclass
class Timing:
    seconds: float
    megabytes: float


def template() -> list[bytes]:
    """One client's visits: a look-up, then HTTP or TLS with a download of 1 to 300 KB."""
    chance = random.Random(1)
    story = craft.Story()
    for number in range(VISITS):
        name = f"h{number % 50}.{chance.choice(['ok', 'tls', 'tls', 'denied'])}.test"
        server = f"198.51.100.{number + 1}"
        body = chance.randbytes(int(1000 * 300 ** chance.random()))
        story.resolve(name, server)
        if name.endswith("ok.test"):
            connection = story.connect(server, 80).exchange(craft.request("GET", name, "/file"))
            reply = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body) + body
        else:
            connection = story.connect(server, 443).exchange(craft.records(craft.hello(name, 512)))
            reply = craft.records(body, kind=23)
        for at in range(0, len(reply), 2 * 1448):
            connection.exchange(b"", reply[at:at + 2 * 1448])
            story.packets.append(connection.packet(0, craft.ACK))
        connection.close()
    return [craft.ethernet(packet) for packet in story.packets]


def generate(path: Path, frames: list[bytes], clients: int) -> None:
    """Each client gets an address with the same 16-bit sum, so that every checksum stays right."""
    original = bytes([192, 168, 127, 2])
    places = [26 if frame[26:30] == original else 30 for frame in frames]
    time = craft.START
    with path.open("wb") as out:
        out.write(craft.pcap([]))
        for client in range(clients):
            address = struct.pack("!HH", 0xc0a8 - client, 0x7f02 + client)
            for frame, place in zip(frames, places):
                time += 1000
                out.write(struct.pack("<4I", *divmod(time, 10**6), len(frame), len(frame))
                          + frame[:place] + address + frame[place + 4:])


def measure(command: Sequence[str | Path], runs: int, folder: Path) -> Timing:
    """The fastest of some runs. Output goes to a file, which stays for the caller to check."""
    timings = []
    for _ in range(runs):
        with (folder / "output").open("wb") as output:
            subprocess.run(["/usr/bin/time", "-f", "%e %M", "-o", folder / "time", *command],
                           stdout=output, stderr=subprocess.DEVNULL, check=True)
        seconds, kilobytes = (folder / "time").read_text().split()
        timings.append(Timing(float(seconds), int(kilobytes) / 1024))
    return min(timings, key=lambda timing: timing.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000, help="the size of the capture")
    parser.add_argument("--runs", type=int, default=3, help="of each program; TShark runs once")
    parser.add_argument("--binary", type=Path, default=REPOSITORY / "build/sallyport")
    options = parser.parse_args()
    for tool in ["tshark", "ndpiReader", "/usr/bin/time"]:
        if not shutil.which(tool):
            sys.exit(f"{tool} is missing; install the packages in packages/bench-replay.txt")

    frames = template()
    tenth = max(1, round(options.megabytes * 10**5 / sum(16 + len(frame) for frame in frames)))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small, large, policy = folder / "small.pcap", folder / "large.pcap", folder / "p.conf"
        generate(small, frames, tenth)
        generate(large, frames, 10 * tenth)
        policy.write_text(POLICY)
        replay = [options.binary, "replay", "--policy", policy]
        timings = {"replay --json": measure([*replay, large, "--json"], options.runs, folder)}
        stats = json.loads((folder / "output").read_bytes().splitlines()[-1])["stats"]
        if (stats["decoder"]["pkts"], sum(stats["flows"].values())) != (
                10 * tenth * len(frames), 10 * tenth * VISITS):
            sys.exit(f"replay missed packets or flows: {stats}")
        timings["replay"] = measure([*replay, large], options.runs, folder)
        timings["replay, a tenth of it"] = measure([*replay, small], options.runs, folder)
        timings["ndpiReader"] = measure(["ndpiReader", "-q", "-i", large], options.runs, folder)
        timings["TShark"] = measure(
            ["tshark", "-n", "-r", large, "-Y", "dns || http.request || tls.handshake.type == 1",
             "-T", "fields", *(f"-e{field}" for field in FIELDS)], 1, folder)
        print(f"{large.stat().st_size / 10**6:.0f} MB, {stats['decoder']['pkts']} packets, "
              f"{10 * tenth * VISITS} connections and as many look-ups\n")
    print("| Program | Seconds | Times replay's | Peak memory, MB |\n|---|---|---|---|")
    for program, timing in timings.items():
        print(f"| {program} | {timing.seconds:.2f} | "
              f"{timing.seconds / timings['replay'].seconds:.2f} | {timing.megabytes:.0f} |")


if __name__ == "__main__":
    main()
