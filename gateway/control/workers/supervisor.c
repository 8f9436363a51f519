// SPDX-License-Identifier: BSD-3-Clause
// The workers' lives and their queues of requests. It reads their replies, and trusts none.
//
// A process is down, starting, ready, or being killed. launch() spawns it and queues its `start`
// batch, and it is ready once that has been answered. Silence, a bad reply or a refused binding
// request kills it. Only when it has been reaped are its requests settled as lost, since until then
// it might still pass traffic. It is then launched again, later each time if it keeps dying.
#include "control/workers/supervisor.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/os/syscall_filter.h"
#include "control/child.h"
#include "control/control.h"
#include "control/workers/linger.h"

#define STEADY_AFTER (10 * SECOND)
#define LONGEST_BACKOFF (5 * SECOND)

struct request {
    STAILQ_ENTRY(request) link;
    uint64_t seq;
    struct batch *batch;
    order_builder *build; // or else it has an order, until that is sent
    void *context;
    struct order *order;
};

struct process {
    struct worker_id id;
    struct child *child; // NULL while it is down
    int channel;         // -1 once it is being killed
    struct event *readable;
    struct event *writable;
    struct event *timer; // the oldest request's deadline, or the restart
    STAILQ_HEAD(, request) requests;
    struct request *unsent;
    uint64_t seq;
    uint64_t deadline;
    uint64_t born;
    uint64_t backoff;
    unsigned restarts;
    unsigned deaths;         // the ends that control did not ask for
    unsigned early_deaths;   // running, and unasked
    json_int_t refused_call; // by its filter, or -1
    bool end_is_asked;
    bool retrying;
    bool answered; // at all, so it is past its start
    bool ready;
};

static struct process processes[ROLE_COUNT][LIMIT_INSTANCES];
static const struct supervisor_hooks *hooks;
static bool announced;
static bool stopping;

static struct process *process_of(struct worker_id worker)
{
    return &processes[worker.role][worker.instance];
}

static void drop_contents(struct request *request)
{
    if (request->order)
        order_clear(request->order);
    free(request->order);
    request->order = NULL;
}

static void settle_oldest(struct process *process)
{
    struct request *request = STAILQ_FIRST(&process->requests);

    STAILQ_REMOVE_HEAD(&process->requests, link);
    batch_close(request->batch);
    drop_contents(request);
    free(request);
}

static void hang_up(struct process *process)
{
    event_drop(&process->readable);
    event_drop(&process->writable);
    linger_guard_begin();
    fd_close(&process->channel);
    linger_guard_end();
    process->ready = false;
}

// Its requests stay unsettled until it has been reaped.
static void kill_process(struct process *process, const char *why)
{
    if (why)
        diagnose("killing the %s process: %s", worker_name(process->id), why);
    hang_up(process);
    evtimer_del(process->timer);
    child_signal(process->child, SIGKILL);
}

static void set_deadline(struct process *process)
{
    uint64_t seconds = process->answered ? number_of(control.config->all, "worker_timeout")
                                         : LIMIT_WORKER_START_SECONDS;

    process->deadline = clock_steady() + seconds * SECOND;
    timer_start(process->timer, seconds * SECOND);
}

// Whether the message has gone. A closed channel is left for the reader to find.
static bool transmit(struct process *process, const struct request *request,
                     const struct order *order)
{
    json_set_number(order->body, "seq", request->seq);

    enum channel_result result =
        channel_send(process->channel, order->body, order->fds, order->fd_count);

    if (result == CHANNEL_AGAIN)
        event_add(process->writable, NULL);
    else if (result == CHANNEL_BAD)
        kill_process(process, "a request could not be sent to it");
    return result == CHANNEL_OK;
}

static bool transmit_waiting(struct process *process, struct request *request)
{
    if (!request->build)
        return transmit(process, request, request->order);

    struct order order = request->build(request->context, process->id);
    bool sent = transmit(process, request, &order);

    order_clear(&order);
    return sent;
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    struct process *process = context;

    (void)fd, (void)what;
    for (struct request *request;
         (request = process->unsent) && transmit_waiting(process, request);) {
        drop_contents(request);
        process->unsent = STAILQ_NEXT(request, link);
    }
}

// NULL if there is nothing to send: a worker that is down or dying settles it as lost.
static struct request *enqueue(struct process *process, struct batch *batch)
{
    if (!process->child) {
        batch_note_lost(batch, process->id);
        return NULL;
    }
    struct request *request = must_alloc(sizeof(*request));

    request->seq = ++process->seq;
    request->batch = batch;
    if (batch)
        batch->open++;
    if (STAILQ_EMPTY(&process->requests) && process->channel >= 0)
        set_deadline(process);
    STAILQ_INSERT_TAIL(&process->requests, request, link);
    return process->channel >= 0 ? request : NULL;
}

void supervisor_send(struct worker_id worker, struct order *order, struct batch *batch)
{
    struct process *process = process_of(worker);
    struct request *request = enqueue(process, batch);

    if (request && (process->unsent || !transmit(process, request, order))) {
        request->order = order_copy(order);
        if (!process->unsent)
            process->unsent = request;
    }
    order_clear(order);
}

void supervisor_send_when_due(struct worker_id worker, order_builder *build, void *context,
                              struct batch *batch)
{
    struct process *process = process_of(worker);
    struct request *request = enqueue(process, batch);

    if (!request)
        return;
    request->build = build;
    request->context = context;
    if (!process->unsent && !transmit_waiting(process, request))
        process->unsent = request;
}

void supervisor_ask(enum role role, struct order *order, batch_fn *done, void *context)
{
    struct batch *batch = batch_new(false, done, context);

    supervisor_send((struct worker_id){role, 0}, order, batch);
    batch_close(batch);
}

static void take_reply(struct process *process, const struct message *reply)
{
    struct request *request = STAILQ_FIRST(&process->requests);
    const char *refusal = message_text(reply, "error");

    if (json_object_get(reply->body, "refused_call")) {
        process->refused_call = (json_int_t)(message_number(reply, "refused_call") % INT32_MAX);
        kill_process(process, NULL);
        return;
    }
    if (!request || request == process->unsent || message_number(reply, "re") != request->seq) {
        kill_process(process, "it answered out of turn");
        return;
    }
    struct batch *batch = request->batch;

    if (refusal && (!batch || batch->binding)) {
        kill_process(process, refusal);
        return;
    }
    if (refusal && !process->answered && !process->retrying && message_flag(reply, "retry")) {
        diagnose("%s: %s", worker_name(process->id), refusal);
        process->retrying = process->end_is_asked = batch->answer.retried = true;
        kill_process(process, NULL);
        return;
    }
    if (refusal && !batch->answer.refused) {
        batch->answer.refused = true;
        fail(&batch->answer.error, "%s: %s", worker_name(process->id), refusal);
    }
    if (batch) {
        json_decref(batch->answer.reply);
        batch->answer.reply = json_incref(reply->body);
    }
    process->answered = true;
    settle_oldest(process);
    if (STAILQ_EMPTY(&process->requests))
        evtimer_del(process->timer);
    else
        set_deadline(process);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct process *process = context;

    (void)fd, (void)what;
    linger_guard_begin();
    while (process->channel >= 0) {
        struct message reply;
        enum channel_result result = channel_receive(process->channel, &reply);

        if (result == CHANNEL_AGAIN)
            break;
        if (result != CHANNEL_OK) {
            kill_process(process, result == CHANNEL_BAD ? "its reply was malformed" : NULL);
            break;
        }
        take_reply(process, &reply);
        message_clear(&reply);
    }
    linger_guard_end();
}

static void announce(const char *failure)
{
    if (!announced) {
        announced = true;
        hooks->started(failure);
    } else if (failure && !stopping) {
        diagnose("%s", failure);
    }
}

static void on_started(void *context, const struct answer *answer)
{
    struct process *process = context;

    if (answer->retried)
        return;
    process->retrying = false;
    process->ready = process->channel >= 0 && !answer->lost;
    if (answer->refused || answer->lost)
        announce(answer->error.text);
    else if (supervisor_ready())
        announce(NULL);
}

static void start_later(struct process *process)
{
    if (clock_steady() - process->born > STEADY_AFTER)
        process->backoff = 0;
    timer_start(process->timer, process->backoff);
    process->backoff = size_min(2 * process->backoff + 50 * MILLISECOND, LONGEST_BACKOFF);
    process->restarts++;
}

static bool has_stayed_up(const struct process *process)
{
    return clock_steady() - process->born >= LIMIT_WORKER_STEADY_SECONDS * SECOND;
}

static void report_death(struct process *process, int status)
{
    char text[SYSCALL_NAME_SIZE];
    struct error outcome;

    if (process->refused_call >= 0) {
        fail(&outcome, "was killed by its filter, for the system call %s",
             syscall_name((int)process->refused_call, text));
    } else if (process->end_is_asked || (stopping && status == 0)) {
        hooks->died(process->id, NULL);
        return;
    } else {
        fail(&outcome, "%s", child_outcome(status, text));
    }
    process->deaths++;
    process->early_deaths++;
    hooks->died(process->id, outcome.text);
}

static void on_exit_of(void *context, int status)
{
    struct process *process = context;

    // Its last words may say why it could not start.
    on_readable(-1, 0, process);
    hang_up(process);
    evtimer_del(process->timer);
    if (has_stayed_up(process))
        process->early_deaths = 0;
    process->child = NULL;
    process->unsent = NULL;
    while (!STAILQ_EMPTY(&process->requests)) {
        batch_note_lost(STAILQ_FIRST(&process->requests)->batch, process->id);
        settle_oldest(process);
    }
    report_death(process, status);
    if (!stopping)
        start_later(process);
}

static void launch(struct process *process)
{
    const char *role = role_table[process->id.role].name;
    const char *arguments[] = {"sallyport", "worker", role, NULL};
    struct error error;
    int ends[2] = {-1, -1};

    process->born = clock_steady();
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        fail_errno(&error, "cannot make a channel");
    else
        process->child = child_of_program(role, arguments, ends[1], on_exit_of, process, &error);
    fd_close(&ends[1]);
    if (!process->child) {
        fd_close(&ends[0]);
        announce(error.text);
        start_later(process);
        return;
    }
    evutil_make_socket_nonblocking(ends[0]);
    process->channel = ends[0];
    process->answered = process->end_is_asked = false;
    process->refused_call = -1;
    process->readable =
        event_new(control.base, ends[0], EV_READ | EV_PERSIST, on_readable, process);
    process->writable = event_new(control.base, ends[0], EV_WRITE, on_writable, process);
    event_add(process->readable, NULL);

    struct batch *batch = batch_new(false, on_started, process);

    hooks->on_start(process->id, batch);
    batch_close(batch);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct process *process = context;

    (void)fd, (void)what;
    if (!process->child)
        launch(process);
    else if (!stopping && clock_steady() > process->deadline + SECOND)
        set_deadline(process); // it was control that stood still
    else
        kill_process(process, "it did not answer in time");
}

void supervisor_start(const struct supervisor_hooks *given)
{
    hooks = given;
    FOR_EACH_WORKER (worker) {
        struct process *process = process_of(worker);

        *process = (struct process){.id = worker, .channel = -1};
        STAILQ_INIT(&process->requests);
        process->timer = evtimer_new(control.base, on_timer, process);
        timer_start(process->timer, 0);
    }
}

void supervisor_restart(struct worker_id worker, const char *fault)
{
    struct process *process = process_of(worker);

    if (process->channel >= 0) {
        process->end_is_asked = !fault;
        kill_process(process, fault);
    }
}

void supervisor_tick(void)
{
    FOR_EACH_WORKER (worker) {
        if (process_of(worker)->ready && STAILQ_EMPTY(&process_of(worker)->requests)) {
            struct order order = order_new("ping", NULL);

            supervisor_send(worker, &order, NULL);
        }
    }
}

void supervisor_stop(void)
{
    stopping = announced = true;
    if (!hooks)
        return;
    FOR_EACH_WORKER (worker) {
        struct process *process = process_of(worker);

        hang_up(process);
        evtimer_del(process->timer);
        if (process->child)
            set_deadline(process);
    }
}

bool supervisor_stopped(void)
{
    FOR_EACH_WORKER (worker) {
        if (process_of(worker)->child)
            return false;
    }
    return true;
}

bool supervisor_has(struct worker_id worker)
{
    return process_of(worker)->ready;
}

bool supervisor_is_failing(struct worker_id worker)
{
    const struct process *process = process_of(worker);

    return process->early_deaths > LIMIT_WORKER_DEATHS &&
           !(process->ready && has_stayed_up(process));
}

bool supervisor_is_retrying(struct worker_id worker)
{
    return process_of(worker)->retrying;
}

unsigned supervisor_restarts(struct worker_id worker)
{
    return process_of(worker)->restarts;
}

bool supervisor_ready(void)
{
    FOR_EACH_WORKER (worker) {
        if (!process_of(worker)->ready)
            return false;
    }
    return true;
}

json_t *supervisor_describe(void)
{
    json_t *workers = json_array();

    FOR_EACH_WORKER (worker) {
        const struct process *at = process_of(worker);

        json_array_append_new(
            workers, json_pack("{sssisisbsisisb}", "role", role_table[worker.role].name, "instance",
                               (int)worker.instance, "pid", at->child ? child_pid(at->child) : 0,
                               "ready", at->ready, "restarts", (int)at->restarts, "deaths",
                               (int)at->deaths, "failing", supervisor_is_failing(worker)));
    }
    return workers;
}
