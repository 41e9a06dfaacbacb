#include "kernels/gpu/lines/division.h"

#include <math.h>

#include "base/integer.h"
#include "kernels/gpu/launch.h"
#include "kernels/gpu/lines/measured.h"

enum {
    MOST_MEMBERS = 512,
    MOST_PACKS = 8,
    HELD_WORDS = 32,   /* the registers that a thread's terms may take */
    LOADED_WORDS = 64, /* and the tensors that they are made from */
    LONGEST_RUN = 128, /* that is taken as columns */
    SECTOR_BYTES = 32, /* the least that the cache reads or writes whole */
    GROUPS_FOR_A_UNIT = 4,
    FEWEST_CLUSTERED = 32, /* members; more partitions' posts would not fit shared memory */
};

void fg_line_count_packs(fg_line_division *self, int width)
{
    const fg_problem *problem = &self->problem;
    self->width = width;
    self->tiles = self->steps = 1;
    for (int axis = 0; axis < problem->rank; axis++)
        *(fg_lines_run_along(problem, axis) ? &self->steps : &self->tiles) *=
            fg_divide_up(problem->shape[axis], axis == problem->rank - 1 ? width : 1);
}

static bool joins_slowly(const fg_problem *problem)
{
    fg_statistic statistic = problem->lines.statistic;
    return fg_lines_are_integers(problem) || statistic == FG_STATISTIC_PLACE ||
           statistic == FG_STATISTIC_MOMENTS || statistic == FG_STATISTIC_PAIRS;
}

bool fg_line_has_large_tallies(const fg_line_division *cut)
{
    return cut->across && joins_slowly(&cut->problem);
}

void fg_line_divide(const fg_problem *problem, int split, fg_line_division *self)
{
    int inner = problem->rank - 1;
    self->problem = *problem;
    fg_lines_part(problem, &self->exprs);
    self->columns =
        split == THREE_LAUNCHES ? fg_lines_make_columns(&self->problem, LONGEST_RUN) : 1;
    self->across = !fg_lines_run_along(&self->problem, inner);
    int widest = fg_line_has_large_tallies(self) ? 4 : 8;
    fg_line_count_packs(self, (int)fg_min(fg_gpu_pack_width(&self->problem, ~0u, inner), widest));
}

/* The slots that are loaded anew for each element of a line. */
static unsigned streamed_slots(const fg_line_division *cut)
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

int64_t fg_line_loaded_bytes(const fg_line_division *cut)
{
    int64_t bytes = 0;
    for (unsigned slots = streamed_slots(cut); slots; slots &= slots - 1)
        bytes += (int64_t)fg_dtype_size(cut->problem.slots[__builtin_ctz(slots)].dtype);
    return fg_max(bytes, 1);
}

static int most_packs(const fg_line_division *cut)
{
    int words = fg_lines_are_integers(&cut->problem) ? 2 : 1; /* pairs may take twice as many */
    int64_t elements = fg_min(HELD_WORDS / words, 4 * LOADED_WORDS / fg_line_loaded_bytes(cut));
    return (int)fg_max(fg_min(elements / cut->width, MOST_PACKS), 1);
}

int fg_line_threads(int members) { return (int)fg_max(members, THREADS); }

int64_t fg_line_tile_groups(const fg_line_division *cut, int members)
{
    return fg_divide_up(cut->tiles, fg_line_threads(members) / members);
}

/* Between launches they are whole chunks, and as few as will fill the device. */
int64_t fg_line_part_steps(const fg_target *target, const fg_line_division *cut,
                           const fg_config *config)
{
    int members = config->values[MEMBERS];
    if (!config->values[SPLIT])
        return cut->steps;
    if (config->values[SPLIT] == CLUSTER)
        return fg_round_up(fg_divide_up(cut->steps, config->values[PEERS]), members);
    /* Large tallies take long to join, so there are no more work-groups than run at once. */
    int64_t groups = fg_line_tile_groups(cut, members);
    int resident = cut->problem.lines.statistic == FG_STATISTIC_PAIRS ? 2 : 3;
    int64_t parts = fg_line_has_large_tallies(cut)
                        ? fg_max(target->units * resident / groups, 1)
                        : fg_divide_up(target->units * GROUPS_FOR_A_UNIT, groups);
    if (config->values[SPLIT] == TWO_LAUNCHES)
        parts = fg_min(parts, members);
    return fg_round_up(fg_divide_up(cut->steps, parts), members * (1 + config->values[MORE_PACKS]));
}

/* A line must have two parts at least: st.async is an error in a cluster of one. */
static bool can_cluster(const fg_target *target, const fg_line_division *cut, int members,
                        int peers)
{
    return fg_target_has(target, FG_CLUSTERS) && members >= FEWEST_CLUSTERED && peers > 1 &&
           peers <= FG_MOST_PEERS && cut->steps > members &&
           fg_line_tile_groups(cut, members) <=
               fg_gpu_most_groups(fg_line_threads(members)) / peers;
}

/* Each work-group waits for the slowest of its cluster, so the smallest that holds a tile in
 * registers is offered, and the largest, which may fill the device better. */
static int cluster_configs(const fg_task *task, const fg_line_division *cut, int members,
                           fg_config *all)
{
    int count = 0, most = most_packs(cut);
    int64_t packs = fg_divide_up(cut->steps, members), needed = fg_divide_up(packs, most);
    const int sizes[] = {(int)fg_min(needed, FG_MOST_PEERS), FG_MOST_PEERS};
    for (int i = 0; needed > 1 && i <= (needed < FG_MOST_PEERS); i++) {
        int held = (int)fg_min(fg_divide_up(packs, sizes[i]), most);
        /* Tallies across lines take so long to join that all must run at once. */
        bool crowded =
            cut->across && fg_line_tile_groups(cut, members) * sizes[i] > 2 * task->target->units;
        if (!crowded && can_cluster(task->target, cut, members, sizes[i]))
            all[count++] = (fg_config){{members, held - 1, CLUSTER, sizes[i]}};
    }
    return count;
}

static int all_cluster_configs(const fg_task *task, bool has_columns, fg_config *all)
{
    fg_line_division cut;
    fg_line_divide(task->problem, CLUSTER, &cut);
    int64_t run_bytes = cut.problem.shape[cut.problem.rank - 1] * fg_line_loaded_bytes(&cut);
    if (has_columns && run_bytes % SECTOR_BYTES)
        return 0;
    int members = cut.across ? FEWEST_CLUSTERED : THREADS;
    int64_t packs = FG_MOST_PEERS * most_packs(&cut);
    if (cut.steps > members * packs && (cut.across || !joins_slowly(&cut.problem)))
        members *= 2;
    /* Only lines that lie in long runs gain if some must be read again. */
    if (cut.steps > members * packs && (cut.across || has_columns))
        return 0;
    return cluster_configs(task, &cut, members, all);
}

int fg_line_configs(const fg_task *task, fg_config all[FG_MAX_CONFIGS])
{
    int count = 0;
    bool has_columns = false; /* which only three launches read in whole cache lines */
    for (int split = UNSPLIT; split <= TWO_LAUNCHES; split++) {
        fg_line_division cut;
        fg_line_divide(task->problem, split, &cut);
        if (split == TWO_LAUNCHES && (has_columns || !cut.exprs.anchored[FG_LINE_ELEMENT].count))
            break;
        has_columns |= cut.columns > 1;
        int most = most_packs(&cut), largest = cut.across || split ? THREADS : MOST_MEMBERS;
        for (int members = 1; members <= largest && members < 2 * cut.steps; members *= 2) {
            int64_t packs = fg_divide_up(cut.steps, members);
            bool scattered = !cut.across && packs > most && members < 32;
            if (scattered || (split && (packs <= most || members < 8)))
                continue;
            all[count++] = (fg_config){{members, (int)fg_min(packs, most) - 1, split}};
        }
    }
    return count + all_cluster_configs(task, has_columns, all + count);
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
    double cluster_us;     /* a join through a cluster */
    double cluster_rounds; /* that it is worth, for each doubling of the cluster */
} model = {.efficiency = 0.88,
           .reading_again = 0.6,
           .chunk_us = 0.7,
           .barrier_us = 0.15,
           .join_bytes = 1.5,
           .full_bytes = 32768,
           .burst_bytes = 64,
           .row_bytes = 128,
           .unit_advantage = 2,
           .partial_us = 1.2e-4,
           .cluster_us = 0.5,
           .cluster_rounds = 4};

/* `given` counts the parts of a line that the launch before has measured, or is 0. */
static double estimate(const fg_task *task, const fg_config *config, int64_t given)
{
    const fg_target *target = task->target;
    int members = config->values[MEMBERS], held = 1 + config->values[MORE_PACKS];
    bool clustered = config->values[SPLIT] == CLUSTER;
    int split = clustered ? UNSPLIT : config->values[SPLIT];
    fg_line_division cut;
    fg_line_divide(task->problem, split, &cut);
    int64_t steps = fg_line_part_steps(target, &cut, config),
            chunks = fg_divide_up(steps, members * held);
    int64_t parts = fg_divide_up(cut.steps, steps), partitions = fg_line_threads(members) / members;
    double groups = (double)(fg_line_tile_groups(&cut, members) * parts);
    double threads = (double)(cut.tiles * members * parts);
    double pack_bytes = (double)(fg_line_loaded_bytes(&cut) * cut.width);
    int64_t row_packs = fg_divide_up(cut.problem.shape[cut.problem.rank - 1], cut.width);
    int64_t together = cut.across ? partitions : members;
    double wanted = cut.across && !clustered ? model.row_bytes : model.burst_bytes;
    double burst = together >= row_packs ? wanted
                                         : (double)together * pack_bytes /
                                               fmax(__builtin_popcount(streamed_slots(&cut)), 1);

    bool applies = cut.exprs.anchored[FG_LINE_ELEMENT].count;
    double again = !applies || given ? 0 : split ? 1 : 1 - 1 / (double)chunks;
    double read = (double)(fg_problem_count(&cut.problem) * fg_line_loaded_bytes(&cut));
    double rounds = given ? 0 : log2(members) * (cut.across ? cut.width : 1);
    rounds += clustered ? model.cluster_rounds * log2((double)parts) : 0;
    double bytes = fg_problem_bytes(task->problem) + read * again * model.reading_again +
                   threads * rounds * model.join_bytes;
    double in_flight = threads * pack_bytes * (double)fg_min(held, fg_divide_up(steps, members));
    double at_once = split && chunks > 1 && fg_line_has_large_tallies(&cut) ? 2 : 1; /* chunks */
    double busy =
        fmin(at_once * in_flight / model.full_bytes, groups * model.unit_advantage) / target->units;
    double rate =
        target->bytes_rate * model.efficiency * fmin(busy, 1) * sqrt(fmin(burst / wanted, 1));
    double waiting = (double)chunks * (1 + again) * model.chunk_us / at_once;
    bool barriers = members > 1 && (cut.across || members > target->wave);
    double lines = (double)fg_lines_count(&cut.problem);
    double joining = given ? 2 * lines * (double)given * sizeof(fg_gpu_moments) / target->bytes_rate
                     : split ? lines * (double)parts * model.partial_us
                             : clustered * model.cluster_us;
    return joining +
           (split ? 2 + (applies && split == THREE_LAUNCHES && !given) : 1) * target->launch_us +
           barriers * model.barrier_us + hypot(bytes / rate, waiting);
}

double fg_line_cost(const fg_task *task, const fg_config *config)
{
    return estimate(task, config, 0);
}

/* A configuration that was made for narrower packs could hold more than registers do. */
static bool is_in_range(const fg_line_division *cut, const fg_config *config)
{
    int members = config->values[MEMBERS], more = config->values[MORE_PACKS];
    return members > 0 && !(members & (members - 1)) && config->values[SPLIT] >= UNSPLIT &&
           config->values[SPLIT] <= CLUSTER && members <= (cut->across ? THREADS : MOST_MEMBERS) &&
           more >= 0 && more < most_packs(cut);
}

bool fg_line_holds(const fg_task *task, const fg_config *config)
{
    fg_line_division cut;
    fg_line_divide(task->problem, config->values[SPLIT], &cut);
    return fg_holds_where_it_applies(task, config) && is_in_range(&cut, config) &&
           (config->values[SPLIT] != CLUSTER ||
            can_cluster(task->target, &cut, config->values[MEMBERS], config->values[PEERS]));
}

void fg_gpu_measured_choose(const fg_task *task, fg_config *config)
{
    fg_line_division cut;
    fg_line_divide(task->problem, THREE_LAUNCHES, &cut);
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
    fg_line_division cut;
    fg_line_divide(task->problem, THREE_LAUNCHES, &cut);
    return config->values[SPLIT] == THREE_LAUNCHES && is_in_range(&cut, config);
}

double fg_gpu_measured_cost(const fg_task *task, const fg_config *config, int64_t parts)
{
    return estimate(task, config, parts);
}
