// SPDX-License-Identifier: BSD-3-Clause
// What the files that compile a policy share. A function that returns false has reported why.
#pragma once

#include <jansson.h>

#include "policy/judge.h"
#include "policy/load/arena.h"
#include "policy/load/conf_text.h"
#include "policy/match.h"

enum {
    MOST_PROFILES = 16
};

struct loader {
    struct conf conf;
    struct policy *policy;
    struct arena *arena;
    json_t *names;                                 // the line of each rule, by name
    json_t *watched;                               // the names in the alarms' `rules`
    const struct profile *profiles[MOST_PROFILES]; // compiled on first use
};

void load_privilege(struct loader *loader, const config_setting_t *at, enum privilege_kind kind,
                    const char *text);
void load_warning(struct loader *loader, const config_setting_t *at, const char *format, ...)
    PRINTF_LIKE(3, 4);

// A list that may be absent, but neither empty nor longer than `most`.
bool load_list(struct conf *conf, const config_setting_t *group, const char *key, size_t most,
               const config_setting_t **out);
// An optional string that is not empty and has no control character, copied to the arena.
bool load_text(struct loader *loader, const config_setting_t *group, const char *key,
               relative_text *out);
// The same for a path, which is noted as a privilege.
bool load_file_name(struct loader *loader, const config_setting_t *group, const char *key,
                    enum privilege_kind kind, relative_text *out);
bool load_on_deny(struct conf *conf, const config_setting_t *group, enum verdict *out);

// `hosts` and `addresses`, one of which is required.
bool load_targets(struct loader *loader, const config_setting_t *group, struct acl_entry *entry);
// Fails, and shows the right form if the text is one of the usual mistakes.
bool load_refuse_host(struct conf *conf, const config_setting_t *item, const char *text);
// `protocol` and `ports`, for the entry's names and addresses alike. `protocols` is the default.
bool load_service(struct loader *loader, const config_setting_t *group, unsigned protocols,
                  struct acl_entry *entry);
// Ports 443 and 80, which a name has unless it is given others.
void load_web_ports(struct loader *loader, struct service *service);
// `methods` and `paths`.
bool load_filter(struct conf *conf, struct arena *arena, const config_setting_t *group,
                 struct request_filter *filter);
bool load_profiles(struct loader *loader, const config_setting_t *group, struct acl_entry *entry);
// `packages`, after the rest of an allow rule.
bool load_packages(struct loader *loader, const config_setting_t *group, struct acl_entry *entry);
// Warns, once all allow rules are loaded, of one that undoes the `packages` of another.
void lint_packages(struct loader *loader);
// `model`, once the rule's other keys are loaded; and `api` and `work` in a profile's filter.
bool load_model(struct loader *loader, const config_setting_t *group, struct acl_entry *entry);
bool load_model_endpoint(struct conf *conf, const config_setting_t *group,
                         struct request_filter *filter);
// Files a finished entry under each of its targets.
bool load_into_index(struct loader *loader, const config_setting_t *at, struct index *index,
                     const struct acl_entry *entry);

// Warns of what a loaded rule says but hardly means.
void lint_rule(struct loader *loader, const config_setting_t *group, const struct acl_entry *entry,
               bool is_allow);

// Comes before the rules, since a rule that an alarm names wins a tie with another.
bool load_watched_names(struct loader *loader);
bool load_rules(struct loader *loader);
bool load_alarms(struct loader *loader);

// Refuses rules that contradict each other.
bool check_conflicts(const struct policy *policy, struct error *error);
bool services_overlap(const struct service *a, const struct service *b);
