/* Divides attention among threads, and lays out each one's room. */
#include "kernels/cpu/amx/tile_product.h"
#include "kernels/cpu/attention/attention.h"
#include "kernels/cpu/cost.h"

enum {
    MOST_KEYS = 96,
    KEY_UNIT = 6,
    MOST_TILED_KEYS = 128
}; /* in a block, whose scores stay in L1 */
enum { MOST_QUERIES = 512, LINE_FLOATS = 16 };

FG_COST_TERMS struct {
    double efficiency;   /* of the products, as a share of the peak rate */
    double score_cycles; /* for a vector of scores to become weights */
    double copy_cycles;  /* for a vector of k or v */
    double tile_cycles;  /* for a vector of products on AMX */
} model = {.efficiency = 0.85, .score_cycles = 10, .copy_cycles = 3, .tile_cycles = 0.08};

static int64_t panel_width(const fg_target *target)
{
    const fg_isa_row *isa = fg_isa_describe(fg_isa_of(target));
    return (int64_t)isa->panel_vectors * isa->lanes;
}

static int64_t features_of(const fg_problem *problem)
{
    return problem->attention.depth + problem->shape[FG_AXIS_FEATURE];
}

static bool runs_on_tiles(const fg_task *task) { return task->solver->variant; }

static bool tiles_apply(const fg_task *task, fg_reason *why)
{
    const fg_operand *slots = task->problem->slots;
    if (!(task->target->cpu_features & FG_CPU_AMX) || panel_width(task->target) % FG_TILE_SIDE)
        return fg_refuse(why, "needs AMX");
    for (int slot = 0; slot < FG_ATTENTION_MASK; slot++)
        if (slots[slot].dtype != FG_BF16 || slots[slot].strides[FG_AXIS_FEATURE] != 1)
            return fg_refuse(why, "needs q, k and v of bf16, each with adjacent features");
    return task->problem->attention.depth > 0 || fg_refuse(why, "needs features in q");
}

static int64_t count_items(const fg_problem *problem, int64_t queries)
{
    return fg_product(problem->shape, FG_AXIS_TOKEN) *
           fg_divide_up(problem->shape[FG_AXIS_TOKEN], queries);
}

static double cost_at(const fg_task *task, int64_t queries)
{
    const fg_problem *problem = task->problem;
    const fg_target *target = task->target;
    int lanes = fg_isa_lanes(fg_isa_of(target));
    int64_t items = count_items(problem, queries);
    double features = (double)features_of(problem);
    double vectors = (double)fg_product(problem->shape, FG_AXIS_TOKEN) *
                     (double)fg_divide_up(problem->shape[FG_AXIS_TOKEN], lanes);
    double feature_cycles =
        runs_on_tiles(task) ? model.tile_cycles : fg_vector_cycles(target) / model.efficiency;
    double for_each_key = vectors * (features * feature_cycles + model.score_cycles) +
                          (double)items * features / lanes * model.copy_cycles;
    double work = for_each_key * (double)problem->attention.keys / FG_CYCLES_PER_US +
                  fg_cpu_program_cost(target, &problem->after, (double)fg_problem_count(problem));
    return fg_items_cost(target, work / target->units, items);
}

/* More queries in an item share each copy of k and v; fewer keep the threads level. The choice
 * changes no result. */
static int64_t choose_queries(const fg_task *task)
{
    const fg_problem *problem = task->problem;
    int64_t width = panel_width(task->target), best = width;
    int64_t room = fg_min(task->target->l2_bytes, task->scratch_limit / task->target->units) / 2;
    int64_t most = fg_min(room / (int64_t)sizeof(float) / features_of(problem), MOST_QUERIES);
    for (int64_t trial = 2 * width; trial <= most; trial += width) {
        int64_t queries =
            fg_round_up(fg_even_part(problem->shape[FG_AXIS_TOKEN], trial, width), width);
        if (cost_at(task, queries) < cost_at(task, best))
            best = queries;
    }
    return best;
}

static double cost(const fg_task *task, const fg_config *config)
{
    (void)config;
    return cost_at(task, choose_queries(task)) + fg_traffic_cost(task);
}

static int64_t take_room(fg_cpu_attention *given, int64_t floats)
{
    int64_t start = given->room;
    given->room += fg_round_up(floats, LINE_FLOATS);
    return start;
}

static void lay_out(const fg_task *task, fg_cpu_attention *given)
{
    const fg_problem *problem = task->problem;
    int64_t width = panel_width(task->target);
    given->queries = choose_queries(task);
    int64_t unit = runs_on_tiles(task) ? FG_TILE_TERMS : 1;
    int64_t features = fg_round_up(problem->shape[FG_AXIS_FEATURE], unit);
    given->on_tiles = runs_on_tiles(task);
    given->query_lines = fg_round_up(problem->attention.depth, unit);
    given->block =
        given->on_tiles
            ? fg_round_up(fg_even_part(problem->attention.keys, MOST_TILED_KEYS, unit), unit)
            : fg_even_part(problem->attention.keys, MOST_KEYS, KEY_UNIT);
    given->in_place = problem->slots[FG_ATTENTION_K].dtype == FG_F32 &&
                      problem->slots[FG_ATTENTION_V].dtype == FG_F32 &&
                      problem->shape[FG_AXIS_TOKEN] <= width;
    int64_t copied = given->in_place ? 0 : given->on_tiles ? given->block / 2 : given->block;
    int levels = problem->attention.keys > FG_LEVEL_BLOCKS * given->block ? 2 : 1;
    int64_t sums = levels * (problem->shape[FG_AXIS_FEATURE] + 1);
    given->panel = (FG_RUNNING_LINES + given->query_lines + sums) * width;
    given->panels_at = take_room(given, given->queries / width * given->panel);
    given->scores_at = take_room(given, given->block * width);
    given->mask_at = take_room(given, problem->attention.mask_batch ? given->block * width : 0);
    given->keys_at = take_room(given, copied * given->query_lines);
    given->values_at = take_room(given, copied * features);
    given->sums_at = take_room(given, given->on_tiles ? FG_TILE_TERMS * width : 0);
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    (void)config;
    const fg_problem *problem = task->problem;
    const fg_target *target = task->target;
    fg_isa isa = fg_isa_of(target);
    fg_launch *launch = fg_recipe_launch(recipe, "attention.c", FG_PICK_NAME(isa, fg_attend),
                                         sizeof(fg_cpu_attention));
    if (!launch)
        return;
    fg_cpu_attention *given = launch->parameters;
    given->attention = problem->attention;
    for (int axis = 0; axis < FG_ATTENTION_RANK; axis++)
        given->shape[axis] = problem->shape[axis];
    bool masked = problem->attention.mask_batch;
    given->selects = masked && !fg_is_float(problem->slots[FG_ATTENTION_MASK].dtype);
    lay_out(task, given);
    int64_t bytes = given->room * target->units * (int64_t)sizeof(float);
    fg_launch_point(recipe, launch, &given->rooms,
                    fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, bytes));
    for (int slot = 0; slot < FG_ATTENTION_MASK + masked; slot++) {
        fg_expr load = {0};
        int value =
            fg_expr_add(&load, (fg_instruction){FG_LOAD, problem->slots[slot].dtype, .slot = slot});
        if (slot == FG_ATTENTION_Q && !given->on_tiles)
            fg_expr_binary(&load, FG_MUL, value,
                           fg_expr_constant(&load, FG_F32, problem->attention.scoring.scale));
        fg_cpu_program_bind(recipe, launch, target, problem, &load, NULL, &given->loads[slot]);
    }
    fg_cpu_program_bind(recipe, launch, target, problem, &problem->after, NULL, &given->after);
    launch->work = FG_PICK(isa, fg_attend);
    launch->items = (size_t)count_items(problem, given->queries);
}

static const fg_solver attention = {.name = "cpu_attention",
                                    .algorithm = "attention",
                                    .anchor = FG_ANCHOR_ATTENTION,
                                    .cost = cost,
                                    .build = build};

static const fg_solver on_tiles = {.name = "cpu_attention_amx",
                                   .algorithm = "attention",
                                   .anchor = FG_ANCHOR_ATTENTION,
                                   .variant = true,
                                   .applies = tiles_apply,
                                   .cost = cost,
                                   .build = build};

const fg_solver *const fg_cpu_attention_solvers[] = {&attention, &on_tiles, NULL};
