/* The launches that this folder's solvers share, and the packing of their weights. */
#include <string.h>

#include "kernels/cpu/cost.h"
#include "kernels/cpu/narrow/solvers.h"

static void fg_narrow_pack(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_narrow_packing *given = argument;
    const fg_conv *conv = &given->conv;
    const int64_t *strides = given->w.strides;
    int64_t taps = fg_product(conv->window.kernel, FG_SPATIAL);
    int64_t runs = fg_divide_up(conv->channels, given->lanes);
    int64_t blocks = fg_divide_up(conv->filters, given->block_filters);
    int64_t first_filter = (int64_t)item % blocks * given->block_filters;
    float *to = given->to + (int64_t)item * taps * runs * given->block_filters * given->lanes;
    for (int64_t i = 0; i < taps * runs; i++) {
        int64_t run = given->taps_outer ? i % runs : i / taps, at[FG_SPATIAL];
        fg_unflatten(given->taps_outer ? i / runs : i % taps, conv->window.kernel, FG_SPATIAL, at);
        int64_t tap = (int64_t)item / blocks * conv->w_group_stride +
                      fg_offset(strides + FG_AXIS_D, at, FG_SPATIAL);
        for (int64_t filter = first_filter; filter < first_filter + given->block_filters; filter++)
            for (int64_t channel = run * given->lanes; channel < (run + 1) * given->lanes;
                 channel++)
                *to++ = filter >= conv->filters || channel >= conv->channels
                            ? 0
                            : (float)fg_element_read(given->w.dtype, given->from,
                                                     tap + filter * strides[FG_AXIS_N] +
                                                         channel * strides[FG_AXIS_C]);
    }
}

static int64_t packed_floats(const fg_narrow *narrow, int64_t lanes)
{
    const fg_conv *conv = &narrow->conv;
    return conv->groups * fg_narrow_blocks(narrow) * narrow->block_filters *
           fg_round_up(conv->channels, lanes) * fg_product(conv->window.kernel, FG_SPATIAL);
}

static fg_buffer pack_weights(const fg_problem *problem, const fg_narrow *narrow, int64_t lanes,
                              fg_recipe *recipe)
{
    const fg_operand *w = &problem->slots[FG_SLOT_W];
    fg_buffer packed = fg_recipe_buffer(recipe, w->constant ? FG_SPACE_PACKED : FG_SPACE_SCRATCH,
                                        packed_floats(narrow, lanes) * (int64_t)sizeof(float));
    fg_launch *launch =
        fg_recipe_launch(recipe, "recipe.c", "fg_narrow_pack", sizeof(fg_narrow_packing));
    if (!launch)
        return packed;
    /* Field by field, since plans share a packing whose parameters have the same bytes. */
    fg_narrow_packing *packing = launch->parameters;
    packing->conv.channels = narrow->conv.channels;
    packing->conv.filters = narrow->conv.filters;
    packing->conv.w_group_stride = narrow->conv.w_group_stride;
    memcpy(packing->conv.window.kernel, narrow->conv.window.kernel, sizeof(int64_t[FG_SPATIAL]));
    packing->w.dtype = w->dtype;
    memcpy(packing->w.strides, w->strides, sizeof w->strides);
    packing->block_filters = narrow->block_filters;
    packing->lanes = lanes;
    packing->taps_outer = lanes > 1;
    fg_launch_point(recipe, launch, &packing->from, fg_slot(FG_SLOT_W));
    fg_launch_point(recipe, launch, &packing->to, packed);
    launch->once = w->constant;
    launch->work = fg_narrow_pack;
    launch->items = (size_t)(narrow->conv.groups * fg_narrow_blocks(narrow));
    return packed;
}

fg_launch *fg_narrow_append(const fg_task *task, const fg_narrow *described, size_t size,
                            size_t more, int64_t lanes, const char *program, const char *kernel,
                            fg_recipe *recipe)
{
    const fg_problem *problem = task->problem;
    bool weighs = problem->anchor == FG_ANCHOR_CONV;
    fg_buffer weights = weighs ? pack_weights(problem, described, lanes, recipe) : (fg_buffer){0};
    fg_launch *launch = fg_recipe_launch(recipe, program, kernel, size + more);
    if (!launch)
        return NULL;
    fg_narrow *narrow = memcpy(launch->parameters, described, size);
    if (weighs)
        fg_launch_point(recipe, launch, &narrow->weights, weights);
    fg_cpu_program_bind(recipe, launch, task->target, problem, &problem->after, NULL,
                        &narrow->after);
    launch->items = (size_t)fg_narrow_items(described);
    return launch;
}

FG_COST_TERMS struct {
    double weight_cycles; /* to pack one */
} model = {.weight_cycles = 15};

double fg_narrow_packing_cost(const fg_task *task, const fg_narrow *narrow)
{
    if (task->problem->anchor != FG_ANCHOR_CONV || task->problem->slots[FG_SLOT_W].constant)
        return 0;
    return task->target->launch_us +
           (double)packed_floats(narrow, 1) * model.weight_cycles / FG_CYCLES_PER_US;
}
