// SPDX-License-Identifier: BSD-3-Clause
// How HTTP spells its fields, statuses and versions.
#include "base/util.h"
#include "proto/http/head.h"

void http_head_capitalize(struct http_head *head)
{
    static const char *const usual[] = {
        "Accept",
        "Accept-Encoding",
        "Accept-Language",
        "Accept-Ranges",
        "Allow",
        "Authorization",
        "Cache-Control",
        "Content-Disposition",
        "Content-Encoding",
        "Content-MD5",
        "Content-Range",
        "Content-Type",
        "Cookie",
        "Date",
        "ETag",
        "Expect",
        "Expires",
        "If-Match",
        "If-Modified-Since",
        "If-None-Match",
        "If-Range",
        "Last-Modified",
        "Link",
        "Location",
        "Origin",
        "Range",
        "Referer",
        "Retry-After",
        "Server",
        "Set-Cookie",
        "SOAPAction",
        "User-Agent",
        "Vary",
        "WWW-Authenticate",
    };

    for (size_t known = 0; known < COUNT_OF(usual); known++) {
        size_t size = strlen(usual[known]);

        for (size_t i = 0; i < head->field_count; i++)
            if (http_field_is(&head->fields[i], usual[known], size))
                head->fields[i].name = usual[known];
    }
}

const char *http_status_phrase(unsigned status)
{
    static const struct {
        unsigned status;
        const char *phrase;
    } phrases[] = {
        {200, "OK"},
        {100, "Continue"},
        {101, "Switching Protocols"},
        {103, "Early Hints"},
        {201, "Created"},
        {202, "Accepted"},
        {204, "No Content"},
        {206, "Partial Content"},
        {301, "Moved Permanently"},
        {302, "Found"},
        {303, "See Other"},
        {304, "Not Modified"},
        {307, "Temporary Redirect"},
        {308, "Permanent Redirect"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {410, "Gone"},
        {411, "Length Required"},
        {412, "Precondition Failed"},
        {413, "Content Too Large"},
        {415, "Unsupported Media Type"},
        {416, "Range Not Satisfiable"},
        {417, "Expectation Failed"},
        {421, "Misdirected Request"},
        {422, "Unprocessable Content"},
        {426, "Upgrade Required"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {501, "Not Implemented"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
        {505, "HTTP Version Not Supported"},
    };

    for (size_t i = 0; i < COUNT_OF(phrases); i++) {
        if (phrases[i].status == status)
            return phrases[i].phrase;
    }
    return "";
}

const char *http_version_name(enum http_version version)
{
    if (version == HTTP_2)
        return "HTTP/2";
    return version == HTTP_1_0 ? "HTTP/1.0" : "HTTP/1.1";
}

unsigned http_refusal_status(enum reason reason)
{
    switch (reason) {
    case REASON_HTTP_HEAD_TOO_LARGE:
        return 431;
    case REASON_HTTP_BAD_ENCODING:
        return 501;
    case REASON_HTTP_VERSION:
        return 505;
    case REASON_HTTP_CONNECT:
        return 405;
    case REASON_HTTP2_TOO_MANY_STREAMS:
        return 429;
    default:
        return 400;
    }
}
