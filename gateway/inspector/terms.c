// SPDX-License-Identifier: BSD-3-Clause
// Counts budgets, and joins a rule to its part of the assets. It reads no traffic.
#include "inspector/terms.h"

#include <stdlib.h>

#include "inspector/verifier.h"

static const char *asset(const struct tenant *tenant, const char *kind, const struct rule *rule)
{
    return json_string_value(json_object_get(json_object_get(tenant->assets, kind), rule->name));
}

static struct trust_id identify(const struct rule *rule, const char *authorities)
{
    struct trust_id id = {0};

    if (!authorities && rule->pin_count == 0 && rule->connect_port == 0)
        return id;
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    uint64_t counts[] = {rule->connect_port, rule->pin_count};
    INVARIANT(hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL) &&
              EVP_DigestUpdate(hash, counts, sizeof(counts)) &&
              EVP_DigestUpdate(hash, &rule->connect_addr, sizeof(rule->connect_addr)) &&
              EVP_DigestUpdate(hash, rule->pins, rule->pin_count * PIN_SIZE) &&
              EVP_DigestUpdate(hash, authorities, authorities ? strlen(authorities) + 1 : 0) &&
              EVP_DigestFinal_ex(hash, id.bytes, NULL));
    EVP_MD_CTX_free(hash);
    return id;
}

static void bind_rule(struct tenant *tenant, struct terms *terms, const struct rule *rule)
{
    const char *authorities = asset(tenant, "cas", rule);

    if (rule->ca_file && !authorities)
        authorities = ""; // trusts nobody, rather than everybody
    terms->rule = rule;
    terms->secret = rule->secret_header ? asset(tenant, "secrets", rule) : NULL;
    terms->authorities = authorities ? verifier_private_store(authorities) : NULL;
    terms->trust = identify(rule, authorities);
}

struct terms *terms_of(struct tenant *tenant, const struct rule *rule)
{
    struct terms *terms = LIST_FIRST(&tenant->terms);

    while (terms && (terms->rule ? terms->rule != rule : strcmp(terms->name, rule->name) != 0))
        terms = LIST_NEXT(terms, link);
    if (terms) {
        LIST_REMOVE(terms, link);
    } else {
        terms = must_alloc(sizeof(*terms));
        terms->name = must_strdup(rule->name);
    }
    LIST_INSERT_HEAD(&tenant->terms, terms, link);
    if (!terms->rule)
        bind_rule(tenant, terms, rule);
    return terms;
}

void terms_unbind(struct tenant *tenant)
{
    for (struct terms *terms = LIST_FIRST(&tenant->terms); terms; terms = LIST_NEXT(terms, link)) {
        X509_STORE_free(terms->authorities);
        terms->authorities = NULL;
        terms->rule = NULL;
        terms->secret = NULL;
    }
}

void terms_free_all(struct tenant *tenant)
{
    terms_unbind(tenant);
    for (struct terms *terms = LIST_FIRST(&tenant->terms), *next; terms; terms = next) {
        next = LIST_NEXT(terms, link);
        json_decref(terms->names);
        free(terms->name);
        free(terms);
    }
    LIST_INIT(&tenant->terms);
}

static bool would_pass(uint64_t limit, uint64_t spent, uint64_t more)
{
    return limit != 0 && more != 0 && (spent > limit || more > limit - spent);
}

enum reason terms_check(const struct terms *terms, const char *wildcard_name, uint64_t bytes)
{
    const struct budget *budget = &terms->rule->budget;

    if (would_pass(budget->requests, terms->requests, 1))
        return REASON_BUDGET_REQUESTS;
    // A relay opens with no byte, and is of no use with none to spend.
    if (would_pass(budget->bytes_out, terms->bytes_out, bytes ? bytes : 1))
        return REASON_BUDGET_BYTES;
    if (wildcard_name && would_pass(budget->names, json_object_size(terms->names), 1) &&
        !json_object_get(terms->names, wildcard_name))
        return REASON_BUDGET_NAMES;
    return REASON_NONE;
}

enum reason terms_spend_bytes(struct terms *terms, uint64_t bytes)
{
    if (would_pass(terms->rule->budget.bytes_out, terms->bytes_out, bytes))
        return REASON_BUDGET_BYTES;
    terms->bytes_out += bytes;
    return REASON_NONE;
}

void terms_count_request(struct terms *terms, const char *wildcard_name)
{
    terms->requests++;
    if (!wildcard_name)
        return;
    if (!terms->names)
        terms->names = json_object();
    INVARIANT(json_object_set_nocheck(terms->names, wildcard_name, json_true()) == 0);
}
