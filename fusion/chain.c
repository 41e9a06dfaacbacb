/* Only neighbours in the schedule are joined, so no cycle can arise. Every run of up to
 * FG_MAX_LINKS steps is put to the solvers, and one pass finds the runs that save most together. */
#include "fusion/chain.h"

#include <math.h>
#include <string.h>

/* What a run saves when an option insists on it; and at least, when a stored decision does. */
static const double FORCED_US = 1e9, RECALLED_US = 1e-3;

typedef struct proposal {
    fg_step step;
    double saving; /* in microseconds; 0 if its steps stay apart */
    const struct proposal *earlier;
} proposal;

/* The best way to run the steps before some step. */
typedef struct prefix {
    double saving;
    const proposal *last; /* NULL if the last of them stands alone */
} prefix;

typedef struct chainer {
    const fg_request *request;
    fg_schedule *schedule;
    fg_arena *arena;
    fg_table solved; /* indices into `solutions` by their chains, so that equal ones share one */
    fg_solution *solutions;
    int solution_count;
    const proposal *offered; /* the latest of those that have a solver */
    fg_table recorded;
} chainer;

static bool can_be_link(const fg_graph *graph, const fg_step *step)
{
    const fg_node *anchor = fg_region_anchor(graph, step->region);
    if (!anchor || anchor->no_fuse || step->fallback || step->parts.count != 1)
        return false;
    const fg_problem *problem = step->parts.list->problem;
    bool forward = anchor->family == FG_FAMILY_CONV && anchor->settings.direction == FG_FORWARD;
    return (forward || anchor->family == FG_FAMILY_POOL) && problem->anchor != FG_ANCHOR_MAP &&
           fg_is_float(problem->slots[FG_SLOT_X].dtype);
}

/* Whether the region reads the value only as its anchor's X, or elementwise and whole. */
static bool is_read_plainly(const fg_graph *graph, int index, fg_region region)
{
    const fg_tensor *value = &graph->values[index].tensor;
    for (int i = 0; i < region.count; i++) {
        const fg_node *reader = &graph->nodes[region.nodes[i]];
        const fg_tensor *result = &graph->values[reader->out[0]].tensor;
        for (int operand = 0; operand < reader->in_count; operand++)
            if (reader->in[operand] == index &&
                (reader->family == FG_FAMILY_ELEMENTWISE
                     ? !fg_tensor_has_shape(value, result->shape, result->rank)
                     : operand > 0))
                return false;
    }
    return true;
}

static int last_node(const fg_step *step) { return step->region.nodes[step->region.count - 1]; }

static int result_of(const fg_graph *graph, const fg_step *step)
{
    return graph->nodes[last_node(step)].out[0];
}

/* The step's slots that lie in a value's own storage, as a bit mask. */
static unsigned slots_in(const fg_step *step, int value)
{
    unsigned slots = 0;
    for (int slot = 0; slot < step->parts.list->problem->slot_count; slot++)
        slots |= (unsigned)(step->parts.list->places[slot].storage == value) << slot;
    return slots;
}

/* Whether anything but `to` needs the result of `from`. */
static bool is_kept(const fg_layouts *layouts, const fg_step *from, const fg_step *to)
{
    return fg_layouts_escapes(layouts, to->region, result_of(layouts->graph, from));
}

/* The one slot through which `to` reads all that `from` stores, or -1. */
static int fed_slot(const fg_layouts *layouts, const fg_step *from, const fg_step *to)
{
    const fg_graph *graph = layouts->graph;
    int value = result_of(graph, from);
    if (!can_be_link(graph, from) || !can_be_link(graph, to) ||
        last_node(from) > to->region.nodes[0] ||
        __builtin_popcount(fg_expr_slots(&from->parts.list->problem->after, FG_STORE)) != 1 ||
        !fg_is_float(graph->values[value].tensor.dtype) ||
        !is_read_plainly(graph, value, to->region))
        return -1;
    unsigned slots = slots_in(to, value);
    if (__builtin_popcount(slots) != 1 || (slots != 1u << FG_SLOT_X && is_kept(layouts, from, to)))
        return -1;
    return __builtin_ctz(slots);
}

fg_status fg_chain_join(const fg_layouts *layouts, const fg_step *links, int count, fg_step *step)
{
    int node_count = 0;
    for (int i = 0; i < count; i++)
        node_count += links[i].region.count;
    int *nodes = FG_NEW(layouts->arena, int, node_count);
    fg_part *parts = FG_NEW(layouts->arena, fg_part, count);
    fg_chain *chain = FG_NEW(layouts->arena, fg_chain, 1);
    if (!nodes || !parts || !chain)
        return fg_out_of_memory();
    *step = (fg_step){.region = {nodes}, .parts = {parts, count, .chain = chain}};
    chain->count = count;
    for (int i = 0; i < count; i++) {
        fg_region region = links[i].region;
        memcpy(nodes + step->region.count, region.nodes, (size_t)region.count * sizeof *nodes);
        step->region.count += step->link_nodes[i] = region.count;
        parts[i] = *links[i].parts.list;
        chain->links[i] = parts[i].problem;
        chain->fed[i] = i ? fed_slot(layouts, &links[i - 1], &links[i]) : -1;
        chain->kept[i] = i + 1 < count && is_kept(layouts, &links[i], &links[i + 1]);
        step->parts.key = fg_hash_integer(fg_hash_join(step->parts.key, links[i].parts.key),
                                          2 * chain->fed[i] + chain->kept[i]);
    }
    return FG_OK;
}

void fg_chain_commit(fg_layouts *layouts, const fg_step *step)
{
    for (int i = 1; i < step->parts.count; i++) {
        fg_place place = step->parts.list[i].places[step->parts.chain->fed[i]];
        if (!step->parts.chain->kept[i - 1])
            layouts->storages[place.storage].kind = FG_STORAGE_NONE;
    }
}

static fg_status solve(chainer *self, fg_step *step, const fg_decision *decision,
                       const char *origin)
{
    bool shareable = !fg_request_bans(self->request, step->region);
    int twin = shareable ? fg_table_find(&self->solved, fg_step_key(step)) : -1;
    if (twin >= 0 && self->solutions) {
        step->solution = self->solutions[twin];
        return FG_OK;
    }
    FG_TRY(fg_select(self->request, step->region, &step->parts, decision, origin, self->arena,
                     &step->solution));
    if (!shareable)
        return FG_OK;
    fg_solution *kept = FG_APPEND(self->arena, self->solutions, self->solution_count);
    if (!kept ||
        !fg_table_set(&self->solved, self->arena, fg_step_key(step), self->solution_count - 1))
        return fg_out_of_memory();
    *kept = step->solution;
    return FG_OK;
}

/* Lists, with the step that a chain would begin with, why a solver does not run that chain. */
static fg_status reject(chainer *self, fg_step *first, int count, fg_rejection rejection)
{
    fg_solution *solution = &first->solution;
    fg_rejection *all = FG_NEW(self->arena, fg_rejection, solution->rejected_count + 1);
    rejection.reason =
        fg_arena_format(self->arena, "for a chain of %d steps: %s", count, rejection.reason);
    if (!all || !rejection.reason)
        return fg_out_of_memory();
    for (int i = 0; i < solution->rejected_count; i++)
        all[i] = solution->rejected[i];
    all[solution->rejected_count++] = rejection;
    solution->rejected = all;
    return FG_OK;
}

/* What a chain that has a solver saves, or 0 and why not. `origin` made `decision`, if not NULL. */
static double weigh(const chainer *self, const fg_step *step, const fg_step *links,
                    const fg_decision *decision, const char *origin, fg_reason *why)
{
    const fg_plan_options *options = &self->request->options;
    const fg_solution *solution = &step->solution;
    if (options->fusion == FG_FUSION_REQUIRED || solution->insisted)
        return FORCED_US * (step->parts.count - 1) * (step->parts.count - 1) - solution->cost;
    double apart = 0;
    for (int i = 0; i < step->parts.count; i++) {
        if (links[i].solution.insisted)
            return fg_refuse(why, "%s is asked for or preferred", links[i].solution.solver->name);
        apart += links[i].solution.least_cost;
    }
    if (origin && !decision->solver[0])
        return fg_refuse(why, "%s keeps the steps apart", origin);
    if (origin && !strcmp(decision->solver, solution->solver->name))
        return fmax(apart - solution->least_cost, RECALLED_US);
    fg_refuse(why, "estimated at %.1f us against %.1f us", solution->cost, apart);
    return fmax(apart - solution->cost, 0);
}

static fg_status propose(chainer *self, fg_step *links, int count, proposal *made)
{
    const fg_request *request = self->request;
    fg_step *step = &made->step;
    FG_TRY(fg_chain_join(&self->schedule->layouts, links, count, step));
    fg_decision decision = {0};
    const char *origin =
        request->recall ? request->recall(request->user, fg_step_key(step), &decision) : NULL;
    FG_TRY(solve(self, step, origin ? &decision : NULL, origin));
    const fg_solution *solution = &step->solution;
    for (int i = 0; i < solution->rejected_count; i++)
        FG_TRY(reject(self, links, count, solution->rejected[i]));
    if (!solution->solver)
        return FG_OK;
    fg_reason why = {0};
    made->saving = weigh(self, step, links, &decision, origin, &why);
    const char *reason = made->saving > 0 ? "a chain that overlaps it saves more" : why.text;
    step->scratch_bytes = solution->recipes->scratch_bytes;
    made->earlier = self->offered;
    self->offered = made;
    return reject(self, links, count, (fg_rejection){solution->solver->name, reason});
}

/* Fills best[end] from the chains that end just before step `end`, of at most `longest` links. */
static fg_status extend(chainer *self, prefix *best, int end, int longest)
{
    best[end] = (prefix){best[end - 1].saving};
    for (int count = 2; count <= longest; count++) {
        fg_step *links = self->schedule->steps + end - count;
        /* No link may read from memory what the same kernel writes. */
        for (int i = 2; i < count; i++)
            if (slots_in(&links[i], result_of(self->schedule->layouts.graph, links)))
                return FG_OK;
        proposal *made = FG_NEW(self->arena, proposal, 1);
        if (!made)
            return fg_out_of_memory();
        FG_TRY(propose(self, links, count, made));
        double saving = best[end - count].saving + made->saving;
        if (made->saving > 0 && saving > best[end].saving)
            best[end] = (prefix){saving, made};
    }
    return FG_OK;
}

/* Only the first decision for equal chains counts. */
static fg_status record(chainer *self, const fg_step *step, fg_decision decision)
{
    if (fg_table_find(&self->recorded, fg_step_key(step)) >= 0)
        return FG_OK;
    return fg_table_set(&self->recorded, self->arena, fg_step_key(step), 0)
               ? fg_schedule_record(self->schedule, step, decision)
               : fg_out_of_memory();
}

fg_status fg_chains_choose(const fg_request *request, fg_schedule *schedule)
{
    fg_layouts *layouts = &schedule->layouts;
    chainer self = {request, schedule, layouts->arena};
    fg_step *steps = schedule->steps;
    int total = schedule->step_count;
    prefix *best = FG_NEW(self.arena, prefix, total + 1);
    if (!best)
        return fg_out_of_memory();
    for (int end = 2, run = 1; end <= total; end++) {
        run = fed_slot(layouts, &steps[end - 2], &steps[end - 1]) < 0 ? 1 : run + 1;
        FG_TRY(extend(&self, best, end, run < FG_MAX_LINKS ? run : FG_MAX_LINKS));
    }
    /* The chosen steps gather at the end of the list. */
    int first = total;
    for (int end = total; end > 0;) {
        const fg_step *step = best[end].last ? &best[end].last->step : &steps[end - 1];
        if (best[end].last) {
            fg_chain_commit(layouts, step);
            FG_TRY(record(&self, step, fg_solution_decision(&step->solution, &step->parts)));
        }
        end -= best[end].last ? step->parts.count : 1;
        steps[--first] = *step;
    }
    schedule->steps += first;
    schedule->step_count -= first;
    for (const proposal *made = self.offered; made; made = made->earlier)
        FG_TRY(record(&self, &made->step, (fg_decision){0}));
    return FG_OK;
}
