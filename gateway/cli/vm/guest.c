// SPDX-License-Identifier: BSD-3-Clause
// `sallyport guest`: makes a microVM's files from a container's.
#include "runner/vm/guest.h"

#include <signal.h>
#include <stdlib.h>

#include "base/os/file.h"
#include "base/os/pathname.h"
#include "base/text.h"
#include "certs/authority.h"
#include "cli/command.h"

enum {
    DEFAULT_FREE_MEGABYTES = 2048,
    MAX_FREE_MEGABYTES = 1 << 20,
};

static bool check_source(const char *source, struct error *error)
{
    char *real = realpath(source, NULL);
    char *state = realpath(command_state(), NULL);
    bool ok = !real || !state || !(path_within(state, real) || path_within(real, state)) ||
              fail(error, "%s would give the guest the state folder, with the CA's key", source);

    free(state);
    free(real);
    return ok;
}

static int read_options(int argc, char **argv, struct guest_recipe *recipe)
{
    static const struct option options[] = {
        {"kernel", required_argument, NULL, 'k'},
        {"module", required_argument, NULL, 'm'},
        {"free", required_argument, NULL, 'f'},
        {0},
    };
    uint64_t free_megabytes = DEFAULT_FREE_MEGABYTES;

    for (int option; (option = command_option(argc, argv, "", options)) != -1;) {
        if (option == 'k')
            recipe->kernel = optarg;
        else if (option == 'm')
            strings_add(&recipe->modules, "%s", optarg);
        else if (!number_parse(optarg, MAX_FREE_MEGABYTES, &free_megabytes))
            return usage_error("--free takes megabytes, up to %d", MAX_FREE_MEGABYTES);
    }
    if (argc - optind != 2)
        return usage_error("give a source, and a folder for the guest");
    recipe->source = argv[optind];
    recipe->free_megabytes = (unsigned)free_megabytes;
    return EXIT_SUCCESS;
}

static int build(struct guest_recipe *recipe, const char *folder)
{
    struct error error;
    char *ca = NULL;

    signal(SIGCHLD, SIG_DFL);
    if (folder_make(command_state(), 0700, &error) && check_source(recipe->source, &error))
        recipe->ca_pem = ca = authority_certificates(command_state(), &error);
    bool ok = ca && guest_build(recipe, folder, &error);

    if (!ok)
        diagnose("%s", error.text);
    free(ca);
    return ok ? EXIT_SUCCESS : EXIT_USAGE;
}

static int guest_main(int argc, char **argv)
{
    struct guest_recipe recipe = {.kernel = "/"};
    int status = read_options(argc, argv, &recipe);

    if (status == EXIT_SUCCESS)
        status = build(&recipe, argv[optind + 1]);
    strings_clear(&recipe.modules);
    return status;
}

static const struct command guest_command = {
    .name = "guest",
    .summary = "Build a microVM's kernel and root from a folder or an image",
    .usage = "[OPTIONS] SOURCE FOLDER",
    .help = "SOURCE is a root folder, a tar of one, or a tar from `docker save`.\n"
            "\n"
            "Options:\n"
            "  --kernel K     A Debian kernel package, or a folder with boot/ and its modules;\n"
            "                 by default this host's newest kernel\n"
            "  --module NAME  A further module to load at boot; may be repeated\n"
            "  --free MB      Free space in the root; 2048 by default\n"
            "\n"
            "Examples:\n"
            "  docker save -o task.tar task:latest\n"
            "  sallyport guest task.tar guest\n"
            "  sallyport vm --vmm firecracker --guest guest --policy p.conf -- make test\n",
    .run = guest_main,
};
COMMAND(guest_command);
