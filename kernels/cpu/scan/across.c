/* An axis that is not the innermost. Each element of a line belongs to a scan of its own, whose
 * state waits in L1 for the next line. */
#include "kernels/cpu/scan/doubles.h"
#include "kernels/cpu/scan/stage.h"

typedef union states {
    double reals[FG_SCAN_WIDEST]; /* sums and products of floats, whose errors would build up */
    fg_states lanes[FG_SCAN_WIDEST / FG_LANES];
    fg_carry longs[FG_SCAN_WIDEST_LONGS];
} states;

FG_INLINE bool accumulates_reals(fg_kind kind) { return kind.type == FG_F32 && !fg_selects(kind); }

static void start(fg_kind kind, states *held, int64_t count)
{
    fg_carry empty = fg_empty_carry(kind);
    for (int64_t i = 0; i < count; i++) {
        if (accumulates_reals(kind))
            held->reals[i] = empty.real;
        else if (kind.type == FG_I64)
            held->longs[i] = empty;
        else if (i % FG_LANES == 0)
            held->lanes[i / FG_LANES] = fg_empty_states(kind);
    }
}

FG_INLINE void scan_reals(fg_kind kind, bool exclusive, const float *restrict in,
                          float *restrict out, int64_t count, double *restrict reals)
{
    int64_t i = 0;
    for (; i + FG_LANES <= count; i += FG_LANES)
        FG_EACH (half, 2) {
            const int64_t at = i + half * FG_WIDE_LANES;
            fg_doubles earlier, x = fg_widened(in + at);
            memcpy(&earlier, reals + at, sizeof earlier);
            const fg_doubles later = kind.reduction == FG_SUM ? earlier + x : earlier * x;
            memcpy(reals + at, &later, sizeof later);
            fg_store_narrowed(out + at, exclusive ? earlier : later);
        }
    for (; i < count; i++) {
        double earlier = reals[i]; /* NOLINT(clang-analyzer-core.uninitialized.Assign) */
        reals[i] = kind.reduction == FG_SUM ? earlier + in[i] : earlier * in[i];
        out[i] = (float)(exclusive ? earlier : reals[i]);
    }
}

FG_INLINE fg_states scan_vector(fg_kind kind, bool exclusive, fg_floats x, int64_t position,
                                fg_states *held)
{
    fg_states earlier = *held;
    fg_states later = fg_scan_lanes(kind, earlier, x, fg_splat_int((int32_t)position));
    held->values = later.values;
    if (kind.indexed)
        held->positions = later.positions;
    return exclusive ? earlier : later;
}

FG_INLINE void scan_lanes(fg_kind kind, bool exclusive, fg_scan_line line, int64_t count,
                          int64_t position, fg_states *lanes)
{
    const float *in = line.in;
    float *out = line.out;
    int64_t i = 0;
    for (; i + FG_LANES <= count; i += FG_LANES, lanes++) {
        fg_states result = scan_vector(kind, exclusive, fg_load(in + i), position, lanes);
        fg_store(out + i, result.values);
        for (int half = 0; half < 2 && kind.indexed; half++) {
            fg_longs wide = fg_half_as_longs(result.positions, half);
            memcpy(line.positions + i + half * FG_LANES / 2, &wide, sizeof wide);
        }
    }
    if (i == count)
        return;
    fg_floats x = fg_load_part(FG_F32, in + i, count - i);
    fg_states result = scan_vector(kind, exclusive, x, position, lanes);
    fg_store_part(FG_F32, out + i, result.values, count - i);
    for (int lane = 0; lane < count - i && kind.indexed; lane++)
        line.positions[i + lane] = result.positions[lane];
}

/* Scans `count` 32-bit elements of a line, from `first` on. */
FG_INLINE void scan_stretch(fg_kind kind, bool exclusive, fg_scan_line line, int64_t first,
                            int64_t count, int64_t position, states *held)
{
    line = (fg_scan_line){(const float *)line.in + first, (float *)line.out + first,
                          line.positions + (kind.indexed ? first : 0)};
    if (accumulates_reals(kind))
        scan_reals(kind, exclusive, line.in, line.out, count, held->reals + first);
    else
        scan_lanes(kind, exclusive, line, count, position, held->lanes + first / FG_LANES);
}

FG_INLINE void scan_lines(fg_kind kind, fg_scan scan, const fg_piece *piece,
                          const fg_cpu_block *block, states *held)
{
    int64_t count = block->count, rows = block->rows, origin = block->at[block->row_axis];
    bool apart = piece->in_pitch != count;
    int64_t step = apart || piece->first.wanted ? FG_STRETCH_ACROSS : count;
    for (int64_t done = 0; done < rows; done++) {
        int64_t row = scan.reverse ? rows - 1 - done : done;
        fg_scan_line line = fg_piece_line(kind, piece, row);
        for (int64_t i = 0; kind.type == FG_I64 && i < count; i++)
            fg_scan_one(kind, scan.exclusive, line, i, origin + row, &held->longs[i]);
        for (int64_t i = 0; kind.type != FG_I64 && i < count; i += step) {
            int64_t stretch = fg_min(count - i, step);
            if (apart)
                fg_prefetch_below(FG_F32, scan, (const float *)line.in + i, piece->in_pitch,
                                  stretch);
            for (int64_t k = 0; line.wanted && k < stretch; k += 16)
                fg_prefetch_far(line.wanted, 4 * (i + k));
            scan_stretch(kind, scan.exclusive, line, i, stretch, origin + row, held);
        }
    }
}

void FG_NAME(fg_scan_across)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_scan_parameters *given = argument;
    fg_stage stage;
    fg_stage_divide(given, &stage);
    states held;
    const fg_cpu_block whole = fg_tiling_block(&given->tiling, item);
    start(fg_kind_of(given), &held, whole.count);
    for (int64_t done = 0; done < whole.rows;) {
        fg_cpu_block block = fg_lines_after(given, whole, done);
        done += block.rows;
        fg_piece piece = fg_piece_open(given, block, true, &stage);
        fg_piece_want(given, &block, &piece);
        if (given->type == FG_I64)
            FG_WITH_REDUCTION(FG_I64, given, scan_lines, given->scan, &piece, &block, &held);
        else
            FG_WITH_LANE_KIND(given, scan_lines, given->scan, &piece, &block, &held);
        fg_piece_close(given, block, &piece, &stage);
    }
    fg_end_streams();
}
