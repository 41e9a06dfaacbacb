#include "kernels/gpu/gemm/product.h"

#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "kernels/gpu/gemm/hopper.h"

enum { SLOT_RESULT = 2 };

/* The products as a grouped 1x1 convolution, whose batch is their rows. Its space differs from
 * a convolution's: the groups' results follow one another along the rows, not the channels. */
static void describe_problem(const fg_task *task, const fg_product_shape *shape,
                             fg_problem *problem)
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
    problem->slots[FG_SLOT_X] = (fg_operand){FG_F32, 16, false, {shape->depth, 1}};
    problem->slots[FG_SLOT_W] = (fg_operand){FG_F32, 16, shape->constant_b, {shape->depth, 1}};
    problem->slots[SLOT_RESULT] = (fg_operand){FG_F32, 16, false, {shape->columns, 1}};
    int sum = fg_expr_add(&problem->after, (fg_instruction){FG_ANCHOR, FG_F32});
    fg_expr_add(&problem->after, (fg_instruction){FG_STORE, FG_F32, {sum}, .slot = SLOT_RESULT});
    problem->wide = task->problem->wide || fg_problem_count(problem) > INT32_MAX;
}

/* Leaves out the tiles that no run wants. */
static void shorten(const fg_product_shape *shape, fg_gemm *gemm)
{
    int64_t groups = 0, row_tiles = 0;
    gemm->run_count = 0;
    for (int i = 0; i < FG_PRODUCT_RUNS; i++) {
        int64_t each = fg_divide_up(shape->runs[i].rows, gemm->tile.rows);
        /* One without rows stays, so that the kernel is the same at any size. */
        if (shape->runs[i].count)
            gemm->runs[gemm->run_count++] =
                (fg_gemm_run){row_tiles, groups, fg_gpu_divisor(fg_max(each, 1))};
        groups += shape->runs[i].count;
        row_tiles += shape->runs[i].count * each;
    }
    gemm->items = gemm->tiles = row_tiles * gemm->column_tiles;
}

typedef struct product {
    fg_problem problem;
    fg_task task;
    fg_gemm gemm;
} product;

static void configure(const fg_task *task, const fg_product_shape *shape, const fg_config *config,
                      product *made)
{
    describe_problem(task, shape, &made->problem);
    made->task = (fg_task){task->solver, &made->problem, task->target, task->math, INT64_MAX};
    fg_gemm_configure(&made->task, config, &made->gemm);
    shorten(shape, &made->gemm);
    /* Rounding toward zero was measured to leave a relative error of up to 2e-9 times this. */
    made->gemm.may_drift = (double)shape->depth * fmax(shape->error_gain, 4) < 2750;
}

int fg_product_configs(const fg_task *task, const fg_product_shape *shape,
                       fg_config configs[FG_MAX_CONFIGS], fg_reason *why)
{
    int count = 0;
    /* Where wgmma fits, mma.sync takes up to twice as long. */
    for (int kernel = FG_GEMM_HOPPER; kernel >= FG_GEMM_TILED && !count; kernel--) {
        for (int tile = 0; tile < fg_gemm_kernel_at(kernel)->tile_count; tile++) {
            const fg_config config = {{kernel, tile, FG_GEMM_IN_PLACE, 1}};
            product made;
            configure(task, shape, &config, &made);
            if (made.gemm.kernel->fits(&made.gemm, why))
                configs[count++] = config;
        }
    }
    return count;
}

double fg_product_cost(const fg_task *task, const fg_product_shape *shape, const fg_config *config)
{
    product made;
    configure(task, shape, config, &made);
    return made.gemm.kernel->cost(&made.gemm);
}

fg_product_error fg_product_error_of(const fg_task *task, const fg_product_shape *shape,
                                     const fg_config *config)
{
    /* Of one addition to nearest, and of each in a row that all round alike. */
    const double rounding = 2.5e-8, repetition = 1.6e-8;
    double depth = (double)shape->depth;
    if (!task->target->matrix_unit.tf32)
        return (fg_product_error){rounding * sqrt(depth), repetition * depth};
    product made;
    configure(task, shape, config, &made);
    const fg_gemm *gemm = &made.gemm;
    /* The unit truncates three times in eight terms. The mean of that scales all results alike; a
     * fifth of it varies with a sum's place in its binade, and does not average out. */
    const double splitting = 7e-8, drift_per_term = 3.4e-9;
    bool drifts = gemm->tf32_parts == 2 && gemm->tile.rows > WGMMA_ROWS * gemm->tile.set_size;
    double together = drifts ? depth : gemm->tf32_parts ? 32 : 16; /* terms that the unit adds */
    double roundings = 3 * together / 8 + depth / together;
    return (fg_product_error){
        hypot(hypot(splitting, drift_per_term * together), rounding * sqrt(roundings)),
        hypot(splitting, repetition * (together + depth / together))};
}

fg_product_layout fg_product_lay_out(const fg_task *task, const fg_product_shape *shape,
                                     const fg_config *config)
{
    product made;
    configure(task, shape, config, &made);
    const fg_gemm *gemm = &made.gemm;
    return (fg_product_layout){.columns = fg_gemm_weight_rows(gemm),
                               .depth = gemm->depth,
                               .filter_run = gemm->wgmma_order ? gemm->filter_run : 0,
                               .tf32_parts = gemm->tf32_parts};
}

fg_launch *fg_product_append(const fg_task *task, const fg_product_shape *shape,
                             const fg_config *config, const fg_buffer buffers[3], fg_recipe *recipe)
{
    product made;
    configure(task, shape, config, &made);
    return made.gemm.kernel->append(&made.gemm, buffers[FG_SLOT_X], buffers[FG_SLOT_W], buffers,
                                    recipe);
}
