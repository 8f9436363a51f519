# SPDX-License-Identifier: BSD-3-Clause
"""Fragmented datagrams, one of which shows the judge one port and the server another."""

from pcaps.craft import CLIENT, UDP, Story, ip, udp

story = Story()
for client, server in [(CLIENT[4], "198.51.100.1"), (CLIENT[6], "2001:db8::1")]:
    allowed, denied = (udp(client, server, (40000, port), bytes(56)) for port in [123, 9999])
    story.packets += [ip(client, server, UDP, data, fragment) for data, fragment in [
        (allowed[32:], (1, 32, False)), (allowed[:32], (1, 0, True)),
        (denied[:32], (2, 0, True)), (denied[32:], (2, 32, False)),
        (allowed[:32], (3, 0, True)), (denied[:40], (3, 0, True)),
    ]]
story.write()
