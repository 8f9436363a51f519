// SPDX-License-Identifier: BSD-3-Clause
// The decoy shell, as SSH drives it. libssh reads SSH itself.
#include <stdlib.h>

#include "tests/fuzz/target.h"
#include "tests/unit/support/shell_bench.h"

enum {
    INPUTS_A_TREE = 32, // since filling one takes far longer than an input
    STEPS = 15, // after which the client leaves, so that a loop does not take its whole budget
};

static void seed(const void *subject, seed_sink *take)
{
    const char *at = shell_cases;

    (void)subject;
    for (char *command; (command = shell_case_next(&at)); free(command))
        take(command + (*command == '~'), strlen(command + (*command == '~')));
}

// The text up to a NUL is a command, and the rest its input. With none, it is a terminal's keys.
static void run(const void *subject, const uint8_t *bytes, size_t size)
{
    static struct decoy_bench bench;
    static unsigned inputs;
    char *command = fuzz_copy(bytes, size, 2), *input = command + strlen(command) + 1;
    const char *first = shell_cases;
    char *setup = shell_case_next(&first);

    (void)subject;
    if (!bench.sandbox)
        decoy_bench_open(&bench, "aws");
    if (inputs++ % INPUTS_A_TREE == 0) {
        decoy_sandbox_forget(bench.sandbox);
        shell_bench_run(&bench, (struct shell_run){.command = setup}, NULL);
    }
    evbuffer_drain(bench.log, SIZE_MAX);
    shell_bench_run(&bench,
                    (struct shell_run){.command = *command ? command : NULL,
                                       .input = input,
                                       .input_size = size - size_min(size, strlen(command) + 1),
                                       .terminal = !*command,
                                       .steps = STEPS},
                    NULL);
    INVARIANT(bench.sandbox->buffered == 0);
    free(setup);
    free(command);
}
FUZZ_TARGET(decoy_shell, .run = run, .seed = seed);
