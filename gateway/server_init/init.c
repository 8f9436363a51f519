// SPDX-License-Identifier: BSD-3-Clause
// What the files of `server-init` share: words, and the server's accounts. A static program cannot
// use the C library's name services, so it reads the files themselves.
#include "server_init/init.h"

#include <err.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FIRST_NEW_USER = 1000,
    LAST_NEW_USER = 59999,
    MOST_GROUPS = 64,
};

char *words_next(struct words *words)
{
    char *word = words->at;
    size_t size = strnlen(word, words->left) + 1;

    if (size > words->left)
        errx(1, "the request is cut short");
    words->at += size;
    words->left -= size;
    return word;
}

size_t words_number(struct words *words)
{
    return strtoul(words_next(words), NULL, 10);
}

void write_all(int fd, const void *bytes, size_t size)
{
    for (const char *at = bytes, *end = at + size; at < end;) {
        ssize_t written = write(fd, at, (size_t)(end - at));

        if (written < 0)
            err(1, "cannot write");
        at += written;
    }
}

static void add_account(FILE *accounts, const char *name, uid_t id)
{
    FILE *groups = fopen("/etc/group", "ae");
    char home[64];

    snprintf(home, sizeof(home), id ? "/home/%s" : "/%s", name);
    (void)mkdir("/home", 0755); // it may exist
    if (mkdir(home, 0755) == 0 && chown(home, id, id) != 0)
        warn("%s", home);
    fprintf(accounts, "%s:x:%u:%u::%s:%s\n", name, id, id, home,
            access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh");
    if (groups) {
        fprintf(groups, "%s:x:%u:\n", name, id);
        fclose(groups);
    }
}

static struct passwd *search(FILE *accounts, const char *name, uid_t *unused)
{
    struct passwd *account;

    if (fseek(accounts, 0, SEEK_SET) != 0)
        return NULL;
    while ((account = fgetpwent(accounts)) && strcmp(account->pw_name, name) != 0)
        if (account->pw_uid >= *unused && account->pw_uid < LAST_NEW_USER)
            *unused = account->pw_uid + 1;
    return account;
}

struct passwd *account_find(const char *name)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    FILE *accounts = fopen("/etc/passwd", "a+e");
    uid_t unused = FIRST_NEW_USER;

    if (!accounts)
        return NULL;
    flock(fileno(accounts), LOCK_EX);
    struct passwd *account = search(accounts, name, &unused);

    if (!account && size > 0 && size <= 32 && !name[size] && name[0] != '.') {
        add_account(accounts, name, strcmp(name, "root") == 0 ? 0 : unused);
        account = search(accounts, name, &unused);
    }
    fclose(accounts);
    return account;
}

void account_enter(const struct passwd *account)
{
    gid_t ids[MOST_GROUPS] = {account->pw_gid};
    FILE *groups = fopen("/etc/group", "re");
    size_t count = 1;

    for (const struct group *group; groups && (group = fgetgrent(groups));)
        for (char **member = group->gr_mem; *member && count < MOST_GROUPS; member++)
            if (strcmp(*member, account->pw_name) == 0)
                ids[count++] = group->gr_gid;
    if (groups)
        fclose(groups);
    if (setgroups(count, ids) != 0 || setgid(account->pw_gid) != 0 || setuid(account->pw_uid) != 0)
        err(1, "cannot become %s", account->pw_name);
    if (chdir(account->pw_dir) != 0 && chdir("/") != 0)
        err(1, "cannot enter %s", account->pw_dir);
    setenv("HOME", account->pw_dir, 1);
    setenv("USER", account->pw_name, 1);
    setenv("LOGNAME", account->pw_name, 1);
    setenv("SHELL", account->pw_shell, 1);
}
