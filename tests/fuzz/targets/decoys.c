// SPDX-License-Identifier: BSD-3-Clause
// The decoys. Each that reads a stream is a target; those for HTTP share one, as they share a port.
#include "honeynet/files/sftp.h"
#include "honeynet/sql/sql.h"
#include "tests/fuzz/target.h"
#include "tests/unit/support/decoy_bench.h"

enum {
    INPUTS_A_STATE = 32, // since filling a host's tree takes far longer than an input
};

enum cloud {
    AWS,
    GCP,
    AZURE,
    CLOUDS
};

// Deriving a sandbox's facts and tokens takes far longer than an input. Only its state can change.
static struct decoy_bench *fresh_bench(enum cloud cloud)
{
    static const char *const names[CLOUDS] = {"aws", "gcp", "azure"};
    static struct decoy_bench benches[CLOUDS];
    static unsigned inputs;
    struct decoy_bench *bench = &benches[cloud];

    if (!bench->sandbox)
        decoy_bench_open(bench, names[cloud]);
    store_clear(&bench->sandbox->store);
    if (inputs++ % INPUTS_A_STATE == 0)
        decoy_sandbox_forget(bench->sandbox);
    INVARIANT(bench->sandbox->buffered == 0);
    evbuffer_drain(bench->said, SIZE_MAX);
    evbuffer_drain(bench->log, SIZE_MAX);
    return bench;
}

static struct decoy_flow decoy_flow_to(const struct decoy_bench *bench, uint8_t proto,
                                       uint16_t port)
{
    struct ticket ticket = {
        .sandbox = 1, .reason = REASON_NO_RULE, .tuple = {.dest_port = port, .proto = proto}};
    struct decoy_flow flow;

    decoy_flow_begin(&flow, bench->sandbox, &ticket);
    return flow;
}

static void seed_decoy(const void *decoy, seed_sink *take)
{
    for (size_t i = 0; i < decoy_sample_count; i++) {
        if (decoy_samples[i].decoy == decoy)
            take(decoy_samples[i].bytes, decoy_samples[i].size);
    }
}

static void run_stream(const void *decoy, const uint8_t *bytes, size_t size)
{
    decoy_for_bytes(bytes, size);
    decoy_bench_session(fresh_bench(AWS), decoy, bytes, size, size % 4 ? size : 1 + size % 7);
}

#define STREAM_TARGET(id) \
    FUZZ_TARGET(decoy_##id, .run = run_stream, .seed = seed_decoy, .subject = &id##_decoy)

STREAM_TARGET(sftp);
STREAM_TARGET(telnet);
STREAM_TARGET(smtp);
STREAM_TARGET(ftp);
STREAM_TARGET(redis);
STREAM_TARGET(postgres);
STREAM_TARGET(mysql);
STREAM_TARGET(tcp);

// SQL with no framing, whose lengths most mutations would break.
static void run_sql(const void *subject, const uint8_t *bytes, size_t size)
{
    struct decoy_flow flow = decoy_flow_to(fresh_bench(AWS), IPPROTO_TCP, 5432);
    char *script = fuzz_copy(bytes, size, 1);

    (void)subject;
    for (int is_mysql = 0; is_mysql < 2; is_mysql++) {
        struct sql_result result = {0};
        struct sql_client client;
        const char *left = script;

        sql_client_begin(&client, &flow, is_mysql ? &mysql_dialect : &postgres_dialect);
        for (int statements = 0; *left && statements < 8; statements++)
            left = sql_run(&client, (struct sql_query){.text = left}, &result);
        sql_forget(&client, &result);
        sql_client_end(&client);
        INVARIANT(flow.sandbox->buffered == 0);
    }
    free(script);
}
FUZZ_TARGET(decoy_sql, .run = run_sql);

static void run_web(const void *subject, const uint8_t *bytes, size_t size)
{
    static const char metadata[] = "metadata";
    enum cloud end = memmem(bytes, size, metadata, sizeof(metadata) - 1) ? CLOUDS : GCP;

    (void)subject;
    for (enum cloud cloud = AWS; cloud < end; cloud++) {
        struct decoy_bench *bench = fresh_bench(cloud);
        const uint8_t *at = bytes;

        // A later request meets whatever an earlier one stored.
        for (const uint8_t *next; (next = memmem(at, (size_t)(bytes + size - at), "\f\f", 2));
             at = next + 2)
            decoy_bench_call(bench, at, (size_t)(next - at));
        decoy_bench_call(bench, at, (size_t)(bytes + size - at));
    }
}
FUZZ_TARGET(decoy_web, .run = run_web, .seed = seed_decoy);

static void run_datagram(const void *subject, const uint8_t *bytes, size_t size)
{
    static const uint16_t ports[] = {123, 9};
    struct decoy_bench *bench = fresh_bench(AWS);

    (void)subject;
    for (size_t i = 0; i < COUNT_OF(ports); i++) {
        struct decoy_flow flow = decoy_flow_to(bench, IPPROTO_UDP, ports[i]);

        datagram_answer(&flow, bytes, size, bench->said);
    }
}
FUZZ_TARGET(decoy_udp, .run = run_datagram);
