/* Elementwise programs: short, single-assignment, and shared by every kernel.
 *
 * An instruction's operands are earlier instructions. A value of any float type is held as f32,
 * and only FG_CAST and FG_STORE round it to 16 bits. Integer arithmetic wraps in `type`. */
#pragma once

#include "ops/tensor.h"

typedef enum fg_opcode {
    FG_ANCHOR,   /* the anchor's result: f32, or the integer type that it produces */
    FG_POSITION, /* cummax's or cummin's index, i64 */
    FG_LOAD,     /* tensor `slot` at this element */
    FG_CONSTANT, /* `number`, in `type` */
    FG_STORE,    /* writes a to tensor `slot`, whose type is `type`; has no value */
    FG_CAST,     /* a rounded to `type`; to an integer: half to even, saturated, NaN gives 0 */
    /* Floats and integers. NaN passes through FG_MAX and FG_MIN. */
    FG_ADD,
    FG_SUB,
    FG_MUL,
    FG_MAX,
    FG_MIN,
    FG_NEG,
    FG_ABS,
    FG_SELECT,    /* a > 0 ? b : c */
    FG_LESS,      /* 1 or 0, in a's type */
    FG_EQUAL,     /* likewise */
    FG_DIV,       /* integers round towards zero, and give 0 for a divisor of 0 */
    FG_REMAINDER, /* has a's sign, as in C; integers give 0 for a divisor of 0 */
    FG_POW,       /* a negative power of an integer is rounded towards zero */
    /* Floats alone, each within a few ulp of the C library's, special values included. */
    FG_FMA,   /* a * b + c, rounded once or twice */
    FG_ROUND, /* halves to even */
    FG_FLOOR,
    FG_SIN, /* near a zero of these two the error may be 2^-24, whatever the result */
    FG_COS,
    FG_SQRT,
    FG_EXP,
    FG_EXPM1,
    FG_LOG,
    FG_LOG1P,
    FG_TANH,
    FG_ERF,
    /* The bodies of the smooth activations. */
    FG_LOGISTIC, /* a / (1 + exp(b)) */
    FG_NORMAL,   /* the standard normal distribution, within 2e-7, or 5e-7 if no result is f32 */
    FG_SHRINK,   /* a * b for a power of two b <= 1, and no slower where that is subnormal */
    FG_OPCODE_COUNT
} fg_opcode;

typedef struct fg_instruction {
    fg_opcode opcode;
    fg_dtype type; /* FG_F32 for all float arithmetic; a load's is its tensor's */
    int operands[3];
    int slot;
    double number;
} fg_instruction;

enum { FG_MAX_INSTRUCTIONS = 96 };

/* It has no padding and unused fields are zero, so it can be hashed as bytes. */
typedef struct fg_expr {
    int count;
    int overflowed; /* an instruction did not fit, so the program must not be used */
    fg_instruction code[FG_MAX_INSTRUCTIONS];
} fg_expr;

/* What an instruction asks of a processor. */
typedef enum fg_opcode_kind {
    FG_KIND_ACCESS,     /* it computes nothing */
    FG_KIND_CONVERSION, /* a cast */
    FG_KIND_LIGHT,      /* an instruction or two */
    FG_KIND_HEAVY       /* a division, or a function of the C library */
} fg_opcode_kind;

int fg_opcode_arity(fg_opcode opcode);
fg_opcode_kind fg_classify_opcode(fg_opcode opcode);
bool fg_opcode_is_arithmetic(fg_opcode opcode); /* light or heavy */

/* Each appends an instruction, unless an equal one is there, and gives its index. */
int fg_expr_add(fg_expr *expr, fg_instruction instruction);
int fg_expr_constant(fg_expr *expr, fg_dtype type, double number);
int fg_expr_cast(fg_expr *expr, int a, fg_dtype to);
/* The result's type follows a's. */
int fg_expr_unary(fg_expr *expr, fg_opcode opcode, int a);
int fg_expr_binary(fg_expr *expr, fg_opcode opcode, int a, int b);
int fg_expr_ternary(fg_expr *expr, fg_opcode opcode, int a, int b, int c);
/* Appends an instruction of `from` and all that it needs to `to`, and gives its index there.
 * copied[i] is 1 more than the index in `to` that stands for instruction i, or 0 if none does. */
int fg_expr_extract(const fg_expr *from, int index, fg_expr *to, int *copied);

bool fg_expr_uses(const fg_expr *expr, fg_opcode opcode);
int fg_expr_readers(const fg_expr *expr, int index); /* how often it is an operand */
/* Bit i is set if an instruction with `opcode`, FG_LOAD or FG_STORE, names slot i. */
unsigned fg_expr_slots(const fg_expr *expr, fg_opcode opcode);
