// SPDX-License-Identifier: BSD-3-Clause
// Packs that no git client would send: cut, damaged, and built to unpack to far more than they are.
#include <stdlib.h>

#include "honeynet/core/archive.h"
#include "honeynet/git/protocol.h"
#include "tests/unit/support/decoy_bench.h"
#include "tests/unit/support/unit.h"

#define NO_OBJECT "0000000000000000000000000000000000000000"
#define BYTES(text) text, sizeof(text) - 1

enum {
    DELTA = 7,
    BASE_SIZE = 65536,
};

static struct decoy_bench bench;
static struct decoy_flow flow;
static struct evbuffer *pack;
static struct object *base;

static int set_up(void **state)
{
    static const uint8_t zeroes[BASE_SIZE];

    (void)state;
    decoy_bench_open(&bench, "aws");
    decoy_flow_begin(&flow, bench.sandbox, &(struct ticket){.name = "a.test"});
    base = object_put(bench.sandbox, OBJECT_BLOB, zeroes, sizeof(zeroes), NULL);
    pack = buffer_create();
    return repository_to_write(&flow, "r") ? 0 : -1;
}

static int tear_down(void **state)
{
    (void)state;
    buffer_destroy(pack);
    decoy_bench_close(&bench);
    return 0;
}

static void begin_pack(uint32_t count)
{
    evbuffer_drain(pack, SIZE_MAX);
    evbuffer_add(pack, BYTES("PACK\0\0\0\2"));
    buffer_be(pack, count, 4);
}

static void add_entry(unsigned type, uint64_t declared, const void *bytes, size_t size)
{
    buffer_be(pack, 0x80 | type << 4 | (declared & 15), 1);
    for (unsigned shift = 4; shift < 46; shift += 7)
        buffer_be(pack, 0x80 | declared >> shift, 1);
    buffer_be(pack, 0, 1);
    if (type == DELTA)
        evbuffer_add(pack, base->id, ID_BYTES);
    archive_deflate(pack, bytes, size, false);
}

// Pushes the first `size` bytes. A push that is not kept must leave nothing behind.
static const char *push(size_t size, const char *id)
{
    struct git_push request = {0};
    char *line = must_format(NO_OBJECT " %s refs/heads/main", id);
    uint8_t *exact = must_alloc(size + 1);
    size_t charged = bench.sandbox->charged;

    evbuffer_copyout(pack, exact, size);
    git_push_take(&request, line);
    const char *cause = git_push_finish(&request, &flow, repository_to_write(&flow, "r"),
                                        cursor_of(exact, size), bench.said);

    if (cause)
        assert_int_equal(bench.sandbox->charged, charged);
    free(request.commands);
    free(exact);
    free(line);
    return cause ? cause : "kept";
}

static const char *push_all(void)
{
    return push(evbuffer_get_length(pack), OBJECT_NAME(base));
}

static void test_sizes_are_held_to_what_is_declared_and_allowed(void **state)
{
    static const struct {
        unsigned type;
        uint64_t declared;
        const char *bytes;
        size_t size;
        const char *result;
    } rows[] = {
        {OBJECT_BLOB, 4, BYTES("text"), "kept"},
        {OBJECT_BLOB, 3, BYTES("text"), "the pack is damaged"},
        {OBJECT_BLOB, 5, BYTES("text"), "the pack is damaged"},
        {OBJECT_BLOB, 1ULL << 40, BYTES("text"), "it is too large"},
        {5, 4, BYTES("text"), "the pack is damaged"},
        {DELTA, 8, BYTES("\x80\x80\4\3\x90\2\1x"), "kept"},
        {DELTA, 8, BYTES("\x80\x80\4\2\x90\2\1x"), "the pack is damaged"},
        {DELTA, 8, BYTES("\x80\x80\4\4\x90\2\1x"), "the pack is damaged"},
        {DELTA, 8, BYTES("\x80\x80\4\2\x93\xff\xff\2"), "the pack is damaged"},
        {DELTA, 9, BYTES("\x80\x80\4\xff\xff\xff\xff\x7f\x80"), "it is too large"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        begin_pack(1);
        add_entry(rows[i].type, rows[i].declared, rows[i].bytes, rows[i].size);
        assert_string_equal(push_all(), rows[i].result);
    }
}

static void test_many_small_deltas_share_one_budget(void **state)
{
    (void)state;
    begin_pack(UINT32_MAX);
    for (size_t i = 0; i <= LIMIT_GIT_PUSH_BYTES / BASE_SIZE; i++)
        add_entry(DELTA, 7, BYTES("\x80\x80\4\x80\x80\4\x80"));
    assert_string_equal(push_all(), "it is too large");
}

static void test_a_cut_pack_or_history_is_not_kept(void **state)
{
    (void)state;
    begin_pack(2);
    add_entry(OBJECT_BLOB, 3, BYTES("one"));
    add_entry(OBJECT_TREE, 9, BYTES("100644 a\0"));
    for (size_t size = 0; size < evbuffer_get_length(pack); size++)
        assert_string_equal(push(size, OBJECT_NAME(base)), "the pack is damaged");

    const struct object *commit =
        object_put(bench.sandbox, OBJECT_COMMIT, BYTES("tree " NO_OBJECT "\nparent 12"), NULL);

    assert_string_equal(push(evbuffer_get_length(pack), OBJECT_NAME(commit)),
                        "its history is not whole");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sizes_are_held_to_what_is_declared_and_allowed),
        cmocka_unit_test(test_many_small_deltas_share_one_budget),
        cmocka_unit_test(test_a_cut_pack_or_history_is_not_kept),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
