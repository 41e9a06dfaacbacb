/* Plants each kind of fault in each link of the real chain solvers, at real channel counts. Default
 * verification must find every one, and nothing when there is none. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "engine/context.h"
#include "kernels/epilogue.h"
#include "kernels/solver.h"
#include "tests/support/fixture.h"
#include "tests/support/in_turn.h"

typedef enum fault {
    NONE,
    DROPPED_TAP,
    DROPPED_CHANNEL, /* one of the input's */
    SWAPPED_CHANNEL, /* the last filter is the first one again */
    WRONG_BIAS,      /* of one channel */
    MISSING_BIAS,
    WRONG_SCALE, /* of one channel */
    MISSING_SCALE,
    MISSING_RESIDUAL,
    WRONG_BORDER, /* the last column counts as padding */
    /* These change a GPU kernel's source. */
    MISSING_FLOOR,
    MISSING_CAP,
    FAULT_COUNT
} fault;

static struct {
    fault fault;
    int link, links; /* the solvers are asked about shorter chains too */
    bool took;       /* the link has what the fault spoils */
    fg_solver solvers[128];
} planted;

/* Rows of a slot's elements that are replaced: by `number` or, if that is NaN, by its first ones.
 */
typedef struct patch {
    int slot;
    int64_t elements; /* in the slot */
    int64_t first, rows, pitch, length;
    double number;
} patch;

static patch find_patch(const fg_problem *link)
{
    fg_simple_epilogue epilogue;
    assert_true(fg_problem_simple_epilogue(link, &epilogue));
    int64_t filters = link->shape[FG_AXIS_C], results = fg_problem_count(link);
    int64_t taps = fg_product(link->conv.window.kernel, FG_SPATIAL);
    int64_t terms = link->conv.channels * taps, weights = filters * terms;
    switch (planted.fault) {
    case DROPPED_TAP:
        return (patch){taps > 1 ? FG_SLOT_W : -1, weights, taps - 1, weights / taps, taps, 1};
    case DROPPED_CHANNEL:
        return (patch){FG_SLOT_W, weights, terms - taps, link->conv.filters, terms, taps};
    case SWAPPED_CHANNEL:
        return (patch){FG_SLOT_W, weights, weights - terms, 1, 0, terms, NAN};
    case WRONG_BIAS:
        return (patch){epilogue.shift, filters, filters - 2, 1, 0, 1, 3};
    case MISSING_BIAS:
        return (patch){epilogue.shift, filters, 0, 1, 0, filters};
    case WRONG_SCALE:
        return (patch){epilogue.scale, filters, filters / 2, 1, 0, 1, 2};
    case MISSING_SCALE:
        return (patch){epilogue.scale, filters, 0, 1, 0, filters, 1};
    case MISSING_RESIDUAL:
        return (patch){epilogue.residual, results, 0, 1, 0, results};
    default:
        return (patch){-1};
    }
}

static void append_patch(const fg_task *task, patch part, fg_buffer to, fg_recipe *recipe)
{
    const fg_operand *slot = &task->chain->links[planted.link]->slots[part.slot];
    int size = (int)fg_dtype_size(slot->dtype);
    fg_operand rows = {slot->dtype, size, .strides = {part.pitch, 1}};
    fg_problem map;
    fg_problem_copy(&map, 2, (int64_t[]){part.rows, part.length}, &rows, &rows, false);
    if (!isnan(part.number))
        map.after.code[0] = (fg_instruction){FG_CONSTANT, FG_F32, .number = part.number};
    to.offset += part.first * size;
    fg_buffer buffers[] = {fg_link_slot(planted.link, part.slot), to};
    (task->solver->gpu ? fg_gpu_append_map : fg_cpu_append_map)(task->target, &map, buffers, recipe)
        ->once = slot->constant;
}

/* Gives a copy of the slot, with the patch. */
static fg_buffer spoil_slot(const fg_task *task, patch part, fg_recipe *recipe)
{
    const fg_operand *slot = &task->chain->links[planted.link]->slots[part.slot];
    fg_buffer copy = fg_recipe_buffer(recipe, slot->constant ? FG_SPACE_PACKED : FG_SPACE_SCRATCH,
                                      part.elements * (int64_t)fg_dtype_size(slot->dtype));
    if (part.length < part.elements)
        append_patch(task, (patch){part.slot, 0, 0, 1, 0, part.elements, NAN}, copy, recipe);
    append_patch(task, part, copy, recipe);
    planted.took = true;
    return copy;
}

static void spoil_problem(fg_problem *link)
{
    fg_window *window = &link->conv.window;
    if (planted.fault == WRONG_BORDER && window->kernel[2] > 1) {
        window->input[2]--;
        planted.took = true;
    }
    fg_opcode clamp = planted.fault == MISSING_FLOOR ? FG_MAX : FG_MIN;
    for (int i = 0; planted.fault >= MISSING_FLOOR && i < link->after.count; i++) {
        if (link->after.code[i].opcode != clamp)
            continue;
        link->after.code[link->after.code[i].operands[1]].number = clamp == FG_MAX ? -1e4 : 1e4;
        planted.took = true;
    }
}

static void redirect(fg_buffer *buffer, int slot, fg_buffer to)
{
    if (buffer->space == FG_SPACE_SLOT && buffer->slot == fg_link_slot(planted.link, slot).slot)
        *buffer = (fg_buffer){to.space, 0, to.offset + buffer->offset};
}

static double no_cost(const fg_task *task, const fg_config *config)
{
    (void)task;
    (void)config;
    return 0;
}

/* The registry, after a solver that stands in where this processor has no 16-bit products. */
static const fg_solver *original_at(int index)
{
    static const fg_solver in_turn = {"cpu_in_turn", "chain", FG_ANCHOR_CHAIN, .cost = no_cost,
                                      .build = build_links_in_turn};
    return index ? fg_solver_at(index - 1) : &in_turn;
}

static void build_faulty(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    fg_task spoiled = *task;
    spoiled.solver = original_at((int)(task->solver - planted.solvers));
    if (task->chain->count != planted.links) {
        spoiled.solver->build(&spoiled, config, recipe);
        return;
    }
    fg_chain chain = *task->chain;
    fg_problem link = *chain.links[planted.link];
    patch part = find_patch(&link);
    if (part.slot == chain.fed[planted.link])
        part.slot = -1;
    fg_buffer copy = part.slot >= 0 ? spoil_slot(task, part, recipe) : (fg_buffer){0};
    const fg_launch *patched = recipe->last;
    spoil_problem(&link);
    chain.links[planted.link] = &link;
    spoiled.chain = &chain;
    spoiled.problem = chain.links[0];
    spoiled.solver->build(&spoiled, config, recipe);
    for (fg_launch *launch = patched ? patched->next : NULL; launch; launch = launch->next) {
        for (int i = 0; i < launch->pointer_count; i++)
            redirect(&launch->pointers[i].buffer, part.slot, copy);
        for (int i = 0; i < launch->map_count; i++)
            redirect(&launch->maps[i].buffer, part.slot, copy);
    }
}

static const fg_solver *planted_solver_at(int index)
{
    const fg_solver *real = original_at(index);
    if (!real || real->anchor != FG_ANCHOR_CHAIN)
        return real;
    planted.solvers[index] = *real;
    planted.solvers[index].build = build_faulty;
    return &planted.solvers[index];
}

typedef struct link_shape {
    int filters, side;
    bool depthwise;
    bool branch; /* it convolves an input of its own, and adds the link before */
} link_shape;

typedef struct chain_shape {
    const char *where, *solver;
    int channels, height, width;
    link_shape links[FG_MAX_LINKS + 1]; /* ends with no filters */
} chain_shape;

/* Each link has a batchnorm and a ReLU6, and the last adds a residual between them. */
static int write_graph(const chain_shape *shape, const char *type, fg_arena *arena, fg_text *text)
{
    fg_text constants = {arena}, nodes = {arena};
    int count = 0, channels = shape->channels;
    for (const link_shape *link = shape->links; link->filters; link++, count++) {
        int k = link->filters, i = count, from = link->branch ? 0 : i;
        channels = link->branch ? shape->channels : channels;
        fg_text_add(&constants, "  w%d: {shape: [%d, %d, %d, %d], dtype: %s}\n", i, k,
                    link->depthwise ? 1 : channels, link->side, link->side, type);
        for (const char *name = "stmv"; *name; name++)
            fg_text_add(&constants, "  %c%d: {shape: [%d]}\n", *name, i, k);
        fg_text_add(&nodes,
                    "- {op: conv, in: [x%d, w%d], out: c%d, pad: %d, groups: %d}\n"
                    "- {op: batchnorm, in: [c%d, s%d, t%d, m%d, v%d], out: n%d}\n",
                    from, i, i, link->side / 2, link->depthwise ? k : 1, i, i, i, i, i, i);
        if (link->branch)
            fg_text_add(&nodes, "- {op: add, in: [n%d, x%d], out: a%d}\n", i, i, i);
        else
            fg_text_add(&nodes, "- {op: %s, in: [n%d%s], out: a%d}\n",
                        link[1].filters ? "identity" : "add", i, link[1].filters ? "" : ", r", i);
        fg_text_add(&nodes, "- {op: %s, in: a%d, out: x%d}\n",
                    link[1].branch ? "identity" : "clip, min: 0, max: 6", i, i + 1);
        channels = k;
    }
    fg_text_add(text,
                "dims: {h: %d, w: %d}\n"
                "inputs: {x0: {shape: [1, %d, h, w], dtype: %s, layout: nhwc},\n"
                "         r: {shape: [1, %d, h, w], dtype: %s, layout: nhwc}}\n"
                "constants:\n%snodes:\n%soutputs: [x%d]\n",
                shape->height, shape->width, shape->channels, type, channels, type, constants.data,
                nodes.data, count);
    return count;
}

/* Tries the faults before `end`. */
static void check_chain(const chain_shape *shape, const char *type, fault end)
{
    fg_context *context;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    context->solver_at = planted_solver_at;
    fg_arena arena = {&context->host};
    fg_text text = {&arena};
    int links = write_graph(shape, type, &arena, &text), found = 0;
    fg_graph *graph = parse_graph(context, "%s", text.data);
    const fg_plan_options *options =
        FG_PLAN_OPTIONS(.device = device_for(shape->where), .solver = shape->solver,
                        .fusion = FG_FUSION_REQUIRED);
    fg_plan *plan;
    planted.links = links;
    fg_plan_options unverified = *options;
    unverified.device = NULL;
    unverified.target = shape->where;
    for (int i = 0; i < links * ((int)end - 1); i++) {
        planted.link = i % links;
        planted.fault = (fault)(1 + i / links);
        planted.took = false;
        assert_ok(fg_plan_create(graph, &unverified, &plan));
        fg_plan_destroy(&plan);
        if (!planted.took)
            continue;
        if (fg_plan_create(graph, options, &plan) == FG_OK)
            fail_msg("fault %d in link %d passed on %s:\n%s", planted.fault, planted.link,
                     shape->where, text.data);
        assert_contains(fg_last_error(), "elements checked are wrong");
        found++;
    }
    assert_true(found >= 6 * links);

    /* Last, since a pass is remembered. */
    planted.fault = NONE;
    assert_ok(fg_plan_create(graph, options, &plan));
    runner run = runner_open(plan);
    assert_ok(fg_execution_verify(run.execution, NULL, NULL));
    runner_close(&run);
    fg_plan_destroy(&plan);

    fg_graph_destroy(&graph);
    fg_arena_release(&arena);
    fg_context_destroy(&context);
}

static void on_the_cpu(void **state)
{
    (void)state;
    static const chain_shape shapes[] = {
        {"cpu", "cpu_in_turn", 72, 3, 3, {{2048, 1}, {8, 1}}},
        {"cpu", "cpu_in_turn", 8, 3, 3, {{1024, 1}, {1024, 1, .branch = true}, {8, 1}}},
        {"cpu", "cpu_in_turn", 2048, 3, 3, {{16, 1}, {72, 3}, {512, 1}, {16, 1}}},
        {"cpu", "cpu_in_turn", 72, 3, 4, {{192, 1}, {192, 3, true}, {24, 1}}},
        {"cpu", "cpu_chain", 16, 3, 4, {{960, 1}, {960, 3, true}}}};
    for (int i = 0; i < FG_COUNT(shapes); i++)
        check_chain(&shapes[i], "bf16", FAULT_COUNT);
    check_chain(&shapes[2], "f16", FAULT_COUNT);
    check_chain(&(chain_shape){"cpu", "cpu_chain", 96, 3, 3, {{16, 1}, {72, 3}, {512, 1}, {16, 1}}},
                "f32", FAULT_COUNT);
}

static void on_gpus(void **state)
{
    (void)state;
    require_simulator();
    check_chain(
        &(chain_shape){
            "gfx942", "gpu_inverted_residual", 16, 3, 4, {{384, 1}, {384, 3, true}, {16, 1}}},
        "bf16", MISSING_FLOOR);
    check_chain(&(chain_shape){"sm_80", "gpu_separable", 576, 3, 4, {{576, 3, true}, {16, 1}}},
                "f16", MISSING_FLOOR);
    check_chain(&(chain_shape){"sm_80",
                               "gpu_pointwise_chain",
                               16,
                               2,
                               2,
                               {{2048, 1}, {2048, 1, .branch = true}, {16, 1}}},
                "bf16", MISSING_FLOOR);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(on_the_cpu), cmocka_unit_test(on_gpus)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
