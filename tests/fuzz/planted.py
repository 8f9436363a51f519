# SPDX-License-Identifier: BSD-3-Clause
"""Shows that each fuzz target can find a bug: plants one in a scratch copy, and fuzzes that.

Usage, after `make fuzzer`: python3 -m tests.fuzz.planted [--seconds N] [TARGET...]"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.mutations.planting import Bug, scratch_tree

from .run import BUILD, Run, fuzz, read, targets_of
from .seeds import seeds

KEPT_CR = ("gateway/proto/http/syntax.c", r"c < ' ' && c != '\t'", r"c < '\t'")
STALE_SIZE = ("gateway/proto/http/tidy.c", "out->value_size = http_trim_end(value)",
              "out->value_size = (uint32_t)strlen(value), http_trim_end(value)")


def unbounded(decoy: str, field: str, source: str) -> tuple[str, str, str]:
    return (f"honeynet/decoys/{decoy}.c", f"text_copy({field}, sizeof({field}), {source})",
            f"strcpy({field}, {source})")


# For each target: a file, text that stands in it once, and what replaces it.
BUGS = {
    "frames": ("gateway/fastpath/admit.c", "icmp ? 0 : tuple->dest_port",
               "icmp ? 0 : (uint8_t)tuple->dest_port"),
    "coding": ("gateway/proto/http/coding.c", "size_min(most, PIECE_BYTES)", "PIECE_BYTES"),
    "mask": ("gateway/inspector/reply/mask.c", "run + 1 < mask->longest",
             "run < mask->longest / 2"),
    "grpc": ("gateway/inspector/reply/grpc.c", "reader->left << 8", "reader->left << 7"),
    "websocket": ("gateway/inspector/reply/websocket.c", "header.size - header.control_at",
                  "header.size + 200"),
    "range": ("gateway/inspector/reply/range.c", "start >= safe_start &&",
              "start + 1 >= safe_start &&"),
    "warc": ("gateway/proto/warc/warc_read.c", "size_min(block->left, LIMIT_WARC_HEAD_BYTES)",
             "size_min(block->left + 1, LIMIT_WARC_HEAD_BYTES)"),
    "archive": ("gateway/proto/warc/payload.c", "cursor_u8(&block) : end) != '\\n'",
                "cursor_u8(&block) : end) == 'x'"),
    "packet": ("gateway/proto/packet.c", "packet->length < headers", "false"),
    "dns": ("gateway/proto/dns_query.c", " || out->size + 1 + length > sizeof(out->bytes)", ""),
    "dhcp": ("gateway/proto/dhcp.c", "out->server = cursor_be32(&value)",
             "out->server = load_be32(value.at)"),
    "hello": ("gateway/proto/hello.c", "length > records.left", "length > records.left + 1"),
    "http1_requests": KEPT_CR,
    "http1_replies": STALE_SIZE,
    "http2_requests": KEPT_CR,
    "http2_replies": STALE_SIZE,
    "policy": ("gateway/policy/load/conf_scan.c", "size == WORD_SIZE - 1", "size == WORD_SIZE + 1"),
    "paths": ("gateway/proto/path.c", "out->ambiguous = !find_quirks(",
              "out->ambiguous = false & !find_quirks("),
    "package_urls": ("gateway/policy/packages/url.c", "if (!package_text_is_plain(version))",
                     "if (!*version)"),
    "package_indexes": ("gateway/screener/index_pip.c", "evhttp_htmlescape(", "strdup("),
    "model_request": ("gateway/screener/model_walk.c", "hashes[i] == hash", "false"),
    "model_usage": ("gateway/proto/usage.c", "strlen(marker) - 1", "strlen(marker) - 2"),
    "lfs_batch": ("gateway/screener/lfs.c", 'strcmp(operation, "download")',
                  'strncmp(operation, "download", 4)'),
    "capture": ("gateway/replay/capture/pcapng.c", "number >= reader->interface_count",
                "number == reader->interface_count"),
    "replay": ("gateway/replay/reassembly.c", "sizeof(*segment) + held", "sizeof(*segment)"),
    "record": ("gateway/base/events/record.c", " || !key_is_valid(field.key, field.key_size)", ""),
    "decoy_sftp": ("honeynet/files/sftp.c", "size != request->packet.left", "false"),
    "server_tap": ("honeynet/servers/tap_step.c", "upload_free(tap->upload);", ""),
    "decoy_telnet": ("honeynet/decoys/classic/telnet.c",
                     "size + 1 < sizeof(telnet->typed[0])", "true"),
    "decoy_smtp": unbounded("classic/smtp", "smtp->recipient", "rest + 3"),
    "decoy_ftp": unbounded("classic/ftp", "ftp->user", "rest"),
    "decoy_redis": ("honeynet/decoys/database/redis.c", "words.count > found->arguments",
                    "words.count >= found->arguments"),
    "decoy_postgres": unbounded("database/postgres", "sql->user", "value"),
    "decoy_mysql": unbounded("database/mysql", "mysql->sql.user", "cursor_string(packet)"),
    "decoy_sql": ("honeynet/sql/tokens.c", "strlen(text) + 1, 2)", "strlen(text) + 1, 1)"),
    "decoy_tcp": ("honeynet/decoys/unknown/tcp.c", ".input_size = size,",
                  ".input_size = size * 64,"),
    "decoy_udp": ("honeynet/decoys/classic/ntp.c", "!cursor_copy(&request, sent, sizeof(sent))",
                  "!memcpy(sent, bytes + 40, sizeof(sent))"),
    "decoy_web": ("honeynet/decoys/cloud/s3.c", "cursor_take(&body, size)", "body.at"),
    "decoy_shell": ("honeynet/shell/language/parse.c", "parser->at += *scan_rest(parser) != '\\0';",
                    "parser->at += 2;"),
    "ports": ("gateway/fastpath/io/trunk.c", "(load_be16(frame->data + 14) & VLAN_ID_MASK)",
              "frame->data[15]"),
    "vhost_relay": ("gateway/fastpath/io/relay.c", "request <= SET_VRING_ENABLE",
                    "request <= NET_SET_MTU"),
    "resolver": ("gateway/resolver/answer.c", "!ruling_pins(&out->ruling)",
                 "!ruling_pins(&out->ruling) && question->type != DNS_ANY"),
    "dns_stream": ("gateway/resolver/transport.c", "rest.left < LENGTH_SIZE + size",
                   "rest.left < size"),
    "second_hello": ("gateway/inspector/hello_watch.c", "bytes[0] != RECORD_HANDSHAKE",
                     "bytes[0] != RECORD_HANDSHAKE || bytes[1] != 3"),
    "alpn": ("gateway/base/tls.c", "name.left == protocol[0]", "name.left <= protocol[0]"),
    "signer": ("certs/issuer.c", "name_canonical(subject, strlen(subject), canonical) && "
               "strcmp(canonical, subject) == 0", "strlen(subject) < sizeof(canonical)"),
    "honeytoken": ("gateway/proto/honeytoken.c", "stop <= size && ", ""),
    "classifier": ("gateway/classifier/first_message.c", "cursor_child(&at, cursor_be16(&at))",
                   "cursor_of(at.at + 2, at.left < 2 ? 0 : load_be16(at.at))"),
    "shared_memory": ("gateway/base/ipc/ring.c", " || length > size", ""),
    "parent": ("gateway/dialer/parent.c", "status / 100 == 2", "status < 400"),
    "vmm": ("gateway/proto/http/client.c", "have + 1 < size", "have < size"),
    "api": ("gateway/control/schema.c", "strspn(text, ALPHABET_MIXED) > 0 && ", ""),
    "config": ("gateway/base/json.c", "return equals &&", "return pair &&"),
    "seccomp": ("gateway/runner/profile.c", " || index >= MAX_ARGUMENTS", ""),
    "expectation": ("gateway/replay/expect.c", "count <= MOST_WORDS && ", ""),
    "hosts": ("gateway/dialer/hosts.c", "name_from_unicode(word, name)", "strcpy(name, word)"),
    "log": ("gateway/report/page.c", "bytes[i] == '<'", "false"),
    "filters": ("gateway/report/selection.c", " || selection->label_count == SELECTION_LABELS", ""),
    "handlers": ("gateway/control/api/routes.c", '"/connect", NEED_OWNER',
                 '"/connect", NEED_SANDBOX'),
    "docker": ("gateway/control/docker/driver.c",
               "hex_decode(bytes, sizeof(bytes), text_of(body, key))",
               "strlen(text_of(body, key)) == 2 * sizeof(bytes)"),
    "remote": ("gateway/remote/connection.c", "strlen((char *)text) == (size_t)size", "true"),
    "command_line": ("gateway/cli/cni.c", "strchr(chosen, '/')", 'strstr(chosen, "..")'),
    "broker": ("gateway/runner/broker.c", "sun_path[0] != '\\0'", "sun_path[0] > ' '"),
    "spool": ("gateway/control/log/spools.c",
              "!(role_table[worker.role].events & 1U << head->type)", "head->type == EVENT_DNS"),
    "labels": ("gateway/base/ipc/classify.c", "wait->query.serial != answer.serial",
               "(uint32_t)wait->query.serial != (uint32_t)answer.serial"),
    "host_files": ("gateway/runner/mounts.c", "(in[1] - '0') << 6 | ", ""),
}


def is_proof(run: Run, sound_fuzzer: Path) -> bool:
    """The input must break the copy and not the real program. It is kept."""
    if not run.finding:
        return False
    kept = BUILD / "planted" / run.folder.name / "planted"
    kept.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(run.finding, kept)
    return subprocess.run([sound_fuzzer, f"--target={run.folder.name}", kept],
                          capture_output=True).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="at most, for each target")
    parser.add_argument("targets", nargs="*", help="all of them by default")
    options = parser.parse_args()
    targets = options.targets or targets_of(BUILD / "fuzzer")
    for target in targets:
        if target not in BUGS:
            parser.error(f"there is no bug for {target}")
        if misfit := Bug(*BUGS[target]).misfit():
            parser.error(f"{misfit}: give {target} another bug")
    starters = seeds()
    missed = []
    with tempfile.TemporaryDirectory() as scratch, scratch_tree(Path(scratch)) as tree:
        shutil.copytree(BUILD / "obj", tree / "build/fuzz/obj")
        sound_fuzzer = Path(shutil.copy(BUILD / "fuzzer", scratch))
        for target in targets:
            with Bug(*BUGS[target]).planted(tree):
                subprocess.run(["make", "-s", "fuzzer"], cwd=tree, check=True,
                               stdout=subprocess.DEVNULL)
            run = fuzz(tree / "build/fuzz/fuzzer", target, options.seconds,
                       starters.get(target, []))
            found = is_proof(run, sound_fuzzer)
            by_seed = found and "INITED" not in read(run.log)
            print(f"{'FOUND' if found else 'MISSED':6} {run.effort()}{', by a seed' * by_seed}",
                  flush=True)
            missed += [] if found else [target]
    print("Missed:", ", ".join(missed) or "none")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
