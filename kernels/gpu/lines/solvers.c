/* The launches of lines.hip. */
#include "base/integer.h"
#include "kernels/gpu/launch.h"
#include "kernels/gpu/lines/division.h"
#include "kernels/gpu/lines/measured.h"

enum {
    JOINING_MEMBERS = 64,
    RESIDENT_THREADS = 1024, /* on a unit, with the registers that they need */
    BYTES_AHEAD = 65536      /* for a unit; of more, the cache drops some before they are read */
};

static void print_part(const char *name, const fg_expr *part, fg_text *text)
{
    static const fg_expr nothing = {1, .code = {{FG_CONSTANT, FG_F32}}};
    fg_print_expr(name, part->count ? part : &nothing, text);
}

static void define_lines(fg_launch *launch, const fg_line_division *cut)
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
    bool clustered;
} sharing;

static void append(const fg_task *task, const fg_line_division *cut, int phase,
                   const sharing *shared, int members, int held, fg_recipe *recipe)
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
    fg_gpu_spread(launch,
                  fg_line_tile_groups(cut, members) * (phase == FG_PHASE_JOIN ? 1 : shared->parts),
                  fg_line_threads(members));
    fg_text_add(&launch->prelude, "#define KERNEL %s\n", kernels[phase]);
    fg_gpu_define(launch, "PHASE", phase);
    fg_gpu_define(launch, "CLUSTERED", shared->clustered);
    launch->cluster = shared->clustered ? (uint32_t)shared->parts : 0;
    fg_gpu_define(launch, "MEASURED", shared->buffers && phase == FG_PHASE_JOIN);
    fg_gpu_define(launch, "MEMBERS", members);
    fg_gpu_define(launch, "HELD", held);
    fg_gpu_define(launch, "PREFETCHES", phase != FG_PHASE_WHOLE && fg_line_has_large_tallies(cut));
    /* Few such work-groups fit a unit, so memory would idle while they compute. */
    bool looks_ahead = phase == FG_PHASE_WHOLE && !cut->across && members >= THREADS &&
                       cut->exprs.anchored[FG_LINE_ELEMENT].count;
    fg_gpu_define(launch, "LOOKS_AHEAD", looks_ahead);
    int64_t ahead =
        fg_min(BYTES_AHEAD / (fg_line_loaded_bytes(cut) * cut->width * held), RESIDENT_THREADS);
    given->tiles_ahead = task->target->units * ahead / (members * shared->parts);
    fg_problem bound = *problem;
    bound.before = cut->exprs.term;
    fg_gpu_bind_problem(recipe, launch, &bound, shared->buffers, &given->tensors);
    define_lines(launch, cut);
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    int members = config->values[MEMBERS], held = 1 + config->values[MORE_PACKS];
    fg_line_division cut;
    fg_line_divide(task->problem, config->values[SPLIT], &cut);
    sharing shared = {fg_line_part_steps(task->target, &cut, config), .columns = cut.columns,
                      .length = fg_lines_length(task->problem),
                      .clustered = config->values[SPLIT] == CLUSTER};
    shared.parts = fg_divide_up(cut.steps, shared.steps);
    if (!config->values[SPLIT] || shared.clustered) {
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
    fg_line_division lines = cut;
    lines.problem = *task->problem;
    fg_line_count_packs(&lines, 1);
    append(task, &lines, FG_PHASE_JOIN, &shared, JOINING_MEMBERS, 1, recipe);
    if (cut.exprs.anchored[FG_LINE_ELEMENT].count)
        append(task, &cut, FG_PHASE_APPLY, &shared, members, held, recipe);
}

void fg_gpu_measured_append(const fg_task *task, const fg_config *config, fg_buffer moments,
                            int64_t parts, const fg_buffer *buffers, fg_recipe *recipe)
{
    fg_line_division cut;
    fg_line_divide(task->problem, THREE_LAUNCHES, &cut);
    fg_line_division lines = cut;
    lines.problem = *task->problem;
    fg_line_count_packs(&lines, 1);
    int64_t bytes = fg_lines_count(task->problem) * FG_TALLY_BYTES;
    sharing shared = {fg_line_part_steps(task->target, &cut, config),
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

#define SOLVER(title, kind)                         \
    &(const fg_solver){"gpu_" #title,               \
                       #title,                      \
                       FG_ANCHOR_LINES,             \
                       .gpu = true,                 \
                       .variant = (kind),           \
                       .applies = fg_lines_applies, \
                       .configs = fg_line_configs,  \
                       .cost = fg_line_cost,        \
                       .build = build,              \
                       .holds = fg_line_holds},

const fg_solver *const fg_gpu_line_solvers[] = {FG_EACH_LINE_KIND(SOLVER) NULL};
