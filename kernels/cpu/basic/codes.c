#include "kernels/cpu/basic/codes.h"

/* The one byte that the instruction is made from, besides constants: `first` or `sum`. */
enum { FROM_FIRST = 1, FROM_SUM = 2, FROM_ELSEWHERE = 4 };

static void trace(const fg_expr *expr, const fg_code_places *places, unsigned *sources)
{
    for (int i = 0; i < expr->count; i++) {
        const fg_instruction *instruction = &expr->code[i];
        int arity = fg_opcode_arity(instruction->opcode);
        sources[i] = arity || instruction->opcode == FG_CONSTANT ? 0 : FROM_ELSEWHERE;
        for (int j = 0; j < arity; j++)
            sources[i] |= sources[instruction->operands[j]];
        sources[i] = i == places->first ? FROM_FIRST : i == places->sum ? FROM_SUM : sources[i];
    }
}

static bool is_rounding(const fg_expr *expr, int at)
{
    const fg_instruction *cast = &expr->code[at];
    return cast->opcode == FG_CAST && fg_is_byte(cast->type) &&
           fg_is_float(expr->code[cast->operands[0]].type);
}

/* byte * factor + offset */
typedef struct term {
    int byte; /* -1 if the instruction is no such thing */
    float factor, offset;
} term;

static term read_term(const fg_expr *expr, int at)
{
    const fg_instruction *top = &expr->code[at];
    const fg_instruction *second = &expr->code[top->operands[1]];
    const fg_instruction *third = &expr->code[top->operands[2]];
    term found = {-1, 1, 0};
    bool scales = top->opcode == FG_MUL || (top->opcode == FG_FMA && third->opcode == FG_CONSTANT);
    if ((scales || top->opcode == FG_ADD) && second->opcode == FG_CONSTANT) {
        found.factor = scales ? (float)second->number : 1;
        found.offset = top->opcode == FG_MUL ? 0 : (float)(scales ? third : second)->number;
        top = &expr->code[top->operands[0]];
    }
    if (top->opcode == FG_CAST && top->type == FG_F32 && expr->code[top->operands[0]].type == FG_U8)
        found.byte = top->operands[0];
    return found;
}

static bool match_sum(const fg_expr *expr, int at, const unsigned *sources, fg_code_program *codes,
                      fg_code_places *places)
{
    const fg_instruction *sum = &expr->code[expr->code[at].operands[0]];
    if (!is_rounding(expr, at) || expr->code[at].type != FG_U8 || sum->opcode != FG_ADD)
        return false;
    for (int side = 0; side < 2; side++) {
        term own = read_term(expr, sum->operands[side]);
        term other = read_term(expr, sum->operands[!side]);
        if (own.byte < 0 || other.byte < 0 || sources[own.byte] != FROM_FIRST ||
            other.byte == places->first || expr->code[other.byte].opcode != FG_LOAD)
            continue;
        codes->residual = expr->code[other.byte].slot;
        codes->factor = own.factor;
        codes->residual_factor = other.factor;
        codes->offset = own.offset + other.offset;
        places->addend = own.byte;
        places->sum = at;
        return true;
    }
    return false;
}

static bool is_first(const fg_problem *problem, int at, fg_usual_epilogue *affine)
{
    const fg_instruction *instruction = &problem->after.code[at];
    if (problem->anchor == FG_ANCHOR_MAP)
        return instruction->opcode == FG_LOAD && fg_is_byte(instruction->type);
    return problem->anchor == FG_ANCHOR_CONV && is_rounding(&problem->after, at) &&
           fg_match_affine(problem, instruction->operands[0], affine);
}

static bool is_adjacent(const fg_problem *problem, int slot)
{
    int axis = problem->anchor == FG_ANCHOR_MAP ? problem->rank - 1 : FG_AXIS_C;
    return slot < 0 || problem->slots[slot].strides[axis] == 1;
}

bool fg_codes_match(const fg_problem *problem, fg_usual_epilogue *affine, fg_code_program *codes,
                    fg_code_places *places)
{
    const fg_expr *expr = &problem->after;
    *places = (fg_code_places){.sum = -1};
    while (places->first < expr->count && !is_first(problem, places->first, affine))
        places->first++;
    if (places->first == expr->count)
        return false;
    const fg_instruction *first = &expr->code[places->first];
    *codes =
        (fg_code_program){first->opcode == FG_LOAD ? first->slot : -1, first->type == FG_I8, -1};
    unsigned sources[FG_MAX_INSTRUCTIONS] = {0};
    trace(expr, places, sources);
    for (int at = places->first; at < expr->count && places->sum < 0; at++)
        if (match_sum(expr, at, sources, codes, places))
            trace(expr, places, sources);
    for (const fg_instruction *store = expr->code; store < expr->code + expr->count; store++) {
        if (store->opcode != FG_STORE)
            continue;
        unsigned from = sources[store->operands[0]];
        if (codes->result_count == FG_MOST_CODE_RESULTS || !fg_is_byte(store->type) ||
            (from != FROM_FIRST && from != FROM_SUM) || !is_adjacent(problem, store->slot))
            return false;
        places->results[codes->result_count] = store->operands[0];
        codes->results[codes->result_count++] = (fg_code_result){store->slot, from == FROM_SUM};
    }
    return is_adjacent(problem, codes->source) && is_adjacent(problem, codes->residual);
}
