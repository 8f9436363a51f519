// SPDX-License-Identifier: BSD-3-Clause
// A Debian mirror, only if the policy says `installs = true`. It is unsigned and has no package:
// apt can update from a source that is marked as trusted, and all else fails in apt's own words.
#include "honeynet/decoys/table.h"

static const char *const components[] = {"main",       "contrib",  "non-free",  "non-free-firmware",
                                         "restricted", "universe", "multiverse"};
static const char *const indexes[] = {"binary-amd64/Packages", "binary-arm64/Packages",
                                      "binary-all/Packages", "source/Sources"};

static bool release(struct call *call, const char *suite)
{
    char digest[DIGEST_TEXT_SIZE];

    call_print(call,
               "Origin: ${company}\nSuite: %s\nCodename: %s\nDate: ${created_http}\nArchitectures: "
               "all amd64 arm64\nComponents:",
               suite, suite);
    for (size_t i = 0; i < COUNT_OF(components); i++)
        call_print(call, " %s", components[i]);
    call_print(call, "\nSHA256:\n");
    digest_text("SHA256", "", 0, digest);
    for (size_t i = 0; i < COUNT_OF(components); i++)
        for (size_t j = 0; j < COUNT_OF(indexes); j++)
            call_print(call, " %s 0 %s/%s\n", digest, components[i], indexes[j]);
    call_faked(call, "apt's lists of %s from %s, which are empty", suite, call->host);
    return call_status(call, 200, TYPE_BYTES);
}

static bool serve(struct call *call)
{
    const char *rest = text_after(strstr(call->path, "/dists/"), "/dists/");

    if (!rest || !call_is(call, "GET") || !decoy_sandbox_installs(call->flow->sandbox))
        return false;

    const char *suite = call_format(call, "%.*s", (int)strcspn(rest, "/"), rest);

    if (text_plain(suite, "-_.") && text_is(rest + strlen(suite), "/Release"))
        return release(call, suite);
    return text_among(basename(rest), "Packages Sources") && call_status(call, 200, TYPE_BYTES);
}

const struct web_decoy apt_decoy = {"apt", serve};
