/* A block of a product by the micro-kernel. For each chunk of the sum, each panel of B is packed
 * and then used at once by all the block's rows, so nothing packed leaves the core's own cache. */
#include <math.h>

#include "kernels/cpu/matmul/pack.h"
#include "kernels/cpu/sums.h"

typedef struct worker {
    const fg_matmul_parameters *given;
    fg_cpu_block block;
    fg_factor a, b;
    float *panel, *sums, *copied_rows;
    double *totals;
    fg_product_call call;
    fg_run run;
    int64_t a_rows[FG_MATMUL_ROWS], sum_rows[FG_MATMUL_ROWS], result_rows[FG_MATMUL_ROWS];
} worker;

static void take_rows(worker *self, int64_t first_term, int64_t terms)
{
    const fg_matmul_parameters *given = self->given;
    fg_factor a = fg_factor_from(self->a, 0, first_term);
    self->run.length = (int32_t)fg_divide_up(terms, fg_word_parts(self->call.word));
    self->call.a = given->copies_rows ? (const char *)self->copied_rows : a.first;
    if (!given->copies_rows)
        return;
    int64_t pitch = fg_spread_pitch(given->chunk);
    FG_NAME(fg_matmul_pack_rows)(&a, self->block.rows, terms, pitch, self->copied_rows);
}

/* Moves the f32 sums of many chunks to totals in f64 or, at the end, the whole back. */
static void settle(const worker *self, float *sums, int columns, bool first, bool last)
{
    double *totals = self->totals + (sums - self->sums);
    for (int64_t row = 0; row < self->block.rows; row++) {
        for (int64_t i = self->sum_rows[row]; i < self->sum_rows[row] + columns; i++) {
            totals[i] = (first ? 0 : totals[i]) + sums[i];
            sums[i] = last ? (float)totals[i] : 0;
        }
    }
}

static void multiply_and_store(worker *self, int64_t column, int columns)
{
    const fg_matmul_parameters *given = self->given;
    float scale[FG_PANEL_WIDTH], shift[FG_PANEL_WIDTH];
    for (int i = 0; i < FG_PANEL_WIDTH; i++) {
        scale[i] = given->scale;
        shift[i] = -0.0f;
    }
    const int64_t *strides = given->after.strides[given->scaled_result];
    fg_finish finish = {scale,
                        shift,
                        .result = (float *)given->after.pointers[given->scaled_result] +
                                  fg_offset(strides, self->block.at, given->tiling.rank) + column,
                        .result_rows = self->result_rows,
                        .low = -INFINITY,
                        .high = INFINITY,
                        .last_lanes = (columns - 1) % FG_LANES + 1};
    fg_product_call call = self->call;
    call.finish = &finish;
    FG_NAME(fg_multiply)(&call);
}

static void add_panel(worker *self, int64_t first_term, int64_t terms, int64_t column)
{
    const fg_matmul_parameters *given = self->given;
    int columns = (int)fg_min(FG_PANEL_WIDTH, self->block.count - column);
    fg_factor b = fg_factor_from(self->b, column, first_term);
    FG_NAME(fg_matmul_pack_panel)(&b, columns, terms, self->panel);

    int64_t chunks = first_term / given->chunk + 1;
    bool last = first_term + terms == given->matmul.depth;
    /* Sums that wait for another chunk lie panel after panel. */
    float *sums = self->sums + (last && chunks == 1 ? 0 : column * self->block.rows);
    self->call.sums = sums;
    self->call.columns = (int)fg_round_up(columns, FG_LANES);
    self->call.add = chunks > 1;
    if (last && given->scaled_result >= 0 && fg_can_finish(FG_NAME(fg_isa), columns)) {
        multiply_and_store(self, column, columns);
        return;
    }
    FG_NAME(fg_multiply)(&self->call);
    if (given->has_totals && (last || chunks % FG_MOST_PARTIAL_SUMS == 0))
        settle(self, sums, columns, chunks <= FG_MOST_PARTIAL_SUMS, last);
    if (!last)
        return;
    fg_cpu_block piece = self->block;
    piece.at[piece.axis] += column;
    piece.count = columns;
    piece.anchors = sums;
    given->after.run(&given->after, &piece);
}

static void start(worker *self, const fg_matmul_parameters *given, size_t item, char *room)
{
    self->given = given;
    self->block = fg_tiling_block(&given->tiling, item);
    self->block.pitch = fg_min(FG_PANEL_WIDTH, fg_round_up(self->block.count, FG_LANES));
    self->a = fg_factor_of(given, FG_SLOT_A, &self->block);
    self->b = fg_factor_of(given, FG_SLOT_B, &self->block);
    self->panel = (float *)(room + given->room.panel);
    self->sums = (float *)(room + given->room.sums);
    self->totals = (double *)(room + given->room.totals);
    self->copied_rows = (float *)(room + given->room.rows);
    self->run = (fg_run){0};
    self->call = (fg_product_call){fg_is_float(self->a.dtype) ? FG_WORD_F32 : FG_WORD_I16_PAIR,
                                   .rows = self->a_rows,
                                   .row_count = self->block.rows,
                                   .step = FG_WORD_BYTES,
                                   .runs = &self->run,
                                   .run_count = 1,
                                   .panel = self->panel,
                                   .sum_rows = self->sum_rows,
                                   .ahead = (uintptr_t)self->panel};
    int64_t a_pitch = given->copies_rows ? fg_spread_pitch(given->chunk) : self->a.stride;
    int64_t result_pitch = given->scaled_result < 0
                               ? 0
                               : given->after.strides[given->scaled_result][self->block.row_axis];
    for (int64_t row = 0; row < self->block.rows; row++) {
        self->a_rows[row] = row * a_pitch * FG_WORD_BYTES;
        self->sum_rows[row] = row * self->block.pitch;
        self->result_rows[row] = row * result_pitch;
    }
}

void FG_NAME(fg_matmul_panels)(const void *argument, size_t item, size_t thread)
{
    const fg_matmul_parameters *given = argument;
    worker self;
    start(&self, given, item, given->scratch + (int64_t)thread * given->room.bytes);
    for (int64_t first = 0; first < given->matmul.depth; first += given->chunk) {
        int64_t terms = fg_min(given->chunk, given->matmul.depth - first);
        take_rows(&self, first, terms);
        for (int64_t column = 0; column < self.block.count; column += FG_PANEL_WIDTH)
            add_panel(&self, first, terms, column);
    }
}
