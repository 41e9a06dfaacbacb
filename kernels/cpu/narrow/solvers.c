/* cpu_conv_planes, cpu_pool_planes and cpu_conv_dots. */
#include <string.h>

#include "kernels/cpu/cost.h"
#include "kernels/cpu/narrow/solvers.h"

enum { DEPTH, HEIGHT, WIDTH };
enum { MOST_FILTERS = 16, LARGEST_PATCH = 1 << 18 };

static fg_conv conv_of(const fg_problem *problem)
{
    if (problem->anchor == FG_ANCHOR_CONV)
        return problem->conv;
    return (fg_conv){.batch = problem->shape[FG_AXIS_N],
                     .groups = problem->shape[FG_AXIS_C],
                     .channels = 1,
                     .filters = 1,
                     .x_group_stride = problem->slots[FG_SLOT_X].strides[FG_AXIS_C],
                     .window = problem->pool.window};
}

static int64_t count_terms(const fg_conv *conv)
{
    return conv->channels * fg_product(conv->window.kernel, FG_SPATIAL);
}

/* Its tiles have one group as their channel. */
static void describe(const fg_problem *problem, int axis, int64_t count, int row_axis, int64_t rows,
                     fg_narrow *narrow)
{
    narrow->conv = conv_of(problem);
    narrow->dtype = problem->slots[FG_SLOT_X].dtype;
    narrow->block_filters = fg_even_part(narrow->conv.filters, FG_NARROW_FILTERS, 1);
    fg_problem space = {.rank = FG_CONV_RANK};
    memcpy(space.shape, problem->shape, sizeof space.shape);
    space.shape[FG_AXIS_C] = narrow->conv.groups;
    narrow->tiling = fg_tile(&space, axis, count, row_axis, rows);
}

static bool has_few_filters(const fg_conv *conv, fg_reason *why)
{
    return conv->filters <= MOST_FILTERS ||
           fg_refuse(why, "needs at most %d filters in a group, got %lld", MOST_FILTERS,
                     (long long)conv->filters);
}

static bool pools_whole_planes(const fg_problem *problem)
{
    const fg_window *window = &problem->pool.window;
    bool whole = problem->anchor == FG_ANCHOR_POOL;
    for (int64_t axis = WIDTH, inside = 1; whole && axis >= 0; inside *= window->input[axis--])
        whole = window->output[axis] == 1 && window->kernel[axis] == window->input[axis] &&
                !window->pad[axis] &&
                (window->input[axis] == 1 ||
                 (window->dilation[axis] == 1 &&
                  problem->slots[FG_SLOT_X].strides[FG_AXIS_D + axis] == inside));
    return whole;
}

static void describe_planes(const fg_task *task, fg_planes *planes)
{
    enum { WIDEST = 512, TILE_FLOATS = 2048, WHOLE_FLOATS = 1 << 16 };
    const fg_problem *problem = task->problem;
    const fg_conv conv = conv_of(problem);
    const fg_window *window = &conv.window;
    *planes = (fg_planes){.reduction = FG_SUM, .counted = *window};
    if (problem->anchor == FG_ANCHOR_POOL)
        planes->reduction = problem->pool.reduction;
    if (pools_whole_planes(problem)) {
        int64_t most = fg_min(FG_PLANE_RUN, WHOLE_FLOATS / count_terms(&conv));
        describe(problem, FG_AXIS_C, fg_even_part(conv.groups, most, 1), FG_AXIS_N, 1,
                 &planes->narrow);
        return;
    }
    for (int axis = DEPTH; axis <= WIDTH && planes->reduction == FG_MEAN; axis++) {
        if (!problem->pool.count_pad)
            continue;
        planes->counted.input[axis] += window->pad[axis] + window->pad_end[axis];
        planes->counted.pad[axis] = 0;
    }
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        int64_t reach = (window->kernel[axis] - 1) * window->dilation[axis];
        planes->phases[axis - HEIGHT] = fg_min(window->stride[axis], reach + 1);
        planes->extra[axis - HEIGHT] = reach / window->stride[axis];
    }
    int64_t count = fg_even_part(window->output[WIDTH], WIDEST, FG_MOST_LANES);
    int64_t rows =
        fg_even_part(window->output[HEIGHT], fg_max(TILE_FLOATS / count, 2 * planes->extra[0]), 1);
    describe(problem, FG_AXIS_W, count, FG_AXIS_H, rows, &planes->narrow);
    /* The epilogue reads whole vectors in place. */
    planes->pitch = count + planes->extra[1];
    planes->sums = fg_round_up(rows * planes->pitch + FG_MOST_LANES, FG_PLANE_RUN);
    planes->plane =
        fg_round_up((rows + planes->extra[0]) * planes->pitch + 2 * FG_PLANE_RUN, FG_MOST_LANES);
    planes->room = planes->phases[0] * planes->phases[1] * planes->plane +
                   planes->narrow.block_filters * planes->sums;
}

static bool planes_apply(const fg_task *task, fg_reason *why)
{
    const fg_problem *problem = task->problem;
    const fg_conv conv = conv_of(problem);
    const fg_operand *x = &problem->slots[FG_SLOT_X];
    if (!fg_is_float(x->dtype))
        return fg_refuse(why, "needs floats, got %s", fg_dtype_name(x->dtype));
    if (pools_whole_planes(problem))
        return true;
    if (x->strides[FG_AXIS_W] != 1)
        return fg_refuse(why, "needs x with channels first");
    if (count_terms(&conv) > FG_LONGEST_FLOAT_SUM)
        return fg_refuse(why, "needs at most %d terms in a window, got %lld", FG_LONGEST_FLOAT_SUM,
                         (long long)count_terms(&conv));
    double span = 1;
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        span *= 1 + (double)(conv.window.kernel[axis] - 1) * (double)conv.window.dilation[axis];
    fg_planes planes = {.room = INT64_MAX};
    if (span <= LARGEST_PATCH)
        describe_planes(task, &planes);
    return has_few_filters(&conv, why) &&
           (planes.room <= LARGEST_PATCH ||
            fg_refuse(why, "needs a window that spans fewer pixels"));
}

/* In cycles for a vector, unless they say otherwise. */
FG_COST_TERMS struct {
    double tap_cycles;
    double copy_cycles;
    double row_cycles;     /* for each row that is copied */
    double item_cycles;    /* for each filter of an item */
    double scatter_cycles; /* for each result that is stored alone */
    double dot_cycles;
    double dot_tap_cycles;    /* for each tap of each result */
    double dot_result_cycles; /* for each result */
} model = {.tap_cycles = 1,
           .copy_cycles = 4,
           .row_cycles = 40,
           .item_cycles = 500,
           .scatter_cycles = 4,
           .dot_cycles = 0.7,
           .dot_tap_cycles = 2,
           .dot_result_cycles = 10};

static double finish_cost(const fg_task *task, const fg_narrow *narrow, double cycles)
{
    const fg_problem *problem = task->problem;
    const fg_target *target = task->target;
    double count = (double)fg_problem_count(problem);
    cycles += (double)(fg_narrow_items(narrow) * narrow->block_filters) * model.item_cycles;
    /* Results that lie apart along the tile are stored one by one. */
    cycles += problem->slots[fg_problem_result(problem)].strides[narrow->tiling.axis] > 2
                  ? count * model.scatter_cycles
                  : 0;
    double work = cycles / FG_CYCLES_PER_US + fg_cpu_program_cost(target, &problem->after, count);
    return fg_items_cost(target, work / target->units, fg_narrow_items(narrow)) +
           fg_narrow_packing_cost(task, narrow) + fg_traffic_cost(task);
}

static double planes_cost(const fg_task *task, const fg_config *config)
{
    (void)config;
    fg_planes planes;
    describe_planes(task, &planes);
    const fg_narrow *narrow = &planes.narrow;
    double lanes = fg_isa_lanes(fg_isa_of(task->target));
    double terms = (double)count_terms(&narrow->conv);
    if (!planes.room)
        return finish_cost(task, narrow,
                           (double)fg_problem_count(task->problem) *
                               (terms / lanes * model.tap_cycles + model.row_cycles));
    double rows =
        (double)(narrow->conv.channels * narrow->conv.window.kernel[DEPTH] * planes.phases[0] *
                 planes.phases[1] * (narrow->tiling.rows + planes.extra[0]));
    double copying = narrow->conv.window.stride[WIDTH] > 2 ? lanes : model.copy_cycles;
    double item = rows * (model.row_cycles + (double)planes.pitch / lanes * copying) +
                  (double)(narrow->block_filters * planes.sums) / lanes *
                      (terms * model.tap_cycles + model.copy_cycles);
    return finish_cost(task, narrow, item * (double)fg_narrow_items(narrow));
}

static void planes_build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    (void)config;
    fg_isa isa = fg_isa_of(task->target);
    fg_planes described;
    describe_planes(task, &described);
    const fg_window *window = &described.narrow.conv.window;
    bool whole = !described.room;
    int64_t taps = whole ? 0 : window->kernel[HEIGHT] * window->kernel[WIDTH];
    fg_launch *launch = fg_narrow_append(
        task, &described.narrow, sizeof described, (size_t)taps * sizeof(int32_t), 1, "planes.c",
        whole ? FG_PICK_NAME(isa, fg_planes_whole) : FG_PICK_NAME(isa, fg_planes_slide), recipe);
    if (!launch)
        return;
    launch->work = whole ? FG_PICK(isa, fg_planes_whole) : FG_PICK(isa, fg_planes_slide);
    fg_planes *planes = launch->parameters;
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t row = tap / window->kernel[WIDTH] * window->dilation[HEIGHT];
        int64_t column = tap % window->kernel[WIDTH] * window->dilation[WIDTH];
        int64_t phase =
            row % window->stride[HEIGHT] * planes->phases[1] + column % window->stride[WIDTH];
        planes->offsets[tap] =
            (int32_t)(phase * planes->plane + row / window->stride[HEIGHT] * planes->pitch +
                      column / window->stride[WIDTH]);
    }
    int64_t bytes = task->target->units * planes->room * (int64_t)sizeof(float);
    if (!whole)
        fg_launch_point(recipe, launch, &planes->rooms,
                        fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, bytes));
}

static void describe_dots(const fg_problem *problem, fg_narrow *narrow)
{
    int axis = problem->shape[FG_AXIS_W] > 1 ? FG_AXIS_W : FG_AXIS_N;
    *narrow = (fg_narrow){0};
    describe(problem, axis, fg_even_part(problem->shape[axis], FG_DOT_PIXELS, 4), FG_AXIS_C, 1,
             narrow);
}

static bool dots_apply(const fg_task *task, fg_reason *why)
{
    const fg_operand *x = &task->problem->slots[FG_SLOT_X];
    if (x->dtype != FG_F32)
        return fg_refuse(why, "needs f32, got %s", fg_dtype_name(x->dtype));
    if (x->strides[FG_AXIS_C] != 1)
        return fg_refuse(why, "needs x with channels last");
    return has_few_filters(&task->problem->conv, why);
}

static double dots_cost(const fg_task *task, const fg_config *config)
{
    (void)config;
    fg_narrow narrow;
    describe_dots(task->problem, &narrow);
    const fg_conv *conv = &narrow.conv;
    double vectors = (double)fg_divide_up(conv->channels, fg_isa_lanes(fg_isa_of(task->target)));
    double result = (double)fg_product(conv->window.kernel, FG_SPATIAL) *
                        (vectors * model.dot_cycles + model.dot_tap_cycles) +
                    model.dot_result_cycles;
    double results = (double)fg_problem_count(task->problem) / (double)conv->filters *
                     (double)(fg_narrow_blocks(&narrow) * narrow.block_filters);
    return finish_cost(task, &narrow, result * results) +
           fg_problem_slot_bytes(task->problem, FG_SLOT_W) / task->target->bytes_rate;
}

static void dots_build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    (void)config;
    fg_isa isa = fg_isa_of(task->target);
    fg_narrow narrow;
    describe_dots(task->problem, &narrow);
    fg_launch *launch = fg_narrow_append(task, &narrow, sizeof narrow, 0, fg_isa_lanes(isa),
                                         "dots.c", FG_PICK_NAME(isa, fg_conv_dots), recipe);
    if (launch)
        launch->work = FG_PICK(isa, fg_conv_dots);
}

#define SOLVER(title, kind, family, prefix, test)                                               \
    &(const fg_solver)                                                                          \
    {                                                                                           \
        title, kind, family, .applies = (test), .cost = prefix##_cost, .build = prefix##_build, \
                             .holds = fg_holds_where_it_applies                                 \
    }

const fg_solver *const fg_cpu_narrow_solvers[] = {
    SOLVER("cpu_conv_planes", "direct", FG_ANCHOR_CONV, planes, planes_apply),
    SOLVER("cpu_pool_planes", "pool", FG_ANCHOR_POOL, planes, planes_apply),
    SOLVER("cpu_conv_dots", "direct", FG_ANCHOR_CONV, dots, dots_apply), &fg_cpu_conv_pointwise,
    NULL};
