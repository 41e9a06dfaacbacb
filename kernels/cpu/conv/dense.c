#include "kernels/cpu/conv/dense.h"

#include "kernels/cpu/conv/prefetch.h"
#include "kernels/cpu/cost.h"
#include "kernels/cpu/tiling.h"

enum { INNERMOST = FG_SUM_RANK - 1 };

/* Pixels of a block that follow one another along one axis of the space. */
typedef struct pixel_line {
    int64_t at[FG_CONV_RANK];
    int axis, count;
} pixel_line;

/* The pixels of a block that lie in one region. */
typedef struct pixel_strip {
    const fg_window_region *region;
    int first, count;
} pixel_strip;

typedef struct work_item {
    const fg_dense *dense;
    const char *x;
    int64_t window_origin;
    int64_t split, group, first_pixel, first_filter, end_filter;
    int pixel_count, line_count, strip_count;
    pixel_line lines[FG_BLOCK_PIXELS];
    pixel_strip strips[FG_BLOCK_PIXELS];
    /* Each pixel's place in X, in bytes, and in the result and the residual, in elements. */
    int64_t windows[FG_BLOCK_PIXELS], results[FG_BLOCK_PIXELS], residuals[FG_BLOCK_PIXELS];
    /* The filters that are being worked on. */
    int64_t filter, filter_count;
    float *sums;
    int64_t pitch, sum_rows[FG_BLOCK_PIXELS];
    bool finishes; /* the micro-kernel runs the epilogue */
    _Alignas(64) float scale[FG_BLOCK_FILTERS];
    float shift[FG_BLOCK_FILTERS];
    float *own_sums;
    double *totals;
} work_item;

typedef struct sum_chunk {
    int64_t origin[FG_SUM_RANK], end[FG_SUM_RANK];
    int64_t first, depth; /* lines of a panel */
    bool opens, closes;   /* it is the first of a run of chunks, or the last of the item's sum */
} sum_chunk;

static void fill_steps(int64_t *to, int count, int64_t first, int64_t step)
{
    for (int i = 0; i < count; i++, first += step)
        to[i] = first;
}

static void add_line(work_item *item, const int64_t *pixel, int axis, int count)
{
    const fg_dense *dense = item->dense;
    pixel_line *line = &item->lines[item->line_count++];
    *line = (pixel_line){.axis = fg_pixel_axis(axis), .count = count};
    for (int i = 0; i < FG_PIXEL_RANK; i++)
        line->at[fg_pixel_axis(i)] = pixel[i];
    int64_t window = item->window_origin + item->group * dense->group_step +
                     fg_offset(dense->pixel_steps, pixel, FG_PIXEL_RANK);
    fill_steps(item->windows + item->pixel_count, count, window, dense->pixel_steps[axis]);
    const fg_cpu_epilogue *epilogue = &dense->epilogue;
    int slots[] = {epilogue->simple.result, epilogue->simple.residual};
    int64_t *places[] = {item->results, item->residuals};
    for (int i = 0; epilogue->in_registers && i < FG_COUNT(slots) && slots[i] >= 0; i++) {
        const int64_t *strides = epilogue->program.strides[slots[i]];
        fill_steps(places[i] + item->pixel_count, count, fg_offset(strides, line->at, FG_CONV_RANK),
                   strides[line->axis]);
    }
    item->pixel_count += count;
}

static void add_strip(work_item *item, const fg_window_region *region, int64_t skipped, int count)
{
    item->strips[item->strip_count++] = (pixel_strip){region, item->pixel_count, count};
    int axis = FG_PIXEL_RANK - 1;
    while (axis > 0 && region->size[axis] == 1)
        axis--;
    int64_t at[FG_PIXEL_RANK] = {0}, pixel[FG_PIXEL_RANK];
    if (skipped)
        fg_unflatten(skipped, region->size, axis + 1, at);
    while (count > 0) {
        int length = (int)fg_min(count, region->size[axis] - at[axis]);
        for (int i = 0; i < FG_PIXEL_RANK; i++)
            pixel[i] = region->origin[i] + at[i];
        add_line(item, pixel, axis, length);
        count -= length;
        at[axis] = 0;
        fg_advance(at, region->size, axis);
    }
}

static void place_pixels(work_item *item, int64_t pixel, int64_t end)
{
    const fg_dense *dense = item->dense;
    item->first_pixel = pixel;
    item->pixel_count = item->line_count = item->strip_count = 0;
    const fg_window_region *region =
        fg_window_region_find(dense->regions, dense->region_count, pixel);
    for (; pixel < end; region++) {
        int64_t count = fg_min(end, region->first + region->count) - pixel;
        add_strip(item, region, pixel - region->first, (int)count);
        pixel += count;
    }
}

/* The room for a block's sums, which lasts as long as the enclosing block. */
#define ROOM(dense, worker)                                                               \
    ((dense)->block_sums ? (dense)->block_sums + (int64_t)(worker) * (dense)->block_words \
                         : __builtin_alloca_with_align(                                   \
                               (size_t)(dense)->block_words * FG_WORD_BYTES, 8 * FG_LINE_BYTES))

static void open_item(work_item *item, const fg_dense *dense, float *room)
{
    item->dense = dense;
    item->own_sums = room;
    item->totals = dense->folds ? (double *)(room + dense->block_words / 3) : NULL;
}

static void start_item(work_item *item, const fg_dense *dense, size_t index, float *room)
{
    int64_t at[FG_ITEM_RANK];
    fg_unflatten((int64_t)index, dense->items, FG_ITEM_RANK, at);
    open_item(item, dense, room);
    item->x = dense->x;
    item->window_origin = dense->window_origin;
    item->split = at[FG_ITEM_SPLIT];
    item->group = at[FG_ITEM_GROUP];
    int64_t block = at[dense->filters_outer ? FG_ITEM_INNER : FG_ITEM_OUTER];
    int64_t span = at[dense->filters_outer ? FG_ITEM_OUTER : FG_ITEM_INNER];
    item->first_filter = span * dense->span_filters;
    item->end_filter = fg_min(dense->filters, item->first_filter + dense->span_filters);
    place_pixels(item, fg_part_start(dense->pixels, dense->blocks, block),
                 fg_part_start(dense->pixels, dense->blocks, block + 1));
}

static void place_chunk(const fg_dense_sum *sum, const int64_t *at, sum_chunk *chunk)
{
    chunk->first = 0;
    chunk->depth = 1;
    for (int axis = 0; axis < FG_SUM_RANK; axis++) {
        chunk->origin[axis] = at[axis] * sum->chunk_size[axis];
        chunk->end[axis] = fg_min(sum->size[axis], chunk->origin[axis] + sum->chunk_size[axis]);
        chunk->first = chunk->first * sum->size[axis] + chunk->origin[axis];
        chunk->depth *= chunk->end[axis] - chunk->origin[axis];
    }
}

/* Lists the words of a chunk that a region's windows have inside X, and gives their number. */
static int list_runs(const fg_dense_sum *sum, const sum_chunk *chunk,
                     const fg_window_region *region, fg_run *runs, int *run_count)
{
    int64_t low[FG_SUM_RANK], size[FG_SUM_RANK], lines[FG_SUM_RANK];
    *run_count = 0;
    for (int axis = INNERMOST; axis >= 0; axis--) {
        int tap = sum->tap_axis[axis];
        low[axis] = fg_max(chunk->origin[axis], tap < 0 ? 0 : region->first_tap[tap]);
        size[axis] =
            fg_min(chunk->end[axis], tap < 0 ? INT64_MAX : region->end_tap[tap]) - low[axis];
        lines[axis] = axis == INNERMOST ? 1 : lines[axis + 1] * sum->size[axis + 1];
        if (size[axis] <= 0)
            return 0;
    }
    int64_t offset = fg_offset(sum->step, low, FG_SUM_RANK);
    int64_t first = fg_offset(lines, low, FG_SUM_RANK) - chunk->first;
    int64_t at[INNERMOST] = {0};
    fg_run *last = NULL;
    do {
        fg_run run = {offset + fg_offset(sum->step, at, INNERMOST),
                      (int32_t)(first + fg_offset(lines, at, INNERMOST)), (int32_t)size[INNERMOST]};
        if (last && run.first == last->first + last->length &&
            run.offset == last->offset + last->length * sum->step[INNERMOST]) {
            last->length += run.length;
        } else {
            last = &runs[(*run_count)++];
            *last = run;
        }
    } while (fg_advance(at, size, INNERMOST));
    return (int)fg_product(size, FG_SUM_RANK);
}

static int panel_columns(const fg_dense *dense, int64_t filter)
{
    return (int)fg_min(dense->panel, dense->padded_filters - filter);
}

/* In words from the start of the weights. */
static int64_t panel_place(const work_item *item, int64_t filter, int64_t line)
{
    const fg_dense *dense = item->dense;
    return (item->group * dense->padded_filters + filter) * dense->sum.depth +
           line * panel_columns(dense, filter);
}

/* The weights that multiply_strip will want after those of `filter`. */
static int64_t next_place(const work_item *item, const sum_chunk *chunk, int64_t filter)
{
    int64_t next = filter + item->dense->panel;
    if (next < item->filter + item->filter_count)
        return panel_place(item, next, chunk->first);
    if (!chunk->closes)
        return panel_place(item, item->filter, chunk->first + chunk->depth);
    return panel_place(item, next, 0);
}

static fg_finish describe_finish(const work_item *item, const pixel_strip *strip, int column)
{
    const fg_simple_epilogue *simple = &item->dense->epilogue.simple;
    void *const *pointers = item->dense->epilogue.program.pointers;
    int64_t channel = item->group * item->dense->filters + item->filter + column;
    return (fg_finish){
        .scale = item->scale + column,
        .shift = item->shift + column,
        .residual = simple->residual < 0 ? NULL : (float *)pointers[simple->residual] + channel,
        .result = (float *)pointers[simple->result] + channel,
        .residual_rows = item->residuals + strip->first,
        .result_rows = item->results + strip->first,
        .low = simple->low,
        .high = simple->high,
        .last_lanes =
            (int)(fg_min(item->dense->panel, item->filter_count - column) - 1) % FG_LANES + 1};
}

/* What the zero point adds to each sum of a region, over the taps that lie inside X. */
static void centre_sums(const work_item *item, const fg_window_region *region, float *initial)
{
    const fg_dense *dense = item->dense;
    const int64_t *kernel = dense->kernel, *first = region->first_tap, *end = region->end_tap;
    const float *taps = dense->weights + dense->groups * dense->padded_filters * dense->sum.depth +
                        item->group * fg_product(kernel, FG_SPATIAL) * dense->padded_filters;
    for (int64_t column = 0; column < item->filter_count; column += FG_LANES) {
        fg_bits sum = {0};
        for (int64_t d = first[0]; d < end[0]; d++)
            for (int64_t h = first[1]; h < end[1]; h++)
                for (int64_t w = first[2]; w < end[2]; w++)
                    sum += (fg_bits)fg_load(taps + item->filter + column +
                                            ((d * kernel[1] + h) * kernel[2] + w) *
                                                dense->padded_filters);
        fg_store(initial + column, (fg_floats)sum);
    }
}

static void multiply_strip(const work_item *item, const sum_chunk *chunk, const pixel_strip *strip)
{
    const fg_dense *dense = item->dense;
    fg_run runs[FG_MOST_RUNS];
    fg_finish finish;
    fg_product_call call = {.word = dense->word,
                            .a = item->x,
                            .rows = item->windows + strip->first,
                            .row_count = strip->count,
                            .step = dense->sum.step[INNERMOST],
                            .runs = runs,
                            .sum_rows = item->sum_rows + strip->first,
                            .add = !chunk->opens,
                            .finish = chunk->closes && item->finishes ? &finish : NULL};
    int depth = list_runs(&dense->sum, chunk, strip->region, runs, &call.run_count);
    if (!depth && call.add && !call.finish)
        return;
    float initial[FG_BLOCK_FILTERS];
    bool centres = dense->centres && chunk->opens;
    if (centres)
        centre_sums(item, strip->region, initial);
    for (int column = 0; column < item->filter_count; column += dense->panel) {
        call.initial = centres ? initial + column : NULL;
        int64_t filter = item->filter + column;
        call.panel = dense->weights + panel_place(item, filter, chunk->first);
        call.columns = panel_columns(dense, filter);
        call.sums = item->sums + column;
        if (call.finish)
            finish = describe_finish(item, strip, column);
        int64_t ahead = next_place(item, chunk, filter) * FG_WORD_BYTES;
        fg_fetch_ahead(&call, (uintptr_t)dense->weights + (uintptr_t)ahead,
                       (int)chunk->depth * dense->panel * FG_WORD_BYTES, depth);
        FG_NAME(fg_multiply)(&call);
    }
}

/* Adds the sums to their totals and, at the end, puts those in their place. */
static void fold_sums(const work_item *item, bool first, bool last)
{
    int64_t columns = fg_round_up(item->filter_count, FG_LANES);
    for (int pixel = 0; pixel < item->pixel_count; pixel++) {
        float *sums = item->sums + pixel * item->pitch;
        double *totals = item->totals + pixel * columns;
        for (int64_t i = 0; i < columns; i++)
            totals[i] = first ? sums[i] : totals[i] + sums[i];
        for (int64_t i = 0; last && i < columns; i++)
            sums[i] = (float)totals[i];
    }
}

static void multiply_block(const work_item *item)
{
    const fg_dense *dense = item->dense;
    int64_t chunks = fg_product(dense->sum.chunks, FG_SUM_RANK);
    int64_t first = 0, end = chunks, at[FG_SUM_RANK] = {0};
    if (dense->splits > 1) {
        first = item->split * chunks / dense->splits;
        end = (item->split + 1) * chunks / dense->splits;
        fg_unflatten(first, dense->sum.chunks, FG_SUM_RANK, at);
    }
    for (int64_t index = first; index < end; index++) {
        int64_t in_run = dense->folds ? (index - first) % FG_MOST_PARTIAL_SUMS : index - first;
        sum_chunk chunk = {.opens = in_run == 0, .closes = index == end - 1};
        place_chunk(&dense->sum, at, &chunk);
        for (int strip = 0; strip < item->strip_count; strip++)
            multiply_strip(item, &chunk, &item->strips[strip]);
        if (dense->folds && (chunk.closes || in_run == FG_MOST_PARTIAL_SUMS - 1))
            fold_sums(item, index - first < FG_MOST_PARTIAL_SUMS, chunk.closes);
        fg_advance(at, dense->sum.chunks, FG_SUM_RANK);
    }
}

/* Whether a line starts where the block ends, in every tensor of the program. */
static bool continues(const fg_cpu_program *program, const fg_cpu_block *block,
                      const pixel_line *line)
{
    bool same = line->axis == block->row_axis;
    for (unsigned slots = program->slots; same && slots; slots &= slots - 1) {
        const int64_t *strides = program->strides[__builtin_ctz(slots)];
        same = fg_offset(strides, line->at, FG_CONV_RANK) +
                   block->at[FG_AXIS_C] * strides[FG_AXIS_C] ==
               fg_offset(strides, block->at, FG_CONV_RANK) + block->rows * strides[line->axis];
    }
    return same;
}

static void run_program(const work_item *item)
{
    const fg_cpu_program *program = &item->dense->epilogue.program;
    const float *sums = item->sums;
    const pixel_line *line = item->lines, *end = line + item->line_count;
    while (line < end) {
        fg_cpu_block block = {.axis = FG_AXIS_C,
                              .row_axis = line->axis,
                              .count = item->filter_count,
                              .rows = line->count,
                              .anchors = sums,
                              .pitch = item->pitch};
        memcpy(block.at, line->at, sizeof line->at);
        block.at[FG_AXIS_C] = item->group * item->dense->filters + item->filter;
        while (++line < end && continues(program, &block, line))
            block.rows += line->count;
        program->run(program, &block);
        sums += block.rows * item->pitch;
    }
}

static void choose_filters(work_item *item, int64_t filter)
{
    item->filter = filter;
    item->filter_count = fg_min(item->dense->block_filters, item->end_filter - filter);
    item->sums = item->own_sums;
    item->pitch = fg_round_up(item->filter_count, FG_LANES);
}

static float *partial_sums(const work_item *item, int64_t split)
{
    const fg_dense *dense = item->dense;
    int64_t pixel = (split * dense->groups + item->group) * dense->pixels + item->first_pixel;
    return dense->partial_sums + pixel * dense->padded_filters + item->filter;
}

static void convolve(work_item *item)
{
    const fg_dense *dense = item->dense;
    bool whole = dense->splits == 1;
    for (int64_t filter = item->first_filter; filter < item->end_filter;
         filter += dense->block_filters) {
        choose_filters(item, filter);
        item->finishes = whole && !dense->folds && dense->epilogue.in_registers &&
                         fg_can_finish(FG_NAME(fg_isa), item->filter_count);
        if (item->finishes)
            fg_epilogue_affine(&dense->epilogue, item->group * dense->filters + filter,
                               item->filter_count, item->scale, item->shift);
        if (!whole) {
            item->sums = partial_sums(item, item->split);
            item->pitch = dense->padded_filters;
        }
        if (!item->finishes || fg_product(dense->sum.chunks, FG_SUM_RANK) > 1)
            fill_steps(item->sum_rows, item->pixel_count, 0, item->pitch);
        multiply_block(item);
        if (whole && !item->finishes)
            run_program(item);
    }
}

void FG_NAME(fg_dense_convolve)(const void *argument, size_t index, size_t worker)
{
    const fg_dense *dense = argument;
    work_item item;
    float *room = ROOM(dense, worker);
    start_item(&item, dense, index, room);
    convolve(&item);
}

static void measure_results(const work_item *item, fg_moments *moments)
{
    const fg_dense *dense = item->dense;
    const fg_cpu_program *program = &dense->epilogue.program;
    const int64_t *strides = program->strides[dense->result];
    int64_t offsets[FG_BLOCK_PIXELS], *next = offsets, channel = item->group * dense->filters;
    for (const pixel_line *line = item->lines; line < item->lines + item->line_count;
         next += line++->count)
        fill_steps(next, line->count, fg_offset(strides, line->at, FG_CONV_RANK) + channel,
                   strides[line->axis]);
    FG_NAME(fg_measure_pixels)
    (dense->result_type, program->pointers[dense->result], offsets, item->pixel_count,
     dense->filters, moments + channel);
}

void FG_NAME(fg_dense_measure)(const void *argument, size_t part, size_t worker)
{
    const fg_dense *dense = argument;
    size_t channels = (size_t)(dense->groups * dense->filters);
    fg_moments *moments = memset(dense->moments + part * channels, 0, channels * sizeof *moments);
    work_item item;
    float *room = ROOM(dense, worker);
    open_item(&item, dense, room);
    item.x = dense->x;
    item.window_origin = dense->window_origin;
    item.split = item.first_filter = 0;
    item.end_filter = dense->filters;
    int64_t end = fg_part_start(dense->blocks, dense->parts, (int64_t)part + 1);
    for (int64_t block = fg_part_start(dense->blocks, dense->parts, (int64_t)part); block < end;
         block++)
        for (item.group = 0; item.group < dense->groups; item.group++) {
            place_pixels(&item, fg_part_start(dense->pixels, dense->blocks, block),
                         fg_part_start(dense->pixels, dense->blocks, block + 1));
            convolve(&item);
            measure_results(&item, moments);
        }
}

/* In each plane of a region, a band's pixels are a range. */
static void convolve_region(work_item *item, const fg_window_region *region, fg_band band)
{
    enum { PLANE = 1, ROW, COLUMN };
    const int64_t *size = region->size;
    int64_t top = fg_max(band.top - region->origin[ROW], 0);
    int64_t bottom = fg_min(band.bottom - region->origin[ROW], size[ROW]);
    for (int64_t plane = 0; plane < size[PLANE]; plane++) {
        int64_t row = (band.image * size[PLANE] + plane) * size[ROW] + top;
        int64_t first = region->first + row * size[COLUMN];
        for (int64_t left = (bottom - top) * size[COLUMN]; left > 0;) {
            int64_t count = fg_even_part(left, item->dense->block_pixels, FG_TILE_ROWS);
            place_pixels(item, first, first + count);
            convolve(item);
            first += count;
            left -= count;
        }
    }
}

static void convolve_band(const fg_dense *dense, const char *x, int64_t window_origin, fg_band band,
                          size_t worker)
{
    work_item item;
    float *room = ROOM(dense, worker);
    open_item(&item, dense, room);
    item.x = x;
    item.window_origin = window_origin;
    item.split = item.first_filter = 0;
    item.end_filter = dense->filters;
    for (item.group = 0; item.group < dense->groups; item.group++)
        for (int64_t region = 0; region < dense->region_count; region++)
            convolve_region(&item, &dense->regions[region], band);
}

void FG_NAME(fg_dense_band)(const void *parameters, fg_band band, size_t worker)
{
    const fg_dense *dense = parameters;
    convolve_band(dense, dense->x, dense->window_origin, band, worker);
}

void FG_NAME(fg_dense_convolve_bands)(const void *argument, size_t item, size_t worker)
{
    enum { GROUP, IMAGE, PLANE, ROW, COLUMN };
    const fg_dense *dense = argument;
    const int64_t *size = dense->staging.size;
    int64_t bands = fg_divide_up(dense->height, dense->band_rows);
    fg_band band = {(int64_t)item / bands, (int64_t)item % bands * dense->band_rows};
    band.bottom = fg_min(band.top + dense->band_rows, dense->height);
    fg_band input = fg_band_under(dense->rows, band, size[ROW]);
    char *room = dense->staging.to + (int64_t)worker * dense->room_bytes;
    int64_t row_bytes = dense->pixel_steps[ROW - IMAGE] / dense->rows.stride;
    int64_t at[] = {0, band.image, 0, 0, 0};
    for (; at[GROUP] < size[GROUP]; at[GROUP]++)
        for (at[PLANE] = 0; at[PLANE] < size[PLANE]; at[PLANE]++) {
            char *to = room + at[GROUP] * dense->group_step +
                       at[PLANE] * (dense->group_step / size[PLANE]);
            for (at[ROW] = input.top; at[ROW] < input.bottom; at[ROW]++, to += row_bytes)
                FG_NAME(fg_stage_line)(&dense->staging, at, size[COLUMN], to);
        }
    convolve_band(dense, room, dense->window_origin - input.top * row_bytes, band, worker);
}

/* Only float sums are split. */
void FG_NAME(fg_dense_reduce)(const void *argument, size_t index, size_t worker)
{
    const fg_dense *dense = argument;
    work_item item;
    float *room = ROOM(dense, worker);
    start_item(&item, dense, index, room);
    for (int64_t filter = item.first_filter; filter < item.end_filter;
         filter += dense->block_filters) {
        choose_filters(&item, filter);
        for (int64_t pixel = 0; pixel < item.pixel_count; pixel++)
            for (int64_t column = 0; column < item.pitch; column += FG_LANES) {
                double totals[FG_LANES] = {0};
                for (int64_t split = 0; split < dense->splits; split++) {
                    const float *sums = partial_sums(&item, split) + pixel * dense->padded_filters;
                    for (int lane = 0; lane < FG_LANES; lane++)
                        totals[lane] += sums[column + lane];
                }
                for (int lane = 0; lane < FG_LANES; lane++)
                    item.sums[pixel * item.pitch + column + lane] = (float)totals[lane];
            }
        run_program(&item);
    }
}
