/* The tensor maps of gemm_hopper.hip, and the limits of TMA that reads them. */
#include "kernels/gpu/gemm/hopper.h"

#include "base/integer.h"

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

/* An operand that has no window, as one matrix for each group. */
typedef struct matrices {
    int64_t lines, depth;
    int64_t line_stride, depth_stride, group_stride;
} matrices;

/* A box is one block of `lines`, or of 64 if the operand is contiguous `across` them. */
static fg_tensor_map matrices_map(const fg_gemm *gemm, fg_buffer buffer, const matrices *m,
                                  int lines, bool across)
{
    int64_t outer = across ? m->depth : m->lines, groups = m->group_stride ? gemm->conv.groups : 1;
    return (fg_tensor_map){
        .buffer = buffer,
        .element_bytes = gemm->element_bytes,
        .rank = 3,
        .sizes = {(uint64_t)(across ? m->lines : m->depth), (uint64_t)outer, (uint64_t)groups},
        .strides = {map_stride(gemm, outer, across ? m->depth_stride : m->line_stride),
                    map_stride(gemm, groups, m->group_stride)},
        .box = {(uint32_t)(gemm->block_bytes / gemm->element_bytes),
                across ? WGMMA_ROWS : (uint32_t)lines, 1},
        .element_strides = {1, 1, 1},
        .swizzle_bytes = gemm->block_bytes};
}

static fg_tensor_map input_map(const fg_gemm *gemm, fg_buffer x)
{
    const fg_conv *conv = &gemm->conv;
    int lines = is_transposed(gemm) ? WGMMA_ROWS : copied_rows(gemm);
    if (!gemm->spatial) {
        const matrices pixels = {is_transposed(gemm) ? gemm->depth : gemm->rows, conv->channels,
                                 gemm->x.strides[FG_AXIS_N], gemm->x.strides[FG_AXIS_C],
                                 conv->x_group_stride};
        return matrices_map(gemm, x, &pixels, lines, gemm->input == FG_GEMM_ACROSS);
    }
    fg_tensor_map map = {
        .buffer = x,
        .element_bytes = gemm->element_bytes,
        .rank = gemm->spatial + 2,
        .sizes = {(uint64_t)conv->channels},
        .box = {(uint32_t)(gemm->block_bytes / gemm->element_bytes), (uint32_t)lines, 1},
        .element_strides = {1, 1, 1, 1, 1},
        .swizzle_bytes = gemm->block_bytes,
        .im2col = true};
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

static fg_tensor_map weights_in_place(const fg_gemm *gemm, fg_gemm_weights how)
{
    const fg_problem *problem = gemm->task->problem;
    const int64_t *strides = problem->slots[FG_SLOT_W].strides;
    const matrices w = {
        gemm->conv.filters, is_transposed(gemm) ? gemm->depth : problem->conv.channels,
        strides[FG_AXIS_N],
        is_transposed(gemm) ? fg_gemm_transposed_pitch(problem) : strides[FG_AXIS_C],
        problem->conv.w_group_stride};
    return matrices_map(gemm, fg_slot(FG_SLOT_W), &w, gemm->tile.columns, how == FG_WEIGHTS_ACROSS);
}

static bool is_in_range(const fg_tensor_map *map)
{
    for (int axis = 0; axis < map->rank; axis++)
        if (map->sizes[axis] > INT32_MAX / 2 ||
            (axis > 0 && (!map->strides[axis - 1] || map->strides[axis - 1] % 16 ||
                          map->strides[axis - 1] >> 40)))
            return false;
    return true;
}

/* f32 has to be split or rounded on its way. */
fg_gemm_weights fg_hopper_choose_weights(const fg_gemm *gemm)
{
    if (is_transposed(gemm))
        return FG_WEIGHTS_ACROSS;
    const fg_problem *problem = gemm->task->problem;
    const fg_operand *w = &problem->slots[FG_SLOT_W];
    fg_gemm_weights how = w->strides[FG_AXIS_C] == 1 ? FG_WEIGHTS_ALONG : FG_WEIGHTS_ACROSS;
    if (w->constant || w->alignment < 16 || gemm->dtype == FG_F32 ||
        fg_product(problem->conv.window.kernel, FG_SPATIAL) > 1 ||
        (how == FG_WEIGHTS_ACROSS && (w->strides[FG_AXIS_N] != 1 || gemm->element_bytes != 2 ||
                                      gemm->tile.columns % WGMMA_ROWS)))
        return FG_WEIGHTS_PACKED;
    const fg_tensor_map map = weights_in_place(gemm, how);
    return is_in_range(&map) ? how : FG_WEIGHTS_PACKED;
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

/* The result or the residual, as filters, rows and groups. */
static fg_tensor_map box_map(const fg_gemm *gemm, const fg_gemm_work *work, int slot,
                             const fg_buffer *buffers)
{
    int bytes = result_bytes(gemm->task->problem);
    int64_t pitch = work->tensors.stride[slot][FG_AXIS_W];
    int64_t group_stride = work->group_rows * pitch + work->group_filters;
    return (fg_tensor_map){
        .buffer = buffers ? buffers[slot] : fg_slot(slot),
        .element_bytes = bytes,
        .rank = 3,
        .sizes = {(uint64_t)work->filters, (uint64_t)work->rows, (uint64_t)gemm->conv.groups},
        .strides = {(uint64_t)(pitch ? pitch * bytes : 16), (uint64_t)(group_stride * bytes)},
        .box = {(uint32_t)(gemm->box_bytes / bytes), BOX_ROWS, 1},
        .element_strides = {1, 1, 1},
        .swizzle_bytes = gemm->box_bytes};
}

void fg_hopper_bind_maps(const fg_gemm *gemm, fg_buffer x, fg_buffer weights,
                         const fg_buffer *buffers, fg_recipe *recipe, fg_launch *launch)
{
    const fg_problem *problem = gemm->task->problem;
    fg_gemm_hopper *p = launch->parameters;
    p->group_channels = groups_are_images(gemm) ? 0 : (int)gemm->conv.channels;
    p->group_images = !gemm->spatial            ? gemm->conv.x_group_stride != 0
                      : groups_are_images(gemm) ? (int)gemm->conv.batch
                                                : 0;
    bool packed = gemm->weights == FG_WEIGHTS_PACKED;
    p->weight_rows = packed ? (int)fg_gemm_weight_rows(gemm) : 0;
    p->weight_planes = !packed && problem->conv.w_group_stride;
    const fg_tensor_map maps[] = {input_map(gemm, x), packed
                                                          ? weight_map(gemm, weights)
                                                          : weights_in_place(gemm, gemm->weights)};
    fg_launch_map(recipe, launch, p->x_map, &maps[0]);
    fg_launch_map(recipe, launch, p->weight_map, &maps[1]);
    for (int slot = 0; gemm->box_bytes && slot < problem->slot_count; slot++) {
        bool is_result = slot == fg_problem_result(problem);
        if (is_result || fg_gemm_per_result_slots(problem) >> slot & 1) {
            const fg_tensor_map map = box_map(gemm, &p->work, slot, buffers);
            fg_launch_map(recipe, launch, is_result ? p->result_map : p->residual_map, &map);
        }
    }
}

/* TMA's corners and taps share 16 bits among the spatial axes. */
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

bool fg_hopper_input_fits(const fg_gemm *gemm, fg_reason *why)
{
    const fg_conv *conv = &gemm->conv;
    if (!window_fits(gemm, why))
        return false;
    if (gemm->input == FG_GEMM_ACROSS) {
        if (gemm->spatial || gemm->element_bytes != 2 || gemm->x.alignment < 16 ||
            gemm->x.strides[FG_AXIS_N] != 1)
            return fg_refuse(why,
                             "needs x with channels last, or a transposed matrix of 16-bit floats");
    } else if (fg_gemm_aligned_channels(gemm) * gemm->element_bytes < 16) {
        return fg_refuse(why, "needs x with channels last, aligned to 16 bytes");
    }
    if (gemm->spatial && conv->groups > 1 && !groups_are_images(gemm) &&
        (conv->x_group_stride != conv->channels || gemm->tap_depth != conv->channels))
        return fg_refuse(why, "needs groups of whole blocks, got %lld channels",
                         (long long)conv->channels);
    fg_tensor_map map = input_map(gemm, fg_slot(FG_SLOT_X));
    return is_in_range(&map) ||
           fg_refuse(why, "needs x with positive, aligned strides, and under 2^30 along each axis");
}

bool fg_hopper_suits_boxes(const fg_gemm *gemm)
{
    fg_problem problem = *gemm->task->problem;
    unsigned residuals = fg_gemm_per_result_slots(&problem),
             results = fg_expr_slots(&problem.after, FG_STORE);
    int bytes = result_bytes(&problem);
    bool suits = fg_gemm_merge_rows(&problem) == 1u << FG_AXIS_W &&
                 !(residuals & (residuals - 1)) && !(results & (results - 1)) && bytes <= 4 &&
                 gemm->conv.filters * bytes % 16 == 0 && problem.shape[FG_AXIS_W] < INT32_MAX / 2;
    for (int slot = 0; slot < problem.slot_count; slot++) {
        const fg_operand *operand = &problem.slots[slot];
        int64_t pitch = operand->strides[FG_AXIS_W] * bytes;
        if ((residuals | results) >> slot & 1)
            suits &= (int)fg_dtype_size(operand->dtype) == bytes && operand->alignment == 16 &&
                     operand->strides[FG_AXIS_C] == 1 && pitch % 16 == 0 && pitch >= 0 &&
                     pitch < INT32_MAX;
    }
    return suits;
}
