// SPDX-License-Identifier: BSD-3-Clause
// Prints the tables of states and of roles as Promela, from the shipped state.c and roles.c.
#include <stdio.h>

#include "control/sandboxes/state.h"
#include "control/workers/roles.h"

// tie.py gives NAME(x) for each constant that the two headers' enums have.
#ifndef NAMES
#define NAMES
#endif
#define NAME(name) printf("#define %s %d\n", #name, name);

static void print_guard(const struct transition *row)
{
    printf("(event == %u && life & %u && quarantine & %u)", row->event, row->from.life,
           row->from.quarantine);
}

// Inside a d_step Spin takes the first option that fits, as state_step() takes the first row.
static void print_state_step(void)
{
    printf("inline state_step(event)\n{\n    require(every_step_is_in_the_table, false");
    for (size_t i = 0; i < transition_count; i++) {
        printf(" || ");
        print_guard(&transitions[i]);
    }
    printf(");\n    if\n");
    for (const struct transition *row = transitions; row < transitions + transition_count; row++) {
        printf("    :: ");
        print_guard(row);
        printf(" ->");
        if (row->to.life)
            printf(" life = %u;", row->to.life);
        if (row->to.quarantine)
            printf(" quarantine = %u;", row->to.quarantine);
        printf(" skip // row %td of transitions[]\n", row - transitions + 1);
    }
    printf("    fi\n}\n");
}

// This does not look at `cut_waits`, which is the claim that is to be checked.
static bool leads_to_world(const struct role_spec *spec)
{
    bool leads = spec->start & START_PORTS || spec->network == NETWORK_HOST;

    for (enum role other = 0; other < ROLE_COUNT; other++)
        leads |= spec->client_of & 1U << other && role_table[other].network == NETWORK_HOST;
    return leads;
}

static void print_roles(void)
{
    unsigned told = 0, cut_waits = 0, cuts = 0, events = 0, to_world = 0;

    for (enum role role = 0; role < ROLE_COUNT; role++) {
        const struct role_spec *spec = &role_table[role];

        told |= (unsigned)(spec->tell != 0) << role;
        cut_waits |= (unsigned)spec->cut_waits << role;
        cuts |= (unsigned)spec->cuts << role;
        events |= (unsigned)(spec->events != 0) << role;
        to_world |= (unsigned)leads_to_world(spec) << role;
    }
    printf("#define ROLES_TOLD %u\n#define ROLES_CUT_WAITS %u\n#define ROLES_CUTS %u\n"
           "#define ROLES_EVENTS %u\n#define ROLES_TO_WORLD %u\n",
           told, cut_waits, cuts, events, to_world);
}

int main(void)
{
    NAMES
    print_roles();
    print_state_step();
    return 0;
}
