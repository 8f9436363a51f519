// SPDX-License-Identifier: BSD-3-Clause
// The flow table against a plain array, under a seeded run of additions and removals.
#include "support/unit.h"

#include "fastpath/flow.h"

enum {
    CAPACITY = 5000,
    KEYS = 15000,
};

static struct flow_key key_of(unsigned number)
{
    return (struct flow_key){.src_port = (uint16_t)(number / 3),
                             .dest_port = 80,
                             .proto = IPPROTO_UDP,
                             .sandbox = number % 3};
}

static void remove_flow(void *context, struct flow *flow)
{
    flow_remove(context, flow);
}

TEST(it_agrees_with_an_array)
{
    struct flow_table *table = flow_table_new(CAPACITY);
    struct flow *held[KEYS] = {0};
    uint32_t count = 0;
    uint32_t seed = 1;

    for (int step = 0; step < 200000; step++) {
        seed = seed * 1103515245 + 12345;

        unsigned number = (seed >> 8) % KEYS;
        struct flow_key key = key_of(number);
        uint32_t hash = flow_hash(table, &key);
        struct tuple outer = {.src_port = (uint16_t)number, .dest_port = 80, .proto = IPPROTO_UDP};

        assert_ptr_equal(flow_find(table, &key, hash), held[number]);
        assert_ptr_equal(flow_find_outer(table, &outer), held[number]);
        if (held[number]) {
            flow_remove(table, held[number]);
            held[number] = NULL;
            count--;
        } else if ((held[number] = flow_add(table, &key, hash, 0))) {
            assert_true(flow_claim_outer(table, held[number], outer.src_port));
            count++;
        } else {
            assert_int_equal(count, CAPACITY);
        }
        assert_int_equal(flow_table_count(table), count);
    }
    flow_table_expire(table, 1, CAPACITY, remove_flow, table);
    assert_int_equal(flow_table_count(table), count);
    flow_table_expire(table, UINT64_MAX, CAPACITY, remove_flow, table);
    assert_int_equal(flow_table_count(table), 0);
    flow_table_free(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_agrees_with_an_array)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
