// SPDX-License-Identifier: BSD-3-Clause
// Signs receipts, and checks those that anyone may have edited.
#include "control/log/receipt.h"

#include <inttypes.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/pathname.h"
#include "base/text.h"
#include "control/background.h"
#include "control/log/event_log.h"
#include "control/log/gateway_name.h"
#include "control/log/log_file.h"
#include "control/ports/port.h"

#define KEY_FILE "receipt.key"
#define CONTEXT "sallyport receipt v1\n"

enum {
    RECEIPT_VERSION = 1,
    SIGNATURE_SIZE = 64,
};

static EVP_PKEY *key;
static struct log_file file = {.name = RECEIPTS_FILE, .fd = -1};

static bool save_key(const char *path, bool private, struct error *error)
{
    BIO *out = BIO_new(BIO_s_mem());
    char *text = NULL;

    INVARIANT(out && (private ? PEM_write_bio_PrivateKey(out, key, NULL, NULL, 0, NULL, NULL)
                              : PEM_write_bio_PUBKEY(out, key)));
    size_t size = (size_t)BIO_get_mem_data(out, &text);
    bool saved = file_replace(path, text, size, private ? 0600 : 0644, error);

    BIO_free(out);
    return saved;
}

static bool load_key(const char *path, struct error *error)
{
    bool fresh = access(path, F_OK) != 0;
    BIO *in = fresh ? NULL : BIO_new_file(path, "r");

    if (fresh)
        key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    else if (in)
        key = PEM_read_bio_PrivateKey(in, NULL, NULL, (char[]){""});
    BIO_free(in);
    if (!key || !EVP_PKEY_is_a(key, "ED25519"))
        return fail(error, "%s is not an Ed25519 private key", path);
    if (fresh && !save_key(path, true, error))
        return false;
    if (fresh)
        background_sync(path);
    return true;
}

bool receipts_start(struct error *error)
{
    char *private = path_join(control.evidence_folder, KEY_FILE);
    char *public = path_join(control.evidence_folder, RECEIPT_PUBLIC_KEY_FILE);
    bool loaded = load_key(private, error) && save_key(public, false, error);

    free(private);
    free(public);
    return loaded && log_file_open(&file, error);
}

void receipts_flush(void)
{
    if (log_file_flush(&file) && log_file_is_full(&file))
        log_file_rotate(&file);
}

const char *receipts_unwritten(size_t *size)
{
    *size = file.pending_size;
    return file.pending;
}

void receipts_stop(void)
{
    if (log_file_flush(&file))
        return;
    // The gateway's standard error is the last place that can keep them.
    diagnose("%s/" RECEIPTS_FILE " cannot be written; these receipts are not in it:",
             control.state);
    fwrite(file.pending, 1, file.pending_size, stderr);
    event_log_lost(NULL, LOSS_DISK_FULL, 0, "the last receipts are not in " RECEIPTS_FILE);
}

static char *write_payload(const struct sandbox *sandbox)
{
    json_t *payload = json_pack(
        "{sssssIs{}sssIsIsssbso}", "sandbox", sandbox->name, "version", SALLYPORT_VERSION,
        "sandbox_id", (json_int_t)sandbox->id, "labels", "port", sandbox->kind->name, "attached",
        (json_int_t)sandbox->attached, "detached", (json_int_t)(clock_wall() / SECOND), "cause",
        sandbox->detach_cause, "quarantined", sandbox_is_cut(sandbox), "policies",
        sandbox_policies_to_json(sandbox));

    json_object_set_new(payload, "gateway", json_string(gateway_name()));
    json_object_set(payload, "labels", json_object_get(sandbox->spec->json, "labels"));
    json_object_update_new(payload, hash_chain_to_json(&sandbox->hash_chain));
    char *text = json_dumps(payload, JSON_COMPACT | JSON_ENSURE_ASCII);

    INVARIANT(text);
    json_decref(payload);
    return text;
}

json_t *receipt_issue(const struct sandbox *sandbox)
{
    char *payload = write_payload(sandbox);
    char *message = must_format(CONTEXT "%s", payload);
    EVP_MD_CTX *signer = EVP_MD_CTX_new();
    uint8_t signature[SIGNATURE_SIZE];
    size_t size = sizeof(signature);

    INVARIANT(signer && EVP_DigestSignInit(signer, NULL, NULL, NULL, key) == 1 &&
              EVP_DigestSign(signer, signature, &size, (uint8_t *)message, strlen(message)) == 1);
    json_t *receipt = json_pack("{sissso}", "v", RECEIPT_VERSION, "payload", payload, "signature",
                                json_hex(signature, size));

    size = json_dumpb(receipt, NULL, 0, JSON_COMPACT);
    char *line = log_file_reserve(&file, size + 1);

    line[json_dumpb(receipt, line, size, JSON_COMPACT)] = '\n';
    file.pending_size += size + 1;
    receipts_flush();
    EVP_MD_CTX_free(signer);
    free(message);
    free(payload);
    return receipt;
}

static bool is_signed_by(EVP_PKEY *signer, const char *message, const uint8_t *signature)
{
    EVP_MD_CTX *checker = EVP_MD_CTX_new();
    bool good = checker && EVP_DigestVerifyInit(checker, NULL, NULL, NULL, signer) == 1 &&
                EVP_DigestVerify(checker, signature, SIGNATURE_SIZE, (const uint8_t *)message,
                                 strlen(message)) == 1;

    EVP_MD_CTX_free(checker);
    return good;
}

static bool is_signed(const char *payload, const uint8_t *signature, const char *public_keys,
                      struct error *error)
{
    BIO *in = BIO_new_mem_buf(public_keys, -1);
    char *message = must_format(CONTEXT "%s", payload);
    bool good = false;

    fail(error, "the key is not an Ed25519 public key in PEM");
    for (EVP_PKEY *signer; in && !good && (signer = PEM_read_bio_PUBKEY(in, NULL, NULL, NULL));) {
        if (EVP_PKEY_is_a(signer, "ED25519"))
            good =
                is_signed_by(signer, message, signature) ||
                fail(error, "this key did not sign the receipt, or the receipt has been changed");
        EVP_PKEY_free(signer);
    }
    free(message);
    BIO_free(in);
    return good;
}

json_t *receipt_open(const json_t *receipt, const char *public_keys, struct error *error)
{
    const char *payload = text_of(receipt, "payload");
    const char *digits = text_of(receipt, "signature");
    uint8_t signature[SIGNATURE_SIZE];

    if (number_of(receipt, "v") != RECEIPT_VERSION || !payload || !digits ||
        !hex_decode(signature, sizeof(signature), digits)) {
        fail(error, "it is not a receipt of version %d", RECEIPT_VERSION);
        return NULL;
    }
    if (!is_signed(payload, signature, public_keys, error))
        return NULL;
    fail(error, "the receipt's payload is not JSON");
    return json_loads(payload, 0, NULL);
}

// A run that outlived an upgrade may begin with lines that name no gateway.
static bool is_other_gateways(const json_t *payload, const json_t *own)
{
    const json_t *gateway = json_object_get(own, "gateway");

    return json_is_string(gateway) && !json_equal(gateway, json_object_get(payload, "gateway"));
}

// A line that is passed over must be an event, and must not pose as one of this sandbox's.
static bool check_foreign(const json_t *payload, const json_t *own, const struct hash_chain *chain,
                          struct error *error)
{
    uint64_t id = number_of(own, "sandbox_id");
    bool named = json_equal(json_object_get(own, "sandbox"), json_object_get(payload, "sandbox"));
    bool during = chain->seq > 0 && chain->seq < number_of(payload, "events");
    bool poses = id == number_of(payload, "sandbox_id") || (named && (during || id == 0));

    if (!own)
        return fail(error, "it is not a whole event");
    return !poses ||
           fail(error, "it names the sandbox, but is not part of its chain: it was added, or "
                       "reformatted as by jq");
}

bool receipt_read_line(const json_t *payload, const char *text, size_t size,
                       struct hash_chain *chain, json_t *warc, struct error *error)
{
    json_t *event = json_loadb(text, size, JSON_REJECT_DUPLICATES, NULL);
    const json_t *own = json_object_get(event, "sallyport");
    // Editors and shells change how a line ends, which is no part of what was signed.
    char *line = memcpy(must_alloc(size + 1), text, size);
    bool good = true;

    line[size++] = '\n';
    if (is_other_gateways(payload, own)) {
        // Its names and ids have nothing to do with this one's.
    } else if (hash_chain_line_id(line, size) != number_of(payload, "sandbox_id")) {
        good = check_foreign(payload, own, chain, error);
    } else {
        json_array_append(warc, json_object_get(event, "warc"));
        good = hash_chain_replay(chain, line, size, error);
    }
    free(line);
    json_decref(event);
    return good;
}

// The head fixes every line, and so the totals too.
bool receipt_matches(const json_t *payload, const struct hash_chain *chain, struct error *error)
{
    json_t *head = json_hex(chain->head, DIGEST_SIZE);
    bool same = json_equal(head, json_object_get(payload, "head"));

    json_decref(head);
    if (chain->seq != number_of(payload, "events"))
        return fail(
            error, "the log has %" PRIu64 " of the sandbox's events, and the receipt says %" PRIu64,
            chain->seq, number_of(payload, "events"));
    return same || fail(error, "the log's last hash is not the one that was signed");
}
