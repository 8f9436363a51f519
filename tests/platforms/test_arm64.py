# SPDX-License-Identifier: BSD-3-Clause
"""The arm64 packages, each on its own Debian's kernel. The guests have no network device."""

import re

import pytest

from lab import REPOSITORY


def boot(lab, suite, *options):
    guest = REPOSITORY / "build/arm64" / suite
    console = lab.host.run(
        "qemu-system-aarch64", "-accel", "tcg", "-machine", "virt", "-cpu", "cortex-a72",
        "-m", "3G", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
        "-kernel", guest / "vmlinuz", "-initrd", guest / "initrd",
        "-append", " ".join(["quiet panic=-1 rootfstype=tmpfs", *options]),
        timeout=900).stdout.replace("\r", "")
    assert "aarch64\n" in console and "ended with status 0\n" in console, console
    assert "was killed" not in console, console
    return console


@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_the_demo(lab, suite):
    """It checks the canaries itself, and that no worker died."""
    console = boot(lab, suite)
    assert re.search(r"docs\.example\.test +1 request", console), console
    assert len(re.findall(r"canary [\d.]+ +0 packets", console)) == 3, console


def test_a_kernel_without_ipv6(lab):
    assert "\n200\n" in boot(lab, "bookworm", "ipv6.disable=1")
