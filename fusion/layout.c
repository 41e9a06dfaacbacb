#include "fusion/layout.h"

#include <string.h>

#include "base/integer.h"
#include "fusion/axis_order.h"
#include "ops/view.h"

fg_status fg_layouts_add_storage(fg_layouts *layouts, fg_storage storage, fg_place *place)
{
    fg_storage *added = FG_APPEND(layouts->arena, layouts->storages, layouts->storage_count);
    if (!added)
        return fg_out_of_memory();
    *added = storage;
    *place = (fg_place){layouts->storage_count - 1, 0};
    return FG_OK;
}

bool fg_layouts_is_constant(const fg_layouts *layouts, fg_place place)
{
    fg_storage_kind kind = layouts->storages[place.storage].kind;
    return kind == FG_STORAGE_CONSTANT || kind == FG_STORAGE_FOLDED || kind == FG_STORAGE_COMPUTED;
}

bool fg_layouts_escapes(const fg_layouts *layouts, fg_region region, int value)
{
    const fg_value *made = &layouts->graph->values[value];
    for (int i = 0; i < made->reader_count; i++)
        if (fg_region_position(region, made->readers[i]) < 0)
            return true;
    return made->is_output;
}

static bool is_inner(const fg_value *value)
{
    return value->source == FG_FROM_NODE && !value->is_output;
}

fg_placed fg_concat_slice(const fg_layouts *layouts, const fg_node *node, int operand,
                          int64_t start)
{
    const fg_placed *whole = &layouts->values[node->out[0]];
    fg_placed slice = {layouts->values[node->in[operand]].tensor, whole->place};
    slice.tensor.layout = FG_STRIDED;
    memcpy(slice.tensor.strides, whole->tensor.strides, sizeof slice.tensor.strides);
    slice.place.offset += start * whole->tensor.strides[node->settings.axis] *
                          (int64_t)fg_dtype_size(whole->tensor.dtype);
    return slice;
}

bool fg_placed_view(const fg_node *node, const fg_placed *x, fg_placed *result)
{
    int64_t offset;
    if (!fg_view_strides(node, &x->tensor, &result->tensor, &offset))
        return false;
    fg_name_layout(&result->tensor);
    result->place = x->place;
    result->place.offset += offset * (int64_t)fg_dtype_size(x->tensor.dtype);
    return true;
}

/* The result of a view node in place, unless its readers would refuse that: only a map's copy takes
 * strides that run backwards, and a GPU's kernels rely on 16-byte alignment. */
static bool view_in_place(const fg_layouts *layouts, const fg_target *target, const fg_node *node,
                          fg_placed *viewed)
{
    *viewed = layouts->values[node->out[0]];
    if (node->family != FG_FAMILY_VIEW ||
        !fg_placed_view(node, &layouts->values[node->in[0]], viewed))
        return false;
    for (int axis = 0; axis < viewed->tensor.rank; axis++)
        if (viewed->tensor.strides[axis] < 0)
            return false;
    return target->vendor == FG_VENDOR_CPU || viewed->place.offset % 16 == 0;
}

/* Whether the value has storage of its own, in place of which its producer could write another. */
static bool can_move(const fg_layouts *layouts, int value)
{
    return is_inner(&layouts->graph->values[value]) &&
           layouts->values[value].place.storage == value;
}

static int innermost_axis(const fg_tensor *tensor)
{
    int axis = tensor->rank - 1;
    while (axis >= 0 && (tensor->shape[axis] == 1 || tensor->strides[axis] != 1))
        axis--;
    return axis;
}

/* Where the operand of a reshape or transpose must lie for its result to lie at `wanted`. False if
 * there is no such place, or if its producer would have to write along another axis there. */
static bool undo_view(const fg_layouts *layouts, const fg_node *node, fg_placed *wanted)
{
    const fg_tensor *present = &layouts->values[node->in[0]].tensor;
    fg_tensor operand = *present;
    if (fg_node_is_view(node, FG_VIEW_TRANSPOSE))
        for (int axis = 0; axis < operand.rank; axis++)
            operand.strides[node->settings.view.from[axis]] = wanted->tensor.strides[axis];
    else if (!fg_node_is_view(node, FG_VIEW_RESHAPE) ||
             !fg_reshape_strides(&wanted->tensor, &operand))
        return false;
    operand.layout = FG_STRIDED;
    wanted->tensor = operand;
    return innermost_axis(&operand) == innermost_axis(present);
}

/* Has the value, or what it is a view of, written at `wanted`, unless more views then need copies.
 */
static void move_value(fg_layouts *layouts, int value, fg_placed wanted)
{
    const fg_graph *graph = layouts->graph;
    while (!can_move(layouts, value)) {
        if (!is_inner(&graph->values[value]))
            return;
        const fg_node *view = &graph->nodes[graph->values[value].producer];
        if (!undo_view(layouts, view, &wanted))
            return;
        value = view->in[0];
    }
    if (fg_copies_needed(graph, value, &wanted.tensor) <=
        fg_copies_needed(graph, value, &layouts->values[value].tensor))
        layouts->values[value] = wanted;
}

/* Slices must keep the 16-byte alignment that tuned kernels rely on. */
static void write_into_concat(fg_layouts *layouts, const fg_node *node)
{
    const fg_graph *graph = layouts->graph;
    const fg_tensor *whole = &layouts->values[node->out[0]].tensor;
    int axis = node->settings.axis;
    int64_t step = whole->strides[axis] * (int64_t)fg_dtype_size(whole->dtype);
    if (whole->shape[axis] * step % 16)
        return;
    int64_t start = 0;
    for (int i = 0; i < node->in_count; i++) {
        int value = node->in[i];
        fg_placed slice = fg_concat_slice(layouts, node, i, start);
        if (slice.place.offset % 16 == 0 && slice.tensor.dtype == whole->dtype &&
            graph->values[value].is_computed == graph->values[node->out[0]].is_computed)
            move_value(layouts, value, slice);
        start += slice.tensor.shape[axis];
    }
}

/* If an output is all of some storage under its own strides, that storage becomes the output's. */
static void write_into_output(fg_layouts *layouts, const fg_target *target, const fg_node *node)
{
    const fg_placed *output = &layouts->values[node->out[0]];
    fg_placed viewed;
    if (!view_in_place(layouts, target, node, &viewed) || viewed.place.offset ||
        !fg_same_strides(&viewed.tensor, &output->tensor))
        return;
    int owner = viewed.place.storage;
    if (can_move(layouts, owner) && !layouts->graph->values[owner].is_computed &&
        layouts->storages[owner].bytes == layouts->storages[node->out[0]].bytes)
        layouts->values[owner].place = output->place;
}

/* Gives each inner result its order in memory, or its place as a view. */
static void place_results(fg_layouts *layouts, const fg_target *target, const fg_node *node)
{
    const fg_graph *graph = layouts->graph;
    fg_placed viewed;
    if (view_in_place(layouts, target, node, &viewed) && is_inner(&graph->values[node->out[0]]) &&
        !fg_is_worth_a_copy(graph, target, node->out[0], &viewed.tensor)) {
        layouts->values[node->out[0]] = viewed;
        return;
    }
    int model = fg_order_model(graph, node);
    for (int i = 0; i < node->out_count; i++)
        if (is_inner(&graph->values[node->out[i]]))
            fg_order_choose(graph, target, node->out[i],
                            model < 0 ? NULL : &layouts->values[model].tensor,
                            &layouts->values[node->out[i]].tensor);
}

static void share_storage(fg_layouts *layouts, const fg_target *target, const bool *is_view)
{
    const fg_graph *graph = layouts->graph;
    /* Backwards, so that a result has found its place before its operands move into it. */
    for (const fg_node *node = graph->nodes + graph->node_count; node-- > graph->nodes;) {
        if (node->family == FG_FAMILY_CONCAT)
            write_into_concat(layouts, node);
        else if (graph->values[node->out[0]].is_output)
            write_into_output(layouts, target, node);
    }
    /* Views follow what has moved. One that no longer can takes storage of its own. */
    for (const fg_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        int value = node->out[0];
        if (!is_view[value])
            continue;
        layouts->values[value] = (fg_placed){graph->values[value].tensor, {value}};
        place_results(layouts, target, node);
    }
}

static fg_storage_kind storage_kind(const fg_value *value)
{
    if (is_inner(value))
        return value->is_computed ? FG_STORAGE_COMPUTED : FG_STORAGE_WORKSPACE;
    return value->source == FG_FROM_CONSTANT ? FG_STORAGE_CONSTANT : FG_STORAGE_BOUND;
}

fg_status fg_layouts_choose(const fg_graph *graph, const fg_target *target, fg_arena *arena,
                            fg_layouts *layouts)
{
    *layouts = (fg_layouts){graph, arena, FG_NEW(arena, fg_placed, graph->value_count),
                            .gpu = target->vendor != FG_VENDOR_CPU};
    bool *is_view = FG_NEW(arena, bool, graph->value_count);
    if (!layouts->values || !is_view)
        return fg_out_of_memory();
    for (int index = 0; index < graph->value_count; index++) {
        const fg_value *value = &graph->values[index];
        fg_storage storage = {storage_kind(value), (int64_t)fg_tensor_bytes(&value->tensor)};
        layouts->values[index].tensor = value->tensor;
        FG_TRY(fg_layouts_add_storage(layouts, storage, &layouts->values[index].place));
    }
    for (const fg_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        place_results(layouts, target, node);
        is_view[node->out[0]] = layouts->values[node->out[0]].place.storage != node->out[0];
    }
    share_storage(layouts, target, is_view);
    return FG_OK;
}
