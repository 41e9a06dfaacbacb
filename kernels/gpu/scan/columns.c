/* Scans along an axis that is not the innermost. */
#include <math.h>

#include "base/integer.h"
#include "kernels/gpu/scan/scan_parameters.h"
#include "kernels/gpu/scan/solvers.h"

/* Configuration values: threads across the columns, elements that a thread takes down them at a
 * time, the most segments that they are cut into, and how often the widest pack and the largest
 * work-group are halved. */
enum { LANES, DEPTH, SEGMENTS, NARROWER, FEWER };

/* A segment adds its tiles one by one, which has to stop somewhere for accuracy's sake. */
enum { MAX_ROUNDS = 1024 };
enum { DEEP_ELEMENTS = 64 }; /* a thread takes at a time */
enum { LARGEST_TEAM = 32 };  /* it shuffles within a wave */

static int widest_pack(const fg_problem *problem)
{
    int inner = problem->rank - 1, width = fg_gpu_pack_width(problem, ~0u, inner);
    if (problem->scan.sums) {
        for (width = 16; width >= 2 * problem->shape[inner];)
            width /= 2;
        return width;
    }
    while (problem->shape[inner] % width)
        width /= 2;
    return (int)fg_min(width, 8);
}

static int pack_width(const fg_problem *problem, const fg_config *config)
{
    return (int)fg_max(widest_pack(problem) >> config->values[NARROWER], 1);
}

/* The threads that hold a selective scan's summed states; otherwise 1. */
static int team_size(const fg_problem *problem, int width)
{
    int team = 1;
    while (problem->scan.sums && team * width < problem->shape[problem->rank - 1])
        team *= 2;
    return team;
}

static int threads_of(const fg_config *config) { return FG_SCAN_THREADS >> config->values[FEWER]; }

static int64_t tile_length(const fg_config *config)
{
    return threads_of(config) / config->values[LANES] * config->values[DEPTH];
}

/* In packs of whole columns. */
static fg_gpu_space cut_space(const fg_problem *problem, int width)
{
    int64_t piece[FG_MAX_RANK] = {0};
    int inner = problem->rank - 1;
    piece[problem->axis] = problem->shape[problem->axis];
    piece[inner] = problem->scan.sums ? problem->shape[inner] : width;
    fg_gpu_space space = fg_gpu_cut_space(problem, piece);
    if (problem->scan.sums) {
        space.pieces[inner] = fg_gpu_divisor(team_size(problem, width));
        space.count *= space.pieces[inner].value;
    }
    return space;
}

static fg_column_scan_parameters lay_out(const fg_problem *problem, const fg_config *config)
{
    int64_t length = problem->shape[problem->axis];
    fg_column_scan_parameters cut = {.space = cut_space(problem, pack_width(problem, config))};
    cut.segment_length =
        fg_round_up(fg_divide_up(length, config->values[SEGMENTS]), tile_length(config));
    cut.segments = fg_gpu_divisor(fg_divide_up(length, cut.segment_length));
    cut.groups = fg_divide_up(cut.space.count, config->values[LANES]) * cut.segments.value;
    return cut;
}

static bool is_short_recurrence(const fg_problem *problem)
{
    return problem->scan.reduction == FG_RECURRENCE && !problem->scan.sums &&
           fg_dtype_size(problem->slots[fg_problem_result(problem)].dtype) == 2;
}

/* Whether a unit should run one work-group, whose threads fill their registers with elements. Only
 * its own next round then covers its waiting, so the columns must be long, and enough to need no
 * segments. RDNA would spill. */
static bool is_deep(const fg_task *task)
{
    enum { LEAST_LENGTH = 512, FEWEST_COLUMNS = 4096 };
    const fg_problem *problem = task->problem;
    int64_t length = problem->shape[problem->axis];
    return task->target->vendor == FG_VENDOR_NVIDIA && is_short_recurrence(problem) &&
           fg_gpu_scan_packs(problem, 4) == 4 && widest_pack(problem) == 8 &&
           length >= LEAST_LENGTH && fg_problem_count(problem) / length >= FEWEST_COLUMNS;
}

static bool applies(const fg_task *task, fg_reason *why)
{
    return task->problem->axis != task->problem->rank - 1 ||
           fg_refuse(why, "needs an outer axis, got the innermost");
}

static int configs(const fg_task *task, fg_config all[FG_MAX_CONFIGS])
{
    const fg_problem *problem = task->problem;
    int narrower = 0, count = 0, width = widest_pack(problem);
    bool deep = is_deep(task);
    while (fg_scan_is_scaled(problem) && !deep && width > 4 &&
           team_size(problem, width) < LARGEST_TEAM) {
        width /= 2;
        narrower++;
    }
    int team = team_size(problem, width);
    int64_t length = problem->shape[problem->axis];
    int64_t packs = cut_space(problem, width).count;
    int depth = problem->scan.sums ? 32 / (int)fg_max(width, 4) : fg_gpu_scan_packs(problem, width);
    /* A selective scan has few threads in all, which small work-groups spread more evenly. */
    int fewer = problem->scan.sums;
    /* Joining a recurrence's parts takes as long as reading 16-bit elements, unless it is rare. */
    if (deep) {
        depth = DEEP_ELEMENTS / width;
    } else if (is_short_recurrence(problem) && depth == 4) {
        depth = 8;
        fewer = 1;
    }
    /* Each element's comparisons take scalar registers, two for a wave of 64. */
    if (problem->scan.reduction == FG_LOG_SUM && task->target->wave == 64 && depth > 1)
        depth /= 2;
    while (depth >= 2 * length)
        depth /= 2;
    for (int lanes = FG_SCAN_THREADS >> fewer; lanes >= team; lanes /= 2) {
        if (lanes >= 2 * packs || (lanes < 8 && count > 0))
            continue;
        /* In a narrow line, deep threads would lie far apart. */
        fg_config config = {{[LANES] = lanes,
                             [DEPTH] = lanes < 8 ? fg_min(depth, 4) : depth,
                             [SEGMENTS] = 1,
                             [NARROWER] = narrower,
                             [FEWER] = fewer}};
        int64_t rounds = fg_divide_up(length, tile_length(&config));
        /* The narrowest always stays whole too, so that one configuration needs no workspace. */
        if (rounds <= MAX_ROUNDS || lanes <= fg_max(team, 8))
            all[count++] = config;
        int64_t filling = (deep ? 1 : 4) * task->target->units / fg_divide_up(packs, lanes);
        config.values[SEGMENTS] = (int32_t)fg_min(fg_max(filling, fg_divide_up(rounds, MAX_ROUNDS)),
                                                  fg_min(rounds, INT32_MAX));
        if (config.values[SEGMENTS] > 1)
            all[count++] = config;
    }
    return count;
}

FG_COST_TERMS struct {
    double efficiency;      /* as a share of main memory's rate */
    double narrow_loss;     /* of that, over the threads in a line */
    double join_us;         /* for each round of adding earlier segments' totals */
    double short_step_work; /* of a 16-bit recurrence, in operations of the vector lanes */
    double deep_step_work;
    /* A selective scan's. */
    double state_work;     /* for each element, in operations of the vector lanes */
    double parts_slowdown; /* where threads share a column */
    double round_us;
} model = {.efficiency = 0.9,
           .narrow_loss = 0.8,
           .join_us = 0.1,
           .short_step_work = 100,
           .deep_step_work = 60,
           .state_work = 60,
           .parts_slowdown = 1.65,
           .round_us = 1.2};

/* It waits for its arithmetic, not for memory. */
static double selective_cost(const fg_task *task, const fg_config *config, int64_t rounds)
{
    bool in_order = config->values[LANES] == threads_of(config);
    double work = (double)fg_problem_count(task->problem) * model.state_work /
                  task->target->vector_rate * (in_order ? 1 : model.parts_slowdown);
    double pass = task->target->launch_us + fmax(work, model.round_us * (double)rounds);
    return config->values[SEGMENTS] == 1 ? pass : 2 * pass;
}

static double cost(const fg_task *task, const fg_config *config)
{
    const fg_problem *problem = task->problem;
    fg_column_scan_parameters cut = lay_out(problem, config);
    int64_t rounds = cut.segment_length / tile_length(config);
    if (problem->scan.sums)
        return selective_cost(task, config, rounds);
    double bytes = fg_problem_bytes(problem);
    /* Wider lines of threads read longer runs of memory. */
    double efficiency = model.efficiency - model.narrow_loss / fmax(config->values[LANES], 2);
    double scanning = fg_gpu_scan_cost(task->target, bytes, efficiency, cut.groups, 2 * rounds);
    /* The busiest unit's arithmetic can take longer. */
    if (is_short_recurrence(problem)) {
        const fg_target *target = task->target;
        double busiest = (double)fg_round_up(cut.groups, target->units) / (double)cut.groups;
        double work = is_deep(task) ? model.deep_step_work : model.short_step_work;
        scanning = fmax(scanning,
                        busiest * (double)fg_problem_count(problem) * work / target->vector_rate);
    }
    if (config->values[SEGMENTS] == 1)
        return scanning;
    int64_t joined = cut.segments.value * config->values[LANES] / threads_of(config);
    return scanning + model.join_us * (double)joined +
           fg_gpu_scan_cost(task->target, bytes / 2, efficiency, cut.groups, rounds);
}

static void append(const fg_task *task, const fg_config *config, const fg_buffer *totals,
                   bool sums_up, fg_recipe *recipe)
{
    const fg_problem *problem = task->problem;
    fg_launch *launch = fg_gpu_scan_launch(task, problem, "scan_columns.hip",
                                           sums_up ? "scan_column_totals" : "scan_columns",
                                           sizeof(fg_column_scan_parameters), recipe);
    if (!launch)
        return;
    fg_column_scan_parameters *parameters = launch->parameters;
    *parameters = lay_out(problem, config);
    if (totals)
        fg_launch_point(recipe, launch, &parameters->totals, *totals);
    fg_gpu_spread(launch, parameters->groups, threads_of(config));
    fg_gpu_define(launch, "SCAN_AXIS", problem->axis);
    int width = pack_width(problem, config);
    fg_gpu_define(launch, "WIDTH", width);
    fg_gpu_define(launch, "STATES", problem->scan.sums ? problem->shape[problem->rank - 1] : 0);
    fg_gpu_define(launch, "TEAM", team_size(problem, width));
    fg_gpu_define(launch, "AHEAD", problem->scan.reduction == FG_RECURRENCE);
    fg_gpu_define(launch, "LANES", config->values[LANES]);
    fg_gpu_define(launch, "DEPTH", config->values[DEPTH]);
    fg_gpu_define(launch, "SPLIT", totals != NULL);
    fg_gpu_define(launch, "TOTALS", sums_up);
    fg_gpu_scan_bind(recipe, launch, problem, &parameters->tensors);
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    enum { MAX_TOTAL_BYTES = 3 * sizeof(int64_t) };
    const fg_problem *problem = task->problem;
    if (config->values[SEGMENTS] == 1) {
        append(task, config, NULL, false, recipe);
        return;
    }
    int width = pack_width(problem, config);
    int64_t columns = cut_space(problem, width).count * width;
    fg_buffer totals = fg_recipe_buffer(recipe, FG_SPACE_SCRATCH,
                                        columns * config->values[SEGMENTS] * MAX_TOTAL_BYTES);
    append(task, config, &totals, true, recipe);
    append(task, config, &totals, false, recipe);
}

const fg_solver fg_gpu_scan_columns = {.name = "gpu_scan_columns",
                                       .algorithm = "scan",
                                       .anchor = FG_ANCHOR_SCAN,
                                       .gpu = true,
                                       .applies = applies,
                                       .configs = configs,
                                       .cost = cost,
                                       .build = build};
