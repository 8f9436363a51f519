// SPDX-License-Identifier: BSD-3-Clause
// An attach that waits for room on a worker's link is built only when it is sent.
#include "control/workers/requests.h"
#include "support/judging.h"

static order_builder *waiting;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__typeof__(supervisor_send_when_due) __wrap_supervisor_send_when_due;

void __wrap_supervisor_send_when_due(struct worker_id worker, order_builder *build, void *context,
                                     struct batch *batch)
{
    (void)worker, (void)context, (void)batch;
    waiting = build;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static bool arrives_cut(enum quarantine_state when_queued, enum quarantine_state when_sent)
{
    struct sandbox sandbox = {.id = 1,
                              .state = {LIFE_LIVE, when_queued},
                              .spec = &(struct spec){0},
                              .loaded = &(struct loaded_policy){.policy = the_policy}};

    workers_attach(&sandbox, 1U << ROLE_CLASSIFIER, NULL);
    sandbox.state.quarantine = when_sent;

    struct order order = waiting(&sandbox, worker_for(ROLE_CLASSIFIER, sandbox.id));
    bool is_cut = json_is_true(json_object_get(order.body, "cut"));

    order_clear(&order);
    return is_cut;
}

// The release's own request follows, and would undo a cut that the worker had made in between.
TEST(a_halt_is_brought_forward_and_a_release_is_not)
{
    use_policy("");
    assert_false(arrives_cut(QUARANTINE_FREE, QUARANTINE_FREE));
    assert_true(arrives_cut(QUARANTINE_FREE, QUARANTINE_CUTTING));
    assert_true(arrives_cut(QUARANTINE_QUARANTINED, QUARANTINE_RELEASING));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_halt_is_brought_forward_and_a_release_is_not),
    };

    return cmocka_run_group_tests(tests, NULL, forget_policy);
}
