// SPDX-License-Identifier: BSD-3-Clause
// `sallyport init`: a starter policy from the mirrors that the package tools are set to use.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/offline.h"
#include "policy/mirrors.h"
#include "policy/site.h"

static const char opening[] =
    "# A starter policy. Read it, and remove what the task does not need. Try it with\n"
    "#   sallyport explain --policy FILE https://HOST/PATH\n"
    "version = 1;\n"
    "\n"
    "# What a denied connection meets: \"decoy\" (a simulation), \"reject\" or \"drop\".\n"
    "on_deny = \"decoy\";\n"
    "\n"
    "# A profile lets its tool fetch, and never publish. A mirror on a private network needs\n"
    "# `private = true;`, and one that redirects downloads needs that host as well.\n"
    "allow = (\n";

static const char closing[] =
    ");\n"
    "\n"
    "# Alarms are always recorded. To stop the sandbox on one:\n"
    "# alarms = ( { on = [\"metadata\", \"honeytoken\"]; do = [\"quarantine\", \"kill\"]; } );\n";

static void write_rule(FILE *out, const struct mirror *mirror, const char *name)
{
    const struct url *url = &mirror->url;
    enum reason floor = url->is_address ? site_floor(NULL, &url->addr) : REASON_NONE;
    char text[1024];

    fprintf(out, "  # From %s\n",
            text_printable(text, sizeof(text), mirror->source, strlen(mirror->source)));
    if (floor == REASON_LOOPBACK || strcmp(url->name, "localhost") == 0) {
        fprintf(out,
                "  # This mirror is on loopback. Publish it by a name, and point %s at that:\n"
                "  # { name = \"%s\"; hosts = [\"%s.mirror.test\"]; profile = \"%s\"; "
                "connect_to = \"127.0.0.1:%u\"; },\n",
                mirror->tool, name, mirror->tool, mirror->tool, url->port);
        return;
    }
    if (floor != REASON_NONE && floor != REASON_PRIVATE_NETWORK) {
        fprintf(out, "  # No rule can open this mirror's address (%s).\n", reason_name(floor));
        return;
    }
    fprintf(out, "  { name = \"%s\"; ", name);
    if (url->is_address)
        fprintf(out, "addresses = [\"%s\"]; mode = \"inspect\"; ", addr_format(&url->addr, text));
    else
        fprintf(out, "hosts = [\"%s\"]; ", url->name);
    if (url->is_address || (url->port != 443 && url->port != 80))
        fprintf(out, "ports = [%u]; ", url->port);
    fprintf(out, "profile = \"%s\"; %s},\n", mirror->tool,
            floor == REASON_PRIVATE_NETWORK ? "private = true; " : "");
}

static void write_policy(FILE *out, const struct mirror *mirrors, size_t count)
{
    fputs(opening, out);
    for (const char *const *tool = mirror_tools; *tool; tool++) {
        size_t written = 0;

        if (tool != mirror_tools)
            fputc('\n', out);
        for (size_t i = 0; i < count; i++) {
            if (mirrors[i].tool != *tool)
                continue;

            char *name =
                ++written == 1 ? must_strdup(*tool) : must_format("%s-%zu", *tool, written);

            write_rule(out, &mirrors[i], name);
            free(name);
        }
        if (written == 0)
            fprintf(out,
                    "  # No mirror is set for %s. To allow it, name the hosts that it uses:\n"
                    "  # { name = \"%s\"; hosts = [\"%s.example.org\"]; profile = \"%s\"; },\n",
                    *tool, *tool, *tool, *tool);
    }
    fputs(closing, out);
}

static int run_init(int argc, char **argv)
{
    static const struct option options[] = {{"root", required_argument, NULL, 'r'}, {0}};
    const char *root = NULL;
    struct stat status;
    size_t count;

    while (command_option(argc, argv, "", options) != -1)
        root = optarg;
    if (argc - optind > 1)
        return usage_error("name at most one file to write");
    if (root && (stat(root, &status) != 0 || !S_ISDIR(status.st_mode)))
        return usage_error("--root %s is not a folder", root);
    if (optind < argc && !freopen(argv[optind], "wxe", stdout)) {
        diagnose("cannot create %s: %s", argv[optind], strerror(errno));
        return EXIT_USAGE;
    }

    struct mirror *mirrors = mirrors_find(root, &count);

    write_policy(stdout, mirrors, count);
    mirrors_free(mirrors, count);
    return offline_finish(EXIT_SUCCESS);
}

static const struct command init_command = {
    .name = "init",
    .summary = "Write a starter policy from this machine's package mirrors",
    .usage = "[--root DIR] [FILE]",
    .help = "Reads the settings of pip, npm, apt, Cargo and Go. Writes FILE, which must not\n"
            "exist yet, or standard output.\n"
            "\n"
            "Options:\n"
            "  --root DIR  Read the system unpacked in DIR, such as a guest's image\n"
            "\n"
            "Examples:\n"
            "  sallyport init policy.conf\n",
    .run = run_init,
};
COMMAND(init_command);
