// SPDX-License-Identifier: BSD-3-Clause
// ls, over the files that a sandbox names.
#include "honeynet/files/transfer.h"
#include "honeynet/shell/commands/operands.h"
#include "honeynet/shell/commands/table.h"
#include "honeynet/shell/language/glob.h"

// The columns of a long listing.
enum {
    INODE,
    MODE,
    LINKS,
    USER,
    GROUP,
    SIZE,
    COLUMNS
};

struct entry {
    struct file_info info;
    const char *path, *cells[COLUMNS];
    char name[]; // lists hold a pointer to this
};

static struct entry *entry_of(const char *name)
{
    return CONTAINER_OF(name, struct entry, name);
}

static bool is_long(const struct process *p)
{
    return option(p, 'l') || option(p, 'n') || option(p, 'U');
}

static void add_entry(struct process *p, struct words *list, const char *path, const char *name,
                      const struct file_info *info)
{
    struct entry *entry = scratch(p->shell, sizeof(*entry) + strlen(name) + 1);

    entry->info = *info;
    entry->path = path;
    words_add(list, memcpy(entry->name, name, strlen(name) + 1));
}

static int compare(const char *a, const char *b, void *context)
{
    const struct process *p = context;
    const struct file_info *x = &entry_of(a)->info, *y = &entry_of(b)->info;
    int order = option(p, 't')   ? (x->time < y->time) - (x->time > y->time)
                : option(p, 'S') ? (x->size < y->size) - (x->size > y->size)
                                 : 0;

    order = order ? order : strcmp(a, b);
    return option(p, 'r') ? -order : order;
}

static const char *marked(struct process *p, const char *name)
{
    mode_t mode = entry_of(name)->info.mode;
    const char *mark = S_ISDIR(mode)     ? "/"
                       : !option(p, 'F') ? ""
                       : S_ISLNK(mode)   ? (is_long(p) ? "" : "@")
                       : mode & 0111     ? "*"
                                         : "";

    return option(p, 'F') || option(p, 'p') ? format_text(p, "%s%s", name, mark) : name;
}

static void fill_cells(struct process *p, struct entry *entry)
{
    const struct file_info *info = &entry->info;

    entry->cells[INODE] = format_text(p, "%llu", (unsigned long long)info->inode);
    entry->cells[MODE] = mode_text(info->mode, scratch(p->shell, MODE_TEXT_SIZE));
    entry->cells[LINKS] = format_text(p, "%u", info->links);
    entry->cells[USER] = option(p, 'n') ? format_text(p, "%u", info->uid) : user_name(p, info->uid);
    entry->cells[GROUP] =
        option(p, 'n') ? format_text(p, "%u", info->gid) : group_name(p, info->gid);
    entry->cells[SIZE] = option(p, 'h') ? size_text(p, info->size)
                                        : format_text(p, "%llu", (unsigned long long)info->size);
}

static void print_long(struct process *p, const struct words *list)
{
    const char *style = option(p, 'T') ? option(p, 'T') : option(p, 'U') ? "full-iso" : NULL;
    char date[DATE_SIZE], *target = scratch(p->shell, FILE_PATH_SIZE);
    int widths[COLUMNS] = {0};

    for (char **name = list->at; *name; name++) {
        fill_cells(p, entry_of(*name));
        for (int i = 0; i < COLUMNS; i++)
            if ((int)strlen(entry_of(*name)->cells[i]) > widths[i])
                widths[i] = (int)strlen(entry_of(*name)->cells[i]);
    }
    for (char **name = list->at; *name; name++) {
        const struct entry *entry = entry_of(*name);

        for (int i = option(p, 'i') ? INODE : MODE; i < COLUMNS; i++)
            print(p, "%*s ", i == USER || i == GROUP ? -widths[i] : widths[i], entry->cells[i]);
        files_read_link(FILES(p), S_ISLNK(entry->info.mode) ? entry->path : "", target);
        print(p, "%s %s%s%s\n",
              !style ? time_text(entry->info.time, date)
                     : time_format(p, entry->info.time,
                                   *style == '+'   ? style + 1
                                   : *style == 'f' ? "%F %T.000000000 +0000"
                                                   : "%F %R"),
              marked(p, *name), *target ? " -> " : "", target);
    }
}

static size_t widest(char **names, size_t count)
{
    size_t width = 0;

    for (size_t i = 0; i < count && names[i]; i++)
        width = strlen(names[i]) > width ? strlen(names[i]) : width;
    return width;
}

// Down and then across, in the fewest rows that fit.
static void print_columns(struct process *p, const struct words *names)
{
    size_t rows = 1, *widths = scratch(p->shell, names->count * sizeof(*widths));

    for (; rows < names->count; rows++) {
        size_t total = 0;

        for (size_t i = 0; i < names->count && total <= p->shell->width + 1; i += rows)
            total += widths[i / rows] = widest(names->at + i, rows) + 2;
        spend(p->shell, rows);
        if (total <= p->shell->width + 1)
            break;
    }
    for (size_t row = 0; row < rows; row++)
        for (size_t i = row; i < names->count; i += rows)
            print(p, "%-*s%s", i + rows < names->count ? (int)widths[i / rows] : 0, names->at[i],
                  i + rows < names->count ? "" : "\n");
}

static void print_entries(struct process *p, struct words *list)
{
    struct words *names = words_new(p);

    words_sort(list, compare, p);
    if (is_long(p)) {
        print_long(p, list);
        return;
    }
    for (char **name = list->at; *name; name++)
        words_add(names,
                  option(p, 'i')
                      ? format_text(p, "%llu %s", (unsigned long long)entry_of(*name)->info.inode,
                                    marked(p, *name))
                      : marked(p, *name));
    if (!option(p, '1') && (option(p, 'C') || is_terminal(p, 1)))
        print_columns(p, names);
    else if (names->count > 0)
        put_line(p, words_join(p, names->at, "\n"));
}

static void list_folder(struct process *p, const char *path, bool has_title, bool *has_printed)
{
    uint64_t mark = scratch_mark(p->shell), total = 0;
    struct words *list = words_new(p), *names = folder_names(p, path);
    struct file_info info;

    if (!names) {
        failed(p, errno, "cannot open directory '%s'", path);
        return;
    }
    if (has_title)
        print(p, "%s%s:\n", *has_printed ? "\n" : "", path);
    *has_printed = true;
    if (option(p, 'a'))
        words_add_all(names, words_split(p, ". ..", " ")->at);
    for (char **name = names->at; *name; name++) {
        char *full = path_below(p, path, *name);

        if ((**name != '.' || option(p, 'a') || option(p, 'A')) &&
            files_lstat(FILES(p), full, &info) == 0) {
            add_entry(p, list, full, *name, &info);
            total += disk_kilobytes(&info);
        }
    }
    if (is_long(p))
        print(p, "total %s\n",
              option(p, 'h') ? size_text(p, total * 1024)
                             : format_text(p, "%llu", (unsigned long long)total));
    print_entries(p, list);
    descend(p);
    for (char **name = list->at; option(p, 'R') && *name; name++)
        if (S_ISDIR(entry_of(*name)->info.mode) && !text_among(*name, ". .."))
            list_folder(p, entry_of(*name)->path, true, has_printed);
    ascend(p);
    scratch_release(p->shell, mark);
}

static int run_ls(struct process *p)
{
    struct words *plain = words_new(p), *folders = words_new(p);
    bool follows = option(p, 'L') || !(is_long(p) || option(p, 'd') || option(p, 'F')), has_printed;
    struct file_info info;

    for (char **path = operands_or(p, "."); *path; path++)
        if ((follows && files_stat(FILES(p), *path, &info) == 0) ||
            !failed(p, files_lstat(FILES(p), *path, &info), "cannot access '%s'", *path))
            add_entry(p, S_ISDIR(info.mode) && !option(p, 'd') ? folders : plain, *path, *path,
                      &info);
    print_entries(p, plain);
    has_printed = plain->count > 0;
    words_sort(folders, compare, p);
    for (char **path = folders->at; *path; path++)
        list_folder(p, *path, p->count > 1 || option(p, 'R'), &has_printed);
    return 2 * p->status;
}

const struct command ls_commands[] = {
    PROGRAM("ls", run_ls, "1aACdFhilLnprRSt",
            "all=a almost-all=A human-readable=h recursive=R reverse=r directory=d color=K:: "
            "time-style=T: full-time=U",
            .usage_status = 2),
    {0},
};
