// SPDX-License-Identifier: BSD-3-Clause
// Fills a host's tree from contents.txt. The only text of a sandbox's is the name of a user.
//
// There, an entry is a line "@ MODE OWNER GROUP PATH [WHERE]" and the text below it. A path that
// ends with a slash is a folder, and one that starts with ~ is in the home of each user who logs
// in. The mode of a link is "link", and its text is its target. WHERE is a role, a system's id, or
// a port that must be open.
#include "honeynet/files/contents.h"

#include <stdio.h>
#include <stdlib.h>

#include "honeynet/core/tree.h"
#include "honeynet/files/account.h"
#include "honeynet/files/repositories.h"

EMBED(contents_text, "honeynet/files/contents.txt");

enum {
    FIRST_SERVICE_ID = 110,
    DAY = 86400,
};

const char contents_programs[] =
    "[ apt apt-get arch awk base64 basename bash cat chgrp chmod chown clear cmp cp crontab curl "
    "cut "
    "date dd df diff dirname dmesg du echo egrep env expr false fgrep file find free getent grep "
    "groups "
    "gunzip gzip head hostname hostnamectl id ip journalctl kill last less ln ls lsb_release lsblk "
    "lscpu "
    "md5sum mkdir mktemp more mount mv mysql nc netstat nice nl nohup nproc od paste pgrep ping "
    "printenv "
    "printf ps psql pwd readlink realpath redis-cli rev rm rmdir scp sed seq sh sha1sum sha256sum "
    "sleep "
    "sort ss ssh stat strings su sudo sync systemctl tac tail tar tee test timeout top touch tr "
    "true "
    "truncate tty uname uniq uptime w wc wget which who whoami xargs yes zcat";

static const struct host_service services[] = {
    {22, "ssh", "sshd", "root", NULL, "sshd: /usr/sbin/sshd -D [listener] 0 of 10-100 startups"},
    {21, "vsftpd", "vsftpd", "root", NULL, "/usr/sbin/vsftpd /etc/vsftpd.conf"},
    {23, "inetd", "inetd", "root", NULL, "/usr/sbin/inetd"},
    {25, "postfix", "master", "root", NULL, "/usr/lib/postfix/sbin/master -w"},
    {80, "nginx", "nginx", "root", NULL, "nginx: master process /usr/sbin/nginx"},
    {443, "nginx", "nginx", "www-data", NULL, "nginx: worker process"},
    {3306, "mysql", "mysqld", "mysql", "/var/lib/mysql", "/usr/sbin/mysqld"},
    {5432, "postgresql", "postgres", "postgres", "/var/lib/postgresql",
     "postgres -D /var/lib/postgresql/main"},
    {6379, "redis-server", "redis-server", "redis", "/var/lib/redis",
     "/usr/bin/redis-server 0.0.0.0:6379"},
    {6443, "kubelet", "kube-apiserver", "root", NULL, "kube-apiserver --secure-port=6443"},
    {8080, "app", "server", "deploy", NULL, "/opt/${app}/bin/server --port 8080"},
};

static bool is_open(struct decoy_flow *flow, uint16_t port)
{
    return host_answer(flow->sandbox, decoy_flow_host(flow), port) == HOST_ACCEPTS;
}

const struct host_service *host_service_next(struct decoy_flow *flow,
                                             const struct host_service *previous)
{
    const struct host_service *service = previous ? previous + 1 : services;

    while (service < services + COUNT_OF(services) && service->port != 22 &&
           !is_open(flow, service->port))
        service++;
    return service < services + COUNT_OF(services) ? service : NULL;
}

static bool belongs(struct decoy_flow *flow, const char *where)
{
    uint64_t port;

    if (number_parse(where, UINT16_MAX, &port))
        return is_open(flow, (uint16_t)port);
    return !*where || text_is(where, decoy_flow_fact(flow, "host_role")) ||
           text_is(where, decoy_flow_fact(flow, "os_id"));
}

// The system's files date from one day, and its users' from the months after it.
static void set_time(const struct files *root, const char *path, bool is_system)
{
    time_t created = strtol(decoy_flow_fact(root->flow, "created_unix"), NULL, 10);
    char folder[FILE_PATH_SIZE];

    created +=
        is_system ? -30 * DAY : (time_t)seed_number(&root->flow->sandbox->seed, path, 0, 90 * DAY);
    text_copy(folder, sizeof(folder), path);
    for (char *slash; files_set_time(root, folder, created), (slash = strrchr(folder, '/'));
         *slash = '\0')
        continue;
    files_set_time(root, "/", created);
}

static void add_entry(const struct files *root, const struct account *user, char *head, char *text)
{
    const char *mode = strsep(&head, " "), *owner = strsep(&head, " "), *group = strsep(&head, " ");
    const char *given = strsep(&head, " ");
    struct account account = {0}, members = {0};
    mode_t bits = (mode_t)strtol(mode, NULL, 8);
    char path[FILE_PATH_SIZE], *slash;

    if ((*given == '~') != (user != NULL) || !belongs(root->flow, head ? head : ""))
        return;
    snprintf(path, sizeof(path), "%s%s", user ? user->home : "", given + (user != NULL));
    *(slash = strrchr(path, '/')) = '\0';
    files_make_folders(root, path);
    *slash = '/';
    if (text_is(mode, "link")) {
        files_make_link(root, strsep(&text, "\n"), path);
    } else {
        if (slash[1])
            files_put(root, path, bits, text, strlen(text));
        account_named(root, owner, &account);
        account_look_up(root, GROUPS_FILE, group, 0, &members);
        files_set_owner(root, path, user ? user->uid : account.uid, user ? user->gid : members.uid);
        files_set_mode(root, path, bits);
    }
    set_time(root, path, !user && account.uid < FIRST_USER_ID);
}

// With a user, those of a home folder; or else the rest.
static void add_entries(const struct files *root, const struct account *user, const char *entries)
{
    char *all = decoy_flow_expand(root->flow, entries);

    for (char *at = all, *next; at; at = next) {
        char *head;

        at += strlen("@ ");
        if ((next = strstr(at, "\n@ ")))
            *++next = '\0';
        head = strsep(&at, "\n");
        add_entry(root, user, head, at);
    }
    free(all);
}

static void add_programs(const struct files *root)
{
    char *names = must_strdup(contents_programs), *rest = names;

    for (const char *name; (name = strsep(&rest, " "));) {
        char head[PROGRAM_NAME_AT + 16] = "\177ELF\2\1\1\0\0\0\0\0\0\0\0\0\3\0>\0\1";
        char *path = must_format("/usr/bin/%s", name);

        if ((!text_is(name, "psql") || is_open(root->flow, 5432)) &&
            (!text_is(name, "mysql") || is_open(root->flow, 3306)) &&
            (!text_is(name, "redis-cli") || is_open(root->flow, 6379))) {
            text_copy(head + PROGRAM_NAME_AT, sizeof(head) - PROGRAM_NAME_AT, name);
            files_put(root, path, text_among(name, "sudo su mount") ? 04755 : 0755, head,
                      sizeof(head));
            files_truncate(root, path,
                           26000 + 8 * (*name * 37U + name[strlen(name) - 1] * 211U) % 60000);
            set_time(root, path, true);
        }
        free(path);
    }
    free(names);
}

static void add_home(const struct files *root, const char *name)
{
    struct account user;
    struct file_info info;

    account_add(root, name, FIRST_USER_ID + 1, NULL);
    if (account_named(root, name, &user) && user.home[0] == '/' &&
        !text_is(user.home, "/nonexistent") && files_lstat(root, user.home, &info) == ENOENT)
        add_entries(root, &user, contents_text);
}

static void fill(const struct files *root)
{
    struct decoy_flow *flow = root->flow;
    // The lists of users and groups come first, since the rest have owners.
    const char *others = strstr(strstr(contents_text, "/etc/group"), "\n@ ") + 1;
    char *lists = must_format("%.*s", (int)(others - contents_text), contents_text);
    char *accounts = must_strdup(decoy_flow_host(flow)->accounts), *rest = accounts;
    char *env = must_format("@ 640 deploy adm /opt/${app}/.env\n%s", tree_env_file);

    node_plant(flow);
    add_entries(root, NULL, lists);
    for (const struct host_service *service = NULL; (service = host_service_next(flow, service));)
        account_add(root, service->user, FIRST_SERVICE_ID, service->home);
    for (const char *name; (name = strsep(&rest, " "));)
        account_add(root, name, FIRST_SERVICE_ID, "/nonexistent");
    add_entries(root, NULL, others);
    add_entries(root, NULL, env);
    add_programs(root);
    add_home(root, "root");
    add_home(root, "deploy");
    add_home(root, decoy_flow_host(flow)->login);
    files_set_mode(root, "/root", 0700);
    set_time(root, USERS_FILE, true);
    set_time(root, GROUPS_FILE, true);
    node_filled(flow);
    repositories_plant(root);
    free(lists);
    free(accounts);
    free(env);
}

void files_login(struct files *files, struct decoy_flow *flow, const char *user)
{
    struct account account = {.uid = 65534, .gid = 65534, .home = "/"};

    *files = (struct files){.flow = flow, .umask = 022, .folder = "/"};
    if (!node_root(flow))
        fill(files);
    repositories_show(files);
    text_copy(account.name, sizeof(account.name),
              text_plain(user, "._-") && *user != '.' ? user : decoy_flow_host(flow)->login);
    add_home(files, account.name);
    account_named(files, account.name, &account);
    files->user = account;
    files_change_folder(files, account.home);
}
