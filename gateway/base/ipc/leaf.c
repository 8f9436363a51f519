// SPDX-License-Identifier: BSD-3-Clause
// The signer's client. A few orders are with the signer at a time, taken from the sandboxes in
// turn, so that one which asks for many names delays the others by no more than its share.
#include "base/ipc/leaf.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/provider.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/ipc/leaf_wire.h"
#include "base/limit.h"
#include "base/text.h"

enum {
    WINDOW = 8
};

// Far shorter than a leaf's life. It is on the wall clock, which runs on through a suspend.
#define FRESH_FOR (SECOND * 24 * 3600)

struct leaf {
    TAILQ_ENTRY(leaf) by_use;
    X509 *certificate;
    STACK_OF(X509) * chain;
    EVP_PKEY *key; // the cache's
    uint64_t made;
    char subject[];
};

struct leaf_wait {
    LIST_ENTRY(leaf_wait) siblings;
    struct order *order;
    leaf_ready *ready;
    void *context;
};

struct order {
    TAILQ_ENTRY(order) in_cache;
    TAILQ_ENTRY(order) by_age;
    LIST_HEAD(, leaf_wait) waits;
    struct leaf_cache *cache;
    uint64_t deadline;
    bool sent;
    struct sign_request message;
};

struct leaf_cache {
    struct leaf_link *link;
    EVP_PKEY *key;
    EVP_PKEY *public_key; // for its certificates to share
    uint8_t point[LEAF_POINT_SIZE];
    TAILQ_HEAD(leaves, leaf) leaves;
    size_t leaf_count;
    TAILQ_HEAD(, order) orders;
    size_t wait_count;
    TAILQ_ENTRY(leaf_cache) turn;
    bool has_turn;
};

struct leaf_link {
    int fd;
    struct event *readable;
    struct event *tick;
    OSSL_LIB_CTX *no_algorithms;
    OSSL_PROVIDER *null_provider;
    uint64_t serial;
    struct order *window[WINDOW];
    struct order *finishing;
    TAILQ_HEAD(, order) orders;
    TAILQ_HEAD(, leaf_cache) turns;
};

// The analyzer cannot see that removing an element changes the head of its list.
// NOLINTBEGIN(clang-analyzer-unix.Malloc)
static void leaf_drop(struct leaf_cache *cache, struct leaf *leaf)
{
    TAILQ_REMOVE(&cache->leaves, leaf, by_use);
    cache->leaf_count--;
    X509_free(leaf->certificate);
    sk_X509_pop_free(leaf->chain, X509_free);
    free(leaf);
}

// Nearly all of the time that OpenSSL 3.0 takes to read a certificate goes into finding a decoder
// for its key. The key is known, so the certificate is read with no decoders and then given it.
static X509 *read_certificate(const struct leaf_cache *cache, const uint8_t **der, long size)
{
    X509 *certificate = X509_new_ex(cache->link->no_algorithms, NULL);

    if (certificate && d2i_X509(&certificate, der, size) &&
        X509_set_pubkey(certificate, cache->public_key))
        return certificate;
    X509_free(certificate);
    return NULL;
}

static struct leaf *leaf_store(struct order *order, const uint8_t *der, size_t size)
{
    struct leaf_cache *cache = order->cache;
    size_t subject_size = strlen(order->message.subject) + 1;
    struct leaf *leaf = must_alloc(sizeof(*leaf) + subject_size);
    const uint8_t *end = der + size;
    bool whole;

    memcpy(leaf->subject, order->message.subject, subject_size);
    leaf->key = cache->key;
    leaf->made = clock_wall();
    leaf->chain = sk_X509_new_null();
    leaf->certificate = read_certificate(cache, &der, end - der);
    whole = leaf->chain && leaf->certificate;
    while (whole && der < end) {
        X509 *issuer = d2i_X509(NULL, &der, end - der);

        whole = issuer && sk_X509_push(leaf->chain, issuer) > 0;
    }
    TAILQ_INSERT_HEAD(&cache->leaves, leaf, by_use);
    cache->leaf_count++;
    if (!whole) {
        ERR_clear_error();
        leaf_drop(cache, leaf);
        return NULL;
    }
    if (cache->leaf_count > LIMIT_LEAVES)
        leaf_drop(cache, TAILQ_LAST(&cache->leaves, leaves));
    return leaf;
}

// A failure to send needs no handling: the next tick sends it again.
static void order_send(const struct leaf_link *link, struct order *order)
{
    order->sent = true;
    send(link->fd, &order->message, sizeof(order->message), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void give_turn(struct leaf_cache *cache)
{
    if (!cache->has_turn)
        TAILQ_INSERT_TAIL(&cache->link->turns, cache, turn);
    cache->has_turn = true;
}

static struct order *next_in_turn(struct leaf_link *link)
{
    struct leaf_cache *cache;
    struct order *order;

    while ((cache = TAILQ_FIRST(&link->turns))) {
        TAILQ_REMOVE(&link->turns, cache, turn);
        cache->has_turn = false;
        TAILQ_FOREACH (order, &cache->orders, in_cache) {
            if (!order->sent) {
                give_turn(cache);
                return order;
            }
        }
    }
    return NULL;
}

static void fill_window(struct leaf_link *link)
{
    const struct timeval second = {.tv_sec = 1};

    for (size_t i = 0; i < WINDOW; i++) {
        if (!link->window[i] && (link->window[i] = next_in_turn(link)))
            order_send(link, link->window[i]);
    }
    if (!TAILQ_EMPTY(&link->orders) && !evtimer_pending(link->tick, NULL))
        evtimer_add(link->tick, &second);
}

static void order_unlink(struct order *order)
{
    struct leaf_link *link = order->cache->link;

    TAILQ_REMOVE(&order->cache->orders, order, in_cache);
    TAILQ_REMOVE(&link->orders, order, by_age);
    for (size_t i = 0; i < WINDOW; i++) {
        if (link->window[i] == order)
            link->window[i] = NULL;
    }
}

static bool order_pop_wait(struct order *order, struct leaf_wait *out)
{
    struct leaf_wait *wait = LIST_FIRST(&order->waits);

    if (!wait)
        return false;
    *out = *wait;
    LIST_REMOVE(wait, siblings);
    order->cache->wait_count--;
    free(wait);
    return true;
}

static void order_drop_waits(struct order *order)
{
    struct leaf_wait wait;

    while (order_pop_wait(order, &wait))
        continue;
}

// A callback may cancel the other waits, or free the cache.
static void order_finish(struct leaf_link *link, struct order *order, const struct leaf *leaf)
{
    struct leaf_wait wait;

    order_unlink(order);
    link->finishing = order;
    while (order_pop_wait(order, &wait))
        wait.ready(wait.context, leaf);
    link->finishing = NULL;
    free(order);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct leaf_link *link = context;
    struct sign_reply reply;
    ssize_t size = recv(fd, &reply, sizeof(reply), MSG_DONTWAIT);

    (void)what;
    if (size == 0)
        event_del(link->readable);
    if (size < (ssize_t)sizeof(reply.serial))
        return;
    for (size_t i = 0; i < WINDOW; i++) {
        struct order *order = link->window[i];

        if (order && order->message.serial == reply.serial) {
            size_t length = (size_t)size - sizeof(reply.serial);

            order_finish(link, order, leaf_store(order, reply.certificates, length));
            break;
        }
    }
    fill_window(link);
}

// A signer that dies loses the order that it was reading, so unanswered ones are sent again.
static void on_tick(evutil_socket_t fd, short what, void *context)
{
    struct leaf_link *link = context;
    uint64_t now = clock_steady();
    struct order *order;

    (void)fd;
    (void)what;
    while ((order = TAILQ_FIRST(&link->orders)) && order->deadline <= now)
        order_finish(link, order, NULL);
    for (size_t i = 0; i < WINDOW; i++) {
        if (link->window[i])
            order_send(link, link->window[i]);
    }
    fill_window(link);
}

// NOLINTEND(clang-analyzer-unix.Malloc)

struct leaf_link *leaf_link_new(struct event_base *base, int fd)
{
    struct leaf_link *link = must_alloc(sizeof(*link));

    link->fd = fd;
    TAILQ_INIT(&link->orders);
    TAILQ_INIT(&link->turns);
    // The socket may still hold replies to the process before this one.
    random_bytes(&link->serial, sizeof(link->serial));
    link->readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, link);
    link->tick = evtimer_new(base, on_tick, link);
    link->no_algorithms = OSSL_LIB_CTX_new();
    INVARIANT(link->readable && link->tick && link->no_algorithms);
    // With no provider at all, OpenSSL would load the default one.
    INVARIANT((link->null_provider = OSSL_PROVIDER_load(link->no_algorithms, "null")));
    if (fd >= 0)
        event_add(link->readable, NULL);
    return link;
}

void leaf_link_free(struct leaf_link *link)
{
    if (!link)
        return;
    event_free(link->readable);
    event_free(link->tick);
    OSSL_PROVIDER_unload(link->null_provider);
    OSSL_LIB_CTX_free(link->no_algorithms);
    fd_close(&link->fd);
    free(link);
}

struct leaf_cache *leaf_cache_new(struct leaf_link *link)
{
    struct leaf_cache *cache = must_alloc(sizeof(*cache));

    cache->link = link;
    TAILQ_INIT(&cache->leaves);
    TAILQ_INIT(&cache->orders);
    return cache;
}

void leaf_cache_free(struct leaf_cache *cache)
{
    struct leaf_link *link = cache ? cache->link : NULL;

    if (!cache)
        return;
    if (link && link->finishing && link->finishing->cache == cache)
        order_drop_waits(link->finishing);
    for (struct order *order = TAILQ_FIRST(&cache->orders), *next; order; order = next) {
        next = TAILQ_NEXT(order, in_cache);
        order_drop_waits(order);
        order_unlink(order);
        free(order);
    }
    for (struct leaf *leaf = TAILQ_FIRST(&cache->leaves), *next; leaf; leaf = next) {
        next = TAILQ_NEXT(leaf, by_use);
        leaf_drop(cache, leaf);
    }
    if (link && cache->has_turn)
        TAILQ_REMOVE(&link->turns, cache, turn);
    EVP_PKEY_free(cache->key);
    EVP_PKEY_free(cache->public_key);
    free(cache);
    if (link)
        fill_window(link);
}

const struct leaf *leaf_find(struct leaf_cache *cache, const char *subject)
{
    struct leaf *leaf;

    TAILQ_FOREACH (leaf, &cache->leaves, by_use) {
        // A stale leaf is not moved up the list, so it is evicted in time.
        if (strcmp(leaf->subject, subject) == 0 && clock_wall() - leaf->made < FRESH_FOR) {
            TAILQ_REMOVE(&cache->leaves, leaf, by_use);
            TAILQ_INSERT_HEAD(&cache->leaves, leaf, by_use);
            return leaf;
        }
    }
    return NULL;
}

static struct order *order_for(struct leaf_cache *cache, const char *subject)
{
    struct leaf_link *link = cache->link;
    struct order *order;

    TAILQ_FOREACH (order, &cache->orders, in_cache) {
        if (strcmp(order->message.subject, subject) == 0)
            return order;
    }
    order = must_alloc(sizeof(*order));
    order->cache = cache;
    order->deadline = clock_steady() + LIMIT_LEAF_SECONDS * SECOND;
    order->message.serial = ++link->serial;
    text_copy(order->message.subject, NAME_SIZE, subject);
    memcpy(order->message.point, cache->point, LEAF_POINT_SIZE);
    TAILQ_INSERT_TAIL(&cache->orders, order, in_cache);
    TAILQ_INSERT_TAIL(&link->orders, order, by_age);
    give_turn(cache);
    return order;
}

// X509_set_pubkey() needs no encoder or decoder for a key that began as d2i_KeyParams() makes it.
static void make_key(struct leaf_cache *cache)
{
    uint8_t *curve = NULL;
    int size = i2d_ASN1_OBJECT(OBJ_nid2obj(NID_X9_62_prime256v1), &curve);

    cache->key = EVP_EC_gen("P-256");
    cache->public_key = d2i_KeyParams(EVP_PKEY_EC, NULL, &(const uint8_t *){curve}, size);
    OPENSSL_free(curve);
    INVARIANT(cache->key && cache->public_key &&
              EVP_PKEY_get_octet_string_param(cache->key, OSSL_PKEY_PARAM_PUB_KEY, cache->point,
                                              LEAF_POINT_SIZE, NULL) &&
              EVP_PKEY_set1_encoded_public_key(cache->public_key, cache->point, LEAF_POINT_SIZE));
}

struct leaf_wait *leaf_request(struct leaf_cache *cache, const char *subject, leaf_ready *ready,
                               void *context)
{
    struct leaf_wait *wait;

    if (cache->wait_count >= LIMIT_LEAF_WAITS || strlen(subject) >= NAME_SIZE)
        return NULL;
    if (!cache->key)
        make_key(cache);
    wait = must_alloc(sizeof(*wait));
    *wait =
        (struct leaf_wait){.order = order_for(cache, subject), .ready = ready, .context = context};
    LIST_INSERT_HEAD(&wait->order->waits, wait, siblings);
    cache->wait_count++;
    fill_window(cache->link);
    return wait;
}

void leaf_cancel(struct leaf_wait *wait)
{
    struct order *order;

    if (!wait)
        return;
    order = wait->order;
    LIST_REMOVE(wait, siblings);
    order->cache->wait_count--;
    free(wait);
    // One that was sent keeps its place, or aborted handshakes could flood the signer.
    if (LIST_EMPTY(&order->waits) && !order->sent && order != order->cache->link->finishing) {
        order_unlink(order);
        free(order);
    }
}

void leaf_foresee(struct leaf_cache *cache, const char *subject)
{
    if (!leaf_find(cache, subject))
        leaf_cancel(leaf_request(cache, subject, NULL, NULL));
}

bool leaf_use(const struct leaf *leaf, SSL *ssl)
{
    return SSL_use_cert_and_key(ssl, leaf->certificate, leaf->key, leaf->chain, 1) == 1;
}
