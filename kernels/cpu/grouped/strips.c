/* Grouped convolution's outer loops. A work item goes down each strip once for each block of
 * vectors, so that the input rows which neighbouring output rows share stay in L1. */
#include "kernels/cpu/grouped/strip.h"
#include "kernels/cpu/taps.h"
#include "kernels/cpu/tiling.h"

enum { FOLDS = -1 }; /* in place of the stride, for a form that folds its sums */

/* The copies of the inner loops: the fetch, X's type, the span, the stride and the outputs. Longer
 * strips are quicker, and several lengths let them make up most widths exactly. */
/* clang-format off */
#define LONG(X, ...) X(__VA_ARGS__, 10) X(__VA_ARGS__, 9) X(__VA_ARGS__, 7)
#define SHORT(X, ...) X(__VA_ARGS__, 8) X(__VA_ARGS__, 4)
#define F32_FORMS(X, fetch) \
    LONG(X, fetch, F32, 3, 1) SHORT(X, fetch, F32, 3, 1) X(fetch, F32, 3, 2, 7) \
    SHORT(X, fetch, F32, 0, 0) X(fetch, F32, 0, FOLDS, 8)
#define HALF_FORMS(X, type) \
    X(PACKED, type, 3, 1, 7) X(PACKED, type, 3, 2, 7) X(PACKED, type, 0, 0, 7)
#define FORMS(X) \
    F32_FORMS(X, PACKED) F32_FORMS(X, PERMUTED) F32_FORMS(X, BROADCAST) \
    SHORT(X, PACKED, F32, 3, 2) LONG(X, PACKED, F32, 5, 1) X(PACKED, F32, 5, 2, 7) \
    LONG(X, PACKED, F32, 7, 1) HALF_FORMS(X, F16) HALF_FORMS(X, BF16) \
    HALF_FORMS(X, U8) X(PACKED, U8, 3, 1, 10) X(PACKED, U8, 5, 1, 7) X(PACKED, I8, 0, 0, 7)
/* clang-format on */

#define FORM(fetch, type, span, stride, outputs)                              \
    {                                                                         \
        FG_FETCH_##fetch, FG_##type, span, stride, outputs, (stride) == FOLDS \
    }
#define FUNCTION(fetch, type, span, stride, outputs) \
    strip_##fetch##_##type##_##span##stride##outputs
#define DEFINE(...)                                                \
    static void FUNCTION(__VA_ARGS__)(const fg_strip *strip)       \
    {                                                              \
        fg_strip_compute((fg_strip_form)FORM(__VA_ARGS__), strip); \
    }
#define LIST(...) {FORM(__VA_ARGS__), FUNCTION(__VA_ARGS__)},

FORMS(DEFINE)

typedef struct strip_kernel {
    fg_strip_form form;
    void (*compute)(const fg_strip *strip);
} strip_kernel;

static const strip_kernel kernels[] = {FORMS(LIST)};

/* Whether the form can make a strip that starts at output column `first`. */
static bool slides(fg_strip_form form, const fg_window *window, int64_t first)
{
    int64_t column = first * form.stride - window->pad[2], margin = form.span / 2;
    return form.span == window->kernel[2] && form.stride == window->stride[2] &&
           window->dilation[2] == 1 && column + margin >= 0 &&
           column + fg_strip_columns(form) - margin <= window->input[2];
}

/* The kernel for the first of the even strips that would cover the columns from `next` to `end`, in
 * a range that starts at `start`. A strip that would pass the end moves back, over results that are
 * done. */
static const strip_kernel *choose_kernel(const fg_grouped_parameters *given, int64_t start,
                                         int64_t next, int64_t end)
{
    const strip_kernel *best = kernels;
    int64_t least = INT64_MAX, even = fg_divide_up(end - next, fg_divide_up(end - next, FG_STRIP));
    for (const strip_kernel *kernel = kernels; kernel < kernels + FG_COUNT(kernels); kernel++) {
        fg_strip_form form = kernel->form;
        if (form.fetch != given->fetch || form.x_type != given->x_type ||
            form.folds != given->folds)
            continue;
        if (form.span &&
            !slides(form, &given->conv.window, fg_max(start, fg_min(next, end - form.outputs))))
            continue;
        /* Sliding counts for most, and then keeping the epilogue in registers. */
        int64_t cost = form.outputs >= even ? form.outputs - even : 2 * (even - form.outputs);
        cost += (form.span ? 0 : 4 * FG_STRIP) + (form.outputs > end - start ? 2 * FG_STRIP : 0);
        if (cost < least) {
            least = cost;
            best = kernel;
        }
    }
    return best;
}

static int64_t row_weights(const fg_conv *conv)
{
    return conv->window.kernel[2] * conv->channels * FG_LANES;
}

/* What is the same for every strip. */
static fg_strip start_strips(const fg_grouped_parameters *given)
{
    const fg_conv *conv = &given->conv;
    const fg_window *window = &conv->window;
    const int64_t *strides = given->strides;
    int64_t bytes = fg_element_bytes(given->x_type);
    fg_strip strip = {.channels = conv->channels,
                      .depth_step = window->dilation[0] * strides[FG_AXIS_D] * bytes,
                      .height_step = window->dilation[1] * strides[FG_AXIS_H] * bytes,
                      .column_stride = strides[FG_AXIS_W] * bytes,
                      .channel_stride = strides[FG_AXIS_C] * bytes,
                      .depth_weights = window->kernel[1] * row_weights(conv),
                      .window = window,
                      .low = -INFINITY,
                      .high = INFINITY};
    strip.vector_weights = window->kernel[0] * strip.depth_weights;
    for (int lane = 0; lane < given->width && given->fetch == FG_FETCH_PERMUTED; lane++)
        strip.sources[lane] = lane / (int)conv->filters * (int)conv->channels;
    strip.sources += (int32_t)conv->zero;
    return strip;
}

/* Points the strip at the inputs and weights of the output row `at`, from vector `first` on. */
static void aim(const fg_grouped_parameters *given, const int64_t *at, int64_t first,
                fg_strip *strip)
{
    const fg_window *window = &given->conv.window;
    fg_taps depths = fg_taps_inside(window, 0, at[FG_AXIS_D]);
    fg_taps heights = fg_taps_inside(window, 1, at[FG_AXIS_H]);
    const int64_t from[] = {at[FG_AXIS_N], 0, depths.start, heights.start, strip->column};
    strip->x =
        fg_element_at(given->x_type, given->source, fg_offset(given->strides, from, FG_CONV_RANK));
    strip->weights = given->weights + first * strip->vector_weights +
                     depths.first * strip->depth_weights +
                     heights.first * row_weights(&given->conv);
    strip->depths = depths.count;
    strip->heights = heights.count;
    strip->ahead =
        given->prefetches ? (heights.count + window->stride[1] - 1) * strip->height_step : 0;
}

/* The first channel of a slot of the simple epilogue at `at`, or NULL if there is no such slot. */
static float *place_in(const fg_cpu_program *after, int slot, const int64_t *at)
{
    return slot < 0
               ? NULL
               : (float *)after->pointers[slot] + fg_offset(after->strides[slot], at, FG_CONV_RANK);
}

static void run_in_registers(const fg_grouped_parameters *given, const strip_kernel *kernel,
                             const int64_t *at, fg_strip *strip)
{
    const fg_cpu_program *after = &given->after;
    const fg_simple_epilogue *epilogue = &given->epilogue;
    strip->result = place_in(after, epilogue->result, at);
    strip->result_stride = after->strides[epilogue->result][FG_AXIS_W];
    strip->result_ahead = given->prefetches ? after->strides[epilogue->result][FG_AXIS_H] * 4 : 0;
    strip->scale = epilogue->scale < 0 ? NULL : after->pointers[epilogue->scale];
    strip->shift = epilogue->shift < 0 ? NULL : after->pointers[epilogue->shift];
    strip->residual = place_in(after, epilogue->residual, at);
    strip->residual_stride = strip->residual ? after->strides[epilogue->residual][FG_AXIS_W] : 0;
    strip->low = epilogue->low;
    strip->high = epilogue->high;
    kernel->compute(strip);
}

enum { PROGRAM_VECTORS = 384 / FG_LANES }; /* whose sums wait on the stack for a program */

/* Keeps the first `count` of the strip's outputs. */
static void run_with_program(const fg_grouped_parameters *given, const strip_kernel *kernel,
                             const int64_t *at, int64_t count, fg_strip *strip)
{
    _Alignas(64) float sums[FG_STRIP * PROGRAM_VECTORS * FG_LANES];
    int64_t first = strip->vectors[0].filter, last = strip->vectors[strip->vector_count - 1].filter;
    fg_cpu_block block = {.axis = FG_AXIS_C,
                          .row_axis = FG_AXIS_W,
                          .count = last + given->width - first,
                          .rows = count,
                          .anchors = sums,
                          .pitch = last + FG_LANES - first};
    memcpy(block.at, at, FG_CONV_RANK * sizeof *at);
    block.at[FG_AXIS_C] = first;
    /* Lanes that are not in use land where the next vector is about to be written. */
    strip->result = (float *)fg_opaque(sums) - first;
    strip->result_stride = block.pitch;
    kernel->compute(strip);
    given->after.run(&given->after, &block);
}

/* Computes `count` columns from `corner` down to the row before `bottom`. */
static void run_strip(const fg_grouped_parameters *given, const strip_kernel *kernel,
                      const int64_t *corner, int64_t bottom, int64_t count, fg_strip strip)
{
    const fg_window *window = &given->conv.window;
    int64_t at[FG_CONV_RANK];
    memcpy(at, corner, sizeof at);
    strip.column = at[FG_AXIS_W] * window->stride[2] - window->pad[2];
    bool in_registers = given->simple && count == kernel->form.outputs;
    int64_t block = in_registers || given->block <= PROGRAM_VECTORS ? given->block
                                                                    : fg_divide_up(given->block, 2);
    for (int64_t first = 0; first < given->vector_count; first += block) {
        strip.vectors = given->vectors + first;
        strip.vector_count = fg_min(block, given->vector_count - first);
        for (at[FG_AXIS_H] = corner[FG_AXIS_H]; at[FG_AXIS_H] < bottom; at[FG_AXIS_H]++) {
            aim(given, at, first, &strip);
            if (in_registers)
                run_in_registers(given, kernel, at, &strip);
            else
                run_with_program(given, kernel, at, count, &strip);
        }
    }
}

/* Computes one range of columns, from row at[FG_AXIS_H] down to the one before `bottom`. */
static void run_range(const fg_grouped_parameters *given, int64_t *at, int64_t bottom,
                      int64_t range)
{
    int64_t width = given->conv.window.output[2];
    int64_t start = fg_part_start(width, given->ranges, range);
    int64_t end = fg_part_start(width, given->ranges, range + 1);
    const fg_strip strip = start_strips(given);
    for (int64_t next = start; next < end;) {
        const strip_kernel *kernel = choose_kernel(given, start, next, end);
        int64_t count = fg_min(kernel->form.outputs, end - start);
        at[FG_AXIS_W] = fg_min(next, end - count);
        run_strip(given, kernel, at, bottom, count, strip);
        next = at[FG_AXIS_W] + count;
    }
}

void FG_NAME(fg_grouped_conv)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_grouped_parameters *given = argument;
    const int64_t *output = given->conv.window.output;
    const int64_t items[] = {given->conv.batch, 1, output[0], given->bands, given->ranges};
    int64_t at[FG_CONV_RANK];
    fg_unflatten((int64_t)item, items, FG_CONV_RANK, at);
    int64_t bottom = fg_part_start(output[1], given->bands, at[FG_AXIS_H] + 1);
    at[FG_AXIS_H] = fg_part_start(output[1], given->bands, at[FG_AXIS_H]);
    run_range(given, at, bottom, at[FG_AXIS_W]);
}

void FG_NAME(fg_grouped_band)(const void *parameters, fg_band band, size_t worker)
{
    (void)worker;
    const fg_grouped_parameters *given = parameters;
    int64_t at[FG_CONV_RANK] = {[FG_AXIS_N] = band.image, [FG_AXIS_H] = band.top};
    for (int64_t range = 0; range < given->ranges; range++)
        run_range(given, at, band.bottom, range);
}

FG_INLINE fg_floats gather_taps(fg_dtype type, const void *tap, const int64_t *starts, int count)
{
    fg_floats staged = {0};
    for (int lane = 0; lane < count; lane++)
        fg_copy_elements(type, fg_element_at(type, &staged, lane), 1,
                         fg_element_at(type, tap, starts[lane]), 1, 1);
    fg_floats taps = fg_load_as(type, &staged);
    return fg_is_byte(type) ? __builtin_convertvector((fg_ints)taps, fg_floats) : taps;
}

void FG_NAME(fg_grouped_pack)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_grouped_packing *given = argument;
    const int64_t *kernel = given->kernel, *strides = given->strides;
    int64_t starts[FG_LANES];
    for (int lane = 0; lane < given->width; lane++) {
        int64_t filter = given->first_filters[item] + lane;
        starts[lane] = filter / given->filters * given->group_stride +
                       filter % given->filters * strides[FG_AXIS_N];
    }
    const int64_t shape[] = {kernel[0], kernel[1], given->channels, kernel[2]};
    const int64_t steps[] = {strides[FG_AXIS_D], strides[FG_AXIS_H], strides[FG_AXIS_C],
                             strides[FG_AXIS_W]};
    int64_t at[FG_COUNT(shape)] = {0};
    float *to = given->weights + (int64_t)item * fg_product(shape, FG_COUNT(shape)) * FG_LANES;
    fg_dtype type = given->dtype;
    do {
        const void *tap = fg_element_at(type, given->source, fg_offset(steps, at, FG_COUNT(shape)));
        fg_store(to, FG_WITH_LANE_TYPE(type, gather_taps, tap, starts, given->width));
        to += FG_LANES;
    } while (fg_advance(at, shape, FG_COUNT(shape)));
}
