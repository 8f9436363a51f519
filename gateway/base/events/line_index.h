// SPDX-License-Identifier: BSD-3-Clause
// Says whose lines are where in one file of the log, so that a reader can pass over the others.
//
// It is the file log.lines.INODE beside the log's. It holds only while that file has the size
// and the time of change that its writer left, and nothing is lost without it: the log is read
// whole.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

// A line's owner is one of these, or the hash of its sandbox's name.
enum {
    OWNER_UNKNOWN, // bytes that the writer cannot vouch for, which every reader gets
    OWNER_GATEWAY, // a control event that names no sandbox, which every reader gets too
    OWNER_NOBODY,  // any other event that names none
};

uint32_t line_owner(const char *name, size_t size);

// Lines that follow each other and have one owner.
struct line_extent {
    uint32_t owner;
    uint32_t size;
};

struct line_index_end {
    uint64_t version;
    uint64_t checksum; // of the extents
    uint64_t size;     // of the log's file
    uint64_t modified; // in nanoseconds
};

// The writer's side, for a log in the current folder. It starts as LINE_INDEX_NONE.
struct line_index {
    int fd;
    uint64_t inode;
    uint64_t extents_size; // in the file
    struct line_index_end end;
    bool is_sound;
    struct line_extent *pending;
    size_t pending_count;
};

#define LINE_INDEX_NONE \
    {                   \
        .fd = -1        \
    }

// Notes a line that the next write will append.
void line_index_note(struct line_index *index, uint32_t owner, size_t size);
// Just before that write, and after it has succeeded. The index gets the group of the log's file.
void line_index_check(struct line_index *index, int log);
void line_index_commit(struct line_index *index, int log);
void line_index_close(struct line_index *index);

// Whether every line of the file is known to be one that was noted.
bool line_index_vouches_for(int log);

// The reader's side.
struct line_ranges {
    struct line_range {
        uint64_t offset, size;
    } * ranges; // the caller frees them
    size_t count;
    uint64_t indexed; // what comes after this offset is not in the index
};

// Finds the lines of the sandboxes in `names`, a list with commas, with those that every reader
// gets, and perhaps a few more. Gives zeroes if the file in that folder has no index that holds.
struct line_ranges line_index_find(const char *folder, int log, const char *names);
