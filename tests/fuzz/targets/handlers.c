// SPDX-License-Identifier: BSD-3-Clause
// Calls on the API by several users, through its handlers. A line of the input is a letter for the
// caller, a mark for the workers, a space, and "METHOD TARGET BODY".
//
// After a digit the workers answer only so many rounds of orders, so that the next call meets this
// one half done. After '!' they die first.
#include "base/text.h"
#include "tests/fuzz/targets/control_bench.h"

static const struct caller {
    uint8_t letter;
    uid_t uid;
    const char *name; // of a remote user
    enum access access;
} callers[] = {
    {'r', .uid = 0},
    {'u', .uid = 1000},
    {'v', .uid = 1001},
    {'c', .name = "ci", ACCESS_HARNESS},
    {'l', .name = "lab", ACCESS_HARNESS},
    {'a', .name = "ann", ACCESS_APPROVER},
    {'b', .name = "bob", ACCESS_APPROVER},
    {'d', .name = "auditor", ACCESS_READER},
    {'m', .name = "", ACCESS_METRICS},
    {'s', .name = "stranger", ACCESS_NONE},
};

static struct {
    const struct caller *caller; // of the last call
    bool is_permitted;           // that call, by the manual
    unsigned approvers; // a bit for each caller who has had the right to approve, and asked
    json_t *halted;     // as keys, the names that have been seen in quarantine
} seen;

static bool is_one_of(const char *text, const char *const *words)
{
    while (*words && strcmp(*words, text) != 0)
        words++;
    return *words != NULL;
}

#define IS_ONE_OF(text, ...) is_one_of(text, (const char *const[]){__VA_ARGS__, NULL})

// The tables of docs/api.md and docs/remote.md. `route` is the path after any sandbox's name.
static bool manual_permits(const char *method, const char *route, bool is_owner)
{
    bool reads =
        strcmp(method, "GET") == 0 ? strcmp(route, "/capture") != 0 : strcmp(route, "/verify") == 0;
    bool halts = IS_ONE_OF(route, "/halt", "/v1/halt");
    bool approves = strcmp(route, "/release") == 0;
    bool needs_owner = strcmp(method, "DELETE") == 0 ||
                       IS_ONE_OF(route, "/policy", "/join", "/capture", "/connect");

    if (!seen.caller->name)
        return !needs_owner || is_owner || seen.caller->uid == 0;
    switch (seen.caller->access) {
    case ACCESS_HARNESS:
        return !approves && (is_owner || !(needs_owner || strcmp(route, "/alarms") == 0));
    case ACCESS_APPROVER:
        return reads || halts || approves;
    case ACCESS_READER:
        return reads;
    case ACCESS_METRICS:
        return reads && IS_ONE_OF(route, "/metrics", "/v1/ready");
    default:
        return false;
    }
}

static bool owns(const struct caller *caller, const struct sandbox *sandbox)
{
    if (!sandbox || sandbox->owner.is_remote != (caller->name != NULL))
        return false;
    return caller->name ? strcmp(sandbox->owner.name, caller->name) == 0
                        : sandbox->owner.uid == caller->uid;
}

static void judge_and_route(struct api_call *call)
{
    char *path = must_format("%.*s", (int)strcspn(call->target, "?"), call->target);
    const char *named = text_after(path, "/v1/sandboxes/");
    const char *route = named ? strchrnul(named, '/') : path;
    char *name = must_format("%.*s", named ? (int)(route - named) : 0, named ? named : "");

    seen.is_permitted =
        manual_permits(call->method, route, owns(seen.caller, sandbox_by_name(name)));
    if (seen.is_permitted && strcmp(route, "/release") == 0)
        seen.approvers |= 1U << (seen.caller - callers);
    free(name);
    free(path);
    api_route(call);
}

static void choose_caller(uint8_t letter)
{
    seen.caller = &callers[letter % COUNT_OF(callers)];
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        seen.caller = callers[i].letter == letter ? &callers[i] : seen.caller;
    control_bench.caller = seen.caller->name ? credentials_of_remote(seen.caller->name)
                                             : (struct credentials){.uid = seen.caller->uid};
    control_bench.caller.access = seen.caller->access;
}

static void let_workers_answer(uint8_t mark)
{
    if (mark == '!')
        control_bench_workers_answer(true);
    if (mark < '0' || mark > '9')
        control_bench_settle();
    for (int round = '0'; mark <= '9' && round < mark; round++) {
        control_bench_workers_answer(false);
        control_bench_run();
    }
}

// A name leaves quarantine only when two users have approved, whatever is attached under it.
static void check_quarantines(void)
{
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        if (sandbox_is_cut(sandbox))
            json_object_set_new(seen.halted, sandbox->name, json_true());
        else if (flag_of(seen.halted, sandbox->name))
            INVARIANT(__builtin_popcount(seen.approvers) >= 2);
    }
}

static void run_handlers(const void *subject, const uint8_t *bytes, size_t size)
{
    struct cursor input = cursor_of(bytes, size);
    int connections[BENCH_CALLS];
    bool permitted[BENCH_CALLS];
    size_t count = 0;

    (void)subject;
    control_bench_open(judge_and_route);
    seen.halted = json_object();
    seen.approvers = 0;
    for (; count < BENCH_CALLS && input.left > 0; count++) {
        struct cursor line = fuzz_take_until(&input, '\n');

        choose_caller(cursor_u8(&line));

        uint8_t mark = cursor_u8(&line);

        cursor_skip(&line, 1);
        seen.is_permitted = false;
        control_bench.files_read = 0;
        connections[count] = control_bench_call(BENCH_API_SOCKET, line);
        permitted[count] = seen.is_permitted;
        INVARIANT(control_bench.files_read == 0 || credentials_is_root(&control_bench.caller));
        let_workers_answer(mark);
        check_quarantines();
    }
    control_bench_settle();
    check_quarantines();
    for (size_t i = 0; i < count; i++) {
        json_t *body;

        INVARIANT(control_bench_answer(connections[i], &body) >= 400 || permitted[i]);
        json_decref(body);
    }
    json_decref(seen.halted);
    control_bench_close();
}
FUZZ_TARGET(handlers, .run = run_handlers);
