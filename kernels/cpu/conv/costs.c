/* The terms that this folder's cost models share. */
#include "kernels/cpu/conv/solvers.h"

#include "kernels/cpu/cost.h"

FG_COST_TERMS struct {
    double i16_slowdown; /* of a word's product, against f32 */
    double bf16_slowdown;
    double i8_slowdown;
    double fewest_vectors; /* that a narrower panel takes as long as */
    double closing_words;  /* storing a tile takes as long as so many steps of its sum */
    double call_us;        /* of the micro-kernel */
    double second_reader;  /* who finds some of the weights in the shared cache */
    double between_cores;  /* times slower than from the shared cache */
    double unhidden_share; /* of the shorter of computing and fetching */
    double copy_passes;    /* at main memory's rate */
    double transposing_passes;
} model = {.i16_slowdown = 1.3,
           .bf16_slowdown = 1.1,
           .i8_slowdown = 1.05,
           .fewest_vectors = 2.57,
           .closing_words = 3,
           .call_us = 0.08,
           .second_reader = 0.5,
           .between_cores = 4,
           .unhidden_share = 0.3,
           .copy_passes = 1,
           .transposing_passes = 2};

double fg_multiply_cost(const fg_target *target, fg_word word, double words, int64_t columns,
                        int64_t depth, double rows)
{
    /* A word's time, relative to the peak rate of f32 multiply-adds. */
    const double times[] = {[FG_WORD_F32] = 1,
                            [FG_WORD_I16_PAIR] = model.i16_slowdown,
                            [FG_WORD_BF16_PAIR] = model.bf16_slowdown,
                            [FG_WORD_U8_QUAD] = 1,
                            [FG_WORD_I8_QUAD] = model.i8_slowdown,
                            [FG_WORD_SIGNED_QUAD] = 1,
                            [FG_WORD_UNSIGNED_QUAD] = model.i8_slowdown};
    fg_isa isa = fg_isa_of(target);
    /* A narrow panel is bound by loading A. */
    double products = words * fmax((double)columns, model.fewest_vectors * fg_isa_lanes(isa));
    double calls =
        words / (double)depth / rows * (double)fg_divide_up(columns, fg_panel_width(isa));
    return 2 * products * (times[word] + model.closing_words / (double)depth) /
               target->vector_rate +
           calls * model.call_us / target->units;
}

/* The first reading is from memory, since in a network other layers have run since the last. */
double fg_weights_cost(const fg_target *target, double bytes, double readings, double readers,
                       double held)
{
    double first = fmax(1, fmin(readings, readers)), far = fmin(1, held / FG_SHARED_CACHE_BYTES);
    double again = (readings - first) * fg_spilled(target, held);
    return bytes * ((1 + model.second_reader * (first - 1) + again * far) / target->bytes_rate +
                    again * (1 - far) / fg_shared_cache_rate(target));
}

double fg_sharing_cost(const fg_task *task, double spans)
{
    const fg_target *target = task->target;
    double bytes = fg_problem_slot_bytes(task->problem, FG_SLOT_X);
    double passes = model.between_cores * (fmin(spans, target->units) - 1) +
                    fg_spilled(target, bytes) * (spans - 1);
    return passes * bytes / fg_shared_cache_rate(target);
}

double fg_overlapped_cost(double computing, double fetching)
{
    return fmax(computing, fetching) + model.unhidden_share * fmin(computing, fetching);
}

double fg_copy_cost(const fg_target *target, const fg_operand *operand, int axis, double bytes)
{
    double passes = operand->strides[axis] == 1 ? model.copy_passes : model.transposing_passes;
    return target->launch_us + passes * bytes / target->bytes_rate;
}
