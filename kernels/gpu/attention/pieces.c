#include "kernels/gpu/attention/pieces.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/integer.h"

enum { TILE = FG_ATTENTION_TILE, MOST_SPLITS = 256, MOST_PARTS = 16, JOIN_THREADS = 256 };

fg_task fg_attention_pose(const fg_task *given, fg_problem *posed)
{
    const fg_problem *problem = given->problem;
    fg_task task = *given;
    const fg_attention *attention = &problem->attention;
    int64_t group = problem->shape[FG_AXIS_HEAD] / attention->key_heads;
    if (group == 1 || problem->shape[FG_AXIS_TOKEN] > 1 ||
        (attention->scoring.causal && attention->scoring.causal_offset < attention->keys - 1))
        return task;
    *posed = *problem;
    task.problem = posed;
    posed->shape[FG_AXIS_HEAD] = attention->key_heads;
    posed->shape[FG_AXIS_TOKEN] = group;
    for (int slot = 0; slot < posed->slot_count; slot++) {
        int64_t *strides = posed->slots[slot].strides;
        if (slot == FG_ATTENTION_K || slot == FG_ATTENTION_V)
            continue;
        strides[FG_AXIS_TOKEN] = strides[FG_AXIS_HEAD];
        strides[FG_AXIS_HEAD] *= attention->key_heads > 1 ? group : 0;
    }
    return task;
}

fg_dtype fg_attention_element(const fg_problem *problem)
{
    fg_dtype dtype = problem->slots[FG_ATTENTION_Q].dtype;
    bool alike = problem->slots[FG_ATTENTION_K].dtype == dtype &&
                 problem->slots[FG_ATTENTION_V].dtype == dtype;
    return alike ? dtype : FG_F32;
}

static int64_t count_heads(const fg_problem *problem) { return fg_product(problem->shape, 2); }

static int64_t unsplit_pieces(const fg_problem *problem, fg_attention_cut cut)
{
    return count_heads(problem) * fg_divide_up(problem->shape[FG_AXIS_TOKEN], cut.queries) *
           fg_divide_up(problem->shape[FG_AXIS_FEATURE], cut.slice);
}

static int64_t partial_bytes(const fg_problem *problem)
{
    return fg_product(problem->shape, 3) * (2 + fg_round_up(problem->shape[FG_AXIS_FEATURE], 2)) *
           4;
}

/* At sizes that fill the device many times over anyway, splits would only take memory. */
static int64_t split_blocks(const fg_task *task, fg_attention_cut cut)
{
    enum { MOST_ROUNDS = 16, MOST_BYTES = 1 << 28 };
    const fg_problem *problem = task->problem;
    int64_t useful = (int64_t)MOST_ROUNDS * task->target->units / unsplit_pieces(problem, cut);
    int64_t splits = fg_min(fg_min(cut.splits, useful), MOST_BYTES / partial_bytes(problem));
    return fg_divide_up(fg_divide_up(problem->attention.keys, cut.keys), fg_max(splits, 1));
}

fg_attention_work fg_attention_count(const fg_task *task, fg_attention_cut cut)
{
    const fg_problem *problem = task->problem;
    const fg_attention *attention = &problem->attention;
    int64_t blocks = fg_divide_up(attention->keys, cut.keys), most = split_blocks(task, cut);
    fg_attention_work work = {.splits = fg_divide_up(blocks, most), .most_blocks = (double)most};
    work.pieces = unsplit_pieces(problem, cut) * work.splits;
    work.blocks = (double)blocks / (double)work.splits;
    if (attention->scoring.causal) {
        /* Tiles of queries are sampled, evenly. */
        int64_t tiles = fg_divide_up(problem->shape[FG_AXIS_TOKEN], cut.queries), seen = 0;
        int64_t samples = fg_min(tiles, 16);
        for (int64_t i = 0; i < samples; i++) {
            int64_t end = ((2 * i + 1) * tiles / (2 * samples) + 1) * cut.queries;
            end = fg_max(end + attention->scoring.causal_offset, 1);
            seen += fg_min(fg_divide_up(end, cut.keys), blocks);
        }
        work.blocks = fmax((double)seen / (double)(samples * work.splits), 1);
    }
    if (work.splits > 1)
        work.join_us = fg_gpu_stream_cost(task->target,
                                          2.0 * (double)(work.splits * partial_bytes(problem)), 1);
    return work;
}

int32_t fg_attention_splits(const fg_task *task, fg_attention_cut cut, int64_t resident)
{
    int64_t splits = resident * task->target->units / unsplit_pieces(task->problem, cut);
    int64_t blocks = fg_divide_up(task->problem->attention.keys, cut.keys);
    return (int32_t)fg_max(fg_min(fg_min(splits, blocks), MOST_SPLITS), 1);
}

/* Causal pieces go longest first, among as many heads as keep their keys and values in L2. */
static int64_t heads_together(const fg_task *task)
{
    const fg_problem *problem = task->problem;
    const fg_attention *attention = &problem->attention;
    if (!attention->scoring.causal)
        return 1;
    double features = (double)(attention->depth + problem->shape[FG_AXIS_FEATURE]);
    double bytes = (double)attention->keys * features *
                   (double)fg_dtype_size(fg_attention_element(problem)) *
                   (double)attention->key_heads / (double)problem->shape[FG_AXIS_HEAD];
    int64_t most = (int64_t)fmax((double)task->target->l2_bytes / 3 / bytes, 1);
    return fg_divide_up(count_heads(problem), fg_divide_up(count_heads(problem), most));
}

static bool scales_late(const fg_attention *attention)
{
    const fg_scoring *scoring = &attention->scoring;
    return !attention->mask_batch && !(scoring->softcap > 0) && scoring->scale > 0x1p-64f &&
           scoring->scale <= 1;
}

static void describe_pieces(const fg_task *task, fg_attention_cut cut, fg_attention_parameters *p)
{
    const fg_problem *problem = task->problem;
    const fg_attention *attention = &problem->attention;
    const fg_scoring *scoring = &attention->scoring;
    fg_attention_work work = fg_attention_count(task, cut);
    int64_t heads = count_heads(problem), together = heads_together(task);
    p->rows = fg_product(problem->shape, 3);
    p->absent = fg_round_up(heads, together) - heads;
    p->pieces = work.pieces / heads * (heads + p->absent);
    p->slices = fg_gpu_divisor(fg_divide_up(problem->shape[FG_AXIS_FEATURE], cut.slice));
    p->splits = fg_gpu_divisor(work.splits);
    p->together = fg_gpu_divisor(together);
    p->query_tiles = fg_gpu_divisor(fg_divide_up(problem->shape[FG_AXIS_TOKEN], cut.queries));
    p->heads = fg_gpu_divisor(problem->shape[FG_AXIS_HEAD]);
    p->queries = fg_gpu_divisor(problem->shape[FG_AXIS_TOKEN]);
    p->group = fg_gpu_divisor(problem->shape[FG_AXIS_HEAD] / attention->key_heads);
    p->mask_batch = fg_gpu_divisor(fg_max(attention->mask_batch, 1));
    p->keys = attention->keys;
    p->split_keys = split_blocks(task, cut) * cut.keys;
    p->causal_offset = scoring->causal_offset;
    p->scale = scoring->scale;
    p->softcap = scoring->softcap;
    p->over_softcap = (float)fmin(1 / fmax(scoring->softcap, DBL_MIN), FLT_MAX);
    p->mask_value = scoring->mask_value;
    p->exponent = (float)((scales_late(attention) ? scoring->scale : 1) / log(2));
    p->mask_in_pairs =
        attention->mask_batch && fg_gpu_pack(problem, FG_ATTENTION_MASK, FG_AXIS_FEATURE) > 1;
}

static void define_products(const fg_task *task, fg_launch *launch)
{
    fg_gpu_define_type(launch, "Element", fg_attention_element(task->problem));
    /* One TF32 product would cost a score more than the reference allows. */
    fg_gpu_define(launch, "ATTENTION_MATH",
                  task->math == FG_MATH_EXACT ? FG_MATH_EXACT : FG_MATH_DEFAULT);
}

/* A constant mask that differs from query to query is laid out as the scores are. Gives its buffer,
 * and sets its strides. */
static fg_buffer pack_mask(const fg_task *task, fg_recipe *recipe, int64_t strides[FG_MAX_RANK])
{
    enum { THREADS = 256 };
    const fg_problem *problem = task->problem;
    const fg_operand *mask = &problem->slots[FG_ATTENTION_MASK];
    fg_problem whole = {.rank = FG_ATTENTION_RANK,
                        .shape = {strides[FG_AXIS_BATCH] ? problem->attention.mask_batch : 1,
                                  strides[FG_AXIS_HEAD] ? problem->shape[FG_AXIS_HEAD] : 1,
                                  problem->shape[FG_AXIS_TOKEN], problem->attention.keys}};
    fg_gpu_space space = fg_gpu_cut_space(&whole, (int64_t[FG_MAX_RANK]){1, 1, TILE, TILE});
    int64_t elements = (int64_t)TILE * TILE;
    for (int axis = FG_AXIS_FEATURE; axis >= 0; axis--) {
        strides[axis] = strides[axis] ? elements : 0;
        elements *= space.pieces[axis].value;
    }
    fg_buffer packed =
        fg_recipe_buffer(recipe, FG_SPACE_PACKED, elements * (int64_t)fg_dtype_size(mask->dtype));
    fg_launch *launch = fg_gpu_launch(recipe, task->target, true, "attention_pack.hip",
                                      "attention_pack", sizeof(fg_attention_pack));
    if (!launch)
        return packed;
    fg_attention_pack *p = launch->parameters;
    *p = (fg_attention_pack){.queries = whole.shape[FG_AXIS_TOKEN],
                             .keys = whole.shape[FG_AXIS_FEATURE],
                             .space = space};
    memcpy(p->strides, mask->strides, sizeof p->strides);
    launch->once = true;
    fg_gpu_spread(launch, fg_divide_up(space.count * task->target->wave, THREADS), THREADS);
    define_products(task, launch);
    fg_gpu_define_type(launch, "Entry", mask->dtype);
    fg_launch_point(recipe, launch, &p->mask, fg_slot(FG_ATTENTION_MASK));
    fg_launch_point(recipe, launch, &p->packed, packed);
    return packed;
}

/* The source is printed from strides that hide which lengths are 1, and how a mask's rows are
 * aligned, so that one kernel serves every length. */
static void bind_slots(const fg_problem *problem, const fg_buffer *buffers, fg_recipe *recipe,
                       fg_launch *launch, fg_gpu_tensors *tensors)
{
    enum { ALIGNED = 16 };
    fg_problem printed = *problem;
    int own = FG_ATTENTION_MASK + (problem->attention.mask_batch > 0);
    for (int slot = 0; slot < problem->slot_count; slot++) {
        int64_t *strides = printed.slots[slot].strides;
        bool in_rows = slot >= own && strides[FG_AXIS_FEATURE] == 1;
        for (int axis = 0; axis < FG_ATTENTION_RANK; axis++)
            if (!in_rows || !strides[axis])
                strides[axis] = ALIGNED;
    }
    fg_gpu_bind_problem(recipe, launch, &printed, buffers, tensors);
    for (int slot = 0; slot < problem->slot_count; slot++)
        memcpy(tensors->stride[slot], problem->slots[slot].strides, sizeof tensors->stride[slot]);
}

/* What attention_pieces.h needs. */
static void define_pieces(const fg_problem *problem, fg_launch *launch)
{
    const fg_scoring *scoring = &problem->attention.scoring;
    fg_gpu_define(launch, "KEY_FEATURES", problem->attention.depth);
    fg_gpu_define(launch, "VALUE_FEATURES", problem->shape[FG_AXIS_FEATURE]);
    fg_gpu_define(launch, "CAUSAL", scoring->causal);
    fg_gpu_define(launch, "ZERO_MASKED_ROWS", scoring->zero_masked_rows);
    fg_gpu_define(launch, "ZERO_NAN_ROWS", scoring->zero_nan_rows);
}

static void define_scores(const fg_attention *attention, const fg_operand *mask, bool packed,
                          fg_launch *launch)
{
    bool masked = attention->mask_batch;
    fg_gpu_define(launch, "MASKED", masked);
    fg_gpu_define(launch, "MASK_PACKED", packed);
    fg_gpu_define(launch, "MASK_IN_ROWS",
                  masked && (attention->keys == 1 || mask->strides[FG_AXIS_FEATURE] == 1));
    fg_gpu_define(launch, "CAPPED", attention->scoring.softcap > 0);
    fg_gpu_define(launch, "SCALES_LATE", scales_late(attention));
}

fg_launch *fg_attention_launch(const fg_task *task, fg_attention_cut cut, fg_recipe *recipe,
                               const char *program, const char *kernel, size_t offset,
                               size_t parameter_bytes)
{
    fg_problem problem = *task->problem;
    const fg_attention *attention = &problem.attention;
    fg_operand *mask = &problem.slots[FG_ATTENTION_MASK];
    fg_buffer buffers[FG_MAX_SLOTS];
    for (int slot = 0; slot < problem.slot_count; slot++)
        buffers[slot] = fg_slot(slot);
    /* In whole tiles it is then at most four times as large. */
    bool packs = attention->mask_batch && mask->constant && mask->strides[FG_AXIS_TOKEN] &&
                 mask->strides[FG_AXIS_FEATURE] &&
                 fg_problem_slot_bytes(&problem, FG_ATTENTION_MASK) < 0x1p28 &&
                 fg_min(problem.shape[FG_AXIS_TOKEN], attention->keys) >= TILE / 2;
    if (packs)
        buffers[FG_ATTENTION_MASK] = pack_mask(task, recipe, mask->strides);

    /* Keys that all lie in one place may be more than their tensor has elements. */
    bool wide = problem.wide || attention->keys >= INT64_C(1) << 26;
    fg_launch *launch = fg_gpu_launch(recipe, task->target, wide, program, kernel, parameter_bytes);
    if (!launch)
        return NULL;
    fg_attention_parameters *p = (void *)((char *)launch->parameters + offset);
    launch->main = true;
    describe_pieces(task, cut, p);
    define_products(task, launch);
    define_pieces(&problem, launch);
    define_scores(attention, &task->problem->slots[FG_ATTENTION_MASK], packs, launch);
    fg_gpu_define(launch, "KEYS", cut.keys);
    fg_gpu_define(launch, "SLICE", cut.slice);
    bind_slots(&problem, buffers, recipe, launch, &p->tensors);
    if (p->splits.value == 1)
        return launch;

    fg_buffer partials =
        fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, p->splits.value * partial_bytes(&problem));
    fg_launch_point(recipe, launch, &p->partials, partials);
    fg_launch *join = fg_gpu_launch(recipe, task->target, wide, "attention_join.hip",
                                    "attention_join", sizeof *p);
    if (!join)
        return NULL;
    fg_attention_parameters *joined = join->parameters;
    describe_pieces(task, cut, joined);
    int parts = 1;
    while (parts < MOST_PARTS && 8 * parts <= cut.splits)
        parts *= 2;
    int64_t pairs = joined->rows * fg_divide_up(problem.shape[FG_AXIS_FEATURE], 2);
    fg_gpu_spread(join, fg_divide_up(pairs * parts, JOIN_THREADS), JOIN_THREADS);
    define_pieces(&problem, join);
    fg_gpu_define(join, "PARTS", parts);
    bind_slots(&problem, buffers, recipe, join, &joined->tensors);
    fg_launch_point(recipe, join, &joined->partials, partials);
    return launch;
}
