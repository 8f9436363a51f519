// SPDX-License-Identifier: BSD-3-Clause
// Verifies a port whenever its links change. The kernel's notifications are discarded unread.
#include "control/ports/link_watch.h"

#include "control/alarms/alarm.h"
#include "control/ports/port.h"

#define LOOK_AGAIN_AFTER (200 * MILLISECOND)

void link_watch_look_again(struct link_watch *watch)
{
    watch->has_changed = true;
    if (watch->awaits_change)
        event_active(watch->event, EV_READ, 0);
}

static void on_monitored(struct monitored *monitored)
{
    link_watch_look_again(CONTAINER_OF(monitored, struct link_watch, monitored));
}

bool link_watch_monitor(struct link_watch *watch, int netns, struct error *error)
{
    return link_monitor_add(&watch->monitored, netns, on_monitored, error);
}

void link_watch_drain(struct link_watch *watch)
{
    if (watch->changes)
        netlink_drain(watch->changes);
    else
        link_monitor_listen(true);
    watch->has_changed = false;
}

void link_watch_await(struct link_watch *watch, short what, event_callback_fn callback,
                      void *context, uint64_t delay)
{
    int fd = what && watch->changes ? netlink_fd(watch->changes) : -1;

    event_drop(&watch->event);
    watch->event = event_new(control.base, fd, fd < 0 ? 0 : what, callback, context);
    watch->awaits_change = what != 0;
    if (delay)
        timer_start(watch->event, delay);
    else if (fd >= 0)
        event_add(watch->event, NULL);
    if (watch->has_changed)
        link_watch_look_again(watch);
}

// After a change it waits a while, so that a sandbox cannot keep control busy by changing its
// links.
static void on_change(evutil_socket_t fd, short what, void *context)
{
    struct link_watch *watch = context;
    struct error detail;

    (void)fd;
    if (what & EV_TIMEOUT) {
        link_watch_await(watch, EV_READ, on_change, watch, 0);
        return;
    }
    link_watch_drain(watch);
    uint64_t began = clock_steady();

    if (sandbox_is_live(watch->sandbox))
        watch->sandbox->kind->verify(watch->sandbox, &detail);
    // One that has raised the alarm already gets a hundredth of control's time at most.
    link_watch_await(watch, 0, on_change, watch,
                     LOOK_AGAIN_AFTER + (watch->reported ? 100 * (clock_steady() - began) : 0));
}

void link_watch_start(struct sandbox *sandbox, struct link_watch *watch)
{
    struct error detail;

    watch->sandbox = sandbox;
    link_watch_drain(watch);
    link_watch_await(watch, EV_READ, on_change, watch, 0);
    sandbox->kind->verify(sandbox, &detail);
}

bool link_watch_judge(struct sandbox *sandbox, struct link_watch *watch, int64_t finding,
                      const struct error *detail)
{
    bool is_new = finding != 0 && finding != watch->reported;

    watch->reported = finding;
    if (is_new)
        alarms_post(sandbox, REASON_LINK_APPEARED, detail->text, NULL, NULL, (struct reply){0});
    return finding == 0;
}

void link_watch_close(struct link_watch *watch)
{
    event_drop(&watch->event);
    link_monitor_remove(&watch->monitored);
    netlink_close(watch->changes);
    watch->changes = NULL;
}
