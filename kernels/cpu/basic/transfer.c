#include "kernels/cpu/basic/transfer.h"

#include "base/integer.h"
#include "kernels/cpu/transpose.h"

/* Wherever a size is at least a vector, the last vector overlaps the one before it. */
FG_INLINE int64_t inside(int64_t at, int64_t size)
{
    return fg_max(0, fg_min(at, size - FG_LANES));
}

FG_INLINE void write_line(fg_dtype dtype, const float *from, void *to, int64_t count)
{
    for (int64_t i = 0; i < count - FG_LANES; i += FG_LANES)
        fg_store_as(dtype, fg_element_at(dtype, to, i), fg_load(from + i));
    int64_t last = count - FG_LANES;
    fg_store_as(dtype, fg_element_at(dtype, to, last), fg_load(from + last));
}

/* So many stores fill the processor's queue, and cannot wait there for their lines. */
FG_INLINE void write_evens(const float *from, float *to, int64_t count, int64_t row_stride)
{
    enum { ROWS_AHEAD = 2 };
    const int64_t last = count - FG_LANES;
    for (int64_t i = 0; i < last; i += FG_LANES) {
        fg_prefetch(to + 2 * i, ROWS_AHEAD * 4 * row_stride);
        fg_store_evens(to + 2 * i, fg_load(from + i));
    }
    fg_prefetch(to + 2 * last, ROWS_AHEAD * 4 * row_stride);
    fg_store_evens(to + 2 * last, fg_load(from + last));
}

/* Fewer lines than this are quicker to move an element at a time. */
enum { FEWEST_CROSSING = 4 };

/* A line shorter than a vector spills into the next, which is written later. */
FG_INLINE void read_crosswise(fg_dtype dtype, fg_view view, float *to, int64_t count, int64_t rows)
{
    for (int64_t next_row = 0; next_row < rows; next_row += FG_LANES) {
        for (int64_t next = 0; next < count; next += FG_LANES) {
            int64_t row = inside(next_row, rows), column = inside(next, count);
            fg_floats tile[FG_LANES];
            for (int i = 0; i < FG_LANES; i++) {
                int64_t offset = fg_min(column + i, count - 1) * view.stride + row;
                const void *from = fg_element_at(dtype, view.first, offset);
                tile[i] =
                    rows < FG_LANES ? fg_load_part(dtype, from, rows) : fg_load_as(dtype, from);
            }
            fg_transpose(tile);
            FG_EACH (i, FG_LANES)
                if (i < rows)
                    fg_store(to + (row + i) * count + column, tile[i]);
        }
    }
}

FG_INLINE void write_crosswise(fg_dtype dtype, fg_view view, const float *from, int64_t count,
                               int64_t rows)
{
    for (int64_t next = 0; next < count; next += FG_LANES) {
        for (int64_t next_row = 0; next_row < rows; next_row += FG_LANES) {
            int64_t row = inside(next_row, rows), column = inside(next, count);
            fg_floats tile[FG_LANES];
            FG_EACH (i, FG_LANES)
                tile[i] = fg_load(from + fg_min(row + i, rows - 1) * count + column);
            fg_transpose(tile);
            char *to = fg_element_at(dtype, view.first, column * view.stride + row);
            for (int i = 0; i < count && i < FG_LANES;
                 i++, to = fg_element_at(dtype, to, view.stride)) {
                if (rows < FG_LANES)
                    fg_store_part(dtype, to, tile[i], rows);
                else
                    fg_store_as(dtype, to, tile[i]);
            }
        }
    }
}

/* The same for 32 bits, at least four rows and a vector of columns, with no partial stores. */
static void write_quads(fg_view view, const float *from, int64_t count, int64_t rows)
{
    for (int64_t next = 0; next < count; next += FG_LANES)
        for (int64_t next_row = 0; next_row < rows; next_row += 4) {
            int64_t row = fg_min(next_row, rows - 4), column = inside(next, count);
            fg_floats tile[4];
            FG_EACH (i, 4)
                tile[i] = fg_load(from + (row + i) * count + column);
            fg_transpose_quads(tile);
            FG_EACH (i, 4)
                fg_store_quads((float *)view.first + (column + i) * view.stride + row, view.stride,
                               tile[i]);
        }
}

FG_INLINE void read_strided(fg_dtype dtype, const void *from, int64_t stride, float *to,
                            int64_t count)
{
    if (stride == 0) {
        fg_ints value = fg_splat_int(((fg_ints)fg_gather(dtype, from, 0, 1))[0]);
        for (int64_t i = 0; i < count; i += FG_LANES)
            fg_store(to + i, (fg_floats)value);
    } else if (fg_element_bytes(dtype) == 4 && stride == 2 && count >= FG_LANES) {
        /* The second load starts one early, so as not to pass the last element. */
        const fg_ints lanes = fg_lane_numbers();
        for (int64_t next = 0; next < count; next += FG_LANES) {
            const float *pairs = (const float *)from + 2 * inside(next, count);
            fg_store(to + inside(next, count),
                     fg_select(lanes < FG_LANES / 2, fg_permute(fg_load(pairs), 2 * lanes),
                               fg_permute(fg_load(pairs + FG_LANES - 1), 2 * lanes + 1)));
        }
    } else if (fg_element_bytes(dtype) == 4) {
        fg_copy_elements(dtype, to, 1, from, stride, count);
    } else {
        for (int64_t i = 0; i < count; i += FG_LANES) {
            const void *first = fg_element_at(dtype, from, i * stride);
            fg_store(to + i, fg_gather(dtype, first, stride, count - i));
        }
    }
}

FG_INLINE void read_lanes(fg_dtype dtype, fg_view view, float *to, int64_t count, int64_t rows)
{
    if (view.stride != 1 && view.row_stride == 1 && rows >= FEWEST_CROSSING) {
        read_crosswise(dtype, view, to, count, rows);
        return;
    }
    for (int64_t row = 0; row < rows; row++, to += count) {
        const void *from = fg_element_at(dtype, view.first, row * view.row_stride);
        if (view.stride != 1)
            read_strided(dtype, from, view.stride, to, count);
        else if (count >= FG_LANES)
            fg_read_line(dtype, from, to, count);
        else
            fg_store(to, fg_load_part(dtype, from, count));
    }
}

FG_INLINE void write_lanes(fg_dtype dtype, fg_view view, const float *from, int64_t count,
                           int64_t rows)
{
    if (view.stride != 1 && view.row_stride == 1 && rows >= FEWEST_CROSSING) {
        if (dtype == FG_F32 && count >= FG_LANES && !fg_isa_describe(FG_NAME(fg_isa))->masks)
            write_quads(view, from, count, rows);
        else
            write_crosswise(dtype, view, from, count, rows);
        return;
    }
    for (int64_t row = 0; row < rows; row++, from += count) {
        void *to = fg_element_at(dtype, view.first, row * view.row_stride);
        if (fg_element_bytes(dtype) == 4 && view.stride == 2 && count >= FG_LANES)
            write_evens(from, to, count, view.row_stride);
        else if (view.stride != 1)
            for (int64_t i = 0; i < count; i += FG_LANES)
                fg_scatter(dtype, fg_element_at(dtype, to, i * view.stride), view.stride,
                           fg_load(from + i), count - i);
        else if (count >= FG_LANES)
            write_line(dtype, from, to, count);
        else
            fg_store_part(dtype, to, fg_load(from), count);
    }
}

/* Makes one line of lines that follow one another, and turns a single column into a line. */
static fg_view straighten(const fg_view *given, int64_t *count, int64_t *rows)
{
    fg_view view = *given;
    if (*count == 1)
        view.stride = view.row_stride;
    if (view.row_stride == view.stride * *count) {
        *count *= *rows;
        *rows = 1;
    }
    /* Packed i64 moves as pairs of lanes. */
    if (view.dtype == FG_I64 && view.stride == 1) {
        view.dtype = FG_I32;
        view.row_stride *= 2;
        *count *= 2;
    }
    return view;
}

void FG_NAME(fg_view_read)(const fg_view *given, void *packed, int64_t count, int64_t rows)
{
    fg_view view = straighten(given, &count, &rows);
    if (view.dtype != FG_I64) {
        FG_WITH_LANE_TYPE(view.dtype, read_lanes, view, packed, count, rows);
        return;
    }
    for (int64_t row = 0; row < rows; row++)
        fg_copy_elements(FG_I64, (int64_t *)packed + row * count, 1,
                         (int64_t *)view.first + row * view.row_stride, view.stride, count);
}

void FG_NAME(fg_view_write)(const fg_view *given, const void *packed, int64_t count, int64_t rows)
{
    fg_view view = straighten(given, &count, &rows);
    if (view.dtype != FG_I64) {
        FG_WITH_LANE_TYPE(view.dtype, write_lanes, view, packed, count, rows);
        return;
    }
    for (int64_t row = 0; row < rows; row++)
        fg_copy_elements(FG_I64, (int64_t *)view.first + row * view.row_stride, view.stride,
                         (const int64_t *)packed + row * count, 1, count);
}

void FG_NAME(fg_view_write_lines)(const fg_view *view, const float *from, int64_t pitch,
                                  int64_t count, int64_t rows)
{
    const fg_view to = *view;
    for (int64_t row = 0; row < rows; row++, from += pitch) {
        float *line = (float *)to.first + row * to.row_stride;
        if (to.stride == 1)
            write_line(FG_F32, from, line, count);
        else
            write_evens(from, line, count, to.row_stride);
    }
}
