// SPDX-License-Identifier: BSD-3-Clause
// Both ends of many streams of server-sent events, over HTTP/1.1 and TLS. Each event has its number
// and the time at which it was sent, so the reader finds every gap and delay.
//
//   events serve ADDRESS CERTIFICATE KEY MILLISECONDS
//       sends each stream an event so often, with the streams evenly spread over that time
//   events read NAME CA STREAMS NAMESPACE...
//       opens so many streams from each network namespace, and prints "open". On SIGUSR1 it prints
//       a line of JSON about the events since the last one. A stream that fails to open ends it.
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    MOST_STREAMS = 1 << 15,
    BATCH = 64,
    TICKS = 5000, // in the time between two events of a stream
    PATIENCE_SECONDS = 30,
    LONGEST_MICROSECONDS = 1 << 20, // a longer delay counts as this long
};

struct stream {
    SSL *ssl; // NULL once it has ended
    bool is_answered;
    uint64_t number; // of the next event
    uint64_t counted;
};

static struct stream streams[MOST_STREAMS];
static size_t count;
static int epoll;
static uint32_t delays[LONGEST_MICROSECONDS + 1];
static uint64_t events, gaps, broken;

static uint64_t microseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static void watch(int fd, uint64_t key)
{
    if (fd < 0 || fcntl(fd, F_SETFL, O_NONBLOCK) != 0 ||
        epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.u64 = key}}) != 0)
        err(1, "cannot watch a descriptor");
}

static struct stream *stream_new(SSL_CTX *tls, int fd)
{
    if (count == MOST_STREAMS || fd < 0)
        err(1, "cannot open stream %zu", count);
    struct stream *stream = &streams[count++];

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    stream->ssl = SSL_new(tls);
    SSL_set_fd(stream->ssl, fd);
    return stream;
}

static void stream_end(struct stream *stream)
{
    close(SSL_get_fd(stream->ssl));
    SSL_free(stream->ssl);
    ERR_clear_error();
    stream->ssl = NULL;
    broken++;
}

// One record, as a string. False if there is none yet, or the stream has ended.
static bool stream_read(struct stream *stream, char *text, int room)
{
    int size = SSL_read(stream->ssl, text, room - 1);

    if (size > 0)
        text[size] = '\0';
    else if (SSL_get_error(stream->ssl, size) != SSL_ERROR_WANT_READ)
        stream_end(stream);
    return size > 0;
}

static void stream_write(struct stream *stream, const char *text)
{
    if (SSL_write(stream->ssl, text, (int)strlen(text)) <= 0)
        stream_end(stream);
}

// Serving

static void send_event(struct stream *stream)
{
    char event[128], chunk[160];
    int size = snprintf(event, sizeof(event), "data: %" PRIu64 " %" PRIu64 " %s\n\n",
                        stream->number++, microseconds(), "{\"delta\":{\"text\":\"a few words\"}}");

    snprintf(chunk, sizeof(chunk), "%x\r\n%s\r\n", (unsigned)size, event);
    stream_write(stream, chunk);
}

// Ticks that were missed are not made up for, so a pause is followed by no burst.
static void send_due_events(void)
{
    static uint64_t credit;
    static size_t next;

    for (credit += count; credit >= TICKS; credit -= TICKS) {
        struct stream *stream = &streams[next++ % count];

        if (stream->ssl && stream->is_answered)
            send_event(stream);
    }
}

static void answer(struct stream *stream)
{
    char request[4096];

    if (!stream->ssl || !stream_read(stream, request, sizeof(request)) || stream->is_answered)
        return;
    stream->is_answered = true;
    stream_write(stream, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
                         "Transfer-Encoding: chunked\r\n\r\n");
}

static _Noreturn void serve(SSL_CTX *tls, char **arguments)
{
    enum {
        LISTENER = MOST_STREAMS,
        TIMER
    };
    const struct timespec tick = {.tv_nsec = strtol(arguments[3], NULL, 10) * 1000000 / TICKS};
    struct sockaddr_in address = {AF_INET, htons(443), {inet_addr(arguments[0])}, {0}};
    int listener = socket(AF_INET, SOCK_STREAM, 0), timer = timerfd_create(CLOCK_MONOTONIC, 0);
    uint64_t ticks;

    if (SSL_CTX_use_certificate_chain_file(tls, arguments[1]) != 1 ||
        SSL_CTX_use_PrivateKey_file(tls, arguments[2], SSL_FILETYPE_PEM) != 1 ||
        bind(listener, (struct sockaddr *)&address, sizeof(address)) != 0 ||
        listen(listener, SOMAXCONN) != 0 ||
        timerfd_settime(timer, 0, &(struct itimerspec){tick, tick}, NULL) != 0)
        err(1, "cannot serve");
    SSL_CTX_set_num_tickets(tls, 1);
    watch(listener, LISTENER);
    watch(timer, TIMER);
    for (;;) {
        struct epoll_event ready[BATCH];
        int found = epoll_wait(epoll, ready, BATCH, -1);

        for (int i = 0; i < found; i++) {
            if (ready[i].data.u64 == LISTENER) {
                int fd = accept(listener, NULL, NULL);

                SSL_set_accept_state(stream_new(tls, fd)->ssl);
                watch(fd, count - 1);
            } else if (ready[i].data.u64 != TIMER) {
                answer(&streams[ready[i].data.u64]);
            } else if (read(timer, &ticks, sizeof(ticks)) > 0) {
                send_due_events();
            }
        }
    }
}

// Reading

static void count_events(struct stream *stream, const char *text)
{
    uint64_t now = microseconds();

    for (const char *at = text; (at = strstr(at, "data: "));) {
        char *end;
        uint64_t number = strtoull(at + strlen("data: "), &end, 10);
        uint64_t delay = now - strtoull(end, &end, 10);

        gaps += number != stream->number;
        stream->number = number + 1;
        stream->counted++;
        delays[delay < LONGEST_MICROSECONDS ? delay : LONGEST_MICROSECONDS]++;
        events++;
        at = end;
    }
}

// As clients do, it resumes the session of the namespace's last stream, if `resumes`.
static void open_stream(SSL_CTX *tls, const char *name, const struct addrinfo *server, bool resumes)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    struct stream *stream = stream_new(tls, fd);
    char text[4096];

    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = PATIENCE_SECONDS},
               sizeof(struct timeval));
    SSL_set_tlsext_host_name(stream->ssl, name);
    SSL_set1_host(stream->ssl, name);
    if (resumes && stream[-1].ssl)
        SSL_set_session(stream->ssl, SSL_get0_session(stream[-1].ssl));
    if (connect(fd, server->ai_addr, server->ai_addrlen) != 0 || SSL_connect(stream->ssl) != 1)
        err(1, "stream %zu did not connect", count);
    snprintf(text, sizeof(text), "GET /events HTTP/1.1\r\nHost: %s\r\n\r\n", name);
    stream_write(stream, text);
    if (!stream->ssl || !stream_read(stream, text, sizeof(text)))
        err(1, "stream %zu got no reply", count);
    if (strncmp(text, "HTTP/1.1 200 ", strlen("HTTP/1.1 200 ")) != 0)
        errx(1, "stream %zu was refused: %s", count, text);
    count_events(stream, text);
    watch(fd, count - 1);
}

static unsigned percentile(unsigned percent)
{
    unsigned delay = 0;

    for (uint64_t seen = delays[0]; seen * 100 < events * percent;)
        seen += delays[++delay];
    return delay;
}

static void report(void)
{
    uint64_t fewest = UINT64_MAX;

    for (struct stream *stream = streams; stream < streams + count; stream++) {
        fewest = stream->counted < fewest ? stream->counted : fewest;
        stream->counted = 0;
    }
    printf("{\"streams\": %zu, \"broken\": %" PRIu64 ", \"gaps\": %" PRIu64 ", \"events\": %" PRIu64
           ", \"fewest\": %" PRIu64 ", \"median\": %u, \"p99\": %u}\n",
           count, broken, gaps, events, fewest, percentile(50), percentile(99));
    memset(delays, 0, sizeof(delays));
    events = 0;
}

static void read_ready(int signals, int timeout)
{
    struct epoll_event ready[BATCH];
    struct signalfd_siginfo signal;
    static char text[1 << 15];
    int found = epoll_wait(epoll, ready, BATCH, timeout);

    for (int i = 0; i < found; i++) {
        if (ready[i].data.u64 == MOST_STREAMS) {
            if (read(signals, &signal, sizeof(signal)) > 0)
                report();
        } else if (stream_read(&streams[ready[i].data.u64], text, sizeof(text))) {
            count_events(&streams[ready[i].data.u64], text);
        }
    }
}

static _Noreturn void read_streams(SSL_CTX *tls, char **arguments)
{
    sigset_t wanted;

    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    int signals = signalfd(-1, &wanted, 0);

    watch(signals, MOST_STREAMS);
    SSL_CTX_load_verify_file(tls, arguments[1]);
    SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, NULL);
    for (char **path = arguments + 3; *path; path++) {
        struct addrinfo kind = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, *server;
        int netns = open(*path, O_RDONLY);

        if (setns(netns, CLONE_NEWNET) != 0 || getaddrinfo(arguments[0], "443", &kind, &server))
            err(1, "cannot look %s up in %s", arguments[0], *path);
        close(netns);
        for (long i = 0; i < strtol(arguments[2], NULL, 10); i++) {
            open_stream(tls, arguments[0], server, i > 0);
            read_ready(signals, 0);
        }
        freeaddrinfo(server);
    }
    puts("open");
    for (;;)
        read_ready(signals, -1);
}

int main(int argc, char **argv)
{
    SSL_CTX *tls = SSL_CTX_new(TLS_method());
    struct rlimit files;

    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    signal(SIGPIPE, SIG_IGN);
    setvbuf(stdout, NULL, _IOLBF, 0);
    SSL_CTX_set_mode(tls, SSL_MODE_RELEASE_BUFFERS);
    epoll = epoll_create1(0);
    if (argc == 6 && strcmp(argv[1], "serve") == 0)
        serve(tls, argv + 2);
    if (argc >= 6 && strcmp(argv[1], "read") == 0)
        read_streams(tls, argv + 2);
    errx(2, "the usage is at the top of tests/bench/events.c");
}
