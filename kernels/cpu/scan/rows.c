/* Many short rows. A tile of four columns by FG_LANES rows is transposed in registers, so that each
 * lane scans a row of its own with one operation for each element. */
#include "kernels/cpu/scan/stage.h"
#include "kernels/cpu/transpose.h"

enum { QUAD = 4, PREFETCH_ELEMENTS = 512 };
enum { STREAMED_PIECE = 512 }; /* a longer burst of stores would hold up the loads */

FG_INLINE void store_position_quads(int64_t *to, int64_t pitch, fg_ints quads)
{
    enum { RUN = FG_LANES == 4 ? 2 : QUAD };
    fg_longs halves[2] = {fg_half_as_longs(quads, 0), fg_half_as_longs(quads, 1)};
    FG_UNROLL
    for (int lane = 0; lane < FG_LANES; lane += RUN)
        memcpy(to + lane / QUAD * QUAD * pitch + lane % QUAD,
               (const char *)&halves[lane / (FG_LANES / 2)] + lane % (FG_LANES / 2) * sizeof *to,
               RUN * sizeof *to);
}

FG_INLINE void mirror(fg_floats v[QUAD])
{
    fg_floats first = v[0], second = v[1];
    v[0] = v[3];
    v[1] = v[2];
    v[2] = second;
    v[3] = first;
}

/* Scans the tile at `column` from the states in states[0], and leaves each column's after them. */
FG_INLINE void scan_tile(fg_kind kind, fg_scan scan, fg_piece piece, int64_t column,
                         fg_states states[QUAD + 1])
{
    fg_floats x[QUAD], positions[QUAD];
    FG_EACH (i, QUAD)
        x[i] = fg_load_quads((const float *)piece.first.in + i * piece.in_pitch + column,
                             piece.in_pitch);
    fg_transpose_quads(x);
    if (scan.reverse)
        mirror(x);
    fg_ints position = fg_splat_int((int32_t)column + (scan.reverse ? QUAD - 1 : 0));
    FG_EACH (i, QUAD) {
        states[i + 1] = fg_scan_lanes(kind, states[i], x[i], position);
        position += scan.reverse ? -1 : 1;
        x[i] = scan.exclusive ? states[i].values : states[i + 1].values;
        positions[i] = (fg_floats)(scan.exclusive ? states[i].positions : states[i + 1].positions);
    }
    if (scan.reverse) {
        mirror(x);
        mirror(positions);
    }
    fg_transpose_quads(x);
    fg_transpose_quads(positions);
    FG_EACH (i, QUAD) {
        fg_scan_line line = fg_piece_line(kind, &piece, i);
        fg_store_quads((float *)line.out + column, piece.out_pitch, x[i]);
        if (kind.indexed)
            store_position_quads(line.positions + column, piece.position_pitch,
                                 (fg_ints)positions[i]);
    }
}

/* If the length is no multiple of four, the second tile overlaps the first. */
FG_INLINE void scan_group(fg_kind kind, fg_scan scan, fg_piece piece, int64_t length)
{
    fg_states states[QUAD + 1];
    states[0] = fg_empty_states(kind);
    int64_t ahead = fg_max(PREFETCH_ELEMENTS, FG_LANES * length);
    for (int64_t done = 0, step = (length - 1) % QUAD + 1; done < length;
         done += step, step = QUAD) {
        fg_line_prefetch(kind, piece.first, ahead + done * FG_LANES, QUAD * FG_LANES);
        scan_tile(kind, scan, piece, scan.reverse ? length - QUAD - done : done, states);
        states[0] = step == 4   ? states[4]
                    : step == 3 ? states[3]
                    : step == 2 ? states[2]
                                : states[1];
    }
}

/* The last group overlaps the one before it; fewer rows than a group are on the stack. */
FG_INLINE void scan_groups(fg_kind kind, fg_scan scan, const fg_piece *piece, int64_t length,
                           int64_t rows)
{
    for (int64_t row = 0; row < rows; row += FG_LANES) {
        fg_piece group = *piece;
        group.first = fg_piece_line(kind, piece, fg_max(0, fg_min(row, rows - FG_LANES)));
        if (!scan.reverse && !scan.exclusive)
            scan_group(kind, (fg_scan){0}, group, length);
        else
            scan_group(kind, scan, group, length);
    }
}

void FG_NAME(fg_scan_rows)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_scan_parameters *given = argument;
    fg_stage stage;
    fg_stage_divide(given, &stage);
    fg_cpu_block block = fg_tiling_block(&given->tiling, item);
    /* Where a group's positions do not fit the stage, they get as much room again. */
    bool large = block.count * FG_LANES > given->piece;
    int64_t *more = __builtin_alloca_with_align(large ? sizeof stage.in : 1, 512); /* bits */
    if (large) {
        stage.out = stage.in + FG_COUNT(stage.in) / 2;
        stage.positions = more;
    }
    int64_t *row = &block.at[block.row_axis], end = *row + block.rows;
    int64_t elements = given->streams ? STREAMED_PIECE : given->piece;
    int64_t most = fg_max(1, elements / block.count / FG_LANES) * FG_LANES;
    for (; *row < end; *row += most) {
        block.rows = fg_min(most, end - *row);
        bool whole = block.rows >= FG_LANES;
        if (!whole)
            memset(stage.in, 0, (size_t)block.count * sizeof(fg_floats));
        fg_piece piece = fg_piece_open(given, block, whole, &stage);
        fg_piece_want(given, &block, &piece);
        FG_WITH_LANE_KIND(given, scan_groups, given->scan, &piece, block.count, block.rows);
        fg_piece_close(given, block, &piece, &stage);
    }
    fg_end_streams();
}
