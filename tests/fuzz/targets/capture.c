// SPDX-License-Identifier: BSD-3-Clause
// A capture file. `capture` only reads its frames; `replay`, which is far slower to set up, goes on
// through reassembly, the parsers and the judge.
#include <stdio.h>

#include "base/file.h"
#include "replay/link.h"
#include "replay/replay.h"
#include "tests/fuzz/target.h"

static void check_row(void *context, const struct replay_row *row)
{
    char target[ROW_TARGET_SIZE];

    (void)context;
    for (const char *at = row_target(row, target); *at; at++)
        INVARIANT(*at >= ' ' && *at <= '~');
}

static void replay_all(struct capture_file *file)
{
    static const char text[] = "allow = ({ hosts = [\"*.test\"]; methods = [\"GET\"]; });";
    struct error error;
    struct policy *policy = policy_compile(text, sizeof(text) - 1, "fuzz", &error);
    struct site *site = site_from_json(NULL, NULL);
    struct replay *replay =
        replay_new(&(struct replay_setup){.policy = policy, .site = site, .row = check_row});
    struct frame frame;

    while (capture_file_next(file, &frame, &error) == CAPTURE_FRAME) {
        uint8_t *exact = fuzz_copy(frame.bytes, frame.held, 0);

        frame.bytes = exact;
        replay_feed(replay, &frame);
        free(exact);
    }
    replay_finish(replay);
    replay_free(replay);
    site_free(site);
    policy_release(policy);
}

static void unwrap_all(struct capture_file *file)
{
    struct error error;
    struct frame frame;
    struct link_payload payload;

    while (capture_file_next(file, &frame, &error) == CAPTURE_FRAME) {
        uint8_t *exact = fuzz_copy(frame.bytes, frame.held, 0);

        frame.bytes = exact;
        if (link_unwrap(&frame, &payload) == LINK_IP)
            INVARIANT(payload.ip >= exact && payload.ip + payload.held <= exact + frame.held);
        free(exact);
    }
}

static void run_capture(const void *replays, const uint8_t *bytes, size_t size)
{
    struct error error;
    int fd = memfd_of(bytes, size, &error);
    char path[32];

    INVARIANT(fd >= 0);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

    struct capture_file *file = capture_file_open(path, &error);
    if (file) {
        (replays ? replay_all : unwrap_all)(file);
        capture_file_close(file);
    }
    fd_close(&fd);
}
FUZZ_TARGET(capture, .run = run_capture);
FUZZ_TARGET(replay, .run = run_capture, .subject = &(const bool){true});
