/* What a solver is asked to compute: one anchor, with elementwise programs before and after it.
 * A problem holds no names or pointers and is zeroed before it is filled, so it hashes as bytes.
 * Its space is never empty, and nothing that it writes overlaps anything else. */
#pragma once

#include "kernels/indexing.h"
#include "ops/expr.h"
#include "ops/statistic.h"
#include "ops/terms.h"

typedef enum fg_anchor {
    FG_ANCHOR_MAP, /* no anchor: `after` alone, at every element of the space */
    FG_ANCHOR_CONV,
    FG_ANCHOR_POOL,
    FG_ANCHOR_LINES,
    FG_ANCHOR_SCAN,
    FG_ANCHOR_ATTENTION,
    FG_ANCHOR_MATMUL,
    FG_ANCHOR_GATHER,
    FG_ANCHOR_RESAMPLE,
    FG_ANCHOR_CHAIN /* no problem's own: that of a solver which takes an fg_chain */
} fg_anchor;

/* Slots of the anchor's own operands: x for conv and pool, and w for conv. */
enum { FG_SLOT_X = 0, FG_SLOT_W = 1, FG_MAX_SLOTS = 16 };

/* The axes of every convolution's and pooling's space and operands, whatever the graph's rank. */
enum { FG_AXIS_N, FG_AXIS_C, FG_AXIS_D, FG_AXIS_H, FG_AXIS_W, FG_CONV_RANK };

/* A tensor that an expr loads or stores has strides over the problem's space, 0 where it is
 * broadcast. On an axis of size 1 every stride is 0. */
typedef struct fg_operand {
    fg_dtype dtype;
    int alignment; /* of its first element on a GPU, in bytes, at most 16 */
    bool constant; /* known when the plan is built, so it can be packed once */
    int64_t strides[FG_MAX_RANK];
} fg_operand;

/* Every convolution is posed as a forward one, with sizes already divided by the group count:
 *
 *   result[n][g * filters + k][o] = sum over c < channels and taps t of
 *       X[g * x_group_stride + offset of (n, c, o * stride + t * dilation - pad)] *
 *       W[g * w_group_stride + offset of (k, c, t)]
 *
 * where X is zero outside window.input. Backward-data arrives with its filter mirrored (negative
 * strides) and transposed, as one problem for each phase of its stride, so `pad` may be negative
 * and results may be strided. Backward-weights arrives with batch and channels exchanged and dy as
 * its filter: a very long sum for few results. A product with weights is 1x1. `pad_end` means
 * nothing here. No size is 0. X is f32, f16, bf16, i8 or u8. W has X's type or, for a float X, f32;
 * for an integer X it is i8. FG_ANCHOR is the sum, in f32 or i32. */
typedef struct fg_conv {
    fg_direction direction; /* where the problem came from: a hint, not part of its meaning */
    int64_t batch, groups, channels, filters;
    int64_t x_group_stride, w_group_stride;
    fg_window window;
    int64_t zero; /* taken from each element inside an integer X; always 0 on a GPU */
} fg_conv;

/* Whether each result along the axis reads one element, inside x. */
static inline bool fg_window_is_pointwise(const fg_window *window, int axis)
{
    return window->kernel[axis] == 1 && window->pad[axis] == 0 &&
           (window->output[axis] - 1) * window->stride[axis] < window->input[axis];
}

/* X may be of any type for a maximum, and is floats or bytes for a mean, which is f32. A window
 * with no element of X gives -inf (or the integer type's least value) or 0 / count. NaN wins a
 * maximum. A mean divides by the number of taps inside X or, under count_pad, inside X with `pad`
 * and `pad_end`. */
typedef struct fg_pool {
    fg_reduction reduction; /* FG_MAXIMUM or FG_MEAN */
    bool count_pad;
    fg_window window;
} fg_pool;

/* The scanned elements are the last instruction of `before`, which stores nothing. They are floats,
 * i32 or i64, and FG_ANCHOR is f32 or that integer type.
 *
 * A recurrence's `before` computes a line's first state, a * h0 + b, in an FG_FMA whose `slot` is
 * FG_STATE_MARK; kernels/scan.h parts it. That is the last instruction unless the scan `sums`. Then
 * the last is a term made from the state, and FG_ANCHOR is the terms' sum along the last axis. That
 * axis has 2 to FG_MAX_SUMMED_STATES elements, and nothing in `after` has a stride along it. */
typedef struct fg_scan {
    fg_reduction reduction; /* not FG_MEAN */
    bool exclusive, reverse;
    bool sums;
} fg_scan;

enum { FG_STATE_MARK = 1 };

/* The space is batch, heads, queries and v's features. The first slots are q, k, v and any mask
 * (FG_ATTENTION_Q and so on), with strides over their own four axes; a mask's last is the keys. Any
 * of them may be of any float type, and a mask may be u8, for bool. FG_ANCHOR is f32. */
typedef struct fg_attention {
    fg_scoring scoring;
    int64_t key_heads;  /* head h reads key head h / (heads / key_heads) */
    int64_t keys;       /* at least 1 */
    int64_t depth;      /* the features of q and k; it may be 0 */
    int64_t mask_batch; /* batch b reads the mask's b % mask_batch; 0 without a mask */
} fg_attention;

/* result[batch][row][column] = sum over k < depth of A[batch][row][k] * B[batch][k][column]
 *
 * The space is two or more batch axes, the rows and the columns. A and B have strides over it like
 * any other slot: 0 along the other's own axis, and where they are broadcast. No stride is
 * negative. The first result's columns lie closer together than its rows, and it has one column
 * only if it has one row. Either A and B are floats, of one type or with one of them f32, and
 * FG_ANCHOR is f32; or each is i8 or u8, and it is i32; or all three are i32 or i64, and wrap. */
typedef struct fg_matmul {
    int64_t depth;    /* at least 1 */
    int64_t steps[2]; /* A's and B's strides along the sum */
} fg_matmul;

enum { FG_SLOT_A = 0, FG_SLOT_B = 1, FG_LEAST_MATMUL_RANK = 4 };

/* The space is that of the terms, which are the last instruction of `before`: floats or i64. A line
 * is those that differ only along `axes`. ops/statistic.h says what FG_ANCHOR is, and
 * kernels/lines.h parts `after`. What is stored once for each line has no stride along it. For
 * FG_STATISTIC_PAIRS that last instruction is the FG_MUL of a term and its partner. */
typedef struct fg_lines {
    fg_line_kind kind;
    unsigned axes;
    fg_statistic statistic;
    fg_spread spread;
    bool last; /* of equal maxima, FG_STATISTIC_PLACE gives the last and not the first */
    float epsilon;
} fg_lines;

/* Which of a map's algorithms it is named for. */
typedef enum fg_map {
    FG_MAP_ELEMENTWISE,
    FG_MAP_BATCHNORM_SPATIAL,
    FG_MAP_BATCHNORM_PER_ACTIVATION
} fg_map;

typedef struct fg_problem {
    fg_anchor anchor;
    /* The space: the anchor's result, over which the exprs run. Its rank is at least 1. Maps, scans
     * and lines arrive simplified (fg_problem_simplify). */
    int rank;
    int64_t shape[FG_MAX_RANK];
    int axis;  /* a scan's */
    bool wide; /* offsets or element counts may pass 31 bits */
    union {
        fg_conv conv;
        fg_pool pool;
        fg_scan scan;
        fg_lines lines;
        fg_attention attention;
        fg_matmul matmul;
        fg_gather_axis gather;
        fg_resample resample;
        fg_map map;
    };
    int slot_count;
    fg_operand slots[FG_MAX_SLOTS];
    fg_expr before; /* scans and lines */
    fg_expr after;  /* holds at least one FG_STORE; has no dead code */
} fg_problem;

/* Of a matrix product's space. */
static inline int fg_row_axis(const fg_problem *problem) { return problem->rank - 2; }
static inline int fg_column_axis(const fg_problem *problem) { return problem->rank - 1; }

/* Drops axes of size 1, orders the rest by the first stored tensor's strides, outermost first, and
 * merges neighbours that are contiguous in every slot. A scan's axis stays whole, and stays even
 * at size 1; one that it sums stays last. Lines follow their largest input instead, and their axes
 * merge only with one another. Not for convolution, pooling, attention, resampling or a matrix
 * product. */
void fg_problem_simplify(fg_problem *problem);

/* Joins axis `outer` into axis `inner`, leaving `outer` with size 1, if all the `slots` (a bit
 * mask) are contiguous across the two; otherwise changes nothing and gives false. */
bool fg_problem_merge_axes(fg_problem *problem, unsigned slots, int outer, int inner);

/* A simplified map that copies `shape` from slot 0 to slot 1, converting between float types. */
void fg_problem_copy(fg_problem *problem, int rank, const int64_t *shape, const fg_operand *from,
                     const fg_operand *to, bool wide);

int fg_problem_result(const fg_problem *problem);         /* the first slot that `after` stores */
bool fg_problem_stores_halves(const fg_problem *problem); /* nothing but 16-bit floats */
int64_t fg_problem_count(const fg_problem *problem);      /* elements in the space */
double fg_problem_operations(const fg_problem *problem);
double fg_problem_slot_bytes(const fg_problem *problem, int slot);
double fg_problem_bytes(const fg_problem *problem); /* every slot once */
