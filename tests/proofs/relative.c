// SPDX-License-Identifier: BSD-3-Clause
// Claim: a relative pointer gives back what it was set to, and has an offset exactly when that is
// not NULL. So the other proofs may use the ordinary pointers of stand_ins/base/relative.h.
//
// Bounds: an image of 2^32 bytes, with the target at any place in it.
//
// Assumptions: no relative pointer points at itself. REL() is used only on one that is set.
#include "proof.h"

#include "base/relative.h"

struct image {
    char before[UINT32_C(1) << 31];
    relative_text field;
    char after[UINT32_C(1) << 31];
};

void prove_relative(void)
{
    extern struct image image;
    const char *place = (const char *)&image + any_up_to(sizeof(image) - 1);
    const char *target = nondet_bool() ? place : NULL;

    ASSUME(target != (const char *)&image.field);
    REL_SET(image.field, target);
    CLAIM(REL_OR_NULL(image.field) == target, "REL_OR_NULL() gives the target");
    CLAIM(implies(target, REL(image.field) == target), "REL() gives the target");
    CLAIM((image.field.offset != 0) == (target != NULL), "only NULL has no offset");

    COVER(!target);
    COVER(target == image.before);
    COVER(target == image.after);
}
