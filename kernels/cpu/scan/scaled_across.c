/* recurrence and logcumsumexp, with a scan of its own in each element of a line. */
#include "kernels/cpu/scan/scaled.h"

typedef struct states {
    double sums[FG_SCAN_WIDEST_HALVES];
    float exponents[FG_SCAN_WIDEST]; /* logcumsumexp: what the sums' terms were taken about */
} states;

/* The block's first line starts at its scans' initial states. `room` is for one line. */
static void start_recurrence(const fg_scan_parameters *given, fg_cpu_block block, float *room,
                             double *sums)
{
    block.rows = 1;
    fg_program_fill(&given->initial, block, room);
    for (int64_t i = 0; i < block.count; i++)
        sums[i] = room[i];
}

/* The sums of the vector's second half lie `gap` after those of its first. */
FG_INLINE fg_floats recur_vector(fg_floats a, fg_floats b, double *sums, int gap)
{
    float factors[FG_LANES], values[FG_LANES];
    fg_doubles h[2];
    fg_store(factors, a);
    fg_store(values, b);
    FG_EACH (half, 2) {
        const int at = half * FG_WIDE_LANES;
        memcpy(&h[half], sums + half * gap, sizeof h[half]);
        h[half] = fg_wide_fma(fg_widened(factors + at), h[half], fg_widened(values + at));
        memcpy(sums + half * gap, &h[half], sizeof h[half]);
    }
    return fg_narrowed(h[0], h[1]);
}

/* Two vectors of bf16 convert without crossing lanes, if each takes every other four elements.
 * Gives the elements that are done. */
FG_INLINE int64_t recur_bf16_pairs(const void *factors, const void *in, void *out, int64_t count,
                                   double *sums)
{
    int64_t i = 0;
#if defined(__AVX2__) && !defined(__AVX512F__)
    for (const __m256i zero = {0}; i + 2 * FG_LANES <= count; i += 2 * FG_LANES) {
        const __m256i a = _mm256_loadu_si256(fg_element_at(FG_BF16, factors, i));
        const __m256i b = _mm256_loadu_si256(fg_element_at(FG_BF16, in, i));
        fg_floats low = recur_vector((fg_floats)_mm256_unpacklo_epi16(zero, a),
                                     (fg_floats)_mm256_unpacklo_epi16(zero, b), sums + i, 8);
        fg_floats high = recur_vector((fg_floats)_mm256_unpackhi_epi16(zero, a),
                                      (fg_floats)_mm256_unpackhi_epi16(zero, b), sums + i + 4, 8);
        _mm256_storeu_si256(
            fg_element_at(FG_BF16, out, i),
            _mm256_packus_epi32((__m256i)fg_bf16_bits(low), (__m256i)fg_bf16_bits(high)));
    }
#else
    (void)factors, (void)in, (void)out, (void)count, (void)sums;
#endif
    return i;
}

FG_INLINE void recur(fg_dtype dtype, const void *factors, const void *in, void *out, int64_t count,
                     double *sums)
{
    int64_t i = dtype == FG_BF16 ? recur_bf16_pairs(factors, in, out, count, sums) : 0;
    for (; i + FG_LANES <= count; i += FG_LANES)
        fg_store_as(dtype, fg_element_at(dtype, out, i),
                    recur_vector(fg_load_as(dtype, fg_element_at(dtype, factors, i)),
                                 fg_load_as(dtype, fg_element_at(dtype, in, i)), sums + i,
                                 FG_WIDE_LANES));
    for (; i < count; i++) {
        sums[i] = fg_load_part(dtype, fg_element_at(dtype, factors, i), 1)[0] * sums[i] +
                  fg_load_part(dtype, fg_element_at(dtype, in, i), 1)[0];
        fg_store_part(dtype, fg_element_at(dtype, out, i), fg_splat((float)sums[i]), 1);
    }
}

FG_INLINE fg_floats result_at(const states *held, int64_t i)
{
    double wide[FG_LANES];
    memcpy(wide, held->sums + i, sizeof wide);
    fg_floats sums;
    for (int lane = 0; lane < FG_LANES; lane++)
        sums[lane] = (float)wide[lane];
    return fg_load(held->exponents + i) + fg_logarithm(sums);
}

static void add_exponentials(bool exclusive, const float *in, float *out, int64_t first,
                             int64_t end, states *held)
{
    for (int64_t i = first; i < end; i += FG_LANES) {
        int64_t lanes = fg_min(end - i, FG_LANES);
        if (exclusive)
            fg_store_part(FG_F32, out + i, result_at(held, i), lanes);
        fg_floats x = fg_load_part(FG_F32, in + i, lanes), exponent = fg_load(held->exponents + i);
        fg_floats rise = fg_select(x == exponent, fg_splat(0), x - exponent);
        fg_ints moves = rise > FG_LARGEST_RISE;
        fg_floats ratio = fg_exp(fg_select(moves, -rise, rise));
        fg_floats kept = fg_select(moves, ratio, fg_splat(1));
        fg_floats added = fg_select(moves, fg_splat(1), ratio);
        fg_store(held->exponents + i, fg_select(moves, x, exponent));
        for (int lane = 0; lane < FG_LANES; lane++)
            held->sums[i + lane] = held->sums[i + lane] * kept[lane] + added[lane];
        if (!exclusive)
            fg_store_part(FG_F32, out + i, result_at(held, i), lanes);
    }
}

FG_INLINE void scan_lines(fg_dtype dtype, const fg_scan_parameters *given,
                          const fg_cpu_block *block, const fg_piece *piece, fg_factors factors,
                          states *held)
{
    for (int64_t done = 0; done < block->rows; done++) {
        int64_t row = given->scan.reverse ? block->rows - 1 - done : done;
        fg_scan_line line = fg_piece_line((fg_kind){dtype}, piece, row);
        for (int64_t i = 0; i < block->count; i += FG_STRETCH_ACROSS) {
            int64_t count = fg_min(block->count - i, FG_STRETCH_ACROSS);
            const void *factor = fg_element_at(dtype, factors.first, row * factors.pitch + i);
            const void *in = fg_element_at(dtype, line.in, i);
            void *out = fg_element_at(dtype, line.out, i);
            fg_prefetch_below(dtype, given->scan, in, piece->in_pitch, count);
            fg_prefetch_below(dtype, given->scan, factor, factors.pitch, count);
            fg_prefetch_below(dtype, given->scan, out, piece->out_pitch, count);
            if (dtype != FG_F32 || fg_recurs(given))
                recur(dtype, factor, in, out, count, held->sums + i);
            else
                add_exponentials(given->scan.exclusive, line.in, line.out, i, i + count, held);
        }
    }
}

void FG_NAME(fg_scaled_across)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_scan_parameters *given = argument;
    fg_stage stage;
    fg_stage_divide(given, &stage);
    states held;
    const fg_cpu_block whole = fg_tiling_block(&given->tiling, item);
    for (int64_t i = 0; !fg_recurs(given) && i < fg_round_up(whole.count, FG_LANES); i++) {
        held.sums[i] = 0;
        held.exponents[i] = -INFINITY;
    }
    if (fg_recurs(given))
        start_recurrence(given, whole, (float *)stage.in, held.sums);
    for (int64_t done = 0; done < whole.rows;) {
        fg_cpu_block block = given->stored == FG_F32 ? fg_lines_after(given, whole, done) : whole;
        fg_piece piece = fg_piece_open(given, block, true, &stage);
        fg_factors factors = fg_factors_open(given, block, &stage);
        FG_WITH_FLOAT_TYPE(given->stored, scan_lines, given, &block, &piece, factors, &held);
        fg_piece_close(given, block, &piece, &stage);
        done += block.rows;
    }
    fg_end_streams();
}

/* The values of `before_shared` and `factor_shared` for a piece. */
typedef struct shared_values {
    _Alignas(64) float elements[FG_SCAN_STAGE_BYTES / 16];
    float factors[FG_SCAN_STAGE_BYTES / 16];
} shared_values;

/* Leaves one state's h for the block in the stage's results. */
static void advance_state(const fg_scan_parameters *given, fg_cpu_block block,
                          const shared_values *shared, fg_stage *stage, double *sums)
{
    block.anchors = shared->elements;
    fg_piece piece = fg_piece_open(given, block, true, stage);
    block.anchors = shared->factors;
    fg_factors factors = fg_factors_open(given, block, stage);
    for (int64_t done = 0; done < block.rows; done++) {
        int64_t row = given->scan.reverse ? block.rows - 1 - done : done;
        fg_scan_line line = fg_piece_line((fg_kind){FG_F32}, &piece, row);
        recur(FG_F32, (const float *)factors.first + row * factors.pitch, line.in, line.out,
              block.count, sums);
    }
}

/* Takes a piece through each of its states in turn, so that none is stored. */
void FG_NAME(fg_selective_scan)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_scan_parameters *given = argument;
    fg_stage stage;
    fg_stage_divide(given, &stage);
    double sums[FG_SCAN_WIDEST];
    shared_values shared;
    assert(given->piece <= FG_COUNT(shared.elements));
    /* The factors take only half of the room for positions. */
    float *terms = (float *)stage.in, *totals = (float *)stage.positions + given->piece;
    fg_cpu_block whole = fg_tiling_block(&given->tiling, item);
    const int last = given->after.rank - 1;
    for (int64_t state = 0; state < given->states; state++) {
        whole.at[last] = state;
        start_recurrence(given, whole, terms, sums + state * whole.count);
    }
    for (int64_t done = 0; done < whole.rows;) {
        fg_cpu_block block = fg_lines_after(given, whole, done);
        if (given->before_shared.step_count)
            fg_program_fill(&given->before_shared, block, shared.elements);
        if (given->factor_shared.step_count)
            fg_program_fill(&given->factor_shared, block, shared.factors);
        block.anchors = stage.out;
        for (int64_t state = 0; state < given->states; state++) {
            block.at[last] = state;
            advance_state(given, block, &shared, &stage, sums + state * block.count);
            fg_program_fill(&given->term, block, state ? terms : totals);
            for (int64_t i = 0; state && i < block.count * block.rows; i++)
                totals[i] += terms[i];
        }
        block.anchors = totals;
        block.pitch = block.count;
        given->after.run(&given->after, &block);
        done += block.rows;
    }
}
