/* Runs an fg_code_program over a block, a vector of bytes at a time. */
#include "kernels/cpu/basic/finish.h"

enum { PARTS = 4, WIDTH = PARTS * FG_LANES }; /* vectors of lanes, and bytes, in a vector */

typedef struct tensors {
    fg_block_lines source, residual, results[FG_MOST_CODE_RESULTS];
} tensors;

/* Some columns of a block. */
typedef struct strip {
    int64_t column, count;
    int parts;
} strip;

FG_INLINE fg_floats translate(const fg_code_table *table, fg_floats codes)
{
    return table->is_identity ? codes : fg_look_up(table->entries, codes);
}

FG_INLINE fg_floats load_codes(fg_block_lines lines, int64_t row, strip part)
{
    const char *from = lines.first + row * lines.pitch + part.column;
    return part.count == WIDTH ? fg_load((const float *)from) : fg_load_bytes(from, part.count);
}

FG_INLINE void store_codes(fg_block_lines lines, int64_t row, strip part, fg_floats codes)
{
    char *to = lines.first + row * lines.pitch + part.column;
    if (part.count == WIDTH)
        fg_store((float *)to, codes);
    else
        fg_store_first(to, codes, part.count);
}

FG_INLINE fg_floats decode(const void *codes, int part)
{
    fg_ints lanes = fg_extend_bytes(FG_U8, (const char *)codes + part * FG_LANES);
    return __builtin_convertvector(lanes, fg_floats);
}

/* `values` are the addend's. */
FG_INLINE fg_floats add_residual(const fg_code_program *codes, fg_block_lines residual, int64_t row,
                                 strip part, fg_floats values[PARTS])
{
    fg_floats staged;
    const void *from = residual.first + row * residual.pitch + part.column;
    if (part.count != part.parts * FG_LANES) {
        staged = load_codes(residual, row, part);
        from = &staged;
    }
    FG_EACH (i, part.parts)
        values[i] = fg_fma(decode(from, i), fg_splat(codes->residual_factor),
                           fg_fma(values[i], fg_splat(codes->factor), fg_splat(codes->offset)));
    return fg_encode(values);
}

/* The commonest forms have loops of their own, with nothing to decide in them. */
typedef enum form { ROUNDED, ADDED, ANY } form;

static form form_of(const fg_cpu_program *program)
{
    if (FG_IS_LEAN)
        return ANY;
    const fg_code_program *codes = &program->codes;
    if (codes->source >= 0 || codes->is_signed || !program->usual.of_integers ||
        codes->result_count > 1 || !codes->results->table.is_identity)
        return ANY;
    return codes->residual < 0 ? ROUNDED : codes->addend.is_identity ? ADDED : ANY;
}

FG_INLINE void finish_any(const fg_code_program *codes, const tensors *at, int64_t row, strip part,
                          fg_floats values[PARTS])
{
    FG_EACH (i, part.parts)
        if (codes->is_signed)
            values[i] = fg_round(fg_select(fg_is_nan(values[i]), fg_splat(0), values[i])) + 128;
    fg_floats first = codes->source < 0 ? fg_encode(values) : load_codes(at->source, row, part);
    if (codes->source >= 0 && codes->is_signed)
        first = (fg_floats)((fg_bits)first ^ 0x80808080u);
    fg_floats sum = first;
    if (codes->residual >= 0) {
        fg_floats addend = translate(&codes->addend, first);
        FG_EACH (i, part.parts)
            values[i] = decode(&addend, i);
        sum = add_residual(codes, at->residual, row, part, values);
    }
    for (int i = 0; i < codes->result_count; i++)
        store_codes(
            at->results[i], row, part,
            translate(&codes->results[i].table, codes->results[i].follows_sum ? sum : first));
}

FG_INLINE void finish_strip(form kind, const fg_cpu_program *program, const fg_cpu_block *block,
                            tensors at, strip part)
{
    const fg_code_program *codes = &program->codes;
    bool has_sums = kind != ANY || codes->source < 0;
    bool of_integers = kind != ANY || program->usual.of_integers;
    fg_affine affine[PARTS] = {0};
    FG_EACH (i, part.parts)
        if (has_sums)
            affine[i] = fg_load_affine(program, block->at[FG_AXIS_C] + part.column + i * FG_LANES,
                                       part.count - i * FG_LANES);
    const float *sums = block->anchors;
    const int64_t rows = block->rows, pitch = block->pitch;
    for (int64_t row = 0; row < rows; row++) {
        fg_floats values[PARTS] = {0};
        FG_EACH (i, part.parts)
            if (has_sums)
                values[i] =
                    fg_apply_affine(affine[i], of_integers,
                                    fg_load(sums + row * pitch + part.column + i * FG_LANES));
        if (kind == ANY) {
            finish_any(codes, &at, row, part, values);
        } else if (kind == ROUNDED) {
            store_codes(at.results[0], row, part, fg_encode(values));
        } else {
            FG_EACH (i, part.parts)
                values[i] = fg_round(fg_lesser(fg_greater(values[i], fg_splat(0)), fg_splat(255)));
            store_codes(at.results[0], row, part,
                        add_residual(codes, at.residual, row, part, values));
        }
    }
}

FG_INLINE void finish_strips(form kind, const fg_cpu_program *program, const fg_cpu_block *block,
                             const tensors *at)
{
    int64_t column = 0, left = block->count;
    for (; left >= WIDTH; left -= WIDTH, column += WIDTH)
        finish_strip(kind, program, block, *at, (strip){column, WIDTH, PARTS});
    if (left > 3 * FG_LANES)
        finish_strip(kind, program, block, *at, (strip){column, left, 4});
    else if (left > 2 * FG_LANES)
        finish_strip(kind, program, block, *at, (strip){column, left, 3});
    else if (left > FG_LANES)
        finish_strip(kind, program, block, *at, (strip){column, left, 2});
    else if (left > 0)
        finish_strip(kind, program, block, *at, (strip){column, left, 1});
}

void FG_NAME(fg_finish_codes)(const fg_cpu_program *program, const fg_cpu_block *block)
{
    const fg_code_program *codes = &program->codes;
    if (block->axis != (codes->source < 0 ? FG_AXIS_C : program->rank - 1)) {
        FG_NAME(fg_evaluate)(program, block);
        return;
    }
    tensors at = {fg_lines_of(program, block, codes->source, FG_U8),
                  fg_lines_of(program, block, codes->residual, FG_U8)};
    for (int i = 0; i < codes->result_count; i++)
        at.results[i] = fg_lines_of(program, block, codes->results[i].slot, FG_U8);
    form kind = form_of(program);
    if (kind == ROUNDED)
        finish_strips(ROUNDED, program, block, &at);
    else if (kind == ADDED)
        finish_strips(ADDED, program, block, &at);
    else
        finish_strips(ANY, program, block, &at);
}
