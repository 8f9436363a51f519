# SPDX-License-Identifier: BSD-3-Clause
"""Dictionaries for the fuzz targets: the short strings that stand in each one's parser."""

import re

from .seeds import ROOT

LONGEST_WORD = 48
HTTP = "gateway/proto/http/*.c"
SHELL = "honeynet/shell/*/*.c"
SQL = "honeynet/sql/*.c"
SHAPES = "gateway/control/schema.c"

SOURCES = {
    **{f"http{version}_{side}": [HTTP] for version in (1, 2) for side in ("requests", "replies")},
    **{f"decoy_{name}": [f"honeynet/decoys/*/{name}.c"] for name in ("ftp", "redis", "smtp")},
    **{f"decoy_{name}": [f"honeynet/decoys/*/{name}.c", SQL] for name in ("mysql", "postgres")},
    **{f"decoy_{name}": [SHELL] for name in ("shell", "telnet")},
    "decoy_sql": [SQL],
    "decoy_sftp": ["honeynet/files/*.c"],
    "decoy_web": [f"honeynet/decoys/{kind}/*.c" for kind in ("cloud", "developer", "web")]
    + ["honeynet/git/protocol.c", "honeynet/decoys/kubernetes/*.c"],
    "api": ["gateway/control/api/routes.c", "gateway/control/sandboxes/spec.c", SHAPES, HTTP],
    "config": ["gateway/control/config*.c", SHAPES],
    "expectation": ["gateway/replay/expect.c"],
    "filters": ["gateway/report/selection.c"],
    "handlers": ["gateway/control/api/routes.c", "gateway/control/sandboxes/spec.c", SHAPES,
                 "gateway/policy/load/load_alarms.c"],
    "docker": ["gateway/control/docker/*.c", SHAPES],
    "remote": ["gateway/remote/*.c", "gateway/control/api/r*.c", HTTP],
    "command_line": ["gateway/cli/**/*.[ch]"],
    "broker": ["tests/fuzz/targets/broker.c", "gateway/runner/broker.c"],
    "spool": ["gateway/base/events/record_json.c", "gateway/control/log/*.c"],
    "labels": ["gateway/classifier/*.c"],
    "host_files": ["gateway/policy/mirrors.c", "gateway/control/resolv_conf.c", "certs/trust.c",
                   "gateway/control/alarms/process.c", "gateway/runner/cgroup_path.c",
                   "gateway/runner/mounts.c", "gateway/runner/trust_stores.c"],
    "log": ["gateway/report/*.c", "gateway/replay/learn/learn.c", "gateway/base/reasons/*.def"],
    "lfs_batch": ["gateway/screener/lfs.c"],
    "model_request": ["gateway/screener/model*.c", "gateway/policy/model_api.c"],
    "model_usage": ["gateway/proto/usage.c"],
    "package_indexes": ["gateway/screener/index*.c"],
    "package_urls": ["gateway/policy/packages/*.c", "gateway/policy/judge_package.c"],
    "parent": [HTTP],
    "paths": ["gateway/proto/path.c", "gateway/policy/url.c"],
    "policy": ["gateway/policy/load/load*.c", "gateway/policy/load/co*.c"],
    "mask": ["gateway/inspector/reply/spelling.c"],
    "range": ["gateway/inspector/reply/range.c", "gateway/proto/http/coding.c"],
    "record": ["gateway/base/events/record_json.c"],
    "replay": [HTTP],
    "seccomp": ["gateway/runner/profile.c"],
    "archive": ["gateway/proto/warc/*.c", "gateway/proto/http/coding.c"],
    "warc": ["gateway/proto/warc/*.c", "gateway/proto/http/coding.c"],
    "vmm": ["gateway/control/alarms/vmm.c"],
}


def words(target: str) -> list[str]:
    """A string such as "LIST NLST" gives each of its words. Messages, with more, give none."""
    found: set[str] = set()
    for path in (path for pattern in SOURCES.get(target, []) for path in ROOT.glob(pattern)):
        code = re.sub(r"^\s*(#include|//).*", "", path.read_text(), flags=re.M)
        for text in re.findall(r"""'(?:\\.|[^'\\])'|"((?:\\.|[^"\\\n])*)\"""", code):
            if text.isupper() or text.count(" ") < 4:
                found.update(text.split())
    return sorted(word for word in found
                  if len(word) <= LONGEST_WORD and word.isascii() and "\\" not in word)
