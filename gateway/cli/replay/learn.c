// SPDX-License-Identifier: BSD-3-Clause
// `sallyport learn`: a policy to review, from captures or event logs.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/events/record_json.h"
#include "cli/command.h"
#include "cli/offline.h"
#include "cli/replay.h"
#include "policy/load/compile.h"
#include "replay/feed.h"
#include "replay/learn/learn.h"
#include "replay/replay.h"
#include "report/entry.h"
#include "report/log_reader.h"

static bool learn_line(struct observations *observations, const char *line, size_t size)
{
    struct parsed event = {0};
    struct entry entry;
    bool is_event = entry_parse(&event, line, size, &entry);
    const struct member *port = is_event ? entry_member(&entry, NULL, "dest_port") : NULL;

    // A log that has been through a spreadsheet may have its ports as text or as fractions.
    is_event &= !port || port->type == MEMBER_INTEGER;
    if (is_event)
        observations_add(observations, &entry);
    parsed_clear(&event);
    return is_event;
}

// Going by way of JSON means that a capture and its log teach the same.
static void learn_record(void *observations, const struct record *record)
{
    char line[EVENT_LINE_SIZE];

    learn_line(observations, line, event_json(record, NULL, line));
}

static void take_frame(void *replay, const struct frame *frame)
{
    replay_feed(replay, frame);
}

static bool learn_capture(const struct replay_setup *setup, const char *path, struct error *error)
{
    struct capture_file *file = capture_file_open(path, error);

    if (!file)
        return false;

    struct replay *replay = replay_new(setup);
    enum capture_result ending = feed_capture(file, take_frame, replay, error);

    replay_finish(replay);
    replay_free(replay);
    capture_file_close(file);
    if (ending == CAPTURE_CUT)
        diagnose("%s", error->text);
    return ending != CAPTURE_DAMAGED;
}

static bool learn_log(struct observations *observations, const char *path, struct error *error)
{
    struct log_reader *reader = log_reader_open(path, false, error);
    enum log_result result = LOG_FAILED;
    size_t size, events = 0, others = 0;
    const char *line;

    while (reader && (result = log_reader_next(reader, &line, &size, error)) == LOG_LINE) {
        if (learn_line(observations, line, size))
            events++;
        else
            others += size > 1;
    }
    log_reader_free(reader);
    if (result == LOG_FAILED)
        return false;
    if (others > 0 && events == 0)
        return fail(error, "%s is neither a capture nor a log of Sallyport's events", path);
    if (others > 0)
        diagnose("%s: skipped %zu lines that are not events", path, others);
    return true;
}

// The first two bytes of a file or pipe, which stay unread. Those that it lacks are left alone.
static bool peek(int fd, uint8_t head[2])
{
    int copy[2];

    if (pread(fd, head, 2, 0) > 0)
        return true;
    if (pipe2(copy, O_CLOEXEC) != 0)
        return false;

    bool got = tee(fd, copy[1], 2, 0) > 0 && read(copy[0], head, 2) > 0;

    close(copy[0]);
    close(copy[1]);
    return got;
}

// A state folder, or what starts as neither pcap, pcapng nor gzip does. `fd` has it open.
static bool is_log(int fd)
{
    static const uint8_t captures[] = {0xa1, 0xd4, 0x4d, 0x34, 0x1f};
    uint8_t head[2] = {0, '\r'};
    struct stat status;

    if (fstat(fd, &status) == 0 && S_ISDIR(status.st_mode))
        return true;
    return peek(fd, head) && !memchr(captures, head[0], sizeof(captures)) &&
           memcmp(head, "\n\r", 2) != 0;
}

static bool learn_file(const struct replay_setup *setup, const char *path, struct error *error)
{
    int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return fail_errno(error, "cannot open %s", path);

    struct stat status;
    bool is_pipe = fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode);

    // Opening a FIFO again would wait for another writer.
    if (is_pipe && dup2(fd, STDIN_FILENO) == STDIN_FILENO)
        path = "-";

    bool ok =
        is_log(fd) ? learn_log(setup->context, path, error) : learn_capture(setup, path, error);

    close(fd);
    return ok;
}

static bool learn(struct replay_setup *setup, char **paths, struct error *error)
{
    struct policy *policy =
        policy_compile(learning_policy, strlen(learning_policy), "learn", error);
    struct observations *observations = observations_new(setup->site);
    bool ok = policy != NULL;

    setup->policy = policy;
    setup->context = observations;
    setup->event = learn_record;
    for (; ok && *paths; paths++)
        ok = learn_file(setup, *paths, error);
    ok = ok && observations_write(observations, stdout, error);
    observations_free(observations);
    policy_release(policy);
    return ok;
}

static int run_learn(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'}, {"sandbox", required_argument, NULL, 's'}, {0}};
    struct sandbox_prefixes sandboxes = {0};
    const char *config = NULL;
    struct error error;

    for (int option; (option = command_option(argc, argv, "", options)) != -1;) {
        if (option == 's' && !offline_add_sandbox(&sandboxes, optarg, &error))
            return usage_error("%s", error.text);
        if (option == 'c')
            config = optarg;
    }
    if (optind == argc)
        return usage_error("name captures, event logs or a state folder");

    struct site *site = offline_site(config, &error);
    struct replay_setup setup = {
        .site = site, .sandboxes = sandboxes.items, .sandbox_count = sandboxes.count};
    bool ok = site && learn(&setup, argv + optind, &error);

    site_free(site);
    if (ok)
        return offline_finish(EXIT_SUCCESS);
    diagnose("%s", error.text);
    return EXIT_USAGE;
}

static const struct command learn_command = {
    .name = "learn",
    .summary = LEARN_SUMMARY,
    .usage = "[OPTION...] FILE...",
    .help = "Each FILE is a capture, an event log or a state folder; - is standard input.\n"
            "The policy goes to standard output. Nothing is looked up.\n"
            "\n"
            "Options:\n"
            "  --config FILE   The gateway's configuration, for its floor and pools\n"
            "  --sandbox CIDR  In captures, the sandbox's addresses; repeats\n"
            "\n"
            "Examples:\n"
            "  sallyport learn install.pcap > policy.conf\n"
            "  sallyport events --json | sallyport learn -\n",
    .run = run_learn,
};
COMMAND(learn_command);
