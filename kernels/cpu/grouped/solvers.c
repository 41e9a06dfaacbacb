/* cpu_depthwise takes one channel and one filter a group, and cpu_grouped any other groups. */
#include <inttypes.h>
#include <string.h>

#include "kernels/cpu/cost.h"
#include "kernels/cpu/grouped/grouped.h"
#include "kernels/cpu/sums.h"

enum { DEPTHWISE, GROUPED };
enum { BLOCK, PREFETCH }; /* the configuration: vectors in a block, and whether to prefetch */

enum { LONGEST_SUM = FG_FOLDED_TAPS * FG_FOLDED_TAPS };
enum { EXACT_SUM = 512 }; /* of products of bytes, which are added as f32 */

enum { TALLEST_BAND = 32, LONGEST_RANGE = 256 }; /* output rows and columns in a work item */

/* How a problem is laid over vectors. */
typedef struct arrangement {
    fg_fetch fetch;
    bool converts; /* X is first copied to packed channels, of f32 if it is a float */
    bool folds;
    fg_dtype x_type;
    int lanes, width;
    int64_t vectors;
} arrangement;

static int64_t sum_length(const fg_conv *conv)
{
    return conv->channels * fg_product(conv->window.kernel, FG_SPATIAL);
}

static bool applies(const fg_task *task, fg_reason *why)
{
    const fg_conv *conv = &task->problem->conv;
    fg_dtype type = task->problem->slots[FG_SLOT_X].dtype;
    bool depthwise = conv->channels == 1 && conv->filters == 1;
    if (conv->groups == 1)
        return fg_refuse(why, "needs several groups, got one");
    if (depthwise != (task->solver->variant == DEPTHWISE))
        return fg_refuse(why,
                         "needs %s one channel or filter a group, got %" PRId64 " and %" PRId64,
                         depthwise ? "more than" : "no more than", conv->channels, conv->filters);
    int lanes = fg_isa_lanes(fg_isa_of(task->target));
    if (!fg_is_float(type) &&
        !(depthwise && conv->groups >= lanes && sum_length(conv) <= EXACT_SUM))
        return fg_refuse(why, "needs floats, or %d depthwise filters of at most %d taps, got %s",
                         lanes, EXACT_SUM, fg_dtype_name(type));
    if (sum_length(conv) > LONGEST_SUM)
        return fg_refuse(why, "needs at most %d terms in a sum, got %" PRId64, LONGEST_SUM,
                         sum_length(conv));
    return true;
}

static arrangement arrange(const fg_task *task)
{
    const fg_conv *conv = &task->problem->conv;
    const fg_operand *x = &task->problem->slots[FG_SLOT_X];
    int lanes = fg_isa_lanes(fg_isa_of(task->target));
    int64_t groups = lanes / fg_max(conv->channels, conv->filters); /* in one vector */
    arrangement plan = {.lanes = lanes};
    if (groups >= 2 && conv->groups * conv->channels >= lanes) {
        plan.fetch = groups == lanes ? FG_FETCH_PACKED : FG_FETCH_PERMUTED;
        plan.width = (int)(groups * conv->filters);
        plan.vectors = fg_divide_up(conv->groups, groups);
        plan.converts = conv->x_group_stride != conv->channels ||
                        (conv->channels > 1 && x->strides[FG_AXIS_C] != 1);
    } else {
        plan.fetch = FG_FETCH_BROADCAST;
        plan.width = (int)fg_min(conv->filters, lanes);
        plan.vectors = conv->groups * fg_divide_up(conv->filters, lanes);
    }
    plan.converts |= x->dtype != FG_F32 && plan.fetch != FG_FETCH_PACKED;
    plan.x_type = plan.converts && fg_is_float(x->dtype) ? FG_F32 : x->dtype;
    plan.folds = plan.x_type == FG_F32 && sum_length(conv) > FG_LONGEST_FLOAT_SUM;
    return plan;
}

static fg_filter_vector place_vector(const fg_conv *conv, const arrangement *plan,
                                     int64_t group_stride, int64_t index)
{
    if (plan->fetch == FG_FETCH_BROADCAST) {
        int64_t each = plan->vectors / conv->groups, group = index / each;
        int64_t filter = fg_min(index % each * plan->lanes, conv->filters - plan->width);
        return (fg_filter_vector){group * conv->filters + filter, group * group_stride};
    }
    int64_t groups = plan->width / conv->filters;
    int64_t group = fg_min(index * groups, conv->groups - groups), channel = group * conv->channels;
    int64_t loaded = fg_min(channel, conv->groups * conv->channels - plan->lanes);
    return (fg_filter_vector){group * conv->filters, loaded, (int32_t)(channel - loaded)};
}

static bool finishes_in_registers(const fg_problem *problem, const arrangement *plan,
                                  fg_simple_epilogue *epilogue)
{
    if (plan->width != plan->lanes || !fg_problem_simple_epilogue(problem, epilogue))
        return false;
    const int slots[] = {epilogue->result, epilogue->residual, epilogue->scale, epilogue->shift};
    for (int i = 0; i < FG_COUNT(slots); i++)
        if (slots[i] >= 0 && (problem->slots[slots[i]].dtype != FG_F32 ||
                              problem->slots[slots[i]].strides[FG_AXIS_C] != 1))
            return false;
    return true;
}

static int64_t input_count(const fg_conv *conv)
{
    return conv->batch * conv->groups * conv->channels * fg_product(conv->window.input, FG_SPATIAL);
}

/* The vectors whose inputs, weights and results for one strip fill L1, in whole cache lines. */
static int32_t block_in_cache(const fg_task *task, const arrangement *plan)
{
    const fg_conv *conv = &task->problem->conv;
    const fg_window *window = &conv->window;
    int64_t columns = fg_min(FG_STRIP * window->stride[2] + window->kernel[2], window->input[2]);
    int64_t vectors = window->kernel[0] * window->kernel[1] * columns + sum_length(conv) + FG_STRIP;
    int64_t filters = fg_round_up(task->target->l1_bytes / 4 / vectors + 1, 32);
    return (int32_t)(fg_min(filters, FG_BLOCK_FILTERS) / plan->lanes);
}

/* Prefetching pays if the input is not in L2 and there is enough arithmetic to hide it behind. */
static bool wants_prefetching(const fg_task *task)
{
    const fg_conv *conv = &task->problem->conv;
    return sum_length(conv) >= 32 &&
           4 * input_count(conv) > task->target->l2_bytes * task->target->units;
}

static int configs(const fg_task *task, fg_config found[FG_MAX_CONFIGS])
{
    arrangement plan = arrange(task);
    int32_t small = block_in_cache(task, &plan), large = FG_BLOCK_FILTERS / plan.lanes;
    int count = small < fg_min(large, plan.vectors) ? 4 : 2;
    for (int i = 0; i < count; i++)
        found[i] = (fg_config){{[BLOCK] = i < 2 ? small : large, [PREFETCH] = i % 2}};
    return count;
}

/* Threads get whole bands where they can, as the layers before and after share rows among them. */
static int64_t count_bands(const fg_task *task)
{
    const fg_conv *conv = &task->problem->conv;
    int64_t height = conv->window.output[1];
    int64_t sharing = fg_divide_up(task->target->units, conv->batch * conv->window.output[0]);
    return fg_min(height, fg_round_up(fg_divide_up(height, TALLEST_BAND), sharing));
}

/* Rows are cut only if they are very long, or too few for the threads. */
static int64_t count_ranges(const fg_task *task)
{
    const fg_conv *conv = &task->problem->conv;
    int64_t width = conv->window.output[2];
    int64_t others = conv->batch * conv->window.output[0] * count_bands(task);
    int64_t wanted =
        fg_max(fg_divide_up(width, LONGEST_RANGE), fg_divide_up(task->target->units, others));
    return fg_max(1, fg_min(wanted, width / 7));
}

static int64_t count_items(const fg_task *task)
{
    const fg_conv *conv = &task->problem->conv;
    return conv->batch * conv->window.output[0] * count_bands(task) * count_ranges(task);
}

FG_COST_TERMS struct {
    double slowdown;         /* against the peak rate */
    double loading_slowdown; /* more, unless the filter slides */
    double sliding_permute_cycles;
    double permute_cycles;
    double result_cycles;     /* for each vector */
    double transpose_cycles;  /* for each result, unless its channels are adjacent */
    double block_slowdown;    /* with a block that does not suit the cache */
    double prefetch_slowdown; /* with prefetching where it is not wanted, or the reverse */
    double convert_bytes;     /* moved for each element of x */
    double pack_cycles;       /* for each weight */
} model = {.slowdown = 1.2,
           .loading_slowdown = 1.8,
           .sliding_permute_cycles = 0.25,
           .permute_cycles = 0.6,
           .result_cycles = 3,
           .transpose_cycles = 1.5,
           .block_slowdown = 1.05,
           .prefetch_slowdown = 1.1,
           .convert_bytes = 8,
           .pack_cycles = 4};

static double arithmetic_cycles(const fg_target *target, const fg_conv *conv,
                                const arrangement *plan)
{
    const fg_window *window = &conv->window;
    int64_t taps = window->kernel[2], width = window->output[2];
    bool wide_filter =
        (taps == 5 || taps == 7) && plan->fetch == FG_FETCH_PACKED && plan->x_type == FG_F32;
    bool slides = (taps == 3 || wide_filter) && window->stride[2] <= 2 &&
                  window->dilation[2] == 1 && width >= 4 && !plan->folds;
    /* Unless the filter slides, each multiply-add needs a load, and perhaps a permutation. */
    double each = model.slowdown * fg_vector_cycles(target) * (slides ? 1 : model.loading_slowdown);
    if (plan->fetch == FG_FETCH_PERMUTED)
        each += slides ? model.sliding_permute_cycles : model.permute_cycles;
    int64_t columns = fg_min(fg_round_up(width, 7), fg_round_up(width, 4));
    double results =
        (double)(conv->batch * window->output[0] * window->output[1] * columns * plan->vectors);
    return results * ((double)sum_length(conv) * each + model.result_cycles);
}

static double cost(const fg_task *task, const fg_config *config)
{
    const fg_problem *problem = task->problem;
    const fg_target *target = task->target;
    const fg_conv *conv = &problem->conv;
    arrangement plan = arrange(task);
    double work = arithmetic_cycles(target, conv, &plan) / FG_CYCLES_PER_US;
    if (config->values[BLOCK] != block_in_cache(task, &plan))
        work *= model.block_slowdown;
    if (config->values[PREFETCH] != wants_prefetching(task))
        work *= model.prefetch_slowdown;
    fg_simple_epilogue epilogue;
    if (fg_cpu_finishes_codes(problem))
        work +=
            model.result_cycles * (double)fg_problem_count(problem) / plan.lanes / FG_CYCLES_PER_US;
    else if (!finishes_in_registers(problem, &plan, &epilogue))
        work += fg_cpu_program_cost(target, &problem->after, (double)fg_problem_count(problem));
    if (problem->slots[fg_problem_result(problem)].strides[FG_AXIS_C] > 1)
        work += model.transpose_cycles * (double)fg_problem_count(problem) / FG_CYCLES_PER_US;
    double total =
        fg_items_cost(target, work / target->units, count_items(task)) + fg_traffic_cost(task);
    if (plan.converts)
        total += target->launch_us +
                 model.convert_bytes * (double)input_count(conv) / target->bytes_rate;
    if (!problem->slots[FG_SLOT_W].constant)
        total += target->launch_us + model.pack_cycles *
                                         (double)(plan.vectors * plan.width * sum_length(conv)) /
                                         FG_CYCLES_PER_US / target->units;
    return total;
}

/* Copies X to scratch with its channels packed, and sets the copy's strides. */
static fg_buffer convert_input(const fg_task *task, fg_dtype dtype, int64_t *strides,
                               fg_recipe *recipe)
{
    const fg_conv *conv = &task->problem->conv;
    const int64_t *input = conv->window.input;
    strides[FG_AXIS_C] = 1;
    strides[FG_AXIS_W] = conv->groups * conv->channels;
    strides[FG_AXIS_H] = input[2] * strides[FG_AXIS_W];
    strides[FG_AXIS_D] = input[1] * strides[FG_AXIS_H];
    strides[FG_AXIS_N] = input[0] * strides[FG_AXIS_D];
    /* The groups make one more axis, after the others. */
    const int64_t shape[] = {conv->batch, conv->channels, input[0],
                             input[1],    input[2],       conv->groups};
    fg_operand from = task->problem->slots[FG_SLOT_X], to = {.dtype = dtype};
    memcpy(to.strides, strides, FG_CONV_RANK * sizeof *strides);
    from.strides[FG_CONV_RANK] = conv->x_group_stride;
    to.strides[FG_CONV_RANK] = conv->channels;
    fg_problem copy;
    fg_problem_copy(&copy, FG_COUNT(shape), shape, &from, &to, task->problem->wide);
    const fg_buffer buffers[] = {
        fg_slot(FG_SLOT_X), fg_recipe_buffer(recipe, FG_SPACE_SCRATCH,
                                             (int64_t)fg_dtype_size(dtype) * input_count(conv))};
    fg_cpu_append_map(task->target, &copy, buffers, recipe);
    return buffers[1];
}

static fg_buffer pack_weights(const fg_task *task, const arrangement *plan, fg_recipe *recipe)
{
    const fg_conv *conv = &task->problem->conv;
    const fg_operand *w = &task->problem->slots[FG_SLOT_W];
    fg_isa isa = fg_isa_of(task->target);
    int64_t bytes = 4 * plan->vectors * plan->lanes * sum_length(conv);
    fg_buffer weights =
        fg_recipe_buffer(recipe, w->constant ? FG_SPACE_PACKED : FG_SPACE_SCRATCH, bytes);
    fg_launch *launch =
        fg_recipe_launch(recipe, "strips.c", FG_PICK_NAME(isa, fg_grouped_pack),
                         sizeof(fg_grouped_packing) + (size_t)plan->vectors * sizeof(int64_t));
    if (!launch)
        return weights;
    fg_grouped_packing *given = launch->parameters;
    *given = (fg_grouped_packing){w->dtype, plan->width, conv->channels, conv->filters,
                                  .group_stride = conv->w_group_stride};
    memcpy(given->kernel, conv->window.kernel, sizeof given->kernel);
    memcpy(given->strides, w->strides, sizeof given->strides);
    for (int64_t i = 0; i < plan->vectors; i++)
        given->first_filters[i] = place_vector(conv, plan, 0, i).filter;
    fg_launch_point(recipe, launch, &given->source, fg_slot(FG_SLOT_W));
    fg_launch_point(recipe, launch, &given->weights, weights);
    launch->once = w->constant;
    launch->work = FG_PICK(isa, fg_grouped_pack);
    launch->items = (size_t)plan->vectors;
    return weights;
}

static void lay_out(const fg_conv *conv, const arrangement *plan, fg_grouped_parameters *given)
{
    given->conv = *conv;
    given->fetch = plan->fetch;
    given->x_type = plan->x_type;
    given->folds = plan->folds;
    given->width = plan->width;
    given->vector_count = plan->vectors;
    int64_t group_stride = plan->converts ? conv->channels : conv->x_group_stride;
    for (int64_t i = 0; i < plan->vectors; i++)
        given->vectors[i] = place_vector(conv, plan, group_stride, i);
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    const fg_problem *problem = task->problem;
    fg_isa isa = fg_isa_of(task->target);
    arrangement plan = arrange(task);
    fg_buffer weights = pack_weights(task, &plan, recipe);
    int64_t strides[FG_CONV_RANK];
    memcpy(strides, problem->slots[FG_SLOT_X].strides, sizeof strides);
    fg_buffer x =
        plan.converts ? convert_input(task, plan.x_type, strides, recipe) : fg_slot(FG_SLOT_X);
    size_t bytes = sizeof(fg_grouped_parameters) + (size_t)plan.vectors * sizeof(fg_filter_vector);
    fg_launch *launch =
        fg_recipe_launch(recipe, "strips.c", FG_PICK_NAME(isa, fg_grouped_conv), bytes);
    if (!launch)
        return;
    fg_grouped_parameters *given = launch->parameters;
    lay_out(&problem->conv, &plan, given);
    fg_launch_point(recipe, launch, &given->weights, weights);
    fg_launch_point(recipe, launch, &given->source, x);
    memcpy(given->strides, strides, sizeof strides);
    given->block = config->values[BLOCK];
    given->prefetches = config->values[PREFETCH];
    given->ranges = count_ranges(task);
    given->bands = count_bands(task);
    given->simple = finishes_in_registers(problem, &plan, &given->epilogue);
    fg_cpu_program_bind(recipe, launch, task->target, problem, &problem->after, NULL,
                        &given->after);
    launch->work = FG_PICK(isa, fg_grouped_conv);
    launch->items = (size_t)count_items(task);
}

#define GROUPED_SOLVER(title, which)                                                          \
    {                                                                                         \
        .name = "cpu_" title, .algorithm = title, .anchor = FG_ANCHOR_CONV, .variant = which, \
        .applies = applies, .configs = configs, .cost = cost, .build = build,                 \
        .holds = fg_holds_where_it_applies                                                    \
    }

static const fg_solver depthwise = GROUPED_SOLVER("depthwise", DEPTHWISE);
static const fg_solver grouped = GROUPED_SOLVER("grouped", GROUPED);

const fg_solver *const fg_cpu_grouped_solvers[] = {&depthwise, &grouped, NULL};

static fg_band_kernel band_kernel(const fg_task *task, const fg_config *config)
{
    (void)config;
    return (fg_band_kernel){FG_PICK(fg_isa_of(task->target), fg_grouped_band),
                            arrange(task).converts};
}

const fg_band_solver fg_cpu_depthwise_bands = {&depthwise, band_kernel};
const fg_band_solver fg_cpu_grouped_bands = {&grouped, band_kernel};
