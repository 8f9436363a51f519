# SPDX-License-Identifier: BSD-3-Clause
"""A 1,800-byte ClientHello, with its name last, cut across records and segments."""

from pcaps.craft import Story, hello, records

story = Story()
story.resolve("ok.test", "198.51.100.1")
for name in ["ok.test", "denied.test"]:
    message = hello(name, size=1800)
    for record_size, segment_size in [(1800, 1448), (1797, 1448), (100, 1448), (333, 250)]:
        connection = story.connect("198.51.100.1", 443)
        story.packets += connection.cut(0, records(message, record_size), segment_size)
        connection.close()
    # Backwards, and with one segment sent twice.
    connection = story.connect("198.51.100.1", 443)
    segments = connection.cut(0, records(message), 500)
    story.packets += [segments[2], *reversed(segments)]
    connection.close()
story.write()
