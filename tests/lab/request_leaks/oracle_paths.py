# SPDX-License-Identifier: BSD-3-Clause
"""The oracle's reading of "Paths" in docs/policy.md. A string here has one character a byte."""

import functools
import re
from urllib.parse import unquote

AMBIGUOUS = None  # stands among a path's readings, matches no allow and matches every deny
ESCAPED_SLASH = re.compile("%2f", re.I)
EARLY_END = re.compile("%3f|%23", re.I)  # no generated pattern has one
OVERLONG = re.compile(r"[\xc0\xc1]|[\xe0\xf0\xf8\xfc][\x80\x81]")


def decoded(text):
    return unquote(text, "latin-1")


def is_ambiguous(path):
    plain = decoded(path)
    return bool(
        re.search(r"/\.[. ]*(/|;|\Z)|[\\\x00-\x1f\x7f]|%[0-9a-fA-F]{2}", plain) or
        OVERLONG.search(plain) or re.match("/(/+[^/]*)?%2f", path, re.I) or
        re.search(r"%(?![0-9a-fA-F]{2})", path) or (";" in plain and ESCAPED_SLASH.search(path)) or
        (";" in path and "%3b" in path.lower()) or ("%23" in path and "?" in plain))


@functools.lru_cache(4096)
def readings(target):
    """What the manual says that servers may make of a target's path."""
    path, mark, _ = target.partition("?")
    found = {path, EARLY_END.split(path)[0]}
    if any(map(is_ambiguous, found)) or (not mark and path.endswith(("\x85", "\xa0"))):
        return frozenset([AMBIGUOUS])
    found |= {re.sub("^//+[^/]*", "", each) or "/" for each in found}
    found |= {re.sub("(;|%3[Bb])[^/]*", "", each) for each in found}
    found = {slash.join(map(decoded, ESCAPED_SLASH.split(each)))
             for each in found for slash in ("/", "%2F")}
    return frozenset(found | {re.sub("//+", "/", each) for each in found})


@functools.cache
def compiled(patterns, flags=0, escaped_slash="(?:/|%2F)"):
    def literal(text):
        return escaped_slash.join(re.escape(decoded(each)) for each in ESCAPED_SLASH.split(text))

    wildcards = {"/**/": "/(?:.*/)?", "**": ".*", "*": "[^/]*"}
    return re.compile("|".join(
        "".join(wildcards.get(part) or literal(part)
                for part in re.split(r"(/\*\*/|\*\*|\*)", pattern))
        for pattern in patterns), re.S | re.A | flags)


def allow_matches(patterns, paths):
    return not patterns or (AMBIGUOUS not in paths and
                            all(map(compiled(patterns).fullmatch, paths)) and
                            any(map(compiled(patterns, escaped_slash="%2F").fullmatch, paths)))


def deny_matches(patterns, paths):
    return not patterns or AMBIGUOUS in paths or any(
        compiled(patterns, re.I).fullmatch(form)
        for whole in paths for trimmed in [re.sub(r"[. ]+(?=/|\Z)", "", whole)]
        for path in (whole, trimmed, re.sub("//+", "/", trimmed))
        for form in (path, path + "/", path.removesuffix("/")))


def ends_in_digest(target):
    """Only a path with one reading can."""
    path, *others = readings(target)
    return bool(path and not others and not re.search(r"[. ]/", path) and
                re.search(r"/([0-9a-fA-F]/?){64}\Z", path))
