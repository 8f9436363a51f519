// SPDX-License-Identifier: BSD-3-Clause
// Runs the programs that alarms name, as the policy's sender, with the alert on standard input.
#include "control/notify.h"

#include <stdlib.h>

#include "base/file.h"
#include "control/child.h"
#include "control/journal.h"
#include "control/webhook.h"

struct execution {
    uint64_t sandbox;
    char *program;
};

static size_t running;

static void log_execution(struct execution *execution, bool ok, const char *detail)
{
    struct sandbox *sandbox = sandbox_by_id(execution->sandbox);
    struct record record;

    journal_begin(&record, "exec");
    record_flag(&record, "control.ok", ok);
    record_text(&record, "control.program", execution->program);
    record_text(&record, "sallyport.detail", detail);
    journal_append(sandbox, &record);
    free(execution->program);
    free(execution);
}

static void on_exit_of(void *execution, int status)
{
    char outcome[48];

    running--;
    log_execution(execution, status == 0, child_outcome(status, outcome));
}

static void execute(const struct sandbox *sandbox, const struct caller *user,
                    const char *const *arguments, const char *line, size_t size)
{
    struct execution *execution = must_alloc(sizeof(*execution));
    struct error error = {"too many programs are running already"};
    int input = running < LIMIT_ALARM_PROGRAMS ? memfd_of(line, size, &error) : -1;
    struct child *child =
        input < 0 ? NULL : child_of_user(arguments, user, input, on_exit_of, execution, &error);

    *execution = (struct execution){sandbox->id, must_strdup(arguments[0])};
    fd_close(&input);
    if (!child) {
        log_execution(execution, false, error.text);
        return;
    }
    running++;
    child_limit(child, LIMIT_ALARM_PROGRAM_SECONDS);
}

void notify(const struct sandbox *sandbox, const struct charter *charter, uint32_t rules,
            const char *line, size_t size)
{
    size_t count;
    const struct alarm_rule *all = policy_alarms(charter->policy, &count);
    // The line is the journal's, and logging a failure may move it.
    char *alert = must_format("%.*s", (int)size, line);

    for (size_t i = 0; i < count; i++) {
        if (rules & 1U << i && all[i].actions & 1U << ACTION_WEBHOOK)
            webhook_queue(all[i].webhook_url,
                          json_string_value(json_array_get(charter->webhook_keys, i)), alert);
        if (rules & 1U << i && all[i].actions & 1U << ACTION_EXEC)
            execute(sandbox, &charter->sender, all[i].exec, alert, size);
    }
    free(alert);
}
