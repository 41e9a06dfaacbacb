/* A scan solver for each regime. cpu_scan_along takes every problem but a selective scan. */
#include <inttypes.h>

#include "kernels/cpu/cost.h"
#include "kernels/cpu/scan/scan.h"
#include "kernels/scan.h"

typedef enum regime { ROWS, ALONG, SPLIT, ACROSS } regime;

/* The configuration. NARROW runs cpu_scan_rows with AVX2 on a processor that has AVX-512. */
enum { STREAMS, NARROW };

/* A split row's segments do not depend on the threads, and so neither do its results. */
enum { SEGMENT = 32768, SMALLEST_BLOCK = 4096, LARGEST_BLOCK = 65536 };

static int64_t piece_of(const fg_problem *problem)
{
    return fg_scan_piece(fg_scan_type(problem), problem->scan.reduction == FG_RECURRENCE ||
                                                    fg_expr_uses(&problem->after, FG_POSITION));
}

static bool applies(const fg_task *task, fg_reason *why)
{
    const fg_problem *problem = task->problem;
    int64_t length = problem->shape[problem->axis];
    regime which = task->solver->variant;
    if (problem->scan.sums)
        return which == ACROSS || fg_refuse(why, "needs a scan whose states are not summed");
    if (which == ROWS && fg_scan_is_scaled(problem))
        return fg_refuse(why, "needs a sum, product, maximum or minimum");
    if ((which == ROWS || which == ACROSS) && problem->rank == 1)
        return fg_refuse(why, "needs several rows, got one");
    if (which == ROWS && (length < FG_SCAN_SHORTEST || length > FG_SCAN_LONGEST))
        return fg_refuse(why, "needs rows of %d to %d elements, got %" PRId64, FG_SCAN_SHORTEST,
                         FG_SCAN_LONGEST, length);
    if (which == ROWS && fg_scan_type(problem) == FG_I64)
        return fg_refuse(why, "needs elements of 32 bits or fewer, got i64");
    if (which == SPLIT && length <= SEGMENT)
        return fg_refuse(why, "needs rows of more than %d elements, got %" PRId64, SEGMENT, length);
    if (which == ACROSS && length > INT32_MAX)
        return fg_refuse(why, "needs rows of fewer than 2^31 elements, got %" PRId64, length);
    return true;
}

/* Whether a kernel whose lines run along `axis` can use the tensor of a load or a store itself. */
static bool is_packed(const fg_problem *problem, const fg_instruction *access, fg_dtype type,
                      int axis)
{
    return access->type == type && problem->slots[access->slot].strides[axis] == 1;
}

static int find_source(const fg_problem *problem, const fg_expr *expr, fg_dtype type, int axis)
{
    const fg_instruction *load = &expr->code[0];
    bool bare = expr->count == 1 && load->opcode == FG_LOAD;
    return bare && is_packed(problem, load, type, axis) ? load->slot : -1;
}

/* Sets the slots if `after` only stores the values, the positions or both, once each. */
static void find_sinks(const fg_problem *problem, fg_dtype type, int axis, int *values,
                       int *positions)
{
    int found[2] = {-1, -1};
    for (int i = 0; i < problem->after.count && !problem->scan.sums; i++) {
        const fg_instruction *store = &problem->after.code[i];
        if (store->opcode == FG_ANCHOR || store->opcode == FG_POSITION)
            continue;
        bool position = problem->after.code[store->operands[0]].opcode == FG_POSITION;
        if (store->opcode != FG_STORE || found[position] >= 0 ||
            !is_packed(problem, store, position ? FG_I64 : type, axis))
            return;
        found[position] = store->slot;
    }
    *values = found[0];
    *positions = found[1];
}

/* See fg_scan_parameters. */
static fg_dtype stored_type(const fg_problem *problem, int axis)
{
    fg_dtype type = problem->slots[fg_problem_result(problem)].dtype;
    if (problem->scan.reduction != FG_RECURRENCE || fg_dtype_size(type) != 2)
        return fg_scan_type(problem);
    fg_scan_exprs exprs;
    fg_scan_part(problem, &exprs);
    int values = -1, positions = -1;
    find_sinks(problem, type, axis, &values, &positions);
    bool bare = values >= 0 && find_source(problem, &exprs.element, type, axis) >= 0 &&
                find_source(problem, &exprs.factor, type, axis) >= 0;
    return bare ? type : fg_scan_type(problem);
}

/* All the states of a line's elements are kept at once. */
static fg_tiling tile_selective_scan(const fg_problem *problem)
{
    fg_problem sums = *problem;
    int last = problem->rank - 1, other = last - 1 - (problem->axis == last - 1);
    sums.shape[last] = 1;
    other = other < 0 ? last : other;
    int64_t most = FG_SCAN_WIDEST / problem->shape[last];
    int64_t count = most > 16 ? fg_even_part(sums.shape[other], most & -16, 16) : most;
    return fg_tile(&sums, other, fg_min(sums.shape[other], count), problem->axis,
                   problem->shape[problem->axis]);
}

static fg_tiling tile_scan(const fg_task *task)
{
    const fg_problem *problem = task->problem;
    if (problem->scan.sums)
        return tile_selective_scan(problem);
    int axis = problem->axis, other = fg_other_axis(problem, axis), units = task->target->units;
    int64_t length = problem->shape[axis], width = fg_axis_size(problem, other);
    int64_t count = fg_problem_count(problem);
    regime which = task->solver->variant;
    if (which == SPLIT)
        return fg_tile(problem, axis, SEGMENT, other, 1);
    if (which == ACROSS) {
        /* Lines are cut short only to give every thread one. */
        int64_t parts =
            count < 2 * SMALLEST_BLOCK ? 1 : fg_divide_up(units, count / length / width);
        fg_dtype type = stored_type(problem, other);
        int64_t most =
            fg_min(fg_divide_up(width, parts), type == FG_I64             ? FG_SCAN_WIDEST_LONGS
                                               : fg_dtype_size(type) == 2 ? FG_SCAN_WIDEST_HALVES
                                                                          : FG_SCAN_WIDEST);
        return fg_tile(problem, other, fg_even_part(width, most, 16), axis, length);
    }
    int64_t elements = fg_min(fg_max(count / (4 * units), SMALLEST_BLOCK), LARGEST_BLOCK);
    return fg_tile(problem, axis, length, other,
                   fg_even_part(width, elements / length, which == ROWS ? 16 : 1));
}

static int configs(const fg_task *task, fg_config found[FG_MAX_CONFIGS])
{
    int values = -1, positions = -1, axis = tile_scan(task).axis;
    fg_dtype type = stored_type(task->problem, axis);
    find_sinks(task->problem, type, axis, &values, &positions);
    fg_isa isa = fg_isa_of(task->target);
    bool can_stream = fg_isa_describe(isa)->streams && type == fg_scan_type(task->problem) &&
                      (values >= 0 || positions >= 0);
    int count = 0;
    /* A row for each lane must fit in a piece. */
    bool rows = task->solver->variant == ROWS;
    bool fits = !rows || task->problem->shape[task->problem->axis] * fg_isa_lanes(isa) <=
                             piece_of(task->problem);
    /* A kernel that streams, and only loads before, has the stack that programs would take. */
    bool bare = find_source(task->problem, &task->problem->before, type, task->problem->axis) >= 0;
    for (int narrow = 0; narrow <= (fg_isa_describe(isa)->narrower >= 0 && rows); narrow++)
        for (int streams = 0; streams <= can_stream; streams++)
            if (fits || narrow || (streams && bare))
                found[count++] = (fg_config){{streams, narrow}};
    return count;
}

/* Along rows, streaming pays for results that no cache would keep for their reader. Across them it
 * pays sooner: prefetchers do not follow a strip of columns, so a plain store waits for its line.
 */
static bool wants_streams(const fg_task *task, const fg_tiling *tiling)
{
    enum { LARGEST_CACHED_STRIPS = 4 << 20 };
    bool along = tiling->axis == task->problem->axis;
    return fg_problem_bytes(task->problem) >
           (along ? (double)FG_SHARED_CACHE_BYTES : LARGEST_CACHED_STRIPS);
}

/* In cycles, but for the slowdowns. */
FG_COST_TERMS struct {
    double index_slowdown; /* and a recurrence's */
    double log_slowdown;
    double rows_element; /* cpu_scan_rows */
    double rows_vector;
    double i64_element;
    double i64_row;
    double across_vector; /* cpu_scan_across */
    double across_row;
    double across_tail;     /* for each element after the last whole vector */
    double product_element; /* the other two */
    double along_vector;
    double along_row;
    double along_tail;
    double transposed_element; /* for each tensor that is not contiguous along the axis */
    double gathered_element;
    double gathered_stride; /* more, for each element between neighbours */
    double item;
    double narrow_gain;
    double narrow_slowdown;
    double streaming_gain;
    double streaming_slowdown;
    double totals_share; /* of a pass, for one that stores nothing */
} model = {.index_slowdown = 2.5,
           .log_slowdown = 8,
           .rows_element = 0.2,
           .rows_vector = 1.5,
           .i64_element = 2,
           .i64_row = 10,
           .across_vector = 3,
           .across_row = 10,
           .across_tail = 1,
           .product_element = 2,
           .along_vector = 4,
           .along_row = 20,
           .along_tail = 4,
           .transposed_element = 0.6,
           .gathered_element = 1.5,
           .gathered_stride = 0.25,
           .item = 200,
           .narrow_gain = 0.85,
           .narrow_slowdown = 1.15,
           .streaming_gain = 0.75,
           .streaming_slowdown = 1.25,
           .totals_share = 0.5};

/* Rough cycles for each element, in the scan itself. */
static double scan_cycles(const fg_task *task, const fg_tiling *tiling)
{
    const fg_problem *problem = task->problem;
    int lanes = fg_isa_lanes(fg_isa_of(task->target));
    double indexing = fg_expr_uses(&problem->after, FG_POSITION) ? model.index_slowdown : 1;
    double count = (double)tiling->count;
    regime which = task->solver->variant;
    if (which == ROWS) {
        double padded = (double)(fg_round_up(tiling->count, 4) * fg_round_up(tiling->rows, lanes));
        return indexing * (model.rows_element + model.rows_vector / lanes) * padded /
               (count * (double)tiling->rows);
    }
    if (fg_scan_type(problem) == FG_I64)
        return model.i64_element * indexing + model.i64_row / count;
    double tail = (double)(tiling->count % lanes);
    if (fg_scan_is_scaled(problem))
        indexing =
            problem->scan.reduction == FG_LOG_SUM ? model.log_slowdown : model.index_slowdown;
    if (which == ACROSS)
        return indexing * (model.across_vector / lanes +
                           (model.across_row + model.across_tail * tail) / count);
    bool multiplies = fg_scan_type(problem) == FG_F32 && problem->scan.reduction == FG_PRODUCT;
    return indexing * (multiplies ? model.product_element : model.along_vector / lanes) +
           (model.along_row + model.along_tail * tail) / count;
}

/* The same for tensors that are not packed along the lines: they are transposed or gathered. */
static double stride_cycles(const fg_problem *problem, const fg_tiling *tiling)
{
    int64_t rows = fg_min(tiling->rows, piece_of(problem) / tiling->count);
    double cycles = 0;
    for (int slot = 0; slot < problem->slot_count; slot++) {
        const int64_t *strides = problem->slots[slot].strides;
        if (strides[tiling->axis] > 1)
            cycles += strides[tiling->row_axis] == 1 && rows >= 16
                          ? model.transposed_element
                          : model.gathered_element +
                                model.gathered_stride * (double)fg_min(strides[tiling->axis], 16);
    }
    return cycles;
}

static double cost(const fg_task *task, const fg_config *config)
{
    const fg_problem *problem = task->problem;
    const fg_target *target = task->target;
    fg_tiling tiling = tile_scan(task);
    int64_t items = fg_tiling_items(&tiling);
    double count = (double)fg_problem_count(problem);
    double cycles = (scan_cycles(task, &tiling) + stride_cycles(problem, &tiling)) * count +
                    model.item * (double)items;
    double before =
        cycles / FG_CYCLES_PER_US + fg_cpu_program_cost(target, &problem->before, count);
    double after = fg_cpu_program_cost(target, &problem->after, count);
    double last = fg_pass_cost(target, problem, before + after, items);
    /* Where a 512-bit vector takes two cycles, moving its quarters in and out is all loss. */
    if (config->values[NARROW])
        last *= fg_vector_cycles(target) > 0.75 ? model.narrow_gain : model.narrow_slowdown;
    if (config->values[STREAMS])
        last *= wants_streams(task, &tiling) ? model.streaming_gain : model.streaming_slowdown;
    if (task->solver->variant != SPLIT)
        return last;
    return last + target->launch_us +
           fg_pass_cost(target, problem, before, items) * model.totals_share;
}

/* Moves to `shared` the longest float computation in `expr` that is the same for all of a selective
 * scan's states, and leaves FG_ANCHOR in its place. */
static void hoist(const fg_problem *problem, fg_expr *expr, fg_expr *shared)
{
    bool varies[FG_MAX_INSTRUCTIONS];
    int hoisted = -1;
    *shared = (fg_expr){0};
    for (int i = 0; problem->scan.sums && i < expr->count; i++) {
        const fg_instruction *each = &expr->code[i];
        varies[i] =
            each->opcode == FG_LOAD && problem->slots[each->slot].strides[problem->rank - 1];
        for (int j = 0; j < fg_opcode_arity(each->opcode); j++)
            varies[i] |= varies[each->operands[j]];
        if (varies[i] || !fg_opcode_is_arithmetic(each->opcode) || !fg_is_float(each->type))
            continue;
        fg_expr part = {0};
        fg_expr_extract(expr, i, &part, (int[FG_MAX_INSTRUCTIONS]){0});
        if (part.count > shared->count) {
            *shared = part;
            hoisted = i;
        }
    }
    if (hoisted < 0)
        return;
    fg_expr rest = {0};
    int copied[FG_MAX_INSTRUCTIONS] = {0};
    copied[hoisted] = 1 + fg_expr_add(&rest, (fg_instruction){FG_ANCHOR, expr->code[hoisted].type});
    fg_expr_extract(expr, expr->count - 1, &rest, copied);
    *expr = rest;
}

/* Appends a launch that runs `after` on all that it computes, and gives its parameters. */
static fg_scan_parameters *append(const fg_task *task, const char *program, const char *kernel,
                                  fg_work *work, fg_recipe *recipe)
{
    const fg_problem *problem = task->problem;
    fg_launch *launch = fg_recipe_launch(recipe, program, kernel, sizeof(fg_scan_parameters));
    if (!launch)
        return NULL;
    fg_scan_parameters *given = launch->parameters;
    given->tiling = tile_scan(task);
    given->scan = problem->scan;
    given->type = fg_scan_type(problem);
    given->piece = piece_of(problem);
    given->indexed = fg_expr_uses(&problem->after, FG_POSITION);
    fg_scan_exprs exprs;
    fg_scan_part(problem, &exprs);
    fg_expr shared[2];
    hoist(problem, &exprs.element, &shared[0]);
    hoist(problem, &exprs.factor, &shared[1]);
    given->stored = stored_type(problem, given->tiling.axis);
    given->source = find_source(problem, &exprs.element, given->stored, given->tiling.axis);
    given->factor_source = find_source(problem, &exprs.factor, given->stored, given->tiling.axis);
    given->value_sink = given->position_sink = -1;
    given->states = problem->scan.sums ? problem->shape[problem->rank - 1] : 0;
    const fg_expr *parts[] = {&exprs.element, &exprs.factor, &exprs.initial,
                              &exprs.term,    &shared[0],    &shared[1]};
    fg_cpu_program *programs[] = {&given->before, &given->factor,        &given->initial,
                                  &given->term,   &given->before_shared, &given->factor_shared};
    for (int i = 0; i < FG_COUNT(parts); i++)
        if (parts[i]->count)
            fg_cpu_program_bind(recipe, launch, task->target, problem, parts[i], NULL, programs[i]);
    fg_cpu_program_bind(recipe, launch, task->target, problem, &problem->after, NULL,
                        &given->after);
    launch->work = work;
    launch->items = (size_t)fg_tiling_items(&given->tiling);
    return given;
}

#define APPEND(program, name) \
    append(task, program, FG_PICK_NAME(isa, name), FG_PICK(isa, name), recipe)
#define APPEND_EITHER(file, name)                                                \
    (fg_scan_is_scaled(task->problem) ? APPEND("scaled_" file, fg_scaled_##name) \
                                      : APPEND(file, fg_scan_##name))

_Static_assert(sizeof(fg_scaled) <= sizeof(fg_carry), "either fits a segment's place");

static fg_scan_parameters *append_split(const fg_task *task, fg_recipe *recipe)
{
    fg_isa isa = fg_isa_of(task->target);
    fg_tiling tiling = tile_scan(task);
    int64_t segments = fg_tiling_items(&tiling);
    fg_buffer carries =
        fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, segments * (int64_t)sizeof(fg_carry));
    APPEND_EITHER("along.c", totals);
    if (APPEND_EITHER("along.c", carries))
        recipe->last->items = (size_t)(segments / tiling.blocks[tiling.axis]);
    fg_scan_parameters *last = APPEND_EITHER("along.c", along);
    for (fg_launch *launch = recipe->first; launch; launch = launch->next)
        fg_launch_point(recipe, launch, &((fg_scan_parameters *)launch->parameters)->carries,
                        carries);
    return last;
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    fg_isa isa = fg_isa_of(task->target);
    if (config->values[NARROW])
        isa = (fg_isa)fg_isa_describe(isa)->narrower;
    regime which = task->solver->variant;
    fg_scan_parameters *last = task->problem->scan.sums
                                   ? APPEND("scaled_across.c", fg_selective_scan)
                               : which == ROWS   ? APPEND("rows.c", fg_scan_rows)
                               : which == ALONG  ? APPEND_EITHER("along.c", along)
                               : which == ACROSS ? APPEND_EITHER("across.c", across)
                                                 : append_split(task, recipe);
    if (!last)
        return;
    find_sinks(task->problem, last->stored, last->tiling.axis, &last->value_sink,
               &last->position_sink);
    last->streams = config->values[STREAMS];
}

#define SCAN_SOLVER(title, which)                                                       \
    {                                                                                   \
        .name = title, .algorithm = "scan", .anchor = FG_ANCHOR_SCAN, .variant = which, \
        .applies = applies, .configs = configs, .cost = cost, .build = build            \
    }

static const fg_solver rows = SCAN_SOLVER("cpu_scan_rows", ROWS);
static const fg_solver along = SCAN_SOLVER("cpu_scan_along", ALONG);
static const fg_solver split = SCAN_SOLVER("cpu_scan_split", SPLIT);
static const fg_solver across = SCAN_SOLVER("cpu_scan_across", ACROSS);

const fg_solver *const fg_cpu_scan_solvers[] = {&rows, &along, &split, &across, NULL};
