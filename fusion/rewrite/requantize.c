/* Gathers all the scales and shifts on the way from integers to a quantize into one of each, which
 * are worked out in float64. The result is within one step of the written one. */
#include <math.h>

#include "base/integer.h"
#include "fusion/rewrite/codes.h"
#include "fusion/rewrite/rules.h"
#include "ops/elementwise.h"
#include "ops/view.h"

enum { MOST_TERMS = 2, MOST_NODES = 16 /* that are looked through, one after another */ };

/* In steps of the result. Numbers that cancel lose 2^-24 of themselves, which must stay small. */
static const double LARGEST_OFFSET = 0x1p16, LARGEST_FACTOR = 0x1p16;

/* offset + the sum of terms[i] * factors[i] */
typedef struct affine_form {
    int terms[MOST_TERMS];
    fg_known factors[MOST_TERMS], offset;
    int count, promised; /* terms so far, and in the end */
    int axis;            /* along which the numbers differ, or -1 */
} affine_form;

static const fg_node *elementwise_maker(const fg_rewriter *self, int value)
{
    const fg_node *node = fg_maker_of(self, value);
    return node && fg_is_elementwise(node) ? node : NULL;
}

static bool is_whole(const fg_rewriter *self, const fg_node *node, int operand)
{
    const fg_tensor *result = fg_tensor_of(self, node->out[0]);
    return self->lineages[node->in[operand]].varies &&
           fg_tensor_has_shape(fg_tensor_of(self, node->in[operand]), result->shape, result->rank);
}

static fg_known read_operand(fg_rewriter *self, const fg_node *node, int operand, affine_form *form)
{
    fg_known known = fg_known_value(self, node->in[operand]);
    int axis = fg_long_axis(self, node, operand);
    if (!known.at || axis < 0)
        return known;
    form->axis = form->axis < 0 ? axis : form->axis;
    return axis == form->axis ? known : (fg_known){0};
}

/* A node that is `operand` * scale + shift. */
typedef struct affine_node {
    int operand;
    fg_known scale, shift;
} affine_node;

static affine_node read_batchnorm(fg_rewriter *self, const fg_node *node, affine_form *form)
{
    fg_known inverse = read_operand(self, node, FG_BATCHNORM_VARIANCE, form);
    for (int64_t i = 0; inverse.at && i < inverse.count; i++)
        inverse.at[i] = 1 / sqrt(inverse.at[i] + node->settings.function.epsilon);
    fg_known scale = fg_known_fma(self, read_operand(self, node, FG_BATCHNORM_SCALE, form), inverse,
                                  fg_known_number(self, 0));
    fg_known mean = fg_known_scaled(self, read_operand(self, node, FG_BATCHNORM_MEAN, form), -1);
    return (affine_node){
        0, scale,
        fg_known_fma(self, mean, scale, read_operand(self, node, FG_BATCHNORM_SHIFT, form))};
}

static affine_node read_affine(fg_rewriter *self, const fg_node *node, affine_form *form)
{
    const fg_function_settings *settings = &node->settings.function;
    fg_function function = fg_node_function(node);
    int side = node->in_count == 2 && !is_whole(self, node, 0);
    if (!is_whole(self, node, side))
        return (affine_node){0};
    if (function == FG_FUNCTION_POWER && settings->gamma == 1)
        return (affine_node){0, fg_known_number(self, settings->beta),
                             fg_known_number(self, settings->alpha)};
    if (function == FG_FUNCTION_BATCHNORM)
        return read_batchnorm(self, node, form);
    if (function == FG_FUNCTION_MUL)
        return (affine_node){side, read_operand(self, node, !side, form), fg_known_number(self, 0)};
    if (function == FG_FUNCTION_ADD)
        return (affine_node){side, fg_known_number(self, 1), read_operand(self, node, !side, form)};
    return (affine_node){0};
}

/* Adds value * factor to the form. */
static void gather(fg_rewriter *self, int value, fg_known factor, int depth, affine_form *form)
{
    const fg_node *node = elementwise_maker(self, value);
    if (node && depth < MOST_NODES && fg_tensor_of(self, value)->dtype == FG_F32 &&
        self->graph.values[value].reader_count <= 1) {
        if (fg_node_function(node) == FG_FUNCTION_ADD && form->promised < MOST_TERMS &&
            is_whole(self, node, 0) && is_whole(self, node, 1)) {
            form->promised++;
            gather(self, node->in[0], factor, depth + 1, form);
            gather(self, node->in[1], factor, depth + 1, form);
            return;
        }
        affine_node affine = read_affine(self, node, form);
        if (affine.scale.at && affine.shift.at) {
            form->offset = fg_known_fma(self, affine.shift, factor, form->offset);
            factor = fg_known_fma(self, affine.scale, factor, fg_known_number(self, 0));
            gather(self, node->in[affine.operand], factor, depth + 1, form);
            return;
        }
        /* Each reader converts the integers for itself, so that no floats are stored. */
        if (fg_node_function(node) == FG_FUNCTION_CAST)
            value = node->in[0];
    }
    form->terms[form->count] = value;
    form->factors[form->count++] = factor;
}

static bool is_within(fg_known known, double limit)
{
    for (int64_t i = 0; known.at && i < known.count; i++)
        if (!(fabs(known.at[i]) <= limit))
            return false;
    return known.at;
}

/* Whether the value is made from integers, by elementwise nodes or through a window. */
static bool follows_integers(const fg_rewriter *self, int value, int *visits_left)
{
    const fg_node *node = fg_maker_of(self, value);
    if (!fg_is_float(fg_tensor_of(self, value)->dtype))
        return self->lineages[value].varies;
    if (!node || --*visits_left < 0 || !(fg_is_elementwise(node) || node->uses->windowed))
        return false;
    for (int i = 0; i < node->in_count; i++)
        if (follows_integers(self, node->in[i], visits_left))
            return true;
    return false;
}

static int add_with(fg_rewriter *self, const char *op, int value, fg_known known, int after)
{
    int constant = fg_rewriter_add_known(self, known, FG_F32, known.count, after);
    return fg_rewriter_add(self, op, FG_OPERANDS(value, constant), NULL);
}

/* The term that has a factor for each channel comes first, and takes the offset. */
static int add_form(fg_rewriter *self, const affine_form *form, int rank)
{
    int first = form->count > 1 && form->factors[1].count > form->factors[0].count;
    int after = rank - 1 - form->axis, total = FG_NO_VALUE;
    for (int i = 0; i < form->count; i++) {
        fg_known factor = form->factors[i ^ first];
        fg_known offset = i ? (fg_known){&(double){0}, 1} : form->offset;
        int term = fg_rewriter_cast(self, form->terms[i ^ first], FG_F32);
        if (factor.count == 1 && offset.count == 1 &&
            fg_tensor_of(self, form->terms[i ^ first])->dtype != FG_I32) {
            term = fg_rewriter_affine(self, term, *factor.at, *offset.at);
        } else {
            term = add_with(self, "mul", term, factor, after);
            offset = fg_known_fma(self, factor, fg_known_number(self, 0), offset);
            term = i ? term : add_with(self, "add", term, offset, after);
        }
        total = i ? fg_rewriter_add(self, "add", FG_OPERANDS(total, term), NULL) : term;
    }
    return total;
}

/* The codes of a value, or FG_NO_VALUE if it is best left to a quantize node. */
static int encode_affine(fg_rewriter *self, int value, fg_coding to)
{
    affine_form form = {.offset = fg_known_number(self, to.zero), .promised = 1, .axis = -1};
    if (!follows_integers(self, value, &(int){MOST_NODES}))
        return FG_NO_VALUE;
    gather(self, value, fg_known_number(self, 1 / to.scale), 0, &form);
    bool moderate = is_within(form.offset, LARGEST_OFFSET);
    for (int i = 0; i < form.count; i++)
        moderate &= is_within(form.factors[i], LARGEST_FACTOR);
    if (!moderate)
        return FG_NO_VALUE;
    if (form.count == 1 && fg_tensor_of(self, form.terms[0])->dtype == to.dtype &&
        form.factors[0].count == 1 && (float)*form.factors[0].at == 1 &&
        is_within(form.offset, 0x1p-16))
        return form.terms[0];
    return fg_rewriter_cast(self, add_form(self, &form, fg_tensor_of(self, value)->rank), to.dtype);
}

static double code_of(double number, fg_coding to)
{
    return fg_round_to(to.dtype, rint(number / to.scale) + to.zero);
}

static int encode(fg_rewriter *self, int value, fg_coding to, int depth);

static int encode_somehow(fg_rewriter *self, int value, fg_coding to, int depth)
{
    int codes = encode(self, value, to, depth);
    if (codes != FG_NO_VALUE)
        return codes;
    int zero = fg_rewriter_add_number(self, to.zero, to.dtype);
    return fg_rewriter_add(self, "quantize", FG_OPERANDS(value, to.node->in[1], zero), NULL);
}

/* Quantising never falls, so it may come before a clamp, a concatenation or a maximum. */
static int encode(fg_rewriter *self, int value, fg_coding to, int depth)
{
    const fg_node *node = fg_maker_of(self, value);
    if (!node || depth >= MOST_NODES || self->graph.values[value].reader_count > 1 ||
        !fg_is_float(fg_tensor_of(self, value)->dtype))
        return encode_affine(self, value, to);
    if (fg_is_elementwise(node) && fg_node_function(node) == FG_FUNCTION_CLIP) {
        int codes = encode(self, node->in[0], to, depth + 1);
        double low = code_of(node->settings.function.low, to);
        double high = code_of(node->settings.function.high, to);
        if (low == (double)fg_dtype_least(to.dtype) && high == (double)fg_dtype_most(to.dtype))
            return codes;
        return fg_rewriter_add(self, "clip", &codes, 1,
                               FG_ATTRIBUTES(FG_NUMBERS("min", low), FG_NUMBERS("max", high)));
    }
    /* A slice may be a small part of its operand. */
    if (!fg_only_selects(node) || fg_node_is_view(node, FG_VIEW_SLICE))
        return encode_affine(self, value, to);
    int *operands = FG_NEW(&self->scratch, int, node->in_count);
    if (!operands)
        return fg_rewriter_fail(self, fg_out_of_memory());
    for (int i = 0; i < node->in_count; i++)
        operands[i] = encode_somehow(self, node->in[i], to, depth + 1);
    return fg_rewriter_select_from(self, node, operands);
}

void fg_rule_requantize(fg_rewriter *self, const fg_node *node)
{
    int result = node->out[0];
    fg_coding from = fg_coding_of(self, result, "dequantize");
    fg_coding to = fg_coding_of(self, result, "quantize");
    if (!self->lineages[result].varies)
        return;
    if (from.node && fg_tensor_of(self, result)->dtype == FG_F32) {
        int steps =
            fg_rewriter_affine(self, fg_rewriter_cast(self, node->in[0], FG_F32), 1, -from.zero);
        fg_rewriter_replace(self, result, fg_rewriter_affine(self, steps, from.scale, 0));
    } else if (to.node) {
        int codes = encode(self, node->in[0], to, 0);
        fg_rewriter_hand_on(self, result, codes);
        fg_rewriter_replace(self, result, codes);
    }
}
