// SPDX-License-Identifier: BSD-3-Clause
// Watches a sandbox's namespaces for a link that would be a way around the gateway.
#pragma once

#include "control/ports/link_monitor.h"
#include "control/sandboxes/sandbox.h"

struct link_watch {
    // A port either opens a socket of its own for RTMGRP_LINK, or calls link_watch_monitor().
    struct netlink *changes;
    struct monitored monitored;
    bool has_changed;
    bool awaits_change;
    struct sandbox *sandbox;
    struct event *event;
    int64_t reported; // the last finding
};

// For a port with one namespace.
bool link_watch_monitor(struct link_watch *watch, int netns, struct error *error);
// Acts as if the links had changed.
void link_watch_look_again(struct link_watch *watch);
// Forgets the changes so far, and hears all later ones. Call it before looking at the links.
void link_watch_drain(struct link_watch *watch);

// Calls the port's verify() now, and after every change.
void link_watch_start(struct sandbox *sandbox, struct link_watch *watch);

// For verify(). `finding` is 0 if all is well, and otherwise tells one fault from another, so that
// each raises the alarm once. Returns whether all is well.
bool link_watch_judge(struct sandbox *sandbox, struct link_watch *watch, int64_t finding,
                      const struct error *detail);

// Waits for a change (EV_READ), for `delay` to pass, or for either, in place of what it waited for.
void link_watch_await(struct link_watch *watch, short what, event_callback_fn callback,
                      void *context, uint64_t delay);

void link_watch_close(struct link_watch *watch);
