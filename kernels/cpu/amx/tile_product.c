/* Tiles 0 to 3 hold the sums, row by row. 4 and 5 hold A, and 6 and 7 hold B. */
#include "kernels/cpu/amx/tiles.h"

static inline fg_tile_shapes shape_tiles(int step_bytes)
{
    fg_tile_shapes shapes = {.palette = 1};
    for (int tile = 0; tile < FG_TILE_COUNT; tile++) {
        shapes.row_bytes[tile] = (uint16_t)(tile / 2 == 2 ? step_bytes : FG_TILE_ROW_BYTES);
        shapes.rows[tile] = (uint8_t)(tile / 2 == 3 ? step_bytes / 4 : FG_TILE_SIDE);
    }
    return shapes;
}

void FG_NAME(fg_configure_tiles)(int step_bytes)
{
    const fg_tile_shapes shapes = shape_tiles(step_bytes);
    if (step_bytes)
        fg_tiles_configure(&shapes);
    else
        fg_tiles_release();
}

#define START(tile, across)                                                  \
    if (call->initial)                                                       \
        FG_TILE_LOAD(tiles, tile, call->initial + (across)*FG_TILE_SIDE, 0); \
    else                                                                     \
        FG_TILE_ZERO(tiles, tile)
#define FETCH(tile, streams, at, pitch)         \
    if (streams)                                \
        FG_TILE_STREAM(tiles, tile, at, pitch); \
    else                                        \
        FG_TILE_LOAD(tiles, tile, at, pitch)
#define FINISH(tile, down, across)                                                              \
    FG_TILE_STORE(tiles, tile, call->sums + ((down)*call->sum_pitch + (across)) * FG_TILE_SIDE, \
                  4 * call->sum_pitch)

/* A tile is not renamed, so each is loaded just after its last use. */
FG_INLINE void multiply(fg_dtype dtype, bool tall, bool wide, const fg_tile_call *call)
{
    FG_TILES(tiles, shape_tiles(call->step_bytes));
    START(0, 0);
    START(2, 0);
    if (wide) {
        START(1, 1);
        START(3, 1);
    }
    const fg_tile_call own = *call;
    uintptr_t ahead = own.ahead;
    int64_t line = 0;
    for (int64_t run = 0; run < own.run_count; run++) {
        int64_t at = own.runs[run];
        for (int64_t step = 0; step < own.run_steps; step++) {
            // NOLINTBEGIN(bugprone-branch-clone): the branches differ in their assembly
            FETCH(4, !own.streams_b, own.a[0] + at, own.a_pitch);
            FETCH(6, own.streams_b, own.b[0] + line, own.b_pitch);
            FG_TILE_MULTIPLY(tiles, dtype, 0, 4, 6);
            if (wide) {
                FETCH(7, own.streams_b, own.b[1] + line, own.b_pitch);
                FG_TILE_MULTIPLY(tiles, dtype, 1, 4, 7);
            }
            if (tall) {
                FETCH(5, !own.streams_b, own.a[1] + at, own.a_pitch);
                FG_TILE_MULTIPLY(tiles, dtype, 2, 5, 6);
            }
            // NOLINTEND(bugprone-branch-clone)
            if (tall && wide)
                FG_TILE_MULTIPLY(tiles, dtype, 3, 5, 7);
            for (int i = 0; i < own.ahead_lines; i++, ahead += FG_TILE_ROW_BYTES)
                __builtin_prefetch((const void *)ahead, 0, 2);
            at += own.step_bytes;
            line += own.b_step;
        }
    }
    FINISH(0, 0, 0);
    if (wide)
        FINISH(1, 0, 1);
    if (tall)
        FINISH(2, 1, 0);
    if (tall && wide)
        FINISH(3, 1, 1);
}

void FG_NAME(fg_multiply_tiles)(const fg_tile_call *call)
{
#ifdef FG_HAS_TILES
    if (call->a[1] && call->b[1] && call->dtype == FG_BF16)
        multiply(FG_BF16, true, true, call);
    else if (call->a[1] && call->b[1] && call->dtype == FG_U8)
        multiply(FG_U8, true, true, call);
    else
#endif
        multiply(call->dtype, call->a[1], call->b[1], call);
}
