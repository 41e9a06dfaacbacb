#include "ops/expr.h"

#include <string.h>

#include "base/integer.h"

static const struct {
    int arity;
    fg_opcode_kind kind;
} opcodes[] = {
    [FG_ANCHOR] = {0, FG_KIND_ACCESS},   [FG_POSITION] = {0, FG_KIND_ACCESS},
    [FG_LOAD] = {0, FG_KIND_ACCESS},     [FG_CONSTANT] = {0, FG_KIND_ACCESS},
    [FG_STORE] = {1, FG_KIND_ACCESS},    [FG_CAST] = {1, FG_KIND_CONVERSION},
    [FG_ADD] = {2, FG_KIND_LIGHT},       [FG_SUB] = {2, FG_KIND_LIGHT},
    [FG_MUL] = {2, FG_KIND_LIGHT},       [FG_MAX] = {2, FG_KIND_LIGHT},
    [FG_MIN] = {2, FG_KIND_LIGHT},       [FG_LESS] = {2, FG_KIND_LIGHT},
    [FG_EQUAL] = {2, FG_KIND_LIGHT},     [FG_NEG] = {1, FG_KIND_LIGHT},
    [FG_ABS] = {1, FG_KIND_LIGHT},       [FG_ROUND] = {1, FG_KIND_LIGHT},
    [FG_FLOOR] = {1, FG_KIND_LIGHT},     [FG_SELECT] = {3, FG_KIND_LIGHT},
    [FG_FMA] = {3, FG_KIND_LIGHT},       [FG_DIV] = {2, FG_KIND_HEAVY},
    [FG_REMAINDER] = {2, FG_KIND_HEAVY}, [FG_POW] = {2, FG_KIND_HEAVY},
    [FG_SIN] = {1, FG_KIND_HEAVY},       [FG_COS] = {1, FG_KIND_HEAVY},
    [FG_SQRT] = {1, FG_KIND_HEAVY},      [FG_EXP] = {1, FG_KIND_HEAVY},
    [FG_EXPM1] = {1, FG_KIND_HEAVY},     [FG_LOG] = {1, FG_KIND_HEAVY},
    [FG_LOG1P] = {1, FG_KIND_HEAVY},     [FG_TANH] = {1, FG_KIND_HEAVY},
    [FG_ERF] = {1, FG_KIND_HEAVY},       [FG_LOGISTIC] = {2, FG_KIND_HEAVY},
    [FG_NORMAL] = {1, FG_KIND_HEAVY},    [FG_SHRINK] = {2, FG_KIND_HEAVY},
};
static_assert(FG_COUNT(opcodes) == FG_OPCODE_COUNT, "a row for each opcode");

int fg_opcode_arity(fg_opcode opcode) { return opcodes[opcode].arity; }

fg_opcode_kind fg_classify_opcode(fg_opcode opcode) { return opcodes[opcode].kind; }

bool fg_opcode_is_arithmetic(fg_opcode opcode)
{
    return opcodes[opcode].kind == FG_KIND_LIGHT || opcodes[opcode].kind == FG_KIND_HEAVY;
}

int fg_expr_add(fg_expr *expr, fg_instruction instruction)
{
    for (int i = fg_opcode_arity(instruction.opcode); i < 3; i++)
        instruction.operands[i] = 0;
    /* Bytes are compared, so that 0 and -0 stay apart. */
    for (int i = 0; i < expr->count; i++)
        if (!memcmp((const char *)&expr->code[i], (const char *)&instruction, sizeof instruction))
            return i;
    if (expr->count == FG_MAX_INSTRUCTIONS) {
        expr->overflowed = true;
        return 0;
    }
    expr->code[expr->count] = instruction;
    return expr->count++;
}

static fg_dtype arithmetic_type(fg_dtype type) { return fg_is_float(type) ? FG_F32 : type; }

int fg_expr_constant(fg_expr *expr, fg_dtype type, double number)
{
    return fg_expr_add(
        expr,
        (fg_instruction){.opcode = FG_CONSTANT, .type = arithmetic_type(type), .number = number});
}

int fg_expr_cast(fg_expr *expr, int a, fg_dtype to)
{
    return fg_expr_add(expr, (fg_instruction){.opcode = FG_CAST, .type = to, .operands = {a}});
}

int fg_expr_ternary(fg_expr *expr, fg_opcode opcode, int a, int b, int c)
{
    fg_dtype type = arithmetic_type(expr->code[a].type);
    return fg_expr_add(expr,
                       (fg_instruction){.opcode = opcode, .type = type, .operands = {a, b, c}});
}

int fg_expr_binary(fg_expr *expr, fg_opcode opcode, int a, int b)
{
    return fg_expr_ternary(expr, opcode, a, b, 0);
}

int fg_expr_unary(fg_expr *expr, fg_opcode opcode, int a)
{
    return fg_expr_ternary(expr, opcode, a, 0, 0);
}

int fg_expr_extract(const fg_expr *from, int index, fg_expr *to, int *copied)
{
    if (!copied[index]) {
        fg_instruction instruction = from->code[index];
        for (int i = 0; i < fg_opcode_arity(instruction.opcode); i++)
            instruction.operands[i] = fg_expr_extract(from, instruction.operands[i], to, copied);
        copied[index] = 1 + fg_expr_add(to, instruction);
    }
    return copied[index] - 1;
}

int fg_expr_readers(const fg_expr *expr, int index)
{
    int readers = 0;
    for (int i = 0; i < expr->count; i++)
        for (int j = 0; j < fg_opcode_arity(expr->code[i].opcode); j++)
            readers += expr->code[i].operands[j] == index;
    return readers;
}

bool fg_expr_uses(const fg_expr *expr, fg_opcode opcode)
{
    for (int i = 0; i < expr->count; i++)
        if (expr->code[i].opcode == opcode)
            return true;
    return false;
}

unsigned fg_expr_slots(const fg_expr *expr, fg_opcode opcode)
{
    unsigned slots = 0;
    for (int i = 0; i < expr->count; i++)
        if (expr->code[i].opcode == opcode)
            slots |= 1u << expr->code[i].slot;
    return slots;
}
