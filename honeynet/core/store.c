// SPDX-License-Identifier: BSD-3-Clause
// A small bounded store. Its keys and bytes are a sandbox's.
#include "honeynet/core/store.h"

#include <stdlib.h>

#include "base/limit.h"
#include "honeynet/core/text.h"

enum {
    BYTES_OF_ALL = 1 << 30,
    ASSURED_BYTES = 8 << 20,
};

static size_t stored_by_all;

static size_t cost(const struct store_item *item)
{
    return strlen(item->space) + strlen(item->key) + (item->bytes ? item->size : 0);
}

static void unlink_item(struct store *store, struct store_item **link)
{
    struct store_item *item = *link;

    *link = item->next;
    store->count--;
    store->bytes -= cost(item);
    stored_by_all -= cost(item);
    free(item->space);
    free(item->key);
    free(item->bytes);
    free(item);
}

void store_clear(struct store *store)
{
    while (store->items)
        unlink_item(store, &store->items);
}

bool store_remove(struct store *store, const char *space, const char *key)
{
    for (struct store_item **link = &store->items; *link; link = &(*link)->next) {
        if (text_is((*link)->key, key) && text_is((*link)->space, space)) {
            unlink_item(store, link);
            return true;
        }
    }
    return false;
}

void store_put(struct store *store, const char *space, const char *key, const void *bytes,
               uint64_t size, time_t now)
{
    struct store_item *item = must_alloc(sizeof(*item)), **last = &store->items;
    // What other sandboxes hold can stop this store from growing, but never makes it shrink.
    size_t most = stored_by_all < BYTES_OF_ALL   ? LIMIT_STORE_BYTES
                  : store->bytes > ASSURED_BYTES ? store->bytes
                                                 : ASSURED_BYTES;

    *item = (struct store_item){
        .space = must_strdup(space), .key = must_strdup(key), .size = size, .time = now};
    if (bytes && size + cost(item) <= most)
        item->bytes = memcpy(must_alloc(size + 1), bytes, size);
    store_remove(store, item->space, item->key);
    while (store->items && (store->count >= LIMIT_STORE_ITEMS || store->bytes + cost(item) > most))
        unlink_item(store, &store->items);
    while (*last)
        last = &(*last)->next;
    *last = item;
    store->count++;
    store->bytes += cost(item);
    stored_by_all += cost(item);
}

const struct store_item *store_next(const struct store *store, const char *space,
                                    const struct store_item *previous)
{
    const struct store_item *item = previous ? previous->next : store->items;

    while (item && !text_is(item->space, space))
        item = item->next;
    return item;
}

const struct store_item *store_get(const struct store *store, const char *space, const char *key)
{
    const struct store_item *item = store_next(store, space, NULL);

    while (item && !text_is(item->key, key))
        item = store_next(store, space, item);
    return item;
}
