// SPDX-License-Identifier: BSD-3-Clause
// `server-init`: unpacks a server's files, starts its command, waits until it serves, and then runs
// the commands of SSH channels.
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/ipc/server_wire.h"
#include "server_init/init.h"

#define LOG "/var/log/boot.log"
#define TITLE "sshd"

enum {
    LOG_BYTES_SHOWN = 500,
    POLL_MICROSECONDS = 20000,
};

// The setup and the program itself are removed, so that a visitor finds neither.
static struct words take_setup(const char *self)
{
    char path[PATH_MAX];
    struct stat info;

    snprintf(path, sizeof(path), "%s" SERVER_SETUP_ENDING, self);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    char *bytes = fd < 0 || fstat(fd, &info) != 0
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

    if (bytes == MAP_FAILED || unlink(path) != 0 || unlink(self) != 0)
        err(1, "cannot take %s", path);
    close(fd);
    return (struct words){bytes, (size_t)info.st_size};
}

static void write_file(const char *name, const char *bytes, size_t size, int flags)
{
    bool runs = size >= 4 && (memcmp(bytes, "#!", 2) == 0 || memcmp(bytes, "\177ELF", 4) == 0);
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s", name);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        (void)mkdir(path, 0755); // a failure shows below
        *slash = '/';
    }
    int fd = open(path, O_WRONLY | O_CREAT | flags, runs ? 0755 : 0644);

    if (fd < 0)
        err(1, "cannot write %s", path);
    write_all(fd, bytes, size);
    close(fd);
}

static void unpack_files(struct words *setup)
{
    char path[PATH_MAX];

    (void)mkdir(SERVER_FOLDER, 0755); // it may exist
    while (setup->left > 0) {
        snprintf(path, sizeof(path), SERVER_FOLDER "%s", words_next(setup));
        size_t size = words_number(setup);

        if (size > setup->left)
            errx(1, "the setup is cut short");
        write_file(path, setup->at, size, O_TRUNC);
        setup->at += size;
        setup->left -= size;
    }
}

static void take_name(const char *name)
{
    char line[HOST_NAME_MAX + 16];
    int size = snprintf(line, sizeof(line), "127.0.1.1 %.*s\n", HOST_NAME_MAX, name);
    const char *own = strchr(line, ' ') + 1;

    // Under `run` this is refused, and the name is set already.
    if (sethostname(name, strlen(name)) != 0)
        return;
    write_file("/etc/hosts", line, (size_t)size, O_APPEND);
    write_file("/etc/hostname", own, strlen(own), O_TRUNC);
}

static pid_t start_command(char **words)
{
    pid_t pid = fork();

    if (pid < 0)
        err(1, "cannot start the command");
    if (pid > 0)
        return pid;
    setsid();
    if (!freopen(LOG, "a", stdout) || dup2(STDOUT_FILENO, STDERR_FILENO) < 0 ||
        chdir(SERVER_FOLDER) != 0)
        err(1, "cannot prepare for the command");
    if (!words[0])
        exit(0);
    execvp(words[0], words);
    err(127, "cannot run %s", words[0]);
}

// The gateway reaches only a socket that listens on every address.
static bool table_has_listener(const char *path, unsigned long port)
{
    FILE *table = fopen(path, "re");
    char line[256], wanted[16];
    bool found = false;

    snprintf(wanted, sizeof(wanted), ":%04lX ", port);
    while (table && !found && fgets(line, sizeof(line), table)) {
        const char *address = strstr(line, ": ");

        found = address && strstr(line, ":0000 0A ") &&
                strncmp(address + 2 + strspn(address + 2, "0"), wanted, strlen(wanted)) == 0;
    }
    if (table)
        fclose(table);
    return found;
}

// The first of the ports on which nothing listens, or 0.
static unsigned long silent_port(const char *ports)
{
    for (char *end; *ports; ports = end) {
        unsigned long port = strtoul(ports, &end, 10);

        if (!table_has_listener("/proc/net/tcp", port) &&
            !table_has_listener("/proc/net/tcp6", port))
            return port;
    }
    return 0;
}

static _Noreturn void fail_with_log(int status)
{
    char tail[LOG_BYTES_SHOWN + 1] = "";
    int log = open(LOG, O_RDONLY | O_CLOEXEC);
    off_t size = lseek(log, 0, SEEK_END);
    bool has_output =
        pread(log, tail, LOG_BYTES_SHOWN, size > LOG_BYTES_SHOWN ? size - LOG_BYTES_SHOWN : 0) > 0;

    printf("its command %s %d%s%s\n",
           WIFEXITED(status) ? "exited with status" : "was killed by signal",
           WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), has_output ? ": " : "",
           tail);
    exit(1);
}

// A command may leave a daemon behind and exit with 0. With no port to watch, that is the only
// sign. Control has the time limit, and quotes what has been printed by then.
static void await_service(pid_t command, const char *ports, bool must_end)
{
    unsigned long port, announced = ULONG_MAX;
    bool ended = false;
    int status;

    while ((port = silent_port(ports)) || (must_end && !ended)) {
        if (!ended && waitpid(command, &status, WNOHANG) == command) {
            ended = true;
            if (status != 0)
                fail_with_log(status);
        }
        if (port != announced && port)
            dprintf(STDOUT_FILENO, "nothing listens on 0.0.0.0:%lu%c", port, SERVER_PROGRESS);
        else if (port != announced)
            dprintf(STDOUT_FILENO, "its command has not exited%c", SERVER_PROGRESS);
        announced = port;
        usleep(POLL_MICROSECONDS);
    }
}

static int listen_for_commands(void)
{
    struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(SERVER_SSH_PORT)};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (listener < 0 ||
        setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0 ||
        bind(listener, (struct sockaddr *)&any, sizeof(any)) != 0 ||
        listen(listener, SOMAXCONN) != 0)
        err(1, "cannot listen on port %d", SERVER_SSH_PORT);
    return listener;
}

// Any of the server's own users could otherwise become any other.
static bool is_from_outside(int client)
{
    struct sockaddr_in own = {0}, peer = {0};

    return getsockname(client, (struct sockaddr *)&own, &(socklen_t){sizeof(own)}) == 0 &&
           getpeername(client, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)}) == 0 &&
           peer.sin_addr.s_addr != own.sin_addr.s_addr &&
           ntohl(peer.sin_addr.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET &&
           ntohl(own.sin_addr.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET;
}

static void set_up(struct words setup)
{
    struct words whole = setup;
    const char *name = words_next(&setup), *ports = words_next(&setup);
    bool must_end = words_number(&setup) || !*ports;
    size_t count = words_number(&setup);
    char **command = calloc(count + 1, sizeof(*command));

    if (!command)
        err(1, "cannot read the command");
    for (size_t i = 0; i < count; i++)
        command[i] = words_next(&setup);
    take_name(name);
    unpack_files(&setup);
    write_file(LOG, "", 0, O_TRUNC);
    await_service(start_command(command), ports, must_end);
    free(command);
    munmap(whole.at, whole.left);
}

int main(int argc, char **argv)
{
    int listener = listen_for_commands();
    int null = open("/dev/null", O_WRONLY | O_CLOEXEC);

    (void)argc;
    umask(022);
    set_up(take_setup(argv[0]));
    strncpy(argv[0], TITLE, strlen(argv[0]));
    prctl(PR_SET_NAME, TITLE);
    dprintf(STDOUT_FILENO, SERVER_READY "\n");
    dup2(null, STDOUT_FILENO);
    dup2(null, STDERR_FILENO);
    signal(SIGCHLD, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    for (;;) {
        int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

        if (client < 0) {
            usleep(POLL_MICROSECONDS);
        } else if (is_from_outside(client) && fork() == 0) {
            close(listener);
            signal(SIGCHLD, SIG_DFL);
            serve_command(client);
        }
        close(client);
    }
}
