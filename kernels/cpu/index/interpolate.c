/* Linear and cubic resizing. A line is first blended from whole lines of X, for every axis but its
 * own. If that is mapped too, the blend goes to a buffer, from which vectors of taps are permuted.
 */
#include <math.h>

#include "kernels/cpu/index/lines.h"

enum { LISTED = 16, VECTORS = 4, PREFETCH_BYTES = 2048 };

/* One result's taps along one axis: tap t lies at first + t. */
typedef struct taps {
    int64_t first;
    float fraction, scale;
} taps;

typedef struct blender {
    const fg_index_parameters *given;
    const fg_cpu_block *block;
    fg_cursor row;
    taps down;
    /* The taps of the outer axes together are numbered, and LISTED at a time are worked out. */
    taps outer[FG_MAX_RANK];
    int64_t outer_count, listed_from;
    int listed;
    int64_t offsets[LISTED];
    float weights[LISTED];
    /* For each column of a mapped line, and up to the end of its last vector. */
    int32_t firsts[FG_MAPPED_LINE];
    float fractions[FG_MAPPED_LINE], scales[FG_MAPPED_LINE];
} blender;

/* The cubic's two pieces are factored, so that they vanish exactly on the elements. */
#define NEAR_CUBIC(a, d) (((d)-1) * ((((a) + 2) * (d)-1) * (d)-1))
#define FAR_CUBIC(a, d) ((a) * ((d)-1) * ((d)-2) * ((d)-2))

static int64_t tap_count(const fg_axis_map *map) { return map->divisor ? 2 * map->reach : 1; }

FG_INLINE float weight_of(const fg_sampler *sampler, const fg_axis_map *map, taps at, int64_t tap)
{
    if (sampler->exclude_outside && (uint64_t)(at.first + tap) >= (uint64_t)map->size)
        return 0;
    float d = fabsf((float)(tap + 1 - map->reach) - at.fraction) * map->narrowing;
    float a = sampler->cubic_a;
    if (sampler->filter == FG_FILTER_LINEAR)
        return d < 1 ? (1 - d) * at.scale : 0;
    return (d <= 1 ? NEAR_CUBIC(a, d) : d < 2 ? FAR_CUBIC(a, d) : 0) * at.scale;
}

FG_INLINE taps taps_at(const fg_resample *resample, const fg_axis_map *map, const fg_cursor *cursor)
{
    if (!map->divisor)
        return (taps){cursor->whole};
    taps at = {cursor->whole + 1 - map->reach, (float)cursor->rest / (float)cursor->divisor, 1};
    if (!resample->normalizes)
        return at;
    double total = 0;
    for (int64_t tap = 0; tap < tap_count(map); tap++)
        total += weight_of(&resample->sampler, map, at, tap);
    at.scale = (float)(1 / total);
    return at;
}

static void list_outer_taps(blender *self, int64_t from)
{
    const fg_resample *resample = &self->given->resample;
    self->listed_from = from;
    self->listed = (int)fg_min(self->outer_count - from, LISTED);
    for (int i = 0; i < self->listed; i++) {
        self->offsets[i] = 0;
        self->weights[i] = 1;
        int64_t number = from + i;
        for (int axis = 0; axis < self->given->after.rank - 2; axis++) {
            const fg_axis_map *map = &resample->axes[axis];
            int64_t index = self->outer[axis].first;
            if (map->divisor) {
                int64_t tap = number % tap_count(map);
                number /= tap_count(map);
                self->weights[i] *= weight_of(&resample->sampler, map, self->outer[axis], tap);
                index = fg_inside(index + tap, map->size);
            }
            self->offsets[i] += index * self->given->after.strides[FG_SLOT_X][axis];
        }
    }
}

/* One or two taps along the row axis, each under all the listed ones. */
typedef struct pass {
    int64_t offsets[2], stride;
    float weights[2];
    bool adds; /* to what the line holds */
} pass;

/* Blends `vectors` packed vectors or, if `lanes` is not 0, that many elements of any stride. */
FG_INLINE void blend_vectors(fg_dtype dtype, int rows, const blender *self, const pass *how,
                             int64_t column, int vectors, int64_t lanes, float *line)
{
    const void *x = self->given->after.pointers[FG_SLOT_X];
    fg_floats sums[VECTORS];
    FG_EACH (v, vectors)
        sums[v] = !how->adds ? fg_splat(0)
                  : lanes    ? fg_load_part(FG_F32, line + column, lanes)
                             : fg_load(line + column + v * FG_LANES);
    for (int i = 0; i < self->listed; i++) {
        FG_EACH (row, rows) {
            fg_floats weight = fg_splat(self->weights[i] * how->weights[row]);
            int64_t offset = self->offsets[i] + how->offsets[row] + column * how->stride;
            FG_EACH (v, vectors) {
                const void *from = fg_element_at(dtype, x, offset + v * FG_LANES);
                fg_floats value = !lanes             ? fg_load_as(dtype, from)
                                  : how->stride == 1 ? fg_load_part(dtype, from, lanes)
                                                     : fg_gather(dtype, from, how->stride, lanes);
                sums[v] = fg_fma(value, weight, sums[v]);
            }
        }
    }
    if (lanes)
        fg_store_part(FG_F32, line + column, sums[0], lanes);
    else
        FG_EACH (v, vectors) {
            fg_store(line + column + v * FG_LANES, sums[v]);
            if (vectors > 1 && v * FG_LANES % 16 == 0)
                fg_prefetch(line + column + v * FG_LANES, PREFETCH_BYTES);
        }
}

FG_INLINE void blend_pass(fg_dtype dtype, int rows, const blender *self, const pass *how,
                          int64_t count, float *line)
{
    int64_t column = 0;
    if (how->stride == 1) {
        for (; column + VECTORS * FG_LANES <= count; column += VECTORS * FG_LANES)
            blend_vectors(dtype, rows, self, how, column, VECTORS, 0, line);
        for (; column + FG_LANES <= count; column += FG_LANES)
            blend_vectors(dtype, rows, self, how, column, 1, 0, line);
        if (column && column < count && !how->adds) {
            blend_vectors(dtype, rows, self, how, count - FG_LANES, 1, 0, line);
            return;
        }
    }
    for (; column < count; column += FG_LANES)
        blend_vectors(dtype, rows, self, how, column, 1, fg_min(count - column, FG_LANES), line);
}

/* Blends `count` columns of X, from `start` on. */
static void blend(blender *self, int64_t start, int64_t count, float *line)
{
    const fg_index_parameters *given = self->given;
    const int64_t *strides = given->after.strides[FG_SLOT_X];
    const fg_axis_map *down = &given->resample.axes[self->block->row_axis];
    const int64_t row_stride = strides[self->block->row_axis];
    pass how = {.stride = strides[self->block->axis], .weights = {1}};
    for (int64_t from = 0; from < self->outer_count; from += LISTED) {
        if (self->listed_from != from)
            list_outer_taps(self, from);
        for (int64_t tap = 0; tap < tap_count(down); tap += 2, how.adds = true) {
            if (!down->divisor) {
                how.offsets[0] = self->down.first * row_stride + start * how.stride;
                FG_WITH_FLOAT_TYPE(given->dtype, blend_pass, 1, self, &how, count, line);
                continue;
            }
            FG_EACH (i, 2) {
                int64_t row = fg_inside(self->down.first + tap + i, down->size);
                how.offsets[i] = row * row_stride + start * how.stride;
                how.weights[i] = weight_of(&given->resample.sampler, down, self->down, tap + i);
            }
            FG_WITH_FLOAT_TYPE(given->dtype, blend_pass, 2, self, &how, count, line);
        }
    }
}

FG_INLINE fg_floats filter_at(fg_filter filter, float a, fg_floats d)
{
    const fg_floats zero = {0};
    if (filter == FG_FILTER_LINEAR)
        return fg_greater(1 - d, zero);
    return fg_select(d <= 1, NEAR_CUBIC(a, d), fg_select(d < 2, FAR_CUBIC(a, d), zero));
}

/* Blends `count` columns from `start` on, with what the border gives for those outside X. */
static void stage(blender *self, int64_t start, int64_t count, float *staged)
{
    const fg_resample *resample = &self->given->resample;
    int64_t size = resample->axes[self->block->axis].size;
    int64_t low = fg_inside(start, size), high = fg_inside(start + count - 1, size);
    int64_t first = fg_inside(low - start, count), last = first + high - low;
    blend(self, low, high - low + 1, staged + first);
    bool excludes = resample->sampler.exclude_outside;
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): a blend has at least one tap */
    float before = excludes ? 0 : staged[first], after = excludes ? 0 : staged[last];
    for (int64_t i = 0; i < fg_min(-start, count); i++)
        staged[i] = before;
    for (int64_t i = fg_max(size - start, 0); i < count; i++)
        staged[i] = after;
}

/* Sums `count` taps of every column, from tap `from` on. The first column's begin at `staged`.
 * Under `plain` they are the filter's own few, whose weights need no scaling. */
FG_INLINE void sum_taps(const blender *self, fg_filter filter, bool plain, int64_t from,
                        int64_t count, const float *staged, float *line)
{
    const fg_axis_map map = self->given->resample.axes[self->block->axis];
    const float a = self->given->resample.sampler.cubic_a;
    const int64_t columns = self->block->count, origin = self->firsts[0];
    for (int64_t i = 0; i < columns; i += FG_LANES) {
        fg_ints lanes;
        memcpy(&lanes, self->firsts + i, sizeof lanes);
        lanes -= self->firsts[i];
        const float *window = staged + (self->firsts[i] - origin);
        bool permutes = self->firsts[i + FG_LANES - 1] - self->firsts[i] < FG_LANES;
        fg_floats f = fg_load(self->fractions + i), sum = {0};
        for (int64_t tap = 0; tap < (plain ? 2 * (int)filter : count); tap++) {
            fg_floats values = fg_permute(fg_load(window + tap), lanes);
            for (int lane = 0; !permutes && lane < FG_LANES; lane++)
                values[lane] = window[tap + lanes[lane]];
            fg_floats weights;
            if (!plain)
                weights = filter_at(
                    filter, a, fg_abs((float)(from + tap + 1 - map.reach) - f) * map.narrowing);
            else if (filter == FG_FILTER_LINEAR)
                weights = tap ? f : 1 - f;
            else
                weights = tap % 3 ? NEAR_CUBIC(a, tap == 1 ? f : 1 - f)
                                  : FAR_CUBIC(a, tap ? 2 - f : 1 + f);
            sum = fg_fma(values, weights, sum);
        }
        if (!plain)
            sum *= fg_load(self->scales + i);
        if (!plain && from)
            sum += fg_load_part(FG_F32, line + i, fg_min(columns - i, FG_LANES));
        if (i + FG_LANES <= columns)
            fg_store(line + i, sum);
        else
            fg_store_part(FG_F32, line + i, sum, columns - i);
    }
}

__attribute__((noinline)) static void scale_line(blender *self, float *line)
{
    _Alignas(64) float staged[FG_STAGED_LINE + FG_LANES];
    const fg_resample *resample = &self->given->resample;
    const int64_t total = tap_count(&resample->axes[self->block->axis]);
    const int64_t spread = self->firsts[self->block->count - 1] - self->firsts[0];
    assert(spread + 2 * FG_FILTER_CUBIC <= FG_STAGED_LINE);
    for (int64_t from = 0, count; from < total; from += count) {
        count = fg_min(total - from, FG_STAGED_LINE - spread);
        stage(self, self->firsts[0] + from, spread + count, staged);
        if (resample->normalizes)
            sum_taps(self, resample->sampler.filter, false, from, count, staged, line);
        else if (resample->sampler.filter == FG_FILTER_LINEAR)
            sum_taps(self, FG_FILTER_LINEAR, true, 0, count, staged, line);
        else
            sum_taps(self, FG_FILTER_CUBIC, true, 0, count, staged, line);
    }
}

static void make_line(void *state, int64_t row, void *line)
{
    (void)row;
    blender *self = state;
    const fg_resample *resample = &self->given->resample;
    const fg_cpu_block *block = self->block;
    self->down = taps_at(resample, &resample->axes[block->row_axis], &self->row);
    fg_cursor_step(&self->row);
    if (resample->axes[block->axis].divisor)
        scale_line(self, line);
    else
        blend(self, block->at[block->axis], block->count, line);
}

static void place_columns(blender *self)
{
    const fg_resample *resample = &self->given->resample;
    const fg_cpu_block *block = self->block;
    const fg_axis_map *map = &resample->axes[block->axis];
    fg_cursor column = fg_cursor_at(map, block->at[block->axis]);
    taps at = {0};
    for (int64_t i = 0; i < fg_round_up(block->count, FG_LANES); i++, fg_cursor_step(&column)) {
        if (i < block->count)
            at = taps_at(resample, map, &column);
        self->firsts[i] = (int32_t)at.first;
        self->fractions[i] = at.fraction;
        self->scales[i] = at.scale;
    }
}

void FG_NAME(fg_interpolate_lines)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_index_parameters *given = argument;
    const fg_axis_map *maps = given->resample.axes;
    fg_cpu_block block = fg_tiling_block(&given->tiling, item);
    blender self;
    self.given = given;
    self.block = &block;
    self.row = fg_cursor_at(&maps[block.row_axis], block.at[block.row_axis]);
    self.outer_count = 1;
    self.listed_from = -1;
    for (int axis = 0; axis < given->after.rank - 2; axis++) {
        fg_cursor cursor = fg_cursor_at(&maps[axis], block.at[axis]);
        self.outer[axis] = taps_at(&given->resample, &maps[axis], &cursor);
        self.outer_count *= tap_count(&maps[axis]);
    }
    if (maps[block.axis].divisor)
        place_columns(&self);
    fg_make_block(given, block, make_line, &self);
}
