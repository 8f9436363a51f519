// SPDX-License-Identifier: BSD-3-Clause
// Counters, for Prometheus and for the log's `stats` events.
#include <event2/buffer.h>
#include <inttypes.h>

#include "control/alarms/webhook.h"
#include "control/api/routes.h"
#include "control/capacity.h"
#include "control/log/event_log.h"
#include "control/log/spools.h"
#include "control/readiness.h"
#include "control/workers/supervisor.h"

static void declare(struct evbuffer *out, const char *name, const char *help)
{
    const char *last = strrchr(name, '_');

    evbuffer_add_printf(out, "# HELP sallyport_%s %s\n# TYPE sallyport_%s %s\n", name, help, name,
                        last && strcmp(last, "_total") == 0 ? "counter" : "gauge");
}

static void sample(struct evbuffer *out, const char *name, const char *label, const char *value,
                   uint64_t number)
{
    if (value)
        evbuffer_add_printf(out, "sallyport_%s{%s=\"%s\"} %" PRIu64 "\n", name, label, value,
                            number);
}

static void single(struct evbuffer *out, const char *name, const char *help, uint64_t number)
{
    declare(out, name, help);
    evbuffer_add_printf(out, "sallyport_%s %" PRIu64 "\n", name, number);
}

static void write_verdicts(struct evbuffer *out)
{
    const struct totals *totals = event_log_totals();

    declare(out, "verdicts_total", "Verdicts on flows, queries, handshakes and requests.");
    for (enum verdict i = 0; i < VERDICT_COUNT; i++)
        sample(out, "verdicts_total", "verdict", verdict_name(i), totals->verdicts[i]);
    declare(out, "reasons_total", "The same verdicts, by their reason.");
    for (enum reason i = 1; i < REASON_NUMBERS; i++)
        sample(out, "reasons_total", "reason", reason_name(i), totals->reasons[i]);
    declare(out, "alarms_total", "Alarms raised, with their repeats.");
    for (enum alarm i = 1; i < ALARM_COUNT; i++)
        sample(out, "alarms_total", "alarm", alarm_name(i), totals->alarms[i]);
}

static void write_health(struct evbuffer *out)
{
    size_t halted = 0;

    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));)
        halted += sandbox_is_cut(sandbox);
    declare(out, "build_info", "The gateway's version.");
    sample(out, "build_info", "version", SALLYPORT_VERSION, 1);
    single(out, "ready", "Whether /v1/ready answers 200.", readiness_check(NULL));
    single(out, "log_writable", "Whether the log can be written.", event_log_writable());
    single(out, "log_lines_lost_total", "Control's own lines that a full disk left no room for.",
           event_log_lines_lost());
    declare(out, "records_lost_total", "Records that `lost` events have counted.");
    for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
        sample(out, "records_lost_total", "cause", loss_name(loss), event_log_records_lost(loss));
    declare(out, "losses_total", "The `lost` events, whether or not they have a count.");
    for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
        sample(out, "losses_total", "cause", loss_name(loss), event_log_losses(loss));
    single(out, "webhooks_waiting", "Alerts that a receiver has not yet taken.",
           webhooks_waiting());
    declare(out, "sandboxes", "Sandboxes attached.");
    sample(out, "sandboxes", "state", "attached", sandbox_count() - halted);
    sample(out, "sandboxes", "state", "quarantined", halted);
}

static void write_capacity(struct evbuffer *out)
{
    single(out, "sandboxes_max", "Sandboxes that may be attached.", capacity.sandboxes);
    single(out, "sandboxes_assured", "Sandboxes for which streams are set aside.",
           capacity_assured_sandboxes());
    declare(out, "attaches_refused_total", "Attaches that met a limit of the gateway's.");
    sample(out, "attaches_refused_total", "limit", "max_sandboxes", capacity.refused_as_full);
    sample(out, "attaches_refused_total", "limit", "descriptors", capacity.refused_for_descriptors);
    single(out, "streams_open", "Requests and relays in progress.", spools_held());
    single(out, "streams_max", "Assured and shared streams of all inspectors.",
           capacity_streams() * role_instances(ROLE_INSPECTOR));
}

// A role is one series however many instances it has. /v1/status tells them apart.
static void write_workers(struct evbuffer *out)
{
    uint64_t down[ROLE_COUNT] = {0};
    uint64_t restarts[ROLE_COUNT] = {0};

    FOR_EACH_WORKER (worker) {
        down[worker.role] += !supervisor_has(worker);
        restarts[worker.role] += supervisor_restarts(worker);
    }
    declare(out, "worker_up", "Whether every worker of a role is running.");
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        if (role_runs(role))
            sample(out, "worker_up", "role", role_table[role].name, down[role] == 0);
    }
    declare(out, "worker_restarts_total", "Times that a worker has been started again.");
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        if (role_runs(role))
            sample(out, "worker_restarts_total", "role", role_table[role].name, restarts[role]);
    }
}

static void write_traffic(struct evbuffer *out, const json_t *stats)
{
    declare(out, "packets_total", "Frames from and to sandboxes.");
    sample(out, "packets_total", "direction", "from_sandbox", number_of(stats, "packets_in"));
    sample(out, "packets_total", "direction", "to_sandbox", number_of(stats, "packets_out"));
    declare(out, "bytes_total", "Bytes in those frames.");
    sample(out, "bytes_total", "direction", "from_sandbox", number_of(stats, "bytes_in"));
    sample(out, "bytes_total", "direction", "to_sandbox", number_of(stats, "bytes_out"));
    single(out, "packets_lost_total", "Frames that found a queue full.",
           number_of(stats, "packets_lost"));
    single(out, "flows_open", "Flows in the table.", number_of(stats, "flows"));
    single(out, "flows_total", "Flows begun.", number_of(stats, "flows_total"));
}

static void on_metrics(void *call, const struct answer *answer)
{
    struct evbuffer *out = evbuffer_new();

    spools_drain();
    write_health(out);
    write_capacity(out);
    write_workers(out);
    write_verdicts(out);
    if (!answer->refused && !answer->lost)
        write_traffic(out, answer->reply);
    evbuffer_add(out, "", 1);
    api_call_send(call, 200, "text/plain; version=0.0.4", (char *)evbuffer_pullup(out, -1));
    evbuffer_free(out);
}

void api_metrics(const struct request_view *request)
{
    struct order order = order_new("stats", NULL);

    supervisor_ask(ROLE_FASTPATH, &order, on_metrics, request->call);
}

static void on_stats(void *context, const struct answer *answer)
{
    static uint64_t last;
    uint64_t packets = number_of(answer->reply, "packets_in");

    (void)context;
    if (answer->refused || answer->lost || packets == last)
        return;
    last = packets;
    json_t *stats = json_pack("{s{sIsI}s{sIsI}si}", "decoder", "pkts", (json_int_t)packets, "bytes",
                              (json_int_t)number_of(answer->reply, "bytes_in"), "flow", "active",
                              (json_int_t)number_of(answer->reply, "flows"), "total",
                              (json_int_t)number_of(answer->reply, "flows_total"), "sandboxes",
                              (int)sandbox_count());

    json_object_update_new(stats, totals_to_json(event_log_totals()));
    event_log_stats(stats);
}

void metrics_log_stats(void)
{
    struct order order = order_new("stats", NULL);

    supervisor_ask(ROLE_FASTPATH, &order, on_stats, NULL);
}
