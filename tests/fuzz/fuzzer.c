// SPDX-License-Identifier: BSD-3-Clause
// libFuzzer's entry points. One program holds every target; libFuzzer ignores flags with two
// dashes.
//
//     fuzzer --list
//     fuzzer --target=NAME [--seed-into=FOLDER] [libFuzzer's flags, folders or files]
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static const struct fuzz_target *chosen;
static const char *seed_folder;

static const char *flag(char **arguments, const char *prefix)
{
    for (; *arguments; arguments++) {
        if (strncmp(*arguments, prefix, strlen(prefix)) == 0)
            return *arguments + strlen(prefix);
    }
    return NULL;
}

static void write_seed(const void *bytes, size_t size)
{
    static unsigned number;
    char *path = must_format("%s/sample-%u", seed_folder, number++);
    struct error error;

    if (!file_replace(path, bytes, size, 0644, &error)) {
        diagnose("%s", error.text);
        exit(2);
    }
    free(path);
}

int LLVMFuzzerInitialize(const int *count, char ***arguments)
{
    const char *name = flag(*arguments, "--target=");

    (void)count;
    if (flag(*arguments, "--list")) {
        REGISTRY_FOREACH (fuzz_targets, chosen)
            puts(chosen->name);
        exit(0);
    }
    chosen = name ? fuzz_target_named(name) : NULL;
    if (!chosen) {
        diagnose("give --target=NAME, with a name from --list");
        exit(2);
    }
    // The unit tests' rigs check with cmocka, which would otherwise exit without a word.
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    if (flag(*arguments, "-dict="))
        mutator_read_words(flag(*arguments, "-dict="));
    seed_folder = flag(*arguments, "--seed-into=");
    if (seed_folder && chosen->seed)
        chosen->seed(chosen->subject, write_seed);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    chosen->run(chosen->subject, bytes, size);
    return 0;
}
