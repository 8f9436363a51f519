// SPDX-License-Identifier: BSD-3-Clause
// The loop over a capture's frames, and its progress bar.
#include "replay/feed.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    FRAMES_PER_LOOK = 4096, // at the clock
    BAR_WIDTH = 30,
    REDRAW_MILLISECONDS = 200,
};

static bool showing;

static void draw(double done, uint64_t frames)
{
    static const char filled[BAR_WIDTH + 1] = "##############################";

    fflush(stdout);
    fputc('\r', stderr);
    if (done >= 0)
        fprintf(stderr, "[%-*.*s] %3.0f%%  ", BAR_WIDTH, (int)(done * BAR_WIDTH), filled,
                done * 100);
    fprintf(stderr, "%" PRIu64 " packets\033[K", frames);
    showing = true;
}

void feed_hide_progress(void)
{
    if (showing)
        fputs("\r\033[K", stderr);
    showing = false;
}

enum capture_result feed_capture(struct capture_file *file, feed_fn *take, void *context,
                                 struct error *error)
{
    uint64_t frames = 0, drawn = clock_steady();
    enum capture_result result;
    bool show_progress = isatty(STDERR_FILENO);
    struct frame frame;

    while ((result = capture_file_next(file, &frame, error)) == CAPTURE_FRAME) {
        take(context, &frame);
        if (++frames % FRAMES_PER_LOOK == 0 && show_progress &&
            clock_steady() - drawn > REDRAW_MILLISECONDS * MILLISECOND) {
            draw(capture_file_progress(file), frames);
            drawn = clock_steady();
        }
    }
    feed_hide_progress();
    return result;
}
