// Which inputs along one axis feed a run of outputs, when all the sizes are constants.
#pragma once

// Neighbouring outputs share inputs unless the stride or dilation is large. Then each output's taps
// are listed apart, which skips the gaps.
template <int OUTPUTS, int TAPS, long long STEP, long long SPACING> struct Reach {
    static constexpr long long span = (OUTPUTS - 1) * STEP + (TAPS - 1) * SPACING + 1;
    static constexpr bool dense = span <= OUTPUTS * TAPS;
    static constexpr int count = dense ? span : OUTPUTS * TAPS;

    // The input that an output reads through a tap.
    static constexpr __device__ int input(int output, int tap)
    {
        return dense ? output * STEP + tap * SPACING : output * TAPS + tap;
    }

    // How far an input lies from the first.
    static constexpr __device__ long long distance(int input)
    {
        return dense ? input : input / TAPS * STEP + input % TAPS * SPACING;
    }
};
