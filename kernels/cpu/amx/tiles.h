/* AMX's operations on its eight tiles. Outside the AVX-512 kernels each is a twin in plain C, so
 * that any machine can test what is built on them. A tile's number must be a literal. */
#pragma once

#include "kernels/cpu/amx/tile_product.h"
#include "kernels/cpu/elements.h"

enum { FG_TILE_COUNT = 8 };

/* As LDTILECFG reads it. */
typedef struct fg_tile_shapes {
    _Alignas(64) uint8_t palette;
    uint8_t reserved[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} fg_tile_shapes;

#ifdef FG_HAS_TILES

typedef struct fg_tiles {
    char unused;
} fg_tiles;

FG_INLINE void fg_tiles_configure(const fg_tile_shapes *shapes)
{
    __asm__ volatile("ldtilecfg %0" : : "m"(*shapes));
}

FG_INLINE void fg_tiles_release(void) { __asm__ volatile("tilerelease"); }

#define FG_TILES(name, shapes) (void)(shapes)
#define FG_TILE_MOVE(instruction, at, pitch) \
    __asm__ volatile(instruction : : "r"(at), "r"((int64_t)(pitch)) : "memory")
#define FG_TILE_ZERO(tiles, tile) __asm__ volatile("tilezero %%tmm" #tile ::)
#define FG_TILE_LOAD(tiles, tile, at, pitch) \
    FG_TILE_MOVE("tileloadd (%0,%1), %%tmm" #tile, at, pitch)
/* For what will not be read again while it is in the first level of cache. */
#define FG_TILE_STREAM(tiles, tile, at, pitch) \
    FG_TILE_MOVE("tileloaddt1 (%0,%1), %%tmm" #tile, at, pitch)
#define FG_TILE_STORE(tiles, tile, at, pitch) \
    FG_TILE_MOVE("tilestored %%tmm" #tile ", (%0,%1)", at, pitch)
#define FG_TILE_DOT(name, sums, a, b) \
    ({ __asm__ volatile(name " %%tmm" #b ", %%tmm" #a ", %%tmm" #sums ::); })
#define FG_TILE_MULTIPLY(tiles, dtype, sums, a, b)             \
    ((dtype) == FG_BF16 ? FG_TILE_DOT("tdpbf16ps", sums, a, b) \
     : (dtype) == FG_U8 ? FG_TILE_DOT("tdpbusd", sums, a, b)   \
                        : FG_TILE_DOT("tdpbssd", sums, a, b))

#else

typedef struct fg_tiles {
    fg_tile_shapes shapes;
    uint8_t data[FG_TILE_COUNT][FG_TILE_SIDE][FG_TILE_ROW_BYTES];
} fg_tiles;

static inline void fg_tiles_configure(const fg_tile_shapes *shapes) { (void)shapes; }
static inline void fg_tiles_release(void) {}

static inline void fg_tile_load(fg_tiles *tiles, int tile, const void *from, int64_t pitch)
{
    for (int row = 0; row < tiles->shapes.rows[tile]; row++)
        memcpy(tiles->data[tile][row], (const char *)from + row * pitch,
               tiles->shapes.row_bytes[tile]);
}

static inline void fg_tile_store(const fg_tiles *tiles, int tile, void *to, int64_t pitch)
{
    for (int row = 0; row < tiles->shapes.rows[tile]; row++)
        memcpy((char *)to + row * pitch, tiles->data[tile][row], tiles->shapes.row_bytes[tile]);
}

/* The hardware takes a subnormal bf16 as zero. */
static inline float fg_tile_float(const uint8_t *bytes)
{
    uint32_t bits = (uint32_t)bytes[1] << 24 | (uint32_t)bytes[0] << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return bits & 0x7f800000 ? value : 0;
}

/* Each word of the sums gains a row of a times a column of b, whose words are dot products. */
static inline void fg_tile_multiply(fg_tiles *tiles, fg_dtype dtype, int sums, int a, int b)
{
    for (int row = 0; row < tiles->shapes.rows[sums]; row++)
        for (int at = 0; at < tiles->shapes.row_bytes[sums]; at += 4) {
            union {
                float real;
                uint32_t whole;
            } sum;
            memcpy(&sum, &tiles->data[sums][row][at], sizeof sum);
            for (int i = 0; i < tiles->shapes.row_bytes[a]; i += dtype == FG_BF16 ? 2 : 1) {
                const uint8_t *left = &tiles->data[a][row][i];
                const uint8_t *right = &tiles->data[b][i / 4][at + i % 4];
                if (dtype == FG_BF16)
                    sum.real += fg_tile_float(left) * fg_tile_float(right);
                else
                    sum.whole +=
                        (uint32_t)((dtype == FG_U8 ? *left : (int8_t)*left) * (int8_t)*right);
            }
            memcpy(&tiles->data[sums][row][at], &sum, sizeof sum);
        }
}

#define FG_TILES(name, given) fg_tiles name = {given}
#define FG_TILE_ZERO(tiles, tile) memset((tiles).data[tile], 0, sizeof(tiles).data[tile])
#define FG_TILE_LOAD(tiles, tile, at, pitch) fg_tile_load(&(tiles), tile, at, pitch)
#define FG_TILE_STREAM FG_TILE_LOAD
#define FG_TILE_STORE(tiles, tile, at, pitch) fg_tile_store(&(tiles), tile, at, pitch)
#define FG_TILE_MULTIPLY(tiles, dtype, sums, a, b) fg_tile_multiply(&(tiles), dtype, sums, a, b)

#endif
