/* The launches that lay x and the weights out for a main loop. */
#include "kernels/gpu/gemm/gemm.h"

#include <stdlib.h>
#include <string.h>

#include "base/integer.h"

enum { GROUP, ROW, DEPTH, HEIGHT, WIDTH, CHANNEL, RANK };
enum { THREADS = 256 };

typedef struct arrangement {
    int slot;
    int64_t first, strides[RANK]; /* in the source */
    int64_t from[RANK], to[RANK]; /* sizes; the result is packed */
    int64_t left;
    int filter_run, tf32_parts;
    fg_space space;
} arrangement;

static void describe(const arrangement *plan, int64_t run, int64_t run_bytes, fg_gemm_arrange *p)
{
    const int64_t *from = plan->strides;
    memcpy(p->from_strides, from, sizeof plan->strides);
    for (int axis = 0; axis < CHANNEL; axis++)
        p->to_strides[axis] = fg_product(plan->to + axis + 1, CHANNEL - axis);
    p->rows = plan->from[ROW];
    p->width = plan->from[WIDTH];
    p->channels = plan->from[CHANNEL];
    p->left = plan->left;
    p->filter_run = plan->filter_run;
    p->plane = fg_product(plan->to, RANK);
    p->count = p->plane / run;
    p->to_rows = fg_gpu_divisor(plan->to[ROW]);
    p->to_depth = fg_gpu_divisor(plan->to[DEPTH]);
    p->to_height = fg_gpu_divisor(plan->to[HEIGHT]);
    p->to_width = fg_gpu_divisor(plan->to[WIDTH]);
    p->rows_first = from[ROW] && (!from[WIDTH] || llabs(from[ROW]) < llabs(from[WIDTH]));
    int64_t runs = plan->to[CHANNEL] / run, sector = 32 / run_bytes;
    int64_t near = from[CHANNEL] == 1 || runs % sector ? runs : sector;
    p->near_runs = fg_gpu_divisor(near);
    p->far_runs = fg_gpu_divisor(runs / near);
}

static fg_buffer append(const fg_gemm *gemm, const arrangement *plan, fg_recipe *recipe)
{
    const fg_operand *source = &gemm->task->problem->slots[plan->slot];
    int64_t bytes = fg_product(plan->to, RANK) * gemm->element_bytes;
    fg_buffer result = fg_recipe_buffer(recipe, plan->space, bytes * fg_max(1, plan->tf32_parts));
    fg_launch *launch = fg_gpu_launch(recipe, gemm->task->target, gemm->wide, "gemm_arrange.hip",
                                      "gemm_arrange", sizeof(fg_gemm_arrange));
    if (!launch)
        return result;
    int64_t run = fg_min(16 / gemm->element_bytes, plan->to[CHANNEL] & -plan->to[CHANNEL]);
    fg_gpu_define_type(launch, "From", source->dtype);
    fg_gpu_define_type(launch, "To", fg_is_float(gemm->dtype) ? gemm->dtype : source->dtype);
    fg_gpu_define(launch, "CHANNEL_RUN", run);
    fg_gpu_define(launch, "TF32_PARTS", plan->tf32_parts);
    fg_gemm_arrange *p = launch->parameters;
    describe(plan, run, run * gemm->element_bytes, p);
    fg_buffer from = fg_slot(plan->slot);
    from.offset += plan->first * (int64_t)fg_dtype_size(source->dtype);
    fg_launch_point(recipe, launch, &p->from, from);
    fg_launch_point(recipe, launch, &p->to, result);
    launch->block[0] = THREADS;
    fg_gemm_set_grid(launch, fg_divide_up(p->count, THREADS));
    launch->once = plan->space == FG_SPACE_PACKED;
    launch->overlaps = !launch->once;
    return result;
}

static bool copies_x(const fg_gemm *gemm)
{
    return gemm->input == FG_GEMM_COPIED || gemm->input == FG_GEMM_IM2COL;
}

fg_buffer fg_gemm_append_input(const fg_gemm *gemm, fg_recipe *recipe)
{
    if (!copies_x(gemm))
        return fg_slot(FG_SLOT_X);
    const fg_conv *conv = &gemm->task->problem->conv;
    const int64_t *input = conv->window.input, *x = gemm->task->problem->slots[FG_SLOT_X].strides;
    const arrangement plan = {
        .slot = FG_SLOT_X,
        .strides = {conv->x_group_stride, x[FG_AXIS_N], x[FG_AXIS_D], x[FG_AXIS_H], x[FG_AXIS_W],
                    x[FG_AXIS_C]},
        .from = {conv->groups, conv->batch, input[0], input[1], input[2], conv->channels},
        .to = {conv->groups, conv->batch, input[0], input[1], gemm->copy_width,
               gemm->pixel_channels},
        .left = gemm->input == FG_GEMM_IM2COL ? conv->window.pad[2] : 0,
        .space = FG_SPACE_SCRATCH};
    return append(gemm, &plan, recipe);
}

fg_buffer fg_gemm_append_weights(const fg_gemm *gemm, fg_recipe *recipe)
{
    if (gemm->weights != FG_WEIGHTS_PACKED)
        return fg_slot(FG_SLOT_W);
    const fg_problem *problem = gemm->task->problem;
    const fg_conv *conv = &problem->conv;
    const int64_t *kernel = (gemm->input == FG_GEMM_IM2COL ? conv : &gemm->conv)->window.kernel;
    int64_t channels = gemm->input == FG_GEMM_IM2COL ? gemm->pixel_channels : gemm->tap_depth;
    int64_t width = gemm->conv.window.kernel[2] * gemm->tap_depth / channels;
    int64_t rows = fg_gemm_weight_rows(gemm);
    const int64_t *w = problem->slots[FG_SLOT_W].strides;
    arrangement plan = {
        .slot = FG_SLOT_W,
        .first = gemm->first_weight,
        .strides = {conv->w_group_stride, w[FG_AXIS_N], w[FG_AXIS_D], w[FG_AXIS_H], w[FG_AXIS_W],
                    w[FG_AXIS_C]},
        .from = {conv->groups, conv->filters, kernel[0], kernel[1], kernel[2], conv->channels},
        .to = {conv->groups, rows, kernel[0], kernel[1], width, channels},
        .filter_run = gemm->wgmma_order ? gemm->filter_run : 0,
        .tf32_parts = gemm->tf32_parts,
        .space = problem->slots[FG_SLOT_W].constant ? FG_SPACE_PACKED : FG_SPACE_SCRATCH};
    /* Flattened weights follow x: the last four axes are its channels, depth, height and width. */
    for (int i = 0; gemm->input == FG_GEMM_FLATTENED && i <= FG_SPATIAL; i++) {
        plan.strides[DEPTH + i] = w[FG_AXIS_C + i];
        plan.from[DEPTH + i] = plan.to[DEPTH + i] = i ? conv->window.input[i - 1] : conv->channels;
    }
    return append(gemm, &plan, recipe);
}

/* Few channels are padded to 16 bytes or more, and few filters to a tile. x can be read in place
 * instead, so its copy has the tighter limit. */
bool fg_gemm_copies_fit(const fg_gemm *gemm, fg_reason *why)
{
    const double trifle = 32 << 20, own = fg_problem_bytes(gemm->task->problem);
    double x = copies_x(gemm) ? (double)fg_gemm_copy_elements(gemm) * gemm->element_bytes : 0;
    double weights = gemm->weights != FG_WEIGHTS_PACKED
                         ? 0
                         : (double)fg_gemm_weight_plane(gemm) * gemm->element_bytes *
                               (double)fg_max(1, gemm->tf32_parts);
    return 2 * x + weights <= 4 * own + trifle ||
           fg_refuse(why, "would pad its operands to %.0f bytes, for tensors of %.0f", x + weights,
                     own);
}

FG_COST_TERMS struct {
    double copy_efficiency; /* as a share of main memory's rate */
} model = {.copy_efficiency = 0.6};

static double copy_cost(const fg_gemm *gemm, int64_t elements)
{

    const fg_target *target = gemm->task->target;
    return target->launch_us + 2 * (double)elements * gemm->element_bytes /
                                   (model.copy_efficiency * target->bytes_rate);
}

double fg_gemm_input_cost(const fg_gemm *gemm)
{
    return copies_x(gemm) ? copy_cost(gemm, fg_gemm_copy_elements(gemm)) : 0;
}

double fg_gemm_weights_cost(const fg_gemm *gemm)
{
    if (gemm->task->problem->slots[FG_SLOT_W].constant || gemm->weights != FG_WEIGHTS_PACKED)
        return 0;
    return copy_cost(gemm, fg_gemm_weight_plane(gemm) * fg_max(1, gemm->tf32_parts));
}
