// SPDX-License-Identifier: BSD-3-Clause
// Reads a sandbox's requests to fetch and to push, a line at a time, and answers them.
#include "honeynet/git/protocol.h"

#include <stdio.h>
#include <stdlib.h>

#include "honeynet/core/work.h"
#include "honeynet/git/pack.h"

#define NO_OBJECT "0000000000000000000000000000000000000000"
#define FLUSH "0000"

enum {
    LENGTH_DIGITS = 4,
    SIDE_BAND_BYTES = 65000,
    TAGS_PEELED = 8,
};

void packet_print(struct evbuffer *out, const char *format, ...)
{
    struct evbuffer *line = buffer_create();
    va_list arguments;

    va_start(arguments, format);
    evbuffer_add_printf(out, "%04x",
                        evbuffer_add_vprintf(line, format, arguments) + (unsigned)LENGTH_DIGITS);
    va_end(arguments);
    evbuffer_add(out, buffer_bytes(line), evbuffer_get_length(line));
    buffer_destroy(line);
}

char *packet_take(struct cursor *input)
{
    char digits[LENGTH_DIGITS + 1] = "", *line;
    uint8_t length[2];

    if (!cursor_copy(input, digits, LENGTH_DIGITS) || !hex_decode(length, 2, digits))
        return NULL;
    size_t size = load_be16(length);

    if (size <= LENGTH_DIGITS)
        return size == 0 ? must_strdup("") : NULL;
    const uint8_t *bytes = cursor_take(input, size -= LENGTH_DIGITS);

    if (!bytes)
        return NULL;
    line = must_alloc(size + 1);
    for (size_t i = 0; i < size; i++)
        line[i] = (char)(bytes[i] && bytes[i] != '\n' ? bytes[i] : ' ');
    return line;
}

// Only the first line has the abilities.
static void advertise_ref(struct evbuffer *out, const char *id, const char *name, char **abilities)
{
    if (*abilities)
        packet_print(out, "%s %s%c%s object-format=sha1 agent=git/2.43.0\n", id, name, '\0',
                     *abilities);
    else
        packet_print(out, "%s %s\n", id, name);
    free(*abilities);
    *abilities = NULL;
}

void git_advertise(struct decoy_sandbox *sandbox, const struct repository *repository, bool is_push,
                   struct evbuffer *out)
{
    const struct ref *head = is_push ? NULL : repository_head(repository);
    char *abilities = is_push ? must_strdup("report-status delete-refs side-band-64k quiet")
                              : must_format("multi_ack_detailed shallow no-progress%s%s",
                                            head ? " symref=HEAD:" : "", head ? head->name : "");

    if (head)
        advertise_ref(out, OBJECT_NAME(head->object), "HEAD", &abilities);
    for (size_t i = 0; i < repository->ref_count; i++) {
        const struct ref *ref = &repository->refs[i];
        const struct object *target = ref->object;

        advertise_ref(out, OBJECT_NAME(ref->object), ref->name, &abilities);
        for (int tags = 0; !is_push && target && target->type == OBJECT_TAG && tags < TAGS_PEELED;
             tags++)
            target = object_target(sandbox, target);
        if (target && target != ref->object)
            packet_print(out, "%s %s^{}\n", OBJECT_NAME(target), ref->name);
    }
    if (abilities && is_push)
        advertise_ref(out, NO_OBJECT, "capabilities^{}", &abilities);
    free(abilities);
    buffer_text(out, FLUSH);
}

static void walk_wanted(const struct git_fetch *fetch, struct decoy_sandbox *sandbox,
                        struct objects *out)
{
    objects_walk(sandbox, &fetch->wanted, (struct history_end){fetch->depth, &fetch->shallow}, out);
}

// Says where the client's history will end now.
static void send_shallow_ends(const struct git_fetch *fetch, struct decoy_sandbox *sandbox,
                              struct evbuffer *out)
{
    struct objects reached;

    walk_wanted(fetch, sandbox, &reached);
    for (size_t i = 0; i < reached.count; i++) {
        const struct object *object = reached.items[i];
        bool is_end = object->depth >= fetch->depth && object_has_parents(object);

        if (object->type == OBJECT_COMMIT && is_end != objects_have(&fetch->shallow, object))
            packet_print(out, "%s %s\n", is_end ? "shallow" : "unshallow", OBJECT_NAME(object));
    }
    buffer_text(out, FLUSH);
    free(reached.items);
}

static void send_pack(struct git_fetch *fetch, struct decoy_sandbox *sandbox, struct evbuffer *out)
{
    struct objects wanted, had, lacking = {0};

    walk_wanted(fetch, sandbox, &wanted);
    objects_walk(sandbox, &fetch->common, (struct history_end){0, &fetch->shallow}, &had);
    for (size_t i = 0; i < wanted.count; i++)
        if (had.count == 0 || wanted.items[i]->walk != had.items[0]->walk)
            objects_add(&lacking, wanted.items[i]);
    fetch->sent_pack = !work_is_hurried() && decoy_sandbox_reserve(sandbox, pack_size(&lacking));
    if (fetch->sent_pack) {
        fetch->reserved = pack_size(&lacking);
        if (had.count > 0)
            packet_print(out, "ACK %s\n", OBJECT_NAME(had.items[0]));
        else
            packet_print(out, "NAK\n");
        pack_write(&lacking, out, NULL);
    } else {
        packet_print(out, "ERR upload-pack: out of memory\n");
    }
    free(wanted.items);
    free(had.items);
    free(lacking.items);
}

// Adds the object that a line of this kind names, if the sandbox has it.
static struct object *note(struct decoy_sandbox *sandbox, const char *line, const char *kind,
                           struct objects *list)
{
    const char *id = text_after(line, kind);
    struct object *object = id ? object_named(sandbox, id) : NULL;

    if (object && list->count <= LIMIT_GIT_REFS && !objects_have(list, object))
        objects_add(list, object);
    return object;
}

static void take_want(struct git_fetch *fetch, struct decoy_sandbox *sandbox, const char *line,
                      struct evbuffer *out)
{
    const char *depth = text_after(line, "deepen ");

    note(sandbox, line, "shallow ", &fetch->shallow);
    if (depth)
        fetch->depth = (uint32_t)strtoul(depth, NULL, 10);
    if (text_after(line, "want ") && !note(sandbox, line, "want ", &fetch->wanted)) {
        packet_print(out, "ERR upload-pack: not our ref %.40s\n", line + strlen("want "));
        fetch->is_over = true;
    } else if (!*line) {
        fetch->has_wants = true;
        fetch->is_over = fetch->wanted.count == 0;
        if (fetch->depth && !fetch->is_over)
            send_shallow_ends(fetch, sandbox, out);
    }
}

void git_fetch_take(struct git_fetch *fetch, struct decoy_sandbox *sandbox, const char *line,
                    struct evbuffer *out)
{
    const struct object *common;

    if (!fetch->has_wants) {
        take_want(fetch, sandbox, line, out);
    } else if ((common = note(sandbox, line, "have ", &fetch->common))) {
        packet_print(out, "ACK %s common\n", OBJECT_NAME(common));
    } else if (!*line) {
        packet_print(out, "NAK\n");
    } else if (text_after(line, "done")) {
        send_pack(fetch, sandbox, out);
        fetch->is_over = true;
    }
}

void git_fetch_clear(struct git_fetch *fetch, struct decoy_sandbox *sandbox)
{
    decoy_sandbox_release(sandbox, fetch->reserved);
    free(fetch->wanted.items);
    free(fetch->shallow.items);
    free(fetch->common.items);
}

// A command is "OLD NEW REF", and the first goes on with the client's abilities.
void git_push_take(struct git_push *push, const char *line)
{
    struct git_command command;

    push->has_commands = !*line;
    if (sscanf(line, "%*40[0-9a-f] %40[0-9a-f] %199s", command.id, command.ref) != 2)
        return;
    push->has_pack |= !text_is(command.id, NO_OBJECT);
    push->uses_side_band |= strstr(line, " side-band-64k") != NULL;
    if (push->count < LIMIT_GIT_REFS) {
        push->commands = must_resize(push->commands, push->count + 1, sizeof(command));
        push->commands[push->count++] = command;
    }
}

struct search {
    struct decoy_flow *flow;
    struct honeytoken_scan scan;
    bool has_found;
};

static void search_slice(void *context, const void *slice, size_t size)
{
    struct search *search = context;

    if (!search->has_found)
        search->has_found = decoy_flow_scan(search->flow, &search->scan, slice, size,
                                            &(struct decoy_event){.request = "git push"});
}

// Unless every new ref leads to a whole history, nothing is kept.
static const char *unpack(const struct git_push *push, struct decoy_flow *flow, struct cursor pack)
{
    struct objects fresh = {0}, tips = {0}, reached = {0};
    const char *cause = pack.failed ? "it is too large" : pack_read(flow->sandbox, pack, &fresh);
    struct search search = {0};

    // A honeytoken cannot be seen before this, since a pack is compressed.
    for (size_t i = 0; i < fresh.count && !search.has_found; i++) {
        search = (struct search){.flow = flow};
        work_in_slices(fresh.items[i]->bytes, fresh.items[i]->size, search_slice, &search);
    }
    if (cause && text_is(cause, PACK_NO_TIME))
        decoy_flow_log_unread(flow, pack.left, cause);
    for (size_t i = 0; i < push->count; i++)
        if (!text_is(push->commands[i].id, NO_OBJECT))
            objects_add(&tips, object_named(flow->sandbox, push->commands[i].id));
    if (!cause && !objects_walk(flow->sandbox, &tips, (struct history_end){0}, &reached))
        cause = "its history is not whole";
    if (cause)
        objects_forget(flow->sandbox, &fresh);
    free(fresh.items);
    free(tips.items);
    free(reached.items);
    return cause;
}

const char *git_push_finish(const struct git_push *push, struct decoy_flow *flow,
                            struct repository *repository, struct cursor pack, struct evbuffer *out)
{
    const char *cause = !repository      ? "the sandbox's decoys have no room"
                        : push->has_pack ? unpack(push, flow, pack)
                                         : NULL;
    struct evbuffer *report = buffer_create();

    if (!cause)
        repository->pushed = time(NULL);
    packet_print(report, "unpack ok\n");
    for (const struct git_command *command = push->commands; command < push->commands + push->count;
         command++) {
        if (!cause && text_after(command->ref, "refs/") &&
            !repository_set_ref(flow->sandbox, repository, command->ref,
                                object_named(flow->sandbox, command->id)))
            cause = "the repository has no room for more refs";
        packet_print(report, "ok %s\n", command->ref);
    }
    buffer_text(report, FLUSH);
    if (push->uses_side_band) {
        INVARIANT(evbuffer_get_length(report) < SIDE_BAND_BYTES);
        evbuffer_add_printf(out, "%04zx\1", evbuffer_get_length(report) + LENGTH_DIGITS + 1);
        buffer_text(report, FLUSH);
    }
    evbuffer_add_buffer(out, report);
    buffer_destroy(report);
    return cause;
}
