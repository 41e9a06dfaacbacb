#include "fusion/rewrite/rewriter.h"

#include <string.h>

#include "base/integer.h"
#include "ops/names.h"

int fg_rewriter_fail(fg_rewriter *self, fg_status status)
{
    if (self->status == FG_OK)
        self->status = status;
    return FG_NO_VALUE;
}

/* The old array stays, so that a rule's pointers into it do too. */
static void *moved(fg_rewriter *self, const void *array, int count, int room, size_t size)
{
    void *larger = fg_arena_take(&self->scratch, (size_t)room * size);
    if (!larger)
        fg_rewriter_fail(self, fg_out_of_memory());
    return larger && count ? memcpy(larger, array, (size_t)count * size) : larger;
}

static int roomier(int count) { return count + count / 4 + 16; }

static bool make_value_room(fg_rewriter *self)
{
    fg_graph *graph = &self->graph;
    int count = graph->value_count, room = roomier(count);
    if (count < self->value_room)
        return self->status == FG_OK;
    fg_value *values = moved(self, graph->values, count, room, sizeof *values);
    fg_lineage *lineages =
        moved(self, self->lineages, self->lineages ? count : 0, room, sizeof *lineages);
    if (self->status != FG_OK)
        return false;
    graph->values = values;
    self->lineages = lineages;
    self->value_room = room;
    return true;
}

static bool make_node_room(fg_rewriter *self)
{
    fg_graph *graph = &self->graph;
    int count = graph->node_count, room = roomier(count);
    if (count < self->node_room)
        return self->status == FG_OK;
    fg_node *nodes = moved(self, graph->nodes, count, room, sizeof *nodes);
    int *numbers = moved(self, self->numbers, self->numbers ? count : 0, room, sizeof *numbers);
    if (self->status != FG_OK)
        return false;
    graph->nodes = nodes;
    self->numbers = numbers;
    self->node_room = room;
    return true;
}

static int new_number(fg_rewriter *self)
{
    fg_succession *added = FG_APPEND(&self->scratch, self->numbered, self->number_count);
    if (!added)
        return fg_rewriter_fail(self, fg_out_of_memory());
    *added = (fg_succession){-1, -1};
    return self->number_count - 1;
}

fg_status fg_rewriter_start(fg_rewriter *self, const fg_graph *graph, fg_arena *arena)
{
    *self =
        (fg_rewriter){.arena = arena, .scratch = {graph->host}, .user_values = graph->value_count};
    memcpy(&self->graph, graph, offsetof(fg_graph, references));
    self->graph.arena = (fg_arena){graph->host};
    if (!make_value_room(self) || !make_node_room(self))
        return self->status;
    for (int i = 0; i < graph->value_count; i++)
        self->lineages[i] = (fg_lineage){i, .varies = graph->values[i].source == FG_FROM_INPUT};
    for (int i = 0; i < graph->node_count; i++) {
        fg_node *node = &self->graph.nodes[i];
        node->in = fg_arena_copy(arena, node->in, (size_t)node->in_count * sizeof(int));
        node->out = fg_arena_copy(arena, node->out, (size_t)node->out_count * sizeof(int));
        self->numbers[i] = new_number(self);
        if (!node->in || !node->out)
            return fg_out_of_memory();
    }
    return self->status;
}

static int replacement_of(const fg_rewriter *self, int value)
{
    while (self->lineages[value].replacement != value)
        value = self->lineages[value].replacement;
    return value;
}

void fg_rewriter_update(fg_rewriter *self, fg_node *node)
{
    bool is_anchor = !fg_is_elementwise(node) && !fg_only_moves(node);
    fg_lineage made = {.anchored = is_anchor};
    int64_t count = fg_tensor_count(fg_tensor_of(self, node->out[0]));
    for (int i = 0; i < node->in_count; i++) {
        node->in[i] = replacement_of(self, node->in[i]);
        const fg_lineage *operand = &self->lineages[node->in[i]];
        made.varies |= operand->varies;
        made.depth = (int)fg_max(made.depth, operand->depth);
        made.anchored |=
            operand->anchored && fg_tensor_count(fg_tensor_of(self, node->in[i])) == count;
    }
    made.depth += is_anchor && made.varies;
    for (int i = 0; i < node->out_count; i++) {
        made.replacement = self->lineages[node->out[i]].replacement;
        self->lineages[node->out[i]] = made;
    }
}

const fg_node *fg_maker_of(const fg_rewriter *self, int value)
{
    if (value == FG_NO_VALUE || self->graph.values[value].source != FG_FROM_NODE)
        return NULL;
    const fg_node *node = &self->graph.nodes[self->graph.values[value].producer];
    return node->no_fuse ? NULL : node;
}

const fg_node *fg_made_by(const fg_rewriter *self, int value, const char *op)
{
    const fg_node *node = fg_maker_of(self, value);
    return node && !strcmp(node->op->name, op) ? node : NULL;
}

bool fg_scalar_of(const fg_rewriter *self, int value, double *number)
{
    const fg_tensor *tensor = value == FG_NO_VALUE ? NULL : fg_tensor_of(self, value);
    if (!tensor || !tensor->data || fg_tensor_count(tensor) != 1)
        return false;
    *number = fg_element_read(tensor->dtype, tensor->data, 0);
    return true;
}

int fg_rewriter_add_value(fg_rewriter *self, const fg_tensor *like)
{
    if (!make_value_room(self))
        return FG_NO_VALUE;
    int index = self->graph.value_count++;
    fg_value *value = &self->graph.values[index];
    *value = (fg_value){*like, FG_FROM_NODE, .producer = -1};
    value->tensor.data = NULL;
    fg_tensor_set_layout(&value->tensor, like->layout);
    self->lineages[index] = (fg_lineage){index};
    return index;
}

int fg_rewriter_add_constant(fg_rewriter *self, const fg_value *constant)
{
    int index = fg_rewriter_add_value(self, &constant->tensor);
    if (index == FG_NO_VALUE)
        return index;
    fg_value *value = &self->graph.values[index];
    *value = *constant;
    value->reader_count = 0;
    value->shape = value->strides = NULL;
    fg_tensor_set_layout(&value->tensor, FG_CHANNELS_FIRST);
    return index;
}

/* Appends a node like `like`, whose result is like `result`; NULL after a failure. */
static fg_node *append_node(fg_rewriter *self, const fg_node *like, const int *operands,
                            const fg_tensor *result, int number)
{
    for (int i = 0; i < like->in_count; i++)
        if (operands[i] == FG_NO_VALUE)
            return NULL;
    int value = fg_rewriter_add_value(self, result);
    if (value == FG_NO_VALUE || !make_node_room(self))
        return NULL;
    fg_graph *graph = &self->graph;
    fg_node *node = &graph->nodes[graph->node_count];
    *node = *like;
    node->in = fg_arena_copy(self->arena, operands, (size_t)like->in_count * sizeof *operands);
    node->out = fg_arena_copy(self->arena, &value, sizeof value);
    node->out_count = 1;
    node->uses = FG_NEW(self->arena, fg_use, like->in_count);
    if (!node->in || !node->out || !node->uses) {
        fg_rewriter_fail(self, fg_out_of_memory());
        return NULL;
    }
    self->numbers[graph->node_count] = number;
    graph->values[value].producer = graph->node_count++;
    return node;
}

int fg_rewriter_add(fg_rewriter *self, const char *op, const int *operands, int count,
                    const fg_attribute *attributes)
{
    static const fg_attribute none = {NULL};
    const fg_node *current = self->current;
    fg_node like = {.info = {current->info.name},
                    .origin = current->origin,
                    .attributes = attributes ? attributes : &none,
                    .no_fuse = current->no_fuse,
                    .in_count = count};
    fg_status status = fg_op_find(op, &like.op);
    if (status != FG_OK)
        return fg_rewriter_fail(self, status);
    like.info.op = like.op->name;
    like.family = like.op->family;
    fg_node *node =
        append_node(self, &like, operands, fg_tensor_of(self, current->out[0]), new_number(self));
    if (!node)
        return FG_NO_VALUE;
    status = fg_node_blame(current, fg_node_infer(&self->graph, node));
    node->attributes = &none; /* the caller's */
    if (status != FG_OK)
        return fg_rewriter_fail(self, status);
    fg_rewriter_update(self, node);
    return node->out[0];
}

int fg_rewriter_add_like(fg_rewriter *self, const fg_node *node, const int *operands,
                         const fg_use *uses, const fg_tensor *result)
{
    const fg_value *original = &self->graph.values[node->out[0]];
    fg_tensor named = *result;
    named.name = original->tensor.name;
    fg_node *copy = append_node(self, node, operands, &named, self->numbers[original->producer]);
    if (!copy)
        return FG_NO_VALUE;
    memcpy(copy->uses, uses, (size_t)node->in_count * sizeof *uses);
    fg_rewriter_update(self, copy);
    return copy->out[0];
}

void fg_rewriter_replace(fg_rewriter *self, int value, int by)
{
    if (self->status != FG_OK || by == FG_NO_VALUE || by == value)
        return;
    const fg_value *values = self->graph.values;
    assert(values[value].tensor.dtype == values[by].tensor.dtype);
    assert(fg_tensor_has_shape(&values[value].tensor, values[by].tensor.shape,
                               values[by].tensor.rank));
    self->lineages[value].replacement = by;
    self->changed = true;
    if (values[value].source != FG_FROM_NODE || values[by].source != FG_FROM_NODE)
        return;
    /* The work is done by the last new node that is more than a view. */
    const fg_node *nodes = self->graph.nodes;
    int heir = values[by].producer;
    while (nodes[heir].family == FG_FAMILY_VIEW &&
           values[nodes[heir].in[0]].producer >= self->first_added)
        heir = values[nodes[heir].in[0]].producer;
    self->numbered[self->numbers[values[value].producer]].heir = self->numbers[heir];
}

int fg_rewriter_remember(fg_rewriter *self, fg_hash key, int value)
{
    int known = fg_table_find(&self->memo, key);
    if (known >= 0 || value == FG_NO_VALUE)
        return known;
    return fg_table_set(&self->memo, &self->scratch, key, value)
               ? value
               : fg_rewriter_fail(self, fg_out_of_memory());
}
