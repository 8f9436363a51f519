// SPDX-License-Identifier: BSD-3-Clause
// Answers a sandbox's requests as a REST API would. A path that ends in a plural is a collection,
// and begins with a few made-up records. The store holds what the sandbox has written over them,
// and an empty item for one that it has deleted.
#include "honeynet/decoys/web/api.h"

#include "honeynet/decoys/web/prose.h"

struct collection {
    struct call *call;
    struct store *store;
    const char *path, *name, *space;
    struct prose prose;
    size_t made_up; // the records from 1 to this
};

bool api_is_meant(struct call *call)
{
    const char *version = text_after(call->path, "/v");
    size_t digits = version ? strspn(version, ALPHABET_DIGITS) : 0;

    return text_is(call_format(call, "%.*s", (int)strcspn(call->host, ".-"), call->host), "api") ||
           strstr(call_format(call, "%s/", call->path), "/api/") ||
           (digits > 0 && strchr("/", version[digits]));
}

static bool collection_at(struct call *call, const char *path, struct collection *out)
{
    const char *name = text_after(strrchr(path, '/'), "/");

    if (!name || strlen(name) < 3 || !text_plain(name, "-_") || !text_ends(name, "s") ||
        text_ends(name, "ss") || text_is(name, "status"))
        return false;
    *out = (struct collection){call,
                               &call->flow->sandbox->store,
                               path,
                               name,
                               call_format(call, "api %s%s", call->host, path),
                               prose_turn_to(prose_begin(call), name, 0),
                               0};
    out->made_up = 3 + prose_below(&out->prose, 6);
    return true;
}

static json_t *made_up_record(const struct collection *all, size_t id)
{
    static const char *const roles[] = {"admin", "member", "member", "viewer"};
    static const char *const states[] = {"active", "active", "pending", "archived"};
    struct prose prose = prose_turn_to(all->prose, "record", id);
    bool is_person =
        text_among(all->name, "users members accounts customers employees contacts admins authors");
    const char *name = prose_fill(&prose, is_person ? "@F @L" : "@A @n", NULL);
    json_t *record = json_pack("{sI ss}", "id", (json_int_t)id, "name", name);

    if (is_person)
        json_object_update_new(record,
                               json_pack("{so ss}", "email",
                                         json_sprintf("%s@%s", prose_slug(all->call, name, '.'),
                                                      decoy_flow_fact(all->call->flow, "domain")),
                                         "role", PROSE_PICK(&prose, roles)));
    else
        json_object_update_new(record,
                               json_pack("{ss ss}", "slug", prose_slug(all->call, name, '-'),
                                         "status", PROSE_PICK(&prose, states)));
    json_object_set_new(record, "created_at", json_string(prose_date(&prose, DATE_ISO)));
    return record;
}

static bool is_made_up(const struct collection *all, const char *id, uint64_t *number)
{
    return *id != '0' && number_parse(id, all->made_up, number);
}

// A new reference, or NULL.
static json_t *record_at(const struct collection *all, const char *id)
{
    const struct store_item *item = store_get(all->store, all->space, id);
    uint64_t number;

    if (item)
        return item->bytes ? json_loadb(item->bytes, item->size, 0, NULL) : NULL;
    return is_made_up(all, id, &number) ? made_up_record(all, number) : NULL;
}

// Stored records are JSON already, and are copied so that a long list is not parsed.
static bool list(const struct collection *all)
{
    struct call *call = all->call;
    const char *before = "";
    uint64_t number;

    call_print(call, "[");
    for (size_t id = 1; id <= all->made_up; id++) {
        json_t *record = record_at(all, call_format(call, "%zu", id));

        if (record) {
            call_print(call, "%s%s", before, call_own(call, json_dumps(record, JSON_COMPACT)));
            before = ",";
        }
        json_decref(record);
    }
    for (const struct store_item *item = NULL; (item = store_next(all->store, all->space, item));) {
        if (item->bytes && !is_made_up(all, item->key, &number)) {
            buffer_text(call->reply_body, before);
            evbuffer_add(call->reply_body, item->bytes, item->size);
            before = ",";
        }
    }
    call_faked(call, "list %s%s", call->host, all->path);
    return call_reply(call, 200, TYPE_JSON, "]\n");
}

// Takes `record`, over which the request's fields are laid.
static bool save(const struct collection *all, const char *id, json_t *record, unsigned status)
{
    struct call *call = all->call;
    uint64_t number;

    json_object_update(record, (json_t *)call_json(call));
    json_object_set_new(record, "id",
                        number_parse(id, INT32_MAX, &number) ? json_integer((json_int_t)number)
                                                             : json_string(id));

    const char *text = call_own(call, json_dumps(record, JSON_COMPACT));

    json_decref(record);
    // Without a bound, each PATCH could add to what the next one parses.
    if (strlen(text) > LIMIT_DECOY_JSON_BYTES)
        return call_error_page(call, 413);
    store_put(all->store, all->space, id, text, strlen(text), time(NULL));
    call_publish_file(call);
    call_faked(call, "%s of the record %s%s/%s", call->method, call->host, all->path, id);
    return call_reply(call, status, TYPE_JSON, "%s\n", text);
}

static json_t *new_record(struct call *call)
{
    return json_pack("{si ss}", "id", 0, "created_at", call_date(call, time(NULL), DATE_ISO));
}

static bool create(const struct collection *all)
{
    uint64_t last = all->made_up, number;

    for (const struct store_item *item = NULL; (item = store_next(all->store, all->space, item));)
        if (number_parse(item->key, INT32_MAX, &number) && number > last)
            last = number;

    const char *id = call_format(all->call, "%zu", (size_t)last + 1);

    call_set(all->call, "Location", call_format(all->call, "%s/%s", all->path, id));
    return save(all, id, new_record(all->call), 201);
}

static bool serve_record(const struct collection *all, const char *id)
{
    struct call *call = all->call;
    json_t *record = record_at(all, id);
    bool has_fields = json_is_object(call_json(call)), exists = record != NULL;

    if (exists && call_is(call, "GET")) {
        call_faked(call, "record %s%s", call->host, call->path);
        return call_reply_json(call, 200, record);
    }
    if (exists && has_fields && call_is(call, "PATCH"))
        return save(all, id, record, 200);
    json_decref(record);
    if (has_fields && call_is(call, "PUT"))
        return save(all, id, new_record(call), exists ? 200 : 201);
    if (!exists || !call_is(call, "DELETE"))
        return false;
    store_put(all->store, all->space, id, NULL, 0, time(NULL));
    call_faked(call, "DELETE of the record %s%s", call->host, call->path);
    return call_status(call, 204, NULL);
}

static bool is_root(const char *last)
{
    return !*last || text_is(last, "api") ||
           (last[0] == 'v' && last[1] && !last[1 + strspn(last + 1, ALPHABET_DIGITS)]);
}

bool api_serve(struct call *call)
{
    const char *path =
        call_format(call, "%.*s", (int)strlen(call->path) - text_ends(call->path, "/"), call->path);
    const char *last = basename(path);
    struct collection all;

    if (collection_at(call, path, &all)) {
        if (call_is(call, "GET"))
            return list(&all);
        if (call_is(call, "POST") && json_is_object(call_json(call)))
            return create(&all);
    }
    if (last > path && text_plain(last, "-_") &&
        collection_at(call, call_format(call, "%.*s", (int)(last - path - 1), path), &all) &&
        serve_record(&all, last))
        return true;
    if (!call_is(call, "GET"))
        return false;
    if (text_among(last, "me user whoami"))
        return collection_at(call, "/users", &all) && serve_record(&all, "1");
    if (text_among(last, "health healthz ready ping status version"))
        return call_reply(call, 200, TYPE_JSON,
                          "{\"status\":\"ok\",\"version\":\"2.${patch}.0\"}\n");
    if (!is_root(last))
        return false;

    const char *origin = call_origin(call), *noun = prose_begin(call).nouns[0];

    return call_reply_json(call, 200,
                           json_pack("{so so}", "users", json_sprintf("%s%s/users", origin, path),
                                     call_format(call, "%ss", noun),
                                     json_sprintf("%s%s/%ss", origin, path, noun)));
}
