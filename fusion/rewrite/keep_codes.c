/* Keeps quantised tensors as codes until something computes with them. */
#include "base/integer.h"
#include "fusion/rewrite/codes.h"
#include "fusion/rewrite/rules.h"
#include "fusion/rewrite/views.h"

enum { MOST_SELECTIONS = 16 }; /* between a quantize and its dequantize */

/* The same coding node on another operand, and with another zero point. */
static int recode(fg_rewriter *self, fg_coding coding, int x, fg_dtype dtype, double zero)
{
    return fg_rewriter_add(
        self, coding.node->op->name,
        FG_OPERANDS(x, coding.node->in[1], fg_rewriter_add_number(self, zero, dtype)), NULL);
}

/* The value's i8 codes plus 128, if the nodes that make them can make those instead. */
static int as_unsigned(fg_rewriter *self, int value, int depth)
{
    fg_hash key = fg_hash_integer((fg_hash){0}, value);
    int made = fg_rewriter_remember(self, key, FG_NO_VALUE);
    const fg_node *node = fg_maker_of(self, value);
    if (made != FG_NO_VALUE || !node || !self->lineages[value].varies)
        return made;
    fg_coding coding = fg_coding_of(self, value, "quantize");
    if (coding.node) {
        made = recode(self, coding, node->in[0], FG_U8, coding.zero + 128);
    } else if (fg_only_selects(node) && depth < MOST_SELECTIONS) {
        int *operands = FG_NEW(&self->scratch, int, node->in_count);
        if (!operands)
            return fg_rewriter_fail(self, fg_out_of_memory());
        for (int i = 0; i < node->in_count; i++)
            if ((operands[i] = as_unsigned(self, node->in[i], depth + 1)) == FG_NO_VALUE)
                return FG_NO_VALUE;
        made = fg_rewriter_select_from(self, node, operands);
    }
    fg_rewriter_hand_on(self, value, made);
    return fg_rewriter_remember(self, key, made);
}

static bool pads_with_zeros(const fg_node *node)
{
    const fg_sampler *sampler = &node->settings.resample.sampler;
    return node->family == FG_FAMILY_RESAMPLE && sampler->border == FG_BORDER_CONSTANT &&
           !sampler->fill;
}

/* select(dequantize(codes)) becomes dequantize(select(codes)). */
static int select_codes(fg_rewriter *self, const fg_node *node, fg_coding first)
{
    int *operands = FG_NEW(&self->scratch, int, node->in_count);
    if (!operands)
        return fg_rewriter_fail(self, fg_out_of_memory());
    for (int i = 0; i < node->in_count; i++) {
        fg_coding own = fg_coding_of(self, node->in[i], "dequantize");
        if (!own.node || own.dtype != first.dtype || own.scale != first.scale ||
            own.zero != first.zero ||
            fg_tensor_of(self, node->in[i])->dtype != fg_tensor_of(self, node->out[0])->dtype)
            return FG_NO_VALUE;
        operands[i] = own.node->in[0];
    }
    fg_node coded = *node;
    if (pads_with_zeros(node))
        fg_element_write(first.dtype, &coded.settings.resample.sampler.fill, 0, first.zero);
    return recode(self, first, fg_rewriter_select_from(self, &coded, operands), first.dtype,
                  first.zero);
}

/* The same for weights that have a scale for each filter. */
static int transpose_codes(fg_rewriter *self, const fg_node *node, const fg_node *decoder)
{
    int axis = fg_long_axis(self, decoder, 1), operands[3];
    if (axis < 0 || self->lineages[node->in[0]].varies)
        return FG_NO_VALUE;
    operands[0] = fg_rewriter_select_from(self, node, decoder->in);
    for (int i = 1; i < decoder->in_count; i++)
        operands[i] = decoder->in[i];
    return fg_rewriter_add(self, "dequantize", operands, decoder->in_count,
                           FG_ATTRIBUTES(FG_NUMBERS("axis", node->uses->axis[axis])));
}

void fg_rule_keep_codes(fg_rewriter *self, const fg_node *node)
{
    int result = node->out[0], x = node->in_count ? node->in[0] : FG_NO_VALUE, by = FG_NO_VALUE;
    fg_coding own = fg_coding_of(self, result, "dequantize");
    fg_coding before = fg_coding_of(self, x, "dequantize");
    /* Processors multiply u8 by i8, and a rectified tensor's zero point becomes the 0 that a GPU
     * pads with. */
    if (own.node && own.dtype == FG_I8 && (own.zero != 0 || self->how.for_cpu))
        by = recode(self, own, as_unsigned(self, x, 0), FG_U8, own.zero + 128);
    else if (before.node && (fg_only_selects(node) || pads_with_zeros(node)))
        by = select_codes(self, node, before);
    else if (fg_node_is_view(node, FG_VIEW_TRANSPOSE) && fg_made_by(self, x, "dequantize"))
        by = transpose_codes(self, node, fg_maker_of(self, x));
    fg_rewriter_replace(self, result, by);
}
