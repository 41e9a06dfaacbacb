#include "kernels/cpu/conv/solvers.h"

#include <math.h>

const fg_solver *const fg_cpu_conv_solvers[] = {
    &fg_cpu_implicit_gemm,         &fg_cpu_winograd_fused,
    &fg_cpu_winograd_multipass[0], &fg_cpu_winograd_multipass[1],
    &fg_cpu_winograd_multipass[2], &fg_cpu_winograd_multipass[3],
    &fg_cpu_winograd_multipass[4], NULL};

double fg_multiply_cost(const fg_target *target, fg_word word, double words)
{
    /* A word's time, relative to the peak rate of f32 multiply-adds. */
    static const double times[] = {[FG_WORD_F32] = 1.08,
                                   [FG_WORD_I16_PAIR] = 1.4,
                                   [FG_WORD_BF16_PAIR] = 1.4,
                                   [FG_WORD_BYTE_QUAD] = 1.08};
    return 2 * words * times[word] / target->vector_rate;
}

double fg_overlapped_cost(double computing, double fetching)
{
    return fmax(computing, fetching) + 0.25 * fmin(computing, fetching);
}

double fg_launch_cost(const fg_target *target, double work, int64_t items)
{
    return target->launch_us + work * (double)fg_round_up(items, target->units) / (double)items;
}

double fg_copy_cost(const fg_target *target, const fg_operand *operand, int axis, double bytes)
{
    double passes = operand->strides[axis] == 1 ? 1 : 2;
    return target->launch_us + passes * bytes / target->bytes_rate;
}
