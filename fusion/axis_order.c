#include "fusion/axis_order.h"

#include <string.h>

#include "base/integer.h"
#include "ops/view.h"

/* What it costs, in no unit, to go against each wish. */
enum { COPY = 4, ROWS_APART = 3, CHANNELS_APART = 2 };
enum { MOST_VIEWS = 8 }; /* in a row, through which wishes are heard */

bool fg_same_strides(const fg_tensor *a, const fg_tensor *b)
{
    for (int axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis])
            return false;
    return true;
}

void fg_name_layout(fg_tensor *tensor)
{
    tensor->layout = fg_tensor_has_layout(tensor, FG_CHANNELS_FIRST)  ? FG_CHANNELS_FIRST
                     : fg_tensor_has_layout(tensor, FG_CHANNELS_LAST) ? FG_CHANNELS_LAST
                                                                      : FG_STRIDED;
    if (tensor->layout != FG_STRIDED)
        fg_tensor_set_layout(tensor, tensor->layout);
}

/* CPU vectors and matrix units both want a convolution's channels side by side. The portable GPU
 * kernels take either order, so there a graph keeps the one that it came in. */
static int price_of_inner(const fg_target *target, const fg_tensor *tensor, int inner)
{
    if (!target || inner < 0 || tensor->strides[inner] == 1)
        return 0;
    if (inner == tensor->rank - 1)
        return ROWS_APART;
    return target->vendor == FG_VENDOR_CPU || target->matrix != FG_MATRIX_NONE ? CHANNELS_APART : 0;
}

/* The dearest wish of the value's readers that the strides go against. With no target, the copies.
 */
static int price_for_readers(const fg_graph *graph, const fg_target *target, int value,
                             const fg_tensor *tensor, int views)
{
    int copies = 0, dearest = 0;
    for (int i = 0; i < graph->values[value].reader_count; i++) {
        const fg_node *reader = &graph->nodes[graph->values[value].readers[i]];
        if (reader->family == FG_FAMILY_VIEW && views < MOST_VIEWS) {
            const fg_value *result = &graph->values[reader->out[0]];
            fg_tensor viewed = result->tensor;
            bool in_place = fg_view_strides(reader, tensor, &viewed, &(int64_t){0}) &&
                            (!result->is_output || fg_same_strides(&viewed, &result->tensor));
            copies += in_place
                          ? price_for_readers(graph, target, reader->out[0], &viewed, views + 1)
                          : COPY;
        }
        for (int j = 0; !fg_only_moves(reader) && j < reader->in_count; j++)
            if (reader->in[j] == value)
                dearest =
                    (int)fg_max(dearest, price_of_inner(target, tensor, reader->uses[j].inner));
    }
    return copies + dearest;
}

int fg_copies_needed(const fg_graph *graph, int value, const fg_tensor *tensor)
{
    return price_for_readers(graph, NULL, value, tensor, 0) / COPY;
}

bool fg_is_worth_a_copy(const fg_graph *graph, const fg_target *target, int value,
                        const fg_tensor *tensor)
{
    return graph->values[value].reader_count > 1 &&
           price_for_readers(graph, target, value, tensor, MOST_VIEWS) == ROWS_APART;
}

int fg_order_model(const fg_graph *graph, const fg_node *node)
{
    const fg_tensor *result = fg_node_result(graph, node, 0);
    bool broadcasts = fg_is_elementwise(node) || node->family == FG_FAMILY_SCAN;
    for (int i = 0; broadcasts && i < node->in_count; i++)
        if (fg_tensor_has_shape(fg_node_operand(graph, node, i), result->shape, result->rank))
            return node->in[i];
    bool alike = node->in_count && fg_node_operand(graph, node, 0)->rank == result->rank &&
                 !fg_node_is_view(node, FG_VIEW_RESHAPE);
    return alike ? node->in[0] : -1;
}

/* `order` lists the axes, outermost first. */
static void pack(fg_tensor *tensor, const int *order)
{
    int64_t stride = 1;
    for (int place = tensor->rank - 1; place >= 0; place--) {
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.ArraySubscript): it has each axis */
        tensor->strides[order[place]] = stride;
        stride *= fg_max(tensor->shape[order[place]], 1);
    }
    fg_name_layout(tensor);
}

/* Axes along which the model does not move keep their places. */
static void pack_like(fg_tensor *tensor, const fg_tensor *model)
{
    if (!model || model->layout != FG_STRIDED) {
        fg_tensor_set_layout(tensor, model ? model->layout : FG_CHANNELS_FIRST);
        return;
    }
    int order[FG_MAX_RANK];
    for (int axis = 0; axis < tensor->rank; axis++)
        order[axis] = axis;
    const int64_t *strides = model->strides;
    for (int i = 0; i < tensor->rank; i++)
        for (int j = i + 1; j < tensor->rank; j++) {
            int outer = order[i], inner = order[j];
            if (model->shape[outer] > 1 && model->shape[inner] > 1 && strides[outer] &&
                strides[outer] < strides[inner]) {
                order[i] = inner;
                order[j] = outer;
            }
        }
    pack(tensor, order);
}

typedef struct chooser {
    const fg_graph *graph;
    const fg_target *target;
    int value, least;
    fg_tensor *best;
} chooser;

static void consider(chooser *self, const fg_tensor *candidate)
{
    const fg_node *producer = &self->graph->nodes[self->graph->values[self->value].producer];
    int price = price_of_inner(self->target, candidate, producer->inner) +
                price_for_readers(self->graph, self->target, self->value, candidate, 0);
    if (price < self->least) {
        self->least = price;
        *self->best = *candidate;
    }
}

void fg_order_choose(const fg_graph *graph, const fg_target *target, int value,
                     const fg_tensor *model, fg_tensor *tensor)
{
    chooser self = {graph, target, value, INT32_MAX, tensor};
    fg_tensor candidate = *tensor;
    pack_like(&candidate, model);
    consider(&self, &candidate);
    /* Row-major order with each axis innermost in turn; the last is channels first. */
    for (int inner = tensor->rank - 1; inner >= 0 && self.least; inner--) {
        int order[FG_MAX_RANK] = {0};
        for (int place = 0; place < tensor->rank; place++)
            order[place] = place == tensor->rank - 1 ? inner : place + (place >= inner);
        pack(&candidate, order);
        if (inner == 1 && tensor->rank > 2)
            fg_tensor_set_layout(&candidate, FG_CHANNELS_LAST);
        consider(&self, &candidate);
    }
    const fg_value *made = &graph->values[value];
    for (int i = 0; i < made->reader_count && i < MOST_VIEWS && self.least; i++) {
        const fg_node *reader = &graph->nodes[made->readers[i]];
        if (fg_node_is_view(reader, FG_VIEW_TRANSPOSE)) {
            pack(&candidate, reader->settings.view.from);
            consider(&self, &candidate);
        }
    }
}
