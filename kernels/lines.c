#include "kernels/lines.h"

#include <string.h>

enum { NO_ANCHOR = -1 };

static bool stays_along_lines(const fg_problem *problem, int slot)
{
    for (int axis = 0; axis < problem->rank; axis++)
        if (fg_lines_run_along(problem, axis) && problem->slots[slot].strides[axis])
            return false;
    return true;
}

/* Appends the instructions that the stores in `wanted` need. */
static void keep_needed(const fg_expr *from, bool *wanted, fg_expr *to)
{
    int copied[FG_MAX_INSTRUCTIONS] = {0};
    for (int i = from->count - 1; i >= 0; i--)
        for (int j = 0; wanted[i] && j < fg_opcode_arity(from->code[i].opcode); j++)
            wanted[from->code[i].operands[j]] = true;
    for (int i = 0; i < from->count; i++) {
        fg_instruction instruction = from->code[i];
        for (int j = 0; j < fg_opcode_arity(instruction.opcode); j++)
            instruction.operands[j] = copied[instruction.operands[j]];
        if (wanted[i])
            copied[i] = fg_expr_add(to, instruction);
    }
}

static void part_before(const fg_problem *problem, fg_line_exprs *exprs)
{
    const fg_expr *before = &problem->before;
    if (problem->lines.statistic != FG_STATISTIC_PAIRS) {
        exprs->term = *before;
        return;
    }
    const fg_instruction *product = &before->code[before->count - 1];
    assert(product->opcode == FG_MUL);
    for (int side = 0; side < 2; side++) {
        bool wanted[FG_MAX_INSTRUCTIONS] = {0};
        wanted[product->operands[side]] = true;
        keep_needed(before, wanted, side ? &exprs->partner : &exprs->term);
    }
}

void fg_lines_part(const fg_problem *problem, fg_line_exprs *exprs)
{
    enum { EARLY = FG_LINE_ANCHORS };
    const fg_expr *after = &problem->after;
    int waits[FG_MAX_INSTRUCTIONS] = {0};
    bool wanted[EARLY + 1][FG_MAX_INSTRUCTIONS] = {0};
    for (int i = 0; i < after->count; i++) {
        const fg_instruction *instruction = &after->code[i];
        waits[i] = instruction->opcode == FG_ANCHOR ? instruction->slot : NO_ANCHOR;
        for (int j = 0; j < fg_opcode_arity(instruction->opcode); j++) {
            int operand = waits[instruction->operands[j]];
            assert(operand == NO_ANCHOR || waits[i] == NO_ANCHOR || operand == waits[i]);
            waits[i] = operand == NO_ANCHOR ? waits[i] : operand;
        }
        if (instruction->opcode != FG_STORE)
            continue;
        int idle = stays_along_lines(problem, instruction->slot) ? FG_LINE_STATISTIC : EARLY;
        wanted[waits[i] == NO_ANCHOR ? idle : waits[i]][i] = true;
    }
    memset(exprs, 0, sizeof *exprs);
    part_before(problem, exprs);
    for (int part = 0; part <= EARLY; part++)
        keep_needed(after, wanted[part], part == EARLY ? &exprs->early : &exprs->anchored[part]);
}

int64_t fg_lines_length(const fg_problem *problem)
{
    int64_t length = 1;
    for (int axis = 0; axis < problem->rank; axis++)
        length *= fg_lines_run_along(problem, axis) ? problem->shape[axis] : 1;
    return length;
}

int64_t fg_lines_count(const fg_problem *problem)
{
    return fg_problem_count(problem) / fg_lines_length(problem);
}

bool fg_lines_are_integers(const fg_problem *problem)
{
    return !fg_is_float(problem->before.code[problem->before.count - 1].type);
}

int64_t fg_lines_make_columns(fg_problem *problem, int64_t longest_run)
{
    int last = problem->rank - 1;
    int64_t run = problem->shape[last];
    if (last < 2 || !fg_lines_run_along(problem, last) || fg_lines_run_along(problem, last - 1) ||
        problem->lines.axes == 1u << last || run > longest_run ||
        !fg_problem_merge_axes(problem, ~0u, last - 1, last))
        return 1;
    problem->lines.axes &= ~(1u << last);
    return run;
}

bool fg_lines_applies(const fg_task *task, fg_reason *why)
{
    static const char *const kinds[] = {"a reduction",
                                        "a norm",
                                        "a softmax",
                                        "a spatial batchnorm_train",
                                        "batchnorm_train per activation",
                                        "a spatial batchnorm_backward",
                                        "batchnorm_backward per activation"};
    int kind = (int)task->problem->lines.kind;
    return kind == task->solver->variant ||
           fg_refuse(why, "needs %s, got %s", kinds[task->solver->variant], kinds[kind]);
}

bool fg_chain_can_measure(const fg_chain *chain, fg_reason *why)
{
    const fg_problem *conv = chain->links[0], *norm = chain->links[1];
    const fg_operand *stored = &conv->slots[fg_problem_result(conv)];
    if (!fg_is_float(conv->slots[FG_SLOT_X].dtype) || !fg_is_float(stored->dtype))
        return fg_refuse(why, "needs floats");
    fg_line_exprs exprs;
    fg_lines_part(norm, &exprs);
    bool same = norm->before.count == 1 && !exprs.early.count &&
                fg_lines_count(norm) == conv->shape[FG_AXIS_C];
    for (int axis = 0; axis < norm->rank; axis++)
        same &= fg_lines_run_along(norm, axis) || norm->shape[axis] == 1 ||
                norm->slots[chain->fed[1]].strides[axis] == stored->strides[FG_AXIS_C];
    return same || fg_refuse(why, "needs the convolution's channels to be normalised as they are");
}

void fg_norm_buffers(const fg_chain *chain, fg_buffer buffers[FG_MAX_SLOTS])
{
    for (int slot = 0; slot < FG_MAX_SLOTS; slot++)
        buffers[slot] = fg_link_slot(1, slot);
    buffers[chain->fed[1]] = fg_slot(fg_problem_result(chain->links[0]));
}
