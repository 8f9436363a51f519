// SPDX-License-Identifier: BSD-3-Clause
// Claim: the cursor never reads outside its bytes. Any one operation on any cursor reads only the
// bytes that it has left, and gives the right value. Afterwards the cursor, and any child, has a
// part of those bytes, or has failed and has none. By induction that holds for every sequence.
//
// Bounds: none on the sequence, or on the size that is asked for. The bytes number up to 2^40.
// cursor_copy() is checked for up to MOST_COPIED bytes.
//
// Assumptions: the bytes given to cursor_of() are there; cursor_copy() has room for what it is
// asked to copy; cursor_le() is asked for 1 to 8 bytes.
#include "proof.h"

#include "base/cursor.h"

#ifndef MOST_COPIED
#define MOST_COPIED 16
#endif

#define MOST_BYTES (UINT64_C(1) << 40)

enum operation {
    TAKE,
    SKIP,
    COPY,
    CHILD,
    U8,
    BE16,
    BE24,
    BE32,
    LE,
};

// CBMC's own two are far slower where the size is not a constant.
void *memcpy(void *restrict dest, const void *restrict src, size_t n)
{
    for (size_t i = 0; i < n; i++)
        ((uint8_t *)dest)[i] = ((const uint8_t *)src)[i];
    return dest;
}

void *memset(void *s, int c, size_t n)
{
    for (size_t i = 0; i < n; i++)
        ((uint8_t *)s)[i] = (uint8_t)c;
    return s;
}

// What the cursor has left is an object of exactly that size, so CBMC refuses any access outside.
static const uint8_t *bytes;

static bool has(const struct cursor *cursor, const uint8_t *first, size_t count)
{
    return !cursor->failed && cursor->at == first && cursor->left == count;
}

static bool has_failed(const struct cursor *cursor)
{
    return cursor->failed && cursor->left == 0;
}

static size_t any_size_for(enum operation operation)
{
    if (operation >= U8 && operation <= BE32)
        return 1 + operation - U8;
    if (operation == LE)
        return 1 + any_up_to(7);
    return any_up_to(operation == COPY ? MOST_COPIED : SIZE_MAX);
}

static void check_copy(struct cursor *cursor, size_t size, bool fits)
{
    uint8_t out[MOST_COPIED];
    size_t i = any_up_to(MOST_COPIED - 1);

    __CPROVER_havoc_object(out);

    uint8_t before = out[i];

    CLAIM(cursor_copy(cursor, out, size) == fits, "a copy says whether the bytes were there");
    if (i < size)
        CLAIM(out[i] == (fits ? bytes[i] : 0), "a copy gives the bytes, or zeroes");
    else
        CLAIM(out[i] == before, "a copy writes nothing past its size");
}

static void check_child(struct cursor *cursor, size_t size, bool fits)
{
    struct cursor child = cursor_child(cursor, size);

    CLAIM(fits ? has(&child, bytes, size) : has_failed(&child),
          "a child has exactly the bytes that were taken, or has failed");
}

static void check_number(struct cursor *cursor, enum operation operation, size_t size, bool fits)
{
    uint64_t wanted = 0;
    uint64_t given = operation == U8     ? cursor_u8(cursor)
                     : operation == BE16 ? cursor_be16(cursor)
                     : operation == BE24 ? cursor_be24(cursor)
                     : operation == BE32 ? cursor_be32(cursor)
                                         : cursor_le(cursor, size);

    for (size_t i = 0; fits && i < size; i++)
        wanted |= (uint64_t)bytes[i] << 8 * (operation == LE ? i : size - 1 - i);
    CLAIM(given == wanted, "a number is made of the next bytes, or is zero");
}

void prove_cursor(void)
{
    size_t count = any_up_to(MOST_BYTES);
    bool had_failed = nondet_bool();
    enum operation operation = any_up_to(LE);
    size_t size = any_size_for(operation);
    bool fits = !had_failed && size <= count;

    uint8_t *object = nondet_bool() ? malloc(count) : NULL;

    if (object)
        __CPROVER_havoc_object(object);
    bytes = object;
    ASSUME(bytes || count == 0);
    ASSUME(implies(had_failed, count == 0));

    struct cursor cursor = cursor_of(bytes, count);

    CLAIM(has(&cursor, bytes, count), "a new cursor has the bytes that it was given");
    cursor.failed = had_failed;
    if (operation == TAKE)
        CLAIM(cursor_take(&cursor, size) == (fits ? bytes : NULL),
              "only bytes that are there are handed out");
    else if (operation == SKIP)
        CLAIM(cursor_skip(&cursor, size) == fits, "a skip says whether the bytes were there");
    else if (operation == COPY)
        check_copy(&cursor, size, fits);
    else if (operation == CHILD)
        check_child(&cursor, size, fits);
    else
        check_number(&cursor, operation, size, fits);
    CLAIM(fits ? has(&cursor, size ? bytes + size : bytes, count - size) : has_failed(&cursor),
          "the cursor has moved on by the size, or has failed for good");

    COVER(operation == COPY && fits && size == MOST_COPIED);
    COVER(operation == LE && fits && size == 8 && cursor.left == 0);
    COVER(operation == CHILD && fits && size == MOST_BYTES);
    COVER(operation == TAKE && !had_failed && size == SIZE_MAX);
    COVER(operation == BE32 && !had_failed && !fits);
    COVER(!bytes && fits);
    COVER(had_failed && size == 0);
}
