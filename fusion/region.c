#include "fusion/region.h"

#include <stdlib.h>

#include "base/integer.h"
#include "ops/elementwise.h"
#include "ops/lines.h"
#include "ops/scan.h"

/* Nodes are visited in order, and each joins the group of one of its operands or starts its own.
 * Groups run in the order of `position`. A node may join a group that runs after all its other
 * operands' groups; and a group that nothing else has read from yet may move to the end. Neither
 * can make a cycle. A group is known by the index of a node. */
typedef struct group {
    int parent; /* itself, or the group that took it in */
    int position;
    int size;
    int model;                 /* a value of the shape that a node must have to join */
    bool open;                 /* elementwise nodes may join */
    bool anchored;             /* it has a node that is not elementwise */
    bool read;                 /* by another group */
    const fg_node *recurrence; /* its anchor, if that is one */
} group;

typedef struct matcher {
    const fg_graph *graph;
    group *groups;
    /* For each node, the last anchor from which it is made elementwise, and the last that it meets
     * before its floats are integers again or reach an anchor. */
    int *follows, *meets;
} matcher;

static group *group_of(const matcher *self, int node)
{
    group *groups = self->groups;
    while (groups[node].parent != node)
        node = groups[node].parent = groups[groups[node].parent].parent;
    return &groups[node];
}

static group *source_of(const matcher *self, int value)
{
    const fg_value *operand = &self->graph->values[value];
    return operand->source == FG_FROM_NODE ? group_of(self, operand->producer) : NULL;
}

static bool same_shape(const matcher *self, int a, int b)
{
    const fg_tensor *other = &self->graph->values[b].tensor;
    return fg_tensor_has_shape(&self->graph->values[a].tensor, other->shape, other->rank);
}

/* Whether the node reads a norm's mean or deviation from the group, whose exprs keep those apart.
 */
static bool reads_statistic(const matcher *self, const fg_node *node, const group *source)
{
    for (int i = 0; i < node->in_count; i++) {
        if (source_of(self, node->in[i]) != source)
            continue;
        const fg_node *maker = &self->graph->nodes[self->graph->values[node->in[i]].producer];
        if (maker->family == FG_FAMILY_LINES && maker->out[0] != node->in[i])
            return true;
    }
    return false;
}

/* The group of a node's operand, if it is open and has the shape at which the node reads it. */
static group *joinable(const matcher *self, const fg_node *node, int operand)
{
    const fg_value *from = &self->graph->values[node->in[operand]];
    const fg_value *to = &self->graph->values[node->out[0]];
    group *source = source_of(self, node->in[operand]);
    if (!source || !source->open || from->is_computed != to->is_computed)
        return NULL;
    bool reduced = node->family == FG_FAMILY_LINES && !operand && fg_tensor_count(&from->tensor);
    int model = reduced ? node->in[0] : node->out[0];
    bool alike =
        same_shape(self, node->in[operand], model) && same_shape(self, source->model, model);
    return alike && !reads_statistic(self, node, source) ? source : NULL;
}

static bool runs_last(const matcher *self, const fg_node *node, const group *candidate)
{
    for (int i = 0; i < node->in_count; i++) {
        const group *source = source_of(self, node->in[i]);
        if (source && source->position > candidate->position)
            return false;
    }
    return true;
}

static group *choose_host(const matcher *self, const fg_node *node)
{
    for (int i = 0; i < node->in_count; i++) {
        group *source = node->uses[i].role == FG_ROLE_PROLOGUE ? joinable(self, node, i) : NULL;
        if (source && !source->anchored && !source->read)
            return source;
    }
    /* Codes that a later step will use stay codes until then. */
    int index = (int)(node - self->graph->nodes);
    if (fg_decodes(self->graph, node) && self->meets[index] > self->follows[index])
        return NULL;
    group *host = NULL;
    for (int i = 0; fg_is_elementwise(node) && i < node->in_count; i++) {
        group *source = joinable(self, node, i);
        if (!source || (source->read && !runs_last(self, node, source)))
            continue;
        if (!host || source->anchored > host->anchored ||
            (source->anchored == host->anchored && source->position > host->position))
            host = source;
    }
    return host;
}

static void take_in(group *host, group *guest)
{
    guest->parent = host->parent;
    host->size += guest->size;
    host->anchored |= guest->anchored;
    host->recurrence = host->recurrence ? host->recurrence : guest->recurrence;
}

static void place_node(const matcher *self, int index, bool fuse)
{
    const fg_node *node = &self->graph->nodes[index];
    group *own = &self->groups[index];
    *own = (group){.parent = index,
                   .position = index,
                   .size = 1,
                   .model = node->out[0],
                   .open = fuse && !node->no_fuse && !fg_only_moves(node),
                   .anchored = !fg_is_elementwise(node),
                   .recurrence = fg_is_recurrence(node) ? node : NULL};
    group *host = own->open ? choose_host(self, node) : NULL;
    if (host) {
        take_in(host, own);
        host->model = own->model;
        if (!host->read)
            host->position = index;
    }
    for (int i = 0; i < node->in_count; i++) {
        group *source = source_of(self, node->in[i]);
        if (!source || source == host)
            continue;
        bool in_expr =
            node->uses[i].role == FG_ROLE_ELEMENT || node->uses[i].role == FG_ROLE_PROLOGUE;
        if (host && !host->read && in_expr && joinable(self, node, i) && !source->anchored &&
            !source->read)
            take_in(host, source);
        else
            source->read = true;
    }
}

/* Whether the node reads the value with each axis along the same axis of its result. */
static bool reads_in_step(const matcher *self, const fg_node *node, int value)
{
    const fg_tensor *tensor = &self->graph->values[value].tensor;
    bool in_step = tensor->rank == fg_node_result(self->graph, node, 0)->rank;
    for (int i = 0; i < node->in_count; i++)
        for (int axis = 0; node->in[i] == value && axis < tensor->rank; axis++)
            in_step &= tensor->shape[axis] == 1 || node->uses[i].axis[axis] == axis;
    return in_step;
}

/* Whether `host` could compute all of the guest's results as it needs them, and store none. */
static bool feeds_only(const matcher *self, const group *guest, const group *host,
                       const fg_node *sum)
{
    const fg_graph *graph = self->graph;
    for (int node = 0; node < graph->node_count; node++) {
        if (group_of(self, node) != guest)
            continue;
        int index = graph->nodes[node].out[0];
        const fg_value *value = &graph->values[index];
        if (value->is_output || value->is_computed != graph->values[sum->out[0]].is_computed)
            return false;
        for (int i = 0; i < value->reader_count; i++) {
            const fg_node *reader = &graph->nodes[value->readers[i]];
            const group *own = group_of(self, value->readers[i]);
            if (own != guest && reader != sum &&
                (own != host || !reads_in_step(self, reader, index)))
                return false;
        }
    }
    return true;
}

/* Makes a selective scan of a sum and the recurrence that feeds it. Groups that nothing else reads
 * can join their reader without making a cycle. */
static void join_selective_scan(const matcher *self, int index)
{
    const fg_graph *graph = self->graph;
    const fg_node *sum = &graph->nodes[index];
    if (!fg_node_is_line_op(sum, FG_REDUCE_SUM))
        return;
    group *host = group_of(self, index), *states = joinable(self, sum, 0);
    if (!host->open || !states || !states->recurrence ||
        !fg_sums_states(graph, states->recurrence, sum) || !feeds_only(self, states, host, sum))
        return;
    take_in(host, states);
    /* The elementwise nodes before it may be a large share of the states' size themselves. */
    for (const fg_node *node = sum; node-- > graph->nodes;) {
        bool inside = group_of(self, (int)(node - graph->nodes)) == host;
        for (int i = 0; inside && i < node->in_count; i++) {
            group *source = source_of(self, node->in[i]);
            if (source && source->open && !source->anchored &&
                fg_node_operand(graph, node, i)->rank == fg_node_operand(graph, sum, 0)->rank &&
                feeds_only(self, source, host, sum))
                take_in(host, source);
        }
    }
    host->recurrence = NULL;
}

static void trace_anchors(const matcher *self)
{
    const fg_graph *graph = self->graph;
    for (int index = 0; index < graph->node_count; index++) {
        const fg_node *node = &graph->nodes[index];
        int *follows = &self->follows[index];
        *follows = fg_is_elementwise(node) ? -1 : index;
        for (int i = 0; i < node->in_count; i++)
            if (graph->values[node->in[i]].source == FG_FROM_NODE)
                *follows =
                    (int)fg_max(*follows, self->follows[graph->values[node->in[i]].producer]);
    }
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const fg_value *result = &graph->values[graph->nodes[index].out[0]];
        int *meets = &self->meets[index];
        *meets = self->follows[index];
        for (int i = 0; fg_is_float(result->tensor.dtype) && i < result->reader_count; i++) {
            const fg_node *reader = &graph->nodes[result->readers[i]];
            if (fg_is_elementwise(reader))
                *meets = (int)fg_max(*meets, self->meets[result->readers[i]]);
            else if (reader->uses->role == FG_ROLE_PROLOGUE)
                *meets = (int)fg_max(*meets, result->readers[i]);
        }
    }
}

fg_status fg_regions_match(const fg_graph *graph, bool fuse, fg_arena *arena, fg_regions *regions)
{
    int count = graph->node_count;
    matcher self = {graph, FG_NEW(arena, group, count), FG_NEW(arena, int, count),
                    FG_NEW(arena, int, count)};
    *regions = (fg_regions){FG_NEW(arena, fg_region, count)};
    int *members = FG_NEW(arena, int, count);
    int *next = FG_NEW(arena, int, count); /* for each position, where its next member goes */
    if (!self.groups || !self.follows || !self.meets || !regions->list || !members || !next)
        return fg_out_of_memory();
    trace_anchors(&self);
    for (int node = 0; node < count; node++)
        place_node(&self, node, fuse);
    for (int node = 0; node < count; node++)
        join_selective_scan(&self, node);

    /* A group's position is always one of its own nodes. */
    for (int node = 0, used = 0; node < count; node++) {
        const group *found = group_of(&self, node);
        if (found->position != node)
            continue;
        regions->list[regions->count++] = (fg_region){members + used, found->size};
        next[node] = used;
        used += found->size;
    }
    for (int node = 0; node < count; node++)
        members[next[group_of(&self, node)->position]++] = node;
    return FG_OK;
}

const fg_node *fg_region_anchor(const fg_graph *graph, fg_region region)
{
    for (int i = 0; i < region.count; i++)
        if (!fg_is_elementwise(&graph->nodes[region.nodes[i]]))
            return &graph->nodes[region.nodes[i]];
    return NULL;
}

const fg_node *fg_region_state_sum(const fg_graph *graph, fg_region region)
{
    const fg_node *anchor = fg_region_anchor(graph, region);
    if (!anchor || !fg_is_recurrence(anchor))
        return NULL;
    int done = 1 + fg_region_position(region, (int)(anchor - graph->nodes));
    return fg_region_anchor(graph, (fg_region){region.nodes + done, region.count - done});
}

static int compare_indices(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

int fg_region_position(fg_region region, int node)
{
    const int *found =
        bsearch(&node, region.nodes, (size_t)region.count, sizeof node, compare_indices);
    return found ? (int)(found - region.nodes) : -1;
}

bool fg_region_makes(const fg_graph *graph, fg_region region, int value)
{
    return graph->values[value].source == FG_FROM_NODE &&
           fg_region_position(region, graph->values[value].producer) >= 0;
}
