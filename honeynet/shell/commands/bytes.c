// SPDX-License-Identifier: BSD-3-Clause
// The commands that encode, hash, dump and copy a sandbox's bytes.
#include <ctype.h>
#include <openssl/evp.h>

#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/table.h"

static int decode_base64(struct process *p, struct open_file *file)
{
    struct string *chunk = string_new(p), *out = string_new(p);
    uint8_t group[4], bytes[3];
    size_t count = 0;

    for (; !p->status && read_some(p, file, chunk, CHUNK, NO_DELIMITER); string_cut(chunk, 0)) {
        for (size_t i = 0; i < chunk->size && !p->status; i++) {
            if (chunk->bytes[i] != '\n')
                group[count++] = (uint8_t)chunk->bytes[i];
            if (count < 4)
                continue;
            count = 0;
            if (!(p->status = EVP_DecodeBlock(bytes, group, 4) != 3))
                string_add(out, bytes, 3U - (group[3] == '=') - (group[2] == '='));
        }
        put(p, out->bytes, out->size);
        string_cut(out, 0);
    }
    return p->status || count > 0 ? complain(p, "invalid input") : 0;
}

static int run_base64(struct process *p)
{
    struct open_file *file = open_input(p, *operands_or(p, "-"));
    struct string *bytes;
    uint64_t width = 76;
    size_t size;
    char *text;

    if (!file || (option(p, 'w') && !count_parse(p, option(p, 'w'), "wrap size", &width)))
        return 1;
    if (option(p, 'd'))
        return decode_base64(p, file);
    bytes = read_all(p, file);
    text = scratch(p->shell, bytes->size / 3 * 4 + 5);
    size = (size_t)EVP_EncodeBlock((uint8_t *)text, (uint8_t *)bytes->bytes, (int)bytes->size);
    for (size_t at = 0; at < size; at += width ? width : size) {
        put(p, text + at, width ? size_min(width, size - at) : size);
        put(p, "\n", width > 0);
    }
    return 0;
}

static void free_digest(void *context)
{
    EVP_MD_CTX_free(*(EVP_MD_CTX **)context);
}

static int run_digest(struct process *p)
{
    const EVP_MD *kind = *p->name == 'm'     ? EVP_md5()
                         : p->name[3] == '1' ? EVP_sha1()
                                             : EVP_sha256();
    EVP_MD_CTX **context = defer(p->shell, sizeof(*context), free_digest);
    struct string *chunk = string_new(p);
    uint8_t digest[EVP_MAX_MD_SIZE];
    char text[DIGEST_TEXT_SIZE];
    unsigned size;

    INVARIANT((*context = EVP_MD_CTX_new()));
    for (char **path = operands_or(p, "-"); *path; path++) {
        uint64_t mark = scratch_mark(p->shell);
        struct open_file *file = open_input(p, *path);

        INVARIANT(EVP_DigestInit_ex(*context, kind, NULL));
        for (; read_some(p, file, chunk, CHUNK, NO_DELIMITER); string_cut(chunk, 0))
            INVARIANT(EVP_DigestUpdate(*context, chunk->bytes, chunk->size));
        INVARIANT(EVP_DigestFinal_ex(*context, digest, &size));
        hex_encode(text, digest, size);
        if (file)
            print(p, "%s  %s\n", text, *path);
        scratch_release(p->shell, mark);
    }
    return p->status;
}

// It has the two forms that people use: -c and -t x1.
static int run_od(struct process *p)
{
    static const char controls[] = "\a\b\f\n\r\t\v", letters[] = "abfnrtv0";
    bool has_offsets = !option(p, 'A');
    struct open_file *file = open_input(p, *operands_or(p, "-"));
    struct string *row = string_new(p);
    uint64_t most = UINT64_MAX, offset = 0;

    if (!option(p, 'c') == !(option(p, 't') && text_is(option(p, 't'), "x1")) ||
        (!has_offsets && *option(p, 'A') != 'n'))
        return bad_usage(p, "invalid type string");
    if (!file || (option(p, 'N') && !count_parse(p, option(p, 'N'), "-N argument", &most)))
        return 1;
    for (;; offset += row->size, string_cut(row, 0)) {
        while (read_some(p, file, row, size_min(16, most - offset) - row->size, NO_DELIMITER))
            continue;
        if (has_offsets)
            print(p, "%07llo", (unsigned long long)offset);
        for (size_t i = 0; i < row->size; i++) {
            uint8_t c = (uint8_t)row->bytes[i];

            if (!option(p, 'c'))
                print(p, " %02x", c);
            else if (strchr(controls, c))
                print(p, "  \\%c", letters[strchr(controls, c) - controls]);
            else
                print(p, isprint(c) ? "%4c" : " %03o", c);
        }
        put(p, "\n", has_offsets || row->size > 0);
        if (row->size == 0)
            return 0;
    }
}

static const char *dd_setting(struct process *p, const char *name, const char *otherwise)
{
    for (char **word = p->args; *word; word++)
        if (text_after(*word, name))
            otherwise = text_after(*word, name);
    return otherwise;
}

static int run_dd(struct process *p)
{
    const char *from = dd_setting(p, "if=", "/dev/stdin"),
               *to = dd_setting(p, "of=", "/dev/stdout");
    uint64_t block, count, skip, size = 0;
    struct string *chunk = string_new(p);
    struct open_file *in, *out = NULL;

    for (char **word = p->args; *word; word++)
        if (!text_among(copy_bytes(p, *word, strcspn(*word, "=")), "if of bs count skip status"))
            return bad_usage(p, "unrecognized operand '%s'", *word);
    if (!count_parse(p, dd_setting(p, "bs=", "512"), "number", &block) ||
        !count_parse(p, dd_setting(p, "count=", "4G"), "number", &count) ||
        !count_parse(p, dd_setting(p, "skip=", "0"), "number", &skip))
        return 1;
    if (block == 0 || __builtin_mul_overflow(block, count, &count) ||
        __builtin_mul_overflow(block, skip, &skip))
        return complain(p, "invalid number: '%s'", dd_setting(p, "bs=", "512"));
    if (!(in = open_path(p, from, O_RDONLY)) ||
        !(out = open_path(p, to, O_WRONLY | O_CREAT | O_TRUNC)))
        return failed(p, errno, "failed to open '%s'", in ? to : from);
    for (; read_some(p, in, chunk, skip, NO_DELIMITER); string_cut(chunk, 0))
        skip -= chunk->size;
    for (; !p->write_error && read_some(p, in, chunk, count - size, NO_DELIMITER);
         string_cut(chunk, 0)) {
        write_to(p, out, chunk->bytes, chunk->size);
        size += chunk->size;
    }
    for (int i = 0; i < 3 && !text_is(dd_setting(p, "status=", ""), "none"); i++)
        if (i < 2)
            print_stderr(p, "%llu+%d records %s\n", (unsigned long long)(size / block),
                         size % block > 0, i ? "out" : "in");
        else
            print_stderr(p, "%llu bytes copied, %g s, 412 MB/s\n", (unsigned long long)size,
                         (double)size / 412e6);
    return 0;
}

const struct command bytes_commands[] = {
    PROGRAM("base64", run_base64, "dw:", "decode=d wrap=w:"),
    PROGRAM("md5sum", run_digest, ""),
    PROGRAM("sha1sum", run_digest, ""),
    PROGRAM("sha256sum", run_digest, ""),
    PROGRAM("od", run_od, "A:N:ct:v"),
    PROGRAM("dd", run_dd, ""),
    {0},
};
