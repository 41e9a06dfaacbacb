#include "fusion/rewrite/codes.h"

#include <math.h>

#include "base/integer.h"
#include "ops/elementwise.h"
#include "ops/view.h"

static fg_known make_known(fg_rewriter *self, int64_t count)
{
    fg_known known = {FG_NEW(&self->scratch, double, count), count};
    if (!known.at)
        fg_rewriter_fail(self, fg_out_of_memory());
    return known;
}

fg_known fg_known_number(fg_rewriter *self, double number)
{
    fg_known known = make_known(self, 1);
    if (known.at)
        *known.at = number;
    return known;
}

fg_known fg_known_fma(fg_rewriter *self, fg_known a, fg_known b, fg_known c)
{
    if (!a.at || !b.at || !c.at)
        return (fg_known){0};
    fg_known result = make_known(self, fg_max(a.count, fg_max(b.count, c.count)));
    for (int64_t i = 0; result.at && i < result.count; i++)
        result.at[i] = fg_known_at(a, i) * fg_known_at(b, i) + fg_known_at(c, i);
    return result;
}

fg_known fg_known_scaled(fg_rewriter *self, fg_known a, double factor)
{
    return fg_known_fma(self, a, (fg_known){&factor, 1}, (fg_known){&(double){0}, 1});
}

bool fg_known_is_zero(fg_known known)
{
    for (int64_t i = 0; known.at && i < known.count; i++)
        if (known.at[i] != 0)
            return false;
    return true;
}

static fg_known read_known(fg_rewriter *self, int value, int depth);

static fg_known read_dequantized(fg_rewriter *self, const fg_node *node, int depth)
{
    fg_known codes = read_known(self, node->in[0], depth), zero = fg_known_number(self, 0);
    if (node->in_count > 2)
        codes = fg_known_fma(self, read_known(self, node->in[2], depth), fg_known_number(self, -1),
                             codes);
    return fg_known_fma(self, codes, read_known(self, node->in[1], depth), zero);
}

/* Models make one scale out of several. */
static fg_known read_made(fg_rewriter *self, const fg_node *node, int depth)
{
    if (fg_node_is_view(node, FG_VIEW_RESHAPE))
        return read_known(self, node->in[0], depth);
    if (!fg_is_elementwise(node) || fg_tensor_of(self, node->out[0])->dtype != FG_F32)
        return (fg_known){0};
    fg_function function = fg_node_function(node);
    if (function == FG_FUNCTION_DEQUANTIZE)
        return read_dequantized(self, node, depth);
    if (function != FG_FUNCTION_MUL && function != FG_FUNCTION_DIV)
        return (fg_known){0};
    fg_known second = read_known(self, node->in[1], depth);
    for (int64_t i = 0; function == FG_FUNCTION_DIV && second.at && i < second.count; i++)
        second.at[i] = 1 / second.at[i];
    return fg_known_fma(self, read_known(self, node->in[0], depth), second,
                        fg_known_number(self, 0));
}

static fg_known read_known(fg_rewriter *self, int value, int depth)
{
    enum { DEEPEST = 5 };
    const fg_tensor *tensor = fg_tensor_of(self, value);
    int64_t count = fg_tensor_count(tensor), longest = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        longest = fg_max(longest, tensor->shape[axis]);
    const fg_node *node = depth < DEEPEST ? fg_maker_of(self, value) : NULL;
    if (count != longest || self->lineages[value].varies || !(node || tensor->data))
        return (fg_known){0};
    if (node)
        return read_made(self, node, depth + 1);
    fg_known known = make_known(self, count);
    bool finite = known.at;
    fg_constant_pin(self->graph.values[value].constant);
    for (int64_t i = 0; finite && i < count; i++)
        finite = isfinite(known.at[i] = fg_element_read(tensor->dtype, tensor->data, i));
    fg_constant_unpin(self->graph.values[value].constant);
    return finite ? known : (fg_known){0};
}

fg_known fg_known_value(fg_rewriter *self, int value) { return read_known(self, value, 0); }

int fg_long_axis(const fg_rewriter *self, const fg_node *node, int operand)
{
    const fg_tensor *tensor = fg_tensor_of(self, node->in[operand]);
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] > 1)
            return node->uses[operand].axis[axis];
    return -1;
}

int fg_rewriter_add_known(fg_rewriter *self, fg_known known, fg_dtype dtype, int64_t count,
                          int after)
{
    fg_value constant = {*FG_TENSOR(fg_tensor_of(self, self->current->out[0])->name, dtype),
                         FG_FROM_CONSTANT, .producer = -1};
    constant.tensor.rank = count > 1 ? after + 1 : 0;
    for (int axis = 0; axis < constant.tensor.rank; axis++)
        constant.tensor.shape[axis] = axis ? 1 : count;
    void *data = fg_arena_allocate(self->arena, (size_t)count, fg_dtype_size(dtype));
    if (!data || !known.at)
        return fg_rewriter_fail(self, fg_out_of_memory());
    for (int64_t i = 0; i < count; i++)
        fg_element_write(dtype, data, i, fg_known_at(known, i));
    constant.tensor.data = data;
    return fg_rewriter_add_constant(self, &constant);
}

int fg_rewriter_add_number(fg_rewriter *self, double number, fg_dtype dtype)
{
    return fg_rewriter_add_known(self, (fg_known){&number, 1}, dtype, 1, 0);
}

int fg_rewriter_cast(fg_rewriter *self, int value, fg_dtype to)
{
    if (value == FG_NO_VALUE || fg_tensor_of(self, value)->dtype == to)
        return value;
    return fg_rewriter_add(self, "cast", &value, 1,
                           FG_ATTRIBUTES(FG_WORD("to", fg_dtype_words[to])));
}

int fg_rewriter_affine(fg_rewriter *self, int value, double factor, double offset)
{
    if (factor == 1 && offset == 0)
        return value;
    return fg_rewriter_add(
        self, "power", &value, 1,
        FG_ATTRIBUTES(FG_NUMBERS("alpha", (float)offset), FG_NUMBERS("beta", (float)factor)));
}

fg_coding fg_coding_of(const fg_rewriter *self, int value, const char *op)
{
    fg_coding coding = {fg_made_by(self, value, op)};
    const fg_node *node = coding.node;
    if (!node)
        return coding;
    bool encodes = fg_node_function(node) == FG_FUNCTION_QUANTIZE;
    coding.dtype = fg_tensor_of(self, encodes ? value : node->in[0])->dtype;
    bool known = fg_scalar_of(self, node->in[1], &coding.scale) &&
                 (node->in_count < 3 || fg_scalar_of(self, node->in[2], &coding.zero));
    /* Products and quotients of a few such scales stay within f32. */
    bool usable = coding.scale >= 0x1p-40 && coding.scale <= 0x1p40;
    return known && usable && fg_is_byte(coding.dtype) ? coding : (fg_coding){0};
}

void fg_rewriter_hand_on(fg_rewriter *self, int codes, int heir)
{
    fg_value *values = self->graph.values;
    if (heir == FG_NO_VALUE || values[heir].producer < self->first_added || values[heir].stands_for)
        return;
    values[heir].tensor.name = values[codes].tensor.name;
    values[heir].stands_for = codes < self->user_values ? codes + 1 : values[codes].stands_for;
}

/* An empty window's maximum is no element. */
static bool has_empty_window(const fg_window *window)
{
    bool empty = false;
    for (int axis = 0; axis < FG_SPATIAL; axis++) {
        int64_t span = (window->kernel[axis] - 1) * window->dilation[axis] + 1;
        empty |= window->pad[axis] >= span || window->pad_end[axis] >= span ||
                 window->dilation[axis] > window->input[axis];
    }
    return empty;
}

bool fg_only_selects(const fg_node *node)
{
    if (node->family == FG_FAMILY_POOL)
        return node->settings.pool.reduction == FG_MAXIMUM &&
               !has_empty_window(&node->settings.window);
    if (node->family == FG_FAMILY_RESAMPLE)
        return node->settings.resample.sampler.filter == FG_FILTER_NEAREST &&
               node->settings.resample.sampler.border != FG_BORDER_CONSTANT;
    return fg_only_moves(node) && !fg_node_is_view(node, FG_VIEW_EXPAND);
}

int fg_rewriter_select_from(fg_rewriter *self, const fg_node *node, const int *operands)
{
    if (operands[0] == FG_NO_VALUE)
        return FG_NO_VALUE;
    fg_tensor result = *fg_tensor_of(self, node->out[0]);
    result.dtype = fg_tensor_of(self, operands[0])->dtype;
    return fg_rewriter_add_like(self, node, operands, node->uses, &result);
}
