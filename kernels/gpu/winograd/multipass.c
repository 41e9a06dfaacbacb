/* F(m, 3) as three passes over each piece of the batch: the input transform, a matrix product for
 * every point and group, and the output transform with the epilogue.
 *
 * Transformed values are f32 whatever X's type. The passes are bound by memory long before 16-bit
 * operands would pay, and f32 has the range for the transforms' sums. */
#include <math.h>

#include "base/integer.h"
#include "kernels/gpu/gemm/product.h"
#include "kernels/gpu/winograd/transforms.h"

enum { HEIGHT = 1, WIDTH = 2 };

/* A configuration, after the product's values. */
enum { TILES_DOWN = FG_PRODUCT_CONFIG_VALUES, TILES_ACROSS, CHANNELS, PIECE_MEBIBYTES };

enum {
    PADDING = 4, /* channels and filters are rounded up to 16 bytes */
    RUN = 8,     /* channels that a thread of the staged output pass finishes together */
    HALO = FG_WINOGRAD_TAPS - 1,
    MOST_MEBIBYTES = 1024, /* of transformed tiles, unless one image needs more */
    MOST_PIECES = 1024     /* each is three launches */
};

typedef struct layout {
    fg_task task; /* with the math mode of the products */
    fg_winograd_form form;
    fg_winograd_tiling tiling;
    int64_t channels, filters;        /* of a group, padded */
    double input_bytes, output_bytes; /* of one transformed image */
} layout;

/* The point at infinity reaches only a tile's last result, and the point 0 only its first. So where
 * tiles overhang the image by one, the last does without infinity; and where by two or more they
 * start one early, so that the first does without 0. 7x7 then takes 121 products instead of 144. */
static int short_points(int64_t results, int m)
{
    int overhang = (int)(fg_round_up(results, m) - results);
    return (int)fg_min(overhang, m % 2 ? 1 : 2);
}

static layout lay_out(const fg_task *task)
{
    const fg_conv *conv = &task->problem->conv;
    const int64_t *results = conv->window.output;
    int m = task->solver->variant;
    layout l = {.task = *task,
                .form = {m, short_points(results[HEIGHT], m), short_points(results[WIDTH], m)},
                .tiling = fg_winograd_tile(conv, m),
                .channels = fg_round_up(conv->channels, PADDING),
                .filters = fg_round_up(conv->filters, PADDING)};
    double bytes = (double)conv->groups * l.tiling.points * (double)l.tiling.tiles * sizeof(float);
    l.input_bytes = bytes * (double)l.channels;
    l.output_bytes = bytes * (double)l.filters;
    /* One TF32 product is within `fast`'s error only where the transforms magnify it little. */
    const double tf32_error = 3e-4, fast_error = 2e-3;
    if (tf32_error * fg_winograd_error_gain(m) > fast_error)
        l.task.math = FG_MATH_DEFAULT;
    return l;
}

static fg_product_shape product_shape(const layout *l, int64_t images)
{
    const fg_problem *problem = l->task.problem;
    fg_product_shape shape = {.count = problem->conv.groups * l->tiling.points,
                              .rows = images * l->tiling.tiles,
                              .columns = l->filters,
                              .depth = l->channels,
                              .constant_b = problem->slots[FG_SLOT_W].constant};
    int span = l->form.m + HALO;
    for (int run = 0; run < FG_PRODUCT_RUNS; run++) {
        int short_down = run % 2, short_across = run / 2;
        shape.runs[run].count = problem->conv.groups *
                                (short_down ? l->form.short_down : span - l->form.short_down) *
                                (short_across ? l->form.short_across : span - l->form.short_across);
        shape.runs[run].rows =
            images * (l->tiling.down - short_down) * (l->tiling.across - short_across);
    }
    return shape;
}

static fg_winograd_packing packing_of(const layout *l, const fg_config *config)
{
    fg_product_shape shape = product_shape(l, 1);
    fg_product_layout b = fg_product_lay_out(&l->task, &shape, config);
    return (fg_winograd_packing){.form = l->form,
                                 .dtype = FG_F32,
                                 .padded_filters = b.columns,
                                 .chunk = b.depth,
                                 .chunks = 1,
                                 .filter_run = b.filter_run,
                                 .tf32_parts = b.tf32_parts};
}

static int64_t scratch_bytes(const layout *l, const fg_config *config, int64_t images)
{
    const fg_problem *problem = l->task.problem;
    fg_winograd_packing packing = packing_of(l, config);
    fg_recipe sizes = {0};
    if (!problem->slots[FG_SLOT_W].constant)
        fg_recipe_buffer(&sizes, FG_SPACE_SCRATCH,
                         (int64_t)fg_winograd_packed_bytes(problem, &packing));
    fg_recipe_buffer(&sizes, FG_SPACE_SCRATCH, images * (int64_t)l->input_bytes);
    fg_recipe_buffer(&sizes, FG_SPACE_SCRATCH, images * (int64_t)l->output_bytes);
    return sizes.scratch_bytes;
}

static int64_t fewest_images(const layout *l)
{
    return fg_divide_up(l->task.problem->conv.batch, MOST_PIECES);
}

/* The images in each piece but the last: as even as the fewest pieces that fit can be. */
static int64_t piece_images(const layout *l, const fg_config *config)
{
    int64_t batch = l->task.problem->conv.batch, fewest = fewest_images(l);
    int64_t room = fg_min(l->task.scratch_limit - scratch_bytes(l, config, 0),
                          (int64_t)config->values[PIECE_MEBIBYTES] << 20);
    int64_t images = fg_min(batch, room / (int64_t)(l->input_bytes + l->output_bytes));
    while (images > fewest && scratch_bytes(l, config, images) > l->task.scratch_limit)
        images--;
    return fg_divide_up(batch, fg_divide_up(batch, fg_max(images, fewest)));
}

/* The product decides how large the filter is, and that decides how large a piece may be. */
static void choose_product(const layout *l, fg_config *config)
{
    fg_product_shape shape = product_shape(l, fewest_images(l));
    fg_product_choose(&l->task, &shape, config);
    fg_config smallest = *config;
    shape = product_shape(l, piece_images(l, config));
    fg_product_choose(&l->task, &shape, config);
    if (scratch_bytes(l, config, fewest_images(l)) > l->task.scratch_limit)
        *config = smallest;
}

static bool applies(const fg_task *task, fg_reason *why)
{
    if (!fg_winograd_applies_3x3(task, why))
        return false;
    layout l = lay_out(task);
    int64_t fewest = fewest_images(&l);
    if (!fg_winograd_fits("a transformed piece of the batch",
                          (double)fewest * fmax(l.input_bytes, l.output_bytes), why))
        return false;
    fg_config config = {.values[PIECE_MEBIBYTES] = MOST_MEBIBYTES};
    choose_product(&l, &config);
    fg_winograd_packing packing = packing_of(&l, &config);
    if (!fg_winograd_fits("a transformed filter", fg_winograd_packed_bytes(task->problem, &packing),
                          why))
        return false;
    int64_t least = scratch_bytes(&l, &config, fewest);
    return least <= task->scratch_limit ||
           fg_refuse(why,
                     "needs %lld bytes of workspace for %lld of the images, got a limit of %lld",
                     (long long)least, (long long)fewest, (long long)task->scratch_limit);
}

/* The longest equal parts of `count` that are at most `most`. */
static int even_part(int64_t count, int most)
{
    return (int)fg_divide_up(count, fg_divide_up(count, most));
}

/* A region is as wide as it may be, so that it reads and writes long runs of a row. */
static void choose_region(const layout *l, int most_tiles, int32_t *values)
{
    enum { MOST_PIXELS = 320 }; /* of the input pass, for 40 KiB of local memory */
    int m = l->form.m;
    int most_across = (int)fg_min(most_tiles, (MOST_PIXELS / (m + HALO) - HALO) / m);
    int across = even_part(l->tiling.across, most_across);
    int most_down = (MOST_PIXELS / (across * m + HALO) - HALO) / m;
    values[TILES_ACROSS] = across;
    values[TILES_DOWN] = even_part(l->tiling.down, (int)fg_min(most_down, most_tiles / across));
}

static int configs(const fg_task *task, fg_config configs[FG_MAX_CONFIGS])
{
    static const struct {
        int tiles, channels, mebibytes;
    } choices[] = {{9, 32, 1024}, {4, 32, 1024}, {9, 32, 32}};
    layout l = lay_out(task);
    for (int i = 0; i < FG_COUNT(choices); i++) {
        choose_region(&l, choices[i].tiles, configs[i].values);
        configs[i].values[CHANNELS] = choices[i].channels;
        configs[i].values[PIECE_MEBIBYTES] = choices[i].mebibytes;
        choose_product(&l, &configs[i]);
    }
    return FG_COUNT(choices);
}

static double cost(const fg_task *task, const fg_config *config)
{
    layout l = lay_out(task);
    fg_winograd_packing packing = packing_of(&l, config);
    int64_t images = piece_images(&l, config);
    double pieces = (double)fg_divide_up(task->problem->conv.batch, images);
    fg_product_shape shape = product_shape(&l, images);
    double bytes = fg_problem_bytes(task->problem) / pieces;
    for (int run = 0; run < FG_PRODUCT_RUNS; run++)
        bytes += (double)(shape.runs[run].count * shape.runs[run].rows * (l.channels + l.filters)) *
                 sizeof(float);
    double passes = 2 * fg_gpu_stream_cost(task->target, bytes / 2, 0.8);
    return fg_winograd_packing_cost(task, &packing) +
           pieces * (passes + fg_product_cost(&l.task, &shape, config));
}

/* Some of the batch, and where its transformed tiles go. */
typedef struct piece {
    const fg_task *task;
    const layout *layout;
    const fg_config *config;
    int64_t first_image, images;
    fg_buffer input, output;
} piece;

static fg_winograd_tiles share_tiles(const piece *p, int64_t padded_channels)
{
    const fg_winograd_tiling *tiling = &p->layout->tiling;
    const int32_t *values = p->config->values;
    int64_t group_stride = p->images * tiling->tiles * padded_channels;
    return (fg_winograd_tiles){
        .first_image = p->first_image,
        .down = (int)tiling->down,
        .across = (int)tiling->across,
        .point_stride = (int)(p->task->problem->conv.groups * group_stride),
        .group_stride = (int)group_stride,
        .padded_channels = (int)padded_channels,
        .blocks = fg_gpu_divisor(fg_divide_up(padded_channels, values[CHANNELS])),
        .groups = fg_gpu_divisor(p->task->problem->conv.groups),
        .regions_across = fg_gpu_divisor(fg_divide_up(tiling->across, values[TILES_ACROSS])),
        .regions_down = fg_gpu_divisor(fg_divide_up(tiling->down, values[TILES_DOWN]))};
}

/* Completes `kernel`, whose threads are the least that it needs, and appends it. */
static fg_launch *append_pass(const piece *p, fg_winograd_kernel kernel,
                              const fg_winograd_tiles *tiles, bool staged, fg_recipe *recipe)
{
    const int32_t *values = p->config->values;
    int threads = values[TILES_DOWN] * values[TILES_ACROSS] * values[CHANNELS];
    kernel.threads = (int)fg_round_up(fg_max(threads, kernel.threads), p->task->target->wave);
    kernel.form = p->layout->form;
    kernel.groups = p->images * tiles->regions_down.value * tiles->regions_across.value *
                    tiles->groups.value * tiles->blocks.value;
    fg_launch *launch = fg_winograd_launch(p->task, &kernel, recipe);
    if (!launch)
        return NULL;
    fg_gpu_define(launch, "TILES_DOWN", values[TILES_DOWN]);
    fg_gpu_define(launch, "TILES_ACROSS", values[TILES_ACROSS]);
    fg_gpu_define(launch, "CHANNELS", values[CHANNELS]);
    fg_gpu_define(launch, "STAGED", staged);
    return launch;
}

static void append_input(const piece *p, fg_recipe *recipe)
{
    const int32_t *values = p->config->values;
    int m = p->layout->form.m;
    int pixels = (values[TILES_DOWN] * m + HALO) * (values[TILES_ACROSS] * m + HALO);
    bool staged = !fg_winograd_along_channels(p->task->problem, FG_SLOT_X);
    fg_winograd_kernel kernel = {.program = "winograd_input.hip",
                                 .name = "winograd_input",
                                 .parameter_bytes = sizeof(fg_winograd_input_arguments),
                                 .threads = staged ? pixels : 0};
    fg_winograd_tiles tiles = share_tiles(p, p->layout->channels);
    fg_launch *launch = append_pass(p, kernel, &tiles, staged, recipe);
    if (!launch)
        return;
    fg_winograd_input_arguments *arguments = launch->parameters;
    arguments->tiles = tiles;
    fg_launch_point(recipe, launch, &arguments->tiles.data, p->input);
    fg_winograd_bind_source(p->task->problem, recipe, launch, &arguments->source);
}

static void append_output(const piece *p, fg_recipe *recipe)
{
    const fg_problem *problem = p->task->problem;
    bool staged = !fg_winograd_along_channels(problem, fg_problem_result(problem));
    fg_winograd_kernel kernel = {.program = "winograd_output.hip",
                                 .name = "winograd_output",
                                 .parameter_bytes = sizeof(fg_winograd_output_arguments)};
    fg_winograd_tiles tiles = share_tiles(p, p->layout->filters);
    fg_launch *launch = append_pass(p, kernel, &tiles, staged, recipe);
    if (!launch)
        return;
    fg_winograd_output_arguments *arguments = launch->parameters;
    arguments->tiles = tiles;
    fg_launch_point(recipe, launch, &arguments->tiles.data, p->output);
    fg_winograd_bind_result(problem, recipe, launch, &arguments->result);
    /* A run starts at a multiple of its length, in every group. */
    int64_t aligned = problem->conv.filters & -problem->conv.filters;
    fg_gpu_define(launch, "RUN", problem->conv.groups > 1 ? fg_min(RUN, aligned) : RUN);
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    layout l = lay_out(task);
    fg_winograd_packing packing = packing_of(&l, config);
    int64_t batch = task->problem->conv.batch, images = piece_images(&l, config);
    fg_buffer filter = fg_winograd_append_packing(task, &packing, recipe);
    piece p = {.task = task, .layout = &l, .config = config};
    p.input = fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, images * (int64_t)l.input_bytes);
    p.output = fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, images * (int64_t)l.output_bytes);
    for (; p.first_image < batch; p.first_image += images) {
        p.images = fg_min(images, batch - p.first_image);
        append_input(&p, recipe);
        fg_product_shape shape = product_shape(&l, p.images);
        fg_launch *launch = fg_product_append(&l.task, &shape, config,
                                              (fg_buffer[]){p.input, filter, p.output}, recipe);
        if (launch)
            launch->main = p.first_image == 0;
        append_output(&p, recipe);
    }
}

#define MULTIPASS(m)                                                              \
    {                                                                             \
        .name = "gpu_winograd_multipass_f" #m, .algorithm = "winograd_multipass", \
        .anchor = FG_ANCHOR_CONV, .gpu = true, .variant = m, .applies = applies,  \
        .configs = configs, .cost = cost, .build = build                          \
    }

const fg_solver fg_gpu_winograd_multipass[] = {MULTIPASS(2), MULTIPASS(3), MULTIPASS(4),
                                               MULTIPASS(5), MULTIPASS(6)};
