/* The convolution of last resort: the definition, one result at a time. It packs nothing and needs
 * no workspace. Sums are f64, which holds any length of float products well and, up to 2^37 terms,
 * integer ones exactly. */
#include "kernels/cpu/basic/basic.h"
#include "kernels/cpu/cost.h"
#include "kernels/cpu/elements.h"
#include "kernels/cpu/taps.h"

enum { LINE = 256 };

typedef struct parameters {
    fg_tiling tiling;
    fg_conv conv;
    fg_dtype x_type, w_type;
    fg_cpu_program after;
} parameters;

FG_INLINE double read_as(fg_dtype dtype, const void *data, int64_t offset)
{
    const void *element = fg_element_at(dtype, data, offset);
    if (dtype == FG_F32)
        return *(const float *)element;
    if (!fg_is_float(dtype))
        return dtype == FG_I8 ? *(const int8_t *)element : *(const uint8_t *)element;
    fg_halves half = {*(const uint16_t *)element};
    return (dtype == FG_F16 ? fg_from_f16(half) : fg_from_bf16(half))[0];
}

static double convolve(const parameters *given, const int64_t *at)
{
    const fg_conv *conv = &given->conv;
    const int64_t *x_strides = given->after.strides[FG_SLOT_X];
    const int64_t *w_strides = given->after.strides[FG_SLOT_W];
    int64_t group = at[FG_AXIS_C] / conv->filters, filter = at[FG_AXIS_C] % conv->filters;
    int64_t x_first = group * conv->x_group_stride + at[FG_AXIS_N] * x_strides[FG_AXIS_N];
    int64_t w_first = group * conv->w_group_stride + filter * w_strides[FG_AXIS_N];
    int64_t counts[FG_SPATIAL], x_steps[FG_SPATIAL];
    for (int axis = 0; axis < FG_SPATIAL; axis++) {
        fg_taps taps = fg_taps_inside(&conv->window, axis, at[FG_AXIS_D + axis]);
        if (!taps.count)
            return 0;
        counts[axis] = taps.count;
        x_steps[axis] = conv->window.dilation[axis] * x_strides[FG_AXIS_D + axis];
        x_first += taps.start * x_strides[FG_AXIS_D + axis];
        w_first += taps.first * w_strides[FG_AXIS_D + axis];
    }
    const void *x = given->after.pointers[FG_SLOT_X], *w = given->after.pointers[FG_SLOT_W];
    double sum = 0;
    int64_t tap[FG_SPATIAL] = {0};
    do {
        int64_t x_at = x_first + fg_offset(x_steps, tap, FG_SPATIAL);
        int64_t w_at = w_first + fg_offset(w_strides + FG_AXIS_D, tap, FG_SPATIAL);
        for (int64_t c = 0; c < conv->channels; c++)
            sum +=
                (read_as(given->x_type, x, x_at + c * x_strides[FG_AXIS_C]) - (double)conv->zero) *
                read_as(given->w_type, w, w_at + c * w_strides[FG_AXIS_C]);
    } while (fg_advance(tap, counts, FG_SPATIAL));
    return sum;
}

void fg_conv_plain(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const parameters *given = argument;
    union {
        float floats[LINE];
        uint32_t integers[LINE];
    } sums;
    fg_cpu_block block = fg_tiling_block(&given->tiling, item);
    int64_t at[FG_CONV_RANK];
    memcpy(at, block.at, sizeof at);
    for (int64_t i = 0; i < block.count; i++, at[block.axis]++) {
        double sum = convolve(given, at);
        if (fg_is_float(given->x_type))
            sums.floats[i] = (float)sum;
        else
            sums.integers[i] = (uint32_t)(int64_t)sum;
    }
    block.anchors = &sums;
    given->after.run(&given->after, &block);
}

static fg_tiling tile_conv(const fg_problem *problem)
{
    bool channels_last = problem->slots[fg_problem_result(problem)].strides[FG_AXIS_C] == 1;
    int axis = channels_last ? FG_AXIS_C : FG_AXIS_W;
    return fg_tile(problem, axis, fg_even_part(problem->shape[axis], LINE, 1), FG_AXIS_H, 1);
}

FG_COST_TERMS struct {
    double operation_cycles;
    double result_cycles;
} model = {.operation_cycles = 2, .result_cycles = 40};

static double cost(const fg_task *task, const fg_config *config)
{
    (void)config;
    const fg_problem *problem = task->problem;
    fg_tiling tiling = tile_conv(problem);
    double cycles = model.operation_cycles * fg_problem_operations(problem) +
                    model.result_cycles * (double)fg_problem_count(problem);
    return fg_pass_cost(task->target, problem, cycles / FG_CYCLES_PER_US, fg_tiling_items(&tiling));
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    (void)config;
    const fg_problem *problem = task->problem;
    fg_launch *launch =
        fg_recipe_launch(recipe, "conv_plain.c", "fg_conv_plain", sizeof(parameters));
    if (!launch)
        return;
    parameters *given = launch->parameters;
    given->tiling = tile_conv(problem);
    given->conv = problem->conv;
    given->x_type = problem->slots[FG_SLOT_X].dtype;
    given->w_type = problem->slots[FG_SLOT_W].dtype;
    fg_cpu_program_bind(recipe, launch, task->target, problem, &problem->after, NULL,
                        &given->after);
    launch->work = fg_conv_plain;
    launch->items = (size_t)fg_tiling_items(&given->tiling);
}

const fg_solver fg_cpu_conv_plain = {.name = "cpu_conv_plain",
                                     .algorithm = "direct",
                                     .anchor = FG_ANCHOR_CONV,
                                     .last_resort = true,
                                     .cost = cost,
                                     .build = build};
