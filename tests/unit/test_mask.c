// SPDX-License-Identifier: BSD-3-Clause
// Which spellings and parts of a secret are masked, wherever a stream is cut, and which texts stay.
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "inspector/reply/mask.h"
#include "inspector/reply/websocket.h"
#include "tests/unit/support/unit.h"

#define KEY "0123456789abcdef"

// When a piece ends within the anchor, what came of it has been passed on.
enum {
    SHOWN = 3
};

// `expected` has a '*' for each byte that must be masked, and anything else for one that must stay.
static void assert_masked(const char *secret, const char *text, const char *expected)
{
    size_t size = strlen(text);

    assert_int_equal(size, strlen(expected));
    for (size_t cut = 0; cut < size; cut++) {
        struct evbuffer *in = evbuffer_new(), *out = evbuffer_new();
        struct mask *mask = mask_new();

        mask_add(mask, secret);
        evbuffer_add(in, text, size);
        mask_stream(mask, in, cut, out);
        size_t early = evbuffer_get_length(out);

        mask_stream(mask, in, size - cut, out);
        mask_end(mask, out);
        assert_int_equal(evbuffer_get_length(out), size);
        const uint8_t *got = evbuffer_pullup(out, -1);
        size_t shown = 0;

        for (size_t i = 0; i < size; i++) {
            if (expected[i] != '*')
                assert_int_equal(got[i], text[i]);
            else if (got[i] != '*')
                shown += i < early ? 1 : size;
        }
        assert_in_range(shown, 0, SHOWN);
        mask_free(mask);
        evbuffer_free(in);
        evbuffer_free(out);
    }
}

static void assert_all_masked(const char *secret, const char *spelt)
{
    char *text = must_format("key: \"%s\".", spelt), *expected = must_strdup(text);

    memset(expected + strlen("key: \""), '*', strlen(spelt));
    assert_masked(secret, text, expected);
    free(text);
    free(expected);
}

TEST(each_sign_may_be_escaped_or_not)
{
    static const char *const spellings[] = {
        "wJal/K7+MD&bPx==",                     // as it stands
        "wJal\\/K7+MD&bPx==",                   // PHP's JSON
        "wJal/K7+MD\\u0026bPx==",               // Go's
        "wJal/K7+MD\\u0026bPx\\u003d\\u003d",   // Gson's
        "wJal/K7\\u002BMD\\u0026bPx==",         // .NET's
        "wJal/K7%2BMD%26bPx%3D%3D",             // Python's quote()
        "wJal%2fK7%2bMD%26bPx%3d%3d",           // .NET's UrlEncode()
        "wJal/K7&#43;MD&amp;bPx==",             // Go's templates
        "wJal&#x2F;K7+MD&#038;bPx&#x3D;&#x3D;", // other HTML
    };

    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        assert_all_masked(spellings[0], spellings[i]);
    assert_all_masked("/open sesame, now", "/open+sesame%2C+now");
    assert_all_masked("pass%25word\\\\1234", "pass%25word\\\\1234");
    assert_all_masked("pass%25word\\\\1234", "pass%2525word%5C%5C1234");
}

TEST(a_key_inside_a_secret_is_masked_by_itself)
{
    assert_all_masked("Bearer " KEY, KEY);
    assert_all_masked("theme=dark; session=" KEY "; a=b", KEY);
    assert_all_masked(KEY "==", KEY);
}

TEST(other_text_stays)
{
    static const char cookie[] = "__Secure-session-token=" KEY "; theme=dark";

    assert_masked(cookie, "__Secure-session-token=new; theme=dark",
                  "......................................");
    assert_masked("wJal/K7+MD&bPx==", "wJal%2EK7+MD&bPx==", "..................");
    assert_masked(KEY, "0123456789abcde", "...............");
}

TEST(the_rest_is_masked_after_a_flush)
{
    struct evbuffer *in = evbuffer_new(), *out = evbuffer_new();
    struct mask *mask = mask_new();

    mask_add(mask, KEY);
    evbuffer_add_printf(in, KEY);
    mask_stream(mask, in, 6, out);
    assert_int_equal(evbuffer_get_length(out), 0);
    mask_flush(mask, out);
    mask_stream(mask, in, evbuffer_get_length(in), out);
    assert_memory_equal(evbuffer_pullup(out, -1), "012345**********", strlen(KEY));
    mask_free(mask);
    evbuffer_free(in);
    evbuffer_free(out);
}

// The length is 115, which is also the secret's first letter.
TEST(a_control_frames_length_stays_and_its_data_is_masked)
{
    static const struct {
        const char *bytes;
        size_t size;
    } headers[] = {{"\x89s", 2}, {"\x89\x7e\0s", 4}, {"\x89\x7f\0\0\0\0\0\0\0s", 10}};

    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        const char sent['s'] = "k" KEY " sk" KEY, expected['s'] = "k" KEY " ******************";
        struct evbuffer *in = evbuffer_new(), *out = evbuffer_new();
        struct mask *mask = mask_new();
        struct websocket *websocket = websocket_new(mask);

        mask_add(mask, "sk" KEY);
        evbuffer_add(in, headers[i].bytes, headers[i].size);
        evbuffer_add(in, sent, sizeof(sent));
        assert_null(websocket_mask(websocket, in, out));
        assert_int_equal(evbuffer_get_length(out), headers[i].size + sizeof(expected));
        const uint8_t *got = evbuffer_pullup(out, -1);

        assert_memory_equal(got, headers[i].bytes, headers[i].size);
        assert_memory_equal(got + headers[i].size, expected, sizeof(expected));
        websocket_free(websocket);
        mask_free(mask);
        evbuffer_free(in);
        evbuffer_free(out);
    }
}

// The server may keep the connection open until the client has answered its Close.
TEST(a_close_within_a_message_is_not_kept_back)
{
    static const char frames[] = "\x01\x06"
                                 "012345"
                                 "\x88\x02\x03\xe8";
    struct evbuffer *in = evbuffer_new(), *out = evbuffer_new();
    struct mask *mask = mask_new();
    struct websocket *websocket = websocket_new(mask);

    mask_add(mask, KEY);
    evbuffer_add(in, frames, strlen(frames));
    assert_null(websocket_mask(websocket, in, out));
    assert_int_equal(evbuffer_get_length(out), strlen(frames));
    assert_memory_equal(evbuffer_pullup(out, -1), frames, strlen(frames));
    websocket_free(websocket);
    mask_free(mask);
    evbuffer_free(in);
    evbuffer_free(out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_sign_may_be_escaped_or_not),
        cmocka_unit_test(a_key_inside_a_secret_is_masked_by_itself),
        cmocka_unit_test(other_text_stays),
        cmocka_unit_test(the_rest_is_masked_after_a_flush),
        cmocka_unit_test(a_control_frames_length_stays_and_its_data_is_masked),
        cmocka_unit_test(a_close_within_a_message_is_not_kept_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
