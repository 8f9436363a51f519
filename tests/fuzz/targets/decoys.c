// SPDX-License-Identifier: BSD-3-Clause
// The decoys. Each that reads a stream is a target; those for HTTP share one, as they share a port.
#include "honeynet/core/sftp.h"
#include "tests/fuzz/target.h"
#include "tests/unit/support/decoy_bench.h"

static void seed_decoy(const void *decoy, seed_sink *take)
{
    for (size_t i = 0; i < decoy_sample_count; i++) {
        if (decoy_samples[i].decoy == decoy)
            take(decoy_samples[i].bytes, decoy_samples[i].size);
    }
}

static void run_stream(const void *decoy, const uint8_t *bytes, size_t size)
{
    struct decoy_bench bench;

    decoy_for_bytes(bytes, size);
    decoy_bench_open(&bench, "aws");
    decoy_bench_talk(&bench, decoy, bytes, size, size);
    decoy_bench_talk(&bench, decoy, bytes, size, 1 + size % 7);
    decoy_bench_close(&bench);
}

#define STREAM_TARGET(id) \
    FUZZ_TARGET(decoy_##id, .run = run_stream, .seed = seed_decoy, .subject = &id##_decoy)

// libssh reads SSH itself. The shell behind it is Telnet's too.
STREAM_TARGET(sftp);
STREAM_TARGET(telnet);
STREAM_TARGET(smtp);
STREAM_TARGET(ftp);
STREAM_TARGET(redis);
STREAM_TARGET(postgres);
STREAM_TARGET(mysql);
STREAM_TARGET(tcp);

static void run_web(const void *subject, const uint8_t *bytes, size_t size)
{
    static const char *const clouds[] = {"aws", "gcp", "azure"};
    static const char metadata[] = "metadata";
    size_t count = memmem(bytes, size, metadata, sizeof(metadata) - 1) ? COUNT_OF(clouds) : 1;
    struct decoy_bench bench;

    (void)subject;
    for (size_t i = 0; i < count; i++) {
        decoy_bench_open(&bench, clouds[i]);
        // The second call meets whatever the first one stored.
        decoy_bench_call(&bench, bytes, size);
        decoy_bench_call(&bench, bytes, size);
        decoy_bench_close(&bench);
    }
}
FUZZ_TARGET(decoy_web, .run = run_web, .seed = seed_decoy);

static void run_datagram(const void *subject, const uint8_t *bytes, size_t size)
{
    static const uint16_t ports[] = {123, 9};
    struct decoy_bench bench;
    struct visit visit;

    (void)subject;
    decoy_bench_open(&bench, "aws");
    for (size_t i = 0; i < COUNT_OF(ports); i++) {
        struct ticket ticket = {.sandbox = 1,
                                .reason = REASON_NO_RULE,
                                .tuple = {.dest_port = ports[i], .proto = IPPROTO_UDP}};

        visit_begin(&visit, bench.realm, &ticket);
        datagram_answer(&visit, bytes, size, bench.said);
    }
    decoy_bench_close(&bench);
}
FUZZ_TARGET(decoy_udp, .run = run_datagram);
