// SPDX-License-Identifier: BSD-3-Clause
// A vhost-user guest that sends 64-byte UDP frames as fast as they are taken, over many flows, and
// on an optional first port plays the router that receives them.
//
//   blast EAL-ARGUMENTS -- FLOWS WARM-UP-SECONDS SECONDS
//
// It starts at a line on standard input, and its warm-up ends that long after the input does. It
// then prints as JSON what it counted after the warm-up.
// Flow n goes to 198.51.100.(1 + n % 250), from a port that changes with each round of those.
#include <poll.h>
#include <rte_arp.h>
#include <rte_cycles.h>
#include <rte_ethdev.h>
#include <rte_ip.h>
#include <rte_udp.h>
#include <stdlib.h>

enum {
    ROUTER = 0,
    BURST = 32,
    RING = 1024,
    PORTS_PER_HOST = 32768,
    HOSTS = 250,
    MOST_TURNS = 6000, // of 10 ms, to wait for the end of the input
};

#define GUEST_ADDRESS RTE_IPV4(192, 168, 127, 2)

struct __attribute__((packed, aligned(2))) datagram {
    struct rte_ether_hdr ethernet;
    struct rte_ipv4_hdr ip;
    struct rte_udp_hdr udp;
    uint8_t payload[22];
};

struct counts {
    uint64_t sent;
    uint64_t received;
    uint64_t rewritten;
};

static struct rte_mempool *pool;
static struct datagram models[HOSTS];
static uint16_t guest; // the last port

static void start_port(uint16_t port)
{
    static const struct rte_eth_conf plain;

    if (rte_eth_dev_configure(port, 1, 1, &plain) < 0 ||
        rte_eth_rx_queue_setup(port, 0, RING, 0, NULL, pool) < 0 ||
        rte_eth_tx_queue_setup(port, 0, RING, 0, NULL) < 0 || rte_eth_dev_start(port) < 0)
        rte_exit(EXIT_FAILURE, "cannot start port %u\n", port);
}

// The UDP checksum is not 0, so that the gateway has to amend it. Nothing checks its value.
static void aim(struct datagram *frame, uint32_t host)
{
    *frame = (struct datagram){
        .ethernet = {{{2, 0x53, 0x50, 0, 0, 1}},
                     {{2, 0, 0, 0, 0, 2}},
                     RTE_BE16(RTE_ETHER_TYPE_IPV4)},
        .ip = {.version_ihl = RTE_IPV4_VHL_DEF,
               .total_length = RTE_BE16(sizeof(*frame) - sizeof(frame->ethernet)),
               .time_to_live = 64,
               .next_proto_id = IPPROTO_UDP,
               .src_addr = RTE_BE32(GUEST_ADDRESS),
               .dst_addr = rte_cpu_to_be_32(RTE_IPV4(198, 51, 100, 1) + host)},
        .udp = {0, 0, RTE_BE16(sizeof(frame->udp) + sizeof(frame->payload)), 1},
    };

    struct rte_ipv4_hdr ip = frame->ip;
    frame->ip.hdr_checksum = rte_ipv4_cksum(&ip);
}

static uint16_t send_burst(uint64_t flows)
{
    static struct rte_mbuf *waiting[BURST];
    static uint16_t first = BURST;
    static uint64_t flow;

    if (first == BURST && rte_pktmbuf_alloc_bulk(pool, waiting, BURST) == 0) {
        for (size_t i = 0; i < BURST; i++) {
            struct datagram *frame = (void *)rte_pktmbuf_append(waiting[i], sizeof(*frame));
            uint64_t round = flow / HOSTS;

            *frame = models[flow % HOSTS];
            frame->udp.src_port = rte_cpu_to_be_16((uint16_t)(1024 + round % PORTS_PER_HOST));
            frame->udp.dst_port = rte_cpu_to_be_16((uint16_t)(1000 + round / PORTS_PER_HOST));
            flow = flow + 1 == flows ? 0 : flow + 1;
        }
        first = 0;
    }
    uint16_t sent = rte_eth_tx_burst(guest, 0, waiting + first, BURST - first);

    first += sent;
    return sent;
}

static void answer_arp(struct rte_mbuf *mbuf)
{
    static const struct rte_ether_addr own = {{2, 0, 0, 0, 0, 7}};
    struct rte_ether_hdr *ethernet = rte_pktmbuf_mtod(mbuf, struct rte_ether_hdr *);
    struct rte_arp_hdr *arp = (struct rte_arp_hdr *)(ethernet + 1);

    arp->arp_opcode = RTE_BE16(RTE_ARP_OP_REPLY);
    arp->arp_data = (struct rte_arp_ipv4){own, arp->arp_data.arp_tip, arp->arp_data.arp_sha,
                                          arp->arp_data.arp_sip};
    ethernet->dst_addr = ethernet->src_addr;
    ethernet->src_addr = own;
    if (rte_eth_tx_burst(ROUTER, 0, &mbuf, 1) == 0)
        rte_pktmbuf_free(mbuf);
}

static void receive_burst(uint16_t port, struct counts *counts)
{
    struct rte_mbuf *mbufs[2 * BURST];
    uint16_t count = rte_eth_rx_burst(port, 0, mbufs, RTE_DIM(mbufs));

    for (size_t i = 0; port != guest && i < count; i++) {
        const struct datagram *frame = rte_pktmbuf_mtod(mbufs[i], struct datagram *);

        if (frame->ethernet.ether_type == RTE_BE16(RTE_ETHER_TYPE_ARP)) {
            answer_arp(mbufs[i]);
            mbufs[i] = NULL;
            continue;
        }
        counts->received++;
        counts->rewritten += frame->ip.src_addr != RTE_BE32(GUEST_ADDRESS);
    }
    rte_pktmbuf_free_bulk(mbufs, count);
}

static struct counts blast(uint64_t flows, double seconds)
{
    uint64_t end = rte_rdtsc() + (uint64_t)(seconds * (double)rte_get_tsc_hz());
    bool routed = guest != ROUTER;
    struct counts counts = {0};

    for (unsigned round = 0; round % 64 != 0 || rte_rdtsc() < end; round++) {
        counts.sent += send_burst(flows);
        if (routed)
            receive_burst(ROUTER, &counts);
        if (round % 64 == 0)
            receive_burst(guest, &counts);
    }
    return counts;
}

int main(int argc, char **argv)
{
    int taken = rte_eal_init(argc, argv);

    if (taken < 0 || argc - taken != 4)
        rte_exit(EXIT_FAILURE, "usage: blast EAL-ARGUMENTS -- FLOWS WARM-UP-SECONDS SECONDS\n");
    pool = rte_pktmbuf_pool_create("frames", 8191, 256, 0, RTE_MBUF_DEFAULT_BUF_SIZE, 0);
    guest = rte_eth_dev_count_avail() - 1;
    for (uint16_t port = 0; port <= guest; port++)
        start_port(port);
    for (uint32_t host = 0; host < HOSTS; host++)
        aim(&models[host], host);
    puts("waiting");
    fflush(stdout);
    getchar();

    uint64_t flows = strtoull(argv[taken + 1], NULL, 10);
    struct pollfd input = {.fd = fileno(stdin), .events = POLLIN};
    uint64_t before = 0;

    for (int turn = 0; turn < MOST_TURNS && poll(&input, 1, 0) == 0; turn++)
        before += blast(flows, 0.01).sent;
    before += blast(flows, strtod(argv[taken + 2], NULL)).sent;

    struct counts counts = blast(flows, strtod(argv[taken + 3], NULL));

    printf("{\"sent\": %" PRIu64 ", \"received\": %" PRIu64 ", \"rewritten\": %" PRIu64
           ", \"sent_in_all\": %" PRIu64 "}\n",
           counts.sent, counts.received, counts.rewritten, before + counts.sent);
    return 0;
}
