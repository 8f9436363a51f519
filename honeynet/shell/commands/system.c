// SPDX-License-Identifier: BSD-3-Clause
// The commands that tell a sandbox who and where it is, and the time.
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "honeynet/files/account.h"
#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/table.h"

enum {
    SLEEP_MOST = 86400,
};

static int run_id(struct process *p)
{
    struct account user = FILES(p)->user;
    bool names = option(p, 'n') || text_is(p->name, "groups"),
         all = option(p, 'G') || text_is(p->name, "groups");
    uint32_t groups[] = {0, GROUP_ADM, GROUP_SUDO};

    if (p->count > 0 && !account_named(FILES(p), p->args[0], &user))
        return complain(p, "'%s': no such user", p->args[0]);
    groups[0] = user.gid;
    if (option(p, 'u') || text_is(p->name, "whoami")) {
        put_line(p, names || !option(p, 'u') ? user.name : format_text(p, "%u", user.uid));
        return 0;
    }
    if (!all && !option(p, 'g'))
        print(p, "uid=%u(%s) gid=%u(%s) groups=", user.uid, user.name, user.gid,
              group_name(p, user.gid));
    for (size_t i = 0; i < (user.uid >= FIRST_USER_ID && !option(p, 'g') ? COUNT_OF(groups) : 1);
         i++) {
        if (!all && !option(p, 'g'))
            print(p, "%s%u(%s)", i ? "," : "", groups[i], group_name(p, groups[i]));
        else
            print(p, "%s%s", i ? " " : "",
                  names ? group_name(p, groups[i]) : format_text(p, "%u", groups[i]));
    }
    put_line(p, "");
    return 0;
}

static int run_uname(struct process *p)
{
    static const char letters[] = "snrvmpio";
    const struct host *host = decoy_flow_host(p->shell->flow);
    const char *facts[] = {
        "Linux",  host->hostname, host->system->kernel, host->system->kernel_build, "x86_64",
        "x86_64", "x86_64",       "GNU/Linux"};
    struct words *shown = words_new(p);

    for (size_t i = 0; letters[i]; i++)
        if (option(p, letters[i]) || option(p, 'a'))
            words_add(shown, facts[i]);
    put_line(p, shown->count ? words_join(p, shown->at, " ") : facts[0]);
    return 0;
}

static int run_date(struct process *p)
{
    const char *format = option(p, 'R')           ? "%a, %d %b %Y %T +0000"
                         : !option(p, 'I')        ? "%a %b %e %T UTC %Y"
                         : *option(p, 'I') == 's' ? "%FT%T+00:00"
                                                  : "%F";
    const char *nanoseconds = format_text(
        p, "%09u",
        option(p, 'd') ? 0 : (unsigned)(clock_wall() % SECOND * 1000 + p->shell->progress % 1000));
    time_t when = shell_time(p->shell);

    if (option(p, 'd') && !time_parse(p, option(p, 'd'), &when))
        return complain(p, "invalid date '%s'", option(p, 'd'));
    if (p->count > 0 && !(format = text_after(p->args[0], "+")))
        return complain(p, "invalid date '%s'", p->args[0]);
    format = text_replace(p, text_replace(p, format, "%N", nanoseconds), "%3N",
                          copy_bytes(p, nanoseconds, 3));
    put_line(p,
             time_format(p, when,
                         text_replace(p, format, "%s", format_text(p, "%lld", (long long)when))));
    return 0;
}

static int run_sleep(struct process *p)
{
    char *unit;
    double seconds = strtod(p->args[0], &unit);

    if (unit == p->args[0] || !(seconds >= 0) || (*unit && (unit[1] || !strchr("smhd", *unit))))
        return bad_usage(p, "invalid time interval '%s'", p->args[0]);
    seconds *= *unit == 'm' ? 60 : *unit == 'h' ? 3600 : *unit == 'd' ? 86400 : 1;
    p->shell->slept += (time_t)fmin(round(seconds), SLEEP_MOST);
    return 0;
}

const struct command system_commands[] = {
    PROGRAM("id", run_id, "gGnu"),
    PROGRAM("whoami", run_id, ""),
    PROGRAM("groups", run_id, ""),
    PROGRAM("uname", run_uname, "asnrvmpio", "all=a"),
    PROGRAM("date", run_date, "d:uRI::", "date=d: utc=u iso-8601=I::"),
    PROGRAM("sleep", run_sleep, "", NULL, 1),
    {0},
};
