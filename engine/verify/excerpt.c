#include "engine/verify/excerpt.h"

#include "fusion/link.h"
#include "ops/constant.h"

typedef struct copier {
    const fg_layouts *layouts;
    fg_region region;
    fg_arena *arena;
    fg_graph *excerpt;
    fg_table copied; /* the excerpt's values by the originals' indices */
} copier;

static bool append_index(fg_arena *arena, int **list, int *count, int index)
{
    int *added = FG_APPEND(arena, *list, *count);
    if (added)
        *added = index;
    return added;
}

/* Gives the value's index in the excerpt, or -1 when memory ran out. */
static int copy_value(copier *self, int original)
{
    fg_graph *excerpt = self->excerpt;
    fg_hash key = fg_hash_integer((fg_hash){0}, original);
    int index = fg_table_find(&self->copied, key);
    if (index >= 0)
        return index;
    index = excerpt->value_count;
    fg_value *value = FG_APPEND(self->arena, excerpt->values, excerpt->value_count);
    if (!value || !fg_table_set(&self->copied, self->arena, key, index))
        return -1;

    const fg_graph *graph = self->layouts->graph;
    const fg_placed *placed = &self->layouts->values[original];
    value->tensor = placed->tensor;
    if (fg_region_makes(graph, self->region, original)) {
        value->source = FG_FROM_NODE;
        value->producer = fg_region_position(self->region, graph->values[original].producer);
        value->is_output = fg_region_stores(self->layouts, self->region, original);
        if (value->is_output &&
            !append_index(self->arena, &excerpt->outputs, &excerpt->output_count, index))
            return -1;
    } else if (fg_layouts_is_constant(self->layouts, placed->place)) {
        value->source = FG_FROM_CONSTANT;
        const fg_tensor *whole = &graph->values[placed->place.storage].tensor;
        bool readable = whole->data && fg_tensor_bytes(whole) < FG_LARGE_CONSTANT_BYTES;
        value->tensor.data = readable ? (const char *)whole->data + placed->place.offset : NULL;
    } else if (!append_index(self->arena, &excerpt->inputs, &excerpt->input_count, index)) {
        return -1;
    }
    return index;
}

static bool copy_node(copier *self, int index)
{
    const fg_node *original = &self->layouts->graph->nodes[self->region.nodes[index]];
    fg_node *node = &self->excerpt->nodes[index];
    *node = *original;
    node->in = FG_NEW(self->arena, int, node->in_count);
    node->out = FG_NEW(self->arena, int, node->out_count);
    if (!node->in || !node->out)
        return false;
    for (int i = 0; i < node->in_count; i++) {
        if ((node->in[i] = copy_value(self, original->in[i])) < 0)
            return false;
        fg_value *value = &self->excerpt->values[node->in[i]];
        bool listed = value->reader_count && value->readers[value->reader_count - 1] == index;
        if (!listed && !append_index(self->arena, &value->readers, &value->reader_count, index))
            return false;
    }
    for (int i = 0; i < node->out_count; i++)
        if ((node->out[i] = copy_value(self, original->out[i])) < 0)
            return false;
    return true;
}

fg_status fg_excerpt(const fg_schedule *schedule, fg_region region, fg_arena *arena,
                     fg_graph *excerpt)
{
    const fg_graph *graph = schedule->layouts.graph;
    *excerpt = (fg_graph){.host = graph->host,
                          .name = graph->name,
                          .finished = true,
                          .nodes = FG_NEW(arena, fg_node, region.count),
                          .node_count = region.count};
    copier self = {&schedule->layouts, region, arena, excerpt};
    for (int i = 0; i < region.count; i++)
        if (!excerpt->nodes || !copy_node(&self, i))
            return fg_out_of_memory();
    return FG_OK;
}
