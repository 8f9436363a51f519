# SPDX-License-Identifier: BSD-3-Clause
"""apt over HTTP and pip over HTTPS, with a client's innocent detours. Nothing raises an alarm."""

from pcaps.craft import Story

story = Story()
story.resolve("apt.example.org.svc.cluster.local")
story.resolve("apt.example.org", "mirror.cdn.test.", "198.51.100.1", "198.51.100.2")
connection = story.connect("198.51.100.2", 80)
for path in ["/dists/stable/InRelease", "/dists/stable/Packages.xz", "/pool/h/hello_2.10.deb"]:
    connection.http("GET", "apt.example.org", path)
connection.close()
story.resolve("pip.example.org", "2001:db8::7")
story.datagram("2001:db8::7", 443, b"\xc0\0\0\0\x01" + bytes(1195))
story.connect("2001:db8::7", 443).tls("pip.example.org").close()
story.write()
