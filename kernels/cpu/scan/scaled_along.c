/* recurrence and logcumsumexp along a row. Each vector is scanned within itself, and then joined to
 * the state so far. */
#include "kernels/cpu/scan/lanes.h"
#include "kernels/cpu/scan/scaled.h"
#include "kernels/cpu/transpose.h"

enum { QUAD_ELEMENTS = 4 * FG_LANES, TOGETHER = 4, PREFETCH_BYTES = 2048 };

/* A row's stretch. Element i of it lies at i, or under `reverse` at count - 1 - i. */
typedef struct stretch {
    const void *factors, *in;
    void *out;
    int64_t count;
    bool reverse, exclusive;
} stretch;

/* Moves each lane `span` further in scan order. The first ones get `entering`. */
FG_INLINE fg_doubles delayed(bool reverse, fg_doubles v, int span, double entering)
{
    fg_doubles outside = entering - (fg_doubles){0};
#if defined(__AVX2__) && !defined(__AVX512F__)
    fg_doubles by_two = reverse ? _mm256_permute2f128_pd(v, outside, 0x21)
                                : _mm256_permute2f128_pd(outside, v, 0x21);
    if (span == 2)
        return by_two;
    return reverse ? _mm256_shuffle_pd(v, by_two, 5) : _mm256_shuffle_pd(by_two, v, 5);
#else
    fg_ints sources = fg_lane_numbers() + (reverse ? 2 * span : -2 * span);
#ifdef __AVX512F__
    return (fg_doubles)_mm512_permutex2var_ps((fg_floats)v, (__m512i)sources, (fg_floats)outside);
#else
    fg_floats moved = fg_permute((fg_floats)v, sources & (FG_LANES - 1));
    return (fg_doubles)fg_select((sources & ~(FG_LANES - 1)) == 0, moved, (fg_floats)outside);
#endif
#endif
}

FG_INLINE int64_t index_after(stretch part, int64_t done, int64_t width)
{
    return part.reverse ? part.count - width - done : done;
}

/* One would be slow, and counts for nothing. */
FG_INLINE fg_scaled without_subnormal(fg_scaled total)
{
    return (fg_scaled){total.value, fabs(total.scale) < 0x1p-300 ? 0 : total.scale};
}

/* The stretch so far is `total`, whose value is the state. */
FG_INLINE void recur(stretch part, fg_scaled *total)
{
    const int last = part.reverse ? 0 : FG_WIDE_LANES - 1;
    const float *factors = part.factors, *in = part.in;
    float *out = part.out;
    double state = total->value, scale = total->scale;
    int64_t done = 0;
    for (; done + FG_WIDE_LANES <= part.count; done += FG_WIDE_LANES) {
        int64_t i = index_after(part, done, FG_WIDE_LANES);
        fg_prefetch(factors + i, part.reverse ? -PREFETCH_BYTES : PREFETCH_BYTES);
        fg_prefetch(in + i, part.reverse ? -PREFETCH_BYTES : PREFETCH_BYTES);
        fg_doubles a = fg_widened(factors + i), b = fg_widened(in + i);
        FG_UNROLL
        for (int span = 1; span < FG_WIDE_LANES; span *= 2) {
            b = fg_wide_fma(a, delayed(part.reverse, b, span, 0), b);
            a *= delayed(part.reverse, a, span, 1);
        }
        fg_store_narrowed(out + i, fg_wide_fma(a, state - (fg_doubles){0}, b));
        state = a[last] * state + b[last];
        scale *= a[last];
    }
    for (; done < part.count; done++) {
        int64_t i = index_after(part, done, 1);
        state = factors[i] * state + in[i];
        scale *= factors[i];
        out[i] = (float)state;
    }
    *total = without_subnormal((fg_scaled){state, scale});
}

/* Takes 16-bit elements through `recur`, from the `done`-th in scan order up to the `end`. */
__attribute__((noinline)) static fg_scaled recur_widely(fg_dtype dtype, const stretch *part,
                                                        int64_t done, int64_t end, fg_scaled total)
{
    for (; done < end; done += FG_LANES) {
        int64_t count = fg_min(end - done, FG_LANES), i = index_after(*part, done, count);
        float a[FG_LANES], b[FG_LANES], h[FG_LANES] = {0};
        fg_store(a, fg_load_part(dtype, fg_element_at(dtype, part->factors, i), count));
        fg_store(b, fg_load_part(dtype, fg_element_at(dtype, part->in, i), count));
        recur((stretch){a, b, h, count, part->reverse}, &total);
        fg_store_part(dtype, fg_element_at(dtype, part->out, i), fg_load(h), count);
    }
    return total;
}

/* Four vectors, transposed so that each lane has four neighbours. Each is composed with those
 * before it there, so only the quads' totals need cross lanes. */
typedef struct quads {
    fg_floats a[4], b[4];
} quads;

/* Which quad each lane holds. A bf16 is half an f32, so those travel two to a lane. */
FG_INLINE fg_ints quad_of_lane(fg_dtype dtype, fg_ints lane)
{
    if (dtype == FG_BF16)
        return lane % 4 / 2 * (FG_LANES / 2) + lane / 4 * 2 + lane % 2;
    return lane % 4 * (FG_LANES / 4) + lane / 4;
}

FG_INLINE fg_ints lane_of_quad(fg_dtype dtype, fg_ints quad)
{
    if (dtype == FG_BF16)
        return quad % (FG_LANES / 2) / 2 * 4 + quad / (FG_LANES / 2) * 2 + quad % 2;
    return quad % (FG_LANES / 4) * 4 + quad / (FG_LANES / 4);
}

FG_INLINE void load_quads(fg_dtype dtype, const void *from, fg_floats to[4])
{
    if (dtype == FG_BF16) {
        const fg_floats low = fg_load(from), high = fg_load((const float *)from + FG_LANES);
        FG_EACH (k, 2) {
            const fg_bits pairs = (fg_bits)fg_unzipped(low, high, k);
            to[2 * k] = (fg_floats)(pairs << 16);
            to[2 * k + 1] = (fg_floats)(pairs & 0xffff0000);
        }
        return;
    }
    FG_EACH (k, 4)
        to[k] = fg_load_as(dtype, fg_element_at(dtype, from, k * FG_LANES));
    fg_transpose_quads(to);
}

/* None is NaN. */
FG_INLINE void store_quads(fg_dtype dtype, void *to, fg_floats from[4])
{
    if (dtype == FG_BF16) {
        fg_floats pairs[2];
        FG_EACH (k, 2)
            pairs[k] = (fg_floats)(fg_round_to_bf16(from[2 * k]) >> 16 |
                                   (fg_round_to_bf16(from[2 * k + 1]) & 0xffff0000));
        FG_EACH (k, 2)
            fg_store((float *)to + k * FG_LANES, fg_zipped(pairs[0], pairs[1], k));
        return;
    }
    fg_transpose_quads(from);
    FG_EACH (k, 4)
        fg_store_as(dtype, fg_element_at(dtype, to, k * FG_LANES), from[k]);
}

FG_INLINE void read_quads(fg_dtype dtype, stretch part, int64_t done, quads *to)
{
    const int64_t i = index_after(part, done, QUAD_ELEMENTS);
    const int first = part.reverse ? 3 : 0;
    fg_floats a[4], b[4];
    const int ahead = part.reverse ? -PREFETCH_BYTES : PREFETCH_BYTES;
    FG_EACH (k, 4)
        if (k * sizeof(fg_halves) % 64 == 0) {
            fg_prefetch(fg_element_at(dtype, part.factors, i + k * FG_LANES), ahead);
            fg_prefetch(fg_element_at(dtype, part.in, i + k * FG_LANES), ahead);
            fg_prefetch(fg_element_at(dtype, part.out, i + k * FG_LANES), ahead);
        }
    load_quads(dtype, fg_element_at(dtype, part.factors, i), a);
    load_quads(dtype, fg_element_at(dtype, part.in, i), b);
    FG_EACH (step, 4) {
        int k = first ^ step;
        to->b[k] = step ? fg_fma(a[k], to->b[first ^ (step - 1)], b[k]) : b[k];
        to->a[k] = step ? a[k] * to->a[first ^ (step - 1)] : a[k];
    }
}

/* Gives each quad's state on entry, and moves `total` past them all, unless f32 overflows. */
FG_INLINE bool join_quads(fg_dtype dtype, bool reverse, const quads all[TOGETHER],
                          fg_floats entering[TOGETHER], fg_scaled *total)
{
    const fg_ints lanes = fg_lane_numbers(), flip = fg_splat_int(reverse ? FG_LANES - 1 : 0);
    const fg_ints lane_of_turn = lane_of_quad(dtype, lanes ^ flip);
    const fg_ints turn_of_lane = quad_of_lane(dtype, lanes) ^ flip;
    fg_floats a[TOGETHER], b[TOGETHER], zeros = {0};
    FG_EACH (k, TOGETHER) {
        a[k] = fg_permute(all[k].a[reverse ? 0 : 3], lane_of_turn);
        b[k] = fg_permute(all[k].b[reverse ? 0 : 3], lane_of_turn);
    }
    FG_EACH (level, __builtin_ctz(FG_LANES))
        FG_EACH (k, TOGETHER) {
            b[k] = fg_fma(a[k], fg_end_of_lower_run(b[k], 1 << level, fg_splat(0)), b[k]);
            a[k] *= fg_end_of_lower_run(a[k], 1 << level, fg_splat(1));
        }
    fg_scaled so_far = *total;
    FG_EACH (k, TOGETHER) {
        const fg_floats state = fg_splat((float)so_far.value), leaving = fg_fma(a[k], state, b[k]);
        entering[k] = fg_select(turn_of_lane == 0, state, fg_permute(leaving, turn_of_lane - 1));
        zeros += leaving * 0;
        const double scale = a[k][FG_LANES - 1];
        so_far = (fg_scaled){scale * so_far.value + b[k][FG_LANES - 1], scale * so_far.scale};
    }
    if (fg_any(fg_is_nan(zeros)))
        return false;
    *total = so_far;
    return true;
}

FG_INLINE void write_quads(fg_dtype dtype, stretch part, int64_t done, const quads *from,
                           fg_floats entering)
{
    const int64_t i = index_after(part, done, QUAD_ELEMENTS);
    fg_floats h[4];
    FG_EACH (k, 4)
        h[k] = fg_fma(from->a[k], entering, from->b[k]);
    store_quads(dtype, fg_element_at(dtype, part.out, i), h);
}

/* A factor of 16 bits is 1, or too far from it for the roundings of its products in f32 to pile up
 * to what 16-bit results show. */
FG_INLINE void recur_halves(fg_dtype dtype, stretch part, fg_scaled *total)
{
    const stretch copy = part; /* whose address leaves `part` in registers */
    int64_t done = 0;
    for (int64_t count; (count = fg_min((part.count - done) / QUAD_ELEMENTS, TOGETHER));) {
        quads all[TOGETHER];
        fg_floats entering[TOGETHER];
        for (int64_t k = 0; k < count; k++)
            read_quads(dtype, part, done + k * QUAD_ELEMENTS, &all[k]);
        for (int64_t k = count; k < TOGETHER; k++) {
            all[k].a[part.reverse ? 0 : 3] = fg_splat(1);
            all[k].b[part.reverse ? 0 : 3] = fg_splat(0);
        }
        if (join_quads(dtype, part.reverse, all, entering, total))
            for (int64_t k = 0; k < count; k++)
                write_quads(dtype, part, done + k * QUAD_ELEMENTS, &all[k], entering[k]);
        else
            *total = recur_widely(dtype, &copy, done, done + count * QUAD_ELEMENTS, *total);
        done += count * QUAD_ELEMENTS;
    }
    *total = without_subnormal(recur_widely(dtype, &copy, done, part.count, *total));
}

static fg_scaled join_exponentials(fg_scaled earlier, fg_scaled later)
{
    double rise = later.value == earlier.value ? 0 : later.value - earlier.value;
    if (rise > 0)
        return (fg_scaled){later.value, later.scale + earlier.scale * exp(-rise)};
    return (fg_scaled){earlier.value, earlier.scale + later.scale * exp(rise)};
}

static void add_one_by_one(stretch part, int64_t done, int64_t end, fg_scaled *total)
{
    for (; done < end; done++) {
        int64_t i = index_after(part, done, 1);
        fg_scaled earlier = *total;
        *total = join_exponentials(earlier, (fg_scaled){((const float *)part.in)[i], 1});
        const fg_scaled *result = part.exclusive ? &earlier : total;
        ((float *)part.out)[i] = (float)result->value + logf((float)result->scale);
    }
}

/* In most vectors no element rises far above the largest so far. */
FG_INLINE void add_exponentials(stretch part, fg_scaled *total)
{
    int64_t done = 0;
    for (; done + FG_LANES <= part.count; done += FG_LANES) {
        int64_t i = index_after(part, done, FG_LANES);
        fg_floats rise = fg_load((const float *)part.in + i) - (float)total->value;
        if (fg_any(~(rise <= FG_LARGEST_RISE)) || isinf(total->value)) {
            add_one_by_one(part, done, done + FG_LANES, total);
            continue;
        }
        float terms[FG_LANES];
        fg_store(terms, fg_exp(rise));
        FG_EACH (half, 2) {
            float *place = terms + (half != part.reverse) * FG_WIDE_LANES;
            fg_doubles sums = fg_widened(place);
            FG_UNROLL
            for (int span = 1; span < FG_WIDE_LANES; span *= 2)
                sums += delayed(part.reverse, sums, span, 0);
            fg_store_narrowed(
                place, total->scale + (part.exclusive ? delayed(part.reverse, sums, 1, 0) : sums));
            total->scale += sums[part.reverse ? 0 : FG_WIDE_LANES - 1];
        }
        fg_store((float *)part.out + i, (float)total->value + fg_logarithm(fg_load(terms)));
    }
    add_one_by_one(part, done, part.count, total);
}

static void scan_stretch(const fg_scan_parameters *given, stretch part, fg_scaled *total)
{
    FG_EACH (reverse, 2) {
        if (part.reverse != reverse)
            continue;
        const stretch known = {part.factors, part.in, part.out,
                               part.count,   reverse, part.exclusive};
        if (given->stored == FG_F16)
            recur_halves(FG_F16, known, total);
        else if (given->stored == FG_BF16)
            recur_halves(FG_BF16, known, total);
        else if (fg_recurs(given))
            recur(known, total);
        else
            add_exponentials(known, total);
    }
}

/* What comes before each of the block's rows. */
static fg_scaled row_start(const fg_scan_parameters *given, fg_cpu_block block, int64_t row)
{
    if (!fg_recurs(given))
        return (fg_scaled){-INFINITY, 0};
    if (given->initial.step_count == 1 && given->initial.steps->opcode == FG_CONSTANT &&
        !given->initial.steps->filler)
        return (fg_scaled){0, 1};
    float initial[FG_LANES];
    block.at[block.row_axis] += row;
    block.count = block.rows = 1;
    fg_program_fill(&given->initial, block, initial);
    return (fg_scaled){initial[0], 1};
}

/* Scans the item's rows. A segment of one goes on from `*segment`, and leaves its end there. */
static void scan_item(const fg_scan_parameters *given, size_t item, fg_scaled *segment, bool stores)
{
    fg_stage stage;
    fg_stage_divide(given, &stage);
    fg_cpu_block lines = fg_tiling_block(&given->tiling, item);
    int64_t *row = &lines.at[lines.row_axis], end = *row + lines.rows;
    int64_t longest = fg_longest_stretch(given), most = fg_max(1, longest / lines.count);
    fg_scaled own = {0}, *total = segment ? segment : &own;
    for (; *row < end; *row += most) {
        lines.rows = fg_min(most, end - *row);
        for (int64_t done = 0; done < lines.count; done += longest) {
            fg_cpu_block block = fg_piece_after(given, lines, done);
            fg_piece piece = fg_piece_open(given, block, true, &stage);
            fg_factors factors = fg_factors_open(given, block, &stage);
            for (int64_t i = 0; i < block.rows; i++) {
                fg_scan_line line = fg_piece_line((fg_kind){given->stored}, &piece, i);
                if (!segment && !done)
                    own = row_start(given, block, i);
                const stretch part = {
                    fg_element_at(given->stored, factors.first, i * factors.pitch),
                    line.in,
                    line.out,
                    block.count,
                    given->scan.reverse,
                    given->scan.exclusive};
                scan_stretch(given, part, total);
            }
            if (stores)
                fg_piece_close(given, block, &piece, &stage);
        }
    }
    fg_end_streams();
}

void FG_NAME(fg_scaled_along)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_scan_parameters *given = argument;
    fg_scaled entering =
        given->carries ? ((const fg_scaled *)given->carries)[item] : (fg_scaled){0};
    scan_item(given, item, given->carries ? &entering : NULL, true);
}

/* The parameters name no sinks, so the running results go to the stack. */
void FG_NAME(fg_scaled_totals)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_scan_parameters *given = argument;
    fg_scaled total = fg_recurs(given) ? (fg_scaled){0, 1} : (fg_scaled){-INFINITY, 0};
    scan_item(given, item, &total, false);
    ((fg_scaled *)given->carries)[item] = total;
}

void FG_NAME(fg_scaled_carries)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_scan_parameters *given = argument;
    const fg_tiling *tiling = &given->tiling;
    size_t first = (size_t)fg_segment_item(given, (int64_t)item, 0);
    fg_scaled state = row_start(given, fg_tiling_block(tiling, first), 0);
    for (int64_t i = 0; i < tiling->blocks[tiling->axis]; i++) {
        fg_scaled *place = (fg_scaled *)given->carries + fg_segment_item(given, (int64_t)item, i);
        fg_scaled total = *place;
        *place = state;
        /* A segment's product may overflow although the state is still zero. */
        if (fg_recurs(given))
            state.value = total.value + (state.value == 0 ? 0 : total.scale * state.value);
        else
            state = join_exponentials(state, total);
    }
}
