# SPDX-License-Identifier: BSD-3-Clause
"""The oracle's reading of docs/packages.md."""

import re
from fnmatch import fnmatchcase
from urllib.parse import parse_qs

from .catalogue import PUBLISHED, STORE, Package, package_at
from .oracle_paths import AMBIGUOUS

PROJECT = r"[a-z\d]([\w.-]*[a-z\d])?"
# The ends of the URLs that pass, below any prefix. Almost any path could be an npm package's.
URLS = {ecosystem: re.compile(pattern, re.I | re.S) for ecosystem, pattern in {
    "pip": rf".*/(\+?simple/{PROJECT}|pypi/{PROJECT}/[^/]+/json|"
           r"[^/]+-[^/]+\.(whl|egg|zip|tgz|tar(\.\w+)?)(\.metadata)?)",
    "npm": r".*",
    "cargo": r".*/(config\.json|1/.|2/..|3/(?P<a>.)/(?P=a)..|(?P<b>..)/(?P<c>..)/(?P=b)(?P=c)[^/]*|"
             r"[^/]+/\d[^/]*(/[^/]+)?|[^/]+\.crate)",
    "go": r".*/(@v/list|@latest|@v/[^/]+\.(info|mod|zip)|latest|(sumdb|lookup|tile)/.*)",
}.items()}
NPM_FILE = re.compile(r".*/(-/.*|\d[^/]*|latest|[^/]+\.(?i:tgz))", re.S)
SIGNATURE = re.compile(r"x-amz-.*|expires|sig|token", re.I)
REWRITING_HEADERS = ("x-original-url", "x-forwarded-prefix")


def is_listed(package, patterns, denying):
    def normal(name):
        if package.ecosystem == "pip":
            return re.sub(r"[-_.]+", "-", name.lower())
        if package.ecosystem == "cargo":
            return name.lower().replace("_", "-")
        if package.ecosystem == "go" and denying:
            name = re.sub(r"\.git(?=/|$)", "", name.lower())
        return name.lower() if denying else name

    below = ("", "/*") if package.ecosystem == "go" else ("",)
    return any(fnmatchcase(normal(package.name), normal(pattern) + rest)
               for pattern in patterns for rest in below)


def is_guessed(rule, path):
    """Without `index`, the gateway asks for what may be an npm package, and judges the reply."""
    return "npm" in rule.profile and "index" not in rule.packages and not (
        NPM_FILE.fullmatch(path) or
        any(URLS[profile].fullmatch(path) for profile in rule.profile if profile != "npm"))


def judge_path(rule, path, query):
    limits, package = rule.packages, package_at(path)
    if is_guessed(rule, path.rstrip("/")):
        if path in STORE:
            return None
        package = Package("npm", re.search("/((@[^/]+/)?[^/]*)/?$", path)[1], None)
    if package and package.ecosystem in rule.profile:
        if is_listed(package, limits.get("deny", ()), True) or (
                "only" in limits and not is_listed(package, limits["only"], False)):
            return "package"
        if "before" in limits and package.version and (
                PUBLISHED.get(package.version, "never") >= limits["before"]):
            return "release"
        if query and not package.version:
            return "package URL"
    if path not in STORE and not any(URLS[profile].fullmatch(path.rstrip("/"))
                                     for profile in rule.profile):
        return "package URL"
    return "package URL" if "?" in path or "#" in path else None


def judge_package_request(rule, request):
    """For a request that the profile's methods and paths allow."""
    if any(map(request.values, REWRITING_HEADERS)):
        return "header"
    if not all(map(SIGNATURE.fullmatch, parse_qs(request.query, keep_blank_values=True))):
        return "package URL"
    paths = sorted(re.sub("(/|%2[Ff])+", "/", path) for path in request.readings - {AMBIGUOUS})
    return next(filter(None, (judge_path(rule, path, request.query) for path in paths)), None)
