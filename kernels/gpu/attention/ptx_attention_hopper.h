// Thin wrappers of the Hopper instructions that attention alone uses. Its products have KEYS and
// SLICE columns, which are any multiples of 16.
#pragma once

#include "kernels/gpu/gemm/ptx_hopper.h"

// Starts to copy the box at (x, y, z, w) of a tiled map.
FG_DEVICE void head_copy_start(void *to, const void *map, u64 *barrier, int x, int y, int z, int w)
{
    asm volatile(
        FG_TENSOR_COPY("4d", "") " [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(shared_address(to)),
        "l"(map), "r"(shared_address(barrier)), "r"(x), "r"(y), "r"(z), "r"(w)
        : "memory");
}

// A warpgroup waits until one other has given it the turn.
FG_DEVICE void turn_wait(int warpgroup)
{
    asm volatile("bar.sync %0, 256;" ::"r"(1 + warpgroup) : "memory");
}
FG_DEVICE void turn_give(int warpgroup)
{
    asm volatile("bar.arrive %0, 256;" ::"r"(1 + warpgroup) : "memory");
}

// The numbers of the operands that hold a lane's sums, after those of the first tile.
// clang-format off
#define FG_TILES_16(X)
#define FG_TILES_32(X) X(14, 15, 16, 17, 18, 19, 20, 21)
#define FG_TILES_48(X) FG_TILES_32(X) X(22, 23, 24, 25, 26, 27, 28, 29)
#define FG_TILES_64(X) FG_TILES_48(X) X(30, 31, 32, 33, 34, 35, 36, 37)
#define FG_TILES_80(X) FG_TILES_64(X) X(38, 39, 40, 41, 42, 43, 44, 45)
#define FG_TILES_96(X) FG_TILES_80(X) X(46, 47, 48, 49, 50, 51, 52, 53)
#define FG_TILES_112(X) FG_TILES_96(X) X(54, 55, 56, 57, 58, 59, 60, 61)
#define FG_TILES_128(X) FG_TILES_112(X) X(62, 63, 64, 65, 66, 67, 68, 69)
#define FG_TILES_144(X) FG_TILES_128(X) X(70, 71, 72, 73, 74, 75, 76, 77)
#define FG_TILES_160(X) FG_TILES_144(X) X(78, 79, 80, 81, 82, 83, 84, 85)
#define FG_TILES_176(X) FG_TILES_160(X) X(86, 87, 88, 89, 90, 91, 92, 93)
#define FG_TILES_192(X) FG_TILES_176(X) X(94, 95, 96, 97, 98, 99, 100, 101)
#define FG_TILES_208(X) FG_TILES_192(X) X(102, 103, 104, 105, 106, 107, 108, 109)
#define FG_TILES_224(X) FG_TILES_208(X) X(110, 111, 112, 113, 114, 115, 116, 117)
#define FG_TILES_240(X) FG_TILES_224(X) X(118, 119, 120, 121, 122, 123, 124, 125)
#define FG_TILES_256(X) FG_TILES_240(X) X(126, 127, 128, 129, 130, 131, 132, 133)
// clang-format on
#define FG_TILE_NAMES(a, b, c, d, e, f, g, h) \
    ", %" #a ", %" #b ", %" #c ", %" #d ", %" #e ", %" #f ", %" #g ", %" #h
#define FG_TILE_SUMS(a, ...)                                                      \
    , "+f"(sums[a - 6]), "+f"(sums[a - 5]), "+f"(sums[a - 4]), "+f"(sums[a - 3]), \
        "+f"(sums[a - 2]), "+f"(sums[a - 1]), "+f"(sums[a]), "+f"(sums[a + 1])

// The inputs are listed as outputs so that they come first, with the same numbers for every n.
#define FG_TILES_PRODUCT(n, type, operands, ...)                                                   \
    asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %0, 0;"                                     \
                 "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type                   \
                 " {%6, %7, %8, %9, %10, %11, %12, %13" FG_TILES_##n(FG_TILE_NAMES) "}, " operands \
                                                                                    "; }"          \
                 : "+r"(adds), "+l"(b), __VA_ARGS__ FG_TILE_SUMS(6) FG_TILES_##n(FG_TILE_SUMS))
#define FG_ATTENTION_PRODUCT(n, ...)             \
    if constexpr (same_type<Element, f16>)       \
        FG_TILES_PRODUCT(n, "f16", __VA_ARGS__); \
    else                                         \
        FG_TILES_PRODUCT(n, "bf16", __VA_ARGS__)

// Starts sums = a * b, or sums += a * b if `adds`, from descriptors of rows of features.
FG_DEVICE void scores_start(f32 *sums, u64 a, u64 b, int adds)
{
    u32 unused[3] = {};
    FG_ATTENTION_PRODUCT(KEYS, "%2, %1, adds, 1, 1, 0, 0", "+l"(a), "+r"(unused[0]),
                         "+r"(unused[1]), "+r"(unused[2]));
}

// The same with each wave's rows of a held in registers, and with a row of b for each key.
FG_DEVICE void values_start(f32 *sums, Pack<u32, 4> a, u64 b, int adds)
{
    FG_ATTENTION_PRODUCT(SLICE, "{%2, %3, %4, %5}, %1, adds, 1, 1, 1", "+r"(a.at[0]), "+r"(a.at[1]),
                         "+r"(a.at[2]), "+r"(a.at[3]));
}
