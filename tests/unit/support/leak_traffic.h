// SPDX-License-Identifier: BSD-3-Clause
// What the leak test's sandboxes, services and world send.
#pragma once

#include "leak_bench.h"
#include "leak_policies.h"

// How a sandbox fills its bursts.
enum habit {
    HABIT_MIXED,
    HABIT_BULK,  // mostly plain IPv4 on flows that leave by the uplink, as the shortcut takes
    HABIT_FLOOD, // mostly new flows to one destination
};

struct senders;

struct senders *senders_new(struct bench *bench, const struct atlas *atlas, struct dice *dice);

// Whether there are marks left for another burst.
bool senders_have_marks(const struct senders *senders);

// Each is one step. The first says whether most of the burst left by the uplink.
bool send_from_sandbox(struct senders *senders, unsigned guest, enum habit habit);
void send_from_world(struct senders *senders);
void send_from_service(struct senders *senders);

// Aims a guest's next flood.
void senders_aim_flood(struct senders *senders, unsigned guest);

// For the bench: later frames are answers to what came out, or continue it.
void senders_hear(struct senders *senders, const struct finding *finding);
// The inspector has been told to connect into a sandbox.
void senders_hear_forward(struct senders *senders, unsigned gate, const struct ends *outer);
