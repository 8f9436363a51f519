// SPDX-License-Identifier: BSD-3-Clause
// The control process's parts that need no gateway: sliding windows, hash chains and log files.
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/events/record_json.h"
#include "base/os/file.h"
#include "control/alarms/tally.h"
#include "control/capacity.h"
#include "control/control.h"
#include "control/log/event_log.h"
#include "control/log/hash_chain.h"
#include "control/log/log_file.h"
#include "control/sandboxes/sandbox.h"
#include "tests/unit/support/unit.h"
#include "tests/unit/support/witness.h"

static void a_tally_forgets_what_leaves_its_window(void **state)
{
    struct tally tally = {0};

    (void)state;
    assert_false(tally_add(&tally, 1, 100 * SECOND, 10 * SECOND, 3));
    assert_false(tally_add(&tally, 1, 106 * SECOND, 10 * SECOND, 3));
    assert_false(tally_add(&tally, 1, 111 * SECOND, 10 * SECOND, 3));
    assert_true(tally_add(&tally, 1, 116 * SECOND, 10 * SECOND, 3));
    assert_false(tally_add(&tally, 2, 116 * SECOND, 10 * SECOND, 3));
    assert_true(tally_add(&tally, UINT64_MAX, 116 * SECOND, 10 * SECOND, 3));

    assert_false(tally_add(&tally, 1, 0, 0, 2));
    assert_true(tally_add(&tally, 1, 1000000 * SECOND, 0, 2));
}

static void a_tally_stays_small_under_a_flood(void **state)
{
    struct tally tally = {0};

    (void)state;
    for (uint64_t now = 0; now < 100 * SECOND; now += MILLISECOND) {
        assert_false(tally_add(&tally, 1, now, 10 * SECOND, 20000));
        assert_in_range(tally.count, 1, 258);
    }
    assert_in_range(tally.sum, 10000, 10050);
    tally_clear(&tally);
}

static void any_changed_byte_breaks_the_chain(void **state)
{
    static char line[EVENT_LINE_SIZE + HASH_CHAIN_SEAL_SIZE];
    struct hash_chain writer = {0};
    struct hash_chain reader = {0};
    struct record record;
    struct error error;

    (void)state;
    record_begin(&record, EVENT_DNS, SECOND, VERDICT_DECOY, REASON_NO_RULE);
    record.head.count = 7;
    record_text(&record, "sallyport.detail", "\",\"sandbox_id\":9");
    record_number(&record, "sallyport.sandbox_id", 9);
    size_t size = hash_chain_seal(&writer, 4097, line, event_json(&record, NULL, line));

    totals_add(&writer.totals, &record.head);
    assert_int_equal(hash_chain_line_id(line, size), 4097);
    for (size_t i = 0; i < size; i++) {
        line[i] ^= 1;
        assert_false(hash_chain_replay(&reader, line, size, &error));
        line[i] ^= 1;
        assert_false(hash_chain_replay(&reader, line, i, &error));
    }
    assert_true(hash_chain_replay(&reader, line, size, &error));
    assert_memory_equal(&reader, &writer, sizeof(writer));
    assert_false(hash_chain_replay(&reader, line, size, &error));

    json_t *saved = hash_chain_to_json(&writer);

    hash_chain_from_json(&reader, saved);
    json_decref(saved);
    assert_memory_equal(&reader, &writer, sizeof(writer));
}

static void assert_file(const char *path, const char *expected)
{
    struct error error;
    char *text = file_read(path, 100, NULL, &error);

    assert_non_null(text);
    assert_string_equal(text, expected);
    free(text);
}

static void append(struct log_file *file, const char *text)
{
    memcpy(log_file_reserve(file, strlen(text)), text, strlen(text));
    file->pending_size += strlen(text);
}

static void a_log_file_holds_only_whole_lines_and_rotates(void **state)
{
    char folder[] = "/tmp/sallyport-log-XXXXXX";
    struct log_file file = {.name = "log", .fd = -1};
    struct rlimit unlimited;
    struct error error;

    (void)state;
    control.state = mkdtemp(folder);
    control.config = config_load(NULL, &error);
    json_object_set_new(control.config->log, "keep", json_integer(1));
    assert_int_equal(chdir(folder), 0);
    assert_true(file_replace("log", "one\ntor", 7, 0600, &error));
    assert_true(log_file_open(&file, &error));
    append(&file, "two\nthree\n");

    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &unlimited);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){10, unlimited.rlim_max});
    bool flushed = log_file_flush(&file);

    setrlimit(RLIMIT_FSIZE, &unlimited);
    assert_false(flushed);
    assert_file("log", "one\ntwo\n");
    assert_true(log_file_flush(&file));
    log_file_rotate(&file);
    assert_file("log.1", "one\ntwo\nthree\n");
    append(&file, "four\n");
    assert_true(log_file_flush(&file));
    log_file_rotate(&file);
    assert_file("log.1", "four\n");
    assert_file("log", "");

    assert_int_equal(unlink("log") | unlink("log.1") | rmdir(folder), 0);
    fd_close(&file.fd);
    free(file.pending);
    config_free(control.config);
}

static void one_sandbox_too_many_is_refused(void **state)
{
    char folder[] = "/tmp/sallyport-state-XXXXXX";
    struct fault fault = {0};

    (void)state;
    control.state = mkdtemp(folder);
    assert_int_equal(chdir(folder), 0);
    capacity.sandboxes = LIMIT_SANDBOXES;
    for (int i = 0, most = LIMIT_SANDBOXES; i <= most; i++) {
        json_t *spec = json_pack("{so ss}", "name", json_sprintf("box%d", i), "netns", "/a");

        WITNESS_ENFORCED(SANDBOXES, i + 1, !sandbox_new(spec_from_json(spec), 0, &fault));
    }
    assert_int_equal(fault.status, 429);
    for (struct sandbox *sandbox; (sandbox = sandbox_next(NULL));)
        sandbox_free(sandbox);
    assert_int_equal(unlink("serial.json") | rmdir(folder), 0);
}

static void do_nothing(void)
{
}

static void own_lines_are_lost_and_counted_when_too_many_wait_for_the_disk(void **state)
{
    static char controls[LIMIT_EVENT_BYTES];
    char folder[] = "/tmp/sallyport-state-XXXXXX";
    size_t waiting = 0, size = 0, most = LIMIT_UNWRITTEN_BYTES;
    struct record record;
    struct error error;

    (void)state;
    control = (struct control){.base = event_base_new(),
                               .config = config_load(NULL, &error),
                               .state = mkdtemp(folder),
                               .temporary = true};
    assert_int_equal(chdir(folder) | symlink("/dev/full", EVENT_LOG_FILE), 0);
    assert_true(event_log_start(do_nothing, &error));
    event_log_begin(&record, "test");
    record_bytes(&record, "sallyport.detail", memset(controls, 1, sizeof(controls)),
                 sizeof(controls));
    for (; event_log_lines_lost() == 0 && waiting < 2 * most; waiting += size)
        event_log_append_line(NULL, &record, &size);
    assert_false(event_log_writable());
    assert_in_range(waiting, most, most + 2 * size);
    WITNESS_ENFORCED(UNWRITTEN_BYTES, waiting, event_log_lines_lost() == 1);
    event_log_append(NULL, &record);
    assert_int_equal(event_log_lines_lost(), 2);
    assert_int_equal(unlink(EVENT_LOG_FILE) | rmdir(folder), 0);
}

static bool step_aborts(struct sandbox_state from, enum sandbox_event event)
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        signal(SIGABRT, SIG_DFL);
        prctl(PR_SET_DUMPABLE, 0);
        close(STDERR_FILENO);
        state_step(&from, event);
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
}

static void a_step_that_the_table_lacks_aborts(void **state)
{
    (void)state;
    assert_false(
        step_aborts((struct sandbox_state){LIFE_LIVE, QUARANTINE_QUARANTINED}, SANDBOX_RELEASE));
    assert_true(
        step_aborts((struct sandbox_state){LIFE_LIVE, QUARANTINE_CUTTING}, SANDBOX_RELEASE));
    assert_true(step_aborts((struct sandbox_state){LIFE_DETACHING, QUARANTINE_QUARANTINED},
                            SANDBOX_RELEASE));
    assert_true(step_aborts((struct sandbox_state){LIFE_DETACHING, QUARANTINE_CUTTING},
                            SANDBOX_DETACH_DONE));
    assert_true(
        step_aborts((struct sandbox_state){LIFE_DETACHING, QUARANTINE_FREE}, SANDBOX_DETACH));
}

static void a_late_release_does_not_undo_a_halt(void **state)
{
    struct sandbox_state now = {LIFE_LIVE, QUARANTINE_QUARANTINED};

    (void)state;
    state_step(&now, SANDBOX_RELEASE);
    state_step(&now, SANDBOX_HALT);
    state_step(&now, SANDBOX_RELEASE_DONE);
    assert_int_equal(now.quarantine, QUARANTINE_CUTTING);
    state_step(&now, SANDBOX_HALT_DONE);
    assert_int_equal(now.quarantine, QUARANTINE_QUARANTINED);
    assert_int_equal(now.life, LIFE_LIVE);
}

// So the order of the rows means nothing, and a reader can take each by itself.
static void no_two_transitions_overlap(void **state)
{
    (void)state;
    for (const struct transition *a = transitions; a < transitions + transition_count; a++) {
        for (const struct transition *b = transitions; b < a; b++)
            assert_false(a->event == b->event && a->from.life & b->from.life &&
                         a->from.quarantine & b->from.quarantine);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tally_forgets_what_leaves_its_window),
        cmocka_unit_test(a_tally_stays_small_under_a_flood),
        cmocka_unit_test(any_changed_byte_breaks_the_chain),
        cmocka_unit_test(a_log_file_holds_only_whole_lines_and_rotates),
        cmocka_unit_test(a_step_that_the_table_lacks_aborts),
        cmocka_unit_test(a_late_release_does_not_undo_a_halt),
        cmocka_unit_test(no_two_transitions_overlap),
        cmocka_unit_test(one_sandbox_too_many_is_refused),
        cmocka_unit_test(own_lines_are_lost_and_counted_when_too_many_wait_for_the_disk),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
