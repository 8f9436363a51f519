// SPDX-License-Identifier: BSD-3-Clause
// What a server's first program, `server-init`, reads and writes. That program is linked with the C
// library alone, so this header includes nothing.
#pragma once

// Its setup is the file whose path is its own with this ending. The file is a row of terminated
// words: the host name, the ports to wait for with spaces between them, 1 or 0 for whether to wait
// for the command's end too, the number of words in the command, and those words. For each file
// there follow its path, its size, and its bytes. Numbers are in decimal.
#define SERVER_SETUP_ENDING ".setup"
// Where those files go, and where the command starts.
#define SERVER_FOLDER "/srv"
// It prints this line once it takes connections, and then no more. Other lines say what failed.
#define SERVER_READY "\036ready"
// What it prints before this character is of interest only if nothing follows.
#define SERVER_PROGRESS '\v'

// It runs commands for connections to this port from outside the server. A connection begins with a
// size, in four bytes of network order, and that many bytes of terminated words: the user, TERM or
// an empty word for no terminal, the width, the height, "shell", "exec" or "subsystem", and the
// command. The command's input follows as it is. The answer is in frames, each with a byte for its
// type and two for its size.
enum {
    SERVER_SSH_PORT = 22,
    SERVER_REQUEST_BYTES = 128 << 10,
    SERVER_FRAME_HEAD = 3,
    SERVER_FRAME_BYTES = 16384,
};

enum server_frame {
    SERVER_OUTPUT = 1,
    SERVER_ERRORS,
    SERVER_STATUS, // one byte; it is the last
};

// TLS is ended in front of a server, so its program serves HTTPS as plain HTTP.
static inline unsigned server_inner_port(unsigned port)
{
    return port == 443 ? 80 : port;
}
