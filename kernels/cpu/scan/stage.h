/* Where a scan kernel finds a piece of its block and leaves the results: in the tensors themselves
 * when the programs around it only load and store, and otherwise on the stack. */
#pragma once

#include "kernels/cpu/scan/combine.h"

typedef struct fg_stage {
    _Alignas(64) int64_t in[FG_SCAN_STAGE_BYTES / sizeof(int64_t)]; /* and then the other two */
    int64_t *out, *positions;
} fg_stage;

static inline void fg_stage_divide(const fg_scan_parameters *given, fg_stage *stage)
{
    stage->out = fg_element_at(given->type, stage->in, given->piece);
    stage->positions = fg_element_at(given->type, stage->out, given->piece);
}

typedef struct fg_piece {
    fg_scan_line first;
    int64_t in_pitch, out_pitch, position_pitch, wanted_pitch; /* in elements */
} fg_piece;

FG_INLINE fg_scan_line fg_piece_line(fg_kind kind, const fg_piece *piece, int64_t row)
{
    return (fg_scan_line){fg_element_at(kind.type, piece->first.in, row * piece->in_pitch),
                          fg_element_at(kind.type, piece->first.out, row * piece->out_pitch),
                          piece->first.positions + (kind.indexed ? row * piece->position_pitch : 0),
                          (const void *)((uintptr_t)piece->first.wanted +
                                         (uintptr_t)(4 * row * piece->wanted_pitch))};
}

static inline void *fg_piece_in_slot(const fg_scan_parameters *given, const fg_cpu_block *block,
                                     int slot, fg_dtype type, int64_t *pitch)
{
    const int64_t *strides = given->after.strides[slot];
    *pitch = strides[block->row_axis];
    return fg_element_at(type, given->after.pointers[slot],
                         fg_offset(strides, block->at, given->after.rank));
}

/* `after` is soon done, and memory would be idle during the scan. So that fetches the tensor which
 * `after` will touch two pieces on. */
static inline void fg_piece_want(const fg_scan_parameters *given, const fg_cpu_block *block,
                                 fg_piece *piece)
{
    const int slot = given->after.streamed;
    if (slot < 0 || given->value_sink >= 0 || given->position_sink >= 0 || given->scan.reverse ||
        given->after.strides[slot][block->axis] != 1)
        return;
    const void *first = fg_piece_in_slot(given, block, slot, FG_F32, &piece->wanted_pitch);
    const bool across = given->tiling.shape[block->axis] == block->count || block->rows > 1;
    const int64_t step = across ? block->rows * piece->wanted_pitch : block->count;
    piece->first.wanted = (const void *)((uintptr_t)first + (uintptr_t)(2 * step) * sizeof(float));
}

/* `block` has at most given->piece elements. Without `in_place` all of them are staged. */
static inline fg_piece fg_piece_open(const fg_scan_parameters *given, fg_cpu_block block,
                                     bool in_place, fg_stage *stage)
{
    fg_piece piece = {
        {stage->in, stage->out, stage->positions}, block.count, block.count, block.count};
    if (in_place && given->source >= 0) {
        piece.first.in =
            fg_piece_in_slot(given, &block, given->source, given->stored, &piece.in_pitch);
    } else {
        block.values = stage->in;
        block.pitch = block.count;
        given->before.run(&given->before, &block);
    }
    in_place &= !given->streams;
    if (in_place && given->value_sink >= 0)
        piece.first.out =
            fg_piece_in_slot(given, &block, given->value_sink, given->stored, &piece.out_pitch);
    if (in_place && given->position_sink >= 0)
        piece.first.positions =
            fg_piece_in_slot(given, &block, given->position_sink, FG_I64, &piece.position_pitch);
    return piece;
}

/* Whole cache lines are streamed, which saves reading them first. */
static inline void fg_stream_bytes(char *to, const char *from, int64_t bytes)
{
    enum { LINE = 64 };
    int64_t head = fg_min((int64_t)(-(uintptr_t)to % LINE), bytes);
    int64_t end = head + (bytes - head) / LINE * LINE;
    for (int64_t i = head; i < end; i += sizeof(fg_floats))
        fg_stream((float *)(to + i), fg_load((const float *)(from + i)));
    if (head)
        memcpy(to, from, (size_t)head);
    if (end < bytes)
        memcpy(to + end, from + end, (size_t)(bytes - end));
}

static inline void fg_piece_stream(const fg_scan_parameters *given, const fg_cpu_block *block,
                                   int slot, fg_dtype type, const void *from)
{
    if (slot < 0)
        return;
    int64_t pitch;
    void *to = fg_piece_in_slot(given, block, slot, type, &pitch);
    int64_t count = pitch == block->count ? block->count * block->rows : block->count;
    for (int64_t row = 0; row * count < block->count * block->rows; row++)
        fg_stream_bytes(fg_element_at(type, to, row * pitch),
                        fg_element_at(type, from, row * count), count * fg_element_bytes(type));
}

static inline void fg_piece_close(const fg_scan_parameters *given, fg_cpu_block block,
                                  const fg_piece *piece, const fg_stage *stage)
{
    if (piece->first.out != stage->out || piece->first.positions != stage->positions)
        return;
    if (given->streams) {
        fg_piece_stream(given, &block, given->value_sink, given->type, stage->out);
        fg_piece_stream(given, &block, given->position_sink, FG_I64, stage->positions);
        return;
    }
    block.anchors = stage->out;
    block.positions = stage->positions;
    block.pitch = block.count;
    given->after.run(&given->after, &block);
}

/* A stretch adds its vectors one after another in f32, so they must be few. See sums.h. */
static inline int64_t fg_longest_stretch(const fg_scan_parameters *given)
{
    return fg_min(given->piece, 256 * FG_LANES);
}

/* The piece of a block that follows the first `done` elements of its lines, in scan order. */
static inline fg_cpu_block fg_piece_after(const fg_scan_parameters *given, fg_cpu_block block,
                                          int64_t done)
{
    int64_t count = fg_min(fg_longest_stretch(given), block.count - done);
    block.at[block.axis] += given->scan.reverse ? block.count - count - done : done;
    block.count = count;
    return block;
}

/* The lines of a block that follow its first `done`, in scan order, as many as fit a piece. */
static inline fg_cpu_block fg_lines_after(const fg_scan_parameters *given, fg_cpu_block block,
                                          int64_t done)
{
    int64_t length = block.rows;
    block.rows = fg_min(given->piece / block.count, length - done);
    block.at[block.row_axis] = given->scan.reverse ? length - block.rows - done : done;
    return block;
}

/* The work item that has one of a split row's segments, which count in scan order. */
static inline int64_t fg_segment_item(const fg_scan_parameters *given, int64_t row, int64_t segment)
{
    const fg_tiling *tiling = &given->tiling;
    int64_t segments = tiling->blocks[tiling->axis];
    int64_t inner = fg_product(tiling->blocks + tiling->axis + 1, tiling->rank - tiling->axis - 1);
    segment = given->scan.reverse ? segments - 1 - segment : segment;
    return (row / inner * segments + segment) * inner + row % inner;
}

/* Asks for the cache lines of `count` elements that lie `ahead` elements past the line's start.
 * They may be outside the tensors. */
FG_INLINE void fg_line_prefetch(fg_kind kind, fg_scan_line line, int64_t ahead, int count)
{
    for (int i = 0; i < count; i += 16) {
        fg_prefetch(line.in, 4 * (ahead + i));
        if (line.wanted)
            fg_prefetch_far(line.wanted, 4 * (ahead + i));
        else
            fg_prefetch(line.out, 4 * (ahead + i));
    }
    for (int i = 0; i < count && kind.indexed; i += 8)
        fg_prefetch(line.positions, 8 * (ahead + i));
}

/* Prefetchers do not follow a strip of columns, and asking for a whole line at once hardly helps.
 * So a line is taken in stretches, and each asks for its place in a later line. */
enum { FG_STRETCH_ACROSS = 64 };

FG_INLINE void fg_prefetch_below(fg_dtype dtype, fg_scan scan, const void *stretch, int64_t pitch,
                                 int64_t count)
{
    const int64_t bytes = fg_element_bytes(dtype), lines_ahead = 8 / bytes;
    for (int64_t i = 0; i < count * bytes; i += 64)
        fg_prefetch(stretch, i + (scan.reverse ? -bytes : bytes) * lines_ahead * pitch);
}
