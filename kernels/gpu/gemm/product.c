#include "kernels/gpu/gemm/product.h"

#include <math.h>
#include <string.h>

#include "kernels/gpu/gemm/gemm.h"

enum { SLOT_RESULT = 2 };

/* The products as a grouped 1x1 convolution, whose batch is their rows. Its space differs from
 * a convolution's: the groups' results follow one another along the rows, not the channels. */
static void pose(const fg_task *task, const fg_product_shape *shape, fg_problem *problem)
{
    memset(problem, 0, sizeof *problem);
    problem->anchor = FG_ANCHOR_CONV;
    problem->rank = FG_CONV_RANK;
    problem->shape[FG_AXIS_N] = shape->count * shape->rows;
    problem->shape[FG_AXIS_C] = shape->columns;
    problem->conv = (fg_conv){.batch = shape->rows,
                              .groups = shape->count,
                              .channels = shape->depth,
                              .filters = shape->columns,
                              .x_group_stride = shape->rows * shape->depth,
                              .w_group_stride = shape->columns * shape->depth};
    fg_window *window = &problem->conv.window;
    for (int axis = 0; axis < FG_SPATIAL; axis++) {
        problem->shape[FG_AXIS_D + axis] = window->input[axis] = window->output[axis] = 1;
        window->kernel[axis] = window->stride[axis] = window->dilation[axis] = 1;
    }
    problem->slot_count = 3;
    problem->slots[FG_SLOT_X] = (fg_operand){shape->operands, 16, false, {shape->depth, 1}};
    problem->slots[FG_SLOT_W] =
        (fg_operand){shape->operands, 16, shape->constant_b, {shape->depth, 1}};
    problem->slots[SLOT_RESULT] = (fg_operand){shape->result, 16, false, {shape->columns, 1}};
    int sum = fg_expr_add(&problem->after, (fg_instruction){FG_ANCHOR, FG_F32});
    fg_expr_add(&problem->after,
                (fg_instruction){FG_STORE, shape->result, {sum}, .slot = SLOT_RESULT});
    problem->wide = task->problem->wide || fg_problem_count(problem) > INT32_MAX;
}

double fg_product_choose(const fg_task *task, const fg_product_shape *shape, fg_config *config)
{
    fg_problem problem;
    pose(task, shape, &problem);
    const fg_task product = {task->solver, &problem, task->target, task->math, INT64_MAX};
    double least = INFINITY;
    for (int kernel = FG_GEMM_TILED; kernel <= FG_GEMM_HOPPER; kernel++) {
        fg_config cheapest;
        fg_reason why;
        if (!fg_gemm_configs(&product, kernel, &cheapest, 1, &why))
            continue;
        double cost = fg_gemm_cost(&product, &cheapest);
        if (cost < least) {
            least = cost;
            memcpy(config->values, cheapest.values,
                   FG_PRODUCT_CONFIG_VALUES * sizeof *config->values);
        }
    }
    return least;
}

fg_launch *fg_product_append(const fg_task *task, const fg_product_shape *shape,
                             const fg_config *config, const fg_buffer buffers[3], fg_recipe *recipe)
{
    fg_problem problem;
    pose(task, shape, &problem);
    const fg_task product = {task->solver, &problem, task->target, task->math, INT64_MAX};
    return fg_gemm_append(&product, config, buffers, recipe);
}
