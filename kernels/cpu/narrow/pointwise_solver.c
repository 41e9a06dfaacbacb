/* cpu_conv_pointwise. */
#include "kernels/cpu/conv/solvers.h"
#include "kernels/cpu/cost.h"
#include "kernels/cpu/narrow/solvers.h"

/* Gives false unless the pixels are one axis in every tensor, and adjacent in X and the result. */
static bool flatten(const fg_problem *problem, fg_problem *flat)
{
    const unsigned slots = ((1u << problem->slot_count) - 1) & ~(1u << FG_SLOT_W);
    *flat = *problem;
    return fg_problem_merge_axes(flat, slots, FG_AXIS_H, FG_AXIS_W) &&
           fg_problem_merge_axes(flat, slots, FG_AXIS_D, FG_AXIS_W) &&
           flat->slots[FG_SLOT_X].strides[FG_AXIS_W] == 1 &&
           flat->slots[fg_problem_result(flat)].strides[FG_AXIS_W] == 1;
}

static bool applies(const fg_task *task, fg_reason *why)
{
    const fg_conv *conv = &task->problem->conv;
    const fg_dtype dtype = task->problem->slots[FG_SLOT_X].dtype;
    for (int axis = 0; axis < FG_SPATIAL; axis++)
        if (!fg_window_is_pointwise(&conv->window, axis) || conv->window.stride[axis] != 1)
            return fg_refuse(why, "needs a 1x1 filter with stride 1 and no padding");
    if (!fg_is_float(dtype))
        return fg_refuse(why, "needs floats, got %s", fg_dtype_name(dtype));
    if (conv->groups != 1 || conv->channels > FG_LONGEST_FLOAT_SUM)
        return fg_refuse(why, "needs one group of at most %d channels, got %lld of %lld",
                         FG_LONGEST_FLOAT_SUM, (long long)conv->groups, (long long)conv->channels);
    fg_problem flat;
    return flatten(task->problem, &flat) ||
           fg_refuse(why, "needs packed images with channels first");
}

static bool is_f32_line(const fg_operand *operand)
{
    return operand->dtype == FG_F32 && operand->strides[FG_AXIS_W] == 1;
}

static void describe(const fg_task *task, fg_problem *flat, fg_pointwise *described)
{
    enum { LONGEST = 1024, COPIED_FLOATS = 1 << 15, MOST_STREAMS = 8 };
    flatten(task->problem, flat);
    const fg_conv *conv = &flat->conv;
    const int64_t width = fg_panel_width(fg_isa_of(task->target)), pixels = flat->shape[FG_AXIS_W];
    const int64_t wanted = task->target->units > 1 ? ITEMS_FOR_A_THREAD * task->target->units : 1;
    const int64_t count =
        fg_even_part(pixels, fg_min(LONGEST, COPIED_FLOATS / conv->channels), width);
    const int64_t spans = fg_divide_up(wanted, conv->batch * fg_divide_up(pixels, count));
    const int64_t rows = fg_round_up(fg_divide_up(conv->filters, spans), FG_POINTWISE_FILTERS);
    const int result = fg_problem_result(flat);
    *described = (fg_pointwise){
        {*conv, flat->slots[FG_SLOT_X].dtype, .block_filters = FG_POINTWISE_FILTERS,
         .tiling = fg_tile(flat, FG_AXIS_W, count, FG_AXIS_C, rows)},
        .reads_in_place = flat->slots[FG_SLOT_X].dtype == FG_F32 && conv->channels <= MOST_STREAMS,
        .result = result,
        .result_type = flat->slots[result].dtype,
        .pitch = fg_spread_pitch(fg_round_up(count, width))};
    const fg_simple_epilogue *simple = &described->simple;
    described->in_registers = fg_problem_simple_epilogue(flat, &described->simple) &&
                              is_f32_line(&flat->slots[simple->result]) &&
                              (simple->residual < 0 || is_f32_line(&flat->slots[simple->residual]));
    described->room = (FG_POINTWISE_FILTERS + conv->channels) * described->pitch;
}

FG_COST_TERMS struct {
    double copy_cycles;     /* for a vector of X */
    double block_cycles;    /* for each block of filters of an item */
    double evaluate_cycles; /* more, if the evaluator runs the epilogue */
} model = {.copy_cycles = 3, .block_cycles = 100, .evaluate_cycles = 300};

static double cost(const fg_task *task, const fg_config *config)
{
    (void)config;
    const fg_target *target = task->target;
    const fg_isa isa = fg_isa_of(target);
    fg_problem flat;
    fg_pointwise described;
    describe(task, &flat, &described);
    const fg_narrow *narrow = &described.narrow;
    const int64_t width = fg_panel_width(isa), pixels = flat.shape[FG_AXIS_W];
    const int64_t items = fg_tiling_items(&narrow->tiling), depth = flat.conv.channels;
    const double spans = (double)narrow->tiling.blocks[FG_AXIS_C],
                 stretches = (double)items / spans;
    const double blocks = (double)fg_narrow_blocks(narrow);
    const double words = (double)(flat.conv.batch * fg_round_up(pixels, width) * depth);
    /* The epilogue of a stretch that ends within a panel is the evaluator's. */
    const int64_t ragged = pixels % width ? (pixels - 1) % narrow->tiling.count + 1 : 0;
    const double evaluated = described.in_registers ? (double)ragged / (double)pixels : 1;
    const double cycles =
        (described.reads_in_place ? 0 : spans * words / fg_isa_lanes(isa) * model.copy_cycles) +
        stretches * blocks * (model.block_cycles + evaluated * model.evaluate_cycles);
    const double others =
        cycles / FG_CYCLES_PER_US +
        fg_cpu_program_cost(target, &flat.after, evaluated * (double)fg_problem_count(&flat));
    const double products =
        fg_multiply_cost(target, FG_WORD_F32, words / (double)width * blocks * FG_POINTWISE_FILTERS,
                         width, depth, INFINITY);
    const double bytes = fg_problem_slot_bytes(&flat, FG_SLOT_W);
    const double work =
        fg_overlapped_cost(products + others / target->units,
                           fg_weights_cost(target, bytes, stretches, target->units / spans, bytes));
    return fg_items_cost(target, work, items) + fg_narrow_packing_cost(task, narrow) +
           fg_traffic_cost(task);
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    (void)config;
    fg_isa isa = fg_isa_of(task->target);
    fg_problem flat;
    fg_pointwise described;
    describe(task, &flat, &described);
    fg_task own = *task;
    own.problem = &flat;
    fg_launch *launch =
        fg_narrow_append(&own, &described.narrow, sizeof described, 0, 1, "pointwise.c",
                         FG_PICK_NAME(isa, fg_conv_pointwise), recipe);
    if (!launch)
        return;
    launch->work = FG_PICK(isa, fg_conv_pointwise);
    launch->items = (size_t)fg_tiling_items(&described.narrow.tiling);
    int64_t bytes = task->target->units * described.room * (int64_t)sizeof(float);
    fg_launch_point(recipe, launch, &((fg_pointwise *)launch->parameters)->rooms,
                    fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, bytes));
}

const fg_solver fg_cpu_conv_pointwise = {"cpu_conv_pointwise",
                                         "direct",
                                         FG_ANCHOR_CONV,
                                         .applies = applies,
                                         .cost = cost,
                                         .build = build,
                                         .holds = fg_holds_where_it_applies};
