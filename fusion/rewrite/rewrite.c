#include "fusion/rewrite/rewrite.h"

#include "base/integer.h"
#include "fusion/rewrite/order.h"
#include "fusion/rewrite/rules.h"
#include "fusion/rewrite/widen.h"

/* In order. Patterns come before views move, since those leave nodes that no exporter writes. */
static fg_rewrite_rule *const optimizations[] = {
    fg_rule_evaluate,  fg_rule_keep_codes,  fg_rule_integer_sums, fg_rule_requantize,
    fg_rule_attention, fg_rule_activations, fg_rule_norms,        fg_rule_image_means,
    fg_rule_padding,   fg_rule_sink_views,  fg_rule_lift_views,   fg_rule_shuffles,
    fg_rule_concats,   fg_rule_siblings};

static fg_status run_pass(fg_rewriter *self, fg_rewrite_rule *rule)
{
    self->changed = false;
    self->memo = (fg_table){0};
    for (int i = 0; i < self->first_added && self->status == FG_OK; i++) {
        fg_node *node = &self->graph.nodes[i];
        if (self->changed)
            fg_rewriter_update(self, node);
        self->current = node;
        if (!self->graph.values[node->out[0]].is_output &&
            (!node->no_fuse || rule == fg_rule_expand))
            rule(self, node);
    }
    FG_TRY(self->status);
    return self->changed || self->graph.node_count > self->first_added ? fg_rewriter_order(self)
                                                                       : FG_OK;
}

/* What one pass adds, only the next can merge with its twins. */
static fg_status simplify(fg_rewriter *self)
{
    enum { MOST_PASSES = 4 };
    self->changed = true;
    for (int pass = 0; pass < MOST_PASSES && self->changed; pass++)
        FG_TRY(run_pass(self, fg_rule_simplify));
    return FG_OK;
}

/* Has each output made by an identity of its own, which no rule sees, so that the rules need not
 * care which values are outputs. */
static fg_status detach_outputs(fg_rewriter *self)
{
    fg_graph *graph = &self->graph;
    self->first_added = graph->node_count;
    for (int i = 0; i < graph->output_count && self->status == FG_OK; i++) {
        int output = graph->outputs[i];
        int inner = fg_rewriter_add_value(self, fg_tensor_of(self, output));
        FG_TRY(self->status);
        fg_value *value = &graph->values[output], *stand_in = &graph->values[inner];
        fg_node *producer = &graph->nodes[value->producer];
        stand_in->producer = value->producer;
        for (int j = 0; j < producer->out_count; j++)
            producer->out[j] = producer->out[j] == output ? inner : producer->out[j];
        self->current = producer;
        int copy = fg_rewriter_add(self, "identity", &inner, 1, NULL);
        FG_TRY(self->status);
        int maker = graph->values[output].producer = graph->values[copy].producer;
        graph->nodes[maker].out[0] = output;
        graph->nodes[maker].no_fuse = false;
        self->lineages[output].replacement = inner;
    }
    FG_TRY(fg_rewriter_order(self));
    for (int i = 0; i < graph->output_count; i++)
        self->lineages[graph->outputs[i]].replacement = graph->outputs[i];
    return FG_OK;
}

/* Takes away each such identity whose operand's producer can write the output itself. */
static fg_status attach_outputs(fg_rewriter *self)
{
    fg_graph *graph = &self->graph;
    for (int i = 0; i < graph->output_count; i++) {
        int output = graph->outputs[i], copy = graph->values[output].producer;
        int inner = graph->nodes[copy].in[0];
        const fg_value *value = &graph->values[inner];
        if (value->source != FG_FROM_NODE || value->is_computed ||
            self->lineages[inner].replacement != inner)
            continue;
        fg_rewriter_replace(self, inner, output);
        self->numbered[self->numbers[copy]].heir = self->numbers[value->producer];
        graph->values[output].producer = value->producer;
        fg_node *producer = &graph->nodes[value->producer];
        for (int j = 0; j < producer->out_count; j++)
            producer->out[j] = producer->out[j] == inner ? output : producer->out[j];
    }
    return fg_rewriter_order(self);
}

static fg_node *standing_for(const fg_rewriter *self, fg_node *nodes, int number)
{
    while (number >= 0 && self->numbered[number].place < 0)
        number = self->numbered[number].heir;
    return number < 0 ? NULL : &nodes[self->numbered[number].place];
}

static void list_sources(const fg_rewriter *self, int user_nodes, fg_node *nodes, int *room)
{
    for (int i = 0; i < user_nodes; i++) {
        fg_node *node = standing_for(self, nodes, i);
        if (node)
            node->source_count++;
    }
    for (fg_node *node = nodes; node < nodes + self->graph.node_count; node++)
        node->sources = room += node->source_count;
    for (int i = user_nodes - 1; i >= 0; i--) {
        fg_node *node = standing_for(self, nodes, i);
        if (node)
            *(int *)--node->sources = i;
    }
}

/* Moves the graph out of the scratch memory. */
static fg_status keep(fg_rewriter *self, int user_nodes, const fg_graph **rewritten)
{
    fg_arena *arena = self->arena;
    fg_graph *kept = fg_arena_copy(arena, &self->graph, sizeof *kept);
    int *readers = FG_NEW(arena, int, fg_graph_operand_count(&self->graph));
    int *sources = FG_NEW(arena, int, user_nodes);
    if (!kept || !readers || !sources ||
        !(kept->nodes = fg_arena_copy(arena, kept->nodes, kept->node_count * sizeof(fg_node))) ||
        !(kept->values = fg_arena_copy(arena, kept->values, kept->value_count * sizeof(fg_value))))
        return fg_out_of_memory();
    fg_graph_link(kept, readers);
    list_sources(self, user_nodes, kept->nodes, sources);
    *rewritten = kept;
    return FG_OK;
}

static fg_status rewrite(fg_rewriter *self)
{
    FG_TRY(detach_outputs(self));
    FG_TRY(run_pass(self, fg_rule_expand));
    if (!self->how.optimizes)
        return attach_outputs(self);
    FG_TRY(simplify(self));
    if (self->how.avoids_subnormals)
        FG_TRY(run_pass(self, fg_rule_subnormals));
    for (int i = 0; i < FG_COUNT(optimizations); i++) {
        FG_TRY(run_pass(self, optimizations[i]));
        if (self->changed)
            FG_TRY(simplify(self));
    }
    if (self->how.widens) {
        FG_TRY(fg_widen_inner_values(self));
        FG_TRY(run_pass(self, fg_rule_widen_filters));
    }
    return attach_outputs(self);
}

fg_status fg_rewrite(const fg_graph *graph, fg_rewriting how, fg_arena *arena,
                     const fg_graph **rewritten)
{
    fg_rewriter self;
    fg_status status = fg_rewriter_start(&self, graph, arena);
    self.how = how;
    if (status == FG_OK)
        status = rewrite(&self);
    if (status == FG_OK)
        status = keep(&self, graph->node_count, rewritten);
    fg_arena_release(&self.scratch);
    return status;
}
