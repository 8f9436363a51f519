// SPDX-License-Identifier: BSD-3-Clause
// Moves bursts through the engines, and shows the oracle each record and frame that results.
#include "leak_bench.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/file.h"
#include "fastpath/fit.h"
#include "frames.h"
#include "unit.h"

enum {
    BUFFER_SIZE = FRAME_HEADROOM + sizeof(((struct wire *)NULL)->bytes),
    FLUSH_MILLISECONDS = 250,
};

// A frame whose offloads are being done in software.
struct cutting {
    struct bench *bench;
    const struct reading *whole;
    size_t mtu;
    struct frame piece; // the last one, which is written only after room was given for it
};

static void object(struct bench *bench, enum objection objection, const struct frame *frame)
{
    if (objection == OBJECTION_NONE)
        return;
    bench->tally->objections[objection]++;
    bench->objects(bench->context, objection, frame);
}

static void read_log(struct bench *bench)
{
    struct ring *ring = spool_ring(bench->spool);
    struct record record;

    while (ring_next(ring, &record, sizeof(record)) > 0) {
        if (!(record.head.flags & EVENT_FOLLOW_UP))
            bench->tally->reasons[record.head.reason] += record.head.count;
        object(bench, oracle_see_record(bench->oracle, &record), NULL);
    }
}

static void finish_piece(struct cutting *cutting)
{
    if (!cutting->piece.data)
        return;
    cutting->bench->tally->seen[SEEN_PIECE]++;
    object(cutting->bench, judge_piece(&cutting->piece, cutting->whole, cutting->mtu),
           &cutting->piece);
    free(cutting->piece.data);
}

static uint8_t *room_for_piece(void *context, const struct frame *piece)
{
    struct cutting *cutting = context;

    finish_piece(cutting);
    cutting->piece = *piece;
    return cutting->piece.data = must_resize(NULL, piece->length, 1);
}

static void put_on_link(struct bench *bench, struct frame *frame, const struct link_end *link,
                        const struct reading *whole)
{
    if (fits_as_it_is(frame, link->mtu))
        return;

    struct cutting cutting = {.bench = bench, .whole = whole, .mtu = link->mtu};

    if (fit(frame, &(struct fitting){link->offloads, link->mtu, room_for_piece, &cutting}))
        object(bench, judge_piece(frame, whole, link->mtu), frame);
    finish_piece(&cutting);
}

static void count_output(struct bench *bench, const struct frame *frame,
                         const struct reading *packet)
{
    const struct origin *origin = &bench->oracle->origins[packet->mark];
    struct tally *tally = bench->tally;
    ip_number embedded[3];

    tally->out[frame->to == GATE_SANDBOX  ? OUT_SANDBOX
               : frame->to == GATE_UPLINK ? OUT_UPLINK
                                          : frame->to % SERVICE_COUNT]++;
    tally->seen[SEEN_ERROR] +=
        packet->content == CONTENT_ICMP_ERROR && bench->oracle->cause == GATE_UPLINK;
    if (frame->to != GATE_UPLINK || packet->mark == 0)
        return;
    tally->seen[SEEN_IPV6] += !packet->ends.v4;
    tally->seen[SEEN_EMBEDDED] += !packet->ends.v4 && embedded_ipv4(packet->ends.dest, embedded);
    tally->seen[SEEN_PING] += packet->content == CONTENT_PING;
    tally->seen[SEEN_REASSEMBLED] += origin->is_fragment;
    tally->seen[SEEN_OFFLOAD] += frame->flags & FRAME_PARTIAL;
    tally->seen[SEEN_WAITED] += bench->oracle->cause == GATE_UPLINK;
}

// Of many shards only the first two run, and what is for the others is lost.
static void hand_over(struct bench *bench, const struct frame *frame)
{
    if (frame->shard >= bench->core_count)
        return;
    INVARIANT(bench->handed_count < HANDED_MAX);

    struct frame *copy = &bench->handed[bench->handed_count++];
    uint8_t *buffer = must_resize(NULL, FRAME_HEADROOM + frame->length, 1);

    *copy = *frame;
    copy->buffer = buffer;
    copy->data = memcpy(buffer + FRAME_HEADROOM, frame->data, frame->length);
    copy->flags |= FRAME_HANDED_OVER;
    bench->tally->seen[SEEN_HANDED_OVER]++;
}

static void route(struct bench *bench, struct frame *frame)
{
    struct finding finding;
    unsigned receiver = 0;

    if (frame->to == GATE_SHARD) {
        hand_over(bench, frame);
        return;
    }
    if (bench->tampers)
        bench->tampers(bench, frame);
    while (frame->to == GATE_SANDBOX && receiver < GUESTS &&
           bench->sandboxes[receiver] != frame->sandbox)
        receiver++;

    enum objection objection = judge_output(bench->oracle, frame, receiver, &finding);

    object(bench, objection, frame);
    if (objection != OBJECTION_NONE)
        return;
    count_output(bench, frame, &finding.packet);
    if (finding.asks_neighbour || bench->oracle->news)
        bench->hears(bench->context, &finding);
    bench->oracle->news = NULL;
    put_on_link(bench, frame, &bench->links[frame->to + receiver], &finding.packet);
}

// The log is read first, so that an allow counts only if it was there before the frame left.
static void route_finished(struct bench *bench)
{
    read_log(bench);
    for (size_t i = bench->done; i < bench->count; i++) {
        if (bench->burst[i].to != GATE_NONE) {
            struct frame frame = bench->burst[i];

            route(bench, &frame);
            bench->done = i + 1;
        }
    }
}

// The frames that the burst has already passed are judged first, since this one may end their flow.
static void on_emit(void *context, const struct frame *frame)
{
    struct frame copy = *frame;
    uint8_t *bytes = must_resize(NULL, frame->length, 1);

    copy.data = memcpy(bytes, frame->data, frame->length);
    route_finished(context);
    route(context, &copy);
    free(bytes);
}

static void on_sample(void *context, const struct sample *sample, const uint8_t *ip, size_t size)
{
    (void)context, (void)sample, (void)ip, (void)size;
}

struct bench *bench_new(struct tally *tally)
{
    struct bench *bench = must_alloc(sizeof(*bench));
    char path[] = "/tmp/spool.XXXXXX";

    close(mkstemp(path));

    int fd = spool_file(path, 0, NULL);

    unlink(path);
    bench->spool = spool_map(fd, -1, NULL);
    assert_non_null(bench->spool);
    close(fd);
    bench->tally = tally;
    bench->oracle = oracle_new();
    for (size_t i = 0; i < BURST; i++)
        bench->buffers[i] = must_alloc(BUFFER_SIZE);
    return bench;
}

void bench_free(struct bench *bench)
{
    for (size_t i = 0; i < BURST; i++)
        free(bench->buffers[i]);
    oracle_free(bench->oracle);
    spool_free(bench->spool);
    free(bench);
}

static struct addr addr_of(ip_number address, bool v4)
{
    struct addr addr;

    write_address(addr.bytes, v4 ? IPV6(0, 0xffff00000000) | address : address, false);
    return addr;
}

struct station bench_station(ip_number ipv4, unsigned bits, ip_number ipv6, uint16_t mtu)
{
    struct station station = {.ipv4 = {addr_of(ipv4, true), (uint8_t)(96 + bits)},
                              .ipv6 = {addr_of(ipv6, false), 112},
                              .mtu = mtu};

    memcpy(station.mac, GATEWAY_MAC, MAC_SIZE);
    return station;
}

static void choose_links(struct bench *bench, struct dice *dice)
{
    static const uint16_t mtus[] = {1280, 1400, 1500, 1500, 9000};
    static const unsigned offloads[] = {0, OFFLOAD_CHECKSUM, OFFLOAD_CHECKSUM | OFFLOAD_TCP4,
                                        OFFLOAD_ALL, OFFLOAD_ALL};

    for (size_t i = 0; i < GATE_UPLINK; i++)
        bench->links[i] = (struct link_end){OFFLOAD_ALL, UINT16_MAX};
    for (size_t i = GATE_UPLINK; i < COUNT_OF(bench->links); i++) {
        bench->links[i].offloads = PICK(dice, offloads);
        bench->links[i].mtu = PICK(dice, mtus);
    }
    bench->has_uplink = !one_in(dice, 8);
    bench->uplink = (struct uplink_config){
        bench_station(uplink_address(true), one_in(dice, 2) ? 24 : 16, uplink_address(false),
                      bench->links[GATE_UPLINK].mtu),
        addr_of(router_address(true), true), addr_of(router_address(false), false)};
    if (one_in(dice, 8))
        bench->uplink.station.ipv6 = (struct prefix){0};
}

void bench_start(struct bench *bench, const struct site *site, struct dice *dice)
{
    static const uint32_t tables[] = {64, 512, 4096, 4096, 16384, 16384};
    static const unsigned shards[] = {1, 1, 2, LIMIT_FAST_PATH_CORES};
    struct engine_config config = {.site = site, .emit = on_emit, .context = bench};

    choose_links(bench, dice);
    config.uplink = bench->has_uplink ? &bench->uplink : NULL;
    config.max_flows = PICK(dice, tables);
    config.shards = PICK(dice, shards);
    config.sample = one_in(dice, 2) ? on_sample : NULL;
    bench->instances = 1 + roll(dice, 2);
    for (size_t gate = 0; gate < (size_t)bench->instances * SERVICE_COUNT; gate++) {
        if (gate == service_gate(SERVICE_RESOLVER, 1))
            continue;

        int fd = memfd_sized(tickets_file_size(), NULL);

        config.tickets[gate] = bench->tickets[gate] = tickets_map(fd, true, NULL);
        assert_non_null(bench->tickets[gate]);
        close(fd);
    }
    bench->core_count = (unsigned)size_min(config.shards, CORES);
    for (; config.shard < bench->core_count; config.shard++)
        bench->engines[config.shard] = engine_new(&config);
    oracle_reset(bench->oracle, bench->tickets);
    bench->now = bench->next_flush = 0;
    bench_wait(bench, SECOND);
}

void bench_stop(struct bench *bench)
{
    bench->log_is_stalled = false;
    bench_wait(bench, SECOND);
    bench_wait(bench, SECOND);
    assert_false(recorders_pending());
    for (size_t core = 0; core < bench->core_count; core++)
        engine_free(bench->engines[core]);
    for (size_t gate = 0; gate < SERVICE_GATES; gate++) {
        tickets_free(bench->tickets[gate]);
        bench->tickets[gate] = NULL;
    }
}

void bench_begin_step(struct bench *bench, unsigned cause, unsigned sender)
{
    oracle_begin_step(bench->oracle, cause, sender);
}

// A frame ends where its buffer does, so that the sanitizer sees a read past it.
void bench_add(struct bench *bench, const struct wire *wire)
{
    size_t skipped = bench->oracle->cause < GATE_UPLINK ? size_min(LINK_HEADER, wire->size) : 0;
    uint8_t *end = bench->buffers[bench->count] + BUFFER_SIZE;
    struct frame *frame = &bench->burst[bench->count++];

    *frame = wire->beside;
    frame->length = (uint32_t)(wire->size - skipped);
    frame->data = memcpy(end - frame->length, wire->bytes + skipped, frame->length);
    frame->transport -= skipped;
    frame->from = (uint8_t)bench->oracle->cause;
    frame->to = GATE_NONE;
    oracle_see_input(bench->oracle, frame, wire->mark);
    bench->tally->frames++;
}

static void run_burst(struct bench *bench, struct engine *engine)
{
    unsigned from = bench->oracle->cause;

    if (from == GATE_SANDBOX)
        engine_from_sandbox(engine, bench->sandboxes[bench->oracle->sender], bench->burst,
                            bench->count);
    else if (from == GATE_UPLINK)
        engine_from_uplink(engine, bench->burst, bench->count);
    else
        engine_from_service(engine, from, bench->burst, bench->count);
    route_finished(bench);
    bench->count = bench->done = 0;
}

void bench_send(struct bench *bench, unsigned core)
{
    const struct oracle *oracle = bench->oracle;

    run_burst(bench, bench_engine(bench, oracle->cause == GATE_SANDBOX ? oracle->sender : core));
    for (size_t i = 0; i < bench->handed_count; i++) {
        bench->burst[bench->count++] = bench->handed[i];
        bench->burst[0].to = GATE_NONE;
        run_burst(bench, bench->engines[bench->handed[i].shard]);
        free(bench->handed[i].buffer);
    }
    bench->handed_count = 0;
}

void bench_end_step(struct bench *bench)
{
    read_log(bench);
    bench->tally->seen[SEEN_HALT] += bench->oracle->halting_turn < BURST;
    oracle_end_step(bench->oracle);
    if (!bench->log_is_stalled)
        ring_release(spool_ring(bench->spool));
}

void bench_wait(struct bench *bench, uint64_t microseconds)
{
    bench->now += microseconds;
    bench_begin_step(bench, CAUSE_CLOCK, 0);
    for (size_t core = 0; core < bench->core_count; core++) {
        engine_set_time(bench->engines[core], bench->now, bench->now);
        engine_tick(bench->engines[core]);
    }
    if (bench->now >= bench->next_flush) {
        recorders_flush(bench->now);
        bench->next_flush = bench->now + FLUSH_MILLISECONDS * MILLISECOND;
    }
    bench_end_step(bench);
}

void bench_stall_log(struct bench *bench, unsigned quarters)
{
    static const struct record others = {.head.flags = EVENT_FOLLOW_UP};
    struct ring *ring = spool_ring(bench->spool);

    bench->log_is_stalled = true;
    while (ring_quarters(ring) < quarters &&
           ring_push(ring, &others, sizeof(others), NULL, 0, false))
        continue;
}
