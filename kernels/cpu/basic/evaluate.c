/* Runs a program over a block, a chunk at a time: each instruction passes over the whole chunk, so
 * decoding it costs little and its loop is all vector work. Short lines are packed end to end.
 * Tensors whose lines are whole vectors are read and written in place. */
#include "base/integer.h"
#include "kernels/cpu/basic/arithmetic.h"
#include "kernels/cpu/basic/transfer.h"

/* The part of the block that is in the registers. */
typedef struct piece {
    const fg_cpu_program *program;
    const fg_cpu_block *block;
    int64_t offsets[FG_MAX_SLOTS]; /* of the block's first element */
    int64_t column, row, count, rows;
    int64_t joined; /* rows of the block in each of the piece's */
} piece;

FG_INLINE fg_dtype lane_type(fg_dtype dtype)
{
    return fg_is_float(dtype) ? FG_F32 : dtype == FG_I64 ? FG_I64 : FG_I32;
}

FG_INLINE fg_view slot_view(const piece *part, int slot, fg_dtype dtype)
{
    const int64_t *strides = part->program->strides[slot];
    fg_view view = {NULL, dtype, strides[part->block->axis],
                    strides[part->block->row_axis] * part->joined};
    int64_t offset = part->offsets[slot] + part->column * view.stride + part->row * view.row_stride;
    view.first = fg_element_at(dtype, part->program->pointers[slot], offset);
    return view;
}

FG_INLINE fg_view array_view(const piece *part, const void *array, fg_dtype dtype)
{
    int64_t pitch = part->block->pitch * part->joined;
    dtype = lane_type(dtype);
    return (fg_view){fg_element_at(dtype, array, part->row * pitch + part->column), dtype, 1,
                     pitch};
}

FG_INLINE bool lies_as_register(const piece *part, const fg_view *view)
{
    return fg_element_bytes(view->dtype) >= 4 && view->stride == 1 &&
           (part->rows == 1 || view->row_stride == part->count) &&
           (part->count * part->rows & (FG_LANES - 1)) == 0;
}

FG_INLINE bool lies_in_lines(const piece *part, const fg_cpu_step *step, const fg_view *view)
{
    return step->in_lines && view->dtype == FG_F32 && view->stride == 1 &&
           part->count % FG_LANES == 0;
}

/* The pitch matters only to float arithmetic. */
FG_INLINE fg_chunk packed(const piece *part, const void *data)
{
    return (fg_chunk){data, -1, 4 * part->count};
}

FG_INLINE fg_chunk fill(void *room, int64_t bits)
{
    fg_store(room, (fg_floats)(bits + (fg_longs){0}));
    return (fg_chunk){room, 0};
}

FG_INLINE fg_chunk read_chunk(const piece *part, const fg_cpu_step *step, fg_view view, char *room)
{
    if (part->joined > 1 && !view.row_stride) {
        FG_NAME(fg_view_read)(&view, room, part->block->count, part->joined);
        return (fg_chunk){room, -1, 0};
    }
    if (lies_as_register(part, &view))
        return packed(part, view.first);
    if (lies_in_lines(part, step, &view))
        return (fg_chunk){view.first, -1, 4 * view.row_stride};
    if (view.stride == 0 && (part->rows == 1 || view.row_stride == 0)) {
        view.row_stride = 0;
        FG_NAME(fg_view_read)(&view, room, FG_LANES, 1);
        return (fg_chunk){room, 0};
    }
    /* A line that repeats is gathered once. */
    if (step->in_lines && view.stride > 1 && !view.row_stride && part->count % FG_LANES == 0) {
        FG_NAME(fg_view_read)(&view, room, part->count, 1);
        return (fg_chunk){room, -1, 0};
    }
    /* Whatever the stack held in the spare lanes could be subnormal, and so slow. */
    int64_t count = part->count * part->rows;
    if (count & (FG_LANES - 1))
        memset(room + count * fg_element_bytes(lane_type(view.dtype)), 0, sizeof(fg_floats));
    FG_NAME(fg_view_read)(&view, room, part->count, part->rows);
    return packed(part, room);
}

/* `registers` begins with one that is kept for this function. */
FG_INLINE void write_chunk(const piece *part, fg_view view, fg_chunk value, char *registers)
{
    if (value.data == view.first)
        return;
    /* Short lines are read past their end, for which only a register has room. */
    bool in_place =
        (uintptr_t)value.data - (uintptr_t)registers >= (uintptr_t)part->program->stack_bytes;
    bool overreads = part->count < FG_LANES || (view.stride != 1 && part->count % FG_LANES);
    if (!value.mask || (in_place && overreads)) {
        int64_t bytes = part->count * part->rows * fg_element_bytes(lane_type(view.dtype));
        for (int64_t i = 0; i < bytes; i += sizeof(fg_floats))
            memcpy(registers + i, value.data + (i & value.mask), sizeof(fg_floats));
        value.data = registers;
    }
    FG_NAME(fg_view_write)(&view, value.data, part->count, part->rows);
}

/* Where a computed value goes: straight to the memory that is to receive it, if that will do. */
FG_INLINE fg_chunk destination(const piece *part, const fg_cpu_step *step, bool last, void *room)
{
    if (step->sink < 0 && !(last && part->block->values))
        return packed(part, room);
    fg_view view = step->sink >= 0 ? slot_view(part, step->sink, lane_type(step->type))
                                   : array_view(part, part->block->values, step->type);
    if (lies_in_lines(part, step, &view) && !lies_as_register(part, &view))
        return (fg_chunk){view.first, -1, 4 * view.row_stride};
    return packed(part, lies_as_register(part, &view) ? view.first : room);
}

/* Where the piece lies in one stretch of the streamed tensor, what lies some pieces further on. */
FG_INLINE const void *find_ahead(const piece *part)
{
    enum { DISTANCE = 8192 };
    if (part->program->streamed < 0)
        return NULL;
    fg_view view = slot_view(part, part->program->streamed, FG_F32);
    bool stretch = view.stride == 1 && (part->rows == 1 || view.row_stride == part->count);
    return stretch ? (const void *)((uintptr_t)view.first + DISTANCE) : NULL;
}

FG_INLINE void compute(const piece *part, const fg_cpu_step *step, const fg_chunk *values,
                       fg_chunk to)
{
    bool apart = to.pitch != 4 * part->count;
    FG_EACH (i, 3) {
        fg_chunk operand = values[step->operands[i]];
        apart |= operand.mask && operand.pitch != 4 * part->count;
    }
    int64_t count = apart ? part->count : fg_round_up(part->count * part->rows, FG_LANES);
    FG_NAME(fg_compute)
    (part->program, step, values, count, apart ? part->rows : 1, find_ahead(part));
}

static void run_piece(const piece *part, char *registers)
{
    fg_chunk values[FG_MAX_INSTRUCTIONS];
    const fg_cpu_program *program = part->program;
    const fg_cpu_block *block = part->block;
    int last = program->step_count - 1;
    for (int i = 0; i <= last; i++) {
        const fg_cpu_step *step = &program->steps[i];
        char *room = registers + step->place * program->register_bytes;
        switch (step->opcode) {
        case FG_ANCHOR:
            values[i] = read_chunk(part, step, array_view(part, block->anchors, step->type), room);
            break;
        case FG_POSITION:
            values[i] = read_chunk(part, step, array_view(part, block->positions, FG_I64), room);
            break;
        case FG_LOAD:
            values[i] = read_chunk(part, step, slot_view(part, step->slot, step->type), room);
            break;
        case FG_CONSTANT:
            values[i] = fill(room, step->filler);
            break;
        case FG_STORE:
            write_chunk(part, slot_view(part, step->slot, step->type), values[step->operands[0]],
                        registers);
            continue;
        default:
            values[i] = destination(part, step, i == last, room);
            compute(part, step, values, values[i]);
        }
        if (i == last && block->values)
            write_chunk(part, array_view(part, block->values, step->type), values[i], registers);
    }
}

/* A program that only stores its anchors needs no registers. Gives whether that is done. */
static bool store_bare(piece *part)
{
    const fg_cpu_step *steps = part->program->steps;
    const fg_cpu_block *block = part->block;
    if (part->program->step_count != 2 || steps[0].opcode != FG_ANCHOR ||
        steps[1].opcode != FG_STORE || fg_element_bytes(steps[1].type) != 4 ||
        block->count < FG_LANES)
        return false;
    part->row = part->column = 0;
    fg_view view = slot_view(part, steps[1].slot, steps[1].type);
    if (view.stride != 1 && view.stride != 2)
        return false;
    FG_NAME(fg_view_write_lines)(&view, block->anchors, block->pitch, block->count, block->rows);
    return true;
}

/* A lone operation on adjacent f32 needs no registers, and takes the block whole. Where the rows of
 * each tensor are `joinable`, as they lie end to end or repeat, several make a line of whole
 * vectors. Gives whether that is done. */
static bool run_in_place(piece *part, bool joinable, char *registers)
{
    enum { SHORTEST_LINE = 256 };
    const int64_t count = part->block->count, rows = part->block->rows;
    int64_t joined = 1;
    while (joinable && count % FG_LANES && rows % (2 * joined) == 0 &&
           (joined * count % FG_LANES || joined * count < SHORTEST_LINE))
        joined *= 2;
    if (joined * count % FG_LANES || (joined > 1 && joined * count > part->program->chunk))
        return false;
    part->row = part->column = 0;
    part->joined = joined;
    part->count = count * joined;
    part->rows = rows / joined;
    run_piece(part, registers);
    return true;
}

void FG_NAME(fg_evaluate)(const fg_cpu_program *program, const fg_cpu_block *block)
{
    char *registers = __builtin_alloca_with_align((size_t)program->stack_bytes, 512); /* bits */
    piece part;
    part.program = program;
    part.block = block;
    int64_t count = block->count, rows = block->rows;
    bool crosswise = false, adjacent = true;
    part.joined = 1;
    bool joinable = block->pitch == count || (!block->anchors && !block->values);
    for (unsigned slots = program->slots; slots; slots &= slots - 1) {
        int slot = __builtin_ctz(slots);
        const int64_t *strides = program->strides[slot];
        part.offsets[slot] = fg_offset(strides, block->at, program->rank);
        crosswise |= strides[block->axis] > 1 && strides[block->row_axis] == 1;
        adjacent &= strides[block->axis] == 1;
        joinable &= strides[block->row_axis] == count || !strides[block->row_axis];
    }
    /* Only the stored value can skip its register, not also the block's `values`. */
    const bool lone = program->is_one_operation && adjacent && program->stores == !block->values;
    if (store_bare(&part) || (lone && run_in_place(&part, joinable, registers)))
        return;
    if (count * rows > program->chunk) {
        /* A tensor that lies across the lines is moved a cache line at a time. */
        bool square = crosswise && rows >= FG_LANES && program->chunk >= 16 * 16;
        count = fg_min(count, square ? program->chunk / 16 & -16 : program->chunk);
        rows = program->chunk / (int)count;
        /* Pieces of whole vectors are read and written in place. */
        int64_t unit = rows > 16 ? 16 : FG_LANES / fg_min(count & -count, FG_LANES);
        rows = rows > unit ? rows & -unit : rows;
    }
    for (part.row = 0; part.row < block->rows; part.row += rows) {
        part.rows = fg_min(rows, block->rows - part.row);
        for (part.column = 0; part.column < block->count; part.column += count) {
            part.count = fg_min(count, block->count - part.column);
            run_piece(&part, registers);
        }
    }
}
