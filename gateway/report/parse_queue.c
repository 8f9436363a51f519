// SPDX-License-Identifier: BSD-3-Clause
// A ring of batches of lines, which anyone may have written.
//
// The caller fills a batch, any thread claims and parses it, and the caller visits it. While the
// oldest batch is not ready the caller parses too, so one processor needs no other thread.
#include "report/parse_queue.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

enum {
    BATCHES = 8,
    BATCH_LINES = 64,
    BATCH_BYTES = 64 << 10,
    KEPT_BYTES = 8 << 10, // a longer line's memory is freed once it has been visited
    THREADS = 3,          // more would only wait for the visitor
};

struct slot {
    struct log_line line;
    size_t start; // in the batch's text
    struct parsed parsed;
    struct entry entry;
};

struct batch {
    struct slot slots[BATCH_LINES];
    size_t count;
    char *text;
    size_t size, room;
    bool is_parsed;
};

struct parse_queue {
    line_visitor *visit;
    void *context;
    bool is_stopped;
    struct batch batches[BATCHES];
    uint64_t visited;

    pthread_t threads[THREADS];
    size_t thread_count;
    // These, and each batch's `is_parsed`, are under the lock.
    pthread_mutex_t lock;
    pthread_cond_t has_work, has_result;
    uint64_t filled, claimed;
    bool is_closing;
};

// It is called with the lock held, and a batch to claim.
static void parse_next(struct parse_queue *queue)
{
    struct batch *batch = &queue->batches[queue->claimed++ % BATCHES];

    pthread_mutex_unlock(&queue->lock);
    for (struct slot *slot = batch->slots; slot < batch->slots + batch->count; slot++) {
        slot->line.text = batch->text + slot->start;
        slot->line.entry =
            entry_parse(&slot->parsed, slot->line.text, slot->line.size, &slot->entry)
                ? &slot->entry
                : NULL;
    }
    pthread_mutex_lock(&queue->lock);
    batch->is_parsed = true;
    pthread_cond_signal(&queue->has_result);
}

static void *run_thread(void *context)
{
    struct parse_queue *queue = context;

    pthread_mutex_lock(&queue->lock);
    while (!queue->is_closing) {
        if (queue->claimed < queue->filled)
            parse_next(queue);
        else
            pthread_cond_wait(&queue->has_work, &queue->lock);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

// A thread that cannot be had only makes the reading slower.
static void start_threads(struct parse_queue *queue)
{
    cpu_set_t usable;
    int processors =
        sched_getaffinity(0, sizeof(usable), &usable) ? THREADS + 1 : CPU_COUNT(&usable);

    while (queue->thread_count < size_min(THREADS, (size_t)processors - 1) &&
           pthread_create(&queue->threads[queue->thread_count], NULL, run_thread, queue) == 0)
        queue->thread_count++;
}

static void submit(struct parse_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->filled++;
    pthread_cond_signal(&queue->has_work);
    pthread_mutex_unlock(&queue->lock);
    // A short log is read before a thread would have started.
    if (queue->filled == BATCHES)
        start_threads(queue);
}

static void visit_oldest(struct parse_queue *queue)
{
    struct batch *batch = &queue->batches[queue->visited++ % BATCHES];

    pthread_mutex_lock(&queue->lock);
    while (!batch->is_parsed) {
        if (queue->claimed < queue->filled)
            parse_next(queue);
        else
            pthread_cond_wait(&queue->has_result, &queue->lock);
    }
    batch->is_parsed = false;
    pthread_mutex_unlock(&queue->lock);

    for (struct slot *slot = batch->slots; slot < batch->slots + batch->count; slot++) {
        queue->is_stopped = queue->is_stopped || !queue->visit(queue->context, &slot->line);
        if (slot->line.size > KEPT_BYTES)
            parsed_clear(&slot->parsed);
    }
    batch->count = batch->size = 0;
}

struct parse_queue *parse_queue_new(line_visitor *visit, void *context)
{
    struct parse_queue *queue = must_alloc(sizeof(*queue));

    queue->visit = visit;
    queue->context = context;
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->has_work, NULL);
    pthread_cond_init(&queue->has_result, NULL);
    return queue;
}

void parse_queue_free(struct parse_queue *queue)
{
    if (!queue)
        return;
    pthread_mutex_lock(&queue->lock);
    queue->is_closing = true;
    pthread_cond_broadcast(&queue->has_work);
    pthread_mutex_unlock(&queue->lock);
    for (size_t i = 0; i < queue->thread_count; i++)
        pthread_join(queue->threads[i], NULL);
    for (struct batch *batch = queue->batches; batch < queue->batches + BATCHES; batch++) {
        for (size_t i = 0; i < BATCH_LINES; i++)
            parsed_clear(&batch->slots[i].parsed);
        free(batch->text);
    }
    pthread_cond_destroy(&queue->has_result);
    pthread_cond_destroy(&queue->has_work);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

bool parse_queue_add(struct parse_queue *queue, const struct log_line *line)
{
    struct batch *batch = &queue->batches[queue->filled % BATCHES];
    struct slot *slot = &batch->slots[batch->count++];

    if (batch->size + line->size >= batch->room) {
        batch->room = batch->size + line->size + BATCH_BYTES;
        batch->text = must_resize(batch->text, batch->room, 1);
    }
    slot->line = *line;
    slot->start = batch->size;
    memcpy(batch->text + batch->size, line->text, line->size);
    batch->size += line->size;
    if (batch->count == BATCH_LINES || batch->size >= BATCH_BYTES)
        submit(queue);
    if (queue->filled - queue->visited == BATCHES)
        visit_oldest(queue);
    return !queue->is_stopped;
}

bool parse_queue_flush(struct parse_queue *queue)
{
    if (queue->batches[queue->filled % BATCHES].count > 0)
        submit(queue);
    while (queue->visited < queue->filled)
        visit_oldest(queue);
    return !queue->is_stopped;
}
