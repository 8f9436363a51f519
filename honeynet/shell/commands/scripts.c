// SPDX-License-Identifier: BSD-3-Clause
// Runs the commands that are written in the shell's own language, in scripts.sh.
#include <stdio.h>
#include <stdlib.h>

#include "honeynet/files/contents.h"
#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/table.h"
#include "honeynet/shell/language/run.h"

EMBED(scripts_text, "honeynet/shell/commands/scripts.sh");

enum {
    DAY = 86400,
};

// What follows a function's opening brace, or NULL.
static const char *find_function(const char *name)
{
    char start[32];
    const char *at;

    if (strlen(name) > 20 || !text_plain(name, "_-"))
        return NULL;
    snprintf(start, sizeof(start), "\n%s() {", name);
    return (at = strstr(scripts_text, start)) ? at + strlen(start) : NULL;
}

static char *function_body(struct process *p, const char *name)
{
    const char *at = find_function(name);

    return copy_bytes(p, at, (size_t)(strstr(at, "\n}\n") - at));
}

static void set_facts(struct process *p)
{
    static const char *const facts[] = {"app",         "admin",      "domain",    "subnet",
                                        "address",     "machine",    "hostname",  "host_address",
                                        "kernel",      "os_name",    "os_vendor", "os_version",
                                        "os_codename", "uptime_days"};
    struct decoy_flow *flow = p->shell->flow;
    struct string *services = string_new(p);
    unsigned pid = 611;

    for (size_t i = 0; i < COUNT_OF(facts); i++)
        variable_set(p, facts[i], decoy_flow_fact(flow, facts[i]));
    for (const struct host_service *at = NULL; (at = host_service_next(flow, at));)
        string_print(services, "%s%u %u %s %s %s %s", services->size ? "\n" : "", at->port,
                     pid += 37, at->unit, at->program, at->user,
                     adopt_text(p, decoy_flow_expand(flow, at->command)));
    variable_set(p, "services", services->bytes);
    variable_set(p, "me", FILES(p)->user.name);
    variable_set(p, "program", p->name);
    variable_set(p, "booted",
                 format_text(p, "@%lld",
                             (long long)(p->shell->started / DAY -
                                         strtol(decoy_flow_fact(flow, "uptime_days"), NULL, 10)) *
                                 DAY));
    variable_set(p, "started", format_text(p, "@%lld", (long long)p->shell->started));
    variable_set(p, "terminal", p->shell->terminal ? "pts/0" : "?");
}

static int run_script(struct process *p)
{
    char *body = function_body(p, p->name), *head = strsep(&body, "\n");
    char *long_names = (char *)text_after(head, " # ");
    const char *letters = strsep(&long_names, " ");

    if (letters && !options_parse(p, letters + (*letters == '-'), long_names))
        return 2;
    scope_fork(p, true);
    p->is_tested = false;
    p->scope->calls = 1;
    variable_unset(p, "IFS");
    variable_set(p, "PATH", "/usr/bin");
    variable_set(p, "0", p->name);
    variable_set_all(p, "@", p->args, false);
    for (const char *letter = letters ? letters : ""; *letter; letter++)
        variable_unset(p, format_text(p, "opt_%c", *letter));
    for (const char *letter = p->options->order; *letter; letter++)
        variable_set(p, format_text(p, "opt_%c", *letter),
                     *option(p, *letter) ? option(p, *letter) : "1");
    set_facts(p);
    for (const char *at = strstr(scripts_text, "\n_"); at; at = strstr(at + 1, "\n_")) {
        const char *name = copy_bytes(p, at + 1, strcspn(at + 1, "("));

        variable_set(p, format_text(p, "function %s", name),
                     format_text(p, "{%s\n}", function_body(p, name)));
    }
    return run_text(p, body);
}

const struct command *script_find(const char *name)
{
    static const struct command script = {.name = "", .run = run_script};

    return *name != '_' && find_function(name) ? &script : NULL;
}
