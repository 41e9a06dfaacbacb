/* Shares lines out among threads and, where they are few and long, among work-groups. Every
 * configuration is right at every size. */
#include <math.h>

#include "base/integer.h"
#include "kernels/gpu/launch.h"
#include "kernels/gpu/lines/measured.h"
#include "kernels/lines.h"

/* Configuration values: the threads that share a tile, the packs past the first that each holds,
 * and how work-groups share a tile too. */
enum { MEMBERS, MORE_PACKS, SPLIT };
enum { UNSPLIT, THREE_LAUNCHES, TWO_LAUNCHES };

enum {
    THREADS = 256,
    MOST_MEMBERS = 512,
    MOST_PACKS = 8,
    HELD_WORDS = 32,   /* the registers that a thread's terms may take */
    LOADED_WORDS = 64, /* and the tensors that they are made from */
    LONGEST_RUN = 128, /* that is taken as columns */
    JOINING_MEMBERS = 64,
    GROUPS_FOR_A_UNIT = 4,
    RESIDENT_THREADS = 1024 /* on a unit, with the registers that they need */
};

typedef struct division {
    fg_problem problem;
    fg_line_exprs exprs;
    bool across;
    int width;
    int64_t columns, tiles, steps;
} division;

static void count_packs(division *self, int width)
{
    const fg_problem *problem = &self->problem;
    self->width = width;
    self->tiles = self->steps = 1;
    for (int axis = 0; axis < problem->rank; axis++)
        *(fg_lines_run_along(problem, axis) ? &self->steps : &self->tiles) *=
            fg_divide_up(problem->shape[axis], axis == problem->rank - 1 ? width : 1);
}

/* Across lines, each element of a pack has a tally in registers and in shared memory. */
static bool has_large_tallies(const division *cut)
{
    fg_statistic statistic = cut->problem.lines.statistic;
    return cut->across &&
           (fg_lines_are_integers(&cut->problem) || statistic == FG_STATISTIC_PLACE ||
            statistic == FG_STATISTIC_MOMENTS || statistic == FG_STATISTIC_PAIRS);
}

static void divide(const fg_problem *problem, int split, division *self)
{
    int inner = problem->rank - 1;
    self->problem = *problem;
    fg_lines_part(problem, &self->exprs);
    self->columns =
        split == THREE_LAUNCHES ? fg_lines_make_columns(&self->problem, LONGEST_RUN) : 1;
    self->across = !fg_lines_run_along(&self->problem, inner);
    int widest = has_large_tallies(self) ? 4 : 8;
    count_packs(self, (int)fg_min(fg_gpu_pack_width(&self->problem, ~0u, inner), widest));
}

/* The slots that are loaded anew for each element of a line. */
static unsigned streamed_slots(const division *cut)
{
    const fg_problem *problem = &cut->problem;
    unsigned moving = 0;
    for (int slot = 0; slot < problem->slot_count; slot++)
        for (int axis = 0; axis < problem->rank; axis++)
            moving |=
                (unsigned)(fg_lines_run_along(problem, axis) && problem->slots[slot].strides[axis])
                << slot;
    return moving &
           (fg_expr_slots(&problem->before, FG_LOAD) | fg_expr_slots(&cut->exprs.early, FG_LOAD));
}

/* Of one element. */
static int64_t loaded_bytes(const division *cut)
{
    int64_t bytes = 0;
    for (unsigned slots = streamed_slots(cut); slots; slots &= slots - 1)
        bytes += (int64_t)fg_dtype_size(cut->problem.slots[__builtin_ctz(slots)].dtype);
    return fg_max(bytes, 1);
}

static int most_packs(const division *cut)
{
    int words = fg_lines_are_integers(&cut->problem) ? 2 : 1; /* pairs may take twice as many */
    int64_t elements = fg_min(HELD_WORDS / words, 4 * LOADED_WORDS / loaded_bytes(cut));
    return (int)fg_max(fg_min(elements / cut->width, MOST_PACKS), 1);
}

static int threads_of(int members) { return (int)fg_max(members, THREADS); }

static int64_t tile_groups(const division *cut, int members)
{
    return fg_divide_up(cut->tiles, threads_of(members) / members);
}

/* The steps of one work-group: whole chunks, and as few as will fill the device. */
static int64_t part_steps(const fg_target *target, const division *cut, const fg_config *config)
{
    int members = config->values[MEMBERS];
    if (!config->values[SPLIT])
        return cut->steps;
    /* Large tallies take long to join, so there are no more work-groups than run at once. */
    int64_t groups = tile_groups(cut, members);
    int resident = cut->problem.lines.statistic == FG_STATISTIC_PAIRS ? 2 : 3;
    int64_t parts = has_large_tallies(cut)
                        ? fg_max(target->units * resident / groups, 1)
                        : fg_divide_up(target->units * GROUPS_FOR_A_UNIT, groups);
    if (config->values[SPLIT] == TWO_LAUNCHES)
        parts = fg_min(parts, members);
    return fg_round_up(fg_divide_up(cut->steps, parts), members * (1 + config->values[MORE_PACKS]));
}

static int configs(const fg_task *task, fg_config all[FG_MAX_CONFIGS])
{
    int count = 0;
    bool has_columns = false; /* which only three launches read in whole cache lines */
    for (int split = UNSPLIT; split <= TWO_LAUNCHES; split++) {
        division cut;
        divide(task->problem, split, &cut);
        if (split == TWO_LAUNCHES && (has_columns || !cut.exprs.anchored[FG_LINE_ELEMENT].count))
            break;
        has_columns = cut.columns > 1;
        int most = most_packs(&cut), largest = cut.across || split ? THREADS : MOST_MEMBERS;
        for (int members = 1; members <= largest && members < 2 * cut.steps; members *= 2) {
            int64_t packs = fg_divide_up(cut.steps, members);
            bool scattered = !cut.across && packs > most && members < 32;
            if (scattered || (split && (packs <= most || members < 8)))
                continue;
            all[count++] = (fg_config){{members, (int)fg_min(packs, most) - 1, split}};
        }
    }
    return count;
}

FG_COST_TERMS struct {
    double efficiency;     /* as a share of main memory's rate */
    double reading_again;  /* as a share of the first reading */
    double chunk_us;       /* a thread's wait for its loads */
    double barrier_us;     /* a join through shared memory */
    double join_bytes;     /* what a thread's part in one round of a join is worth */
    double full_bytes;     /* in flight on a unit, to use all of its share of the rate */
    double burst_bytes;    /* that neighbours must read together to waste none */
    double row_bytes;      /* the same across lines, where no later pack shares their cache line */
    double unit_advantage; /* what one unit can read alone, over its share */
    double partial_us;     /* for each tally that passes between work-groups */
} model = {.efficiency = 0.88,
           .reading_again = 0.6,
           .chunk_us = 0.7,
           .barrier_us = 0.15,
           .join_bytes = 1.5,
           .full_bytes = 32768,
           .burst_bytes = 64,
           .row_bytes = 128,
           .unit_advantage = 2,
           .partial_us = 1.2e-4};

/* `given` counts the parts of a line that the launch before has measured, or is 0. */
static double estimate(const fg_task *task, const fg_config *config, int64_t given)
{
    const fg_target *target = task->target;
    int members = config->values[MEMBERS], held = 1 + config->values[MORE_PACKS];
    int split = config->values[SPLIT];
    division cut;
    divide(task->problem, split, &cut);
    int64_t steps = part_steps(target, &cut, config), chunks = fg_divide_up(steps, members * held);
    int64_t parts = fg_divide_up(cut.steps, steps), partitions = threads_of(members) / members;
    double groups = (double)(tile_groups(&cut, members) * parts);
    double threads = (double)(cut.tiles * members * parts);
    double pack_bytes = (double)(loaded_bytes(&cut) * cut.width);
    int64_t row_packs = fg_divide_up(cut.problem.shape[cut.problem.rank - 1], cut.width);
    int64_t together = cut.across ? partitions : members;
    double wanted = cut.across ? model.row_bytes : model.burst_bytes;
    double burst = together >= row_packs ? wanted
                                         : (double)together * pack_bytes /
                                               fmax(__builtin_popcount(streamed_slots(&cut)), 1);

    bool applies = cut.exprs.anchored[FG_LINE_ELEMENT].count;
    double again = !applies || given ? 0 : split ? 1 : 1 - 1 / (double)chunks;
    double read = (double)(fg_problem_count(&cut.problem) * loaded_bytes(&cut));
    double rounds = given ? 0 : log2(members) * (cut.across ? cut.width : 1);
    double bytes = fg_problem_bytes(task->problem) + read * again * model.reading_again +
                   threads * rounds * model.join_bytes;
    double in_flight = threads * pack_bytes * (double)fg_min(held, fg_divide_up(steps, members));
    double at_once = split && chunks > 1 && has_large_tallies(&cut) ? 2 : 1; /* chunks */
    double busy =
        fmin(at_once * in_flight / model.full_bytes, groups * model.unit_advantage) / target->units;
    double rate =
        target->bytes_rate * model.efficiency * fmin(busy, 1) * sqrt(fmin(burst / wanted, 1));
    double waiting = (double)chunks * (1 + again) * model.chunk_us / at_once;
    bool barriers = members > 1 && (cut.across || members > target->wave);
    double lines = (double)fg_lines_count(&cut.problem);
    double joining = given ? 2 * lines * (double)given * sizeof(fg_gpu_moments) / target->bytes_rate
                     : split ? lines * (double)parts * model.partial_us
                             : 0;
    return joining +
           (split ? 2 + (applies && split == THREE_LAUNCHES && !given) : 1) * target->launch_us +
           barriers * model.barrier_us + hypot(bytes / rate, waiting);
}

static double cost(const fg_task *task, const fg_config *config)
{
    return estimate(task, config, 0);
}

static void print_part(const char *name, const fg_expr *part, fg_text *text)
{
    static const fg_expr nothing = {1, .code = {{FG_CONSTANT, FG_F32}}};
    fg_print_expr(name, part->count ? part : &nothing, text);
}

static void define_lines(fg_launch *launch, const division *cut)
{
    static const char *const statistics[] = {"SUM",          "MEAN",  "PRODUCT", "MAXIMUM",
                                             "MINIMUM",      "PLACE", "MOMENTS", "SQUARES",
                                             "EXPONENTIALS", "PAIRS"};
    static const char *const spreads[] = {"NOTHING", "STATISTIC",   "NORMALIZED",
                                          "SOFTMAX", "LOG_SOFTMAX", "REMAINDER"};
    const fg_problem *problem = &cut->problem;
    const fg_lines *lines = &problem->lines;
    fg_text *text = &launch->prelude;
    for (int i = 0; i < FG_COUNT(statistics); i++)
        fg_text_add(text, "#define STATISTIC_%s %d\n", statistics[i], i == (int)lines->statistic);
    for (int i = 0; i < FG_COUNT(spreads); i++)
        fg_text_add(text, "#define SPREAD_%s %d\n", spreads[i], i == (int)lines->spread);
    int inner = problem->rank - 1;
    bool integers = fg_lines_are_integers(problem);
    fg_gpu_define_type(launch, "Term", integers ? FG_I64 : FG_F32);
    fg_gpu_define_type(launch, "Outcome",
                       integers || lines->statistic == FG_STATISTIC_PLACE ? FG_I64 : FG_F32);
    /* A logarithm near 0 would show the errors of rough exponentials. */
    fg_gpu_define(launch, "ROUGH",
                  lines->spread == FG_SPREAD_SOFTMAX && fg_problem_stores_halves(problem));
    fg_gpu_define(launch, "LAST", lines->last);
    fg_gpu_define(launch, "RANK", problem->rank);
    fg_gpu_define(launch, "ALONG", lines->axes);
    fg_gpu_define(launch, "WIDTH", cut->width);
    fg_gpu_define(launch, "RAGGED", inner == 0 || problem->shape[inner] % cut->width);
    static const char *const names[FG_LINE_ANCHORS] = {"Element", "Statistic", "Second",
                                                       "SampleVariance"};
    print_part("Partner", &cut->exprs.partner, text);
    print_part("Early", &cut->exprs.early, text);
    for (int i = 0; i < FG_LINE_ANCHORS; i++)
        print_part(names[i], &cut->exprs.anchored[i], text);
}

/* What the launches of one step have in common. */
typedef struct sharing {
    int64_t steps, parts, columns, length;
    fg_buffer partials, totals;
    const fg_buffer *buffers; /* for the slots, if another kernel has measured the lines */
} sharing;

static void append(const fg_task *task, const division *cut, int phase, const sharing *shared,
                   int members, int held, fg_recipe *recipe)
{
    static const char *const kernels[] = {"lines_whole", "lines_measure", "lines_join",
                                          "lines_apply", "lines_finish"};
    const fg_problem *problem = &cut->problem;
    fg_launch *launch = fg_gpu_launch(recipe, task->target, problem->wide, "lines.hip",
                                      kernels[phase], sizeof(fg_gpu_line_parameters));
    if (!launch)
        return;
    fg_gpu_line_parameters *given = launch->parameters;
    int64_t piece[FG_MAX_RANK] = {0}, stride = 1;
    piece[problem->rank - 1] = cut->width;
    given->space = fg_gpu_cut_space(problem, piece);
    given->tiles = cut->tiles;
    given->steps = cut->steps;
    given->parts = fg_gpu_divisor(shared->parts);
    given->part_steps = shared->steps;
    given->columns = fg_gpu_divisor(shared->columns);
    for (int axis = problem->rank - 1; axis >= 0; axis--) {
        given->column_strides[axis] = stride;
        stride *= fg_lines_run_along(problem, axis) ? 1 : problem->shape[axis];
    }
    given->length = shared->length;
    given->inverse_length = (float)(1 / (double)shared->length);
    given->epsilon = problem->lines.epsilon;
    if (phase != FG_PHASE_WHOLE) {
        fg_launch_point(recipe, launch, &given->partials, shared->partials);
        fg_launch_point(recipe, launch, &given->totals, shared->totals);
    }
    launch->main = phase == FG_PHASE_MEASURE;
    fg_gpu_spread(launch, tile_groups(cut, members) * (phase == FG_PHASE_JOIN ? 1 : shared->parts),
                  threads_of(members));
    fg_text_add(&launch->prelude, "#define KERNEL %s\n", kernels[phase]);
    fg_gpu_define(launch, "PHASE", phase);
    fg_gpu_define(launch, "MEASURED", shared->buffers && phase == FG_PHASE_JOIN);
    fg_gpu_define(launch, "MEMBERS", members);
    fg_gpu_define(launch, "HELD", held);
    fg_gpu_define(launch, "PREFETCHES", phase != FG_PHASE_WHOLE && has_large_tallies(cut));
    /* Few such work-groups fit a unit, so memory would idle while they compute. */
    bool looks_ahead = phase == FG_PHASE_WHOLE && !cut->across && members >= THREADS &&
                       cut->exprs.anchored[FG_LINE_ELEMENT].count;
    fg_gpu_define(launch, "LOOKS_AHEAD", looks_ahead);
    given->tiles_ahead = task->target->units * RESIDENT_THREADS / members;
    fg_problem bound = *problem;
    bound.before = cut->exprs.term;
    fg_gpu_bind_problem(recipe, launch, &bound, shared->buffers, &given->tensors);
    define_lines(launch, cut);
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    int members = config->values[MEMBERS], held = 1 + config->values[MORE_PACKS];
    division cut;
    divide(task->problem, config->values[SPLIT], &cut);
    sharing shared = {part_steps(task->target, &cut, config), .columns = cut.columns,
                      .length = fg_lines_length(task->problem)};
    shared.parts = fg_divide_up(cut.steps, shared.steps);
    if (!config->values[SPLIT]) {
        append(task, &cut, FG_PHASE_WHOLE, &shared, members, held, recipe);
        return;
    }
    int64_t bytes = fg_lines_count(task->problem) * FG_TALLY_BYTES;
    shared.totals = fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, bytes);
    shared.partials =
        fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, bytes * cut.columns * shared.parts);
    append(task, &cut, FG_PHASE_MEASURE, &shared, members, held, recipe);
    if (config->values[SPLIT] == TWO_LAUNCHES) {
        append(task, &cut, FG_PHASE_FINISH, &shared, members, held, recipe);
        return;
    }
    division lines = cut;
    lines.problem = *task->problem;
    count_packs(&lines, 1);
    append(task, &lines, FG_PHASE_JOIN, &shared, JOINING_MEMBERS, 1, recipe);
    if (cut.exprs.anchored[FG_LINE_ELEMENT].count)
        append(task, &cut, FG_PHASE_APPLY, &shared, members, held, recipe);
}

/* A configuration that was made for narrower packs could hold more than registers do. */
static bool is_in_range(const division *cut, const fg_config *config)
{
    int members = config->values[MEMBERS], more = config->values[MORE_PACKS];
    return members > 0 && !(members & (members - 1)) && config->values[SPLIT] >= UNSPLIT &&
           config->values[SPLIT] <= TWO_LAUNCHES &&
           members <= (cut->across ? THREADS : MOST_MEMBERS) && more >= 0 && more < most_packs(cut);
}

static bool holds(const fg_task *task, const fg_config *config)
{
    division cut;
    divide(task->problem, config->values[SPLIT], &cut);
    return fg_holds_where_it_applies(task, config) && is_in_range(&cut, config);
}

void fg_gpu_measured_choose(const fg_task *task, fg_config *config)
{
    division cut;
    divide(task->problem, THREE_LAUNCHES, &cut);
    double least = INFINITY;
    for (int members = 8; members <= THREADS; members *= 2) {
        int64_t packs = fg_min(fg_divide_up(cut.steps, members), most_packs(&cut));
        const fg_config tried = {{members, (int)packs - 1, THREE_LAUNCHES}};
        double time = estimate(task, &tried, 1);
        if (time < least) {
            least = time;
            *config = tried;
        }
    }
}

bool fg_gpu_measured_holds(const fg_task *task, const fg_config *config)
{
    division cut;
    divide(task->problem, THREE_LAUNCHES, &cut);
    return config->values[SPLIT] == THREE_LAUNCHES && is_in_range(&cut, config);
}

double fg_gpu_measured_cost(const fg_task *task, const fg_config *config, int64_t parts)
{
    return estimate(task, config, parts);
}

void fg_gpu_measured_append(const fg_task *task, const fg_config *config, fg_buffer moments,
                            int64_t parts, const fg_buffer *buffers, fg_recipe *recipe)
{
    division cut;
    divide(task->problem, THREE_LAUNCHES, &cut);
    division lines = cut;
    lines.problem = *task->problem;
    count_packs(&lines, 1);
    int64_t bytes = fg_lines_count(task->problem) * FG_TALLY_BYTES;
    sharing shared = {part_steps(task->target, &cut, config),
                      parts,
                      1,
                      fg_lines_length(task->problem),
                      moments,
                      fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, bytes),
                      buffers};
    append(task, &lines, FG_PHASE_JOIN, &shared, THREADS, 1, recipe);
    shared.parts = fg_divide_up(cut.steps, shared.steps);
    shared.columns = cut.columns;
    if (cut.exprs.anchored[FG_LINE_ELEMENT].count)
        append(task, &cut, FG_PHASE_APPLY, &shared, config->values[MEMBERS],
               1 + config->values[MORE_PACKS], recipe);
}

#define SOLVER(title, kind)                                             \
    &(const fg_solver){"gpu_" #title,      #title,                      \
                       FG_ANCHOR_LINES,    .gpu = true,                 \
                       .variant = (kind),  .applies = fg_lines_applies, \
                       .configs = configs, .cost = cost,                \
                       .build = build,     .holds = holds},

const fg_solver *const fg_gpu_line_solvers[] = {FG_EACH_LINE_KIND(SOLVER) NULL};
