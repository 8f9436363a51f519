// SPDX-License-Identifier: BSD-3-Clause
// `sallyport check`: loads a policy and the files that it names, as attaching would.
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/os/pathname.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "cli/command.h"
#include "cli/offline.h"
#include "cli/warnings.h"
#include "policy/judge.h"
#include "policy/load/assets.h"
#include "policy/load/compile.h"
#include "policy/load/decoys/outline.h"
#include "policy/load/indexer.h"
#include "policy/model_api.h"
#include "policy/packages/package.h"

struct check {
    const char *path;
    const char *config;
    bool json;
    bool no_files;
    json_t *warnings;
    json_t *decoys; // from decoys_outline()
};

// Adds what each archive holds to its row.
static bool check_archives(const struct policy *policy, const struct assets *assets, json_t *rows,
                           struct error *error)
{
    size_t i, archive = 0;
    json_t *row;

    json_array_foreach (rows, i, row) {
        if (strcmp(text_of(row, "list"), "archives") != 0)
            continue;

        int index = indexer_run(assets->archives.fds[archive], LIMIT_ARCHIVE_BYTES, error);

        if (index < 0)
            return assets_name_archive(policy, assets, archive, error);
        fd_close(&index);
        json_object_set_new(row, "holds", json_string(error->text));
        archive++;
    }
    return true;
}

static bool check_files(const struct policy *policy, const struct check *check, struct error *error)
{
    char *folder = path_folder(check->path);
    struct assets assets;
    bool ok = assets_read(policy, folder, NULL, NULL, &assets, error) &&
              check_archives(policy, &assets, check->decoys, error);

    json_array_extend(check->warnings, assets.warnings);
    assets_clear(&assets);
    free(folder);
    return ok;
}

// The compiler knows only the built-in metadata addresses, and not the configuration's.
static bool check_rule(const struct policy *policy, const struct site *site, const char *path,
                       const struct rule *rule, struct error *error)
{
    if (!rule->connect_port)
        return true;

    struct ruling allowed = {.verdict = VERDICT_ALLOW, .rule = rule};
    struct destination to = {.proto = IPPROTO_TCP};

    if (judge_resolved(policy, site, &to, &allowed, &rule->connect_addr).reason == REASON_METADATA)
        return fail(error, "%s:%u: 'connect_to' can never name a metadata address", path,
                    rule->line);
    return true;
}

static struct policy *load(struct check *check, struct error *error)
{
    struct site *site = offline_site(check->config, error);
    struct policy *policy = site ? policy_from_file(check->path, error) : NULL;
    check->decoys = policy ? decoys_outline(policy) : NULL;

    bool ok = policy && (check->no_files || check_files(policy, check, error));

    for (size_t i = 0; ok && i < policy_outline(policy).allow_count; i++)
        ok = check_rule(policy, site, check->path, policy_allow_rule(policy, i), error);
    site_free(site);
    if (ok)
        return policy;
    policy_release(policy);
    return NULL;
}

static json_t *names_json(const struct package_names *names)
{
    json_t *list = json_array();

    for (size_t i = 0; i < names->count; i++)
        json_array_append_new(list, json_string(REL(REL(names->patterns)[i])));
    return list;
}

// A row for each rule with `packages` and each of its ecosystems, with the names as they are read.
static json_t *packages_json(const struct policy *policy)
{
    json_t *rows = json_array();
    char date[TIMESTAMP_SIZE];

    for (size_t i = 0; i < policy_outline(policy).allow_count; i++) {
        const struct rule *rule = policy_allow_rule(policy, i);
        const struct package_rules *rules = rule_packages(rule);

        for (int which = 0; rules && which < ECOSYSTEM_COUNT; which++)
            if (has_ecosystem(rules, which))
                json_array_append_new(
                    rows,
                    json_pack("{ss si ss ss? so so?}", "rule", rule->name, "line", (int)rule->line,
                              "ecosystem", ecosystem_name((enum ecosystem)which), "before",
                              rules->before ? timestamp_format(rules->before, date) : NULL, "deny",
                              names_json(&rules->deny[which]), "only",
                              rules->has_only ? names_json(&rules->only[which]) : NULL));
    }
    return rows;
}

static void print_packages(const struct policy *policy)
{
    json_t *rows = packages_json(policy), *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        printf("  line %d limits %s's packages: %zu denied", (int)number_of(row, "line"),
               text_of(row, "ecosystem"), json_array_size(json_object_get(row, "deny")));
        if (json_is_array(json_object_get(row, "only")))
            printf(", only %zu allowed", json_array_size(json_object_get(row, "only")));
        if (text_of(row, "before"))
            printf(", published before %s", text_of(row, "before"));
        putchar('\n');
    }
    json_decref(rows);
}

// A row for each rule with the profile "model-api".
static json_t *models_json(const struct policy *policy)
{
    json_t *rows = json_array();

    for (size_t i = 0; i < policy_outline(policy).allow_count; i++) {
        const struct rule *rule = policy_allow_rule(policy, i);
        const struct model_rules *rules = rule_model(rule);

        if (!rules)
            continue;
        json_t *row = json_pack("{ss si sI}", "rule", rule->name, "line", (int)rule->line, "tokens",
                                (json_int_t)rule->budget.tokens);

        for (size_t which = 0; which < MODEL_LISTS; which++) {
            json_t *list = json_array();

            for (size_t j = 0; j < rules->lists[which].count; j++)
                json_array_append_new(list, json_string(REL(REL(rules->lists[which].patterns)[j])));
            json_object_set_new(row, model_list_names[which], list);
        }
        json_array_append_new(rows, row);
    }
    return rows;
}

static void print_words(const char *label, const json_t *list, const char *if_none)
{
    printf("%s%s", label, json_array_size(list) ? "" : if_none);
    for (size_t i = 0; i < json_array_size(list); i++)
        printf(" %s", json_string_value(json_array_get(list, i)));
}

static void print_models(const struct policy *policy)
{
    json_t *rows = models_json(policy), *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        printf("  line %d is a model API", (int)json_integer_value(json_object_get(row, "line")));
        print_words("; models:", json_object_get(row, "names"), " any");
        print_words("; the provider's tools:", json_object_get(row, "provider_tools"), " none");
        putchar('\n');
    }
    json_decref(rows);
}

static void print_decoys(const json_t *rows)
{
    const json_t *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        printf("  line %d is in decoys.%s", (int)number_of(row, "line"), text_of(row, "list"));
        print_words(flag_of(row, "expected") ? "; expected hosts:" : "; hosts:",
                    json_object_get(row, "hosts"), " those of its file");
        if (text_of(row, "holds"))
            printf("; %s", text_of(row, "holds"));
        putchar('\n');
    }
}

static int recorded_rules(const struct policy *policy)
{
    int count = 0;

    for (size_t i = 0; i < policy_outline(policy).allow_count; i++)
        count += policy_allow_rule(policy, i)->records;
    return count;
}

static void print_json(const struct policy *policy, const char *digest, const struct check *check)
{
    struct policy_outline outline = policy_outline(policy);
    json_t *needs = json_array();
    size_t alarms, count;
    const struct privilege *privileges = policy_privileges(policy, &count);

    policy_alarms(policy, &alarms);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(
            needs, json_pack("{ss so si}", "kind", privilege_kind_name(privileges[i].kind), "value",
                             json_text(REL(privileges[i].text)), "line", (int)privileges[i].line));
    offline_print(json_pack("{sb ss ss si si si so so so s{sb si} sO sO}", "ok", true, "digest",
                            digest, "on_deny", verdict_name(policy_on_deny(policy)), "allow",
                            (int)outline.allow_count, "deny", (int)outline.deny_count, "alarms",
                            (int)alarms, "privileges", needs, "packages", packages_json(policy),
                            "models", models_json(policy), "record", "all", policy_records(policy),
                            "rules", recorded_rules(policy), "decoys", check->decoys, "warnings",
                            check->warnings));
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static void print_text(const struct policy *policy, const char *digest, const struct check *check)
{
    struct policy_outline outline = policy_outline(policy);
    size_t alarms, count;
    const struct privilege *privileges = policy_privileges(policy, &count);
    char text[1024];

    policy_alarms(policy, &alarms);
    printf("%s: ok: %zu allow rule%s, %zu deny rule%s, %zu alarm%s, on_deny %s\n", check->path,
           outline.allow_count, plural(outline.allow_count), outline.deny_count,
           plural(outline.deny_count), alarms, plural(alarms),
           verdict_name(policy_on_deny(policy)));
    printf("  digest %s\n", digest);
    for (size_t i = 0; i < count; i++)
        printf("  line %u uses %s: %s\n", privileges[i].line,
               privilege_kind_name(privileges[i].kind),
               text_printable(text, sizeof(text), REL(privileges[i].text),
                              strlen(REL(privileges[i].text))));
    print_packages(policy);
    print_models(policy);
    print_decoys(check->decoys);
    if (policy_records(policy) || recorded_rules(policy) > 0)
        printf("  records the HTTP of %d allow rule%s%s\n", recorded_rules(policy),
               plural((size_t)recorded_rules(policy)),
               policy_records(policy) ? ", and all that is denied" : "");
    warnings_print(check->warnings);
}

static int run_check(int argc, char **argv)
{
    static const struct option options[] = {{"config", required_argument, NULL, 'c'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"no-files", no_argument, NULL, 'n'},
                                            {0}};
    char digest[2 * DIGEST_SIZE + 1];
    struct check check = {0};
    struct error error;

    for (int option; (option = command_option(argc, argv, "", options)) != -1;) {
        if (option == 'c')
            check.config = optarg;
        check.json |= option == 'j';
        check.no_files |= option == 'n';
    }
    if (argc - optind != 1)
        return usage_error("name one policy file");
    check.path = argv[optind];

    check.warnings = json_array();

    struct policy *policy = load(&check, &error);

    if (!policy) {
        diagnose("%s", error.text);
        if (check.json)
            offline_print(json_pack("{sb so}", "ok", false, "error", json_text(error.text)));
        json_decref(check.decoys);
        json_decref(check.warnings);
        return EXIT_USAGE;
    }
    warnings_add_rules(check.warnings, policy);
    warnings_add_labels(check.warnings, policy, check.path);
    hex_encode(digest, policy_digest(policy), DIGEST_SIZE);
    if (check.json)
        print_json(policy, digest, &check);
    else
        print_text(policy, digest, &check);
    json_decref(check.decoys);
    json_decref(check.warnings);
    policy_release(policy);
    return offline_finish(EXIT_SUCCESS);
}

static const struct command check_command = {
    .name = "check",
    .summary = "Check that a policy loads, and say what it uses",
    .usage = "[OPTION...] POLICY",
    .help = "Exits 0 if the policy loads, and 2 with the file, line and cause if it does not.\n"
            "\n"
            "Options:\n"
            "  --config FILE  Check the gateway's configuration too, and the policy under it\n"
            "  --no-files     Do not read the secrets and other files that the policy names\n"
            "  --json         Print one JSON object\n"
            "\n"
            "Examples:\n"
            "  sallyport check conf/example.conf\n",
    .run = run_check,
};
COMMAND(check_command);
