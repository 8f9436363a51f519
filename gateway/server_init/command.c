// SPDX-License-Identifier: BSD-3-Clause
// Runs one SSH channel's command as sshd would, and copies its streams to and from the honeynet.
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utmp.h>

#include "base/ipc/server_wire.h"
#include "server_init/init.h"

#define SFTP_SERVER                                                                          \
    "for p in /usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh /usr/libexec; do "          \
    "[ -x $p/sftp-server ] && exec $p/sftp-server; done; echo 'sftp-server: not found' >&2;" \
    " exit 127"

enum {
    LAST_READS = 32 // more than a terminal holds
};

enum source {
    CLIENT,
    INPUT,
    OUTPUT,
    ERRORS,
    PROCESS,
    SOURCES
};

struct request {
    const char *user, *term, *kind, *command;
    struct winsize size;
};

struct command {
    struct pollfd sources[SOURCES];
    pid_t pid;
    bool terminal;
    bool input_ended;
    char input[SERVER_FRAME_BYTES];
    size_t input_size; // bytes that wait for the command to read them
};

static struct request read_request(int client)
{
    static char bytes[SERVER_REQUEST_BYTES];
    struct request request = {0};
    uint32_t size;

    if (recv(client, &size, sizeof(size), MSG_WAITALL) != sizeof(size) ||
        (size = ntohl(size)) > sizeof(bytes) || recv(client, bytes, size, MSG_WAITALL) != size)
        exit(1);
    struct words words = {bytes, size};

    request.user = words_next(&words);
    request.term = words_next(&words);
    request.size.ws_col = (unsigned short)words_number(&words);
    request.size.ws_row = (unsigned short)words_number(&words);
    request.kind = words_next(&words);
    request.command = words_next(&words);
    return request;
}

static _Noreturn void execute(const struct request *request)
{
    const struct passwd *account = account_find(request->user);
    char login[64];

    signal(SIGPIPE, SIG_DFL);
    closefrom(STDERR_FILENO + 1);
    if (!account)
        errx(1, "This account is currently not available.");
    if (*request->term && fchown(STDIN_FILENO, account->pw_uid, (gid_t)-1) == 0)
        setenv("TERM", request->term, 1);
    account_enter(account);
    const char *shell = *account->pw_shell ? account->pw_shell : "/bin/sh";

    snprintf(login, sizeof(login), "-%s", basename(shell));
    if (strcmp(request->kind, "shell") == 0)
        execl(shell, login, NULL);
    else if (strcmp(request->kind, "exec") == 0)
        execl(shell, login + 1, "-c", request->command, NULL);
    else if (strcmp(request->command, "sftp") == 0)
        execl(shell, login + 1, "-c", SFTP_SERVER, NULL);
    else
        errx(1, "unknown subsystem");
    err(1, "%s", shell);
}

static void start(struct command *command, const struct request *request)
{
    int in[2], out[2] = {-1, -1}, errors[2] = {-1, -1};

    command->terminal = *request->term;
    if (command->terminal ? openpty(&in[1], &in[0], NULL, NULL, &request->size) != 0
                          : pipe(in) != 0 || pipe(out) != 0 || pipe(errors) != 0)
        exit(1);
    command->pid = fork();
    if (command->pid == 0 && command->terminal) {
        login_tty(in[0]);
    } else if (command->pid == 0) {
        setsid();
        dup2(in[0], STDIN_FILENO);
        dup2(out[1], STDOUT_FILENO);
        dup2(errors[1], STDERR_FILENO);
    }
    if (command->pid == 0)
        execute(request);
    if (command->pid < 0)
        exit(1);
    close(in[0]);
    close(out[1]);
    close(errors[1]);
    fcntl(in[1], F_SETFL, O_NONBLOCK);
    command->sources[INPUT] = (struct pollfd){in[1], 0, 0};
    command->sources[OUTPUT] = (struct pollfd){command->terminal ? dup(in[1]) : out[0], POLLIN, 0};
    command->sources[ERRORS] = (struct pollfd){errors[0], POLLIN, 0};
    command->sources[PROCESS] = (struct pollfd){pidfd_open(command->pid, 0), POLLIN, 0};
}

static void drop(struct pollfd *source)
{
    close(source->fd);
    source->fd = -1;
}

// Returns whether there was any.
static bool pass_output(struct command *command, enum source from)
{
    unsigned char frame[SERVER_FRAME_HEAD + SERVER_FRAME_BYTES];
    ssize_t size = read(command->sources[from].fd, frame + SERVER_FRAME_HEAD, SERVER_FRAME_BYTES);

    if (size == 0 || (size < 0 && errno != EAGAIN))
        drop(&command->sources[from]);
    if (size <= 0)
        return false;
    frame[0] = from == OUTPUT ? SERVER_OUTPUT : SERVER_ERRORS;
    frame[1] = (unsigned char)(size >> 8);
    frame[2] = (unsigned char)size;
    write_all(command->sources[CLIENT].fd, frame, SERVER_FRAME_HEAD + (size_t)size);
    return true;
}

static void pass_input(struct command *command)
{
    struct pollfd *client = &command->sources[CLIENT], *input = &command->sources[INPUT];
    ssize_t size;

    // As under sshd, a terminal is hung up, and any other command only loses its streams.
    if (client->revents & (POLLERR | POLLHUP))
        exit(1);
    if (client->revents & POLLIN) {
        if ((size = read(client->fd, command->input, sizeof(command->input))) < 0)
            exit(1);
        command->input_size = (size_t)size;
        command->input_ended = size == 0;
    }
    size = command->input_size > 0 ? write(input->fd, command->input, command->input_size) : 0;
    if (size > 0) {
        command->input_size -= (size_t)size;
        memmove(command->input, command->input + size, command->input_size);
    } else if (command->input_ended || input->revents & (POLLERR | POLLHUP) ||
               (size < 0 && errno != EAGAIN)) {
        command->input_size = 0;
        drop(input);
    }
    client->events = command->input_size == 0 && !command->input_ended ? POLLIN : 0;
    input->events = command->input_size > 0 ? POLLOUT : 0;
}

void serve_command(int client)
{
    static struct command command;
    struct pollfd *sources = command.sources;
    struct request request = read_request(client);
    int status = 0;

    start(&command, &request);
    sources[CLIENT] = (struct pollfd){client, POLLIN, 0};
    // A job in the background may keep a terminal open, which must not keep the session.
    while ((sources[PROCESS].fd >= 0 ||
            (!command.terminal && (sources[OUTPUT].fd >= 0 || sources[ERRORS].fd >= 0))) &&
           poll(sources, SOURCES, -1) >= 0) {
        pass_input(&command);
        for (enum source from = OUTPUT; from <= ERRORS; from++)
            if (sources[from].revents)
                pass_output(&command, from);
        if (sources[PROCESS].revents)
            drop(&sources[PROCESS]);
    }
    for (int i = 0; i < LAST_READS && pass_output(&command, OUTPUT); i++)
        continue;
    waitpid(command.pid, &status, 0);
    status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    write_all(client, (unsigned char[]){SERVER_STATUS, 0, 1, (unsigned char)status}, 4);
    // Closing with unread input would reset the connection, and lose the last output.
    shutdown(client, SHUT_WR);
    while (read(client, command.input, sizeof(command.input)) > 0)
        continue;
    exit(0);
}
