// Moves an expr's tensors between memory and registers, V elements at a time.
//
// The prelude describes each slot with a Slot<i>, and each expr with a struct, Before or After:
//   loads, stores      bit masks of slots
//   uses_position      whether it reads a scan's index
//   rounds             whether its one result is a float rounded to u8; apply then gives that float
//   apply(values, i, anchor, position)   computes element i; Before's gives its last value
// Most kernels need only run(). Others call load, apply and store themselves, to hoist what does
// not change (see still_slots) or to send results another way.
#pragma once

#include "kernels/gpu/device/common.h"

// Type: the element. moving_axes: a bit for each axis whose stride may not be 0. unit_axis: an axis
// of stride 1, or -1. pack: how many elements along it are aligned wherever that coordinate is.
template <int I> struct Slot;

// V elements of each slot in the mask SLOTS.
template <int I, int V> struct SlotValues {
    typename Slot<I>::Type at[V];
};
template <unsigned SLOTS> constexpr int first_slot = SLOTS & 1 ? 0 : 1 + first_slot<SLOTS / 2>;
template <> constexpr int first_slot<0> = 0;
template <unsigned SLOTS, int V>
struct Values : SlotValues<first_slot<SLOTS>, V>, Values<SLOTS &(SLOTS - 1), V> {
};
template <int V> struct Values<0, V> {
};
template <class Expr, int V> using ValuesOf = Values<Expr::loads | Expr::stores, V>;

template <int I, int V> FG_DEVICE auto &slot(SlotValues<I, V> &values) { return values.at; }

// Those of SLOTS that stay the same along every axis in the mask AXES.
template <unsigned SLOTS, unsigned AXES>
constexpr unsigned still_slots = (Slot<first_slot<SLOTS>>::moving_axes & AXES ? 0
                                                                              : SLOTS & -SLOTS) |
                                 still_slots<SLOTS &(SLOTS - 1), AXES>;
template <unsigned AXES> constexpr unsigned still_slots<0, AXES> = 0;

// Slot I's stride, as a constant where it is 0 or 1.
template <int I> FG_DEVICE Index stride_of(const fg_gpu_tensors &tensors, int axis)
{
    return axis == Slot<I>::unit_axis         ? 1
           : Slot<I>::moving_axes >> axis & 1 ? Index(tensors.stride[I][axis])
                                              : 0;
}

template <int I, int AXES>
FG_DEVICE typename Slot<I>::Type *address(const fg_gpu_tensors &tensors, const Index (&at)[AXES])
{
    Index offset = 0;
#pragma unroll
    for (int axis = 0; axis < AXES; axis++)
        offset += at[axis] * stride_of<I>(tensors, axis);
    return (typename Slot<I>::Type *)tensors.pointer[I] + offset;
}

// The elements of slot I in one access, when V of them along AXIS start at a multiple of V.
template <int I, int AXIS, int V>
constexpr int access_width = AXIS != Slot<I>::unit_axis ? 1
                             : (V & -V) < Slot<I>::pack ? V & -V
                                                        : Slot<I>::pack;

// Reads SLOTS at `at` and the next elements along AXIS: `count` in all, from 1 to V. at[AXIS] is a
// multiple of V. Elements past `count` repeat the first.
template <unsigned SLOTS, int AXIS, unsigned HELD, int V, int AXES>
FG_DEVICE void load(const fg_gpu_tensors &tensors, const Index (&at)[AXES], Values<HELD, V> &values,
                    int count = V)
{
    if constexpr (SLOTS != 0) {
        constexpr int I = first_slot<SLOTS>, width = access_width<I, AXIS, V>;
        typedef typename Slot<I>::Type T;
        const T *from = address<I>(tensors, at);
        if (width > 1 && count >= V) {
#pragma unroll
            for (int i = 0; i < V; i += width) {
                Pack<T, width> pack = load_pack<width>(from + i);
#pragma unroll
                for (int j = 0; j < width; j++)
                    slot<I>(values)[i + j] = pack.at[j];
            }
        } else {
            Index step = stride_of<I>(tensors, AXIS);
#pragma unroll
            for (int i = 0; i < V; i++)
                slot<I>(values)[i] = from[i < count ? i * step : 0];
        }
        load<SLOTS &(SLOTS - 1), AXIS>(tensors, at, values, count);
    }
}

template <unsigned SLOTS, int AXES>
FG_DEVICE void prefetch_slots(const fg_gpu_tensors &tensors, const Index (&at)[AXES])
{
    if constexpr (SLOTS != 0) {
        prefetch_line(address<first_slot<SLOTS>>(tensors, at));
        prefetch_slots<SLOTS &(SLOTS - 1)>(tensors, at);
    }
}

template <unsigned SLOTS, int AXIS, unsigned HELD, int V, int AXES>
FG_DEVICE void store(const fg_gpu_tensors &tensors, const Index (&at)[AXES],
                     Values<HELD, V> &values, int count = V)
{
    if constexpr (SLOTS != 0) {
        constexpr int I = first_slot<SLOTS>, width = access_width<I, AXIS, V>;
        typedef typename Slot<I>::Type T;
        T *to = address<I>(tensors, at);
        if (width > 1 && count >= V) {
#pragma unroll
            for (int i = 0; i < V; i += width) {
                Pack<T, width> pack;
#pragma unroll
                for (int j = 0; j < width; j++)
                    pack.at[j] = slot<I>(values)[i + j];
                store_pack(to + i, pack);
            }
        } else {
#pragma unroll
            for (int i = 0; i < V; i++)
                if (i < count)
                    to[i * stride_of<I>(tensors, AXIS)] = slot<I>(values)[i];
        }
        store<SLOTS &(SLOTS - 1), AXIS>(tensors, at, values, count);
    }
}

// The rest of an expr for `count` elements along AXIS, given the anchor's results there and
// `values` in which the slots in LOADED are filled.
template <class Expr, unsigned LOADED, int AXIS, class Anchor, int V, int AXES>
FG_DEVICE void finish(const fg_gpu_tensors &tensors, const Index (&at)[AXES],
                      ValuesOf<Expr, V> values, const Anchor (&anchors)[V], int count = V)
{
    load<Expr::loads & ~LOADED, AXIS>(tensors, at, values, count);
#pragma unroll
    for (int i = 0; i < V; i++)
        Expr::apply(values, i, anchors[i], 0);
    store<Expr::stores, AXIS>(tensors, at, values, count);
}

// The whole of an expr, likewise.
template <class Expr, int AXIS, class Anchor, int V, int AXES>
FG_DEVICE void run(const fg_gpu_tensors &tensors, const Index (&at)[AXES],
                   const Anchor (&anchors)[V], int count = V)
{
    finish<Expr, 0, AXIS>(tensors, at, ValuesOf<Expr, V>(), anchors, count);
}

// What printed exprs call, besides the C library's float functions.

template <class T> FG_DEVICE T maximum(T a, T b) { return greatest(a, b); }
template <class T> FG_DEVICE T minimum(T a, T b) { return least(a, b); }

FG_DEVICE f32 divide_values(f32 a, f32 b) { return a / b; }
FG_DEVICE f32 remainder_of(f32 a, f32 b) { return fmodf(a, b); }
FG_DEVICE f32 power_of(f32 a, f32 b) { return powf(a, b); }

// a / (1 + exp(b)), the body of sigmoid, SiLU and GELU's approximation by tanh.
FG_DEVICE f32 logistic(f32 a, f32 b)
{
    return a * quick_reciprocal(1 + quick_exp2(b * 1.44269504f));
}

// The standard normal distribution, within 5e-7. The polynomial is the logarithm of its tail,
// fitted for the least worst error in the tail itself, and falls all the way to infinity.
FG_DEVICE f32 normal_distribution(f32 x)
{
    const f32 t = fabsf(x);
    f32 logarithm = fmaf(t, -5.20458329e-4f, 7.39750965e-3f);
    logarithm = fmaf(t, logarithm, -5.25612347e-2f);
    logarithm = fmaf(t, logarithm, -4.59254682e-1f);
    logarithm = fmaf(t, logarithm, -1.15109134f);
    const f32 tail = quick_exp2(fmaf(t, logarithm, -1));
    return x > 0 ? 1 - tail : tail;
}

template <class T> FG_DEVICE T divide_values(T a, T b)
{
    return b == 0 ? 0 : b == -1 ? T(-u64(a)) : a / b;
}

template <class T> FG_DEVICE T remainder_of(T a, T b) { return b == 0 || b == -1 ? 0 : a % b; }

template <class T> FG_DEVICE T power_of(T a, T b)
{
    u64 result = b >= 0 || a == 1 || a == -1, square = u64(a);
    for (u64 left = b < 0 ? b & 1 : b; left; left /= 2, square *= square)
        result *= left & 1 ? square : 1;
    return T(result);
}

template <class T>
constexpr i64 highest_of = same_type<T, u8> ? 255 : i64(~0ull >> (65 - 8 * sizeof(T)));
template <class T> constexpr i64 lowest_of = same_type<T, u8> ? 0 : -highest_of<T> - 1;

template <class T, class From> FG_DEVICE Wide<T> cast(From x)
{
    if constexpr (is_float<T> && sizeof(T) == 2 && !is_float<From>) {
        // An inexact f32 is made odd, so that rounding twice equals rounding once.
        u64 magnitude = x < 0 ? -u64(x) : u64(x);
        int lost = greatest(0, 40 - int(__clzll(i64(magnitude | 1))));
        u64 low = (u64(1) << lost) - 1;
        f32 odd = f32((magnitude | ((magnitude & low) + low)) & ~low);
        return widen(narrow<T>(x < 0 ? -odd : odd));
    } else if constexpr (same_type<T, f32> && same_type<From, i32>) {
        return to_f32(x);
    } else if constexpr (is_float<T>) {
        return widen(narrow<T>(f32(x)));
    } else if constexpr (is_float<From> && sizeof(T) == 1) {
        return round_to_byte<T>(x);
    } else if constexpr (is_float<From>) {
        return x != x                    ? 0
               : x >= f32(highest_of<T>) ? Wide<T>(highest_of<T>)
               : x <= f32(lowest_of<T>)  ? Wide<T>(lowest_of<T>)
                                         : Wide<T>(rintf(x));
    } else {
        return Wide<T>(least(greatest(i64(x), lowest_of<T>), highest_of<T>));
    }
}
