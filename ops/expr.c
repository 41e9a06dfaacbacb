#include "ops/expr.h"

#include <string.h>

int fg_opcode_arity(fg_opcode opcode)
{
    switch (opcode) {
    case FG_ANCHOR:
    case FG_POSITION:
    case FG_LOAD:
    case FG_CONSTANT:
        return 0;
    case FG_ADD:
    case FG_SUB:
    case FG_MUL:
    case FG_MAX:
    case FG_MIN:
    case FG_DIV:
    case FG_POW:
        return 2;
    case FG_SELECT:
    case FG_FMA:
        return 3;
    default:
        return 1;
    }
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
