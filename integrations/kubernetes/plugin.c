// SPDX-License-Identifier: BSD-3-Clause
// The CNI plugin that the chart puts on each node. It runs on the node's own system, so it is
// static, and only passes the runtime's call to the agent (sallyport/kubernetes/cni.py).
//
// It sends each CNI_ variable with a NUL after it, one more NUL, and its standard input. The reply
// is a digit, which is the exit status, and then what to print.
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    TRY_AGAIN = 11, // the specification's code
    WAIT_SECONDS = 120,
};

static bool send_all(int agent, const char *bytes, size_t size)
{
    return send(agent, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static bool send_call(int agent)
{
    static const struct sockaddr_un address = {AF_UNIX, "/run/sallyport-kubernetes/agent.sock"};
    static const struct timeval wait = {.tv_sec = WAIT_SECONDS};
    char bytes[4096];
    bool sent = setsockopt(agent, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof(wait)) == 0 &&
                setsockopt(agent, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof(wait)) == 0 &&
                connect(agent, (const struct sockaddr *)&address, sizeof(address)) == 0;

    for (char **pair = environ; sent && *pair; pair++) {
        if (strncmp(*pair, "CNI_", strlen("CNI_")) == 0)
            sent = send_all(agent, *pair, strlen(*pair) + 1);
    }
    sent = sent && send_all(agent, "", 1);
    for (ssize_t size; sent && (size = read(STDIN_FILENO, bytes, sizeof(bytes))) > 0;)
        sent = send_all(agent, bytes, (size_t)size);
    return sent && shutdown(agent, SHUT_WR) == 0;
}

int main(void)
{
    const char *command = getenv("CNI_COMMAND");
    int agent = socket(AF_UNIX, SOCK_STREAM, 0);
    char bytes[4096];
    char status;

    errno = ECONNRESET; // for a reply that ends before it begins
    if (agent >= 0 && send_call(agent) && read(agent, &status, 1) == 1) {
        for (ssize_t size; (size = read(agent, bytes, sizeof(bytes))) > 0;)
            fwrite(bytes, 1, (size_t)size, stdout);
        return status != '0';
    }
    // A pod must be able to end. The agent notices later that its namespace is gone.
    if (command && strcmp(command, "DEL") == 0)
        return 0;
    printf("{\"cniVersion\":\"1.0.0\",\"code\":%d,"
           "\"msg\":\"Sallyport's agent on this node does not answer: %s\"}\n",
           TRY_AGAIN, strerror(errno));
    return 1;
}
