// SPDX-License-Identifier: BSD-3-Clause
// The rules of the profile "model-api" for policies, heads and bodies, and the count of tokens.
#include <stdlib.h>
#include <string.h>

#include "proto/usage.h"
#include "screener/jobs.h"
#include "tests/unit/support/judging.h"
#include "tests/unit/support/witness.h"

#define MESSAGES "/v1/messages"
#define CHAT "/v1/chat/completions"
#define RESPONSES "/v1/responses"
#define GEMINI "/v1beta/models/m:generateContent"
#define ROUTED "/api"
#define BLOCK(json) "{'messages':[{'role':'user','content':[" json "]}]}"
#define TOOL(json) "{'tools':[" json "]}"
#define ITEM(json) "{'input':[" json "]}"
#define INPUT(json) ITEM("{'role':'user','content':[" json "]}")
#define PART(json) "{'contents':[{'parts':[" json "]}]}"

static struct body_job job;
static struct screener_answer answer;

static void use_model(const char *keys)
{
    char *text = must_format("allow = { hosts = 'a.test'; profile = 'model-api'; %s };", keys);

    use_policy(text);
    free(text);
}

static char *with_quotes(const char *text)
{
    char *copy = must_strdup(text);

    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return copy;
}

// A header with no name is left out.
static enum reason screen_with(const char *target, const char *name, const char *value,
                               const char *body)
{
    struct http_head head = {.method = "POST", .target = target};
    struct ruling ruling = ask("POST", "a.test", target);
    char *bytes = with_quotes(body);

    if (!name || strcmp(name, "Content-Type") != 0)
        http_head_add(&head, "Content-Type", "application/json");
    if (name && value)
        http_head_add(&head, name, value);
    answer = (struct screener_answer){.reason = ruling.reason};
    if (answer.reason == REASON_ALLOWED)
        answer.reason = body_job_of(ruling.rule, &head, &job, &answer);
    if (answer.reason == REASON_ALLOWED)
        screener_run(&job, ruling.rule, bytes, strlen(bytes), &answer);
    http_head_clear(&head);
    free(bytes);
    return answer.reason;
}

static void expect(const char *target, const char *body, enum reason reason)
{
    if (screen_with(target, NULL, NULL, body) != reason)
        fail_msg("%s %s gave %s: %s", target, body, reason_name(answer.reason), answer.detail);
}

TEST(client_tools_inline_media_and_any_text_pass)
{
    static const char *const cases[][2] = {
        {MESSAGES "?beta=true",
         BLOCK("{'type':'text','text':'{\\'type\\':\\'web_search\\'} \\ud83d'}")},
        {MESSAGES,
         TOOL("{'name':'web_search','input_schema':{'type':'web_search_20250305','a':1,'a':2}}")},
        {MESSAGES, TOOL("{'type':null,'name':'a'},{'type':'bash_20991231','name':'bash'}")},
        {MESSAGES, BLOCK("{'type':'tool_use','input':{'source':{'type':'url'},'n':1e999,"
                         "'m':123456789012345678901234567890}}")},
        {MESSAGES, BLOCK("{'type':'image','source':{'type':'base64','data':'AAAA'}}")},
        {MESSAGES, "{'mcp_servers':[],'container':null,'novelty':null,'system':'caf\xc3\xa9'}"},
        {CHAT, BLOCK("{'type':'image_url','image_url':{'url':'data:image\\/png;base64,AA'}}")},
        {CHAT, BLOCK("{'type':'file','file':{'file_data':'JVBERi0xLjQ='}}")},
        {CHAT, "{'tool_choice':'auto','provider':{'order':['a']},'messages':[{'refusal':null}]}"},
        {RESPONSES, "{'input':'https://a.test/','background':false,'tools':[{'type':'shell'}]}"},
        {RESPONSES, TOOL("{'type':'tool_search','execution':'client'},"
                         "{'type':'computer_use_preview','environment':'linux'}")},
        {RESPONSES, ITEM("{'role':'assistant','id':'msg_1','content':'a'}")},
        {RESPONSES, "{'multi_agent':{'enabled':false},'tool_choice':'auto'}"},
        {ROUTED CHAT, "{'plugins':[{'id':'web','enabled':false}],'trace':{'trace_id':'a'}}"},
        {ROUTED CHAT, "{'messages':[{'model':'a/b','images':[{'image_url':{'url':'data:,'}}],"
                      "'provider_specific_fields':{'refusal':null,'reasoning':'a'}}]}"},
        {ROUTED RESPONSES, INPUT("{'type':'input_audio','input_audio':{'data':'AAAA'}}")},
        {MESSAGES, "{'metadata':{'a':'\\ud800\\\\x','b':'\\ud800\\\\u'}}"},
        {"//anthropic" MESSAGES, "{}"},
        {"/v1beta1/projects/p/locations/l/endpoints/openapi/chat/completions", "{}"},
        {"/v1/projects/p/locations/l/publishers/google/models/m:generateContent", "{}"},
        {"/v1/embeddings", "{'input':[[1,2],[3]],'model':'e'}"},
        {GEMINI "?alt=sse&key=a", "{'tools':{'function_declarations':[{'name':'googleSearch'}]}}"},
        {GEMINI, PART("{'functionResponse':{'response':{'fileData':{'fileUri':'a'}}}}")},
    };

    use_model("");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(cases[i][0], cases[i][1], REASON_ALLOWED);
}

// Each is denied, passes once the rule has what the denial names, and needs nothing else.
static void expect_key(const char *target, const char *body, enum reason reason, const char *list,
                       const char *word)
{
    char *advice = must_format("add \"%s\" to the rule's model.%s", word, list);
    char *keys = must_format("model = { %s = ['%s']; };", list, word);

    use_model("");
    expect(target, body, reason);
    if (!strstr(answer.detail, advice))
        fail_msg("%s gave: %s", body, answer.detail);
    use_model(keys);
    expect(target, body, REASON_ALLOWED);
    free(advice);
    free(keys);
}

static enum reason read_listing(const char *target)
{
    struct http_head head = {.method = "GET", .target = target};
    struct model_call call;

    return model_read_head(ask("GET", "a.test", target).rule, &head, &call, answer.detail,
                           sizeof(answer.detail));
}

TEST(a_listing_cannot_hide_a_query_in_its_path)
{
    use_model("");
    assert_int_equal(read_listing("/v1/models/a%3Ab"), REASON_ALLOWED);
    assert_int_equal(read_listing("/v1/models/a?fields=b"), REASON_UNKNOWN_FEATURE);
    assert_int_equal(read_listing("/v1/models/a%3Ffields=b"), REASON_PATH_AMBIGUOUS);
}

TEST(what_the_provider_would_do_is_found_wherever_it_stands)
{
    static const char *const cases[][3] = {
        {"web_search", MESSAGES, TOOL("{'name':'a'},{'typ\\u0065':'web_s\\u0065arch_20250305'}")},
        {"web_fetch", MESSAGES, BLOCK("{'type':'server_tool_use','name':'web_fetch'}")},
        {"web_fetch", MESSAGES,
         BLOCK("{'type':'compaction','tool_changes':[{'type':'tool_addition',"
               "'tool':{'type':'tool_definition','definition':{'type':'web_fetch_20250910'}}}]}")},
        {"mcp", MESSAGES, "{'mcp_servers':{'url':'https://b.test'}}"},
        {"code_execution", MESSAGES, "{'container':'c'}"},
        {"url", MESSAGES,
         BLOCK("{'type':'tool_result','content':[{'type':'document','source':{'type':"
               "'content','content':[{'type':'image','source':{'type':'url','url':'a'}}]}}]}")},
        {"url", CHAT, BLOCK("{'type':'text','image_url':'https://b.test/'}")},
        {"url", CHAT, BLOCK("{'type':'image_url','image_url':{'url':' data:,'}}")},
        {"url", CHAT, BLOCK("{'type':'image_url','image_url':{'url':'data:@b.test/,'}}")},
        {"url", CHAT, BLOCK("{'type':'video_url','video_url':{'url':['https://b.test/']}}")},
        {"url", CHAT, BLOCK("{'type':'file','file':{'file_data':'https://b.test/a.pdf'}}")},
        {"url", "/v1/embeddings",
         ITEM("{'content':[{'type':'image_url','image_url':{'url':'a'}}]}")},
        {"web_search", CHAT, "{'web_search_options':{}}"},
        {"web_search", CHAT, "{'web_search_options':[]}"},
        {"web_search", CHAT, "{'plugins':[{'id':'web'}]}"},
        {"web_search", CHAT, "{'model':'a','models':['b','c:ONLINE']}"},
        {"web_search", CHAT, "{'model':'gpt-4o-search-preview'}"},
        {"web_search", RESPONSES, TOOL("{'type':'namespace','tools':[{'type':'web_search'}]}")},
        {"web_search", RESPONSES,
         "{'tool_choice':{'type':'allowed_tools','tools':[{'type':'web_search'}]}}"},
        {"mcp", RESPONSES, ITEM("{'type':'additional_tools','tools':[{'type':'mcp'}]}")},
        {"mcp", RESPONSES, ITEM("{'type':'tool_search_output','tools':[{'type':'mcp'}]}")},
        {"mcp", RESPONSES,
         ITEM("{'type':'configuration_update','tools':{'add':[{'definition':{'type':'mcp'}}]}}")},
        {"code_execution", RESPONSES,
         TOOL("{'type':'shell','environment':{'type':'container_auto'}}")},
        {"code_execution", ROUTED RESPONSES,
         TOOL("{'type':'shell','environment':{'type':'local'}}")},
        {"code_execution", RESPONSES, "{'tools':[{'type':'local_shell'}],'model':'maker/m'}"},
        {"code_execution", RESPONSES, TOOL("{'type':'shell','environment':'container_auto'}")},
        {"code_execution", ROUTED MESSAGES, BLOCK("{'type':'openrouter_shell_tool_result'}")},
        {"web_search", CHAT, "{'plugins':'web'}"},
        {"web_search", CHAT, "{'plugins':[{'id':'web','enabled':'false'}]}"},
        {"fusion", CHAT, "{'plugins':[{'id':'fusion','tools':[{'type':'openrouter:web_fetch'}]}]}"},
        {"url", CHAT, "{'messages':[{'images':['https://b.test/']}]}"},
        {"url", ROUTED RESPONSES, INPUT("{'type':'input_video','video_url':'https://b.test/'}")},
        {"multi_agent", RESPONSES,
         "{'multi_agent':{'enabled':true},'input':[{'type':'agent_message'},{'role':'user','agent':"
         "{}}]}"},
        {"tool_search", CHAT, "{'deferred_tools':{'interface':'code_mode'}}"},
        {"tool_search", RESPONSES, TOOL("{'type':'tool_search'}")},
        {"url", RESPONSES, INPUT("{'type':'input_audio','audio_url':'https://b.test/'}")},
        {"url", RESPONSES,
         ITEM("{'type':'computer_call_output','output':{'type':'computer_screenshot','image_url':'"
              "a'}}")},
        {"url", RESPONSES,
         ITEM("{'type':'video_read_call_output','output':{'frames':[{'image_url':'a'}]}}")},
        {"web_search", GEMINI, "{'tools':{'functionDeclarations':[],'google_search':{}}}"},
        {"url", GEMINI, PART("{'functionResponse':{'parts':[{'file_data':{}}]}}")},
        {"url", GEMINI, "{'generation_config':{'response_format':[{'video':{'gcs_uri':'a'}}]}}"},
        {"web_fetch", "/v1/models/m:countTokens",
         "{'generateContentRequest':" TOOL("{'urlContext':{}}") "}"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_key(cases[i][1], cases[i][2], REASON_PROVIDER_TOOL, "provider_tools", cases[i][0]);
}

TEST(what_is_unknown_or_stored_is_denied_by_name)
{
    const enum reason unknown = REASON_UNKNOWN_FEATURE, stored = REASON_STORED_STATE;

    expect_key(MESSAGES, "{'novelty':1}", unknown, "fields", "novelty");
    expect_key(MESSAGES, "{'Tools':[{'type':'web_search'}]}", unknown, "fields", "Tools");
    expect_key(MESSAGES, TOOL("{'type':'bash_remote'}"), unknown, "provider_tools", "bash_remote");
    expect_key(MESSAGES, BLOCK("{'type':'hologram'}"), unknown, "content", "hologram");
    expect_key(CHAT, TOOL("'browse'"), unknown, "provider_tools", "browse");
    expect_key(CHAT, TOOL("{'type':'function','search':{}}"), unknown, "fields", "search");
    expect_key(GEMINI, TOOL("{'new_tool':{}}"), unknown, "provider_tools", "newTool");
    expect_key(GEMINI "?alt=sse&$fields=a", "{}", unknown, "fields", "$fields");
    expect_key(GEMINI "?alt=proto", "{}", unknown, "fields", "alt");
    expect_key(CHAT, "{'provider':{'options':{'xai':{'search_parameters':{}}}}}", unknown, "fields",
               "options");
    expect_key(RESPONSES, "{'previous_response_id':'r'}", stored, "fields", "previous_response_id");
    expect_key(RESPONSES, ITEM("{'id':'msg_1'}"), stored, "content", "item_reference");
    expect_key(RESPONSES, INPUT("{'type':'input_file','file_id':'f'}"), stored, "fields",
               "file_id");
    expect_key(CHAT, "{'model':'a@preset/b'}", stored, "fields", "preset");
    expect_key(GEMINI, "{'cached_content':'c'}", stored, "fields", "cachedContent");
}

TEST(allowing_one_thing_allows_no_other)
{
    use_model("model = { provider_tools = ['image_generation', 'advisor']; fields = 'prompt'; "
              "names = 'm'; };");
    expect(RESPONSES,
           "{'model':'m','tools':[{'type':'image_generation','input_image_mask':"
           "{'image_url':'https://b.test/'}}]}",
           REASON_PROVIDER_TOOL);
    expect(RESPONSES,
           "{'model':'m','prompt':{'variables':{'a':{'type':'input_file','file_url':'a'}}}}",
           REASON_PROVIDER_TOOL);
    expect(RESPONSES, "{'model':'m','tools':[{'type':'image_generation','svg':{'model':'n'}}]}",
           REASON_MODEL_NOT_ALLOWED);
    expect(MESSAGES, "{'model':'m','tools':[{'type':'advisor_20260301','model':'n'}]}",
           REASON_MODEL_NOT_ALLOWED);
    expect(MESSAGES, "{'model':'n','novelty':1,'tools':[{'name':'a'},{'type':'mcp_toolset'}]}",
           REASON_PROVIDER_TOOL);
    assert_string_equal(answer.detail,
                        "tools[1] (mcp_toolset) has the provider act for the sandbox. "
                        "To allow it, add \"mcp\" to the rule's model.provider_tools");
    use_model("model = { fields = 'web_search'; };");
    expect(MESSAGES, TOOL("{'type':'web_search_20250305'}"), REASON_PROVIDER_TOOL);
}

TEST(an_unusual_prefix_must_be_spelled_out)
{
    static const char *const targets[] = {
        "/api/v1/presets/a/chat/completions",
        "/api/projects/p/applications/a/protocols/openai/responses",
        "/v1/projects/p/locations/l/endpoints/7/chat/completions",
        "/openai/engines/other/embeddings", "/openai/Deployments/other/embeddings"};

    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        char *keys = must_format("paths = '%s';", targets[i]);

        use_model("");
        expect(targets[i], "{}", REASON_UNKNOWN_FEATURE);
        use_model("paths = '/**';");
        expect(targets[i], "{}", REASON_UNKNOWN_FEATURE);
        use_model(keys);
        expect(targets[i], "{}", REASON_ALLOWED);
        free(keys);
    }
    assert_string_equal(answer.subject, "other");
}

TEST(every_model_that_a_request_names_must_be_listed)
{
    static const char *const denied[][2] = {
        {CHAT, "{'model':'other'}"},
        {CHAT, "{}"},
        {CHAT, "{'model':'m-1,other'}"},
        {CHAT, "{'model':'m-1\\u0000'}"},
        {CHAT, "{'model':'m-1','models':['other']}"},
        {MESSAGES, "{'model':'m-1','fallbacks':[{'model':'other'}]}"},
        {MESSAGES, "{'model':'m-1','fallbacks':'default'}"},
        {"/v1/models/other:generateContent", "{'model':'m-1'}"},
        {"/v1/models/m-1:batchEmbedContents", "{'requests':[{'model':'models/other'}]}"},
        {"/openai/deployments/other/chat/completions", "{'model':'m-1'}"},
    };

    use_model("model = { names = ['m-*']; };");
    for (size_t i = 0; i < COUNT_OF(denied); i++)
        expect(denied[i][0], denied[i][1], REASON_MODEL_NOT_ALLOWED);
    expect("/v1/models/m-1:batchEmbedContents", "{'requests':[{'model':'models/m-1'}]}",
           REASON_ALLOWED);
    assert_string_equal(answer.subject, "m-1");
    assert_int_equal(answer.flags, 0);
}

TEST(a_request_that_could_be_read_two_ways_is_denied)
{
    static const char *const unreadable[] = {"",
                                             "[]",
                                             "'a'",
                                             "{}{}",
                                             "{'a':1,}",
                                             "{/**/}",
                                             "{'top_p':NaN}",
                                             "\xef\xbb\xbf{}",
                                             "{'system':'\xc0\xa2'}",
                                             "{'system':'\xed\xa0\x80'}",
                                             "{'system':'\\x'}",
                                             "{'system':'\n'}"};
    static const char *const headers[][2] = {{"Content-Type", NULL},
                                             {"Content-Type", "application/x-www-form-urlencoded"},
                                             {"Content-Type", "application/json; charset=utf-7"},
                                             {"Content-Type", "application/json+protobuf"},
                                             {"content_type", "application/x-protobuf"},
                                             {"Content-Encoding", "zstd"},
                                             {"content_encoding", "zstd"},
                                             {"X-Goog-FieldMask", "candidates"}};

    use_model("");
    for (size_t i = 0; i < COUNT_OF(unreadable); i++)
        expect(MESSAGES, unreadable[i], REASON_BODY_UNREADABLE);
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        assert_int_equal(screen_with(GEMINI, headers[i][0], headers[i][1], "{}"),
                         REASON_BODY_UNREADABLE);
    assert_int_equal(screen_with(CHAT, "Content-Type", "Application/JSON; charset=UTF-8", "{}"),
                     REASON_ALLOWED);
    expect(MESSAGES, "{'system':'a','system':'b'}", REASON_BODY_AMBIGUOUS);
    expect(MESSAGES, TOOL("{'type':'custom','\\u0074ype':null}"), REASON_BODY_AMBIGUOUS);
    expect(RESPONSES, "{'multi_agent':{'enabled':false,'enabled':true}}", REASON_BODY_AMBIGUOUS);
    expect(GEMINI, "{'toolConfig':{},'tool_config':{}}", REASON_BODY_AMBIGUOUS);
    expect("/v1/models/%6d:generateContent", "{}", REASON_PATH_AMBIGUOUS);
    expect("/v1/messages/batches", "{}", REASON_PATH_NOT_ALLOWED);
}

// The piece "#" stands for a member with a new key.
static bool is_too_large(const char *start, const char *piece, const char *closing, size_t count,
                         const char *end)
{
    struct evbuffer *text = evbuffer_new();

    evbuffer_add(text, start, strlen(start));
    for (size_t i = 0; i < count; i++)
        strchr(piece, '#') ? evbuffer_add_printf(text, ",'k%zu':null", i)
                           : evbuffer_add(text, piece, strlen(piece));
    for (size_t i = 0; i < count && *closing; i++)
        evbuffer_add(text, closing, strlen(closing));
    evbuffer_add(text, end, strlen(end) + 1);

    enum reason reason = screen_with(MESSAGES, NULL, NULL, (char *)evbuffer_pullup(text, -1));

    assert_true(reason == REASON_ALLOWED || reason == REASON_BODY_TOO_LARGE);
    evbuffer_free(text);
    return reason == REASON_BODY_TOO_LARGE;
}

TEST(a_body_has_limits)
{
    use_model("");
    for (size_t more = 0; more < 2; more++) {
        size_t depth = LIMIT_JSON_DEPTH + more, values = LIMIT_JSON_VALUES + more;
        size_t members = LIMIT_JSON_MEMBERS + more;

        WITNESS_ENFORCED(JSON_DEPTH, depth, is_too_large("{'system':", "[", "]", depth - 1, "}"));
        WITNESS_ENFORCED(JSON_VALUES, values,
                         is_too_large("{'metadata':[0", ",0", "", values - 3, "]}"));
        WITNESS_ENFORCED(JSON_MEMBERS, members,
                         is_too_large("{'k':null", "#", "", members - 1, "}"));
    }
}

TEST(the_profile_implies_two_keys_and_refuses_what_it_cannot_enforce)
{
    static const char *const refused[][2] = {
        {"model = {};", "'model' needs profile"},
        {"budget = { tokens = 1; };", "'tokens' needs profile"},
        {"profile = ['pip', 'model-api'];", "takes no other profile"},
        {"profile = 'model-api'; websocket = true;", "cannot read what passes over a WebSocket"},
        {"profile = 'model-api'; mode = 'sni';", "would not be enforced"},
        {"profile = 'model-api'; model = { name = 'a'; };", "names"},
        {"profile = 'model-api'; model = { names = []; };", "is empty"},
        {"profile = 'model-api'; model = { names = 'a, b'; };", "must be one name"},
        {"profile = 'model-api'; }, { hosts = 'a.test'; honeytokens = 'record';",
         "disagree on 'model'"},
    };

    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        char *text = must_format("allow = ({ hosts = 'a.test'; %s });", refused[i][0]);

        if (!strstr(refusal_of(text), refused[i][1]))
            fail_msg("%s gave: %s", text, refusal_of(text));
        free(text);
    }
    use_model("model = { provider_tools = []; };");
    assert_int_equal(ask("PUT", "a.test", "/").verdict, VERDICT_REJECT);
    assert_true(ask("GET", "a.test", "/v1/models").rule->records_honeytokens);
    use_model("on_deny = 'drop'; honeytokens = 'block';");
    assert_int_equal(ask("PUT", "a.test", "/").verdict, VERDICT_DROP);
    assert_false(ask("GET", "a.test", "/v1/models").rule->records_honeytokens);
}

static uint64_t tokens_in(const char *reply, size_t step)
{
    struct usage usage = {0};
    char *text = with_quotes(reply);

    for (size_t at = 0, size = strlen(text); at < size; at += step)
        usage_read(&usage, text + at, size_min(step, size - at));
    free(text);
    return usage_tokens(&usage);
}

TEST(usage_is_found_at_every_cut_and_cannot_be_talked_down)
{
    static const struct {
        uint64_t tokens;
        const char *reply;
    } cases[] = {
        {75, "data: {'message':{'usage':{'input_tokens':10,'cache_read_input_tokens':20,"
             "'cache_creation_input_tokens':5,'output_tokens':1}}}\n\ndata: "
             "{'usage':{'output_tokens':40}}"},
        {30,
         "{'usage':{'input_tokens':1,'iterations':[{'input_tokens':20},{'output_tokens':10}]}}"},
        {9, "data: {'usage':null}\n\ndata: {'usage' : {'prompt_tokens':4,'completion_tokens':5}}"},
        {12, "[{'usageMetadata': {'totalTokenCount': 3}},{'usageMetadata': {\n'a':'\xe2\x82\xac',"
             "'b':true,'totalTokenCount': 12}}]"},
        {0, "{'text':'\\'usage\\':{\\'total_tokens\\':99}','usages':{'total_tokens':99}}"},
        {50, "{'input':{'usage':{'n':1e999}},'usage':{'total_tokens':50},'a':{'usage':{'total_"
             "tokens':-1}}}"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        for (size_t step = 1; step <= strlen(cases[i].reply); step++)
            assert_int_equal(tokens_in(cases[i].reply, step), cases[i].tokens);
    for (int size = LIMIT_USAGE_BYTES; size <= LIMIT_USAGE_BYTES + 1; size++) {
        char *reply = must_format("{'usage%-*s}}", size - 1, "':{'total_tokens':7");

        WITNESS_ENFORCED(USAGE_BYTES, (uint64_t)size, tokens_in(reply, 1000) == 0);
        free(reply);
    }
}

TEST(an_endpoint_says_what_its_tokens_pay_for)
{
    use_model("");
    expect(MESSAGES, "{}", REASON_ALLOWED);
    assert_int_equal(job.call.work, WORK_GENERATING);
    expect(MESSAGES "/count_tokens", "{}", REASON_ALLOWED);
    assert_int_equal(job.call.work, WORK_COUNTING);
    expect("/v1/embeddings", "{}", REASON_ALLOWED);
    assert_int_equal(job.call.work, WORK_EMBEDDING);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(client_tools_inline_media_and_any_text_pass),
        cmocka_unit_test(a_listing_cannot_hide_a_query_in_its_path),
        cmocka_unit_test(what_the_provider_would_do_is_found_wherever_it_stands),
        cmocka_unit_test(what_is_unknown_or_stored_is_denied_by_name),
        cmocka_unit_test(allowing_one_thing_allows_no_other),
        cmocka_unit_test(an_unusual_prefix_must_be_spelled_out),
        cmocka_unit_test(every_model_that_a_request_names_must_be_listed),
        cmocka_unit_test(a_request_that_could_be_read_two_ways_is_denied),
        cmocka_unit_test(a_body_has_limits),
        cmocka_unit_test(the_profile_implies_two_keys_and_refuses_what_it_cannot_enforce),
        cmocka_unit_test(usage_is_found_at_every_cut_and_cannot_be_talked_down),
        cmocka_unit_test(an_endpoint_says_what_its_tokens_pay_for),
    };

    return cmocka_run_group_tests(tests, NULL, forget_policy);
}
