#include "fusion/fold.h"

#include <math.h>
#include <string.h>

#include "base/integer.h"

typedef struct folder {
    fg_layouts *layouts;
    const fg_body *from;
    fg_body *to;
    int reserved;
    bool widens;
    fg_expr source; /* the expr being rewritten */
    fg_expr *expr;
    bool varies[FG_MAX_INSTRUCTIONS];    /* it is not a float function of constants */
    unsigned reads[FG_MAX_INSTRUCTIONS]; /* the slots that it depends on */
    int copied[FG_MAX_INSTRUCTIONS];     /* its index in `expr`, plus 1 */
    fg_status status;
} folder;

static void classify(folder *self)
{
    for (int i = 0; i < self->source.count; i++) {
        const fg_instruction *instruction = &self->source.code[i];
        fg_opcode opcode = instruction->opcode;
        self->varies[i] =
            !fg_is_float(instruction->type) || opcode == FG_ANCHOR || opcode == FG_STORE;
        self->reads[i] = 0;
        if (opcode == FG_LOAD) {
            fg_place place = self->from->slots[instruction->slot].place;
            self->varies[i] |= !fg_layouts_is_constant(self->layouts, place);
            self->reads[i] = 1u << instruction->slot;
        }
        for (int j = 0; j < fg_opcode_arity(opcode); j++) {
            self->varies[i] |= self->varies[instruction->operands[j]];
            self->reads[i] |= self->reads[instruction->operands[j]];
        }
    }
}

/* (anchor + bias) * scale + shift becomes anchor * scale + (bias * scale + shift), unless the sum
 * is needed anyway. The new shift is appended, ahead of its reader: copy() follows operands and
 * does not mind the order. */
static void absorb_biases(folder *self)
{
    fg_expr *expr = &self->source;
    for (int i = 0, count = expr->count; i < count && expr->count < FG_MAX_INSTRUCTIONS; i++) {
        int *operands = expr->code[i].operands;
        const fg_instruction *sum = &expr->code[operands[0]];
        if (expr->code[i].opcode != FG_FMA || sum->opcode != FG_ADD ||
            expr->code[sum->operands[0]].opcode != FG_ANCHOR ||
            fg_expr_readers(expr, operands[0]) > 1)
            continue;
        int bias = sum->operands[1], scale = operands[1], shift = operands[2];
        if (self->varies[bias] || self->varies[scale] || self->varies[shift])
            continue;
        operands[0] = sum->operands[0];
        operands[2] = fg_expr_ternary(expr, FG_FMA, bias, scale, shift);
        self->varies[operands[2]] = false;
        self->reads[operands[2]] = self->reads[bias] | self->reads[scale] | self->reads[shift];
    }
}

/* The shape that the slots in a mask span together; gives its element count. */
static int64_t span(const fg_body *body, unsigned slots, int64_t *shape)
{
    for (int axis = 0; axis < body->rank; axis++) {
        shape[axis] = 1;
        for (int slot = 0; slot < body->slot_count; slot++)
            if (slots >> slot & 1 && body->slots[slot].strides[axis])
                shape[axis] = body->shape[axis];
    }
    return fg_product(shape, body->rank);
}

/* A fold is never larger than its largest source. */
static bool is_worth_folding(const folder *self, int index)
{
    if (self->varies[index] || !self->reads[index])
        return false;
    int64_t shape[FG_MAX_RANK], longest_axis = 1, largest_source = 0;
    for (int slot = 0; slot < self->from->slot_count; slot++)
        if (self->reads[index] >> slot & 1)
            largest_source = fg_max(largest_source, span(self->from, 1u << slot, shape));
    int64_t count = span(self->from, self->reads[index], shape);
    for (int axis = 0; axis < self->from->rank; axis++)
        longest_axis = fg_max(longest_axis, shape[axis]);
    const fg_instruction *instruction = &self->source.code[index];
    return instruction->opcode == FG_LOAD
               ? self->widens && instruction->type != FG_F32 && count == longest_axis
               : count == largest_source;
}

static fg_status add_fold(folder *self, int index, fg_binding *binding)
{
    fg_expr needed = {0};
    fg_expr_extract(&self->source, index, &needed, (int[FG_MAX_INSTRUCTIONS]){0});
    fg_arena *arena = self->layouts->arena;
    fg_fold *fold = FG_NEW(arena, fg_fold, 1);
    void *code = fg_arena_copy(arena, needed.code, (size_t)needed.count * sizeof *needed.code);
    if (!fold || !code)
        return fg_out_of_memory();
    *fold = (fg_fold){.rank = self->from->rank, .code = code, .count = needed.count};
    memcpy(fold->sources, self->from->slots, sizeof fold->sources);
    int64_t count = span(self->from, self->reads[index], fold->shape);

    *binding = (fg_binding){FG_F32};
    for (int axis = 0; axis < fold->rank; axis++)
        if (fold->shape[axis] > 1)
            binding->strides[axis] = fg_product(fold->shape + axis + 1, fold->rank - axis - 1);
    fg_storage storage = {FG_STORAGE_FOLDED, count * (int64_t)sizeof(float), fold};
    return fg_layouts_add_storage(self->layouts, storage, &binding->place);
}

static int copy(folder *self, int index)
{
    if (self->copied[index])
        return self->copied[index] - 1;
    fg_instruction instruction = self->source.code[index];
    fg_binding binding = self->from->slots[instruction.slot];
    if (is_worth_folding(self, index)) {
        if (self->status == FG_OK)
            self->status = add_fold(self, index, &binding);
        instruction = (fg_instruction){FG_LOAD, FG_F32};
    }
    for (int i = 0; i < fg_opcode_arity(instruction.opcode); i++)
        instruction.operands[i] = copy(self, instruction.operands[i]);
    if (instruction.opcode == FG_LOAD || instruction.opcode == FG_STORE)
        instruction.slot = fg_body_slot(self->to, self->reserved, &binding);
    self->copied[index] = 1 + fg_expr_add(self->expr, instruction);
    return self->copied[index] - 1;
}

static void rewrite(folder *self, const fg_expr *from, fg_expr *to)
{
    self->source = *from;
    self->expr = memset(to, 0, sizeof *to);
    memset(self->copied, 0, sizeof self->copied);
    classify(self);
    absorb_biases(self);
    for (int i = 0; i < from->count; i++)
        if (from->code[i].opcode == FG_STORE || i == from->count - 1)
            copy(self, i);
}

fg_status fg_body_fold(fg_layouts *layouts, int reserved, bool widens, fg_body *body)
{
    const fg_body original = *body;
    folder self = {
        .layouts = layouts, .from = &original, .to = body, .reserved = reserved, .widens = widens};
    body->slot_count = reserved;
    rewrite(&self, &original.before, &body->before);
    rewrite(&self, &original.after, &body->after);
    /* Many folds can come from few constants; then the body does without. */
    if (body->slot_count > FG_MAX_SLOTS)
        *body = original;
    return self.status;
}

static double evaluate(const fg_instruction *instruction, double a, double b, double c)
{
    static double (*const functions[])(double) = {
        [FG_ABS] = fabs, [FG_SQRT] = sqrt,   [FG_EXP] = exp,    [FG_EXPM1] = expm1,
        [FG_LOG] = log,  [FG_LOG1P] = log1p, [FG_TANH] = tanh,  [FG_ERF] = erf,
        [FG_SIN] = sin,  [FG_COS] = cos,     [FG_ROUND] = rint, [FG_FLOOR] = floor};
    switch (instruction->opcode) {
    case FG_CONSTANT:
        return instruction->number;
    case FG_CAST:
        return fg_round_to(instruction->type, a);
    case FG_ADD:
        return a + b;
    case FG_SUB:
        return a - b;
    case FG_MUL:
    case FG_SHRINK:
        return a * b;
    case FG_DIV:
        return a / b;
    case FG_MAX:
        return a > b || isnan(a) ? a : b;
    case FG_MIN:
        return a < b || isnan(a) ? a : b;
    case FG_NEG:
        return -a;
    case FG_SELECT:
        return a > 0 ? b : c;
    case FG_FMA:
        return a * b + c;
    case FG_LESS:
        return a < b;
    case FG_EQUAL:
        return a == b;
    case FG_REMAINDER:
        return fmod(a, b);
    case FG_POW:
        return pow(a, b);
    case FG_LOGISTIC:
        return a / (1 + exp(b));
    case FG_NORMAL:
        return erfc(-a * M_SQRT1_2) / 2;
    default:
        return functions[instruction->opcode](a);
    }
}

void fg_fold_compute(const fg_fold *fold, const void *const *sources, float *result)
{
    int64_t at[FG_MAX_RANK] = {0};
    double values[FG_MAX_INSTRUCTIONS] = {0};
    do {
        for (int i = 0; i < fold->count; i++) {
            const fg_instruction *instruction = &fold->code[i];
            const int *operands = instruction->operands;
            const fg_binding *source = &fold->sources[instruction->slot];
            values[i] = instruction->opcode == FG_LOAD
                            ? fg_element_read(source->dtype, sources[instruction->slot],
                                              fg_offset(source->strides, at, fold->rank))
                            : evaluate(instruction, values[operands[0]], values[operands[1]],
                                       values[operands[2]]);
        }
        *result++ = (float)values[fold->count - 1];
    } while (fg_advance(at, fold->shape, fold->rank));
}
