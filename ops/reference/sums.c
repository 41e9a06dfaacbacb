/* The reference for nodes that reduce a box of elements: convolutions, products and pooling. */
#include <string.h>

#include "base/integer.h"
#include "ops/reference/family.h"
#include "ops/rows.h"
#include "ops/window.h"

/* What the documents promise of f32: for a sum, as a share of its terms' magnitudes; and for
 * default math, as a share of its inputs' magnitudes, each times its channel's largest weight. */
#define SUM_LIMIT 1e-5
#define WINDOW_LIMIT 1e-4

/* Rounded partial sums wander like the root of the count. Matrix units truncate, which adds a drift
 * in step with the count and the sum. The first 16 cover split products and a folded epilogue. */
static double sum_error_within(double limit, double sum, double magnitudes, double count)
{
    double rounding = FG_ROUNDING * (magnitudes * (16 + sqrt(count)) + fabs(sum) * count / 4);
    return fmin(rounding, limit * magnitudes) + fmin(FG_TINY * count, 2 * magnitudes);
}

double fg_sum_error(double sum, double magnitudes, double count)
{
    return sum_error_within(SUM_LIMIT, sum, magnitudes, count);
}

/* The elements of two tensors that meet in one result: channels or images, then the window. */
typedef struct box {
    int64_t counts[1 + FG_SPATIAL];
    int64_t offsets[2], strides[2][1 + FG_SPATIAL];
} box;

typedef struct run {
    int64_t first, count;
} run;

/* The i in [0, limit) for which start + i * step lies in [0, size). */
static run clip_run(int64_t start, int64_t step, int64_t limit, int64_t size)
{
    int64_t first = start < 0 ? fg_divide_up(-start, step) : 0;
    int64_t end = fg_min(limit, start < size ? fg_divide_up(size - start, step) : 0);
    return end > first ? (run){first, end - first} : (run){0, 0};
}

/* Along window axis `axis`, tensor `side` is read from index `first` onwards, `step` apart. */
static void set_axis(box *terms, int side, const fg_tensor *tensor, int axis, int64_t first,
                     int64_t step)
{
    int64_t count = terms->counts[1 + axis];
    int64_t stride = tensor->strides[2 + axis - fg_window_start(tensor->rank)];
    terms->offsets[side] += count ? first * stride : 0;
    terms->strides[side][1 + axis] = count > 1 ? step * stride : 0;
}

/* The taps of output `place` that fall inside x, and their weights if there is a filter. */
static void set_taps(box *terms, const fg_window *window, const fg_tensor *x, const fg_tensor *w,
                     const int64_t *place)
{
    for (int axis = fg_window_start(x->rank); axis < FG_SPATIAL; axis++) {
        int64_t start = place[axis] * window->stride[axis] - window->pad[axis];
        int64_t dilation = window->dilation[axis];
        run taps = clip_run(start, dilation, window->kernel[axis], window->input[axis]);
        terms->counts[1 + axis] = taps.count;
        set_axis(terms, 0, x, axis, start + taps.first * dilation, dilation);
        if (w)
            set_axis(terms, 1, w, axis, taps.first, 1);
    }
}

static box forward_terms(const fg_conv_settings *settings, const fg_tensor *x, const fg_tensor *w,
                         const int64_t *at, const int64_t *place)
{
    int64_t group = at[1] / (w->shape[0] / settings->groups), channels = w->shape[1];
    box terms = {{channels, 1, 1, 1},
                 {at[0] * x->strides[0] + group * channels * x->strides[1], at[1] * w->strides[0]},
                 {{x->strides[1]}, {w->strides[1]}}};
    set_taps(&terms, &settings->window, x, w, place);
    return terms;
}

static box backward_data_terms(const fg_conv_settings *settings, const fg_tensor *dy,
                               const fg_tensor *w, const int64_t *at, const int64_t *place)
{
    const fg_window *window = &settings->window;
    int64_t filters = w->shape[0] / settings->groups, first = at[1] / w->shape[1] * filters;
    box terms = {{filters, 1, 1, 1},
                 {at[0] * dy->strides[0] + first * dy->strides[1],
                  first * w->strides[0] + at[1] % w->shape[1] * w->strides[1]},
                 {{dy->strides[1]}, {w->strides[0]}}};
    for (int axis = fg_window_start(w->rank); axis < FG_SPATIAL; axis++) {
        /* The taps through which some output read this input are evenly spaced. */
        int64_t stride = window->stride[axis], count = 0, taps[2] = {0}, outputs[2] = {0};
        for (int64_t tap = 0; tap < window->kernel[axis]; tap++) {
            int64_t scaled = place[axis] + window->pad[axis] - tap * window->dilation[axis];
            if (scaled < 0 || scaled % stride || scaled / stride >= window->output[axis])
                continue;
            if (count < 2) {
                taps[count] = tap;
                outputs[count] = scaled / stride;
            }
            count++;
        }
        terms.counts[1 + axis] = count;
        set_axis(&terms, 0, dy, axis, outputs[0], outputs[1] - outputs[0]);
        set_axis(&terms, 1, w, axis, taps[0], taps[1] - taps[0]);
    }
    return terms;
}

static box backward_weights_terms(const fg_conv_settings *settings, const fg_tensor *dy,
                                  const fg_tensor *x, const int64_t *at, const int64_t *tap)
{
    const fg_window *window = &settings->window;
    int64_t group = at[0] / (dy->shape[1] / settings->groups);
    int64_t channel = group * (x->shape[1] / settings->groups) + at[1];
    box terms = {{x->shape[0], 1, 1, 1},
                 {at[0] * dy->strides[1], channel * x->strides[1]},
                 {{dy->strides[0]}, {x->strides[0]}}};
    for (int axis = fg_window_start(x->rank); axis < FG_SPATIAL; axis++) {
        int64_t start = tap[axis] * window->dilation[axis] - window->pad[axis];
        int64_t stride = window->stride[axis];
        run outputs = clip_run(start, stride, window->output[axis], window->input[axis]);
        terms.counts[1 + axis] = outputs.count;
        set_axis(&terms, 0, dy, axis, outputs.first, 1);
        set_axis(&terms, 1, x, axis, start + outputs.first * stride, stride);
    }
    return terms;
}

/* One row of a matrix product's first operand, and one column of its second. */
static box matrix_terms(const fg_node *node, const fg_tensor *a, const fg_tensor *b,
                        const int64_t *at)
{
    box terms = {{1, 1, 1, 1}};
    for (int side = 0; side < 2; side++) {
        const fg_tensor *tensor = side ? b : a;
        for (int axis = 0; axis < tensor->rank; axis++) {
            if (node->uses[side].summed >> axis & 1) {
                terms.counts[0] = tensor->shape[axis];
                terms.strides[side][0] = tensor->strides[axis];
            } else if (tensor->shape[axis] > 1) {
                terms.offsets[side] += at[node->uses[side].axis[axis]] * tensor->strides[axis];
            }
        }
    }
    return terms;
}

static box find_terms(const fg_node *node, const fg_tensor *a, const fg_tensor *b,
                      const int64_t *at)
{
    if (node->family == FG_FAMILY_LINEAR)
        return matrix_terms(node, a, b, at);
    int64_t place[FG_SPATIAL] = {0};
    fg_window_take(place, at, a->rank);
    if (node->settings.conv.direction == FG_FORWARD)
        return forward_terms(&node->settings.conv, a, b, at, place);
    if (node->settings.conv.direction == FG_BACKWARD_DATA)
        return backward_data_terms(&node->settings.conv, a, b, at, place);
    return backward_weights_terms(&node->settings.conv, a, b, at, place);
}

typedef struct totals {
    double sum, magnitudes, squares, count;
    double slack; /* how far the slack in the first factors can move the sum */
} totals;

/* Two sums of each kind side by side, since one would wait for each addition. The rows have room
 * for a last pair. */
static void add_products(totals *total, double *a, double *b, int count)
{
    double sum[2] = {0}, magnitudes[2] = {0}, squares[2] = {0};
    a[count] = b[count] = 0;
    for (int i = 0; i < count; i += 2) {
        for (int part = 0; part < 2; part++) {
            double product = a[i + part] * b[i + part];
            sum[part] += product;
            magnitudes[part] += fabs(product);
            squares[part] += product * product;
        }
    }
    total->sum += sum[0] + sum[1];
    total->magnitudes += magnitudes[0] + magnitudes[1];
    total->squares += squares[0] + squares[1];
    total->count += count;
}

static double weigh_slack(const float *slack, int64_t stride, const double *b, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += slack[i * stride] * fabs(b[i]);
    return sum;
}

/* Rows run along the longest axis, and are converted by a loop for their type. */
static totals sum_products(box terms, const fg_tensor *a, const fg_tensor *b, const float *slack)
{
    enum { RANK = 1 + FG_SPATIAL };
    const fg_tensor *tensors[2] = {a, b};
    totals total = {0};
    if (!fg_product(terms.counts, RANK))
        return total;
    int inner = 0;
    for (int axis = 1; axis < RANK; axis++)
        if (terms.counts[axis] >= terms.counts[inner])
            inner = axis;
    int64_t length = terms.counts[inner], at[RANK] = {0};
    terms.counts[inner] = 1;
    do {
        for (at[inner] = 0; at[inner] < length; at[inner] += FG_ROW) {
            double rows[2][FG_ROW + 2];
            int64_t offsets[2];
            int count = (int)fg_min(FG_ROW, length - at[inner]);
            for (int side = 0; side < 2; side++) {
                offsets[side] = terms.offsets[side] + fg_offset(terms.strides[side], at, RANK);
                fg_row_read(tensors[side]->dtype, tensors[side]->data, offsets[side],
                            terms.strides[side][inner], count, rows[side]);
            }
            add_products(&total, rows[0], rows[1], count);
            if (slack)
                total.slack +=
                    weigh_slack(slack + offsets[0], terms.strides[0][inner], rows[1], count);
        }
    } while (fg_advance(at, terms.counts, RANK));
    return total;
}

static fg_expected bounded_sum(const totals *total, double error)
{
    if (!isfinite(total->slack))
        return fg_anything(total->sum);
    if (!isfinite(total->sum))
        return fg_exactly(total->sum);
    if (total->magnitudes > FLT_MAX)
        return fg_anything(total->sum);
    return fg_widen(fg_exactly(total->sum), 0, error + total->slack);
}

enum { MOST_CHANNELS = 4096 };

/* What a conv or linear node's bounds take from its operands as a whole. */
typedef struct product_bounds {
    double limit;        /* for sum_error_within */
    double typical;      /* the size of a result whose tile is among the loudest */
    double mixing;       /* the error, as a share of that, of transforms over a tile */
    double truncation;   /* the relative error of one product, where operands may be shortened */
    bool by_window;      /* whatever its tile holds, a result keeps to WINDOW_LIMIT */
    bool nan_anywhere;   /* a non-finite operand may spread */
    bool nan_at_padding; /* a non-finite factor may meet the padding's zeros */
    /* Each channel's largest weight, `channel_stride` apart. Too many channels share one. */
    float largest[MOST_CHANNELS];
    int channel_stride;
} product_bounds;

/* Which of the first two operands slides over the other. */
static int filter_side(const fg_node *node)
{
    return node->settings.conv.direction != FG_BACKWARD_WEIGHTS;
}

static void find_largest_weights(const fg_node *node, const fg_tensor *w, product_bounds *bounds)
{
    const fg_conv_settings *settings = &node->settings.conv;
    int axis = settings->direction == FG_FORWARD;
    int64_t channels =
        w->shape[axis] / (settings->direction == FG_BACKWARD_DATA ? settings->groups : 1);
    int64_t along[FG_MAX_RANK] = {0};
    along[axis] = bounds->channel_stride = channels <= MOST_CHANNELS;
    fg_rows rows;
    for (fg_rows_start(&rows, w, along); fg_rows_next(&rows);) {
        double row[FG_ROW];
        fg_row_read(w->dtype, w->data, rows.offsets[0], rows.strides[0], rows.count, row);
        for (int64_t i = 0, channel = rows.offsets[1]; i < rows.count;
             i++, channel += rows.strides[1]) {
            channel = channel < channels ? channel : channel % channels;
            float weight = (float)fabs(row[i]), *largest = &bounds->largest[channel];
            *largest = weight > *largest ? weight : *largest;
        }
    }
}

static void prepare_product(const fg_node *node, const fg_tensor *known, fg_math math, void *shared)
{
    /* A few times the worst that Winograd's transforms cost in each type. */
    static const double fast_mixing[] = {[FG_F32] = 1.5e-2, [FG_F16] = 2e-2, [FG_BF16] = 1.6e-1};
    product_bounds *bounds = shared;
    const fg_tensor *x = &known[node->in[!filter_side(node)]],
                    *w = &known[node->in[filter_side(node)]];
    fg_dtype dtype = known[node->in[0]].dtype;
    if (!fg_is_float(dtype))
        return;
    bool fast = math == FG_MATH_FAST, has_f32 = x->dtype == FG_F32 || w->dtype == FG_F32;
    bool windowed = node->uses[!filter_side(node)].windowed;
    bool has_tiles = windowed && fg_product(node->settings.window.kernel, FG_SPATIAL) > 1 &&
                     (fast || (math == FG_MATH_DEFAULT && has_f32));
    fg_summary inputs = fast || has_tiles ? fg_tensor_summarize(x) : (fg_summary){0};
    fg_summary weights = fast || windowed ? fg_tensor_summarize(w) : (fg_summary){0};
    bounds->limit = dtype == FG_F32 && !fast ? SUM_LIMIT : 1;
    bounds->truncation = fast && has_f32 ? 0x1p-9 : 0;
    bounds->nan_anywhere = fast && (inputs.not_finite || weights.not_finite);
    bounds->nan_at_padding = weights.not_finite;
    if (!has_tiles)
        return;
    bounds->typical = fmax(inputs.rms, inputs.largest / 2) * weights.rms * sqrt(node->terms);
    bounds->mixing = fast ? fast_mixing[dtype] : 1.5e-4;
    bounds->by_window = !fast;
    if (bounds->by_window)
        find_largest_weights(node, w, bounds);
}

/* The inputs' magnitudes, each times its channel's largest weight. */
static double weigh_window(const fg_node *node, const fg_tensor *known, box terms,
                           const product_bounds *bounds)
{
    const fg_tensor largest = {.dtype = FG_F32, .data = bounds->largest};
    int side = filter_side(node);
    terms.offsets[side] = 0;
    for (int axis = 0; axis <= FG_SPATIAL; axis++)
        terms.strides[side][axis] = axis ? 0 : bounds->channel_stride;
    const fg_tensor *x = &known[node->in[!side]];
    return sum_products(terms, side ? x : &largest, side ? &largest : x, NULL).magnitudes;
}

static bool meets_padding(const fg_node *node, const box *terms)
{
    const fg_window *window = &node->settings.window;
    bool over_outputs = node->settings.conv.direction == FG_BACKWARD_WEIGHTS;
    return fg_product(terms->counts + 1, FG_SPATIAL) <
           fg_product(over_outputs ? window->output : window->kernel, FG_SPATIAL);
}

/* A matrix product of i32 or i64, whose terms a double would round. */
static fg_expected wrapping_sum(const box *terms, const fg_tensor *a, const fg_tensor *b)
{
    fg_expected sum = fg_exactly_integer(0);
    for (int64_t i = 0; i < terms->counts[0]; i++) {
        fg_expected left = fg_expected_read(a, terms->offsets[0] + i * terms->strides[0][0]);
        fg_expected right = fg_expected_read(b, terms->offsets[1] + i * terms->strides[1][0]);
        sum = fg_integer_combine(FG_SUM, a->dtype, sum,
                                 fg_integer_combine(FG_PRODUCT, a->dtype, left, right));
    }
    return sum;
}

/* A sum of products of bytes, less what the zero point of the first factors has added. */
static fg_expected centre_sum(const fg_node *node, const totals *total, box terms,
                              const fg_tensor *w)
{
    const float zero = (float)node->settings.conv.zero;
    terms.offsets[0] = 0;
    memset(terms.strides[0], 0, sizeof terms.strides[0]);
    double added =
        zero == 0 ? 0
                  : sum_products(terms, &(fg_tensor){.dtype = FG_F32, .data = &zero}, w, NULL).sum;
    fg_expected sum = fg_exactly_integer((int64_t)(total->sum - added));
    sum.low -= total->slack;
    sum.high += total->slack;
    return sum;
}

static fg_expected product(const fg_node *node, const fg_tensor *known, const float *slack,
                           const product_bounds *bounds, const int64_t *at)
{
    const fg_tensor *a = &known[node->in[0]], *b = &known[node->in[1]];
    box terms = find_terms(node, a, b, at);
    if (a->dtype == FG_I32 || a->dtype == FG_I64)
        return wrapping_sum(&terms, a, b);
    totals total = sum_products(terms, a, b, slack);
    fg_expected bias = fg_exactly_integer(0);
    if (node->in_count > 2) {
        const fg_tensor *biases = &known[node->in[2]];
        bias = fg_expected_read(biases, at[node->uses[2].axis[0]] * biases->strides[0]);
    }
    if (!fg_is_float(a->dtype))
        return fg_integer_combine(FG_SUM, FG_I32, centre_sum(node, &total, terms, b), bias);
    /* Truncated operands shrink the sum, and add noise like the root of the squared terms. */
    double root = sqrt(total.squares);
    double mixed = bounds->mixing * fmax(bounds->typical, root);
    double truncated = bounds->truncation * (fabs(total.sum) + 2 * root);
    double direct = sum_error_within(bounds->limit, total.sum + bias.value,
                                     total.magnitudes + fabs(bias.value), total.count);
    double error = direct + mixed + truncated;
    /* A window weighs at least what its terms do, which mostly settles it. */
    if (bounds->by_window && !(error <= WINDOW_LIMIT * total.magnitudes))
        error = fmin(error, fmax(direct, WINDOW_LIMIT * weigh_window(node, known, terms, bounds)));
    total.sum += bias.value;
    total.magnitudes += fabs(bias.value);
    fg_expected result = bounded_sum(&total, error);
    result.maybe_nan |=
        bounds->nan_anywhere || (bounds->nan_at_padding && meets_padding(node, &terms));
    return result;
}

static double pool_divisor(const fg_pool_settings *settings, const box *taps, const int64_t *place)
{
    const fg_window *window = &settings->window;
    if (!settings->count_pad)
        return (double)fg_product(taps->counts, 1 + FG_SPATIAL);
    double count = 1;
    for (int axis = 0; axis < FG_SPATIAL; axis++) {
        int64_t padded = window->pad[axis] + window->input[axis] + window->pad_end[axis];
        int64_t room = padded - place[axis] * window->stride[axis];
        count *= (double)fg_min(window->kernel[axis], fg_divide_up(room, window->dilation[axis]));
    }
    return count;
}

static fg_expected pool_maximum(const box *taps, const fg_tensor *x, const float *slack)
{
    bool is_float = fg_is_float(x->dtype);
    fg_expected largest =
        is_float ? fg_exactly(-INFINITY) : fg_exactly_integer(fg_dtype_least(x->dtype));
    int64_t at[1 + FG_SPATIAL] = {0};
    for (bool more = fg_product(taps->counts, FG_COUNT(at)); more;
         more = fg_advance(at, taps->counts, FG_COUNT(at))) {
        int64_t offset = taps->offsets[0] + fg_offset(taps->strides[0], at, FG_COUNT(at));
        fg_expected tap = fg_expected_read(x, offset);
        if (slack && slack[offset] > 0 && !is_float)
            tap = (fg_expected){tap.value, tap.low - slack[offset], tap.high + slack[offset],
                                tap.integer};
        else if (slack && slack[offset] > 0)
            tap = isinf(slack[offset]) ? fg_anything(tap.value) : fg_widen(tap, 0, slack[offset]);
        largest = is_float ? fg_interval_extreme(largest, tap, true)
                           : fg_integer_combine(FG_MAXIMUM, x->dtype, largest, tap);
    }
    return largest;
}

static fg_expected pool(const fg_node *node, const fg_tensor *x, const float *slack,
                        const int64_t *at)
{
    static const float one = 1;
    static const fg_tensor ones = {.dtype = FG_F32, .data = &one};
    int64_t place[FG_SPATIAL] = {0};
    fg_window_take(place, at, x->rank);
    box taps = {{1, 1, 1, 1}, {fg_offset(x->strides, at, 2)}};
    set_taps(&taps, &node->settings.window, x, NULL, place);
    if (node->settings.pool.reduction == FG_MAXIMUM)
        return pool_maximum(&taps, x, slack);
    totals total = sum_products(taps, x, &ones, slack);
    double divisor = pool_divisor(&node->settings.pool, &taps, place);
    if (divisor == 0)
        return fg_exactly(NAN);
    fg_expected sum = bounded_sum(&total, fg_sum_error(total.sum, total.magnitudes, total.count) +
                                              FG_TINY * divisor);
    return fg_interval_divide(sum, fg_exactly(divisor));
}

static bool evaluate_product(fg_query *query, fg_expected *expected)
{
    *expected = product(query->node, query->known, query->slack, query->shared, query->at);
    return true;
}

static bool evaluate_pool(fg_query *query, fg_expected *expected)
{
    *expected = pool(query->node, fg_query_known(query, 0), query->slack, query->at);
    return true;
}

const fg_family_reference fg_product_reference = {evaluate_product, 0, sizeof(product_bounds),
                                                  prepare_product};
const fg_family_reference fg_pool_reference = {evaluate_pool};
