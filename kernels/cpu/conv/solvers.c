#include "kernels/cpu/conv/solvers.h"

#include <math.h>

const fg_solver *const fg_cpu_conv_solvers[] = {
    &fg_cpu_implicit_gemm,         &fg_cpu_winograd_fused,
    &fg_cpu_winograd_multipass[0], &fg_cpu_winograd_multipass[1],
    &fg_cpu_winograd_multipass[2], &fg_cpu_winograd_multipass[3],
    &fg_cpu_winograd_multipass[4], NULL};

double fg_multiply_cost(const fg_target *target, fg_word word, double words, double calls)
{
    const double call_us = 0.025;
    /* A word's time, relative to the peak rate of f32 multiply-adds. */
    static const double times[] = {[FG_WORD_F32] = 1.08,
                                   [FG_WORD_I16_PAIR] = 1.4,
                                   [FG_WORD_BF16_PAIR] = 1.4,
                                   [FG_WORD_BYTE_QUAD] = 1.08};
    return 2 * words * times[word] / target->vector_rate + calls * call_us / target->units;
}

double fg_overlapped_cost(double computing, double fetching)
{
    return fmax(computing, fetching) + 0.3 * fmin(computing, fetching);
}

double fg_launch_cost(const fg_target *target, double work, int64_t items)
{
    /* Threads differ in speed and take items from one another. So among many items only half of the
     * last round's idleness is expected, and with few a part of an item is always lost. */
    double idle = (double)(fg_round_up(items, target->units) - items);
    idle = idle * (items > 4 * target->units ? 0.5 : 1) + 0.1 * (target->units - 1);
    return target->launch_us + work * (1 + idle / (double)items);
}

double fg_copy_cost(const fg_target *target, const fg_operand *operand, int axis, double bytes)
{
    double passes = operand->strides[axis] == 1 ? 1 : 2;
    return target->launch_us + passes * bytes / target->bytes_rate;
}
