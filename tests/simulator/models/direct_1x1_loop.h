// Models kernels/gpu/direct/direct_1x1_loop.h, down to the words that it reads and does not use.
#pragma once

FG_DEVICE Sums sum_channels(const Input *x, const u32 (&offsets)[PIXELS], u32 channel_step,
                            const u32 *words, u32 steps)
{
    const u32 low = u32(u64(words));
    if (shuffle(low, 0) != low)
        fg_simulator_fault("a scalar operand differs between lanes");
    Sums sums = {};
    for (u32 channel = 0; channel < steps * STEP_CHANNELS; channel++) {
        for (int i = 0; i < PIXELS * FILTERS; i++) {
            const u32 word = words[channel / STEP_CHANNELS * FILTERS + i % FILTERS];
            const Input weight =
                bit_cast<Pack<Input, STEP_CHANNELS>>(word).at[channel % STEP_CHANNELS];
            const u32 offset = offsets[i / FILTERS] + channel * channel_step;
            sums.at[i] =
                fmaf(widen(weight), widen(*(const Input *)((const char *)x + offset)), sums.at[i]);
        }
    }
    [[maybe_unused]] const volatile u32 spare = words[(steps + 1) * FILTERS - 1];
    return sums;
}
