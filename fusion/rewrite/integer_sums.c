/* Convolutions, products and means of dequantised tensors become exact sums of their codes. With
 * zero points p and q, (x - p)(w - q) = xw - p sum(w) - q sum(x - p). */
#include <string.h>

#include "base/integer.h"
#include "fusion/rewrite/codes.h"
#include "fusion/rewrite/rules.h"
#include "fusion/rewrite/views.h"
#include "ops/window.h"

enum { MOST_TERMS = 32768 };     /* of products of up to 255 * 255, in an i32 */
enum { MOST_FLOAT_TERMS = 512 }; /* of up to 255 * 128, in an f32 */
enum { FEW_CHANNELS = 4 };       /* which kernels take in any layout */

typedef struct product {
    fg_node node; /* on codes, without its bias */
    int side;     /* the operand that is w */
    int in[2];
    fg_use uses[2];
    int axis; /* the result's, along which filters differ */
    fg_coding x;
    fg_known scales, zeros; /* w's */
} product;

static int add_binary(fg_rewriter *self, const char *op, int a, int b)
{
    return fg_rewriter_add(self, op, FG_OPERANDS(a, b), NULL);
}

static const fg_tensor *result_of(const fg_rewriter *self, const product *form)
{
    return fg_tensor_of(self, form->node.out[0]);
}

static bool is_transposed(const fg_node *node)
{
    return node->settings.conv.direction == FG_BACKWARD_DATA;
}

/* The axis of w that lies along the result's filters, or -1 if none does by itself. */
static int filter_axis(const fg_node *node, int side, int rank)
{
    if (node->family == FG_FAMILY_CONV)
        return !is_transposed(node) ? 0 : node->settings.conv.groups == 1 ? 1 : -1;
    return node->uses[side].summed >> (rank - 1) ? rank - 2 : rank - 1;
}

static bool read_product(fg_rewriter *self, const fg_node *node, product *form)
{
    int side = fg_node_role(node, FG_ROLE_FILTER);
    const fg_node *w = fg_made_by(self, node->in[side], "dequantize");
    *form = (product){*node, side, .x = fg_coding_of(self, node->in[!side], "dequantize")};
    if (!w || !form->x.node || !fg_is_byte(fg_tensor_of(self, w->in[0])->dtype) ||
        node->settings.conv.direction == FG_BACKWARD_WEIGHTS || node->terms < 1 ||
        node->terms > MOST_TERMS || !fg_tensor_count(result_of(self, form)))
        return false;
    int rank = fg_tensor_of(self, w->in[0])->rank;
    if (rank < 2 || fg_tensor_of(self, node->in[!side])->rank < 2)
        return false;
    int own_axis = filter_axis(node, side, rank);
    for (int i = 1; i < w->in_count; i++)
        if (fg_long_axis(self, w, i) >= 0 && fg_long_axis(self, w, i) != own_axis)
            return false;
    form->node.in_count = 2;
    memcpy(form->uses, node->uses, sizeof form->uses);
    form->in[side] = w->in[0];
    form->in[!side] = form->x.node->in[0];
    form->axis = node->family == FG_FAMILY_CONV ? 1 : node->uses[side].axis[own_axis];
    form->scales = fg_known_value(self, w->in[1]);
    form->zeros = w->in_count > 2 ? fg_known_value(self, w->in[2]) : fg_known_number(self, 0);
    return form->scales.at && form->zeros.at;
}

/* Filters are i8, so u8 ones and their zero points are both lowered by 128. */
static void sign_weights(fg_rewriter *self, product *form)
{
    int *w = &form->in[form->side];
    if (fg_tensor_of(self, *w)->dtype == FG_I8)
        return;
    int lowered = add_binary(self, "sub", fg_rewriter_cast(self, *w, FG_I32),
                             fg_rewriter_add_number(self, 128, FG_I32));
    *w = fg_rewriter_cast(self, lowered, FG_I8);
    form->zeros =
        fg_known_fma(self, form->zeros, fg_known_number(self, 1), fg_known_number(self, -128));
}

/* Padding stands for the zero point, where a GPU's kernels pad with 0. So it is written out. */
static void write_padding(fg_rewriter *self, product *form)
{
    int rank = result_of(self, form)->rank, count = rank - 2;
    fg_window *window = &form->node.settings.window;
    fg_attribute attributes[4] = {
        {"pad", .count = 2 * count}, {"axes", .count = count}, {"value", .count = 1}};
    bool pads = false;
    for (int i = 0, axis = fg_window_start(rank); i < count; i++, axis++) {
        int64_t before = window->pad[axis];
        int64_t after = window->pad_end[axis] + fg_max(-fg_window_room(window, axis), 0);
        attributes[0].numbers[i] = (double)before;
        attributes[0].numbers[count + i] = (double)after;
        attributes[1].numbers[i] = 2 + i;
        window->input[axis] += before + after;
        window->pad[axis] = window->pad_end[axis] = 0;
        pads |= before || after;
    }
    attributes[2].numbers[0] = form->x.zero;
    if (pads)
        form->in[0] = fg_rewriter_add(self, "pad", form->in, 1, attributes);
}

static int multiply_codes(fg_rewriter *self, const product *form, const int *operands,
                          int64_t filters, fg_dtype dtype)
{
    fg_tensor sums = *result_of(self, form);
    sums.dtype = dtype;
    sums.shape[form->axis] = filters;
    return fg_rewriter_add_like(self, &form->node, operands, form->uses, &sums);
}

/* The sums of an operand over the axes in a mask, which are kept. */
static int sum_codes(fg_rewriter *self, int value, unsigned axes)
{
    fg_attribute attributes[2] = {{"axes"}};
    for (int axis = 0; axis < FG_MAX_RANK; axis++)
        if (axes >> axis & 1)
            attributes->numbers[attributes->count++] = axis;
    return fg_rewriter_add(self, "reduce_sum", (int[]){fg_rewriter_cast(self, value, FG_I32)}, 1,
                           attributes);
}

/* Gives a vector the shape in which it broadcasts along the result's filters. */
static int along_filters(fg_rewriter *self, const product *form, int vector)
{
    const fg_tensor *result = result_of(self, form);
    const int64_t shape[FG_MAX_RANK] = {result->shape[form->axis], 1, 1, 1};
    return fg_rewriter_reshape(self, vector, shape, result->rank - form->axis);
}

static int add_for_filters(fg_rewriter *self, const product *form, fg_known known, fg_dtype dtype)
{
    const fg_tensor *result = result_of(self, form);
    return fg_rewriter_add_known(self, known, dtype, result->shape[form->axis],
                                 result->rank - 1 - form->axis);
}

static int sum_filters(fg_rewriter *self, const product *form)
{
    const fg_node *node = &form->node;
    int rank = fg_tensor_of(self, node->in[form->side])->rank, w = form->in[form->side];
    int sums = sum_codes(
        self, w, node->family == FG_FAMILY_CONV ? (1u << rank) - 2 : node->uses[form->side].summed);
    sums = add_binary(self, "mul", sums, fg_rewriter_add_number(self, form->x.zero, FG_I32));
    return rank == 2 || node->family == FG_FAMILY_CONV ? along_filters(self, form, sums) : sums;
}

static int sum_windows(fg_rewriter *self, const product *form)
{
    const fg_node *node = &form->node;
    int x = form->in[!form->side];
    if (node->family != FG_FAMILY_CONV)
        return sum_codes(self, x, node->uses[!form->side].summed);
    const fg_tensor *w = fg_tensor_of(self, node->in[1]);
    int64_t filters = node->settings.conv.groups > 1 ? w->shape[0] : 1;
    fg_attribute attributes[2] = {{"shape", .count = w->rank}};
    for (int axis = 0; axis < w->rank; axis++)
        attributes->numbers[axis] = (double)(axis ? w->shape[axis] : filters);
    int one = fg_rewriter_add_number(self, 1, FG_I8);
    int ones = fg_rewriter_add(self, "expand", &one, 1, attributes);
    return multiply_codes(self, form, (int[]){x, ones}, filters, FG_I32);
}

/* A GPU's first layer gains nothing from 8 bits, since its few channels are padded to as many bytes
 * as in f16. There, centred codes and their short sums are exact too. */
static int sum_as_halves(fg_rewriter *self, const product *form)
{
    int x = fg_rewriter_affine(self, fg_rewriter_cast(self, form->in[0], FG_F32), 1, -form->x.zero);
    const int operands[] = {fg_rewriter_cast(self, x, FG_F16),
                            fg_rewriter_cast(self, form->in[1], FG_F16)};
    return multiply_codes(self, form, operands, result_of(self, form)->shape[1], FG_F32);
}

static int sum_centred(fg_rewriter *self, product *form)
{
    sign_weights(self, form);
    bool is_conv = form->node.family == FG_FAMILY_CONV;
    bool centres_w = !fg_known_is_zero(form->zeros);
    if (is_conv && fg_tensor_of(self, form->node.in[0])->shape[1] <= FEW_CHANNELS) {
        form->uses[0].inner = -1;
        if (!self->how.for_cpu && !centres_w && form->node.terms <= MOST_FLOAT_TERMS)
            return sum_as_halves(self, form);
    }
    if (is_conv && self->how.for_cpu) {
        form->node.settings.conv.zero = (int64_t)form->x.zero;
        form->x.zero = 0;
    }
    bool centres_x = form->x.zero != 0;
    /* The taps that meet a result of a transposed convolution differ from place to place. */
    if (is_transposed(&form->node) && (centres_x || centres_w))
        return FG_NO_VALUE;
    if (centres_x && is_conv)
        write_padding(self, form);
    int64_t filters = result_of(self, form)->shape[form->axis];
    int sums = multiply_codes(self, form, form->in, filters, FG_I32);
    if (centres_x)
        sums = add_binary(self, "sub", sums, sum_filters(self, form));
    if (!centres_w)
        return sums;
    int windows = add_binary(self, "sub", sum_windows(self, form),
                             fg_rewriter_add_number(self, form->x.zero * form->node.terms, FG_I32));
    return add_binary(
        self, "sub", sums,
        add_binary(self, "mul", windows, add_for_filters(self, form, form->zeros, FG_I32)));
}

static int rewrite_product(fg_rewriter *self, const fg_node *node)
{
    product form;
    if (!read_product(self, node, &form))
        return FG_NO_VALUE;
    int sums = fg_rewriter_cast(self, sum_centred(self, &form), FG_F32);
    fg_known units = fg_known_scaled(self, form.scales, form.x.scale);
    int y = add_binary(self, "mul", sums, add_for_filters(self, &form, units, FG_F32));
    if (node->in_count < 3)
        return y;
    fg_known bias = fg_known_value(self, node->in[2]);
    return add_binary(
        self, "add", y,
        bias.at ? add_for_filters(self, &form, bias, FG_F32)
                : along_filters(self, &form, fg_rewriter_cast(self, node->in[2], FG_F32)));
}

/* Taking the zero point from a mean loses bits, which a result that is quantised never misses. */
static int rewrite_mean(fg_rewriter *self, const fg_node *node)
{
    fg_coding x = fg_coding_of(self, node->in[0], "dequantize");
    const fg_value *result = &self->graph.values[node->out[0]];
    if (!x.node || node->terms > MOST_TERMS)
        return FG_NO_VALUE;
    const fg_window *window = &node->settings.window;
    bool counts_padding = false;
    for (int axis = 0; node->settings.pool.count_pad && axis < FG_SPATIAL; axis++)
        counts_padding |= window->pad[axis] || window->pad_end[axis];
    bool quantized =
        result->reader_count == 1 &&
        fg_coding_of(self, self->graph.nodes[result->readers[0]].out[0], "quantize").node;
    if (x.zero != 0 && (counts_padding || !quantized))
        return FG_NO_VALUE;
    fg_tensor means = result->tensor;
    means.dtype = FG_F32;
    int y = fg_rewriter_add_like(self, node, x.node->in, node->uses, &means);
    return fg_rewriter_affine(self, y, x.scale, -x.zero * x.scale);
}

void fg_rule_integer_sums(fg_rewriter *self, const fg_node *node)
{
    int result = node->out[0], y = FG_NO_VALUE;
    if (!self->lineages[result].varies)
        return;
    if (node->family == FG_FAMILY_CONV || node->family == FG_FAMILY_LINEAR)
        y = rewrite_product(self, node);
    else if (node->family == FG_FAMILY_POOL && node->settings.pool.reduction == FG_MEAN)
        y = rewrite_mean(self, node);
    fg_rewriter_replace(self, result, fg_rewriter_cast(self, y, fg_tensor_of(self, result)->dtype));
}
