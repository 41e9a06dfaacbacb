/* cpu_winograd_integer. */
#include <string.h>

#include "kernels/cpu/conv/epilogue.h"
#include "kernels/cpu/conv/integer.h"
#include "kernels/cpu/conv/solvers.h"
#include "kernels/cpu/cost.h"

enum { M, TILES, SPANS }; /* a configuration's values; TILES is the most in a block */
enum { DEPTH, HEIGHT, WIDTH };
enum { FEWEST_CHANNELS = 8, MOST_CHANNELS = 4096 };

static bool applies(const fg_task *task, fg_reason *why)
{
    const fg_conv *conv = &task->problem->conv;
    const fg_window *window = &conv->window;
    const fg_operand *x = &task->problem->slots[FG_SLOT_X];
    if (fg_is_float(x->dtype))
        return fg_refuse(why, "needs an input of bytes, got %s", fg_dtype_name(x->dtype));
    if (fg_word_of_bytes(task->target, x->dtype) != FG_WORD_I16_PAIR)
        return fg_refuse(why, "needs a processor without dot products of bytes");
    if (task->math == FG_MATH_EXACT)
        return fg_refuse(why, "needs math mode default or fast, got exact");
    if (!fg_window_is_pointwise(window, DEPTH) || window->output[DEPTH] != 1)
        return fg_refuse(why, "needs two spatial axes, got three");
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        if (window->kernel[axis] != 3 || window->stride[axis] != 1 || window->dilation[axis] != 1)
            return fg_refuse(why, "needs a 3x3 filter with stride and dilation 1");
    if (conv->groups != 1 || conv->channels < FEWEST_CHANNELS || conv->channels > MOST_CHANNELS)
        return fg_refuse(why, "needs one group of %d to %d channels, got %lld of %lld",
                         FEWEST_CHANNELS, MOST_CHANNELS, (long long)conv->groups,
                         (long long)conv->channels);
    if (x->strides[FG_AXIS_C] != 1)
        return fg_refuse(why, "needs an input with channels last");
    if ((uint64_t)(conv->zero - fg_dtype_least(x->dtype)) > UINT8_MAX)
        return fg_refuse(why, "needs a zero point that fits a byte, got %lld",
                         (long long)conv->zero);
    return task->problem->slots[FG_SLOT_W].constant || fg_refuse(why, "needs constant weights");
}

static int64_t count_items(const fg_integer_winograd *winograd)
{
    return winograd->blocks * fg_divide_up(winograd->filter.filters, winograd->span_filters);
}

static void describe(const fg_task *task, const fg_config *config, fg_integer_winograd *winograd)
{
    const fg_conv *conv = &task->problem->conv;
    const fg_isa isa = fg_isa_of(task->target);
    const int m = config->values[M], points = (m + 2) * (m + 2), panel = fg_panel_width(isa);
    const int64_t words = fg_divide_up(conv->channels, 2);
    const bool is_signed = task->problem->slots[FG_SLOT_X].dtype == FG_I8;
    *winograd = (fg_integer_winograd){
        .filter = {.m = m,
                   .points = points,
                   .channels = conv->channels,
                   .filters = conv->filters,
                   .padded_filters = fg_round_up(conv->filters, fg_isa_lanes(isa)),
                   .words = words,
                   .chunk_words = fg_even_part(words, fg_integer_deepest_chunk(m), 1),
                   .rest = (is_signed ? 0 : 128) - conv->zero},
        .window = conv->window,
        .is_signed = is_signed,
        .padding = (uint8_t)conv->zero,
        .tiles = {conv->batch, fg_divide_up(conv->window.output[HEIGHT], m),
                  fg_divide_up(conv->window.output[WIDTH], m)},
        .span_filters = fg_round_up(fg_divide_up(conv->filters, config->values[SPANS]), panel),
        .input_pitch = fg_round_up(words, FG_LINE_FLOATS)};
    const int64_t all = fg_product(winograd->tiles, 3);
    winograd->blocks = fg_divide_up(all, config->values[TILES]);
    while (count_items(winograd) % task->target->units && winograd->blocks < all)
        winograd->blocks++;
    const int64_t tiles = fg_divide_up(all, winograd->blocks);
    winograd->input_point_pitch = fg_spread_pitch(tiles * winograd->input_pitch);
    winograd->product_point_pitch = fg_spread_pitch(tiles * panel);
    winograd->products_at = points * winograd->input_point_pitch;
    winograd->results_at = winograd->products_at + points * winograd->product_point_pitch;
    winograd->padding_at = winograd->results_at + tiles * m * m * FG_INTEGER_FILTERS;
    winograd->room = winograd->padding_at + winograd->input_pitch;
}

static int configs(const fg_task *task, fg_config all[FG_MAX_CONFIGS])
{
    int count = 0;
    for (int m = 2; m <= 4; m += 2)
        for (int tiles = FG_INTEGER_TILES / 4; tiles <= FG_INTEGER_TILES; tiles *= 2) {
            all[count++] = (fg_config){{m, tiles, 1}};
            if (task->target->units > 1)
                all[count++] = (fg_config){{m, tiles, task->target->units}};
        }
    return count;
}

FG_COST_TERMS struct {
    double input_cycles;    /* for a vector of channels at each point */
    double product_cycles;  /* for a vector of filters at each point, in each chunk */
    double spilling_passes; /* over the inputs for each panel, at the shared cache's rate */
} model = {.input_cycles = 4, .product_cycles = 3, .spilling_passes = 2};

static double cost(const fg_task *task, const fg_config *config)
{
    const fg_target *target = task->target;
    fg_integer_winograd winograd;
    describe(task, config, &winograd);
    const fg_integer_filter *size = &winograd.filter;
    const fg_isa isa = fg_isa_of(target);
    const double tiles = (double)fg_product(winograd.tiles, 3), points = tiles * size->points;
    const double rows = tiles / (double)winograd.blocks, words = points * (double)size->words;
    const double spans = (double)fg_divide_up(size->filters, winograd.span_filters);
    const double weights = (double)fg_integer_weight_words(size) * FG_WORD_BYTES;
    const double room = (double)winograd.room * FG_WORD_BYTES;
    double products =
        fg_multiply_cost(target, FG_WORD_I16_PAIR, words * fmax(1, FG_BUSY_ROWS / rows),
                         size->padded_filters, size->chunk_words, rows);
    double fetching = fg_weights_cost(target, weights, (double)winograd.blocks,
                                      target->units / spans, weights / spans + room);
    double chunks = (double)fg_divide_up(size->words, size->chunk_words);
    double cycles = (spans * words * model.input_cycles +
                     points * chunks * (double)size->padded_filters * model.product_cycles) /
                    fg_isa_lanes(isa);
    double panels = (double)fg_divide_up(size->filters, fg_panel_width(isa));
    double spilling = model.spilling_passes * fg_spilled(target, 1.5 * room) * panels * words *
                      FG_WORD_BYTES / fg_shared_cache_rate(target);
    double work = fg_overlapped_cost(products, fetching + spilling) +
                  cycles / FG_CYCLES_PER_US / target->units +
                  fg_epilogue_cost(task, winograd.window.output[WIDTH]);
    return fg_items_cost(target, work, count_items(&winograd)) + fg_traffic_cost(task);
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    const fg_problem *problem = task->problem;
    const fg_isa isa = fg_isa_of(task->target);
    fg_integer_winograd described;
    describe(task, config, &described);
    const fg_integer_filter *size = &described.filter;
    fg_buffer weights =
        fg_recipe_buffer(recipe, FG_SPACE_PACKED,
                         (fg_integer_weight_words(size) + size->padded_filters) * FG_WORD_BYTES);
    fg_launch *launch = fg_recipe_launch(recipe, "integer.c", FG_PICK_NAME(isa, fg_integer_pack),
                                         sizeof(fg_integer_packing));
    if (!launch)
        return;
    fg_integer_packing *packing = launch->parameters;
    memcpy(&packing->filter, size, sizeof *size);
    memcpy(packing->strides, problem->slots[FG_SLOT_W].strides, sizeof packing->strides);
    fg_launch_point(recipe, launch, &packing->from, fg_slot(FG_SLOT_W));
    fg_launch_point(recipe, launch, &packing->to, weights);
    launch->once = true;
    launch->work = FG_PICK(isa, fg_integer_pack);
    launch->items = (size_t)fg_divide_up(size->filters, fg_panel_width(isa));

    launch = fg_recipe_launch(recipe, "integer.c", FG_PICK_NAME(isa, fg_winograd_integer),
                              sizeof described);
    if (!launch)
        return;
    fg_integer_winograd *winograd = launch->parameters;
    *winograd = described;
    fg_cpu_program_bind(recipe, launch, task->target, problem, &problem->after, NULL,
                        &winograd->after);
    fg_launch_point(recipe, launch, &winograd->weights, weights);
    fg_launch_point(recipe, launch, &winograd->rooms,
                    fg_recipe_buffer(recipe, FG_SPACE_SCRATCH,
                                     task->target->units * described.room * FG_WORD_BYTES));
    launch->work = FG_PICK(isa, fg_winograd_integer);
    launch->items = (size_t)count_items(&described);
}

const fg_solver fg_cpu_winograd_integer = {.name = "cpu_winograd_integer",
                                           .algorithm = "winograd_fused",
                                           .anchor = FG_ANCHOR_CONV,
                                           .applies = applies,
                                           .configs = configs,
                                           .cost = cost,
                                           .build = build,
                                           .holds = fg_holds_where_it_applies};
