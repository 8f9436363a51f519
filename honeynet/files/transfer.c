// SPDX-License-Identifier: BSD-3-Clause
// Describes a sandbox's files to its clients, and its uploads to the log.
#include "honeynet/files/transfer.h"

#include <stdlib.h>

#include "honeynet/files/account.h"

enum {
    HALF_A_YEAR = 15778476,
};

char *mode_text(mode_t mode, char out[MODE_TEXT_SIZE])
{
    out[0] = S_ISDIR(mode) ? 'd' : S_ISLNK(mode) ? 'l' : S_ISCHR(mode) ? 'c' : '-';
    for (int i = 0; i < 9; i++)
        out[1 + i] = mode & (0400U >> i) ? "rwx"[i % 3] : '-';
    for (int i = 0; i < 3; i++)
        if (mode & (04000U >> i))
            out[3 + 3 * i] = (out[3 + 3 * i] == 'x' ? "sst" : "SST")[i];
    out[10] = '\0';
    return out;
}

char *time_text(time_t when, char out[DATE_SIZE])
{
    time_t now = time(NULL);

    return date_format(when, when <= now && when > now - HALF_A_YEAR ? "%b %e %H:%M" : "%b %e  %Y",
                       out);
}

void transfer_list(const struct files *files, const char *name, const struct file_info *info,
                   struct evbuffer *out)
{
    char mode[MODE_TEXT_SIZE], date[DATE_SIZE];
    struct account user, group;

    evbuffer_add_printf(out, "%s %4u %-8s %-8s %8llu %s %s", mode_text(info->mode, mode),
                        info->links, account_name(files, USERS_FILE, info->uid, &user),
                        account_name(files, GROUPS_FILE, info->gid, &group),
                        (unsigned long long)info->size, time_text(info->time, date), name);
}

void transfer_log_upload(struct decoy_flow *flow, const char *user, const struct upload *upload,
                         const char *name)
{
    char *faked = must_format("upload over SSH: %s", name);
    struct decoy_event event = upload_event(upload, name, faked);

    event.request = faked;
    event.user = user;
    decoy_flow_log(flow, &event);
    free(faked);
}
