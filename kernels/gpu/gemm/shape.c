#include "kernels/gpu/gemm/gemm.h"

#include <stdlib.h>

#include "base/integer.h"

enum { WIDTH = FG_SPATIAL - 1 };

fg_dtype fg_gemm_dtype(const fg_problem *problem)
{
    /* Rounding f32 weights to x's type would lose precision. */
    return problem->slots[FG_SLOT_W].dtype == FG_F32 ? FG_F32 : problem->slots[FG_SLOT_X].dtype;
}

bool fg_gemm_has_products(const fg_conv *conv, fg_reason *why)
{
    return conv->groups == 1 || conv->channels * conv->filters > 1 ||
           fg_refuse(why, "needs more than one channel or filter in a group");
}

bool fg_gemm_is_half_empty(const fg_gemm *gemm)
{
    return gemm->tile.columns >= 2 * fg_max(gemm->conv.filters, 32);
}

bool fg_gemm_may_im2col(const fg_problem *problem)
{
    const fg_window *window = &problem->conv.window;
    return problem->conv.channels * (int64_t)fg_dtype_size(fg_gemm_dtype(problem)) <= 16 &&
           window->kernel[WIDTH] > 1 && window->dilation[WIDTH] == 1;
}

bool fg_gemm_may_flatten(const fg_problem *problem)
{
    const fg_window *window = &problem->conv.window;
    const int64_t *strides = problem->slots[FG_SLOT_X].strides;
    int64_t pixels = 1;
    for (int axis = WIDTH; axis >= 0; axis--) {
        int64_t size = window->input[axis], pad = window->pad[axis];
        if (window->output[axis] > 1 || window->dilation[axis] > 1 || pad < 0 ||
            window->kernel[axis] < pad + size || (size > 1 && strides[FG_AXIS_D + axis] != pixels))
            return false;
        pixels *= size;
    }
    /* No block of the main loop, of at most 128 bytes, may pass the last weight. */
    int64_t bytes =
        problem->conv.channels * pixels * (int64_t)fg_dtype_size(fg_gemm_dtype(problem));
    return pixels > 1 && strides[FG_AXIS_C] == pixels && bytes % 128 == 0;
}

bool fg_gemm_may_transpose(const fg_problem *problem)
{
    const fg_operand *x = &problem->slots[FG_SLOT_X], *w = &problem->slots[FG_SLOT_W];
    int64_t spacing = fg_gemm_transposed_pitch(problem), count = 1;
    bool even = spacing > 0 && spacing < INT32_MAX && spacing % 8 == 0;
    for (int axis = WIDTH; even && axis >= -1; axis--) {
        int64_t size = axis < 0 ? problem->conv.channels : problem->conv.window.kernel[axis];
        even = size == 1 || w->strides[FG_AXIS_D + axis] == spacing * count;
        count *= size;
    }
    return even && problem->conv.groups == 1 && x->dtype == w->dtype &&
           fg_dtype_size(x->dtype) == 2 && x->strides[FG_AXIS_N] == 1 &&
           w->strides[FG_AXIS_N] == 1 && w->alignment == 16;
}

int64_t fg_gemm_transposed_pitch(const fg_problem *problem)
{
    const int64_t *strides = problem->slots[FG_SLOT_W].strides;
    int axis = FG_AXIS_W;
    while (axis > FG_AXIS_C && !strides[axis])
        axis--;
    return strides[axis];
}

bool fg_gemm_may_share_taps(const fg_problem *problem)
{
    const fg_window *window = &problem->conv.window;
    return window->kernel[WIDTH] > 1 && window->kernel[WIDTH] <= 8 && window->stride[WIDTH] == 1 &&
           window->dilation[WIDTH] == 1 && fg_gemm_dtype(problem) != FG_F32;
}

int64_t fg_gemm_copy_elements(const fg_gemm *gemm)
{
    const fg_conv *conv = &gemm->task->problem->conv;
    return conv->groups * conv->batch * fg_product(conv->window.input, WIDTH) * gemm->copy_width *
           gemm->pixel_channels;
}

int64_t fg_gemm_weight_rows(const fg_gemm *gemm)
{
    return gemm->kernel->masks_filters ? gemm->conv.filters
                                       : gemm->column_tiles * gemm->tile.columns;
}

int64_t fg_gemm_weight_plane(const fg_gemm *gemm)
{
    return gemm->conv.groups * fg_gemm_weight_rows(gemm) * gemm->depth;
}

int fg_gemm_aligned_channels(const fg_gemm *gemm)
{
    if (gemm->x.strides[FG_AXIS_C] != 1)
        return 1;
    int64_t bits = gemm->x.alignment / gemm->element_bytes;
    if (gemm->conv.groups > 1)
        bits |= gemm->conv.x_group_stride;
    for (int axis = 0; axis < FG_CONV_RANK; axis++)
        if (axis != FG_AXIS_C)
            bits |= gemm->x.strides[axis];
    return (int)fg_max(1, bits & -bits);
}

bool fg_gemm_has_whole_chunks(const fg_gemm *gemm)
{
    return fg_gemm_aligned_channels(gemm) * gemm->element_bytes == 16 &&
           gemm->conv.channels * gemm->element_bytes % 16 == 0;
}

/* Describes x as [group][image][depth][height][copy_width][pixel_channels]. */
static void describe_copy(fg_gemm *gemm)
{
    int64_t *strides = gemm->x.strides;
    gemm->x.alignment = 16;
    strides[FG_AXIS_C] = 1;
    strides[FG_AXIS_W] = gemm->pixel_channels;
    strides[FG_AXIS_H] = strides[FG_AXIS_W] * gemm->copy_width;
    strides[FG_AXIS_D] = strides[FG_AXIS_H] * gemm->conv.window.input[1];
    strides[FG_AXIS_N] = strides[FG_AXIS_D] * gemm->conv.window.input[0];
    gemm->conv.x_group_stride = strides[FG_AXIS_N] * gemm->conv.batch;
    gemm->conv.channels = gemm->pixel_channels;
}

static void im2col_width(fg_gemm *gemm)
{
    fg_window *window = &gemm->conv.window;
    int64_t chunk = 16 / gemm->element_bytes, stride = window->stride[WIDTH];
    /* Windows must start on 16-byte boundaries. */
    gemm->pixel_channels = 1;
    while (gemm->pixel_channels < gemm->conv.channels || gemm->pixel_channels * stride % chunk)
        gemm->pixel_channels *= 2;
    gemm->copy_width =
        fg_round_up((window->output[WIDTH] - 1) * stride + window->kernel[WIDTH], stride);
    describe_copy(gemm);
    gemm->conv.channels *= window->kernel[WIDTH];
    gemm->x.strides[FG_AXIS_W] *= stride;
    window->input[WIDTH] = window->output[WIDTH];
    window->kernel[WIDTH] = window->stride[WIDTH] = 1;
    window->pad[WIDTH] = 0;
}

/* Leaves out the taps at either end that meet nothing but padding. */
static void trim(fg_gemm *gemm)
{
    fg_window *window = &gemm->conv.window;
    const int64_t *strides = gemm->task->problem->slots[FG_SLOT_W].strides;
    for (int axis = 0; axis < FG_SPATIAL; axis++) {
        int64_t dilation = window->dilation[axis], pad = window->pad[axis];
        int64_t before = fg_max(0, pad - (window->output[axis] - 1) * window->stride[axis]);
        int64_t first = fg_divide_up(before, dilation);
        int64_t end = fg_divide_up(fg_max(0, window->input[axis] + pad), dilation);
        end = fg_min(end, window->kernel[axis]);
        if (first >= end)
            continue;
        window->kernel[axis] = end - first;
        window->pad[axis] -= first * dilation;
        gemm->first_weight += first * strides[FG_AXIS_D + axis];
    }
}

/* Comes after `trim`, which leaves the taps that meet the image. */
static void flatten(fg_gemm *gemm)
{
    fg_window *window = &gemm->conv.window;
    gemm->conv.channels *= fg_product(window->input, FG_SPATIAL);
    gemm->x.strides[FG_AXIS_C] = 1;
    for (int axis = 0; axis < FG_SPATIAL; axis++) {
        window->input[axis] = window->kernel[axis] = 1;
        gemm->x.strides[FG_AXIS_D + axis] = 0;
    }
}

/* Exchanges the parts of images and channels, and of results and taps. */
static void transpose(fg_gemm *gemm)
{
    const fg_conv *given = &gemm->task->problem->conv;
    fg_window *window = &gemm->conv.window;
    gemm->conv.batch = given->channels;
    gemm->conv.channels = given->batch;
    gemm->x.strides[FG_AXIS_N] = gemm->x.strides[FG_AXIS_C];
    gemm->x.strides[FG_AXIS_C] = 1;
    for (int axis = 0; axis < FG_SPATIAL; axis++) {
        window->output[axis] = given->window.kernel[axis];
        window->kernel[axis] = given->window.output[axis];
        window->stride[axis] = given->window.dilation[axis];
        window->dilation[axis] = window->kernel[axis] > 1 ? given->window.stride[axis] : 1;
    }
}

/* Lengthens each line of results to the pixels that its windows read. Zeros after one line and
 * before the next can be the same ones. */
static void share_taps(fg_gemm *gemm)
{
    fg_window *window = &gemm->conv.window;
    int64_t extra = window->kernel[WIDTH] - 1;
    int64_t after = window->output[WIDTH] + extra - window->pad[WIDTH] - window->input[WIDTH];
    gemm->taps = (int)window->kernel[WIDTH];
    window->output[WIDTH] += extra - fg_max(0, fg_min(extra, fg_min(window->pad[WIDTH], after)));
}

/* Makes a pointwise convolution over evenly spaced pixels into one over a batch alone. */
static bool join_pixels(fg_gemm *gemm)
{
    const fg_window *window = &gemm->conv.window;
    int64_t count = 1, spacing = 0;
    for (int axis = WIDTH; axis >= -1; axis--) {
        if (axis >= 0 && !fg_window_is_pointwise(window, axis))
            return false;
        int64_t size = axis < 0 ? gemm->conv.batch : window->output[axis];
        int64_t stride = axis < 0 ? gemm->x.strides[FG_AXIS_N]
                                  : gemm->x.strides[FG_AXIS_D + axis] * window->stride[axis];
        if (count == 1)
            spacing = size > 1 ? stride : 0;
        else if (size > 1 && stride != spacing * count)
            return false;
        count *= size;
    }
    gemm->x.strides[FG_AXIS_N] = spacing;
    return true;
}

static int count_spatial_axes(const fg_window *window)
{
    int first = 0;
    while (first < WIDTH && window->output[first] == 1 && fg_window_is_pointwise(window, first))
        first++;
    return FG_SPATIAL - first;
}

double fg_gemm_span(const fg_gemm *gemm)
{
    const fg_window *window = &gemm->conv.window;
    double span = (double)gemm->conv.batch * (double)llabs(gemm->x.strides[FG_AXIS_N]) +
                  (double)gemm->tap_depth * (double)llabs(gemm->x.strides[FG_AXIS_C]);
    for (int axis = 0; axis < FG_SPATIAL; axis++) {
        double reach = (double)(window->output[axis] - 1) * (double)window->stride[axis] +
                       (double)(window->kernel[axis] - 1) * (double)window->dilation[axis] +
                       (double)llabs(window->pad[axis]);
        span += reach * (double)fg_max(1, llabs(gemm->x.strides[FG_AXIS_D + axis]));
    }
    return span;
}

/* Whether an offset may pass 31 bits, counting those into padding, scratch and packed weights. */
static bool is_wide(const fg_gemm *gemm)
{
    int64_t most = fg_max(fg_max(fg_gemm_copy_elements(gemm), fg_gemm_weight_plane(gemm)),
                          fg_max(gemm->row_tiles * gemm->tile.rows, gemm->items * gemm->waves));
    return gemm->task->problem->wide || fg_gemm_span(gemm) > INT32_MAX || most > INT32_MAX;
}

/* As many filters as fill 16 bytes of the result, where they are adjacent in it. */
static int choose_filter_run(const fg_problem *problem)
{
    const fg_operand *result = &problem->slots[fg_problem_result(problem)];
    if (result->strides[FG_AXIS_C] != 1)
        return 4;
    return fg_dtype_size(result->dtype) >= 4 ? 4 : 8;
}

static void count_work(fg_gemm *gemm)
{
    const fg_conv *conv = &gemm->conv;
    const fg_conv *given = &gemm->task->problem->conv;
    int64_t pixels = conv->batch * fg_product(conv->window.output, FG_SPATIAL);
    int64_t terms = gemm->tap_depth * fg_product(conv->window.kernel, FG_SPATIAL);
    gemm->result_rows = given->batch * fg_product(given->window.output, FG_SPATIAL);
    gemm->rows = gemm->input == FG_GEMM_TRANSPOSED ? terms : pixels;
    gemm->depth = gemm->input == FG_GEMM_TRANSPOSED ? pixels : terms;
    gemm->row_tiles = fg_divide_up(gemm->rows, gemm->tile.rows);
    gemm->column_tiles = fg_divide_up(conv->filters, gemm->tile.columns);
    gemm->tiles = conv->groups * gemm->row_tiles * gemm->column_tiles;
    gemm->blocks =
        fg_divide_up(gemm->depth * gemm->element_bytes, (int64_t)gemm->block_bytes * gemm->taps);
    gemm->run_count = 1;
    gemm->runs[0].row_tiles = fg_gpu_divisor(gemm->row_tiles);
}

void fg_gemm_split(fg_gemm *gemm, const fg_config *config)
{
    int splits = config->values[FG_GEMM_SPLITS], cluster = config->values[FG_GEMM_CLUSTER];
    gemm->splits = fg_min(splits, gemm->blocks);
    gemm->split_blocks = fg_divide_up(gemm->blocks, gemm->splits);
    gemm->cluster = gemm->splits == splits && cluster > 1 ? cluster : 1;
    gemm->items = gemm->tiles * gemm->splits;
}

void fg_gemm_shape(const fg_task *task, const fg_gemm_kernel *kernel, const fg_config *config,
                   fg_gemm *gemm)
{
    const fg_problem *problem = task->problem;
    *gemm = (fg_gemm){.task = task,
                      .kernel = kernel,
                      .tile = kernel->tiles[config->values[FG_GEMM_TILE]],
                      .input = (fg_gemm_input)config->values[FG_GEMM_INPUT],
                      .dtype = fg_gemm_dtype(problem),
                      .conv = problem->conv,
                      .taps = 1,
                      .stacked =
                          problem->shape[FG_AXIS_C] < problem->conv.groups * problem->conv.filters,
                      .x = problem->slots[FG_SLOT_X],
                      .filter_run = choose_filter_run(problem)};
    gemm->element_bytes = (int)fg_dtype_size(gemm->dtype);
    if (gemm->input != FG_GEMM_IM2COL && gemm->input != FG_GEMM_TRANSPOSED)
        trim(gemm);
    if (gemm->input == FG_GEMM_IM2COL) {
        im2col_width(gemm);
    } else if (gemm->input == FG_GEMM_COPIED) {
        gemm->pixel_channels = fg_round_up(gemm->conv.channels, 16 / gemm->element_bytes);
        gemm->copy_width = gemm->conv.window.input[WIDTH];
        describe_copy(gemm);
    } else if (gemm->input == FG_GEMM_TRANSPOSED) {
        transpose(gemm);
    } else if (gemm->input == FG_GEMM_FLATTENED) {
        flatten(gemm);
    }
    if (config->values[FG_GEMM_SHARES_TAPS])
        share_taps(gemm);
    gemm->spatial = join_pixels(gemm) ? 0 : count_spatial_axes(&gemm->conv.window);
    kernel->shape(gemm);
    count_work(gemm);
    fg_gemm_split(gemm, config);
    gemm->wide = is_wide(gemm);
}
