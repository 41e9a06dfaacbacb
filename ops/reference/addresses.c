/* Operators that compute an address. Each follows one element's index back, as ONNX defines it. */
#include <string.h>

#include "base/integer.h"
#include "ops/op.h"
#include "ops/reference/family.h"

static fg_expected read_at(const fg_tensor *tensor, const int64_t *at)
{
    return fg_expected_read(tensor, fg_offset(tensor->strides, at, tensor->rank));
}

static fg_expected element_of(fg_dtype dtype, int64_t bytes)
{
    return fg_expected_read(&(fg_tensor){.dtype = dtype, .data = &bytes}, 0);
}

static bool evaluate_gather(fg_query *query, fg_expected *expected)
{
    const fg_tensor *x = fg_query_known(query, 0), *indices = fg_query_known(query, 1);
    int axis = query->node->settings.axis;
    bool slices = query->node->op->variant == FG_GATHER_SLICES;
    int64_t index = read_at(indices, query->at + (slices ? axis : 0)).integer, from[FG_MAX_RANK];
    if (index < -x->shape[axis] || index >= x->shape[axis]) {
        *expected = element_of(x->dtype, 0);
        return true;
    }
    for (int i = 0; i < x->rank; i++)
        from[i] = query->at[slices && i > axis ? i + indices->rank - 1 : i];
    from[axis] = index < 0 ? index + x->shape[axis] : index;
    *expected = read_at(x, from);
    return true;
}

static bool evaluate_blocks(fg_query *query, fg_expected *expected)
{
    const fg_tensor *x = fg_query_known(query, 0);
    const fg_block_settings *settings = &query->node->settings.blocks;
    const int64_t block = settings->block, *at = query->at;
    if (query->node->op->variant == FG_SPACE_TO_DEPTH) {
        int64_t cell = at[1] / x->shape[1];
        *expected = read_at(x, (int64_t[]){at[0], at[1] % x->shape[1], at[2] * block + cell / block,
                                           at[3] * block + cell % block});
        return true;
    }
    int64_t cell = at[2] % block * block + at[3] % block, cells = block * block;
    int64_t channel =
        settings->channels_outermost ? at[1] * cells + cell : cell * (x->shape[1] / cells) + at[1];
    *expected = read_at(x, (int64_t[]){at[0], channel, at[2] / block, at[3] / block});
    return true;
}

/* ---- Pad, tile and resize ---- */

static int64_t clamp(int64_t index, int64_t size) { return fg_max(fg_min(index, size - 1), 0); }

static fg_expected padded(const fg_resample_settings *settings, fg_dtype fill_type,
                          const fg_tensor *x, const int64_t *at)
{
    int64_t from[FG_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t before = settings->pads[axis].before, cut = fg_max(-before, 0);
        int64_t size = x->shape[axis] - cut + fg_min(settings->pads[axis].after, 0);
        int64_t index = at[axis] - fg_max(before, 0);
        fg_border border = settings->sampler.border;
        if (border == FG_BORDER_CONSTANT && (index < 0 || index >= size))
            return element_of(fill_type, settings->sampler.fill);
        if (border == FG_BORDER_WRAP) {
            index = (index % size + size) % size;
        } else if (border == FG_BORDER_REFLECT && size > 1) {
            int64_t distance = fg_max(index, -index), turns = distance / (size - 1);
            index = turns % 2 ? size - 1 - distance % (size - 1) : distance % (size - 1);
        }
        from[axis] = cut + clamp(index, size);
    }
    return read_at(x, from);
}

/* Each form divides once, so a place on an element, or halfway between two, comes out exact. */
static long double place_of(fg_coordinates coordinates, fg_scaled_axis axis, long double index)
{
    switch (coordinates) {
    case FG_ALIGN_CORNERS:
        return axis.output > 1 ? index * (axis.input - 1) / (axis.output - 1) : 0;
    case FG_ASYMMETRIC:
        return index * axis.over / axis.times;
    case FG_TF_HALF_PIXEL_FOR_NN:
        return (index + 0.5) * axis.over / axis.times;
    case FG_HALF_PIXEL_SYMMETRIC:
        return (index + 0.5 - 0.5 * axis.output) * axis.over / axis.times + 0.5 * (axis.input - 1);
    default:
        if (coordinates == FG_PYTORCH_HALF_PIXEL && axis.output == 1)
            return 0;
        return (index + 0.5) * axis.over / axis.times - 0.5;
    }
}

static fg_expected nearest(const fg_resample_settings *settings, const fg_tensor *x,
                           const int64_t *at)
{
    int64_t from[FG_MAX_RANK];
    memcpy(from, at, sizeof from);
    for (int axis = 0; axis < x->rank; axis++) {
        if (!(settings->axes >> axis & 1))
            continue;
        long double place = place_of(settings->coordinates, settings->scaled[axis], at[axis]);
        const long double rounded[] = {[FG_ROUND_PREFER_FLOOR] = ceill(place - 0.5),
                                       [FG_ROUND_PREFER_CEIL] = floorl(place + 0.5),
                                       [FG_ROUND_FLOOR] = floorl(place),
                                       [FG_ROUND_CEIL] = ceill(place)};
        from[axis] = clamp((int64_t)rounded[settings->rounding], x->shape[axis]);
    }
    return read_at(x, from);
}

static double weight_at(const fg_sampler *sampler, double distance)
{
    double a = sampler->cubic_a, square = distance * distance, cube = square * distance;
    if (sampler->filter == FG_FILTER_LINEAR)
        return fmax(1 - distance, 0);
    if (distance <= 1)
        return (a + 2) * cube - (a + 3) * square + 1;
    return distance < 2 ? a * cube - 5 * a * square + 8 * a * distance - 4 * a : 0;
}

/* Interpolates along `axis` and those after it. */
static fg_expected interpolated(const fg_resample_settings *settings, const fg_tensor *x,
                                const int64_t *at, int axis, int64_t offset)
{
    /* A weight is a polynomial in f32, of an argument that was rounded a few times. */
    const double weight_error = 16 * FG_ROUNDING;
    if (axis == x->rank)
        return fg_expected_read(x, offset);
    if (!(settings->axes >> axis & 1))
        return interpolated(settings, x, at, axis + 1, offset + at[axis] * x->strides[axis]);
    const fg_sampler *sampler = &settings->sampler;
    fg_scaled_axis scaled = settings->scaled[axis];
    long double place = place_of(settings->coordinates, scaled, at[axis]);
    double width = settings->antialias ? fmax((double)scaled.over / scaled.times, 1) : 1;
    int64_t reach = (int64_t)ceil(width * sampler->filter), whole = (int64_t)floorl(place);
    double sum = 0, total = 0, magnitudes = 0, weights = 0, doubt = 0;
    bool unbounded = false;
    for (int64_t tap = whole - reach + 1; tap <= whole + reach; tap++) {
        int64_t index = clamp(tap, x->shape[axis]);
        double weight = weight_at(sampler, (double)fabsl(tap - place) / width);
        if (sampler->exclude_outside && index != tap)
            weight = 0;
        fg_expected term =
            interpolated(settings, x, at, axis + 1, offset + index * x->strides[axis]);
        unbounded |= !fg_only_nan(term) && !isfinite(term.high - term.low);
        sum += weight * term.value;
        total += weight;
        weights += fabs(weight);
        magnitudes += fabs(weight) * fg_finite_magnitude(term);
        doubt += fabs(weight) * (term.high - term.low) / 2;
        doubt += weight_error * fg_finite_magnitude(term);
        /* A kernel may or may not multiply by a weight of zero. */
        unbounded |= fg_only_nan(term) && fabs(weight) < weight_error;
    }
    double value = sum / total, taps = 2 * (double)reach;
    if (unbounded || fabs(total) < 2 * taps * weight_error)
        return fg_anything(value);
    doubt += fg_sum_error(sum, magnitudes, taps) + 4 * FG_ROUNDING * magnitudes;
    if (settings->antialias || sampler->exclude_outside)
        doubt += fabs(value) * (fg_sum_error(total, weights, taps) + taps * weight_error);
    return fg_widen(fg_exactly(value), 0, doubt / fabs(total) + FG_TINY);
}

static bool evaluate_resample(fg_query *query, fg_expected *expected)
{
    const fg_resample_settings *settings = &query->node->settings.resample;
    const fg_tensor *x = fg_query_known(query, 0);
    if (query->node->op->variant != FG_RESAMPLE_RESIZE)
        *expected =
            padded(settings, fg_node_operand(query->graph, query->node, 0)->dtype, x, query->at);
    else if (settings->sampler.filter == FG_FILTER_NEAREST)
        *expected = nearest(settings, x, query->at);
    else
        *expected = interpolated(settings, x, query->at, 0, 0);
    return true;
}

const fg_family_reference fg_gather_reference = {evaluate_gather};
const fg_family_reference fg_resample_reference = {evaluate_resample};
const fg_family_reference fg_blocks_reference = {evaluate_blocks};
