#include "kernels/cpu/conv/solvers.h"

#include "kernels/cpu/cost.h"

const fg_solver *const fg_cpu_conv_solvers[] = {
    &fg_cpu_implicit_gemm,         &fg_cpu_winograd_fused,
    &fg_cpu_winograd_multipass[0], &fg_cpu_winograd_multipass[1],
    &fg_cpu_winograd_multipass[2], &fg_cpu_winograd_multipass[3],
    &fg_cpu_winograd_multipass[4], NULL};

double fg_multiply_cost(const fg_target *target, fg_word word, double words, int64_t columns,
                        int64_t depth, double rows)
{
    const double call_us = 0.08, closing_words = 3;
    /* A word's time, relative to the peak rate of f32 multiply-adds. */
    static const double times[] = {[FG_WORD_F32] = 1,
                                   [FG_WORD_I16_PAIR] = 1.3,
                                   [FG_WORD_BF16_PAIR] = 1.1,
                                   [FG_WORD_U8_QUAD] = 1,
                                   [FG_WORD_I8_QUAD] = 1.05};
    fg_isa isa = fg_isa_of(target);
    /* A panel of one vector is bound by loading A. */
    double products = words * fmax((double)columns, 1.3 * fg_isa_lanes(isa));
    double calls =
        words / (double)depth / rows * (double)fg_divide_up(columns, fg_panel_width(isa));
    return 2 * products * (times[word] + closing_words / (double)depth) / target->vector_rate +
           calls * call_us / target->units;
}

/* The first reading is from memory, since in a network other layers have run since the last. */
double fg_weights_cost(const fg_target *target, double bytes, double readings, double readers,
                       double held)
{
    const double second_reader = 0.5; /* finds some of them already in the shared cache */
    double first = fmax(1, fmin(readings, readers)), far = fmin(1, held / FG_SHARED_CACHE_BYTES);
    double again = (readings - first) * fg_spilled(target, held);
    return bytes * ((1 + second_reader * (first - 1) + again * far) / target->bytes_rate +
                    again * (1 - far) / fg_shared_cache_rate(target));
}

double fg_sharing_cost(const fg_task *task, double spans)
{
    const double between_cores = 4; /* times slower than from the shared cache */
    const fg_target *target = task->target;
    double bytes = fg_problem_slot_bytes(task->problem, FG_SLOT_X);
    double passes =
        between_cores * (fmin(spans, target->units) - 1) + fg_spilled(target, bytes) * (spans - 1);
    return passes * bytes / fg_shared_cache_rate(target);
}

double fg_overlapped_cost(double computing, double fetching)
{
    return fmax(computing, fetching) + 0.3 * fmin(computing, fetching);
}

double fg_copy_cost(const fg_target *target, const fg_operand *operand, int axis, double bytes)
{
    double passes = operand->strides[axis] == 1 ? 1 : 2;
    return target->launch_us + passes * bytes / target->bytes_rate;
}
