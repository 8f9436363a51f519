// SPDX-License-Identifier: BSD-3-Clause
// A Python package index. It takes any upload, and serves it to that sandbox. It has every other
// project, as empty wheels, only if the policy says `installs = true`.
#include <ctype.h>

#include "honeynet/core/archive.h"
#include "honeynet/decoys/developer/versions.h"
#include "honeynet/decoys/form.h"
#include "honeynet/decoys/table.h"

#define WHEEL_END "-py3-none-any.whl"

// pip takes a moment over each link, so there are fewer than npm gets.
static const struct version_range listed = {33, 8};

// A project's name as wheels and modules spell it, or NULL if it is not a valid name.
static const char *module_name(struct call *call, const char *project, size_t length)
{
    char *name = call_format(call, "%.*s", (int)length, project);

    if (length > 100 || !text_plain(name, "-_."))
        return NULL;
    for (char *at = name; *at; at++)
        *at = (char)(isalnum((uint8_t)*at) ? tolower((uint8_t)*at) : '_');
    return name;
}

static bool give_wheel(struct call *call, const char *name, const char *version)
{
    const char *info = call_format(call, "%s-%s.dist-info", name, version);
    const struct archive_member members[] = {
        {call_format(call, "%s/__init__.py", name), ""},
        {call_format(call, "%s/METADATA", info),
         call_format(call, "Metadata-Version: 2.1\nName: %s\nVersion: %s\n", name, version)},
        {call_format(call, "%s/WHEEL", info),
         "Wheel-Version: 1.0\nGenerator: bdist_wheel (0.42.0)\nRoot-Is-Purelib: true\nTag: "
         "py3-none-any\n"},
        {call_format(call, "%s/RECORD", info),
         call_format(call, "%s/__init__.py,,\n%s/METADATA,,\n%s/WHEEL,,\n%s/RECORD,,\n", name, info,
                     info, info)},
    };

    archive_zip(call->reply_body, members, COUNT_OF(members));
    call_faked(call, "install of the Python package %s %s, which is empty", name, version);
    return call_status(call, 200, TYPE_BYTES);
}

// Uploads and downloads go to different hosts of one index, so the host is no part of the space.
static const char *space_of(struct call *call, const char *name)
{
    return call_format(call, "pypi %s", name);
}

static bool take_upload(struct call *call)
{
    const char *project = form_text(call, "name"), *version = form_text(call, "version");
    const char *name = module_name(call, project, strlen(project));
    struct form_part file = form_find(call, "content");

    if (!*project || !*version)
        return call_reply(call, 400, TYPE_TEXT, "400 'name' and 'version' are required fields.\n");
    if (name && file.filename && text_plain(file.filename, "-_.+"))
        store_put(&call->flow->sandbox->store, space_of(call, name), file.filename, file.content.at,
                  file.content.left, time(NULL));
    call_publish(call, call_format(call, "%s %s", project, version));
    call_faked(call, "publication of the Python package %s", call->published);
    return call_reply(call, 200, TYPE_TEXT, "OK");
}

// pip looks itself up, and would offer a "newer" version of itself that is empty.
static bool makes_up(const struct call *call, const char *name)
{
    return decoy_sandbox_installs(call->flow->sandbox) && !text_is(name, "pip");
}

static bool list_files(struct call *call, const char *name)
{
    const struct store *store = &call->flow->sandbox->store;
    const char *space = name ? space_of(call, name) : NULL;
    const struct store_item *item = name ? store_next(store, space, NULL) : NULL;
    char version[VERSION_SIZE];

    if (!item && !(name && makes_up(call, name)))
        return call_reply(call, 404, TYPE_TEXT, "404 Not Found");
    call_print(call, "<!DOCTYPE html>\n<html>\n<body>\n<h1>Links for %s</h1>\n", name);
    for (unsigned i = 0; !item && version_at(listed, i, version); i++)
        evbuffer_add_printf(call->reply_body,
                            "<a href=\"/packages/%s-%s" WHEEL_END "\">%s-%s" WHEEL_END
                            "</a><br />\n",
                            name, version, name, version);
    for (; item; item = store_next(store, space, item))
        call_print(call, "<a href=\"/packages/%s/%s\">%s</a><br />\n", name, item->key, item->key);
    return call_reply(call, 200, TYPE_HTML, "</body>\n</html>\n");
}

static bool give_file(struct call *call, const char *file)
{
    const char *folder = text_after(call->path, "/packages/");
    const char *name = folder ? module_name(call, folder, strcspn(folder, "/")) : NULL;
    const struct store_item *item =
        name ? store_get(&call->flow->sandbox->store, space_of(call, name), file) : NULL;

    if (item && item->bytes) {
        call_faked(call, "install of %s, which the sandbox published", file);
        return call_reply_bytes(call, TYPE_BYTES, item->bytes, item->size);
    }
    if (!text_ends(file, WHEEL_END) || !decoy_sandbox_installs(call->flow->sandbox))
        return false;

    char *version = call_format(call, "%.*s", (int)(strlen(file) - strlen(WHEEL_END)), file);
    const char *project = strsep(&version, "-");

    name = module_name(call, project, strlen(project));
    return name && version && version_is_plain(version) && give_wheel(call, name, version);
}

static bool serve(struct call *call)
{
    const char *project = text_after(strstr(call->path, "/simple/"), "/simple/");

    if (call_is(call, "POST") && text_is(form_text(call, ":action"), "file_upload"))
        return take_upload(call);
    if (!call_is(call, "GET"))
        return false;
    if (give_file(call, basename(call->path)))
        return true;
    // An index may lie at any path, and pip then names the project last.
    if (!project && text_ends(call->path, "/") &&
        strstr(call_header(call, "Accept"), "pypi.simple"))
        project = text_after(memrchr(call->path, '/', strlen(call->path) - 1), "/");
    return project && list_files(call, module_name(call, project, strcspn(project, "/")));
}

const struct web_decoy pypi_decoy = {"pypi", serve};
