// SPDX-License-Identifier: BSD-3-Clause
// The operator's files, other than policies. Each that is refused must be refused with a message.
#include <grp.h>

#include "base/name.h"
#include "control/config.h"
#include "dialer/hosts.h"
#include "replay/expect.h"
#include "runner/filter.h"
#include "tests/fuzz/target.h"

struct loader {
    bool (*load)(const char *path, struct error *error);
};

static void run_file(const void *subject, const uint8_t *bytes, size_t size)
{
    const struct loader *loader = subject;
    struct fuzz_file file = fuzz_file_of(bytes, size);
    struct error error = {""};

    INVARIANT(loader->load(file.path, &error) || error.text[0]);
    fd_close(&file.fd);
}

#define FILE_TARGET(id) \
    FUZZ_TARGET(id, .run = run_file, .subject = &(const struct loader){load_##id})

// The host's name services would be asked about whatever group an input names.
__typeof__(getgrnam) find_no_group FUZZ_REPLACES(getgrnam);
struct group *find_no_group(const char *name)
{
    (void)name;
    return NULL;
}

static bool load_config(const char *path, struct error *error)
{
    struct config *config = config_load(path, error);
    bool loaded = config != NULL;

    config_free(config);
    return loaded;
}
FILE_TARGET(config);

static bool load_seccomp(const char *path, struct error *error)
{
    scmp_filter_ctx rules = profile_load(path, error);
    bool loaded = rules != NULL;

    seccomp_release(rules);
    return loaded;
}
FILE_TARGET(seccomp);

static bool load_expectation(const char *path, struct error *error)
{
    struct expectation *expectation = expectation_load(path, error);
    struct replay_row row = {.tuple = {.proto = IPPROTO_TCP, .dest_port = 443},
                             .ruling = {.verdict = VERDICT_DECOY, .reason = REASON_NO_RULE},
                             .judged_by_name = true,
                             .name = "a.test"};
    struct fuzz_output output;

    if (!expectation)
        return false;
    expectation_see(expectation, &row);
    expectation_see_totals(expectation, &(struct replay_totals){.alarms[ALARM_METADATA] = 1});
    expectation_report(expectation, fuzz_output_begin(&output));
    expectation_write_junit(expectation, output.out);
    INVARIANT(fuzz_is_plain(fuzz_output_end(&output)));
    free(output.text);
    expectation_free(expectation);
    return true;
}
FILE_TARGET(expectation);

// IDNA has many spellings of one name, such as with wide letters or a soft hyphen.
static bool spells(const char *text, const char *name)
{
    char *copy = must_strdup(text);
    char meant[NAME_SIZE];
    bool found = false;

    for (char *rest = copy; rest && !found;)
        found = name_from_unicode(strsep(&rest, " \t\r\n#"), meant) && strcmp(meant, name) == 0;
    free(copy);
    return found;
}

// A bad line is passed over.
static void run_hosts(const void *subject, const uint8_t *bytes, size_t size)
{
    char *text = fuzz_copy(bytes, size, 1);
    bool named = spells(text, "a.test");
    struct hosts *hosts = hosts_parse(text);
    struct addr_list found;

    (void)subject;
    INVARIANT(!hosts_find(hosts, "a.test", &found) || named);
    hosts_free(hosts);
    free(text);
}
FUZZ_TARGET(hosts, .run = run_hosts);
