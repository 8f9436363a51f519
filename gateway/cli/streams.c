// SPDX-License-Identifier: BSD-3-Clause
// `sallyport capture` and `export`: a sandbox's frames or lines, copied from the gateway unread.
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/client.h"
#include "cli/command.h"

// To standard output, or to a file.
static int download(const char *name, const char *rest, const char *file)
{
    char *path = client_sandbox_path(name, rest);
    char block[1 << 16];
    struct error error;
    ssize_t size = -1;
    int status;
    int from = client_open(command_state(), "GET", path, NULL, &status, &error);

    free(path);
    if (from < 0)
        return client_failure(status, &error);
    int to = file ? open(file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : dup(STDOUT_FILENO);

    while (to >= 0 && (size = read(from, block, sizeof(block))) > 0 &&
           fd_write(to, block, (size_t)size))
        continue;
    if (size != 0)
        fail_errno(&error, "cannot copy to %s", file ? file : "standard output");
    fd_close(&to);
    fd_close(&from);
    return size == 0 ? EXIT_SUCCESS : client_failure(0, &error);
}

static int run_capture(int argc, char **argv)
{
    static const struct option known[] = {{"write", required_argument, NULL, 'w'}, {0}};
    const char *file = NULL;

    while (command_option(argc, argv, "w:", known) != -1)
        file = optarg[0] == '-' && optarg[1] == '\0' ? NULL : optarg;
    if (optind != argc - 1)
        return usage_error("name one sandbox");
    if (!file && isatty(STDOUT_FILENO))
        return usage_error("a capture is not for a terminal; pipe it, or give -w FILE");
    return download(argv[optind], "/capture", file);
}

static const struct command capture_command = {
    .name = "capture",
    .summary = "Stream a sandbox's frames as pcap",
    .usage = "NAME [-w FILE]",
    .help = "Runs until it is interrupted or the sandbox is detached.\n"
            "\n"
            "Options:\n"
            "  -w, --write FILE  Write there, not to standard output\n"
            "\n"
            "Examples:\n"
            "  sallyport capture task1 | wireshark -k -i -\n"
            "  sallyport capture task1 -w task1.pcap\n",
    .run = run_capture,
};
COMMAND(capture_command);

static int run_export(int argc, char **argv)
{
    static const struct option known[] = {{"receipt", no_argument, NULL, 'r'}, {0}};
    bool receipt = false;

    while (command_option(argc, argv, "", known) != -1)
        receipt = true;
    if (optind != argc - 1)
        return usage_error("name one sandbox");
    return download(argv[optind], receipt ? "/receipt" : "/log", NULL);
}

static const struct command export_command = {
    .name = "export",
    .summary = "Print one sandbox's lines of the log, or its receipt",
    .usage = "NAME [--receipt]",
    .help = "Of the last sandbox with that name, attached or not, from all rotated files.\n"
            "\n"
            "Options:\n"
            "  --receipt  Print its signed receipt, which it has once it is detached\n"
            "\n"
            "Examples:\n"
            "  sallyport export task1 > task1.jsonl\n"
            "  sallyport export task1 --receipt > task1.receipt\n",
    .run = run_export,
};
COMMAND(export_command);
