#include "fusion/link.h"

#include <string.h>

#include "ops/lines.h"

static bool can_pass(fg_dtype dtype) { return fg_is_float(dtype) || fg_is_byte(dtype); }

static bool can_be_link(const fg_graph *graph, const fg_step *step)
{
    const fg_node *anchor = fg_region_anchor(graph, step->region);
    if (!anchor || anchor->no_fuse || graph->values[anchor->out[0]].is_computed || step->fallback ||
        step->parts.count != 1)
        return false;
    const fg_problem *problem = step->parts.list->problem;
    bool forward = problem->anchor == FG_ANCHOR_CONV && problem->conv.direction == FG_FORWARD;
    return (forward || problem->anchor == FG_ANCHOR_POOL) && anchor->uses[0].windowed &&
           can_pass(problem->slots[FG_SLOT_X].dtype);
}

static bool is_training_norm(const fg_graph *graph, const fg_step *step)
{
    const fg_node *anchor = fg_region_anchor(graph, step->region);
    return anchor && !anchor->no_fuse && !step->fallback && step->parts.count == 1 &&
           step->parts.list->problem->anchor == FG_ANCHOR_LINES &&
           step->parts.list->problem->lines.kind == FG_LINES_TRAIN_SPATIAL;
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
                (fg_is_elementwise(reader)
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

/* Whether anything needs the result of `from` in memory. */
static bool is_kept(const fg_layouts *layouts, const fg_step *from, const fg_step *to)
{
    return is_training_norm(layouts->graph, to) ||
           fg_layouts_escapes(layouts, to->region, result_of(layouts->graph, from));
}

static const char *name_of(const fg_graph *graph, const fg_step *step)
{
    const fg_node *anchor = fg_region_anchor(graph, step->region);
    return (anchor ? anchor : &graph->nodes[step->region.nodes[0]])->info.name;
}

/* Whether `to` reads all that `from` stores, and through one slot. */
static bool feeds(const fg_layouts *layouts, const fg_step *from, const fg_step *to, fg_reason *why)
{
    const fg_graph *graph = layouts->graph;
    bool normalizes = is_training_norm(graph, to) && can_be_link(graph, from) &&
                      from->parts.list->problem->anchor == FG_ANCHOR_CONV &&
                      fg_region_anchor(graph, to->region)->in[0] == result_of(graph, from);
    const fg_step *unfit = !can_be_link(graph, from)                ? from
                           : !normalizes && !can_be_link(graph, to) ? to
                                                                    : NULL;
    if (unfit)
        return why &&
               fg_refuse(why,
                         "joins only forward convolutions and poolings of floats or bytes that may "
                         "fuse, and '%s' is none",
                         name_of(graph, unfit));
    int value = result_of(graph, from);
    const fg_tensor *passed = &graph->values[value].tensor;
    if (__builtin_popcount(fg_expr_slots(&from->parts.list->problem->after, FG_STORE)) != 1 ||
        !can_pass(passed->dtype))
        return why &&
               fg_refuse(why, "needs the step of '%s' to have one result, of floats or bytes",
                         name_of(graph, from));
    unsigned slots = slots_in(to, value);
    if (last_node(from) > to->region.nodes[0] || !is_read_plainly(graph, value, to->region) ||
        __builtin_popcount(slots) != 1)
        return why &&
               fg_refuse(
                   why,
                   "needs the step of '%s' to read '%s' once, as its image or element by element",
                   name_of(graph, to), passed->name);
    return slots == 1u << FG_SLOT_X || normalizes || !is_kept(layouts, from, to) ||
           (why && fg_refuse(why, "needs '%s' to have no other reader", passed->name));
}

bool fg_chain_can_join(const fg_layouts *layouts, const fg_step *links, int count, fg_reason *why)
{
    if (count > FG_MAX_LINKS)
        return why && fg_refuse(why, "joins at most %d steps, not %d", FG_MAX_LINKS, count);
    for (int i = 1; i < count; i++) {
        if (!feeds(layouts, &links[i - 1], &links[i], why))
            return false;
        /* No link may read from memory what the same kernel writes. */
        for (int earlier = 0; earlier < i - 1; earlier++) {
            int value = result_of(layouts->graph, &links[earlier]);
            if (slots_in(&links[i], value))
                return why && fg_refuse(why, "cannot pass '%s' over a step",
                                        layouts->graph->values[value].tensor.name);
        }
    }
    return true;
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
        chain->fed[i] =
            i ? __builtin_ctz(slots_in(&links[i], result_of(layouts->graph, &links[i - 1]))) : -1;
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

bool fg_is_measured(const fg_graph *graph, fg_region region, int value)
{
    bool convolves = false;
    for (int position = 0; position < region.count; position++) {
        const fg_node *node = &graph->nodes[region.nodes[position]];
        convolves |= node->family == FG_FAMILY_CONV;
        if (convolves && fg_node_is_line_op(node, FG_BATCHNORM_TRAIN) && node->in[0] == value)
            return true;
    }
    return false;
}

bool fg_region_stores(const fg_layouts *layouts, fg_region region, int value)
{
    return fg_layouts_escapes(layouts, region, value) ||
           fg_is_measured(layouts->graph, region, value);
}
