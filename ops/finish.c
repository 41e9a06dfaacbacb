/* Freezing a graph: names become indices, nodes are ordered and shapes are inferred. Whatever a
 * failed attempt has written is hidden from the queries, and written again by the next. */
#include <string.h>

#include "ops/draft.h"
#include "ops/op.h"

static fg_status resolve_operands(fg_graph *graph)
{
    for (fg_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (int i = 0; i < node->in_count; i++) {
            node->in[i] = fg_graph_find(graph, node->info.in[i]);
            if (node->in[i] < 0)
                return fg_node_blame(node,
                                     fg_graph_refuse_name(graph, node->info.in[i], FG_ERROR_GRAPH));
        }
    return FG_OK;
}

typedef struct visit {
    enum { UNSEEN, OPEN, PLACED } state;
    int reader;       /* the node that is waiting for this one, or -1 */
    int next_operand; /* the first whose producer may not be placed yet */
} visit;

/* A depth-first search that keeps its path in `visits`, so that no chain is too long for it. */
static fg_status sort_nodes(const fg_graph *graph, visit *visits, int *order)
{
    int placed = 0;
    for (int root = 0; root < graph->node_count; root++) {
        if (visits[root].state != UNSEEN)
            continue;
        visits[root] = (visit){OPEN, -1};
        for (int current = root; current >= 0;) {
            const fg_node *node = &graph->nodes[current];
            if (visits[current].next_operand == node->in_count) {
                visits[current].state = PLACED;
                order[placed++] = current;
                current = visits[current].reader;
                continue;
            }
            const fg_value *operand = &graph->values[node->in[visits[current].next_operand++]];
            if (operand->source != FG_FROM_NODE || visits[operand->producer].state == PLACED)
                continue;
            if (visits[operand->producer].state == OPEN)
                return fg_node_blame(node, fg_invalid("'%s' depends on this node's result, which "
                                                      "makes a cycle",
                                                      operand->tensor.name));
            visits[operand->producer] = (visit){OPEN, current};
            current = operand->producer;
        }
    }
    return FG_OK;
}

static fg_status infer_node(fg_graph *graph, fg_node *node)
{
    const fg_tensor *x = fg_node_operand(graph, node, 0);
    fg_tensor result = *x;
    memset(&node->settings, 0, sizeof node->settings);
    FG_TRY(node->op->infer(&(fg_inference){graph, node, x, &result}));
    bool inherits = result.rank == x->rank && x->layout == FG_CHANNELS_LAST;
    result.layout = inherits ? FG_CHANNELS_LAST : FG_CHANNELS_FIRST;
    result.data = NULL;
    for (int i = 0; i < node->out_count; i++) {
        result.name = node->info.out[i];
        if (i == 1)
            result.dtype = FG_I64;
        if (fg_tensor_accept(&result, &graph->values[node->out[i]].tensor) != FG_OK)
            return fg_invalid("the result '%s': %s", result.name, fg_last_error());
    }
    return FG_OK;
}

static fg_status mark_output(fg_graph *graph, const fg_draft_output *output, int *index)
{
    *index = fg_graph_find(graph, output->name);
    if (*index < 0)
        return fg_graph_refuse_name(graph, output->name, FG_ERROR_GRAPH);
    fg_value *value = &graph->values[*index];
    if (value->source != FG_FROM_NODE)
        return fg_invalid("'%s' is not a node's result; pass it through identity", output->name);
    if (value->is_output)
        return fg_invalid("'%s' is listed twice", output->name);
    value->is_output = true;
    if (output->layout != FG_LAYOUT_DEFAULT)
        fg_tensor_set_layout(&value->tensor, output->layout);
    return FG_OK;
}

static fg_status mark_outputs(fg_graph *graph)
{
    const fg_draft *draft = graph->draft;
    if (!draft->output_count)
        return fg_invalid("%sthe graph has no outputs", draft->origin);
    graph->outputs = FG_NEW(&graph->arena, int, draft->output_count);
    if (!graph->outputs)
        return fg_out_of_memory();
    for (int i = 0; i < graph->value_count; i++)
        graph->values[i].is_output = false;
    for (int i = 0; i < draft->output_count; i++)
        if (mark_output(graph, &draft->outputs[i], &graph->outputs[i]) != FG_OK)
            return fg_invalid("%soutput: %s", draft->outputs[i].origin, fg_last_error());
    graph->output_count = draft->output_count;
    return FG_OK;
}

/* `readers` has room for every operand of every node. */
static void link_values(fg_graph *graph, int *readers)
{
    for (int index = 0; index < graph->node_count; index++)
        for (int i = 0; i < graph->nodes[index].in_count; i++)
            graph->values[graph->nodes[index].in[i]].reader_count++;
    for (fg_value *value = graph->values; value < graph->values + graph->value_count; value++) {
        value->readers = readers;
        readers += value->reader_count;
        value->reader_count = 0;
    }
    for (int index = 0; index < graph->node_count; index++) {
        const fg_node *node = &graph->nodes[index];
        for (int i = 0; i < node->in_count; i++) {
            fg_value *value = &graph->values[node->in[i]];
            if (!value->reader_count || value->readers[value->reader_count - 1] != index)
                value->readers[value->reader_count++] = index;
        }
        for (int i = 0; i < node->out_count; i++)
            graph->values[node->out[i]].producer = index;
    }
}

static fg_status freeze(fg_graph *graph, const int *order)
{
    size_t operands = 0;
    for (int i = 0; i < graph->node_count; i++)
        operands += (size_t)graph->nodes[i].in_count;
    fg_node *sorted = FG_NEW(&graph->arena, fg_node, graph->node_count);
    int *readers = FG_NEW(&graph->arena, int, operands);
    if (!sorted || !readers)
        return fg_out_of_memory();
    for (int i = 0; i < graph->node_count; i++)
        memcpy(&sorted[i], &graph->nodes[order[i]], sizeof *sorted);
    graph->nodes = sorted;
    link_values(graph, readers);
    graph->finished = true;
    return FG_OK;
}

static fg_status finish(fg_graph *graph, fg_arena *scratch)
{
    visit *visits = FG_NEW(scratch, visit, graph->node_count);
    int *order = FG_NEW(scratch, int, graph->node_count);
    if (!visits || !order)
        return fg_out_of_memory();
    if (!graph->node_count)
        return fg_invalid("%sthe graph has no nodes", graph->draft->origin);
    FG_TRY(resolve_operands(graph));
    FG_TRY(sort_nodes(graph, visits, order));
    for (int i = 0; i < graph->node_count; i++) {
        fg_node *node = &graph->nodes[order[i]];
        FG_TRY(fg_node_blame(node, infer_node(graph, node)));
    }
    FG_TRY(mark_outputs(graph));
    return freeze(graph, order);
}

fg_status fg_graph_finish(fg_graph *graph)
{
    FG_REQUIRE(graph);
    if (graph->finished)
        return FG_OK;
    fg_arena scratch = {.host = graph->host};
    fg_status status = finish(graph, &scratch);
    fg_arena_release(&scratch);
    return status;
}
