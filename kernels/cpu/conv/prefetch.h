/* How the micro-kernel draws into cache what is wanted next: weights, or an epilogue's tensors. */
#pragma once

#include "kernels/cpu/conv/multiply.h"
#include "kernels/cpu/program.h"
#include "kernels/cpu/simd.h"

/* Fetches in a turn of a tile that is `vectors` wide. A narrow tile has no loads to spare. */
FG_INLINE int fg_fetches(int vectors) { return 2 * vectors > FG_PANEL_VECTORS ? 2 : vectors > 1; }

/* Spreads the fetching of `bytes` over a call whose runs have `depth` words in all. */
static inline void fg_fetch_ahead(fg_product_call *call, uintptr_t from, int bytes, int depth)
{
    int fetches = (int)fg_divide_up(call->row_count, FG_TILE_ROWS) * (depth / FG_UNROLLED_LINES) *
                  fg_fetches(call->columns / FG_LANES);
    call->ahead = from;
    call->ahead_step = fetches ? fg_min(FG_LINE_BYTES, (bytes + fetches - 1) / fetches) : 0;
}

typedef struct fg_stretch {
    uintptr_t first;
    int64_t bytes;
} fg_stretch;

typedef struct fg_stretches {
    int count;
    fg_stretch each[3];
} fg_stretches;

/* `count` of its `parts`, from the `first` on. */
static inline fg_stretch fg_stretch_part(fg_stretch whole, int64_t first, int64_t count,
                                         int64_t parts)
{
    const int64_t bytes = fg_divide_up(whole.bytes, parts);
    return (fg_stretch){whole.first + (uintptr_t)(first * bytes), count * bytes};
}

/* Shares the stretches among so many turns, which are no fewer. Some may get nothing. */
static inline fg_stretch fg_stretch_for_turn(const fg_stretches *all, int turn, int turns)
{
    const int each = all->count ? turns / all->count : 1;
    return turn / each < all->count ? fg_stretch_part(all->each[turn / each], turn % each, 1, each)
                                    : (fg_stretch){0};
}

/* The first few of a program's tensors in which the block's rows lie end to end. */
static inline void fg_list_stretches(const fg_cpu_program *program, const fg_cpu_block *block,
                                     fg_stretches *all)
{
    all->count = 0;
    for (unsigned slots = program->slots; slots && all->count < FG_COUNT(all->each);
         slots &= slots - 1) {
        const int slot = __builtin_ctz(slots);
        const int64_t *strides = program->strides[slot], bytes = program->element_bytes[slot];
        if (strides[block->axis] == 1 && strides[block->row_axis] == block->count)
            all->each[all->count++] =
                (fg_stretch){(uintptr_t)program->pointers[slot] +
                                 (uintptr_t)(fg_offset(strides, block->at, program->rank) * bytes),
                             block->rows * block->count * bytes};
    }
}
