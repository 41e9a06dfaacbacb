#include "kernels/cpu/conv/winograd_recipe.h"

#include <string.h>

#include "kernels/cpu/cost.h"

bool fg_winograd_takes_sum(const fg_task *task, fg_reason *why)
{
    enum { MOST_TERMS = 1 << 16 }; /* the chunks of a sum are added in f32 */
    const fg_conv *conv = &task->problem->conv;
    if (conv->direction == FG_BACKWARD_WEIGHTS)
        return fg_refuse(why, "needs a forward or backward-data convolution, got backward-weights");
    int64_t terms = conv->channels * fg_product(conv->window.kernel, FG_SPATIAL);
    return terms <= MOST_TERMS || fg_refuse(why, "needs at most %d terms in a sum, got %lld",
                                            MOST_TERMS, (long long)terms);
}

int fg_winograd_taps(const fg_conv *conv)
{
    const fg_window *window = &conv->window;
    int64_t phase = fg_max(fg_divide_up(window->kernel[FG_HEIGHT], window->stride[FG_HEIGHT]),
                           fg_divide_up(window->kernel[FG_WIDTH], window->stride[FG_WIDTH]));
    return (int)fg_even_part(phase, FG_WINOGRAD_MOST_TAPS, 1);
}

fg_cpu_winograd_shape fg_winograd_shape(const fg_task *task, int m)
{
    const fg_conv *conv = &task->problem->conv;
    const fg_window *window = &conv->window;
    int lanes = fg_isa_lanes(fg_isa_of(task->target)), taps = fg_winograd_taps(conv);
    fg_cpu_winograd_shape shape = {.conv = *conv,
                                   .m = m,
                                   .taps = taps,
                                   .side = m + taps - 1,
                                   .down = fg_divide_up(window->output[FG_HEIGHT], m),
                                   .across = fg_divide_up(window->output[FG_WIDTH], m),
                                   .padded_filters = fg_round_up(conv->filters, lanes)};
    shape.points = shape.side * shape.side;
    shape.tiles = shape.down * shape.across;
    for (int axis = FG_HEIGHT; axis <= FG_WIDTH; axis++) {
        int64_t stride = window->stride[axis], span = taps * stride;
        int64_t whole = window->kernel[axis] / span * stride, rest = window->kernel[axis] % span;
        shape.pieces[axis] = whole + fg_min(rest, stride);
        shape.full_pieces[axis] = whole + fg_max(rest - (span - stride), 0);
    }
    int64_t pieces = shape.pieces[FG_HEIGHT] * shape.pieces[FG_WIDTH];
    bool shared = task->problem->slots[FG_SLOT_X].dtype == FG_F32 && conv->channels < lanes &&
                  pieces * conv->channels <= FG_WINOGRAD_SHARED_DEPTH;
    shape.piece_depth = shared ? conv->channels : fg_round_up(conv->channels, lanes);
    shape.depth = pieces * shape.piece_depth;
    return shape;
}

int64_t fg_winograd_weight_bytes(const fg_cpu_winograd_shape *shape)
{
    return shape->conv.groups * fg_weight_lines(shape) * shape->padded_filters * FG_WORD_BYTES;
}

fg_point_matrices fg_winograd_matrices(int64_t tiles, int64_t columns)
{
    int64_t pitch = columns % 128 ? fg_round_up(columns, FG_LINE_FLOATS) : fg_spread_pitch(columns);
    return (fg_point_matrices){.tile_pitch = pitch, .point_pitch = fg_spread_pitch(tiles * pitch)};
}

int64_t fg_winograd_matrix_bytes(const fg_cpu_winograd *winograd, const fg_point_matrices *matrices,
                                 int64_t sets)
{
    return fg_round_up(sets * winograd->shape.points * matrices->point_pitch * FG_WORD_BYTES, 256);
}

int64_t fg_winograd_span(const fg_task *task, const fg_cpu_winograd_shape *shape, int64_t spans)
{
    int panel = fg_panel_width(fg_isa_of(task->target));
    return fg_min(shape->padded_filters,
                  fg_round_up(fg_divide_up(shape->conv.filters, spans), panel));
}

int64_t fg_winograd_parts(const fg_cpu_winograd *winograd)
{
    const fg_conv *conv = &winograd->shape.conv;
    return conv->groups * fg_divide_up(conv->filters, winograd->span_filters) * winograd->blocks;
}

static int64_t maxima_bytes(const fg_cpu_winograd_shape *shape)
{
    return fg_round_up(shape->conv.groups * fg_maxima_pitch(shape) * FG_WORD_BYTES, 256);
}

static int64_t panel_bytes(const fg_task *task, const fg_cpu_winograd_shape *shape)
{
    int64_t floats = fg_direct_lines(shape) * fg_panel_width(fg_isa_of(task->target));
    return fg_round_up(task->target->units * floats * FG_WORD_BYTES, 256);
}

int64_t fg_winograd_fixed_bytes(const fg_task *task, const fg_cpu_winograd_shape *shape)
{
    bool guarded = fg_winograd_is_guarded(task);
    int64_t prepared =
        fg_round_up(fg_winograd_weight_bytes(shape), 256) + (guarded ? maxima_bytes(shape) : 0);
    return (task->problem->slots[FG_SLOT_W].constant ? 0 : prepared) +
           (guarded ? panel_bytes(task, shape) : 0);
}

/* Fills zeroed parameters field by field, so that equal packings are equal as bytes. */
static void describe_packing(const fg_operand *w, const fg_cpu_winograd_shape *shape,
                             fg_winograd_packing *packing)
{
    fg_cpu_winograd_shape *own = &packing->shape;
    own->conv.groups = shape->conv.groups;
    own->conv.channels = shape->conv.channels;
    own->conv.filters = shape->conv.filters;
    own->conv.w_group_stride = shape->conv.w_group_stride;
    for (int axis = FG_HEIGHT; axis <= FG_WIDTH; axis++) {
        own->conv.window.kernel[axis] = shape->conv.window.kernel[axis];
        own->conv.window.stride[axis] = shape->conv.window.stride[axis];
        own->pieces[axis] = shape->pieces[axis];
        own->full_pieces[axis] = shape->full_pieces[axis];
    }
    own->piece_depth = shape->piece_depth;
    own->depth = shape->depth;
    own->padded_filters = shape->padded_filters;
    packing->dtype = w->dtype;
    memcpy(packing->strides, w->strides, sizeof packing->strides);
}

/* Appends a launch that reads W and writes a new buffer. */
static fg_launch *prepare(const fg_task *task, const fg_cpu_winograd_shape *shape,
                          const char *program, const char *kernel, int64_t bytes, fg_buffer *to,
                          fg_recipe *recipe)
{
    const fg_operand *w = &task->problem->slots[FG_SLOT_W];
    *to = fg_recipe_buffer(recipe, w->constant ? FG_SPACE_PACKED : FG_SPACE_SCRATCH, bytes);
    fg_launch *launch = fg_recipe_launch(recipe, program, kernel, sizeof(fg_winograd_packing));
    if (!launch)
        return NULL;
    fg_winograd_packing *packing = launch->parameters;
    describe_packing(w, shape, packing);
    fg_launch_point(recipe, launch, &packing->from, fg_slot(FG_SLOT_W));
    fg_launch_point(recipe, launch, &packing->to, *to);
    launch->once = w->constant;
    return launch;
}

static void pack_weights(const fg_task *task, const fg_cpu_winograd_shape *shape, fg_buffer *to,
                         fg_recipe *recipe)
{
    fg_isa isa = fg_isa_of(task->target);
    fg_launch *launch = prepare(task, shape, "winograd_pack.c", FG_PICK_NAME(isa, fg_winograd_pack),
                                fg_winograd_weight_bytes(shape), to, recipe);
    if (!launch)
        return;
    fg_winograd_packing *packing = launch->parameters;
    packing->shape.taps = shape->taps;
    packing->shape.side = shape->side;
    for (int point = 0; point < shape->side; point++)
        for (int tap = 0; tap < shape->taps; tap++)
            packing->matrix[point][tap] = (float)fg_winograd_filter_factor(shape, point, tap);
    launch->work = FG_PICK(isa, fg_winograd_pack);
    launch->items =
        (size_t)(shape->conv.groups * fg_divide_up(shape->conv.filters, fg_panel_width(isa)));
}

static void find_maxima(const fg_task *task, const fg_cpu_winograd_shape *shape, fg_buffer *to,
                        fg_recipe *recipe)
{
    fg_isa isa = fg_isa_of(task->target);
    fg_launch *launch =
        prepare(task, shape, "winograd_guard.c", FG_PICK_NAME(isa, fg_winograd_find_maxima),
                maxima_bytes(shape), to, recipe);
    if (!launch)
        return;
    launch->work = FG_PICK(isa, fg_winograd_find_maxima);
    launch->items = (size_t)(shape->conv.groups * fg_fill_count(shape));
}

fg_winograd_buffers fg_winograd_allocate(const fg_task *task, fg_cpu_winograd *winograd,
                                         int64_t sets, fg_recipe *recipe)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    fg_winograd_buffers buffers = {0};
    pack_weights(task, shape, &buffers.weights, recipe);
    if (fg_winograd_is_guarded(task)) {
        fg_winograd_find_bound(shape, &winograd->guard.bound);
        /* Channels that are far apart are worth copying together, unless they are very few. */
        winograd->guard.in_place = task->problem->slots[FG_SLOT_X].strides[FG_AXIS_C] == 1 ||
                                   shape->piece_depth % fg_isa_lanes(fg_isa_of(task->target));
        find_maxima(task, shape, &buffers.maxima, recipe);
        buffers.panels = fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, panel_bytes(task, shape));
    }
    buffers.inputs = fg_recipe_buffer(recipe, FG_SPACE_SCRATCH,
                                      fg_winograd_matrix_bytes(winograd, &winograd->inputs, sets));
    buffers.products = fg_recipe_buffer(
        recipe, FG_SPACE_SCRATCH, fg_winograd_matrix_bytes(winograd, &winograd->products, sets));
    buffers.routes = fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, sets * winograd->route_pitch);
    return buffers;
}

fg_launch *fg_winograd_append(const fg_task *task, const fg_cpu_winograd *described,
                              const fg_winograd_buffers *buffers, const char *kernel, fg_work *work,
                              fg_recipe *recipe)
{
    fg_launch *launch = fg_recipe_launch(recipe, "winograd.c", kernel, sizeof *described);
    if (!launch)
        return NULL;
    fg_cpu_winograd *winograd = launch->parameters;
    *winograd = *described;
    winograd->dtype = task->problem->slots[FG_SLOT_X].dtype;
    fg_epilogue_bind(task, recipe, launch, &winograd->epilogue);
    fg_launch_point(recipe, launch, &winograd->weights, buffers->weights);
    fg_launch_point(recipe, launch, &winograd->inputs.data, buffers->inputs);
    fg_launch_point(recipe, launch, &winograd->products.data, buffers->products);
    if (fg_winograd_is_guarded(task)) {
        fg_launch_point(recipe, launch, &winograd->guard.maxima, buffers->maxima);
        fg_launch_point(recipe, launch, &winograd->guard.panels, buffers->panels);
        launch->reads_unpacked = true;
    }
    if (winograd->route_pitch)
        fg_launch_point(recipe, launch, &winograd->routes, buffers->routes);
    launch->work = work;
    launch->items = (size_t)fg_winograd_parts(winograd);
    return launch;
}

/* The share of its points that the average tile needs: those that overhang skip some. */
static double needed_share(const fg_cpu_winograd_shape *shape)
{
    const int64_t *output = shape->conv.window.output;
    double side = shape->side;
    return (1 - (output[FG_HEIGHT] % shape->m != 0) / (side * (double)shape->down)) *
           (1 - (output[FG_WIDTH] % shape->m != 0) / (side * (double)shape->across));
}

static double cost_products(const fg_task *task, const fg_cpu_winograd_shape *shape, int64_t blocks)
{
    double rows = (double)(shape->conv.batch * shape->tiles) / (double)blocks * needed_share(shape);
    double lines = (double)shape->conv.groups * (double)fg_weight_lines(shape) * (double)blocks;
    return fg_multiply_cost(task->target, FG_WORD_F32, fmax(rows, FG_BUSY_ROWS) * lines,
                            shape->padded_filters, fg_min(shape->depth, FG_WINOGRAD_CHUNK_DEPTH),
                            rows);
}

FG_COST_TERMS struct {
    double input_operations; /* at the peak rate, for each transformed number */
    double output_operations;
    double tile_cycles;        /* for each of its transforms */
    double tail_gather_cycles; /* for each number that is read alone */
    double gather_cycles;
} model = {.input_operations = 40,
           .output_operations = 15,
           .tile_cycles = 100,
           .tail_gather_cycles = 0.8,
           .gather_cycles = 0.5};

fg_winograd_costs fg_winograd_cost(const fg_task *task, const fg_cpu_winograd_shape *shape,
                                   int64_t blocks)
{

    /* A run's share of packing a constant byte, and of keeping it: a price, which no timing shows.
     */
    const double planning_us = 3e-6;
    const fg_target *target = task->target;
    const fg_operand *x = &task->problem->slots[FG_SLOT_X], *w = &task->problem->slots[FG_SLOT_W];
    int lanes = fg_isa_lanes(fg_isa_of(target));
    double tiles = (double)shape->conv.groups * (double)(shape->conv.batch * shape->tiles);
    double points = tiles * shape->points,
           pieces = (double)(shape->pieces[FG_HEIGHT] * shape->pieces[FG_WIDTH]);
    double inputs = points * (double)fg_round_up(shape->depth, lanes);
    double products = points * (double)shape->padded_filters;
    bool adjacent = x->dtype == FG_F32 && x->strides[FG_AXIS_C] == 1;
    int64_t gathered = adjacent ? shape->conv.channels % lanes : shape->conv.channels;
    double gathering = points * pieces * (double)gathered *
                       (gathered < lanes ? model.tail_gather_cycles : model.gather_cycles);
    double cycle = 1.0 / FG_CYCLES_PER_US / target->units;
    double weights = (double)fg_winograd_weight_bytes(shape);
    return (fg_winograd_costs){.inputs = model.input_operations * inputs / target->vector_rate +
                                         cycle * (gathering + model.tile_cycles * tiles * pieces),
                               .products = cost_products(task, shape, blocks),
                               .outputs = model.output_operations * products / target->vector_rate +
                                          cycle * model.tile_cycles * tiles +
                                          fg_epilogue_cost(task, shape->m),
                               .packing = w->constant ? planning_us * weights
                                                      : fg_copy_cost(target, w, FG_AXIS_N, weights),
                               .input_bytes = inputs * FG_WORD_BYTES,
                               .product_bytes = products * FG_WORD_BYTES};
}
