/* Turns an expr into the evaluator's steps. */
#include "kernels/cpu/program.h"

#include <string.h>

#include "kernels/cpu/cost.h"

/* Long enough to hide decoding, and short enough to leave most of L1 to the caller. */
enum { LONGEST_CHUNK = 1024 };

/* The stack that the registers may take, alone and under a kernel that keeps a block there too. */
enum { MAP_STACK_BYTES = 25 << 10, ANCHOR_STACK_BYTES = 13 << 10, SLACK_BYTES = 4 * FG_MOST_LANES };

static int64_t filler_of(const fg_instruction *constant)
{
    double number = constant->number;
    uint32_t bits[2];
    int64_t whole = number >= 0x1p63 ? INT64_MAX : number > -0x1p63 ? (int64_t)number : INT64_MIN;
    if (constant->type == FG_I64)
        return whole;
    if (fg_is_float(constant->type))
        memcpy(bits, &(float){(float)number}, sizeof bits[0]);
    else
        bits[0] = (uint32_t)fg_min(fg_max(whole, INT32_MIN), INT32_MAX);
    bits[1] = bits[0];
    memcpy(&whole, bits, sizeof whole);
    return whole;
}

/* Gives each value the lowest register that is free, and gives the number used. Register 0 is the
 * evaluator's own. */
static int assign_registers(const fg_expr *expr, fg_cpu_step *steps)
{
    int last_use[FG_MAX_INSTRUCTIONS], busy_until[FG_MAX_INSTRUCTIONS + 1] = {0}, used = 1;
    for (int i = 0; i < expr->count; i++) {
        last_use[i] = i;
        for (int j = 0; j < fg_opcode_arity(expr->code[i].opcode); j++)
            last_use[expr->code[i].operands[j]] = i;
    }
    for (int i = 0; i < expr->count; i++) {
        if (expr->code[i].opcode == FG_STORE)
            continue;
        int place = 1;
        while (place < used && busy_until[place] >= i)
            place++;
        used += place == used;
        busy_until[place] = last_use[i];
        steps[i].place = (uint8_t)place;
    }
    return used;
}

static bool is_float_arithmetic(const fg_instruction *instruction)
{
    return fg_opcode_is_arithmetic(instruction->opcode) && fg_is_float(instruction->type);
}

/* Float arithmetic reads and writes lines that are apart, but every other step needs them packed.
 */
static void mark_lines(const fg_expr *expr, fg_cpu_step *steps)
{
    for (int i = 0; i < expr->count; i++) {
        const fg_instruction *instruction = &expr->code[i];
        bool read = instruction->opcode == FG_LOAD || instruction->opcode == FG_ANCHOR;
        steps[i].in_lines = (i < expr->count - 1 && read) || is_float_arithmetic(instruction);
        for (int j = 0; j < fg_opcode_arity(instruction->opcode); j++) {
            fg_cpu_step *operand = &steps[instruction->operands[j]];
            bool sunk = instruction->opcode == FG_STORE && operand->sink == instruction->slot &&
                        fg_opcode_is_arithmetic(operand->opcode);
            operand->in_lines &= sunk || is_float_arithmetic(instruction);
        }
    }
}

/* Copies an expr without the exponentials of sums, differences and products that nothing else
 * reads. Those are marked in `raises` instead, so that one pass does both. */
static void join_exponentials(const fg_expr *from, fg_expr *to, bool *raises)
{
    int moved[FG_MAX_INSTRUCTIONS];
    to->count = 0;
    for (int i = 0; i < from->count; i++) {
        fg_instruction each = from->code[i];
        fg_opcode inner = from->code[each.operands[0]].opcode;
        if (each.opcode == FG_EXP && each.operands[0] == i - 1 &&
            (inner == FG_ADD || inner == FG_SUB || inner == FG_MUL) &&
            fg_expr_readers(from, i - 1) == 1) {
            moved[i] = to->count - 1;
            raises[moved[i]] = true;
            continue;
        }
        for (int j = 0; j < fg_opcode_arity(each.opcode); j++)
            each.operands[j] = moved[each.operands[j]];
        moved[i] = to->count;
        to->code[to->count++] = each;
    }
}

/* Whether it is one float operation on loads, anchors and constants of f32, which ends the expr or
 * is stored once. */
static bool is_one_operation(const fg_expr *expr)
{
    const bool stores = expr->count && expr->code[expr->count - 1].opcode == FG_STORE;
    const int at = expr->count - 1 - stores;
    bool one = at >= 0 && is_float_arithmetic(&expr->code[at]) &&
               (!stores || expr->code[at + 1].operands[0] == at);
    for (int i = 0; i < expr->count; i++) {
        const fg_opcode opcode = expr->code[i].opcode;
        one &= expr->code[i].type == FG_F32 &&
               (i >= at || opcode == FG_LOAD || opcode == FG_ANCHOR || opcode == FG_CONSTANT);
    }
    return one;
}

static void translate(const fg_expr *given, int stack_bytes, fg_cpu_program *program)
{
    fg_expr joined;
    bool raises[FG_MAX_INSTRUCTIONS] = {0};
    join_exponentials(given, &joined, raises);
    const fg_expr *expr = &joined;
    int lane_bytes = 4;
    for (int i = 0; i < expr->count; i++) {
        const fg_instruction *instruction = &expr->code[i];
        const int *operands = instruction->operands;
        program->steps[i] = (fg_cpu_step){
            .opcode = (uint8_t)instruction->opcode,
            .type = (uint8_t)instruction->type,
            .slot = (uint8_t)instruction->slot,
            .operands = {(uint8_t)operands[0], (uint8_t)operands[1], (uint8_t)operands[2]},
            .sink = -1,
            .raises = raises[i],
            .filler = instruction->opcode == FG_CONSTANT ? filler_of(instruction) : 0};
        /* Unused operands repeat the first, so that the evaluator need not count them. */
        for (int j = fg_opcode_arity(instruction->opcode); j < 3; j++)
            program->steps[i].operands[j] = (uint8_t)operands[0];
        if (instruction->opcode == FG_STORE && fg_dtype_size(instruction->type) >= 4)
            program->steps[operands[0]].sink = (int8_t)instruction->slot;
        if (instruction->type == FG_I64)
            lane_bytes = 8;
    }
    mark_lines(expr, program->steps);
    int registers = assign_registers(expr, program->steps);
    int room = (stack_bytes / registers - SLACK_BYTES) / lane_bytes;
    program->chunk = (int)fg_min(LONGEST_CHUNK, room / FG_MOST_LANES * FG_MOST_LANES);
    program->register_bytes = program->chunk * lane_bytes + SLACK_BYTES;
    program->stack_bytes = registers * program->register_bytes;
    program->step_count = expr->count;
    program->is_one_operation = is_one_operation(expr);
    program->stores = fg_expr_slots(expr, FG_STORE);
    program->slots = fg_expr_slots(expr, FG_LOAD) | fg_expr_slots(expr, FG_STORE);
}

/* An instruction has at most three operands, so at most two thirds of the values are live at once.
 */
_Static_assert(ANCHOR_STACK_BYTES >=
                   (2 * FG_MAX_INSTRUCTIONS / 3 + 3) * (FG_MOST_LANES * 8 + SLACK_BYTES),
               "the longest program of i64 must have room for a chunk");

static bool is_vectors(const fg_problem *problem, int slot)
{
    const fg_operand *operand = &problem->slots[slot];
    return fg_is_float(operand->dtype) && operand->strides[FG_AXIS_C] == 1;
}

bool fg_cpu_finishes_blocks(const fg_problem *problem, fg_usual_epilogue *usual)
{
    return problem->anchor == FG_ANCHOR_CONV && fg_problem_usual_epilogue(problem, usual) &&
           is_vectors(problem, usual->simple.result) &&
           (usual->simple.residual < 0 || is_vectors(problem, usual->simple.residual));
}

bool fg_cpu_finishes_codes(const fg_problem *problem)
{
    fg_code_program codes;
    return fg_codes_match(problem, &(fg_usual_epilogue){0}, &codes, &(fg_code_places){0});
}

/* Evaluates the instruction `at` for every value of the byte `from`. */
static void tabulate(fg_isa isa, const fg_expr *expr, int from, int at, fg_code_table *table)
{
    enum { COUNT = sizeof table->entries };
    fg_dtype dtype = expr->code[from].type;
    fg_expr function = {0};
    int copied[FG_MAX_INSTRUCTIONS] = {0};
    copied[from] = 1 + fg_expr_add(&function, (fg_instruction){FG_ANCHOR, dtype});
    fg_expr_extract(expr, at, &function, copied);
    fg_cpu_program program = {.rank = 1, .streamed = -1};
    translate(&function, ANCHOR_STACK_BYTES, &program);
    int32_t bytes[COUNT], values[COUNT];
    for (int i = 0; i < COUNT; i++)
        bytes[i] = i + (int32_t)fg_dtype_least(dtype);
    const fg_cpu_block block = {.row_axis = 1,
                                .count = COUNT,
                                .rows = 1,
                                .anchors = bytes,
                                .values = values,
                                .pitch = COUNT};
    FG_PICK(isa, fg_evaluate)(&program, &block);
    table->is_identity = true;
    for (int i = 0; i < COUNT; i++) {
        table->entries[i] = (uint8_t)values[i];
        table->is_identity &= table->entries[i] == i;
    }
}

static bool only_activates(const fg_problem *problem, const fg_usual_epilogue *usual)
{
    const fg_simple_epilogue *simple = &usual->simple;
    return usual->activation != FG_ACTIVATION_NONE && !usual->of_integers && usual->gain < 0 &&
           usual->constant_gain == 1 && simple->scale < 0 && simple->residual < 0 &&
           simple->low == -INFINITY && simple->high == INFINITY && simple->shift >= 0 &&
           problem->slots[simple->shift].strides[FG_AXIS_C] == 1 &&
           problem->slots[simple->result].dtype == FG_F32;
}

/* Gives the function that runs `after`, and fills what that needs beside the steps. */
static fg_cpu_evaluate *choose_pass(fg_isa isa, const fg_problem *problem, fg_cpu_program *program)
{
    const fg_simple_epilogue *simple = &program->usual.simple;
    if (fg_cpu_finishes_blocks(problem, &program->usual)) {
        program->result_type = problem->slots[simple->result].dtype;
        program->residual_type =
            simple->residual < 0 ? FG_F32 : problem->slots[simple->residual].dtype;
        return only_activates(problem, &program->usual) ? FG_PICK(isa, fg_finish_rows)
                                                        : FG_PICK(isa, fg_finish_block);
    }
    fg_code_program *codes = &program->codes;
    fg_code_places places;
    if (!fg_codes_match(problem, &program->usual, codes, &places))
        return FG_PICK(isa, fg_evaluate);
    if (codes->residual >= 0)
        tabulate(isa, &problem->after, places.first, places.addend, &codes->addend);
    for (int i = 0; i < codes->result_count; i++)
        tabulate(isa, &problem->after, codes->results[i].follows_sum ? places.sum : places.first,
                 places.results[i], &codes->results[i].table);
    return FG_PICK(isa, fg_finish_codes);
}

void fg_cpu_program_bind(fg_recipe *recipe, fg_launch *launch, const fg_target *target,
                         const fg_problem *problem, const fg_expr *expr, const fg_buffer *buffers,
                         fg_cpu_program *program)
{
    fg_isa isa = fg_isa_of(target);
    program->run =
        expr == &problem->after ? choose_pass(isa, problem, program) : FG_PICK(isa, fg_evaluate);
    program->flushes_bf16 = program->result_type == FG_BF16 && target->cpu_features & FG_CPU_BF16;
    program->rank = problem->rank;
    for (int slot = 0; slot < problem->slot_count; slot++) {
        fg_launch_point(recipe, launch, &program->pointers[slot],
                        buffers ? buffers[slot] : fg_slot(slot));
        memcpy(program->strides[slot], problem->slots[slot].strides, sizeof program->strides[slot]);
        program->element_bytes[slot] = (uint8_t)fg_dtype_size(problem->slots[slot].dtype);
    }
    translate(expr, problem->anchor == FG_ANCHOR_MAP ? MAP_STACK_BYTES : ANCHOR_STACK_BYTES,
              program);
    program->streamed = -1;
    for (int slot = problem->slot_count - 1; slot >= 0; slot--) {
        bool whole = program->slots >> slot & 1 && problem->slots[slot].dtype == FG_F32;
        for (int axis = 0; axis < problem->rank; axis++)
            whole &= problem->slots[slot].strides[axis] || problem->shape[axis] == 1;
        program->streamed = whole ? slot : program->streamed;
    }
}

/* Cycles for a vector. */
FG_COST_TERMS struct {
    double division;
    double exponential;
    double transcendental; /* the others that have vector code */
    double scalar_call;    /* for each of its lanes */
    double arithmetic;
} model = {
    .division = 5, .exponential = 9, .transcendental = 15, .scalar_call = 20, .arithmetic = 1.5};

/* Rough cycles for one vector. */
static double cycles_of(fg_opcode opcode, int lanes)
{
    switch (opcode) {
    case FG_CONSTANT:
        return 0;
    case FG_DIV:
    case FG_SQRT:
        return model.division;
    case FG_EXP:
    case FG_EXPM1:
    case FG_LOGISTIC:
    case FG_NORMAL:
        return model.exponential;
    case FG_LOG:
    case FG_LOG1P:
    case FG_TANH:
    case FG_ERF:
    case FG_SIN:
    case FG_COS:
        return model.transcendental;
    case FG_POW:
    case FG_REMAINDER:
        return model.scalar_call * lanes;
    default:
        return model.arithmetic;
    }
}

double fg_cpu_program_cost(const fg_target *target, const fg_expr *expr, double count)
{
    int lanes = fg_isa_lanes(fg_isa_of(target));
    double cycles = 0;
    for (int i = 0; i < expr->count; i++)
        cycles += cycles_of(expr->code[i].opcode, lanes);
    return cycles * count / lanes / FG_CYCLES_PER_US;
}
