/* The statistics of one block of floats, which is in L1 and is read once for each pass. */
#include "kernels/cpu/lines/tallies.h"

typedef enum pass {
    SUM,
    PRODUCT,
    MAXIMUM,
    MINIMUM,
    PEAK,
    SQUARES,
    DEVIATIONS,
    EXPONENTIALS,
    PAIRS
} pass;

enum { CHAINS = 4 }; /* of additions that do not wait for one another */

/* Vectors that lie `step` floats apart: those of a row, or one from each row. */
typedef struct run {
    const float *first;
    float *exponentials;
    int64_t whole, step;
    int tail; /* the lanes that count in one more vector */
    bool along;
} run;

/* The second member is the sum of DEVIATIONS' squares, or of PAIRS' products. */
typedef struct pair {
    fg_floats first, second;
} pair;

FG_INLINE fg_floats combine(pass which, fg_floats a, fg_floats b)
{
    return which == PRODUCT   ? a * b
           : which == MAXIMUM ? fg_maximum(b, a)
           : which == MINIMUM ? fg_minimum(b, a)
           : which == PEAK    ? fg_greater(b, a) /* passes over a NaN, which spoils the sum */
                              : a + b;
}

FG_INLINE fg_floats identity_of(pass which)
{
    return fg_splat(which == MAXIMUM || which == PEAK ? -INFINITY
                    : which == MINIMUM                ? INFINITY
                                                      : (float)(which == PRODUCT));
}

FG_INLINE void take(pass which, const run *over, int64_t index, bool partial, fg_floats centre,
                    pair *so_far)
{
    fg_floats x = fg_load(over->first + index * over->step);
    /* The first pass fetches for a later one: further along, or for the next tile. */
    if (which != DEVIATIONS && which != EXPONENTIALS)
        fg_prefetch(over->first + index * over->step, over->along ? 2048 : 256);
    if (which == DEVIATIONS || which == EXPONENTIALS)
        x -= centre;
    if (which == EXPONENTIALS)
        x = fg_exp(x);
    if (partial)
        x = fg_select(fg_lane_numbers() < over->tail, x, identity_of(which));
    if (which == PAIRS) {
        fg_floats partner = fg_load(over->first + index * over->step + FG_PARTNER_OFFSET);
        if (partial)
            partner = fg_select(fg_lane_numbers() < over->tail, partner, fg_splat(0));
        so_far->second = fg_fma(x, partner, so_far->second);
    }
    if (which == EXPONENTIALS && over->exponentials)
        fg_store(over->exponentials + index * over->step, x);
    if (which == DEVIATIONS)
        so_far->second = fg_fma(x, x, so_far->second);
    so_far->first =
        which == SQUARES ? fg_fma(x, x, so_far->first) : combine(which, so_far->first, x);
}

/* Along a row, every lane gets the whole row's result. */
FG_INLINE fg_floats join_lanes(pass which, const run *over, fg_floats x)
{
    FG_UNROLL
    for (int distance = FG_LANES / 2; distance; distance /= 2)
        if (over->along)
            x = combine(which, x, fg_permute(x, fg_lane_numbers() ^ distance));
    return x;
}

FG_INLINE pair sweep(pass which, const run *over, fg_floats centre)
{
    pair chains[CHAINS];
    FG_EACH (k, CHAINS)
        chains[k] = (pair){identity_of(which)};
    int64_t i = 0;
    for (; which != EXPONENTIALS && i + CHAINS <= over->whole; i += CHAINS)
        FG_EACH (k, CHAINS)
            take(which, over, i + k, false, centre, &chains[k]);
    /* Exponentials are long enough to hide an addition, and take the chains in turn. */
    for (; i < over->whole; i++) {
        pair oldest = chains[0];
        take(which, over, i, false, centre, &oldest);
        FG_EACH (k, CHAINS - 1)
            chains[k] = chains[k + 1];
        chains[CHAINS - 1] = oldest;
    }
    if (over->tail)
        take(which, over, i, true, centre, &chains[0]);
    fg_floats first = combine(which, combine(which, chains[0].first, chains[1].first),
                              combine(which, chains[2].first, chains[3].first));
    fg_floats second =
        (chains[0].second + chains[1].second) + (chains[2].second + chains[3].second);
    return (pair){join_lanes(which, over, first), join_lanes(SUM, over, second)};
}

/* The first or last vector in which each lane equals `best`, as a float, or -1 if it never does. */
FG_INLINE fg_floats find(const run *over, fg_floats best, bool last)
{
    fg_floats found = fg_splat(-1);
    for (int64_t i = 0; i < over->whole + (over->tail > 0); i++) {
        fg_floats x = fg_load(over->first + i * over->step);
        fg_ints hit = (x == best) | fg_is_nan(x);
        if (i == over->whole)
            hit &= fg_lane_numbers() < over->tail;
        found = fg_select(last ? hit : hit & (found < 0), fg_splat((float)i), found);
    }
    return found;
}

FG_INLINE fg_floats place_of(const run *over, fg_floats best, bool last)
{
    fg_floats found = find(over, best, last);
    if (!over->along)
        return found;
    fg_floats place = found * FG_LANES + __builtin_convertvector(fg_lane_numbers(), fg_floats);
    return last ? join_lanes(MAXIMUM, over, place)
                : join_lanes(MINIMUM, over, fg_select(found < 0, fg_splat(INFINITY), place));
}

FG_INLINE void keep(const run *over, float *to, fg_floats x)
{
    if (over->along)
        *to = x[0];
    else
        fg_store(to, x);
}

FG_INLINE void measure(const fg_lines *lines, const run *over, int64_t start, int64_t line,
                       fg_tallies *tallies)
{
    const fg_floats zero = fg_splat(0);
    fg_floats value = zero, rest = zero, spread = zero;
    switch (lines->statistic) {
    case FG_STATISTIC_SUM:
    case FG_STATISTIC_MEAN:
        value = sweep(SUM, over, zero).first;
        break;
    case FG_STATISTIC_PRODUCT:
        value = sweep(PRODUCT, over, zero).first;
        break;
    case FG_STATISTIC_MAXIMUM:
    case FG_STATISTIC_PLACE:
        value = sweep(MAXIMUM, over, zero).first;
        break;
    case FG_STATISTIC_MINIMUM:
        value = sweep(MINIMUM, over, zero).first;
        break;
    case FG_STATISTIC_MOMENTS: {
        /* The deviations from a rough mean say what it lacks. */
        float share = 1 / (float)tallies->count;
        value = sweep(SUM, over, zero).first * share;
        pair deviations = sweep(DEVIATIONS, over, value);
        rest = deviations.first * share;
        spread = fg_greater(zero, deviations.second - deviations.first * rest);
        break;
    }
    case FG_STATISTIC_SQUARES:
        spread = sweep(SQUARES, over, zero).first;
        break;
    case FG_STATISTIC_PAIRS: {
        pair sums = sweep(PAIRS, over, zero);
        value = sums.first;
        spread = sums.second;
        break;
    }
    case FG_STATISTIC_EXPONENTIALS:
        value = sweep(PEAK, over, zero).first;
        spread = sweep(EXPONENTIALS, over, fg_finite_or_zero(value)).first;
        break;
    }
    keep(over, tallies->value + line, value);
    keep(over, tallies->rest + line, rest);
    keep(over, tallies->spread + line, spread);
    keep(over, tallies->spread_rest + line, zero);
    if (lines->statistic != FG_STATISTIC_PLACE)
        return;
    fg_floats place = place_of(over, value, lines->last);
    for (int lane = 0; lane < (over->along ? 1 : FG_LANES); lane++)
        tallies->place[line + lane] = start + (int64_t)place[lane];
}

/* Takes whole cache lines from each row, since rows that lie far apart push one another out of L1.
 * Gives the columns that are done. */
FG_INLINE int64_t sweep_strips(pass which, const fg_terms *terms, fg_tallies *tallies)
{
    enum { VECTORS = FG_LANES > 8 ? 4 : 8, STRIP = VECTORS * FG_LANES, AHEAD_BYTES = 512 };
    int64_t line = 0;
    for (; line + STRIP <= terms->count; line += STRIP) {
        const float *row = (const float *)terms->first + line;
        fg_floats held[VECTORS];
        FG_EACH (k, VECTORS)
            held[k] = identity_of(which);
        int64_t i = 0;
        /* Two rows share one test for NaN. */
        for (; which != SUM && i + 2 <= terms->rows; i += 2, row += 2 * terms->pitch)
            FG_EACH (k, VECTORS) {
                const float *upper = row + k * FG_LANES, *lower = upper + terms->pitch;
                if (k * FG_LANES % 16 == 0) {
                    fg_prefetch_far(upper, AHEAD_BYTES);
                    fg_prefetch_far(lower, AHEAD_BYTES);
                }
                const fg_floats a = fg_load(upper), b = fg_load(lower);
                const fg_floats best = which == MAXIMUM ? fg_greater(fg_greater(b, a), held[k])
                                                        : fg_lesser(fg_lesser(b, a), held[k]);
                held[k] = (fg_floats)((fg_ints)best | fg_either_is_nan(a, b));
            }
        for (; i < terms->rows; i++, row += terms->pitch)
            FG_EACH (k, VECTORS) {
                if (k * FG_LANES % 16 == 0)
                    fg_prefetch_far(row + k * FG_LANES, AHEAD_BYTES);
                held[k] = combine(which, held[k], fg_load(row + k * FG_LANES));
            }
        FG_EACH (k, VECTORS) {
            const int64_t at = line + k * FG_LANES;
            fg_store(tallies->value + at, held[k]);
            fg_store(tallies->rest + at, fg_splat(0));
            fg_store(tallies->spread + at, fg_splat(0));
            fg_store(tallies->spread_rest + at, fg_splat(0));
        }
    }
    return line;
}

static int64_t measure_strips(fg_statistic statistic, const fg_terms *terms, fg_tallies *tallies)
{
    switch (statistic) {
    case FG_STATISTIC_SUM:
    case FG_STATISTIC_MEAN:
        return sweep_strips(SUM, terms, tallies);
    case FG_STATISTIC_MAXIMUM:
        return sweep_strips(MAXIMUM, terms, tallies);
    case FG_STATISTIC_MINIMUM:
        return sweep_strips(MINIMUM, terms, tallies);
    default:
        return 0;
    }
}

void FG_NAME(fg_measure_floats)(const fg_lines *lines, const fg_terms *terms, fg_tallies *tallies)
{
    const float *first = terms->first;
    float *kept = terms->exponentials;
    tallies->count = terms->along ? terms->count : terms->rows;
    if (!terms->along) {
        for (int64_t line = measure_strips(lines->statistic, terms, tallies); line < terms->count;
             line += FG_LANES) {
            run over = {first + line, kept ? kept + line : NULL, terms->rows, terms->pitch};
            measure(lines, &over, terms->start, line, tallies);
        }
        return;
    }
    /* The lanes past the last line are computed with the others. */
    for (int64_t line = 0; line < terms->rows; line += FG_LANES) {
        fg_store(tallies->value + line, fg_splat(0));
        fg_store(tallies->rest + line, fg_splat(0));
        fg_store(tallies->spread + line, fg_splat(0));
        fg_store(tallies->spread_rest + line, fg_splat(0));
    }
    if (lines->statistic == FG_STATISTIC_SUM || lines->statistic == FG_STATISTIC_MEAN) {
        run over = {first, NULL, terms->count / FG_LANES, FG_LANES, (int)(terms->count % FG_LANES),
                    true};
        for (int64_t line = 0, rows = terms->rows, pitch = terms->pitch; line < rows; line++) {
            over.first = first + line * pitch;
            tallies->value[line] = sweep(SUM, &over, fg_splat(0)).first[0];
        }
        return;
    }
    for (int64_t line = 0; line < terms->rows; line++) {
        int64_t offset = line * terms->pitch;
        run over = {first + offset, kept ? kept + offset : NULL,    terms->count / FG_LANES,
                    FG_LANES,       (int)(terms->count % FG_LANES), true};
        measure(lines, &over, terms->start, line, tallies);
    }
}
