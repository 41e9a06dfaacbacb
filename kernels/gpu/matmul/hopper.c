/* A batch of matrix products on gemm_hopper.hip, posed as the groups of a 1x1 convolution. */
#include <string.h>

#include "kernels/gpu/gemm/hopper.h"

typedef struct posed {
    fg_problem problem;
    fg_task task;
} posed;

/* The stride from one of an operand's matrices to the next, or -1 if they are not evenly spaced. */
static int64_t batch_stride(const fg_problem *problem, int slot)
{
    int64_t stride = 0, count = 1;
    for (int axis = fg_row_axis(problem) - 1; axis >= 0; axis--) {
        int64_t own = problem->slots[slot].strides[axis];
        if (count == 1)
            stride = own;
        else if (problem->shape[axis] > 1 && own != stride * count)
            return -1;
        count *= problem->shape[axis];
    }
    return stride;
}

/* The last three batch axes become N, D and H, and the rows W. */
static void move_axes(const fg_problem *product, const int64_t *from, int64_t absent, int64_t *to)
{
    static const int axes[] = {FG_AXIS_C, FG_AXIS_W, FG_AXIS_H, FG_AXIS_D, FG_AXIS_N};
    memset(to, 0, FG_MAX_RANK * sizeof *to);
    for (int i = 0; i < FG_CONV_RANK; i++)
        to[axes[i]] = i < product->rank ? from[product->rank - 1 - i] : absent;
}

static void pose(const fg_task *task, posed *made)
{
    const fg_problem *product = task->problem;
    fg_problem *problem = &made->problem;
    *problem = *product;
    problem->anchor = FG_ANCHOR_CONV;
    problem->rank = FG_CONV_RANK;
    move_axes(product, product->shape, 1, problem->shape);
    for (int slot = 0; slot < problem->slot_count; slot++) {
        int64_t *strides = problem->slots[slot].strides;
        const int64_t *given = product->slots[slot].strides;
        if (slot > FG_SLOT_B) {
            move_axes(product, given, 0, strides);
            continue;
        }
        memset(strides, 0, sizeof problem->slots[slot].strides);
        strides[FG_AXIS_N] = given[fg_row_axis(product) + slot];
        strides[FG_AXIS_C] = product->matmul.steps[slot];
    }
    problem->conv = (fg_conv){.batch = problem->shape[FG_AXIS_W],
                              .groups = fg_product(product->shape, fg_row_axis(product)),
                              .channels = product->matmul.depth,
                              .filters = problem->shape[FG_AXIS_C],
                              .x_group_stride = batch_stride(product, FG_SLOT_A),
                              .w_group_stride = batch_stride(product, FG_SLOT_B)};
    fg_window *window = &problem->conv.window;
    for (int axis = 0; axis < FG_SPATIAL; axis++)
        window->input[axis] = window->output[axis] = window->kernel[axis] = window->stride[axis] =
            window->dilation[axis] = 1;
    /* A packing would follow the batch. */
    problem->slots[FG_SLOT_W].constant = false;
    made->task = *task;
    made->task.solver = &fg_gemm_hopper_solver;
    made->task.problem = problem;
}

static bool can_pose(const fg_task *task, fg_reason *why)
{
    const fg_problem *product = task->problem;
    fg_dtype a = product->slots[FG_SLOT_A].dtype, b = product->slots[FG_SLOT_B].dtype;
    if (!fg_hopper_multiplies(task, a, why))
        return false;
    if (fg_is_float(a) ? a != b : b != FG_I8)
        return fg_refuse(why, "needs floats of one type, or i8 on the right, got %s and %s",
                         fg_dtype_name(a), fg_dtype_name(b));
    if (product->rank > FG_CONV_RANK &&
        fg_product(product->shape, product->rank - FG_CONV_RANK) > 1)
        return fg_refuse(why, "needs at most three batch axes");
    return (batch_stride(product, FG_SLOT_A) >= 0 && batch_stride(product, FG_SLOT_B) >= 0) ||
           fg_refuse(why, "needs each operand's matrices to be evenly spaced");
}

static bool applies(const fg_task *task, fg_reason *why)
{
    posed made;
    pose(task, &made);
    return can_pose(task, why) && fg_gemm_hopper_solver.applies(&made.task, why);
}

static int configs(const fg_task *task, fg_config all[FG_MAX_CONFIGS])
{
    posed made;
    pose(task, &made);
    return fg_gemm_hopper_solver.configs(&made.task, all);
}

static double cost(const fg_task *task, const fg_config *config)
{
    posed made;
    pose(task, &made);
    return fg_gemm_hopper_solver.cost(&made.task, config);
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    posed made;
    pose(task, &made);
    fg_gemm_hopper_solver.build(&made.task, config, recipe);
}

static bool holds(const fg_task *task, const fg_config *config)
{
    posed made;
    pose(task, &made);
    return can_pose(task, &(fg_reason){0}) && fg_gemm_hopper_solver.holds(&made.task, config);
}

const fg_solver fg_gemm_matmul_solver = {.name = "gpu_matmul_hopper",
                                         .algorithm = "matmul",
                                         .anchor = FG_ANCHOR_MATMUL,
                                         .gpu = true,
                                         .applies = applies,
                                         .configs = configs,
                                         .cost = cost,
                                         .build = build,
                                         .holds = holds};
