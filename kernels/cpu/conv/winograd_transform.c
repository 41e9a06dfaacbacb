/* The input and output transforms, with a vector of channels in place of each number. They are
 * compiled for each m, with the matrices as constants. */
#include <math.h>

#include "kernels/cpu/conv/unroll.h"
#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/conv/words.h"
#include "kernels/cpu/simd.h"

enum { SIDE = FG_WINOGRAD_MOST_POINTS, PIECE_CHANNELS = 128 };

/* A sum of vectors times constants, in which factors of 0 and 1 cost nothing. */
typedef struct combination {
    fg_floats value;
    bool started;
} combination;

FG_INLINE void add_term(combination *sum, double factor, fg_floats term)
{
    if (factor == 0)
        return;
    if (!sum->started)
        sum->value = factor == 1 ? term : (float)factor * term;
    else if (factor == 1 || factor == -1)
        sum->value = factor == 1 ? sum->value + term : sum->value - term;
    else
        sum->value = fg_fma(fg_splat((float)factor), term, sum->value);
    sum->started = true;
}

FG_INLINE int paired_points(int m) { return (m + 1) / 2 * 2; }

/* Terms are taken from the highest degree down, because rows are monic. */
FG_INLINE void apply_input(int m, const fg_floats *from, fg_floats *to)
{
    FG_EACH (point, m + 2) {
        bool paired = point < paired_points(m);
        if (paired && point % 2)
            continue;
        combination sums[2] = {0};
        FG_EACH (below, m + 2) {
            int column = m + 1 - below;
            add_term(&sums[paired && (m + column) % 2], fg_winograd_input(m, point, column),
                     from[column]);
        }
        to[point] = paired ? sums[0].value + sums[1].value : sums[0].value;
        if (paired)
            to[point + 1] = sums[0].value - sums[1].value;
    }
}

FG_INLINE void apply_output(int m, const fg_floats *from, fg_floats *to)
{
    FG_EACH (row, m) {
        combination sum = {0};
        FG_EACH (below, m + 2) {
            int point = m + 1 - below;
            double factor = fg_winograd_output(m, row, point);
            if (point >= paired_points(m))
                add_term(&sum, factor, from[point]);
            else if (point % 2 == 0)
                add_term(&sum, factor,
                         row % 2 ? from[point] - from[point + 1] : from[point] + from[point + 1]);
        }
        to[row] = sum.value;
    }
}

/* The channels of each pixel of a tile, by column and then row. */
typedef const float *tile_pixels[SIDE][SIDE];

FG_INLINE void transform_input(int m, tile_pixels pixels, int64_t channels, float *to,
                               int64_t pitch)
{
    for (int64_t channel = 0; channel < channels; channel += FG_LANES) {
        fg_floats half_done[SIDE][SIDE], line[SIDE], done[SIDE];
#pragma GCC unroll 1
        for (int column = 0; column < m + 2; column++) {
            FG_EACH (row, m + 2)
                line[row] = fg_load(pixels[column][row] + channel);
            apply_input(m, line, done);
            FG_EACH (row, m + 2)
                half_done[row][column] = done[row];
        }
        float *point = to + channel;
#pragma GCC unroll 1
        for (int row = 0; row < m + 2; row++) {
            apply_input(m, half_done[row], done);
            FG_EACH (column, m + 2) {
                fg_store(point, done[column]);
                point += pitch;
            }
        }
    }
}

/* Where a tile's results go, through the simple epilogue. Strides are by row and by column. */
typedef struct tile_results {
    int rows, columns;
    const float *scale, *shift, *residual;
    float *result;
    int64_t residual_strides[2], result_strides[2];
    float low, high;
} tile_results;

/* A tile has more streams than the processor follows by itself, so each is fetched a line ahead. */
FG_INLINE void fetch_next_lines(int64_t filter, const float *first, int64_t pitch, int count)
{
    if (filter % FG_LINE_FLOATS == 0)
        FG_EACH (i, count)
            __builtin_prefetch(first + i * pitch + FG_LINE_FLOATS);
}

FG_INLINE void transform_output(int m, const float *from, int64_t pitch, int64_t filters,
                                const tile_results *results)
{
    tile_results to = *results;
    for (int64_t filter = 0; filter < filters; filter += FG_LANES) {
        fg_floats half_done[SIDE][SIDE], line[SIDE], done[SIDE];
        const float *point = from + filter;
#pragma GCC unroll 1
        for (int row = 0; row < m + 2; row++) {
            fetch_next_lines(filter, point, pitch, m + 2);
            FG_EACH (column, m + 2) {
                line[column] = fg_load(point);
                point += pitch;
            }
            apply_output(m, line, done);
            FG_EACH (column, m)
                half_done[column][row] = done[column];
        }
        fg_floats scale = fg_load(to.scale + filter), shift = fg_load(to.shift + filter);
        for (int column = 0; column < to.columns; column++) {
            apply_output(m, half_done[column], done);
            int64_t residual = filter + column * to.residual_strides[1];
            int64_t result = filter + column * to.result_strides[1];
            fetch_next_lines(filter, to.result + result, to.result_strides[0], m);
            FG_EACH (row, m) {
                if (row >= to.rows)
                    break;
                fg_floats value = fg_fma(done[row], scale, shift);
                if (to.residual)
                    value += fg_load(to.residual + residual + row * to.residual_strides[0]);
                fg_store(to.result + result + row * to.result_strides[0],
                         fg_clamp(value, fg_splat(to.low), fg_splat(to.high)));
            }
        }
    }
}

#define FOR_THIS_M(m, function, ...)       \
    ((m) == 2   ? function(2, __VA_ARGS__) \
     : (m) == 3 ? function(3, __VA_ARGS__) \
     : (m) == 4 ? function(4, __VA_ARGS__) \
     : (m) == 5 ? function(5, __VA_ARGS__) \
                : function(6, __VA_ARGS__))

__attribute__((noinline)) static void input_tile(int m, tile_pixels pixels, int64_t channels,
                                                 float *to, int64_t pitch)
{
    FOR_THIS_M(m, transform_input, pixels, channels, to, pitch);
}

__attribute__((noinline)) static void output_tile(int m, const float *from, int64_t pitch,
                                                  int64_t filters, const tile_results *results)
{
    FOR_THIS_M(m, transform_output, from, pitch, filters, results);
}

/* A tile of X: the offset of its corner, which may be outside, and the part that is inside. */
typedef struct input_patch {
    int64_t offset;
    int first[2], end[2];
} input_patch;

static input_patch place_patch(const fg_cpu_winograd *winograd, int64_t group, const int64_t *tile,
                               int64_t piece_down, int64_t piece_across)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    const fg_window *window = &shape->conv.window;
    const int64_t *strides = winograd->epilogue.program.strides[FG_SLOT_X];
    input_patch patch = {group * shape->conv.x_group_stride + tile[0] * strides[FG_AXIS_N]};
    for (int axis = FG_HEIGHT; axis <= FG_WIDTH; axis++) {
        int64_t piece = axis == FG_HEIGHT ? piece_down : piece_across;
        int64_t corner = tile[axis] * shape->m + piece * FG_WINOGRAD_TAPS - window->pad[axis];
        int64_t end = fg_max(0, fg_min(shape->m + 2, window->input[axis] - corner));
        patch.offset += corner * strides[FG_AXIS_D + axis];
        patch.first[axis - FG_HEIGHT] = (int)fg_min(end, fg_max(0, -corner));
        patch.end[axis - FG_HEIGHT] = (int)end;
    }
    return patch;
}

static void point_at_patch(const input_patch *patch, int side, const float *base, int64_t offset,
                           int64_t row_stride, int64_t column_stride, tile_pixels pixels)
{
    static _Alignas(64) const float zeros[PIECE_CHANNELS];
    if (patch->end[0] - patch->first[0] < side || patch->end[1] - patch->first[1] < side)
        for (int column = 0; column < side; column++)
            for (int row = 0; row < SIDE; row++)
                pixels[column][row] = zeros;
    for (int column = patch->first[1]; column < patch->end[1]; column++)
        for (int row = patch->first[0]; row < patch->end[0]; row++)
            pixels[column][row] = base + (offset + row * row_stride + column * column_stride);
}

/* Channels that are not whole vectors of adjacent f32 are first copied to be so. */
static void transform_gathered(const fg_cpu_winograd *winograd, const input_patch *patch,
                               int64_t channel, float *to, int64_t pitch)
{
    enum { CHANNELS = 32 };
    _Alignas(64) float staged[SIDE][SIDE][CHANNELS];
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    const int64_t *strides = winograd->epilogue.program.strides[FG_SLOT_X];
    const char *x = winograd->epilogue.program.pointers[FG_SLOT_X];
    int64_t size = (int64_t)fg_dtype_size(winograd->dtype);
    tile_pixels pixels;
    point_at_patch(patch, shape->m + 2, staged[0][0], 0, SIDE * CHANNELS, CHANNELS, pixels);
    for (; channel < shape->conv.channels; channel += CHANNELS) {
        fg_word_copy copy = {.dtype = winograd->dtype,
                             .lines = patch->end[1] - patch->first[1],
                             .count = fg_min(CHANNELS, shape->conv.channels - channel),
                             .line_stride = strides[FG_AXIS_W],
                             .stride = strides[FG_AXIS_C],
                             .pitch = CHANNELS,
                             .spacing = 1};
        int64_t last_vector = copy.count / FG_LANES * FG_LANES;
        for (int row = patch->first[0]; row < patch->end[0] && copy.lines; row++) {
            for (int column = 0; last_vector < copy.count && column < SIDE; column++)
                fg_store(staged[row][column] + last_vector, (fg_floats){0});
            int64_t offset = patch->offset + channel * strides[FG_AXIS_C] +
                             row * strides[FG_AXIS_H] + patch->first[1] * strides[FG_AXIS_W];
            FG_NAME(fg_copy_words)(&copy, x + offset * size, staged[row][patch->first[1]]);
        }
        input_tile(shape->m, pixels, copy.count, to + channel, pitch);
    }
}

static void transform_patch(const fg_cpu_winograd *winograd, const input_patch *patch, float *to,
                            int64_t pitch)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    const fg_cpu_program *program = &winograd->epilogue.program;
    const int64_t *strides = program->strides[FG_SLOT_X];
    bool adjacent = winograd->dtype == FG_F32 && strides[FG_AXIS_C] == 1;
    int64_t in_place = adjacent ? shape->conv.channels / FG_LANES * FG_LANES : 0;
    for (int64_t channel = 0; channel < in_place; channel += PIECE_CHANNELS) {
        tile_pixels pixels;
        point_at_patch(patch, shape->m + 2, program->pointers[FG_SLOT_X], patch->offset + channel,
                       strides[FG_AXIS_H], strides[FG_AXIS_W], pixels);
        input_tile(shape->m, pixels, fg_min(PIECE_CHANNELS, in_place - channel), to + channel,
                   pitch);
    }
    if (in_place < shape->conv.channels)
        transform_gathered(winograd, patch, in_place, to, pitch);
}

void FG_NAME(fg_winograd_transform_inputs)(const fg_cpu_winograd *winograd,
                                           const fg_winograd_part *part)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    int64_t tiles[] = {shape->conv.batch, shape->tiling.down, shape->tiling.across}, tile[3];
    fg_unflatten(part->first_tile, tiles, 3, tile);
    for (int64_t row = 0; row < part->tiles; row++, fg_advance(tile, tiles, 3)) {
        float *to = part->inputs.data + row * part->inputs.tile_pitch;
        for (int64_t down = 0; down < shape->tiling.pieces_down; down++)
            for (int64_t across = 0; across < shape->tiling.pieces_across; across++) {
                input_patch patch = place_patch(winograd, part->group, tile, down, across);
                transform_patch(winograd, &patch, to, part->inputs.point_pitch);
                to += shape->padded_channels;
            }
    }
}

static float *place_in_slot(const fg_cpu_program *program, int slot, const int64_t *at,
                            int64_t strides[2])
{
    if (slot < 0)
        return NULL;
    strides[0] = program->strides[slot][FG_AXIS_H];
    strides[1] = program->strides[slot][FG_AXIS_W];
    return (float *)program->pointers[slot] + fg_offset(program->strides[slot], at, FG_CONV_RANK);
}

/* `block` gives the tile's corner and its number of filters, at most PIECE_CHANNELS. */
static void finish_tile(const fg_cpu_winograd *winograd, fg_cpu_block *block, const float *from,
                        int64_t pitch)
{
    const fg_cpu_epilogue *epilogue = &winograd->epilogue;
    const fg_cpu_program *program = &epilogue->program;
    const int64_t *output = winograd->shape.conv.window.output;
    int m = winograd->shape.m;
    _Alignas(64) float scale[PIECE_CHANNELS], shift[PIECE_CHANNELS];
    tile_results results = {.rows = (int)fg_min(m, output[FG_HEIGHT] - block->at[FG_AXIS_H]),
                            .columns = (int)fg_min(m, output[FG_WIDTH] - block->at[FG_AXIS_W]),
                            .scale = scale,
                            .shift = shift,
                            .low = -INFINITY,
                            .high = INFINITY};
    if (epilogue->in_registers && block->count % FG_LANES == 0) {
        const fg_simple_epilogue *simple = &epilogue->simple;
        fg_epilogue_affine(epilogue, block->at[FG_AXIS_C], block->count, scale, shift);
        results.result = place_in_slot(program, simple->result, block->at, results.result_strides);
        results.residual =
            place_in_slot(program, simple->residual, block->at, results.residual_strides);
        results.low = simple->low;
        results.high = simple->high;
        output_tile(m, from, pitch, block->count, &results);
        return;
    }
    _Alignas(64) float sums[FG_WINOGRAD_MOST * FG_WINOGRAD_MOST * PIECE_CHANNELS];
    block->pitch = fg_round_up(block->count, FG_LANES);
    block->rows = results.columns;
    for (int64_t i = 0; i < block->pitch; i++) {
        scale[i] = 1;
        shift[i] = 0;
    }
    results.result = sums;
    results.result_strides[0] = m * block->pitch;
    results.result_strides[1] = block->pitch;
    output_tile(m, from, pitch, block->count, &results);
    for (int row = 0; row < results.rows; row++, block->at[FG_AXIS_H]++) {
        block->anchors = sums + row * results.result_strides[0];
        program->run(program, block);
    }
}

void FG_NAME(fg_winograd_transform_products)(const fg_cpu_winograd *winograd,
                                             const fg_winograd_part *part)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    int64_t tiles[] = {shape->conv.batch, shape->tiling.down, shape->tiling.across}, tile[3];
    fg_unflatten(part->first_tile, tiles, 3, tile);
    int64_t channel = part->group * shape->conv.filters + part->first_filter;
    for (int64_t row = 0; row < part->tiles; row++, fg_advance(tile, tiles, 3)) {
        const float *from = part->products.data + row * part->products.tile_pitch;
        for (int64_t filter = 0; filter < part->filters; filter += PIECE_CHANNELS) {
            fg_cpu_block block = {.at = {tile[0], channel + filter, 0, tile[FG_HEIGHT] * shape->m,
                                         tile[FG_WIDTH] * shape->m},
                                  .axis = FG_AXIS_C,
                                  .row_axis = FG_AXIS_W,
                                  .count = fg_min(PIECE_CHANNELS, part->filters - filter)};
            finish_tile(winograd, &block, from + filter, part->products.point_pitch);
        }
    }
}
