#include <stdlib.h>

#include "kernels/cpu/conv/dense.h"
#include "kernels/cpu/conv/solvers.h"
#include "kernels/cpu/cost.h"

/* A configuration's values. */
enum { WORD, STAGED, BLOCK_PIXELS, CHUNK_DEPTH, SPLITS };

enum { INNERMOST = FG_SUM_RANK - 1, ITEMS_FOR_A_THREAD = 8 };

/* X as the micro-kernel reads it, in bytes. The stride of FG_AXIS_C is from word to word. */
typedef struct input_view {
    int64_t strides[FG_CONV_RANK], group_stride;
} input_view;

static int64_t channel_words(const fg_conv *conv, fg_word word)
{
    return fg_divide_up(conv->channels, fg_word_parts(word));
}

static bool is_made_of_words(const fg_problem *problem, fg_word word)
{
    const fg_operand *x = &problem->slots[FG_SLOT_X];
    int parts = fg_word_parts(word);
    return fg_dtype_size(x->dtype) * (size_t)parts == FG_WORD_BYTES &&
           (parts == 1 || (x->strides[FG_AXIS_C] == 1 && problem->conv.channels % parts == 0));
}

static input_view view_input(const fg_problem *problem, const fg_config *config)
{
    const fg_conv *conv = &problem->conv;
    const fg_operand *x = &problem->slots[FG_SLOT_X];
    fg_word word = (fg_word)config->values[WORD];
    input_view view = {0};
    if (!config->values[STAGED]) {
        int64_t size = (int64_t)fg_dtype_size(x->dtype);
        for (int axis = 0; axis < FG_CONV_RANK; axis++)
            view.strides[axis] = x->strides[axis] * size;
        view.strides[FG_AXIS_C] *= fg_word_parts(word);
        view.group_stride = conv->x_group_stride * size;
        return view;
    }
    view.strides[FG_AXIS_C] = FG_WORD_BYTES;
    int64_t stride = channel_words(conv, word) * FG_WORD_BYTES;
    for (int axis = FG_PIXEL_RANK - 1; axis >= 0; axis--) {
        view.strides[fg_pixel_axis(axis)] = stride;
        stride *= axis ? conv->window.input[axis - 1] : conv->batch;
    }
    view.group_stride = stride;
    return view;
}

static fg_dense_sum order_sum(const fg_conv *conv, const input_view *view, const fg_config *config)
{
    const fg_window *window = &conv->window;
    fg_dense_sum sum = {0};
    for (int count = 0; count < FG_SUM_RANK; count++) {
        int tap = count - 1, place = count;
        int64_t size = tap < 0 ? channel_words(conv, config->values[WORD]) : window->kernel[tap];
        int64_t step = view->strides[FG_AXIS_D + tap] * (tap < 0 ? 1 : window->dilation[tap]);
        for (; place > 0 && sum.size[place - 1] > 1; place--) {
            if (size > 1 && llabs(step) <= llabs(sum.step[place - 1]))
                break;
            sum.tap_axis[place] = sum.tap_axis[place - 1];
            sum.size[place] = sum.size[place - 1];
            sum.step[place] = sum.step[place - 1];
        }
        sum.tap_axis[place] = tap;
        sum.size[place] = size;
        sum.step[place] = step;
    }
    sum.depth = fg_product(sum.size, FG_SUM_RANK);
    int64_t room = fg_min(config->values[CHUNK_DEPTH], FG_MOST_RUNS * sum.size[INNERMOST]);
    for (int axis = INNERMOST; axis >= 0; axis--) {
        sum.chunk_size[axis] = fg_even_part(sum.size[axis], room, 1);
        sum.chunks[axis] = fg_divide_up(sum.size[axis], sum.chunk_size[axis]);
        room = fg_max(1, room / sum.size[axis]);
    }
    return sum;
}

/* Filters are shared out only as far as the threads need, or to keep large weights on one core. */
static void divide_work(const fg_task *task, const fg_config *config, fg_dense *dense)
{
    const fg_conv *conv = &task->problem->conv;
    const fg_target *target = task->target;
    int panel = fg_panel_width(fg_isa_of(target));
    dense->block_pixels = fg_even_part(dense->pixels, config->values[BLOCK_PIXELS], FG_TILE_ROWS);
    int64_t blocks = fg_divide_up(dense->pixels, dense->block_pixels);
    int64_t weights = dense->sum.depth * dense->padded_filters;
    int64_t inputs =
        conv->batch * fg_product(conv->window.input, FG_SPATIAL) * channel_words(conv, dense->word);
    dense->filters_outer = weights * FG_WORD_BYTES > target->l2_bytes / 2 && 2 * weights > inputs;
    int64_t wanted = target->units > 1 ? target->units * ITEMS_FOR_A_THREAD : 1;
    int64_t spans = fg_divide_up(wanted, blocks * dense->groups * dense->splits);
    int64_t span = fg_round_up(fg_divide_up(dense->filters, spans), panel);
    if (span > FG_BLOCK_FILTERS)
        span = dense->filters_outer ? FG_BLOCK_FILTERS : fg_round_up(span, FG_BLOCK_FILTERS);
    dense->span_filters = span;
    spans = fg_divide_up(dense->filters, span);
    dense->items[FG_ITEM_SPLIT] = dense->splits;
    dense->items[FG_ITEM_GROUP] = dense->groups;
    dense->items[FG_ITEM_OUTER] = dense->filters_outer ? spans : blocks;
    dense->items[FG_ITEM_INNER] = dense->filters_outer ? blocks : spans;
}

/* Fills everything but the epilogue, the pointers and the regions. */
static void describe(const fg_task *task, const fg_config *config, fg_dense *dense)
{
    const fg_conv *conv = &task->problem->conv;
    const fg_window *window = &conv->window;
    input_view view = view_input(task->problem, config);
    dense->word = (fg_word)config->values[WORD];
    dense->window_origin = -fg_offset(view.strides + FG_AXIS_D, window->pad, FG_SPATIAL);
    for (int axis = 0; axis < FG_PIXEL_RANK; axis++)
        dense->pixel_steps[axis] =
            view.strides[fg_pixel_axis(axis)] * (axis ? window->stride[axis - 1] : 1);
    dense->group_step = view.group_stride;
    dense->sum = order_sum(conv, &view, config);
    dense->groups = conv->groups;
    dense->pixels = conv->batch * fg_product(window->output, FG_SPATIAL);
    dense->filters = conv->filters;
    dense->padded_filters = fg_round_up(conv->filters, fg_isa_lanes(fg_isa_of(task->target)));
    dense->splits = fg_min(config->values[SPLITS], fg_product(dense->sum.chunks, FG_SUM_RANK));
    divide_work(task, config, dense);
}

/* The kinds of word that can hold the problem, the fastest first. */
static int list_words(const fg_task *task, fg_word words[2])
{
    const fg_operand *slots = task->problem->slots;
    unsigned features = fg_isa_of(task->target) == FG_ISA_AVX512 ? task->target->cpu_features : 0;
    fg_dtype dtype = slots[FG_SLOT_X].dtype;
    int count = 0;
    if (dtype == FG_U8 && features & FG_CPU_VNNI)
        words[count++] = FG_WORD_BYTE_QUAD;
    if (dtype == FG_BF16 && slots[FG_SLOT_W].dtype == FG_BF16 && features & FG_CPU_BF16)
        words[count++] = FG_WORD_BF16_PAIR;
    words[count++] = fg_is_float(dtype) ? FG_WORD_F32 : FG_WORD_I16_PAIR;
    return count;
}

/* A long float sum is split to give every thread work, and so that no accumulator takes more than
 * about a thousand additions. */
static int useful_splits(const fg_task *task)
{
    enum { SHORTEST_SPLIT = 2048, LONGEST_SPLIT = 1 << 18, MOST_SPLITS = 256 };
    const fg_conv *conv = &task->problem->conv;
    if (!fg_is_float(task->problem->slots[FG_SLOT_X].dtype))
        return 1;
    int64_t depth = conv->channels * fg_product(conv->window.kernel, FG_SPATIAL);
    int64_t blocks =
        conv->groups * fg_divide_up(conv->filters, FG_BLOCK_FILTERS) *
        fg_divide_up(conv->batch * fg_product(conv->window.output, FG_SPATIAL), FG_BLOCK_PIXELS);
    int64_t splits = fg_divide_up(task->target->units * ITEMS_FOR_A_THREAD, blocks);
    splits = fg_max(fg_min(splits, depth / SHORTEST_SPLIT), fg_divide_up(depth, LONGEST_SPLIT));
    return (int)fg_min(splits, MOST_SPLITS);
}

static int dense_configs(const fg_task *task, fg_config configs[FG_MAX_CONFIGS])
{
    /* Pixels in a block and words in a chunk. The cost model takes the first; tuning tries all. */
    static const int blockings[][2] = {{96, 1024}, {48, 1024}, {96, 256}, {24, 1024}};
    const fg_problem *problem = task->problem;
    bool adjacent =
        problem->conv.channels == 1 || problem->slots[FG_SLOT_X].strides[FG_AXIS_C] == 1;
    fg_word words[2];
    int word_count = list_words(task, words), splits = useful_splits(task), count = 0;
    for (int i = 0; i < word_count; i++) {
        bool in_place = is_made_of_words(problem, words[i]);
        for (int staged = !in_place; staged <= !(in_place && adjacent); staged++) {
            for (int b = 0; b < FG_COUNT(blockings); b++)
                configs[count++] =
                    (fg_config){{words[i], staged, blockings[b][0], blockings[b][1], splits}};
            if (splits > 1)
                configs[count++] =
                    (fg_config){{words[i], staged, blockings[0][0], blockings[0][1], 1}};
        }
    }
    return count;
}

/* Words multiplied for one column, counting the stalls of regions too small to fill a tile. */
static double row_words(const fg_conv *conv, fg_word word)
{

    double words = 0;
    fg_region region = fg_region_first(conv);
    do {
        double taps = 1;
        for (int axis = 0; axis < FG_SPATIAL; axis++)
            taps *= (double)(region.end_tap[axis] - region.first_tap[axis]);
        words += taps * (double)fg_max(region.count, FG_BUSY_ROWS);
    } while (fg_region_next(conv, &region));
    return words * (double)channel_words(conv, word);
}

static double cost_products(const fg_task *task, const fg_dense *dense)
{
    const double pixel_us = 0.002, item_us = 0.1;
    const fg_conv *conv = &task->problem->conv;
    const fg_target *target = task->target;
    fg_isa isa = fg_isa_of(target);
    int64_t strips =
        fg_divide_up(dense->pixels, dense->block_pixels) + fg_region_list(conv, NULL) - 1;
    double calls =
        (double)(strips * dense->groups * fg_divide_up(dense->filters, fg_panel_width(isa))) *
        (double)fg_product(dense->sum.chunks, FG_SUM_RANK);
    /* A panel of one vector is bound by loading A. */
    int64_t columns = dense->groups * fg_max(dense->padded_filters, 3 * fg_isa_lanes(isa) / 2);
    double cost = fg_multiply_cost(target, dense->word,
                                   row_words(conv, dense->word) * (double)columns, calls);
    /* A window whose words are far apart uses a part of each cache line, and a few cache sets. */
    if (llabs(dense->sum.step[INNERMOST]) > FG_LINE_BYTES)
        cost *= 1.3;
    else if (dense->sum.size[INNERMOST] < 8 && dense->sum.depth > 64)
        cost *= 1.05;
    double items = (double)fg_product(dense->items, FG_ITEM_RANK);
    return cost + items * (item_us + pixel_us * (double)dense->block_pixels) / target->units;
}

static double dense_cost(const fg_task *task, const fg_config *config)
{
    const fg_problem *problem = task->problem;
    const fg_conv *conv = &problem->conv;
    const fg_target *target = task->target;
    fg_dense dense;
    describe(task, config, &dense);
    double columns = (double)(dense.groups * dense.padded_filters);
    double products = cost_products(task, &dense);
    double weight_bytes = columns * (double)dense.sum.depth * FG_WORD_BYTES;
    double work = fg_overlapped_cost(products, weight_bytes / target->bytes_rate) +
                  fg_epilogue_cost(task, conv->window.output[FG_SPATIAL - 1]);
    double cost = fg_launch_cost(target, work, fg_product(dense.items, FG_ITEM_RANK));
    if (config->values[STAGED])
        cost += fg_copy_cost(target, &problem->slots[FG_SLOT_X], FG_AXIS_C,
                             (double)(conv->groups * view_input(problem, config).group_stride));
    if (!problem->slots[FG_SLOT_W].constant)
        cost += fg_copy_cost(target, &problem->slots[FG_SLOT_W], FG_AXIS_N, weight_bytes);
    if (dense.splits > 1)
        cost += target->launch_us + (double)(dense.splits * dense.pixels) * columns *
                                        FG_WORD_BYTES / target->bytes_rate;
    /* The sum that was not split for accuracy's sake is for when there is no room for that. */
    return dense.sum.depth / dense.splits > 1 << 19 ? 2 * cost : cost;
}

static fg_buffer pack_weights(const fg_task *task, const fg_dense *dense, fg_recipe *recipe)
{
    const fg_conv *conv = &task->problem->conv;
    const fg_operand *w = &task->problem->slots[FG_SLOT_W];
    fg_isa isa = fg_isa_of(task->target);
    int64_t words = dense->groups * dense->padded_filters * dense->sum.depth;
    fg_buffer packed = fg_recipe_buffer(recipe, w->constant ? FG_SPACE_PACKED : FG_SPACE_SCRATCH,
                                        words * FG_WORD_BYTES);
    fg_launch *launch = fg_recipe_launch(recipe, "dense_pack.c", FG_PICK_NAME(isa, fg_dense_pack),
                                         sizeof(fg_dense_packing));
    if (!launch)
        return packed;
    fg_dense_packing *packing = launch->parameters;
    *packing = (fg_dense_packing){.operand = *w,
                                  .word = dense->word,
                                  .group_stride = conv->w_group_stride,
                                  .channels = conv->channels,
                                  .filters = conv->filters,
                                  .padded_filters = dense->padded_filters,
                                  .sum = dense->sum};
    fg_launch_point(recipe, launch, &packing->from, fg_slot(FG_SLOT_W));
    fg_launch_point(recipe, launch, &packing->to, packed);
    launch->once = w->constant;
    launch->work = FG_PICK(isa, fg_dense_pack);
    launch->items = (size_t)(conv->groups * fg_divide_up(conv->filters, fg_panel_width(isa)));
    return packed;
}

/* Axes of pixels that X has contiguous are joined to the last, so that items are long. */
static void describe_staging(const fg_problem *problem, fg_word word, fg_dense_staging *staging)
{
    enum { LAST = FG_PIXEL_RANK, ITEM_WORDS = 8192, ITEM_UNIT = 16 };
    const fg_conv *conv = &problem->conv;
    const fg_operand *x = &problem->slots[FG_SLOT_X];
    *staging = (fg_dense_staging){
        .dtype = x->dtype,
        .word = word,
        .size = {conv->groups},
        .strides = {conv->x_group_stride},
        .channels = conv->channels,
        .channel_stride = x->strides[FG_AXIS_C],
        .item_pixels = fg_round_up(fg_divide_up(ITEM_WORDS, conv->channels), ITEM_UNIT)};
    int64_t *size = staging->size, *strides = staging->strides;
    for (int axis = 0; axis < FG_PIXEL_RANK; axis++) {
        size[1 + axis] = axis ? conv->window.input[axis - 1] : conv->batch;
        strides[1 + axis] = x->strides[fg_pixel_axis(axis)];
    }
    for (int axis = LAST - 1; axis >= 0; axis--) {
        if (size[LAST] == 1)
            strides[LAST] = strides[axis];
        else if (size[axis] > 1 && strides[axis] != strides[LAST] * size[LAST])
            break;
        size[LAST] *= size[axis];
        size[axis] = 1;
    }
}

static fg_buffer stage_input(const fg_task *task, const fg_dense *dense, fg_recipe *recipe)
{
    fg_isa isa = fg_isa_of(task->target);
    fg_buffer staged =
        fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, dense->groups * dense->group_step);
    fg_launch *launch = fg_recipe_launch(recipe, "dense_pack.c", FG_PICK_NAME(isa, fg_dense_stage),
                                         sizeof(fg_dense_staging));
    if (!launch)
        return staged;
    fg_dense_staging *staging = launch->parameters;
    describe_staging(task->problem, dense->word, staging);
    fg_launch_point(recipe, launch, &staging->from, fg_slot(FG_SLOT_X));
    fg_launch_point(recipe, launch, &staging->to, staged);
    launch->work = FG_PICK(isa, fg_dense_stage);
    launch->items = (size_t)(fg_product(staging->size, FG_PIXEL_RANK) *
                             fg_divide_up(staging->size[FG_PIXEL_RANK], staging->item_pixels));
    return staged;
}

static fg_launch *append_launch(const fg_task *task, const fg_dense *described, const char *kernel,
                                fg_work *work, fg_recipe *recipe)
{
    const fg_conv *conv = &task->problem->conv;
    size_t bytes = sizeof(fg_dense) + (size_t)fg_region_list(conv, NULL) * sizeof(fg_region);
    fg_launch *launch = fg_recipe_launch(recipe, "dense.c", kernel, bytes);
    if (!launch)
        return NULL;
    fg_dense *dense = launch->parameters;
    *dense = *described;
    dense->region_count = fg_region_list(conv, dense->regions);
    fg_epilogue_bind(task, recipe, launch, &dense->epilogue);
    launch->work = work;
    launch->items = (size_t)fg_product(dense->items, FG_ITEM_RANK);
    return launch;
}

static void dense_build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    fg_isa isa = fg_isa_of(task->target);
    fg_dense described = {0};
    describe(task, config, &described);
    fg_buffer weights = pack_weights(task, &described, recipe);
    fg_buffer x =
        config->values[STAGED] ? stage_input(task, &described, recipe) : fg_slot(FG_SLOT_X);
    fg_launch *launch = append_launch(task, &described, FG_PICK_NAME(isa, fg_dense_convolve),
                                      FG_PICK(isa, fg_dense_convolve), recipe);
    if (!launch)
        return;
    fg_dense *dense = launch->parameters;
    launch->main = true;
    fg_launch_point(recipe, launch, &dense->x, x);
    fg_launch_point(recipe, launch, &dense->weights, weights);
    if (dense->splits == 1)
        return;
    int64_t words = dense->splits * dense->groups * dense->pixels * dense->padded_filters;
    fg_buffer sums = fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, words * FG_WORD_BYTES);
    fg_launch_point(recipe, launch, &dense->partial_sums, sums);
    described.items[FG_ITEM_SPLIT] = 1;
    launch = append_launch(task, &described, FG_PICK_NAME(isa, fg_dense_reduce),
                           FG_PICK(isa, fg_dense_reduce), recipe);
    if (launch)
        fg_launch_point(recipe, launch, &((fg_dense *)launch->parameters)->partial_sums, sums);
}

/* Planning visits every region, and the recipe lists them. */
static bool dense_applies(const fg_task *task, fg_reason *why)
{
    enum { MOST_REGIONS = 1 << 17 };
    const fg_conv *conv = &task->problem->conv;
    fg_region region = fg_region_first(conv);
    for (int count = 1; fg_region_next(conv, &region); count++)
        if (count == MOST_REGIONS)
            return fg_refuse(why, "needs a filter that meets the padding in at most %d ways",
                             MOST_REGIONS);
    return true;
}

const fg_solver fg_cpu_implicit_gemm = {.name = "cpu_implicit_gemm",
                                        .algorithm = "implicit_gemm",
                                        .anchor = FG_ANCHOR_CONV,
                                        .applies = dense_applies,
                                        .configs = dense_configs,
                                        .cost = dense_cost,
                                        .build = dense_build};
