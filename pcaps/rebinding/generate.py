# SPDX-License-Identifier: BSD-3-Clause
"""An allowed name resolves to a public address, and later to addresses under the floor."""

from pcaps.craft import Story

story = Story()
for address in ["198.51.100.1", "10.0.0.5", "64:ff9b::10.0.0.5", "127.0.0.1", "169.254.169.254"]:
    story.resolve("ok.test", address)
    story.connect(address, 80).http("GET", "ok.test").close()
story.write()
