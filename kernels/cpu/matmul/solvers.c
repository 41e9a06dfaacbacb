#include "kernels/cpu/conv/solvers.h"
#include "kernels/cpu/cost.h"
#include "kernels/cpu/matmul/matmul.h"
#include "kernels/cpu/sums.h"

/* A chunk's panel stays in L1 on AVX2, and a block's sums in L2. */
enum { LONGEST_CHUNK = 256, MOST_COLUMNS = 256 };
static_assert((int)LONGEST_CHUNK <= FG_LONGEST_FLOAT_SUM, "a chunk is summed in f32");

/* In cycles of one core, roughly as measured with AVX2. */
FG_COST_TERMS struct {
    double panels_item;
    double lines_item;
    double copied_vector;
    double transposed_vector;
    double gathered_element;
    double streamed_vector;
    double joined_column;
    double integer_product;
} model = {.panels_item = 400,
           .lines_item = 350,
           .copied_vector = 2,
           .transposed_vector = 5,
           .gathered_element = 2,
           .streamed_vector = 1.5,
           .joined_column = 6,
           .integer_product = 3};

static int64_t count_matrices(const fg_problem *problem)
{
    return fg_product(problem->shape, fg_row_axis(problem));
}

static int64_t wanted_items(const fg_target *target)
{
    return target->units > 1 ? ITEMS_FOR_A_THREAD / 2 * target->units : 1;
}

static fg_matmul_parameters *start_launch(const fg_task *task, fg_recipe *recipe, fg_launch *launch,
                                          fg_tiling tiling)
{
    const fg_problem *problem = task->problem;
    fg_matmul_parameters *given = launch->parameters;
    given->tiling = tiling;
    given->matmul = problem->matmul;
    given->types[FG_SLOT_A] = problem->slots[FG_SLOT_A].dtype;
    given->types[FG_SLOT_B] = problem->slots[FG_SLOT_B].dtype;
    fg_cpu_program_bind(recipe, launch, task->target, problem, &problem->after, NULL,
                        &given->after);
    launch->items = (size_t)fg_tiling_items(&tiling);
    launch->reads_unpacked = true;
    return given;
}

static double launch_cost(const fg_task *task, double cycles, int64_t items)
{
    const fg_problem *problem = task->problem;
    double epilogue =
        fg_cpu_program_cost(task->target, &problem->after, (double)fg_problem_count(problem));
    return fg_pass_cost(task->target, problem, cycles / FG_CYCLES_PER_US + epilogue, items);
}

/* ---- Panels ---- */

static bool panels_apply(const fg_task *task, fg_reason *why)
{
    fg_dtype dtype = task->problem->slots[FG_SLOT_A].dtype;
    return (dtype != FG_I32 && dtype != FG_I64) ||
           fg_refuse(why, "needs floats or bytes, got %s", fg_dtype_name(dtype));
}

/* Each block of rows packs B anew, so threads get their items from the columns first. */
static fg_tiling tile_panels(const fg_task *task)
{
    const fg_problem *problem = task->problem;
    int row_axis = fg_row_axis(problem), axis = fg_column_axis(problem);
    int64_t width = fg_panel_width(fg_isa_of(task->target));
    int64_t rows = FG_MATMUL_ROWS, columns = MOST_COLUMNS;
    for (;;) {
        fg_tiling tiling =
            fg_tile(problem, axis, fg_even_part(problem->shape[axis], columns, width), row_axis,
                    fg_even_part(problem->shape[row_axis], rows, FG_TILE_ROWS));
        int64_t items = fg_tiling_items(&tiling);
        if (items >= wanted_items(task->target))
            return tiling;
        if (columns > width)
            columns /= 2;
        else if (rows > (items < task->target->units ? 2 : 8) * FG_TILE_ROWS)
            rows /= 2;
        else
            return tiling;
    }
}

static bool copies_rows(const fg_problem *problem)
{
    return problem->slots[FG_SLOT_A].dtype != FG_F32 || problem->matmul.steps[FG_SLOT_A] != 1;
}

/* To make a vector of elements `stride` apart, where the next vector's are `other` further on. */
static double packing_cycles(int lanes, int64_t stride, int64_t other)
{
    return stride == 1  ? model.copied_vector
           : other == 1 ? model.transposed_vector
                        : model.gathered_element * lanes;
}

static double panels_cost(const fg_task *task, const fg_config *config)
{
    (void)config;
    const fg_problem *problem = task->problem;
    const int64_t *steps = problem->matmul.steps;
    fg_tiling tiling = tile_panels(task);
    int lanes = fg_isa_lanes(fg_isa_of(task->target));
    double depth = (double)problem->matmul.depth, rows = (double)tiling.rows;
    double vectors = depth * (double)fg_divide_up(tiling.count, lanes);
    double cycles =
        model.panels_item + vectors * fmax(rows, FG_BUSY_ROWS) * fg_vector_cycles(task->target) +
        vectors *
            packing_cycles(lanes, problem->slots[FG_SLOT_B].strides[tiling.axis], steps[FG_SLOT_B]);
    if (copies_rows(problem))
        cycles += rows * depth / lanes *
                  packing_cycles(lanes, steps[FG_SLOT_A],
                                 problem->slots[FG_SLOT_A].strides[tiling.row_axis]);
    int64_t items = fg_tiling_items(&tiling);
    return launch_cost(task, cycles * (double)items, items);
}

/* The slot of rows of f32 in which the epilogue only stores the sum times a constant, or -1. */
static int find_scaled_result(const fg_problem *problem, float *scale)
{
    const fg_expr *expr = &problem->after;
    int slot = fg_problem_result(problem);
    const fg_operand *result = &problem->slots[slot];
    const fg_instruction *value = &expr->code[expr->code[expr->count - 1].operands[0]];
    *scale = 1;
    for (int side = 0; side < 2 && value->opcode == FG_MUL; side++) {
        const fg_instruction *factor = &expr->code[value->operands[side]];
        if (factor->opcode == FG_CONSTANT) {
            *scale = (float)factor->number;
            value = &expr->code[value->operands[!side]];
            break;
        }
    }
    bool matches = value->opcode == FG_ANCHOR && value->type == FG_F32 &&
                   fg_expr_slots(expr, FG_STORE) == 1u << slot && result->dtype == FG_F32 &&
                   result->strides[fg_column_axis(problem)] == 1;
    return matches ? slot : -1;
}

static int64_t reserve(fg_matmul_room *room, int64_t words)
{
    int64_t start = room->bytes;
    room->bytes += fg_round_up(words, FG_LINE_FLOATS) * FG_WORD_BYTES;
    return start;
}

static void point_at_scratch(const fg_task *task, fg_recipe *recipe, fg_launch *launch,
                             fg_matmul_parameters *given)
{
    int64_t bytes = given->room.bytes * task->target->units;
    fg_launch_point(recipe, launch, &given->scratch,
                    fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, bytes));
}

static void build_panels(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    (void)config;
    const fg_problem *problem = task->problem;
    fg_isa isa = fg_isa_of(task->target);
    fg_launch *launch = fg_recipe_launch(recipe, "panels.c", FG_PICK_NAME(isa, fg_matmul_panels),
                                         sizeof(fg_matmul_parameters));
    if (!launch)
        return;
    launch->work = FG_PICK(isa, fg_matmul_panels);
    fg_matmul_parameters *given = start_launch(task, recipe, launch, tile_panels(task));
    int64_t depth = problem->matmul.depth, width = fg_panel_width(isa), rows = given->tiling.rows;
    given->chunk = fg_even_part(depth, LONGEST_CHUNK, FG_MOST_LANES);
    given->copies_rows = copies_rows(problem);
    given->has_totals = fg_is_float(given->types[0]) && depth > FG_MOST_PARTIAL_SUMS * given->chunk;
    given->scaled_result = given->has_totals ? -1 : find_scaled_result(problem, &given->scale);

    fg_matmul_room *room = &given->room;
    int64_t sums = rows * (depth > given->chunk ? fg_round_up(given->tiling.count, width) : width);
    room->panel = reserve(room, fg_round_up(given->chunk, FG_MOST_LANES) * width);
    room->sums = reserve(room, sums + FG_MOST_LANES);
    room->totals = reserve(room, given->has_totals ? 2 * sums : 0);
    room->rows = reserve(room, given->copies_rows * fg_round_up(rows, FG_MOST_LANES) *
                                   fg_spread_pitch(given->chunk));
    point_at_scratch(task, recipe, launch, given);
}

/* ---- Lines ---- */

static fg_tiling tile_lines(const fg_task *task)
{
    const fg_problem *problem = task->problem;
    int row_axis = fg_row_axis(problem), axis = fg_column_axis(problem);
    int64_t lines = count_matrices(problem) * problem->shape[row_axis];
    int64_t share = problem->shape[axis] / fg_divide_up(wanted_items(task->target), lines);
    int64_t most = fg_min(fg_round_up(fg_max(share, 1), 4 * FG_MOST_LANES), FG_MATMUL_LINE);
    return fg_tile(problem, axis, fg_even_part(problem->shape[axis], most, FG_MOST_LANES), row_axis,
                   1);
}

static double lines_cost(const fg_task *task, const fg_config *config)
{
    (void)config;
    const fg_problem *problem = task->problem;
    fg_tiling tiling = tile_lines(task);
    int lanes = fg_isa_lanes(fg_isa_of(task->target));
    int64_t depth = problem->matmul.depth, columns = tiling.count;
    double cycles;
    if (!fg_is_float(problem->slots[FG_SLOT_A].dtype))
        cycles = model.integer_product * (double)depth * (double)columns;
    else if (problem->matmul.steps[FG_SLOT_B] == 1)
        cycles = (double)columns *
                 (model.streamed_vector * (double)fg_divide_up(depth, lanes) + model.joined_column);
    else if (problem->slots[FG_SLOT_B].strides[tiling.axis] == 1)
        cycles = model.streamed_vector * (double)depth * (double)fg_divide_up(columns, lanes);
    else
        cycles = model.gathered_element * (double)depth * (double)fg_round_up(columns, lanes);
    int64_t items = fg_tiling_items(&tiling);
    return launch_cost(task, (model.lines_item + cycles) * (double)items, items);
}

static void build_lines(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    (void)config;
    fg_isa isa = fg_isa_of(task->target);
    fg_launch *launch = fg_recipe_launch(recipe, "lines.c", FG_PICK_NAME(isa, fg_matmul_lines),
                                         sizeof(fg_matmul_parameters));
    if (!launch)
        return;
    launch->work = FG_PICK(isa, fg_matmul_lines);
    start_launch(task, recipe, launch, tile_lines(task));
}

/* ---- Small matrices ---- */

enum { MOST_ELEMENTS = 256, MOST_MATRICES = 64 };

static bool small_applies(const fg_task *task, fg_reason *why)
{
    const fg_problem *problem = task->problem;
    fg_dtype dtype = problem->slots[FG_SLOT_A].dtype;
    if (!fg_is_float(dtype))
        return fg_refuse(why, "needs floats, got %s", fg_dtype_name(dtype));
    int64_t elements = problem->matmul.depth * fg_max(problem->shape[fg_row_axis(problem)],
                                                      problem->shape[fg_column_axis(problem)]);
    return elements <= MOST_ELEMENTS ||
           fg_refuse(why, "needs matrices of at most %d elements, got %lld", MOST_ELEMENTS,
                     (long long)elements);
}

/* The kernel goes through the rows itself. */
static fg_tiling tile_small(const fg_problem *problem)
{
    int axis = fg_row_axis(problem) - 1, columns = fg_column_axis(problem);
    fg_tiling tiling =
        fg_tile(problem, axis, fg_even_part(problem->shape[axis], MOST_MATRICES, FG_MOST_LANES),
                columns, problem->shape[columns]);
    tiling.blocks[fg_row_axis(problem)] = 1;
    return tiling;
}

static double small_cost(const fg_task *task, const fg_config *config)
{
    (void)config;
    const fg_problem *problem = task->problem;
    fg_tiling tiling = tile_small(problem);
    int lanes = fg_isa_lanes(fg_isa_of(task->target));
    int64_t rows = problem->shape[fg_row_axis(problem)], depth = problem->matmul.depth;
    int64_t moved = fg_round_up(rows * depth, lanes) + fg_round_up(depth * tiling.rows, lanes) +
                    rows * fg_round_up(tiling.rows, lanes);
    double each = model.streamed_vector * (double)(rows * depth * tiling.rows) +
                  model.transposed_vector * (double)moved;
    double cycles =
        model.lines_item * (double)rows + each * (double)fg_divide_up(tiling.count, lanes);
    int64_t items = fg_tiling_items(&tiling);
    return launch_cost(task, cycles * (double)items, items);
}

static void build_small(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    (void)config;
    const fg_problem *problem = task->problem;
    fg_isa isa = fg_isa_of(task->target);
    fg_launch *launch = fg_recipe_launch(recipe, "small.c", FG_PICK_NAME(isa, fg_matmul_small),
                                         sizeof(fg_matmul_parameters));
    if (!launch)
        return;
    launch->work = FG_PICK(isa, fg_matmul_small);
    fg_matmul_parameters *given = start_launch(task, recipe, launch, tile_small(problem));
    int64_t rows = problem->shape[fg_row_axis(problem)], columns = given->tiling.rows;
    int64_t depth = problem->matmul.depth, width = fg_round_up(given->tiling.count, FG_MOST_LANES);
    fg_matmul_room *room = &given->room;
    room->rows = reserve(room, (rows * depth + FG_MOST_LANES) * width);
    room->panel = reserve(room, (depth * columns + FG_MOST_LANES) * width);
    room->sums = reserve(room, columns * width + FG_MOST_LANES);
    point_at_scratch(task, recipe, launch, given);
}

static const fg_solver small = {.name = "cpu_matmul_small",
                                .algorithm = "matmul",
                                .anchor = FG_ANCHOR_MATMUL,
                                .applies = small_applies,
                                .cost = small_cost,
                                .build = build_small};

static const fg_solver panels = {.name = "cpu_matmul_panels",
                                 .algorithm = "matmul",
                                 .anchor = FG_ANCHOR_MATMUL,
                                 .applies = panels_apply,
                                 .cost = panels_cost,
                                 .build = build_panels};

static const fg_solver lines = {.name = "cpu_matmul_lines",
                                .algorithm = "matmul",
                                .anchor = FG_ANCHOR_MATMUL,
                                .cost = lines_cost,
                                .build = build_lines};

const fg_solver *const fg_cpu_matmul_solvers[] = {&panels, &lines, &small, NULL};
