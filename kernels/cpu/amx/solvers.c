/* cpu_amx: its configurations, their costs and its launches. */
#include <inttypes.h>
#include <string.h>

#include "kernels/cpu/amx/shape.h"
#include "kernels/cpu/conv/epilogue.h"
#include "kernels/cpu/cost.h"

enum { HEIGHT = 1, WIDTH };
enum { MOST_TERMS = 65536, MOST_ROOM = 16 << 20 };

static void describe(const fg_task *task, const fg_config *config, fg_amx *amx)
{
    fg_problem problem;
    fg_amx_join_pixels(task->problem, &problem);
    fg_amx_describe(&problem, task->target, config, amx);
}

static bool applies(const fg_task *task, fg_reason *why)
{
    const fg_conv *conv = &task->problem->conv;
    const fg_window *window = &conv->window;
    fg_dtype x = task->problem->slots[FG_SLOT_X].dtype, w = task->problem->slots[FG_SLOT_W].dtype;
    if (!(task->target->cpu_features & FG_CPU_AMX))
        return fg_refuse(why, "needs AMX");
    if (!fg_is_byte(x) && (x != FG_BF16 || w != FG_BF16))
        return fg_refuse(why, "needs bf16 or bytes, got %s and %s", fg_dtype_name(x),
                         fg_dtype_name(w));
    if (window->output[0] > 1 || !fg_window_is_pointwise(window, 0))
        return fg_refuse(why, "needs at most two spatial axes, got three");
    int64_t terms = conv->channels * fg_product(window->kernel, FG_SPATIAL);
    if (terms > MOST_TERMS)
        return fg_refuse(why, "needs at most %d terms in a sum, got %" PRId64, MOST_TERMS, terms);
    /* No block that fg_amx_describe chooses is larger than one that fits L2, or this. */
    double pixels = 1;
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        pixels *= (double)((axis == WIDTH ? 3 * FG_AMX_ROWS : 2) * window->stride[axis] +
                           window->kernel[axis] * window->dilation[axis]);
    return pixels * (double)(conv->channels * (int64_t)fg_dtype_size(x)) <= MOST_ROOM ||
           fg_refuse(why, "needs a few windows' pixels to take at most %d bytes", MOST_ROOM);
}

static int configs(const fg_task *task, fg_config found[FG_MAX_CONFIGS])
{
    int64_t panels = fg_divide_up(task->problem->conv.filters, FG_AMX_PANEL);
    int count = 0;
    for (int spans = 1; spans < 2 * fg_min(panels, fg_min(4 * task->target->units, 128));
         spans *= 2)
        for (int shares = 1; shares <= 4; shares *= 4)
            for (int outer = 0; outer < 2; outer++)
                found[count++] = (fg_config){{(int32_t)fg_min(spans, panels), shares, outer}};
    return count;
}

/* Rates are of one core, in bytes a cycle. */
FG_COST_TERMS struct {
    double step_cycles; /* of a call with all four tiles */
    double call_cycles;
    double l2_rate;
    double weights_rate; /* from beyond L2, when they are fetched ahead */
    double demand_rate;  /* and when they are not */
    double copy_rate;
    double line_cycles;    /* to start copying a line */
    double element_cycles; /* where a copy gathers */
    double item_cycles;
    double unhidden_share; /* of the shorter of multiplying and fetching */
} model = {.step_cycles = 80,
           .call_cycles = 220,
           .l2_rate = 32,
           .weights_rate = 4,
           .demand_rate = 3,
           .copy_rate = 16,
           .line_cycles = 60,
           .element_cycles = 1.5,
           .item_cycles = 1500,
           .unhidden_share = 0.3};

/* What a step reads from L2, since it does not stay in L1. */
static double step_traffic(const fg_target *target, const fg_amx *amx, double span_bytes)
{
    const fg_amx_sum *sum = &amx->sum;
    double step = (double)fg_amx_step_bytes(sum), room = 0.7 * (double)target->l1_bytes;
    double panel = (double)fg_amx_panel_bytes(sum), rows = panel / (double)sum->run_taps;
    bool keeps_b = (amx->filters_outer ? 2 * panel : span_bytes) <= room;
    double a = step / (double)sum->run_taps;
    if (rows <= room)
        a *= amx->filters_outer ? 0.5 : panel / span_bytes;
    return a + (keeps_b ? 0 : step);
}

static double item_cycles(const fg_task *task, const fg_amx *amx)
{
    const fg_operand *x = &task->problem->slots[FG_SLOT_X];
    const fg_target *target = task->target;
    int64_t line = amx->in_place ? amx->columns : amx->line_pitch / amx->window_pitch;
    int64_t tiles = fg_min(fg_divide_up((amx->lines - 1) * line + amx->columns, FG_TILE_SIDE),
                           amx->lines * fg_divide_up(amx->columns, FG_TILE_SIDE));
    int64_t panels =
        fg_divide_up(fg_divide_up(amx->conv.filters, FG_AMX_PANEL), amx->items[FG_AMX_SPAN]);
    double weights = (double)(panels * fg_amx_panel_bytes(&amx->sum));
    double step = fmax(model.step_cycles, step_traffic(target, amx, weights) / model.l2_rate);
    double steps = (double)(amx->sum.run_count * amx->sum.run_steps);
    double calls = (double)panels * ((double)tiles / 2 + (double)(tiles % 2) / 4);
    double products = calls * (steps * step + model.call_cycles);
    /* A thread's next item finds its weights in L2, if they are the same and few. */
    double blocks = (double)fg_product(amx->items + FG_AMX_IMAGE, FG_AMX_RANK - FG_AMX_IMAGE);
    double repeats =
        fmin(blocks, ceil((double)fg_product(amx->items, FG_AMX_RANK) / target->units));
    double spilled = fg_spilled(target, 2 * weights);
    double fetched = weights * fmax(1 / repeats, spilled);
    double cycles = products + fetched * (1 + spilled * (double)tiles / 2) / model.demand_rate;
    if (amx->filters_outer) {
        double first = fetched * fmin(1, 2.0 / (double)panels),
               rest = (fetched - first) / model.weights_rate;
        cycles = first / model.demand_rate + fmax(products, rest) +
                 model.unhidden_share * fmin(products, rest);
    }
    double inputs = amx->in_place ? (double)(amx->columns * amx->sum.pixel_bytes)
                                  : (double)(amx->room_bytes - FG_AMX_SUM_BYTES);
    /* What other cores wrote comes as slowly as the weights. */
    cycles += inputs / model.demand_rate *
              (1 - 1 / (double)fg_min(amx->items[FG_AMX_SPAN], target->units));
    if (!amx->in_place)
        cycles +=
            inputs / model.copy_rate + inputs / (double)amx->line_pitch * model.line_cycles +
            (x->strides[FG_AXIS_C] > 1 && amx->sum.pixel_bytes > 8 ? inputs * model.element_cycles
                                                                   : 0);
    return cycles + model.item_cycles;
}

static double cost(const fg_task *task, const fg_config *config)
{
    const fg_target *target = task->target;
    fg_amx amx;
    describe(task, config, &amx);
    int64_t items = fg_product(amx.items, FG_AMX_RANK);
    double work = (double)items * item_cycles(task, &amx) / FG_CYCLES_PER_US / target->units +
                  fg_epilogue_cost(task, amx.columns);
    double total = fg_items_cost(target, work, items) + fg_traffic_cost(task);
    if (!task->problem->slots[FG_SLOT_W].constant)
        total += target->launch_us + fg_problem_slot_bytes(task->problem, FG_SLOT_W) *
                                         model.element_cycles / FG_CYCLES_PER_US / target->units;
    return total;
}

static fg_buffer pack_weights(const fg_task *task, const fg_amx_sum *sum, fg_recipe *recipe)
{
    const fg_conv *conv = &task->problem->conv;
    const fg_operand *w = &task->problem->slots[FG_SLOT_W];
    fg_isa isa = fg_isa_of(task->target);
    int64_t panels = conv->groups * fg_divide_up(conv->filters, FG_AMX_PANEL);
    fg_buffer packed = fg_recipe_buffer(recipe, w->constant ? FG_SPACE_PACKED : FG_SPACE_SCRATCH,
                                        panels * fg_amx_panel_bytes(sum));
    fg_launch *launch = fg_recipe_launch(recipe, "amx_pack.c", FG_PICK_NAME(isa, fg_amx_pack),
                                         sizeof(fg_amx_packing));
    if (!launch)
        return packed;
    /* Field by field, since its bytes are the packing's key. */
    fg_amx_packing *packing = launch->parameters;
    packing->operand.dtype = w->dtype;
    memcpy(packing->operand.strides, w->strides, sizeof w->strides);
    packing->group_stride = conv->w_group_stride;
    packing->channels = conv->channels;
    packing->filters = conv->filters;
    packing->width = conv->window.kernel[WIDTH];
    packing->zero = conv->zero;
    packing->sum = *sum;
    fg_launch_point(recipe, launch, &packing->from, fg_slot(FG_SLOT_W));
    fg_launch_point(recipe, launch, &packing->to, packed);
    launch->once = w->constant;
    launch->work = FG_PICK(isa, fg_amx_pack);
    launch->items = (size_t)panels;
    return packed;
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    const fg_target *target = task->target;
    fg_isa isa = fg_isa_of(target);
    fg_problem problem;
    fg_amx_join_pixels(task->problem, &problem);
    fg_amx described;
    fg_amx_describe(&problem, target, config, &described);
    fg_buffer weights = pack_weights(task, &described.sum, recipe);
    fg_launch *launch =
        fg_recipe_launch(recipe, "amx_conv.c", FG_PICK_NAME(isa, fg_amx_convolve),
                         sizeof described + (size_t)described.sum.run_count * sizeof(int64_t));
    if (!launch)
        return;
    fg_amx *amx = launch->parameters;
    *amx = described;
    fg_amx_list_runs(amx);
    fg_cpu_program_bind(recipe, launch, target, &problem, &problem.after, NULL, &amx->after);
    for (int slot = FG_SLOT_W + 1; slot < problem.slot_count; slot++) {
        const fg_operand *operand = &problem.slots[slot];
        amx->element_bytes[slot] = (int)fg_dtype_size(operand->dtype);
        amx->streamed |= (unsigned)(operand->strides[FG_AXIS_C] == 1 && operand->strides[FG_AXIS_W])
                         << slot;
    }
    fg_launch_point(recipe, launch, &amx->weights, weights);
    fg_launch_point(recipe, launch, &amx->rooms,
                    fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, amx->room_bytes * target->units));
    launch->work = FG_PICK(isa, fg_amx_convolve);
    launch->items = (size_t)fg_product(amx->items, FG_AMX_RANK);
}

static const fg_solver amx = {.name = "cpu_amx",
                              .algorithm = "implicit_gemm",
                              .anchor = FG_ANCHOR_CONV,
                              .applies = applies,
                              .configs = configs,
                              .cost = cost,
                              .build = build,
                              .holds = fg_holds_where_it_applies};

const fg_solver *const fg_cpu_amx_solvers[] = {&amx, NULL};
