/* What the implicit_gemm solvers share: a convolution as a tiled matrix product. */
#pragma once

#include "kernels/gpu/gemm/gemm_parameters.h"
#include "kernels/gpu/gemm/product.h"
#include "kernels/gpu/launch.h"

/* A configuration's values. */
enum {
    FG_GEMM_KERNEL,
    FG_GEMM_TILE,
    FG_GEMM_INPUT,
    FG_GEMM_SPLITS,
    FG_GEMM_CLUSTER, /* Hopper: splits that meet in shared memory, or 0; it divides their count */
    FG_GEMM_SHARES_TAPS, /* Hopper: whether the taps along the width share one copy of x */
};
enum { FG_GEMM_TILED, FG_GEMM_HOPPER, FG_GEMM_STEM, FG_GEMM_PATCH, FG_GEMM_HALO };

/* How the main loop comes by x. */
typedef enum fg_gemm_input {
    FG_GEMM_IN_PLACE,
    FG_GEMM_COPIED, /* copied to scratch, channels last and padded to 16 bytes */
    /* For a few channels, an im2col that repeats nothing: copied with its padding along the width,
     * so that each row of a window is contiguous and can stand as the channels of a filter one tap
     * wide. */
    FG_GEMM_IM2COL,
    /* Hopper: in place, and so are the weights, where both are contiguous along their first axis.
     * The main loop sees the convolution whose gradient of weights that would be. */
    FG_GEMM_TRANSPOSED,
    /* In place, where one window covers each image and its channels come first. The whole image
     * then stands as the channels of one pixel. */
    FG_GEMM_FLATTENED,
    /* Hopper: in place, where there is no window and x is contiguous from row to row. */
    FG_GEMM_ACROSS
} fg_gemm_input;

/* And by the weights. Hopper reads in place a matrix that it would have to pack at every run. */
typedef enum fg_gemm_weights {
    FG_WEIGHTS_PACKED,
    FG_WEIGHTS_ALONG, /* contiguous along the sum */
    FG_WEIGHTS_ACROSS /* from filter to filter */
} fg_gemm_weights;

typedef struct fg_gemm_tile {
    int rows, columns;
    int sets, set_size; /* Hopper: ping-pong sets, and the warpgroups that cooperate in each */
    int resident;       /* Hopper: work-groups on each multiprocessor */
    int down, across;   /* gemm_tiled's large tiles: the waves along each side */
} fg_gemm_tile;

typedef struct fg_gemm {
    const fg_task *task;
    const struct fg_gemm_kernel *kernel;
    fg_gemm_tile tile;
    fg_gemm_input input;
    fg_dtype dtype; /* of x in the main loop */
    int element_bytes;
    bool wide;

    /* The convolution that the main loop sees. Only its last `spatial` axes have a window; with
     * none, x's rows are evenly spaced, by the stride of its batch. */
    fg_conv conv;
    fg_operand x;
    int spatial;
    int64_t first_weight;               /* the offset of its first tap */
    int64_t pixel_channels, copy_width; /* of x in scratch */

    /* Set by the kernel's `shape`. */
    fg_gemm_weights weights;
    int block_bytes;   /* of depth in one step of the main loop */
    int64_t tap_depth; /* one tap's channels in the packed weights */
    int tf32_parts;    /* see gemm_arrange.hip */
    bool wgmma_order;  /* the packed weights' rows are in the order of wgmma's columns */
    int waves;         /* that hold one tile's results */
    int resident;      /* work-groups at once on each unit */
    int box_bytes;     /* Hopper: one row of the boxes that results leave by, or 0 */

    int filter_run;
    int cluster, taps; /* as configured, or 1 */
    /* A batch of products: the groups' results follow one another along the rows of the problem's
     * space, and not along its channels. */
    bool stacked;
    int64_t result_rows; /* of one group in the epilogue's space; the product has `rows` */
    int64_t rows, depth, row_tiles, column_tiles, tiles;
    int64_t blocks, splits, split_blocks, items; /* split_blocks: of the longest split */
    bool may_drift; /* split products may be summed by the matrix unit alone */
    bool measures;  /* the epilogue leaves each channel's `moments`, in parts */
    fg_buffer moments;
    int run_count;
    fg_gemm_run runs[FG_PRODUCT_RUNS];
} fg_gemm;

typedef struct fg_gemm_kernel {
    const fg_gemm_tile *tiles;
    int tile_count;
    void (*shape)(fg_gemm *gemm);
    /* The stem and the patch, which have solvers of their own, leave these out. */
    bool (*fits)(const fg_gemm *gemm, fg_reason *why);
    double (*cost)(const fg_gemm *gemm); /* of the main launch */
    /* buffers[i] stands for slot i; NULL means the slots themselves. */
    fg_launch *(*append)(const fg_gemm *gemm, fg_buffer x, fg_buffer weights,
                         const fg_buffer *buffers, fg_recipe *recipe);
    bool masks_filters; /* so the packed weights are not padded to whole tiles */
    int64_t (*count_parts)(const fg_gemm *gemm); /* in which it would measure; 0 if it cannot */
} fg_gemm_kernel;

extern const fg_gemm_kernel fg_gemm_tiled_kernel, fg_gemm_hopper_kernel, fg_gemm_stem_kernel,
    fg_gemm_patch_kernel, fg_gemm_halo_kernel;
extern const fg_solver fg_gemm_hopper_solver, fg_gemm_stem_solver, fg_gemm_pooled_stem_solver,
    fg_gemm_patch_solver, fg_gemm_matmul_solver;

const fg_solver *fg_gemm_solver_of(int kernel); /* tiled, halo or Hopper's */

/* kernels.c */
const fg_gemm_kernel *fg_gemm_kernel_at(int kernel);
void fg_gemm_configure(const fg_task *task, const fg_config *config, fg_gemm *gemm);

/* shape.c */
/* fg_gemm_configure for a caller that has the configuration's kernel at hand. */
void fg_gemm_shape(const fg_task *task, const fg_gemm_kernel *kernel, const fg_config *config,
                   fg_gemm *gemm);
void fg_gemm_split(fg_gemm *gemm, const fg_config *config); /* sets the splits anew */
bool fg_gemm_may_im2col(const fg_problem *problem);
bool fg_gemm_may_flatten(const fg_problem *problem);
bool fg_gemm_may_transpose(const fg_problem *problem);
int64_t fg_gemm_transposed_pitch(const fg_problem *problem); /* of the weights, along the sum */
bool fg_gemm_may_share_taps(const fg_problem *problem);
fg_dtype fg_gemm_dtype(const fg_problem *problem);
bool fg_gemm_has_products(const fg_conv *conv, fg_reason *why); /* it is not depthwise */
bool fg_gemm_is_half_empty(const fg_gemm *gemm); /* a narrower tile would hold every filter */
/* The most adjacent channels, up to 16 bytes, at which every access of x is aligned. */
int fg_gemm_aligned_channels(const fg_gemm *gemm);
/* Whether x's channels can all be read 16 bytes at a time. */
bool fg_gemm_has_whole_chunks(const fg_gemm *gemm);
double fg_gemm_span(const fg_gemm *gemm); /* of one group's x and its padding, in elements */
int64_t fg_gemm_copy_elements(const fg_gemm *gemm);
int64_t fg_gemm_weight_rows(const fg_gemm *gemm);  /* of one group in the packed weights */
int64_t fg_gemm_weight_plane(const fg_gemm *gemm); /* elements of the packed weights */

/* operands.c. The first two give the buffer that the main loop reads. */
fg_buffer fg_gemm_append_input(const fg_gemm *gemm, fg_recipe *recipe);
fg_buffer fg_gemm_append_weights(const fg_gemm *gemm, fg_recipe *recipe);
/* Whether those two stay in proportion to the problem's own tensors. */
bool fg_gemm_copies_fit(const fg_gemm *gemm, fg_reason *why);
double fg_gemm_input_cost(const fg_gemm *gemm);
double fg_gemm_weights_cost(const fg_gemm *gemm);

/* work.c: the parts of a main launch that all the kernels have. */
/* Merges the axes that rows run over as far as the epilogue's tensors allow, which spares
 * divisions and lets problems of any size share a kernel. Gives the mask of those left. */
unsigned fg_gemm_merge_rows(fg_problem *problem);
/* The slots that the epilogue reads and that differ from row to row. */
unsigned fg_gemm_per_result_slots(const fg_problem *problem);
void fg_gemm_bind_work(const fg_gemm *gemm, const fg_buffer *buffers, fg_recipe *recipe,
                       fg_launch *launch, fg_gemm_work *work);
void fg_gemm_describe_axes(const fg_gemm *gemm, fg_gemm_axis axes[FG_SPATIAL]);
/* Lays `count` work-groups over x and y, within every vendor's limits; some may be spare. */
void fg_gemm_set_grid(fg_launch *launch, int64_t count);
int64_t fg_gemm_near_groups(const fg_gemm *gemm);   /* see fg_gemm_work */
int64_t fg_gemm_partial_bytes(const fg_gemm *gemm); /* of split sums, in scratch */
int fg_gemm_peer_sum_bytes(const fg_gemm *gemm);    /* see gemm_cluster.h */
/* A launch that starts early fills the first units to fall free, and would leave the last ones
 * idle. A work-group that claims this much shared memory keeps a unit to its even share of large
 * tiles. */
int64_t fg_gemm_spreading_bytes(const fg_gemm *gemm);
bool fg_gemm_fits_cache(const fg_gemm *gemm, double bytes);
/* What a long epilogue's arithmetic adds to one tile, in microseconds of a unit. */
double fg_gemm_arithmetic_cost(const fg_gemm *gemm);
/* The time of two things that run side by side, but not perfectly. */
double fg_gemm_overlap(double a, double b);
/* A main launch's microseconds, given those for which it would keep a unit busy: adds launching,
 * the limit of main memory, and joining splits. */
double fg_gemm_launch_cost(const fg_gemm *gemm, double busy, double bytes);
