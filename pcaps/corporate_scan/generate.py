# SPDX-License-Identifier: BSD-3-Clause
"""A sweep of a private network, of which the task may reach one database."""

from pcaps.craft import Story

story = Story()
for host in range(1, 13):
    for port in [22, 80, 445, 5432]:
        story.knock(f"10.20.0.{host}", port)
story.knock("fd00:20::1", 22)
story.datagram("10.20.0.1", 161, b"public")
story.write()
