/* What the hosts of gemm_hopper.hip and gemm_patch.hip share. */
#pragma once

#include "base/integer.h"
#include "kernels/gpu/gemm/gemm.h"

enum {
    WGMMA_ROWS = 64,
    BOX_ROWS = 16
}; /* the rows of a warpgroup's instruction, and of a wave's box */

/* Of a work-group's shared memory: what the driver takes, and what aligning the stages may. */
enum { RESERVED_BYTES = 1024, ALIGNMENT_BYTES = 1024 };

/* The work-groups of so many bytes that fit a multiprocessor together. */
static inline int count_fitting(const fg_gemm *gemm, int64_t shared_bytes)
{
    int64_t room = gemm->task->target->shared_bytes + RESERVED_BYTES;
    return (int)fg_min(gemm->resident, room / (shared_bytes + RESERVED_BYTES));
}

/* The share of the multiprocessors that work-groups can use. A cluster lies within one group of
 * them, which leaves some over. */
static inline double usable_share(const fg_gemm *gemm)
{
    return gemm->cluster <= 2 ? 1 : gemm->cluster % 3 ? 0.91 : gemm->cluster == 3 ? 0.87 : 0.82;
}

static inline int count_tf32_parts(const fg_gemm *gemm)
{
    return gemm->dtype != FG_F32 ? 0 : gemm->task->math == FG_MATH_FAST ? 1 : 2;
}

static inline int count_planes(const fg_gemm *gemm) { return gemm->tf32_parts == 2 ? 2 : 1; }

static inline bool is_transposed(const fg_gemm *gemm) { return gemm->input == FG_GEMM_TRANSPOSED; }

static inline bool reads_x_across(const fg_gemm *gemm)
{
    return is_transposed(gemm) || gemm->input == FG_GEMM_ACROSS;
}

static inline int stage_rows(const fg_gemm *gemm)
{
    return gemm->tile.rows + (gemm->taps > 1 ? 8 : 0);
}

/* TMA is slow at filling rows with zeros, so those past the last are left alone. */
static inline int copied_rows(const fg_gemm *gemm)
{
    return reads_x_across(gemm) ? gemm->tile.rows
                                : (int)fg_min(stage_rows(gemm), gemm->rows + gemm->taps - 1);
}

static inline int result_bytes(const fg_problem *problem)
{
    return (int)fg_dtype_size(problem->slots[fg_problem_result(problem)].dtype);
}

/* Whether the target has wgmma, and the math mode lets it take the type. */
bool fg_hopper_multiplies(const fg_task *task, fg_dtype dtype, fg_reason *why);
/* How it would read the weights. */
fg_gemm_weights fg_hopper_choose_weights(const fg_gemm *gemm);
/* Whether TMA can read x. */
bool fg_hopper_input_fits(const fg_gemm *gemm, fg_reason *why);
/* Whether it can move the result, and the one residual if there is any. */
bool fg_hopper_suits_boxes(const fg_gemm *gemm);
/* Comes after fg_gemm_bind_work. */
void fg_hopper_bind_maps(const fg_gemm *gemm, fg_buffer x, fg_buffer weights,
                         const fg_buffer *buffers, fg_recipe *recipe, fg_launch *launch);
