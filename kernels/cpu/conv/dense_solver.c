/* cpu_implicit_gemm: its configurations and their costs. */
#include <stdlib.h>

#include "kernels/cpu/conv/dense_recipe.h"
#include "kernels/cpu/conv/solvers.h"
#include "kernels/cpu/cost.h"

enum { INNERMOST = FG_SUM_RANK - 1 };
enum { SHORTEST_SPLIT = 2048, MOST_SPLITS = 256 };

static bool is_made_of_words(const fg_problem *problem, fg_word word)
{
    const fg_operand *x = &problem->slots[FG_SLOT_X];
    int parts = fg_word_parts(word);
    return fg_dtype_size(x->dtype) * (size_t)parts == FG_WORD_BYTES &&
           (parts == 1 || (x->strides[FG_AXIS_C] == 1 && problem->conv.channels % parts == 0));
}

/* The kinds of word that can hold the problem, the fastest first. */
static int list_words(const fg_task *task, fg_word words[2])
{
    const fg_operand *slots = task->problem->slots;
    fg_dtype dtype = slots[FG_SLOT_X].dtype;
    int count = 0;
    if (!fg_is_float(dtype) && fg_word_of_bytes(task->target, dtype) != FG_WORD_I16_PAIR)
        words[count++] = fg_word_of_bytes(task->target, dtype);
    if (dtype == FG_BF16 && slots[FG_SLOT_W].dtype == FG_BF16 && task->target->quick_bf16)
        words[count++] = FG_WORD_BF16_PAIR;
    words[count++] = fg_is_float(dtype) ? FG_WORD_F32 : FG_WORD_I16_PAIR;
    return count;
}

/* A long float sum is split to give every thread work. */
static int useful_splits(const fg_task *task)
{
    const fg_conv *conv = &task->problem->conv;
    if (!fg_is_float(task->problem->slots[FG_SLOT_X].dtype))
        return 1;
    int64_t depth = conv->channels * fg_product(conv->window.kernel, FG_SPATIAL);
    int64_t blocks =
        conv->groups * fg_divide_up(conv->filters, FG_BLOCK_FILTERS) *
        fg_divide_up(conv->batch * fg_product(conv->window.output, FG_SPATIAL), FG_BLOCK_PIXELS);
    int64_t splits = fg_divide_up(task->target->units * ITEMS_FOR_A_THREAD, blocks);
    return (int)fg_max(1, fg_min(fg_min(splits, depth / SHORTEST_SPLIT), MOST_SPLITS));
}

static int add_blockings(const fg_conv *conv, fg_config config, fg_config *configs)
{
    enum { SHALLOW_CHUNK = 256 };
    int64_t pixels = conv->batch * fg_product(conv->window.output, FG_SPATIAL);
    int64_t depth =
        fg_channel_words(conv, config.values[WORD]) * fg_product(conv->window.kernel, FG_SPATIAL);
    int count = 0;
    for (int outer = 0; outer <= (conv->filters > FG_BLOCK_FILTERS); outer++) {
        config.values[FILTERS_OUTER] = outer;
        configs[count++] = config;
        if (pixels > FG_BLOCK_PIXELS / 2) {
            configs[count] = config;
            configs[count++].values[BLOCK_PIXELS] = FG_BLOCK_PIXELS / 2;
        }
        if (depth > SHALLOW_CHUNK) {
            configs[count] = config;
            configs[count++].values[CHUNK_DEPTH] = SHALLOW_CHUNK;
        }
    }
    return count;
}

/* Where a workspace limit may leave no room for a block's sums, a block that fits the stack. */
static int add_frugal(const fg_task *task, fg_config config, fg_config *configs)
{
    if (task->scratch_limit == INT64_MAX)
        return 0;
    fg_dense dense;
    fg_dense_describe(task, &config, &dense);
    int64_t pixels = FG_STACK_SUMS / (dense.block_words / dense.block_pixels);
    config.values[BLOCK_PIXELS] = (int32_t)(pixels / FG_TILE_ROWS * FG_TILE_ROWS);
    *configs = config;
    return pixels < dense.block_pixels && (dense.folds || useful_splits(task) > 1);
}

/* Whether a configuration's copy of X is too large to make. */
static bool overflows(const fg_task *task, const fg_config *config)
{
    int32_t staging = config->values[STAGING];
    return (staging == STAGED_WHOLE || staging == STAGED_IN_BANDS) &&
           fg_dense_staged_bytes(task, config) > fg_min(FG_LARGEST_COPY, task->scratch_limit);
}

static int dense_configs(const fg_task *task, fg_config configs[FG_MAX_CONFIGS])
{
    const fg_problem *problem = task->problem;
    bool adjacent =
        problem->conv.channels == 1 || problem->slots[FG_SLOT_X].strides[FG_AXIS_C] == 1;
    fg_word words[2];
    int word_count = list_words(task, words), splits = useful_splits(task), count = 0;
    for (int i = 0; i < word_count; i++) {
        bool in_place = is_made_of_words(problem, words[i]);
        for (int staged = !in_place; staged <= !(in_place && adjacent); staged++) {
            fg_config config = {{words[i], staged, FG_BLOCK_PIXELS, FG_DEEPEST_CHUNK, splits}};
            if (overflows(task, &config))
                config.values[STAGING] = STAGED_IN_SLICES;
            count += add_blockings(&problem->conv, config, configs + count);
            config.values[SPLITS] = 1;
            if (splits > 1)
                configs[count++] = config;
            count += add_frugal(task, config, configs + count);
            config.values[STAGING] = STAGED_IN_BANDS;
            if (staged && problem->conv.direction != FG_BACKWARD_WEIGHTS &&
                !overflows(task, &config))
                configs[count++] = config;
        }
    }
    return count;
}

/* Words multiplied for one column, counting the stalls of regions too small to fill a tile. */
static double row_words(const fg_conv *conv, fg_word word)
{
    double words = 0;
    fg_window_region region = fg_window_region_first(conv);
    do {
        double taps = 1;
        for (int axis = 0; axis < FG_SPATIAL; axis++)
            taps *= (double)(region.end_tap[axis] - region.first_tap[axis]);
        words += taps * (double)fg_max(region.count, FG_BUSY_ROWS);
    } while (fg_window_region_next(conv, &region));
    return words * (double)fg_channel_words(conv, word);
}

FG_COST_TERMS struct {
    double far_words_slowdown;  /* see cost_products */
    double short_runs_slowdown; /* of a long sum in runs of a few words */
    double item_us;
    double pixel_us;         /* finding its window */
    double short_span_share; /* of its idle time, that shows */
    double band_copy_share;  /* a band's copy stays in the cache */
} model = {.far_words_slowdown = 1.3,
           .short_runs_slowdown = 1.05,
           .item_us = 0.1,
           .pixel_us = 0.002,
           .short_span_share = 0.5,
           .band_copy_share = 0.5};

static double cost_products(const fg_task *task, const fg_dense *dense)
{

    const fg_conv *conv = &task->problem->conv;
    const fg_target *target = task->target;
    int64_t strips = dense->blocks + fg_window_region_list(conv, NULL) - 1;
    double cost =
        fg_multiply_cost(target, dense->word, row_words(conv, dense->word) * (double)dense->groups,
                         dense->padded_filters, fg_product(dense->sum.chunk_size, FG_SUM_RANK),
                         (double)dense->pixels / (double)strips);
    /* A window whose words are far apart uses a part of each cache line, and a few cache sets. */
    if (llabs(dense->sum.step[INNERMOST]) > FG_LINE_BYTES)
        cost *= model.far_words_slowdown;
    else if (dense->sum.size[INNERMOST] < 8 && dense->sum.depth > 64)
        cost *= model.short_runs_slowdown;
    double items = (double)fg_product(dense->items, FG_ITEM_RANK);
    return cost +
           items *
               (model.item_us + model.pixel_us * (double)dense->pixels / (double)dense->blocks) /
               target->units;
}

/* Weights are read for each block, and X for each span that is an item of its own. */
static double cost_fetching(const fg_task *task, const fg_dense *dense, double weight_bytes)
{
    const fg_target *target = task->target;
    double spans = dense->filters_outer ? (double)dense->items[FG_ITEM_OUTER] : 1;
    double shares = (double)(dense->groups * dense->splits) * spans;
    return fg_weights_cost(target, weight_bytes, (double)dense->blocks, target->units / shares,
                           weight_bytes / shares) +
           fg_sharing_cost(task, spans);
}

static double dense_cost(const fg_task *task, const fg_config *config)
{
    const fg_problem *problem = task->problem;
    const fg_conv *conv = &problem->conv;
    const fg_target *target = task->target;
    fg_dense dense;
    fg_dense_describe(task, config, &dense);
    int64_t items = fg_product(dense.items, FG_ITEM_RANK);
    if (dense.band_rows) {
        items = conv->batch * fg_divide_up(conv->window.output[1], dense.band_rows);
        dense.blocks = items * fg_divide_up(dense.pixels / items, FG_BLOCK_PIXELS);
    }
    double columns = (double)(dense.groups * dense.padded_filters);
    double weight_bytes = columns * (double)dense.sum.depth * FG_WORD_BYTES;
    double work =
        fg_overlapped_cost(cost_products(task, &dense), cost_fetching(task, &dense, weight_bytes)) +
        fg_epilogue_cost(task, conv->window.output[FG_SPATIAL - 1]);
    /* A short last span leaves its thread idle. */
    if (dense.filters_outer)
        work *= 1 + (double)(fg_round_up(dense.filters, dense.span_filters) - dense.filters) /
                        (double)dense.filters * model.short_span_share;
    double cost = fg_items_cost(target, work, items) + fg_traffic_cost(task);
    double staged = (double)(dense.groups * dense.group_step);
    if (dense.band_rows)
        staged *= (double)items * (1 + fg_spilled(target, staged)) * model.band_copy_share;
    if (config->values[STAGING] != IN_PLACE)
        cost += fg_copy_cost(target, &problem->slots[FG_SLOT_X], FG_AXIS_C, staged);
    if (!problem->slots[FG_SLOT_W].constant)
        cost += fg_copy_cost(target, &problem->slots[FG_SLOT_W], FG_AXIS_N, weight_bytes);
    if (dense.splits > 1)
        cost += target->launch_us + (double)(dense.splits * dense.pixels) * columns *
                                        FG_WORD_BYTES / target->bytes_rate;
    return cost;
}

/* Planning visits every region, and the recipe lists them. */
static bool dense_applies(const fg_task *task, fg_reason *why)
{
    enum { MOST_REGIONS = 1 << 17 };
    const fg_conv *conv = &task->problem->conv;
    fg_window_region region = fg_window_region_first(conv);
    for (int count = 1; fg_window_region_next(conv, &region); count++)
        if (count == MOST_REGIONS)
            return fg_refuse(why, "needs a filter that meets the padding in at most %d ways",
                             MOST_REGIONS);
    return true;
}

/* Any number of splits will do, as a short sum takes fewer. */
static bool dense_holds(const fg_task *task, const fg_config *config)
{
    const int32_t *value = config->values;
    return (value[STAGING] != IN_PLACE || is_made_of_words(task->problem, (fg_word)value[WORD])) &&
           !overflows(task, config) && dense_applies(task, &(fg_reason){0});
}

const fg_solver fg_cpu_implicit_gemm = {.name = "cpu_implicit_gemm",
                                        .algorithm = "implicit_gemm",
                                        .anchor = FG_ANCHOR_CONV,
                                        .applies = dense_applies,
                                        .configs = dense_configs,
                                        .cost = dense_cost,
                                        .build = fg_dense_build,
                                        .holds = dense_holds};

static fg_band_kernel band_kernel(const fg_task *task, const fg_config *config)
{
    fg_band_work *work = FG_PICK(fg_isa_of(task->target), fg_dense_band);
    bool fits = config->values[SPLITS] == 1 && config->values[STAGING] <= STAGED_WHOLE;
    return (fg_band_kernel){fits ? work : NULL, config->values[STAGING] == STAGED_WHOLE};
}

const fg_band_solver fg_cpu_dense_bands = {&fg_cpu_implicit_gemm, band_kernel};
