// SPDX-License-Identifier: BSD-3-Clause
// `sallyport verify`: checks a live sandbox, or a receipt and a log that anyone may have edited.
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/command.h"
#include "control/log/receipt.h"
#include "policy/load/compile.h"
#include "report/merge.h"
#include "report/recorded.h"

struct options {
    const char *receipt;
    const char *key;
    const char *warc;
    char **logs;
    size_t log_count;
    json_t *digests; // of the policies expected
    bool json;
};

static void print_line(const char *mark, const char *check, const char *text)
{
    char printable[1024];

    printf("%-4s  %-10s  %s\n", mark, check,
           text_printable(printable, sizeof(printable), text, strlen(text)));
}

static int verify_live(const char *name, const struct options *options)
{
    json_t *request = json_pack("{sO*}", "policy_digest", json_array_get(options->digests, 0));
    json_t *reply;
    json_t *check;
    size_t i;
    int status = client_ask("POST", name, "/verify", request, &reply);

    if (!reply)
        return status;
    json_array_foreach (json_object_get(reply, "checks"), i, check) {
        if (!options->json)
            print_line(flag_of(check, "ok") ? "ok" : "FAIL", text_of(check, "check"),
                       text_of(check, "detail"));
    }
    if (options->json)
        client_print(reply);
    status = flag_of(reply, "ok") ? EXIT_SUCCESS : EXIT_DENIED;
    json_decref(reply);
    return status;
}

static bool check_policies(const json_t *payload, const json_t *digests, struct error *error)
{
    json_t *policy;
    size_t i;

    json_array_foreach (json_object_get(payload, "policies"), i, policy) {
        const char *digest = text_of(policy, "digest") ? text_of(policy, "digest") : "";
        bool expected = json_array_size(digests) == 0;

        for (size_t j = 0; j < json_array_size(digests); j++)
            expected |= strcasecmp(json_string_value(json_array_get(digests, j)), digest) == 0;
        if (!expected)
            return fail(error, "the policy %s was in force, and is not one of those expected",
                        digest);
    }
    return true;
}

struct replay {
    const json_t *payload;
    json_t *named;
    struct hash_chain chain;
    struct error *error;
    bool failed;
};

static bool bears_on(const void *payload, const struct entry *entry)
{
    const char *name = text_of(payload, "sandbox");

    return name && strcmp(entry->sandbox, name) == 0;
}

static bool replay_line(void *context, const struct log_line *line)
{
    struct replay *replay = context;
    struct error cause;

    replay->failed = !receipt_read_line(replay->payload, line->text, line->size, &replay->chain,
                                        replay->named, &cause);
    return !replay->failed ||
           fail(replay->error, "%s:%" PRIu64 ": %s", line->path, line->number, cause.text);
}

static int check_logs(const json_t *payload, const struct options *options, json_t *named,
                      struct error *error)
{
    struct replay replay = {.payload = payload, .named = named, .error = error};
    struct merge merge = {.paths = options->logs,
                          .path_count = options->log_count,
                          .orders = bears_on,
                          .filter_context = payload};

    for (size_t i = 0; i < options->log_count; i++) {
        if (strcmp(options->logs[i], "-") != 0 && access(options->logs[i], R_OK) != 0) {
            fail_errno(error, "cannot open %s", options->logs[i]);
            return EXIT_USAGE;
        }
    }
    if (!merge_read(&merge, replay_line, &replay, error) || replay.failed ||
        !receipt_matches(payload, &replay.chain, error))
        return EXIT_DENIED;
    // Whoever goes on to count the file's lines with another tool must know.
    if (merge.repeats > 0)
        diagnose("exact repeats of lines were counted once: %" PRIu64, merge.repeats);
    return EXIT_SUCCESS;
}

static int check_warc(const char *path, const json_t *named, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0) {
        fail_errno(error, "cannot open %s", path);
        return EXIT_USAGE;
    }
    bool good = recorded_matches(fd, named, error);

    fd_close(&fd);
    return good ? EXIT_SUCCESS : EXIT_DENIED;
}

static size_t count_partial(const json_t *named)
{
    size_t partial = 0;

    for (size_t i = 0; i < json_array_size(named); i++)
        partial += flag_of(json_array_get(named, i), "truncated") ||
                   text_of(json_array_get(named, i), "error");
    return partial;
}

static void print_warc(const char *path, const json_t *named)
{
    size_t partial = count_partial(named);

    if (path)
        puts("The WARC file is the one that the log names.");
    else if (json_array_size(named) > 0)
        puts("The log names WARC records, which were not checked; give their file with --warc.");
    if (path && partial > 0)
        printf("%zu of its events say that their records are cut or were not kept.\n", partial);
}

// A log that matches the receipt is whole, even if the gateway has since removed its own copy.
static bool check_losses(const json_t *payload, bool log_matches, struct error *error)
{
    uint32_t removed = 1U << LOSS_ROTATION | 1U << LOSS_TRUNCATED;
    struct error before = *error;
    struct error causes;
    struct hash_chain hash_chain;

    hash_chain_from_json(&hash_chain, payload);
    return !hash_chain_describe_losses(&hash_chain, log_matches ? ~removed : UINT32_MAX, &causes) ||
           fail(error, "%s; %s the receipt says that records were lost: %s",
                log_matches ? "the log is the one that was signed" : before.text,
                log_matches ? "but" : "and", causes.text);
}

static void print_receipt(const json_t *payload)
{
    static const char *const keys[] = {"sandbox", "version", "labels",   "attached", "detached",
                                       "halted",  "events",  "policies", "totals"};

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        printf("%-9s ", keys[i]);
        json_dumpf(json_object_get(payload, keys[i]), stdout, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
        putchar('\n');
    }
    puts("The signature is good, and the log is the one that was signed.");
}

static int verify_receipt(const struct options *options)
{
    struct error error;
    char *key = file_read_text(options->key, LIMIT_API_BODY_BYTES, &error);
    char *text = key ? file_read_text(options->receipt, LIMIT_API_BODY_BYTES, &error) : NULL;
    json_t *receipt = text ? json_loads(text, JSON_REJECT_DUPLICATES, NULL) : NULL;
    json_t *payload = text ? receipt_open(receipt, key, &error) : NULL;
    json_t *named = json_array();
    int status = text ? EXIT_DENIED : EXIT_USAGE;

    if (payload && check_policies(payload, options->digests, &error))
        status = check_logs(payload, options, named, &error);
    if (payload && status != EXIT_USAGE && !check_losses(payload, status == EXIT_SUCCESS, &error))
        status = EXIT_DENIED;
    if (status == EXIT_SUCCESS && options->warc)
        status = check_warc(options->warc, named, &error);
    if (options->json && status != EXIT_USAGE) {
        json_t *outcome = status == EXIT_SUCCESS
                              ? json_pack("{sb sO s{sb sI sI}}", "ok", true, "receipt", payload,
                                          "warc", "checked", options->warc != NULL, "events",
                                          (json_int_t)json_array_size(named), "partial",
                                          (json_int_t)count_partial(named))
                              : json_pack("{sbsosO*}", "ok", false, "error", json_text(error.text),
                                          "lost", json_object_get(payload, "lost"));

        client_print(outcome);
        json_decref(outcome);
    } else if (status == EXIT_SUCCESS) {
        print_receipt(payload);
        print_warc(options->warc, named);
    } else {
        diagnose("%s", error.text);
    }
    json_decref(named);
    json_decref(payload);
    json_decref(receipt);
    free(text);
    free(key);
    return status;
}

static bool expect_policy(struct options *options, const char *path, struct error *error)
{
    struct policy *policy = policy_from_file(path, error);

    if (!policy)
        return false;
    json_array_append_new(options->digests, json_hex(policy_digest(policy), DIGEST_SIZE));
    policy_release(policy);
    return true;
}

static int verify(int argc, char **argv, struct options *options)
{
    static const struct option known[] = {
        {"policy", required_argument, NULL, 'p'},
        {"digest", required_argument, NULL, 'd'},
        {"receipt", required_argument, NULL, 'r'},
        {"key", required_argument, NULL, 'k'},
        {"json", no_argument, NULL, 'j'},
        {"warc", required_argument, NULL, 'w'},
        {0},
    };
    struct error error;

    for (int option; (option = command_option(argc, argv, "", known)) != -1;) {
        if (option == 'p' && !expect_policy(options, optarg, &error))
            return client_failure(0, &error);
        if (option == 'd')
            json_array_append_new(options->digests, json_text(optarg));
        options->receipt = option == 'r' ? optarg : options->receipt;
        options->key = option == 'k' ? optarg : options->key;
        options->warc = option == 'w' ? optarg : options->warc;
        options->json |= option == 'j';
    }
    options->logs = argv + optind;
    options->log_count = (size_t)(argc - optind);
    if (options->receipt)
        return options->key && options->log_count > 0
                   ? verify_receipt(options)
                   : usage_error("--receipt needs --key and the log");
    if (options->key || options->warc || argc - optind != 1 ||
        json_array_size(options->digests) > 1)
        return usage_error("name one sandbox, with at most one expected policy; or give --receipt");
    return verify_live(argv[optind], options);
}

static int run(int argc, char **argv)
{
    struct options options = {.digests = json_array()};
    int status = verify(argc, argv, &options);

    json_decref(options.digests);
    return status;
}

static const struct command verify_command = {
    .name = "verify",
    .summary = "Check a sandbox's containment before a run, or a receipt after it",
    .usage = "(NAME | --receipt FILE --key FILE LOG...) [--policy FILE | --digest HEX]",
    .help = "With a name, probes the live tables without sending a packet. With a receipt,\n"
            "works offline on the log, whose lines may be in any order. The status is 0\n"
            "only if every check passes, and no record of the sandbox is missing.\n"
            "\n"
            "Options:\n"
            "  --policy FILE   The policy that must be in force. With a receipt it may be\n"
            "                  repeated, and no other may have been\n"
            "  --digest HEX    The same, by its SHA-256\n"
            "  --receipt FILE  From 'detach --receipt' or 'export --receipt'\n"
            "  --key FILE      The gateway's public key: receipt.pub in its state folder.\n"
            "                  The file may hold the keys of several gateways\n"
            "  --warc FILE     With a receipt, check this file from 'export --warc' too\n"
            "  --json          Print the outcome as JSON\n"
            "\n"
            "Examples:\n"
            "  sallyport verify task1 --policy task.conf\n"
            "  sallyport verify --receipt task1.receipt --key receipt.pub task1.jsonl\n",
    .run = run,
    .remote = true,
};
COMMAND(verify_command);
