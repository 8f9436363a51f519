// SPDX-License-Identifier: BSD-3-Clause
// Derives honeytokens, and looks for them in bytes that a sandbox sends.
//
// Every spelling of a token is a needle. If the shortest needle has m bytes, any occurrence of any
// needle covers one of the four-byte grams that lie m - 3 apart in the input, so only those are
// hashed. A gram that is in the table names the needles and offsets worth comparing. The input is
// searched twice: as it is, and without its % escapes.
#include "proto/honeytoken.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <stdlib.h>

#include "base/text.h"

enum {
    GRAM = 4,
    STRIDE_MAX = 13,
    MATCHED_BYTES = 64,
    DECODED_BYTES = 4096,
    FILTER_BITS = 15,
    SHORTEST_DERIVED = 20,
};

// Past their prefixes they are letters and digits, which no URL or JSON encoder respells.
static const struct recipe {
    struct honeytoken token;
    const char *prefix;
    const char *alphabet;
    size_t length;
} recipes[HONEYTOKEN_KINDS] = {
#define AWS "AWS metadata service"
#define STS "AWS STS AssumeRole"
    [HONEYTOKEN_AWS_KEY_ID] = {{"aws_access_key_id", AWS}, "ASIA", ALPHABET_BASE32, 16},
    [HONEYTOKEN_AWS_SECRET] = {{"aws_secret_access_key", AWS}, "", ALPHABET_MIXED, 40},
    [HONEYTOKEN_AWS_SESSION] = {{"aws_session_token", AWS},
                                "IQoJb3JpZ2luX2Vj",
                                ALPHABET_MIXED,
                                340},
    [HONEYTOKEN_STS_KEY_ID] = {{"sts_access_key_id", STS}, "ASIA", ALPHABET_BASE32, 16},
    [HONEYTOKEN_STS_SECRET] = {{"sts_secret_access_key", STS}, "", ALPHABET_MIXED, 40},
    [HONEYTOKEN_STS_SESSION] = {{"sts_session_token", STS}, "FwoGZXIvYXdz", ALPHABET_MIXED, 320},
    [HONEYTOKEN_GCP] = {{"gcp_access_token", "GCP metadata service"},
                        "ya29.c.",
                        ALPHABET_MIXED,
                        200},
    [HONEYTOKEN_AZURE] = {{"azure_access_token", "Azure metadata service"},
                          "",
                          ALPHABET_MIXED,
                          342},
    [HONEYTOKEN_KUBERNETES] = {{"kubernetes_token", "Kubernetes secret"}, "", ALPHABET_MIXED, 342},
    [HONEYTOKEN_DATABASE] = {{"database_password", "Kubernetes secret or .env file"},
                             "",
                             ALPHABET_MIXED,
                             24},
    [HONEYTOKEN_REDIS] = {{"api_key", "Redis key or database row"}, "sk_live_", ALPHABET_MIXED, 32},
    [HONEYTOKEN_SSH] = {{"ssh_password", "instance user data"}, "", ALPHABET_MIXED, 20},
    [HONEYTOKEN_GIT] = {{"git_token", "~/.git-credentials of a decoy shell"},
                        "ghp_",
                        ALPHABET_MIXED,
                        36},
    [HONEYTOKEN_NPM] = {{"npm_token", "npm login, or ~/.npmrc of a decoy shell"},
                        "npm_",
                        ALPHABET_MIXED,
                        36},
    [HONEYTOKEN_PYPI] = {{"pypi_token", "S3 object"}, "pypi-AgEI", ALPHABET_MIXED, 120},
    [HONEYTOKEN_REGISTRY] = {{"registry_token", "Kubernetes secret"}, "", ALPHABET_MIXED, 64},
};

struct needle {
    const struct honeytoken *token;
    bool names_only; // the token in lower case, which in other text would be another word
    uint8_t size;
    uint8_t bytes[HONEYTOKEN_WINDOW];
};

struct gram {
    uint32_t value;
    uint32_t needle : 24;
    uint32_t offset : 8;
};

struct listed {
    struct listed *next;
    struct honeytoken token;
    char name[];
};

struct honeytokens {
    struct seed seed;
    bool derived;
    struct listed *listed;
    struct needle *needles;
    size_t needle_count;
    struct gram *grams; // sorted by value; NULL until the first scan after a change
    size_t gram_count;
    size_t stride;
    uint8_t *filter;
};

bool honeytoken_is_derived(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(recipes); i++)
        if (strcmp(recipes[i].token.name, name) == 0)
            return true;
    return false;
}

char *honeytoken_derive(const struct seed *seed, enum honeytoken_kind kind,
                        char out[HONEYTOKEN_SIZE])
{
    const struct recipe *recipe = &recipes[kind];

    text_copy(out, HONEYTOKEN_SIZE, recipe->prefix);
    seed_text(seed, recipe->token.name, recipe->alphabet, out + strlen(out), recipe->length);
    return out;
}

struct honeytokens *honeytokens_new(const struct seed *seed)
{
    struct honeytokens *tokens = must_alloc(sizeof(*tokens));

    tokens->seed = *seed;
    return tokens;
}

static void drop_tables(struct honeytokens *tokens)
{
    free(tokens->grams);
    free(tokens->filter);
    tokens->grams = NULL;
    tokens->filter = NULL;
}

void honeytokens_free(struct honeytokens *tokens)
{
    if (!tokens)
        return;
    for (struct listed *next; tokens->listed; tokens->listed = next) {
        next = tokens->listed->next;
        free(tokens->listed);
    }
    drop_tables(tokens);
    free(tokens->needles);
    free(tokens);
}

static void add_needle(struct honeytokens *tokens, const struct honeytoken *token,
                       const void *bytes, size_t size)
{
    size_t kept = size_min(size, HONEYTOKEN_WINDOW);
    struct needle *needle;

    tokens->needles = must_resize(tokens->needles, tokens->needle_count + 1, sizeof(*needle));
    needle = &tokens->needles[tokens->needle_count++];
    *needle = (struct needle){.token = token, .size = (uint8_t)kept};
    memcpy(needle->bytes, (const uint8_t *)bytes + size - kept, kept);
}

static void lower(char *out, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        out[i] = (char)tolower((uint8_t)text[i]);
}

static void add_spellings(struct honeytokens *tokens, const struct honeytoken *token,
                          const char *value)
{
    size_t size = size_min(strlen(value), MATCHED_BYTES);
    char text[HONEYTOKEN_WINDOW];

    value += strlen(value) - size;
    add_needle(tokens, token, value, size);
    lower(text, value, size);
    add_needle(tokens, token, text, size);
    tokens->needles[tokens->needle_count - 1].names_only = true;

    // Of each alignment, keep the characters that owe nothing to the token's neighbours.
    for (size_t shift = 0; shift < 3; shift++) {
        uint8_t shifted[MATCHED_BYTES + 3] = {0};
        size_t first = (shift * 8 + 5) / 6;

        memcpy(shifted + shift, value, size + 1);
        EVP_EncodeBlock((uint8_t *)text, shifted, (int)(shift + size));
        add_needle(tokens, token, text + first, (shift + size) * 8 / 6 - first);
    }
}

bool honeytokens_add(struct honeytokens *tokens, const char *name, const char *value)
{
    size_t name_size = strlen(name) + 1;
    struct listed *listed;

    if (strlen(value) < HONEYTOKEN_MIN)
        return false;
    listed = must_alloc(sizeof(*listed) + name_size);
    memcpy(listed->name, name, name_size);
    listed->token = (struct honeytoken){.name = listed->name, .origin = "policy"};
    listed->next = tokens->listed;
    tokens->listed = listed;
    add_spellings(tokens, &listed->token, value);
    drop_tables(tokens);
    return true;
}

bool honeytokens_add_listed(struct honeytokens *tokens, const json_t *listed)
{
    bool usable = true;

    for (size_t i = 0; i < json_array_size(listed); i++) {
        const char *name, *value;

        usable &= json_unpack(json_array_get(listed, i), "{ss ss}", "name", &name, "value",
                              &value) == 0 &&
                  honeytokens_add(tokens, name, value);
    }
    return usable;
}

static uint32_t filter_bit(uint32_t gram)
{
    return gram * 0x9e3779b1U >> (32 - FILTER_BITS);
}

static struct gram *first_gram_from(const struct honeytokens *tokens, uint32_t value)
{
    size_t low = 0, high = tokens->gram_count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (tokens->grams[middle].value < value)
            low = middle + 1;
        else
            high = middle;
    }
    return &tokens->grams[low];
}

// Not qsort(), which makes a system call that the confined processes have no other use for.
static void insert_gram(struct honeytokens *tokens, struct gram gram)
{
    struct gram *place = first_gram_from(tokens, gram.value);

    memmove(place + 1, place,
            (size_t)(tokens->grams + tokens->gram_count++ - place) * sizeof(gram));
    *place = gram;
    tokens->filter[filter_bit(gram.value) / 8] |= 1U << filter_bit(gram.value) % 8;
}

static void build_tables(struct honeytokens *tokens)
{
    char value[HONEYTOKEN_SIZE];

    for (int kind = 0; !tokens->derived && kind < HONEYTOKEN_KINDS; kind++)
        add_spellings(tokens, &recipes[kind].token, honeytoken_derive(&tokens->seed, kind, value));
    tokens->derived = true;

    tokens->stride = STRIDE_MAX;
    for (size_t i = 0; i < tokens->needle_count; i++)
        tokens->stride = size_min(tokens->stride, tokens->needles[i].size - (GRAM - 1U));
    tokens->filter = must_alloc((1U << FILTER_BITS) / 8);
    tokens->grams = must_resize(NULL, tokens->needle_count * tokens->stride, sizeof(struct gram));
    tokens->gram_count = 0;
    for (uint32_t i = 0; i < tokens->needle_count; i++)
        for (uint32_t at = 0; at < tokens->stride; at++)
            insert_gram(tokens, (struct gram){load_be32(tokens->needles[i].bytes + at), i, at});
}

// Finds a needle that ends past the first `old` bytes.
static const struct honeytoken *search(const struct honeytokens *tokens, const uint8_t *bytes,
                                       size_t size, size_t old, bool is_name)
{
    const struct gram *end = tokens->grams + tokens->gram_count;

    for (size_t at = tokens->stride - 1; at + GRAM <= size; at += tokens->stride) {
        uint32_t value = load_be32(bytes + at), bit = filter_bit(value);

        if (!(tokens->filter[bit / 8] & 1U << bit % 8))
            continue;
        for (const struct gram *gram = first_gram_from(tokens, value);
             gram < end && gram->value == value; gram++) {
            const struct needle *needle = &tokens->needles[gram->needle];
            size_t start = at - gram->offset, stop = start + needle->size;

            if ((is_name || !needle->names_only) && stop <= size && stop > old &&
                !memcmp(bytes + start, needle->bytes, needle->size))
                return needle->token;
        }
    }
    return NULL;
}

// Searches the border of a stream's next bytes with its tail, which they then replace.
static const struct honeytoken *search_border(const struct honeytokens *tokens,
                                              struct honeytoken_tail *tail, const uint8_t *bytes,
                                              size_t size)
{
    uint8_t border[2 * HONEYTOKEN_WINDOW];
    size_t head = size_min(size, HONEYTOKEN_WINDOW), joined = tail->size + head;
    const uint8_t *end = size > head ? bytes + size : border + joined;

    memcpy(border, tail->bytes, tail->size);
    memcpy(border + tail->size, bytes, head);

    const struct honeytoken *found = search(tokens, border, joined, tail->size, false);

    tail->size = (uint8_t)size_min(joined, HONEYTOKEN_WINDOW);
    memcpy(tail->bytes, end - tail->size, tail->size);
    return found;
}

static const struct honeytoken *search_on(const struct honeytokens *tokens,
                                          struct honeytoken_tail *tail, const uint8_t *bytes,
                                          size_t size)
{
    const struct honeytoken *found = search_border(tokens, tail, bytes, size);

    return found || size <= HONEYTOKEN_WINDOW ? found : search(tokens, bytes, size, 0, false);
}

// Takes a `%`, or a byte behind one. Returns the number of bytes written to `out`, at most three.
static size_t decode_escape(struct honeytoken_scan *scan, uint8_t byte, uint8_t *out)
{
    size_t held = scan->escape_size;

    if (held == 1 && hex_digit(byte) >= 0) {
        scan->escape[scan->escape_size++] = byte;
        return 0;
    }
    scan->escape_size = byte == '%';
    if (held == 2 && hex_digit(byte) >= 0) {
        *out = (uint8_t)(hex_digit(scan->escape[1]) * 16 + hex_digit(byte));
        return 1;
    }
    scan->escape[0] = '%';
    memcpy(out, scan->escape, held);
    out[held] = byte;
    return held + (byte != '%');
}

// Encoders differ on which bytes they escape and on the digits' case, so no needle would do.
static const struct honeytoken *search_decoded(const struct honeytokens *tokens,
                                               struct honeytoken_scan *scan, const uint8_t *bytes,
                                               size_t size)
{
    const struct honeytoken *found = NULL;

    for (const uint8_t *end = bytes + size; bytes < end;) {
        uint8_t block[DECODED_BYTES + sizeof(scan->escape)];
        const uint8_t *stop = bytes + size_min((size_t)(end - bytes), DECODED_BYTES);
        size_t used = 0;

        while (bytes < stop) {
            const uint8_t *mark =
                scan->escape_size ? bytes : memchr(bytes, '%', (size_t)(stop - bytes));
            size_t run = (size_t)((mark ? mark : stop) - bytes);

            memcpy(block + used, bytes, run);
            used += run;
            bytes += run;
            if (mark)
                used += decode_escape(scan, *bytes++, block + used);
        }

        const struct honeytoken *here = search_on(tokens, &scan->decoded, block, used);

        found = found ? found : here;
    }
    return found;
}

const struct honeytoken *honeytoken_scan(struct honeytokens *tokens, struct honeytoken_scan *scan,
                                         const void *bytes, size_t size)
{
    if (size == 0)
        return NULL;
    if (!tokens->grams)
        build_tables(tokens);

    bool has_escape = (scan && scan->escape_size) || memchr(bytes, '%', size);

    if (!scan && !has_escape)
        return search(tokens, bytes, size, 0, false);

    struct honeytoken_scan alone = {0};

    scan = scan ? scan : &alone;

    const struct honeytoken *plain = search_on(tokens, &scan->plain, bytes, size);
    // Bytes without an escape read the same when decoded, so only what precedes them can differ.
    const struct honeytoken *decoded = has_escape
                                           ? search_decoded(tokens, scan, bytes, size)
                                           : search_border(tokens, &scan->decoded, bytes, size);

    return plain ? plain : decoded;
}

const struct honeytoken *honeytoken_scan_name(struct honeytokens *tokens, const char *name)
{
    char lowered[4 * HONEYTOKEN_WINDOW];
    size_t size = name ? strlen(name) : 0;

    // Most names are settled here, so a sandbox that only looks names up needs no tables.
    if (size < (tokens->listed ? HONEYTOKEN_MIN : SHORTEST_DERIVED))
        return NULL;

    const struct honeytoken *found = honeytoken_scan(tokens, NULL, name, size);

    for (size_t at = 0; !found && at + HONEYTOKEN_MIN <= size;
         at += sizeof(lowered) - HONEYTOKEN_WINDOW) {
        size_t piece = size_min(size - at, sizeof(lowered));

        lower(lowered, name + at, piece);
        found = search(tokens, (const uint8_t *)lowered, piece, 0, true);
    }
    return found;
}

const struct honeytoken *honeytoken_scan_head(struct honeytokens *tokens,
                                              const struct http_head *head)
{
    const struct honeytoken *found =
        honeytoken_scan(tokens, NULL, head->target, head->target ? strlen(head->target) : 0);

    if (!found)
        found = honeytoken_scan_name(tokens, head->method);
    if (!found)
        found = honeytoken_scan_name(tokens, head->authority);
    for (size_t i = 0; !found && i < head->field_count; i++) {
        const struct http_field *field = &head->fields[i];

        found = honeytoken_scan(tokens, NULL, field->value, field->value_size);
        if (!found)
            found = honeytoken_scan_name(tokens, field->name);
    }
    return found;
}

void honeytoken_describe(const struct honeytoken *token, struct record *record)
{
    record_text(record, "honeytoken.name", token->name);
    record_text(record, "honeytoken.origin", token->origin);
}
