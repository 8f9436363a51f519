// SPDX-License-Identifier: BSD-3-Clause
// Reads a sandbox's keys as a terminal does, and sends it what commands print.
#include "honeynet/shell/language/terminal.h"

#define CONTROL(letter) ((letter) - '@')

enum {
    ESCAPE = 27,
    DELETE = 127,
    OUTPUT_ENOUGH = 65536,
    SLICE = 16384,
};

struct editor {
    struct shell *shell;
    char *line;
    size_t size, cursor;
    size_t back; // how many lines of the history lie between this one and the present
};

void terminal_add(struct shell *shell, struct evbuffer *to, const char *bytes, size_t size)
{
    for (const char *end; shell->terminal && size > 0 && (end = memchr(bytes, '\n', size));) {
        evbuffer_add(to, bytes, (size_t)(end - bytes));
        buffer_text(to, "\r\n");
        size -= (size_t)(end + 1 - bytes);
        bytes = end + 1;
    }
    if (size > 0)
        evbuffer_add(to, bytes, size);
}

static void wait_for_room(struct shell *shell)
{
    while (evbuffer_get_length(shell->out) > OUTPUT_ENOUGH ||
           evbuffer_get_length(shell->err) > OUTPUT_ENOUGH)
        task_pause(shell);
}

static _Noreturn void interrupt(struct shell *shell)
{
    buffer_text(shell->out, "^C\r\n");
    fault(shell, FAULT_INTERRUPT);
}

static void note_output(struct line_record *line, const char *bytes, size_t size)
{
    size_t kept = size_min(size, sizeof(line->response) - 1 - line->response_size);
    const struct honeytoken *token;

    memcpy(line->response + line->response_size, bytes, kept);
    line->response_size += kept;
    if (!line->shown[0] &&
        (token = honeytoken_scan(line->shell->flow->sandbox->tokens, &line->scan, bytes, size)))
        text_copy(line->shown, sizeof(line->shown), token->name);
}

void terminal_write(struct shell *shell, struct evbuffer *to, const char *bytes, size_t size)
{
    for (size_t part; (part = size_min(size, SLICE)) > 0; bytes += part, size -= part) {
        ssize_t key = -1;

        wait_for_room(shell);
        // Short output ends before anyone could react, so a Control-C then is meant for later.
        if (shell->terminal && shell->output / SLICE != (shell->output + part) / SLICE)
            key = evbuffer_search(shell->in, &(char){CONTROL('C')}, 1, NULL).pos;
        if (key >= 0) {
            evbuffer_drain(shell->in, (size_t)key + 1);
            interrupt(shell);
        }
        if ((shell->output += part) > LIMIT_SHELL_OUTPUT_BYTES)
            fault(shell, FAULT_OUTPUT);
        terminal_add(shell, to, bytes, part);
        if (shell->line)
            note_output(shell->line, bytes, part);
        spend(shell, 1 + part / BYTES_A_STEP);
    }
}

// What a client has had to send is not held against the line that reads it.
static size_t receive(struct shell *shell, void *out, size_t room)
{
    size_t size;

    while (evbuffer_get_length(shell->in) == 0 && !shell->input_ended)
        task_pause(shell);
    size = size_min(room, evbuffer_get_length(shell->in));
    evbuffer_remove(shell->in, out, size);
    shell->steps -= size_min(shell->steps, (size + 15) / 16);
    spend(shell, 1);
    return size;
}

// -1 at the end of the input.
static int next_key(struct shell *shell)
{
    uint8_t key;

    wait_for_room(shell);
    return receive(shell, &key, 1) ? key : -1;
}

static void move_to(struct editor *editor, size_t cursor)
{
    if (cursor > editor->cursor)
        evbuffer_add(editor->shell->out, editor->line + editor->cursor, cursor - editor->cursor);
    else if (cursor + 1 == editor->cursor)
        buffer_text(editor->shell->out, "\b");
    else if (cursor < editor->cursor)
        evbuffer_add_printf(editor->shell->out, "\033[%zuD", editor->cursor - cursor);
    editor->cursor = cursor;
}

// Puts text in the place of the bytes from `start` to the cursor.
static void replace(struct editor *editor, size_t start, const char *text, size_t size)
{
    size_t removed = editor->cursor - start, tail = editor->size - editor->cursor;

    if (editor->size - removed + size > LIMIT_SHELL_LINE_BYTES)
        return;
    move_to(editor, start);
    memmove(editor->line + start + size, editor->line + start + removed, tail);
    memcpy(editor->line + start, text, size);
    move_to(editor, editor->size = start + size + tail);
    if (removed > size)
        buffer_text(editor->shell->out, "\033[K");
    move_to(editor, start + size);
}

static void recall(struct editor *editor, size_t back)
{
    const struct shell *shell = editor->shell;
    const char *line;

    if (back > size_min(shell->history_count, HISTORY_LINES))
        return;
    line = back ? shell->history[(shell->history_count - back) % HISTORY_LINES] : "";
    editor->back = back;
    move_to(editor, editor->size);
    replace(editor, 0, line, strlen(line));
}

// Gives the control key that does the same as an arrow, Home or End.
static int escaped_key(struct shell *shell)
{
    static const char finals[] = "ABCDHF", controls[] = "PNFBAE";
    const char *final;
    int key = next_key(shell);

    if (key == '[' || key == 'O')
        while ((key = next_key(shell)) >= ' ' && key < '@')
            continue;
    final = key > 0 ? strchr(finals, key) : NULL;
    return final ? CONTROL(controls[final - finals]) : 0;
}

static void edit(struct editor *editor, int key)
{
    size_t start = editor->cursor;

    if (key == DELETE || key == '\b') {
        while (start > 0 && (editor->line[--start] & 0xc0) == 0x80) // the rest of a character
            continue;
        replace(editor, start, "", 0);
    } else if (key == CONTROL('W') || key == CONTROL('U')) {
        while (start > 0 && editor->line[start - 1] == ' ')
            start--;
        while (start > 0 && (editor->line[start - 1] != ' ' || key == CONTROL('U')))
            start--;
        replace(editor, start, "", 0);
    } else if (key == CONTROL('P') || key == CONTROL('N')) {
        recall(editor, key == CONTROL('P') ? editor->back + 1 : editor->back - 1);
    } else if (key == CONTROL('A') || key == CONTROL('B')) {
        move_to(editor, key == CONTROL('B') && start > 0 ? start - 1 : 0);
    } else if (key == CONTROL('E') || key == CONTROL('F')) {
        move_to(editor, key == CONTROL('F') && start < editor->size ? start + 1 : editor->size);
    } else if (key >= ' ' || key == '\t') {
        replace(editor, start, &(char){(char)key}, 1);
    }
}

size_t terminal_read(struct shell *shell, char *out, size_t room)
{
    struct editor editor = {.shell = shell, .line = out};
    bool hides = shell->hides_input;

    shell->hides_input = false;
    if (!shell->terminal)
        return receive(shell, out, room);
    for (;;) {
        int key = next_key(shell);
        bool ends_return = key == '\n' && shell->after_return;

        shell->after_return = key == '\r';
        if (key < 0 || key == CONTROL('D'))
            return editor.size;
        if (key == CONTROL('C'))
            interrupt(shell);
        if ((key == '\r' || key == '\n') && !ends_return)
            break;
        if (!hides)
            edit(&editor, key == ESCAPE ? escaped_key(shell) : key);
    }
    buffer_text(shell->out, "\r\n");
    out[editor.size] = '\n';
    return editor.size + 1;
}

void terminal_remember(struct shell *shell, const char *line)
{
    size_t size = size_min(strcspn(line, "\n"), LIMIT_SHELL_LINE_BYTES);
    char *copy = memcpy(pool_alloc(&shell->pool, size + 1), line, size);
    char **slot = &shell->history[shell->history_count++ % HISTORY_LINES];

    pool_free(shell, *slot);
    *slot = copy;
}
