/* Exprs whose results are 8-bit codes, in a form that takes one pass:
 *
 *   first = a convolution's sums, scaled and rounded to a byte; or a byte that a map loads
 *   sum   = round(factor * addend[first] + residual_factor * residual + offset), as a u8
 *
 * Each result is a function of one of those two. Any function of a byte is a table. */
#pragma once

#include "kernels/cpu/isa.h"
#include "kernels/epilogue.h"

enum { FG_MOST_CODE_RESULTS = 2 };

/* It is indexed by a u8, or by an i8 plus 128. */
typedef struct fg_code_table {
    uint8_t entries[256];
    bool is_identity;
} fg_code_table;

typedef struct fg_code_result {
    int slot;
    bool follows_sum;
    fg_code_table table;
} fg_code_result;

typedef struct fg_code_program {
    int source; /* the slot of a map's byte, or -1 */
    bool is_signed;
    int residual; /* a slot of u8, or -1 if there is no sum */
    float factor, residual_factor, offset;
    fg_code_table addend;
    int result_count;
    fg_code_result results[FG_MOST_CODE_RESULTS];
} fg_code_program;

/* The instructions that the tables are made from. */
typedef struct fg_code_places {
    int first, addend, sum, results[FG_MOST_CODE_RESULTS];
} fg_code_places;

/* Whether `after` has that form. Fills all but the tables, and for a convolution the scale, shift
 * and offset of `affine`. */
bool fg_codes_match(const fg_problem *problem, fg_usual_epilogue *affine, fg_code_program *codes,
                    fg_code_places *places);
