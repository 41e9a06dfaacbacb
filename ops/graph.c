/* A graph's lifetime, and the queries on it. */
#include "ops/graph.h"

#include "ops/draft.h"
#include "ops/limits.h"
#include "ops/nearest.h"

fg_status fg_graph_create(fg_context *context, const char *name, fg_graph **graph)
{
    FG_REQUIRE(context);
    FG_REQUIRE(graph);
    fg_host *host = fg_context_host(context);
    fg_graph *created = fg_allocate_zeroed(host, 1, sizeof *created);
    if (!created)
        return fg_out_of_memory();
    created->host = fg_host_retain(host);
    created->arena.host = host;
    atomic_init(&created->references, 1);
    created->name = fg_arena_format(&created->arena, "%s", name ? name : "");
    created->draft = FG_NEW(&created->arena, fg_draft, 1);
    if (!created->name || !created->draft) {
        fg_graph_destroy(&created);
        return fg_out_of_memory();
    }
    created->draft->origin = "";
    *graph = created;
    return FG_OK;
}

fg_graph *fg_graph_retain(fg_graph *graph)
{
    atomic_fetch_add(&graph->references, 1);
    return graph;
}

void fg_graph_destroy(fg_graph **graph)
{
    if (!graph || !*graph)
        return;
    fg_graph *dropped = *graph;
    *graph = NULL;
    if (atomic_fetch_sub(&dropped->references, 1) > 1)
        return;
    fg_host *host = dropped->host;
    fg_arena_release(&dropped->arena);
    fg_release(host, dropped);
    fg_host_drop(host);
}

int fg_graph_find(const fg_graph *graph, const char *name)
{
    return fg_table_find(&graph->names, fg_hash_text((fg_hash){0}, name));
}

fg_status fg_node_blame(const fg_node *node, fg_status status)
{
    if (status != FG_OK && node->info.op)
        fg_set_error("%snode '%.*s' (%s): %s", node->origin, FG_MAX_NAME_BYTES, node->info.name,
                     node->info.op, fg_last_error());
    else if (status != FG_OK)
        fg_set_error("%snode '%.*s': %s", node->origin, FG_MAX_NAME_BYTES, node->info.name,
                     fg_last_error());
    return status;
}

fg_status fg_graph_refuse_name(const fg_graph *graph, const char *name, fg_status status)
{
    if (!graph->value_count)
        return fg_fail(status, "unknown value '%s'", name);
    const char *nearest = graph->values[0].tensor.name;
    for (int i = 1; i < graph->value_count; i++)
        nearest = fg_nearest(name, FG_NAMES(nearest, graph->values[i].tensor.name));
    return fg_fail(status, "unknown value '%s'; the nearest is '%s'", name, nearest);
}

const char *fg_graph_name(const fg_graph *graph) { return graph ? graph->name : NULL; }

const fg_tensor *fg_graph_input(const fg_graph *graph, size_t index)
{
    if (!graph || !graph->finished || index >= (size_t)graph->input_count)
        return NULL;
    return &graph->values[graph->inputs[index]].tensor;
}

const fg_tensor *fg_graph_output(const fg_graph *graph, size_t index)
{
    if (!graph || !graph->finished || index >= (size_t)graph->output_count)
        return NULL;
    return &graph->values[graph->outputs[index]].tensor;
}

const fg_node_info *fg_graph_node(const fg_graph *graph, size_t index)
{
    if (!graph || !graph->finished || index >= (size_t)graph->node_count)
        return NULL;
    return &graph->nodes[index].info;
}

const fg_tensor *fg_graph_tensor(const fg_graph *graph, const char *name)
{
    int index = graph && graph->finished && name ? fg_graph_find(graph, name) : -1;
    return index < 0 ? NULL : &graph->values[index].tensor;
}
