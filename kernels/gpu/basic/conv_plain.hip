// Any convolution, with one thread for each output and nothing shared between threads.
#include "kernels/gpu/basic/basic_parameters.h"
#include "kernels/gpu/device/space.h"

typedef Slot<0>::Type Input;
typedef Slot<1>::Type Weight;

// A sum may have millions of terms, too many to add one by one in f32. Integers wrap.
template <bool FLOAT> struct Sum {
    typedef double Type;
};
template <> struct Sum<false> {
    typedef u32 Type;
};
typedef Sum<is_float<Input>>::Type Total;

FG_DEVICE Total convolve(const fg_conv_plain_parameters &p, const Index (&at)[WINDOW_RANK])
{
    const fg_gpu_window &window = p.window;
    const i64 *x_stride = p.tensors.stride[0], *w_stride = p.tensors.stride[1];
    Index group = at[AXIS_C];
    const Index filter = divide(group, p.filters);
    const Input *image = (const Input *)p.tensors.pointer[0] + at[AXIS_N] * x_stride[AXIS_N] +
                         group * p.x_group_stride;
    const Weight *weights =
        (const Weight *)p.tensors.pointer[1] + filter * w_stride[AXIS_N] + group * p.w_group_stride;
    const i64 tap_count = window.kernel[0] * window.kernel[1] * window.kernel[2];
    i64 tap[3] = {};
    Total total = 0;
    for (i64 step = 0; step < tap_count; step++) {
        i64 x_offset = 0, w_offset = 0;
        bool inside = true;
#pragma unroll
        for (int i = 0; i < 3; i++) {
            const i64 place =
                at[AXIS_D + i] * window.stride[i] + tap[i] * window.dilation[i] - window.pad[i];
            inside &= is_below(place, window.input[i]);
            x_offset += inside ? place * x_stride[AXIS_D + i] : 0;
            w_offset += tap[i] * w_stride[AXIS_D + i];
        }
        for (i64 c = 0; inside && c < p.channels; c++)
            total += Total(widen(image[x_offset + c * x_stride[AXIS_C]])) *
                     Total(widen(weights[w_offset + c * w_stride[AXIS_C]]));
        bool carry = true;
#pragma unroll
        for (int i = 2; i >= 0; i--) {
            tap[i] += carry;
            carry = tap[i] == window.kernel[i];
            tap[i] = carry ? 0 : tap[i];
        }
    }
    return total;
}

FG_KERNEL(THREADS) conv_plain(FG_PARAMETERS(fg_conv_plain_parameters) p)
{
    wait_for_earlier_launch();
    const Index last = Index(p.space.count) - 1;
    for (Index group = blockIdx.x; group <= last / THREADS; group += gridDim.x) {
        const Index output = group * THREADS + threadIdx.x;
        if (output > last)
            return;
        Index at[WINDOW_RANK];
        locate<INNER>(output, p.space, at);
        const Wide<Input> result[1] = {Wide<Input>(convolve(p, at))};
        run<After, INNER>(p.tensors, at, result);
        if (ONE_TURN)
            return;
    }
}
