/* Cuts a problem of lines into blocks, tiles and parts. No choice follows the number of threads, so
 * the results' bits do not either. */
#include <math.h>

#include "kernels/cpu/cost.h"
#include "kernels/cpu/lines/lines.h"

enum {
    SHORTEST_ALONG = 32, /* below this, giving each lane a line costs less than joining lanes */
    NARROWEST_ACROSS = 4,
    LONGEST_RUN = 64, /* that is taken as columns */
    ENOUGH_TILES = 32,
    PART_ITEMS = 128,
    SMALLEST_PART = 4 * FG_LINE_BLOCK /* in elements */
};

typedef struct division {
    fg_problem problem;
    fg_line_exprs exprs;
    fg_tiling tiling;
    int64_t tiles[FG_MAX_RANK], steps[FG_MAX_RANK];
    int64_t tile_count, step_count, parts, columns;
    const fg_buffer *buffers; /* for the slots, if another kernel has measured the lines */
} division;

/* The innermost axis that has several elements and is, or is not, one of the lines'; or -1. */
static int innermost(const fg_problem *problem, bool reduced)
{
    int axis = problem->rank - 1;
    while (axis >= 0 && (fg_lines_run_along(problem, axis) != reduced || problem->shape[axis] == 1))
        axis--;
    return axis;
}

static fg_tiling tile_along(const fg_problem *problem, int axis, int64_t most)
{
    int64_t count = fg_even_part(problem->shape[axis], most, FG_MOST_LANES);
    int row_axis = fg_other_axis(problem, axis);
    int64_t rows = most / fg_round_up(count, FG_MOST_LANES);
    if (!fg_lines_run_along(problem, row_axis))
        rows = fg_min(rows, FG_TILE_LINES);
    return fg_tile(problem, axis, count, row_axis,
                   fg_even_part(fg_axis_size(problem, row_axis), rows, 1));
}

/* Tiles narrow until a block holds whole lines, where that leaves them some cache lines wide. */
static fg_tiling tile_across(const fg_problem *problem, int axis, int64_t most, int64_t columns)
{
    int row_axis = innermost(problem, true);
    for (int other = row_axis - 1; other >= 0 && problem->shape[row_axis] < SHORTEST_ALONG; other--)
        if (fg_lines_run_along(problem, other) && problem->shape[other] > problem->shape[row_axis])
            row_axis = other;
    int64_t length = row_axis < 0 ? 1 : problem->shape[row_axis];
    int64_t widest = most / length < 32 ? FG_TILE_LINES : fg_min(most / length, FG_TILE_LINES);
    int64_t unit = columns;
    while (unit % FG_MOST_LANES && 2 * unit <= FG_TILE_LINES)
        unit *= 2;
    int64_t count = fg_even_part(problem->shape[axis], fg_max(widest / unit, 1) * unit, unit);
    int64_t rows = fg_min(most / fg_round_up(count, FG_MOST_LANES), FG_LINE_ROWS);
    return fg_tile(problem, axis, count, row_axis < 0 ? fg_other_axis(problem, axis) : row_axis,
                   fg_even_part(length, rows, 1));
}

static fg_tiling tile_lines(const fg_problem *problem, int64_t columns)
{
    bool doubled = fg_lines_are_integers(problem) || problem->lines.statistic == FG_STATISTIC_PAIRS;
    int64_t most = doubled ? FG_LINE_BLOCK / 2 : FG_LINE_BLOCK;
    int along = innermost(problem, true), across = innermost(problem, false);
    if (along < 0 || across < 0)
        return along < 0 ? tile_across(problem, problem->rank - 1, most, 1)
                         : tile_along(problem, along, most);
    int64_t length = problem->shape[along], width = problem->shape[across];
    bool runs_along = along > across ? length >= fg_min(SHORTEST_ALONG, width) || along > across + 1
                                     : width < NARROWEST_ACROSS && length > width && columns == 1;
    return runs_along ? tile_along(problem, along, most)
                      : tile_across(problem, across, most, columns);
}

static void divide(const fg_problem *problem, const fg_buffer *buffers, division *self)
{
    self->buffers = buffers;
    self->problem = *problem;
    fg_lines_part(problem, &self->exprs);
    self->columns = buffers ? 1 : fg_lines_make_columns(&self->problem, LONGEST_RUN);
    self->tiling = tile_lines(&self->problem, self->columns);
    int rank = self->tiling.rank;
    for (int axis = 0; axis < rank; axis++) {
        bool reduced = fg_lines_run_along(&self->problem, axis);
        self->tiles[axis] = reduced ? 1 : self->tiling.blocks[axis];
        self->steps[axis] = reduced ? self->tiling.blocks[axis] : 1;
    }
    self->tile_count = fg_product(self->tiles, rank);
    self->step_count = fg_product(self->steps, rank);
    int64_t wanted = self->tile_count < ENOUGH_TILES ? PART_ITEMS / self->tile_count : 1;
    int64_t most = fg_problem_count(problem) / self->tile_count / SMALLEST_PART;
    self->parts = fg_max(fg_min(fg_min(wanted, most), self->step_count), 1);
}

/* In cycles for one vector. */
FG_COST_TERMS struct {
    double measuring, applying, exponential;
} model = {.measuring = 3, .applying = 2, .exponential = 13};

static double cost(const fg_task *task, const fg_config *config)
{
    (void)config;
    const fg_problem *problem = task->problem;
    const fg_target *target = task->target;
    division cut;
    divide(problem, NULL, &cut);
    double count = (double)fg_problem_count(problem);
    bool applies = cut.exprs.anchored[FG_LINE_ELEMENT].count;
    double cycles = model.measuring + applies * model.applying +
                    (problem->lines.statistic == FG_STATISTIC_EXPONENTIALS) * model.exponential;
    double loads = 1 + (applies && cut.step_count > 1);
    double work = cycles * count / fg_isa_lanes(fg_isa_of(target)) / FG_CYCLES_PER_US +
                  fg_cpu_program_cost(target, &problem->before, loads * count) +
                  fg_cpu_program_cost(target, &cut.exprs.early, count) +
                  fg_cpu_program_cost(target, &cut.exprs.anchored[FG_LINE_ELEMENT], count);
    /* Lines that threads share are read again after the caches have lost them. */
    double again = applies && cut.parts > 1
                       ? count * sizeof(float) - (double)(target->units * target->l2_bytes)
                       : 0;
    return fg_pass_cost(target, problem, work, cut.tile_count * cut.parts) +
           fmax(again, 0) / target->bytes_rate +
           (cut.parts > 1) * (1 + applies) * target->launch_us;
}

static int plain_slot(const fg_problem *problem, int axis)
{
    const fg_instruction *load = problem->before.code;
    bool plain = problem->before.count == 1 && load->opcode == FG_LOAD && load->type == FG_F32 &&
                 problem->slots[load->slot].strides[axis] == 1;
    return plain ? load->slot : -1;
}

static fg_dtype anchor_type(const fg_expr *expr)
{
    for (int i = 0; i < expr->count; i++)
        if (expr->code[i].opcode == FG_ANCHOR)
            return expr->code[i].type;
    return FG_I64;
}

static fg_launch *append(const fg_task *task, const division *cut, const char *kernel,
                         fg_work *work, fg_buffer partials, fg_recipe *recipe)
{
    const fg_problem *problem = &cut->problem;
    fg_launch *launch =
        fg_recipe_launch(recipe, "lines_kernel.c", kernel, sizeof(fg_line_parameters));
    if (!launch)
        return NULL;
    fg_line_parameters *given = launch->parameters;
    given->lines = problem->lines;
    given->tiling = cut->tiling;
    for (int axis = 0; axis < cut->tiling.rank; axis++) {
        given->tiles[axis] = cut->tiles[axis];
        given->steps[axis] = cut->steps[axis];
    }
    given->step_count = cut->step_count;
    given->parts = cut->parts;
    given->columns = cut->columns;
    given->integers = fg_lines_are_integers(problem);
    given->statistic_type = anchor_type(&cut->exprs.anchored[FG_LINE_STATISTIC]);
    given->plain_slot = plain_slot(problem, cut->tiling.axis);
    if (cut->parts > 1 || cut->buffers)
        fg_launch_point(recipe, launch, &given->partials, partials);
    const fg_expr *exprs[] = {&cut->exprs.term,        &cut->exprs.partner,
                              &cut->exprs.early,       &cut->exprs.anchored[0],
                              &cut->exprs.anchored[1], &cut->exprs.anchored[2],
                              &cut->exprs.anchored[3]};
    fg_cpu_program *programs[] = {&given->term,        &given->partner,     &given->early,
                                  &given->anchored[0], &given->anchored[1], &given->anchored[2],
                                  &given->anchored[3]};
    static_assert(FG_COUNT(programs) == 3 + FG_LINE_ANCHORS, "a program for each part");
    for (int i = 0; i < FG_COUNT(exprs); i++)
        if (exprs[i]->count)
            fg_cpu_program_bind(recipe, launch, task->target, problem, exprs[i], cut->buffers,
                                programs[i]);
    launch->work = work;
    launch->items = (size_t)(cut->tile_count * cut->parts);
    return launch;
}

#define APPEND(kernel) \
    append(task, &cut, FG_PICK_NAME(isa, kernel), FG_PICK(isa, kernel), partials, recipe)

static fg_buffer tally_buffer(const division *cut, fg_recipe *recipe)
{
    return fg_recipe_buffer(recipe, FG_SPACE_SCRATCH,
                            cut->tile_count * cut->parts * (int64_t)sizeof(fg_tallies));
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    (void)config;
    fg_isa isa = fg_isa_of(task->target);
    division cut;
    divide(task->problem, NULL, &cut);
    fg_buffer partials = {0};
    if (cut.parts == 1) {
        APPEND(fg_lines_whole);
        return;
    }
    partials = tally_buffer(&cut, recipe);
    fg_launch *measure = APPEND(fg_lines_measure), *join = APPEND(fg_lines_join);
    if (!measure || !join)
        return;
    measure->main = true;
    join->items = (size_t)cut.tile_count;
    if (cut.exprs.anchored[FG_LINE_ELEMENT].count)
        APPEND(fg_lines_apply);
}

double fg_cpu_measured_cost(const fg_task *task)
{
    const fg_problem *problem = task->problem;
    const fg_target *target = task->target;
    division cut;
    divide(problem, NULL, &cut);
    double count = (double)fg_problem_count(problem);
    double work = model.applying * count / fg_isa_lanes(fg_isa_of(target)) / FG_CYCLES_PER_US +
                  fg_cpu_program_cost(target, &problem->before, count) +
                  fg_cpu_program_cost(target, &cut.exprs.anchored[FG_LINE_ELEMENT], count);
    return fg_pass_cost(target, problem, work, cut.tile_count * cut.parts) + target->launch_us;
}

void fg_cpu_measured_append(const fg_task *task, fg_buffer moments, int64_t parts,
                            const fg_buffer *buffers, fg_recipe *recipe)
{
    fg_isa isa = fg_isa_of(task->target);
    division cut;
    divide(task->problem, buffers, &cut);
    fg_buffer partials = tally_buffer(&cut, recipe);
    fg_launch *join = APPEND(fg_lines_adopt);
    if (!join)
        return;
    fg_line_parameters *given = join->parameters;
    fg_launch_point(recipe, join, &given->moments, moments);
    given->measured_parts = parts;
    given->line_count = fg_lines_count(task->problem);
    join->items = (size_t)cut.tile_count;
    if (cut.exprs.anchored[FG_LINE_ELEMENT].count)
        APPEND(fg_lines_apply);
}

#define SOLVER(title, kind)                         \
    &(const fg_solver){"cpu_" #title,               \
                       #title,                      \
                       FG_ANCHOR_LINES,             \
                       .variant = (kind),           \
                       .applies = fg_lines_applies, \
                       .cost = cost,                \
                       .build = build,              \
                       .holds = fg_holds_where_it_applies},

const fg_solver *const fg_cpu_line_solvers[] = {FG_EACH_LINE_KIND(SOLVER) NULL};
