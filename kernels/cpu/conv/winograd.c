#include "kernels/cpu/conv/winograd.h"

#include "kernels/cpu/simd.h"

enum { PANEL = FG_PANEL_WIDTH(FG_LANES) };

/* In floats from the start of the weights. */
static int64_t panel_place(const fg_cpu_winograd_shape *shape, int64_t group, int point,
                           int64_t filter)
{
    return ((group * shape->tiling.points + point) * shape->padded_filters + filter) * shape->depth;
}

/* The point at infinity reaches only a tile's last row or column, which a tile that overhangs the
 * image does not have. So there are four kinds of point, each needed by its own list of tiles. */
enum { LAST_COLUMN = 1, LAST_ROW = 2, POINT_KINDS = 4 };

typedef struct tile_list {
    int64_t count, input_rows[FG_WINOGRAD_BLOCK_TILES], product_rows[FG_WINOGRAD_BLOCK_TILES];
} tile_list;

static int point_kind(int m, int row, int column)
{
    return (row == m + 1 ? LAST_ROW : 0) | (column == m + 1 ? LAST_COLUMN : 0);
}

static void list_tiles(const fg_cpu_winograd_shape *shape, const fg_winograd_part *part, int kind,
                       tile_list *list)
{
    const int64_t *output = shape->conv.window.output;
    int64_t tiles[] = {shape->tiling.down, shape->tiling.across}, at[2], count = 0;
    int64_t down = kind & LAST_ROW ? output[FG_HEIGHT] / shape->m : tiles[0];
    int64_t across = kind & LAST_COLUMN ? output[FG_WIDTH] / shape->m : tiles[1];
    fg_unflatten(part->first_tile, tiles, 2, at);
    for (int64_t tile = 0; tile < part->tiles; tile++, fg_advance(at, tiles, 2)) {
        list->input_rows[count] = tile * part->inputs.tile_pitch * FG_WORD_BYTES;
        list->product_rows[count] = tile * part->products.tile_pitch;
        count += at[0] < down && at[1] < across;
    }
    list->count = count;
}

static void multiply_point(const fg_cpu_winograd *winograd, const fg_winograd_part *part, int point,
                           const tile_list *list)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    fg_run run = {0};
    fg_product_call call = {
        .word = FG_WORD_F32,
        .a = (const char *)(part->inputs.data + point * part->inputs.point_pitch),
        .rows = list->input_rows,
        .row_count = list->count,
        .step = FG_WORD_BYTES,
        .runs = &run,
        .run_count = 1,
        .sum_rows = list->product_rows};
    int64_t chunk = fg_divide_up(shape->depth, fg_divide_up(shape->depth, FG_WINOGRAD_CHUNK_DEPTH));
    for (int64_t column = 0; column < part->filters; column += PANEL) {
        int64_t filter = part->first_filter + column;
        int64_t place = panel_place(shape, part->group, point, filter);
        call.columns = (int)fg_min(PANEL, shape->padded_filters - filter);
        call.sums = part->products.data + point * part->products.point_pitch + column;
        for (int64_t line = 0; line < shape->depth; line += chunk) {
            run.offset = line * FG_WORD_BYTES;
            run.length = (int32_t)fg_min(chunk, shape->depth - line);
            call.panel = winograd->weights + place;
            call.add = line > 0;
            place += run.length * call.columns;
            if (line + chunk >= shape->depth && column + PANEL >= part->filters)
                place = panel_place(shape, part->group, point + 1, part->first_filter);
            fg_fetch_ahead(&call, FG_LANES,
                           (uintptr_t)winograd->weights + (uintptr_t)place * FG_WORD_BYTES,
                           (int)chunk * PANEL * FG_WORD_BYTES, run.length);
            FG_NAME(fg_multiply)(&call);
        }
    }
}

static int64_t span_count(const fg_cpu_winograd *winograd)
{
    return fg_divide_up(winograd->shape.conv.filters, winograd->span_filters);
}

/* The part for an item, numbered as [group][span][block], in one set of matrices. */
static fg_winograd_part choose_part(const fg_cpu_winograd *winograd, int64_t item, int64_t set)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    int64_t items[] = {shape->conv.groups, span_count(winograd), winograd->blocks}, at[3];
    fg_unflatten(item, items, 3, at);
    int64_t share = winograd->tiles / winograd->blocks, longer = winograd->tiles % winograd->blocks;
    fg_winograd_part part = {.group = at[0],
                             .first_tile =
                                 winograd->first_tile + at[2] * share + fg_min(at[2], longer),
                             .tiles = share + (at[2] < longer),
                             .first_filter = at[1] * winograd->span_filters,
                             .inputs = winograd->inputs,
                             .products = winograd->products};
    part.filters = fg_min(winograd->span_filters, shape->conv.filters - part.first_filter);
    part.inputs.data += set * shape->tiling.points * part.inputs.point_pitch;
    part.products.data += set * shape->tiling.points * part.products.point_pitch;
    return part;
}

void FG_NAME(fg_winograd_fused)(const void *argument, size_t item, size_t worker)
{
    const fg_cpu_winograd *winograd = argument;
    fg_winograd_part part = choose_part(winograd, (int64_t)item, (int64_t)worker);
    FG_NAME(fg_winograd_transform_inputs)(winograd, &part);
    tile_list lists[POINT_KINDS];
    for (int kind = 0; kind < POINT_KINDS; kind++)
        list_tiles(&winograd->shape, &part, kind, &lists[kind]);
    int m = winograd->shape.m, point = 0;
    for (int row = 0; row < m + 2; row++)
        for (int column = 0; column < m + 2; column++)
            multiply_point(winograd, &part, point++, &lists[point_kind(m, row, column)]);
    FG_NAME(fg_winograd_transform_products)(winograd, &part);
}

/* In a pass, the matrices hold all of the launch's tiles and filters. */
static fg_winograd_part part_of_pass(const fg_cpu_winograd *winograd, int64_t item)
{
    int64_t group = item / (span_count(winograd) * winograd->blocks);
    fg_winograd_part part = choose_part(winograd, item, group);
    int64_t row = part.first_tile - winograd->first_tile;
    part.inputs.data += row * part.inputs.tile_pitch;
    part.products.data += row * part.products.tile_pitch + part.first_filter;
    return part;
}

void FG_NAME(fg_winograd_input_pass)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    fg_winograd_part part = part_of_pass(argument, (int64_t)item);
    FG_NAME(fg_winograd_transform_inputs)(argument, &part);
}

void FG_NAME(fg_winograd_product_pass)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_cpu_winograd *winograd = argument;
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    int64_t parts = span_count(winograd) * winograd->blocks;
    int64_t items[] = {shape->conv.groups, shape->tiling.points, parts}, at[3];
    fg_unflatten((int64_t)item, items, 3, at);
    fg_winograd_part part = part_of_pass(winograd, at[0] * parts + at[2]);
    int point = (int)at[1], side = shape->m + 2;
    tile_list list;
    list_tiles(shape, &part, point_kind(shape->m, point / side, point % side), &list);
    multiply_point(winograd, &part, point, &list);
}

void FG_NAME(fg_winograd_output_pass)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    fg_winograd_part part = part_of_pass(argument, (int64_t)item);
    FG_NAME(fg_winograd_transform_products)(argument, &part);
}
