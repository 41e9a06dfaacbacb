#include "kernels/cpu/conv/sequence.h"

#include <math.h>

#include "kernels/cpu/basic/finish.h"
#include "kernels/cpu/conv/prefetch.h"
#include "kernels/cpu/conv/winograd_line.h"
#include "kernels/cpu/cost.h"

enum { STEP = FG_SEQUENCE_STEP, POINTS = FG_SEQUENCE_POINTS, PANEL = FG_PANEL_WIDTH };
enum { MOST_TILES = FG_SEQUENCE_MOST_TILES, PIXELS_AHEAD = 24 };

static float weight_at(const fg_sequence_packing *given, int64_t filter, int64_t channel,
                       int64_t tap)
{
    const fg_sequence_filter *size = &given->filter;
    const int64_t at[] = {filter, channel, 0, 0, tap};
    bool exists = filter < size->filters && channel < size->channels && tap < size->taps;
    return exists ? given->from[fg_offset(given->strides, at, FG_CONV_RANK)] : 0;
}

static void find_maxima(const fg_sequence_packing *given, float *maxima)
{
    const fg_sequence_filter *size = &given->filter;
    for (int64_t channel = 0; channel < size->pitch; channel++) {
        float most = 0;
        for (int64_t filter = 0; filter < size->filters; filter++)
            for (int64_t tap = 0; tap < size->taps; tap++) {
                float weight = fabsf(weight_at(given, filter, channel, tap));
                most = weight > most || isnan(weight) ? weight : most;
            }
        /* A weight that could overflow in its transform sends every tile the direct way. */
        maxima[channel] = most < 0x1p100f ? most : INFINITY;
    }
}

void FG_NAME(fg_sequence_pack)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_sequence_packing *given = argument;
    const fg_sequence_filter *size = &given->filter;
    int64_t first = fg_min((int64_t)item * PANEL, size->padded_filters);
    int64_t end = fg_min(first + PANEL, size->padded_filters);
    float *to = given->to + first * fg_sequence_panel_lines(size);
    if (first == end) {
        find_maxima(given, to);
        return;
    }
    for (int point = 0; point < POINTS; point++) {
        double factors[STEP];
        for (int tap = 0; tap < STEP; tap++)
            factors[tap] =
                point < POINTS - 1 ? fg_winograd_filter(POINTS - 2, point, tap) : tap == STEP - 1;
        for (int64_t line = 0; line < fg_sequence_lines(size, point); line++)
            for (int64_t filter = first; filter < end; filter++) {
                double sum = 0;
                for (int tap = 0; tap < STEP; tap++)
                    sum += factors[tap] * weight_at(given, filter, line % size->pitch,
                                                    line / size->pitch * STEP + tap);
                *to++ = (float)sum;
            }
    }
    for (int64_t line = 0; line < size->taps * size->channels; line++)
        for (int64_t filter = first; filter < end; filter++)
            *to++ = weight_at(given, filter, line % size->channels, line / size->channels);
}

/* A block of one phase. Its pixels count from the first of its first segment. */
typedef struct work_item {
    const fg_sequence *given;
    const float *x;
    int64_t pixel_stride;
    int64_t first_pixel, end_pixel; /* those inside X */
    int64_t results, tiles, segments;
    float *inputs, *products, *sums; /* a result's sums are `padded_filters` apart */
    /* By a pixel's place in its segment, and then by the segment. */
    float magnitudes[STEP][MOST_TILES + FG_SEQUENCE_MOST_TAPS / STEP + FG_MOST_LANES];
    bool direct[MOST_TILES], any_direct;
    fg_stretches touched; /* by the epilogue */
} work_item;

/* Transforms one segment, whose pixels are `step` apart. Also gives its first STEP pixels their
 * magnitudes. Those are 64 times too large, so that an input which could overflow in the transform
 * makes them infinite. */
FG_INLINE void transform_segment(work_item *item, int64_t segment, const float *x, int64_t step,
                                 const float *maxima, int64_t pitch)
{
    float *to = item->inputs + segment * pitch;
    const int64_t plane = (item->segments + 1) * pitch;
    const int64_t ahead = PIXELS_AHEAD * item->pixel_stride * FG_WORD_BYTES;
    fg_floats magnitudes[STEP] = {0};
    for (int64_t channel = 0; channel < pitch; channel += FG_LANES) {
        fg_floats pixels[POINTS], points[POINTS], most = fg_load(maxima + channel);
        const float *from = x + channel;
        FG_EACH_FOLDED (i, POINTS) {
            pixels[i] = fg_load(from);
            if (i < STEP)
                fg_prefetch(from, ahead);
            from = fg_opaque(from + step);
        }
        FG_EACH (i, STEP)
            magnitudes[i] = fg_fma(fg_abs(pixels[i]) * 64, most, magnitudes[i]);
        fg_transform_input_line(POINTS, pixels, points);
        float *place = to + channel;
        FG_EACH_FOLDED (point, POINTS) {
            fg_store(place, points[point]);
            place = (float *)fg_opaque(place + plane);
        }
    }
    const fg_floats sums = fg_sum_four(magnitudes);
    FG_EACH (i, STEP)
        item->magnitudes[i][segment] = sums[i];
}

/* A segment that meets the padding, or ends within a vector, is first copied to `room`. */
static void copy_segment(const work_item *item, int64_t segment, float *room)
{
    const fg_sequence_filter *size = &item->given->filter;
    for (int64_t pixel = segment * STEP; pixel < segment * STEP + POINTS; pixel++)
        for (int64_t channel = 0; channel < size->pitch; channel += FG_LANES, room += FG_LANES) {
            bool inside = pixel >= item->first_pixel && pixel < item->end_pixel;
            fg_store(room,
                     inside ? fg_load_lanes(FG_F32, item->x + pixel * item->pixel_stride + channel,
                                            size->channels - channel)
                            : fg_splat(0));
        }
}

/* One more is transformed than is multiplied, for the magnitudes of the last one's last pixels. */
static void transform_segments(work_item *item, float *room)
{
    const fg_sequence_filter *size = &item->given->filter;
    const float *maxima =
        item->given->weights + size->padded_filters * fg_sequence_panel_lines(size);
    const int64_t pitch = size->pitch;
    for (int64_t segment = 0; segment <= item->segments; segment++) {
        const int64_t pixel = segment * STEP;
        const bool in_place = pitch == size->channels && pixel >= item->first_pixel &&
                              pixel + POINTS <= item->end_pixel;
        if (!in_place)
            copy_segment(item, segment, room);
        transform_segment(item, segment, in_place ? item->x + pixel * item->pixel_stride : room,
                          in_place ? item->pixel_stride : pitch, maxima, pitch);
    }
    for (int i = 0; i < STEP; i++)
        fg_store(item->magnitudes[i] + item->segments + 1, fg_splat(0));
}

/* Of one pixel of each of a vector of tiles. */
FG_INLINE fg_floats magnitudes_at(const work_item *item, int64_t tile, uint64_t pixel)
{
    return fg_load(item->magnitudes[pixel % STEP] + tile + pixel / STEP);
}

static void find_direct_tiles(work_item *item)
{
    const fg_sequence_filter *size = &item->given->filter;
    item->any_direct = false;
    for (int64_t tile = 0; tile < item->tiles; tile += FG_LANES) {
        fg_floats error = {0}, windows[STEP] = {0};
        for (int64_t piece = 0; piece < size->pieces; piece++)
            FG_EACH (i, POINTS)
                error += item->given->spreads[i] * magnitudes_at(item, tile + piece, i);
        for (int64_t tap = 0; tap < size->taps; tap++)
            FG_EACH (result, STEP)
                windows[result] += magnitudes_at(item, tile, (uint64_t)(result + tap));
        fg_ints safe = error < 0x1p100f;
        FG_EACH (result, STEP)
            safe &= error <= windows[result];
        for (int64_t lane = 0; lane < fg_min(FG_LANES, item->tiles - tile); lane++)
            item->any_direct |= item->direct[tile + lane] = item->given->guarded && !safe[lane];
    }
}

/* Runs a call over `depth` lines of its panel, which meet that many adjacent words. Meanwhile it
 * fetches `wanted` or, if that is empty, the next weights. */
static void multiply_chunks(fg_product_call *call, int64_t offset, int64_t depth, int64_t most,
                            fg_stretch wanted)
{
    int64_t chunk = depth ? fg_even_part(depth, most, 1) : 0, line = 0;
    do {
        const fg_run run = {(offset + line) * FG_WORD_BYTES, 0,
                            (int32_t)fg_min(chunk, depth - line)};
        const float *next = call->panel + run.length * call->columns;
        call->runs = &run;
        call->run_count = run.length > 0;
        const fg_stretch ahead =
            wanted.bytes ? fg_stretch_part(wanted, line, run.length, fg_max(depth, 1))
                         : (fg_stretch){(uintptr_t)next, run.length * PANEL * FG_WORD_BYTES};
        fg_fetch_ahead(call, ahead.first, (int)ahead.bytes, run.length);
        FG_NAME(fg_multiply)(call);
        call->runs = NULL;
        call->panel = next;
        call->add = true;
        line += chunk;
    } while (line < depth);
}

static void sum_transformed(const work_item *item, const float *panel, int64_t filter, int columns)
{
    const fg_sequence_filter *size = &item->given->filter;
    int64_t rows[MOST_TILES], sum_rows[MOST_TILES];
    fg_product_call call = {.rows = rows,
                            .step = FG_WORD_BYTES,
                            .panel = panel,
                            .columns = columns,
                            .sum_rows = sum_rows};
    for (int64_t tile = 0; tile < item->tiles; tile++) {
        rows[call.row_count] = tile * size->pitch * FG_WORD_BYTES;
        sum_rows[call.row_count] = tile * POINTS * PANEL;
        call.row_count += !item->direct[tile];
    }
    for (int point = 0; point < POINTS && call.row_count; point++) {
        call.a = (const char *)(item->inputs + point * (item->segments + 1) * size->pitch);
        call.sums = item->products + point * PANEL;
        call.add = false;
        const fg_stretch wanted =
            fg_stretch_part(fg_stretch_for_turn(&item->touched, point, POINTS), filter, columns,
                            size->padded_filters);
        multiply_chunks(&call, 0, fg_sequence_lines(size, point), FG_SEQUENCE_CHUNK, wanted);
    }
}

static void transform_results(const work_item *item, int64_t filter, int columns)
{
    const float *products = item->products;
    const int64_t pitch = item->given->filter.padded_filters;
    float *sums = item->sums + filter;
    for (int64_t tile = 0; tile < item->tiles; tile++, products += POINTS * PANEL) {
        for (int column = 0; column < columns && !item->direct[tile]; column += FG_LANES) {
            fg_floats points[POINTS];
            FG_EACH_FOLDED (point, POINTS)
                points[point] = fg_load(products + point * PANEL + column);
            FG_EACH_FOLDED (i, STEP)
                fg_store(sums + (tile * STEP + i) * pitch + column,
                         fg_transform_output_row(POINTS, STEP, i, points));
        }
    }
}

/* Up to MOST_TILES results from `first` on, a tap at a time. */
static void sum_directly(const work_item *item, const float *panel, int64_t filter, int columns,
                         int64_t first)
{
    const fg_sequence_filter *size = &item->given->filter;
    const int64_t pitch = size->padded_filters;
    int64_t rows[MOST_TILES], sum_rows[MOST_TILES], count = 0;
    for (int64_t result = first; result < fg_min(first + MOST_TILES, item->results); result++) {
        if (!item->direct[result / STEP])
            continue;
        rows[count] = result * item->pixel_stride * FG_WORD_BYTES;
        sum_rows[count++] = result * pitch;
        memset(item->sums + result * pitch + filter, 0, (size_t)columns * sizeof(float));
    }
    for (int64_t tap = 0; tap < size->taps; tap++) {
        int64_t low = 0, high = count;
        while (low < high && sum_rows[low] < (item->first_pixel - tap) * pitch)
            low++;
        while (low < high && sum_rows[high - 1] >= (item->end_pixel - tap) * pitch)
            high--;
        fg_product_call call = {.a = (const char *)item->x,
                                .rows = rows + low,
                                .row_count = high - low,
                                .step = FG_WORD_BYTES,
                                .panel = panel + tap * size->channels * columns,
                                .columns = columns,
                                .sums = item->sums + filter,
                                .sum_rows = sum_rows + low,
                                .add = true};
        if (low < high)
            multiply_chunks(&call, tap * item->pixel_stride, size->channels, 4 * FG_SEQUENCE_CHUNK,
                            (fg_stretch){0});
    }
}

/* Not inlined, so that its lists have left the stack when the epilogue runs. */
__attribute__((noinline)) static void sum_panel(const work_item *item, int64_t filter, int columns)
{
    const fg_sequence_filter *size = &item->given->filter;
    const float *panel = item->given->weights + filter * fg_sequence_panel_lines(size);
    sum_transformed(item, panel, filter, columns);
    transform_results(item, filter, columns);
    panel += (fg_sequence_panel_lines(size) - size->taps * size->channels) * columns;
    for (int64_t first = 0; item->any_direct && first < item->results; first += MOST_TILES)
        sum_directly(item, panel, filter, columns, first);
}

void FG_NAME(fg_winograd_sequence)(const void *argument, size_t index, size_t worker)
{
    const fg_sequence *given = argument;
    const fg_sequence_filter *size = &given->filter;
    const int64_t *strides = given->after.strides[FG_SLOT_X];
    int64_t at[3];
    fg_unflatten((int64_t)index, given->items, 3, at);
    int64_t first = at[1] * given->tiles * STEP, origin = at[2] + first * given->dilation;
    work_item item;
    item.results =
        fg_min(given->tiles * STEP, fg_divide_up(given->output - origin, given->dilation));
    if (origin >= given->output)
        return;
    origin -= given->pad;
    item.given = given;
    item.x =
        fg_opaque((const float *)given->after.pointers[FG_SLOT_X] + at[0] * strides[FG_AXIS_N]);
    item.x += origin * strides[FG_AXIS_W];
    item.pixel_stride = given->dilation * strides[FG_AXIS_W];
    item.first_pixel = fg_divide_up(fg_max(-origin, 0), given->dilation);
    item.end_pixel = fg_divide_up(fg_max(given->input - origin, 0), given->dilation);
    item.tiles = fg_divide_up(item.results, STEP);
    item.segments = item.tiles + size->pieces - 1;
    item.inputs = given->rooms + (int64_t)worker * given->room;
    item.products = item.inputs + POINTS * (item.segments + 1) * size->pitch;
    item.sums = item.products + POINTS * item.tiles * PANEL;
    transform_segments(&item, item.products);
    find_direct_tiles(&item);
    const fg_cpu_block block = {
        {at[0], 0, 0, first, at[2]},  FG_AXIS_C, FG_AXIS_H, size->filters, item.results, item.sums,
        .pitch = size->padded_filters};
    fg_list_stretches(&given->after, &block, &item.touched);
    for (int64_t filter = 0; filter < size->filters; filter += PANEL)
        sum_panel(&item, filter, (int)fg_min(PANEL, size->padded_filters - filter));
    given->after.run(&given->after, &block);
}
