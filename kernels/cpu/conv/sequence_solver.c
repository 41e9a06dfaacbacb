/* cpu_winograd_sequence. */
#include <string.h>

#include "kernels/cpu/conv/sequence.h"
#include "kernels/cpu/conv/solvers.h"
#include "kernels/cpu/cost.h"
#include "kernels/winograd.h"

enum { WIDTH = 2, STEP = FG_SEQUENCE_STEP, POINTS = FG_SEQUENCE_POINTS };

static bool applies(const fg_task *task, fg_reason *why)
{
    enum { MOST_TERMS = 1 << 14 }; /* the chunks of a sum are added in f32 */
    const fg_conv *conv = &task->problem->conv;
    const fg_window *window = &conv->window;
    const fg_operand *x = &task->problem->slots[FG_SLOT_X];
    if (task->math == FG_MATH_EXACT)
        return fg_refuse(why, "needs math mode default or fast, got exact");
    for (int axis = 0; axis < WIDTH; axis++)
        if (window->output[axis] > 1 || !fg_window_is_pointwise(window, axis))
            return fg_refuse(why, "needs one spatial axis");
    if (x->dtype != FG_F32 || x->strides[FG_AXIS_C] != 1 || conv->groups > 1 ||
        !task->problem->slots[FG_SLOT_W].constant)
        return fg_refuse(why, "needs f32 with channels last, one group and constant weights");
    return (window->stride[WIDTH] == 1 && window->kernel[WIDTH] >= 3 &&
            window->kernel[WIDTH] <= FG_SEQUENCE_MOST_TAPS &&
            window->kernel[WIDTH] * conv->channels <= MOST_TERMS) ||
           fg_refuse(why, "needs stride 1, 3 to %d taps, and at most %d terms in a sum",
                     FG_SEQUENCE_MOST_TAPS, MOST_TERMS);
}

static void describe(const fg_task *task, fg_sequence *sequence)
{
    const fg_conv *conv = &task->problem->conv;
    const fg_window *window = &conv->window;
    fg_isa isa = fg_isa_of(task->target);
    int64_t taps = window->kernel[WIDTH], pitch = fg_round_up(conv->channels, fg_isa_lanes(isa));
    *sequence = (fg_sequence){{conv->channels, conv->filters, taps, fg_divide_up(taps, STEP), pitch,
                               fg_round_up(conv->filters, fg_isa_lanes(isa))},
                              window->input[WIDTH],
                              window->output[WIDTH],
                              window->dilation[WIDTH],
                              window->pad[WIDTH],
                              .guarded = task->math != FG_MATH_FAST};
    int64_t phases = fg_min(sequence->dilation, sequence->output);
    int64_t tiles = fg_divide_up(sequence->output, STEP * sequence->dilation);
    int64_t tile_floats =
        POINTS * pitch + POINTS * fg_panel_width(isa) + STEP * sequence->filter.padded_filters;
    int64_t most = fg_min(task->target->l2_bytes / 3 / (tile_floats * FG_WORD_BYTES),
                          tiles * phases * conv->batch / (2 * task->target->units));
    most = fg_min(fg_max(most, 2 * FG_TILE_ROWS), FG_SEQUENCE_MOST_TILES);
    sequence->tiles = fg_even_part(tiles, most / FG_TILE_ROWS * FG_TILE_ROWS, FG_TILE_ROWS);
    sequence->items[0] = conv->batch;
    sequence->items[1] = fg_divide_up(tiles, sequence->tiles);
    sequence->items[2] = phases;
    sequence->room =
        fg_round_up((sequence->tiles + sequence->filter.pieces + 1) * tile_floats, FG_LINE_FLOATS);
}

/* Each point's sum is taken to be off by 2^-20 of its terms' magnitudes, independently of the
 * others. That is four deviations of a chunk's roundings, or about all of them leaning one way over
 * a flat signal. A result may be off by 1e-4 of its window's magnitudes. */
static void find_spreads(float spreads[POINTS])
{
    for (int pixel = 0; pixel < POINTS; pixel++) {
        double worst = 0;
        for (int result = 0; result < STEP; result++) {
            double variance =
                result == STEP - 1 ? pow(fg_winograd_input(POINTS - 2, POINTS - 1, pixel), 2) : 0;
            for (int point = 0; point < POINTS - 1; point++) {
                double reach = 0;
                for (int tap = 0; tap < STEP; tap++)
                    reach += fabs(fg_winograd_filter(POINTS - 2, point, tap));
                variance += pow(reach * fg_winograd_input(POINTS - 2, point, pixel) *
                                    fg_winograd_output(POINTS - 2, result, point),
                                2);
            }
            worst = fmax(worst, sqrt(variance));
        }
        spreads[pixel] = (float)(worst * 0x1p-20 / 1e-4);
    }
}

FG_COST_TERMS struct {
    double input_operations; /* at the peak rate, for each transformed number */
    double output_operations;
    double tile_cycles; /* of the guard */
} model = {.input_operations = 12, .output_operations = 8, .tile_cycles = 60};

static double cost(const fg_task *task, const fg_config *config)
{
    (void)config;
    const fg_target *target = task->target;
    fg_sequence sequence;
    describe(task, &sequence);
    const fg_sequence_filter *size = &sequence.filter;
    int64_t items = fg_product(sequence.items, 3);
    double rows = (double)fg_max(sequence.tiles, FG_BUSY_ROWS), tiles = (double)items * rows;
    double lines = (double)(fg_sequence_panel_lines(size) - size->taps * size->channels);
    double bytes = lines * (double)size->padded_filters * FG_WORD_BYTES;
    double products = fg_multiply_cost(target, FG_WORD_F32, tiles * lines, size->padded_filters,
                                       fg_min(FG_SEQUENCE_CHUNK, fg_sequence_lines(size, 0)), rows);
    double transforms = POINTS * (model.input_operations * (double)size->pitch +
                                  model.output_operations * (double)size->padded_filters);
    double count = (double)fg_problem_count(task->problem);
    double work = fg_overlapped_cost(products, fg_weights_cost(target, bytes, (double)items,
                                                               target->units, bytes)) +
                  tiles * transforms / target->vector_rate +
                  (tiles * model.tile_cycles / FG_CYCLES_PER_US +
                   fg_cpu_program_cost(target, &task->problem->after, count)) /
                      target->units;
    return fg_items_cost(target, work, items) + fg_traffic_cost(task);
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    (void)config;
    fg_isa isa = fg_isa_of(task->target);
    fg_sequence described;
    describe(task, &described);
    const fg_sequence_filter *size = &described.filter;
    int64_t floats = size->padded_filters * fg_sequence_panel_lines(size) + size->pitch;
    fg_buffer weights = fg_recipe_buffer(recipe, FG_SPACE_PACKED, floats * FG_WORD_BYTES);
    fg_launch *launch = fg_recipe_launch(recipe, "sequence.c", FG_PICK_NAME(isa, fg_sequence_pack),
                                         sizeof(fg_sequence_packing));
    if (!launch)
        return;
    fg_sequence_packing *packing = launch->parameters;
    packing->filter = *size;
    memcpy(packing->strides, task->problem->slots[FG_SLOT_W].strides, sizeof packing->strides);
    fg_launch_point(recipe, launch, &packing->from, fg_slot(FG_SLOT_W));
    fg_launch_point(recipe, launch, &packing->to, weights);
    launch->once = true;
    launch->work = FG_PICK(isa, fg_sequence_pack);
    launch->items = (size_t)fg_divide_up(size->padded_filters, fg_panel_width(isa)) + 1;

    launch = fg_recipe_launch(recipe, "sequence.c", FG_PICK_NAME(isa, fg_winograd_sequence),
                              sizeof described);
    if (!launch)
        return;
    fg_sequence *sequence = launch->parameters;
    *sequence = described;
    find_spreads(sequence->spreads);
    fg_problem phased = *task->problem;
    for (int slot = FG_SLOT_W + 1; slot < phased.slot_count; slot++)
        phased.slots[slot].strides[FG_AXIS_H] =
            described.dilation * phased.slots[slot].strides[FG_AXIS_W];
    fg_cpu_program_bind(recipe, launch, task->target, &phased, &phased.after, NULL,
                        &sequence->after);
    fg_launch_point(recipe, launch, &sequence->weights, weights);
    fg_launch_point(recipe, launch, &sequence->rooms,
                    fg_recipe_buffer(recipe, FG_SPACE_SCRATCH,
                                     task->target->units * described.room * FG_WORD_BYTES));
    launch->work = FG_PICK(isa, fg_winograd_sequence);
    launch->items = (size_t)fg_product(described.items, 3);
}

const fg_solver fg_cpu_winograd_sequence = {.name = "cpu_winograd_sequence",
                                            .algorithm = "winograd_fused",
                                            .anchor = FG_ANCHOR_CONV,
                                            .applies = applies,
                                            .cost = cost,
                                            .build = build,
                                            .holds = fg_holds_where_it_applies};
