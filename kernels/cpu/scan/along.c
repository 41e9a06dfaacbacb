/* Long rows. Each vector of a row is scanned within itself, in log2(FG_LANES) steps, and then
 * joined to the state so far. */
#include "kernels/cpu/scan/lanes.h"
#include "kernels/cpu/scan/stage.h"

enum { PREFETCH_ELEMENTS = 512 };

/* Moves each lane up by one; the first comes from `entering`. */
FG_INLINE fg_floats delayed(fg_floats v, fg_floats entering)
{
    return fg_select(fg_lane_numbers() == 0, entering, fg_previous_lanes(v));
}

/* Joins scanned runs of `span` lanes in pairs. A maximum or minimum may meet itself unharmed. */
FG_INLINE fg_floats join_runs(fg_kind kind, fg_floats v, int span)
{
    fg_floats outside = fg_selects(kind) ? v : fg_empty_states(kind).values;
    return fg_combine(kind, fg_end_of_lower_run(v, span, outside), v);
}

FG_INLINE fg_floats scan_within(fg_kind kind, fg_floats v)
{
    v = join_runs(kind, join_runs(kind, v, 1), 2);
    if (FG_LANES > 4)
        v = join_runs(kind, v, 4);
    if (FG_LANES > 8)
        v = join_runs(kind, v, 8);
    return v;
}

/* A stretch of a row: `count` elements, of which line.in[0] has the position `origin`. */
typedef struct stretch {
    fg_scan_line line;
    int64_t origin, count;
    bool reverse, exclusive;
} stretch;

/* The index of the lowest of the `width` elements that follow the first `done` in scan order. */
FG_INLINE int64_t index_after(stretch part, int64_t done, int64_t width)
{
    return part.reverse ? part.count - width - done : done;
}

/* `steps` count elements in scan order, and are negative where the `carried` position holds. */
FG_INLINE void store_positions(stretch part, int64_t i, fg_ints steps, int64_t carried)
{
    steps = (fg_ints)fg_mirrored(part.reverse, (fg_floats)steps);
    for (int half = 0; half < 2; half++) {
        fg_longs wide = fg_half_as_longs(steps, half), earlier = wide < 0;
        wide = part.reverse ? part.origin + part.count - 1 - wide : part.origin + wide;
        wide = (wide & ~earlier) | (carried & earlier);
        memcpy(part.line.positions + i + half * FG_LANES / 2, &wide, sizeof wide);
    }
}

/* The same for a sum of floats, whose empty lanes are zero bits, which shifts bring in. Gives the
 * total in every lane. */
FG_INLINE fg_floats add_within(fg_floats *v)
{
#if defined(__AVX2__) && !defined(__AVX512F__)
    *v += (fg_floats)_mm256_slli_epi64((__m256i)*v, 32);
    *v += _mm256_shuffle_ps(fg_splat(0), *v, 0x50);
    const fg_floats own = _mm256_permute_ps(*v, 0xff), other = _mm256_permute2f128_ps(own, own, 1);
    *v += _mm256_blend_ps(fg_splat(0), other, 0xf0);
    return own + other;
#else
    *v = scan_within((fg_kind){FG_F32, FG_SUM}, *v);
    return fg_last_lane(*v);
#endif
}

/* A float sum's vectors go several at a time, or the processor would wait for each one's steps.
 * `*state` is the stretch's sum so far. Gives the elements that are done. */
FG_INLINE int64_t add_together(stretch part, fg_floats entering, fg_floats *state)
{
    enum { TOGETHER = 4 };
    const fg_kind kind = {FG_F32, FG_SUM};
    int64_t done = 0;
    for (; done + TOGETHER * FG_LANES <= part.count; done += TOGETHER * FG_LANES) {
        fg_line_prefetch(kind, part.line, done + PREFETCH_ELEMENTS, TOGETHER * FG_LANES);
        fg_floats sums[TOGETHER];
        FG_EACH (k, TOGETHER)
            sums[k] = fg_load((const float *)part.line.in + done + k * FG_LANES);
        fg_floats totals[TOGETHER];
        FG_EACH (k, TOGETHER)
            totals[k] = add_within(&sums[k]);
        FG_EACH (k, TOGETHER) {
            fg_store((float *)part.line.out + done + k * FG_LANES, entering + (*state + sums[k]));
            *state += totals[k];
        }
    }
    return done;
}

/* Scans the whole vectors of a stretch and gives their length. A sum of floats starts from zero and
 * has the carry added, so that its rounding errors do not build up from stretch to stretch. */
FG_INLINE int64_t scan_vectors(fg_kind kind, stretch part, fg_carry *carry)
{
    const fg_kind latest = {FG_I32, FG_MAXIMUM};
    const bool offset = kind.type == FG_F32 && kind.reduction == FG_SUM;
    const fg_floats entering = fg_splat_carry(kind, *carry);
    const int64_t carried = carry->position;
    fg_floats state = offset ? fg_splat(0) : entering, step = (fg_floats)fg_splat_int(-1);
    fg_ints counter = fg_lane_numbers();
    int64_t done =
        offset && !part.reverse && !part.exclusive ? add_together(part, entering, &state) : 0;
    for (; done + FG_LANES <= part.count; done += FG_LANES, counter += FG_LANES) {
        int64_t i = index_after(part, done, FG_LANES);
        fg_line_prefetch(kind, part.line,
                         i + (part.reverse ? -PREFETCH_ELEMENTS : PREFETCH_ELEMENTS), FG_LANES);
        fg_floats x = fg_mirrored(part.reverse, fg_load((const float *)part.line.in + i));
        /* In most long rows a new maximum or minimum is rare. */
        if (fg_selects(kind) && !fg_any(fg_later_wins(kind, state, x))) {
            fg_store((float *)part.line.out + i, state);
            if (kind.indexed)
                store_positions(part, i, (fg_ints)step, carried);
            continue;
        }
        fg_floats within = scan_within(kind, x), values = fg_combine(kind, state, within);
        if (kind.indexed) {
            fg_floats steps =
                scan_within(latest, (fg_floats)(counter | ~fg_later_wins(kind, values, x)));
            fg_floats joined = fg_combine(latest, step, steps);
            store_positions(part, i, (fg_ints)(part.exclusive ? delayed(joined, step) : joined),
                            carried);
            step = fg_combine(latest, step, fg_last_lane(steps));
        }
        values = part.exclusive ? delayed(values, state) : values;
        fg_store((float *)part.line.out + i,
                 fg_mirrored(part.reverse, offset ? entering + values : values));
        state = fg_combine(kind, state, fg_last_lane(within));
    }
    carry->real = offset ? carry->real + state[0] : state[0];
    carry->integer = ((fg_ints)state)[0];
    if (kind.indexed && ((fg_ints)step)[0] >= 0)
        carry->position = part.origin + index_after(part, ((fg_ints)step)[0], 1);
    return done;
}

/* Products of floats are taken in f64, four at a time. In f32 a few large factors would overflow
 * even where the product so far is small. */
FG_INLINE int64_t scan_products(stretch part, fg_carry *carry)
{
    typedef float four_floats __attribute__((vector_size(16)));
    typedef double four_doubles __attribute__((vector_size(32)));
    double state = carry->real;
    int64_t done = 0;
    for (; done + 4 <= part.count; done += 4) {
        int64_t i = index_after(part, done, 4);
        four_floats x;
        memcpy(&x, (const float *)part.line.in + i, sizeof x);
        x = part.reverse ? (four_floats){x[3], x[2], x[1], x[0]} : x;
        double two = (double)x[0] * x[1], three = two * x[2], four = three * x[3];
        four_doubles within = part.exclusive ? (four_doubles){1, x[0], two, three}
                                             : (four_doubles){x[0], two, three, four};
        x = __builtin_convertvector(within * state, four_floats);
        x = part.reverse ? (four_floats){x[3], x[2], x[1], x[0]} : x;
        memcpy((float *)part.line.out + i, &x, sizeof x);
        state *= four;
    }
    carry->real = state;
    return done;
}

FG_INLINE void scan_stretch(fg_kind kind, stretch part, fg_carry *carry)
{
    int64_t done = 0;
    if (kind.type == FG_F32 && kind.reduction == FG_PRODUCT)
        done = scan_products(part, carry);
    else if (kind.type != FG_I64 && part.count >= FG_LANES)
        done = scan_vectors(kind, part, carry);
    for (; done < part.count; done++) {
        int64_t i = index_after(part, done, 1);
        fg_scan_one(kind, part.exclusive, part.line, i, part.origin + i, carry);
    }
}

/* Scans each line of the piece from the state `*carry`, and leaves the last one's there. */
FG_INLINE void scan_lines(fg_kind kind, fg_scan scan, const fg_piece *piece,
                          const fg_cpu_block *block, fg_carry *carry)
{
    const fg_carry entering = *carry;
    for (int64_t row = 0; row < block->rows; row++) {
        stretch part = {fg_piece_line(kind, piece, row), block->at[block->axis], block->count,
                        scan.reverse, scan.exclusive};
        fg_carry state = entering;
        scan_stretch(kind, part, &state);
        *carry = state;
    }
}

FG_INTERLEAVED static void scan_piece(const fg_scan_parameters *given, const fg_piece *piece,
                                      const fg_cpu_block *block, fg_carry *carry)
{
    if (given->type == FG_I64)
        FG_WITH_REDUCTION(FG_I64, given, scan_lines, given->scan, piece, block, carry);
    else
        FG_WITH_LANE_KIND(given, scan_lines, given->scan, piece, block, carry);
}

void FG_NAME(fg_scan_along)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_scan_parameters *given = argument;
    fg_stage stage;
    fg_stage_divide(given, &stage);
    fg_cpu_block lines = fg_tiling_block(&given->tiling, item);
    int64_t *row = &lines.at[lines.row_axis], end = *row + lines.rows;
    int64_t most = fg_max(1, fg_longest_stretch(given) / lines.count);
    for (; *row < end; *row += most) {
        lines.rows = fg_min(most, end - *row);
        fg_carry carry = given->carries ? ((const fg_carry *)given->carries)[item]
                                        : fg_empty_carry(fg_kind_of(given));
        for (int64_t done = 0; done < lines.count; done += fg_longest_stretch(given)) {
            fg_cpu_block block = fg_piece_after(given, lines, done);
            fg_piece piece = fg_piece_open(given, block, true, &stage);
            fg_piece_want(given, &block, &piece);
            scan_piece(given, &piece, &block, &carry);
            fg_piece_close(given, block, &piece, &stage);
        }
    }
    fg_end_streams();
}

static bool multiplies_floats(const fg_scan_parameters *given)
{
    return given->type == FG_F32 && given->scan.reduction == FG_PRODUCT;
}

/* A segment's product may be out of f64's range although the row's is not, so it is kept as
 * total->real * 2^total->integer. */
static void multiply_scaled(const float *x, int64_t count, fg_carry *total)
{
    double product = total->real;
    for (int64_t i = 0; i < count;) {
        if (i + 4 <= count) {
            product *= ((double)x[i] * x[i + 1]) * ((double)x[i + 2] * x[i + 3]);
            i += 4;
        } else {
            product *= x[i++];
        }
        if ((fabs(product) > 0x1p300 || fabs(product) < 0x1p-300) && isnormal(product)) {
            int exponent;
            product = frexp(product, &exponent);
            total->integer += exponent;
        }
    }
    total->real = product;
}

/* The parameters name no sinks, so the running results go to the stack. */
void FG_NAME(fg_scan_totals)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_scan_parameters *given = argument;
    fg_stage stage;
    fg_stage_divide(given, &stage);
    fg_cpu_block segment = fg_tiling_block(&given->tiling, item);
    fg_carry total =
        multiplies_floats(given) ? (fg_carry){1, 0} : fg_empty_carry(fg_kind_of(given));
    for (int64_t done = 0; done < segment.count; done += fg_longest_stretch(given)) {
        fg_cpu_block block = fg_piece_after(given, segment, done);
        fg_piece piece = fg_piece_open(given, block, true, &stage);
        if (multiplies_floats(given))
            multiply_scaled(piece.first.in, block.count, &total);
        else
            scan_piece(given, &piece, &block, &total);
    }
    ((fg_carry *)given->carries)[item] = total;
}

static double multiply_by_scaled(double product, fg_carry total)
{
    int exponent = 0;
    product = isfinite(product) ? frexp(product, &exponent) : product;
    return ldexp(product * total.real, exponent + (int)total.integer);
}

void FG_NAME(fg_scan_carries)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_scan_parameters *given = argument;
    const fg_tiling *tiling = &given->tiling;
    fg_carry state = fg_empty_carry(fg_kind_of(given));
    for (int64_t i = 0; i < tiling->blocks[tiling->axis]; i++) {
        fg_carry *place = (fg_carry *)given->carries + fg_segment_item(given, (int64_t)item, i);
        fg_carry total = *place;
        *place = state;
        if (multiplies_floats(given))
            state.real = multiply_by_scaled(state.real, total);
        else
            state = fg_join(fg_kind_of(given), state, total);
    }
}
