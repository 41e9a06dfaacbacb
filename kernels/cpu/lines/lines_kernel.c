/* Walks a tile's blocks for their statistics and, for a norm or a softmax, again for the results. A
 * tile of one block is loaded only once. */
#include "kernels/cpu/lines/tallies.h"

typedef union room {
    _Alignas(64) float floats[FG_LINE_BLOCK + FG_MOST_LANES];
    int64_t integers[FG_LINE_BLOCK / 2];
} room;

/* An element's result is (x - centre - rest) * factor, exp(x - centre) * factor, or
 * x - centre - partner * factor. */
typedef struct conclusions {
    float centre[FG_TILE_LINES], rest[FG_TILE_LINES], factor[FG_TILE_LINES];
} conclusions;

/* One block of a tile, and its terms once they are loaded. */
typedef struct cursor {
    const fg_line_parameters *given;
    int64_t tile[FG_MAX_RANK], step[FG_MAX_RANK];
    fg_cpu_block block;
    fg_terms terms;
    int64_t lines;
    room *room;
} cursor;

FG_INLINE bool is_reduced(const fg_line_parameters *given, int axis)
{
    return given->lines.axes >> axis & 1;
}

static void locate(cursor *self)
{
    const fg_line_parameters *given = self->given;
    const fg_tiling *tiling = &given->tiling;
    int axis = tiling->axis, row_axis = tiling->row_axis;
    fg_cpu_block *block = &self->block;
    *block = (fg_cpu_block){.axis = axis, .row_axis = row_axis};
    for (int i = 0; i < tiling->rank; i++)
        block->at[i] = self->tile[i] + self->step[i];
    block->at[axis] *= tiling->count;
    block->at[row_axis] *= tiling->rows;
    block->count = fg_min(tiling->count, tiling->shape[axis] - block->at[axis]);
    block->rows = fg_min(tiling->rows, tiling->shape[row_axis] - block->at[row_axis]);
    self->lines = !is_reduced(given, axis)      ? block->count
                  : is_reduced(given, row_axis) ? 1
                                                : block->rows;
}

/* Goes to the first block of a tile's part, and gives how many blocks the part has. */
static int64_t start(cursor *self, size_t tile, int64_t part)
{
    const fg_line_parameters *given = self->given;
    int64_t first = fg_part_start(given->step_count, given->parts, part);
    fg_unflatten((int64_t)tile, given->tiles, given->tiling.rank, self->tile);
    fg_unflatten(first, given->steps, given->tiling.rank, self->step);
    locate(self);
    return fg_part_start(given->step_count, given->parts, part + 1) - first;
}

static void advance(cursor *self)
{
    fg_advance(self->step, self->given->steps, self->given->tiling.rank);
    locate(self);
}

static void fill(const cursor *self, const fg_cpu_program *program, float *values)
{
    const fg_terms *terms = &self->terms;
    bool ragged = !self->given->integers && terms->count % FG_LANES;
    /* Whatever the stack held in the spare lanes could be subnormal, and so slow. */
    for (int64_t row = 0; ragged && row < terms->rows; row++)
        fg_store(values + row * terms->pitch + terms->count / FG_LANES * FG_LANES, fg_splat(0));
    fg_cpu_block filling = self->block;
    filling.values = values;
    program->run(program, &filling);
}

/* Rows that all belong to one line are put end to end. */
static void load(cursor *self)
{
    const fg_line_parameters *given = self->given;
    fg_cpu_block *block = &self->block;
    bool along = is_reduced(given, block->axis), joined = along && self->lines < block->rows;
    block->pitch = joined ? block->count : fg_round_up(block->count, FG_LANES);
    fg_terms *terms = &self->terms;
    *terms = (fg_terms){self->room,
                        joined ? block->count * block->rows : block->count,
                        joined ? 1 : block->rows,
                        block->pitch,
                        along,
                        given->lines.axes ? block->at[along ? block->axis : block->row_axis] : 0};
    if (given->plain_slot >= 0 && terms->count % FG_LANES == 0) {
        const int64_t *strides = given->term.strides[given->plain_slot];
        if (!joined || strides[block->row_axis] == block->count) {
            terms->first = (const float *)given->term.pointers[given->plain_slot] +
                           fg_offset(strides, block->at, given->term.rank);
            terms->pitch = strides[block->row_axis];
            return;
        }
    }
    fill(self, &given->term, self->room->floats);
    if (given->partner.step_count)
        fill(self, &given->partner, self->room->floats + FG_PARTNER_OFFSET);
}

static void measure_block(cursor *self, bool keeps_exponentials, fg_tallies *tallies)
{
    const fg_line_parameters *given = self->given;
    fg_terms *terms = &self->terms;
    load(self);
    if (given->early.step_count)
        given->early.run(&given->early, &self->block);
    if (keeps_exponentials && (terms->rows == 1 || terms->pitch == self->block.pitch))
        terms->exponentials = self->room->floats;
    if (given->integers)
        FG_NAME(fg_measure_integers)(&given->lines, terms, tallies);
    else
        FG_NAME(fg_measure_floats)(&given->lines, terms, tallies);
}

static void measure_steps(cursor *self, int64_t steps, fg_tallies *tallies)
{
    const fg_line_parameters *given = self->given;
    measure_block(self, given->step_count == 1 && given->lines.spread == FG_SPREAD_SOFTMAX,
                  tallies);
    for (int64_t i = 1; i < steps; i++) {
        fg_tallies later;
        advance(self);
        measure_block(self, false, &later);
        FG_NAME(fg_tallies_merge)(given, self->lines, tallies, &later);
    }
}

FG_INLINE fg_floats spread_of(const fg_tallies *tallies, int64_t line)
{
    return fg_load(tallies->spread + line) + fg_load(tallies->spread_rest + line);
}

FG_INLINE fg_floats statistic_of(fg_statistic statistic, const fg_tallies *tallies, int64_t line)
{
    fg_floats value = fg_load(tallies->value + line), sum = value + fg_load(tallies->rest + line);
    if (statistic == FG_STATISTIC_EXPONENTIALS)
        return fg_finite_or_zero(value) + fg_logarithm(spread_of(tallies, line));
    if (statistic == FG_STATISTIC_MEAN)
        return sum / (float)tallies->count;
    bool adds = statistic == FG_STATISTIC_SUM || statistic == FG_STATISTIC_MOMENTS ||
                statistic == FG_STATISTIC_PAIRS;
    return adds ? sum : value;
}

FG_INLINE fg_floats factor_of(const fg_lines *lines, const fg_tallies *tallies, int64_t line)
{
    return 1 / fg_sqrt(spread_of(tallies, line) / (float)tallies->count + lines->epsilon);
}

static fg_floats anchor_of(const fg_lines *lines, int which, const fg_tallies *tallies,
                           int64_t line)
{
    if (which == FG_LINE_STATISTIC)
        return statistic_of(lines->statistic, tallies, line);
    if (which == FG_LINE_SAMPLE_VARIANCE)
        return spread_of(tallies, line) / (float)fg_max(tallies->count - 1, 1);
    return lines->statistic == FG_STATISTIC_PAIRS ? spread_of(tallies, line)
                                                  : factor_of(lines, tallies, line);
}

/* Runs a program that stores once for each line. */
static void store_anchors(const cursor *self, int which, const fg_tallies *tallies, void *anchors)
{
    const fg_line_parameters *given = self->given;
    fg_statistic statistic = given->lines.statistic;
    fg_cpu_block block = self->block;
    if (is_reduced(given, block.axis)) {
        block.axis = self->block.row_axis;
        block.row_axis = self->block.axis;
    }
    block.count = block.pitch = self->lines;
    block.rows = 1;
    block.anchors = statistic == FG_STATISTIC_PLACE ? tallies->place : anchors;
    for (int64_t line = 0; given->integers && line < self->lines; line++) {
        int64_t value =
            tallies->integer[line] / (statistic == FG_STATISTIC_MEAN ? tallies->count : 1);
        if (given->statistic_type == FG_I64)
            ((int64_t *)anchors)[line] = value;
        else
            ((int32_t *)anchors)[line] = (int32_t)value;
    }
    for (int64_t line = 0; !given->integers && line < self->lines; line += FG_LANES)
        fg_store((float *)anchors + line, anchor_of(&given->lines, which, tallies, line));
    given->anchored[which].run(&given->anchored[which], &block);
}

static void finish_lines(const cursor *self, fg_tallies *tallies)
{
    const fg_line_parameters *given = self->given;
    _Alignas(64) int64_t anchors[FG_TILE_LINES];
    if (given->columns > 1)
        FG_NAME(fg_tallies_join_columns)(given, self->lines, tallies);
    for (int which = FG_LINE_STATISTIC; which < FG_LINE_ANCHORS; which++)
        if (given->anchored[which].step_count)
            store_anchors(self, which, tallies, anchors);
}

static void conclude(const cursor *self, const fg_tallies *tallies, conclusions *found)
{
    const fg_lines *lines = &self->given->lines;
    assert(self->lines > 0);
    for (int64_t line = 0; line < self->lines; line += FG_LANES) {
        fg_floats centre = fg_load(tallies->value + line), spread = spread_of(tallies, line);
        fg_floats rest = fg_load(tallies->rest + line), factor = fg_splat(1);
        if (lines->spread == FG_SPREAD_STATISTIC) {
            factor = anchor_of(lines, FG_LINE_STATISTIC, tallies, line);
        } else if (lines->spread == FG_SPREAD_NORMALIZED) {
            factor = factor_of(lines, tallies, line);
        } else if (lines->spread == FG_SPREAD_REMAINDER) {
            centre = (centre + rest) / (float)tallies->count;
            factor = spread / (float)tallies->count;
        } else if (lines->spread == FG_SPREAD_SOFTMAX) {
            /* An infinite maximum makes the whole line NaN. */
            factor = 1 / (spread + centre * 0);
        } else {
            rest = fg_logarithm(spread + centre * 0);
        }
        fg_store(found->centre + line, centre);
        fg_store(found->rest + line, rest);
        fg_store(found->factor + line, factor);
    }
}

typedef enum form { AFFINE, EXPONENTIAL, SCALED, REMAINDER, REPEATED } form;

FG_INLINE void apply_row(form which, bool along, const conclusions *found, int64_t row,
                         const float *from, float *to, int64_t count)
{
    fg_floats centre = fg_splat(found->centre[along ? row : 0]);
    fg_floats rest = fg_splat(found->rest[along ? row : 0]);
    fg_floats factor = fg_splat(found->factor[along ? row : 0]);
    for (int64_t i = 0; i < count; i += FG_LANES) {
        if (!along) {
            centre = fg_load(found->centre + i);
            rest = fg_load(found->rest + i);
            factor = fg_load(found->factor + i);
        }
        fg_floats x = which == REPEATED ? factor : fg_load(from + i);
        if (which == AFFINE || which == EXPONENTIAL)
            x = which == AFFINE ? x - centre - rest : fg_exp(x - centre);
        if (which == REMAINDER)
            x = fg_fma(fg_load(from + i + FG_PARTNER_OFFSET), -factor, x - centre);
        fg_store(to + i, which >= REMAINDER ? x : x * factor);
    }
}

static void apply_block(cursor *self, const conclusions *found)
{
    const fg_line_parameters *given = self->given;
    const fg_terms *terms = &self->terms;
    form which = given->lines.spread == FG_SPREAD_STATISTIC   ? REPEATED
                 : given->lines.spread == FG_SPREAD_REMAINDER ? REMAINDER
                 : given->lines.spread != FG_SPREAD_SOFTMAX   ? AFFINE
                 : terms->exponentials                        ? SCALED
                                                              : EXPONENTIAL;
    for (int64_t row = 0; row < terms->rows; row++) {
        float *to = self->room->floats + row * self->block.pitch;
        const float *from = which == SCALED ? to : (const float *)terms->first + row * terms->pitch;
        FG_UNROLL
        for (form each = AFFINE; each <= REPEATED; each++) {
            if (each == which && terms->along)
                apply_row(each, true, found, row, from, to, terms->count);
            else if (each == which)
                apply_row(each, false, found, row, from, to, terms->count);
        }
    }
    self->block.anchors = self->room;
    given->anchored[FG_LINE_ELEMENT].run(&given->anchored[FG_LINE_ELEMENT], &self->block);
}

static void apply_steps(cursor *self, int64_t steps, bool loaded, const fg_tallies *tallies)
{
    conclusions found;
    conclude(self, tallies, &found);
    for (int64_t i = 0; i < steps; i++) {
        if (i)
            advance(self);
        if (!loaded)
            load(self);
        apply_block(self, &found);
    }
}

void FG_NAME(fg_lines_whole)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    room values;
    fg_tallies tallies;
    cursor self = {argument, .room = &values};
    int64_t steps = start(&self, item, 0);
    measure_steps(&self, steps, &tallies);
    finish_lines(&self, &tallies);
    if (!self.given->anchored[FG_LINE_ELEMENT].step_count)
        return;
    if (steps > 1)
        advance(&self); /* round to the first */
    apply_steps(&self, steps, steps == 1, &tallies);
}

void FG_NAME(fg_lines_measure)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    room values;
    cursor self = {argument, .room = &values};
    size_t parts = (size_t)self.given->parts;
    int64_t steps = start(&self, item / parts, (int64_t)(item % parts));
    measure_steps(&self, steps, &self.given->partials[item]);
}

/* Leaves the tile's tallies in its first part's. */
void FG_NAME(fg_lines_join)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    cursor self = {argument};
    const fg_line_parameters *given = self.given;
    fg_tallies *partials = given->partials + item * (size_t)given->parts;
    start(&self, item, 0);
    for (int64_t part = 1; part < given->parts; part++)
        FG_NAME(fg_tallies_merge)(given, self.lines, partials, &partials[part]);
    finish_lines(&self, partials);
}

void FG_NAME(fg_lines_adopt)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    cursor self = {argument};
    const fg_line_parameters *given = self.given;
    fg_tallies *tallies = memset(given->partials + item * (size_t)given->parts, 0, sizeof *tallies);
    start(&self, item, 0);
    const fg_moments *first = given->moments;
    for (int axis = 0; axis < given->tiling.rank; axis++)
        first += self.block.at[axis];
    for (int64_t line = 0; line < self.lines; line++) {
        fg_moments whole = first[line];
        for (int64_t part = 1; part < given->measured_parts; part++)
            fg_moments_merge(&whole, first[part * given->line_count + line]);
        tallies->value[line] = (float)whole.mean;
        tallies->rest[line] = (float)(whole.mean - tallies->value[line]);
        tallies->spread[line] = (float)whole.squares;
        tallies->count = (int64_t)whole.count;
    }
    finish_lines(&self, tallies);
}

void FG_NAME(fg_lines_apply)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    room values;
    cursor self = {argument, .room = &values};
    size_t parts = (size_t)self.given->parts;
    int64_t steps = start(&self, item / parts, (int64_t)(item % parts));
    apply_steps(&self, steps, false, &self.given->partials[item - item % parts]);
}
