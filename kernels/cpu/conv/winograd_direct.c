/* The middle stage for tiles that the guard keeps from the transforms: plain sums by the
 * micro-kernel. The filters are packed as they are needed, a chunk of one panel at a time, so the
 * plan holds no second copy of them. */
#include <math.h>

#include "kernels/cpu/conv/regions.h"
#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/simd.h"
#include "kernels/cpu/tiling.h"

enum { PANEL = FG_PANEL_WIDTH, CALL_ROWS = 16 * FG_TILE_ROWS };
enum { MOST_TAPS = FG_WINOGRAD_DIRECT_TAPS };

/* Places among the inputs count bytes, and places among the sums count floats. */
typedef struct direct_tile {
    int64_t top, left;    /* of its results */
    int64_t window, sums; /* of the first of them */
} direct_tile;

typedef struct filter_tap {
    int64_t row, column;
    int64_t offset; /* of its inputs, from those of a window's first tap */
} filter_tap;

typedef struct direct_work {
    const fg_cpu_winograd *winograd;
    const fg_winograd_part *part;
    direct_tile tiles[FG_WINOGRAD_BLOCK_TILES];
    int64_t tile_count, top, bottom; /* the rows of results that the tiles span */
    int64_t row_step, column_step, channel_step;
    bool by_channel; /* a panel's lines are [channel][tap], and not [tap][channel] */
    /* The chunk that is being multiplied. */
    fg_filter_box box;
    filter_tap taps[MOST_TAPS];
    fg_product_call call;
} direct_work;

static int64_t x_step(const direct_work *work, int axis)
{
    return work->winograd->epilogue.program.strides[FG_SLOT_X][axis] * FG_WORD_BYTES;
}

static void find_inputs(direct_work *work)
{
    const fg_cpu_winograd *winograd = work->winograd;
    const int64_t *stride = winograd->shape.conv.window.stride;
    if (winograd->guard.in_place) {
        work->call.a = winograd->epilogue.program.pointers[FG_SLOT_X];
        work->row_step = stride[FG_HEIGHT] * x_step(work, FG_AXIS_H);
        work->column_step = stride[FG_WIDTH] * x_step(work, FG_AXIS_W);
        work->channel_step = x_step(work, FG_AXIS_C);
    } else {
        work->call.a = (const char *)work->part->inputs.data;
        work->column_step = work->part->inputs.point_pitch * FG_WORD_BYTES;
        work->row_step = winograd->shape.side * work->column_step;
        work->channel_step = FG_WORD_BYTES;
    }
    work->by_channel = work->channel_step != FG_WORD_BYTES;
    work->call.step = work->by_channel ? x_step(work, FG_AXIS_W) : FG_WORD_BYTES;
}

/* Lists the direct tiles from the `first` of them up to the `end`. */
static void list_tiles(direct_work *work, int64_t first, int64_t end)
{
    const fg_cpu_winograd_shape *shape = &work->winograd->shape;
    const fg_winograd_part *part = work->part;
    const int64_t *pad = shape->conv.window.pad;
    int64_t origin = part->group * shape->conv.x_group_stride * FG_WORD_BYTES -
                     pad[FG_HEIGHT] * x_step(work, FG_AXIS_H) -
                     pad[FG_WIDTH] * x_step(work, FG_AXIS_W);
    int64_t tiles[] = {shape->conv.batch, shape->down, shape->across}, at[3];
    fg_unflatten(part->first_tile, tiles, 3, at);
    work->tile_count = work->bottom = 0;
    work->top = INT64_MAX;
    for (int64_t index = 0, seen = 0; seen < end; index++, fg_advance(at, tiles, 3)) {
        if (part->routes[index] != FG_TILE_DIRECT || seen++ < first)
            continue;
        direct_tile *tile = &work->tiles[work->tile_count++];
        *tile = (direct_tile){at[FG_HEIGHT] * shape->m, at[FG_WIDTH] * shape->m,
                              index * part->inputs.tile_pitch * FG_WORD_BYTES,
                              index * part->products.tile_pitch};
        if (work->winograd->guard.in_place)
            tile->window = origin + at[0] * x_step(work, FG_AXIS_N) + tile->top * work->row_step +
                           tile->left * work->column_step;
        work->top = fg_min(work->top, tile->top);
        work->bottom = fg_max(work->bottom, tile->top + shape->m);
    }
}

/* The inverse of fg_piece_origin: gives the tap's piece, and sets `inside` to its place there. */
static int64_t find_piece(const fg_cpu_winograd_shape *shape, int axis, int64_t tap,
                          int64_t *inside)
{
    int64_t stride = shape->conv.window.stride[axis];
    *inside = tap / stride % shape->taps;
    return tap / stride / shape->taps * stride + tap % stride;
}

static void place_taps(direct_work *work)
{
    const fg_cpu_winograd_shape *shape = &work->winograd->shape;
    int64_t width = shape->conv.window.kernel[FG_WIDTH], row, column;
    for (int64_t i = 0; i < work->box.taps; i++) {
        filter_tap *tap = &work->taps[i];
        *tap = (filter_tap){(work->box.tap + i) / width, (work->box.tap + i) % width};
        if (work->winograd->guard.in_place) {
            tap->offset =
                tap->row * x_step(work, FG_AXIS_H) + tap->column * x_step(work, FG_AXIS_W);
            continue;
        }
        int64_t piece = find_piece(shape, FG_HEIGHT, tap->row, &row) * shape->pieces[FG_WIDTH] +
                        find_piece(shape, FG_WIDTH, tap->column, &column);
        tap->offset = row * work->row_step + column * work->column_step +
                      piece * shape->piece_depth * FG_WORD_BYTES;
    }
}

/* Taps in the padding are left out, as in any direct sum: an infinite weight must not meet them. */
static int list_runs(const direct_work *work, const fg_window_region *region, fg_run *runs)
{
    const fg_filter_box *box = &work->box;
    int32_t length = work->by_channel ? 1 : (int32_t)box->channels, line = 0;
    int count = 0;
    for (int64_t channel = box->channel; channel < box->channel + box->channels; channel += length)
        for (const filter_tap *tap = work->taps; tap < work->taps + box->taps;
             tap++, line += length) {
            if (tap->row < region->first_tap[FG_HEIGHT] || tap->row >= region->end_tap[FG_HEIGHT] ||
                tap->column < region->first_tap[FG_WIDTH] ||
                tap->column >= region->end_tap[FG_WIDTH])
                continue;
            int64_t offset = tap->offset + channel * work->channel_step;
            fg_run *last = count ? &runs[count - 1] : NULL;
            if (last && line == last->first + last->length &&
                offset == last->offset + last->length * work->call.step)
                last->length += length;
            else
                runs[count++] = (fg_run){offset, line, length};
        }
    return count;
}

/* A NaN among a window's inputs settles all of its sums. Only the first few are looked at, which
 * costs little and serves wherever NaN marks an area that has no data. */
static bool starts_with_nan(const fg_product_call *call, int64_t window)
{
    enum { PROBED = 64 };
    if (!call->run_count || call->step != FG_WORD_BYTES)
        return false;
    const float *x = (const float *)(call->a + (window + call->runs->offset));
    fg_ints found = {0};
    for (int i = 0; i + FG_LANES <= fg_min(call->runs->length, PROBED); i += FG_LANES)
        found |= fg_is_nan(fg_load(x + i));
    return fg_any(found);
}

static void flush(fg_product_call *call)
{
    if (call->row_count)
        FG_NAME(fg_multiply)(call);
    call->row_count = 0;
}

static void multiply_region(const direct_work *work, const fg_window_region *region)
{
    int64_t m = work->winograd->shape.m, side = work->winograd->shape.side;
    int64_t top = region->origin[1 + FG_HEIGHT], bottom = top + region->size[1 + FG_HEIGHT];
    int64_t left = region->origin[1 + FG_WIDTH], right = left + region->size[1 + FG_WIDTH];
    if (bottom <= work->top || top >= work->bottom)
        return;
    int64_t windows[CALL_ROWS], sums[CALL_ROWS], point_pitch = work->part->products.point_pitch;
    fg_run runs[FG_WINOGRAD_DIRECT_LINES];
    fg_product_call call = work->call;
    call.rows = windows;
    call.sum_rows = sums;
    for (const direct_tile *tile = work->tiles; tile < work->tiles + work->tile_count; tile++) {
        int64_t first = fg_max(left - tile->left, 0), end = fg_min(right - tile->left, m);
        int64_t end_row = first < end ? fg_min(bottom - tile->top, m) : 0;
        for (int64_t row = fg_max(top - tile->top, 0); row < end_row; row++)
            for (int64_t column = first; column < end; column++) {
                if (!call.runs) {
                    call.run_count = list_runs(work, region, runs);
                    call.runs = runs;
                }
                int64_t window = tile->window + row * work->row_step + column * work->column_step;
                int64_t place = tile->sums + (row * side + column) * point_pitch;
                if (starts_with_nan(&call, window)) {
                    for (int i = 0; i < call.columns; i += FG_LANES)
                        fg_store(call.sums + place + i, fg_splat(NAN));
                    continue;
                }
                windows[call.row_count] = window;
                sums[call.row_count++] = place;
                if (call.row_count == CALL_ROWS)
                    flush(&call);
            }
    }
    flush(&call);
}

static void multiply_chunk(direct_work *work, const fg_filters *filters, float *panel)
{
    const fg_conv *conv = &work->winograd->shape.conv;
    fg_filter_box box = work->box;
    work->call.panel = panel;
    work->call.ahead = (uintptr_t)panel;
    work->call.columns = (int)fg_round_up(box.filters, FG_LANES);
    work->call.sums = work->part->products.data + box.filter - work->part->first_filter;
    work->call.add = box.tap > 0 || box.channel > 0;
    int64_t end = box.channel + box.channels;
    for (box.channels = work->by_channel ? 1 : box.channels; box.channel < end;
         box.channel += box.channels, panel += box.taps * work->call.columns)
        FG_NAME(fg_gather_filters)(filters, &box, panel);
    fg_window_region region = fg_window_region_first(conv);
    do
        multiply_region(work, &region);
    while (fg_window_region_next(conv, &region));
}

void FG_NAME(fg_winograd_multiply_directly)(const fg_cpu_winograd *winograd,
                                            const fg_winograd_part *part, fg_direct_share share,
                                            size_t worker)
{
    /* Each share packs the filters for itself, which takes this many results to repay. */
    enum { LEAST_SHARE = 128 };
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    const fg_cpu_program *program = &winograd->epilogue.program;
    int64_t count = 0;
    for (int64_t tile = 0; tile < part->tiles; tile++)
        count += part->routes[tile] == FG_TILE_DIRECT;
    int64_t shares = fg_min(share.count, fg_divide_up(count * shape->m * shape->m, LEAST_SHARE));
    if (shares == 0 || share.index >= shares)
        return;
    direct_work work = {winograd, part, .call = {.word = FG_WORD_F32}};
    find_inputs(&work);
    list_tiles(&work, fg_part_start(count, shares, share.index),
               fg_part_start(count, shares, share.index + 1));
    float *panel = winograd->guard.panels + (int64_t)worker * fg_direct_lines(shape) * PANEL;
    fg_filters filters = fg_winograd_filters(&shape->conv, program->pointers[FG_SLOT_W],
                                             program->strides[FG_SLOT_W], part->group);
    int64_t taps = filters.height * filters.width, channels = fg_direct_channels(shape);
    int64_t end = part->first_filter + part->filters;
    fg_filter_box *box = &work.box;
    for (box->tap = 0; box->tap < taps; box->tap += MOST_TAPS) {
        box->taps = fg_min(MOST_TAPS, taps - box->tap);
        place_taps(&work);
        for (box->channel = 0; box->channel < shape->conv.channels; box->channel += channels)
            for (box->filter = part->first_filter; box->filter < end; box->filter += PANEL) {
                box->channels = fg_min(channels, shape->conv.channels - box->channel);
                box->filters = fg_min(PANEL, end - box->filter);
                multiply_chunk(&work, &filters, panel);
            }
    }
}
