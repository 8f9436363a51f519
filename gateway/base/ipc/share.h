// SPDX-License-Identifier: BSD-3-Clause
// Divides something that a worker has only so much of among its sandboxes.
//
// A part is set aside for each sandbox, present or yet to come, and no other can take it. What a
// sandbox holds beyond that comes from a part that all share. The last quarter of the shared part
// is only for those that hold little, so a few that take all they can leave the rest room to work.
#pragma once

#include "base/json.h"
#include "base/limit.h"

struct share_pool {
    size_t places;  // further sandboxes for which a part is set aside
    size_t assured; // the size of each such part
    size_t shared;
    size_t shared_used;
};

struct share {
    struct share_pool *pool;
    size_t assured;
    size_t held;
};

// From the `shares` of control's "start" request.
static inline struct share_pool share_pool_from_json(const json_t *shares)
{
    return (struct share_pool){.places = number_of(shares, "places"),
                               .assured = number_of(shares, "assured"),
                               .shared = number_of(shares, "shared")};
}

// A sandbox that finds no place has only the shared part. Control has then warned of it.
static inline void share_join(struct share *share, struct share_pool *pool)
{
    *share = (struct share){.pool = pool, .assured = pool->places > 0 ? pool->assured : 0};
    pool->places -= share->assured > 0;
}

static inline void share_leave(const struct share *share)
{
    share->pool->places += share->assured > 0;
}

static inline bool share_has_room(const struct share *share)
{
    const struct share_pool *pool = share->pool;
    size_t kept = share->held < LIMIT_CROWDED_SHARE ? 0 : pool->shared / 4;

    return share->held < share->assured || pool->shared_used < pool->shared - kept;
}

// Whether the last one that it took is one for which there would now be no room.
static inline bool share_is_overdrawn(const struct share *share)
{
    const struct share_pool *pool = share->pool;
    size_t kept = share->held <= LIMIT_CROWDED_SHARE ? 0 : pool->shared / 4;

    return share->held > share->assured && pool->shared_used > pool->shared - kept;
}

// This counts one whether or not there is room.
static inline void share_take(struct share *share)
{
    share->pool->shared_used += share->held++ >= share->assured;
}

static inline void share_give_back(struct share *share)
{
    share->pool->shared_used -= --share->held >= share->assured;
}
