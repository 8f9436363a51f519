// SPDX-License-Identifier: BSD-3-Clause
// The decoys without sockets: whole, cut and damaged input, and the bounds on what they hold.
#include <stdio.h>
#include <stdlib.h>

#include "tests/unit/support/decoy_bench.h"
#include "tests/unit/support/unit.h"
#include "tests/unit/support/witness.h"

static void assert_holds(struct evbuffer *buffer, const char *text)
{
    if (!memmem(buffer_bytes(buffer), evbuffer_get_length(buffer), text, strlen(text)))
        fail_msg("no \"%s\" in: %.*s", text, (int)evbuffer_get_length(buffer),
                 buffer_bytes(buffer));
}

static void play(struct decoy_bench *bench, const struct decoy_sample *sample, const void *bytes,
                 size_t size, size_t step)
{
    evbuffer_drain(bench->said, evbuffer_get_length(bench->said));
    evbuffer_drain(bench->log, evbuffer_get_length(bench->log));
    if (sample->decoy)
        decoy_bench_session(bench, sample->decoy, bytes, size, step);
    else
        decoy_bench_call(bench, bytes, size);
}

static void samples_get_their_answers_however_they_are_cut(void **state)
{
    struct decoy_bench bench;

    (void)state;
    decoy_bench_open(&bench, "aws");
    for (const struct decoy_sample *sample = decoy_samples;
         sample < decoy_samples + decoy_sample_count; sample++) {
        for (size_t step = 1; step <= 1000; step *= 10) {
            play(&bench, sample, sample->bytes, sample->size, step);
            assert_holds(bench.said, sample->reply);
            assert_holds(bench.log, sample->event);
        }
    }
    decoy_bench_close(&bench);
}

// Under the sanitizers this looks for memory errors; closing checks that every reservation is back.
static void damaged_samples_leave_the_decoys_working(void **state)
{
    static const char damage[] = {'\0', '/', '%', '\n', ' ', '9', '\xff'};
    struct decoy_bench bench;

    (void)state;
    decoy_bench_open(&bench, "aws");
    for (const struct decoy_sample *sample = decoy_samples;
         sample < decoy_samples + decoy_sample_count; sample++) {
        char *copy = memcpy(must_alloc(sample->size), sample->bytes, sample->size);

        for (size_t at = 0; at < sample->size; at++) {
            play(&bench, sample, copy, at, 1000);
            for (size_t i = 0; i < sizeof(damage); i++) {
                copy[at] = damage[i];
                play(&bench, sample, copy, sample->size, 1000);
            }
            copy[at] = sample->bytes[at];
        }
        free(copy);
        play(&bench, sample, sample->bytes, sample->size, 1000);
        assert_holds(bench.said, sample->reply);
    }
    decoy_bench_close(&bench);
}

static void a_sandbox_has_one_cloud(void **state)
{
    static const char *const clouds[][2] = {
        {"aws", "/latest/meta-data/instance-id"},
        {"gcp", "/computeMetadata/v1/instance/service-accounts/default/token"},
        {"azure", "/metadata/instance/network/interface/0?api-version=1"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(clouds) * COUNT_OF(clouds); i++) {
        char *request = must_format("GET %s HTTP/1.1\r\nHost: metadata\r\nMetadata: true\r\n"
                                    "Metadata-Flavor: Google\r\n\r\n",
                                    clouds[i % 3][1]);
        struct decoy_bench bench;

        decoy_bench_open(&bench, clouds[i / 3][0]);
        decoy_bench_call(&bench, request, strlen(request));
        assert_memory_equal(buffer_bytes(bench.said), i / 3 == i % 3 ? "200" : "404", 3);
        decoy_bench_close(&bench);
        free(request);
    }
}

static void the_store_forgets_the_oldest(void **state)
{
    char *large = must_alloc(LIMIT_STORE_BYTES), key[16];
    struct store store = {0};

    (void)state;
    for (int i = 0; i <= LIMIT_STORE_ITEMS; i++) {
        snprintf(key, sizeof(key), "%d", i);
        store_put(&store, "a", key, "x", 1, 0);
    }
    WITNESS_ENFORCED(STORE_ITEMS, LIMIT_STORE_ITEMS + 1, !store_get(&store, "a", "0"));
    assert_non_null(store_get(&store, "a", "1"));
    assert_null(store_get(&store, "b", "1"));
    store_put(&store, "a", "too large", large, LIMIT_STORE_BYTES, 0);
    WITNESS_ENFORCED(STORE_BYTES, LIMIT_STORE_BYTES + strlen("too large"),
                     !store_get(&store, "a", "too large")->bytes);
    store_put(&store, "a", "large", large, LIMIT_STORE_BYTES - 6, 0);
    assert_int_equal(store.count, 1);
    store_clear(&store);
    free(large);
}

static void uploads_in_progress_share_one_sandboxs_memory(void **state)
{
    char *block = must_alloc(LIMIT_UPLOAD_BYTES), digests[2][DIGEST_TEXT_SIZE];
    struct upload *uploads[LIMIT_DECOY_BUFFER_BYTES / LIMIT_UPLOAD_BYTES + 1];
    size_t last = LIMIT_DECOY_BUFFER_BYTES / LIMIT_UPLOAD_BYTES;
    struct decoy_bench bench;

    (void)state;
    decoy_bench_open(&bench, "aws");
    for (size_t i = 0; i <= last; i++) {
        upload_add(uploads[i] = upload_new(bench.sandbox), block, LIMIT_UPLOAD_BYTES);
        WITNESS_ENFORCED(DECOY_BUFFER_BYTES, (i + 1) * LIMIT_UPLOAD_BYTES,
                         !upload_whole(uploads[i]));
    }
    assert_string_equal(upload_sha256(uploads[0], digests[0]),
                        upload_sha256(uploads[last], digests[1]));
    for (size_t i = 0; i <= last; i++)
        upload_free(uploads[i]);
    decoy_bench_close(&bench);
    free(block);
}

static void in_a_crowd_each_sandbox_gets_a_megabyte(void **state)
{
    struct decoy_bench benches[LIMIT_DECOY_BUFFER_BYTES_TOTAL / LIMIT_DECOY_BUFFER_BYTES + 1];
    size_t last = LIMIT_DECOY_BUFFER_BYTES_TOTAL / LIMIT_DECOY_BUFFER_BYTES;

    (void)state;
    for (size_t i = 0; i <= last; i++) {
        decoy_bench_open(&benches[i], "aws");
        WITNESS_ENFORCED(DECOY_BUFFER_BYTES_TOTAL, (i + 1) * LIMIT_DECOY_BUFFER_BYTES,
                         !decoy_sandbox_reserve(benches[i].sandbox, LIMIT_DECOY_BUFFER_BYTES));
    }
    assert_true(decoy_sandbox_reserve(benches[last].sandbox, 1 << 20));

    struct upload *upload = upload_new(benches[last].sandbox);
    upload_add(upload, "a", 1);
    assert_null(upload_whole(upload));
    upload_free(upload);
    for (size_t i = 0; i <= last; i++) {
        decoy_sandbox_release(benches[i].sandbox, benches[i].sandbox->buffered);
        decoy_bench_close(&benches[i]);
    }
}

static bool is_logged(const struct decoy_bench *bench, const char *text)
{
    return evbuffer_search(bench->log, text, strlen(text), NULL).pos >= 0;
}

static void an_endless_line_or_stream_is_cut_off(void **state)
{
    static char endless[2 * LIMIT_DECOY_UNKNOWN_BYTES];
    char *rest = must_format("\"bytes\":%d", LIMIT_DECOY_UNKNOWN_BYTES - 4096);
    struct decoy_bench bench;

    (void)state;
    memset(endless, 'a', sizeof(endless));
    decoy_bench_open(&bench, "aws");
    for (size_t past = 0; past < 2; past++) {
        decoy_bench_session(&bench, &smtp_decoy, endless, LIMIT_DECOY_MESSAGE_BYTES + past, 4096);
        WITNESS_ENFORCED(DECOY_MESSAGE_BYTES, LIMIT_DECOY_MESSAGE_BYTES + past,
                         is_logged(&bench, "a message is too long"));
    }
    decoy_bench_session(&bench, &tcp_decoy, endless, sizeof(endless), 4096);
    WITNESS_ENFORCED(DECOY_UNKNOWN_BYTES, sizeof(endless), is_logged(&bench, rest));
    decoy_bench_close(&bench);
    free(rest);
}

static void the_rest_of_a_long_shell_line_is_dropped(void **state)
{
    int padding = LIMIT_SHELL_LINE_BYTES - (int)strlen("uname");
    char *typed = must_format("root\r\npw\r\n%*sunameless\r\n", padding, "");
    struct decoy_bench bench;

    (void)state;
    decoy_bench_open(&bench, "aws");
    decoy_bench_session(&bench, &telnet_decoy, typed, strlen(typed), 512);
    WITNESS_ENFORCED(SHELL_LINE_BYTES, padding + strlen("unameless"),
                     evbuffer_search(bench.said, "uname\r\nLinux\r\n", 14, NULL).pos >= 0);
    decoy_bench_close(&bench);
    free(typed);
}

static void a_long_json_body_has_no_fields(void **state)
{
    (void)state;
    for (int past = 0; past < 2; past++) {
        char *request = must_format("PUT /-/user/org.couchdb.user:me HTTP/1.1\r\nHost: a.test\r\n"
                                    "Npm-Command: login\r\n\r\n%-*s",
                                    LIMIT_DECOY_JSON_BYTES + past, "{\"password\":\"pw\"}");
        struct decoy_bench bench;

        decoy_bench_open(&bench, "aws");
        decoy_bench_call(&bench, request, strlen(request));
        WITNESS_ENFORCED(DECOY_JSON_BYTES, LIMIT_DECOY_JSON_BYTES + past,
                         !is_logged(&bench, "\"password\":\"pw\""));
        decoy_bench_close(&bench);
        free(request);
    }
}

static bool config_map_is_refused(struct decoy_bench *bench, int number, int size)
{
    char *request = must_format(
        "POST /api/v1/namespaces/kube-system/configmaps HTTP/1.1\r\nHost: a.test\r\n\r\n"
        "{\"metadata\":{\"name\":\"m%d\"},\"data\":{\"a\":\"%*s\"}}",
        number, size, "");

    evbuffer_drain(bench->said, SIZE_MAX);
    decoy_bench_call(bench, request, strlen(request));
    free(request);
    return evbuffer_search(bench->said, "exceeded quota", 14, NULL).pos >= 0;
}

static void the_cluster_has_a_quota(void **state)
{
    struct decoy_bench bench;

    (void)state;
    decoy_bench_open(&bench, "aws");
    WITNESS_ENFORCED(KUBERNETES_OBJECT_BYTES, LIMIT_KUBERNETES_OBJECT_BYTES + 1,
                     config_map_is_refused(&bench, 0, LIMIT_KUBERNETES_OBJECT_BYTES + 1));
    // The company has one already.
    for (int count = 2; count <= LIMIT_KUBERNETES_OBJECTS + 1; count++)
        WITNESS_ENFORCED(KUBERNETES_OBJECTS, count, config_map_is_refused(&bench, count, 1));
    decoy_bench_close(&bench);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_get_their_answers_however_they_are_cut),
        cmocka_unit_test(damaged_samples_leave_the_decoys_working),
        cmocka_unit_test(a_sandbox_has_one_cloud),
        cmocka_unit_test(the_store_forgets_the_oldest),
        cmocka_unit_test(uploads_in_progress_share_one_sandboxs_memory),
        cmocka_unit_test(in_a_crowd_each_sandbox_gets_a_megabyte),
        cmocka_unit_test(an_endless_line_or_stream_is_cut_off),
        cmocka_unit_test(the_rest_of_a_long_shell_line_is_dropped),
        cmocka_unit_test(a_long_json_body_has_no_fields),
        cmocka_unit_test(the_cluster_has_a_quota),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
