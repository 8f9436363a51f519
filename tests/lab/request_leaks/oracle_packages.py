# SPDX-License-Identifier: BSD-3-Clause
"""The oracle's reading of docs/packages.md."""

import re
from fnmatch import fnmatchcase
from urllib.parse import parse_qs

from .catalogue import PUBLISHED, STORE, Package, package_at
from .oracle_paths import AMBIGUOUS

PROJECT = r"[A-Za-z\d]([\w.-]*[A-Za-z\d])?"
# The ends of the URLs that pass, below any prefix. Almost any path could be an npm package's.
URLS = {
    "pip": rf".*/(\+?simple/{PROJECT}|pypi/{PROJECT}/\d[^/]*/json|"
           rf"{PROJECT}-v?\d[^/]*\.(?i:(whl|egg|zip|tgz|tar(\.\w+)?)(\.metadata)?))",
    "npm": r".*",
    "cargo": r".*/(config\.json|1/.|2/..|"
             r"(?i:3/(?P<a>.)/(?P=a)..|(?P<b>..)/(?P<c>..)/(?P=b)(?P=c)[\w-]*)|"
             r"[\w-]+/\d+\.[^/]*(/download|/[\da-f]{64})?|[^/]+\.(?i:crate))",
    "go": r".*/(@v/list|@latest|@v/[^/]+\.(info|mod|zip)|latest|(sumdb|lookup|tile)/.*)",
}
NPM_FILE = r".*/(-/.*|[\w.~-]+/(\d+\.[^/]*|latest)|[^/]+\.(?i:tgz))"
NPM_NAME = r"(?:@[\w.~-]+/)?[\w.~-]+"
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


def guess_at(rule, path):
    """Without `index`, the gateway asks for what may be an npm package, and judges the reply."""
    if "npm" not in rule.profile or "index" in rule.packages or any(
            re.fullmatch(NPM_FILE if profile == "npm" else URLS[profile], path, re.S)
            for profile in rule.profile):
        return None
    found = re.search(rf"(?:/({NPM_NAME}))?/({NPM_NAME})$", path)
    # It may also be a tag of the package that its folder names.
    if not found or (found[1] and is_listed(Package("npm", found[1], None),
                                            rule.packages.get("deny", ()), True)):
        return None
    return Package("npm", found[2], None)


def judge_path(rule, path, query):
    objection = judge_as(package_at(path), rule, path, query)
    if objection and (guess := guess_at(rule, path.rstrip("/"))):
        return judge_as(guess, rule, path, query) and objection
    return objection


def judge_as(package, rule, path, query):
    limits = rule.packages
    if package and package.ecosystem in rule.profile:
        if is_listed(package, limits.get("deny", ()), True) or (
                "only" in limits and not is_listed(package, limits["only"], False)):
            return "package"
        if "before" in limits and package.version and (
                PUBLISHED.get(package.version, "never") >= limits["before"]):
            return "release"
        if query and not package.version:
            return "package URL"
    if path not in STORE and not any(re.fullmatch(URLS[profile], path.rstrip("/"), re.I | re.S)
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
