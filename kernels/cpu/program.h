/* An expr made ready for the CPU. It lies in a launch's parameters and runs with vector
 * instructions over results that are still in L1. */
#pragma once

#include "kernels/cpu/basic/codes.h"
#include "kernels/solver.h"

typedef struct fg_cpu_program fg_cpu_program;

/* A block of the problem's space: `rows` lines of `count` elements. The block starts at `at`, its
 * lines run along `axis` and follow one another along `row_axis`. */
typedef struct fg_cpu_block {
    int64_t at[FG_MAX_RANK];
    int axis, row_axis;
    int64_t count, rows;
    const void *anchors;      /* f32, i32 or i64, as FG_ANCHOR's type; NULL if it has none */
    const int64_t *positions; /* FG_POSITION's values, or NULL */
    void *values;  /* NULL, or receives the last instruction's value as f32, i32 or i64 */
    int64_t pitch; /* elements from line to line in those three arrays */
} fg_cpu_block;

/* An instruction with its place in the evaluator's stack. */
typedef struct fg_cpu_step {
    uint8_t opcode, type, slot, operands[3];
    int8_t sink;    /* a slot that stores this value unconverted, or -1 */
    bool in_lines;  /* its readers take it from a tensor whose lines are apart */
    bool raises;    /* its value is the exponential of what the opcode gives */
    uint8_t place;  /* the register that holds the value */
    int64_t filler; /* a constant's bits, twice over if it has 32 */
} fg_cpu_step;

struct fg_cpu_program {
    /* Loads, computes and stores the block. Any thread may call it; it needs no scratch. */
    void (*run)(const fg_cpu_program *program, const fg_cpu_block *block);
    int rank;
    void *pointers[FG_MAX_SLOTS];
    int64_t strides[FG_MAX_SLOTS][FG_MAX_RANK];
    uint8_t element_bytes[FG_MAX_SLOTS];
    unsigned slots; /* a bit for each that it loads or stores */
    int streamed;   /* the first of them that is f32 and not broadcast, or -1 */
    bool is_one_operation, stores;
    int chunk; /* elements computed at a time; a multiple of FG_MOST_LANES */
    /* One register, which has room for the widest vector past its chunk, and all, on the stack. */
    int register_bytes, stack_bytes;
    fg_usual_epilogue usual; /* for fg_finish_block, with the types of its tensors */
    fg_dtype residual_type, result_type;
    bool flushes_bf16;     /* the result is bf16, and the processor can round to it */
    fg_code_program codes; /* for fg_finish_codes */
    int step_count;
    fg_cpu_step steps[FG_MAX_INSTRUCTIONS];
};

/* Fills `program`, which lies inside the launch's parameters, for problem->before or
 * problem->after. Every slot's pointer and strides are set, so kernels can find their operands
 * there too. buffers[i] stands for slot i; NULL means the slots themselves. */
void fg_cpu_program_bind(fg_recipe *recipe, fg_launch *launch, const fg_target *target,
                         const fg_problem *problem, const fg_expr *expr, const fg_buffer *buffers,
                         fg_cpu_program *program);

/* Estimated microseconds that one thread takes to run `expr` over `count` elements in cache. */
double fg_cpu_program_cost(const fg_target *target, const fg_expr *expr, double count);

typedef void fg_cpu_evaluate(const fg_cpu_program *program, const fg_cpu_block *block);
FG_DECLARE_KERNEL(fg_cpu_evaluate, fg_evaluate);
FG_DECLARE_KERNEL(fg_cpu_evaluate, fg_finish_block);
FG_DECLARE_KERNEL(fg_cpu_evaluate, fg_finish_rows);
FG_DECLARE_KERNEL(fg_cpu_evaluate, fg_finish_codes);

/* Whether a convolution's epilogue is a usual one, of float tensors with adjacent channels. Its
 * program then takes one pass. */
bool fg_cpu_finishes_blocks(const fg_problem *problem, fg_usual_epilogue *usual);
/* The same for one that has an fg_code_program. */
bool fg_cpu_finishes_codes(const fg_problem *problem);
