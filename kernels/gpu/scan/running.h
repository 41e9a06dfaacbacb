// What a scan carries from element to element, and how two stretches of a row join.
#pragma once

#include "kernels/gpu/device/space.h"
#include "kernels/gpu/scan/scan_parameters.h"

enum { SUM, PRODUCT, MAXIMUM, MINIMUM, LOG_SUM = 5, RECURRENCE };
constexpr bool SELECTS = REDUCTION == MAXIMUM || REDUCTION == MINIMUM;
constexpr bool SCALED = REDUCTION == LOG_SUM || REDUCTION == RECURRENCE;

// What a stretch of a row comes to. The members that a scan does not read are compiled away.
struct Running {
    Element value;
    Index position; // if the graph asks for indices
    // LOG_SUM: the stretch's exponentials add up to exp(value) * scale.
    // RECURRENCE: it takes h to (scale + lost) * h + value. Where the factors are all near 1, their
    // products all round the same way, so under COMPENSATED `lost` keeps what that costs.
    f32 scale, lost;
};

template <class T = Element> FG_DEVICE Running empty()
{
    if constexpr (REDUCTION == SUM || REDUCTION == PRODUCT || REDUCTION == RECURRENCE)
        return {Wide<T>(REDUCTION == PRODUCT), -1, 1, -0.0f};
    else if constexpr (is_float<T>)
        return {bit_cast<T>(REDUCTION == MINIMUM ? 0x7f800000u : 0xff800000u), -1};
    else
        return {Wide<T>(REDUCTION == MAXIMUM ? lowest_of<T> : highest_of<T>), -1};
}

// The exprs that make the elements.
struct Inputs {
    static constexpr unsigned loads = Before::loads | Factor::loads | Initial::loads, stores = 0;
};

// Element i of `values`, as a stretch. A row's `first` takes in a recurrence's initial state.
template <class Held>
FG_DEVICE Running make_element(Held &values, int i, bool first, Index position)
{
    const Element value = Before::apply(values, i, 0, 0);
    if (REDUCTION != RECURRENCE)
        return {value, position, 1};
    const f32 factor = Factor::apply(values, i, 0, 0), initial = Initial::apply(values, i, 0, 0);
    return {Element(first ? fmaf(factor, initial, value) : value), position, factor, -0.0f};
}

FG_DEVICE Element result_of(const Running &running)
{
    return REDUCTION == LOG_SUM ? Element(running.value + logf(running.scale)) : running.value;
}

// All of `scale` in one word.
FG_DEVICE f32 whole_scale(const Running &running)
{
    return COMPENSATED ? running.scale + running.lost : running.scale;
}

FG_DEVICE f32 accumulate(f32 a, f32 b) { return REDUCTION == SUM ? a + b : a * b; }
FG_DEVICE i64 accumulate(i64 a, i64 b) { return REDUCTION == SUM ? u64(a) + b : u64(a) * b; }
FG_DEVICE i32 accumulate(i32 a, i32 b) { return REDUCTION == SUM ? u32(a) + b : u32(a) * b; }

FG_DEVICE Running choose(bool first, const Running &a, const Running &b)
{
    return {first ? a.value : b.value, first ? a.position : b.position, first ? a.scale : b.scale,
            first ? a.lost : b.lost};
}

FG_DEVICE Running compose(const Running &earlier, const Running &later)
{
    const f32 scale = earlier.scale * later.scale;
    f32 lost = fmaf(earlier.scale, later.scale, -scale);
    lost = fmaf(earlier.lost, later.scale, fmaf(earlier.scale, later.lost, lost));
    return {Element(fmaf(whole_scale(later), earlier.value, later.value)), -1, scale, lost};
}

// The exponent moves only by large steps. Along a slow rise, the errors of scaling the sum at every
// element would all have one sign.
FG_DEVICE Running add_exponentials(const Running &earlier, const Running &later)
{
    const f32 rise = later.value == earlier.value ? 0 : later.value - earlier.value;
    const bool moves = rise > 1;
    const f32 ratio = expf(moves ? -rise : rise);
    const Running kept = choose(moves, later, earlier), other = choose(moves, earlier, later);
    return {kept.value, -1, fmaf(other.scale, ratio, kept.scale)};
}

// `later`, which is not empty, with `earlier` before it if the two are `connected`. The later wins
// a tie, and NaN beats all but a later NaN.
FG_DEVICE Running extend(const Running &earlier, const Running &later, bool connected = true)
{
    if (REDUCTION == RECURRENCE)
        return choose(connected, compose(earlier, later), later);
    if (REDUCTION == LOG_SUM)
        return choose(connected, add_exponentials(earlier, later), later);
    const Element a = earlier.value, b = later.value;
    if (REDUCTION == SUM || REDUCTION == PRODUCT)
        return {connected ? accumulate(a, b) : b, -1};
    const bool as_good = (REDUCTION == MAXIMUM ? b >= a : b <= a) | (b != b);
    return choose(as_good | !connected, later, earlier);
}

// The same where either may be empty.
FG_DEVICE Running join(const Running &earlier, const Running &later, bool connected = true)
{
    return choose(After::uses_position & connected & (later.position < 0), earlier,
                  extend(earlier, later, connected));
}

// The stretch before a loop's next turn. It may grow without bound, so a float sum is compensated.
struct Carry {
    Running running = empty();
    f32 lost = 0;

    // As for join.
    template <class T = Element> FG_DEVICE void add(const Running &later, bool connected = true)
    {
        if constexpr (REDUCTION == SUM && is_float<T>) {
            f32 total = connected ? running.value : 0;
            lost = (connected ? lost : 0) + later.value;
            settle_sum(total, lost);
            running.value = total;
        } else {
            running = join(running, later, connected);
        }
    }
};

FG_DEVICE Running from_lane(const Running &running, int lane)
{
    return {
        shuffle(running.value, lane), After::uses_position ? shuffle(running.position, lane) : -1,
        SCALED ? shuffle(running.scale, lane) : 0, COMPENSATED ? shuffle(running.lost, lane) : 0};
}

// Meaningless in the first `distance` lanes.
FG_DEVICE Running from_earlier_lane(const Running &running, int distance)
{
    return from_lane(running, (lane_index() - distance) & (FG_WAVE - 1));
}

// The join of this lane's stretch with those of every SPACING-th lane before it.
template <int SPACING> FG_DEVICE Running scan_wave(Running running)
{
#pragma unroll
    for (int distance = SPACING; distance < FG_WAVE; distance *= 2) {
        const Running earlier = from_earlier_lane(running, distance);
        running = join(earlier, running, lane_index() >= distance);
    }
    return running;
}

// N of them in shared memory.
template <int N> struct Posted {
    Element values[N];
    Index positions[After::uses_position ? N : 1];
    f32 scales[SCALED ? N : 1];

    FG_DEVICE Running get(int i) const
    {
        return {values[i], After::uses_position ? positions[i] : -1, SCALED ? scales[i] : 0, -0.0f};
    }
    FG_DEVICE void set(int i, const Running &running)
    {
        values[i] = running.value;
        if (After::uses_position)
            positions[i] = running.position;
        if (SCALED)
            scales[i] = whole_scale(running);
    }
};

// Takes `element` into `running`, or starts afresh with it, and computes element i of the results.
template <class Held>
FG_DEVICE void advance(Running &running, Running element, bool connected, Held &values, int i)
{
    const Running before = choose(connected, running, empty());
    // The totals have tested each element for NaN already.
    element.value = SELECTS ? afresh(element.value) : element.value;
    running = extend(running, element, connected);
    const Running &result = EXCLUSIVE ? before : running;
    After::apply(values, i, result_of(result), result.position);
}
