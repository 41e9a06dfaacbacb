// What is known of some of a line's elements, and how to make, merge and read that. The prelude
// gives Term (f32 or i64), LAST, ROUGH (a softmax with results of 16 bits), and a 0 or 1 for each
// STATISTIC_ and SPREAD_.
#pragma once

#include "kernels/gpu/device/space.h"
#include "kernels/gpu/lines/line_parameters.h"

constexpr bool SUMS = STATISTIC_SUM || STATISTIC_MEAN || STATISTIC_PAIRS;
constexpr bool PEAKS = STATISTIC_MAXIMUM || STATISTIC_PLACE || STATISTIC_EXPONENTIALS;

// An element of a line. Only STATISTIC_PAIRS reads the partner.
struct Sample {
    Term term;
    f32 partner;
};

// Each `rest` is what rounding has kept out of the member before it.
struct Tally {
    Term value; // a sum, product, extreme or mean
    f32 rest;
    f32 spread,
        spread_rest; // a sum: of squares about the mean, exp(x - maximum) or pairs' products
    f32 count;
    Index place; // -1 before the first element
};
static_assert(sizeof(Tally) <= FG_TALLY_BYTES, "the host leaves room for a tally");

FG_DEVICE f32 identity_of(f32)
{
    return PEAKS               ? bit_cast<f32>(0xff800000u)
           : STATISTIC_MINIMUM ? bit_cast<f32>(0x7f800000u)
                               : f32(STATISTIC_PRODUCT);
}

FG_DEVICE i64 identity_of(i64)
{
    return PEAKS ? lowest_of<i64> : STATISTIC_MINIMUM ? highest_of<i64> : i64(STATISTIC_PRODUCT);
}

FG_DEVICE Tally empty_tally() { return {identity_of(Term()), 0, 0, 0, 0, -1}; }

FG_DEVICE f32 combine(f32 a, f32 b)
{
    return PEAKS               ? maximum(a, b)
           : STATISTIC_MINIMUM ? minimum(a, b)
           : STATISTIC_PRODUCT ? a * b
                               : a + b;
}

FG_DEVICE i64 combine(i64 a, i64 b)
{
    return PEAKS               ? greatest(a, b)
           : STATISTIC_MINIMUM ? least(a, b)
           : STATISTIC_PRODUCT ? i64(u64(a) * u64(b))
                               : i64(u64(a) + u64(b));
}

// Of a term less its line's maximum. The rough one has a relative error under 1e-5, and stays clear
// of the subnormal range, where the instruction gives 0, by a factor that ROUGH_FACTOR undoes.
constexpr f32 ROUGH_FACTOR = ROUGH ? 0x1p-16f : 1;
FG_DEVICE f32 exponential(f32 x) { return ROUGH ? quick_exp2(fmaf(x, 1.44269504f, 16)) : expf(x); }

// What exponentials are taken about: the maximum, unless that is infinite.
FG_DEVICE f32 finite_or_zero(f32 x) { return fabsf(x) <= 0x1.fffffep127f ? x : 0; }

// What takes a sum of exponentials about one maximum to being about a greater.
FG_DEVICE f32 rescaling(f32 own, f32 greater)
{
    return expf(least(own - finite_or_zero(greater), 0.0f));
}

struct Rival {
    Term value;
    Index place;
};

// NaN wins, and among equals the first or the LAST. The order of the two does not matter.
FG_DEVICE Rival winner(Rival a, Rival b)
{
    const bool a_nan = a.value != a.value, b_nan = b.value != b.value;
    const bool tied = a.value == b.value || (a_nan && b_nan);
    const bool wins =
        tied ? (LAST ? b.place > a.place : b.place < a.place) : b_nan || b.value > a.value;
    const bool second = a.place < 0 || (b.place >= 0 && wins);
    return {second ? b.value : a.value, second ? b.place : a.place};
}

// The tally of what each(visit) shows to visit(term, partner, counts, place), in one or two passes.
template <class Each> FG_DEVICE Tally measure(Each each)
{
    Tally tally = empty_tally();
    int count = 0;
    if constexpr (STATISTIC_PLACE) {
        Rival best = {tally.value, -1};
        each([&](Term x, f32, bool counts, Index place) {
            best = winner(best, {x, counts ? place : -1});
        });
        tally.value = best.value;
        tally.place = best.place;
    } else if constexpr (STATISTIC_SQUARES) {
        each([&](Term x, f32, bool counts, Index) {
            tally.spread = counts ? fmaf(f32(x), f32(x), tally.spread) : tally.spread;
        });
    } else {
        each([&](Term x, f32 partner, bool counts, Index) {
            tally.value = counts ? combine(tally.value, x) : tally.value;
            if (STATISTIC_PAIRS)
                tally.spread = counts ? fmaf(f32(x), partner, tally.spread) : tally.spread;
            count += counts;
        });
    }
    if constexpr (STATISTIC_MOMENTS) {
        // The deviations from a rough mean say what it lacks.
        tally.count = f32(count);
        const f32 share = 1 / greatest(tally.count, 1.0f), mean = f32(tally.value) * share;
        f32 sum = 0, squares = 0;
        each([&](Term x, f32, bool counts, Index) {
            const f32 deviation = f32(x) - mean;
            sum = counts ? sum + deviation : sum;
            squares = counts ? fmaf(deviation, deviation, squares) : squares;
        });
        tally.value = Term(mean);
        tally.rest = sum * share;
        tally.spread = maximum(squares - sum * tally.rest, 0.0f);
    } else if constexpr (STATISTIC_EXPONENTIALS) {
        const f32 centre = finite_or_zero(f32(tally.value));
        each([&](Term x, f32, bool counts, Index) {
            tally.spread += counts ? exponential(f32(x) - centre) : 0.0f;
        });
        tally.spread *= ROUGH_FACTOR;
    }
    return tally;
}

// Its errors do not grow with the number of merges.
FG_DEVICE void merge(Tally &into, const Tally &other)
{
    f32 value = f32(into.value), more = other.spread + other.spread_rest;
    if constexpr (STATISTIC_PLACE) {
        const Rival best = winner({into.value, into.place}, {other.value, other.place});
        into.value = best.value;
        into.place = best.place;
    } else if constexpr (SUMS && is_float<Term>) {
        into.rest = f32(other.value) + (into.rest + other.rest);
        settle_sum(value, into.rest);
        into.value = Term(value);
    } else if constexpr (STATISTIC_MOMENTS) {
        // Chan's formula. An empty tally has no mean to start from.
        const f32 share = other.count / greatest(into.count + other.count, 1.0f);
        value = into.count > 0 ? value : f32(other.value);
        const f32 gap = other.count > 0 ? (f32(other.value) - value) + (other.rest - into.rest) : 0;
        more += gap * gap * (share * into.count);
        into.rest += gap * share;
        settle_sum(value, into.rest);
        into.value = Term(value);
        into.count += other.count;
    } else if constexpr (!STATISTIC_SQUARES) {
        into.value = combine(into.value, other.value);
    }
    if constexpr (STATISTIC_EXPONENTIALS) {
        const f32 scale = rescaling(value, f32(into.value));
        into.spread *= scale;
        into.spread_rest *= scale;
        more *= rescaling(f32(other.value), f32(into.value));
    }
    into.spread_rest += more;
    settle_sum(into.spread, into.spread_rest);
}

// Terms as deviations from the mean of those before them, which is far cheaper than a tally for
// every few. There must not be many times more of them than there were before.
struct Deviations {
    f32 sum, squares;

    FG_DEVICE void add(const Tally &before, f32 x, bool counts)
    {
        const f32 deviation = counts ? x - f32(before.value) : 0.0f;
        sum += deviation;
        squares = fmaf(deviation, deviation, squares);
    }

    FG_DEVICE void merge_into(Tally &before, f32 count) const
    {
        const f32 rest = sum / greatest(count, 1.0f);
        merge(before, {before.value, rest, maximum(squares - sum * rest, 0.0f), 0, count});
    }
};

// Gives every member the tallies of its whole partition, which has at least one element. Means and
// maxima are agreed on first, so that all that follows is a plain sum.
template <class Partition, int N> FG_DEVICE void join(Tally (&tallies)[N])
{
    const auto add = [](f32 a, f32 b) { return a + b; };
    f32 spreads[N];
#pragma unroll
    for (int i = 0; i < N; i++)
        spreads[i] = tallies[i].spread + tallies[i].spread_rest;
    if constexpr (STATISTIC_PLACE) {
        Rival rivals[N];
#pragma unroll
        for (int i = 0; i < N; i++)
            rivals[i] = {tallies[i].value, tallies[i].place};
        Partition::join(rivals, [](Rival a, Rival b) { return winner(a, b); });
#pragma unroll
        for (int i = 0; i < N; i++) {
            tallies[i].value = rivals[i].value;
            tallies[i].place = rivals[i].place;
        }
    } else if constexpr (STATISTIC_MOMENTS) {
        // A thread has as many elements of each of its lines.
        const f32 count = tallies[0].count;
        f32 sums[N + 1], shifts[2 * N];
#pragma unroll
        for (int i = 0; i <= N; i++)
            sums[i] = i < N ? count * f32(tallies[i % N].value) : count;
        Partition::join(sums, add);
        const f32 share = 1 / sums[N];
#pragma unroll
        for (int i = 0; i < N; i++) {
            const f32 mean = sums[i] * share;
            const f32 gap = (f32(tallies[i].value) - mean) + tallies[i].rest;
            shifts[i] = count * gap;
            shifts[N + i] = fmaf(shifts[i], gap, spreads[i]);
            tallies[i].value = Term(mean);
        }
        Partition::join(shifts, add);
#pragma unroll
        for (int i = 0; i < N; i++) {
            tallies[i].count = sums[N];
            tallies[i].rest = shifts[i] * share;
            spreads[i] = maximum(shifts[N + i] - shifts[i] * tallies[i].rest, 0.0f);
        }
    } else if constexpr (!STATISTIC_SQUARES) {
        Term values[N];
#pragma unroll
        for (int i = 0; i < N; i++)
            values[i] = SUMS ? combine(tallies[i].value, Term(tallies[i].rest)) : tallies[i].value;
        Partition::join(values, [](Term a, Term b) { return combine(a, b); });
#pragma unroll
        for (int i = 0; i < N; i++) {
            if constexpr (STATISTIC_EXPONENTIALS)
                spreads[i] *= rescaling(f32(tallies[i].value), f32(values[i]));
            tallies[i].value = values[i];
            tallies[i].rest = 0;
        }
    }
    if constexpr (STATISTIC_SQUARES || STATISTIC_EXPONENTIALS || STATISTIC_PAIRS)
        Partition::join(spreads, add);
#pragma unroll
    for (int i = 0; i < N; i++) {
        tallies[i].spread = spreads[i];
        tallies[i].spread_rest = 0;
    }
}

// These take a joined tally of a whole line.

FG_DEVICE Outcome statistic_of(const fg_gpu_line_parameters &p, const Tally &tally)
{
    if constexpr (STATISTIC_PLACE)
        return Outcome(tally.place);
    else if constexpr (STATISTIC_EXPONENTIALS)
        return Outcome(finite_or_zero(f32(tally.value)) + logf(tally.spread));
    else if constexpr (STATISTIC_MEAN)
        return Outcome(tally.value / Term(p.length));
    else
        return Outcome(STATISTIC_MOMENTS ? tally.value + Term(tally.rest) : tally.value);
}

FG_DEVICE f32 second_of(const fg_gpu_line_parameters &p, const Tally &tally)
{
    return STATISTIC_PAIRS ? tally.spread
                           : 1 / sqrtf(fmaf(tally.spread, p.inverse_length, p.epsilon));
}

// Turns the line's elements into their results.
struct Conclusion {
    f32 centre, rest, factor;

    FG_DEVICE f32 of(const Sample &sample) const
    {
        const f32 x = f32(sample.term);
        return SPREAD_STATISTIC     ? factor
               : SPREAD_REMAINDER   ? fmaf(sample.partner, -factor, x - centre)
               : SPREAD_SOFTMAX     ? exponential(x - centre) * factor
               : SPREAD_LOG_SOFTMAX ? x - centre - rest
               : STATISTIC_SQUARES  ? x * factor
                                    : (x - centre - rest) * factor;
    }
};

FG_DEVICE Conclusion conclude(const fg_gpu_line_parameters &p, const Tally &tally)
{
    const f32 centre = f32(tally.value);
    if constexpr (SPREAD_STATISTIC)
        return {0, 0, f32(statistic_of(p, tally))};
    if constexpr (SPREAD_NORMALIZED)
        return {centre, tally.rest, second_of(p, tally)};
    if constexpr (SPREAD_REMAINDER)
        return {centre * p.inverse_length, 0, tally.spread * p.inverse_length};
    // An infinite maximum makes the whole line NaN.
    const f32 total = tally.spread + centre * 0;
    return {centre, logf(total), ROUGH_FACTOR / total};
}
