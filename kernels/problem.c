#include "kernels/problem.h"

#include <math.h>
#include <string.h>

#include "base/integer.h"

int fg_problem_result(const fg_problem *problem)
{
    return __builtin_ctz(fg_expr_slots(&problem->after, FG_STORE));
}

bool fg_problem_stores_halves(const fg_problem *problem)
{
    bool halves = true;
    for (unsigned slots = fg_expr_slots(&problem->after, FG_STORE); slots; slots &= slots - 1)
        halves &= fg_dtype_size(problem->slots[__builtin_ctz(slots)].dtype) == 2;
    return halves;
}

int64_t fg_problem_count(const fg_problem *problem)
{
    return fg_product(problem->shape, problem->rank);
}

static bool has_axis(const fg_problem *problem) { return problem->anchor == FG_ANCHOR_SCAN; }

static bool is_summed(const fg_problem *problem, int axis)
{
    return has_axis(problem) && problem->scan.sums && axis == problem->rank - 1;
}

static unsigned line_axes(const fg_problem *problem)
{
    return problem->anchor == FG_ANCHOR_LINES ? problem->lines.axes : 0;
}

/* Keeps the `count` axes listed in `order`, in that order. */
static void choose_axes(fg_problem *problem, const int *order, int count)
{
    int64_t shape[FG_MAX_RANK] = {0};
    int axis = 0;
    unsigned along = 0;
    for (int i = 0; i < count; i++) {
        along |= (line_axes(problem) >> order[i] & 1) << i;
        shape[i] = problem->shape[order[i]];
        if (has_axis(problem) && order[i] == problem->axis)
            axis = i;
    }
    for (int slot = 0; slot < problem->slot_count; slot++) {
        int64_t strides[FG_MAX_RANK] = {0};
        for (int i = 0; i < count; i++)
            strides[i] = problem->slots[slot].strides[order[i]];
        memcpy(problem->slots[slot].strides, strides, sizeof strides);
    }
    memcpy(problem->shape, shape, sizeof shape);
    problem->rank = count;
    problem->axis = axis;
    if (problem->anchor == FG_ANCHOR_LINES)
        problem->lines.axes = along;
}

/* The slot whose order in memory the axes take. */
static int leading_slot(const fg_problem *problem)
{
    int leader = fg_problem_result(problem);
    unsigned loads =
        problem->anchor == FG_ANCHOR_LINES ? fg_expr_slots(&problem->before, FG_LOAD) : 0;
    for (int slot = problem->slot_count - 1; slot >= 0; slot--)
        if (loads >> slot & 1 &&
            (!(loads >> leader & 1) ||
             fg_problem_slot_bytes(problem, slot) >= fg_problem_slot_bytes(problem, leader)))
            leader = slot;
    return leader;
}

static void sort_axes(fg_problem *problem)
{
    int64_t strides[FG_MAX_RANK];
    memcpy(strides, problem->slots[leading_slot(problem)].strides, sizeof strides);
    for (int axis = 0; line_axes(problem) && axis < problem->rank; axis++)
        strides[axis] = strides[axis] ? strides[axis] : INT64_MAX;
    int order[FG_MAX_RANK] = {0}, count = 0;
    for (int axis = 0; axis < problem->rank; axis++) {
        if (problem->shape[axis] == 1 && !(has_axis(problem) && axis == problem->axis))
            continue;
        int place = count++;
        for (; place > 0 && !is_summed(problem, axis) && strides[order[place - 1]] < strides[axis];
             place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
    choose_axes(problem, order, count ? count : 1);
    if (!count)
        problem->shape[0] = 1;
}

bool fg_problem_merge_axes(fg_problem *problem, unsigned slots, int outer, int inner)
{
    if (problem->shape[outer] == 1)
        return true;
    bool replaces = problem->shape[inner] == 1;
    for (int slot = 0; slot < problem->slot_count && !replaces; slot++) {
        const int64_t *strides = problem->slots[slot].strides;
        if (slots >> slot & 1 && strides[outer] != strides[inner] * problem->shape[inner])
            return false;
    }
    for (int slot = 0; slot < problem->slot_count; slot++) {
        int64_t *strides = problem->slots[slot].strides;
        if (!(slots >> slot & 1))
            continue;
        if (replaces)
            strides[inner] = strides[outer];
        strides[outer] = 0;
    }
    problem->shape[inner] *= problem->shape[outer];
    problem->shape[outer] = 1;
    return true;
}

void fg_problem_simplify(fg_problem *problem)
{
    sort_axes(problem);
    for (int axis = 1; axis < problem->rank; axis++)
        if (has_axis(problem)
                ? problem->axis != axis && problem->axis != axis - 1 && !is_summed(problem, axis)
                : (line_axes(problem) >> axis & 1) == (line_axes(problem) >> (axis - 1) & 1))
            fg_problem_merge_axes(problem, ~0u, axis - 1, axis);
    sort_axes(problem);
}

void fg_problem_copy(fg_problem *problem, int rank, const int64_t *shape, const fg_operand *from,
                     const fg_operand *to, bool wide)
{
    memset(problem, 0, sizeof *problem);
    problem->rank = rank;
    memcpy(problem->shape, shape, (size_t)rank * sizeof *shape);
    problem->wide = wide;
    problem->slot_count = 2;
    for (int slot = 0; slot < 2; slot++) {
        const fg_operand *given = slot ? to : from;
        fg_operand *operand = &problem->slots[slot];
        operand->dtype = given->dtype;
        operand->alignment = given->alignment;
        for (int axis = 0; axis < rank; axis++)
            operand->strides[axis] = shape[axis] > 1 ? given->strides[axis] : 0;
    }
    int value = fg_expr_add(&problem->after, (fg_instruction){FG_LOAD, from->dtype});
    fg_expr_add(&problem->after, (fg_instruction){FG_STORE, to->dtype, {value}, .slot = 1});
    fg_problem_simplify(problem);
}

double fg_problem_operations(const fg_problem *problem)
{
    double count = (double)fg_problem_count(problem);
    if (problem->anchor == FG_ANCHOR_CONV)
        return 2 * count * (double)problem->conv.channels *
               (double)fg_product(problem->conv.window.kernel, FG_SPATIAL);
    if (problem->anchor == FG_ANCHOR_MATMUL)
        return 2 * count * (double)problem->matmul.depth;
    if (problem->anchor == FG_ANCHOR_POOL)
        return count * (double)fg_product(problem->pool.window.kernel, FG_SPATIAL);
    if (problem->anchor == FG_ANCHOR_ATTENTION)
        return 2 * (double)fg_product(problem->shape, FG_AXIS_FEATURE) *
               (double)problem->attention.keys *
               (double)(problem->attention.depth + problem->shape[FG_AXIS_FEATURE]);
    for (int axis = 0; problem->anchor == FG_ANCHOR_RESAMPLE && axis < problem->rank; axis++)
        count *= fmax(2.0 * problem->resample.axes[axis].reach, 1);
    return count;
}

/* The elements of a shape that its strides tell apart. */
static double distinct_elements(const int64_t *shape, const int64_t *strides, int rank)
{
    double count = 1;
    for (int axis = 0; axis < rank; axis++)
        if (strides[axis])
            count *= (double)shape[axis];
    return count;
}

static double attention_elements(const fg_problem *problem, int slot)
{
    const fg_attention *own = &problem->attention;
    const int64_t *space = problem->shape;
    const int64_t shapes[][FG_ATTENTION_RANK] = {
        [FG_ATTENTION_Q] = {space[0], space[1], space[2], own->depth},
        [FG_ATTENTION_K] = {space[0], own->key_heads, own->keys, own->depth},
        [FG_ATTENTION_V] = {space[0], own->key_heads, own->keys, space[3]},
        [FG_ATTENTION_MASK] = {own->mask_batch, space[1], space[2], own->keys}};
    bool is_own = slot < FG_ATTENTION_MASK + (own->mask_batch > 0);
    return distinct_elements(is_own ? shapes[slot] : space, problem->slots[slot].strides,
                             FG_ATTENTION_RANK);
}

static double resampled_elements(const fg_problem *problem)
{
    int64_t shape[FG_MAX_RANK];
    for (int axis = 0; axis < problem->rank; axis++) {
        const fg_axis_map *map = &problem->resample.axes[axis];
        shape[axis] = map->divisor ? map->size : problem->shape[axis];
    }
    return distinct_elements(shape, problem->slots[FG_SLOT_X].strides, problem->rank);
}

static double slot_elements(const fg_problem *problem, int slot)
{
    if (problem->anchor == FG_ANCHOR_GATHER && slot == FG_SLOT_X)
        return (double)fg_problem_count(problem);
    if (problem->anchor == FG_ANCHOR_RESAMPLE && slot == FG_SLOT_X)
        return resampled_elements(problem);
    if (problem->anchor == FG_ANCHOR_ATTENTION)
        return attention_elements(problem, slot);
    const fg_conv *conv = &problem->conv;
    if (problem->anchor == FG_ANCHOR_CONV && slot == FG_SLOT_X)
        return (double)(conv->batch * conv->groups * conv->channels) *
               (double)fg_product(conv->window.input, FG_SPATIAL);
    if (problem->anchor == FG_ANCHOR_CONV && slot == FG_SLOT_W)
        return (double)(conv->groups * conv->filters * conv->channels) *
               (double)fg_product(conv->window.kernel, FG_SPATIAL);
    if (problem->anchor == FG_ANCHOR_POOL && slot == FG_SLOT_X)
        return (double)fg_product(problem->shape, FG_AXIS_D) *
               (double)fg_product(problem->pool.window.input, FG_SPATIAL);
    bool summed =
        problem->anchor == FG_ANCHOR_MATMUL && slot <= FG_SLOT_B && problem->matmul.steps[slot];
    return distinct_elements(problem->shape, problem->slots[slot].strides, problem->rank) *
           (summed ? (double)problem->matmul.depth : 1);
}

double fg_problem_slot_bytes(const fg_problem *problem, int slot)
{
    return slot_elements(problem, slot) * (double)fg_dtype_size(problem->slots[slot].dtype);
}

double fg_problem_bytes(const fg_problem *problem)
{
    double bytes = 0;
    for (int slot = 0; slot < problem->slot_count; slot++)
        bytes += fg_problem_slot_bytes(problem, slot);
    return bytes;
}
