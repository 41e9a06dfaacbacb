#include "kernels/gpu/print.h"

#include <math.h>
#include <string.h>

#include "base/integer.h"

int fg_gpu_unit_axis(const fg_problem *problem, int slot)
{
    int axis = problem->rank - 1;
    while (axis >= 0 && problem->slots[slot].strides[axis] != 1)
        axis--;
    return axis;
}

int fg_gpu_pack(const fg_problem *problem, int slot, int axis)
{
    const fg_operand *operand = &problem->slots[slot];
    if (axis < 0 || axis != fg_gpu_unit_axis(problem, slot))
        return 1;
    int pack = operand->alignment / (int)fg_dtype_size(operand->dtype);
    for (int other = 0; other < problem->rank; other++)
        while (other != axis && pack > 1 && operand->strides[other] % pack)
            pack /= 2;
    return pack ? pack : 1;
}

/* A stride of 0 may only mean that the axis has a size of 1. So that a batch of one shares the
 * kernels of any other, a tensor with pixels is taken to move from image to image as well, and a
 * result along the axis into which pixels and images are merged. */
static unsigned moving_axes(const fg_problem *problem, int slot)
{
    const unsigned pixels = 1u << FG_AXIS_D | 1u << FG_AXIS_H | 1u << FG_AXIS_W;
    unsigned axes = 0;
    for (int axis = 0; axis < problem->rank; axis++)
        axes |= (unsigned)(problem->slots[slot].strides[axis] != 0) << axis;
    if (problem->anchor != FG_ANCHOR_CONV && problem->anchor != FG_ANCHOR_POOL)
        return axes;
    if (fg_expr_slots(&problem->after, FG_STORE) >> slot & 1)
        axes |= 1u << FG_AXIS_W;
    return axes & pixels ? axes | 1u << FG_AXIS_N : axes;
}

static void print_slot(const fg_problem *problem, int slot, fg_text *text)
{
    const fg_operand *operand = &problem->slots[slot];
    int unit_axis = fg_gpu_unit_axis(problem, slot);
    fg_text_add(text,
                "template <> struct Slot<%d> {\n"
                "    typedef %s Type;\n"
                "    static constexpr unsigned moving_axes = 0x%x;\n"
                "    static constexpr int unit_axis = %d, pack = %d;\n"
                "};\n",
                slot, fg_dtype_name(operand->dtype), moving_axes(problem, slot), unit_axis,
                fg_gpu_pack(problem, slot, unit_axis));
}

static void print_constant(const fg_instruction *instruction, fg_text *text)
{
    if (!fg_is_float(instruction->type)) {
        fg_text_add(text, "%lldll", (long long)instruction->number);
        return;
    }
    float number = (float)instruction->number;
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    fg_text_add(text, "bit_cast<f32>(0x%08xu)", bits);
}

/* Unsigned arithmetic wraps without being undefined, and the cast to the type keeps its bits. */
static void print_integer_arithmetic(const fg_instruction *instruction, fg_text *text)
{
    const char *type = fg_dtype_name(instruction->type);
    const char *word = instruction->type == FG_I64 ? "u64" : "u32";
    int a = instruction->operands[0];
    int sign = instruction->opcode == FG_ADD ? '+' : instruction->opcode == FG_SUB ? '-' : '*';
    if (instruction->opcode == FG_ABS)
        fg_text_add(text, "v%d >= 0 ? v%d : ", a, a);
    if (fg_opcode_arity(instruction->opcode) == 1)
        fg_text_add(text, "%s(-%s(v%d))", type, word, a);
    else
        fg_text_add(text, "%s(%s(v%d) %c %s(v%d))", type, word, a, sign, word,
                    instruction->operands[1]);
}

static void print_value(const fg_instruction *instruction, fg_text *text)
{
    /* A, B and C stand for the operands. */
    static const char *const forms[] = {[FG_ANCHOR] = "anchor",
                                        [FG_POSITION] = "position",
                                        [FG_ADD] = "A + B",
                                        [FG_SUB] = "A - B",
                                        [FG_MUL] = "A * B",
                                        [FG_MAX] = "maximum(A, B)",
                                        [FG_MIN] = "minimum(A, B)",
                                        [FG_NEG] = "-A",
                                        [FG_ABS] = "fabsf(A)",
                                        [FG_DIV] = "divide_values(A, B)",
                                        [FG_REMAINDER] = "remainder_of(A, B)",
                                        [FG_LESS] = "A < B",
                                        [FG_EQUAL] = "A == B",
                                        [FG_ROUND] = "rintf(A)",
                                        [FG_FLOOR] = "floorf(A)",
                                        [FG_SIN] = "sinf(A)",
                                        [FG_COS] = "cosf(A)",
                                        [FG_SELECT] = "A > 0 ? B : C",
                                        [FG_FMA] = "fmaf(A, B, C)",
                                        [FG_SQRT] = "sqrtf(A)",
                                        [FG_EXP] = "expf(A)",
                                        [FG_EXPM1] = "expm1f(A)",
                                        [FG_LOG] = "logf(A)",
                                        [FG_LOG1P] = "log1pf(A)",
                                        [FG_TANH] = "tanhf(A)",
                                        [FG_ERF] = "erff(A)",
                                        [FG_LOGISTIC] = "logistic(A, B)",
                                        [FG_NORMAL] = "fmaf(erff(A * 0.707106781f), 0.5f, 0.5f)",
                                        [FG_SHRINK] = "A * B",
                                        [FG_POW] = "power_of(A, B)"};
    static_assert(FG_COUNT(forms) == FG_OPCODE_COUNT, "a form for each opcode");
    fg_opcode opcode = instruction->opcode;
    bool wraps = opcode == FG_ADD || opcode == FG_SUB || opcode == FG_MUL || opcode == FG_NEG ||
                 opcode == FG_ABS;
    if (opcode == FG_LOAD) {
        fg_text_add(text, "widen(slot<%d>(values)[i])", instruction->slot);
    } else if (opcode == FG_CONSTANT) {
        print_constant(instruction, text);
    } else if (opcode == FG_CAST) {
        fg_text_add(text, "cast<%s>(v%d)", fg_dtype_name(instruction->type),
                    instruction->operands[0]);
    } else if (wraps && !fg_is_float(instruction->type)) {
        print_integer_arithmetic(instruction, text);
    } else {
        /* A quotient or a power of bytes wraps too. */
        bool narrows =
            !fg_is_float(instruction->type) && fg_classify_opcode(opcode) == FG_KIND_HEAVY;
        if (narrows)
            fg_text_add(text, "(%s)", fg_dtype_name(instruction->type));
        for (const char *form = forms[opcode]; *form; form++) {
            if (*form >= 'A' && *form <= 'C')
                fg_text_add(text, "v%d", instruction->operands[*form - 'A']);
            else
                fg_text_add_bytes(text, form, 1);
        }
    }
}

static bool stores_f32(const fg_expr *expr)
{
    for (int i = 0; i < expr->count; i++)
        if (expr->code[i].opcode == FG_STORE && expr->code[i].type == FG_F32)
            return true;
    return false;
}

/* An f32 result would show the quick form's error, where GELU is nearly 0. */
static bool is_quick_normal(const fg_expr *expr, int at)
{
    return expr->code[at].opcode == FG_NORMAL && !stores_f32(expr);
}

/* The u8 that the instruction multiplies by a constant, or -1. */
static int scaled_code(const fg_expr *expr, int at)
{
    const fg_instruction *top = &expr->code[at], *factor = &expr->code[top->operands[1]];
    const fg_instruction *cast = &expr->code[top->operands[0]];
    bool scales = (top->opcode == FG_MUL || top->opcode == FG_FMA) &&
                  factor->opcode == FG_CONSTANT && fabs(factor->number) < 0x1p100;
    return scales && cast->opcode == FG_CAST && cast->type == FG_F32 &&
                   expr->code[cast->operands[0]].type == FG_U8
               ? cast->operands[0]
               : -1;
}

/* The float that the expr rounds to u8 for its only store, or -1. */
static int rounded_float(const fg_expr *expr)
{
    const fg_instruction *store = &expr->code[expr->count - 1];
    const fg_instruction *cast = &expr->code[store->operands[0]];
    bool rounds = store->opcode == FG_STORE && fg_expr_slots(expr, FG_STORE) == 1u << store->slot &&
                  cast->opcode == FG_CAST && cast->type == FG_U8;
    return rounds && fg_is_float(expr->code[cast->operands[0]].type) ? cast->operands[0] : -1;
}

double fg_gpu_expr_length(const fg_expr *expr)
{
    enum { LOGISTIC_LENGTH = 7, QUICK_NORMAL_LENGTH = 8, HEAVY_LENGTH = 10 };
    double length = 0;
    for (int i = 0; i < expr->count; i++) {
        fg_opcode_kind kind = fg_classify_opcode(expr->code[i].opcode);
        length += expr->code[i].opcode == FG_LOGISTIC ? LOGISTIC_LENGTH
                  : is_quick_normal(expr, i)          ? QUICK_NORMAL_LENGTH
                  : kind == FG_KIND_HEAVY             ? HEAVY_LENGTH
                                                      : kind != FG_KIND_ACCESS;
    }
    return length;
}

void fg_print_expr(const char *name, const fg_expr *expr, fg_text *text)
{
    unsigned stores = fg_expr_slots(expr, FG_STORE);
    fg_text_add(
        text,
        "struct %s {\n"
        "    static constexpr unsigned loads = 0x%x, stores = 0x%x;\n"
        "    static constexpr bool uses_position = %d, rounds = %d;\n"
        "    template <class Held, class Anchor>\n"
        "    static FG_DEVICE auto apply(Held &values, int i, Anchor anchor, i64 position)\n"
        "    {\n",
        name, fg_expr_slots(expr, FG_LOAD), stores, fg_expr_uses(expr, FG_POSITION),
        rounded_float(expr) >= 0);
    for (int i = 0; i < expr->count; i++) {
        const fg_instruction *instruction = &expr->code[i];
        const char *type = fg_dtype_name(instruction->type);
        if (instruction->opcode == FG_STORE) {
            fg_text_add(text, "        slot<%d>(values)[i] = narrow<%s>(v%d);\n", instruction->slot,
                        type, instruction->operands[0]);
            continue;
        }
        fg_text_add(text, "        const Wide<%s> v%d = ", type, i);
        if (is_quick_normal(expr, i))
            fg_text_add(text, "normal_distribution(v%d)", instruction->operands[0]);
        else if (scaled_code(expr, i) >= 0 && instruction->opcode == FG_MUL)
            fg_text_add(text, "scale_code(v%d, v%d)", scaled_code(expr, i),
                        instruction->operands[1]);
        else if (scaled_code(expr, i) >= 0)
            fg_text_add(text, "scale_code(v%d, v%d) + v%d", scaled_code(expr, i),
                        instruction->operands[1], instruction->operands[2]);
        else
            print_value(instruction, text);
        fg_text_add(text, ";\n");
    }
    if (!stores || rounded_float(expr) >= 0)
        fg_text_add(text, "        return v%d;\n", stores ? rounded_float(expr) : expr->count - 1);
    fg_text_add(text, "    }\n};\n");
}

void fg_print_problem(const fg_problem *problem, fg_text *text)
{
    for (int slot = 0; slot < problem->slot_count; slot++)
        print_slot(problem, slot, text);
    if (problem->before.count)
        fg_print_expr("Before", &problem->before, text);
    fg_print_expr("After", &problem->after, text);
}
