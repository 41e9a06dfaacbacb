/* The host's side of gemm_halo.hip. */
#include "kernels/gpu/gemm/gemm.h"

#include <math.h>

#include "base/integer.h"
#include "kernels/gpu/gemm/product.h"

/* `sets` are the slices, and `resident` is what the registers allow. */
static const fg_gemm_tile tiles[] = {{128, 128, 1, .resident = 2, .down = 2, .across = 2},
                                     {256, 64, 1, .resident = 2, .down = 4, .across = 1},
                                     {192, 64, 1, .resident = 2, .down = 4, .across = 1},
                                     {192, 64, 2, .resident = 1, .down = 4, .across = 1},
                                     {128, 64, 1, .resident = 3, .down = 2, .across = 2},
                                     {192, 128, 1, .resident = 1, .down = 4, .across = 2},
                                     {256, 128, 1, .resident = 1, .down = 4, .across = 2},
                                     {256, 32, 1, .resident = 3, .down = 4, .across = 1}};

static int64_t count_taps(const fg_gemm *gemm)
{
    return fg_product(gemm->conv.window.kernel, FG_SPATIAL);
}

/* How many pixels apart those are that differ by counts[axis] dilated steps along each axis. */
static int64_t distance(const fg_window *window, const int64_t counts[FG_SPATIAL])
{
    int64_t pixels = 0;
    for (int axis = 0; axis < FG_SPATIAL; axis++)
        pixels = pixels * window->input[axis] + counts[axis];
    return pixels;
}

static int64_t tap_shift(const fg_window *window, int64_t tap)
{
    int64_t steps[FG_SPATIAL];
    for (int axis = FG_SPATIAL - 1; axis >= 0; tap /= window->kernel[axis--])
        steps[axis] = tap % window->kernel[axis] * window->dilation[axis];
    return distance(window, steps);
}

static int64_t patch_rows(const fg_gemm *gemm)
{
    return gemm->tile.rows + tap_shift(&gemm->conv.window, count_taps(gemm) - 1);
}

static int count_stages(const fg_gemm *gemm)
{
    return gemm->tile.columns * gemm->block_bytes > 8 << 10 && gemm->tile.resident > 1 ? 3 : 4;
}

static int64_t shared_bytes(const fg_gemm *gemm)
{
    const fg_gemm_tile *tile = &gemm->tile;
    int patches = gemm->tap_depth * gemm->element_bytes > gemm->block_bytes ? 2 : 1;
    return fg_max(count_stages(gemm) * tile->columns * gemm->block_bytes + FG_GEMM_HALO_ZEROS +
                      patches * patch_rows(gemm) * (gemm->block_bytes + 16),
                  (tile->sets - 1) * tile->rows * tile->columns * 4);
}

/* The stride between pixels, or 0 if it is not the same through the lines and images. */
static int64_t pixel_stride(const fg_gemm *gemm)
{
    int64_t stride = 0, count = 1;
    for (int axis = FG_SPATIAL - 1; axis >= -1; axis--) {
        int64_t size = axis < 0 ? gemm->conv.batch : gemm->conv.window.input[axis];
        int64_t own = gemm->x.strides[axis < 0 ? FG_AXIS_N : FG_AXIS_D + axis];
        if (count == 1)
            stride = own;
        else if (size > 1 && own != stride * count)
            return 0;
        count *= size;
    }
    return stride;
}

static bool keeps_its_size(const fg_gemm *gemm)
{
    const fg_window *window = &gemm->conv.window;
    for (int axis = 0; axis < FG_SPATIAL; axis++)
        if (window->output[axis] != window->input[axis] || window->pad[axis] < 0 ||
            (window->stride[axis] > 1 && window->input[axis] > 1))
            return false;
    return count_taps(gemm) >= 3 && count_taps(gemm) <= FG_GEMM_HALO_TAPS;
}

static void shape(fg_gemm *gemm)
{
    int64_t bytes = gemm->conv.channels * gemm->element_bytes;
    bool short_blocks = 5 * fg_round_up(bytes, 64) <= 4 * fg_round_up(bytes, 128);
    gemm->block_bytes = short_blocks && gemm->tile.sets == 1 ? 64 : 128;
    gemm->tap_depth = fg_round_up(bytes, gemm->block_bytes) / gemm->element_bytes;
    gemm->waves = gemm->tile.down * gemm->tile.across;
    gemm->resident = 1;
    if (!keeps_its_size(gemm))
        return;
    gemm->taps = (int)count_taps(gemm);
    /* Each work-group also takes 1 KB for the driver. */
    int64_t fitting = (gemm->task->target->shared_bytes + 1024) / (shared_bytes(gemm) + 1024);
    gemm->resident = (int)fg_max(1, fg_min(fitting, gemm->tile.resident));
}

static bool fits(const fg_gemm *gemm, fg_reason *why)
{
    const fg_target *target = gemm->task->target;
    if (target->matrix != FG_MATRIX_MMA || !fg_target_has(target, FG_ASYNC_COPY))
        return fg_refuse(why, "needs mma.sync, got %s", target->name);
    if (gemm->element_bytes != 2)
        return fg_refuse(why, "needs f16 or bf16, got %s", fg_dtype_name(gemm->dtype));
    if (!keeps_its_size(gemm))
        return fg_refuse(why, "needs 3 to %d taps, stride 1, and padding that keeps the size",
                         FG_GEMM_HALO_TAPS);
    if (!fg_gemm_has_whole_chunks(gemm) || pixel_stride(gemm) <= 0)
        return fg_refuse(why, "needs x with channels last, aligned to 16 bytes, and no gaps");
    if (gemm->depth * gemm->tile.columns > INT32_MAX)
        return fg_refuse(why, "needs a shorter sum, got %lld terms", (long long)gemm->depth);
    return (patch_rows(gemm) <= gemm->taps * gemm->tile.rows / 2 &&
            shared_bytes(gemm) <= target->shared_bytes) ||
           fg_refuse(why, "needs a narrower image: a tile's windows span %lld pixels",
                     (long long)patch_rows(gemm));
}

/* Measured on an H200. */
FG_COST_TERMS struct {
    double product_share;   /* of the rate that gemm_tiled reaches */
    double load_bytes_rate; /* into a unit's shared memory */
    double read_bytes_rate; /* by a unit's waves, from shared memory */
    double unhidden_share;  /* of the shorter of loading and multiplying */
    double lone_share;      /* of a block's time, for a work-group of four waves on its own */
    double block_latency_us;
    double start_us;
    double result_work; /* in operations of the vector lanes */
} model = {.product_share = 1.14,
           .load_bytes_rate = 80700,
           .read_bytes_rate = 347000,
           .unhidden_share = 0.372,
           .lone_share = 0.786,
           .block_latency_us = 0.0582,
           .start_us = 1.11,
           .result_work = 30.2};

static double cost(const fg_gemm *gemm)
{
    const fg_target *target = gemm->task->target;
    const fg_gemm_tile *tile = &gemm->tile;
    double area = tile->rows * tile->columns, bytes = gemm->block_bytes;
    double rate = fg_matrix_rate(target, gemm->dtype, gemm->task->math) / target->units;
    double products = area * bytes / (model.product_share * rate);
    double loads =
        (tile->columns + (double)patch_rows(gemm) / gemm->taps) * bytes / model.load_bytes_rate +
        (tile->rows * tile->across + tile->columns * tile->down) * bytes / model.read_bytes_rate;
    double block = fmax(products, loads) + model.unhidden_share * fmin(products, loads);
    double each = (double)fg_divide_up(gemm->items, target->units);
    double blocks = (double)gemm->split_blocks * gemm->taps;
    double results = area * model.result_work * target->units / target->vector_rate +
                     fg_gemm_arithmetic_cost(gemm);
    double latency = model.block_latency_us * 4 / (gemm->waves * tile->sets);
    double alone = model.start_us + results + blocks * (model.lone_share * block + latency);
    double busy =
        fg_gemm_overlap(each * (blocks * block + results), ceil(each / gemm->resident) * alone);
    return fg_gemm_launch_cost(gemm, busy, fg_problem_bytes(gemm->task->problem));
}

static void describe_taps(const fg_gemm *gemm, fg_gemm_halo *p)
{
    const fg_window *window = &gemm->conv.window;
    for (int tap = 0; tap < gemm->taps; tap++) {
        p->shifts[tap] = (int)tap_shift(window, tap);
        for (int axis = FG_SPATIAL - 1, rest = tap; axis >= 0; rest /= (int)window->kernel[axis--])
            p->first_taps[axis] |= (unsigned)(rest % window->kernel[axis] == 0) << tap;
    }
    fg_gemm_describe_axes(gemm, p->axes);
}

static fg_launch *append(const fg_gemm *gemm, fg_buffer x, fg_buffer weights,
                         const fg_buffer *buffers, fg_recipe *recipe)
{
    const fg_gemm_tile *tile = &gemm->tile;
    /* A patch reaches past both ends of x. */
    bool wide = gemm->wide || (gemm->rows + 2 * patch_rows(gemm)) * pixel_stride(gemm) > INT32_MAX;
    fg_launch *launch = fg_gpu_launch(recipe, gemm->task->target, wide, "gemm_halo.hip",
                                      "gemm_halo", sizeof(fg_gemm_halo));
    if (!launch)
        return NULL;
    fg_gpu_define(launch, "WAVES_DOWN", tile->down);
    fg_gpu_define(launch, "WAVES_ACROSS", tile->across);
    fg_gpu_define(launch, "SLICES", tile->sets);
    fg_gpu_define(launch, "STAGES", count_stages(gemm));
    fg_gemm_halo *p = launch->parameters;
    const fg_window *window = &gemm->conv.window;
    *p = (fg_gemm_halo){.group_stride = gemm->conv.x_group_stride,
                        .pixel_stride = pixel_stride(gemm),
                        .channels = gemm->conv.channels,
                        .weight_rows = fg_gemm_weight_rows(gemm),
                        .depth = (int)gemm->depth,
                        .tap_depth = (int)gemm->tap_depth,
                        .taps = gemm->taps,
                        .patch_rows = (int)patch_rows(gemm),
                        .rows_before = (int)distance(window, window->pad)};
    describe_taps(gemm, p);
    fg_launch_point(recipe, launch, &p->x, x);
    fg_launch_point(recipe, launch, &p->weights, weights);
    fg_gemm_bind_work(gemm, buffers, recipe, launch, &p->work);
    launch->block[0] = (uint32_t)(tile->sets * gemm->waves * 32);
    launch->shared_bytes = (uint32_t)fg_max(shared_bytes(gemm), fg_gemm_spreading_bytes(gemm));
    fg_gemm_set_grid(launch, gemm->items);
    return launch;
}

static int64_t count_parts(const fg_gemm *gemm) { return gemm->row_tiles * gemm->tile.down; }

const fg_gemm_kernel fg_gemm_halo_kernel = {tiles, FG_COUNT(tiles), shape, fits,
                                            cost,  append,          false, count_parts};
