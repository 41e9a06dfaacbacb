/* recurrence and logcumsumexp along a row. Each vector is scanned within itself, and then joined to
 * the state so far. */
#include "kernels/cpu/scan/scaled.h"

enum { WIDE = FG_LANES / 2, PREFETCH_BYTES = 2048 };

typedef double doubles __attribute__((vector_size(8 * WIDE)));
typedef float half_floats __attribute__((vector_size(4 * WIDE)));

/* A row's stretch. Element i of it lies at i, or under `reverse` at count - 1 - i. */
typedef struct stretch {
    const float *factors, *in;
    float *out;
    int64_t count;
    bool reverse, exclusive;
} stretch;

/* The intrinsics here and below save half of the instructions that GCC makes of plain C. */
FG_INLINE doubles widened(const float *from)
{
    half_floats narrow;
    memcpy(&narrow, from, sizeof narrow);
#if defined(__AVX512F__)
    return _mm512_cvtps_pd(narrow);
#elif defined(__AVX2__)
    return _mm256_cvtps_pd(narrow);
#else
    return __builtin_convertvector(narrow, doubles);
#endif
}

FG_INLINE doubles multiply_add(doubles a, doubles b, doubles c)
{
#if defined(__AVX512F__)
    return _mm512_fmadd_pd(a, b, c);
#elif defined(__FMA__)
    return _mm256_fmadd_pd(a, b, c);
#else
    return a * b + c;
#endif
}

FG_INLINE void store_narrowed(float *to, doubles wide)
{
    half_floats narrow = __builtin_convertvector(wide, half_floats);
    memcpy(to, &narrow, sizeof narrow);
}

/* Moves each lane `span` further in scan order. The first ones get `entering`. */
FG_INLINE doubles delayed(bool reverse, doubles v, int span, double entering)
{
    doubles outside = entering - (doubles){0};
#if defined(__AVX2__) && !defined(__AVX512F__)
    doubles by_two = reverse ? _mm256_permute2f128_pd(v, outside, 0x21)
                             : _mm256_permute2f128_pd(outside, v, 0x21);
    if (span == 2)
        return by_two;
    return reverse ? _mm256_shuffle_pd(v, by_two, 5) : _mm256_shuffle_pd(by_two, v, 5);
#else
    fg_ints sources = fg_lane_numbers() + (reverse ? 2 * span : -2 * span);
#ifdef __AVX512F__
    return (doubles)_mm512_permutex2var_ps((fg_floats)v, (__m512i)sources, (fg_floats)outside);
#else
    fg_floats moved = fg_permute((fg_floats)v, sources & (FG_LANES - 1));
    return (doubles)fg_select((sources & ~(FG_LANES - 1)) == 0, moved, (fg_floats)outside);
#endif
#endif
}

FG_INLINE int64_t index_after(stretch part, int64_t done, int64_t width)
{
    return part.reverse ? part.count - width - done : done;
}

/* The stretch so far is `total`, whose value is the state. */
FG_INLINE void recur(stretch part, fg_scaled *total)
{
    const int last = part.reverse ? 0 : WIDE - 1;
    double state = total->value, scale = total->scale;
    int64_t done = 0;
    for (; done + WIDE <= part.count; done += WIDE) {
        int64_t i = index_after(part, done, WIDE);
        fg_prefetch(part.factors + i, part.reverse ? -PREFETCH_BYTES : PREFETCH_BYTES);
        fg_prefetch(part.in + i, part.reverse ? -PREFETCH_BYTES : PREFETCH_BYTES);
        doubles a = widened(part.factors + i), b = widened(part.in + i);
        FG_UNROLL
        for (int span = 1; span < WIDE; span *= 2) {
            b = multiply_add(a, delayed(part.reverse, b, span, 0), b);
            a *= delayed(part.reverse, a, span, 1);
        }
        store_narrowed(part.out + i, multiply_add(a, state - (doubles){0}, b));
        state = a[last] * state + b[last];
        scale *= a[last];
    }
    for (; done < part.count; done++) {
        int64_t i = index_after(part, done, 1);
        state = part.factors[i] * state + part.in[i];
        scale *= part.factors[i];
        part.out[i] = (float)state;
    }
    /* A subnormal would be slow, and counts for nothing. */
    *total = (fg_scaled){state, fabs(scale) < 0x1p-300 ? 0 : scale};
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
        *total = join_exponentials(earlier, (fg_scaled){part.in[i], 1});
        const fg_scaled *result = part.exclusive ? &earlier : total;
        part.out[i] = (float)result->value + logf((float)result->scale);
    }
}

/* In most vectors no element rises far above the largest so far. */
FG_INLINE void add_exponentials(stretch part, fg_scaled *total)
{
    int64_t done = 0;
    for (; done + FG_LANES <= part.count; done += FG_LANES) {
        int64_t i = index_after(part, done, FG_LANES);
        fg_floats rise = fg_load(part.in + i) - (float)total->value;
        if (fg_any(~(rise <= FG_LARGEST_RISE)) || isinf(total->value)) {
            add_one_by_one(part, done, done + FG_LANES, total);
            continue;
        }
        float terms[FG_LANES];
        fg_store(terms, fg_exp(rise));
        FG_EACH (half, 2) {
            float *place = terms + (half != part.reverse) * WIDE;
            doubles sums = widened(place);
            FG_UNROLL
            for (int span = 1; span < WIDE; span *= 2)
                sums += delayed(part.reverse, sums, span, 0);
            store_narrowed(place, total->scale +
                                      (part.exclusive ? delayed(part.reverse, sums, 1, 0) : sums));
            total->scale += sums[part.reverse ? 0 : WIDE - 1];
        }
        fg_store(part.out + i, (float)total->value + fg_logarithm(fg_load(terms)));
    }
    add_one_by_one(part, done, part.count, total);
}

static void scan_stretch(bool recurs, stretch part, fg_scaled *total)
{
    FG_EACH (reverse, 2) {
        if (part.reverse != reverse)
            continue;
        const stretch known = {part.factors, part.in, part.out,
                               part.count,   reverse, part.exclusive};
        if (recurs)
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
                fg_scan_line line = fg_piece_line((fg_kind){FG_F32}, &piece, i);
                if (!segment && !done)
                    own = row_start(given, block, i);
                const stretch part = {factors.first + i * factors.pitch,
                                      line.in,
                                      line.out,
                                      block.count,
                                      given->scan.reverse,
                                      given->scan.exclusive};
                scan_stretch(fg_recurs(given), part, total);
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
