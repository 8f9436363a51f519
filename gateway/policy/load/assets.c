// SPDX-License-Identifier: BSD-3-Clause
// Reads the files that a policy names: secrets, certificates, and what its decoys serve.
#include "policy/load/assets.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/os/file.h"
#include "base/text.h"
#include "policy/load/decoys/decoys.h"
#include "policy/load/secret_file.h"
#include "policy/model.h"

enum {
    ASSETS_VERSION = 1,
};

static int open_directly(void *context, const char *path, int flags, struct error *error)
{
    int fd = open(path, flags);

    (void)context;
    if (fd < 0)
        fail_errno(error, "cannot open %s", path);
    return fd;
}

// `rule` is the one whose secret this is, or NULL.
static json_t *read_line(struct asset_reader *reader, const char *name, const struct rule *rule,
                         size_t least, size_t most)
{
    const char *prefix = rule ? REL_OR_NULL(rule->secret_prefix) : NULL;
    struct error cause;
    size_t size;
    char *bytes = asset_read(reader, name, 0, LIMIT_SECRET_BYTES, &size);
    json_t *value = NULL;

    if (!bytes)
        return NULL;

    const char *text = secret_file_value(name, bytes, size, least, most, &cause);

    if (!text) {
        asset_refuse_as(reader, &cause);
    } else if (prefix && !is_printable(prefix, 0, most)) {
        asset_refuse(reader, name, "the rule's 'prefix' must be printable ASCII");
    } else {
        const char *doubt = secret_file_doubt(text, rule ? rule_secret_header(rule) : NULL, prefix);

        if (!doubt && rule && strlen(text) <= LIMIT_SHORT_SECRET_BYTES)
            doubt = "the value is too short to be masked in replies; use a longer one";
        value = json_sprintf("%s%s", prefix ? prefix : "", text);
        if (doubt) {
            fail(&cause, "%s:%u: %s: %s", REL(reader->policy->origin), reader->line, name, doubt);
            json_array_append_new(reader->warnings, json_text(cause.text));
        }
    }
    explicit_bzero(bytes, size);
    free(bytes);
    return value;
}

// Only the certificates are passed on, in case the file also holds a key.
static json_t *read_certificates(struct asset_reader *reader, const char *name)
{
    size_t size;
    char *bytes = asset_read(reader, name, 0, LIMIT_ASSET_BYTES, &size);

    if (!bytes)
        return NULL;

    struct error cause;

    if (!file_text_start(name, bytes, size, &cause)) {
        asset_refuse_as(reader, &cause);
        free(bytes);
        return NULL;
    }

    BIO *in = BIO_new_mem_buf(bytes, (int)text_from_editor(bytes, size)),
        *out = BIO_new(BIO_s_mem());
    json_t *pem = NULL;
    char *text;

    INVARIANT(in && out);
    for (X509 *certificate; (certificate = PEM_read_bio_X509(in, NULL, NULL, (char[]){""}));) {
        INVARIANT(PEM_write_bio_X509(out, certificate));
        X509_free(certificate);
    }

    long length = BIO_get_mem_data(out, &text);

    if (length > 0 && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE)
        pem = json_stringn(text, (size_t)length);
    else if (strncmp(bytes, "\x30\x82", 2) == 0)
        asset_refuse(reader, name,
                     "the file is DER; convert it with: openssl x509 -inform der -in FILE");
    else
        asset_refuse(reader, name, "expected PEM certificates");
    ERR_clear_error();
    BIO_free(in);
    BIO_free(out);
    free(bytes);
    return pem;
}

static bool add_honeytoken(struct asset_reader *reader, const struct listed_honeytoken *token,
                           json_t *tokens)
{
    reader->line = token->line;

    json_t *value = token->value.offset ? json_string(REL(token->value))
                                        : read_line(reader, REL(token->file), NULL,
                                                    HONEYTOKEN_LEAST, HONEYTOKEN_MOST);

    return value && json_array_append_new(tokens, json_pack("{ss so}", "name", REL(token->name),
                                                            "value", value)) == 0;
}

// Takes `value`, which is NULL after a failure.
static bool store_text(struct arena *arena, relative_text *out, json_t *value)
{
    REL_SET(*out, arena_text(arena, json_string_value(value)));
    json_decref(value);
    return out->offset != 0;
}

static bool add_rule_files(struct asset_reader *reader, const struct rule *rule,
                           struct arena *arena)
{
    struct rule_asset *asset = (struct rule_asset *)(void *)arena->bytes + rule->asset_index;

    reader->line = rule->line;
    if (rule->secret_file.offset &&
        !store_text(arena, &asset->secret,
                    read_line(reader, REL(rule->secret_file), rule, 1, LIMIT_SECRET_BYTES)))
        return false;
    return !rule->ca_file.offset ||
           store_text(arena, &asset->authorities, read_certificates(reader, REL(rule->ca_file)));
}

// A secret may gain a prefix as long as itself, and PEM grows a little when it is written anew.
static bool open_rule_assets(const struct policy *policy, struct arena *arena, struct error *error)
{
    size_t table = (policy->asset_count + 1) * sizeof(struct rule_asset);
    size_t texts = size_min(policy->asset_count, LIMIT_ASSET_FILES) * LIMIT_SECRET_BYTES +
                   2 * (size_t)LIMIT_ASSET_BYTES;

    return arena_open(arena, table + (policy->asset_count ? texts : 0), error) &&
           arena_alloc(arena, table);
}

static bool add_webhook_key(struct asset_reader *reader, const struct alarm_rule *alarm,
                            json_t *keys)
{
    const char *file = REL_OR_NULL(alarm->webhook_key_file);

    reader->line = alarm->line;
    return json_array_append_new(keys, file ? read_line(reader, file, NULL, 1, LIMIT_SECRET_BYTES)
                                            : json_null()) == 0;
}

bool assets_read(const struct policy *policy, const char *folder, assets_open_fn *open_file,
                 void *context, struct assets *out, struct error *error)
{
    struct asset_reader reader = {.policy = policy,
                                  .folder = folder,
                                  .open_file = open_file ? open_file : open_directly,
                                  .context = context,
                                  .warnings = json_array(),
                                  .decoys_file =
                                      open_memstream(&out->decoys_file, &out->decoys_size),
                                  .archives = &out->archives,
                                  .error = error};
    const struct decoys *decoys = &policy->decoys;
    json_t *tokens = json_array();
    bool ok = open_rule_assets(policy, &out->inspector, error);

    out->decoys =
        json_pack("{si ss sb sb so}", "version", ASSETS_VERSION, "cloud", REL(decoys->cloud),
                  "installs", decoys->installs, "record", policy->records, "honeytokens", tokens);
    out->archives.count = 0;
    out->webhook_keys = json_array();
    out->warnings = reader.warnings;
    INVARIANT(reader.decoys_file && out->decoys && out->webhook_keys);
    for (size_t i = 0; ok && i < policy->allow_count; i++)
        ok = add_rule_files(&reader, &REL(policy->allows)[i].rule, &out->inspector);
    for (size_t i = 0; ok && i < policy->alarm_count; i++)
        ok = add_webhook_key(&reader, &REL(policy->alarms)[i], out->webhook_keys);
    for (size_t i = 0; ok && i < decoys->honeytoken_count; i++)
        ok = add_honeytoken(&reader, &REL(decoys->honeytokens)[i], tokens);
    ok = ok && read_decoy_entries(&reader, out->decoys);
    INVARIANT(fputc(0, reader.decoys_file) == 0 &&
              json_dumpf(out->decoys, reader.decoys_file, JSON_COMPACT) == 0 &&
              fclose(reader.decoys_file) == 0);
    if (!ok)
        assets_clear(out);
    return ok;
}

void assets_clear(struct assets *assets)
{
    arena_close(&assets->inspector);
    json_decref(assets->decoys);
    free(assets->decoys_file);
    json_decref(assets->webhook_keys);
    json_decref(assets->warnings);
    for (size_t i = 0; i < assets->archives.count; i++)
        fd_close(&assets->archives.fds[i]);
    *assets = (struct assets){0};
}

bool assets_name_archive(const struct policy *policy, const struct assets *assets, size_t index,
                         struct error *message)
{
    const json_t *entry = json_array_get(json_object_get(assets->decoys, "archives"), index);
    struct error cause = *message;

    return fail(message, "%s:%u: %s: %s", REL(policy->origin), (unsigned)number_of(entry, "line"),
                text_of(entry, "file"), cause.text);
}
