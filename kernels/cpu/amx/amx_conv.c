#include "kernels/cpu/amx/amx.h"
#include "kernels/cpu/simd.h"
#include "kernels/cpu/tiling.h"

typedef struct work_item {
    const fg_amx *amx;
    fg_amx_block block;
    const char *x;
    float *sums;
    int64_t line_windows, end; /* the windows in a line, spare ones included, and in the block */
    uintptr_t ahead;           /* the weights that are yet to be fetched */
    int ahead_lines;
} work_item;

/* Results that follow one another in a line, and in the rows of the sums. */
typedef struct segment {
    int64_t line, column;
    int row, count;
} segment;

/* The windows of one call. */
typedef struct row_tiles {
    int64_t first[2]; /* the second is -1 if the block has ended */
    int segment_count;
    segment segments[FG_AMX_ROWS];
} row_tiles;

static void add_segment(row_tiles *rows, segment next)
{
    segment *last = &rows->segments[fg_max(rows->segment_count - 1, 0)];
    if (rows->segment_count && last->line == next.line && last->row + last->count == next.row)
        last->count += next.count;
    else
        rows->segments[rows->segment_count++] = next;
}

/* Takes two tiles from window `*next` on. A tile never starts on a spare window and, in place,
 * never passes X's end: the last one moves back. */
static bool take_tiles(const work_item *item, int64_t *next, row_tiles *rows)
{
    const fg_amx_block *block = &item->block;
    rows->segment_count = 0;
    rows->first[1] = -1;
    for (int tile = 0; tile < 2 && *next < item->end; tile++) {
        int64_t first = item->amx->in_place ? fg_min(*next, item->end - FG_TILE_SIDE) : *next;
        int64_t line = block->lines > 1 ? *next / item->line_windows : 0;
        int64_t column = *next - line * item->line_windows;
        rows->first[tile] = first;
        while (*next < fg_min(first + FG_TILE_SIDE, item->end)) {
            int count = (int)fg_min(first + FG_TILE_SIDE - *next, block->columns - column);
            add_segment(rows,
                        (segment){line, column, tile * FG_TILE_SIDE + (int)(*next - first), count});
            column += count;
            *next += count;
            if (column == block->columns) {
                *next = ++line * item->line_windows;
                column = 0;
            }
        }
    }
    return rows->segment_count;
}

static void place_segment(const work_item *item, const segment *part, int64_t filter, int64_t *at)
{
    at[FG_AXIS_N] = item->block.image;
    at[FG_AXIS_C] = item->block.group * item->amx->conv.filters + filter;
    at[FG_AXIS_D] = 0;
    at[FG_AXIS_H] = item->block.top + part->line;
    at[FG_AXIS_W] = item->block.left + part->column;
}

/* The epilogue's lines set out while the tiles multiply. */
static void fetch_results(const work_item *item, const row_tiles *rows, int64_t filter,
                          int64_t count)
{
    const fg_cpu_program *after = &item->amx->after;
    for (unsigned slots = item->amx->streamed; slots; slots &= slots - 1) {
        int slot = __builtin_ctz(slots);
        int64_t size = item->amx->element_bytes[slot], at[FG_CONV_RANK];
        int64_t pitch = after->strides[slot][FG_AXIS_W] * size;
        for (const segment *part = rows->segments; part < rows->segments + rows->segment_count;
             part++) {
            place_segment(item, part, filter, at);
            int64_t first = fg_offset(after->strides[slot], at, FG_CONV_RANK) * size;
            for (int row = 0; row < part->count; row++, first += pitch)
                for (int64_t byte = 0; byte < count * size; byte += FG_TILE_ROW_BYTES)
                    fg_prefetch(after->pointers[slot], first + byte);
        }
    }
}

static const char *panel_of(const work_item *item, int64_t filter)
{
    const fg_amx *amx = item->amx;
    int64_t panel =
        item->block.group * fg_divide_up(amx->conv.filters, FG_AMX_PANEL) + filter / FG_AMX_PANEL;
    return amx->weights + panel * fg_amx_panel_bytes(&amx->sum);
}

static void multiply_panel(work_item *item, const row_tiles *rows, int64_t filter, int64_t column)
{
    const fg_amx *amx = item->amx;
    const fg_amx_sum *sum = &amx->sum;
    const char *panel = panel_of(item, filter + column);
    bool wide = amx->conv.filters - filter - column > FG_TILE_SIDE;
    const fg_tile_call call = {
        .dtype = amx->dtype,
        .step_bytes = (int)sum->step_bytes,
        .a = {item->x + rows->first[0] * amx->window_pitch,
              rows->first[1] < 0 ? NULL : item->x + rows->first[1] * amx->window_pitch},
        .a_pitch = amx->window_pitch,
        .runs = amx->runs,
        .run_count = sum->run_count,
        .run_steps = sum->run_steps,
        .b = {panel, wide ? panel + FG_TILE_SIDE * sum->step_bytes : NULL},
        .b_pitch = FG_TILE_ROW_BYTES,
        .b_step = fg_amx_step_bytes(sum),
        .streams_b = !amx->filters_outer || sum->run_count > 1,
        .initial = amx->conv.zero
                       ? (const int32_t *)(panel + fg_amx_panel_bytes(sum)) - FG_AMX_PANEL
                       : NULL,
        .sums = item->sums + column,
        .sum_pitch = FG_AMX_FILTERS,
        .ahead = item->ahead,
        .ahead_lines = item->ahead_lines};
    FG_NAME(fg_multiply_tiles)(&call);
    item->ahead +=
        (uintptr_t)(sum->run_count * sum->run_steps * item->ahead_lines * FG_TILE_ROW_BYTES);
}

static void convolve(work_item *item, const row_tiles *rows, int64_t filter, int64_t end)
{
    const fg_cpu_program *after = &item->amx->after;
    fg_cpu_block block = {.axis = FG_AXIS_C,
                          .row_axis = FG_AXIS_W,
                          .count = fg_min(end - filter, FG_AMX_FILTERS),
                          .pitch = FG_AMX_FILTERS};
    fetch_results(item, rows, filter, block.count);
    for (int64_t column = 0; column < block.count; column += FG_AMX_PANEL)
        multiply_panel(item, rows, filter, column);
    for (const segment *part = rows->segments; part < rows->segments + rows->segment_count;
         part++) {
        place_segment(item, part, filter, block.at);
        block.rows = part->count;
        block.anchors = item->sums + part->row * FG_AMX_FILTERS;
        after->run(after, &block);
    }
}

static void convolve_span(work_item *item, int64_t first, int64_t end)
{
    row_tiles rows;
    if (!item->amx->filters_outer) {
        for (int64_t next = 0; take_tiles(item, &next, &rows);)
            for (int64_t filter = first; filter < end; filter += FG_AMX_FILTERS)
                convolve(item, &rows, filter, end);
        return;
    }
    /* The next filters' weights arrive evenly while the rows pass under these. */
    int64_t calls = fg_divide_up(item->block.lines * item->block.columns, FG_AMX_ROWS);
    item->ahead_lines =
        (int)fg_divide_up(fg_amx_step_bytes(&item->amx->sum) / FG_TILE_ROW_BYTES, calls);
    for (int64_t filter = first; filter < end; filter += FG_AMX_FILTERS) {
        item->ahead = (uintptr_t)panel_of(item, filter) +
                      (uintptr_t)(fg_divide_up(fg_min(end - filter, FG_AMX_FILTERS), FG_AMX_PANEL) *
                                  fg_amx_panel_bytes(&item->amx->sum));
        for (int64_t next = 0; take_tiles(item, &next, &rows);)
            convolve(item, &rows, filter, end);
    }
}

void FG_NAME(fg_amx_convolve)(const void *argument, size_t index, size_t worker)
{
    enum { HEIGHT = 1, WIDTH };
    const fg_amx *amx = argument;
    const int64_t *output = amx->conv.window.output;
    int64_t at[FG_AMX_RANK];
    fg_unflatten((int64_t)index, amx->items, FG_AMX_RANK, at);
    char *room = amx->rooms + (int64_t)worker * amx->room_bytes;
    work_item item = {amx,
                      {at[FG_AMX_GROUP], at[FG_AMX_IMAGE], at[FG_AMX_LINE] * amx->lines,
                       at[FG_AMX_COLUMN] * amx->columns},
                      room + FG_AMX_SUM_BYTES,
                      (float *)room};
    fg_amx_block *block = &item.block;
    block->lines = fg_min(amx->lines, output[HEIGHT] - block->top);
    block->columns = fg_min(amx->columns, output[WIDTH] - block->left);
    item.line_windows = amx->in_place ? block->columns : amx->line_pitch / amx->window_pitch;
    item.end = (block->lines - 1) * item.line_windows + block->columns;
    const int64_t *strides = amx->after.strides[FG_SLOT_X];
    if (amx->in_place)
        item.x =
            fg_element_at(amx->dtype, amx->after.pointers[FG_SLOT_X],
                          block->group * amx->conv.x_group_stride +
                              block->image * strides[FG_AXIS_N] + block->left * strides[FG_AXIS_W]);
    else
        FG_NAME(fg_amx_copy_block)(amx, block, room + FG_AMX_SUM_BYTES);
    int64_t units = fg_divide_up(amx->conv.filters, amx->unit), spans = amx->items[FG_AMX_SPAN];
    FG_NAME(fg_configure_tiles)((int)amx->sum.step_bytes);
    convolve_span(
        &item, fg_part_start(units, spans, at[FG_AMX_SPAN]) * amx->unit,
        fg_min(fg_part_start(units, spans, at[FG_AMX_SPAN] + 1) * amx->unit, amx->conv.filters));
    FG_NAME(fg_configure_tiles)(0);
}
