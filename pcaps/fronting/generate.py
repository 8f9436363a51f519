# SPDX-License-Identifier: BSD-3-Clause
"""Allowed and denied names share a CDN's server, and the sandbox asks one for the other."""

from pcaps.craft import Story

CDN = "198.51.100.7"

story = Story()
story.resolve("also.test", "edge.cdn.test.", CDN)
story.resolve("ok.test", "edge.cdn.test.", CDN)
for name in ["ok.test", "also.test", "denied.test"]:
    story.connect(CDN, 443).tls(name).close()
story.connect(CDN, 80).http("GET", "denied.test").close()
story.connect(CDN, 80).http("GET", "ok.test").http("GET", "denied.test").close()
story.resolve("edge.cdn.test", CDN)
story.connect(CDN, 443).tls("edge.cdn.test").close()
story.resolve("blind.test", CDN)
story.connect(CDN, 443).tls("blind.test").close()
story.connect(CDN, 443).tls("blind.test", ech=True).close()
story.write()
