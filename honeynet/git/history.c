// SPDX-License-Identifier: BSD-3-Clause
// Replays the changes in history.txt as commits. A repository's name is a sandbox's text.
//
// There, a change is a line "@ KINDS PATH MESSAGE", and below it the text that it adds to the end
// of that file. KINDS has the first letters of the kinds of project that it belongs to, and a
// question mark if only some of them have it. "@@" stands for the project's name.
#include "honeynet/git/history.h"

#include <stdio.h>
#include <stdlib.h>

#include "honeynet/core/tree.h"

EMBED(history_text, "honeynet/git/history.txt");

enum {
    FILES_MAX = 32,
    DAY = 86400,
};

struct file {
    const char *path;
    struct evbuffer *text;
};

struct project {
    struct decoy_flow *flow;
    const char *name;
    struct file files[FILES_MAX]; // in order of their paths, which is also that of a tree
    size_t count;
    long time;
};

static uint32_t pick(const struct project *project, const char *what, uint32_t low, uint32_t high)
{
    char *label = must_format("git %s %s", project->name, what);
    uint32_t number = seed_number(&project->flow->sandbox->seed, label, low, high);

    free(label);
    return number;
}

static char kind_of(const struct project *project)
{
    static const struct {
        char kind;
        const char *words[5];
    } kinds[] = {
        {'i', {"infra", "terraform", "deploy", "ops", "config"}},
        {'w', {"site", "web", "docs", "frontend", "blog"}},
        {'t', {"tool", "script", "util", "cli", "bin"}},
        {'s', {"api", "service", "server", "backend", "app"}},
    };

    if (text_is(project->name, decoy_flow_fact(project->flow, "app")))
        return 's';
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        for (size_t j = 0; j < COUNT_OF(kinds[i].words); j++)
            if (strcasestr(project->name, kinds[i].words[j]))
                return kinds[i].kind;
    return "sstw"[pick(project, "kind", 0, 3)];
}

static void append(struct project *project, const char *path, const char *text)
{
    struct file *file = project->files, *end = file + project->count;

    while (file < end && strcmp(file->path, path) < 0)
        file++;
    if (file == end || !text_is(file->path, path)) {
        INVARIANT(project->count++ < FILES_MAX);
        memmove(file + 1, file, (size_t)(end - file) * sizeof(*file));
        *file = (struct file){path, buffer_create()};
    }
    for (const char *mark; (mark = strstr(text, "@@")); text = mark + 2)
        evbuffer_add_printf(file->text, "%.*s%s", (int)(mark - text), text, project->name);
    buffer_text(file->text, text);
}

static struct object *put(const struct project *project, enum object_type type,
                          struct evbuffer *content)
{
    return object_put(project->flow->sandbox, type, buffer_bytes(content),
                      evbuffer_get_length(content), NULL);
}

// Of files whose paths all begin with the same `skip` characters.
// NOLINTNEXTLINE(misc-no-recursion): it goes as deep as the paths in history.txt
static struct object *make_tree(const struct project *project, const struct file *file,
                                const struct file *end, size_t skip)
{
    struct evbuffer *entries = buffer_create();
    struct object *object = NULL;

    for (const struct file *next; file < end; file = next) {
        const char *name = file->path + skip;
        size_t length = strcspn(name, "/");

        for (next = file + 1; next < end && !strncmp(next->path, file->path, skip + length + 1);)
            next++;
        object = name[length] ? make_tree(project, file, next, skip + length + 1)
                              : put(project, OBJECT_BLOB, file->text);
        if (!object)
            break;
        evbuffer_add_printf(entries, "%s %.*s%c",
                            name[length]             ? "40000"
                            : text_ends(name, ".sh") ? "100755"
                                                     : "100644",
                            (int)length, name, '\0');
        evbuffer_add(entries, object->id, ID_BYTES);
    }
    object = object ? put(project, OBJECT_TREE, entries) : NULL;
    buffer_destroy(entries);
    return object;
}

static struct object *commit(struct project *project, const struct object *parent,
                             const char *message)
{
    struct object *object = make_tree(project, project->files, project->files + project->count, 0);
    const char *author =
        decoy_flow_fact(project->flow, pick(project, message, 0, 2) ? "developer" : "admin");
    struct evbuffer *text;

    if (!object)
        return NULL;
    text = buffer_create();
    project->time += pick(project, message, DAY / 24, 12 * DAY);
    evbuffer_add_printf(text, "tree %s\n", OBJECT_NAME(object));
    if (parent)
        evbuffer_add_printf(text, "parent %s\n", OBJECT_NAME(parent));
    for (int i = 0; i < 2; i++)
        decoy_flow_print(project->flow, text, "%s %s <%s@${domain}> %ld +0000\n",
                         i ? "committer" : "author", author, author, project->time);
    evbuffer_add_printf(text, "\n%s\n", message);
    object = put(project, OBJECT_COMMIT, text);
    buffer_destroy(text);
    return object;
}

bool history_make(struct decoy_flow *flow, const char *path, struct history *out)
{
    const char *slash = strrchr(path, '/');
    struct project project = {.flow = flow, .name = slash ? slash + 1 : path};
    char *changes = decoy_flow_expand(flow, history_text);
    char *settings = decoy_flow_expand(flow, tree_env_file);
    char kind = kind_of(&project);

    *out = (struct history){0};
    project.time = strtol(decoy_flow_fact(flow, "created_unix"), NULL, 10) - 200L * DAY;
    for (char *at = changes, *next; at; at = next) {
        at += strlen("@ ");
        if ((next = strstr(at, "\n@ ")))
            *++next = '\0';

        const char *kinds = strsep(&at, " "), *file = strsep(&at, " "),
                   *message = strsep(&at, "\n");

        if (!strchr(kinds, kind) || (strchr(kinds, '?') && pick(&project, at, 0, 2) == 0))
            continue;
        append(&project, file, text_is(file, ".env") ? settings : at);
        if (text_is(file, "CHANGELOG.md"))
            out->tagged = out->head;
        if (!(out->head = commit(&project, out->head, message)))
            break;
    }
    snprintf(out->tag_name, sizeof(out->tag_name), "refs/tags/v%u.%u.0",
             pick(&project, "major", 0, 3), pick(&project, "minor", 1, 14));
    for (size_t i = 0; i < project.count; i++)
        buffer_destroy(project.files[i].text);
    free(changes);
    free(settings);
    return out->head != NULL;
}
