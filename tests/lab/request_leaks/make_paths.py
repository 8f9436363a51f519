# SPDX-License-Identifier: BSD-3-Clause
"""Paths that fit a pattern, and the spellings of a path that servers may read in several ways."""

import re

WORDS = ("a", "notes", "v1", "readme", "private", "x.txt", "id.key", "admin")
DOTS = ("..", "%2e%2e", ".%2E", "..;", "..;a=b", "%252e%252e", "..%00", "..%20", "...", ".\t.",
        "%c0%ae%c0%ae", "..\xa0")
SLASHES = ("//", "/./", "%2F", "%2f", "\\", "%5C", "/x/../", ";a=b/", "/;/", "/%2e/", "%252F",
           "%c0%af", "%ef%bc%8f", "///", ";a%2F..%2F/", "/%2F")
BEGINNINGS = ("//x", "///x", "//x:80", "//u@x", "//x;a", "/", "/\\x", "/.", "/x/..", "/%2Fx", "/;",
              "//[::1]", "/;a/x", "/x?/..", "/x#/..")
ENDINGS = ("/", "/.", "//", ";a", ";.txt", ";/readme", ".", "%20", "%00", "%00.txt", "%0a", "%09",
           "\xa0", "\x85", "\xc2\xa0", "\xc2\x85", "%a0", "%23", "%23/readme", "%3F", "%3F.txt",
           "?", "?/readme", "?.txt", "?a=/../secret", "%", "%2", "%u002e", "/x/..", "%2F", "\xff")


def fitting(chance, pattern):
    def fill(wildcard):
        words = chance.choices(WORDS, k=1 if wildcard[0] == "*" else chance.randint(1, 2))
        return "/".join(words)
    return re.sub(r"\*\*?", fill, pattern) if "*" in pattern else pattern


def replace_one(chance, path, pattern, replacement):
    found = list(re.finditer(pattern, path))
    if not found:
        return path
    place = chance.choice(found)
    return path[:place.start()] + replacement(place[0]) + path[place.end():]


def escape_a_byte(chance, path, _):
    form = chance.choice(["%{:02x}", "%{:02X}", "%{:02x}", "%25{:02x}"])
    return replace_one(chance, path, "(?<=.).", lambda byte: form.format(ord(byte)))


def change_case(chance, path, _):
    return replace_one(chance, path, "[a-z]+", chance.choice([str.upper, str.title]))


def respell_a_slash(chance, path, _):
    return replace_one(chance, path, "(?<=.)/", lambda _: chance.choice(SLASHES))


def climb_from_another(chance, path, other):
    step = chance.choice(["/", "/", "%2F", "\\"]) + chance.choice(DOTS)
    return other + step * other.count("/") + path


def follow_another(chance, path, other):
    """Some parsers take what follows two slashes for a host, and some end a path early."""
    return chance.choice(["/" + other.rpartition("/")[0] + path, "/" + path,
                          path + chance.choice([";", "%3F", "%23", "?", "%00"]) + other])


RESPELLINGS = (
    escape_a_byte, change_case, respell_a_slash, respell_a_slash, climb_from_another,
    follow_another,
    lambda chance, path, _: chance.choice(BEGINNINGS) + path,
    lambda chance, path, _: path + chance.choice(ENDINGS),
    lambda chance, path, _: path + chance.choice(ENDINGS),
    lambda chance, path, _: path[:-1] or "/",
)


def respelled(chance, path, other):
    """`other` is a path behind which this one might hide."""
    for _ in range(chance.choice([1, 1, 1, 2, 2, 3])):
        path = chance.choice(RESPELLINGS)(chance, path, other)
    return path
