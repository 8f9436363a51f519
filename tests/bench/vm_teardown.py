# SPDX-License-Identifier: BSD-3-Clause
"""Times how long `sallyport vm` takes to boot a QEMU guest, and to tear it down (docs/vm.md)."""

import argparse
import os
import signal
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "lab"))

from lab import Gateway, Lab, isolate, new_folder  # noqa: E402
from lab.guest import GUEST_PATIENCE, KERNEL, initrd  # noqa: E402


def measure(gateway: Gateway, image: Path, root: Path) -> tuple[float, float]:
    begun = time.monotonic()
    with gateway.spawn("vm", "--vmm", "qemu", "--kernel", KERNEL, "--initrd", image,
                       "--rootfs", root, "--memory", 192, "--append", "quiet") as vm:
        vm.wait_for_output("guest is up", GUEST_PATIENCE)
        booted = time.monotonic()
        vm.popen.send_signal(signal.SIGTERM)
        status = vm.popen.wait()
        ended = time.monotonic()
    assert status == 128 + signal.SIGTERM and not gateway.api("GET", "/v1/sandboxes")["sandboxes"]
    return booted - begun, ended - booted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    isolate()
    gateway = Lab().gateway()
    root = new_folder() / "root.img"
    root.write_bytes(os.urandom(64 << 20))
    image = initrd({"autorun": "echo guest is up; sleep 1000"})
    times = [measure(gateway, image, root) for _ in range(rounds)]
    gateway.close()
    boot, teardown = (statistics.median(column) for column in zip(*times))
    print(f"boot {boot * 1000:.0f} ms, teardown {teardown * 1000:.0f} ms "
          f"({teardown / boot:.1%} of the boot); medians of {rounds}")


if __name__ == "__main__":
    main()
