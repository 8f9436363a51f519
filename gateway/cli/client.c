// SPDX-License-Identifier: BSD-3-Clause
// Calls the control API. It reads the gateway's replies, which end when the connection does.
#include "cli/client.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/limit.h"
#include "base/os/file.h"
#include "base/os/pathname.h"
#include "base/os/unix_socket.h"
#include "base/text.h"
#include "base/tls_socket.h"
#include "cli/command.h"
#include "cli/warnings.h"
#include "policy/load/compile.h"
#include "proto/http/client.h"
#include "proto/http/head.h"

static int dial(const char *state, struct error *error)
{
    char *path = must_format("%s/control.sock", state);
    int fd = unix_connect(path, 0, error);

    if (fd < 0 && (errno == ENOENT || errno == ECONNREFUSED))
        fail(error, "no gateway is listening at %s; start 'sallyport serve', or give its --state",
             path);
    else if (fd < 0 && errno == EACCES)
        fail(error, "not permitted to use %s; be root, or in the gateway's configured group", path);
    free(path);
    return fd;
}

bool client_reachable(const char *state)
{
    struct error ignored;
    int fd = dial(state, &ignored);

    return fd >= 0 && close(fd) == 0;
}

static json_t *read_json(int fd, struct error *error)
{
    FILE *stream = fdopen(fd, "r");
    // Stops at the value's end, so that a reset after a refusal does not lose the message.
    json_t *json = stream ? json_loadf(stream, JSON_DISABLE_EOF_CHECK, NULL) : NULL;

    if (!json)
        fail(error, "the gateway's reply was cut short");
    if (stream)
        fclose(stream);
    else
        close(fd);
    return json;
}

// Returns the status, or 0 if no whole head came.
static int send_request(const struct http_client *client, const char *method, const char *path,
                        const char *body)
{
    int status = http_client_call(client, method, path, body);

    return status != 0 && http_client_skip_fields(client) ? status : 0;
}

// It is made once, so that a key's passphrase is asked for once. `forward` has made its first call
// before it starts a thread.
static SSL_CTX *tls_context(struct error *error)
{
    static SSL_CTX *context;
    static struct error cause;
    struct tls_files files = command_tls_files();

    if (!files.certificate || !files.ca)
        fail(error, "a remote gateway needs --tls-ca and --tls-cert, or SALLYPORT_TLS_CA and "
                    "SALLYPORT_TLS_CERT");
    else if (!context && (*cause.text || !(context = tls_mutual_context(false, &files, &cause))))
        *error = cause;
    return context;
}

bool client_prepare_tls(struct error *error)
{
    return tls_context(error) != NULL;
}

static int request_over_tls(const char *url, const char *method, const char *path, const char *body,
                            int *status, struct error *error)
{
    const char *rest = url + strlen("https://");
    char *authority = must_format("%.*s", (int)strlen(rest) - text_ends(rest, "/"), rest);
    struct http_client client = {.host = authority};
    struct http_host host;
    int fd = -1;

    if (!http_host_parse(authority, &host)) {
        fail(error, "the gateway's URL must be https://HOST:PORT, and not '%s'", url);
    } else if (tls_context(error)) {
        sighandler_t former = signal(SIGPIPE, SIG_IGN);

        client.tls = tls_socket_connect(tls_context(error), host.name,
                                        host.port ? host.port : HTTPS_PORT, error);
        *status = client.tls ? send_request(&client, method, path, body) : 0;
        signal(SIGPIPE, former);
    }
    if (*status != 0) {
        fd = tls_socket_unwrap(client.tls, error);
    } else if (client.tls) {
        // Under TLS 1.3, this is where a client hears that its certificate is refused.
        fail(error, "%s did not answer: %s", url, tls_cause("it closed the connection"));
        tls_socket_close(client.tls);
    }
    free(authority);
    return fd;
}

int client_open(const char *state, const char *method, const char *path, json_t *body, int *status,
                struct error *error)
{
    char *text = json_dumps(body, JSON_COMPACT);
    int code = 0;
    int fd;

    if (text_after(state, "https://"))
        fd = request_over_tls(state, method, path, text, &code, error);
    else if ((fd = dial(state, error)) >= 0)
        code = send_request(&(struct http_client){.fd = fd}, method, path, text);
    free(text);
    json_decref(body);
    if (status)
        *status = code;
    if (fd < 0 || code / 100 == 2)
        return fd;
    json_t *reply = read_json(fd, error);
    const char *cause = text_of(reply, "error");

    fail(error, "%s", cause ? cause : "the gateway closed the connection without an answer");
    json_decref(reply);
    return -1;
}

json_t *client_call(const char *state, const char *method, const char *path, json_t *body,
                    int *status, struct error *error)
{
    bool sends_policy = json_object_get(body, "policy") != NULL;
    int fd = client_open(state, method, path, body, status, error);
    json_t *reply = fd < 0 ? NULL : read_json(fd, error);

    if (sends_policy)
        warnings_print(json_object_get(reply, "policy_warnings"));
    return reply;
}

char *client_ca(const char *state, struct error *error)
{
    int fd = client_open(state, "GET", "/v1/ca", NULL, NULL, error);
    char *text = fd >= 0 ? fd_read(fd, LIMIT_TRUST_FILE_BYTES, NULL, error) : NULL;

    fd_close(&fd);
    if (!text || !tls_socket_was_cut())
        return text;
    fail(error, "the gateway's reply was cut short");
    free(text);
    return NULL;
}

char *client_sandbox_path(const char *name, const char *rest)
{
    char *escaped = must_alloc(3 * strlen(name) + 1);
    char *out = escaped;

    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        out += isalnum(*at) || strchr("_.-", *at) ? snprintf(out, 2, "%c", *at)
                                                  : snprintf(out, 4, "%%%02X", *at);
    char *path = must_format("/v1/sandboxes/%s%s", escaped, rest ? rest : "");

    free(escaped);
    return path;
}

// The gateway sends back every other warning, but does not check the names of apps.
static void warn_of_labels(const char *text, size_t size, const char *path)
{
    struct error ignored; // the gateway says why a policy does not load

    // Compiling starts OpenSSL, which is a large part of the time that an attach takes.
    if (!memmem(text, size, "app", strlen("app")))
        return;
    struct policy *policy = policy_compile(text, size, path, &ignored);
    json_t *warnings = json_array();

    if (policy)
        warnings_add_labels(warnings, policy, path);
    warnings_print(warnings);
    json_decref(warnings);
    policy_release(policy);
}

bool client_add_policy(json_t *request, const char *path, struct error *error)
{
    size_t size;

    if (!path)
        return true;
    char *text = file_read(path, LIMIT_API_BODY_BYTES, &size, error);

    if (!text || !file_text_start(path, text, size, error)) {
        free(text);
        return false;
    }
    warn_of_labels(text, size, path);
    char *absolute = path_absolute(path);
    bool added = json_object_set_new(request, "policy", json_stringn(text, size)) == 0 &&
                 json_object_set_new(request, "policy_path", json_string(absolute)) == 0;

    free(absolute);
    free(text);
    return added || fail(error, "%s: the policy and its path must be UTF-8", path);
}

bool client_add_label(json_t *request, const char *pair, struct error *error)
{
    if (!json_object_get(request, "labels"))
        json_object_set_new(request, "labels", json_object());
    return json_set_pair(json_object_get(request, "labels"), pair) ||
           fail(error, "the label '%s' is not KEY=VALUE in UTF-8", pair);
}

int client_failure(int status, const struct error *error)
{
    diagnose("%s", error->text);
    return status == 403 || status == 429 || status >= 500 ? EXIT_DENIED : EXIT_USAGE;
}

void client_print(const json_t *json)
{
    json_dumpf(json, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    putchar('\n');
}

int client_ask(const char *method, const char *name, const char *rest, json_t *body, json_t **reply)
{
    char *path = client_sandbox_path(name, rest);
    struct error error;
    int status;

    *reply = client_call(command_gateway(), method, path, body, &status, &error);
    free(path);
    return *reply ? EXIT_SUCCESS : client_failure(status, &error);
}

bool client_copy(int from, int to, uint64_t *lines)
{
    char block[1 << 16];
    ssize_t size;

    while ((size = read(from, block, sizeof(block))) > 0 && fd_write(to, block, (size_t)size)) {
        for (ssize_t i = 0; lines && i < size; i++)
            *lines += block[i] == '\n';
    }
    if (size == 0 && tls_socket_was_cut()) {
        errno = ECONNRESET;
        return false;
    }
    return size == 0;
}

int client_download(const char *name, const char *rest, const char *file, uint64_t *lines)
{
    char *path = client_sandbox_path(name, rest);
    struct error error;
    int status;
    int from = client_open(command_gateway(), "GET", path, NULL, &status, &error);

    free(path);
    if (from < 0)
        return client_failure(status, &error);
    int to = file ? open(file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : dup(STDOUT_FILENO);
    bool is_copied = to >= 0 && client_copy(from, to, lines);

    if (!is_copied)
        fail_errno(&error, "cannot copy to %s", file ? file : "standard output");
    fd_close(&to);
    fd_close(&from);
    return is_copied ? EXIT_SUCCESS : client_failure(0, &error);
}
