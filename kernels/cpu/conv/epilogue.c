#include "kernels/cpu/conv/epilogue.h"

#include <string.h>

#include "kernels/cpu/conv/multiply.h"

static bool match(const fg_problem *problem, fg_simple_epilogue *simple)
{
    return fg_cpu_finishes_blocks(problem, &(fg_usual_epilogue){0}) &&
           fg_problem_simple_epilogue(problem, simple) &&
           problem->slots[simple->result].dtype == FG_F32 &&
           (simple->residual < 0 || problem->slots[simple->residual].dtype == FG_F32);
}

void fg_epilogue_bind(const fg_task *task, fg_recipe *recipe, fg_launch *launch,
                      fg_cpu_epilogue *epilogue)
{
    const fg_problem *problem = task->problem;
    fg_cpu_program_bind(recipe, launch, task->target, problem, &problem->after, NULL,
                        &epilogue->program);
    epilogue->in_registers = match(problem, &epilogue->simple);
}

FG_COST_TERMS struct {
    double register_operations; /* at the peak rate, for each element */
    double curve_operations;    /* the same, with SiLU or GELU */
    double pixel_us;
    double call_us;      /* of the evaluator */
    double scattered_us; /* for each element that is stored alone */
    double short_row_us; /* or in under a vector */
} model = {.register_operations = 6,
           .curve_operations = 36,
           .pixel_us = 0.01,
           .call_us = 0.06,
           .scattered_us = 0.0006,
           .short_row_us = 0.0003};

double fg_epilogue_cost(const fg_task *task, int64_t rows)
{

    const fg_problem *problem = task->problem;
    const fg_target *target = task->target;
    int lanes = fg_isa_lanes(fg_isa_of(target));
    double count = (double)fg_problem_count(problem);
    fg_simple_epilogue simple;
    if (match(problem, &simple) && fg_can_finish(fg_isa_of(target), problem->conv.filters))
        return model.register_operations * count / target->vector_rate;
    fg_usual_epilogue usual;
    if (fg_cpu_finishes_blocks(problem, &usual)) {
        bool curves =
            usual.activation == FG_ACTIVATION_SILU || usual.activation == FG_ACTIVATION_GELU;
        return (curves ? model.curve_operations : 2 * model.register_operations) * count /
               target->vector_rate;
    }
    if (fg_cpu_finishes_codes(problem))
        return 3 * model.register_operations * count / target->vector_rate;
    double pixels = count / (double)fg_min(problem->conv.filters, 64);
    double cost = fg_cpu_program_cost(target, &problem->after, count) +
                  pixels * (model.pixel_us + model.call_us / (double)rows);
    if (problem->slots[fg_problem_result(problem)].strides[FG_AXIS_C] > 1 && rows < lanes)
        cost += count * (rows < 4 ? model.scattered_us : model.short_row_us);
    return cost / target->units;
}

static void read_channels(const fg_cpu_program *program, int slot, float absent, int64_t first,
                          int64_t count, float *to)
{
    const float *from = slot < 0 ? &absent : program->pointers[slot];
    if (slot >= 0 && program->strides[slot][FG_AXIS_C]) {
        memcpy(to, from + first, (size_t)count * sizeof *to);
        return;
    }
    float value = *from;
    for (int64_t i = 0; i < count; i++)
        to[i] = value;
}

void fg_epilogue_affine(const fg_cpu_epilogue *epilogue, int64_t first, int64_t count, float *scale,
                        float *shift)
{
    int64_t last = (count - 1) / FG_LINE_FLOATS * FG_LINE_FLOATS;
    memset(scale + last, 0, FG_LINE_BYTES);
    memset(shift + last, 0, FG_LINE_BYTES);
    read_channels(&epilogue->program, epilogue->simple.scale, 1, first, count, scale);
    read_channels(&epilogue->program, epilogue->simple.shift, -0.0f, first, count, shift);
}
