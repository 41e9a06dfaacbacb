/* A convolution's epilogue: in registers where it can be, and as a program where it cannot. */
#pragma once

#include "kernels/cpu/program.h"

typedef struct fg_cpu_epilogue {
    fg_cpu_program program; /* holds every slot's address and strides */
    /* The epilogue is `simple`, and its result and residual are f32 with adjacent channels. */
    bool in_registers;
    fg_simple_epilogue simple;
} fg_cpu_epilogue;

void fg_epilogue_bind(const fg_task *task, fg_recipe *recipe, fg_launch *launch,
                      fg_cpu_epilogue *epilogue);

/* Microseconds that the epilogue adds, if a program is given `rows` pixels at a time. */
double fg_epilogue_cost(const fg_task *task, int64_t rows);

/* The simple epilogue's scale and shift for `count` channels from `first` on, and zeros after
 * them up to a multiple of 16. */
void fg_epilogue_affine(const fg_cpu_epilogue *epilogue, int64_t first, int64_t count, float *scale,
                        float *shift);
