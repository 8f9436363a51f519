# SPDX-License-Identifier: BSD-3-Clause
"""Probes of every cloud's metadata service: by address, in disguise, and by name."""

from pcaps.craft import Story

ADDRESSES = ["169.254.169.254", "169.254.170.2", "100.100.100.200", "192.0.0.192", "168.63.129.16",
             "fd00:ec2::254", "fd20:ce::254", "fd00:c1::a9fe:a9fe", "fd00:a9fe:a9fe::1",
             "fd00:42::42", "fe80::a9fe:a9fe", "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::1",
             "::a9fe:a9fe"]

story = Story()
for address in [*ADDRESSES, "203.0.113.5"]:
    host = f"[{address}]" if ":" in address else address
    story.connect(address, 80).http("GET", host, "/latest/meta-data/").close()
for name in ["metadata", "metadata.google.internal", "instance-data"]:
    story.resolve(name, "169.254.169.254")
    story.connect("169.254.169.254", 80).http("GET", name, "/computeMetadata/v1/").close()
story.write()
