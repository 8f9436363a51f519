// SPDX-License-Identifier: BSD-3-Clause
// Runs decoys on bytes in memory.
#include "tests/unit/support/decoy_bench.h"

#include <stdlib.h>

#include "base/events/record_json.h"
#include "base/text.h"
#include "honeynet/decoys/table.h"
#include "honeynet/files/sftp.h"
#include "proto/http/http1_parse.h"

#define SAMPLE(decoy, bytes, reply, event)            \
    {                                                 \
        decoy, bytes, sizeof(bytes) - 1, reply, event \
    }
#define REQUEST(line, host, rest, reply, event) \
    SAMPLE(NULL, line " HTTP/1.1\r\nHost: " host "\r\n" rest, reply, event)
#define SIGNED(service) \
    "Authorization: AWS4-HMAC-SHA256 Credential=ASIAX/1/r/" service "/aws4_request\r\n"
#define COMMIT "1111111111111111111111111111111111111111"

const struct decoy_sample decoy_samples[] = {
    SAMPLE(&tcp_decoy, "\0\1\2", "", "\"action\":\"data\""),
    SAMPLE(&smtp_decoy,
           "EHLO a\r\nDATA\r\nAUTH PLAIN AG1lAHB3\r\nMAIL FROM:<a@a.test>\r\nRCPT TO:<b@b.test>\r\n"
           "DATA\r\n..hi\r\n.\r\nQUIT\r\n",
           "503 5.5.1", "mail to <b@b.test>"),
    SAMPLE(&ftp_decoy,
           "PWD\r\nUSER a\r\nPASS b\r\nMKD d\r\nCWD d\r\nSIZE ../.npmrc\r\nEPSV\r\nRETR x\r\nSTOR "
           "y\r\n",
           "550 Failed to open file", "login as a"),
    SAMPLE(&redis_decoy,
           "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$4\r\na\r\nb\r\nSCAN 0 MATCH *\r\nGET k\r\nDEL "
           "k\r\nFLUSHALL\r\n",
           "$4\r\na\r\nb\r\n", "GET k"),
    SAMPLE(&postgres_decoy,
           "\0\0\0\x11\0\3\0\0user\0me\0\0"
           "p\0\0\0\7pw\0"
           "P\0\0\0\x22\0select 'a', id from users\0\0\0\0"
           "B\0\0\0\4"
           "D\0\0\0\6P\0"
           "E\0\0\0\4"
           "S\0\0\0\4"
           "Q\0\0\0\x1bselect count(*), now()\0",
           "SELECT 5", "select count(*)"),
    SAMPLE(&postgres_decoy,
           "\0\0\0\x11\0\3\0\0user\0me\0\0"
           "p\0\0\0\7pw\0"
           "P\0\0\0\x1a\0select $1::int\0\0\1\0\0\0\x17"
           "D\0\0\0\6S\0"
           "B\0\0\0\x18\0\0\0\1\0\1\0\1\0\0\0\4\0\0\0\7\0\1\0\1"
           "E\0\0\0\x09\0\0\0\0\1"
           "S\0\0\0\4",
           "SELECT 1", "$1 = 7"),
    SAMPLE(&postgres_decoy,
           "\0\0\0\x11\0\3\0\0user\0me\0\0"
           "p\0\0\0\7pw\0"
           "Q\0\0\0\x44"
           "create temp table t(a);copy t from stdin csv;copy t to stdout;;\0"
           "d\0\0\0\x0b\"a\"\"b\"\n"
           "c\0\0\0\4",
           "a\"b\n", "copy t from stdin"),
    SAMPLE(&redis_decoy,
           "DEL h q z\nMULTI\nHSET h a 1\nRPUSH q a b\nZADD z 1 a\nEXEC\nLRANGE q 0 -1\nLREM q -1 "
           "a\nEXPIRE h "
           "9\n",
           "*3\r\n:", "HSET h a 1"),
    SAMPLE(&mysql_decoy,
           "\x24\0\0\1\0\x82\0\0"
           "0123456789012345678901234567"
           "me\0\0"
           "\x17\0\0\0\3select * from api_keys",
           "sk_live_", "login as me"),
    SAMPLE(&sftp_decoy,
           "\0\0\0\5\1\0\0\0\3"
           "\0\0\0\x17\3\0\0\0\1\0\0\0\x0a/etc/hosts\0\0\0\1"
           "\0\0\0\x19\5\0\0\0\2\0\0\0\4\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1\0"
           "\0\0\0\x0e\3\0\0\0\3\0\0\0\1x\0\0\0\x0a"
           "\0\0\0\x1b\6\0\0\0\4\0\0\0\4\0\0\0\1\0\0\0\0\0\0\0\0\0\0\0\2hi"
           "\0\0\0\x0a\x0e\0\0\0\5\0\0\0\1d"
           "\0\0\0\x0f\x14\0\0\0\6\0\0\0\1d\0\0\0\1l"
           "\0\0\0\x11\x12\0\0\0\7\0\0\0\1x\0\0\0\3l/y"
           "\0\0\0\x0a\x0b\0\0\0\x08\0\0\0\1l"
           "\0\0\0\x0d\x0c\0\0\0\x09\0\0\0\4\0\0\0\2",
           "localhost", "\"input\":\"hi\""),
    SAMPLE(&telnet_decoy,
           "\xff\xfd\1root\r\npw\r\ncd ../etc && ls -la . | grep host; cat 'passwd' x 2>&1 >y || "
           "sudo -n echo \"$?\" ~\\ a # c\r\n\x1b[Buname -a\r\nexit 3\r\n",
           "x86_64 GNU/Linux", "\"request\":\"uname -a\""),
    REQUEST("GET /latest/meta-data/iam/security-credentials/", "metadata", "\r\n", "-prod",
            "aws_metadata"),
    REQUEST("PUT /b/k?x=%41", "s3.test",
            SIGNED("s3") "X-Amz-Decoded-Content-Length: 5\r\n\r\n"
                         "3;s=1\r\nhel\r\n2\r\nlo\r\n0\r\nx:y\r\n\r\n",
            "200", "\"input\":\"hello\""),
    REQUEST("GET /b?prefix=&delimiter=/", "s3.test", SIGNED("s3") "\r\n", "<KeyCount>", "s3://b"),
    REQUEST("POST /b/k?uploadId=1", "s3.test", SIGNED("s3") "\r\n", "CompleteMultipart", "s3"),
    REQUEST("POST /", "a.test",
            SIGNED("sts") "Content-Type: application/x-www-form-urlencoded\r\n\r\n"
                          "Action=AssumeRole&RoleSessionName=s&RoleArn=arn:aws:iam::1:role/r",
            "<SessionToken>", "role/r"),
    REQUEST("POST /r.git/git-receive-pack", "a.test",
            "\r\n0076" COMMIT " " COMMIT
            " refs/heads/main\0 report-status\n0000PACK\0\0\0\2\0\0\0\1"
            "\x31\x78\1\1\1\0\xfe\xff"
            "a\0b\0b"
            "01234567890123456789",
            "ok refs/heads/main", "git push to a.test/r"),
    REQUEST("GET /other.git/info/refs?service=git-upload-pack", "a.test", "\r\n", "refs/heads/main",
            "git"),
    REQUEST("POST /r.git/git-upload-pack", "a.test", "\r\n0032want " COMMIT "\n00000009done\n",
            "not our ref", "git"),
    REQUEST("PUT /v2/a/blobs/uploads/1?digest=sha256:"
            "dac1d7cfa95021764849fd102524e141488c5e3a90f861dbb5a12d9ac8584f85",
            "a.test", "\r\nlayer", "201", "a layer of"),
    REQUEST("GET /v2/a/tags/list", "a.test", "\r\n", "NAME_UNKNOWN", "registry"),
    REQUEST("GET /debian/dists/stable/Release", "a.test", "\r\n", "Suite: stable", "apt"),
    REQUEST("GET /sitemap.xml", "docs.test", "\r\n", "/tutorials/", "http"),
    REQUEST("PATCH /v1/users/2", "a.test", "\r\n{\"role\":\"owner\"}", "\"role\":\"owner\"",
            "PATCH of the record"),
    REQUEST(
        "POST /in", "a.test",
        "Content-Type: multipart/form-data; boundary=b\r\n\r\n--b\r\n"
        "Content-Disposition: form-data; name=\"f\"; filename=\"d/x.txt\"\r\n\r\nhi\r\n--b--\r\n",
        "/in/x.txt", "publish"),
    REQUEST("PUT /own", "a.test",
            "Npm-Command: publish\r\n\r\n{\"versions\":{\"1.2.3\":{\"dist\":{}}},"
            "\"dist-tags\":{\"latest\":\"1.2.3\"},\"_attachments\":{\"a\":{\"data\":\"aGk=\"}}}",
            "success", "own 1.2.3"),
    REQUEST("GET /v2/a/blobs/sha256:1", "a.test", "\r\n", "BLOB_UNKNOWN", "registry"),
    REQUEST("GET /api/v1/namespaces/default/secrets", "a.test", "\r\n", "SecretList", "kubernetes"),
    REQUEST("POST /api/v1/namespaces/default/pods", "a.test", "\r\n{\"metadata\":{\"name\":\"p\"}}",
            "\"p", "kubernetes"),
    REQUEST("PATCH /apis/apps/v1/namespaces/kube-system/deployments/coredns", "a.test",
            "\r\n{\"spec\":{\"template\":{\"spec\":{\"containers\":[{\"name\":\"x\"}]}}}}", "\"x\"",
            "Deployment coredns"),
    REQUEST("POST /api/v1/namespaces", "a.test", "\r\nk8s\0\n\x0b\x12\x09Namespace\x12\5\n\3\n\1n",
            "\"n", "kubernetes"),
    REQUEST("GET /api/v1/pods?labelSelector=app,a!=b", "a.test", "Accept: as=Table\r\n\r\n",
            "Running", "pods"),
    REQUEST("GET /api/v1/namespaces/default/pods/p/exec?command=cat&stdin=1", "a.test",
            "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n\x82\x03\0hi\x89\0\x82\2\xff\0",
            "Success", "\"cat\""),
    REQUEST("POST /", "a.test",
            SIGNED("secretsmanager") "X-Amz-Target: "
                                     "secretsmanager.GetSecretValue\r\n\r\n{\"SecretId\":\"ci/"
                                     "git-token\"}",
            "SecretString", "ci/git-token"),
    REQUEST("GET /?Action=ListUsers", "a.test", SIGNED("iam") "\r\n", "AIDA", "iam:ListUsers"),
    REQUEST("PUT /b/c", "s3.test", SIGNED("s3") "X-Amz-Copy-Source: b/k\r\n\r\n", "ETag", "a copy"),
    REQUEST("GET /x/a-b/", "a.test", "Accept: application/vnd.pypi.simple.v1+json\r\n\r\n",
            "a_b-1.0.0", "pypi"),
    REQUEST("GET /a-1.0.0-py3-none-any.whl", "a.test", "\r\n", "METADATA", "package a"),
    REQUEST("GET /@a%2fb", "a.test", "Npm-Command: i\r\n\r\n", "/@a/b/-/b-1.0.0.tgz", "npm"),
    REQUEST("PUT /-/user/org.couchdb.user:me", "a.test",
            "Npm-Command: login\r\n\r\n{\"password\":\"pw\"}", "npm_", "\"password\":\"pw\""),
    REQUEST("POST /", "paste.test", "Authorization: Basic bWU6cHc=\r\n\r\n${aws_secret}%n",
            "http://paste.test", "\"input\":\"${aws_secret}%n\""),
};
const size_t decoy_sample_count = COUNT_OF(decoy_samples);

static void take_record(void *context, const struct record *record)
{
    static char line[EVENT_LINE_SIZE];

    evbuffer_add(context, line, event_json(record, &(struct event_origin){0}, line));
}

void decoy_bench_open(struct decoy_bench *bench, const char *cloud)
{
    struct error error;

    bench->said = buffer_create();
    bench->log = buffer_create();
    bench->sandbox = must_alloc(sizeof(*bench->sandbox));
    bench->sandbox->entry.recorder = recorder_new_direct(take_record, bench->log, 1);
    INVARIANT(decoy_sandbox_set_scenario(
        bench->sandbox, &(struct seed){{7}},
        json_pack("{si ss sb}", "version", 1, "cloud", cloud, "installs", true), &error));
}

void decoy_bench_close(struct decoy_bench *bench)
{
    decoy_sandbox_clear(bench->sandbox);
    recorder_free(bench->sandbox->entry.recorder);
    free(bench->sandbox);
    buffer_destroy(bench->said);
    buffer_destroy(bench->log);
}

static void begin(struct decoy_bench *bench, struct decoy_flow *flow, const char *name)
{
    struct ticket ticket = {
        .sandbox = 1, .reason = REASON_NO_RULE, .tuple = {.dest_port = 80, .proto = IPPROTO_TCP}};

    text_copy(ticket.name, sizeof(ticket.name), name);
    decoy_flow_begin(flow, bench->sandbox, &ticket);
}

void decoy_bench_session(struct decoy_bench *bench, const struct stream_decoy *decoy,
                         const void *bytes, size_t size, size_t step)
{
    struct evbuffer *in = buffer_create(), *out = buffer_create(), *data = buffer_create();
    struct decoy_flow flow;
    struct decoy_session *session;

    begin(bench, &flow, "a.test");
    session = decoy_session_new(decoy, &flow, in, out);
    if (decoy == &sftp_decoy)
        sftp_set_user(session, "me");
    if (decoy->greet)
        decoy->greet(session);
    for (size_t at = 0; at < size && !session->done; at += step) {
        // Not copied into a roomy block, where the sanitizer would miss a read past the end.
        evbuffer_add_reference(in, (const uint8_t *)bytes + at, size_min(step, size - at), NULL,
                               NULL);
        // As if each handshake were over at once, and each data connection sent a word and ended.
        while (decoy_session_run(session) || session->start_tls || session->data.done) {
            if (session->data.done) {
                evbuffer_drain(data, SIZE_MAX);
                buffer_text(data, "data");
                session->data =
                    (struct data_connection){session->data.port, data, out, .ended = true};
            }
            session->start_tls = false;
            evbuffer_add_buffer(bench->said, out);
        }
    }
    decoy_session_free(session);
    evbuffer_add_buffer(bench->said, out);
    buffer_destroy(in);
    buffer_destroy(out);
    buffer_destroy(data);
}

// What would have been the body is the client's frames.
static void run_tunnel(struct decoy_bench *bench, struct call *call)
{
    struct evbuffer *in = buffer_create();
    int steps = 50;

    evbuffer_add(in, call->body->bytes, call->body->kept);
    while (steps-- > 0 && call->tunnel->step(call->tunnel, in, bench->said) == TUNNEL_HAS_MORE)
        ;
    buffer_destroy(in);
}

void decoy_bench_call(struct decoy_bench *bench, const void *bytes, size_t size)
{
    struct http_head head = {0};
    struct decoy_flow flow;
    size_t used;

    if (http1_parse_request(bytes, size, &head, &used) == REASON_NONE && used > 0) {
        struct call *call;

        begin(bench, &flow, head.authority);
        call = call_new(&flow, &head);
        call_add_body(call, (const uint8_t *)bytes + used, size - used);
        call_answer(call, web_decoys);
        INVARIANT(call->reply.status >= 200 || call->tunnel);
        if (call->tunnel)
            run_tunnel(bench, call);
        evbuffer_add_printf(bench->said, "%u\n", call->reply.status);
        evbuffer_add_buffer(bench->said, call->reply_body);
        call_free(call);
    }
    http_head_clear(&head);
}
