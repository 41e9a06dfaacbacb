// Maximum or mean pooling. A partition of MEMBERS threads shares the window of WIDTH channels of
// one output. Neighbouring partitions take neighbouring outputs along INNER. TAPS is 0 for a large
// window, whose size is then an argument.
#include "kernels/gpu/basic/basic_parameters.h"
#include "kernels/gpu/device/space.h"

typedef Slot<0>::Type Input;
#if MEAN
typedef f32 Result;
#else
typedef Wide<Input> Result;
#endif
typedef Partitions<THREADS, MEMBERS, INNER != AXIS_C> Partition;

template <class T> FG_DEVICE Wide<T> least_result()
{
    if constexpr (is_float<T>)
        return bit_cast<f32>(0xff800000u);
    else
        return Wide<T>(lowest_of<T>);
}

FG_DEVICE Result combine(Result a, Result b) { return MEAN ? a + b : maximum(a, b); }

// A tap in the padding reads the image's corner and drops it, so that no branch parts the loads.
FG_DEVICE void add_tap(const fg_gpu_pool_parameters &p, const Index (&at)[WINDOW_RANK], Index tap,
                       int count, Result (&results)[WIDTH])
{
    Index taps[3];
#if TAPS
    taps[2] = tap % KERNEL_WIDTH;
    taps[1] = tap / KERNEL_WIDTH % KERNEL_HEIGHT;
    taps[0] = tap / (KERNEL_WIDTH * KERNEL_HEIGHT);
#else
    taps[2] = divide(tap, p.kernel_width);
    taps[1] = divide(tap, p.kernel_height);
    taps[0] = tap;
#endif
    Index from[WINDOW_RANK] = {at[AXIS_N], at[AXIS_C]};
    bool inside = true;
#pragma unroll
    for (int i = 0; i < 3; i++) {
        const Index place = at[AXIS_D + i] * Index(p.window.stride[i]) +
                            taps[i] * Index(p.window.dilation[i]) - Index(p.window.pad[i]);
        const bool within = is_below(place, p.window.input[i]);
        from[AXIS_D + i] = within ? place : 0;
        inside &= within;
    }
    Values<1, WIDTH> values;
    load<1, AXIS_C>(p.tensors, from, values, count);
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        results[i] = inside ? combine(results[i], widen(slot<0>(values)[i])) : results[i];
}

// A member's share of a large window, which has no bound. So a mean settles after every RUN taps.
FG_DEVICE void add_share(const fg_gpu_pool_parameters &p, const Index (&at)[WINDOW_RANK], int count,
                         Result (&results)[WIDTH])
{
    constexpr int RUN = 64;
    Result settled[WIDTH] = {};
    for (Index tap = Partition::member(), end = 0;;) {
        end = MEAN ? end + least<Index>(RUN * MEMBERS, Index(p.taps) - end) : Index(p.taps);
#pragma unroll 4
        for (; tap < end; tap += MEMBERS)
            add_tap(p, at, tap, count, results);
        if (end == Index(p.taps))
            break;
#if MEAN
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            settle_sum(settled[i], results[i]);
#endif
    }
#pragma unroll
    for (int i = 0; MEAN && i < WIDTH; i++)
        results[i] += settled[i];
}

FG_DEVICE f32 counted_taps(const fg_gpu_window &window, const Index (&at)[WINDOW_RANK])
{
    f32 taps = 1;
#pragma unroll
    for (int i = 0; i < 3; i++) {
        const Index first = at[AXIS_D + i] * Index(window.stride[i]) - Index(window.pad[i]);
        const Index limit = Index(window.input[i]) + (COUNT_PAD ? Index(window.pad_end[i]) : 0);
        const Index gap = Index(window.dilation[i]);
        const auto taps_before = [&](Index place) {
            return least((greatest<Index>(place - first, 0) + gap - 1) / gap,
                         Index(window.kernel[i]));
        };
        taps *= f32(taps_before(limit) - (COUNT_PAD ? 0 : taps_before(0)));
    }
    return taps;
}

FG_KERNEL(THREADS) pool(FG_PARAMETERS(fg_gpu_pool_parameters) p)
{
    wait_for_earlier_launch();
    const Index last = Index(p.space.count) - 1;
    for (Index group = blockIdx.x; group <= last / Partition::count; group += gridDim.x) {
        const Index piece = group * Partition::count + Partition::partition();
        Index at[WINDOW_RANK];
        locate<INNER>(least(piece, last), p.space, at);
        at[AXIS_C] *= WIDTH;
        const int count = RAGGED ? count_before(p.space.shape[AXIS_C], at[AXIS_C], WIDTH) : WIDTH;
        Result results[WIDTH];
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            results[i] = MEAN ? 0 : least_result<Input>();
#if TAPS
#pragma unroll
        for (int tap = 0; tap < TAPS; tap++)
            add_tap(p, at, tap, count, results);
#else
        add_share(p, at, count, results);
#endif
        Partition::join(results, [](Result a, Result b) { return combine(a, b); });
        if (piece <= last && Partition::member() == 0) {
            const f32 taps = MEAN ? counted_taps(p.window, at) : 1;
#pragma unroll
            for (int i = 0; MEAN && i < WIDTH; i++)
                results[i] /= taps;
            run<After, AXIS_C>(p.tensors, at, results, count);
        }
        if (ONE_TURN)
            return;
    }
}
