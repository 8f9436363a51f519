// SPDX-License-Identifier: BSD-3-Clause
// The engine's test rig.
#include "rig.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/file.h"
#include "policy/load/compile.h"
#include "unit.h"
#include "witness.h"

static void keep_frame(void *context, const struct frame *frame)
{
    struct rig *rig = context;

    if (rig->sent_count == RIG_SENT_MAX)
        return;

    struct sent *sent = &rig->sent[rig->sent_count++];
    sent->frame = *frame;
    sent->frame.data = memcpy(sent->copy.bytes, frame->data, frame->length);
    sent->copy.size = frame->length;
    sent->ip = sent->copy.bytes + (frame->to < GATE_UPLINK ? 0 : ETHERNET_HEADER);
}

static void keep_record(void *context, const struct record *record)
{
    struct rig *rig = context;

    assert_true(record_load(&rig->record, record, record_size(record)));
    rig->record_count++;
    rig->reasons[record->head.reason] += !(record->head.flags & EVENT_FOLLOW_UP);
}

static void count_sample(void *context, const struct sample *sample, const uint8_t *ip, size_t size)
{
    (void)sample, (void)ip, (void)size;
    ((struct rig *)context)->samples++;
}

static struct station station(const char *ipv4, const char *ipv6, uint16_t mtu)
{
    struct station made = {.mtu = mtu};

    memcpy(made.mac, GATEWAY_MAC, MAC_SIZE);
    assert_true(prefix_parse(ipv4, &made.ipv4) && prefix_parse(ipv6, &made.ipv6));
    return made;
}

static struct policy *compile(const char *text)
{
    struct error error;
    struct policy *policy = policy_compile(text, strlen(text), "policy", &error);

    assert_string_equal(policy ? "" : error.text, "");
    return policy;
}

struct engine_sandbox *rig_add_sandbox(struct rig *rig, size_t slot)
{
    uint64_t id = sandbox_id_make(1, slot);
    struct sandbox_config config = {
        .id = id,
        .policy = rig->policy,
        .pins = rig->pins,
        .recorder = rig->options.spool
                        ? recorder_new(rig->options.spool, id, rig->options.events_per_second)
                        : recorder_new_direct(keep_record, rig, id),
        .gateway = station("192.168.127.1/24", "fd5a:11::1/64", 1500),
        .gives_addresses = true,
        .max_flows = rig->options.flows ? rig->options.flows : UINT32_MAX,
        .packets_per_second = rig->options.packets_per_second,
    };

    return engine_attach(rig->engine, &config);
}

struct rig *rig_new(const struct rig_options *options)
{
    struct rig *rig = must_alloc(sizeof(*rig));
    struct engine_config config = {.max_flows = options->table ? options->table : 4096,
                                   .shards = options->shards ? options->shards : 1,
                                   .uplink = options->uplink ? &rig->uplink : NULL,
                                   .emit = keep_frame,
                                   .sample = count_sample,
                                   .context = rig};

    rig->options = *options;
    config.site = rig->site = site_from_json(NULL, NULL);
    rig->uplink.station = station(UPLINK4 "/24", UPLINK6 "/64", 1400);
    addr_parse("192.0.2.2", &rig->uplink.gateway4);
    addr_parse("2001:db8:1::2", &rig->uplink.gateway6);
    for (size_t i = 0; i < SERVICE_COUNT; i++) {
        int fd = memfd_sized(tickets_file_size(), NULL);

        config.tickets[i] = rig->tickets[i] = tickets_map(fd, true, NULL);
        close(fd);
    }
    int fd = memfd_create("pins", 0);
    assert_true(pins_format(fd, site_pool4(rig->site), site_pool6(rig->site), NULL));
    rig->pins = pins_open(fd, 100, NULL);
    rig->policy = compile(options->policy ? options->policy : "");
    rig->engine = engine_new(&config);
    rig_wait(rig, 1);
    rig->sandbox = rig_add_sandbox(rig, 0);
    return rig;
}

void rig_free(struct rig *rig)
{
    engine_detach(rig->engine, rig->sandbox);
    engine_free(rig->engine);
    for (size_t i = 0; i < SERVICE_COUNT; i++)
        tickets_free(rig->tickets[i]);
    pins_free(rig->pins);
    policy_release(rig->policy);
    site_free(rig->site);
    free(rig);
}

static void forget(struct rig *rig)
{
    rig->sent_count = 0;
    rig->record_count = 0;
}

void rig_set_policy(struct rig *rig, const char *text)
{
    struct policy *old = rig->policy;

    forget(rig);
    rig->policy = compile(text);
    engine_set_policy(rig->engine, rig->sandbox, rig->policy);
    policy_release(old);
}

void rig_wait(struct rig *rig, uint64_t seconds)
{
    forget(rig);
    rig->now += seconds * SECOND;
    engine_set_time(rig->engine, rig->now, rig->now);
    engine_tick(rig->engine);
}

const char *rig_pin(struct rig *rig, const char *name, bool v4)
{
    static char text[ADDR_TEXT_SIZE];
    struct addr addrs[2];

    assert_true(pins_add(rig->pins, name, &addrs[1], &addrs[0]) <= PIN_ADDED);
    return addr_format(&addrs[v4], text);
}

void rig_put(struct rig *rig, enum gate from, const struct built *built,
             const struct frame *offloads)
{
    size_t skip = from < GATE_UPLINK ? ETHERNET_HEADER : 0;
    struct frame frame = offloads ? *offloads : (struct frame){0};
    // Of the exact size, so that the sanitizer sees a read past the end.
    uint8_t *memory = must_alloc(FRAME_HEADROOM + built->size - skip);

    forget(rig);
    frame.length = (uint32_t)(built->size - skip);
    frame.data = memcpy(memory + FRAME_HEADROOM, built->bytes + skip, frame.length);
    if (from == GATE_SANDBOX)
        engine_from_sandbox(rig->engine, rig->sandbox, &frame, 1);
    else if (from == GATE_UPLINK)
        engine_from_uplink(rig->engine, &frame, 1);
    else
        engine_from_service(rig->engine, from, &frame, 1);
    if (frame.to != GATE_NONE)
        keep_frame(rig, &frame);
    free(memory);

    // The first packet for the uplink asks for the router, and waits for the answer.
    const struct sent *first = &rig->sent[0];
    if (rig->options.router_unknown || from == GATE_UPLINK || rig->sent_count != 1 ||
        first->frame.to != GATE_UPLINK || !(first->copy.bytes[0] & 1))
        return;

    size_t records = rig->record_count;
    rig_router_speaks(rig, first->copy.bytes[0] == 0xff);
    rig->record_count = records;
}

void rig_send(struct rig *rig, enum gate from, const struct recipe *recipe)
{
    static struct built frame;

    build(&frame, recipe);
    rig_put(rig, from, &frame, NULL);
}

void rig_router_speaks(struct rig *rig, bool v4)
{
    static const uint8_t arp[] = {8, 6,   0, 1, 8, 0, 6, 4, 0, 2, 2, 0,   0, 0, 0,
                                  7, 192, 0, 2, 2, 0, 0, 0, 0, 0, 0, 192, 0, 2, 9};
    static struct built frame;

    build(&frame, &(struct recipe){"2001:db8:1::2", UPLINK6, IPPROTO_ICMPV6, .dest_port = 136 << 8,
                                   .hops = 255, .payload = &rig->uplink.gateway6, .size = 16});
    if (v4) {
        memcpy(frame.bytes + 12, arp, sizeof(arp));
        frame.size = 12 + sizeof(arp);
    }
    rig_put(rig, GATE_UPLINK, &frame, NULL);
}

struct seen rig_only(const struct rig *rig, enum gate to)
{
    assert_int_equal(rig->sent_count, 1);
    assert_int_equal(rig->sent[0].frame.to, to);

    struct seen seen = see(rig->sent[0].ip);
    assert_true(seen.checksums_good);
    return seen;
}

void rig_stopped(const struct rig *rig, enum reason reason)
{
    size_t leaked = 0;

    for (size_t i = 0; i < rig->sent_count; i++)
        leaked += rig->sent[i].frame.to == GATE_UPLINK ||
                  rig->sent[i].frame.to == (enum gate)SERVICE_INSPECTOR;
    assert_true(rig->record_count > 0);
    assert_int_not_equal(rig->record.head.verdict, VERDICT_ALLOW);
    witness_stopped(reason, rig->record.head.reason, leaked);
}
