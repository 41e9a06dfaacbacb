/* A processor can take a hundred times as long to multiply by a subnormal number, and weight decay
 * leaves many. Three changes take them out of the weights, and none lets a sum overflow:
 *
 * - A filter that is all tiny is raised by a power of two, which its sums then lose again. Its
 *   weights still add up to less than 1.
 * - An input channel that is all tiny is raised, and that channel of x is lowered to match. Its
 *   products stay tiny, so it is also moved from the places at which sums start.
 * - Any weight that is still under FLOOR becomes FLOOR, with its sign. It moves by less than the
 *   rounding of its channel's largest, which default math allows. */
#include <float.h>
#include <math.h>

#include "base/integer.h"
#include "fusion/rewrite/rules.h"
#include "ops/elementwise.h"

static const float FLOOR = 0x1p-102f; /* its products with ordinary numbers are normal too */
static const float TINY_FILTER = 0x1p-48f, FILTER_STEP = 0x1p24f;
static const float TINY_CHANNEL = 0x1p-76f, CHANNEL_RAISE = 0x1p48f;
enum { VECTOR = 16 };

/* The weights as [outer][inner][taps]. One of the first two axes has filters and the other input
 * channels, and `inner` has one group's. */
typedef struct survey {
    const float *w;
    int64_t size[2], taps, groups;
    int filter_side;
    int64_t filters, channels;
    float *filter_raises, *channel_raises;
    bool raises_filters, raises_channels;
} survey;

/* Of the filter or channel, in all groups, that the pair of indices has on one side. */
static int64_t index_on(const survey *self, int side, int64_t outer, int64_t inner)
{
    return side ? outer / (self->size[0] / self->groups) * self->size[1] + inner : outer;
}

static void find_largest(const survey *self, int side, float *largest)
{
    for (int64_t pair = 0; pair < self->size[0] * self->size[1]; pair++) {
        float *own = &largest[index_on(self, side, pair / self->size[1], pair % self->size[1])];
        for (int64_t tap = 0; tap < self->taps; tap++)
            *own = fmaxf(*own, fabsf(self->w[pair * self->taps + tap]));
    }
}

static void raise_filters(survey *self)
{
    find_largest(self, self->filter_side, self->filter_raises);
    for (int64_t i = 0; i < self->filters; i++) {
        float largest = self->filter_raises[i], raise = 1;
        while (largest > 0 && largest * raise < TINY_FILTER)
            raise *= FILTER_STEP;
        self->filter_raises[i] = raise;
        self->raises_filters |= raise > 1;
    }
}

/* Those in which a weight would otherwise move too far. */
static void raise_channels(survey *self, float *largest)
{
    find_largest(self, !self->filter_side, largest);
    for (int64_t i = 0; i < self->channels; i++)
        self->channel_raises[i] = 1;
    for (int64_t pair = 0; pair < self->size[0] * self->size[1]; pair++) {
        int64_t outer = pair / self->size[1], inner = pair % self->size[1];
        int64_t channel = index_on(self, !self->filter_side, outer, inner);
        double raise = self->filter_raises[index_on(self, self->filter_side, outer, inner)];
        for (int64_t tap = 0; largest[channel] * raise < TINY_CHANNEL && tap < self->taps; tap++) {
            float size = fabsf(self->w[pair * self->taps + tap]);
            if (size > 0 && size * raise < FLOOR) {
                self->channel_raises[channel] = CHANNEL_RAISE;
                self->raises_channels = true;
            }
        }
    }
}

static bool take_survey(fg_rewriter *self, const fg_node *node, int which, survey *found)
{
    const fg_value *w = &self->graph.values[node->in[which]];
    const int64_t *shape = w->tensor.shape;
    bool is_conv = node->family == FG_FAMILY_CONV;
    *found = (survey){w->tensor.data,
                      {shape[0], w->tensor.rank > 1 ? shape[1] : 1},
                      .groups = node->settings.conv.groups,
                      .filter_side = is_conv ? node->settings.conv.direction == FG_BACKWARD_DATA
                                             : node->uses[which].summed & 1};
    found->taps = fg_tensor_count(&w->tensor) / (found->size[0] * found->size[1]);
    const int64_t counts[2] = {found->size[0], found->groups * found->size[1]};
    found->filters = counts[found->filter_side];
    found->channels = counts[!found->filter_side];
    found->filter_raises = FG_NEW(&self->scratch, float, found->filters);
    found->channel_raises = FG_NEW(&self->scratch, float, found->channels);
    float *largest = FG_NEW(&self->scratch, float, found->channels);
    if (!found->filter_raises || !found->channel_raises || !largest) {
        fg_rewriter_fail(self, fg_out_of_memory());
        return false;
    }
    fg_constant_pin(w->constant);
    raise_filters(found);
    raise_channels(found, largest);
    fg_constant_unpin(w->constant);
    return true;
}

/* Adds an f32 constant of that shape and gives its elements, or NULL. */
static float *add_factors(fg_rewriter *self, const fg_tensor *like, int *value)
{
    fg_value constant = {*like, FG_FROM_CONSTANT, .producer = -1};
    float *data = FG_NEW(self->arena, float, fg_tensor_count(like));
    constant.tensor.data = data;
    *value = data ? fg_rewriter_add_constant(self, &constant)
                  : fg_rewriter_fail(self, fg_out_of_memory());
    return data;
}

static int raise_weights(fg_rewriter *self, int w, const survey *found, int side,
                         const float *raises)
{
    if (w == FG_NO_VALUE)
        return w;
    fg_tensor like = *fg_tensor_of(self, w);
    for (int axis = 0; axis < like.rank; axis++)
        if (axis != side && (axis || found->groups == 1))
            like.shape[axis] = 1;
    int value;
    float *factors = add_factors(self, &like, &value);
    int64_t inner = side ? found->size[1] : 1;
    for (int64_t i = 0; factors && i < fg_tensor_count(&like); i++)
        factors[i] = raises[index_on(found, side, i / inner, i % inner)];
    return fg_rewriter_add(self, "mul", FG_OPERANDS(w, value), NULL);
}

/* Divides the value by a power of two for each place along an axis. */
static int lower_along(fg_rewriter *self, int value, int axis, const float *raises, int64_t count)
{
    if (value == FG_NO_VALUE)
        return value;
    fg_tensor like = *fg_tensor_of(self, value);
    for (int i = 0; i < like.rank; i++)
        like.shape[i] = i == axis ? count : 1;
    int divisors;
    float *factors = add_factors(self, &like, &divisors);
    for (int64_t i = 0; factors && i < count; i++)
        factors[i] = 1 / raises[i];
    value = fg_rewriter_add(self, "mul", FG_OPERANDS(value, divisors), NULL);
    if (value != FG_NO_VALUE)
        self->graph.nodes[self->graph.values[value].producer].op = &fg_shrinking_mul;
    return value;
}

/* A kernel's sums start from the first channel, from each lane of the first vector, or from a later
 * vector's first. */
static bool starts_sums(int64_t channel) { return channel < VECTOR || channel % VECTOR == 0; }

/* Exchanges tiny channels at those places for ordinary ones, while there are any, in x and in w. A
 * sum that is normal takes in a tiny product at full speed. */
static void start_with_ordinary(fg_rewriter *self, const survey *found, const int axes[2],
                                int in[2])
{
    int64_t *order = FG_NEW(self->arena, int64_t, found->channels), spare = found->channels - 1;
    if (!order) {
        in[0] = fg_rewriter_fail(self, fg_out_of_memory());
        return;
    }
    bool changes = false;
    for (int64_t i = 0; i < found->channels; i++)
        order[i] = i;
    for (int64_t i = 0; i < spare; i++) {
        if (!starts_sums(i) || found->channel_raises[i] == 1)
            continue;
        while (spare > i && (found->channel_raises[spare] > 1 || (i && starts_sums(spare))))
            spare--;
        changes |= spare > i;
        order[i] = spare;
        order[spare--] = i;
    }
    if (!changes)
        return;
    const fg_tensor list = {.name = self->current->info.name,
                            .dtype = FG_I64,
                            .rank = 1,
                            .shape = {found->channels},
                            .data = order};
    fg_value constant = {list, FG_FROM_CONSTANT, .producer = -1};
    const int indices = fg_rewriter_add_constant(self, &constant);
    for (int i = 0; i < 2; i++)
        in[i] = fg_rewriter_add(self, "gather", FG_OPERANDS(in[i], indices),
                                FG_ATTRIBUTES(FG_NUMBERS("axis", axes[i])));
}

static int apply_floor(fg_rewriter *self, int w)
{
    int sizes = fg_rewriter_add(self, "abs", &w, 1, NULL);
    sizes = fg_rewriter_add(self, "clip", &sizes, 1, FG_ATTRIBUTES(FG_NUMBERS("min", FLOOR)));
    int signs = fg_rewriter_add(self, "sign", &w, 1, NULL);
    return fg_rewriter_add(self, "mul", FG_OPERANDS(sizes, signs), NULL);
}

static bool has_subnormal_weights(const fg_rewriter *self, const fg_node *node, int which)
{
    const fg_value *w = &self->graph.values[node->in[which]];
    bool suits = node->family == FG_FAMILY_CONV
                     ? node->settings.conv.direction != FG_BACKWARD_WEIGHTS
                     : w->tensor.rank <= 2;
    if (!suits || !w->constant || w->tensor.dtype != FG_F32 ||
        fg_tensor_of(self, node->out[0])->dtype != FG_F32)
        return false;
    fg_float_range range = fg_constant_range(w->constant);
    return range.has_subnormals && range.largest <= FLT_MAX &&
           node->terms * TINY_FILTER * FILTER_STEP <= 1;
}

void fg_rule_subnormals(fg_rewriter *self, const fg_node *node)
{
    int which = fg_node_role(node, FG_ROLE_FILTER);
    survey found;
    if (which < 0 || !has_subnormal_weights(self, node, which) ||
        !take_survey(self, node, which, &found))
        return;
    int in[] = {node->in[0], node->in[1]};
    if (found.raises_filters)
        in[which] = raise_weights(self, in[which], &found, found.filter_side, found.filter_raises);
    if (found.raises_channels) {
        in[which] =
            raise_weights(self, in[which], &found, !found.filter_side, found.channel_raises);
        in[!which] = lower_along(self, in[!which], node->uses[!which].inner, found.channel_raises,
                                 found.channels);
        int axes[2];
        axes[which] = !found.filter_side;
        axes[!which] = node->uses[!which].inner;
        if (found.groups == 1)
            start_with_ordinary(self, &found, axes, in);
    }
    in[which] = apply_floor(self, in[which]);
    fg_node unbiased = *node;
    unbiased.in_count = 2;
    int y = fg_rewriter_add_like(self, &unbiased, in, node->uses, fg_tensor_of(self, node->out[0]));
    if (found.raises_filters)
        y = lower_along(self, y, node->inner, found.filter_raises, found.filters);
    if (node->in_count > 2)
        y = fg_rewriter_add(self, node->family == FG_FAMILY_CONV ? "bias" : "add",
                            FG_OPERANDS(y, node->in[2]), NULL);
    fg_rewriter_replace(self, node->out[0], y);
}
