// SPDX-License-Identifier: BSD-3-Clause
// Makes the workers' namespaces, sockets and tables, and builds each one's `start` request from its
// row of the table of roles.
#include "control/workers/start.h"

#include <openssl/sha.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/ipc/ring.h"
#include "base/ipc/sample.h"
#include "base/os/file.h"
#include "certs/authority.h"
#include "control/api/forward.h"
#include "control/api/remote.h"
#include "control/capacity.h"
#include "control/child.h"
#include "control/host.h"
#include "control/log/event_log.h"
#include "control/log/spools.h"
#include "control/ports/packet_socket.h"
#include "control/ports/port.h"
#include "control/sandboxes/lifecycle.h"
#include "control/workers/backends.h"
#include "control/workers/links.h"
#include "control/workers/requests.h"
#include "control/workers/service_net.h"
#include "control/workers/uploads.h"

struct copied_file {
    unsigned bit; // of those that a role starts with
    int fd;
    uint8_t digest[SHA256_DIGEST_LENGTH];
};

// The uplink or the inside link.
struct trunk {
    json_t *keys;
    int socket;
};

static int uploads;
static struct authority authority;
static int samples;
static int samples_wake;
static struct copied_file hosts = {.bit = START_HOSTS, .fd = -1};
static struct copied_file trust = {.bit = START_TRUST, .fd = -1};
static const char *const remote_keys[] = {"certificate", "key", "client_ca"};
static struct copied_file remote_files[] = {{.bit = START_REMOTE, .fd = -1},
                                            {.bit = START_REMOTE, .fd = -1},
                                            {.bit = START_REMOTE, .fd = -1}};
static struct trunk uplink;
static struct trunk inside;

static bool open_trunk(struct trunk *trunk, const json_t *config, struct error *error)
{
    const char *name = text_of(config, "interface");
    struct link_info link = {.mtu = 1500};
    const uint8_t *mac = link.mac;

    trunk->socket = -1;
    if (!config)
        return true;
    if (name) {
        trunk->socket = interface_take(name, (unsigned)number_of(config, "mtu"), &link, error);
        if (trunk->socket < 0)
            return false;
    }
    trunk->keys = json_deep_copy(config);
    json_object_del(trunk->keys, "sandboxes");
    json_object_update_missing_new(trunk->keys, json_pack("{si}", "mtu", (int)link.mtu));
    if (name)
        json_object_set_new(trunk->keys, "mac",
                            json_sprintf("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2],
                                         mac[3], mac[4], mac[5]));
    return true;
}

static bool copy_file(struct copied_file *file, const char *path, size_t most, unsigned *changed,
                      struct error *error)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    char *text = path ? file_read_text(path, most, error) : must_strdup("");
    size_t size = text ? strlen(text) : 0;
    int fd = text && path ? memfd_of(text, size, error) : -1;
    bool copied = fd >= 0 || !path;

    if (copied) {
        SHA256((uint8_t *)text, size, digest);
        *changed |= memcmp(digest, file->digest, sizeof(digest)) != 0 ? file->bit : 0;
        memcpy(file->digest, digest, sizeof(digest));
        fd_close(&file->fd);
        file->fd = fd;
    }
    free(text);
    return copied;
}

bool workers_read_files(const struct config *config, unsigned *changed, struct error *error)
{
    const char *hosts_file = text_of(config->all, "hosts_file");

    if (!hosts_file && access("/etc/hosts", F_OK) == 0)
        hosts_file = "/etc/hosts";
    // A temporary gateway serves no remote user, and its own user may be unable to read the key.
    bool has_tls = config->remote && !control.temporary;
    bool good =
        (!has_tls || remote_check_files(config, error)) &&
        copy_file(&hosts, hosts_file, LIMIT_HOSTS_FILE_BYTES, changed, error) &&
        copy_file(&trust, config_trust_file(config), LIMIT_TRUST_FILE_BYTES, changed, error);

    for (size_t i = 0; good && has_tls && i < COUNT_OF(remote_keys); i++)
        good = copy_file(&remote_files[i], text_of(config->remote, remote_keys[i]),
                         LIMIT_TRUST_FILE_BYTES, changed, error);
    return good;
}

bool workers_open_authority(struct error *error)
{
    const json_t *ca = json_object_get(control.config->all, "ca");

    return ca ? authority_adopt(control.ca_folder, text_of(ca, "certificate"), text_of(ca, "key"),
                                &authority, error)
              : authority_open(control.ca_folder, &authority, error);
}

bool workers_prepare(struct error *error)
{
    FOR_EACH_WORKER (worker) {
        const struct role_spec *spec = &role_table[worker.role];

        if (spec->start & START_SERVICE && !service_net_make(spec->service, worker.instance, error))
            return false;
    }
    if (!links_make(error) || !uploads_start(&uploads, error) || !backends_start(error) ||
        !remote_listen(error))
        return false;
    samples_wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (samples_wake < 0)
        return fail_errno(error, "cannot make an eventfd");
    samples = memfd_sized(ring_file_size(SAMPLE_RING_BYTES), error);
    return samples >= 0 && open_trunk(&uplink, control.config->uplink, error) &&
           open_trunk(&inside, control.config->inside, error);
}

static void add_service(struct order *order, const struct service_net *net)
{
    order_add_fd(order, "tickets", net->tickets_read_only);
    order_add_fd(order, "tcp4", net->tcp4);
    order_add_fd(order, "tcp6", net->tcp6);
    order_add_fd(order, "udp4", net->udp4);
    order_add_fd(order, "udp6", net->udp6);
}

static void add_ports(struct order *order)
{
    FOR_EACH_WORKER (worker) {
        enum service service = role_table[worker.role].service;

        if (role_table[worker.role].start & START_SERVICE) {
            order_add_fd(order, service_name(service), service_net(service, worker.instance)->tun);
            order_add_fd(order, service_name(service),
                         service_net(service, worker.instance)->tickets);
        }
    }
    order_add_fd(order, "uplink", uplink.socket);
    order_add_fd(order, "inside", inside.socket);
    json_object_set(order->body, "uplink", uplink.keys);
    json_object_set(order->body, "inside", inside.keys);
    json_object_set_new(order->body, "take_devices", json_boolean(control.takes_devices));
    // A DPDK driver may need the device's kernel interface.
    if (text_of(uplink.keys, "device") || text_of(inside.keys, "device"))
        json_object_set(order->body, "keep_network", json_true());
}

void workers_on_start(struct worker_id worker, struct batch *batch)
{
    const struct role_spec *spec = &role_table[worker.role];
    json_int_t user = control_spare_user(worker_user(worker));
    struct order order = order_new(
        "start", json_pack("{sIsb}", "user", user, "keep_network", spec->network == NETWORK_HOST));

    json_object_set_new(order.body, "retry", json_boolean(supervisor_is_retrying(worker)));
    json_object_set_new(order.body, "shares", capacity_shares(worker.role));
    spools_add_fds(worker, &order);
    links_add_fds(worker, &order);
    for (const char *const *key = spec->settings; key && *key; key++)
        json_object_set(order.body, *key, json_object_get(control.config->all, *key));
    // Each instance accepts on sockets of its own namespace. All run in the first one's, so that
    // an operator's honeypot which listens there serves every sandbox.
    if (spec->network == NETWORK_SERVICE)
        order_add_fd(&order, "netns", service_net(spec->service, 0)->netns);
    if (spec->start & START_SERVICE)
        add_service(&order, service_net(spec->service, worker.instance));
    if (spec->start & START_SITE)
        json_object_set(order.body, "site", host_site_json());
    if (spec->start & START_PORTS)
        add_ports(&order);
    if (spec->start & START_SAMPLES) {
        order_add_fd(&order, "samples", samples);
        order_add_fd(&order, "samples_wake", samples_wake);
    }
    if (spec->start & START_HOSTS)
        order_add_fd(&order, "hosts", hosts.fd);
    if (spec->start & START_TRUST)
        order_add_fd(&order, "trust", trust.fd);
    if (spec->start & START_CA_KEY) {
        order_add_fd(&order, "ca_key", authority.key);
        order_add_fd(&order, "ca_cert", authority.cert);
    }
    if (spec->start & START_UPLOADS)
        order_add_fd(&order, "uploads", uploads);
    if (spec->start & START_BACKENDS)
        order_add_fd(&order, "backends", backends_link(worker.instance));
    if (spec->start & START_REMOTE) {
        remote_add_fds(&order);
        for (size_t i = 0; i < COUNT_OF(remote_keys); i++)
            order_add_fd(&order, remote_keys[i], remote_files[i].fd);
    }
    supervisor_send(worker, &order, batch);
    workers_attach_all(worker, batch, lifecycle_give_up);
}

static void forget_flows(void)
{
    FOR_EACH_WORKER (worker) {
        if (role_table[worker.role].holds_flows) {
            struct order order = order_new("reset", NULL);

            supervisor_send(worker, &order, NULL);
        }
    }
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        forwards_cut(sandbox);
        if (sandbox->port && sandbox->kind->reset)
            sandbox->kind->reset(sandbox);
        for (struct sandbox *link = sandbox->server_links; link; link = link->next_link) {
            if (link->port && link->kind->reset)
                link->kind->reset(link);
        }
    }
}

static void log_death(struct worker_id worker, const char *outcome)
{
    bool failing = supervisor_is_failing(worker);
    struct record record;

    diagnose("the %s process %s%s", worker_name(worker), outcome,
             failing ? "; it keeps dying, so the gateway is not ready" : "");
    event_log_begin(&record, "worker_died");
    record_text(&record, "control.role", role_table[worker.role].name);
    record_number(&record, "control.instance", worker.instance);
    record_flag(&record, "control.failing", failing);
    record_text(&record, "sallyport.detail", outcome);
    event_log_append(NULL, &record);
}

void workers_on_death(struct worker_id worker, const char *outcome)
{
    spools_salvage(worker);
    if (outcome)
        log_death(worker, outcome);
    if (role_table[worker.role].start & START_PORTS && (outcome || !control.stopping))
        forget_flows();
}

char *workers_certificates(struct error *error)
{
    return fd_read(authority.cert, LIMIT_TRUST_FILE_BYTES, NULL, error);
}
