/* The implicit_gemm kernels, each case under a configuration of its own choosing, so that what is
 * tested does not depend on the cost model. A card of another target runs what it is offered. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/plan.h"
#include "engine/verify/testbed.h"
#include "kernels/gpu/gemm/gemm.h"
#include "tests/support/fixture.h"

typedef struct trial {
    const char *target, *solver;
    fg_gemm_tile tile;
    fg_gemm_input input;
    int splits, cluster;
    bool shares_taps, wide;
    bool small_cache;   /* so that the tensors count as large */
    bool keeps_weights; /* as it must, on the two simulated units */
    int dies;
    fg_math math;
    const char *source; /* what the main kernel's prelude must hold */
} trial;

static const char TILED[] = "gpu_gemm_tiled", HOPPER[] = "gpu_gemm_hopper";
static const char PATCH[] = "gpu_gemm_patch", HALO[] = "gpu_gemm_halo";
static const char STEM[] = "gpu_gemm_stem", POOLED_STEM[] = "gpu_gemm_stem_pool";

static fg_decision decision_of(const trial *wanted)
{
    int kernel = wanted->solver == TILED    ? FG_GEMM_TILED
                 : wanted->solver == HOPPER ? FG_GEMM_HOPPER
                 : wanted->solver == HALO   ? FG_GEMM_HALO
                 : wanted->solver == PATCH  ? FG_GEMM_PATCH
                                            : FG_GEMM_STEM;
    const fg_gemm_kernel *table = fg_gemm_kernel_at(kernel);
    int tile = 0;
    while (memcmp(&table->tiles[tile], &wanted->tile, sizeof wanted->tile) != 0)
        assert_true(++tile < table->tile_count);
    fg_decision decision = {
        .config = {{kernel, tile, kernel == FG_GEMM_STEM ? FG_GEMM_IM2COL : (int)wanted->input,
                    (int)fg_max(wanted->splits, 1), wanted->cluster, wanted->shares_taps}}};
    snprintf(decision.solver, sizeof decision.solver, "%s", wanted->solver);
    return decision;
}

static void run_pinned(fg_plan *plan, const trial *wanted)
{
    assert_ok(
        fg_schedule_make(plan->graph, &plan->request, &plan->schedule_arena, &plan->schedule));
    assert_int_equal(plan->schedule.step_count, 1);
    const fg_decision decision = decision_of(wanted);
    fg_testbed testbed;
    fg_schedule schedule;
    assert_ok(fg_testbed_open(&testbed, plan->device, &plan->shared->code, &plan->schedule,
                              plan->schedule.steps, false, NULL));
    assert_ok(fg_testbed_schedule(&testbed, &decision, &schedule));
    assert_string_equal(schedule.steps->solution.solver->name, wanted->solver);
    if (wanted->source)
        assert_contains(fg_step_main_launch(schedule.steps)->prelude.data, wanted->source);
    if (wanted->keeps_weights && plan->shared->target.units == 2)
        assert_true(((const fg_gemm_hopper *)fg_step_main_launch(schedule.steps)->parameters)
                        ->keeps_weights);
    assert_ok(fg_code_add(&plan->shared->code, &schedule));
    assert_ok(fg_code_compile(&plan->shared->code));
    if (fg_testbed_verify(&testbed, &schedule, false) != FG_OK)
        fail_msg("%s on %s: %s", wanted->solver, plan->shared->target.name, fg_last_error());
    fg_testbed_close(&testbed);
}

static void check(const trial *wanted, const char *text)
{
    const check_options options = {wanted->target, wanted->solver, wanted->math, wanted->wide,
                                   .threads = 8};
    const char *device = device_for_pinned(&options, text);
    if (!device)
        return;
    fg_context *context;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    fg_graph *graph = parse_graph(context, "%s", text);
    fg_plan *plan;
    assert_ok(fg_plan_start(graph,
                            FG_PLAN_OPTIONS(.device = device, .math = wanted->math,
                                            .solver = wanted->solver, .wide_offsets = wanted->wide),
                            &plan));
    if (wanted->small_cache)
        plan->shared->target.l2_bytes = 1024;
    if (wanted->dies)
        plan->shared->target.dies = wanted->dies;
    run_pinned(plan, wanted);
    fg_plan_destroy(&plan);
    fg_graph_destroy(&graph);
    fg_context_destroy(&context);
}

#define ON(...) (&(trial){__VA_ARGS__})

static void mfma(void **state)
{
    (void)state;
    /* The instruction is signed, so the padding's zeros need correcting too. */
    check(ON("gfx908", TILED, {64, 32}, .splits = 2),
          "inputs: {x: {shape: [2, 48, 7, 6], dtype: u8, layout: nhwc}}\n"
          "constants: {w: {shape: [20, 48, 3, 3], dtype: i8}}\n"
          "nodes: [{op: conv, in: [x, w], out: y, pad: [2, 1, 0, 1]}]\n"
          "outputs: [y]\n");
    check(ON("gfx90a", TILED, {128, 64}, .wide = true),
          "inputs: {dy: {shape: [2, 12, 75], dtype: bf16}}\n"
          "constants: {w: {shape: [12, 35, 5], dtype: bf16}}\n"
          "nodes: [{op: conv_backward_data, in: [dy, w], out: y, groups: 2, pad: 3, dilation: 2,\n"
          "         size: [77]}]\n"
          "outputs: [y]\n");
    check(ON("gfx942", TILED, {32, 32}, FG_GEMM_COPIED, .splits = 3),
          "inputs: {dy: {shape: [3, 10, 2, 4, 3]}, x: {shape: [3, 5, 3, 9, 5]}}\n"
          "nodes: [{op: conv_backward_weights, in: [dy, x], out: y, kernel: [2, 3, 3],\n"
          "         stride: [1, 2, 1]}]\n"
          "outputs: [y]\n");
}

/* Nine blocks leave one over from the loop's pairs, and three dies do not divide the four tiles. */
static void waves_a_phase_apart(void **state)
{
    (void)state;
    check(ON("gfx942", TILED, {256, 256, .down = 2, .across = 4}, .dies = 3, .source = "PHASED 1"),
          "inputs: {x: {shape: [2, 32, 13, 11], dtype: f16, layout: nhwc}}\n"
          "constants: {w: {shape: [264, 32, 3, 3], dtype: f16}}\n"
          "nodes: [{op: conv, in: [x, w], out: y, pad: 1}]\n"
          "outputs: {y: {layout: nhwc}}\n");
}

static void a_window_with_too_many_taps_for_a_mask(void **state)
{
    (void)state;
    check(ON("gfx1201", TILED, {32, 32}, .source = "FEW_TAPS 0"),
          "inputs: {x: {shape: [1, 8, 50], dtype: f16, layout: nwc}}\n"
          "constants: {w: {shape: [12, 8, 33], dtype: f16}}\n"
          "nodes: [{op: conv, in: [x, w], out: y, pad: 16}]\n"
          "outputs: [y]\n");
}

static void wmma(void **state)
{
    (void)state;
    /* Two results, and operands that are broadcast in three ways. */
    check(ON("gfx1100", TILED, {64, 64}),
          "inputs: {x: {shape: [2, 20, 3, 5, 6], dtype: f16, layout: channels_last},\n"
          "         gate: {shape: [2, 1, 3, 3, 3], dtype: f16}, z: {shape: [2, 70, 1, 1, 1], "
          "dtype: f16}}\n"
          "constants: {w: {shape: [70, 20, 3, 3, 2], dtype: f16}, b: {shape: [70]}}\n"
          "nodes:\n"
          "- {op: conv, in: [x, w, b], out: c, stride: [1, 2, 2], pad: [1, 1, 0]}\n"
          "- {op: mul, in: [c, gate], out: d}\n"
          "- {op: add, in: [d, z], out: e}\n"
          "- {op: gelu, in: e, out: y}\n"
          "outputs: [d, y]\n");
    check(ON("gfx1201", TILED, {32, 64}, FG_GEMM_IM2COL),
          "inputs: {x: {shape: [1, 3, 9, 14], dtype: i8}}\n"
          "constants: {w: {shape: [40, 3, 3, 5], dtype: i8}}\n"
          "nodes: [{op: conv, in: [x, w], out: y, pad: 2, stride: [1, 2]}]\n"
          "outputs: [y]\n");
}

static void mma(void **state)
{
    (void)state;
    check(ON("sm_80", TILED, {96, 128, .down = 2, .across = 2}, .source = "WHOLE_BLOCKS 1"),
          "inputs: {x: {shape: [2, 64, 9, 7], dtype: bf16, layout: nhwc}}\n"
          "constants: {w: {shape: [72, 64, 3, 2], dtype: bf16}}\n"
          "nodes: [{op: conv, in: [x, w], out: y, pad: 1}]\n"
          "outputs: {y: {layout: nhwc}}\n");
    /* Each phase of the stride is a launch. */
    check(ON("sm_80", TILED, {128, 32}, .splits = 2),
          "inputs: {dy: {shape: [2, 40, 5, 7], layout: nhwc}}\n"
          "constants: {w: {shape: [40, 12, 4, 4]}}\n"
          "nodes: [{op: conv_backward_data, in: [dy, w], out: y, stride: 2, pad: 1, size: [10, "
          "14]}]\n"
          "outputs: [y]\n");
}

/* The simulated card has few multiprocessors, so work-groups take several tiles each. */
static void taps_read_one_patch(void **state)
{
    (void)state;
    /* Tiles that span images, and a last block of channels that is partly zeros. */
    check(ON("sm_80", HALO, {192, 64, 2, .resident = 1, .down = 4, .across = 1}),
          "inputs: {x: {shape: [5, 168, 7, 6], dtype: f16, layout: nhwc},\n"
          "         z: {shape: [5, 136, 7, 6], dtype: f16, layout: nhwc}}\n"
          "constants: {w: {shape: [136, 168, 3, 3], dtype: f16}}\n"
          "nodes: [{op: conv, in: [x, w], out: c, pad: 1}, {op: add, in: [c, z], out: y}]\n"
          "outputs: {y: {layout: nhwc}}\n");
    check(ON("sm_86", HALO, {128, 64, 1, .resident = 3, .down = 2, .across = 2}, FG_GEMM_COPIED,
             .splits = 2, .wide = true),
          "inputs: {x: {shape: [2, 180, 150], dtype: bf16}}\n"
          "constants: {w: {shape: [70, 90, 3], dtype: bf16}}\n"
          "nodes: [{op: conv, in: [x, w], out: y, groups: 2, dilation: 5, pad: [10, 0]}]\n"
          "outputs: [y]\n");
    check(ON("sm_90", HALO, {256, 32, 1, .resident = 3, .down = 4, .across = 1}),
          "inputs: {x: {shape: [2, 16, 5, 6, 7], dtype: f16, layout: channels_last}}\n"
          "constants: {w: {shape: [24, 16, 3, 2, 5], dtype: f16}}\n"
          "nodes: [{op: conv, in: [x, w], out: y, pad: [1, 0, 2, 1, 1, 2]}]\n"
          "outputs: [y]\n");
}

static void hopper_results_leave_by_boxes(void **state)
{
    (void)state;
    check(ON("sm_90", HOPPER, {128, 128, 2, 1, 1}, .source = "BOXES 4"),
          "inputs: {x: {shape: [3, 48, 19, 17], dtype: f16, layout: nhwc},\n"
          "         z: {shape: [3, 304, 19, 17], dtype: f16, layout: nhwc}}\n"
          "constants: {w: {shape: [304, 24, 1, 1], dtype: f16}, b: {shape: [304]}}\n"
          "nodes:\n"
          "- {op: conv, in: [x, w, b], out: c, groups: 2}\n"
          "- {op: add, in: [c, z], out: y}\n"
          "outputs: {y: {layout: nhwc}}\n");
    check(ON("sm_90", HOPPER, {192, 128, 1, 3, 1}, .splits = 3, .cluster = 3, .source = "BOXES 2"),
          "inputs: {x: {shape: [2, 32, 3, 5, 6], dtype: u8, layout: channels_last}}\n"
          "constants: {w: {shape: [100, 32, 2, 2, 3], dtype: i8}}\n"
          "nodes: [{op: conv, in: [x, w], out: y, pad: 1, stride: [2, 1, 1]}]\n"
          "outputs: {y: {layout: channels_last}}\n");
}

static void hopper_reads_matrices_in_place(void **state)
{
    (void)state;
    check(ON("sm_90", HOPPER, {192, 192, 1, 3, 1}, .source = "WEIGHTS_ACROSS 1"),
          "inputs: {a: {shape: [401, 200], dtype: bf16}, b: {shape: [200, 328], dtype: bf16},\n"
          "         c: {shape: [328], dtype: bf16}, z: {shape: [401, 328], dtype: bf16}}\n"
          "nodes: [{op: matmul, in: [a, b], out: p}, {op: add, in: [p, c], out: q},\n"
          "        {op: gelu, in: q, out: r}, {op: add, in: [r, z], out: y}]\n"
          "outputs: [y]\n");
    check(ON("sm_90", HOPPER, {128, 64, 1, 1, 2}, FG_GEMM_ACROSS, .splits = 2,
             .source = "FILTER_RUN 2"),
          "inputs: {x: {shape: [1, 464, 8, 19], dtype: f16}, w: {shape: [150, 232, 1, 1], dtype: "
          "f16}}\n"
          "nodes: [{op: conv, in: [x, w], out: y, groups: 2}]\n"
          "outputs: [y]\n");
}

static void hopper_joins_clusters_in_memory(void **state)
{
    (void)state;
    check(ON("sm_90", HOPPER, {64, 32, 1, 1, 3}, FG_GEMM_COPIED, .splits = 4, .cluster = 2,
             .wide = true, .source = "TF32_PARTS 2"),
          "inputs: {x: {shape: [3, 30, 41]}, z: {shape: [3, 37, 20]}}\n"
          "constants: {w: {shape: [37, 30, 7]}}\n"
          "nodes:\n"
          "- {op: conv, in: [x, w], out: c, pad: 5, stride: 2, dilation: 2}\n"
          "- {op: sub, in: [z, c], out: y}\n"
          "outputs: [y]\n");
}

/* One zero ends each line and starts the next, where the padding has two on the right. */
static void hopper_shares_taps(void **state)
{
    (void)state;
    check(
        ON("sm_90", HOPPER, {128, 64, 2, 1, 1}, .shares_taps = true, .keeps_weights = true,
           .source = "TAPS 4"),
        "inputs: {dy: {shape: [3, 112, 9, 11], dtype: bf16, layout: nhwc}}\n"
        "constants: {w: {shape: [112, 40, 2, 4], dtype: bf16}}\n"
        "nodes: [{op: conv_backward_data, in: [dy, w], out: y, pad: [0, 2, 1, 1], size: [9, 11]}]\n"
        "outputs: {y: {layout: nhwc}}\n");
}

/* Many tiles for each work-group, some of whose boxes are past the filters. */
static void hopper_fetches_residuals_a_tile_ahead(void **state)
{
    (void)state;
    static const char format[] =
        "inputs: {x: {shape: [3, 48, 17, 19], dtype: %s, layout: nhwc},\n"
        "         z: {shape: [3, 304, 17, 19], dtype: %s, layout: nhwc}}\n"
        "constants: {w: {shape: [304, 48, 1, 1], dtype: %s}}\n"
        "nodes: [{op: conv, in: [x, w], out: c}, {op: cast, in: c, out: d, to: f32},\n"
        "        {op: power, in: d, out: e, beta: 0.00390625}, {op: cast, in: z, out: f, to: "
        "f32},\n"
        "        {op: add, in: [e, f], out: g}, {op: cast, in: g, out: y, to: %s}]\n"
        "outputs: {y: {layout: nhwc}}\n";
    char text[sizeof format + 8];
    snprintf(text, sizeof text, format, "u8", "u8", "i8", "u8");
    check(ON("sm_90", HOPPER, {192, 128, 1, 3, 1}, .source = "BANKS 3"), text);
    check(ON("sm_90", HOPPER, {128, 256, 1, 2, 1}, .source = "BANKS 3"), text);
    snprintf(text, sizeof text, format, "f16", "i8", "f16", "i8");
    check(ON("sm_90", HOPPER, {64, 128, 2, 1, 1}, .source = "BANKS 3"), text);
}

static void hopper_reads_gradients_in_place(void **state)
{
    (void)state;
    check(ON("sm_90", HOPPER, {128, 128, 1, 2, 1}, FG_GEMM_TRANSPOSED, .splits = 2,
             .source = "TRANSPOSED 1"),
          "inputs: {dy: {shape: [4, 72, 5, 9], dtype: f16, layout: nhwc},\n"
          "         x: {shape: [4, 40, 9, 11], dtype: f16, layout: nhwc}}\n"
          "nodes: [{op: conv_backward_weights, in: [dy, x], out: y, kernel: 3, pad: 1,\n"
          "         stride: [2, 1], dilation: [1, 2]}]\n"
          "outputs: [y]\n");
}

static const char narrowing[] = "inputs: {x: {shape: [5, 168, 9, 9], layout: nhwc}}\n"
                                "constants: {w: {shape: [44, 168, 1, 1]}}\n"
                                "nodes: [{op: conv, in: [x, w], out: y}]\n"
                                "outputs: {y: {layout: nhwc}}\n";

/* These tiles run from the last to the first. */
static void narrowing_layers_in_other_math_modes(void **state)
{
    (void)state;
    check(ON("sm_90", HOPPER, {64, 32, 1, 1, 3}, .small_cache = true, .math = FG_MATH_FAST,
             .source = "TF32_PARTS 1"),
          narrowing);
    check(ON("sm_80", TILED, {64, 32}, .small_cache = true, .math = FG_MATH_EXACT), narrowing);
}

/* The rest of each stage's rows hold whatever was there. */
static void hopper_copies_one_row_for_one_vector(void **state)
{
    (void)state;
    check(ON("sm_90", HOPPER, {64, 64, 1, 1, 2}, .splits = 8, .cluster = 8),
          "inputs: {x: {shape: [1, 1200], dtype: i8}}\n"
          "constants: {w: {shape: [80, 1200], dtype: i8}, step: {shape: [1], values: [0.001]}}\n"
          "nodes:\n"
          "- {op: linear, in: [x, w], out: c}\n"
          "- {op: cast, in: c, out: d, to: f32}\n"
          "- {op: mul, in: [d, step], out: e}\n"
          "- {op: cast, in: e, out: y, to: i8}\n"
          "outputs: [y]\n");
}

/* Of each filter's 5 x 7 taps, mirrored, only the middle 1 x 3 ever meet the image. */
static void taps_in_the_padding_are_left_out(void **state)
{
    (void)state;
    check(ON("sm_90", HOPPER, {64, 32, 1, 1, 3}, FG_GEMM_COPIED, .shares_taps = true,
             .source = "TAPS 3"),
          "inputs: {dy: {shape: [9, 20, 3, 2], dtype: f16}}\n"
          "constants: {w: {shape: [20, 24, 5, 7], dtype: f16}}\n"
          "nodes: [{op: conv_backward_data, in: [dy, w], out: y, pad: [6, 3], dilation: [3, 1],\n"
          "         size: [3, 2]}]\n"
          "outputs: [y]\n");
}

/* Each filter's 6 x 5 taps, less the padding, cover an image of 4 x 3. */
static void whole_images_are_read_as_channels(void **state)
{
    (void)state;
    static const char covered[] =
        "inputs: {x: {shape: [70, 32, 4, 3], dtype: f16}}\n"
        "constants: {w: {shape: [40, 16, 6, 5], dtype: f16}}\n"
        "nodes: [{op: conv, in: [x, w], out: y, pad: [2, 1, 0, 0], groups: 2}]\n"
        "outputs: [y]\n";
    check(ON("sm_90", HOPPER, {64, 32, 1, 1, 3}, FG_GEMM_FLATTENED, .source = "SPATIAL 0"),
          covered);
    check(ON("gfx950", TILED, {32, 32}, FG_GEMM_FLATTENED, .splits = 2, .source = "SPATIAL 0"),
          covered);
    /* A gradient's filter is mirrored. */
    check(ON("sm_90", HOPPER, {64, 32, 1, 1, 3}, FG_GEMM_FLATTENED, .source = "TF32_PARTS 2"),
          "inputs: {dy: {shape: [5, 16, 2, 3, 3]}}\n"
          "constants: {w: {shape: [16, 9, 2, 3, 3]}}\n"
          "nodes: [{op: conv_backward_data, in: [dy, w], out: y, pad: [1, 2, 2], size: 1}]\n"
          "outputs: [y]\n");
}

static void patches_of_any_layout(void **state)
{
    (void)state;
    /* Tiles start in mid-line and span images, and the second split starts in mid-filter. */
    check(ON("sm_90", PATCH, {64, 64}, .splits = 2, .source = "CHANNELS_LAST 0"),
          "inputs: {x: {shape: [5, 21, 6, 7]}, z: {shape: [5, 70, 6, 7]}}\n"
          "constants: {w: {shape: [70, 21, 5, 5]}, b: {shape: [70]}}\n"
          "nodes:\n"
          "- {op: conv, in: [x, w, b], out: c, pad: 2}\n"
          "- {op: add, in: [c, z], out: y}\n"
          "outputs: [y]\n");
    /* The last step is half full, and the patch takes more than one round to copy. */
    check(ON("sm_90", PATCH, {64, 128}, .wide = true, .source = "CHANNELS_LAST 1"),
          "inputs: {x: {shape: [2, 80, 5, 9, 11], dtype: bf16, layout: channels_last},\n"
          "         w: {shape: [260, 40, 2, 3, 2], dtype: bf16}}\n"
          "nodes: [{op: conv, in: [x, w], out: y, groups: 2, stride: [1, 2, 3], dilation: [2, 1, "
          "2],\n"
          "         pad: [0, 1, 1]}]\n"
          "outputs: {y: {layout: channels_last}}\n");
    /* Whole windows lie in the padding, and the waves do not divide evenly among the cluster. */
    check(ON("sm_90", PATCH, {64, 32}, .splits = 6, .math = FG_MATH_FAST, .source = "TF32_PARTS 1"),
          "inputs: {x: {shape: [3, 56, 4, 3]}}\n"
          "constants: {w: {shape: [24, 56, 3, 3]}}\n"
          "nodes: [{op: conv, in: [x, w], out: y, pad: [4, 5, 3, 4]}]\n"
          "outputs: {y: {layout: nhwc}}\n");
}

static void stems(void **state)
{
    (void)state;
    check(ON("gfx942", STEM, {128, 32}, .wide = true),
          "inputs: {x: {shape: [2, 3, 21, 37], dtype: u8, layout: nhwc}}\n"
          "constants: {w: {shape: [35, 3, 3, 3], dtype: i8}}\n"
          "nodes: [{op: conv, in: [x, w], out: y, pad: 1, stride: 2}]\n"
          "outputs: [y]\n");
    check(ON("sm_80", STEM, {64, 32}),
          "inputs: {x: {shape: [3, 1, 700]}, z: {shape: [3, 20, 139]}}\n"
          "constants: {w: {shape: [20, 1, 10]}}\n"
          "nodes:\n"
          "- {op: conv, in: [x, w], out: c, stride: 5}\n"
          "- {op: add, in: [c, z], out: y}\n"
          "outputs: [y]\n");
}

static const char pooled[] =
    "inputs: {x: {shape: [2, 3, 37, 45], dtype: f16}}\n"
    "constants: {w: {shape: [60, 3, 5, 7], dtype: f16}, b: {shape: [60]}}\n"
    "nodes:\n"
    "- {op: conv, in: [x, w, b], out: c, pad: 3, stride: 2}\n"
    "- {op: max_pool, in: c, out: y, kernel: 3, stride: 2, pad: 1}\n"
    "outputs: {y: {layout: nhwc}}\n";

/* With no ReLU before it, a pooling that took its padding for zeros would be wrong. */
static void pooled_stems(void **state)
{
    (void)state;
    check(ON("sm_90", POOLED_STEM, {256, 64}, .source = "WGMMA 1"), pooled);
    check(ON("gfx1100", POOLED_STEM, {128, 32}), pooled);
}

static fg_plan *plan_for(const char *target, const char *text)
{
    return plan_graph(NULL, FG_PLAN_OPTIONS(.target = target), text);
}

static const char *const planned_targets[] = {"sm_90", "sm_80", "gfx942", "gfx1100"};

/* Padding one filter to a tile, or one channel to 16 bytes, must not multiply a large tensor. */
static void workspace_follows_the_job(void **state)
{
    (void)state;
    static const char *const graphs[] = {
        "inputs: {d: {shape: [1, 1, 4096, 4096], dtype: f16},\n"
        "         x: {shape: [1, 1, 4096, 4096], dtype: f16}}\n"
        "nodes: [{op: conv_backward_weights, in: [d, x], out: y, kernel: 3, pad: 1}]\n"
        "outputs: [y]\n",
        "inputs: {x: {shape: [1, 1, 4096, 4096], dtype: f16},\n"
        "         w: {shape: [1, 1, 101, 101], dtype: f16}}\n"
        "nodes: [{op: conv, in: [x, w], out: y, pad: 50}]\n"
        "outputs: [y]\n",
        "inputs: {x: {shape: [1, 16777216], dtype: f16}, w: {shape: [1, 16777216], dtype: f16}}\n"
        "nodes: [{op: linear, in: [x, w], out: y}]\n"
        "outputs: [y]\n"};
    const size_t own_bytes = 64 << 20;
    for (int i = 0; i < FG_COUNT(graphs); i++) {
        for (int target = 0; target < FG_COUNT(planned_targets); target++) {
            fg_plan *plan = plan_for(planned_targets[target], graphs[i]);
            assert_in_range(fg_plan_workspace_bytes(plan), 0, (i ? 1 : 5) * own_bytes);
            fg_plan_destroy(&plan);
        }
    }
}

/* There are tiles enough to fill any device, so nothing else asks for splits. */
static void long_sums_of_halves_are_split(void **state)
{
    (void)state;
    for (int target = 0; target < FG_COUNT(planned_targets); target++) {
        fg_plan *plan =
            plan_for(planned_targets[target], "inputs: {x: {shape: [4096, 131072], dtype: f16},\n"
                                              "         w: {shape: [4096, 131072], dtype: f16}}\n"
                                              "nodes: [{op: linear, in: [x, w], out: y}]\n"
                                              "outputs: [y]\n");
        assert_string_equal(fg_plan_step(plan, 0)->algorithm, "implicit_gemm");
        assert_in_range(plan->schedule.steps->solution.configs->values[FG_GEMM_SPLITS], 4, 8);
        fg_plan_destroy(&plan);
    }
}

int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mfma),
        cmocka_unit_test(waves_a_phase_apart),
        cmocka_unit_test(a_window_with_too_many_taps_for_a_mask),
        cmocka_unit_test(wmma),
        cmocka_unit_test(mma),
        cmocka_unit_test(taps_read_one_patch),
        cmocka_unit_test(hopper_results_leave_by_boxes),
        cmocka_unit_test(hopper_reads_matrices_in_place),
        cmocka_unit_test(hopper_joins_clusters_in_memory),
        cmocka_unit_test(hopper_shares_taps),
        cmocka_unit_test(hopper_fetches_residuals_a_tile_ahead),
        cmocka_unit_test(hopper_reads_gradients_in_place),
        cmocka_unit_test(narrowing_layers_in_other_math_modes),
        cmocka_unit_test(hopper_copies_one_row_for_one_vector),
        cmocka_unit_test(taps_in_the_padding_are_left_out),
        cmocka_unit_test(whole_images_are_read_as_channels),
        cmocka_unit_test(patches_of_any_layout),
        cmocka_unit_test(stems),
        cmocka_unit_test(pooled_stems),
        cmocka_unit_test(workspace_follows_the_job),
        cmocka_unit_test(long_sums_of_halves_are_split),
    };
    setenv("FUSEGRAPH_SIMULATED_UNITS", "2", 1);
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
