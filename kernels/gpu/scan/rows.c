/* Scans along the innermost axis. The three solvers share one tile (row_tile.h), and differ in how
 * a row's earlier tiles reach it: there are none, the same work-group had them, or others did. */
#include <math.h>

#include "base/integer.h"
#include "kernels/gpu/scan/scan_parameters.h"
#include "kernels/gpu/scan/solvers.h"

enum { SHORT, LONG, CHAINED };

/* Short rows fill even the smallest tile with whole packs. Long rows add their tiles one by one,
 * which has to stop somewhere for accuracy's sake. */
enum { MAX_SHORT = FG_SCAN_THREADS, MAX_LONG = 1 << 20, MIN_CHAINED = 4096 };

/* Configuration values: packs for each thread, and elements in a pack. */
enum { PACKS, WIDTH };

typedef struct layout {
    fg_problem problem; /* with the rows joined end to end, if every tensor allows */
    int64_t length, elements;
    int width;
    int64_t tile, span; /* in elements */
} layout;

static void join_rows(const fg_problem *given, layout *rows)
{
    fg_problem *problem = &rows->problem;
    *problem = *given;
    rows->length = given->shape[given->axis];
    rows->elements = fg_problem_count(given);
    /* As a map's, the axis may merge with those outside it. */
    problem->anchor = FG_ANCHOR_MAP;
    fg_problem_simplify(problem);
}

/* The fewest whole rows that make a multiple of `multiple` elements, a power of two. */
static int64_t whole_rows(int64_t length, int64_t multiple)
{
    return length * (multiple / fg_min(multiple, length & -length));
}

static int64_t choose_span(const fg_task *task, const layout *rows)
{
    int regime = task->solver->variant;
    if (regime == CHAINED)
        return fg_round_up(rows->elements, rows->width);
    int64_t unit = whole_rows(rows->length, rows->width);
    /* Longer spans waste less of their last tile, and are fewer to share among the units. */
    int tiles = rows->elements > 32 * task->target->units * rows->tile ? 4 : 1;
    if (regime == LONG)
        return unit * fg_max(tiles * rows->tile / unit, 1);
    /* Spans that end on cache lines spare two work-groups from writing one line. */
    int64_t lined = whole_rows(rows->length, 8 * rows->width);
    if (rows->tile % lined <= rows->tile / 8)
        unit = lined;
    return rows->tile / unit * unit;
}

static void lay_out(const fg_task *task, const fg_config *config, layout *rows)
{
    join_rows(task->problem, rows);
    rows->width = config->values[WIDTH];
    rows->tile = (int64_t)FG_SCAN_THREADS * config->values[PACKS] * rows->width;
    rows->span = choose_span(task, rows);
}

static bool applies(const fg_task *task, fg_reason *why)
{
    static const long long least[] = {1, MAX_SHORT + 1, MIN_CHAINED};
    static const long long most[] = {MAX_SHORT, MAX_LONG, INT64_MAX};
    const fg_problem *problem = task->problem;
    int regime = task->solver->variant;
    long long length = problem->shape[problem->axis];
    if (problem->axis != problem->rank - 1)
        return fg_refuse(why, "needs the innermost axis, got one with %lld elements inside it",
                         (long long)fg_product(problem->shape + problem->axis + 1,
                                               problem->rank - problem->axis - 1));
    if (length < least[regime])
        return fg_refuse(why, "needs rows of at least %lld, got %lld", least[regime], length);
    return length <= most[regime] ||
           fg_refuse(why, "needs rows of at most %lld, got %lld", most[regime], length);
}

static bool has_indices(const fg_problem *problem)
{
    return fg_expr_uses(&problem->after, FG_POSITION);
}

static int configs(const fg_task *task, fg_config all[FG_MAX_CONFIGS])
{
    layout rows;
    join_rows(task->problem, &rows);
    const fg_problem *problem = &rows.problem;
    int inner = problem->rank - 1, count = 0, usual = fg_gpu_pack_width(problem, ~0u, inner);
    while (inner > 0 && problem->shape[inner] % usual)
        usual /= 2;
    /* Indices make the usual pack very short. One of two accesses leaves gaps in each, but spreads
     * the shuffles over more elements. */
    int width = usual < 4 && (inner == 0 || problem->shape[inner] % 4 == 0) ? 4 : usual;
    int most = fg_gpu_scan_packs(problem, width);
    /* They fill the registers, as scales do, which pays only where large tiles shorten a chain. */
    if ((has_indices(problem) || fg_scan_is_scaled(task->problem)) &&
        task->solver->variant != CHAINED)
        most = (int)fg_min(most, 2);
    else if (has_indices(problem))
        most = (int)fg_min(most, 4);
    for (int packs = most; packs >= 1; packs /= 2)
        all[count++] = (fg_config){{[PACKS] = packs, [WIDTH] = width}};
    return count;
}

FG_COST_TERMS struct {
    double pack_us;            /* for each of a thread's packs */
    double chained_efficiency; /* as shares of main memory's rate */
    double efficiency;
} model = {.pack_us = 0.05, .chained_efficiency = 0.8, .efficiency = 0.9};

static double cost(const fg_task *task, const fg_config *config)
{
    layout rows;
    lay_out(task, config, &rows);
    double bytes = fg_problem_bytes(task->problem),
           packs_us = model.pack_us * config->values[PACKS];
    int64_t tiles = fg_divide_up(rows.span, rows.tile);
    if (task->solver->variant == CHAINED)
        return fg_gpu_scan_cost(task->target, bytes, model.chained_efficiency, tiles, 3) + packs_us;
    return fg_gpu_scan_cost(task->target, bytes, model.efficiency,
                            fg_divide_up(rows.elements, rows.span), tiles) +
           packs_us;
}

/* Left alone, the compiler spends registers that more tiles in flight put to better use. These are
 * the most work-groups that a unit holds with no spills; a richer expr is given more room. */
static int resident_groups(const fg_task *task, const fg_config *config)
{
    const fg_problem *problem = task->problem;
    int packs = config->values[PACKS];
    if (problem->wide || problem->rank > 2 || problem->before.count + problem->after.count > 8 ||
        fg_scan_type(problem) == FG_I64)
        return 2;
    if (fg_scan_is_scaled(problem))
        return packs * config->values[WIDTH] <= 8 ? 4 : 3;
    if (packs == 8)
        return task->solver->variant == CHAINED ? 3 : 2;
    return packs * config->values[WIDTH] <= 8 ? 5 : 4;
}

static void add_tile_states(const fg_task *task, fg_launch *launch, fg_recipe *recipe)
{
    /* An entry has a word for each 32 bits of a value and a position. */
    enum { MAX_ENTRY_BYTES = 4 * sizeof(uint64_t) };
    enum { BYTES_AHEAD = 112 << 10 }; /* for each unit */
    fg_row_scan_parameters *parameters = launch->parameters;
    int64_t entries = 0;
    for (int64_t count = parameters->tiles; count > 0; count /= task->target->wave) {
        parameters->levels++;
        entries += count;
    }
    /* A tile is read again before the traffic in between has pushed it out of the cache. */
    double share = (double)task->target->units * BYTES_AHEAD / fg_problem_bytes(task->problem);
    parameters->tiles_ahead = (int)ceil(fmin(share, 1) * (double)parameters->tiles);
    fg_launch_point(recipe, launch, &parameters->tickets,
                    fg_recipe_buffer(recipe, FG_SPACE_STATE, sizeof(uint64_t)));
    fg_launch_point(recipe, launch, &parameters->tile_states,
                    fg_recipe_buffer(recipe, FG_SPACE_STATE, entries * MAX_ENTRY_BYTES));
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    static const char *const kernels[] = {"scan_short_rows", "scan_long_rows", "scan_chained"};
    int regime = task->solver->variant;
    layout rows;
    lay_out(task, config, &rows);
    fg_launch *launch = fg_gpu_scan_launch(task, &rows.problem,
                                           regime == CHAINED ? "scan_chained.hip" : "scan_rows.hip",
                                           kernels[regime], sizeof(fg_row_scan_parameters), recipe);
    if (!launch)
        return;
    int64_t pack[FG_MAX_RANK] = {0};
    pack[rows.problem.rank - 1] = rows.width;
    fg_row_scan_parameters *parameters = launch->parameters;
    *parameters = (fg_row_scan_parameters){.space = fg_gpu_cut_space(&rows.problem, pack),
                                           .length = fg_gpu_divisor(rows.length),
                                           .elements = rows.elements,
                                           .span_packs = rows.span / rows.width,
                                           .spans = fg_divide_up(rows.elements, rows.span),
                                           .tiles = fg_divide_up(rows.elements, rows.tile)};
    for (int64_t i = 0; i < rows.width; i += rows.length)
        parameters->row_starts |= 1u << i;
    if (regime == CHAINED)
        add_tile_states(task, launch, recipe);
    fg_gpu_spread(
        launch, regime == CHAINED ? parameters->tiles + parameters->tiles_ahead : parameters->spans,
        FG_SCAN_THREADS);
    fg_gpu_define(launch, "WIDTH", rows.width);
    fg_gpu_define(launch, "PACKS", config->values[PACKS]);
    fg_gpu_define(launch, "WHOLE_PACKS", rows.length % rows.width == 0);
    fg_gpu_define(launch, "RESIDENT", resident_groups(task, config));
    fg_gpu_define(launch, "ONE_TILE", regime == SHORT);
    fg_gpu_scan_bind(recipe, launch, &rows.problem, &parameters->tensors);
}

#define ROW_SOLVER(what, regime)                                                                  \
    {                                                                                             \
        .name = "gpu_scan_" what, .algorithm = "scan", .anchor = FG_ANCHOR_SCAN, .gpu = true,     \
        .variant = (regime), .applies = applies, .configs = configs, .cost = cost, .build = build \
    }

const fg_solver fg_gpu_scan_short = ROW_SOLVER("short", SHORT);
const fg_solver fg_gpu_scan_long = ROW_SOLVER("long", LONG);
const fg_solver fg_gpu_scan_chained = ROW_SOLVER("chained", CHAINED);
