// SPDX-License-Identifier: BSD-3-Clause
// The host's own files. The first byte chooses a reader, to which the rest is its file. Where a
// user chooses a name that the kernel then writes into a file, the rest is that name too.
#include <unistd.h>

#include "base/name.h"
#include "base/os/pathname.h"
#include "base/os/userns.h"
#include "base/text.h"
#include "control/alarms/process.h"
#include "control/config.h"
#include "control/credentials.h"
#include "policy/mirrors.h"
#include "runner/cgroup_path.h"
#include "runner/mounts.h"
#include "runner/trust_stores.h"
#include "tests/fuzz/targets/fake_host.h"

#define MOUNT_TABLE "/proc/self/mountinfo"

// The only files that exist. Each is known by the end of its path.
static struct {
    const char *ending;
    struct fuzz_file file;
} files[4];
static size_t file_count;

static char *ca_pem;
static char *system_root; // with a file of settings for each package tool

static void put_file(const char *ending, struct fuzz_file file)
{
    INVARIANT(file_count < COUNT_OF(files));
    files[file_count].ending = ending;
    files[file_count++].file = file;
}

static void put_text(const char *ending, const char *text)
{
    put_file(ending, fuzz_file_of(text, strlen(text)));
}

static const char *resolve(const char *path)
{
    for (size_t i = file_count; i-- > 0;) {
        if (text_ends(path, files[i].ending))
            return files[i].file.path;
    }
    return "";
}

// Whether a line is as useradd writes it, and lends this id.
static bool line_lends(char *line, uid_t user)
{
    const char *owner = strsep(&line, ":"), *start = strsep(&line, ":");
    uint64_t first, count;

    return *owner && line && *start != '0' && *line != '0' &&
           number_parse(start, UINT32_MAX, &first) && number_parse(line, UINT32_MAX, &count) &&
           user >= first && user < first + count;
}

// An id that is lent to another user never counts as a second approver.
static void read_subuid(char *text)
{
    const struct credentials user = {.uid = 165536};

    put_text("/etc/subuid", text);

    bool is_subordinate = credentials_is_subordinate(&user);

    for (char *line; (line = strsep(&text, "\n"));)
        INVARIANT(is_subordinate || !line_lends(line, user.uid));
}

// A line that is not understood is passed over, and the rest can go to the workers.
static void read_resolv_conf(char *text)
{
    struct error error = {""};
    struct addr address;
    uint16_t port;
    json_t *item;
    size_t i;

    put_text("/etc/resolv.conf", text);

    struct config *config = config_load(NULL, &error);

    INVARIANT(config || error.text[0]);
    json_array_foreach (json_object_get(config ? config->all : NULL, "nameservers"), i, item)
        INVARIANT(endpoint_parse(json_string_value(item), &address, &port) &&
                  strstr(text, "nameserver"));
    json_array_foreach (json_object_get(config ? config->all : NULL, "search_domains"), i, item)
        INVARIANT(name_canonical(json_string_value(item), json_string_length(item),
                                 (char[NAME_SIZE]){0}));
    config_free(config);
}

// The text before a form feed is the caller's cgroups, and the text after it the mount table.
static void read_cgroups(char *text)
{
    struct error error = {""};
    bool unified;

    put_text("/proc/self/cgroup", strsep(&text, "\f"));
    put_text(MOUNT_TABLE, text ? text : "");

    char *folder = cgroup_path_find("memory", NULL, &unified, &error);

    INVARIANT(folder ? text && strstr(text, "cgroup") : error.text[0]);
    free(folder);
}

// A sandbox must not see the kernel's controls, whatever their mount point is called.
static void read_mount_point(char *name)
{
    struct mounts mounts = {0};
    struct fuzz_output table;
    struct error error;

    fputs("30 1 0:9 / /", fuzz_output_begin(&table));
    for (const char *at = name; *at; at++)
        fprintf(table.out, strchr(" \t\n\\", *at) ? "\\%03o" : "%c", *at);
    fputs(" rw shared:1 - proc proc rw\n", table.out);
    put_text(MOUNT_TABLE, fuzz_output_end(&table));
    INVARIANT(mounts_read(&mounts, &error) && mounts.points.count == 1);
    INVARIANT(mounts.controls.count == 1 && strcmp(mounts.controls.items[0] + 1, name) == 0);
    mounts_clear(&mounts);
    free(table.text);
}

// A range is never said to be mapped by a file with no number in it.
static void read_uid_map(char *text)
{
    put_text("/proc/self/uid_map", text);
    INVARIANT(!(userns_has_users(65534, 1) || userns_has_one_user()) || strpbrk(text, "123456789"));
}

// A number of groups, and then the process's name. Neither changes what is read of it.
static void read_process(char *text)
{
    char *name;
    size_t groups = strtoul(text, &name, 10) % 4096;
    char *line =
        must_format("7 (%.15s) S 3 7 7 0 -1 4194560 0 0 0 0 0 0 0 0 20 0 1 0 99 0\n", name);
    struct process_stat process;

    name[strnlen(name, 15)] = '\0';
    put_text("/stat", line);
    put_file("/status", fuzz_status_file(name, groups));
    put_text("/ns/pid", "the gateway's");
    put_text("/proc/7/ns/pid", "its own");
    INVARIANT(process_read(7, &process) && process.parent == 3 && process.started == 99);
    INVARIANT(process.state == 'S' && !process.ended && !process.only_forked);
    INVARIANT(process_may_be_signalled(7, 1000) && !process_may_be_signalled(7, 1));
    INVARIANT(process_capabilities(7) == 0x1000 && process_led_namespace(7) != 0);
    free(line);
}

// The text is both the host's roots and its policy for Firefox. A sandbox trusts the gateway
// whatever those hold, and gets no key that was among the roots.
static void read_trust(char *text)
{
    struct anchors anchors = {0};
    struct view view = {0};
    struct error error = {""};

    put_text(".crt", text);
    put_text("/policies.json", text);
    INVARIANT(trust_stores_plan(&view, &anchors, ca_pem, &error) || error.text[0]);
    for (const struct view_file *file = view.files; file && file < view.files + view.file_count;
         file++) {
        if (text_ends(file->path, ".crt"))
            INVARIANT(text_after(file->bytes, ca_pem) && !strstr(file->bytes, "KEY-----"));
        if (text_ends(file->path, "/policies.json"))
            INVARIANT(strstr(file->bytes, "\"" TRUST_STORES_FOLDER "/"));
    }
    view_clear(&view);
    anchors_clear(&anchors);
}

// The text is the settings of every tool. `init` writes the names into a policy.
static void read_mirrors(char *text)
{
    size_t count;

    put_text("", text);

    struct mirror *mirrors = mirrors_find(system_root, &count);

    for (size_t i = 0; i < count; i++)
        INVARIANT(fuzz_is_plain(mirrors[i].url.name) && !strpbrk(mirrors[i].url.name, "\"\\@\n"));
    mirrors_free(mirrors, count);
}

static void set_up(void)
{
    static const char *const settings[] = {"etc/pip.conf", "etc/npmrc", "etc/apt/sources.list",
                                           "root/.cargo/config.toml", "root/.config/go/env"};
    struct error error;

    ca_pem = file_read_text(fuzz_ca()->certificate, LIMIT_TRUST_FILE_BYTES, &error);
    system_root = fuzz_scratch_path("system");
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        char *path = path_join(system_root, settings[i]), *folder = path_folder(path);

        INVARIANT(folder_make(folder, 0700, &error) && file_replace(path, "", 0, 0600, &error));
        free(folder);
        free(path);
    }
}

static void run_host_files(const void *subject, const uint8_t *bytes, size_t size)
{
    static void (*const readers[])(char *text) = {read_subuid,      read_resolv_conf, read_cgroups,
                                                  read_mount_point, read_uid_map,     read_process,
                                                  read_trust,       read_mirrors};
    static const struct fake_host host = {.resolve = resolve};
    char *text = fuzz_copy(bytes, size, 2);

    (void)subject;
    if (!ca_pem)
        set_up();
    fake_host_enter(&host);
    readers[(uint8_t)text[0] % COUNT_OF(readers)](text + 1);
    while (file_count > 0)
        fd_close(&files[--file_count].file.fd);
    fake_host_leave();
    free(text);
}
FUZZ_TARGET(host_files, .run = run_host_files);
