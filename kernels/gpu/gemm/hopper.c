/* The host's side of gemm_hopper.hip. */
#include "kernels/gpu/gemm/gemm.h"

#include <math.h>

#include "base/integer.h"

static const fg_gemm_tile tiles[] = {
    /* Two warpgroups share each tile. */
    {128, 256, 1, 2, 1},
    {256, 128, 1, 2, 1},
    {128, 128, 1, 2, 1},
    {256, 64, 1, 2, 1},
    {128, 64, 1, 2, 1},
    /* Two take tiles in turn. */
    {128, 128, 2, 1, 1},
    {64, 256, 2, 1, 1},
    {128, 64, 2, 1, 1},
    {64, 128, 2, 1, 1},
    /* One, with room beside it for other work-groups, of this launch or the next. */
    {64, 128, 1, 1, 2},
    {128, 64, 1, 1, 2},
    {64, 64, 1, 1, 2},
    {64, 64, 1, 1, 3},
    {128, 32, 1, 1, 3},
    {64, 32, 1, 1, 3}};

enum {
    MOST_STAGES = 16,
    RESERVED_BYTES = 1024,
    ALIGNMENT_BYTES = 1024,
    BARRIER_BYTES = 8 * (2 + 2 * MOST_STAGES)
};

static int count_planes(const fg_gemm *gemm) { return gemm->tf32_parts == 2 ? 2 : 1; }

static int stage_bytes(const fg_gemm *gemm)
{
    return (gemm->tile.rows + count_planes(gemm) * gemm->tile.columns) * gemm->block_bytes;
}

static int64_t count_groups(const fg_gemm *gemm)
{
    return fg_min(gemm->items, (int64_t)gemm->task->target->units * gemm->resident);
}

static int count_stages(const fg_gemm *gemm)
{
    /* Work-groups that leave room for the next launch's can each have more. */
    int64_t sharing =
        fg_min(gemm->resident, 1 + fg_divide_up(gemm->items, gemm->task->target->units));
    int64_t share = (gemm->task->target->shared_bytes + RESERVED_BYTES) / sharing;
    int64_t fitting =
        (share - RESERVED_BYTES - ALIGNMENT_BYTES - BARRIER_BYTES) / stage_bytes(gemm);
    int64_t needed = fg_divide_up(gemm->items, count_groups(gemm)) * gemm->split_blocks;
    return (int)fg_max(2, fg_min(fg_min(fitting, needed), MOST_STAGES));
}

static void shape(fg_gemm *gemm)
{
    int64_t bytes = gemm->conv.channels * gemm->element_bytes;
    /* Short blocks are slower, but less of the last one is zeros. */
    gemm->block_bytes = 5 * fg_round_up(bytes, 64) <= 4 * fg_round_up(bytes, 128) ? 64 : 128;
    gemm->tap_depth = fg_round_up(bytes, gemm->block_bytes) / gemm->element_bytes;
    if (gemm->dtype == FG_F32)
        gemm->tf32_parts = gemm->task->math == FG_MATH_FAST ? 1 : 2;
    gemm->wgmma_order = true;
    gemm->waves = 4 * gemm->tile.team_size;
    gemm->resident = gemm->tile.resident;
}

/* A map's stride must be positive even along an axis of size 1. */
static uint64_t map_stride(const fg_gemm *gemm, int64_t size, int64_t stride)
{
    return (uint64_t)(size == 1 ? 16 : stride * gemm->element_bytes);
}

/* An im2col map has no axis for groups. They follow one another along its images in scratch, and
 * along its channels in place. */
static bool groups_are_images(const fg_gemm *gemm) { return gemm->input != FG_GEMM_IN_PLACE; }

/* How far the last window starts past the input's last element. */
static int64_t upper_corner(const fg_window *window, int axis)
{
    return (window->output[axis] - 1) * window->stride[axis] - window->pad[axis] -
           (window->input[axis] - 1);
}

static fg_tensor_map input_map(const fg_gemm *gemm, fg_buffer x)
{
    const fg_conv *conv = &gemm->conv;
    fg_tensor_map map = {
        .buffer = x,
        .element_bytes = gemm->element_bytes,
        .rank = gemm->spatial ? gemm->spatial + 2 : 3,
        .sizes = {(uint64_t)conv->channels},
        .box = {(uint32_t)(gemm->block_bytes / gemm->element_bytes), (uint32_t)gemm->tile.rows, 1},
        .element_strides = {1, 1, 1, 1, 1},
        .swizzle_bytes = gemm->block_bytes,
        .im2col = gemm->spatial > 0};
    if (!map.im2col) {
        map.sizes[1] = (uint64_t)gemm->rows;
        map.sizes[2] = (uint64_t)conv->groups;
        map.strides[0] = map_stride(gemm, gemm->rows, gemm->x.strides[FG_AXIS_N]);
        map.strides[1] = map_stride(gemm, conv->groups, conv->x_group_stride);
        return map;
    }
    for (int i = 0; i < gemm->spatial; i++) {
        int axis = FG_SPATIAL - 1 - i;
        map.sizes[i + 1] = (uint64_t)conv->window.input[axis];
        map.strides[i] =
            map_stride(gemm, conv->window.input[axis], gemm->x.strides[FG_AXIS_D + axis]);
        map.element_strides[i + 1] = (uint32_t)conv->window.stride[axis];
        map.lower_corner[i] = (int)-conv->window.pad[axis];
        map.upper_corner[i] = (int)upper_corner(&conv->window, axis);
    }
    int64_t images = conv->batch * (groups_are_images(gemm) ? conv->groups : 1);
    map.sizes[0] *= (uint64_t)(groups_are_images(gemm) ? 1 : conv->groups);
    map.sizes[map.rank - 1] = (uint64_t)images;
    map.strides[map.rank - 2] = map_stride(gemm, images, gemm->x.strides[FG_AXIS_N]);
    return map;
}

static fg_tensor_map weight_map(const fg_gemm *gemm, fg_buffer weights)
{
    uint64_t plane = (uint64_t)fg_gemm_weight_plane(gemm), depth = (uint64_t)gemm->depth;
    uint64_t bytes = (uint64_t)gemm->element_bytes;
    return (fg_tensor_map){.buffer = weights,
                           .element_bytes = gemm->element_bytes,
                           .rank = 3,
                           .sizes = {depth, plane / depth, (uint64_t)count_planes(gemm)},
                           .strides = {depth * bytes, plane * bytes},
                           .box = {(uint32_t)(gemm->block_bytes / gemm->element_bytes),
                                   (uint32_t)gemm->tile.columns, (uint32_t)count_planes(gemm)},
                           .element_strides = {1, 1, 1},
                           .swizzle_bytes = gemm->block_bytes};
}

/* The copy engine's corners and taps share 16 bits among the spatial axes. */
static bool window_fits(const fg_gemm *gemm, fg_reason *why)
{
    const fg_window *window = &gemm->conv.window;
    for (int axis = FG_SPATIAL - gemm->spatial; axis < FG_SPATIAL; axis++) {
        int64_t limit = 1 << (16 / gemm->spatial - 1), lower = -window->pad[axis];
        int64_t upper = upper_corner(window, axis);
        int64_t reach = (window->kernel[axis] - 1) * window->dilation[axis];
        if (window->stride[axis] > 8)
            return fg_refuse(why, "needs strides of at most 8, got %lld",
                             (long long)window->stride[axis]);
        if (fg_min(lower, upper) < -limit || fg_max(lower, upper) >= limit || reach >= 2 * limit)
            return fg_refuse(
                why, "needs padding and filters that reach less than %lld, got %lld and %lld",
                (long long)limit, (long long)window->pad[axis], (long long)reach);
    }
    return true;
}

static bool input_fits(const fg_gemm *gemm, fg_reason *why)
{
    const fg_conv *conv = &gemm->conv;
    if (fg_gemm_aligned_channels(gemm) * gemm->element_bytes < 16)
        return fg_refuse(why, "needs x with channels last, aligned to 16 bytes");
    if (gemm->spatial && conv->groups > 1 && !groups_are_images(gemm) &&
        (conv->x_group_stride != conv->channels || gemm->tap_depth != conv->channels))
        return fg_refuse(why, "needs groups of whole blocks, got %lld channels",
                         (long long)conv->channels);
    fg_tensor_map map = input_map(gemm, fg_slot(FG_SLOT_X));
    for (int axis = 0; axis < map.rank; axis++)
        if (map.sizes[axis] > INT32_MAX / 2 ||
            (axis > 0 && (!map.strides[axis - 1] || map.strides[axis - 1] >> 40)))
            return fg_refuse(why, "needs x with positive strides, and under 2^30 along each axis");
    return true;
}

static bool fits(const fg_gemm *gemm, fg_reason *why)
{
    const fg_gemm_tile *tile = &gemm->tile;
    if (!gemm->task->target->hopper)
        return fg_refuse(why, "needs sm_90, got %s", gemm->task->target->name);
    if (gemm->dtype == FG_F32 && gemm->task->math == FG_MATH_EXACT)
        return fg_refuse(why, "splits f32 products, which exact math does not allow");
    if (gemm->depth > INT32_MAX / 2 || fg_gemm_weight_plane(gemm) / gemm->depth > INT32_MAX / 2)
        return fg_refuse(why, "needs under 2^30 filters, and as few weights in each");
    /* Split products need a second set of sums, unless they may drift. */
    int most_columns = tile->teams * tile->team_size > 1 ? 128 : 64;
    if (gemm->tf32_parts == 2 &&
        ((tile->rows > 64 * tile->team_size && !gemm->may_drift) || tile->columns > most_columns ||
         (tile->resident > 2 && tile->columns > 32)))
        return fg_refuse(why, "needs a smaller tile for split products");
    return window_fits(gemm, why) && input_fits(gemm, why);
}

static double cost(const fg_gemm *gemm)
{
    const fg_target *target = gemm->task->target;
    double area = gemm->tile.rows * gemm->tile.columns;
    double rate = 0.8 * target->matrix_rate / target->units;
    double products = area * gemm->block_bytes * (gemm->tf32_parts == 2 ? 3 : 1) / rate;
    /* Splitting x costs as much for few columns as for many, and a second set of sums adds to it.
     */
    if (gemm->tf32_parts == 2)
        products *= (gemm->tile.columns < 128 ? 1.17 : 1) *
                    (gemm->tile.rows > 64 * gemm->tile.team_size ? 1 : 1.04);
    double block = fmax(products, stage_bytes(gemm) / 65e3);
    double each = (double)fg_divide_up(gemm->items, target->units);
    double epilogue = area / 20e3, loop = (double)gemm->split_blocks * block;
    bool overlapped = gemm->tile.teams * gemm->resident > 1;
    double busy =
        overlapped ? each * fmax(loop, epilogue) + 2 * epilogue : each * (loop + epilogue);
    double memory = fg_gemm_memory_cost(gemm);
    return target->launch_us + 1 + fmax(busy, memory) + 0.1 * fmin(busy, memory) +
           fg_gemm_join_cost(gemm);
}

static fg_launch *append(const fg_gemm *gemm, fg_buffer x, fg_buffer weights,
                         const fg_buffer *buffers, fg_recipe *recipe)
{
    fg_launch *launch = fg_gpu_launch(recipe, gemm->task->target, gemm->wide, "gemm_hopper.hip",
                                      "gemm_hopper", sizeof(fg_gemm_hopper));
    if (!launch)
        return NULL;
    fg_gpu_define(launch, "TEAMS", gemm->tile.teams);
    fg_gpu_define(launch, "TEAM_SIZE", gemm->tile.team_size);
    fg_gpu_define(launch, "RESIDENT", gemm->resident);
    fg_gpu_define(launch, "TF32_PARTS", gemm->tf32_parts);
    fg_gemm_hopper *p = launch->parameters;
    p->group_channels = groups_are_images(gemm) ? 0 : (int)gemm->conv.channels;
    p->group_images = groups_are_images(gemm) ? (int)gemm->conv.batch : 0;
    p->weight_rows = (int)gemm->column_tiles * gemm->tile.columns;
    p->stages = count_stages(gemm);
    p->tap_blocks = fg_gpu_divisor(gemm->tap_depth * gemm->element_bytes / gemm->block_bytes);
    fg_gemm_describe_axes(gemm, p->axes);
    const fg_tensor_map maps[] = {input_map(gemm, x), weight_map(gemm, weights)};
    fg_launch_map(recipe, launch, p->x_map, &maps[0]);
    fg_launch_map(recipe, launch, p->weight_map, &maps[1]);
    fg_gemm_bind_work(gemm, buffers, recipe, launch, &p->work);
    int consumers = gemm->tile.teams * gemm->tile.team_size;
    launch->block[0] = (uint32_t)(consumers * 128 + (consumers > 1 ? 128 : 32));
    launch->grid[0] = (uint32_t)count_groups(gemm);
    launch->shared_bytes =
        (uint32_t)(p->stages * stage_bytes(gemm) + ALIGNMENT_BYTES + BARRIER_BYTES);
    return launch;
}

const fg_gemm_kernel fg_gemm_hopper_kernel = {tiles, FG_COUNT(tiles), shape, fits, cost, append};
