#include <math.h>

#include "kernels/cpu/conv/solvers.h"
#include "kernels/cpu/conv/winograd.h"

/* A configuration's values. TILES is the most in a block (fused) or in a pass (multi-pass). */
enum { M, TILES, SPANS };

enum { ITEMS_FOR_A_THREAD = 8 };

static fg_cpu_winograd_shape describe_shape(const fg_task *task, int m)
{
    const fg_conv *conv = &task->problem->conv;
    int lanes = fg_isa_lanes(fg_isa_of(task->target));
    fg_cpu_winograd_shape shape = {.m = m,
                                   .conv = *conv,
                                   .tiling = fg_winograd_tile(conv, m),
                                   .padded_channels = fg_round_up(conv->channels, lanes),
                                   .padded_filters = fg_round_up(conv->filters, lanes)};
    shape.depth = shape.padded_channels * shape.tiling.pieces_down * shape.tiling.pieces_across;
    return shape;
}

static int64_t weight_bytes(const fg_cpu_winograd_shape *shape)
{
    return shape->conv.groups * shape->tiling.points * shape->padded_filters * shape->depth *
           FG_WORD_BYTES;
}

/* An odd number of cache lines, so that lines a pitch apart fall in different cache sets. */
static int64_t spread_pitch(int64_t floats)
{
    return (fg_divide_up(floats, FG_LINE_FLOATS) | 1) * FG_LINE_FLOATS;
}

static fg_point_matrices describe_matrices(int64_t tiles, int64_t columns)
{
    int64_t pitch = columns % 128 ? columns : spread_pitch(columns);
    return (fg_point_matrices){.tile_pitch = pitch, .point_pitch = spread_pitch(tiles * pitch)};
}

static int64_t matrix_bytes(const fg_cpu_winograd *winograd, const fg_point_matrices *matrices,
                            int64_t sets)
{
    return fg_round_up(sets * winograd->shape.tiling.points * matrices->point_pitch * FG_WORD_BYTES,
                       256);
}

static int64_t span_filters(const fg_task *task, const fg_cpu_winograd_shape *shape, int64_t spans)
{
    int panel = fg_panel_width(fg_isa_of(task->target));
    return fg_min(shape->padded_filters,
                  fg_round_up(fg_divide_up(shape->conv.filters, spans), panel));
}

static int64_t part_count(const fg_cpu_winograd *winograd)
{
    const fg_conv *conv = &winograd->shape.conv;
    return conv->groups * fg_divide_up(conv->filters, winograd->span_filters) * winograd->blocks;
}

/* The buffers that every launch but the filters' takes. */
typedef struct winograd_buffers {
    fg_buffer weights, inputs, products;
} winograd_buffers;

static fg_buffer pack_weights(const fg_task *task, const fg_cpu_winograd_shape *shape,
                              fg_recipe *recipe)
{
    const fg_operand *w = &task->problem->slots[FG_SLOT_W];
    fg_isa isa = fg_isa_of(task->target);
    fg_buffer packed = fg_recipe_buffer(recipe, w->constant ? FG_SPACE_PACKED : FG_SPACE_SCRATCH,
                                        weight_bytes(shape));
    fg_launch *launch =
        fg_recipe_launch(recipe, "winograd_pack.c", FG_PICK_NAME(isa, fg_winograd_pack),
                         sizeof(fg_winograd_packing));
    if (!launch)
        return packed;
    fg_winograd_packing *packing = launch->parameters;
    *packing = (fg_winograd_packing){.shape = *shape, .operand = *w};
    for (int point = 0; point < shape->m + 2; point++)
        for (int tap = 0; tap < FG_WINOGRAD_TAPS; tap++)
            packing->matrix[point][tap] = (float)fg_winograd_filter(shape->m, point, tap);
    fg_launch_point(recipe, launch, &packing->from, fg_slot(FG_SLOT_W));
    fg_launch_point(recipe, launch, &packing->to, packed);
    launch->once = w->constant;
    launch->work = FG_PICK(isa, fg_winograd_pack);
    launch->items =
        (size_t)(shape->conv.groups * fg_divide_up(shape->conv.filters, fg_panel_width(isa)));
    return packed;
}

static winograd_buffers make_buffers(const fg_task *task, const fg_cpu_winograd *winograd,
                                     int64_t sets, fg_recipe *recipe)
{
    winograd_buffers buffers = {pack_weights(task, &winograd->shape, recipe)};
    buffers.inputs =
        fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, matrix_bytes(winograd, &winograd->inputs, sets));
    buffers.products = fg_recipe_buffer(recipe, FG_SPACE_SCRATCH,
                                        matrix_bytes(winograd, &winograd->products, sets));
    return buffers;
}

static fg_launch *append_launch(const fg_task *task, const fg_cpu_winograd *described,
                                const winograd_buffers *buffers, const char *kernel, fg_work *work,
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
    launch->work = work;
    launch->items = (size_t)part_count(winograd);
    return launch;
}

static double point_count(const fg_cpu_winograd_shape *shape)
{
    return (double)(shape->conv.groups * shape->conv.batch * shape->tiling.tiles) *
           shape->tiling.points;
}

/* The times of the stages on all threads, each done once for every tile. */
typedef struct stage_costs {
    double inputs, products, outputs, packing;
} stage_costs;

/* The share of its points that the average tile needs: those that overhang skip some. */
static double needed_share(const fg_cpu_winograd_shape *shape)
{
    const int64_t *output = shape->conv.window.output;
    double side = shape->m + 2;
    return (1 - (output[FG_HEIGHT] % shape->m != 0) / (side * (double)shape->tiling.down)) *
           (1 - (output[FG_WIDTH] % shape->m != 0) / (side * (double)shape->tiling.across));
}

/* The tiles are multiplied in `blocks` blocks, and the weights are read `readings` times. They come
 * from memory the first time, since in a network other layers have run in between. */
static double cost_products(const fg_task *task, const fg_cpu_winograd_shape *shape, int64_t blocks,
                            int64_t readings)
{
    bool side_by_side = !task->solver->variant; /* the fused solver's blocks */
    const double shared_cache_bytes = 24e6, cached_share = 0.2;
    const fg_target *target = task->target;
    double rows =
        (double)(shape->conv.batch * shape->tiling.tiles) / (double)blocks * needed_share(shape);
    double bytes = (double)weight_bytes(shape), words = bytes / FG_WORD_BYTES * (double)blocks;
    double calls = words / (double)(fg_panel_width(fg_isa_of(target)) *
                                    fg_min(shape->depth, FG_WINOGRAD_CHUNK_DEPTH));
    double tile_overhead = 1 + 4.0 / (double)fg_min(shape->depth, FG_WINOGRAD_CHUNK_DEPTH);
    double multiplying = fg_multiply_cost(target, FG_WORD_F32,
                                          words * fmax(rows, FG_BUSY_ROWS) * tile_overhead, calls);
    /* Threads that read the same weights at the same time each wait for memory. */
    double together = side_by_side ? (double)fg_min(readings, fg_min(target->units, 8)) : 1;
    double rereading = fmin(1, fmax(cached_share, bytes / shared_cache_bytes));
    return fg_overlapped_cost(multiplying,
                              bytes / target->bytes_rate *
                                  (together + ((double)readings - together) * rereading));
}

static stage_costs cost_stages(const fg_task *task, const fg_cpu_winograd_shape *shape,
                               int64_t blocks, int64_t readings)
{
    /* A transformed number takes the time of this many operations at the peak rate. */
    enum { INPUT = 20, GATHERED_INPUT = 60, OUTPUT = 20 };
    const fg_target *target = task->target;
    const fg_operand *x = &task->problem->slots[FG_SLOT_X], *w = &task->problem->slots[FG_SLOT_W];
    double time = point_count(shape) / target->vector_rate;
    bool adjacent = x->dtype == FG_F32 && x->strides[FG_AXIS_C] == 1;
    return (stage_costs){
        .inputs = time * (double)shape->depth * (adjacent ? INPUT : GATHERED_INPUT),
        .products = cost_products(task, shape, blocks, readings),
        .outputs = time * (double)shape->padded_filters * OUTPUT + fg_epilogue_cost(task, shape->m),
        .packing =
            w->constant ? 0 : fg_copy_cost(target, w, FG_AXIS_N, (double)weight_bytes(shape))};
}

static void describe_fused(const fg_task *task, const fg_config *config, fg_cpu_winograd *winograd)
{
    winograd->shape = describe_shape(task, config->values[M]);
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    winograd->tiles = shape->conv.batch * shape->tiling.tiles;
    winograd->span_filters = span_filters(task, shape, config->values[SPANS]);
    winograd->blocks = fg_divide_up(winograd->tiles, config->values[TILES]);
    /* Smaller blocks, if that gives each thread the same number. */
    while (part_count(winograd) % task->target->units && winograd->blocks < winograd->tiles)
        winograd->blocks++;
    int64_t rows = fg_divide_up(winograd->tiles, winograd->blocks);
    winograd->inputs = describe_matrices(rows, shape->depth);
    winograd->products = describe_matrices(rows, winograd->span_filters);
}

static bool fused_applies(const fg_task *task, fg_reason *why)
{
    const fg_conv *conv = &task->problem->conv;
    if (conv->direction == FG_BACKWARD_WEIGHTS)
        return fg_refuse(why, "needs a forward or backward-data convolution, got backward-weights");
    if (fg_product(conv->window.kernel, FG_SPATIAL) == 1)
        return fg_refuse(why, "needs a filter of more than one tap, got 1x1");
    return fg_winograd_applies(task, why);
}

static int fused_configs(const fg_task *task, fg_config configs[FG_MAX_CONFIGS])
{
    static const int tiles[] = {12, 24, 48, 96};
    const fg_conv *conv = &task->problem->conv;
    int64_t panels = fg_divide_up(conv->filters, fg_panel_width(fg_isa_of(task->target)));
    int spans = (int)fg_min(panels, task->target->units), count = 0;
    for (int m = FG_WINOGRAD_LEAST; m <= FG_WINOGRAD_MOST; m++) {
        int64_t all = conv->batch * fg_winograd_tile(conv, m).tiles;
        for (int i = 0; i < FG_COUNT(tiles) && (!i || tiles[i - 1] < all); i++) {
            configs[count++] = (fg_config){{m, tiles[i], 1}};
            if (spans > 1 && all < tiles[i] * task->target->units)
                configs[count++] = (fg_config){{m, tiles[i], spans}};
        }
    }
    return count;
}

/* The share of a working set that does not stay in a core's own cache. */
static double spilled(const fg_target *target, double bytes)
{
    return fmax(0, 1 - 0.75 * (double)target->l2_bytes / bytes);
}

/* Writing and reading back every transformed number, through the shared cache. */
static double spill_cost(const fg_target *target, const fg_cpu_winograd_shape *shape)
{
    double numbers = point_count(shape) * (double)(shape->depth + shape->padded_filters);
    return 0.3 * numbers * FG_WORD_BYTES / target->bytes_rate;
}

static double fused_cost(const fg_task *task, const fg_config *config)
{
    fg_cpu_winograd winograd;
    describe_fused(task, config, &winograd);
    const fg_cpu_winograd_shape *shape = &winograd.shape;
    stage_costs costs = cost_stages(task, shape, winograd.blocks, winograd.blocks);
    double spans = (double)fg_divide_up(shape->conv.filters, winograd.span_filters);
    double bytes = (double)(matrix_bytes(&winograd, &winograd.inputs, 1) +
                            matrix_bytes(&winograd, &winograd.products, 1) +
                            weight_bytes(shape) / shape->conv.groups / 4);
    double work = spans * costs.inputs + costs.products + costs.outputs +
                  spilled(task->target, bytes) * spill_cost(task->target, shape);
    return fg_launch_cost(task->target, work, part_count(&winograd)) + costs.packing;
}

static void fused_build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    fg_isa isa = fg_isa_of(task->target);
    fg_cpu_winograd winograd = {0};
    describe_fused(task, config, &winograd);
    winograd_buffers buffers = make_buffers(task, &winograd, task->target->units, recipe);
    append_launch(task, &winograd, &buffers, FG_PICK_NAME(isa, fg_winograd_fused),
                  FG_PICK(isa, fg_winograd_fused), recipe);
}

const fg_solver fg_cpu_winograd_fused = {.name = "cpu_winograd_fused",
                                         .algorithm = "winograd_fused",
                                         .anchor = FG_ANCHOR_CONV,
                                         .applies = fused_applies,
                                         .configs = fused_configs,
                                         .cost = fused_cost,
                                         .build = fused_build};

/* Sizes the matrices for passes over `images` images, and gives the scratch that is then needed. */
static int64_t size_passes(const fg_task *task, int64_t images, fg_cpu_winograd *winograd)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    winograd->tiles = images * shape->tiling.tiles;
    winograd->inputs = describe_matrices(winograd->tiles, shape->depth);
    winograd->products = describe_matrices(winograd->tiles, shape->padded_filters);
    bool constant = task->problem->slots[FG_SLOT_W].constant;
    return matrix_bytes(winograd, &winograd->inputs, shape->conv.groups) +
           matrix_bytes(winograd, &winograd->products, shape->conv.groups) +
           (constant ? 0 : fg_round_up(weight_bytes(shape), 256));
}

/* Leaves in `tiles` the number in a whole pass. Short passes stay in cache, but each is launches.
 */
static void describe_passes(const fg_task *task, const fg_config *config, fg_cpu_winograd *winograd)
{
    enum { MOST_PASSES_BY_CHOICE = 64 };
    winograd->shape = describe_shape(task, config->values[M]);
    int64_t batch = winograd->shape.conv.batch;
    int64_t fits = 1, most = fg_max(config->values[TILES] / winograd->shape.tiling.tiles,
                                    fg_divide_up(batch, MOST_PASSES_BY_CHOICE));
    while (fits < most) {
        int64_t middle = (fits + most + 1) / 2;
        if (size_passes(task, middle, winograd) <= task->scratch_limit)
            fits = middle;
        else
            most = middle - 1;
    }
    size_passes(task, fg_divide_up(batch, fg_divide_up(batch, fits)), winograd);
}

static void divide_transforms(const fg_task *task, fg_cpu_winograd *winograd)
{
    winograd->span_filters = winograd->shape.padded_filters;
    winograd->blocks = fg_min(winograd->tiles, task->target->units * ITEMS_FOR_A_THREAD);
}

static void divide_products(const fg_task *task, fg_cpu_winograd *winograd)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    winograd->blocks = fg_divide_up(winograd->tiles, FG_WINOGRAD_BLOCK_TILES);
    int64_t items = shape->conv.groups * shape->tiling.points * winograd->blocks;
    winograd->span_filters =
        span_filters(task, shape, fg_divide_up(task->target->units * ITEMS_FOR_A_THREAD, items));
}

static bool multipass_applies(const fg_task *task, fg_reason *why)
{
    if (!fg_winograd_applies_3x3(task, why) || !fused_applies(task, why))
        return false;
    fg_cpu_winograd winograd = {.shape = describe_shape(task, task->solver->variant)};
    int64_t least = size_passes(task, 1, &winograd);
    if (least > task->scratch_limit)
        return fg_refuse(why, "needs %lld bytes of workspace for one image, got %lld",
                         (long long)least, (long long)task->scratch_limit);
    return true;
}

static int multipass_configs(const fg_task *task, fg_config configs[FG_MAX_CONFIGS])
{
    static const int tiles[] = {96, 384};
    const fg_conv *conv = &task->problem->conv;
    int m = task->solver->variant, count = 0;
    int64_t all = conv->batch * fg_winograd_tile(conv, m).tiles;
    for (int i = 0; i < FG_COUNT(tiles) && (!i || (conv->batch > 1 && tiles[i - 1] < all)); i++)
        configs[count++] = (fg_config){{m, tiles[i]}};
    return count;
}

static double multipass_cost(const fg_task *task, const fg_config *config)
{
    const fg_target *target = task->target;
    fg_cpu_winograd winograd;
    describe_passes(task, config, &winograd);
    const fg_cpu_winograd_shape *shape = &winograd.shape;
    int64_t passes = fg_divide_up(shape->conv.batch * shape->tiling.tiles, winograd.tiles);
    stage_costs costs = cost_stages(
        task, shape, passes * fg_divide_up(winograd.tiles, FG_WINOGRAD_BLOCK_TILES), passes);
    divide_transforms(task, &winograd);
    double cost = fg_launch_cost(target, costs.inputs + costs.outputs, part_count(&winograd));
    divide_products(task, &winograd);
    cost += fg_launch_cost(target, costs.products, part_count(&winograd) * shape->tiling.points);
    return cost + 1.5 * spill_cost(target, shape) + (double)(3 * passes - 2) * target->launch_us +
           costs.packing;
}

static void append_pass(const fg_task *task, fg_cpu_winograd *winograd,
                        const winograd_buffers *buffers, fg_recipe *recipe)
{
    fg_isa isa = fg_isa_of(task->target);
    divide_transforms(task, winograd);
    append_launch(task, winograd, buffers, FG_PICK_NAME(isa, fg_winograd_input_pass),
                  FG_PICK(isa, fg_winograd_input_pass), recipe);
    divide_products(task, winograd);
    fg_launch *launch =
        append_launch(task, winograd, buffers, FG_PICK_NAME(isa, fg_winograd_product_pass),
                      FG_PICK(isa, fg_winograd_product_pass), recipe);
    if (launch) {
        launch->items *= (size_t)winograd->shape.tiling.points;
        launch->main = winograd->first_tile == 0;
    }
    divide_transforms(task, winograd);
    append_launch(task, winograd, buffers, FG_PICK_NAME(isa, fg_winograd_output_pass),
                  FG_PICK(isa, fg_winograd_output_pass), recipe);
}

static void multipass_build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    fg_cpu_winograd winograd = {0};
    describe_passes(task, config, &winograd);
    const fg_cpu_winograd_shape *shape = &winograd.shape;
    winograd_buffers buffers = make_buffers(task, &winograd, shape->conv.groups, recipe);
    int64_t all = shape->conv.batch * shape->tiling.tiles;
    for (; winograd.first_tile < all; winograd.first_tile += winograd.tiles) {
        winograd.tiles = fg_min(winograd.tiles, all - winograd.first_tile);
        append_pass(task, &winograd, &buffers, recipe);
    }
}

#define MULTIPASS(m)                                                                   \
    {                                                                                  \
        .name = "cpu_winograd_multipass_f" #m, .algorithm = "winograd_multipass",      \
        .anchor = FG_ANCHOR_CONV, .variant = m, .applies = multipass_applies,          \
        .configs = multipass_configs, .cost = multipass_cost, .build = multipass_build \
    }

const fg_solver fg_cpu_winograd_multipass[] = {MULTIPASS(2), MULTIPASS(3), MULTIPASS(4),
                                               MULTIPASS(5), MULTIPASS(6)};
