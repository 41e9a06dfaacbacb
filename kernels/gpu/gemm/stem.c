/* The solvers that run gemm_stem.hip: a convolution alone, and one with the pooling after it. */
#include "kernels/gpu/gemm/gemm.h"

#include <math.h>
#include <string.h>

#include "base/integer.h"

enum { DEPTH, HEIGHT, WIDTH };
enum {
    WAVES = 4,
    USUAL_WIDTH = 16,
    MOST_SHARED_BYTES = 100 << 10,
    ALIGNMENT_BYTES = 512,
    MOST_FETCHED = 48
};

static const fg_gemm_tile tiles[] = {{256, 64}, {256, 32}, {128, 64},
                                     {128, 32}, {64, 64},  {64, 32}};

typedef struct stem {
    fg_problem problem; /* the convolution, with the pooling's space and result */
    fg_task task;
    fg_gemm gemm;
    bool pooled;
    fg_window pool;
    /* Along HEIGHT and WIDTH: a tile's results, the convolution's pixels under them, and tiles. */
    int64_t results[FG_SPATIAL], pixels[FG_SPATIAL], tiles[FG_SPATIAL];
} stem;

static void shape(fg_gemm *gemm)
{
    gemm->tap_depth = fg_round_up(gemm->conv.channels, 16 / gemm->element_bytes);
    gemm->block_bytes = 16;
    gemm->waves = WAVES;
}

const fg_gemm_kernel fg_gemm_stem_kernel = {tiles, FG_COUNT(tiles), shape};

static int64_t windows_in(const fg_window *pool, int axis, int64_t pixels)
{
    return pixels < pool->kernel[axis] ? 0 : (pixels - pool->kernel[axis]) / pool->stride[axis] + 1;
}

static void cut(stem *self, int axis, int64_t results)
{
    self->results[axis] = fg_max(1, results);
    self->pixels[axis] =
        (self->results[axis] - 1) * self->pool.stride[axis] + self->pool.kernel[axis];
    self->tiles[axis] = fg_divide_up(self->pool.output[axis], self->results[axis]);
}

static void configure(const fg_task *task, const fg_config *config, stem *self)
{
    fg_problem *problem = &self->problem;
    fg_window *pool = &self->pool;
    *problem = *task->problem;
    self->task = *task;
    self->task.problem = problem;
    self->pooled = task->chain != NULL;
    *pool = (fg_window){.kernel = {1, 1, 1}, .stride = {1, 1, 1}};
    memcpy(pool->output, problem->conv.window.output, sizeof pool->output);
    if (self->pooled) {
        const fg_problem *after = task->chain->links[1];
        *pool = after->pool.window;
        problem->slots[fg_problem_result(problem)] = after->slots[fg_problem_result(after)];
        memcpy(problem->shape, after->shape, sizeof problem->shape);
        problem->wide |= after->wide;
    }
    fg_gemm_shape(&self->task, &fg_gemm_stem_kernel, config, &self->gemm);
    int rows = self->gemm.tile.rows;
    bool one_line = problem->conv.window.output[HEIGHT] == 1;
    cut(self, WIDTH, one_line ? windows_in(pool, WIDTH, rows) : USUAL_WIDTH / pool->stride[WIDTH]);
    cut(self, HEIGHT, windows_in(pool, HEIGHT, rows / self->pixels[WIDTH]));
    self->gemm.result_rows = problem->conv.batch * pool->output[HEIGHT] * pool->output[WIDTH];
}

static int64_t count_tiles(const stem *self)
{
    return self->problem.conv.batch * self->tiles[HEIGHT] * self->tiles[WIDTH];
}

static int64_t depth_bytes(const stem *self) { return self->gemm.depth * self->gemm.element_bytes; }

/* In one line of the patch, without its padding. */
static int64_t line_bytes(const stem *self)
{
    const fg_gemm *gemm = &self->gemm;
    int64_t pitch = self->problem.conv.window.stride[WIDTH] * gemm->pixel_channels;
    return ((self->pixels[WIDTH] - 1) * pitch + gemm->tap_depth) * gemm->element_bytes;
}

static int64_t patch_lines(const stem *self)
{
    const fg_window *window = &self->problem.conv.window;
    return (self->pixels[HEIGHT] - 1) * window->stride[HEIGHT] + window->kernel[HEIGHT];
}

/* At least the size of the kernel's Memory. */
static int64_t shared_bytes(const stem *self)
{
    const fg_gemm *gemm = &self->gemm;
    const fg_problem *problem = &self->problem;
    int64_t lines = fg_round_up(patch_lines(self), problem->conv.window.stride[HEIGHT]);
    int64_t patch = lines * (line_bytes(self) + (self->pixels[WIDTH] % 8 ? 7 * 16 : 0));
    int64_t result_bytes =
        fg_max(2, (int64_t)fg_dtype_size(problem->slots[fg_problem_result(problem)].dtype));
    int64_t unpooled =
        (self->pooled ? gemm->tile.rows : 1) * (gemm->tile.columns * result_bytes + 16);
    return ALIGNMENT_BYTES + 16 + gemm->tile.columns * fg_round_up(depth_bytes(self), 64) +
           fg_max(patch * (gemm->tap_depth == gemm->conv.channels ? 1 : 2), unpooled);
}

static bool uses_wgmma(const stem *self)
{
    return fg_target_has(self->task.target, FG_WARPGROUP_MMA) && self->gemm.element_bytes == 2 &&
           self->gemm.tile.columns == 64;
}

static int count_threads(const stem *self) { return WAVES * self->task.target->wave; }

static int count_sums(const stem *self)
{
    return self->gemm.tile.rows * self->gemm.tile.columns / count_threads(self);
}

/* The elements of a patch that each thread holds. */
static int64_t count_fetched(const stem *self)
{
    const fg_gemm *gemm = &self->gemm;
    int64_t chunks = line_bytes(self) / 16, across = fg_min(chunks, count_threads(self));
    int64_t rounds = fg_divide_up(chunks, across) *
                     fg_divide_up(patch_lines(self), count_threads(self) / across);
    int64_t chunk = 16 / gemm->element_bytes;
    if (rounds > 32) /* the bits of a mask */
        return INT32_MAX;
    return rounds *
           fg_min(chunk, fg_divide_up(chunk, gemm->pixel_channels) * self->problem.conv.channels);
}

static int count_resident(const stem *self)
{
    const fg_target *target = self->task.target;
    int64_t sums = count_sums(self), fetched = count_fetched(self);
    const fg_problem *problem = &self->problem;
    /* Each of a lane's results may need an address of its own, and a residual beside it. */
    bool scattered = problem->slots[fg_problem_result(problem)].strides[FG_AXIS_C] != 1;
    int64_t epilogue = (scattered ? 16 : 0) + (fg_gemm_per_result_slots(problem) ? 48 : 0);
    int64_t registers = (self->pooled ? 64 : 72 + fetched + epilogue) + sums +
                        (self->gemm.element_bytes != 2 ? sums * 3 / 4 : 0);
    return (int)fg_max(1, fg_min(target->shared_bytes / shared_bytes(self),
                                 target->unit_registers / (registers * count_threads(self))));
}

static bool fits(const stem *self, fg_reason *why)
{
    const fg_target *target = self->task.target;
    const fg_gemm *gemm = &self->gemm;
    int64_t most_bytes = fg_min(target->shared_bytes, MOST_SHARED_BYTES);
    if (depth_bytes(self) > most_bytes ||
        self->pixels[HEIGHT] * self->pixels[WIDTH] > gemm->tile.rows)
        return fg_refuse(why, "needs smaller windows");
    if (shared_bytes(self) > most_bytes || count_fetched(self) > MOST_FETCHED)
        return fg_refuse(why, "needs a smaller filter and patch, got %lld bytes",
                         (long long)shared_bytes(self));
    /* More sums fit only beside wgmma's few operands, and not beside the next patch. */
    bool crowded =
        target->matrix_unit.operand_registers > 4 || fg_gemm_per_result_slots(&self->problem);
    int most_sums = uses_wgmma(self) && self->pooled ? 128 : crowded ? 32 : 64;
    if (count_sums(self) > most_sums || gemm->column_tiles > UINT16_MAX ||
        fg_gemm_is_half_empty(gemm))
        return fg_refuse(why, "has no tile for %lld filters", (long long)gemm->conv.filters);
    return true;
}

static bool is_flat(const fg_window *window)
{
    return window->input[DEPTH] == 1 && window->output[DEPTH] == 1 && window->kernel[DEPTH] == 1 &&
           window->dilation[HEIGHT] == 1 && window->dilation[WIDTH] == 1 && !window->pad[DEPTH];
}

static bool convolution_suits(const fg_problem *problem, fg_reason *why)
{
    const fg_conv *conv = &problem->conv;
    const fg_window *window = &conv->window;
    if (problem->anchor != FG_ANCHOR_CONV || !fg_gemm_may_im2col(problem))
        return fg_refuse(why, "needs at most 16 bytes of channels, and a filter wider than 1");
    if (conv->groups > 1 || !is_flat(window))
        return fg_refuse(why, "needs one group and at most two axes, without dilation");
    if (window->stride[HEIGHT] > window->kernel[HEIGHT] ||
        window->stride[WIDTH] > window->kernel[WIDTH])
        return fg_refuse(why, "needs strides no longer than the filter");
    if (fg_gemm_dtype(problem) != problem->slots[FG_SLOT_X].dtype)
        return fg_refuse(why, "needs weights of x's type");
    return true;
}

static bool pooling_suits(const fg_chain *chain, fg_reason *why)
{
    const fg_problem *first = chain->links[0], *second = chain->links[1];
    const fg_window *pool = &second->pool.window;
    if (second->anchor != FG_ANCHOR_POOL || chain->fed[1] != FG_SLOT_X ||
        second->pool.reduction != FG_MAXIMUM || !is_flat(pool))
        return fg_refuse(why, "needs a maximum pooling next, on at most two axes and undilated");
    if (second->after.count != 2 || fg_gemm_per_result_slots(first) ||
        second->slots[fg_problem_result(second)].dtype !=
            first->slots[fg_problem_result(first)].dtype)
        return fg_refuse(why, "needs no operator after the pooling, and no residual before it");
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        if (pool->pad[axis] >= pool->kernel[axis] ||
            (pool->output[axis] - 1) * pool->stride[axis] - pool->pad[axis] >= pool->input[axis])
            return fg_refuse(why, "needs a pixel in every window of the pooling");
    return true;
}

static int list_configs(const fg_task *task, fg_config *configs, fg_reason *why)
{
    int count = 0;
    for (int tile = 0; tile < FG_COUNT(tiles); tile++) {
        const fg_config config = {{FG_GEMM_STEM, tile, FG_GEMM_IM2COL, 1}};
        stem self;
        configure(task, &config, &self);
        if (fits(&self, why))
            configs[count++] = config;
    }
    return count;
}

static bool suits_problem(const fg_task *task, fg_reason *why)
{
    return convolution_suits(task->problem, why) &&
           (!task->chain || pooling_suits(task->chain, why));
}

static bool applies(const fg_task *task, fg_reason *why)
{
    fg_config configs[FG_COUNT(tiles)];
    return suits_problem(task, why) && list_configs(task, configs, why);
}

static bool holds(const fg_task *task, const fg_config *config)
{
    fg_reason why;
    if (!suits_problem(task, &why))
        return false;
    stem self;
    configure(task, config, &self);
    return fits(&self, &why);
}

static int offer_configs(const fg_task *task, fg_config configs[FG_MAX_CONFIGS])
{
    fg_reason why;
    return list_configs(task, configs, &why);
}

/* Measured on an H100. */
FG_COST_TERMS struct {
    double tf32_efficiency; /* of the matrix units, with 3xTF32 */
    double efficiency;      /* otherwise, but for wgmma */
    double wgmma_tile_us;
    double tile_us;
    double fetch_rate;   /* elements of the patch, for each thread */
    double results_rate; /* of a unit */
} model = {.tf32_efficiency = 0.45,
           .efficiency = 0.6,
           .wgmma_tile_us = 0.15,
           .tile_us = 0.3,
           .fetch_rate = 120,
           .results_rate = 25e3};

static double cost(const fg_task *task, const fg_config *config)
{
    const fg_target *target = task->target;
    stem self;
    configure(task, config, &self);
    const fg_gemm *gemm = &self.gemm;
    double area = gemm->tile.rows * gemm->tile.columns;
    double rate = fg_matrix_rate(target, gemm->dtype, task->math) / target->units;
    bool splits = gemm->dtype == FG_F32 && target->matrix_unit.tf32 > 0;
    double efficiency = uses_wgmma(&self) ? 1 : splits ? model.tf32_efficiency : model.efficiency;
    double products = 2 * area * (double)gemm->depth / (rate * efficiency);
    double tile = (uses_wgmma(&self) ? model.wgmma_tile_us : model.tile_us) + products +
                  (double)count_fetched(&self) / model.fetch_rate + area / model.results_rate;
    double each = (double)fg_divide_up(count_tiles(&self) * gemm->column_tiles, target->units);
    double busy = each * tile;
    double bytes = task->chain ? fg_chain_bytes(task->chain) : fg_problem_bytes(task->problem);
    return fg_gemm_weights_cost(gemm) + fg_gemm_launch_cost(gemm, busy, bytes);
}

static void define_windows(const stem *self, fg_launch *launch)
{
    const fg_window *window = &self->problem.conv.window;
    fg_gpu_define(launch, "CHANNELS", self->problem.conv.channels);
    fg_gpu_define(launch, "PIXEL_CHANNELS", self->gemm.pixel_channels);
    fg_gpu_define(launch, "KERNEL_HEIGHT", window->kernel[HEIGHT]);
    fg_gpu_define(launch, "KERNEL_WIDTH", window->kernel[WIDTH]);
    fg_gpu_define(launch, "STRIDE_HEIGHT", window->stride[HEIGHT]);
    fg_gpu_define(launch, "STRIDE_WIDTH", window->stride[WIDTH]);
    fg_gpu_define(launch, "POOLED", self->pooled);
    fg_gpu_define(launch, "POOL_HEIGHT", self->pool.kernel[HEIGHT]);
    fg_gpu_define(launch, "POOL_WIDTH", self->pool.kernel[WIDTH]);
    fg_gpu_define(launch, "STEP_HEIGHT", self->pool.stride[HEIGHT]);
    fg_gpu_define(launch, "STEP_WIDTH", self->pool.stride[WIDTH]);
    fg_gpu_define(launch, "RESULTS_DOWN", self->results[HEIGHT]);
    fg_gpu_define(launch, "RESULTS_ACROSS", self->results[WIDTH]);
}

static fg_gemm_stem parameters_of(const stem *self)
{
    const fg_window *window = &self->problem.conv.window;
    const int64_t *strides = self->problem.slots[FG_SLOT_X].strides;
    return (fg_gemm_stem){.image_stride = strides[FG_AXIS_N],
                          .channel_stride = strides[FG_AXIS_C],
                          .line_stride = strides[FG_AXIS_H],
                          .pixel_stride = strides[FG_AXIS_W],
                          .height = window->input[HEIGHT],
                          .width = window->input[WIDTH],
                          .pad_top = window->pad[HEIGHT],
                          .pad_left = window->pad[WIDTH],
                          .unpooled_height = window->output[HEIGHT],
                          .unpooled_width = window->output[WIDTH],
                          .pool_top = self->pool.pad[HEIGHT],
                          .pool_left = self->pool.pad[WIDTH],
                          .result_height = self->pool.output[HEIGHT],
                          .result_width = self->pool.output[WIDTH],
                          .tiles = count_tiles(self),
                          .tiles_across = fg_gpu_divisor(self->tiles[WIDTH]),
                          .tiles_down = fg_gpu_divisor(self->tiles[HEIGHT])};
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    stem self;
    configure(task, config, &self);
    const fg_gemm *gemm = &self.gemm;
    fg_buffer buffers[FG_MAX_SLOTS];
    for (int slot = 0; slot < FG_MAX_SLOTS; slot++)
        buffers[slot] = fg_slot(slot);
    if (self.pooled)
        buffers[fg_problem_result(task->problem)] =
            fg_link_slot(1, fg_problem_result(task->chain->links[1]));
    fg_buffer weights = fg_gemm_append_weights(gemm, recipe);
    fg_launch *launch = fg_gpu_launch(recipe, task->target, gemm->wide, "gemm_stem.hip",
                                      "gemm_stem", sizeof(fg_gemm_stem));
    if (!launch)
        return;
    define_windows(&self, launch);
    fg_gpu_define(launch, "WGMMA", uses_wgmma(&self));
    fg_gpu_define(launch, "RESIDENT", count_resident(&self));
    fg_gemm_stem *p = launch->parameters;
    *p = parameters_of(&self);
    fg_launch_point(recipe, launch, &p->x, buffers[FG_SLOT_X]);
    fg_launch_point(recipe, launch, &p->weights, weights);
    fg_gemm_bind_work(gemm, buffers, recipe, launch, &p->work);
    int64_t room = (int64_t)task->target->units * count_resident(&self) / gemm->column_tiles;
    launch->grid[0] = (uint32_t)fg_min(p->tiles, fg_max(1, room));
    launch->grid[1] = (uint32_t)gemm->column_tiles;
    launch->block[0] = (uint32_t)count_threads(&self);
    launch->shared_bytes = (uint32_t)shared_bytes(&self);
}

const fg_solver fg_gemm_stem_solver = {.name = "gpu_gemm_stem",
                                       .algorithm = "implicit_gemm",
                                       .anchor = FG_ANCHOR_CONV,
                                       .gpu = true,
                                       .applies = applies,
                                       .configs = offer_configs,
                                       .cost = cost,
                                       .build = build,
                                       .holds = holds};

const fg_solver fg_gemm_pooled_stem_solver = {.name = "gpu_gemm_stem_pool",
                                              .algorithm = "chain",
                                              .anchor = FG_ANCHOR_CHAIN,
                                              .links = 2,
                                              .gpu = true,
                                              .applies = applies,
                                              .configs = offer_configs,
                                              .cost = cost,
                                              .build = build,
                                              .holds = holds};
