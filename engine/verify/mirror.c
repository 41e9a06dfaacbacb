#include "engine/verify/mirror.h"

#include <string.h>

#include "base/integer.h"
#include "ops/rows.h"
#include "ops/slices.h"

enum { PIECE_BYTES = 256 << 10 };

char *fg_mirror_reserve(const fg_host *host, fg_mirror *mirror, size_t bytes)
{
    if (!mirror->memory || mirror->capacity < bytes) {
        fg_release(host, mirror->memory);
        *mirror = (fg_mirror){fg_allocate(host, bytes), bytes};
    }
    return mirror->memory;
}

void fg_mirrors_release(const fg_host *host, fg_mirrors *mirrors)
{
    fg_release(host, mirrors->given.memory);
    fg_release(host, mirrors->seen.memory);
    *mirrors = (fg_mirrors){0};
}

static size_t count_pieces(size_t bytes) { return (bytes + PIECE_BYTES - 1) / PIECE_BYTES; }

static size_t piece_bytes(size_t bytes, size_t piece)
{
    return (size_t)fg_min(PIECE_BYTES, (int64_t)(bytes - piece * PIECE_BYTES));
}

typedef struct filling {
    char *memory;
    int byte;
    size_t bytes;
} filling;

static void fill_piece(const void *argument, size_t piece, size_t worker)
{
    (void)worker;
    const filling *self = argument;
    memset(self->memory + piece * PIECE_BYTES, self->byte, piece_bytes(self->bytes, piece));
}

void fg_mirror_fill(const fg_host *host, char *memory, int byte, size_t bytes)
{
    fg_parallel(host, count_pieces(bytes), fill_piece, &(filling){memory, byte, bytes});
}

typedef struct comparison {
    const char *a, *b;
    size_t bytes;
    atomic_bool *agree;
} comparison;

static void compare_piece(const void *argument, size_t piece, size_t worker)
{
    (void)worker;
    const comparison *self = argument;
    const size_t first = piece * PIECE_BYTES;
    if (memcmp(self->a + first, self->b + first, piece_bytes(self->bytes, piece)) != 0)
        *self->agree = false;
}

bool fg_mirrors_agree(const fg_host *host, const char *a, const char *b, size_t bytes)
{
    atomic_bool agree = true;
    fg_parallel(host, count_pieces(bytes), compare_piece, &(comparison){a, b, bytes, &agree});
    return agree;
}

typedef struct copying {
    fg_slices slices;
    char *to;
} copying;

static void copy_slice(const void *argument, size_t index, size_t worker)
{
    (void)worker;
    const copying *self = argument;
    int64_t at[FG_MAX_RANK];
    const fg_tensor slice = fg_slice_at(&self->slices, index, at);
    const int64_t size = (int64_t)fg_dtype_size(slice.dtype);
    const int64_t offset = fg_offset(slice.strides, at, slice.rank) * size;
    fg_rows rows;
    for (fg_rows_start(&rows, &slice, slice.strides); fg_rows_next(&rows);) {
        const int64_t run = rows.strides[0] == 1 ? rows.count : 1;
        for (int64_t i = 0; i < rows.count; i += run) {
            const int64_t place = offset + (rows.offsets[0] + i * rows.strides[0]) * size;
            memcpy(self->to + place, (const char *)slice.data + place, (size_t)(run * size));
        }
    }
}

void fg_mirror_copy_tensor(const fg_host *host, const fg_tensor *from, char *to)
{
    copying self = {.to = to};
    fg_parallel(host, fg_slices_cut(&self.slices, from), copy_slice, &self);
}
