#include "kernels/epilogue.h"

#include <math.h>

/* If `*at` is `opcode` with one operand whose opcode is `other`, moves `*at` to the remaining
 * operand and gives that instruction. */
static const fg_instruction *peel(const fg_expr *expr, int *at, fg_opcode opcode, fg_opcode other)
{
    const fg_instruction *instruction = &expr->code[*at];
    for (int side = 0; side < 2 && instruction->opcode == opcode; side++) {
        const fg_instruction *operand = &expr->code[instruction->operands[side]];
        if (operand->opcode == other) {
            *at = instruction->operands[!side];
            return operand;
        }
    }
    return NULL;
}

static bool is_per_channel(const fg_problem *problem, const fg_instruction *load, fg_dtype dtype)
{
    if (load->opcode != FG_LOAD || load->type != dtype)
        return false;
    const int64_t *strides = problem->slots[load->slot].strides;
    for (int axis = 0; axis < problem->rank; axis++)
        if (strides[axis] > (axis == FG_AXIS_C))
            return false;
    return true;
}

static bool match_anchor(const fg_problem *problem, int at, fg_usual_epilogue *epilogue)
{
    const fg_instruction *code = problem->after.code;
    epilogue->of_integers = code[at].opcode == FG_CAST && code[at].type == FG_F32;
    epilogue->offset = -1;
    at = epilogue->of_integers ? code[at].operands[0] : at;
    const fg_instruction *offset = &code[code[at].operands[1]];
    if (code[at].opcode == FG_SUB && is_per_channel(problem, offset, FG_I32)) {
        epilogue->offset = offset->slot;
        at = code[at].operands[0];
    }
    return code[at].opcode == FG_ANCHOR &&
           code[at].type == (epilogue->of_integers ? FG_I32 : FG_F32);
}

bool fg_match_affine(const fg_problem *problem, int at, fg_usual_epilogue *epilogue)
{
    const fg_expr *expr = &problem->after;
    const fg_instruction *top = &expr->code[at], *scale = NULL, *shift = NULL;
    if (top->opcode == FG_FMA) {
        at = top->operands[0];
        scale = &expr->code[top->operands[1]];
        shift = &expr->code[top->operands[2]];
    } else {
        shift = peel(expr, &at, FG_ADD, FG_LOAD);
        scale = peel(expr, &at, FG_MUL, FG_LOAD);
    }
    epilogue->simple.scale = scale ? scale->slot : -1;
    epilogue->simple.shift = shift ? shift->slot : -1;
    return match_anchor(problem, at, epilogue) &&
           (!scale || is_per_channel(problem, scale, FG_F32)) &&
           (!shift || is_per_channel(problem, shift, FG_F32));
}

static bool is_number(const fg_instruction *instruction, double number)
{
    return instruction && instruction->opcode == FG_CONSTANT &&
           (float)instruction->number == (float)number;
}

/* Whether `at` is clamp(x / 6 + 1 / 2, 0, 1). */
static bool is_hard_gate(const fg_expr *expr, int at, int x)
{
    if (!is_number(peel(expr, &at, FG_MIN, FG_CONSTANT), 1) ||
        !is_number(peel(expr, &at, FG_MAX, FG_CONSTANT), 0))
        return false;
    const int *operands = expr->code[at].operands;
    return expr->code[at].opcode == FG_FMA && operands[0] == x &&
           is_number(&expr->code[operands[1]], 1.0 / 6) && is_number(&expr->code[operands[2]], 0.5);
}

/* If `at` is an activation as ops/lower.c writes it, gives its operand, and otherwise `at`. */
static int peel_activation(const fg_expr *expr, int at, fg_usual_epilogue *epilogue)
{
    const fg_instruction *top = &expr->code[at], *second = &expr->code[top->operands[1]], *slope;
    int x = top->operands[0], other = top->operands[2];
    if (top->opcode == FG_LOGISTIC && second->opcode == FG_NEG && second->operands[0] == x) {
        epilogue->activation = FG_ACTIVATION_SILU;
    } else if (top->opcode == FG_MUL && second->opcode == FG_NORMAL && second->operands[0] == x) {
        epilogue->activation = FG_ACTIVATION_GELU;
    } else if (top->opcode == FG_MUL && is_hard_gate(expr, top->operands[1], x)) {
        epilogue->activation = FG_ACTIVATION_HARDSWISH;
    } else if (top->opcode == FG_SELECT && top->operands[1] == x &&
               (slope = peel(expr, &other, FG_MUL, FG_CONSTANT)) && other == x) {
        epilogue->activation = FG_ACTIVATION_LEAKY;
        epilogue->slope = (float)slope->number;
    }
    return epilogue->activation == FG_ACTIVATION_NONE ? at : x;
}

/* Matches what comes before the residual. */
static bool match_activated(const fg_problem *problem, int at, fg_usual_epilogue *epilogue)
{
    const fg_expr *expr = &problem->after;
    *epilogue = (fg_usual_epilogue){epilogue->simple, .gain = -1, .constant_gain = 1};
    if (fg_match_affine(problem, at, epilogue))
        return true;
    const fg_instruction *gain = peel(expr, &at, FG_MUL, FG_LOAD);
    if (gain)
        epilogue->gain = gain->slot;
    else if ((gain = peel(expr, &at, FG_MUL, FG_CONSTANT)))
        epilogue->constant_gain = (float)gain->number;
    return (epilogue->gain < 0 || is_per_channel(problem, gain, FG_F32)) &&
           fg_match_affine(problem, peel_activation(expr, at, epilogue), epilogue);
}

bool fg_problem_usual_epilogue(const fg_problem *problem, fg_usual_epilogue *epilogue)
{
    const fg_expr *expr = &problem->after;
    const fg_instruction *store = &expr->code[expr->count - 1];
    if (store->opcode != FG_STORE || fg_expr_slots(expr, FG_STORE) != 1u << store->slot)
        return false;
    int at = store->operands[0];
    const fg_instruction *high = peel(expr, &at, FG_MIN, FG_CONSTANT);
    const fg_instruction *low = peel(expr, &at, FG_MAX, FG_CONSTANT);
    epilogue->simple = (fg_simple_epilogue){.residual = -1,
                                            .result = store->slot,
                                            .low = low ? (float)low->number : -INFINITY,
                                            .high = high ? (float)high->number : INFINITY};
    if (isnan(epilogue->simple.low) || isnan(epilogue->simple.high))
        return false;
    if (match_activated(problem, at, epilogue))
        return true;
    const fg_instruction *residual = peel(expr, &at, FG_ADD, FG_LOAD);
    if (!residual)
        return false;
    epilogue->simple.residual = residual->slot;
    return match_activated(problem, at, epilogue);
}

bool fg_problem_simple_epilogue(const fg_problem *problem, fg_simple_epilogue *epilogue)
{
    fg_usual_epilogue usual = {0};
    bool matches = fg_problem_usual_epilogue(problem, &usual);
    *epilogue = usual.simple;
    return matches && usual.activation == FG_ACTIVATION_NONE && usual.gain < 0 &&
           usual.constant_gain == 1 && !usual.of_integers;
}
