// SPDX-License-Identifier: BSD-3-Clause
// Records a tap's commands, uploads and data, all of which are a sandbox's bytes.
#include "honeynet/servers/tap_step.h"

#include "base/text.h"

void tap_log_command(struct tap *tap, const char *text)
{
    decoy_flow_log(tap->flow,
                   &(struct decoy_event){.action = "command", .request = text, .user = tap->user});
}

void tap_end_line(struct tap *tap)
{
    if (tap->line_size == 0)
        return;
    tap->line[tap->line_size] = '\0';
    tap->line_size = 0;
    tap_log_command(tap, tap->line);
    if (!tap->first[0])
        text_copy(tap->first, sizeof(tap->first), tap->line);
}

void tap_add_byte(struct tap *tap, uint8_t byte)
{
    if (tap->line_size == TAP_LINE_BYTES)
        tap_end_line(tap);
    tap->line[tap->line_size++] = (char)byte;
}

void tap_log_failure(struct tap *tap, const char *command, const char *response, const int *status)
{
    decoy_flow_log(tap->flow, &(struct decoy_event){.action = "failure",
                                                    .request = command,
                                                    .response = response,
                                                    .user = tap->user,
                                                    .exit_status = status,
                                                    .failed = true});
}

void tap_end_upload(struct tap *tap)
{
    if (!tap->upload)
        return;
    struct decoy_event event = upload_event(tap->upload, tap->name, NULL);

    event.user = tap->user;
    decoy_flow_log(tap->flow, &event);
    upload_free(tap->upload);
    tap->upload = NULL;
}

void tap_keep_next(struct tap *tap, uint64_t size)
{
    if (!tap->upload)
        tap->upload = upload_new(tap->flow->sandbox);
    tap->passing = size;
    tap->keeps = true;
}

bool tap_read_data(struct tap *tap)
{
    size_t size = evbuffer_get_length(tap->input);

    decoy_flow_log(tap->flow, &(struct decoy_event){.action = "data",
                                                    .user = tap->user,
                                                    .input = buffer_bytes(tap->input),
                                                    .input_size = size,
                                                    .bytes = size});
    tap->passing = size;
    return true;
}

bool tap_give_up(struct tap *tap)
{
    tap->step = tap_read_data;
    return true;
}

bool tap_peek_message(struct tap *tap, size_t offset, size_t from, struct cursor *message)
{
    size_t size = evbuffer_get_length(tap->input);
    const uint8_t *bytes = buffer_bytes(tap->input);

    if (size < offset + 4)
        return false;
    uint64_t whole = from + (uint64_t)load_be32(bytes + offset);

    if (whole < offset + 4)
        whole = offset + 4;
    if (size < size_min(whole, TAP_MESSAGE_BYTES))
        return false;
    *message = cursor_of(bytes, size_min(whole, TAP_MESSAGE_BYTES));
    tap->passing = whole;
    return true;
}
